// Checks that say what differs, for any test framework or none: each result converts to `bool`, and prints with `<<`.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <ranges>
#include <span>
#include <string>

#include "tirpp/ir/equal.hpp"
#include "tirpp/runtime/closeness.hpp"
#include "tirpp/runtime/tensor.hpp"

namespace tirpp {

namespace detail {

template <std::ranges::input_range R>
  requires ScalarType<std::ranges::range_value_t<R>>
Elements elements_of(const R& range) {
  using T = std::ranges::range_value_t<R>;
  Elements all{dtype_of<T>, {}};
  for (const T value : range) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    all.bytes.insert(all.bytes.end(), bytes.begin(), bytes.end());
  }
  all.shape = {static_cast<std::int64_t>(all.size())};
  return all;
}

template <class T>
Elements elements_of(const Tensor<T>& tensor) {
  return Elements::of(array_of(tensor));
}

inline std::ostream& operator<<(std::ostream& out, const Verdict& verdict) { return out << verdict.text; }

}  // namespace detail

/// Whether two expressions, statements, functions or kernels are structurally equal. If not, it prints where they part.
inline detail::Verdict same_structure(const ir::Tree& actual, const ir::Tree& expected) {
  const std::optional<std::string> difference = structural_diff(actual, expected);
  return {!difference, difference.value_or("the two have the same structure")};
}

/// Whether two tensors or ranges, of any scalar types, are close element by element. If not, it prints the worst one.
/// A NaN is close to nothing, and an infinity only to itself.
template <class Actual, class Expected>
detail::Verdict all_close(const Actual& actual, const Expected& expected, Tolerance tolerance = {}) {
  return detail::closeness(detail::elements_of(actual), detail::elements_of(expected), tolerance);
}

}  // namespace tirpp
