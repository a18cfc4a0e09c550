// Layouts: where a tile's elements lie in shared memory, and which thread holds each in its registers.
#pragma once

#include <string>
#include <vector>

#include "tirpp/lang/value.hpp"

namespace tirpp::tile {

/// One digit of a coordinate, which counts to `size`, and what a step of it adds.
struct Mode {
  int size = 1;
  int stride = 0;
};

/// A function from two coordinates to a number. Each coordinate is cut into the digits of its modes, the first fastest.
class Layout {
 public:
  /// Throws `BuildError` unless each size is positive.
  Layout(std::vector<Mode> first, std::vector<Mode> second, Span span = Span::here());

  /// The layout that TMA writes, and that `wgmma` and `ldmatrix` read with no bank conflict. The columns
  /// are cut into panels of 128, 64 or 32 bytes, the widest that divides a row. Within a panel, each row's chunks of 16
  /// bytes are shuffled, so that the same chunk of 8 rows covers all the banks.
  static Layout swizzled(int rows, int columns, DataType dtype, Span span = Span::here());

  /// How many values the first coordinate has, and the second.
  [[nodiscard]] int rows() const;
  [[nodiscard]] int columns() const;
  /// The bytes of a panel's row, or zero if nothing is shuffled.
  [[nodiscard]] int swizzle() const { return swizzle_; }
  /// The same digits, with nothing shuffled.
  [[nodiscard]] Layout without_swizzle() const { return {first_, second_}; }

  /// The same layout, with more digits above those that it has.
  [[nodiscard]] Layout extended(const std::vector<Mode>& first, const std::vector<Mode>& second) const;

  /// On the host, or in a kernel.
  int operator()(int row, int column) const;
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

/// A matrix in registers: the row and the column of each `(thread, value)`.
struct Fragment {
  Layout row;
  Layout column;
};

/// An instruction of the tensor cores, `c[m, n] += a[m, k] b[k, n]`, and where its operands are.
struct Mma {
  int m = 0;
  int n = 0;
  int k = 0;
  Fragment a;
  Fragment b;  ///< Of no threads, if it is in shared memory.
  Fragment c;

  /// `mma_sync` on f16, bf16 or float.
  static Mma of_warp(DataType dtype);
  /// `wgmma` on the same.
  static Mma of_warpgroup(DataType dtype, int n);
};

/// A drawing with a cell for each element, which shows its number and is coloured by its banks.
/// Throws `BuildError` above 65,536 cells.
std::string to_svg(const Layout& layout, Span span = Span::here());
/// The same, where a cell shows its thread and its value, and is coloured by its thread.
std::string to_svg(const Fragment& fragment, Span span = Span::here());

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/layout.ipp"
#include "tirpp/detail/tile/svg.ipp"
#endif
