// The functions on values: math, divisions, conversions and vectors.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <limits>
#include <type_traits>

#include "tirpp/lang/operators.hpp"

namespace tirpp {
namespace detail {

/// An operation as a function object, which can be passed to a helper.
template <auto Op>
struct Function {
  template <Input A>
    requires(arity(Op) == 1) && Combine<Op, A>
  Result<Op, A> operator()(const A& a, Span span = Span::here()) const {
    return Access::make<Result<Op, A>>(build::apply(Op, {argument(a, span)}, span));
  }

  template <Input A, Input B>
    requires(arity(Op) == 2) && Combine<Op, A, B>
  Result<Op, A, B> operator()(const A& a, const B& b, Span span = Span::here()) const {
    return Access::make<Result<Op, A, B>>(build::apply(Op, {argument(a, span), argument(b, span)}, span));
  }

  template <Input A, Input B, Input C>
    requires(arity(Op) == 3) && Combine<Op, A, B, C>
  Result<Op, A, B, C> operator()(const A& a, const B& b, const C& c, Span span = Span::here()) const {
    return Access::make<Result<Op, A, B, C>>(
        build::apply(Op, {argument(a, span), argument(b, span), argument(c, span)}, span));
  }

  template <TileLike A>
    requires(arity(Op) == 1) && Combine<Op, scalar_of<A>>
  auto operator()(const A& a, Span span = Span::here()) const {
    return on_tiles(span, *this, a);
  }

  template <class A, class B>
    requires(arity(Op) == 2) && WithTiles<A, B> && Combine<Op, scalar_of<A>, scalar_of<B>>
  auto operator()(const A& a, const B& b, Span span = Span::here()) const {
    return on_tiles(span, *this, a, b);
  }

  template <class A, class B, class C>
    requires(arity(Op) == 3) && WithTiles<A, B, C> && Combine<Op, scalar_of<A>, scalar_of<B>, scalar_of<C>>
  auto operator()(const A& a, const B& b, const C& c, Span span = Span::here()) const {
    return on_tiles(span, *this, a, b, c);
  }
};

/// One that also computes on two host integers, at once and with no kernel.
template <auto Op>
struct IntegerFunction {
  template <Input A, Input B>
    requires Combine<Op, A, B>
  constexpr auto operator()(const A& a, const B& b, Span span = Span::here()) const {
    constexpr DataType dtype = result_type(Op, {type_of<A>, type_of<B>});
    if constexpr (type_of<A>.host && type_of<B>.host && dtype.is_integer()) {
      return on_host(static_cast<element_t<dtype>>(host_number(a)), static_cast<element_t<dtype>>(host_number(b)),
                     span);
    } else {
      return Function<Op>{}(a, b, span);
    }
  }

  template <class A, class B>
    requires WithTiles<A, B> && Combine<Op, scalar_of<A>, scalar_of<B>>
  auto operator()(const A& a, const B& b, Span span = Span::here()) const {
    return Function<Op>{}(a, b, span);
  }

 private:
  template <class T>
  static constexpr T on_host(T a, T b, Span span) {
    constexpr ir::Kind kind = Operation(Op).kind;
    if (kind == ir::Kind::Min || kind == ir::Kind::Max) return kind == ir::Kind::Min ? std::min(a, b) : std::max(a, b);
    if (b == 0) throw BuildError(span, "division by zero");
    if (std::is_signed_v<T> && b == T(-1) && a == std::numeric_limits<T>::min()) {
      throw BuildError(span, "signed overflow: the smallest integer is divided by -1");
    }
    const T rest = a % b;
    const bool positive = (rest > 0) == (b > 0);
    if (kind == ir::Kind::FloorMod) return rest != 0 && !positive ? rest + b : rest;
    if (kind == ir::Kind::FloorDiv) return rest != 0 && !positive ? a / b - 1 : a / b;
    return rest != 0 && positive ? a / b + 1 : a / b;
  }
};

struct Absolute {
  template <Input X>
  auto operator()(const X& x, Span span = Span::here()) const {
    return typed<promoted(type_of<X>.dtype)>(build::absolute(argument(x, span), span));
  }

