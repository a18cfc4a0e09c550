// Loops as counts of iterations, and the pieces of conditions.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/linear.hpp"

namespace tirpp::detail {

/// Whether `body` has a `Break` or a `Continue` of the loop around it.
inline bool jumps_out(const ir::Stmt& body) {
  bool jumps = false;
  ir::visit(
      body, [](const ir::For&, ir::Visitor&) {}, [](const ir::While&, ir::Visitor&) {},
      [&](const ir::Jump& jump) { jumps = jumps || !jump.is<ir::Return>(); });
  return jumps;
}

inline ir::Expr ceil_divided(const ir::Expr& a, const ir::Expr& b) {
  if (is_integer(b, 1)) return a;
  return fold(ir::make<ir::Call>(a->span, a->dtype, ir::Intrinsic::ceildiv, std::vector{a, cast_to(a->dtype, b)}));
}

/// How often `loop` runs, which is never negative.
inline ir::Expr trip_count(const ir::For& loop) {
  const ir::Expr stop = loop_stop(loop);
  const bool forwards = is_integer(loop.min, 0) && Facts().about(stop).low >= 0;
  const ir::Expr length = forwards ? stop : index_op(ir::Kind::Sub, index_op(ir::Kind::Max, stop, loop.min), loop.min);
  return loop.step ? ceil_divided(length, loop.step) : length;
}

/// The value of the variable of `loop` after `trips` iterations.
inline ir::Expr value_after(const ir::For& loop, const ir::Expr& trips) {
  const ir::Expr count = cast_to(loop.var->dtype, trips);
  return index_op(ir::Kind::Add, loop.min, loop.step ? index_op(ir::Kind::Mul, count, loop.step) : count);
}

/// `body`, for each value of `var` from zero to below `extent`.
inline ir::Stmt counted_loop(const ir::Ptr<ir::Var>& var, const ir::Expr& extent, const ir::Stmt& body,
                             ir::ForKind kind = ir::ForKind::serial) {
  return ir::make<ir::For>(var->span, var, make_integer(var->dtype, 0, var->span), cast_to(var->dtype, extent), body,
                           kind);
}

inline ir::Stmt with_body(const ir::For& loop, ir::Stmt body) {
  ir::For copy = loop;
  copy.body = std::move(body);
  return ir::make(std::move(copy));
}

/// `body` where `condition` holds. Null is true.
inline ir::Stmt only_if(const ir::Expr& condition, const ir::Stmt& body) {
  return condition && !is_integer(condition, 1) ? ir::make<ir::IfThenElse>(body->span, condition, body) : body;
}

/// The operands of a chain of `&&`, in order.
inline std::vector<ir::Expr> conjuncts(const ir::Expr& condition) {
  const auto* pair = condition.as<ir::And>();
  if (pair == nullptr) return condition ? std::vector{condition} : std::vector<ir::Expr>{};
  std::vector<ir::Expr> parts = conjuncts(pair->a);
  for (ir::Expr& part : conjuncts(pair->b)) parts.push_back(std::move(part));
  return parts;
}

/// That `value` is in `range`.
inline ir::Expr is_within(const ir::Expr& value, const ir::Range& range) {
  const auto typed = [&](const ir::Expr& end) {
    const auto number = constant_of(end);
    return number && fit(*number, value->dtype) ? cast_to(value->dtype, end) : end;
  };
  const auto* difference = range.extent.as<ir::Sub>();
  const bool has_stop = difference != nullptr && difference->b.same_as(range.min);
  const ir::Expr stop = has_stop ? difference->a : index_op(ir::Kind::Add, range.min, range.extent);
  return both(index_op(ir::Kind::LE, typed(range.min), value), index_op(ir::Kind::LT, value, typed(stop)));
}

/// `value`, with its sums and products in 64 bits.
inline ir::Expr widened(const ir::Expr& value) {
  const auto* pair = value.as<ir::Binary>();
  if (pair == nullptr || value->kind > ir::Kind::Mul || wraps(value->dtype))
    return cast_to(dtype_of<std::int64_t>, value);
  return index_op(value->kind, widened(pair->a), widened(pair->b));
}

/// Whether evaluating `expr` where it was not evaluated before could load, or divide by zero.
inline bool needs_its_guard(const ir::Expr& expr) {
  return any_node(expr, [](const ir::Node& node) {
    const auto* call = node.as<ir::Call>();
    const ir::Expr divisor = is_division(node.kind)                                  ? node.as<ir::Binary>()->b
                             : call != nullptr && call->op == ir::Intrinsic::ceildiv ? call->args[1]
                                                                                     : nullptr;
    return node.is<ir::BufferLoad>() || (divisor && !divisor->is<ir::IntImm>());
  });
}

}  // namespace tirpp::detail
