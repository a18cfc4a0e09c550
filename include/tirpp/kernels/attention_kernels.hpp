// The two attention kernels: Hopper's, and the one for any target and any tensors.
#pragma once

#include <functional>
#include <limits>
#include <numbers>
#include <string>

#include "tirpp/kernels/tensor_core.hpp"

namespace tirpp::kernels {

/// How attention is cut up.
struct AttentionTiles {
  /// Hopper's kernel, which needs sm_90 and aligned tensors. Otherwise the one for any target.
  bool specialized = false;
  /// A CTA has this many queries, and takes this many keys at each step.
  int queries = 128;
  int keys = 64;
  /// How many steps' keys and values shared memory holds.
  int stages = 2;

  friend bool operator==(const AttentionTiles&, const AttentionTiles&) = default;
};

/// As tuning names them.
inline std::string to_string(const AttentionTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.queries, 'x', tiles.keys,
                               " stages ", tiles.stages);
}

/// All that an attention kernel is compiled for.
struct AttentionVariant {
  AttentionTiles tiles{};
  int head_size = 128;
  bool causal = false;
  /// Whether the rows of all four tensors start at multiples of 16 bytes.
  bool aligned = true;

  friend bool operator==(const AttentionVariant&, const AttentionVariant&) = default;
};

namespace detail {

/// The softmax of scores that come a block at a time, and the sum of the values that it weighs. Each block's weights
/// are relative to the largest score so far, and what came before shrinks when that grows.
template <class T>
struct OnlineSoftmax {
  static constexpr float lowest = -std::numeric_limits<float>::infinity();

  OnlineSoftmax(tile::Group group, int rows, int keys, int head_size)
      : scores(group, rows, keys, "scores"),
        weights(group, rows, keys, "weights"),
        sums(group, rows, head_size, "sums"),
        largest(group, rows, "largest"),
        total(group, rows, "total"),
        shrink(group, rows, "shrink") {
    tile::fill(sums, 0);
    tile::fill(total, 0);
    tile::fill(largest, lowest);
  }

  /// Turns `scores` into powers. It leaves `sums` and `weights` alone, which the tensor cores may still have.
  void exponentiate(const Expr<float>& scale) const {
    const auto power = [&](const Expr<float>& x, const Expr<float>& top) {
      return ex2((x - select(top == lowest, 0.0F, top)) * scale);
    };
    tile::map(shrink, std::identity{}, largest);
    tile::reduce_rows(largest, max, scores);
    tile::map(shrink, power, shrink, largest);
    tile::map(scores, power, scores, largest);
    tile::map(total, std::multiplies{}, total, shrink);
    tile::reduce_rows(total, std::plus{}, scores);
  }

  void weigh() const {
    tile::map(sums, std::multiplies{}, sums, shrink);
    tile::copy(weights, scores);
  }

  /// With no score above minus infinity, the result is zero.
  void normalize() const {
    tile::map(total, [](const Expr<float>& x) { return select(x == 0, 0.0F, 1 / x); }, total);
    tile::map(sums, std::multiplies{}, sums, total);
  }

  tile::Registers<float> scores;
  tile::Registers<T> weights;
  tile::Registers<float> sums;
  tile::Rows largest;
  tile::Rows total;
  tile::Rows shrink;
};

template <class T>
class Attention {
  using Input = BufferOf<const T, 4>;

