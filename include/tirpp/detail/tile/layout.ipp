// The layouts of matrices, on the arithmetic and the atoms that the tile compiler uses too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "tirpp/detail/layout/addresses.hpp"
#include "tirpp/detail/layout/atoms.hpp"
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
  const int swizzle = tirpp::detail::widest_swizzle(bytes);
  if (rows < 1 || rows % 8 != 0 || bytes < 1 || swizzle == 0 || 16 % element != 0) {
    throw BuildError(
        span, tirpp::detail::concat("a swizzled layout has a multiple of 8 rows, each a multiple of 32 bytes, not ",
                                    rows, " of ", bytes));
  }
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
  more.first_ = product(first_, first);
  more.second_ = product(second_, second);
  // The constructor checks the new modes.
  static_cast<void>(more.without_swizzle());
  return more;
}

/// A swizzle's pattern repeats, so whole patterns are added after it. There the compiler can fold them into addresses.
template <class Index>
Index Layout::apply(const Index& row, const Index& column) const {
  const int pattern = swizzle_ == 0 ? 1 : swizzle_ / 2 * chunk_;
  const auto part = [&](bool is_whole) {
    const auto add = [&](const Index& sum, Modes modes, const Index& index) {
      for (Mode& mode : modes) mode.axis = (mode.stride % pattern == 0) == is_whole ? 0 : 1;
      return tirpp::detail::coordinate_in(modes, index, 0, sum);
    };
    return add(add(0, first_, row), second_, column);
  };
  const Index whole = part(true);
  return swizzle_ == 0 ? whole : whole + tirpp::detail::swizzled_offset(part(false), chunk_);
}

TIRPP_INLINE int Layout::operator()(int row, int column) const { return apply(row, column); }
TIRPP_INLINE Expr<int> Layout::operator()(const Expr<int>& row, const Expr<int>& column) const {
  return apply(row, column);
}

TIRPP_INLINE Fragment detail::fragment_of(const Distribution& layout, int row, int column, Span span) {
  const auto along = [&](int axis) {
    const auto only = [&](Modes modes) {
      for (Mode& mode : modes) mode = {mode.size, mode.axis == axis ? mode.stride : 0};
      return modes;
    };
    return Layout(only(layout.threads), only(layout.values), span);
  };
  return {along(row), along(column)};
}

TIRPP_INLINE Mma Mma::of_warp(DataType dtype, Span span) {
  const tirpp::detail::MmaRow row = tirpp::detail::find_mma(dtype, 256 / std::max(dtype.bits(), 1));
  if (row.k == 0) throw BuildError(span, "the tensor cores do not multiply " + dtype.name());
  const auto [a, b, c] = tirpp::detail::atom_of(row, 0, 1, 2);
  return {
      row.m, row.n, row.k, detail::fragment_of(a, 0, 2), detail::fragment_of(b, 2, 1), detail::fragment_of(c, 0, 1)};
}

/// Four warps, one below the other.
TIRPP_INLINE Mma Mma::of_warpgroup(DataType dtype, int n, Span span) {
  const Mma one = of_warp(dtype, span);
  const Modes down{{4, one.m}};
  const Modes same{{4, 0}};
  const Layout nobody({}, {});
  return {4 * one.m,
          n,
          one.k,
          {one.a.row.extended(down, {}), one.a.column.extended(same, {})},
          {nobody, nobody},
          {one.c.row.extended(down, {{n / one.n, 0}}), one.c.column.extended(same, {{n / one.n, one.n}})}};
}

}  // namespace tirpp::tile
