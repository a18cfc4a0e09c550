// A store with a lane mask becomes a guarded store for each lane.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"

namespace tirpp::detail {

inline ir::Stmt store_by_lanes(const ir::BufferStore& store) {
  // Everything is evaluated before the first lane is written.
  std::vector<ir::Stmt> stmts;
  const auto saved = [&](const ir::Expr& value, const char* name) -> ir::Expr {
    if (value->is<ir::Var>() || constant_of(value)) return value;
    const auto var = ir::make<ir::Var>(store.span, value->dtype, name);
    stmts.emplace_back(ir::make<ir::LetStmt>(store.span, var, value));
    return var;
  };
  const auto lanes = [&](const ir::Expr& vector, int first, int count) -> ir::Expr {
    if (vector->dtype.lanes() == count) return vector;
    std::vector<ir::Expr> picked;
    for (int lane = first; lane < first + count; ++lane) picked.push_back(ir::constant(lane, store.span));
    return ir::make<ir::Shuffle>(store.span, std::vector{vector}, std::move(picked));
  };
  const ir::Expr mask = saved(store.predicate, "mask");
  const ir::Expr value = saved(store.value, "value");
  std::vector<ir::Expr> indices;
  for (const ir::Expr& index : store.indices) indices.push_back(saved(index, "index"));
  const int width = store.buffer->dtype.lanes();
  for (int lane = 0; lane < mask->dtype.lanes(); ++lane) {
    std::vector<ir::Expr> own = indices;
    if (!own.empty()) own.back() = lanes(own.back(), lane, 1);
    const ir::Stmt one =
        ir::make<ir::BufferStore>(store.span, store.buffer, lanes(value, lane * width, width), std::move(own));
    stmts.emplace_back(ir::make<ir::IfThenElse>(store.span, lanes(mask, lane, 1), one));
  }
  return ir::sequence(std::move(stmts), store.span);
}

inline ir::PrimFunc lower_masks(const ir::PrimFunc& function, Target /*target*/) {
  return ir::rewrite(function, [](const ir::BufferStore& store, ir::Rewriter& /*walk*/) {
    return store.predicate ? store_by_lanes(store) : nullptr;
  });
}

}  // namespace tirpp::detail
