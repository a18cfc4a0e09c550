// Which parts of a launch depend on some of its variables.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

/// The scalars of a loop's or a branch's head, or a whole scalar statement.
inline std::vector<AnyNode> head_of(const Step& step) {
  if (const auto* loop = step.stmt.as<ir::For>()) return {loop->min, loop->extent, loop->step};
  if (const auto* branch = step.stmt.as<ir::IfThenElse>()) return {branch->condition};
  return step.is_control ? std::vector<AnyNode>{} : std::vector<AnyNode>{step.stmt};
}

/// Spreads a mark from some variables to all the variables, locals, operations and statements that depend on them, by
/// their values or by the branches and the jumps before them.
class Dependents {
 public:
  /// `is_source` tells whether a load has the mark from the start.
  Dependents(NodeMap<bool>& marked, Callback<bool(const ir::Buffer&)> is_source)
      : marked_(marked), is_source_(is_source) {}

  void spread(const Step& root) {
    for (has_changed_ = true; std::exchange(has_changed_, false);) visit(root, false, root, root);
  }

  static const ir::Node* key_of(const Step& step) {
    if (!step.op) return step.stmt.get();
    return step.op->targets.empty() ? nullptr : step.op->targets[0].get();
  }

 private:
  void mark(const ir::Node* node) { has_changed_ = marked_.try_emplace(node, true).second || has_changed_; }

  [[nodiscard]] bool has_mark(const AnyNode& code) const {
    return code && any_node(code, [&](const ir::Node& node) {
             const auto* load = node.as<ir::BufferLoad>();
             if (load != nullptr)
               return is_source_(load->buffer) || marked_.contains(load->buffer.get()) ||
                      marked_.contains(load->buffer->data.get());
             return node.is<ir::Var>() ? marked_.contains(&node)
                                       : node.is<ir::Call>() && has_effect(Expr(node.as<ir::Call>()));
           });
  }

  void visit(const Step& step, bool is_marked, const Step& loop, const Step& root) {
    if (step.op) {
      step.op->each_expr([&](const Expr& expr) { is_marked = is_marked || has_mark(expr); });
      for (const Axis& axis : step.op->axes) is_marked = is_marked || has_mark(axis.extent);
      if (step.op->result) mark(step.op->result.get());
      if (is_marked && key_of(step) != nullptr) mark(key_of(step));
      return;
    }
    is_marked = is_marked || marked_.contains(key_of(step)) ||
                ranges::any_of(head_of(step), [&](const AnyNode& part) { return has_mark(part); });
    if (is_marked) {
      mark(key_of(step));
      if (const auto* let = step.stmt.as<ir::LetStmt>()) mark(let->var.get());
      if (const auto* view = step.stmt.as<ir::DeclBuffer>()) mark(view->buffer.get());
      if (const auto* store = step.stmt.as<ir::BufferStore>(); store != nullptr && is_private(store->buffer))
        mark(store->buffer->data.get());
      if (step.stmt.as<ir::Jump>() != nullptr) mark(key_of(step.stmt->is<ir::Return>() ? root : loop));
    }
    for (const Steps* block : {&step.body, &step.otherwise}) {
      for (const Step& inner : *block) visit(inner, is_marked, step.is_loop() ? step : loop, root);
    }
  }

  NodeMap<bool>& marked_;
  Callback<bool(const ir::Buffer&)> is_source_;
  bool has_changed_ = false;
};

/// What depends on the grid's variable along `axis`.
inline NodeMap<bool> dependents_of(const Plan& plan, int axis) {
  NodeMap<bool> marked;
  marked[plan.launch.grid[axis]->var.get()] = true;
  const auto none = [](const ir::Buffer&) { return false; };
  Dependents(marked, none).spread(plan.root);
  return marked;
}

}  // namespace tirpp::detail::tiling