 public:
  Attention(const Input& q, const Input& k, const Input& v, const BufferOf<T, 4>& out, const Expr<float>& scale,
            const AttentionVariant& variant)
      : tiles_(variant.tiles),
        size_(variant.head_size),
        causal_(variant.causal),
        q_(q, {variant.aligned}),
        k_(k, {variant.aligned}),
        v_(v, {variant.aligned}),
        out_(out, {variant.aligned}),
        q_tile_(tiles_.queries, size_, "q_tile"),
        k_tiles_(tiles_.stages, tiles_.keys, size_, "k_tiles"),
        v_tiles_(tiles_.stages, tiles_.keys, size_, "v_tiles"),
        scale_(scale * std::numbers::log2e_v<float>),
        keys_(k.extent(2)) {
    require(size_ == 64 || size_ == 128, "attention takes the head sizes 64 and 128, not ", size_);
    require(tiles_.stages >= 2, "attention needs at least 2 stages, not ", tiles_.stages);
    assert_(q.extent(3) == size_, "this kernel is for another head size");
    assert_(scale >= 1e-30F && scale <= 1e30F, "the scale of attention must be positive and finite");
    // The CTAs of a head run together, and share its keys in L2. The last queries have the most to do, and go first.
    const auto down = ceildiv(q.extent(2), tiles_.queries);
    const auto cta = cta_id(down * q.extent(1) * q.extent(0));
    batch_ = let(cta / down / q.extent(1), "batch");
    head_ = let(cta / down % q.extent(1), "head");
    top_ = let((down - 1 - cta % down) * tiles_.queries, "top");
    steps_ = let(ceildiv(causal_ ? min(keys_, top_ + tiles_.queries) : keys_, tiles_.keys), "steps");
  }

  /// One thread loads. Each warpgroup has 64 queries, and works out one block's softmax while the tensor cores weigh
  /// the values of the block before. The warpgroups take turns to start their products, so that they stay out of step.
  void specialized() const {
    constexpr int rows = 64;
    constexpr int first_turn = 9;
    const int consumers = tiles_.queries / rows;
    require(tiles_.queries % rows == 0, "specialized attention takes a multiple of 64 queries, not ", tiles_.queries);
    const Roles roles(consumers);
    check_registers("attention", registers(), roles.registers());
    auto q_pipe = meta_class<tile::Pipeline>("q", 1, roles.consumer_threads());
    auto k_pipe = meta_class<tile::Pipeline>("k", tiles_.stages, roles.consumer_threads());
    auto v_pipe = meta_class<tile::Pipeline>("v", tiles_.stages, roles.consumer_threads());

    const auto produce = [&] {
      q_pipe.produce({{q_tile_, q_.at(batch_, head_, top_, 0)}});
      for (auto step : serial(steps_)) {
        k_pipe.produce({{k_tiles_, k_.at(batch_, head_, step * tiles_.keys, 0)}});
        v_pipe.produce({{v_tiles_, v_.at(batch_, head_, step * tiles_.keys, 0)}});
      }
    };
    roles.run(produce, [&](const Expr<int>& consumer) {
      const auto take_turn = [&] {
        if (consumers > 1) barrier_sync(first_turn + consumer, 2 * tile::warpgroup.threads);
      };
      const auto pass_turn = [&] {
        if (consumers > 1) barrier_arrive(first_turn + (consumer + 1) % consumers, 2 * tile::warpgroup.threads);
      };
      const OnlineSoftmax<T> softmax(tile::warpgroup, rows, tiles_.keys, size_);
      const tile::Shared<T> queries = q_tile_[q_pipe.consume()].part(consumer, 0, rows, size_);
      const auto end_weighing = [&](const Expr<int>& step) {
        tile::wait_for_mma(softmax.sums);
        if_(step > 1, [&] { v_pipe.release(tile::ReadBy::wgmma); });
        softmax.weigh();
      };
      // The wait for the keys is a loop, which keeps the assembler from ending the weighing before the softmax.
      const auto run_step = [&](const Expr<int>& step, bool has_weights) {
        const auto keys = k_tiles_[k_pipe.consume()];
        if (has_weights) end_weighing(step);
        const auto values = v_tiles_[has_weights ? v_pipe.consume() : Expr<int>(0)];
        take_turn();
        tile::mma_async(softmax.scores, queries, keys.transposed(), false);
        if (has_weights) tile::mma_async(softmax.sums, softmax.weights, values);
        pass_turn();
        tile::wait_for_mma(softmax.scores, has_weights ? 1 : 0);
        k_pipe.release(tile::ReadBy::wgmma);
        mask(softmax.scores, top_ + consumer * rows, step);
        softmax.exponentiate(scale_);
      };
      if (consumers > 1) if_(consumer == consumers - 1, pass_turn);
      run_step(0, false);
      for (auto step : serial(1, steps_)) run_step(step, true);
      end_weighing(steps_);
      tile::mma(softmax.sums, softmax.weights, v_tiles_[v_pipe.consume()]);
      store(softmax, top_ + consumer * rows, queries, tile::warpgroup);
      if (consumers > 1) if_(consumer == 0, take_turn);
    });
  }

