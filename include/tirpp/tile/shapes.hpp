// Tiles with the elements of others, in other places.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>

#include "tirpp/tile/value.hpp"

namespace tirpp::tile {
namespace detail {

template <class X, std::size_t Rank>
concept this_takes_a_tile_of_another_rank = X::rank == Rank;

template <class X>
concept a_tile_keeps_a_side_so_use_item = X::rank > 1;

template <class A, class B>
concept the_two_tiles_must_have_one_type_and_rank =
    A::rank == B::rank && std::same_as<typename A::element_type, typename B::element_type>;

template <class X, class Positions>
concept positions_are_integers_with_the_rank_of_the_tile =
    X::rank == Positions::rank && dtype_of<typename Positions::element_type>.is_integer();

template <class X, std::size_t Rank = X::rank>
auto like(const AnyTile& tile) {
  return Access::make<Tile<typename X::element_type, Rank>>(tile);
}

AnyTile permute(const AnyTile& tile, Items<int> order, Span span);
AnyTile reshape(const AnyTile& tile, Items<int> sizes, Span span);
AnyTile slice(const AnyTile& tile, int axis, int start, int stop, int step, Span span);
AnyTile concatenate(const AnyTile& a, const AnyTile& b, int axis, Span span);
AnyTile repeat(const AnyTile& tile, int axis, int count, Span span);
AnyTile expand_dims(const AnyTile& tile, int axis, Span span);
AnyTile squeeze(const AnyTile& tile, int axis, Span span);
AnyTile flip(const AnyTile& tile, int axis, Span span);
AnyTile take_along(const AnyTile& tile, const AnyTile& positions, int axis, Span span);

}  // namespace detail

/// A piece's indices, as a tile.
inline Tile<int, 1> indices(const Piece& piece, Span span = Span::here()) {
  return generate({piece}, [&](const Expr<int>& i) { return piece.start() + i; }, span);
}

// NOLINTBEGIN(modernize-avoid-c-arrays): only an array takes its length from a braced list.

/// The same elements, where side `i` of the result is side `order[i]` of `tile`.
template <detail::TileLike X>
auto permute(const X& tile, const int (&order)[X::rank], Span span = Span::here()) {
  return detail::like<X>(detail::permute(detail::Access::handle(tile), {order, X::rank}, span));
}

/// The same elements in row-major order, with the capacities `sizes`. Of the sides that are joined or split, only the
/// first may be short, and the kernel asserts that its elements fill whole rows of the result. Throws `BuildError` if
/// the numbers of elements differ.
template <detail::TileLike X, std::size_t Rank>
auto reshape(const X& tile, const int (&sizes)[Rank], Span span = Span::here()) {
  return detail::like<X, Rank>(detail::reshape(detail::Access::handle(tile), {sizes, Rank}, span));
}

// NOLINTEND(modernize-avoid-c-arrays)

/// A matrix with its rows and columns exchanged.
template <detail::TileLike X>
  requires detail::this_takes_a_tile_of_another_rank<X, 2>
auto transposed(const X& matrix, Span span = Span::here()) {
  return permute(matrix, {1, 0}, span);
}

/// The same elements, with a new side of one that is `axis` of the result.
template <detail::TileLike X>
auto expand_dims(const X& tile, int axis, Span span = Span::here()) {
  return detail::like<X, X::rank + 1>(detail::expand_dims(detail::Access::handle(tile), axis, span));
}

/// The same elements without the side `axis`, such as the one that a reduction keeps. Throws `BuildError` unless its
/// capacity is one.
template <detail::TileLike X>
  requires detail::a_tile_keeps_a_side_so_use_item<X>
auto squeeze(const X& tile, int axis, Span span = Span::here()) {
  return detail::like<X, X::rank - 1>(detail::squeeze(detail::Access::handle(tile), axis, span));
}

/// A vector as a matrix of one column, which broadcasts along each row.
template <detail::TileLike X>
  requires detail::this_takes_a_tile_of_another_rank<X, 1>
auto column(const X& vector, Span span = Span::here()) {
  return expand_dims(vector, 1, span);
}

/// Every `step`th position along `axis`, from `start` to below `stop`. As in NumPy, it ends where `tile` does.
template <detail::TileLike X>
auto slice(const X& tile, int axis, int start, int stop, int step = 1, Span span = Span::here()) {
  return detail::like<X>(detail::slice(detail::Access::handle(tile), axis, start, stop, step, span));
}

/// `b` after the last position that `a` has along `axis`. Throws `BuildError` unless their other sides agree.
template <detail::TileLike A, detail::TileLike B>
  requires detail::the_two_tiles_must_have_one_type_and_rank<A, B>
auto concatenate(const A& a, const B& b, int axis, Span span = Span::here()) {
  return detail::like<A>(detail::concatenate(detail::Access::handle(a), detail::Access::handle(b), axis, span));
}

/// Each element `count` times in a row along `axis`, such as one scale for each weight of its group.
template <detail::TileLike X>
auto repeat(const X& tile, int axis, int count, Span span = Span::here()) {
  return detail::like<X>(detail::repeat(detail::Access::handle(tile), axis, count, span));
}

/// The elements that exist along `axis`, from the last to the first.
template <detail::TileLike X>
auto flip(const X& tile, int axis, Span span = Span::here()) {
  return detail::like<X>(detail::flip(detail::Access::handle(tile), axis, span));
}

/// The elements at `positions` along `axis`, as NumPy's `take_along_axis`. Each must lie inside the extent. The other
/// sides are broadcast.
template <detail::TileLike X, detail::TileLike Positions>
  requires detail::positions_are_integers_with_the_rank_of_the_tile<X, Positions>
auto take_along(const X& tile, const Positions& positions, int axis, Span span = Span::here()) {
  return detail::like<X>(
      detail::take_along(detail::Access::handle(tile), detail::Access::handle(positions), axis, span));
}

/// The integers of `Bits` bits that each element holds, from its low bits up, along the last axis. They are signed if
/// the element is.
template <int Bits, detail::TileLike X, class T = typename X::element_type>
  requires std::integral<T> && (sizeof(T) <= 4) && (Bits == 1 || Bits == 2 || Bits == 4 || Bits == 8)
Tile<int, X::rank> unpack(const X& packed, Span span = Span::here()) {
  constexpr int count = 8 * sizeof(T) / Bits;
  constexpr int sign = std::is_signed_v<T> ? 1 << (Bits - 1) : 0;
  const auto words = repeat(packed, -1, count, span);
  const auto field = [=](const Expr<T>& word, const Expr<int>& position) {
    const Expr<int> bits = cast<int>((cast<unsigned>(word) >> position % count * Bits) & ((1U << Bits) - 1));
    return sign == 0 ? bits : (bits ^ sign) - sign;
  };
  return detail::on_tiles(span, field, words, generate({words.side(-1)}, std::identity{}, span));
}

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/shapes.ipp"
#endif
