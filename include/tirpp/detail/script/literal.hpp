// Python's words, strings and numbers, for the TVMScript printer.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/ir/type.hpp"

namespace tirpp::detail {

/// Python's keywords, and the names that a script relies on.
inline bool is_script_word(std::string_view name) {
  constexpr std::string_view words =
      " False None T True and as assert async await break class continue def del elif else except finally for from"
      " global if import in is lambda nonlocal not or pass raise range return try while with yield ";
  return words.find(concat(' ', name, ' ')) != std::string_view::npos;
}

/// The other names that TVM's parser starts with. A definition may hide one, but a quoted extent would mean it.
inline bool is_script_global(std::string_view name) {
  constexpr std::string_view words = " Axis I R Tx TypeVar ir relax tir tirx tvm ";
  return words.find(concat(' ', name, ' ')) != std::string_view::npos;
}

/// The length of the UTF-8 sequence of several bytes that starts `text`, or zero if none does.
inline std::size_t multibyte_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;
  const std::size_t length = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  unsigned point = byte(0) & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if (byte(i) >> 6 != 2) return 0;
    point = point << 6 | (byte(i) & 0x3F);
  }
  const bool overlong = length > 2 && point < (length == 3 ? 0x800U : 0x10000U);
  return overlong || (point >= 0xD800 && point < 0xE000) || point > 0x10FFFF ? 0 : length;
}

/// `text` as a string on one line. Python reads source as UTF-8, so any other byte is escaped.
inline std::string python_string(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out = "\"";
  while (!text.empty()) {
    const std::size_t length = multibyte_length(text);
    const auto byte = static_cast<unsigned char>(text.front());
    if (byte == '"' || byte == '\\') out += '\\';
    if (length > 0) {
      out += text.substr(0, length);
    } else if (byte >= ' ' && byte <= '~') {
      out += text.front();
    } else {
      out += byte == '\n' ? "\\n" : concat("\\x", hex[byte >> 4], hex[byte & 15]);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out + '"';
}

/// A float as the argument of `T.float32` and its kin.
inline std::string python_float(Number value) {
  const double real = float_value(value.dtype, value.bits);
  if (std::isnan(real)) return "\"nan\"";
  if (std::isinf(real)) return real < 0 ? "\"-inf\"" : "\"inf\"";
  std::string text = to_string(value);
  // Python reads a double. Past six digits, a float's shortest text may then round twice, or lie beyond its range.
  const std::string_view mantissa = std::string_view(text).substr(0, text.find('e'));
  const std::string_view digits = mantissa.substr(std::min(mantissa.find_first_not_of("-0."), mantissa.size()));
  if (std::count_if(digits.begin(), digits.end(), is_digit) > 6) text = to_string(real);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

/// Whether TVM surely has a `T.<dtype>`. It has one for only some vectors, and for no integer of an odd width.
inline bool has_script_name(DataType dtype) {
  if (dtype.is_vector()) return false;
  if (!dtype.is_integer() && !dtype.has_code(TypeCode::floating)) return true;
  return std::has_single_bit(dtype.dl_bits) && dtype.bits() >= (dtype.is_integer() ? 8 : 16) && dtype.bits() <= 64;
}

/// The annotation of something called `name`. Where `type` is missing, or TVM cannot spell it, `dtype` stands in.
inline std::string script_type(const ir::Type& type, DataType dtype, std::string_view name) {
  if (type.form == ir::Type::Form::pointer && type.parts.size() == 1) {
    const DataType element = type.parts[0].dtype;
    if (element.is_void() && type.scope == ir::StorageScope::global) return "T.handle";
    return concat("T.handle(", python_string(element.name()), ", ", python_string(type.scope), ')');
  }
  return has_script_name(dtype) ? "T." + dtype.name()
                                : concat("T.Var(", python_string(name), ", ", python_string(dtype.name()), ')');
}

/// A scalar constant. Only an int32 goes bare, since that is the type TVM gives to Python's integers.
inline std::string script_constant(Number value) {
  const DataType dtype = value.dtype;
  if (dtype == dtype_of<int>) return to_string(value);
  if (dtype.is_bool()) return value.bits != 0 ? "T.bool(True)" : "T.bool(False)";
  if (dtype.is_float()) {
    // `T.float64` takes nothing finite above the range of float32.
    const double size = std::fabs(float_value(dtype, value.bits));
    const bool huge = std::isfinite(size) && size > std::numeric_limits<float>::max();
    return concat(huge ? "T.FloatImm(\"float64\", " : concat("T.", dtype.name(), '('), python_float(value), ')');
  }
  // `T.uint64` takes nothing above the range of int64.
  if (!has_script_name(dtype) || (dtype.is_unsigned() && value.integer() < 0)) {
    return concat("T.IntImm(\"", dtype.name(), "\", ", dtype.is_signed() ? concat(value.integer()) : concat(value.bits),
                  ')');
  }
  return concat("T.", dtype.name(), '(', value.integer(), ')');
}

}  // namespace tirpp::detail
