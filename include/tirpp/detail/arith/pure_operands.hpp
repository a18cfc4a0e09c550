// The operands of the nodes that the host can compute.
#pragma once

#include <array>
#include <cstddef>

#include "tirpp/ir/expr.hpp"

namespace tirpp::detail {

/// The operands of a node that computes one scalar from up to three.
struct ScalarOperands {
  std::array<const ir::Expr*, 3> slots{};
  std::size_t count = 0;

  [[nodiscard]] auto begin() const { return slots.begin(); }
  [[nodiscard]] auto end() const { return slots.begin() + count; }
  const ir::Expr& operator[](std::size_t index) const { return *slots[index]; }
};

/// None if `node` is a leaf, or anything that needs memory or threads.
inline ScalarOperands pure_operands(const ir::ExprNode& node) {
  if (const auto* binary = node.as<ir::Binary>()) return {{&binary->a, &binary->b}, 2};
  if (const auto* cast = node.as<ir::Cast>()) return {{&cast->value}, 1};
  if (const auto* negation = node.as<ir::Not>()) return {{&negation->a}, 1};
  if (const auto* select = node.as<ir::Select>())
    return {{&select->condition, &select->true_value, &select->false_value}, 3};
  ScalarOperands operands;
  const auto* call = node.as<ir::Call>();
  if (call != nullptr &&
      (is_arithmetic(call->op) || call->op == ir::Intrinsic::reinterpret || call->op == ir::Intrinsic::if_then_else)) {
    for (const ir::Expr& arg : call->args) operands.slots.at(operands.count++) = &arg;
  }
  return operands;
}

}  // namespace tirpp::detail
