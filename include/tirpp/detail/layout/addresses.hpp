// A layout's arithmetic on any kind of index: an `int` of the host, a traced value, or a term of the IR.
#pragma once

#include <cstdint>

#include "tirpp/layout/modes.hpp"

namespace tirpp::detail {

/// `sum` plus the coordinate on `axis` that `layout` gives `index`. Its last mode takes all that is left of the index.
template <class Index>
Index coordinate_in(const tile::Modes& layout, const Index& index, int axis, Index sum = 0) {
  int weight = 1;
  for (const tile::Mode& mode : layout) {
    if (mode.axis == axis && mode.stride != 0 && mode.size > 1)
      sum = sum + (&mode == &layout.back() ? index / weight : index / weight % mode.size) * mode.stride;
    weight *= mode.size;
  }
  return sum;
}

/// The widest swizzle of TMA and `wgmma`, in bytes, whose panels divide a row. Zero if none does.
constexpr int widest_swizzle(std::int64_t row_bytes) {
  return row_bytes % 128 == 0 ? 128 : row_bytes % 64 == 0 ? 64 : row_bytes % 32 == 0 ? 32 : 0;
}

/// Where the element at `offset` goes. The index of its 16-byte chunk, of `chunk` elements, is XORed with that of its
/// 128 bytes, or of its 2^shift times as many. That repeats after `period` of those, or with zero is known to be less.
template <class Index>
Index swizzled_offset(const Index& offset, int chunk, int period = 0, int shift = 0) {
  const Index line = offset / (8 * chunk << shift);
  return offset ^ ((period == 0 ? line : line % period) * chunk);
}

}  // namespace tirpp::detail
