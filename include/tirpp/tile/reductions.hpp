// Products, reductions, scans and atomic updates of tiles.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tirpp/detail/trace/at_caller.hpp"
#include "tirpp/lang/cooperation.hpp"
#include "tirpp/tile/value.hpp"

namespace tirpp::tile {

/// The type in which elements of `T` are added up: `float` for the small floats, `int` for bools and for integers of
/// fewer than 32 bits, and otherwise `T`.
template <detail::ScalarType T>
using sum_t = std::conditional_t<sizeof(T) >= 4, T, std::conditional_t<dtype_of<T>.is_float(), float, int>>;

/// The options of `dot`.
struct DotOptions {
  /// Lets the tensor cores multiply floats, of which they keep 10 bits of mantissa.
  bool tf32 = false;
};

namespace detail {

template <class A, class B>
concept dot_takes_two_matrices = A::rank == 2 && B::rank == 2;

template <class A, class B>
concept dot_takes_one_type_of_number_so_use_tp_cast =
    std::same_as<typename A::element_type, typename B::element_type> && !std::same_as<typename A::element_type, bool>;

/// `combine` as the builder calls it. It takes and gives values for one tile, and tuples of them for several.
template <class Combine, class... T>
auto combiner(const Combine& combine, Span span) {
  return [&combine, span](Items<Handle> left, Items<Handle> right, Argument* results) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr (sizeof...(T) == 1) {
        *results = argument(combine(Access::make<Expr<T>>(left[0])..., Access::make<Expr<T>>(right[0])...), span);
      } else {
        const auto combined = combine(std::tuple<Expr<T>...>(Access::make<Expr<T>>(left[I])...),
                                      std::tuple<Expr<T>...>(Access::make<Expr<T>>(right[I])...));
        ((results[I] = argument(std::get<I>(combined), span)), ...);
      }
      // These pick one of their operands, whatever type they promote it to.
      if constexpr (!std::same_as<const Combine, decltype(tirpp::max)> &&
                    !std::same_as<const Combine, decltype(tirpp::min)>)
        ((results[I] = unnarrowed(results[I], dtype_of<T>, span)), ...);
    }(std::index_sequence_for<T...>{});
  };
}

template <std::size_t Rank, class... T>
auto typed_tuple(const std::array<AnyTile, sizeof...(T)>& tiles) {
  const tirpp::detail::AtCaller caller(tiles[0].span);  // The tuple copies them.
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::tuple<Tile<T, Rank>...>(Access::make<Tile<T, Rank>>(tiles[I])...);
  }(std::index_sequence_for<T...>{});
}

template <class X>
using ElementOf = typename std::remove_cvref_t<X>::element_type;

/// What is no larger than any value of `T` that is not a NaN, or with `sign` one no smaller.
template <class T>
auto extreme(int sign) {
  if constexpr (std::same_as<T, f8e4m3> || std::same_as<T, f8e5m2>) {
    return std::numeric_limits<float>::quiet_NaN();  // They have no infinity that converts, and `min` skips a NaN.
  } else if constexpr (dtype_of<T>.is_float()) {
    return static_cast<float>(sign) * std::numeric_limits<float>::infinity();
  } else {
    return sign < 0 ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
  }
}

/// `along(tile, axis)` on each axis, as a scalar.
template <class X, class Along>
auto along_all(const X& tile, const Along& along, Span span) {
  using Reduced = decltype(along(tile, 0));
  const Reduced first = along(tile, -1);
  AnyTile rest = Access::handle(first);
  for (int axis = static_cast<int>(X::rank) - 2; axis >= 0; --axis) {
    const Reduced next = along(Access::make<Reduced>(rest), axis);
    rest = Access::handle(next);
  }
  return Access::make<Reduced>(rest).item(span);
}

template <class X>
concept NoAxis = TileLike<X> || Value<X> || (Input<X> && tirpp::detail::type_of<X>.dtype.is_float());

