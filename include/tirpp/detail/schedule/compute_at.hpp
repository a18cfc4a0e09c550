// `compute_at` and `reverse_compute_at`.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "tirpp/detail/schedule/footprint.hpp"
#include "tirpp/detail/schedule/nest.hpp"
#include "tirpp/detail/schedule/stage.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Each time that the reduction computes an element, it takes each point of `domain` along its reduce axes once.
inline void check_takes_points_once(const Stage& stage, int first, const ir::Expr& domain) {
  const ReductionNest nest(stage.outline, stage.site, first);
  std::vector<ir::Ptr<ir::Var>> loops;
  for (const int each : nest.reducing) loops.push_back(nest.var(each));
  std::vector<ir::IterVar> axes = stage.block().axes;
  ranges::erase_if(axes, std::not_fn(reduces));
  Conflict twice(stage.outline, *stage.writes.back(), *stage.writes.back(), loops_before(first));
  InstanceProver runs(stage.outline);
  Instance run = runs.enter(stage.outline.body(stage.site));
  Instance point = run;
  for (const ir::IterVar& axis : axes) {
    runs.add_counter(point, axis.var, axis.domain);
    if (twice.a.find(*axis.var) != nullptr) twice.runs.known.equal(twice.a[axis.var], twice.b[axis.var]);
  }
  runs.assume(domain, true, point, runs.known);
  const bool whole = runs.proves_some([&](Formula& wanted) {
    Instance other =
        runs.enter(run.site, &run, [&](int each) { return ranges::count(nest.reducing, each) == 0; }, wanted);
    for (const ir::IterVar& axis : axes) wanted.equal(runs.value(axis.var, other, wanted), point[axis.var]);
  });
  if (!whole || twice.may_differ(loops))
    stage.fail(Refusal::not_covered, "is not proved to take each point of its reduce axes once");
}

inline bool names_reduce_axis(const ir::Block& block, const ir::Expr& condition) {
  return ranges::any_of(block.axes,
                        [&](const ir::IterVar& axis) { return reduces(axis) && mentions(condition, *axis.var); });
}

/// `domain`, that of the terms, such that its parts with no reduce axis say where the init runs.
inline ir::Expr with_domain_of_init(const Stage& stage, int top, const ir::Expr& domain) {
  const ReductionLoops terms(stage.outline, stage.site);
  if (terms.loops.empty() || InitSite(stage.outline, stage.site, terms, terms.loops.front()).has_terms()) return domain;
  Vector<Coordinate> results;
  for (const ir::IterVar& axis : stage.block().axes) {
    if (!reduces(axis)) results.push_back({axis.var, axis.var, axis.domain});
  }
  const std::optional<ir::Expr> of_init = exact_set(stage.outline, stage.site + 1, top, results);
  InstanceProver runs(stage.outline);
  const Instance run = runs.enter(stage.site + 1);
  const auto keeps_init = [&](const ir::Expr& part) {
    return names_reduce_axis(stage.block(), part) || runs.proves(part, run);
  };
  if (!of_init || !ranges::all_of(conjuncts(domain), keeps_init))
    stage.fail(Refusal::not_covered, "has results with no terms, which no new loops are proved to give");
  return both(of_init.value_or(nullptr), domain);
}

/// The stage gives each element of its output a value that depends only on its inputs and its spatial axes, so new
/// loops over its axes can compute any part of it. The result is the condition on those axes under which it runs.
inline ir::Expr checked_domain(const Stage& stage, int loop) {
  const Outline& outline = stage.outline;
  if (outline.scope_of(loop) != stage.scope)
    refuse(outline, loop, Refusal::not_nested, "must be in the same scope as ", outline.describe(stage.site));
  if (outline.holds(loop, stage.site))
    refuse(outline, loop, Refusal::not_nested, "is already around ", outline.describe(stage.site));
  const int top = branch_toward(outline, stage.site, loop);
  if (!stage.is_reduction()) {
    stage.check_is_a_map();
  } else if (!stage.block().init) {
    stage.fail(Refusal::reduces, "is a reduction with no init, so it is not complete");
  } else {
    const ReductionNest nest(outline, stage.site, reduction_top(outline, stage.site, top));
    (void)nest.checked_update();
    nest.check_always(nest.initializes(nest.reducing));
  }
  stage.check_writes_apart(top);
  const std::optional<ir::Expr> domain = exact_domain(outline, stage.site, top);
  if (!domain) stage.fail(Refusal::not_covered, "runs at a set of points that no new loops are proved to give");
  if (!stage.is_reduction()) return *domain;
  check_takes_points_once(stage, reduction_top(outline, stage.site, top), *domain);
  return with_domain_of_init(stage, top, *domain);
}

/// For each axis of `block` that `own` all have as one index, give or take a constant: that side of `box`.
inline void narrow_axes(const ir::Block& block, const Accesses& own, const Footprint& box,
                        std::vector<ir::Range>& ranges) {
  for (std::size_t i = 0; i < block.axes.size(); ++i) {
    for (std::size_t d = 0; d < own.front()->indices.size() && !ranges[i].min && !reduces(block.axes[i]); ++d) {
      const auto shift = constant_difference(own.front()->indices[d], block.axes[i].var);
      const auto agrees = [&](const MemoryAccess* each) {
        return constant_difference(each->indices[d], block.axes[i].var) == shift;
      };
      if (!shift || !ranges::all_of(own, agrees)) continue;
      ranges[i] = box.side(d);
      if (ranges[i].min) ranges[i].min = index_op(ir::Kind::Sub, ranges[i].min, *shift);
    }
  }
}

