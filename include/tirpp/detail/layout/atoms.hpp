// The layouts of the instructions that multiply and move tiles, as the PTX manual draws them.
#pragma once

#include <array>

#include "tirpp/detail/ir/mma_table.hpp"
#include "tirpp/layout/modes.hpp"

namespace tirpp::detail {

/// Who holds what of `c[m, n] += a[m, k] b[k, n]`, in one warp.
struct MmaAtom {
  tile::Distribution a;
  tile::Distribution b;
  tile::Distribution c;
};

/// Four neighbouring lanes share a row of `a` and `c`, and a column of `b`. Each has a word of it, and then the next.
/// `m`, `n` and `k` are the axes that those sides are to have.
inline MmaAtom atom_of(const MmaRow& row, int m, int n, int k) {
  const int word = 4 / row.operand.bytes();
  const tile::Mode words{row.k / (4 * word), 4 * word, k};
  const tile::Mode halves{row.m / 8, 8, m};
  return {{{{4, word, k}, {8, 1, m}}, {{word, 1, k}, halves, words}},
          {{{4, word, k}, {8, 1, n}}, {{word, 1, k}, words}},
          {{{4, 2, n}, {8, 1, m}}, {{2, 1, n}, halves}}};
}

/// An instruction that moves matrices of 8 rows of 16 bytes between shared memory and a warp's registers.
struct MatrixCopy {
  ir::Intrinsic op{};
  Feature feature{};
  bool transposes = false;

  /// Who gets what of one matrix, if its rows lie along `row` and are contiguous along `column`.
  [[nodiscard]] tile::Distribution layout(DataType dtype, int row, int column) const {
    const int word = 4 / dtype.bytes();
    const int packed = transposes ? row : column;
    return {{{4, word, packed}, {8, 1, transposes ? column : row}}, {{word, 1, packed}}};
  }
  [[nodiscard]] bool takes(DataType dtype) const {
    return transposes ? dtype.bits() == 16 : dtype.bytes() <= 4 && !dtype.is_bool();
  }
};

inline constexpr std::array matrix_copies{
    MatrixCopy{ir::Intrinsic::ldmatrix, Feature::ldmatrix},
    MatrixCopy{ir::Intrinsic::ldmatrix, Feature::ldmatrix, true},
    MatrixCopy{ir::Intrinsic::stmatrix, Feature::stmatrix},
    MatrixCopy{ir::Intrinsic::stmatrix, Feature::stmatrix, true},
};

}  // namespace tirpp::detail
