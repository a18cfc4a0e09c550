// The softmax of scores that come a block at a time, and the sum of the values that it weighs.
#pragma once

#include <functional>
#include <limits>

#include "tirpp/lang.hpp"
#include "tirpp/tile/operations.hpp"

namespace tirpp::kernels::detail {

/// A row's weights are relative to a reference, which is its largest score at some earlier block. Most blocks keep it,
/// and cost each score a comparison, an FMA, a power and an addition. It moves, and all that came before shrinks, only
/// when one of its weights would pass 2^8. A warp takes that branch together, but no row's bits depend on another's.
template <class T>
class OnlineSoftmax {
 public:
  static constexpr float lowest = -std::numeric_limits<float>::infinity();

  /// The weight of a score `x` is `2^(x scale)`.
  OnlineSoftmax(tile::Group group, int rows, int keys, int head_size, const Expr<float>& scale)
      : scores(group, rows, keys, "scores"),
        weights(group, rows, keys, "weights"),
        sums(group, rows, head_size, "sums"),
        group_(group),
        scale_(scale),
        largest_(group, rows, "largest"),
        total_(group, rows, "total"),
        reference_(group, rows, "reference"),
        limit_(group, rows, "limit"),
        offset_(group, rows, "offset"),
        shrink_(group, rows, "shrink"),
        moved_(false, "moved") {
    tile::fill(sums, 0);
    tile::fill(largest_, lowest);
    tile::fill(total_, 0);
    tile::fill(reference_, lowest);
    tile::fill(limit_, lowest);
    tile::fill(offset_, 0);
    tile::fill(shrink_, 1);
  }

  /// Turns `scores` into powers. It leaves `sums` and `weights` alone, which the tensor cores may still have.
  void exponentiate() {
    tile::reduce_rows(largest_, max, scores);
    moved_ = tile::any_in_warp(std::greater{}, largest_, limit_);
    if_(moved_, [&] { move_reference(); });
    const auto power = [&](const Expr<float>& x, const Expr<float>& offset) { return ex2(fma(x, scale_, offset)); };
    tile::map(scores, power, scores, offset_);
    tile::reduce_rows(total_, std::plus{}, scores);
  }

  void weigh() const {
    if_(moved_, [&] { tile::map(sums, std::multiplies{}, sums, shrink_); });
    tile::copy(weights, scores);
  }

  /// With no score above minus infinity, the result is zero.
  void normalize() const {
    const tile::Rows total(group_, sums.rows(), "row_total");
    tile::fill(total, 0);
    tile::reduce_rows(total, std::plus{}, total_);
    tile::map(total, [](const Expr<float>& x) { return select(x == 0, 0.0F, 1 / x); }, total);
    tile::map(sums, std::multiplies{}, sums, total);
  }

  tile::Registers<float> scores;
  tile::Registers<T> weights;
  tile::Registers<float> sums;

 private:
  /// The FMA takes off a rounded `reference * scale`, whose error grows with it. Past 2^10, where it would show in an
  /// f16 weight, the reference is taken off the scores here instead, and no limit lets a later block skip that.
  void move_reference() const {
    using Float = const Expr<float>&;
    const auto finite = [](Float top) { return select(top == lowest, 0.0F, top); };
    const auto by_size = [&](Float top, Float usual, Float huge) {
      return select(abs(top * scale_) < 1024, usual, huge);
    };
    const auto headroom = let(8 / scale_, "headroom");
    tile::map(shrink_, std::identity{}, reference_);
    tile::reduce_rows(reference_, max, largest_);
    const auto if_past = [](Float top, Float limit, Float before) { return select(top > limit, top, before); };
    tile::map(reference_, if_past, reference_, limit_, shrink_);
    tile::map(
        shrink_, [&](Float before, Float top) { return ex2((before - finite(top)) * scale_); }, shrink_, reference_);
    tile::map(total_, std::multiplies{}, total_, shrink_);
    tile::map(offset_, [&](Float top) { return by_size(top, 0, finite(top)); }, reference_);
    tile::map(scores, std::minus{}, scores, offset_);
    tile::map(offset_, [&](Float top) { return by_size(top, -top * scale_, 0); }, reference_);
    tile::map(limit_, [&](Float top) { return by_size(top, top + headroom, lowest); }, reference_);
  }

  tile::Group group_;
  Expr<float> scale_;
  tile::PartialRows largest_;
  tile::PartialRows total_;
  tile::Rows reference_;
  tile::Rows limit_;  // A score above this moves the reference.
  tile::Rows offset_;
  tile::Rows shrink_;
  Local<bool> moved_;
};

}  // namespace tirpp::kernels::detail