/// The stage in new loops, of which the spatial ones are outside.
inline ir::Stmt moved_nest(const Stage& stage, int site, const std::vector<ir::Range>& ranges, const ir::Expr& domain,
                           bool unit_loops) {
  NestBuilder nest(stage.outline, site, unit_loops);
  ir::Expr of_terms;
  for (const bool inner : {false, true}) {
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (reduces(stage.block().axes[i]) == inner) nest.cover(stage.block().axes[i], ranges[i]);
    }
    if (inner) break;
    ir::Expr of_results;
    for (const ir::Expr& part : conjuncts(domain)) {
      ir::Expr& own = names_reduce_axis(stage.block(), part) ? of_terms : of_results;
      own = both(own, part);
    }
    nest.require(of_results);
  }
  return nest.around(stage.realize().block, of_terms);
}

inline Edited compute_at(const Outline& outline, int site, int loop, bool unit_loops) {
  const Stage stage(outline, site);
  stage.check_is_only_writer();
  const Declaration declared = stage.checked_temporary();
  const Accesses readers = stage.checked_readers();
  const ir::Expr domain = checked_domain(stage, loop);
  if (readers.empty()) stage.fail(Refusal::not_nested, "has no consumer under ", outline.describe(loop));
  for (const MemoryAccess* reader : readers) {
    if (reader->site == loop || !outline.holds(loop, reader->site))
      stage.fail(Refusal::another_consumer, "has a consumer, ", outline.describe(*reader), ", that is not under ",
                 outline.describe(loop));
  }
  const int top = branch_toward(outline, site, loop);
  const std::vector<int> shared = outline.loops_around(top, stage.scope);
  if (!shared.empty() && !is_self_contained(outline, outline.uses_of(stage.output()), shared.back() + 1))
    stage.fail(Refusal::not_covered, "may be read in a later iteration of ", outline.describe(shared.back()));
  stage.check_inputs_stay(top, outline[branch_toward(outline, loop, site)].end);

  const std::vector<int> statements = outline.statements(loop);
  const int place = *ranges::find_if(statements, [&](int each) { return outline.holds(each, readers.front()->site); });
  // Shared memory serves all of a CTA's threads.
  const bool for_all = is_shared(declared.buffer);
  const Footprint box(outline, readers, place,
                      [&](int each) { return each <= loop && !(for_all && outline[each].is_threads()); });
  std::vector<ir::Range> ranges(stage.block().axes.size());
  narrow_axes(stage.block(), stage.writes, box, ranges);
  return {Edit(outline)
              .replace(site, nullptr)
              .insert_before(place, moved_nest(stage, place, ranges, domain, unit_loops))
              .done()};
}

/// Checks the function that has the consumer both in its new place, at `copy`, and in its old one.
inline void check_early_consumer(const Outline& both, int copy, int original) {
  const int first = branch_toward(both, copy, original);
  for (const MemoryAccess& read : both.inside(copy)) {
    for (const MemoryAccess& other : both.between(first, both[branch_toward(both, original, copy)].end)) {
      if (read.writes || !may_conflict(read, other) || both.holds(copy, other.site) || both.holds(original, other.site))
        continue;
      if (may_precede(both, read, other, first))
        refuse(both, original, Refusal::not_covered, "would read ", Outline::name_of(read), " before ",
               both.describe(other), " has finished it");
    }
  }
  InstanceProver runs(both);
  Instance old = runs.enter(both.body(original));
  const bool covered = runs.proves_some([&](Formula& wanted) {
    Instance moved = runs.enter(both.body(copy), &old, loops_before(first), wanted);
    for (const ir::IterVar& axis : both[copy].block()->axes)
      wanted.equal(runs.value(axis.var, moved, wanted), runs.value(axis.var, old, wanted));
  });
  if (!covered) refuse(both, original, Refusal::not_covered, "is not proved to get all of its points from that loop");
}

inline Edited reverse_compute_at(const Outline& outline, int site, int loop, bool unit_loops) {
  const Stage stage(outline, site);
  const ir::Expr domain = checked_domain(stage, loop);
  const std::vector<int> statements = outline.statements(loop);
  std::vector<ir::Range> ranges(stage.block().axes.size());
  int place = -1;
  for (const MemoryAccess* read : stage.reads) {
    Accesses writers = Outline::uses_of(read->memory, outline.inside(loop));
    ranges::erase_if(writers, [](const MemoryAccess* each) { return !each->writes; });
    if (writers.empty() || loop > site) continue;
    const int last = *ranges::find_if(statements, [&](int each) { return outline.holds(each, writers.back()->site); });
    place = std::max(place, last);
    if (outline.is_opaque(read->memory) || !outline.declaration_of(read->memory).buffer) continue;
    narrow_axes(stage.block(), Outline::uses_of(read->memory, outline.inside(site)),
                Footprint(outline, writers, last, loops_before(loop + 1)), ranges);
  }
  if (place < 0) stage.fail(Refusal::no_producer, "has no producer under ", outline.describe(loop));
  stage.check_output_is_free(branch_toward(outline, loop, site));

  const ir::Stmt nest = moved_nest(stage, place, ranges, domain, unit_loops);
  const Outline both(Edit(outline).insert_after(place, nest).done());
  std::vector<int> twins;
  for (int each = 0; each < both.size(); ++each) {
    if (both[each].block() == &stage.block()) twins.push_back(each);
  }
  check_early_consumer(both, twins.at(0), twins.at(1));
  return {Edit(both).replace(twins[1], nullptr).done()};
}

}  // namespace tirpp::detail
