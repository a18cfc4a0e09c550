// The small searches and builders that passes make index arithmetic with.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// Whether some node of `tree` satisfies `wanted`.
template <class N, class Predicate>
bool any_node(const ir::Ptr<N>& tree, Predicate wanted) {
  bool found = false;
  ir::visit(tree, [&](const ir::Node& node, ir::Visitor& walk) {
    found = found || wanted(node);
    if (!found) walk.children(node);
  });
  return found;
}

inline bool reads_memory(const ir::Expr& expr) {
  return any_node(expr, [](const ir::Node& node) { return node.is<ir::BufferLoad>(); });
}

template <class N>
bool has_reduce(const ir::Ptr<N>& tree) {
  return any_node(tree, [](const ir::Node& node) { return node.is<ir::Reduce>(); });
}

template <class N>
bool mentions(const ir::Ptr<N>& tree, const ir::Node& var) {
  return any_node(tree, [&](const ir::Node& node) { return &node == &var; });
}

inline bool same_indices(Items<ir::Expr> a, Items<ir::Expr> b) {
  return ranges::equal(a, b, [](const ir::Expr& x, const ir::Expr& y) { return structural_equal(x, y); });
}

using Substitution = NodeMap<ir::Expr>;

template <class N>
ir::Ptr<N> substitute(const ir::Ptr<N>& tree, const Substitution& values) {
  return ir::rewrite(tree, [&](const ir::Var& var) {
    const auto* const known = values.find(&var);
    return known == values.end() ? nullptr : known->second;
  });
}

/// `value` with lanes of the scalar type `to`.
inline ir::Expr cast_to(DataType to, const ir::Expr& value) {
  return value->dtype.scalar() == to ? value : fold(ir::make<ir::Cast>(to.with_lanes(value->dtype.lanes()), value));
}

/// An operation on integers. Two types meet in 64 bits, a scalar fills a vector, and what changes nothing is left out.
inline ir::Expr index_op(ir::Kind kind, ir::Expr a, ir::Expr b) {
  if (a->dtype.scalar() != b->dtype.scalar()) {
    a = cast_to(dtype_of<std::int64_t>, a);
    b = cast_to(dtype_of<std::int64_t>, b);
  }
  if (kind == ir::Kind::Add || kind == ir::Kind::Sub || kind == ir::Kind::Mul) {
    const std::int64_t neutral = kind == ir::Kind::Mul ? 1 : 0;
    if (is_integer(b, neutral) || (kind == ir::Kind::Mul && is_integer(a, 0) && !b->dtype.is_vector())) return a;
    if (is_integer(a, neutral) && kind != ir::Kind::Sub) return b;
  }
  if (a->dtype.lanes() < b->dtype.lanes()) a = ir::make<ir::Broadcast>(a, b->dtype.lanes());
  if (b->dtype.lanes() < a->dtype.lanes()) b = ir::make<ir::Broadcast>(b, a->dtype.lanes());
  return fold(make_binary(kind, a, b, {}));
}

/// The same, with a constant of `a`'s type.
inline ir::Expr index_op(ir::Kind kind, const ir::Expr& a, std::int64_t b) {
  return index_op(kind, a, make_integer(a->dtype.scalar(), b, a->span));
}

/// `a && b`, where null is true.
inline ir::Expr both(const ir::Expr& a, const ir::Expr& b) { return a && b ? ir::make<ir::And>(a, b) : a ? a : b; }

/// `value` where `condition` holds, and zero elsewhere, where it is not evaluated.
inline ir::Expr or_zero(const ir::Expr& value, const ir::Expr& condition) {
  ir::Expr zero = cast_to(value->dtype.scalar(), ir::constant(0, value->span));
  if (value->dtype.is_vector()) zero = ir::make<ir::Broadcast>(zero, value->dtype.lanes());
  return ir::make<ir::Call>(value->span, value->dtype, ir::Intrinsic::if_then_else,
                            std::vector{condition, value, zero});
}

/// That every reduce axis of `block` is at its start.
inline ir::Expr init_condition(const ir::Block& block) {
  ir::Expr at_start;
  for (const ir::IterVar& axis : block.axes) {
    if (axis.kind == ir::AxisKind::reduce) at_start = both(at_start, ir::make<ir::EQ>(axis.var, axis.domain.min));
  }
  return at_start ? at_start : ir::constant(true, block.span);
}

}  // namespace tirpp::detail
