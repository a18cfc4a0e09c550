// Putting a tile's elements in order along an axis: sorting, top-k and argmax.
//
// A NaN comes after every number, in either order. A position counts from zero along the tile's own side, so add the
// `start()` of its piece to index a buffer. Of equal elements, the one with the lower position comes first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "tirpp/tile/reductions.hpp"
#include "tirpp/tile/shapes.hpp"

namespace tirpp::tile {

/// Which elements come first.
enum class Order : std::uint8_t {
  ascending,   ///< The smallest.
  descending,  ///< The largest.
};

/// Elements of a tile, and where along the axis it has them: `auto [values, positions] = ...`.
template <class T, std::size_t Rank>
struct Ranked {
  Tile<T, Rank> values;       ///< The elements, bit for bit.
  Tile<int, Rank> positions;  ///< From zero.
};

namespace detail {

AnyTile sorted(const AnyTile& tile, int axis, int count, Order order, Span span);
AnyTile sorted_positions(const AnyTile& tile, int axis, int count, Order order, Span span);
/// Each position along `axis`, in a tile of the same shape.
AnyTile positions_along(const AnyTile& tile, int axis, Span span);
/// The `Combiner` that keeps whichever of two values, each with a position, comes first. A negative position is last.
void keep_first(Order order, Items<Handle> left, Items<Handle> right, Argument* results, Span span);

template <class X>
Ranked<typename X::element_type, X::rank> ranked(const AnyTile& values, const AnyTile& positions) {
  return {like<X>(values), Access::make<Tile<int, X::rank>>(positions)};
}

template <class X>
auto first_in(Order order, const X& tile, int axis, Span span) {
  using T = typename X::element_type;
  const auto last = dtype_of<T>.is_float() ? Argument{.number = std::numeric_limits<float>::quiet_NaN()}
                                           : Argument{.number = extreme<T>(order == Order::ascending ? 1 : -1)};
  const auto combine = [&](Items<Handle> left, Items<Handle> right, Argument* kept) {
    keep_first(order, left, right, kept, span);
  };
  const AnyTile& values = Access::handle(tile);
  std::array<AnyTile, 2> results;
  detail::reduce({values, positions_along(values, axis, span)}, axis, {last, {.number = -1}}, combine, results.data(),
                 span);
  return ranked<X>(results[0], results[1]);
}

}  // namespace detail

/// The first `k` elements along `axis`, in order, or all if it has fewer. It is a bitonic network that drops half of
/// the elements at each merge. -0 counts as less than +0, and a NaN may change its bits. Throws `BuildError` unless
/// `k` is from 1 to the side's capacity.
template <detail::TileLike X>
auto top_k(const X& tile, int axis, int k, Order order = Order::descending, Span span = Span::here()) {
  return detail::like<X>(detail::sorted(detail::Access::handle(tile), axis, k, order, span));
}

/// The same as a `Ranked`. It is stable, and -0 equals +0.
template <detail::TileLike X>
auto top_k_with_positions(const X& tile, int axis, int k, Order order = Order::descending, Span span = Span::here()) {
  const detail::AnyTile& from = detail::Access::handle(tile);
  const detail::AnyTile positions = detail::sorted_positions(from, axis, k, order, span);
  return detail::ranked<X>(detail::take_along(from, positions, axis, span), positions);
}

/// All the elements along `axis`, in order, as `top_k` gives them. Its cost is that of the next power of two.
template <detail::TileLike X>
auto sort(const X& tile, int axis, Order order = Order::ascending, Span span = Span::here()) {
  return top_k(tile, axis, tile.capacity(axis, span), order, span);
}

/// The same as a `Ranked`. It is stable, and -0 equals +0.
template <detail::TileLike X>
auto sort_with_positions(const X& tile, int axis, Order order = Order::ascending, Span span = Span::here()) {
  return top_k_with_positions(tile, axis, tile.capacity(axis, span), order, span);
}

/// Only those positions.
template <detail::TileLike X>
Tile<int, X::rank> argsort(const X& tile, int axis, Order order = Order::ascending, Span span = Span::here()) {
  return detail::Access::make<Tile<int, X::rank>>(
      detail::sorted_positions(detail::Access::handle(tile), axis, tile.capacity(axis, span), order, span));
}

/// The first largest element along `axis`, which keeps a length of one, as a `Ranked`. It is a NaN only if all are. Of
/// no elements, the position is -1, and the value a NaN or the lowest integer.
template <detail::TileLike X>
auto max_with_position(const X& tile, int axis, Span span = Span::here()) {
  return detail::first_in(Order::descending, tile, axis, span);
}

/// The first smallest element, likewise.
template <detail::TileLike X>
auto min_with_position(const X& tile, int axis, Span span = Span::here()) {
  return detail::first_in(Order::ascending, tile, axis, span);
}

/// Only the position of `max_with_position`.
template <detail::TileLike X>
Tile<int, X::rank> argmax(const X& tile, int axis, Span span = Span::here()) {
  return {max_with_position(tile, axis, span).positions, span};
}

/// Only the position of `min_with_position`.
template <detail::TileLike X>
Tile<int, X::rank> argmin(const X& tile, int axis, Span span = Span::here()) {
  return {min_with_position(tile, axis, span).positions, span};
}

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/sorting.ipp"
#endif
