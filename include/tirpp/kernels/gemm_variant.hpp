// The ways to run a GEMM, and the choice among them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/runtime/device.hpp"

namespace tirpp::kernels {

/// How a GEMM is cut up.
struct GemmTiles {
  /// Hopper's kernel, which needs sm_90 and aligned matrices. Otherwise the one for any target.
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

  friend bool operator==(const GemmTiles&, const GemmTiles&) = default;
};

/// As tuning names them.
inline std::string to_string(const GemmTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.m, 'x', tiles.n, 'x', tiles.k,
                               " stages ", tiles.stages, " cluster ", tiles.cluster, " band ", tiles.band);
}

/// All that a GEMM kernel is compiled for.
struct GemmVariant {
  GemmTiles tiles{};
  /// `b` is `[n, k]`.
  bool transposed_b = false;
  /// Whether each one's rows are whole, aligned chunks of 16 bytes.
  bool aligned_a = true;
  bool aligned_b = true;
  bool aligned_c = true;

  friend bool operator==(const GemmVariant&, const GemmVariant&) = default;
};

namespace detail {

/// The largest tiles that keep most multiprocessors busy. Larger ones load less for each product.
inline GemmTiles choose_gemm_tiles(const Device& device, std::int64_t m, std::int64_t n, bool can_specialize) {
  const auto fills = [&](const GemmTiles& tiles) {
    const std::int64_t down = (m + tiles.m - 1) / tiles.m;
    return 2 * m > std::int64_t{tiles.m} * tiles.cluster && 2 * n > tiles.n &&
           4 * down * ((n + tiles.n - 1) / tiles.n) >= 3 * std::int64_t{device.sm_count()};
  };
  if (!can_specialize || device.target().version() != 90) {
    const GemmTiles large{.stages = device.target().version() >= 80 ? 4 : 2};
    return fills(large) ? large : GemmTiles{false, 64, 64, 64, 3};
  }
  for (const GemmTiles& tiles :
       {GemmTiles{true, 128, 256, 64, 4, 2}, GemmTiles{true, 128, 128, 64, 6}, GemmTiles{true, 64, 128, 64, 8}}) {
    if (fills(tiles)) return tiles;
  }
  return {true, 64, 64, 64, 12};
}

inline std::vector<GemmTiles> promising_gemm_tiles(bool specialized) {
  if (!specialized)
    return {{false, 128, 128, 32, 4},
            {false, 128, 256, 32, 3},
            {false, 128, 128, 64, 3},
            {false, 64, 128, 64, 3},
            {false, 64, 64, 64, 3}};
  return {{true, 128, 256, 64, 4, 2}, {true, 128, 256, 64, 4, 2, 4}, {true, 128, 256, 64, 3, 2},
          {true, 128, 256, 64, 4},    {true, 256, 128, 64, 4},       {true, 192, 192, 64, 3, 2},
          {true, 128, 192, 64, 4, 2}, {true, 128, 128, 64, 6, 2},    {true, 128, 128, 64, 6},
          {true, 64, 128, 64, 8},     {true, 64, 64, 64, 12},        {true, 64, 64, 128, 6}};
}

}  // namespace detail
}  // namespace tirpp::kernels
