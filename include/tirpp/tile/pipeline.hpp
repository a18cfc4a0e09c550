// Loading tiles some steps ahead of their use, through the stages of shared tiles.
#pragma once

#include <boost/hana/define_struct.hpp>
#include <cstdint>
#include <functional>
#include <initializer_list>

#include "tirpp/lang/meta.hpp"
#include "tirpp/tile/operations.hpp"

namespace tirpp::tile {

namespace detail {
/// What `prefetched` does at one step, in one stage.
using Step = std::function<void(const Expr<int>& stage, const Expr<int>& step)>;

/// What `meta_class` names of a `Pipeline`.
struct Ring : tirpp::detail::BlamesCaller {
  BOOST_HANA_DEFINE_STRUCT(Ring, (BufferOf<std::uint64_t, 1>, full), (BufferOf<std::uint64_t, 1>, empty),
                           (Local<int>, stage), (Local<int>, parity), (Local<int>, oldest));
};
}  // namespace detail

/// A multistage software pipeline of `steps` iterations, for the whole CTA and on any target. `load(stage, step)`
/// starts its copies with `copy_async`. `use(stage, step)` runs `stages - 1` steps later, when all threads can see
/// them. It takes one barrier for each step, and one at its end.
void prefetched(int stages, const Expr<int>& steps, const detail::Step& load, const detail::Step& use,
                Span span = Span::here());

/// Whether a TMA load is multicast.
enum class LoadedBy : std::uint8_t {
  cta,      ///< Each CTA loads its own tile.
  cluster,  ///< All CTAs ask for one window, and each multicasts a part.
};

/// One copy of `Pipeline::produce`, into the next stage of `tiles`.
class Load {
 public:
  /// Takes the destination, with all its stages, and the source.
  template <class T, detail::HasType<T> From>
  Load(const Shared<T>& tiles, const Window<From>& window, LoadedBy loaders = LoadedBy::cta)
      : to_(tiles.untyped), from_(window.untyped), loaders_(loaders) {}

 private:
  friend class Pipeline;
  detail::SharedTile to_;
  detail::Window from_;
  LoadedBy loaders_;
};

/// What has read a stage. If it was `wgmma` alone, its release needs no proxy fence.
enum class ReadBy : std::uint8_t {
  threads,  ///< Threads may have read it, so a proxy fence is needed.
  wgmma,    ///< Only `wgmma` has read it.
};

/// The producer-consumer pipeline of a warp-specialised kernel, from sm_90. One thread fills a ring of stages by TMA,
/// and mbarriers hand them to the consumer warps. Make it with `tp::meta_class<Pipeline>(name, stages, consumers)` in
/// all threads, which it synchronizes.
class Pipeline : public detail::Ring {
 public:
  /// `consumers` is the number of threads in each CTA that use every stage. In a `cluster`, a stage is free once the
  /// consumers of all its CTAs have released it.
  Pipeline(int stages, int consumers, int cluster = 1, Span span = Span::here());

  /// For the producer: waits until the next stage is free, and starts the copies into it.
  void produce(std::initializer_list<Load> loads, Span span = Span::here());
  /// For the producer, at its end: waits until every stage is free, so that the CTA does not exit while others in its
  /// cluster still signal it.
  void drain(Span span = Span::here());

  /// For the consumers: waits until the next stage is full, and gives it.
  Expr<int> consume(Span span = Span::here());
  /// For the consumers: hands back the oldest stage that they hold.
  void release(ReadBy readers = ReadBy::threads, Span span = Span::here());

 private:
  using Ring::full, Ring::empty, Ring::stage, Ring::parity, Ring::oldest;

  void advance();

  int stages_;
  int cluster_;
};

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/pipeline.ipp"
#endif
