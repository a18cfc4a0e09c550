// PTX's instructions on 32-bit words: byte products, byte permutes, three-input logic, and a warp's reductions.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tirpp/lang/asynchrony.hpp"

namespace tirpp {
namespace detail {

template <class T>
concept must_be_int8_or_uint8 = std::same_as<T, std::int8_t> || std::same_as<T, std::uint8_t>;

template <class X>
concept redux_takes_an_int_or_an_unsigned =
    Input<X> && (type_of<X>.dtype == dtype_of<int> || type_of<X>.dtype == dtype_of<unsigned>);

template <ir::Intrinsic Op>
struct ReduxFunction {
  template <redux_takes_an_int_or_an_unsigned X>
  auto operator()(const X& value, const Integer& mask = 0xFFFFFFFFU, Span span = Span::here()) const {
    return typed<type_of<X>.dtype>(instruction(Op, {argument(value, span), mask}, span, type_of<X>.dtype));
  }
};

}  // namespace detail

/// `c` plus the products of the four bytes of `a`, each an `A`, with those of `b`, each a `B`. The sum wraps.
template <detail::must_be_int8_or_uint8 A, detail::must_be_int8_or_uint8 B = A>
Expr<int> dp4a(const Expr<unsigned>& a, const Expr<unsigned>& b, const Expr<int>& c, Span span = Span::here()) {
  using enum ir::Intrinsic;
  constexpr ir::Intrinsic op =
      std::is_signed_v<A> ? (std::is_signed_v<B> ? dp4a_s8 : dp4a_s8_u8) : (std::is_signed_v<B> ? dp4a_u8_s8 : dp4a_u8);
  return detail::typed<dtype_of<int>>(detail::instruction(
      op, {detail::argument(a, span), detail::argument(b, span), detail::argument(c, span)}, span, dtype_of<int>));
}

/// Picks four of eight bytes: those of `a` are 0 to 3 from its low end, and those of `b` are 4 to 7. Each of the four
/// low hexadecimal digits of `selector` names one for its place. A digit with 8 added gives that byte's sign, 8 times.
inline Expr<unsigned> prmt(const Expr<unsigned>& a, const Expr<unsigned>& b, const Expr<unsigned>& selector,
                           Span span = Span::here()) {
  return detail::typed<dtype_of<unsigned>>(detail::instruction(
      ir::Intrinsic::prmt, {detail::argument(a, span), detail::argument(b, span), detail::argument(selector, span)},
      span, dtype_of<unsigned>));
}

/// Any bitwise function of three words. `table` is the low byte of what it gives for 0xF0, 0xCC and 0xAA: for
/// `(a & b) | c`, that is `(0xF0 & 0xCC) | 0xAA`. Tracing throws `BuildError` unless it is from 0 to 255.
inline Expr<unsigned> lop3(const Expr<unsigned>& a, const Expr<unsigned>& b, const Expr<unsigned>& c, int table,
                           Span span = Span::here()) {
  return detail::typed<dtype_of<unsigned>>(
      detail::instruction(ir::Intrinsic::lop3,
                          {detail::argument(a, span), detail::argument(b, span), detail::argument(c, span),
                           detail::constant_operand(table)},
                          span, dtype_of<unsigned>));
}

/// `redux_add(value, mask)` gives each lane of `mask`, by default the whole warp, the sum of their values, which wraps.
/// Each of those lanes must run it, with this same mask. It takes an `int` or an `unsigned`, from sm_80.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_add> redux_add;
/// The same for the smallest value.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_min> redux_min;
/// The same for the largest value.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_max> redux_max;
/// The same for the bitwise and.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_and> redux_and;
/// The same for the bitwise or.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_or> redux_or;
/// The same for the bitwise exclusive or.
inline constexpr detail::ReduxFunction<ir::Intrinsic::redux_xor> redux_xor;

}  // namespace tirpp
