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
  signed_int = 0,          ///< A two's complement integer.
  unsigned_int = 1,        ///< An unsigned integer.
  floating = 2,            ///< An IEEE 754 float.
  handle = 3,              ///< An opaque pointer, or `void` if it has no bits.
  bfloat = 4,              ///< bfloat16.
  boolean = 6,             ///< A bool, stored in 8 bits.
  float8_e3m4 = 7,         ///< fp8 with 3 exponent bits. It only builds and prints.
  float8_e4m3 = 8,         ///< fp8 with 4 exponent bits and infinities. It only builds and prints.
  float8_e4m3b11fnuz = 9,  ///< e4m3 with a bias of 11. It only builds and prints.
  float8_e4m3fn = 10,      ///< `tp::f8e4m3`, which has no infinity.
  float8_e4m3fnuz = 11,    ///< e4m3 with no infinity and one zero. It only builds and prints.
  float8_e5m2 = 12,        ///< `tp::f8e5m2`.
  float8_e5m2fnuz = 13,    ///< e5m2 with no infinity and one zero. It only builds and prints.
  float8_e8m0fnu = 14,     ///< An unsigned power of two. It only builds and prints.
  float6_e2m3fn = 15,      ///< fp6 with 2 exponent bits. It only builds and prints.
  float6_e3m2fn = 16,      ///< fp6 with 3 exponent bits. It only builds and prints.
  float4_e2m1fn = 17,      ///< fp4. It only builds and prints.
};

/// The type of a value, laid out as `DLDataType`. The default is `void`. Its functions throw `BuildError`.
struct DataType {
  TypeCode dl_code = TypeCode::handle;  ///< The kind of number in each lane.
  std::uint8_t dl_bits = 0;             ///< The width of one lane.
  /// The number of lanes. A scalable vector holds its factor here, negated.
  std::uint16_t dl_lanes = 0;

  /// The type of these parts.
  static constexpr DataType of(TypeCode code, int bits, int lanes = 1) {
    return DataType{code, 1, 1}.with_bits(bits).with_lanes(lanes);
  }
  /// A signed integer type.
  static constexpr DataType int_(int bits, int lanes = 1) { return of(TypeCode::signed_int, bits, lanes); }
  /// An unsigned integer type.
  static constexpr DataType uint_(int bits, int lanes = 1) { return of(TypeCode::unsigned_int, bits, lanes); }
  /// An IEEE float type.
  static constexpr DataType float_(int bits, int lanes = 1) { return of(TypeCode::floating, bits, lanes); }
  /// A bfloat type.
  static constexpr DataType bfloat(int bits = 16, int lanes = 1) { return of(TypeCode::bfloat, bits, lanes); }
  /// A bool, or a vector of bools.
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
  /// The width of one lane.
  [[nodiscard]] constexpr int bits() const { return dl_bits; }
  /// The number of lanes. Throws for a scalable vector.
  [[nodiscard]] constexpr int lanes() const {
    if (is_scalable_vector()) refuse("has no fixed number of lanes, and so no size");
    return dl_lanes;
  }
  /// The factor of a scalable vector. Throws for any other type.
  [[nodiscard]] constexpr int vscale_factor() const {
    if (!is_scalable_vector()) refuse("is not a scalable vector");
    return -static_cast<std::int16_t>(dl_lanes);
  }
  /// The storage of all lanes together. Lanes of less than a byte pack.
  [[nodiscard]] constexpr int bytes() const { return (bits() * lanes() + 7) / 8; }

  /// Whether it is `void`, which is neither a scalar nor a vector.
  [[nodiscard]] constexpr bool is_void() const { return dl_bits == 0; }
  /// Whether it has one lane.
  [[nodiscard]] constexpr bool is_scalar() const { return dl_lanes == 1; }
  /// Whether it has several lanes, fixed or scalable.
  [[nodiscard]] constexpr bool is_vector() const { return dl_lanes > 1; }
  /// Whether only the hardware knows its number of lanes.
  [[nodiscard]] constexpr bool is_scalable_vector() const { return dl_lanes > max_count; }
  /// Whether it is a vector with a known number of lanes.
  [[nodiscard]] constexpr bool is_fixed_vector() const { return is_vector() && !is_scalable_vector(); }

  /// Whether each lane is of this kind.
  [[nodiscard]] constexpr bool has_code(TypeCode wanted) const { return dl_code == wanted; }
  /// Whether each lane is an `element`.
  [[nodiscard]] constexpr bool has_element(DataType element) const { return scalar() == element; }
  /// Whether each lane is an opaque pointer.
  [[nodiscard]] constexpr bool is_handle() const { return has_code(TypeCode::handle) && !is_void(); }
  /// Whether each lane is a bool.
  [[nodiscard]] constexpr bool is_bool() const { return has_code(TypeCode::boolean); }
  /// Whether each lane is a signed integer.
  [[nodiscard]] constexpr bool is_signed() const { return has_code(TypeCode::signed_int); }
  /// Whether each lane is an unsigned integer.
  [[nodiscard]] constexpr bool is_unsigned() const { return has_code(TypeCode::unsigned_int); }
  /// Whether each lane is an integer. A bool is not one.
  [[nodiscard]] constexpr bool is_integer() const { return is_signed() || is_unsigned(); }
  /// Whether each lane is a float, of any format.
  [[nodiscard]] constexpr bool is_float() const { return !is_integer() && !is_bool() && !has_code(TypeCode::handle); }

  /// A copy with another code. `void` stays `void`.
  [[nodiscard]] constexpr DataType with_code(TypeCode other) const {
    return is_void() ? *this : DataType{other, dl_bits, dl_lanes};
  }
  /// A copy with another number of bits in each lane.
  [[nodiscard]] constexpr DataType with_bits(int count) const {
    if (is_void()) return *this;
    if (count < 1 || count > 255) refuse("a type's bits", count);
    return {dl_code, static_cast<std::uint8_t>(count), dl_lanes};
  }
  /// A copy with another number of lanes.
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
/// `Any` has no type until it is traced, and a handle stands in for one.
template <>
inline constexpr DataType dtype_of<Any> = DataType::handle();
/// The same as for `Any`.
template <>
inline constexpr DataType dtype_of<const Any> = DataType::handle();

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/data_type.ipp"
#endif
