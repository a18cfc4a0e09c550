// Expressions with their bindings and block axes written out.
#pragma once

#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/instances.hpp"

namespace tirpp::detail {

/// An expression at one site, written in the variables of loops, with some of those at their first or last values.
class Expansion {
 public:
  /// `fixed` says which loops keep their variables.
  Expansion(const Outline& outline, int site, const SameIteration& fixed, bool last) {
    for (const auto& var : launch_variables(outline.function)) steady_.insert(var.get());
    std::vector<int> path = outline.ancestors(site);
    path.push_back(site);
    for (const int each : path) {
      for (const int let : outline.premises(each, &Site::arithmetic)) {
        const auto& binding = *outline[let].stmt->as<ir::LetStmt>();
        define(*binding.var, binding.value);
      }
      if (each == site) break;
      if (const auto* attribute = outline[each].stmt->as<ir::AttrStmt>(); attribute != nullptr && attribute->axis)
        steady_.insert(attribute->axis->var.get());
      if (const ir::For* loop = outline[each].loop(); loop != nullptr && fixed(each)) {
        steady_.insert(loop->var.get());
      } else if (loop != nullptr) {
        define(*loop->var, last ? index_op(ir::Kind::Sub, loop_stop(*loop), 1) : loop->min);
      } else if (const ir::BlockRealize* realize = outline[each].realize()) {
        for (std::size_t i = 0; i < realize->values.size(); ++i)
          define(*realize->block->axes[i].var, realize->values[i]);
      }
    }
  }

  /// Null if it needs memory, or any other variable.
  [[nodiscard]] ir::Expr operator()(const ir::Expr& expr) const {
    constexpr int max_nodes = 200;
    int nodes = 0;
    const ir::Expr result = substitute(expr, values_);
    const bool unsteady = any_node(result, [&](const ir::Node& node) {
      return ++nodes > max_nodes || node.is<ir::BufferLoad>() || (node.is<ir::Var>() && !steady_.contains(&node));
    });
    return unsteady || has_effect(result) ? nullptr : result;
  }

 private:
  void define(const ir::Var& var, const ir::Expr& value) {
    if (const ir::Expr expanded = is_index(var.dtype) ? (*this)(value) : nullptr) values_[&var] = expanded;
  }

  Substitution values_;
  NodeSet steady_;
};

}  // namespace tirpp::detail