  template <TileLike X>
  auto operator()(const X& x, Span span = Span::here()) const {
    return on_tiles(span, *this, x);
  }
};

template <class T, class X>
concept reinterpret_needs_two_types_of_one_size_and_no_bool =
    (is_any(type_of<X>.dtype) || dtype_of<T>.bytes() == type_of<X>.dtype.bytes()) && !dtype_of<T>.is_bool() &&
    !type_of<X>.dtype.is_bool();

template <class A, class B>
concept the_two_values_need_a_tp_cast = !choice_type(type_of<A>, type_of<B>).is_void();

template <class... X>
inline constexpr DataType packed = pack_type(std::array{type_of<X>...});

}  // namespace detail

/// `min(a, b)` is the smaller value, and ignores a NaN. It also takes two host integers.
inline constexpr detail::IntegerFunction<ir::Kind::Min> min;
/// `max(a, b)` is the larger value, and ignores a NaN. It also takes two host integers.
inline constexpr detail::IntegerFunction<ir::Kind::Max> max;

/// `floordiv(a, b)` divides integers and rounds down, for operands of any sign. It also takes two host integers.
inline constexpr detail::IntegerFunction<ir::Kind::FloorDiv> floordiv;
/// `floormod(a, b)` is the remainder of `floordiv`, which has the sign of `b`. It also takes two host integers.
inline constexpr detail::IntegerFunction<ir::Kind::FloorMod> floormod;
/// `ceildiv(a, b)` divides integers and rounds up, for operands of any sign. It also takes two host integers.
inline constexpr detail::IntegerFunction<ir::Intrinsic::ceildiv> ceildiv;

/// The magnitude of a float or an integer.
inline constexpr detail::Absolute abs;

// clang-format off
#define TIRPP_FUNCTION(name) inline constexpr detail::Function<ir::Intrinsic::name> name;
/// \name Math functions
///@{

/// The function of this name in `<cmath>` or CUDA, for every float type, lane by lane.
TIRPP_FUNCTION(exp) TIRPP_FUNCTION(exp2) TIRPP_FUNCTION(expm1)
TIRPP_FUNCTION(log) TIRPP_FUNCTION(log2) TIRPP_FUNCTION(log10) TIRPP_FUNCTION(log1p)
TIRPP_FUNCTION(sqrt) TIRPP_FUNCTION(rsqrt) TIRPP_FUNCTION(erf) TIRPP_FUNCTION(pow) TIRPP_FUNCTION(hypot)
TIRPP_FUNCTION(sin) TIRPP_FUNCTION(cos) TIRPP_FUNCTION(tan)
TIRPP_FUNCTION(asin) TIRPP_FUNCTION(acos) TIRPP_FUNCTION(atan) TIRPP_FUNCTION(atan2)
TIRPP_FUNCTION(sinh) TIRPP_FUNCTION(cosh) TIRPP_FUNCTION(tanh)
TIRPP_FUNCTION(asinh) TIRPP_FUNCTION(acosh) TIRPP_FUNCTION(atanh)
TIRPP_FUNCTION(floor) TIRPP_FUNCTION(ceil) TIRPP_FUNCTION(trunc) TIRPP_FUNCTION(round) TIRPP_FUNCTION(nearbyint)
TIRPP_FUNCTION(fabs) TIRPP_FUNCTION(fmod) TIRPP_FUNCTION(copysign) TIRPP_FUNCTION(fma)
TIRPP_FUNCTION(isnan) TIRPP_FUNCTION(isinf) TIRPP_FUNCTION(isfinite)
///@}
/// The number of bits that are set in an integer.
TIRPP_FUNCTION(popcount)
/// The number of leading zero bits in an integer.
TIRPP_FUNCTION(clz)
#undef TIRPP_FUNCTION
    // clang-format on

