// Layouts: where a tile's elements lie in shared memory, and which thread holds each in its registers.
#pragma once

#include <string>
#include <vector>

#include "tirpp/lang/value.hpp"
#include "tirpp/layout/modes.hpp"

namespace tirpp::tile {

/// A function from two coordinates to an offset. Each coordinate is split into its modes, with the first varying
/// fastest.
class Layout {
 public:
  /// Takes the modes of the row and of the column. Throws `BuildError` unless each size is positive.
  Layout(std::vector<Mode> first, std::vector<Mode> second, Span span = Span::here());

  /// The swizzled layout that TMA writes, and that `wgmma` and `ldmatrix` read with no bank conflict. It uses the 128-,
  /// 64- or 32-byte swizzle, whichever is the widest that divides a row. The tile is stored as column panels of that
  /// width. Within a panel, each row's 16-byte chunks are permuted, so that the same chunk of 8 rows covers all the
  /// banks.
  static Layout swizzled(int rows, int columns, DataType dtype, Span span = Span::here());

  /// How many values the first coordinate has.
  [[nodiscard]] int rows() const;
  /// How many values the second coordinate has.
  [[nodiscard]] int columns() const;
  /// The width of the swizzle in bytes, or zero if there is none.
  [[nodiscard]] int swizzle() const { return swizzle_; }
  /// The same modes, with no swizzle.
  [[nodiscard]] Layout without_swizzle() const { return {first_, second_}; }

  /// The same layout, with more modes that vary more slowly than its own.
  [[nodiscard]] Layout extended(const std::vector<Mode>& first, const std::vector<Mode>& second) const;

  /// The offset of an element, computed on the host.
  int operator()(int row, int column) const;
  /// The offset of an element, computed in a kernel.
  Expr<int> operator()(const Expr<int>& row, const Expr<int>& column) const;

 private:
  template <class Index>
  Index apply(const Index& row, const Index& column) const;
  friend std::string to_svg(const Layout& layout, Span span);

  std::vector<Mode> first_;
  std::vector<Mode> second_;
  int swizzle_ = 0;
  int chunk_ = 1;  // The elements in 16 bytes.
};

/// A thread-value layout: which element of a matrix each value in each thread's registers is.
struct Fragment {
  Layout row;     ///< Maps `(thread, value)` to the row.
  Layout column;  ///< Maps `(thread, value)` to the column.
};

/// An MMA atom: the shape of one tensor-core instruction, `c[m, n] += a[m, k] b[k, n]`, and its operands' fragments.
struct Mma {
  int m = 0;   ///< The rows of `a` and `c`.
  int n = 0;   ///< The columns of `b` and `c`.
  int k = 0;   ///< The length of the sums.
  Fragment a;  ///< The left operand.
  Fragment b;  ///< The right operand. It has no threads if it is in shared memory.
  Fragment c;  ///< The accumulator.

  /// `mma_sync` on any of its types, 32 bytes deep. Throws `BuildError` for another type.
  static Mma of_warp(DataType dtype, Span span = Span::here());
  /// `wgmma` on the same types, with `n` columns.
  static Mma of_warpgroup(DataType dtype, int n, Span span = Span::here());
};

namespace detail {
/// The matrix whose rows and columns are these axes of `layout`.
Fragment fragment_of(const Distribution& layout, int row, int column, Span span = {});
}  // namespace detail

/// A drawing with a cell for each element, which shows its number and is coloured by its banks.
/// Throws `BuildError` above 65,536 cells.
std::string to_svg(const Layout& layout, Span span = Span::here());
/// The same, where a cell shows its thread and its value, and is coloured by its thread.
std::string to_svg(const Fragment& fragment, Span span = Span::here());
/// The same for a tile of any rank. Its last axis runs across, and the others down. Of copies, the last is shown.
std::string to_svg(const Distribution& layout, Span span = Span::here());

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/layout.ipp"
#include "tirpp/detail/tile/svg.ipp"
#endif
