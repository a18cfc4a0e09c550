// Nests of threads that share on-chip memory, or stand in one loop, are one launch. Barriers then keep their order.
#pragma once

#include <vector>

#include "tirpp/detail/lower/launch_parts.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/schedule/dependence.hpp"
#include "tirpp/detail/schedule/top_level.hpp"
#include "tirpp/detail/schedule/varying.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline bool is_nest(const ir::StmtNode& stmt) {
  return has_key(stmt, ir::AttrKey::thread_extent) || has_key(stmt, ir::AttrKey::device_entry);
}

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
  using Pending = Map<Memory, bool>;

  /// All threads run the code outside the axes alike, unless it asks what differs between them.
  [[nodiscard]] bool is_uniform(int site) const {
    const ir::StmtNode& stmt = *outline_[site].stmt;
    if (const auto* branch = stmt.as<ir::IfThenElse>()) return !varying_(branch->condition);
    return stmt.is<ir::SeqStmt>() || stmt.is<ir::AttrStmt>() ||
           (stmt.is<ir::For>() && !varying_.is_divergent_loop(outline_[site]));
  }

  [[nodiscard]] bool is_in_axis(int site) const {
    while (site > 0 && !has_key(*outline_[site].stmt, ir::AttrKey::thread_extent)) site = outline_[site].parent;
    return has_key(*outline_[site].stmt, ir::AttrKey::thread_extent);
  }

  /// Whether code outside the axes reads a local that the threads have each set for themselves.
  [[nodiscard]] bool shows_own_locals() const {
    Set<Memory> own;
    for (const MemoryAccess& access : outline_.inside(0)) {
      if (access.writes && is_local(access) && is_in_axis(access.site)) own.insert(access.memory);
    }
    return ranges::any_of(outline_.inside(0), [&](const MemoryAccess& access) {
      return !access.writes && own.contains(access.memory) && !is_in_axis(access.site);
    });
  }

  /// A loop or a branch that memory steers. All threads take it alike if barriers keep writes away from its condition.
  void order_steered(int site) {
    const ir::Stmt stmt = outline_.stmt(site);
    const auto* loop = stmt.as<ir::While>();
    const bool asks_again = loop != nullptr && ranges::any_of(outline_.inside(site), [&](const MemoryAccess& access) {
                              return access.site == site && !is_local(access);
                            });
    const auto is_continue = [](const ir::StmtNode& each) { return each.is<ir::Continue>(); };
    if (shows_own_locals() || (asks_again && any_statement(stmt, is_continue))) {
      if (has_barrier(stmt)) return pass(site);
      refuse_lowering(*stmt,
                      "the nests in this loop or branch: they need barriers between them, but the threads might ",
                      "not all reach those; declare the threads once with tp::thread_id, and call tp::cta_sync");
    }
    pass(site);
    const Pending all = pending_;
    for (const int child : outline_.children(site)) {
      order(child);
      if (asks_again) edit_.insert_after(child, barrier_at(site));
      pending_ = all;
    }
  }

  void order(int site) {
    const ir::Stmt stmt = outline_.stmt(site);
    if (!has_axis(stmt) || is_nest(*stmt)) return pass(site);
    if (!is_uniform(site)) return order_steered(site);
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
      edit_.insert_before(site, barrier_at(site));
      pending_.clear();
    }
    note(site);
  }

  void note(int site) {
    for (const MemoryAccess& access : outline_.inside(site)) {
      if (access.memory != nullptr && !is_local(access))
        pending_[access.memory] = pending_[access.memory] || access.writes;
    }
  }

  static bool is_local(const MemoryAccess& access) {
    return access.buffer && access.buffer->scope() == ir::StorageScope::local;
  }

  [[nodiscard]] ir::Stmt barrier_at(int site) const {
    const Span span = outline_[site].stmt->span;
    return ir::make<ir::Evaluate>(span, ir::make<ir::Call>(span, DataType{}, ir::Intrinsic::cta_sync));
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
    return has_key(stmt, ir::AttrKey::thread_extent) &&
           thread_position(stmt.as<ir::AttrStmt>()->axis->thread_tag) < grid_axis_count;
  };
  const auto works = [](const ir::Stmt& stmt) { return !is_declaration(*stmt) && !stmt->is<ir::AssertStmt>(); };
  const Items<ir::Stmt> stmts = statements_of(function.body());
  const bool is_one_nest = ranges::count_if(stmts, works) == 1 && is_nest(*stmts.back());
  if (is_one_nest || any_statement(function.body(), is_grid)) return function;
  const Outline outline(function);
  return NestOrderer(outline).run();
}

}  // namespace tirpp::detail
