// A matrix row that a group of threads passes over several times: the piece that softmax and rms_norm are made of.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <optional>

#include "tirpp/kernels/row_variant.hpp"

namespace tirpp::kernels::detail {

/// A part of a row that has one chunk for each thread. The ends of a ragged row, which no aligned chunk covers, make
/// one more.
struct Tile {
  Expr<int> index;
  bool is_ends = false;
};

/// One thread's share of one row. The CTAs that share a row take turns along it, as one group of all their threads
/// would.
template <Real T>
class Row {
  using Keep = RowVariant::Keep;
  using Access = RowVariant::Access;
  static constexpr int lanes_ = width<T>;
  using Floats = Vec<float, lanes_>;

 public:
  /// Declares the launch. Where a chunk has no element of the row, it holds `fill`.
  Row(const BufferOf<const T, 2>& x, const BufferOf<T, 2>& y, RowVariant variant, float fill)
      : x_(x), y_(y), variant_(variant), ragged_(variant.access == Access::ragged), fill_(fill) {
    const int threads = variant.threads;
    const int rows = threads <= warp ? 128 / threads : 1;
    const auto n = x.extent(1);
    const auto t = thread_id(threads * rows);
    min_ctas_per_sm(1024 / (threads * rows));
    const auto cta = cta_id(ceildiv(x.extent(0), rows) * variant.parts);
    row_ = let(cta / variant.parts * rows + t / threads, "row");
    part_ = cta % variant.parts;
    thread_ = let(part_ * threads + t % threads, "thread");
    // A group past the last row has nothing to move, but still takes part in its warp's shuffles.
    length_ = rows > 1 ? let(select(row_ < x.extent(0), n, 0), "length") : n;
    head_ = ragged_ ? let(min(cast<int>(floormod(-row_ * x.stride(0), lanes_)), length_), "head") : Expr<int>(0);
    tail_ = ragged_ ? let(length_ - (length_ - head_) % lanes_, "tail") : length_;

    if (variant.keep == Keep::shared) kept_ = alloc_shared<Words>({tiles(), threads * rows}, "kept");
    if (ragged_) {
      ends_ = alloc_local<Floats>({1}, "ends");
      ends_(0) = floats(load_input({0, true}));
    }
    if (variant.keep == Keep::registers) {
      held_ = alloc_local<Floats>({variant.loads}, "held");
      batch(0, [&](const auto& values, const Tile& tile) { held_(tile.index) = values; });
    }
  }

  /// Refuses a variant that is not valid, and has the launch check that the matrices suit it.
  static void state_needs(const BufferOf<const T, 2>& x, const BufferOf<T, 2>& y, const RowVariant& variant) {
    const auto [threads, loads, keep, access, in_place, parts] = variant;
    const bool ragged = access == Access::ragged;
    if (!std::has_single_bit(static_cast<unsigned>(threads)) || threads > 1024 || (ragged && threads < 2) ||
        loads < 1 || loads > 16) {
      throw BuildError({},
                       "a RowVariant has a power of two of threads up to 1024, at least two if it is ragged, and from "
                       "1 to 16 loads");
    }
    if (parts < 1 || parts > most_row_parts || (parts > 1 && threads <= warp))
      throw BuildError({}, "a RowVariant has one part, or up to 128 of at least 64 threads each");
    const auto n = x.extent(1);
    assert_(n <= std::numeric_limits<int>::max() - (parts << 18), "a row is too long");
    if (keep == Keep::registers) assert_(tiles(n, variant) <= loads, "a row does not fit this variant's registers");
    if (access == Access::chunks) assert_(n % lanes_ == 0, "this variant takes rows of whole 16-byte chunks");
    if (ragged) assert_((x.stride(0) - y.stride(0)) % lanes_ == 0, "this variant takes rows that are skewed alike");
    if (in_place) may_alias(x, y);
  }

  /// Which row it is, and which of its parts this CTA has.
  [[nodiscard]] const Expr<int>& index() const { return row_; }
  [[nodiscard]] const Expr<int>& part() const { return part_; }

  /// One pass: calls `body(values, tile)` with each of the thread's chunks, as floats.
  template <class Body>
  void pass(Body body) {
    if (variant_.keep == Keep::registers) {
      for (auto k : unroll(variant_.loads)) body(let(held_(k), "values"), Tile{k});
    } else {
      for (auto start : serial(0, tiles(), variant_.loads)) {
        batch(start, [&](const auto& values, const Tile& tile) { body(let(pending_(values), "values"), tile); });
      }
      is_kept_ = variant_.keep == Keep::shared;
    }
    if (ragged_) body(let(ends_(0), "values"), Tile{0, true});
  }

  /// Later passes see `function(values)`. For what is in registers, that is computed once, now, and only if it
  /// `matters`.
  void transform(const std::function<Expr<Floats>(Expr<Floats>)>& function,
                 const std::optional<Expr<bool>>& matters = {}) {
    const auto update = [&] {
      if (ragged_) ends_(0) = function(ends_(0));
      if (variant_.keep != Keep::registers) return;
      for (auto k : unroll(variant_.loads)) held_(k) = function(held_(k));
    };
    if (ragged_ || variant_.keep == Keep::registers) matters ? void(if_(*matters, update)) : update();
    pending_ = [function, before = pending_](const Expr<Floats>& values) { return function(before(values)); };
  }

  /// One pass: the sum of `term(values)` over the CTA's part of the row, given to each of its threads.
  template <class Term>
  Expr<float> sum(Term term) {
    auto own = local(0.0F, "own");
    pass([&](const auto& values, const Tile& /*tile*/) { own += reduce_lanes(std::plus{}, term(values)); });
    return across_threads(std::plus{}, own);
  }