  /// All threads load, and each warp has 16 queries, which it keeps in its registers.
  void general() const {
    const tile::Group all = tile::cta(tiles_.queries / 16 * tile::warp.threads);
    check_registers("attention", registers() + size_ / 4, all.max_registers());
    const tile::Registers<T> queries(all, tiles_.queries, size_, "queries");
    tile::copy(q_tile_, q_.at(batch_, head_, top_, 0), all);
    tile::sync(all);
    tile::copy(queries, q_tile_);

    const OnlineSoftmax<T> softmax(all, tiles_.queries, tiles_.keys, size_);
    const auto load = [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::copy_async(k_tiles_[stage], k_.at(batch_, head_, step * tiles_.keys, 0), all);
      tile::copy_async(v_tiles_[stage], v_.at(batch_, head_, step * tiles_.keys, 0), all);
    };
    tile::prefetched(tiles_.stages, steps_, load, [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::mma(softmax.scores, queries, k_tiles_[stage].transposed(), false);
      mask(softmax.scores, top_, step);
      softmax.exponentiate(scale_);
      softmax.weigh();
      tile::mma(softmax.sums, softmax.weights, v_tiles_[stage]);
    });
    store(softmax, top_, q_tile_, all);
  }

 private:
  /// For the scores, the weights and the sums of a warp's 16 rows.
  [[nodiscard]] int registers() const { return tiles_.keys / 2 + tiles_.keys / 4 + size_ / 2; }

  /// Hides the keys past the end, and those after each query. Every query sees the first key.
  void mask(const tile::Registers<float>& scores, const Expr<int>& top, const Expr<int>& step) const {
    const auto left = step * tiles_.keys;
    const auto seen_by = [&](const Expr<int>& row) { return (causal_ ? min(keys_, top + row + 1) : keys_) - left; };
    const auto hide = [&](const Expr<float>& score, const Expr<int>& row, const Expr<int>& column) {
      return select(column < seen_by(row), score, OnlineSoftmax<T>::lowest);
    };
    if_(seen_by(0) < tiles_.keys, [&] { tile::map(scores, hide, scores, tile::row_index, tile::column_index); });
  }

  /// The result leaves by the memory that its queries had.
  void store(const OnlineSoftmax<T>& softmax, const Expr<int>& top, const tile::Shared<T>& through,
             tile::Group group) const {
    softmax.normalize();
    tile::copy_async(out_.at(batch_, head_, top, 0), softmax.sums, through);
    tile::finish_copies(group, tile::Until::read);
  }

  AttentionTiles tiles_;
  int size_;
  bool causal_;
  tile::Global<const T, 4> q_;
  tile::Global<const T, 4> k_;
  tile::Global<const T, 4> v_;
  tile::Global<T, 4> out_;
  tile::Shared<T> q_tile_;
  tile::Shared<T> k_tiles_;
  tile::Shared<T> v_tiles_;
  Expr<float> scale_;
  Expr<int> keys_;
  Expr<int> batch_;
  Expr<int> head_;
  Expr<int> top_;
  Expr<int> steps_;
};

}  // namespace detail
}  // namespace tirpp::kernels
