// `decompose_reduction` and `rfactor`: a reduction as two blocks.
#pragma once

#include <vector>

#include "tirpp/detail/schedule/nest.hpp"
#include "tirpp/detail/schedule/stage.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// The spatial axes of a reduction, anew, and what its old axes become with them.
struct SpatialAxes {
  SpatialAxes(const ir::BlockRealize& realize, const Substitution& loops) {
    for (std::size_t i = 0; i < realize.values.size(); ++i) {
      const ir::IterVar& axis = realize.block->axes[i];
      const ir::Expr value = substitute(realize.values[i], loops);
      if (!reduces(axis)) add(variable_like(*axis.var), axis.domain, axis.kind, value);
      renamed[axis.var.get()] = reduces(axis) ? value : ir::Expr(axes.back().var);
    }
  }

  void add(const ir::Ptr<ir::Var>& var, const ir::Range& domain, ir::AxisKind kind, const ir::Expr& value) {
    axes.push_back({var, domain, kind});
    values.push_back(value);
  }

  std::vector<ir::IterVar> axes;
  std::vector<ir::Expr> values;
  Substitution renamed;
};

inline Edited decompose_reduction(const Outline& outline, int site, int loop) {
  if (!outline.holds(loop, site) || outline.scope_of(loop) != outline.scope_of(site))
    refuse(outline, loop, Refusal::not_nested, "is not one of the loops around ", outline.describe(site));
  check_no_own_threads(outline, site);
  const ir::Block& block = *outline[site].block();
  if (!block.init) refuse(outline, site, Refusal::not_a_reduction, "has no init");
  // An init that must run even with no terms stands before all of their loops.
  const ReductionLoops terms(outline, site);
  const bool may_be_empty = !terms.loops.empty() && !InitSite(outline, site, terms, terms.loops.front()).has_terms();
  if (may_be_empty) loop = std::min(loop, terms.loops.front());
  if (may_be_empty && terms.moves(block.init))
    refuse(outline, site, Refusal::not_a_reduction, "has an init that needs a term, and may have none");
  const ReductionNest nest(outline, site, loop);
  nest.check_init_is_first();
  for (const MemoryAccess& moved : outline.inside(site + 1)) {
    for (const MemoryAccess& other : outline.inside(loop)) {
      if (may_conflict(moved, other) && !outline.holds(site + 1, other.site) &&
          may_precede(outline, other, moved, loop)) {
        refuse(outline, site, Refusal::dependence, "would run its init before ", outline.describe(other),
               " is done with ", Outline::name_of(other));
      }
    }
  }
  const Substitution start = nest.at_start(nest.reducing);
  const SpatialAxes spatial(nest.realize(), start);
  const ir::Ptr<ir::Block> init = new_block(outline, unused_name(outline, block.name + "_init"), spatial.axes,
                                            substitute(substitute(block.init, start), spatial.renamed));
  const ir::Expr predicate = may_be_empty
                                 ? nest.starts_apart(nest.reducing).first
                                 : nest.unproved(both(nest.starts(nest.reducing), nest.initializes(nest.reducing)));
  const std::string name = unused_name(outline, block.name + "_update");
  Edit edit(outline);
  edit.replace(site + 1, nullptr).change_block(site, [&](ir::Block& update) { update.name = name; });
  edit.insert_before(
      loop, inside_loops(outline, nest.spatial, ir::make<ir::BlockRealize>(block.span, spatial.values, init, predicate),
                         "_init"));
  return {edit.done(), {init}};
}