  /// `combine` over the `own` values of those threads, given to all of them.
  template <class Combine>
  [[nodiscard]] Expr<float> across_threads(Combine combine, const Expr<float>& own) const {
    return reduce_threads(combine, own, variant_.threads);
  }

  /// The elements of `vector` in the columns of the thread's chunk of `tile`, as floats.
  [[nodiscard]] Expr<Floats> columns(const BufferOf<const T, 1>& vector, const Tile& tile) const {
    if (!ragged_) return floats(load(vector, tile, true));
    auto chunk = local(cast<Floats>(0.0F), "chunk");
    each_element(tile, [&](const auto& j, int l) { chunk[l] = vector(j); });
    return chunk;
  }

  /// Rounds `values`, and stores them as the thread's chunk of `tile` in the output.
  void store(const Tile& tile, const Expr<Floats>& values) const {
    const auto result = let(cast<T>(values), "result");
    if (!moves_whole(tile)) return each_element(tile, [&](const auto& j, int l) { y_(row_, j) = result[l]; });
    if_(first_column(tile) < tail_, [&] { y_(row_, lanes<lanes_>(first_column(tile))) = result; });
  }

 private:
  static Expr<int> tiles(const Expr<int>& n, const RowVariant& variant) {
    const int threads = variant.threads * variant.parts;
    return variant.access == Access::ragged ? ceildiv(n / lanes_, threads) : ceildiv(n, threads * lanes_);
  }
  [[nodiscard]] Expr<int> tiles() const { return tiles(x_.extent(1), variant_); }
  [[nodiscard]] int all_threads() const { return variant_.threads * variant_.parts; }
  [[nodiscard]] Expr<Words> filler() const { return reinterpret<Words>(cast<Chunk<T>>(fill_)); }
  static Expr<Floats> floats(const Expr<Words>& words) { return cast<float>(reinterpret<Chunk<T>>(words)); }

  /// Loads the thread's chunks of the tiles from `start` on, all together, and then calls `body(values, tile)` with
  /// each.
  template <class Body>
  void batch(const Expr<int>& start, Body body) const {
    auto loaded = alloc_local<Words>({variant_.loads}, "loaded");
    for (auto k : unroll(variant_.loads)) {
      const auto index = start + k;
      loaded(k) = is_kept_ ? if_then_else(index < tiles(), kept_(index, thread_id()), filler()) : load_input({index});
    }
    for (auto k : unroll(variant_.loads)) {
      const auto index = start + k;
      if (variant_.keep == Keep::shared && !is_kept_)
        if_(index < tiles(), [&] { kept_(index, thread_id()) = loaded(k); });
      body(floats(loaded(k)), Tile{index});
    }
  }

  [[nodiscard]] Expr<Words> load_input(const Tile& tile) const {
    return load([&](const auto& j) { return x_(row_, j); }, tile, true);
  }

  /// The thread's chunk of `tile`, from `at(column)`. `like_the_row` says that it is aligned where the row is.
  template <class At>
  [[nodiscard]] Expr<Words> load(const At& at, const Tile& tile, bool like_the_row) const {
    if (moves_whole(tile) && like_the_row) {
      return if_then_else(first_column(tile) < tail_, reinterpret<Words>(at(lanes<lanes_>(first_column(tile)))),
                          filler());
    }
    auto chunk = local(cast<Chunk<T>>(fill_), "chunk");
    each_element(tile, [&](const auto& j, int l) { chunk[l] = at(j); });
    return reinterpret<Words>(chunk);
  }

  [[nodiscard]] bool moves_whole(const Tile& tile) const {
    return !tile.is_ends && variant_.access != Access::elements;
  }
  [[nodiscard]] Expr<int> first_column(const Tile& tile) const {
    return head_ + (tile.index * all_threads() + thread_) * lanes_;
  }

  /// Calls `body(column, lane)` for each element of the row that the thread's chunk of `tile` has.
  template <class Body>
  void each_element(const Tile& tile, Body body) const {
    const int threads = all_threads();
    if (moves_whole(tile)) {
      const auto first = let(first_column(tile), "column");
      if_(first < tail_, [&] { static_for<lanes_>([&](int l) { body(first + l, l); }); });
      return;
    }
    // The elements lie apart, so that neighbouring threads touch neighbouring addresses.
    for (int l = 0; l < (tile.is_ends ? ceildiv(2 * (lanes_ - 1), threads) : lanes_); ++l) {
      const auto place = tile.index * (threads * lanes_) + l * threads + thread_;
      const auto j = let(tile.is_ends ? select(place < head_, place, place - head_ + tail_) : place, "column");
      if_(j < length_, [&] { body(j, l); });
    }
  }

  BufferOf<const T, 2> x_;
  BufferOf<T, 2> y_;
  RowVariant variant_;
  bool ragged_;
  float fill_;
  Expr<int> row_;
  Expr<int> part_;
  Expr<int> thread_;
  Expr<int> length_;
  Expr<int> head_;  // The aligned chunks run from this column
  Expr<int> tail_;  // to before this one.
  BufferOf<Floats, 1> held_;
  BufferOf<Floats, 1> ends_;
  BufferOf<Words, 2> kept_;
  bool is_kept_ = false;                                                 // Shared memory has the row.
  std::function<Expr<Floats>(Expr<Floats>)> pending_ = std::identity{};  // What a chunk needs once it is loaded.
};

}  // namespace tirpp::kernels::detail
