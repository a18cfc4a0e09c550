// The ways to run a GEMM.
#pragma once

#include <string>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::kernels {

/// How a GEMM is cut up.
struct GemmTiles {
  /// Hopper's kernel, which needs sm_90. Otherwise the one for any target.
  bool specialized = false;
  /// What a CTA works on at each step.
  int m = 128;
  int n = 128;
  int k = 32;
  /// How many steps' tiles shared memory holds.
  int stages = 3;
  /// With `specialized`, this many CTAs, one below the other, share their loads of `b`.
  int cluster = 1;
  /// The clusters go down bands of this many before they go across, so that those that run together share their inputs.
  int band = 8;
  /// Split-K: this many CTAs each sum a part of k for a tile, and a second launch adds the parts in order.
  int splits = 1;

  friend bool operator==(const GemmTiles&, const GemmTiles&) = default;
};

/// As tuning names them.
inline std::string to_string(const GemmTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.m, 'x', tiles.n, 'x', tiles.k,
                               " stages ", tiles.stages, " cluster ", tiles.cluster, " band ", tiles.band,
                               tiles.splits > 1 ? " splits " + std::to_string(tiles.splits) : "");
}

/// All that a GEMM kernel is compiled for.
struct GemmVariant {
  GemmTiles tiles{};
  /// `b` is `[n, k]`.
  bool transposed_b = false;
  /// Whether each one's rows are whole, aligned chunks of 16 bytes. The specialized kernel only needs the rows of `a`
  /// and `b` to start so.
  bool aligned_a = true;
  bool aligned_b = true;
  bool aligned_c = true;
  /// The aligned rows of `c` may end inside a chunk.
  bool ragged_c = false;
  /// An operand that is not aligned is first copied to a workspace that is. The specialized kernel always does that.
  bool repacks = false;

  friend bool operator==(const GemmVariant&, const GemmVariant&) = default;
};

}  // namespace tirpp::kernels
