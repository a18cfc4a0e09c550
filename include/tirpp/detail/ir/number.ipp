// Conversions between scalars.
#pragma once

#include <array>
#include <charconv>
#include <cmath>

#include "tirpp/detail/ir/number.hpp"

namespace tirpp::detail {

/// An integer as a double, rounded to odd, so that rounding it again to a narrower float rounds only once.
inline double integer_to_odd(Number value) {
  const bool negative = value.dtype.is_signed() && value.integer() < 0;
  Bits magnitude = negative ? 0 - value.bits : value.bits;
  if (const int excess = 11 - std::countl_zero(magnitude); excess > 0) {
    const Bits unit = Bits{1} << excess;
    if (magnitude % unit != 0) magnitude = (magnitude - magnitude % unit) | unit;
  }
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

inline Bits saturate(double value, DataType to) {
  if (std::isnan(value)) return 0;
  const int digits = to.is_signed() ? to.bits() - 1 : to.bits();
  const Bits largest = ~Bits{0} >> (64 - digits);
  const double limit = std::ldexp(1.0, digits);
  if (value >= limit) return largest;
  if (!to.is_signed()) return value <= 0 ? 0 : static_cast<Bits>(value);
  return value <= -limit ? ~largest : static_cast<Bits>(static_cast<std::int64_t>(value));
}

TIRPP_INLINE Bits convert(Number value, DataType to) {
  if (value.dtype == to) return value.bits;
  if (value.dtype.is_float()) {
    const double real = float_value(value.dtype, value.bits);
    if (to.is_bool()) return real != 0 ? 1 : 0;
    if (to.is_integer()) return saturate(real, to);
    return to.bits() == 64 ? std::bit_cast<Bits>(real) : round_to(format_of(to), real);
  }
  if (to.is_bool()) return value.bits != 0 ? 1 : 0;
  if (to.is_integer()) return from_memory(to, value.bits);
  if (to.bits() < 64) return round_to(format_of(to), integer_to_odd(value));
  return std::bit_cast<Bits>(value.dtype.is_signed() ? static_cast<double>(value.integer())
                                                     : static_cast<double>(value.bits));
}

inline bool float_fits(double real, DataType to) {
  if (to.bits() == 64 || std::isnan(real)) return true;
  FloatFormat format = format_of(to);
  if (std::isinf(real)) return format.has_infinity;
  // With one more exponent bit nothing near the limit overflows or saturates, so the rounded value can be compared.
  const double largest = decode(format, format.largest());
  ++format.exponent_bits;
  return std::fabs(decode(format, round_to(format, real))) <= largest;
}

TIRPP_INLINE std::optional<Number> fit(Number value, DataType to) {
  if (value.dtype == to) return value;
  const bool from_float = value.dtype.is_float();
  const double real = from_float ? float_value(value.dtype, value.bits) : integer_to_odd(value);
  const Number result(to, from_float && to.is_float() ? float_bits(to, real) : convert(value, to));
  bool fits = false;
  if (to.is_float()) {
    fits = float_fits(real, to);
  } else if (from_float) {
    fits = integer_to_odd(result) == real;
  } else {
    fits = result.bits == value.bits && (integer_to_odd(result) < 0) == (real < 0);
  }
  return fits ? std::optional(result) : std::nullopt;
}

TIRPP_INLINE std::string to_string(Number value) {
  if (value.dtype.is_bool()) return value.bits != 0 ? "true" : "false";
  if (value.dtype.is_integer()) return value.dtype.is_signed() ? concat(value.integer()) : concat(value.bits);
  std::array<char, 32> text{};
  const double real = float_value(value.dtype, value.bits);
  char* const last = text.data() + text.size();
  const auto written = value.dtype.bits() == 64 ? std::to_chars(text.data(), last, real)
                                                : std::to_chars(text.data(), last, static_cast<float>(real));
  return {text.data(), written.ptr};
}

}  // namespace tirpp::detail
