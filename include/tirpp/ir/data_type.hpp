// The type of a value: DLPack's code, bits and lanes.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/support/elements.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp {

/// DLPack's `DLDataTypeCode`.
enum class TypeCode : std::uint8_t {
  signed_int = 0,
  unsigned_int = 1,
  floating = 2,
  handle = 3,
  bfloat = 4,
  boolean = 6,
  float8_e3m4 = 7,
  float8_e4m3 = 8,
  float8_e4m3b11fnuz = 9,
  float8_e4m3fn = 10,
  float8_e4m3fnuz = 11,
  float8_e5m2 = 12,
  float8_e5m2fnuz = 13,
  float8_e8m0fnu = 14,
  float6_e2m3fn = 15,
  float6_e3m2fn = 16,
  float4_e2m1fn = 17,
};

/// Laid out as `DLDataType`. The default value is `void`. Its functions throw `BuildError`.
struct DataType {
  TypeCode dl_code = TypeCode::handle;
  std::uint8_t dl_bits = 0;
  /// A scalable vector holds its factor here, negated.
  std::uint16_t dl_lanes = 0;

  /// The type of these parts.
  static constexpr DataType of(TypeCode code, int bits, int lanes = 1) {
    return DataType{code, 1, 1}.with_bits(bits).with_lanes(lanes);
  }
  /// The same for each common code.
  static constexpr DataType int_(int bits, int lanes = 1) { return of(TypeCode::signed_int, bits, lanes); }
  static constexpr DataType uint_(int bits, int lanes = 1) { return of(TypeCode::unsigned_int, bits, lanes); }
  static constexpr DataType float_(int bits, int lanes = 1) { return of(TypeCode::floating, bits, lanes); }
  static constexpr DataType bfloat(int bits = 16, int lanes = 1) { return of(TypeCode::bfloat, bits, lanes); }
  static constexpr DataType bool_(int lanes = 1) { return of(TypeCode::boolean, 8, lanes); }
  /// The type of no value.
  static constexpr DataType void_() { return {}; }
  /// An opaque pointer.
  static constexpr DataType handle() { return {TypeCode::handle, 64, 1}; }
  /// A vector of `factor * vscale` lanes, where only the hardware knows vscale. No GPU has one.
  static constexpr DataType scalable(DataType element, int factor) {
    if (factor < 2 || factor > max_count) refuse("a scalable vector's factor", factor);
    if (!element.is_scalar()) element.refuse("is not a scalar, so no vector is made of it");
    return {element.dl_code, element.dl_bits, static_cast<std::uint16_t>(-factor)};
  }
  /// The type that TVM spells so: "float32", "int8x4", "float32xvscalex4", "bool".
  static DataType parse(std::string_view text, Span span = Span::here());

  /// What kind of number each lane is.
  [[nodiscard]] constexpr TypeCode code() const { return dl_code; }
  /// Of one lane.
  [[nodiscard]] constexpr int bits() const { return dl_bits; }
  /// Throws for a scalable vector.
  [[nodiscard]] constexpr int lanes() const {
    if (is_scalable_vector()) refuse("has no fixed number of lanes, and so no size");
    return dl_lanes;
  }
  /// Throws for anything but a scalable vector.
  [[nodiscard]] constexpr int vscale_factor() const {
    if (!is_scalable_vector()) refuse("is not a scalable vector");
    return -static_cast<std::int16_t>(dl_lanes);
  }
  /// The storage of all lanes together. Lanes of less than a byte pack.
  [[nodiscard]] constexpr int bytes() const { return (bits() * lanes() + 7) / 8; }

  /// Tests of its form. Void is neither a scalar nor a vector.
  [[nodiscard]] constexpr bool is_void() const { return dl_bits == 0; }
  [[nodiscard]] constexpr bool is_scalar() const { return dl_lanes == 1; }
  [[nodiscard]] constexpr bool is_vector() const { return dl_lanes > 1; }
  [[nodiscard]] constexpr bool is_scalable_vector() const { return dl_lanes > max_count; }
  [[nodiscard]] constexpr bool is_fixed_vector() const { return is_vector() && !is_scalable_vector(); }

