// Small operations start early: before their loop if nothing in it changes them, and loads at the top of their block.
#pragma once

#include <algorithm>
#include <utility>

#include "tirpp/detail/tiling/edges.hpp"

namespace tirpp::detail::tiling {

class Hoisting {
 public:
  explicit Hoisting(Plan& plan) : plan_(plan) {}

  void run() { hoist_in(plan_.root.body); }

 private:
  static constexpr int small = 1024;  // elements

  /// Whether `step` defines or changes anything that `op` reads.
  static bool feeds(const Step& step, const Op& op) {
    NodeMap<bool> changed;
    each_step(step, [&](const Step& each) {
      if (const auto* let = each.stmt.as<ir::LetStmt>()) changed[let->var.get()] = true;
      if (const auto* loop = each.stmt.as<ir::For>()) changed[loop->var.get()] = true;
      if (const auto* view = each.stmt.as<ir::DeclBuffer>()) changed[view->buffer.get()] = true;
      if (const auto* table = each.stmt.as<ir::AllocateConst>()) changed[table->buffer.get()] = true;
      if (!each.op) return;
      changed[each.op->result.get()] = true;
      for (const ir::Buffer& tile : each.op->targets) changed[tile.get()] = true;
    });
    const auto is_changed = [&](const Expr& expr) {
      return any_node(expr, [&](const ir::Node& node) {
        return changed.contains(node.is<ir::BufferLoad>() ? node.as<ir::BufferLoad>()->buffer.get() : &node);
      });
    };
    return is_changed(op.values[0]) || ranges::any_of(op.axes, is_changed, &Axis::extent);
  }

  [[nodiscard]] bool is_small(const Step& step) const {
    return step.op && step.op->kind == Op::Kind::map && step.op->defines && step.op->size() <= small &&
           plan_.info(step.op->targets[0]).writes == 1;
  }

  /// The CUDA compiler hoists arithmetic by itself, but a gather can run ahead only if its indices are already there.
  void hoist_in(Steps& steps) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      hoist_in(steps[i].body);
      hoist_in(steps[i].otherwise);
      for (std::size_t j = 0; steps[i].stmt && steps[i].is_loop() && j < steps[i].body.size();) {
        const Step inner = steps[i].body[j];
        if (!is_small(inner) || reads_buffers(inner.op->values[0]) || may_fault(*inner.op) ||
            !inner.op->targets[0]->dtype.is_integer() || feeds(steps[i], *inner.op)) {
          ++j;
          continue;
        }
        steps[i].body.erase(steps[i].body.begin() + static_cast<std::ptrdiff_t>(j));
        steps.insert(steps.begin() + static_cast<std::ptrdiff_t>(i++), inner);
      }
      if (is_small(steps[i]) && steps[i].op->is_load()) start_early(steps, i);
    }
  }

  void start_early(Steps& steps, std::size_t at) const {
    const Op& load = *steps[at].op;
    // The operands of products keep their order, in which they are pipelined.
    const auto multiplies = [&](const Op& op) {
      return op.kind == Op::Kind::dot && op.count_reads(load.targets[0]) > 0;
    };
    if (any_op(plan_.root, multiplies)) return;
    bool is_constant = true;
    each_access(load.values[0], [&](const ir::Buffer& buffer, bool /*writes*/) {
      is_constant = is_constant && (is_tile(buffer) || (!is_private(buffer) && !plan_.written.has(buffer)));
    });
    for (; is_constant && at > 0 && steps[at - 1].op && !feeds(steps[at - 1], load); --at)
      std::swap(steps[at - 1], steps[at]);
  }

  Plan& plan_;
};

}  // namespace tirpp::detail::tiling
