// Which values may differ between the threads of a CTA.
#pragma once

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/outline.hpp"

namespace tirpp::detail {

class Varying {
 public:
  /// For the sites from `first` to below `end`, whose threads are bound loops or thread axes.
  Varying(const Outline& outline, int first, int end) {
    for (const MemoryAccess& access : outline.between(first, end)) {
      if (!access.buffer || !access.buffer->read_only) continue;
      const ir::Buffer owner = outline.declaration_of(access.memory).buffer;
      if (owner && owner->read_only) constants_.insert(access.node);
    }
    for (int site = first; site < end; ++site) {
      const Site& at = outline[site];
      if (const ir::For* loop = at.loop(); loop != nullptr && (at.is_threads() || has_varying_bounds(*loop)))
        add(*loop->var);
      if (const ir::Var* thread = thread_of(at)) add(*thread);
      if (const auto* let = at.stmt->as<ir::LetStmt>(); let != nullptr && (*this)(let->value)) add(*let->var);
      for (std::size_t i = 0; at.realize() != nullptr && i < at.realize()->values.size(); ++i) {
        if ((*this)(at.realize()->values[i])) add(*at.block()->axes[i].var);
      }
    }
  }

  /// The variable of a threadIdx axis, or null.
  static const ir::Var* thread_of(const Site& site) {
    const auto* attribute = site.stmt->as<ir::AttrStmt>();
    if (attribute == nullptr || attribute->key != ir::AttrKey::thread_extent || !attribute->axis) return nullptr;
    return thread_position(attribute->axis->thread_tag) >= grid_axis_count ? attribute->axis->var.get() : nullptr;
  }

  void add(const ir::Var& var) { vars_.insert(&var); }

  /// What memory holds counts as varying, unless nothing can write it.
  bool operator()(const ir::Expr& expr) const {
    return has_effect(expr) || any_node(expr, [&](const ir::Node& node) {
             return node.is<ir::BufferLoad>() ? !constants_.contains(&node) : vars_.contains(&node);
           });
  }
  [[nodiscard]] bool contains(const ir::Node& var) const { return vars_.contains(&var); }
  [[nodiscard]] bool has_varying_bounds(const ir::For& loop) const {
    return (*this)(loop.min) || (*this)(loop.extent) || (*this)(loop.step);
  }
  /// Whether threads may run the body of `site` a different number of times.
  [[nodiscard]] bool is_divergent_loop(const Site& site) const {
    return site.stmt->is<ir::While>() ||
           (site.loop() != nullptr && (has_varying_bounds(*site.loop()) || jumps_out(site.loop()->body)));
  }

 private:
  NodeSet vars_;
  NodeSet constants_;  // Loads of read-only memory.
};

}  // namespace tirpp::detail
