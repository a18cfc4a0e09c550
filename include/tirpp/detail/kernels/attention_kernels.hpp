// The two attention kernels: Hopper's, and the one for any target and any tensors.
#pragma once

#include <cstdint>
#include <numbers>
#include <optional>
#include <utility>

#include "tirpp/detail/kernels/online_softmax.hpp"
#include "tirpp/detail/kernels/tensor_core.hpp"
#include "tirpp/kernels/attention_variant.hpp"

namespace tirpp::kernels::detail {

/// The head, and the tile of its `down` tiles of queries, that is worked on at `turn`. `Index` is an int or an `Expr`.
///
/// Under a causal mask the last tiles have the most to do, so they go first, and the short ones fill the gaps at the
/// end. One head has too few for that, and all of them would not share L2, so it is done in groups of heads that make
/// about two waves. The last group, which decides the tail, is twice as large, and the first has what is left over.
template <class Index>
std::pair<Index, Index> causal_order(const Index& turn, const Index& down, const Index& heads, const Index& sm_count) {
  const Index usual = max(2 * sm_count / down, 1);
  const Index groups_after = max((heads * down - 1 - turn) / (usual * down) - 1, 0);
  const Index first = max(heads - (groups_after + 2) * usual, 0);
  const Index size = heads - (groups_after + min(groups_after, 1)) * usual - first;
  const Index place = turn - first * down;
  return {first + place % size, down - 1 - place / size};
}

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
        k_tiles_(tiles_.stages, tiles_.keys, size_, "k_tiles"),
        v_tiles_(tiles_.stages, tiles_.keys, size_, "v_tiles"),
        scale_(scale * std::numbers::log2e_v<float>),
        batch_(q.extent(0)),
        heads_(q.extent(1)),
        queries_(q.extent(2)),
        keys_(k.extent(2)),
        shift_(variant.diagonal == Diagonal::bottom_right ? keys_ - queries_ : Expr<int>(0)) {
    require(size_ == 64 || size_ == 128, "attention takes the head sizes 64 and 128, not ", size_);
    require(tiles_.stages >= 2, "attention needs at least 2 stages, not ", tiles_.stages);
    require(tiles_.cluster == 1 || (tiles_.specialized && tiles_.cluster == 2),
            "a cluster of attention has 1 CTA, or if specialized 2, not ", tiles_.cluster);
    assert_(q.extent(3) == size_, "this kernel is for another head size");
    assert_(scale >= 1e-30F && scale <= 1e30F, "the scale of attention must be positive and finite");
    if (causal_ && !variant.diagonal) {
      assert_(queries_ == keys_,
              "causal attention with unequal lengths needs the option diagonal: Diagonal::bottom_right if the last "
              "query sees the last key, as with a cache, or Diagonal::top_left if query i sees the keys up to i");
    }
  }

