// Pieces of CUDA C++: expressions with their precedence, literals and names.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/intrinsic.hpp"

namespace tirpp::detail::cuda {

/// How tightly an expression binds. The bitwise operators share a level, so that they always get parentheses.
enum class Level : std::uint8_t {
  conditional,
  logical_or,
  logical_and,
  bitwise,
  comparison,
  sum,
  product,
  prefix,
  postfix
};

struct Text {
  std::string code;
  Level level = Level::postfix;

  /// The code, as an operand that must bind at least as tightly as `context`.
  [[nodiscard]] std::string at(Level context) const { return level < context ? concat('(', code, ')') : code; }

  operator Piece() const { return code; }
  friend void append(std::string& out, const Text& text) { out += text.code; }
};

inline Text infix(const Text& a, std::string_view symbol, const Text& b, Level level) {
  const Level tighter = level == Level::bitwise ? Level::prefix : static_cast<Level>(static_cast<int>(level) + 1);
  const bool chains = level != Level::bitwise && level != Level::comparison;
  return {concat(a.at(chains ? level : tighter), ' ', symbol, ' ', b.at(tighter)), level};
}

inline Text conditional(const Text& condition, const Text& yes, const Text& no) {
  return {concat(condition.at(Level::logical_or), " ? ", yes.at(Level::logical_or), " : ", no), Level::conditional};
}

template <class... Arguments>
Text call(std::string_view function, const Arguments&... arguments) {
  std::string code = concat(function, '(');
  std::string_view separator;
  ((code += concat(separator, arguments), separator = ", "), ...);
  return {code + ')'};
}

inline Text c_cast(std::string_view type, const Text& value) {
  return {concat('(', type, ')', value.at(Level::prefix)), Level::prefix};
}

inline std::string hex(Bits bits) {
  std::string digits;
  for (; bits != 0 || digits.empty(); bits >>= 4) digits.insert(digits.begin(), "0123456789abcdef"[bits & 15]);
  return "0x" + digits;
}

/// A scalar type's name in the source.
inline std::string scalar_name(DataType dtype) {
  if (dtype.is_bool()) return "bool";
  if (dtype.code() == TypeCode::bfloat) return "bf16";
  if (dtype.is_float() && dtype.bits() == 8) return dtype.code() == TypeCode::float8_e4m3fn ? "f8e4m3" : "f8e5m2";
  if (dtype.is_float()) return dtype.bits() == 16 ? "f16" : dtype.bits() == 32 ? "float" : "double";
  if (dtype.bits() == 32) return dtype.is_signed() ? "int" : "unsigned";
  if (dtype.bits() == 8) return dtype.is_signed() ? "signed char" : "unsigned char";
  return concat(dtype.is_signed() ? "" : "unsigned ", dtype.bits() == 16 ? "short" : "long long");
}

/// A constant, bit for bit.
inline Text literal(Number value) {
  const DataType dtype = value.dtype;
  const std::string type = scalar_name(dtype);
  std::string digits = to_string(value);
  if (is_small_float(dtype)) return call(type + "::from_bits", hex(value.bits));
  if (dtype.is_float()) {
    // NVRTC folds a `__builtin_bit_cast` of a constant, and on the way quiets a signalling NaN.
    if (!std::isfinite(float_value(dtype, value.bits)))
      return call(dtype.bits() == 32 ? "__uint_as_float" : "__longlong_as_double", hex(value.bits));
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    return {dtype.bits() == 32 ? digits + 'f' : digits, Level::prefix};
  }
  if (dtype.is_bool()) return {digits};
  if (dtype.bits() < 32) return c_cast(type, {digits});
  const std::string suffix = concat(dtype.is_signed() ? "" : "u", dtype.bits() == 64 ? "ll" : "");
  if (dtype.is_unsigned()) return {(value.bits >> 20 != 0 ? hex(value.bits) : digits) + suffix};
  // The most negative value is not the negation of any literal.
  if (value.bits == ~Bits{0} << (dtype.bits() - 1)) return {concat(value.integer() + 1, suffix, " - 1"), Level::sum};
  return {digits + suffix, Level::prefix};
}

/// Whether an author's name would clash with C++, with CUDA, or with what the emitter writes.
inline bool is_reserved(std::string_view name) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class"
      " concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default"
      " delete do double dynamic_cast else enum explicit export extern false float for friend goto if import inline int"
      " long module mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
      " reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch"
      " template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
      " volatile wchar_t while xor xor_eq linux unix threadIdx blockIdx blockDim gridDim warpSize NAN EOF STD"
      " compl register min max fmin fmax fminf fmaxf f16 bf16 f8e4m3 f8e5m2 Vec tp ";
  for (std::size_t at = words.find(name); at != std::string_view::npos; at = words.find(name, at + 1)) {
    if (words[at - 1] == ' ' && words[at + name.size()] == ' ') return true;
  }
  const bool like_a_macro = name.size() > 3 && ranges::none_of(name, [](char letter) { return letter >= 'a'; }) &&
                            ranges::count_if(name, is_letter) > 1;
  return like_a_macro || name.starts_with("cuda") || name.starts_with("NV_") ||
         ranges::any_of(intrinsic_table, [&](const IntrinsicRow& row) {
           return is_float_math(row.id) && name.starts_with(row.name) &&
                  (name.size() == row.name.size() || name.substr(row.name.size()) == "f");
         });
}

}  // namespace tirpp::detail::cuda
