// Binary floating-point formats narrower than double, and exact conversion to and from them.
#pragma once

#include <bit>
#include <cstdint>

namespace tirpp::detail {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;  // e4m3 has none: it spends its top exponent on numbers, and all ones on NaN.
  bool saturates;     // Conversions clamp to the largest finite value, as the GPU's fp8 instructions do.

  [[nodiscard]] constexpr int bits() const { return 1 + exponent_bits + mantissa_bits; }
  [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] constexpr std::uint64_t sign_bit() const { return std::uint64_t{1} << (bits() - 1); }
  [[nodiscard]] constexpr std::uint64_t nan() const { return sign_bit() - 1; }
  [[nodiscard]] constexpr std::uint64_t infinity() const { return nan() >> mantissa_bits << mantissa_bits; }
  [[nodiscard]] constexpr std::uint64_t largest() const { return (has_infinity ? infinity() : nan()) - 1; }
};

inline constexpr FloatFormat f32_format{8, 23, true, false};
inline constexpr FloatFormat f16_format{5, 10, true, false};
inline constexpr FloatFormat bf16_format{8, 7, true, false};
inline constexpr FloatFormat e4m3_format{4, 3, false, true};
inline constexpr FloatFormat e5m2_format{5, 2, true, true};

inline constexpr std::uint64_t double_sign = std::uint64_t{1} << 63;
inline constexpr std::uint64_t double_infinity = std::uint64_t{0x7FF} << 52;

/// The exact value of `bits`. A NaN keeps its sign and payload.
constexpr double decode(FloatFormat format, std::uint64_t bits) {
  const std::uint64_t sign = (bits & format.sign_bit()) != 0 ? double_sign : 0;
  const std::uint64_t magnitude = bits & format.nan();
  const int widening = 52 - format.mantissa_bits;
  if (magnitude > format.largest()) return std::bit_cast<double>(sign | double_infinity | (magnitude << widening));
  const auto rebias = static_cast<std::uint64_t>(1023 - format.bias());
  if (magnitude >> format.mantissa_bits != 0) {
    return std::bit_cast<double>(sign | ((magnitude << widening) + (rebias << 52)));
  }
  const auto smallest = std::bit_cast<double>(sign | ((rebias + 1 - format.mantissa_bits) << 52));
  return static_cast<double>(magnitude) * smallest;
}

/// `value` rounded to nearest, ties to even. Every NaN becomes the GPU's canonical one.
constexpr std::uint64_t round_to(FloatFormat format, double value) {
  const auto wide = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = (wide & double_sign) != 0 ? format.sign_bit() : 0;
  const std::uint64_t magnitude = wide & ~double_sign;
  if (magnitude > double_infinity) return format.nan();
  const int exponent = static_cast<int>(magnitude >> 52) - 1023 + format.bias();
  const int dropped = 52 - format.mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 53) return sign;
  const std::uint64_t significand = (magnitude & ~double_infinity) | (std::uint64_t{1} << 52);
  const std::uint64_t half = std::uint64_t{1} << (dropped - 1);
  const std::uint64_t kept = (significand + half - 1 + ((significand >> dropped) & 1)) >> dropped;
  // The leading one of `kept` adds the last unit to the exponent, and a carry out of the mantissa one more.
  const std::uint64_t result =
      kept + (static_cast<std::uint64_t>(exponent < 1 ? 0 : exponent - 1) << format.mantissa_bits);
  if (result <= format.largest()) return sign | result;
  return sign | (format.saturates ? format.largest() : format.infinity());
}

/// The inverse of `decode`: as `round_to`, but an infinity or a NaN keeps its bits where the format has them.
constexpr std::uint64_t encode(FloatFormat format, double value) {
  const auto wide = std::bit_cast<std::uint64_t>(value);
  if ((wide & double_infinity) != double_infinity) return round_to(format, value);
  const std::uint64_t sign = (wide & double_sign) != 0 ? format.sign_bit() : 0;
  const std::uint64_t special = (wide >> (52 - format.mantissa_bits)) & format.nan();
  const bool lost_payload = (wide << 12) != 0 && special == format.infinity();
  return sign | (lost_payload || !format.has_infinity ? format.nan() : special);
}

}  // namespace tirpp::detail
