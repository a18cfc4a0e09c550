// What threads do together in a reduction or a scan: shuffles in each warp, and then partial results from shared
// memory. It serves the operations on tiles, and the calls of thread-level kernels.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "tirpp/detail/tiling/edges.hpp"
#include "tirpp/detail/tiling/routes.hpp"

namespace tirpp::detail::tiling {

/// Each `total` is a thread's own variables, one for each tile, which are updated in place. Between the lanes' part and
/// the warps', the caller stores each warp's total in its `Partials`, and has a barrier.
class Collective {
 public:
  using Tuple = std::vector<Expr>;
  /// Where the warp that is `warp` along the axis has left its total.
  using Partials = Callback<Tuple(const Term& warp)>;

  /// That the thread at `lane + lane_count * warp` along the axis has a value. A lower one has if a higher one does.
  using Presence = Callback<Expr(const Term& place)>;

  Collective(Code& code, const Combiner& combiner, const Across& across, const Term& thread, Target target)
      : lane(coordinate(across.lanes, thread % warp_size)),
        warp(coordinate(across.warps, thread / warp_size)),
        code_(code),
        combiner_(combiner),
        across_(across),
        thread_(thread),
        target_(target) {}

  void set(const Tuple& places, const Tuple& values) {
    for (std::size_t i = 0; i < places.size(); ++i) code_.store(places[i], values[i]);
  }

  /// Partial results come in another order than the author's, so an integer that overflows in them wraps.
  Tuple combined(Tuple left, Tuple right) {
    for (Expr& value : left) value = code_.let("left", value);
    for (Expr& value : right) value = code_.let("right", value);
    Tuple results;
    for (const Expr& result : combiner_.results) {
      const Expr wrapped = ir::rewrite(result, [](const ir::Binary& node) { return wrapping(node, node.a, node.b); });
      results.push_back(with_variables(wrapped, [&](const ir::Var& var) -> Expr {
        for (std::size_t i = 0; i < left.size(); ++i) {
          if (combiner_.left[i].get() == &var) return left[i];
          if (combiner_.right[i].get() == &var) return right[i];
        }
        return nullptr;
      }));
    }
    return results;
  }

  /// With no `has`, all threads have a value.
  void reduce_lanes(const Tuple& total, Presence has = nullptr) {
    const auto in_warp = [&](const Term& own) { return has(own + warp * across_.lane_count); };
    butterfly(total, across_.lanes, has ? Presence(in_warp) : nullptr);
  }

  /// Whether each lane reads one warp's partial, so that those of a row had better be neighbours.
  [[nodiscard]] bool reduces_warps_by_lanes() const {
    return across_.lane_count == warp_size && across_.warp_count > 4 &&
           std::has_single_bit(static_cast<unsigned>(across_.warp_count));
  }

  void reduce_warps(const Tuple& total, Partials partials, Presence has = nullptr) {
    const auto of_warp = [&](const Term& other) { return has ? has(other * across_.lane_count) : Expr(); };
    const int warps = across_.warp_count;
    set(total, partials(reduces_warps_by_lanes() ? lane % warps : Term(0)));
    if (reduces_warps_by_lanes())
      return butterfly(total, {{warps, 1}, {warp_size / warps, 0}}, has ? Presence(of_warp) : nullptr);
    code_.unroll(warps - 1, [&](const Term& other) {
      code_.when(of_warp(other + 1), [&] { set(total, combined(total, partials(other + 1))); });
    });
  }

  /// The inclusive scan, whose last lane has the warp's partial. A thread combines nothing unless `exists`.
  void scan_lanes(const Tuple& total, const Expr& exists = nullptr) {
    for (int distance = 1; distance < across_.lane_count; distance *= 2) {
      const Tuple earlier = shuffled(ir::Intrinsic::shfl_up, total, distance);
      code_.when(conjunction(distance - 1 < lane, exists), [&] { set(total, combined(earlier, total)); });
    }
  }

  [[nodiscard]] Expr has_earlier() const { return 0 < lane + warp; }

  /// Replaces what `scan_lanes` has left with the total of all the earlier threads, where there are any.
  void take_earlier(const Tuple& total, Partials partials, const Expr& exists = nullptr) {
    if (across_.lane_count > 1) set(total, shuffled(ir::Intrinsic::shfl_up, total, 1));
    for (int other = across_.warp_count - 1; other-- > 0;) {
      code_.when(conjunction(other < warp, exists), [&] {
        code_.when(
            conjunction(equals(lane, 0), equals(warp, other + 1)), [&] { set(total, partials(other)); },
            [&] { set(total, combined(partials(other), total)); });
      });
    }
  }

  const Term lane;  ///< This thread's place along the axis.
  const Term warp;

 private:
  Tuple shuffled(ir::Intrinsic op, Tuple values, int distance) {
    for (Expr& value : values) value = code_.shuffle(op, value, distance);
    return values;
  }

  /// Combines `totals` over the lanes that `lanes` tells apart. All of them end with the same bits.
  void butterfly(const Tuple& totals, const Modes& lanes, Presence has) {
    const std::optional<ir::Kind> kind = has ? std::nullopt : combiner_.plain_kind();
    const DataType dtype = totals[0]->dtype;
    if (kind && dtype.is_integer() && dtype.bits() == 32 && tile::coalesce(lanes) == Modes{{warp_size, 1}} &&
        target_.has(Feature::redux)) {
      using enum ir::Intrinsic;
      const ir::Intrinsic op = kind == ir::Kind::Add ? redux_add : kind == ir::Kind::Min ? redux_min : redux_max;
      return set(totals, {code_.result_of(op, dtype, {totals[0], Code::all_lanes()})});
    }
    for (int bit = 1; bit < warp_size; bit *= 2) {
      if (tile::coordinates_of(lanes, bit)[0] == 0) continue;
      Tuple lower = totals;
      Tuple upper = shuffled(ir::Intrinsic::shfl_xor, totals, bit);
      for (std::size_t i = 0; !kind && i < totals.size(); ++i) {
        const Expr is_lower = equals(thread_ & bit, 0);
        lower[i] = choice(is_lower, totals[i], upper[i]);
        upper[i] = choice(is_lower, upper[i], totals[i]);
      }
      const Term first_upper = (thread_ & (warp_size - 2 * bit)) + bit;
      code_.when(
          has ? has(coordinate(lanes, first_upper)) : nullptr, [&] { set(totals, combined(lower, upper)); },
          [&] { set(totals, lower); });
    }
  }

  Code& code_;
  const Combiner& combiner_;
  const Across& across_;
  Term thread_;
  Target target_;
};

}  // namespace tirpp::detail::tiling
