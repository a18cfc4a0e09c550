// Carries out the plan of each launch of a scheduled function: its buffers get their places, and its loops their
// threads. A kernel that declares threads or synchronizes by itself is left as its author wrote it.
#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "tirpp/lower/spread_threads.hpp"
#include "tirpp/schedule/schedule.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

inline bool has_blocks(const ir::PrimFunc& function) {
  bool found = false;
  ir::visit(
      function.body(), [](const ir::ExprNode&, ir::Visitor&) {},
      [&](const ir::BlockRealize&, ir::Visitor&) { found = true; });
  return found;
}

inline ir::PrimFunc schedule_unbound(const ir::PrimFunc& function, Target target) {
  return has_blocks(function) ? auto_schedule(function, target).func() : function;
}

/// An author's bound loop is taken to be parallel, unless its own axes, or the loops around it, speak against that.
inline void check_bound_loops(const LaunchPlan& plan) {
  const Outline& outline = plan.outline;
  for (const int loop : plan.bound) {
    bool doubtful = outline[loop].is_grid() &&
                    !ranges::all_of(outline.loops_around(loop), [&](int each) { return outline[each].is_bound(); });
    std::vector<const ir::Node*> moved{outline[loop].loop()->var.get()};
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

/// Moves the accesses to the buffers' new places. Blocks keep only their axes: their regions no longer hold.
class Relocation {
 public:
  explicit Relocation(const BufferPlacer& placer) : placer_(placer) {}

  ir::Stmt run(const ir::Stmt& stmt) {
    return ir::rewrite(
        stmt, [&](const ir::BufferLoad& load) { return ir::Expr(moved(load)); },
        [&](const ir::BufferStore& store) { return ir::Stmt(moved(store)); },
        [&](const ir::BlockRealize& realize, ir::Rewriter& walk) {
          for (std::size_t i = 0; i < realize.values.size(); ++i) {
            const ir::Node* axis = realize.block->axes[i].var.get();
            axes_.erase(axis);
            if (!reads_memory(realize.values[i])) axes_.emplace(axis, substitute(realize.values[i], axes_));
          }
          return ir::Stmt(walk.children(realize));
        },
        [&](const ir::Block& block, ir::Rewriter& walk) {
          return ir::Stmt(walk.children(*changed_block(ir::Stmt(&block), [&](ir::Block& copy) { strip(copy); })));
        });
  }

 private:
  void strip(ir::Block& block) const {
    block.reads.clear();
    block.writes.clear();
    ranges::erase_if(block.alloc_buffers,
                     [&](const ir::Buffer& buffer) { return placer_.placements.contains(buffer.get()); });
    if (block.init)
      block.body = ir::sequence(
          {ir::make<ir::IfThenElse>(block.init->span, init_condition(block), block.init), block.body}, block.span);
    block.init = nullptr;
    for (ir::IterVar& axis : block.axes) axis.kind = ir::AxisKind::opaque;
  }

  template <class Access>
  ir::Ptr<Access> moved(const Access& access) const {
    const auto found = placer_.placements.find(access.buffer.get());
    if (found == placer_.placements.end()) return nullptr;
    const auto& [buffer, owners, corner] = found->second;
    Access copy = access;
    copy.buffer = buffer;
    for (std::size_t d = 0; d < corner.size(); ++d) {
      if (corner[d] && !is_integer(corner[d], 0)) copy.indices[d] = less(copy.indices[d], corner[d]);
    }
    copy.indices.insert(copy.indices.begin(), owners.begin(), owners.end());
    return ir::make(std::move(copy));
  }

  /// `index - corner`, without what the two have in common.
  [[nodiscard]] ir::Expr less(const ir::Expr& index, const ir::Expr& corner) const {
    const Linear whole = Linear::of(simplify(substitute(index, axes_)));
    const std::optional<Linear> rest = whole.plus(Linear::of(simplify(corner)), -1);
    if (!rest || rest->terms.size() > whole.terms.size() || reads_memory(index))
      return index_op(ir::Kind::Sub, index, corner);
    const bool is_wide = ranges::any_of(rest->terms, [](const auto& term) { return term.first->dtype.bits() > 32; });
    return rest->to_expr(is_wide ? dtype_of<std::int64_t> : index->dtype);
  }

  const BufferPlacer& placer_;
  Substitution axes_;
};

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
