// A `Reduce` as loops. Both back ends can run statements in the middle of an expression, and so keep its guards.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

struct ExpandedReduce {
  ir::Stmt loops;  ///< A sequence, in whose scope `value` is read.
  ir::Expr value;
};

inline ExpandedReduce expand_reduce(const ir::Reduce& reduce) {
  const Span span = reduce.span;
  const std::vector<ir::Expr> first{ir::constant(0, span)};
  const ir::Reducer& combiner = reduce.combiner;
  std::vector<ir::Stmt> stmts;
  std::vector<ir::Stmt> operands;
  std::vector<ir::Stmt> updates;
  ir::Expr value;
  for (std::size_t i = 0; i < reduce.source.size(); ++i) {
    const ir::Buffer total =
        ir::make_buffer("total", reduce.source[i]->dtype, {ir::constant(1, span)}, ir::StorageScope::local, span);
    const ir::Expr so_far = ir::make<ir::BufferLoad>(span, total, first);
    stmts.emplace_back(ir::make<ir::Allocate>(span, total));
    stmts.emplace_back(ir::make<ir::BufferStore>(span, total, combiner.identity[i], first));
    operands.emplace_back(ir::make<ir::LetStmt>(span, combiner.lhs[i], so_far));
    operands.emplace_back(ir::make<ir::LetStmt>(span, combiner.rhs[i], reduce.source[i]));
    updates.emplace_back(ir::make<ir::BufferStore>(span, total, combiner.result[i], first));
    if (std::cmp_equal(i, reduce.value_index)) value = so_far;
  }
  operands.insert(operands.end(), updates.begin(), updates.end());
  ir::Stmt body = ir::sequence(std::move(operands), span);
  if (reduce.condition) body = ir::make<ir::IfThenElse>(span, reduce.condition, body);
  for (const ir::IterVar& axis : ranges::reversed(reduce.axes))
    body = ir::make<ir::For>(span, axis.var, axis.domain.min, axis.domain.extent, body);
  stmts.push_back(body);
  return {ir::sequence(std::move(stmts), span), value};
}

}  // namespace tirpp::detail
