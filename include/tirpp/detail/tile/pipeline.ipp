// The two pipelines: by groups of cp_async, and by mbarriers.
#pragma once

#include <utility>

#include "tirpp/detail/tile/boxes.hpp"
#include "tirpp/tile/pipeline.hpp"

namespace tirpp::tile {

TIRPP_INLINE void prefetched(int stages, const Expr<int>& steps, const detail::Step& load, const detail::Step& use,
                             Span span) {
  detail::AtCaller(span).require(stages >= 2, "a pipeline has at least 2 stages, not ", stages);
  const bool is_async = target(span).has(Feature::cp_async);
  // A step past the end commits an empty group, so that the count of the wait stays right.
  const auto start = [&](const Expr<int>& step) {
    if_(step < steps, [&] { load(step % stages, step); });
    if (is_async) cp_async_commit(span);
  };
  for (auto step : unroll(stages - 1, span)) start(step);
  for (auto step : serial(steps, span)) {
    if (is_async) cp_async_wait(stages - 2, span);
    // After this, all threads have their copies, and are done with the stage of the step before.
    sync({.is_cta = true}, span);
    start(step + (stages - 1));
    use(step % stages, step);
  }
  sync({.is_cta = true}, span);
}

TIRPP_INLINE Pipeline::Pipeline(int stages, int consumers, int cluster, Span span)
    : Ring{{},
           alloc_shared<std::uint64_t>({stages}, "full"),
           alloc_shared<std::uint64_t>({stages}, "empty"),
           Local<int>(0, "stage"),
           Local<int>(0, "parity"),
           Local<int>(0, "oldest")},
      stages_(stages),
      cluster_(cluster) {
  const detail::AtCaller caller(span);
  caller.require(stages >= 1, "a pipeline has at least one stage, not ", stages);
  caller.require(consumers > 0 && consumers % warp.threads == 0, "a pipeline's consumers are whole warps, not ",
                 consumers, " threads");
  if_(thread_id() == 0, [&] {
    for (auto each : unroll(stages)) {
      mbarrier_init(full(each), 1);
      mbarrier_init(empty(each), consumers / warp.threads * cluster);
    }
  });
  if (cluster != 1) cluster_rank(cluster);
  cluster > 1 ? cluster_sync() : cta_sync();
}

TIRPP_INLINE void Pipeline::advance() {
  const Expr<bool> wraps = let(stage == stages_ - 1, "wraps");
  parity ^= cast<int>(wraps);
  stage = select(wraps, 0, stage + 1);
}

TIRPP_INLINE void Pipeline::produce(std::initializer_list<Load> loads, Span span) {
  const detail::AtCaller caller(span);
  int bytes = 0;
  for (const Load& load : loads) {
    caller.require(load.to_.stages == stages_, "this pipeline has ", stages_, " stages, but a tile has ",
                   load.to_.stages);
    caller.require(detail::suits_tma(load.to_, load.from_),
                   "TMA needs an aligned tile::Global, and a tile of whole panels that is not transposed");
    bytes += load.to_.height * load.to_.width * load.to_.buffer.dtype().bytes();
  }
  mbarrier_wait(empty(stage), parity ^ 1);
  mbarrier_arrive_expect(full(stage), bytes);
  for (const Load& load : loads) {
    const int sharers = load.loaders_ == LoadedBy::cluster ? cluster_ : 1;
    const auto start = [&](Ref<Any>&& to, Ref<Any>&& corner, const TmaBox& box) {
      sharers > 1 ? tma_multicast(std::move(to), std::move(corner), box, full(stage), (1 << sharers) - 1)
                  : tma_load(std::move(to), std::move(corner), box, full(stage));
    };
    detail::each_box(load.to_.at_stage(stage), load.from_, sharers, cta_id() % sharers, start);
  }
  advance();
}

TIRPP_INLINE void Pipeline::drain(Span span) {
  const detail::AtCaller caller(span);
  for ([[maybe_unused]] auto each : serial(stages_)) {
    mbarrier_wait(empty(stage), parity ^ 1);
    advance();
  }
}

TIRPP_INLINE Expr<int> Pipeline::consume(Span span) {
  const detail::AtCaller caller(span);
  const Expr<int> filled = let(stage, "filled");
  mbarrier_wait(full(filled), parity);
  advance();
  return filled;
}

/// One lane speaks for its warp to each CTA.
TIRPP_INLINE void Pipeline::release(ReadBy readers, Span span) {
  const detail::AtCaller caller(span);
  if (readers == ReadBy::threads) fence_proxy_async();
  warp_sync();
  if_(lane_id() < cluster_,
      [&] { cluster_ > 1 ? mbarrier_arrive_remote(empty(oldest), lane_id()) : mbarrier_arrive(empty(oldest)); });
  oldest = select(oldest == stages_ - 1, 0, oldest + 1);
}

}  // namespace tirpp::tile
