// Where a tile's elements lie in shared memory.
#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/code.hpp"

namespace tirpp::detail::tiling {

/// A tile is a matrix whose columns are its last side. They are cut into panels of 128, 64 or 32 bytes, and the 16-byte
/// chunks of a panel's row are swizzled, as TMA, `wgmma` and `ldmatrix` want them. Other tiles are plain row-major.
struct SharedLayout {
  SharedLayout() = default;
  /// With a `row_shift`, the swizzle goes by every 2^row_shift-th row, for threads that each have so many rows.
  SharedLayout(std::vector<int> sides, DataType type, int row_shift)
      : shape(std::move(sides)), dtype(type), columns(shape.back()), panel(columns) {
    for (std::size_t d = 0; d + 1 < shape.size(); ++d) rows *= shape[d];
    const int row_bytes = columns * dtype.bytes();
    if (rows < 8 || row_bytes % 32 != 0) return;
    swizzle = widest_swizzle(row_bytes);
    panel = swizzle / dtype.bytes();
    shift = rows >= 8 << row_shift ? row_shift : 0;
    rows = round_up(rows, 8 << shift);
  }

  [[nodiscard]] int alignment() const { return swizzle > 0 ? 8 * swizzle : 128; }
  /// Of one stage.
  [[nodiscard]] int bytes() const { return round_up(rows * columns * dtype.bytes(), alignment()); }

  /// Before the swizzle, which TMA and `wgmma` apply themselves.
  [[nodiscard]] Term plain_offset(const std::vector<Term>& at) const {
    Term row = 0;
    for (std::size_t d = 0; d + 1 < shape.size(); ++d) row = row * shape[d] + at[d];
    if (panel == columns) return row * panel + at.back();
    return at.back() / panel * (rows * panel) + row * panel + at.back() % panel;
  }

  [[nodiscard]] Term swizzled(const Term& offset) const {
    return swizzle == 0 ? offset : Term(swizzled_offset(offset, 16 / dtype.bytes(), swizzle / 16, shift));
  }

  /// After how many elements the swizzle repeats.
  [[nodiscard]] int period() const { return swizzle == 0 ? 1 : 8 * panel << shift; }

  /// Whether a thread's part of the coordinates and a value's have no bit of a panel's pattern in common. Then each has
  /// its own offset, and an unrolled access adds a constant to one of a few addresses.
  [[nodiscard]] bool separates(const Distribution& layout) const {
    return swizzle == 0 || ranges::all_of(tile::product(layout.threads, layout.values), [&](const Mode& mode) {
             int stride = mode.stride;
             for (int d = mode.axis + 1; d + 1 < length(shape); ++d) stride *= shape[d];
             const bool is_column = mode.axis + 1 == length(shape);
             const bool is_inner = !is_column && mode.axis > 0 && !std::has_single_bit(unsigned(shape[mode.axis]));
             return stride % (is_column ? panel : 8 << shift) == 0 ||
                    (!is_inner && std::has_single_bit(unsigned(stride)));
           });
  }

  std::vector<int> shape;
  DataType dtype;
  int rows = 1;
  int columns = 1;
  int panel = 1;    ///< In elements.
  int swizzle = 0;  ///< In bytes.
  int shift = 0;
};

}  // namespace tirpp::detail::tiling
