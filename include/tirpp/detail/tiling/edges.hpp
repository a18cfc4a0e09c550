// What an operation must do about the positions past its extents, and when a tile has none.
#pragma once

#include <utility>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

inline Facts facts_of(const Op& op) {
  Facts facts;
  for (const Axis& axis : op.axes) facts.bind_range(*axis.var, Term(0), Term(1 << 24), nullptr);
  return facts;
}

/// Whether `expr` could fault on values that do not exist. An overflow is not counted: there, integers are made to
/// wrap.
inline bool may_fault(const Op& op, const Expr& expr) {
  return any_node(expr, [&](const ir::Node& node) {
    if (const auto* load = node.as<ir::BufferLoad>()) {
      const auto is_constant = [](const Expr& index) { return index->is<ir::IntImm>(); };
      return !is_tile(load->buffer) && !(is_private(load->buffer) && ranges::all_of(load->indices, is_constant));
    }
    const auto* operation = node.as<ir::Call>();
    if (operation != nullptr && row_of(operation->op).signature == Signature::shift) {
      if (!is_index(operation->args[1]->dtype)) return true;
      const ValueRange count = facts_of(op).about(operation->args[1]);
      return count.low < 0 || count.high >= node.dtype.bits();
    }
    const Expr divisor = node.is<ir::ExprNode>() ? integer_divisor(*node.as<ir::ExprNode>()) : nullptr;
    return divisor && (!divisor->is<ir::IntImm>() || is_integer(divisor, 0) || is_integer(divisor, -1));
  });
}

inline bool may_fault(const Op& op) {
  const auto faults = [&](const Expr& expr) { return may_fault(op, expr); };
  return ranges::any_of(op.values, faults) || ranges::any_of(op.combiner.results, faults);
}

/// `node` with these operands, where an overflow wraps.
inline Expr wrapping(const ir::Binary& node, const Expr& a, const Expr& b) {
  if (node.kind > ir::Kind::Mul || !node.dtype.is_signed() || node.dtype.bits() < 32)
    return make_binary(node.kind, a, b, node.span);
  const DataType bits = DataType::uint_(node.dtype.bits());
  return cast_to(node.dtype.scalar(), make_binary(node.kind, cast_to(bits, a), cast_to(bits, b), node.span));
}

/// The axes along which `op` must tell the positions that exist from the others.
inline AxisSet guarded_axes(Plan& plan, const Op& op) {
  if (op.kind == Op::Kind::store || may_fault(op)) return all_axes;
  if (op.kind == Op::Kind::map) return plan.info(op.targets[0]).zeroed | plan.uncovered(op);
  return op.kind == Op::Kind::reduce ? only(op.along) : 0;
}

/// A scalar condition under which `mask` is `wanted` at all positions, or null. It is tested at the worst corner.
inline Expr everywhere(const Op& op, const Expr& mask, bool wanted) {
  if (const auto* opposite = mask.as<ir::Not>()) return everywhere(op, opposite->a, !wanted);
  const auto* test = mask.as<ir::Binary>();
  if (test != nullptr && test->kind == (wanted ? ir::Kind::And : ir::Kind::Or)) {
    const Expr first = everywhere(op, test->a, wanted);
    const Expr second = everywhere(op, test->b, wanted);
    return first && second ? both(first, second) : nullptr;
  }
  if (test == nullptr || test->kind < ir::Kind::LT || test->kind > ir::Kind::GE || test->a->dtype != dtype_of<int> ||
      reads_memory(mask) || may_fault(op, mask) || op.axes_of(mask) == 0)
    return nullptr;
  const std::optional<Linear> difference = Linear::of(test->a).plus(Linear::of(test->b), -1);
  if (!difference) return nullptr;
  const bool worst_is_largest = (test->kind <= ir::Kind::LE) == wanted;
  AxisSet at_end = 0;
  for (const auto& [atom, times] : difference->terms) {
    if (op.axes_of(atom) != 0 && !atom->is<ir::Var>()) return nullptr;
    if ((times > 0) == worst_is_largest) at_end |= op.axes_of(atom);
  }
  const Expr corner =
      at_indices(mask, op.axes, [&](int a) { return (at_end & only(a)) != 0 ? Term(op.axes[a].extent) - 1 : Term(0); });
  return wanted ? corner : negated(corner);
}

/// `value` without the masks that put a constant at some positions. `condition` gains that they put it at none.
inline Expr without_masks(const Op& op, const Expr& value, Expr& condition) {
  return ir::rewrite(
      value, [](const ir::Let& let, ir::Rewriter&) { return Expr(&let); },
      [](const ir::BufferLoad& load, ir::Rewriter&) { return Expr(&load); },
      [&](const ir::Select& mask) -> Expr {
        const bool keeps_first = constant_of(mask.false_value).has_value();
        const Expr clear =
            keeps_first || constant_of(mask.true_value) ? everywhere(op, mask.condition, keeps_first) : nullptr;
        if (!clear) return nullptr;
        condition = conjunction(condition, clear);
        return keeps_first ? mask.true_value : mask.false_value;
      });
}

/// That `op` has an interior tile, for which it needs no guard and no mask. Null if that would save next to nothing.
inline Expr interior_if(Plan& plan, const Op& op) {
  Expr condition;
  if (!plan.may_assume || !op.layout || tile::size_of(op.layout->values) <= 4) return nullptr;
  const AxisSet guarded = guarded_axes(plan, op);
  for (int a = 0; a < length(op.axes); ++a) {
    const Axis& axis = op.axes[a];
    if ((guarded & only(a)) != 0 && !axis.extent->is<ir::IntImm>())
      condition = conjunction(condition, equals(axis.extent, axis.capacity));
  }
  for (const Expr& value : op.values) without_masks(op, value, condition);
  return condition;
}

}  // namespace tirpp::detail::tiling
