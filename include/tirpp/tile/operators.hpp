// C++'s operators on tiles, element by element, with the scalar rules of arithmetic and NumPy's broadcasting.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "tirpp/tile/value.hpp"

namespace tirpp::tile {
namespace detail {

template <class T, std::size_t Rank>
Span line_of(const TileOperand<T, Rank>& operand) {
  return Access::handle(operand).span;
}

template <class X>
inline constexpr bool is_variable = false;
template <class T, std::size_t Rank>
inline constexpr bool is_variable<Tile<T, Rank>&> = true;
template <class T, std::size_t Rank>
inline constexpr bool is_variable<TileRef<T, Rank>> = !std::is_const_v<T>;

template <class X>
concept must_be_a_named_tile_or_straight_from_indexing_and_not_const = is_variable<X>;

template <class X>
using ExprIn = typename std::remove_cvref_t<X>::tile_element;

/// `target = function(target, value...)`, converted back to the target's type.
template <class Target, class Function, class... X>
void update(Target&& target, const Function& function, Span span, const X&... value) {
  using Plain = std::remove_cvref_t<Target>;
  const auto each = [&](const auto&... given) { return cast<typename Plain::element_type>(function(given...)); };
  const auto result = on_tiles(span, each, target, value...);
  std::forward<Target>(target) = TileOperand<typename Plain::element_type, Plain::rank>(result, span);
}

}  // namespace detail

#define TIRPP_OPERATOR(symbol, body)                                                      \
  template <class A, std::size_t M, class B, std::size_t N>                               \
    requires requires(Expr<A> a, Expr<B> b) { a symbol b; }                               \
  auto operator symbol(detail::TileOperand<A, M> left, detail::TileOperand<B, N> right) { \
    const auto each = [](const auto& a, const auto& b) { return body; };                  \
    return detail::on_tiles(detail::line_of(left), each, left, right);                    \
  }                                                                                       \
  template <class A, std::size_t M, detail::Input B>                                      \
    requires detail::TileOrScalar<B> && requires(Expr<A> a, const B& b) { a symbol b; }   \
  auto operator symbol(detail::TileOperand<A, M> left, const B& right) {                  \
    const auto each = [](const auto& a, const auto& b) { return body; };                  \
    return detail::on_tiles(detail::line_of(left), each, left, right);                    \
  }                                                                                       \
  template <detail::Input A, class B, std::size_t N>                                      \
    requires detail::TileOrScalar<A> && requires(const A& a, Expr<B> b) { a symbol b; }   \
  auto operator symbol(const A& left, detail::TileOperand<B, N> right) {                  \
    const auto each = [](const auto& a, const auto& b) { return body; };                  \
    return detail::on_tiles(detail::line_of(right), each, left, right);                   \
  }

// `x op= y` converts its result back to the type of `x`, as in C++.
#define TIRPP_ARITHMETIC(symbol)                                                                            \
  TIRPP_OPERATOR(symbol, a symbol b)                                                                        \
  template <detail::must_be_a_named_tile_or_straight_from_indexing_and_not_const X, class B, std::size_t N> \
    requires detail::the_value_cannot_have_more_sides_than_its_target<std::remove_cvref_t<X>::rank,         \
                                                                      detail::TileOperand<B, N>> &&         \
             requires(detail::ExprIn<X> a, Expr<B> b) { a symbol b; }                                       \
  void operator symbol##=(X&& target, detail::TileOperand<B, N> value) {                                    \
    const auto each = [](const auto& a, const auto& b) { return a symbol b; };                              \
    detail::update(std::forward<X>(target), each, detail::line_of(value), value);                           \
  }                                                                                                         \
  template <detail::must_be_a_named_tile_or_straight_from_indexing_and_not_const X, detail::ScalarType B>   \
    requires requires(detail::ExprIn<X> a, Expr<B> b) { a symbol b; }                                       \
  void operator symbol##=(X&& target, tirpp::detail::Operand<B> value) {                                    \
    const auto each = [](const auto& a, const auto& b) { return a symbol b; };                              \
    detail::update(std::forward<X>(target), each, detail::Access::handle(value).span, value);               \
  }                                                                                                         \
  template <detail::must_be_a_named_tile_or_straight_from_indexing_and_not_const X>                         \
  void operator symbol##=(X&& target, const tirpp::detail::Literal& value) {                                \
    const auto each = [&](detail::ExprIn<X> a) {                                                            \
      a symbol## = value;                                                                                   \
      return a;                                                                                             \
    };                                                                                                      \
    detail::update(std::forward<X>(target), each, value.value.span);                                        \
  }

/// \name Binary operators on tiles
///@{

/// A C++ operator on each element of tiles and scalars. Both sides of `&&` and `||` are evaluated.
TIRPP_ARITHMETIC(+)
TIRPP_ARITHMETIC(-)
TIRPP_ARITHMETIC(*)
TIRPP_ARITHMETIC(/)
TIRPP_ARITHMETIC(%)
TIRPP_ARITHMETIC(&)
TIRPP_ARITHMETIC(|)
TIRPP_ARITHMETIC(^)
TIRPP_ARITHMETIC(<<)
TIRPP_ARITHMETIC(>>)
TIRPP_OPERATOR(==, a == b)
TIRPP_OPERATOR(!=, a != b)
TIRPP_OPERATOR(<, a < b)
TIRPP_OPERATOR(<=, a <= b)
TIRPP_OPERATOR(>, a > b)
TIRPP_OPERATOR(>=, a >= b)
TIRPP_OPERATOR(&&, a&& b)
TIRPP_OPERATOR(||, a || b)
///@}

#undef TIRPP_ARITHMETIC
#undef TIRPP_OPERATOR

/// Negates each element.
template <class T, std::size_t Rank>
auto operator-(detail::TileOperand<T, Rank> tile) {
  return detail::on_tiles(detail::line_of(tile), [](const Expr<T>& a) { return -a; }, tile);
}

/// Flips every bit.
template <std::integral T, std::size_t Rank>
auto operator~(detail::TileOperand<T, Rank> tile) {
  return detail::on_tiles(detail::line_of(tile), [](const Expr<T>& a) { return ~a; }, tile);
}

/// Whether each element is zero.
template <std::integral T, std::size_t Rank>
auto operator!(detail::TileOperand<T, Rank> tile) {
  return detail::on_tiles(detail::line_of(tile), [](const Expr<T>& a) { return !a; }, tile);
}

/// `function(a, b, ...)` on the elements of a tile and of more tiles or scalars, which are broadcast. The function is
/// scalar code that gives a value, and has no branch, loop or effect.
template <class Function, class T, std::size_t Rank, detail::TileOrScalar... Rest>
auto elementwise(const Function& function, detail::TileOperand<T, Rank> first, const Rest&... rest) {
  return detail::on_tiles(detail::line_of(first), function, first, rest...);
}

}  // namespace tirpp::tile
