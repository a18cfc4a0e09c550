// Global allocations become parameters after the author's own, and the runtime gives them memory for each call.
#pragma once

#include <utility>

#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

inline ir::PrimFunc hoist_workspaces(const ir::PrimFunc& function, Target /*target*/) {
  ir::Function result = *function.node();
  int axes = 0;
  result.body = ir::rewrite(
      function.body(), [](const ir::ExprNode& expr, ir::Rewriter&) { return ir::Expr(&expr); },
      [&](const ir::AttrStmt& attribute, ir::Rewriter& walk) {
        const int own = attribute.key == ir::AttrKey::thread_extent ? 1 : 0;
        axes += own;
        ir::Stmt rebuilt = walk.children(attribute);
        axes -= own;
        return rebuilt;
      },
      [&](const ir::Allocate& allocate) -> ir::Stmt {
        const ir::Buffer& buffer = allocate.buffer;
        if (buffer->scope() != ir::StorageScope::global) return nullptr;
        if (axes > 0) {
          refuse_lowering(allocate, "the global buffer '", buffer->name,
                          "' that each thread would allocate: make it at the top of the kernel, or local, or shared");
        }
        if (ranges::none_of(result.params, [&](const ir::Param& param) { return param.buffer.same_as(buffer); })) {
          result.params.push_back({buffer->data, buffer});
        }
        return ir::sequence({}, allocate.span);
      });
  return ir::make(std::move(result));
}

}  // namespace tirpp::detail
