// The text of a `print`, which is the same on both back ends and in TVMScript.
#pragma once

#include <string>

#include "tirpp/ir/expr.hpp"

namespace tirpp::detail {

/// The type in which `printf` takes a number.
constexpr DataType printf_type(DataType dtype) {
  return dtype.is_float() ? dtype_of<double> : dtype.is_signed() ? DataType::int_(64) : DataType::uint_(64);
}

/// Its conversion there. A float gets enough significant digits to tell any two values of its type apart.
constexpr const char* printf_conversion(DataType dtype) {
  if (!dtype.is_float()) return dtype.is_signed() ? "%lld" : "%llu";
  return dtype.bits() == 64 ? "%.17g" : dtype.bits() == 32 ? "%.9g" : "%.5g";
}

/// The format that prints `text`.
inline std::string printf_text(const std::string& text) {
  std::string format;
  for (const char letter : text) format.append(letter == '%' ? 2 : 1, letter);
  return format;
}

/// The line that `call` prints, from `text(string)` of each text and `number(value, lane)` of each lane of each value.
template <class Text, class Lane>
std::string printed_line(const ir::Call& call, Text text, Lane number) {
  std::string line;
  for (const ir::Expr& part : call.args) {
    if (const auto* words = part.as<ir::StringImm>()) {
      // As in C, text ends at its first zero.
      line += text(words->value.substr(0, words->value.find('\0')));
    } else if (part && part->dtype.is_fixed_vector()) {
      for (int lane = 0; lane < part->dtype.lanes(); ++lane) line += concat(lane > 0 ? ", " : "[", number(part, lane));
      line += ']';
    } else {
      line += number(part, 0);
    }
  }
  return line + '\n';
}

}  // namespace tirpp::detail