  /// One thread loads. Each warpgroup has 64 queries, and works out one block's softmax while the tensor cores weigh
  /// the values of the block before. The warpgroups take turns to start their products, so that they stay out of step.
  ///
  /// The CTAs are persistent, so that one tile's loads overlap the end of the tile before. Causal tiles differ in
  /// length, so each has its own CTA, which the GPU starts wherever one has ended.
  void specialized() const {
    constexpr int rows = 64;
    const int consumers = tiles_.queries / rows;
    require(tiles_.queries % rows == 0, "specialized attention takes a multiple of 64 queries, not ", tiles_.queries);
    const WarpRoles roles(consumers);
    check_registers("attention", registers(), roles.registers());
    std::optional<PersistentGrid> grid;
    if (!causal_) grid.emplace(count(), tiles_.cluster);
    const auto each_tile = [&](const auto& body) {
      if (grid) {
        for (auto turn : grid->own_items()) body(work_of(turn, grid->rank()));
      } else {
        const auto cta = cta_id(count() * tiles_.cluster);
        body(work_of(cta / tiles_.cluster, cta % tiles_.cluster));
      }
    };
    // The result leaves by the memory that its queries had, so the next queries need a stage of their own.
    const auto bytes =
        std::int64_t{2} * (tiles_.queries + tiles_.stages * tiles_.keys) * size_ * std::int64_t{sizeof(T)};
    const int q_stages = grid && bytes < target().max_shared_bytes() - 1024 ? 2 : 1;
    const tile::Shared<T> q_tiles(q_stages, tiles_.queries, size_, "q_tiles");
    auto q_pipe = meta_class<tile::Pipeline>("q", q_stages, roles.consumer_threads());
    auto k_pipe = meta_class<tile::Pipeline>("k", tiles_.stages, roles.consumer_threads(), tiles_.cluster);
    auto v_pipe = meta_class<tile::Pipeline>("v", tiles_.stages, roles.consumer_threads(), tiles_.cluster);

    // The keys go a step ahead of the values, as they are used.
    const auto load_tile = [&](const Work& work) {
      const auto load_keys = [&](const Expr<int>& step) {
        k_pipe.produce({{k_tiles_, work.at(k_, step * tiles_.keys), tile::LoadedBy::cluster}});
      };
      load_keys(0);
      q_pipe.produce({{q_tiles, work.at(q_, work.top)}});
      for (auto step : serial(work.steps)) {
        if_(step + 1 < work.steps, [&] { load_keys(step + 1); });
        v_pipe.produce({{v_tiles_, work.at(v_, step * tiles_.keys), tile::LoadedBy::cluster}});
      }
    };
    const auto produce = [&] {
      each_tile(load_tile);
      if (tiles_.cluster == 1) return;
      k_pipe.drain();
      v_pipe.drain();
    };
    roles.run(produce, [&](const Expr<int>& consumer) {
      const auto take_turn = [&] {
        if (consumers > 1) barrier_sync(roles.free_barrier() + consumer % consumers, 2 * tile::warpgroup.threads);
      };
      const auto pass_turn = [&] {
        if (consumers > 1)
          barrier_arrive(roles.free_barrier() + (consumer + 1) % consumers, 2 * tile::warpgroup.threads);
      };
      if (consumers > 1) if_(consumer == consumers - 1, pass_turn);
      each_tile([&](const Work& work) {
        OnlineSoftmax<T> softmax(tile::warpgroup, rows, tiles_.keys, size_, scale_);
        const tile::Shared<T> queries = q_tiles[q_pipe.consume()].part(consumer, 0, rows, size_);
        const auto top = let(work.top + consumer * rows, "own_top");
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
          mask(softmax.scores, top, step);
          softmax.exponentiate();
        };
        run_step(0, false);
        for (auto step : serial(1, work.steps)) run_step(step, true);
        end_weighing(work.steps);
        tile::mma(softmax.sums, softmax.weights, v_tiles_[v_pipe.consume()]);
        v_pipe.release(tile::ReadBy::wgmma);
        store(softmax, work.at(out_, top), queries, tile::warpgroup);
        q_pipe.release();
      });
      if (consumers > 1) if_(consumer == 0, take_turn);
    });
  }

  /// All threads load, and each warp has 16 queries, which it keeps in its registers.
  void general() const {
    const tile::Shared<T> q_tile(tiles_.queries, size_, "q_tile");
    const tile::Group all = tile::cta(tiles_.queries / 16 * tile::warp.threads);
    check_registers("attention", registers() + size_ / 4, all.max_registers());
    const Work work = work_of(cta_id(count()), 0);
    const tile::Registers<T> queries(all, tiles_.queries, size_, "queries");
    tile::copy(q_tile, work.at(q_, work.top), all);
    tile::sync(all);
    tile::copy(queries, q_tile);

    OnlineSoftmax<T> softmax(all, tiles_.queries, tiles_.keys, size_, scale_);
    const auto load = [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::copy_async(k_tiles_[stage], work.at(k_, step * tiles_.keys), all);
      tile::copy_async(v_tiles_[stage], work.at(v_, step * tiles_.keys), all);
    };
    tile::prefetched(tiles_.stages, work.steps, load, [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::mma(softmax.scores, queries, k_tiles_[stage].transposed(), false);
      mask(softmax.scores, work.top, step);
      softmax.exponentiate();
      softmax.weigh();
      tile::mma(softmax.sums, softmax.weights, v_tiles_[stage]);
    });
    store(softmax, work.at(out_, work.top), q_tile, all);
  }

 private:
  /// A CTA's tile of queries, and its steps along the keys: at least one, though the mask may hide it all.
  struct Work {
    Expr<int> batch;
    Expr<int> head;
    Expr<int> top;
    Expr<int> steps;

    template <class Element>
    [[nodiscard]] tile::Window<Element> at(const tile::Global<Element, 4>& tensor, const Expr<int>& row) const {
      return tensor.at(batch, head, row, 0);
    }
  };

  [[nodiscard]] int cluster_queries() const { return tiles_.queries * tiles_.cluster; }
  [[nodiscard]] Expr<int> count() const { return ceildiv(queries_, cluster_queries()) * heads_ * batch_; }

  /// That of the CTA with `rank` in the cluster that has `turn`. The CTAs of a head run together, and share its keys in
  /// L2.
  [[nodiscard]] Work work_of(const Expr<int>& turn, const Expr<int>& rank) const {
    const auto down = let(ceildiv(queries_, cluster_queries()), "down");
    const auto [any_head, tile] = causal_ ? causal_order<Expr<int>>(turn, down, heads_ * batch_, sm_count())
                                          : std::pair<Expr<int>, Expr<int>>(turn / down, turn % down);
    const auto head = let(any_head, "any_head");
    // Known not to be negative, these spare the store its way round TMA.
    const auto first = let(max(tile, 0) * cluster_queries(), "first_query");
    const auto seen = seen_by(first + (cluster_queries() - 1));
    return {let(max(head / heads_, 0), "batch"), let(max(head % heads_, 0), "head"),
            let(first + rank * tiles_.queries, "top"), let(ceildiv(max(seen, 1), tiles_.keys), "steps")};
  }

  /// For the scores, the weights and the sums of a warp's 16 rows.
  [[nodiscard]] int registers() const { return tiles_.keys / 2 + tiles_.keys / 4 + size_ / 2; }

  /// How many keys a query sees. It is negative for some of those that see none.
  [[nodiscard]] Expr<int> seen_by(const Expr<int>& query) const {
    return causal_ ? min(keys_, query + 1 + shift_) : keys_;
  }

  /// Hides the keys past the end, and those after each query.
  void mask(const tile::Registers<float>& scores, const Expr<int>& top, const Expr<int>& step) const {
    const auto left = step * tiles_.keys;
    const auto hide = [&](const Expr<float>& score, const Expr<int>& row, const Expr<int>& column) {
      return select(column < seen_by(top + row) - left, score, OnlineSoftmax<T>::lowest);
    };
    if_(seen_by(top) - left < tiles_.keys,
        [&] { tile::map(scores, hide, scores, tile::row_index, tile::column_index); });
  }

  static void store(const OnlineSoftmax<T>& softmax, const tile::Window<T>& to, const tile::Shared<T>& through,
                    tile::Group group) {
    softmax.normalize();
    tile::copy_async(to, softmax.sums, through);
    tile::finish_copies(group, tile::Until::read);
  }

  AttentionTiles tiles_;
  int size_;
  bool causal_;
  tile::Global<const T, 4> q_;
  tile::Global<const T, 4> k_;
  tile::Global<const T, 4> v_;
  tile::Global<T, 4> out_;
  tile::Shared<T> k_tiles_;
  tile::Shared<T> v_tiles_;
  Expr<float> scale_;
  Expr<int> batch_;
  Expr<int> heads_;
  Expr<int> queries_;
  Expr<int> keys_;
  Expr<int> shift_;  // Query `i` sees the keys up to `i + shift_`.
};

}  // namespace tirpp::kernels::detail
