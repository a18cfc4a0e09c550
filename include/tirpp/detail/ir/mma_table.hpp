// The shapes and the types that the tensor cores multiply: `d[m, n] = a[m, k] b[k, n] + c[m, n]`. A float operand
// counts as tf32, and integer sums wrap.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tirpp/ir/intrinsic.hpp"
#include "tirpp/support/target.hpp"

namespace tirpp::detail {

/// A variant of `mma.sync`, whose call is (words of a, words of b, c) -> d. A word is a uint32.
struct MmaRow {
  ir::Intrinsic op{};
  int m = 0;
  int n = 0;
  int k = 0;
  DataType operand{};
  DataType sum{};
  Feature feature{};
  std::string_view ptx{};

  /// What each lane holds.
  [[nodiscard]] constexpr int a_words() const { return m * k * operand.bytes() / (4 * warp_size); }
  [[nodiscard]] constexpr int b_words() const { return k * n * operand.bytes() / (4 * warp_size); }
  [[nodiscard]] constexpr int sums() const { return m * n / warp_size; }
};

inline constexpr std::array mma_table{
#define TIRPP_ROW(name, m, n, k, operand, sum, feature, ptx) \
  MmaRow{ir::Intrinsic::name, m, n, k, dtype_of<operand>, dtype_of<sum>, Feature::feature, ptx},
    TIRPP_MMA_VARIANTS(TIRPP_ROW)
#undef TIRPP_ROW
};

/// Its `k` is zero if there is no such variant.
constexpr MmaRow find_mma(DataType operand, int k) {
  for (const MmaRow& row : mma_table) {
    if (row.operand == operand && row.k == k) return row;
  }
  return {};
}

/// The deepest variant that `target` has for `operand`. Its `k` is zero if it has none.
inline MmaRow best_mma(DataType operand, Target target) {
  MmaRow best;
  for (const MmaRow& row : mma_table) {
    if (row.operand == operand && target.has(row.feature) && row.k > best.k) best = row;
  }
  return best;
}

/// A type that `wgmma` multiplies. It is that of the shared buffers, and `m` is always 64.
struct WgmmaRow {
  DataType operand;
  DataType sum;
  std::string_view ptx;

  [[nodiscard]] constexpr int k() const { return 32 / operand.bytes(); }
  /// Whether m or n, and not k, may be the contiguous dimension of a shared matrix.
  [[nodiscard]] constexpr bool transposes() const { return operand.bits() == 16; }
  [[nodiscard]] constexpr bool allows(int n) const {
    return n >= 8 && n <= 256 && n % (sum.is_integer() && n > 32 ? 16 : 8) == 0;
  }
};

inline constexpr std::array wgmma_table{
    WgmmaRow{dtype_of<f16>, dtype_of<float>, "f16"},       WgmmaRow{dtype_of<bf16>, dtype_of<float>, "bf16"},
    WgmmaRow{dtype_of<float>, dtype_of<float>, "tf32"},    WgmmaRow{dtype_of<f8e4m3>, dtype_of<float>, "e4m3"},
    WgmmaRow{dtype_of<f8e5m2>, dtype_of<float>, "e5m2"},   WgmmaRow{dtype_of<std::int8_t>, dtype_of<int>, "s8"},
    WgmmaRow{dtype_of<std::uint8_t>, dtype_of<int>, "u8"},
};

/// Null if `wgmma` does not take that type.
constexpr const WgmmaRow* find_wgmma(DataType operand) {
  for (const WgmmaRow& row : wgmma_table) {
    if (row.operand == operand) return &row;
  }
  return nullptr;
}

}  // namespace tirpp::detail
