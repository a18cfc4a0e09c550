// Carries out the plan of each launch of a scheduled function: its buffers get their places, and its loops their
// threads. A kernel that declares threads or synchronizes by itself is left as its author wrote it.
#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/relocate.hpp"
#include "tirpp/detail/lower/spread_threads.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/schedule/schedule.hpp"

namespace tirpp::detail {

inline ir::PrimFunc schedule_unbound(const ir::PrimFunc& function, Target /*target*/) {
  const auto is_own = [](const ir::StmtNode& stmt) {
    return has_key(stmt, ir::AttrKey::thread_extent) || has_key(stmt, ir::AttrKey::device_entry);
  };
  return has_blocks(function) && !any_statement(function.body(), is_own) ? with_default_schedule(function) : function;
}

/// An author's bound loop is taken to be parallel, unless its own axes, or the loops around it, speak against that.
inline void check_bound_loops(const LaunchPlan& plan) {
  const Outline& outline = plan.outline;
  for (const int loop : plan.bound) {
    bool doubtful = outline[loop].is_grid() &&
                    !ranges::all_of(outline.loops_around(loop), [&](int each) { return outline[each].is_bound(); });
    Vector<const ir::Node*> moved{outline[loop].loop()->var.get()};
    const auto moves = [&](const ir::Expr& value) {
      return any_node(value, [&](const ir::Node& node) { return ranges::count(moved, &node) != 0; });
    };
    for (int site = loop; site < outline[loop].end; ++site) {
      if (const auto* let = outline[site].stmt->as<ir::LetStmt>(); let != nullptr && moves(let->value))
        moved.push_back(let->var.get());
      const ir::BlockRealize* realize = outline[site].realize();
      for (std::size_t i = 0; realize != nullptr && i < realize->values.size(); ++i) {
        const ir::IterVar& axis = realize->block->axes[i];
        if (!moves(realize->values[i])) continue;
        moved.push_back(axis.var.get());
        doubtful = doubtful || reduces(axis) || axis.kind == ir::AxisKind::scan;
      }
    }
    if (doubtful) plan.check_no_race(loop);
  }
}

inline ir::PrimFunc plan_launches(const ir::PrimFunc& function, Target target) {
  if (!has_blocks(function)) return function;
  const Outline outline(with_root(function));
  if (!is_scheduled(outline)) return function;
  try {
    std::deque<PlannedLaunch> launches;
    for (const std::vector<int>& statements : launches_of(outline))
      check_bound_loops(launches.emplace_back(outline, statements));
    const BufferPlacer placer(outline, launches, target);
    std::vector<ir::Stmt> stmts;
    for (PlannedLaunch& launch : launches) stmts.push_back(ThreadSpreader(launch).run());
    const ir::Stmt root = changed_block(outline.stmt(0), [&](ir::Block& block) {
      block.body = ir::sequence(std::move(stmts), block.span);
      block.alloc_buffers.insert(block.alloc_buffers.end(), placer.workspaces.begin(), placer.workspaces.end());
    });
    return with_body(function, Relocation(placer).run(root));
  } catch (const Refused& refused) {
    throw CompileError(refused.culprit->span, "cannot lower: " + refused.message);
  }
}

}  // namespace tirpp::detail
