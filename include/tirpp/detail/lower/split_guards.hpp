// Every thread must reach a barrier or a shuffle, so a guard that depends on the thread is split around each.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/lower/scheduled_launches.hpp"
#include "tirpp/detail/schedule/varying.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

class GuardSplitter {
 public:
  GuardSplitter(const Outline& outline, int launch) : outline_(outline), varying_(varying_in(outline, launch)) {}

  /// `site`, with its work done only where `active` holds. Null is everywhere.
  ir::Stmt split(int site, const ir::Expr& active) {
    ir::Stmt stmt = outline_.stmt(site);
    if (!needs_all(site)) return only_if(active, stmt);
    if (stmt->is<ir::Evaluate>()) return stmt;
    if (stmt->is<ir::SeqStmt>() || stmt->is<ir::LetStmt>())
      return in_order(stmt->is<ir::SeqStmt>() ? outline_.children(site) : std::vector{site}, active);
    const auto* branch = stmt.as<ir::IfThenElse>();
    if (branch != nullptr && !is_common(branch->condition, active)) return both_arms(site, *branch, active);
    const ir::For* loop = outline_[site].loop();
    if (loop != nullptr &&
        !(is_common(loop->min, active) && is_common(loop->extent, active) && is_common(loop->step, active)))
      refuse_lowering(*loop, "this loop: it needs a barrier, but its bounds are known only to some of the threads");
    std::vector<ir::Stmt> children;
    for (const int child : outline_.children(site)) children.push_back(split(child, active));
    return Edit(outline_).with_children(site, std::move(children));
  }

 private:
  [[nodiscard]] bool needs_all(int site) const {
    return ranges::any_of(outline_.inside(site), [](const MemoryAccess& access) {
      return access.is_effect() && row_of(access.node->as<ir::Call>()->op).effect == Effect::synchronizes;
    });
  }

  /// Whether every thread can evaluate it, and gets the same.
  [[nodiscard]] bool is_common(const ir::Expr& expr, const ir::Expr& active) const {
    return !varying_(expr) && !(active && needs_its_guard(expr));
  }

  ir::Stmt both_arms(int site, const ir::IfThenElse& branch, const ir::Expr& active) {
    std::vector<ir::Stmt> stmts;
    ir::Expr condition = branch.condition;
    for (const int arm : outline_.children(site)) {
      const auto taken = ir::make<ir::Var>(branch.span, dtype_of<bool>, "active");
      stmts.emplace_back(ir::make<ir::LetStmt>(branch.span, taken, both(active, condition)));
      stmts.push_back(split(arm, taken));
      condition = ir::make<ir::Not>(taken);
    }
    return ir::sequence(std::move(stmts), branch.span);
  }

  /// A binding that later parts may use is made by all threads, as zero in those that are not active.
  ir::Stmt for_all(const ir::LetStmt& let, const ir::Expr& active) {
    if (!active || is_common(let.value, active)) return ir::Stmt(&let);
    varying_.add(*let.var);
    if (!has_effect(let.value)) return ir::make<ir::LetStmt>(let.span, let.var, or_zero(let.value, active));
    ir::Call call = *let.value.as<ir::Call>();
    if (row_of(call.op).signature != Signature::shuffle)
      refuse_lowering(let, "this effect: its result is needed past a barrier, which not all threads would reach");
    call.args[1] = or_zero(call.args[1], active);
    return ir::make<ir::LetStmt>(let.span, let.var, ir::make(std::move(call)));
  }

  ir::Stmt in_order(const std::vector<int>& sites, const ir::Expr& active) {
    const Span span = outline_[sites.front()].stmt->span;
    const auto backwards = ranges::reversed(sites);
    const int last = *ranges::find_if(backwards, [&](int site) { return needs_all(site); });
    std::vector<ir::Stmt> stmts;
    std::vector<ir::Stmt> run;
    const auto end_run = [&] {
      if (!run.empty()) stmts.push_back(only_if(active, ir::sequence(std::exchange(run, {}), span)));
    };
    for (const int site : sites) {
      const ir::Stmt stmt = outline_.stmt(site);
      const bool defines = is_declaration(*stmt);
      if (site > last || (!defines && !needs_all(site))) {
        run.push_back(stmt);
        continue;
      }
      end_run();
      stmts.push_back(stmt->is<ir::LetStmt>() ? for_all(*stmt.as<ir::LetStmt>(), active)
                      : defines               ? stmt
                                              : split(site, active));
    }
    end_run();
    return ir::sequence(std::move(stmts), span);
  }

  const Outline& outline_;
  Varying varying_;
};

inline ir::PrimFunc split_guards(const ir::PrimFunc& function, Target /*target*/) {
  return edit_scheduled_launches(function, [](const Outline& outline, Edit& edit, int launch) {
    edit.replace(launch + 1, GuardSplitter(outline, launch).split(launch + 1, nullptr));
  });
}

}  // namespace tirpp::detail
