// Reading and setting the annotations of loops and blocks.
#pragma once

#include <vector>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

/// Null if the loop has none with that key.
inline ir::Expr annotation(const ir::For& loop, ir::AttrKey key) {
  const auto found = ranges::find(loop.annotations, key, &ir::Annotation::key);
  return found != loop.annotations.end() ? found->value : nullptr;
}

inline void set_annotation(std::vector<ir::Annotation>& annotations, const ir::Keyword<ir::AttrKey>& key,
                           const ir::Expr& value) {
  ranges::erase_if(annotations, [&](const ir::Annotation& each) { return each.key == key; });
  annotations.push_back({key, value});
}

}  // namespace tirpp::detail