    /// `value` as a `T`. A vector converts lane by lane, and a scalar fills the lanes of a `Vec`. Floats round to
    /// nearest; to an integer they truncate and saturate, and a NaN gives 0. Integers wrap.
    template <Element T, detail::Input X>
  requires detail::vectors_must_have_the_same_number_of_lanes<T, X>
auto cast(const X& value, Span span = Span::here()) {
  constexpr DataType to = dtype_of<T>.with_lanes(std::max<int>(detail::lanes_of<T>, detail::type_of<X>.dtype.lanes()));
  return detail::typed<to>(detail::build::cast(detail::argument(value, span), to, span));
}

/// The bits of `value` as a `T` of the same size.
template <Element T, detail::Input X>
  requires detail::reinterpret_needs_two_types_of_one_size_and_no_bool<T, X>
auto reinterpret(const X& value, Span span = Span::here()) {
  return detail::typed<dtype_of<T>>(detail::build::reinterpret(detail::argument(value, span), dtype_of<T>, span));
}

/// `a` where `condition` holds and `b` elsewhere, lane by lane. Both are evaluated.
template <detail::Input C, detail::Input A, detail::Input B>
  requires detail::must_be_bool_or_integer<C> && detail::vectors_must_have_the_same_number_of_lanes<C, A, B> &&
           detail::the_two_values_need_a_tp_cast<A, B>
auto select(const C& condition, const A& a, const B& b, Span span = Span::here()) {
  using detail::argument;
  using detail::type_of;
  constexpr DataType values = detail::choice_type(type_of<A>, type_of<B>);
  constexpr DataType dtype = detail::is_any(type_of<C>.dtype)
                                 ? dtype_of<Any>
                                 : values.with_lanes(std::max(values.lanes(), type_of<C>.dtype.lanes()));
  return detail::typed<dtype>(
      detail::build::select(argument(condition, span), argument(a, span), argument(b, span), span));
}

/// `cast` on each element of a tile.
template <detail::ScalarType T, detail::TileLike X>
auto cast(const X& tile, Span span = Span::here()) {
  return on_tiles(span, [](const detail::scalar_of<X>& x) { return cast<T>(x); }, tile);
}

/// `reinterpret` on each element of a tile.
template <detail::ScalarType T, detail::TileLike X>
  requires detail::reinterpret_needs_two_types_of_one_size_and_no_bool<T, detail::scalar_of<X>>
auto reinterpret(const X& tile, Span span = Span::here()) {
  return on_tiles(span, [](const detail::scalar_of<X>& x) { return reinterpret<T>(x); }, tile);
}

/// `select` on each element of tiles and scalars, which are broadcast.
template <class C, class A, class B>
  requires detail::WithTiles<C, A, B> && detail::must_be_bool_or_integer<detail::scalar_of<C>> &&
           detail::the_two_values_need_a_tp_cast<detail::scalar_of<A>, detail::scalar_of<B>>
auto select(const C& condition, const A& a, const B& b, Span span = Span::here()) {
  const auto each = [](const auto& holds, const auto& yes, const auto& no) { return select(holds, yes, no); };
  return on_tiles(span, each, condition, a, b);
}

/// The vector `first`, `first + 1` and so on. As a last index it moves `N` elements in one access, whose address must
/// be a multiple of its size, up to 16 bytes.
template <int N, detail::must_be_a_scalar_integer X>
  requires Element<Vec<int, N>>
auto lanes(const X& first, Span span = Span::here()) {
  return detail::typed<detail::promoted(detail::type_of<X>.dtype).with_lanes(N)>(
      detail::build::ramp(detail::argument(first, span), {.number = 1}, N, span));
}

/// The vector of these scalars and vectors, end to end.
template <detail::Input... X>
  requires(sizeof...(X) > 1 && !detail::packed<X...>.is_void())
auto pack(const X&... parts) {
  constexpr DataType dtype = detail::packed<X...>;
  Span span;
  (
      [&] {
        if constexpr (Value<X>) span = detail::Access::handle(parts).span;
      }(),
      ...);
  return detail::typed<dtype>(detail::build::concatenate(std::array{detail::argument(parts, span)...}, span));
}

}  // namespace tirpp