template <class X>
concept this_takes_a_tile_of_bools_so_compare_it = std::same_as<typename X::element_type, bool>;

template <ir::Intrinsic Op>
struct TileAtomic {
  template <class T, std::size_t Rank, class X>
    requires tirpp::detail::AtomicTarget<Op, T> && Takes<T, Rank, X>
  void operator()(TileRef<T, Rank>&& target, const X& value) const {
    constexpr ir::Intrinsic op = Op;
    target.write(value, &op);
  }
};

}  // namespace detail

/// The matrix product, summed in `sum_t`. It runs on the tensor cores for f16, bf16, fp8 and 8-bit integers, and for
/// floats if `options.tf32`. Throws `BuildError` unless the columns of `a` are the rows of `b`.
template <detail::TileLike A, detail::TileLike B>
  requires detail::dot_takes_two_matrices<A, B> && detail::dot_takes_one_type_of_number_so_use_tp_cast<A, B>
auto dot(const A& a, const B& b, DotOptions options = {}, Span span = Span::here()) {
  using Sum = sum_t<typename A::element_type>;
  return detail::Access::make<Tile<Sum, 2>>(
      detail::dot(detail::Access::handle(a), detail::Access::handle(b), dtype_of<Sum>, options.tf32, span));
}

/// Combines the elements along `axis`, which keeps a length of one. A negative axis counts from the end. `combine(a,
/// b)` is commutative and associative, and `identity` changes nothing under it. Throws `BuildError` if the
/// elements' type does not hold what it gives.
template <detail::TileLike X, detail::Input Identity, class Combine>
auto reduce(const X& tile, int axis, const Identity& identity, const Combine& combine, Span span = Span::here()) {
  using T = typename X::element_type;
  detail::AnyTile result;
  detail::reduce({detail::Access::handle(tile)}, axis, {detail::argument(identity, span)},
                 detail::combiner<Combine, T>(combine, span), &result, span);
  return detail::Access::make<Tile<T, X::rank>>(result);
}

/// The same on several tiles at once, such as `std::tie(values, positions)`, which are broadcast. `identities` is a
/// tuple, `combine` takes two tuples of values and gives one, and the result is a tuple of tiles.
template <class... X, class... Identity, class Combine>
  requires(sizeof...(X) > 1 && sizeof...(X) == sizeof...(Identity))
auto reduce(const std::tuple<X...>& tiles, int axis, const std::tuple<Identity...>& identities, const Combine& combine,
            Span span = Span::here()) {
  std::array<detail::AnyTile, sizeof...(X)> results;
  detail::reduce(
      std::apply([](const auto&... each) { return std::array{detail::Access::handle(each)...}; }, tiles), axis,
      std::apply([&](const auto&... each) { return std::array{detail::argument(each, span)...}; }, identities),
      detail::combiner<Combine, detail::ElementOf<X>...>(combine, span), results.data(), span);
  return detail::typed_tuple<std::max({std::remove_cvref_t<X>::rank...}), detail::ElementOf<X>...>(results);
}

/// The sum along `axis`, in `sum_t`.
template <detail::TileLike X>
auto sum(const X& tile, int axis, Span span = Span::here()) {
  using Sum = sum_t<typename X::element_type>;
  if constexpr (std::same_as<Sum, typename X::element_type>) {
    return tile::reduce(tile, axis, 0, std::plus{}, span);
  } else {
    return tile::reduce(cast<Sum>(tile, span), axis, 0, std::plus{}, span);
  }
}

/// The largest element along `axis`. It skips a NaN. Of no elements it is minus infinity, the lowest integer, or in fp8
/// a NaN.
template <detail::TileLike X>
auto max(const X& tile, int axis, Span span = Span::here()) {
  return tile::reduce(tile, axis, detail::extreme<typename X::element_type>(-1), tirpp::max, span);
}

