// A place in the author's C++ source.
#pragma once

namespace tirpp {

/// A file and a line. The default value is "unknown".
struct Span {
  const char* file = nullptr;  ///< The file's path as the compiler spells it, or null.
  int line = 0;                ///< The line's number, counted from 1.

  /// As a default argument, the place of the call.
  static constexpr Span here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

  /// Whether it names a place.
  [[nodiscard]] constexpr bool known() const { return file != nullptr; }
};

}  // namespace tirpp
