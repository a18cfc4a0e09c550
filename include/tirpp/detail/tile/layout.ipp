// The arithmetic of layouts, and the layouts of the tensor cores as the PTX manual draws them.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "tirpp/lang/operators.hpp"
#include "tirpp/tile/layout.hpp"

namespace tirpp::tile {

TIRPP_INLINE Layout::Layout(std::vector<Mode> first, std::vector<Mode> second, Span span)
    : first_(std::move(first)), second_(std::move(second)) {
  double cells = 1;
  double reach = 0;
  for (const auto* modes : {&first_, &second_}) {
    for (const auto [size, stride, axis] : *modes) {
      cells *= size;
      reach += (size - 1.0) * stride;
      if (size >= 1 && stride >= 0 && cells <= 1 << 30 && reach <= 1 << 30) continue;
      throw BuildError(span, tirpp::detail::concat(
                                 "a layout cannot have the mode {", size, ", ", stride,
                                 "}: sizes are positive, strides are not negative, and it has at most 2^30 cells"));
    }
  }
}

TIRPP_INLINE Layout Layout::swizzled(int rows, int columns, DataType dtype, Span span) {
  const int element = dtype.bytes();
  const std::int64_t bytes = std::int64_t{columns} * element;
  if (rows < 1 || rows % 8 != 0 || bytes < 1 || bytes % 32 != 0 || 16 % element != 0) {
    throw BuildError(
        span, tirpp::detail::concat("a swizzled layout has a multiple of 8 rows, each a multiple of 32 bytes, not ",
                                    rows, " of ", bytes));
  }
  const int swizzle = bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : 32;
  const int width = swizzle / element;
  Layout layout({{8, width}, {rows / 8, 8 * width}}, {{width, 1}}, span);
  layout = Layout(layout.first_, {{width, 1}, {columns / width, rows * width}}, span);
  layout.swizzle_ = swizzle;
  layout.chunk_ = 16 / element;
  return layout;
}

TIRPP_INLINE int Layout::rows() const { return size_of(first_); }
TIRPP_INLINE int Layout::columns() const { return size_of(second_); }

TIRPP_INLINE Layout Layout::extended(const std::vector<Mode>& first, const std::vector<Mode>& second) const {
  Layout more = *this;
  more.first_.insert(more.first_.end(), first.begin(), first.end());
  more.second_.insert(more.second_.end(), second.begin(), second.end());
  // The constructor checks the new modes.
  static_cast<void>(more.without_swizzle());
  return more;
}

/// A swizzle's pattern repeats, so whole patterns are added after it. There the compiler can fold them into addresses.
template <class Index>
Index Layout::apply(const Index& row, const Index& column) const {
  const int chunks = swizzle_ / 16;
  const int pattern = swizzle_ == 0 ? 1 : 8 * chunks * chunk_;
  Index within = 0;
  Index whole = 0;
  const auto add_digits = [&](const Index& coordinate, const std::vector<Mode>& modes) {
    int weight = 1;
    for (const Mode& mode : modes) {
      Index& sum = mode.stride % pattern == 0 ? whole : within;
      if (mode.stride != 0 && mode.size > 1) {
        sum = sum + (&mode == &modes.back() ? coordinate / weight : coordinate / weight % mode.size) * mode.stride;
      }
      weight *= mode.size;
    }
  };
  add_digits(row, first_);
  add_digits(column, second_);
  return swizzle_ == 0 ? whole : whole + (within ^ (within / (8 * chunk_) * chunk_));
}

TIRPP_INLINE int Layout::operator()(int row, int column) const { return apply(row, column); }
TIRPP_INLINE Expr<int> Layout::operator()(const Expr<int>& row, const Expr<int>& column) const {
  return apply(row, column);
}

/// Four neighbouring lanes share a row of `a` and `c`, and a column of `b`. Each has a word of it, and then the next.
TIRPP_INLINE Mma Mma::of_warp(DataType dtype) {
  const int word = 4 / dtype.bytes();
  const std::vector<Mode> by_quad{{4, 0}, {8, 1}};
  const auto in_quad = [](int elements) { return std::vector<Mode>{{4, elements}, {8, 0}}; };
  return {16,
          8,
          8 * word,
          {{by_quad, {{word, 0}, {2, 8}, {2, 0}}}, {in_quad(word), {{word, 1}, {2, 0}, {2, 4 * word}}}},
          {{in_quad(word), {{word, 1}, {2, 4 * word}}}, {by_quad, {{word, 0}, {2, 0}}}},
          {{by_quad, {{2, 0}, {2, 8}}}, {in_quad(2), {{2, 1}, {2, 0}}}}};
}

/// Four warps, one below the other.
TIRPP_INLINE Mma Mma::of_warpgroup(DataType dtype, int n) {
  const Mma one = of_warp(dtype);
  const Layout nobody({}, {});
  return {64,
          n,
          one.k,
          {one.a.row.extended({{4, 16}}, {}), one.a.column.extended({{4, 0}}, {})},
          {nobody, nobody},
          {one.c.row.extended({{4, 16}}, {{n / 8, 0}}), one.c.column.extended({{4, 0}}, {{n / 8, 8}})}};
}

}  // namespace tirpp::tile
