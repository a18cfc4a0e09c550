// What a group of threads does with tiles. The destination comes first, and all the threads of the group call each.
//
// Each picks the best instructions that the target has. None synchronizes the group, unless it says so. Shapes that do
// not agree throw `BuildError`.
#pragma once

#include <functional>
#include <tuple>
#include <type_traits>

#include "tirpp/tile/tiles.hpp"

namespace tirpp::tile {

namespace detail {
enum class Coordinate : std::uint8_t { row, column };
}  // namespace detail

/// As an operand of `map`, each element's row within its tile.
inline constexpr auto row_index = detail::Coordinate::row;
/// As an operand of `map`, each element's column within its tile.
inline constexpr auto column_index = detail::Coordinate::column;

namespace detail {

/// One of a thread's elements of `tile`: in which band, which 8 columns, which 8 rows, and which of the pair.
struct Place {
  const RegisterTile& tile;
  Expr<int> band;
  Expr<int> across;
  Expr<int> half;
  int second = 0;

  [[nodiscard]] Expr<int> pair() const;
};

Expr<float> value_at(const RegisterTile& from, const Place& place);
Expr<int> value_at(Coordinate coordinate, const Place& place);
template <class Held>
  requires std::is_same_v<decltype(Held::untyped), RegisterTile>
Expr<float> value_at(const Held& from, const Place& place) {
  return value_at(from.untyped, place);
}

using Combine = std::function<Expr<float>(const Expr<float>&, const Expr<float>&)>;

void map(const RegisterTile& to, const std::function<Expr<float>(const Place&)>& value, Span span);
void reduce_rows(const RegisterTile& to, const Combine& combine, const RegisterTile& from, Span span);
Expr<bool> any_in_warp(const RegisterTile& like, const std::function<Expr<bool>(const Place&)>& holds, Span span);
void fill(const SharedTile& to, const Expr<float>& value, Group group, Span span);
void copy(const SharedTile& to, const Window& from, Group group, bool waits, Span span);
void copy(const Window& to, const SharedTile& from, Group group, Span span);
void copy(const RegisterTile& to, const SharedTile& from, Span span);
void copy(const SharedTile& to, const RegisterTile& from, Span span);
void copy(const RegisterTile& to, const Window& from, Span span);
void copy(const Window& to, const RegisterTile& from, Span span);
void copy_through(const Window& to, const RegisterTile& from, const SharedTile& through, Span span);
void start_mma(const RegisterTile& c, const SharedTile& a, const SharedTile& b, const Expr<bool>& accumulate,
               Span span);
void start_mma(const RegisterTile& c, const RegisterTile& a, const SharedTile& b, const Expr<bool>& accumulate,
               Span span);
void wait_for_mma(const RegisterTile& c, int pending, Span span);

inline Expr<float> fitting(double value, DataType dtype, Span span) {
  const AtCaller caller(span);
  tirpp::detail::build::widen({.number = value}, dtype, span);
  return value;
}

template <class X>
concept InRegisters = std::is_same_v<decltype(X::untyped), RegisterTile>;

template <class A, class T>
concept the_tensor_cores_multiply_tiles_of_f16_or_of_bf16 = requires {
  requires(std::is_same_v<A, Shared<T>> || std::is_same_v<A, Registers<T>>) && !std::is_same_v<T, float>;
};

template <class From, class To>
concept HasType = std::is_same_v<std::remove_const_t<From>, To>;

/// The destination of `map`, which learns the author's line.
struct Destination {
  template <InRegisters Held>
  Destination(const Held& held, Span at = Span::here()) : tile(held.untyped), span(at) {}

  const RegisterTile& tile;
  Span span;
};

}  // namespace detail

/// `to = function(from...)`, element by element, in floats. An operand is a `Registers` of the same shape and group, a
/// `Rows`, which is broadcast along each row, or `tile::row_index` or `tile::column_index`. If `to` is a `Rows`, so are
/// they. Only a `PartialRows` takes a `PartialRows`.
template <class Function, class... From>
void map(const detail::Destination& to, const Function& function, const From&... from) {
  const auto value = [&](const detail::Place& place) -> Expr<float> {
    return std::apply(function, std::tuple{detail::value_at(from, place)...});
  };
  detail::map(to.tile, value, to.span);
}

/// Folds each row of `from` into what `to` already has for it, in any order: `reduce_rows(largest, tp::max, x)`.
template <class T>
void reduce_rows(const Rows& to, const detail::Combine& combine, const Registers<T>& from, Span span = Span::here()) {
  detail::reduce_rows(to.untyped, combine, from.untyped, span);
}

/// Folds each thread's own elements into its partial result for the row. It needs no shuffles.
template <class T>
void reduce_rows(const PartialRows& to, const detail::Combine& combine, const Registers<T>& from,
                 Span span = Span::here()) {
  detail::reduce_rows(to.untyped, combine, from.untyped, span);
}
/// Folds the threads' partial results into what `to` already has for each row.
inline void reduce_rows(const Rows& to, const detail::Combine& combine, const PartialRows& from,
                        Span span = Span::here()) {
  detail::reduce_rows(to.untyped, combine, from.untyped, span);
}

/// Whether `holds(first, rest...)` for any element of `first` that this warp has. The others are operands as in `map`.
/// All lanes get the same answer, so a branch on it may hold any operation on the warp's rows but `mma`.
template <class Predicate, class... Rest>
Expr<bool> any_in_warp(const Predicate& holds, const detail::Destination& first, const Rest&... rest) {
  const auto at = [&](const detail::Place& place) -> Expr<bool> {
    return std::apply(holds, std::tuple{detail::value_at(first.tile, place), detail::value_at(rest, place)...});
  };
  return detail::any_in_warp(first.tile, at, first.span);
}

/// Gives every element one value.
inline void fill(const detail::Destination& to, const Expr<float>& value) {
  detail::map(to.tile, [&](const detail::Place& /*place*/) { return value; }, to.span);
}
/// Gives every element of a shared tile one value.
template <class T>
void fill(const Shared<T>& to, const Expr<float>& value, Group group, Span span = Span::here()) {
  detail::fill(to.untyped, value, group, span);
}

/// Gives every element a host number. Throws `BuildError` if that would overflow the tile's type.
inline void fill(const detail::Destination& to, double value) {
  fill(to, detail::fitting(value, to.tile.dtype, to.span));
}
/// Gives every element of a shared tile a host number. Throws `BuildError` if that would overflow the tile's type.
template <class T>
void fill(const Shared<T>& to, double value, Group group, Span span = Span::here()) {
  fill(to, detail::fitting(value, dtype_of<T>, span), group, span);
}

/// Loads a tile from global into shared memory. The group must `sync` before one thread uses what another has copied.
template <class T, detail::HasType<T> From>
void copy(const Shared<T>& to, const Window<From>& from, Group group, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, group, true, span);
}
/// Stores a tile from shared to global memory. The group must `sync` first if other threads wrote the tile.
template <class T>
void copy(const Window<T>& to, const Shared<T>& from, Group group, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, group, span);
}

