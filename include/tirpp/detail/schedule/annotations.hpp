// The annotations of loops that the default schedule and the passes give a meaning.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

/// On a vectorized loop: it moves single elements if a tensor is not aligned, and so the launch asks for no alignment.
inline constexpr std::string_view any_alignment_key = "any_alignment";
/// Why a vectorized loop has no vectors, and why a nest has no threads.
inline constexpr std::string_view stays_scalar_key = "stays_scalar";
inline constexpr std::string_view one_thread_key = "one_thread";

/// Null if the loop has none with that key.
inline ir::Expr annotation(const ir::For& loop, std::string_view key) {
  const auto found = ranges::find(loop.annotations, key, &ir::Annotation::key);
  return found != loop.annotations.end() ? found->value : nullptr;
}

inline void set_annotation(std::vector<ir::Annotation>& annotations, std::string_view key, const ir::Expr& value) {
  ranges::erase_if(annotations, [&](const ir::Annotation& each) { return each.key == key; });
  annotations.push_back({std::string(key), value});
}

}  // namespace tirpp::detail
