// Reductions and scans over the threads of a group, for thread-level kernels. They use the tile compiler's own code:
// `redux` or shuffles in each warp, and then shared memory.
//
// A group is `tile::warp`, `tile::warpgroup`, what `tile::cta` gave, or `tile::Group{n}` for 1, 2, 4, 8 or 16
// neighbouring lanes. All its threads make each call, and all the lanes of their warps. A group of several warps waits
// at its barrier, and in a loop at two, so that a call needs nothing before or after it.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tirpp/tile/sorting.hpp"
#include "tirpp/tile/tiles.hpp"

namespace tirpp::tile {
namespace detail {

template <class X>
concept a_group_combines_scalars = Input<X> && !tirpp::detail::type_of<X>.dtype.is_vector();

/// Replaces `values` with their reduction or their scan.
void combine_threads(Group group, bool scans, tirpp::detail::ArrayView<Argument> values, Combiner combine, Span span);

template <class Combine, class... X>
auto over_threads(Group group, bool scans, const Combine& combine, Span span, const X&... values) {
  const AtCaller caller(span);
  std::array<Argument, sizeof...(X)> all{argument(values, span)...};
  combine_threads(group, scans, all, combiner<Combine, type_of_t<X>...>(combine, span), span);
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::tuple<Expr<type_of_t<X>>...>(Access::make<Expr<type_of_t<X>>>(all[I].value)...);
  }(std::index_sequence_for<X...>{});
}

template <class X>
std::pair<Expr<type_of_t<X>>, Expr<int>> first_among(Order order, Group group, const X& value,
                                                     const Expr<int>& position, Span span) {
  const AtCaller caller(span);
  std::array<Argument, 2> both{argument(value, span), argument(position, span)};
  const auto combine = [&](Items<Handle> left, Items<Handle> right, Argument* kept) {
    keep_first(order, left, right, kept, span);
  };
  combine_threads(group, false, both, combine, span);
  return {Access::make<Expr<type_of_t<X>>>(both[0].value), Access::make<Expr<int>>(both[1].value)};
}

}  // namespace detail

/// `combine` over the `value`s of a group's threads, which all get the same bits: `reduce(tile::warp, x, tp::max)`.
/// `combine(a, b)` is commutative and associative, and has no branch, loop or effect. An integer that overflows in it
/// wraps. Throws `BuildError` for any other group or operator.
template <detail::a_group_combines_scalars X, class Combine>
auto reduce(Group group, const X& value, const Combine& combine, Span span = Span::here()) {
  return Expr(std::get<0>(detail::over_threads(group, false, combine, span, value)), span);
}

/// The same on several values at once. `combine` takes two tuples and gives one, and so does this.
template <class... X, class Combine>
  requires(sizeof...(X) > 1) && (detail::a_group_combines_scalars<std::remove_cvref_t<X>> && ...)
auto reduce(Group group, const std::tuple<X...>& values, const Combine& combine, Span span = Span::here()) {
  return std::apply([&](const auto&... each) { return detail::over_threads(group, false, combine, span, each...); },
                    values);
}

/// The inclusive scan, in the order of `thread_id()`. `combine(earlier, later)` need not be commutative.
template <detail::a_group_combines_scalars X, class Combine>
auto scan(Group group, const X& value, const Combine& combine, Span span = Span::here()) {
  return Expr(std::get<0>(detail::over_threads(group, true, combine, span, value)), span);
}

/// The same on several values at once, with tuples as in `reduce`.
template <class... X, class Combine>
  requires(sizeof...(X) > 1) && (detail::a_group_combines_scalars<std::remove_cvref_t<X>> && ...)
auto scan(Group group, const std::tuple<X...>& values, const Combine& combine, Span span = Span::here()) {
  return std::apply([&](const auto&... each) { return detail::over_threads(group, true, combine, span, each...); },
                    values);
}

/// A pair of the group's largest `value` and the `position` that came with it. Of equal values it takes the lowest
/// position, where a negative one counts as higher than any other. It is a NaN only if all are.
template <detail::a_group_combines_scalars X>
auto max_with_position(Group group, const X& value, const Expr<int>& position, Span span = Span::here()) {
  return detail::first_among(Order::descending, group, value, position, span);
}

/// The same for the smallest value.
template <detail::a_group_combines_scalars X>
auto min_with_position(Group group, const X& value, const Expr<int>& position, Span span = Span::here()) {
  return detail::first_among(Order::ascending, group, value, position, span);
}

/// Only the position of `max_with_position`.
template <detail::a_group_combines_scalars X>
Expr<int> argmax(Group group, const X& value, const Expr<int>& position, Span span = Span::here()) {
  return {max_with_position(group, value, position, span).second, span};
}

/// Only the position of `min_with_position`.
template <detail::a_group_combines_scalars X>
Expr<int> argmin(Group group, const X& value, const Expr<int>& position, Span span = Span::here()) {
  return {min_with_position(group, value, position, span).second, span};
}

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/collectives.ipp"
#endif
