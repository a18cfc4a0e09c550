// `split`, `fuse` and `reorder`.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "tirpp/detail/schedule/conflict_search.hpp"
#include "tirpp/detail/schedule/init_site.hpp"
#include "tirpp/detail/schedule/nest.hpp"
#include "tirpp/detail/schedule/reduction.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The loop can be rebuilt from its bounds, which may then be evaluated in each iteration.
inline const ir::For& checked_plain(const Outline& outline, int site) {
  const ir::For& loop = *outline[site].loop();
  if (loop.loop_kind == ir::ForKind::thread_binding || !loop.annotations.empty() || jumps_out(loop.body))
    refuse(outline, site, Refusal::loop_kind, "is bound to threads, or has an annotation, a break or a continue");
  if (!loop.var->dtype.is_signed() || loop.var->dtype.bits() < 32)
    refuse(outline, site, Refusal::loop_kind, "counts in ", loop.var->dtype.name(), ": use int or int64_t");
  for (const MemoryAccess& bound : outline.between(site, site + 1)) {
    if (ranges::any_of(outline.inside(site), [&](const MemoryAccess& other) { return may_conflict(bound, other); }))
      refuse(outline, site, Refusal::dependent_bounds, "has bounds that read ", Outline::name_of(bound),
             ", which it writes");
  }
  return loop;
}

/// `stmt` where `condition` holds, which goes into the predicates of its blocks if it can. `var` is valid only there.
inline ir::Stmt guarded(const ir::Stmt& stmt, const ir::Expr& condition, const ir::Var& var) {
  if (const auto* realize = stmt.as<ir::BlockRealize>())
    return ir::make<ir::BlockRealize>(stmt->span, realize->values, realize->block, both(condition, realize->predicate));
  const auto* loop = stmt.as<ir::For>();
  const auto needs_it = [&](const ir::Expr& bound) { return mentions(bound, var) || needs_its_guard(bound); };
  if (loop != nullptr && !needs_it(loop->min) && !needs_it(loop->extent) && !needs_it(loop->step))
    return with_body(*loop, guarded(loop->body, condition, var));
  const auto is_nest = [](const ir::Stmt& each) { return each->is<ir::For>() || each->is<ir::BlockRealize>(); };
  if (!stmt->is<ir::SeqStmt>() || !ranges::all_of(statements_of(stmt), is_nest)) return only_if(condition, stmt);
  std::vector<ir::Stmt> stmts;
  for (const ir::Stmt& each : statements_of(stmt)) stmts.push_back(guarded(each, condition, var));
  return ir::sequence(std::move(stmts), stmt->span);
}

inline Edited split(const Outline& outline, int site, Items<std::optional<std::int64_t>> factors) {
  const ir::For& loop = checked_plain(outline, site);
  constexpr std::int64_t max_product = std::int64_t{1} << 40;
  Wide product = 1;
  for (const std::optional<std::int64_t>& factor : factors)
    product = std::clamp<Wide>(product * std::max<std::int64_t>(factor.value_or(1), 0), 0, max_product + 1);
  const auto inferred = ranges::count(factors, std::optional<std::int64_t>());
  if (factors.empty() || inferred > 1 || product < 1 || product > max_product)
    refuse(outline, site, Refusal::bad_argument,
           "needs positive factors whose product is at most 2^40, and at most one std::nullopt");

  const ir::Expr trips = trip_count(loop);
  const Wide most = inferred == 0 ? product : (Facts().about(trips).high + product - 1) / product * product;
  const DataType dtype =
      std::max(most - 1, product) <= std::numeric_limits<int>::max() ? loop.var->dtype : dtype_of<std::int64_t>;
  const ir::Expr count = cast_to(dtype, trips);
  const auto number = [&](Wide value) { return make_integer(dtype, static_cast<std::int64_t>(value), loop.span); };
  InstanceProver runs(outline);
  Instance run = runs.enter(site);
  if (inferred == 0 && !runs.proves(index_op(ir::Kind::LE, count, number(product)), run)) {
    refuse(outline, site, Refusal::bad_argument, "may have more iterations than the product of the factors, ",
           static_cast<std::int64_t>(product), ": make one of them std::nullopt");
  }
  Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> parts;
  ir::Expr position = number(0);
  for (const std::optional<std::int64_t>& factor : factors) {
    const auto var = ir::make<ir::Var>(loop.var->span, dtype, concat(loop.var->name, '_', parts.size()));
    const ir::Expr extent = factor ? number(*factor) : ceil_divided(count, number(product));
    parts.emplace_back(var, extent);
    runs.add_counter(run, var, {number(0), extent});
    position = index_op(ir::Kind::Add, index_op(ir::Kind::Mul, position, extent), var);
  }
  const ir::Expr guard = runs.unproved(index_op(ir::Kind::LT, position, count), run);
  ir::Stmt nest = substitute(guard ? guarded(loop.body, guard, *loop.var) : loop.body,
                             {{loop.var.get(), value_after(loop, position)}});
  std::vector<ir::Stmt> made(parts.size());
  for (std::size_t i = parts.size(); i-- > 0;) made[i] = nest = counted_loop(parts[i].first, parts[i].second, nest);
  return {Edit(outline).replace(site, nest).done(), made};
}

/// The bounds of the loop at `site` can be evaluated outside the one at `outer`.
inline void check_can_leave(const Outline& outline, int site, int outer) {
  const ir::For& loop = *outline[site].loop();
  for (const ir::Expr& bound : {loop.min, loop.extent, loop.step}) {
    if (mentions(bound, *outline[outer].loop()->var) || needs_its_guard(bound))
      refuse(outline, site, Refusal::dependent_bounds, "has bounds that cannot be evaluated outside ",
             outline.describe(outer));
  }
}

