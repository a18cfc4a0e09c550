// Shared ownership of what is made seldom.
#pragma once

#include <memory>

namespace tirpp::detail {

/// `std::make_shared`, with one more allocation and a quarter of the functions to instantiate.
template <class T, class... Arguments>
std::shared_ptr<T> new_shared(Arguments&&... arguments) {
  return std::shared_ptr<T>(new T(static_cast<Arguments&&>(arguments)...));  // NOLINT(modernize-make-shared)
}

}  // namespace tirpp::detail
