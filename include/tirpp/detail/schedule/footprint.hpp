// The part of a buffer that some accesses touch, and the exact set of points at which a statement runs.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/schedule/expansion.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// A box that holds all that `accesses`, of one buffer, touch while the `fixed` loops stand still. Its corner is in
/// their variables, and can be evaluated at `site`. A side is null if nothing is known that is less than the whole.
class Footprint {
 public:
  Footprint(const Outline& outline, const Accesses& accesses, int site, const SameIteration& fixed)
      : outline_(outline),
        accesses_(accesses),
        site_(site),
        first_(outline, accesses.front()->site, fixed, false),
        last_(outline, accesses.front()->site, fixed, true) {}

  [[nodiscard]] ir::Range side(std::size_t d) const {
    const ir::Expr& index = accesses_.front()->indices[d];
    const ir::Expr& whole = accesses_.front()->buffer->shape[d];
    if (!index->dtype.is_signed() || index->dtype.bits() < 32 || index->dtype.is_vector()) return {};
    std::int64_t least = constant_of(whole).value_or(Polynomial::limit).integer();
    ir::Range best;
    ir::Expr base = first_(index);
    if (base) base = simplify(base);
    if (base && !can_evaluate(base)) base = nullptr;
    for (const ir::Expr& origin : {base, make_integer(index->dtype, 0, index->span)}) {
      const Bounds offsets = origin && least > 1 ? offsets_from(origin, d) : Bounds{};
      if (!offsets.finite() || !fit(offsets.low, dtype_of<int>) || !fit(offsets.high, dtype_of<int>)) continue;
      // Sizes are only bounded by their type, which says nothing.
      constexpr std::int64_t vast = 1 << 24;
      const std::int64_t extent = std::max<std::int64_t>(offsets.high - offsets.low + 1, 1);
      if (extent >= std::min(least, vast)) continue;
      least = extent;
      best = {index_op(offsets.low < 0 ? ir::Kind::Sub : ir::Kind::Add, origin, std::abs(offsets.low)),
              make_integer(index->dtype, extent, index->span)};
    }
    return best.min || !base || constant_of(whole) ? best : run_time_side(base, d);
  }

  /// Whether every index along `d` is proved to be in `range`.
  [[nodiscard]] bool is_inside(const ir::Range& range, std::size_t d) const {
    return ranges::all_of(accesses_, [&](const MemoryAccess* access) {
      InstanceProver runs(outline_);
      Instance run = runs.enter(access->site);
      runs.element(*access, run, runs.known);
      return runs.proves(is_within(access->indices[d], range), run);
    });
  }

 private:
  [[nodiscard]] Bounds offsets_from(const ir::Expr& origin, std::size_t d) const {
    Bounds all{Bounds{}.high, Bounds{}.low};
    for (const MemoryAccess* access : accesses_) {
      InstanceProver runs(outline_);
      Instance run = runs.enter(access->site);
      const Polynomial index = runs.element(*access, run, runs.known)[d];
      const Bounds own = runs.bounds(index - runs.value(origin, run, runs.known));
      if (!own.empty()) all = {std::min(all.low, own.low), std::max(all.high, own.high)};
    }
    return all.empty() ? Bounds{0, 0} : all;
  }

  /// A chunk whose length depends on the arguments.
  [[nodiscard]] ir::Range run_time_side(const ir::Expr& base, std::size_t d) const {
    const ir::Expr last = last_(accesses_.front()->indices[d]);
    if (!last || is_integer(base, 0)) return {};
    // With the first value written the same way, their common part cancels.
    const auto length = Linear::of(simplify(last)).plus(Linear::of(base), -1).value_or(Linear{}).plus({{}, 1});
    const ir::Range range{base, length ? length->to_expr(base->dtype) : nullptr};
    const bool is_size = length && is_host_computable(range.extent, launch_environment(outline_.function));
    if (!is_size || needs_its_guard(range.extent)) return {};
    const bool fits = Facts().about(length->to_expr(dtype_of<std::int64_t>)).lies_in(base->dtype);
    return fits && is_inside(range, d) ? range : ir::Range{};
  }

  [[nodiscard]] bool can_evaluate(const ir::Expr& base) const {
    if (!needs_its_guard(base)) return true;
    InstanceProver runs(outline_);
    const Instance run = runs.enter(site_);
    return !any_node(base, [&](const ir::Node& node) {
      const auto* pair = node.as<ir::Binary>();
      if (pair == nullptr) return node.is<ir::Call>() && needs_its_guard(ir::Expr(node.as<ir::Call>()));
      return is_division(node.kind) && !runs.proves(index_op(ir::Kind::GT, pair->b, 0), run);
    });
  }

  const Outline& outline_;
  const Accesses& accesses_;
  int site_;
  Expansion first_;
  Expansion last_;
};

/// One number that an instance gives, and a variable over a range that stands for it.
struct Coordinate {
  ir::Expr value;
  ir::Ptr<ir::Var> name;
  ir::Range range;
};

/// The condition on the names, within their ranges, under which an instance of `site` has those coordinates, in one
/// pass through `top`, which holds it. Null is true. There is none unless it is proved to be exact.
inline std::optional<ir::Expr> exact_set(const Outline& outline, int site, int top,
                                         const Vector<Coordinate>& coordinates) {
  InstanceProver runs(outline);
  Instance point = runs.enter(top);
  const Instance outside = point;
  for (const Coordinate& each : coordinates) runs.add_counter(point, each.name, each.range);
  const auto open = runs.conditions_for([&](Formula& wanted) {
    Instance run = runs.enter(site, &outside, loops_before(top), wanted);
    for (const Coordinate& each : coordinates) wanted.equal(runs.value(each.value, run, wanted), point[each.name]);
  });
  if (!open) return std::nullopt;
  ir::Expr condition;
  for (const Polynomial& each : *open) {
    const ir::Expr part = runs.to_condition(each);
    if (!part) return std::nullopt;
    condition = both(condition, part);
  }
  InstanceProver check(outline);
  Instance run = check.enter(site);
  Frame named = run;
  for (const Coordinate& each : coordinates)
    named.values.emplace_back(each.name.get(), check.value(each.value, run, check.known));
  const bool inside = ranges::all_of(
      coordinates, [&](const Coordinate& each) { return check.proves(is_within(each.name, each.range), named); });
  return inside && check.proves(condition, named) ? std::optional(condition) : std::nullopt;
}

/// The same for the axes of a block.
inline std::optional<ir::Expr> exact_domain(const Outline& outline, int block, int top) {
  Vector<Coordinate> axes;
  for (const ir::IterVar& axis : outline[block].block()->axes) axes.push_back({axis.var, axis.var, axis.domain});
  return exact_set(outline, outline.body(block), top, axes);
}

}  // namespace tirpp::detail