/// A loop over both results and terms can tell when to run an init only by the reduce axes, and only if it is not
/// empty.
inline void check_fused_inits(const Outline& outline, const std::vector<int>& sites) {
  for (int site = sites.back(); site < outline[sites.back()].end; ++site) {
    const ReductionLoops terms(outline, site);
    const auto of_terms = [&](int loop) { return terms.has(loop); };
    if (ranges::none_of(sites, of_terms) || ranges::all_of(sites, of_terms)) continue;
    const auto is_placed = [&](int loop) {
      return terms.has(loop) || is_spatial(*outline[loop].loop()->var, *outline[site].realize());
    };
    if (!ranges::all_of(sites, is_placed))
      refuse(outline, site, Refusal::not_a_reduction, "would have a loop that repeats it among its reduction's loops");
    if (!InitSite(outline, site, terms, terms.loops.front()).has_terms()) {
      refuse(outline, site, Refusal::not_a_reduction,
             "could not run its init if it had no terms: use decompose_reduction first, or assert that it has some");
    }
  }
}

inline Edited fuse(const Outline& outline, const std::vector<int>& sites) {
  if (sites.size() == 1) return {outline.function, {outline.stmt(sites[0])}};
  DataType dtype = dtype_of<int>;
  Wide least = 1;
  Wide most = 1;
  std::string name;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const ir::For& loop = checked_plain(outline, sites[i]);
    if (i > 0 && outline[sites[i]].parent != sites[i - 1])
      refuse(outline, sites[i], Refusal::not_nested, "is not the whole body of ", outline.describe(sites[i - 1]));
    for (std::size_t outer = 0; outer < i; ++outer) check_can_leave(outline, sites[i], sites[outer]);
    const ValueRange trips = Facts().about(trip_count(loop));
    least *= trips.low;
    if (least > Polynomial::limit)
      refuse(outline, sites[i], Refusal::too_large, "would be fused into a loop of more than 2^62 iterations");
    most = std::min<Wide>(most * std::max<Wide>(trips.high, 1), Polynomial::limit);
    if (loop.var->dtype.bits() > 32 || most > std::numeric_limits<int>::max()) dtype = dtype_of<std::int64_t>;
    name += loop.var->name + '_';
  }
  check_fused_inits(outline, sites);
  const auto fused = ir::make<ir::Var>(outline[sites[0]].stmt->span, dtype, name + "fused");
  ir::Expr extent = make_integer(dtype, 1, fused->span);
  ir::Expr rest = fused;
  Substitution values;
  for (std::size_t i = sites.size(); i-- > 0;) {
    const ir::For& loop = *outline[sites[i]].loop();
    const ir::Expr trips = cast_to(dtype, trip_count(loop));
    // A loop that never runs has no mode to divide by.
    const bool single = is_integer(trips, 1) || is_integer(trips, 0);
    values[loop.var.get()] = value_after(loop, i == 0   ? rest
                                               : single ? make_integer(dtype, 0, fused->span)
                                                        : index_op(ir::Kind::FloorMod, rest, trips));
    if (!single) rest = index_op(ir::Kind::FloorDiv, rest, trips);
    extent = index_op(ir::Kind::Mul, trips, extent);
  }
  const ir::Stmt loop = counted_loop(fused, extent, substitute(outline[sites.back()].loop()->body, values));
  return {Edit(outline).replace(sites[0], loop).done(), {loop}};
}

inline Edited reorder(const Outline& outline, const std::vector<int>& sites) {
  if (sites.size() < 2) return {outline.function};
  const int top = *ranges::min_element(sites);
  const int bottom = *ranges::min_element(sites, std::greater{});
  std::vector<int> before;
  std::vector<int> after;
  auto next = sites.begin();
  for (int site = top; site <= bottom; ++site) {
    const auto named = ranges::count(sites, site);
    if (named > 1) refuse(outline, site, Refusal::bad_argument, "is named twice");
    if (outline[site].loop() == nullptr)
      refuse(outline, bottom, Refusal::not_nested, "is not in ", outline.describe(top),
             " with nothing but loops between them");
    before.push_back(site);
    after.push_back(named == 1 ? *next++ : site);
  }
  if (after == before) return {outline.function};
  if (has_jump(outline, top)) refuse(outline, top, Refusal::loop_kind, "holds a break, a continue or a return");
  for (std::size_t i = 0; i < after.size(); ++i) {
    for (std::size_t j = i + 1; j < after.size(); ++j) {
      if (after[j] < after[i]) check_can_leave(outline, after[i], after[j]);
    }
  }
  for (const MemoryAccess& bound : outline.between(top, bottom + 1))
    refuse(outline, bound.site, Refusal::dependent_bounds, "has bounds that read memory");
  const auto may_swap = [&](const MemoryAccess& a, const MemoryAccess& b) {
    const Conflict conflict(outline, a, b, loops_before(top));
    return conflict.may_be(
        {conflict.earlier(conflict.b, conflict.a, after), conflict.earlier(conflict.a, conflict.b, before)});
  };
  const auto matters = [&](const MemoryAccess& a, const MemoryAccess& b) { return !are_one_update(outline, a, b); };
  const Accesses shared = shared_between_iterations(outline, bottom);
  if (const auto found = ConflictSearch(outline, may_swap, matters).find(shared, shared)) {
    refuse(outline, top, Refusal::dependence,
           "cannot be reordered so: ", outline.describe(*found->first, *found->second), " might meet at an element of ",
           Outline::name_of(*found->first), " in the other order");
  }
  return {Edit(outline).replace(top, inside_loops(outline, after, outline[bottom].loop()->body)).done()};
}

}  // namespace tirpp::detail
