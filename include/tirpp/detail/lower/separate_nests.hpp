// Gives a function the form that later passes find its launches in, whatever its author named or put around its nests.
#pragma once

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/top_level.hpp"

namespace tirpp::detail {

/// The host computes the extents of thread axes and checks assertions, and it knows no binding.
class HostValues {
 public:
  explicit HostValues(const ir::PrimFunc& function) : function_(function), known_(launch_environment(function)) {}

  ir::PrimFunc run() {
    return ir::rewrite(
        function_, [](const ir::ExprNode& expr, ir::Rewriter&) { return ir::Expr(&expr); },
        [&](const ir::LetStmt& let) {
          values_[let.var.get()] = let.value;
          return std::nullopt;
        },
        [&](const ir::AssertStmt& check) { return with_plain(check, &ir::AssertStmt::condition); },
        [&](const ir::AttrStmt& axis) {
          return axis.key == ir::AttrKey::thread_extent ? with_plain(axis, &ir::AttrStmt::value) : nullptr;
        },
        [&](const ir::For& loop) -> ir::Stmt {
          if (loop.thread_tag.empty()) return nullptr;
          const ir::Expr stop = loop_stop(loop);
          ir::For copy = loop;
          copy.min = plain(loop.min);
          if (copy.min.same_as(loop.min) && plain(stop).same_as(stop)) return nullptr;
          copy.extent = loop_extent(copy.min, plain(stop));
          return ir::make(std::move(copy));
        });
  }

 private:
  template <class N>
  ir::Stmt with_plain(const N& stmt, ir::Expr N::* field) {
    const ir::Expr value = plain(stmt.*field);
    if (value.same_as(stmt.*field)) return nullptr;
    N copy = stmt;
    copy.*field = value;
    return ir::make(std::move(copy));
  }

  /// `expr` with its names written out, if the host can then compute it.
  ir::Expr plain(const ir::Expr& expr) {
    int budget = 500;
    const ir::Expr result = ir::rewrite(expr, [&](const ir::ExprNode& node, ir::Rewriter& walk) -> ir::Expr {
      if (--budget < 0 || node.is<ir::BufferLoad>()) return ir::Expr(&node);
      return values_.contains(&node) ? walk(values_.at(&node)) : fold(walk.children(node));
    });
    const bool has_names = any_node(expr, [&](const ir::Node& node) { return values_.contains(&node); });
    return has_names && is_host_computable(result, known_) ? result : expr;
  }

  const ir::PrimFunc& function_;
  Environment known_;
  NodeMap<ir::Expr> values_;
};

inline ir::PrimFunc separate_nests(const ir::PrimFunc& function, Target /*target*/) {
  // Blocks that only run in order, as they are written, need no name written out.
  const auto is_bound = [](const ir::StmtNode& stmt) { return stmt.is<ir::For>() && has_threads(stmt); };
  const bool is_planned = has_blocks(function) && (has_inits(function) || any_statement(function.body(), is_bound));
  return HostValues(normalized(function, is_planned)).run();
}

}  // namespace tirpp::detail
