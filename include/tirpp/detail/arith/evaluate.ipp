// The host's evaluator.
#pragma once

#include <array>
#include <optional>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/operations.hpp"
#include "tirpp/detail/arith/pure_operands.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline bool is_runnable_scalar(DataType dtype) { return dtype.is_scalar() && is_runnable(dtype); }

/// `pure_operands`, but none unless the node and its operands are all scalars that can be computed with.
inline ScalarOperands scalar_operands(const ir::ExprNode& node) {
  if (!is_runnable_scalar(node.dtype)) return {};
  const ScalarOperands operands = pure_operands(node);
  const auto computable = [](const ir::Expr* operand) { return is_runnable_scalar((*operand)->dtype); };
  return ranges::all_of(operands, computable) ? operands : ScalarOperands{};
}

inline Bits apply_node(const ir::ExprNode& node, DataType operand, const std::array<Bits, 3>& values,
                       std::optional<Fault>& fault) {
  const auto* call = node.as<ir::Call>();
  const Operation operation{node.kind, call != nullptr ? call->op : ir::Intrinsic{}};
  if (node.is<ir::Cast>()) return convert({operand, values[0]}, node.dtype);
  if (node.is<ir::Select>() || operation.intrinsic == ir::Intrinsic::if_then_else)
    return values[values[0] != 0 ? 1 : 2];
  if (operation.intrinsic == ir::Intrinsic::reinterpret) return from_memory(node.dtype, values[0]);
  OperationContext context = context_for(operation, operand);
  const ScalarFunction function = function_of(operation, operand);
  if (function == nullptr)
    throw BuildError(node.span, concat(name_of(node.kind), " has no meaning for ", operand.name()));
  const Bits result = function(values[0], values[1], values[2], context);
  fault = context.fault;
  return result;
}

TIRPP_INLINE const char* describe(Fault fault) {
  switch (fault) {
    case Fault::signed_overflow: return "signed overflow";
    case Fault::division_by_zero: return "division by zero";
    case Fault::shift_out_of_range: return "a shift past the width";
    default: return "a fault";
  }
}

TIRPP_INLINE bool is_host_computable(const ir::Expr& expr, const Environment& known) {
  if (!is_runnable(expr->dtype)) return false;
  if (const auto* var = expr.as<ir::Var>()) return known.find(*var) != nullptr;
  const auto* call = expr.as<ir::Call>();
  if (constant_of(expr) || (call != nullptr && row_of(call->op).signature == Signature::query)) return true;
  const ScalarOperands operands = scalar_operands(*expr);
  return operands.count > 0 &&
         ranges::all_of(operands, [&](const ir::Expr* operand) { return is_host_computable(*operand, known); });
}

TIRPP_INLINE Number evaluate(const ir::Expr& expr, const Environment& environment) {
  if (const auto* var = expr.as<ir::Var>()) return {expr->dtype, *environment.find(*var)};
  if (const auto* integer = expr.as<ir::IntImm>()) return {expr->dtype, static_cast<Bits>(integer->value)};
  const ScalarOperands operands = pure_operands(*expr);
  if (operands.count == 0) {
    const bool clusters = as_call(expr, ir::Intrinsic::max_active_clusters) != nullptr;
    return constant_of(expr).value_or(clusters ? environment.max_active_clusters : environment.sm_count);
  }
  std::array<Bits, 3> values{evaluate(operands[0], environment).bits};
  if (as_call(expr, ir::Intrinsic::if_then_else) != nullptr)
    return evaluate(operands[values[0] != 0 ? 1 : 2], environment);
  if (expr->kind == (values[0] != 0 ? ir::Kind::Or : ir::Kind::And)) return values[0] != 0;
  for (std::size_t i = 1; i < operands.count; ++i) values[i] = evaluate(operands[i], environment).bits;
  std::optional<Fault> fault;
  const Bits result = apply_node(*expr, operands[0]->dtype, values, fault);
  if (fault)
    throw LaunchError(expr->span, concat("with these arguments, working out the launch meets ", describe(*fault)));
  return {expr->dtype, result};
}

TIRPP_INLINE ir::Expr fold(const ir::Expr& expr) {
  const ScalarOperands operands = scalar_operands(*expr);
  const auto* call = expr.as<ir::Call>();
  if (operands.count == 0 || (call != nullptr && math_function(call->op) != nullptr)) return expr;
  std::array<Bits, 3> values{};
  for (std::size_t i = 0; i < operands.count; ++i) {
    const std::optional<Number> value = constant_of(operands[i]);
    if (!value) return expr;
    values[i] = value->bits;
  }
  std::optional<Fault> fault;
  const Bits result = apply_node(*expr, operands[0]->dtype, values, fault);
  return fault ? expr : ir::constant({expr->dtype, result}, expr->span);
}

}  // namespace tirpp::detail