/// The smallest element along `axis`, likewise.
template <detail::TileLike X>
auto min(const X& tile, int axis, Span span = Span::here()) {
  return tile::reduce(tile, axis, detail::extreme<typename X::element_type>(1), tirpp::min, span);
}

/// Does not compile, since the second argument is an axis.
template <detail::TileLike X, detail::NoAxis Y>
void max(const X&, const Y&) = delete;  // This reduces along an axis. For the larger of two values, use tp::max.
/// Nor does this.
template <detail::TileLike X, detail::NoAxis Y>
void min(const X&, const Y&) = delete;  // This reduces along an axis. For the smaller of two values, use tp::min.

/// Whether any element along `axis` is true.
template <detail::this_takes_a_tile_of_bools_so_compare_it X>
auto any(const X& tile, int axis, Span span = Span::here()) {
  return tile::reduce(tile, axis, false, std::logical_or{}, span);
}

/// Whether every element along `axis` is true.
template <detail::this_takes_a_tile_of_bools_so_compare_it X>
auto all(const X& tile, int axis, Span span = Span::here()) {
  return tile::reduce(tile, axis, true, std::logical_and{}, span);
}

#define TIRPP_REDUCTION(name)                                                                                       \
  template <detail::TileLike X>                                                                                     \
  auto name(const X& tile, Span span = Span::here()) {                                                              \
    return detail::along_all(tile, [&](const auto& each, int axis) { return tile::name(each, axis, span); }, span); \
  }

/// \name Reductions of a whole tile
///@{

/// With no axis, it takes all the elements, and gives a scalar.
TIRPP_REDUCTION(sum)
TIRPP_REDUCTION(max)
TIRPP_REDUCTION(min)
TIRPP_REDUCTION(any)
TIRPP_REDUCTION(all)
///@}

#undef TIRPP_REDUCTION

/// The inclusive scan along `axis`. `combine(earlier, later)` is associative, and need not be commutative.
template <detail::TileLike X, class Combine>
auto scan(const X& tile, int axis, const Combine& combine, Span span = Span::here()) {
  using T = typename X::element_type;
  detail::AnyTile result;
  detail::scan({detail::Access::handle(tile)}, axis, detail::combiner<Combine, T>(combine, span), &result, span);
  return detail::Access::make<Tile<T, X::rank>>(result);
}

/// The same on several tiles at once, with tuples as in `reduce`.
template <class... X, class Combine>
  requires(sizeof...(X) > 1)
auto scan(const std::tuple<X...>& tiles, int axis, const Combine& combine, Span span = Span::here()) {
  std::array<detail::AnyTile, sizeof...(X)> results;
  detail::scan(std::apply([](const auto&... each) { return std::array{detail::Access::handle(each)...}; }, tiles), axis,
               detail::combiner<Combine, detail::ElementOf<X>...>(combine, span), results.data(), span);
  return detail::typed_tuple<std::max({std::remove_cvref_t<X>::rank...}), detail::ElementOf<X>...>(results);
}

/// The running sum along `axis`, in `sum_t`.
template <detail::TileLike X>
auto cumsum(const X& tile, int axis, Span span = Span::here()) {
  return tile::scan(cast<sum_t<typename X::element_type>>(tile, span), axis, std::plus{}, span);
}

/// `atomic_add(x(rows, columns), tile)` updates each element once, with a relaxed atomic at the device's scope. The
/// value may be a scalar, and indices may repeat.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_add> atomic_add;
/// The same, with the smaller value.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_min> atomic_min;
/// The same, with the larger value.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_max> atomic_max;
/// The same, with `&`.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_and> atomic_and;
/// The same, with `|`.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_or> atomic_or;
/// The same, with `^`.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_xor> atomic_xor;
/// The same, with the new value alone. Where indices repeat, one of their values stays.
inline constexpr detail::TileAtomic<ir::Intrinsic::atomic_store> atomic_store;

}  // namespace tirpp::tile
