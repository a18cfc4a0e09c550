// The environment variables that steer the library.
#pragma once

#include <cstdlib>
#include <string_view>

namespace tirpp::detail {

/// Empty if it is not set.
inline std::string_view setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace tirpp::detail
