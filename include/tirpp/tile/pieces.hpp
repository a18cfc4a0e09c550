// Pieces of a range, which are the sides of tiles, and the loops over them.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tirpp/lang/loops.hpp"

namespace tirpp::tile {

class Piece;

namespace detail {

using tirpp::detail::Access;
using tirpp::detail::Argument;
using tirpp::detail::Handle;
using tirpp::detail::Integer;
using tirpp::detail::Items;

/// One side of a tile: how many positions exist, and how many at most.
struct Side {
  Side() = default;
  Side(const Handle& its_extent, int its_capacity) : extent(its_extent), capacity(its_capacity) {}
  Side(const Piece& piece);
  Side(int size, Span span = Span::here());

  Handle extent;
  int capacity = 0;
};

/// A loop's range. With a `size` of zero it gives indices, and otherwise pieces.
struct Cutting {
  Handle start;
  Handle stop;
  int size = 0;
};

Cutting cutting(const Argument& start, const Argument& stop, std::optional<int> size, Span span);
/// Enters the loops, and gives the start and the extent of each one's piece.
void open_cuts(Items<Cutting> cuts, bool is_grid, tirpp::detail::OpenLoops& scope, std::pair<Handle, Handle>* pieces);
std::optional<int> begin_cuts(Items<Cutting> cuts, Span span);

}  // namespace detail

/// Neighbouring indices. As an index of a buffer, it gives a tile a side.
class Piece {
 public:
  /// The library's own. `tile::cut` and `tile::whole` make pieces.
  Piece(const detail::Handle& start, const detail::Side& side, Span span) : start_(start), side_(side), span_(span) {}
  /// The same piece. The copy knows the author's line.
  Piece(const Piece& other, Span span = Span::here()) : start_(other.start_), side_(other.side_), span_(span) {}
  Piece& operator=(const Piece&) = delete;
  ~Piece() = default;

  /// Its first index.
  [[nodiscard]] Expr<int> start() const { return detail::Access::make<Expr<int>>(start_); }
  /// The index after its last.
  [[nodiscard]] Expr<int> stop(Span span = Span::here()) const;
  /// How many indices it has, which only the kernel knows.
  [[nodiscard]] Expr<int> extent() const { return detail::Access::make<Expr<int>>(side_.extent); }
  /// How many it has at most.
  [[nodiscard]] int capacity() const { return side_.capacity; }

  /// The same number of indices, `offset` further on.
  [[nodiscard]] Piece operator+(const detail::Integer& offset) const { return moved(ir::Kind::Add, offset); }
  /// The same.
  [[nodiscard]] friend Piece operator+(const detail::Integer& offset, const Piece& piece) { return piece + offset; }
  /// The same number of indices, `offset` further back.
  [[nodiscard]] Piece operator-(const detail::Integer& offset) const { return moved(ir::Kind::Sub, offset); }
  /// The groups of `size` that hold these indices, such as the words of packed elements or the scales of groups.
  /// Throws `BuildError` unless one of `size` and the capacity divides the other. It asserts that the start is a
  /// multiple of the smaller.
  [[nodiscard]] Piece divided(int size, Span span = Span::here()) const;

  /// The library's own: the line of its latest copy.
  [[nodiscard]] Span span() const { return span_; }

 private:
  friend struct detail::Side;
  [[nodiscard]] Piece moved(ir::Kind kind, const detail::Integer& offset) const;

  detail::Handle start_;
  detail::Side side_;
  Span span_;
};

inline detail::Side::Side(const Piece& piece) : Side(piece.side_) {}

namespace detail {

/// A nest of loops as a range of one element: an `Item` for one loop, and a tuple for several.
template <class... Item>
class CutLoops {
 public:
  using Cuts = std::array<Cutting, sizeof...(Item)>;

  /// The loops are open from its making until its increment.
  class Iterator {
   public:
    explicit Iterator(const CutLoops& loops)
        : loops_(loops), scope_(loops.span_), rounds_(begin_cuts(loops.cuts_, loops.span_)) {
      if (rounds_) open();
    }

    auto operator*() const { return items(std::index_sequence_for<Item...>{}); }
    void operator++() {
      tirpp::detail::build::close_loops(std::exchange(scope_.open, 0), scope_.span);
      if (rounds_ && tirpp::detail::build::another_round(*rounds_, scope_.span)) open();
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return scope_.open == 0; }