inline Edited rfactor(const Outline& outline, int loop, int factor_axis) {
  check_no_own_threads(outline, loop);
  int site = loop;
  while (outline[site].loop() != nullptr) ++site;
  if (outline[site].realize() == nullptr)
    refuse(outline, loop, Refusal::not_nested, "must hold one block, and nothing but loops around that");
  const int top = perfect_top(outline, site);
  const ReductionNest nest(outline, site, top);
  const ir::For& factored = *outline[loop].loop();
  if (ranges::count(nest.reducing, loop) == 0 || !feeds(*factored.var, nest.realize(), true))
    refuse(outline, loop, Refusal::not_a_reduction, "must feed reduce axes only");
  if (factored.loop_kind != ir::ForKind::serial) refuse(outline, loop, Refusal::loop_kind, "must be serial");
  const Update update = nest.checked_update();
  std::vector<int> others = nest.reducing;
  std::erase(others, loop);
  nest.check_always(nest.starts(others));
  const ir::Buffer& target = update.store->buffer;
  const int rank = static_cast<int>(target->shape.size()) + 1;
  if (factor_axis < -rank || factor_axis >= rank)
    refuse(outline, loop, Refusal::bad_argument, "can become one of ", rank, " axes, and so not axis ", factor_axis);
  const ir::Expr count = trip_count(factored);
  if (!is_host_computable(count, launch_environment(outline.function)) ||
      ranges::any_of(update.store->indices, reads_memory))
    refuse(outline, loop, Refusal::dependent_bounds,
           "needs an extent that the arguments give, and a result whose indices load nothing");
  const int position = (factor_axis + rank) % rank;
  const auto with_factor = [&](std::vector<ir::Expr> list, const ir::Expr& value) {
    list.insert(list.begin() + position, value);
    return list;
  };
  const ir::Block& block = *nest.realize().block;
  const ir::Buffer partial = ir::make_buffer(target->name + "_rf", target->dtype, with_factor(target->shape, count),
                                             ir::StorageScope::global, target->span);

  // Each loop of the reduction becomes an axis of the new block: the factored one is spatial there.
  Substitution as_axes;
  for (const int each : nest.reducing)
    as_axes[nest.var(each).get()] = ir::make<ir::Var>(block.span, nest.var(each)->dtype, 'v' + nest.var(each)->name);
  SpatialAxes axes(nest.realize(), as_axes);
  for (const int each : nest.reducing) {
    const ir::For& own = *outline[each].loop();
    axes.add(ir::Ptr(as_axes[own.var.get()].as<ir::Var>()), {own.min, own.extent},
             each == loop ? ir::AxisKind::spatial : ir::AxisKind::reduce, own.var);
  }
  const auto renamed = [&](const ir::Expr& expr) { return substitute(substitute(expr, as_axes), axes.renamed); };
  std::vector<ir::Expr> indices =
      with_factor(update.store->indices, index_op(ir::Kind::Sub, factored.var, factored.min));
  const ir::Expr part = ir::make<ir::BufferLoad>(block.span, partial, indices);
  for (ir::Expr& index : indices) index = renamed(index);
  const ir::Stmt start = ir::make<ir::BufferStore>(block.span, partial,
                                                   others.empty() ? renamed(update.value) : update.identity(), indices);
  const ir::Ptr<ir::Block> first =
      new_block(outline, unused_name(outline, block.name + "_rf"), axes.axes,
                others.empty() ? start : update.applied(partial, indices, renamed(update.value)),
                others.empty() ? nullptr : start);
  std::vector<int> all = outline.loops_around(site, top);
  const ir::Stmt parts = inside_loops(
      outline, all, ir::make<ir::BlockRealize>(block.span, axes.values, first, nest.realize().predicate), "_rf");

  // The old block sums the parts. If its init depended only on these loops, the factored one is its one reduce axis.
  ir::Stmt total = nest.finish(update, others, part, {loop});
  ir::Block last = *total.as<ir::BlockRealize>()->block;
  std::vector<ir::Expr> values = total.as<ir::BlockRealize>()->values;
  if (!last.init || !nest.unproved(nest.initializes(nest.reducing))) {
    const ir::Ptr<ir::Var> axis = ir::make<ir::Var>(block.span, factored.var->dtype, 'v' + factored.var->name);
    for (std::size_t i = last.axes.size(); i-- > 0;) {
      if (!reduces(last.axes[i]) || mentions(last.init, *last.axes[i].var)) continue;
      last.axes.erase(last.axes.begin() + static_cast<std::ptrdiff_t>(i));
      values.erase(values.begin() + static_cast<std::ptrdiff_t>(i));
    }
    last.axes.push_back({axis, {factored.min, factored.extent}, ir::AxisKind::reduce});
    values.emplace_back(factored.var);
    last.body = substitute(last.body, {{factored.var.get(), axis}});
  }
  total = ir::make<ir::BlockRealize>(total->span, values, with_regions(outline, last),
                                     total.as<ir::BlockRealize>()->predicate);
  ranges::erase_if(all, [&](int each) { return ranges::count(others, each) != 0; });
  Edit edit(outline);
  edit.replace(top, ir::sequence({parts, inside_loops(outline, all, total)}, block.span));
  return {edit.allocate(outline.scope_of(site), partial).done(), {first}};
}

}  // namespace tirpp::detail
