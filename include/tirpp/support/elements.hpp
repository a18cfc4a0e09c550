// The element types that C++ lacks: the small floats, and short vectors.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tirpp/detail/support/float_format.hpp"

namespace tirpp {
namespace detail {

/// A small float on the host: storage, with explicit conversions that round as the GPU does.
template <class Storage, const FloatFormat& Format>
class SmallFloat {
 public:
  constexpr SmallFloat() = default;
  constexpr explicit SmallFloat(double value) : bits_(static_cast<Storage>(round_to(Format, value))) {}
  constexpr explicit operator float() const { return static_cast<float>(decode(Format, bits_)); }
  constexpr explicit operator double() const { return decode(Format, bits_); }

  /// The value with this encoding.
  static constexpr SmallFloat from_bits(Storage bits) {
    SmallFloat value;
    value.bits_ = bits;
    return value;
  }
  /// Its encoding.
  [[nodiscard]] constexpr Storage bits() const { return bits_; }

  /// IEEE equality: zeros are equal, and a NaN equals nothing.
  friend constexpr bool operator==(SmallFloat a, SmallFloat b) {
    return static_cast<double>(a) == static_cast<double>(b);
  }

 private:
  Storage bits_ = 0;
};

}  // namespace detail

/// IEEE half precision. On the host it has no arithmetic, and converts only explicitly: `f16(0.5)`, `float(h)`,
/// `h.bits()` and `f16::from_bits(b)`. The other small floats work in the same way.
using f16 = detail::SmallFloat<std::uint16_t, detail::f16_format>;
/// bfloat16.
using bf16 = detail::SmallFloat<std::uint16_t, detail::bf16_format>;
/// The fp8 type with no infinity, up to 448. Conversions to it saturate.
using f8e4m3 = detail::SmallFloat<std::uint8_t, detail::e4m3_format>;
/// The fp8 type that reaches 57344. Conversions to it saturate.
using f8e5m2 = detail::SmallFloat<std::uint8_t, detail::e5m2_format>;

namespace detail {

// Each of these is one atom of a constraint. As disjunctions, they would cost clang minutes in ordering templates.
template <class T>
concept SmallFloatType = requires {
  requires std::same_as<T, f16> || std::same_as<T, bf16> || std::same_as<T, f8e4m3> || std::same_as<T, f8e5m2>;
};
template <class T>
concept FloatType = requires { requires std::same_as<T, float> || std::same_as<T, double> || SmallFloatType<T>; };
template <class T>
concept ScalarType = requires { requires(std::integral<T> && sizeof(T) <= 8) || FloatType<T>; };

inline constexpr int max_lanes = 64;

}  // namespace detail

/// `N` lanes of `T`, from 2 to 64.
template <detail::ScalarType T, int N>
  requires(N >= 2 && N <= detail::max_lanes)
struct Vec {
  std::array<T, N> lanes;  ///< The elements, on the host.

  /// One lane, on the host.
  constexpr T& operator[](std::size_t lane) { return lanes[lane]; }
  /// One lane, read-only.
  constexpr const T& operator[](std::size_t lane) const { return lanes[lane]; }
  friend constexpr bool operator==(const Vec&, const Vec&) = default;
};

namespace detail {

template <class T>
struct ElementTraits {
  using Scalar = T;
  static constexpr int lanes = 1;
};
template <class T, int N>
struct ElementTraits<Vec<T, N>> {
  using Scalar = T;
  static constexpr int lanes = N;
};

template <class T>
using scalar_t = typename ElementTraits<std::remove_cv_t<T>>::Scalar;
template <class T>
inline constexpr int lanes_of = ElementTraits<std::remove_cv_t<T>>::lanes;

template <class T, int N>
struct WithLanes {
  using Type = Vec<T, N>;
};
template <class T>
struct WithLanes<T, 1> {
  using Type = T;
};
/// `Vec<T, N>`, or `T` for one lane.
template <class T, int N>
using with_lanes_t = typename WithLanes<T, N>::Type;

}  // namespace detail

/// In place of an element type, one that is known only while tracing: `Expr<Any>`.
struct Any;

/// What a buffer or a value can hold, `const` or not: `bool`, an integer, a float, a `Vec` of them, or `Any`.
template <class T>
concept Element = detail::ScalarType<detail::scalar_t<T>> || std::same_as<std::remove_cv_t<T>, Any>;

}  // namespace tirpp