   private:
    void open() { open_cuts(loops_.cuts_, loops_.is_grid_, scope_, pieces_.data()); }

    template <class Wanted>
    [[nodiscard]] Wanted item(std::size_t i) const {
      if constexpr (std::same_as<Wanted, Piece>) {
        return Piece(pieces_[i].first, {pieces_[i].second, loops_.cuts_[i].size}, scope_.span);
      } else {
        return Access::make<Wanted>(pieces_[i].first);
      }
    }

    template <std::size_t... I>
    auto items(std::index_sequence<I...> /*positions*/) const {
      if constexpr (sizeof...(I) == 1) {
        return item<Item...>(0);
      } else {
        return std::tuple<Item...>(item<Item>(I)...);
      }
    }

    CutLoops loops_;
    tirpp::detail::OpenLoops scope_;
    std::optional<int> rounds_;
    std::array<std::pair<Handle, Handle>, sizeof...(Item)> pieces_;
  };

  CutLoops(const Cuts& cuts, bool is_grid, Span span) : cuts_(cuts), is_grid_(is_grid), span_(span) {}

  [[nodiscard]] Iterator begin() const { return Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }
  [[nodiscard]] const Cuts& cuts() const { return cuts_; }

 private:
  Cuts cuts_;
  bool is_grid_;
  Span span_;
};

using Cut = CutLoops<Piece>;

template <class X>
concept a_grid_takes_cuts_and_extents = std::same_as<X, Cut> || tirpp::detail::must_be_a_scalar_integer<X>;

template <class X>
using GridItem = std::conditional_t<std::same_as<X, Cut>, Piece, Expr<int>>;

template <class X>
Cutting grid_axis(const X& axis, Span span) {
  if constexpr (std::same_as<X, Cut>) {
    return axis.cuts()[0];
  } else {
    return cutting({.number = 0}, tirpp::detail::argument(axis, span), std::nullopt, span);
  }
}

}  // namespace detail

/// The pieces of `size` indices from `start` to below `stop`, in order. The last may be shorter. A loop over them is
/// serial. The bounds are `int`s, which may be loaded from memory.
[[nodiscard]] inline detail::Cut cut(const detail::Integer& start, const detail::Integer& stop, int size,
                                     Span span = Span::here()) {
  return {{detail::cutting(start, stop, size, span)}, false, span};
}
/// The same from zero.
[[nodiscard]] inline detail::Cut cut(const detail::Integer& stop, int size, Span span = Span::here()) {
  return cut(0, stop, size, span);
}

/// One piece for all of `0..extent`. It asserts that `extent` is from 0 to `capacity`, which the launch checks if the
/// arguments decide it.
[[nodiscard]] Piece whole(const detail::Integer& extent, int capacity, Span span = Span::here());
/// The same for an extent that is a constant. Throws `BuildError` for any other.
[[nodiscard]] Piece whole(const detail::Integer& extent, Span span = Span::here());

/// Independent work, spread over CTAs: `for (auto [head, rows] : tile::grid(heads, tile::cut(n, 128)))`. A cut gives
/// pieces, and an extent indices. Each grid at the top of a kernel is one launch, and one inside another is serial.
template <detail::a_grid_takes_cuts_and_extents... Axes>
class [[nodiscard]] grid  // NOLINT(readability-identifier-naming): a class only so that a span can follow the axes.
    : public detail::CutLoops<detail::GridItem<Axes>...> {
 public:
  /// The first axis is the outermost.
  explicit grid(const Axes&... axes, Span span = Span::here())
      : detail::CutLoops<detail::GridItem<Axes>...>({detail::grid_axis(axes, span)...}, true, span) {}
};

/// Deduces the axes.
template <class... Axes>
grid(const Axes&...) -> grid<Axes...>;

/// Choices that the compiler otherwise makes itself, where they are zero. They change the speed, and the order of a
/// sum's roundings, but not what is computed.
struct Hints {
  int warps = 0;    ///< That compute, in each CTA. A producer warp for TMA is not counted.
  int stages = 0;   ///< Of the pipeline of each serial loop. One loads nothing ahead.
  int cluster = 0;  ///< How many neighbouring CTAs share their loads by TMA multicast.
};

/// Gives the kernel that is being traced these hints. Compiling throws `CompileError` if one cannot be met.
void hint(const Hints& hints, Span span = Span::here());

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/pieces.ipp"
#endif