/// Starts a load from global into shared memory, by `cp.async`. Use it in the `load` of `tile::prefetched`, which waits
/// for it.
template <class T, detail::HasType<T> From>
void copy_async(const Shared<T>& to, const Window<From>& from, Group group, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, group, false, span);
}

/// Loads registers from shared memory, by `ldmatrix` for 16-bit tiles. Every copy to or from registers converts the
/// elements, and rounds to nearest.
template <class T, class From>
void copy(const Registers<T>& to, const Shared<From>& from, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, span);
}
/// Stores registers to shared memory, by `stmatrix` for 16-bit tiles from sm_90.
template <class T, class From>
void copy(const Shared<T>& to, const Registers<From>& from, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, span);
}
/// Loads registers straight from global memory.
template <class T, class From>
void copy(const Registers<T>& to, const Window<From>& from, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, span);
}
/// Stores registers straight to global memory.
template <tirpp::detail::a_const_buffer_is_read_only T, class From>
void copy(const Window<T>& to, const Registers<From>& from, Span span = Span::here()) {
  detail::copy(to.untyped, from.untyped, span);
}
/// Copies between register tiles of the same shape and group, such as from a float accumulator to f16.
template <class T, class From>
void copy(const Registers<T>& to, const Registers<From>& from, Span span = Span::here()) {
  detail::map(to.untyped, [&](const detail::Place& place) { return detail::value_at(from, place); }, span);
}

/// Stores registers to global memory in whole rows, staged in the shared tile `through`. That must have the same rows,
/// and columns that divide those of `from`. It synchronizes the group. From sm_90 it only starts a TMA store, so call
/// `finish_copies` before the kernel ends or reuses `through`. An aligned window must then be of a buffer parameter or
/// a workspace.
template <class T, class From>
void copy_async(const Window<T>& to, const Registers<From>& from, const Shared<T>& through, Span span = Span::here()) {
  detail::copy_through(to.untyped, from.untyped, through.untyped, span);
}

/// What `finish_copies` waits for.
enum class Until : std::uint8_t {
  written,  ///< The copies have written global memory.
  read,     ///< The copies have read their shared memory, which can be reused.
};

/// Waits for the group's `copy_async`s to global memory.
void finish_copies(Group group, Until until = Until::written, Span span = Span::here());

/// Starts `tile::mma`, and takes the same types. If that uses `wgmma`, all three tiles stay in use until
/// `wait_for_mma`. Otherwise the product is complete on return.
template <class A, class T>
  requires detail::the_tensor_cores_multiply_tiles_of_f16_or_of_bf16<A, T>
void mma_async(const Registers<float>& c, const A& a, const Shared<T>& b, const Expr<bool>& accumulate = true,
               Span span = Span::here()) {
  detail::start_mma(c.untyped, a.untyped, b.untyped, accumulate, span);
}

/// Waits until the group that holds `c` has at most its latest `pending` calls of `mma_async` in flight.
inline void wait_for_mma(const Registers<float>& c, int pending = 0, Span span = Span::here()) {
  detail::wait_for_mma(c.untyped, pending, span);
}

/// Computes `c[m, n] += a[m, k] b[k, n]` on the tensor cores, or `c = a b` unless `accumulate`. `c` is a
/// `Registers<float>`, `a` is a `Shared<T>` or a `Registers<T>`, and `b` is a `Shared<T>`. `T` is `f16` or `bf16`, and
/// not `float`. A shared operand may be transposed. It uses `wgmma` on sm_90 if a warpgroup holds `c`, and otherwise
/// `mma.sync`, or for `bf16` on sm_75 shuffles. Throws `BuildError` if the shapes do not agree.
template <class A, class T>
  requires detail::the_tensor_cores_multiply_tiles_of_f16_or_of_bf16<A, T>
void mma(const Registers<float>& c, const A& a, const Shared<T>& b, const Expr<bool>& accumulate = true,
         Span span = Span::here()) {
  mma_async(c, a, b, accumulate, span);
  wait_for_mma(c, 0, span);
}

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/copy.ipp"
#include "tirpp/detail/tile/map.ipp"
#include "tirpp/detail/tile/mma.ipp"
#endif
