// What an identifier is.
#pragma once

#include <string>
#include <string_view>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::detail {

constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool is_identifier(std::string_view text) {
  for (const char c : text) {
    if (!is_letter(c) && !is_digit(c) && c != '_') return false;
  }
  return !text.empty() && !is_digit(text.front());
}

/// At most 64 ASCII letters, digits and single inner underscores, starting with a letter.
inline std::string sanitize(std::string_view text) {
  std::string name;
  for (const char c : text.substr(0, 63)) {
    if (is_letter(c) || is_digit(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || is_digit(name.front()) ? 'v' + name : name;
}

}  // namespace tirpp::detail
