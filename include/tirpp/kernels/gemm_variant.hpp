// The ways to run a GEMM.
#pragma once

#include <string>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::kernels {

/// The tile sizes, pipeline, rasterisation and split-K of a GEMM. Pass it as `GemmOptions::tiles`.
struct GemmTiles {
  /// Selects the persistent, warp-specialised kernel, which uses TMA and `wgmma` and needs sm_90. The general kernel
  /// runs on any target.
  bool specialized = false;
  /// The rows of the threadblock tile, a multiple of 16. The specialized kernel takes 64, 128, 192 or 256.
  int m = 128;
  /// The columns of the threadblock tile, a multiple of 16. The specialized kernel takes multiples of 32, up to 256.
  int n = 128;
  int k = 32;  ///< The length along k of one step of the main loop, a multiple of 16.
  /// The number of pipeline stages in shared memory. It is at least 2.
  int stages = 3;
  /// The number of CTAs along m that share their loads of `b` by TMA multicast. The specialized kernel takes 1, 2 or 4.
  int cluster = 1;
  /// The group size for threadblock rasterisation, from 1 to 64. The kernel walks down this many clusters before it
  /// moves across, so that concurrent CTAs share their inputs in L2.
  int band = 8;
  /// The number of split-K slices, from 1 to 1,024. With several, a second launch adds them in order.
  int splits = 1;

  friend bool operator==(const GemmTiles&, const GemmTiles&) = default;
};

/// The configuration's name in tuning records.
inline std::string to_string(const GemmTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.m, 'x', tiles.n, 'x', tiles.k,
                               " stages ", tiles.stages, " cluster ", tiles.cluster, " band ", tiles.band,
                               tiles.splits > 1 ? " splits " + std::to_string(tiles.splits) : "");
}

/// All that a GEMM kernel is compiled for.
struct GemmVariant {
  GemmTiles tiles{};  ///< The tile sizes, pipeline, rasterisation and split-K.
  /// `b` is `[n, k]`.
  bool transposed_b = false;
  /// Whether the rows of `a` start on 16-byte boundaries and, for the general kernel, also end on them.
  bool aligned_a = true;
  bool aligned_b = true;  ///< Whether the rows of `b` are aligned in that way.
  /// Whether the rows of `c` start on 16-byte boundaries and, unless `ragged_c`, also end on them.
  bool aligned_c = true;
  /// Whether the aligned rows of `c` may have any length.
  bool ragged_c = false;
  /// An operand that is not aligned is first copied to a workspace that is. The specialized kernel always does that.
  bool repacks = false;

  friend bool operator==(const GemmVariant&, const GemmVariant&) = default;
};

}  // namespace tirpp::kernels
