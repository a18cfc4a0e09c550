// A `thread_binding` loop becomes a thread axis.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/arith/loops.hpp"
#include "tirpp/detail/lower/refuse.hpp"

namespace tirpp::detail {

inline ir::PrimFunc bind_threads(const ir::PrimFunc& function, Target /*target*/) {
  return ir::rewrite(function, [](const ir::For& loop) -> ir::Stmt {
    if (loop.loop_kind != ir::ForKind::thread_binding) return nullptr;
    if (loop.thread_tag == ir::ThreadTag::other) refuse_lowering(loop, "a loop bound to \"", loop.thread_tag, '"');
    if (jumps_out(loop.body)) refuse_lowering(loop, "a break or a continue in a loop that is bound to threads");
    const ir::Expr count = trip_count(loop);
    if (is_integer(loop.min, 0) && !loop.step)
      return thread_scope(loop.var, loop.thread_tag.id(), count, loop.body, loop.span);
    const auto thread = ir::make<ir::Var>(loop.span, loop.var->dtype, "thread");
    const ir::Expr value = value_after(loop, thread);
    return thread_scope(thread, loop.thread_tag.id(), count,
                        ir::sequence({ir::make<ir::LetStmt>(loop.span, loop.var, value), loop.body}, loop.span),
                        loop.span);
  });
}

}  // namespace tirpp::detail
