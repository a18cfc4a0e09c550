// The reference meaning of a launch of tiles, which is the oracle for all that the compiler does.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/tiling/launches.hpp"

namespace tirpp::detail::tiling {

/// The body of a grid, for a CTA that has one item of work.
inline Stmt ending_at_continue(const Stmt& body) {
  return ir::rewrite(
      body, [](const ir::Continue& jump) { return ir::make<ir::Return>(jump.span); },
      [](const ir::For& loop, ir::Rewriter&) { return Stmt(&loop); },
      [](const ir::While& loop, ir::Rewriter&) { return Stmt(&loop); });
}

/// The reference meaning: a CTA of one thread for each item of work, whose tiles are local arrays.
inline Stmt as_written(const TileLaunch& launch, const Scalars& scalars) {
  const std::vector<Term> counts = host_counts(launch, scalars);
  const Variable cta = ir::make<ir::Var>(launch.span, dtype_of<int>, std::string("bx"));
  Code code;
  code.span = launch.span;
  const Stmt body = code.capture([&] {
    code.add(launch.prologue);
    if (counts.size() != launch.grid.size()) return code.add(Stmt(launch.grid[0]));
    Term rest = cta;
    for (std::size_t i = counts.size(); i-- > 0; rest = rest / counts[i])
      code.bind(launch.grid[i]->var, index_at(*launch.grid[i], rest % counts[i]));
    code.add(ending_at_continue(launch.body));
  });
  const Stmt local = ir::rewrite(body, [&](const ir::BufferNode& buffer) -> ir::Buffer {
    if (buffer.scope() != ir::StorageScope::tile) return nullptr;
    return ir::make_buffer(buffer.name, buffer.dtype, buffer.shape, ir::StorageScope::local, buffer.span);
  });
  return device_entry(thread_scope(cta, ir::ThreadTag::cta_x, product_of(counts), local, launch.span), launch.span);
}

}  // namespace tirpp::detail::tiling
