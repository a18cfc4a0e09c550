// One scalar of any element type, as the folder, the simulator and the launch all hold it.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/data_type.hpp"

namespace tirpp::detail {

/// A scalar in 64 bits. An integer is sign- or zero-extended, a bool is 0 or 1, and a float is its own encoding.
using Bits = std::uint64_t;

/// Holds every value of every integer type.
__extension__ using Wide = __int128;

/// The low `width` bits, zero- or sign-extended.
constexpr Bits wrap_unsigned(Bits value, int width) { return value << (64 - width) >> (64 - width); }
constexpr Bits wrap_signed(Bits value, int width) {
  return static_cast<Bits>(static_cast<std::int64_t>(value << (64 - width)) >> (64 - width));
}

/// A value from the bytes that memory holds for it.
constexpr Bits from_memory(DataType dtype, Bits raw) {
  return dtype.is_signed() ? wrap_signed(raw, dtype.bits()) : wrap_unsigned(raw, dtype.bits());
}

constexpr double float_value(DataType dtype, Bits bits) {
  return dtype.bits() == 64 ? std::bit_cast<double>(bits) : decode(format_of(dtype), bits);
}
constexpr Bits float_bits(DataType dtype, double value) {
  return dtype.bits() == 64 ? std::bit_cast<Bits>(value) : encode(format_of(dtype), value);
}

struct Number {
  DataType dtype;
  Bits bits = 0;

  constexpr Number() = default;
  constexpr Number(DataType type, Bits encoding) : dtype(type), bits(encoding) {}

  template <ScalarType T>
  constexpr Number(T value) : dtype(dtype_of<T>) {
    if constexpr (std::integral<T>) {
      bits = static_cast<Bits>(+value);
    } else if constexpr (std::same_as<T, float>) {
      bits = std::bit_cast<std::uint32_t>(value);
    } else if constexpr (std::same_as<T, double>) {
      bits = std::bit_cast<Bits>(value);
    } else {
      bits = value.bits();
    }
  }

  /// An integer's value; a uint64 above 2^63 comes out negative.
  [[nodiscard]] constexpr std::int64_t integer() const { return static_cast<std::int64_t>(bits); }
};

/// `value` after a `Cast` to the scalar type `to`.
Bits convert(Number value, DataType to);

/// `value` as a `to`, if it fits: an integer must be held exactly, and a float may round but not overflow.
std::optional<Number> fit(Number value, DataType to);

/// The shortest decimal text that reads back as `value`.
std::string to_string(Number value);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/number.ipp"
#endif