  /// Whether each lane is of this kind.
  [[nodiscard]] constexpr bool has_code(TypeCode wanted) const { return dl_code == wanted; }
  /// Whether each lane is an `element`.
  [[nodiscard]] constexpr bool has_element(DataType element) const { return scalar() == element; }
  /// Tests of its code, which hold for vectors too. A bool is no integer.
  [[nodiscard]] constexpr bool is_handle() const { return has_code(TypeCode::handle) && !is_void(); }
  [[nodiscard]] constexpr bool is_bool() const { return has_code(TypeCode::boolean); }
  [[nodiscard]] constexpr bool is_signed() const { return has_code(TypeCode::signed_int); }
  [[nodiscard]] constexpr bool is_unsigned() const { return has_code(TypeCode::unsigned_int); }
  [[nodiscard]] constexpr bool is_integer() const { return is_signed() || is_unsigned(); }
  [[nodiscard]] constexpr bool is_float() const { return !is_integer() && !is_bool() && !has_code(TypeCode::handle); }

  /// Copies that differ in one part. Void stays void.
  [[nodiscard]] constexpr DataType with_code(TypeCode other) const {
    return is_void() ? *this : DataType{other, dl_bits, dl_lanes};
  }
  /// The same with another number of bits in each lane.
  [[nodiscard]] constexpr DataType with_bits(int count) const {
    if (is_void()) return *this;
    if (count < 1 || count > 255) refuse("a type's bits", count);
    return {dl_code, static_cast<std::uint8_t>(count), dl_lanes};
  }
  /// The same with another number of lanes.
  [[nodiscard]] constexpr DataType with_lanes(int count) const {
    if (is_void()) return *this;
    if (count < 1 || count > max_count) refuse("a type's lanes", count);
    return {dl_code, dl_bits, static_cast<std::uint16_t>(count)};
  }
  /// The type of one lane.
  [[nodiscard]] constexpr DataType scalar() const { return with_lanes(1); }

  /// TVM's spelling, which `parse` reads back.
  [[nodiscard]] std::string name() const;

  friend constexpr bool operator==(DataType, DataType) = default;

 private:
  static constexpr int max_count = 32767;
  [[noreturn]] static void refuse(const char* what, int count);
  [[noreturn]] void refuse(const char* why) const;
};

namespace detail {

template <class T>
constexpr TypeCode code_of() {
  if (std::same_as<T, bool>) return TypeCode::boolean;
  if (std::integral<T>) return std::is_signed_v<T> ? TypeCode::signed_int : TypeCode::unsigned_int;
  if (std::same_as<T, bf16>) return TypeCode::bfloat;
  if (std::same_as<T, f8e4m3>) return TypeCode::float8_e4m3fn;
  return std::same_as<T, f8e5m2> ? TypeCode::float8_e5m2 : TypeCode::floating;
}

/// The only width that a code has, or zero if it has several.
constexpr int fixed_bits(TypeCode code) {
  if (code >= TypeCode::float6_e2m3fn) return code == TypeCode::float4_e2m1fn ? 4 : 6;
  return code >= TypeCode::boolean ? 8 : code == TypeCode::bfloat ? 16 : 0;
}

/// Whether `dtype` is that of an `Element`. Any other type can be built and printed, but not computed with.
constexpr bool is_runnable(DataType dtype) {
  using enum TypeCode;
  const int bits = dtype.bits();
  if (dtype.dl_lanes < 1 || dtype.dl_lanes > max_lanes) return false;
  if (dtype.is_integer() || dtype.has_code(floating))
    return bits == 16 || bits == 32 || bits == 64 || (bits == 8 && dtype.is_integer());
  const TypeCode code = dtype.code();
  return bits == fixed_bits(code) &&
         (code == boolean || code == bfloat || code == float8_e4m3fn || code == float8_e5m2);
}

constexpr bool is_small_float(DataType dtype) { return dtype.is_float() && dtype.bits() < 32; }

/// The format of a runnable float type narrower than double.
constexpr FloatFormat format_of(DataType dtype) {
  if (dtype.has_code(TypeCode::bfloat)) return bf16_format;
  if (dtype.has_code(TypeCode::float8_e4m3fn)) return e4m3_format;
  if (dtype.has_code(TypeCode::float8_e5m2)) return e5m2_format;
  return dtype.bits() == 16 ? f16_format : f32_format;
}

/// The alignment that one access to a value of this type needs: the GPU moves at most 16 bytes at once.
constexpr int access_alignment(DataType dtype) {
  const int bytes = dtype.bytes();
  return bytes % 16 == 0 ? 16 : bytes & -bytes;
}

}  // namespace detail

/// The `DataType` of an element type.
template <Element T>
inline constexpr DataType dtype_of{detail::code_of<detail::scalar_t<T>>(), sizeof(detail::scalar_t<T>) * 8,
                                   detail::lanes_of<T>};
template <>
inline constexpr DataType dtype_of<Any> = DataType::handle();
template <>
inline constexpr DataType dtype_of<const Any> = DataType::handle();

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/data_type.ipp"
#endif
