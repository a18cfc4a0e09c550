// Nests of threads that share on-chip memory, or stand in one loop, are one launch. Barriers then keep their order.
#pragma once

#include <map>
#include <vector>

#include "tirpp/lower/launch_parts.hpp"
#include "tirpp/lower/refuse.hpp"
#include "tirpp/schedule/dependence.hpp"
#include "tirpp/schedule/top_level.hpp"
#include "tirpp/schedule/varying.hpp"

namespace tirpp::detail {

class NestOrderer {
 public:
  explicit NestOrderer(const Outline& outline)
      : outline_(outline), edit_(outline), varying_(outline, 0, outline.size()) {}

  ir::PrimFunc run() {
    order(0);
    return edit_.done();
  }

 private:
  /// The memories that threads have touched since the last barrier, and whether they wrote each.
  using Pending = std::map<Memory, bool>;

  /// All threads run the code outside the axes alike, unless it asks what differs between them.
  [[nodiscard]] bool is_uniform(int site) const {
    const ir::StmtNode& stmt = *outline_[site].stmt;
    if (const auto* branch = stmt.as<ir::IfThenElse>()) return !varying_(branch->condition);
    return stmt.is<ir::SeqStmt>() || (stmt.is<ir::For>() && !varying_.is_divergent_loop(outline_[site]));
  }

  void order(int site) {
    const ir::Stmt stmt = outline_.stmt(site);
    if (!has_axis(stmt) || !is_uniform(site)) return pass(site);
    // The end of one iteration comes before the start of the next.
    if (stmt->is<ir::For>() && !has_barrier(stmt)) note(site);
    const Pending before = pending_;
    Pending after = stmt->is<ir::SeqStmt>() ? Pending{} : before;
    for (const int child : outline_.children(site)) {
      if (stmt->is<ir::IfThenElse>()) pending_ = before;
      order(child);
      if (stmt->is<ir::SeqStmt>()) continue;
      for (const auto& [memory, written] : pending_) after[memory] = after[memory] || written;
    }
    if (!stmt->is<ir::SeqStmt>()) pending_ = after;
  }

  void pass(int site) {
    const auto* evaluate = outline_[site].stmt->as<ir::Evaluate>();
    if (evaluate != nullptr && as_call(evaluate->value, ir::Intrinsic::cta_sync) != nullptr) return pending_.clear();
    const bool clashes = ranges::any_of(outline_.inside(site), [&](const MemoryAccess& access) {
      const auto known = pending_.find(access.memory);
      return known != pending_.end() && (known->second || access.writes);
    });
    if (clashes) {
      const Span span = outline_[site].stmt->span;
      edit_.insert_before(site,
                          ir::make<ir::Evaluate>(span, ir::make<ir::Call>(span, DataType{}, ir::Intrinsic::cta_sync)));
      pending_.clear();
    }
    note(site);
  }

  void note(int site) {
    for (const MemoryAccess& access : outline_.inside(site)) {
      if (access.memory != nullptr && !(access.buffer && access.buffer->scope() == "local"))
        pending_[access.memory] = pending_[access.memory] || access.writes;
    }
  }

  const Outline& outline_;
  Edit edit_;
  Varying varying_;
  Pending pending_;
};

/// `function`, whose body is one launch, with a barrier wherever a statement outside its axes needs an earlier one's
/// work.
inline ir::PrimFunc with_nests_in_order(const ir::PrimFunc& function) {
  // No barrier could order CTAs, and later passes refuse what would need one.
  const auto is_grid = [](const ir::StmtNode& stmt) {
    return has_key(stmt, thread_extent_key) && thread_position(stmt.as<ir::AttrStmt>()->axis->thread_tag) < 3;
  };
  const auto works = [](const ir::Stmt& stmt) { return !is_declaration(*stmt) && !stmt->is<ir::AssertStmt>(); };
  const std::span<const ir::Stmt> stmts = statements_of(function.body());
  const bool is_one_nest = ranges::count_if(stmts, works) == 1 && stmts.back()->is<ir::AttrStmt>();
  if (is_one_nest || any_statement(function.body(), is_grid)) return function;
  const Outline outline(function);
  return NestOrderer(outline).run();
}

}  // namespace tirpp::detail
