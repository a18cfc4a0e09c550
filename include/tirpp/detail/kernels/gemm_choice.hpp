// Which tiles suit a GEMM's shape.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "tirpp/kernels/gemm_variant.hpp"
#include "tirpp/lang.hpp"

namespace tirpp::kernels::detail {

struct GemmProblem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  int sm_count = 1;

  friend bool operator==(const GemmProblem&, const GemmProblem&) = default;
};

/// How a GEMM's tiles, or their parts of k, fall on the multiprocessors, which take one each in a wave.
struct GemmWaves {
  GemmWaves(const GemmTiles& tiles, const GemmProblem& problem) {
    // The launch refuses a longer side.
    const auto count_along = [](std::int64_t extent, int side) {
      return ceildiv(std::min<std::int64_t>(extent, std::numeric_limits<int>::max()), side);
    };
    const std::int64_t down = count_along(problem.m, tiles.m);
    const std::int64_t across = count_along(problem.n, tiles.n) * tiles.splits;
    clusters = ceildiv(down, tiles.cluster) * across;
    count = std::max<std::int64_t>(ceildiv(clusters, std::max(problem.sm_count / tiles.cluster, 1)), 1);
    fill = static_cast<double>(down * across) / static_cast<double>(count * problem.sm_count);
  }

  std::int64_t clusters;
  std::int64_t count;
  double fill;  ///< The share of all those places that has work.
};

/// The most parts of k that still fit one wave, each of at least 256.
inline int splits_to_fill(GemmTiles tiles, const GemmProblem& problem) {
  tiles.splits = 1;
  const std::int64_t ctas = GemmWaves(tiles, problem).clusters * tiles.cluster;
  return ctas == 0 ? 1
                   : static_cast<int>(std::max<std::int64_t>(std::min(problem.sm_count / ctas, problem.k / 256), 1));
}

/// An estimate of Hopper's kernel in cycles, which only has to rank the tiles.
inline double estimated_cycles(const GemmTiles& tiles, const GemmProblem& problem) {
  // What one multiprocessor does in a cycle.
  constexpr double products = 2048;
  constexpr double shared_bytes = 128;
  constexpr double l2_bytes = 48;
  constexpr double memory_bytes = 13;
  constexpr double stored_sums = 32;
  constexpr double latency_of_a_tile = 500;
  constexpr double latency_of_a_launch = 3000;
  constexpr double enough_to_saturate = 0.8;
  const auto overlapped = [](double a, double b) { return std::max(a, b) + std::min(a, b) / 8; };

  const GemmWaves waves(tiles, problem);
  const auto [m, n, k] = std::tuple<double, double, double>(problem.m, problem.n, problem.k);
  const double sums = tiles.m * tiles.n;
  // For one element of k. TMA writes shared memory once, and each wgmma reads its 64 rows of `a`, and all of `b`.
  const double shared = 2 * (tiles.m + tiles.n + tiles.m / 64.0 * (64 + tiles.n));
  const double multiplying = std::max(sums / products, shared / shared_bytes);
  // Panels of 64 bytes take twice as many requests.
  const double loading = 2 * (tiles.m + (tiles.n % 64 == 0 ? 1 : 1.5) * tiles.n / tiles.cluster) / l2_bytes;
  const auto depth = static_cast<double>(ceildiv(problem.k, tiles.k * tiles.splits) * tiles.k);
  const double tile = depth * overlapped(multiplying, loading) + sums / stored_sums + latency_of_a_tile;
  const double streaming =
      2 * (m + n) * k / (memory_bytes * problem.sm_count) * std::max(1.0, enough_to_saturate / waves.fill);
  // Tiles that leave more of the device idle than that are a last resort, since all else here is a guess.
  const double idling = waves.count > 1 && waves.fill < enough_to_saturate ? 1.1 : 1;
  const double adding = latency_of_a_launch + 8 * tiles.splits * m * n / (l2_bytes / 2 * problem.sm_count);
  return overlapped(static_cast<double>(waves.count) * tile * idling, streaming) + (tiles.splits > 1 ? adding : 0);
}

/// Each has about as many stages as fit.
inline constexpr std::array<GemmTiles, 11> specialized_tiles{{{true, 128, 256, 64, 4},
                                                              {true, 256, 128, 64, 4},
                                                              {true, 192, 192, 64, 3},
                                                              {true, 128, 224, 64, 4},
                                                              {true, 128, 192, 64, 4},
                                                              {true, 192, 128, 64, 4},
                                                              {true, 128, 160, 64, 5},
                                                              {true, 128, 128, 64, 6},
                                                              {true, 64, 128, 64, 8},
                                                              {true, 64, 64, 64, 12},
                                                              {true, 64, 32, 128, 8}}};

/// The tiles, the cluster and the split of k that are estimated to be fastest.
inline GemmTiles search_specialized_tiles(const GemmProblem& problem) {
  GemmTiles best = specialized_tiles.back();
  if (problem.m == 0 || problem.n == 0) return best;
  double least = std::numeric_limits<double>::infinity();
  for (GemmTiles tiles : specialized_tiles) {
    for (tiles.cluster = 1; tiles.cluster <= (problem.m > tiles.m && problem.sm_count > 1 ? 2 : 1); ++tiles.cluster) {
      for (const int splits : {1, splits_to_fill(tiles, problem)}) {
        tiles.splits = splits;
        const double cycles = estimated_cycles(tiles, problem);
        if (cycles < least) std::tie(least, best) = std::pair(cycles, tiles);
      }
    }
  }
  return best;
}

/// The same, remembered for the last 32 shapes that this thread searched. A model goes round a few shapes, and a search
/// takes longer than a launch.
inline GemmTiles choose_specialized_tiles(const GemmProblem& problem) {
  struct Choice {
    GemmProblem problem{.sm_count = 0};  // No device has none, so an unused entry matches nothing.
    GemmTiles tiles;
  };
  thread_local std::array<Choice, 32> memo{};
  thread_local std::size_t searches = 0;
  for (const Choice& known : memo) {
    if (known.problem == problem) return known.tiles;
  }
  Choice& oldest = memo[searches++ % memo.size()];
  oldest = {problem, search_specialized_tiles(problem)};
  return oldest.tiles;
}

/// Large tiles load less for each product, if there are enough of them. Small ones split k where they leave the device
/// half empty.
inline GemmTiles choose_general_tiles(const GemmProblem& problem, Target target) {
  const GemmTiles large{.stages = target.has(Feature::cp_async) ? 4 : 2};
  if (2 * std::min(problem.m, problem.n) > large.m && 4 * GemmWaves(large, problem).clusters >= 3 * problem.sm_count)
    return large;
  GemmTiles small{false, 64, 64, 64, 3};
  if (problem.k >= 1024) small.splits = splits_to_fill(small, problem);
  return small;
}

/// What tuning tries, each with the split of k that fills the device. Tuning records depend on this order.
inline std::vector<GemmTiles> promising_gemm_tiles(bool specialized) {
  if (!specialized)
    return {{false, 128, 128, 32, 4},
            {false, 128, 256, 32, 3},
            {false, 128, 128, 64, 3},
            {false, 64, 128, 64, 3},
            {false, 64, 64, 64, 3}};
  // Between the largest and the smallest, a cluster is the better guess.
  return {
      {true, 128, 256, 64, 4, 2, 4}, {true, 64, 64, 128, 6, 1},  {true, 128, 256, 64, 4, 1}, {true, 128, 256, 64, 4, 2},
      {true, 256, 128, 64, 4, 1},    {true, 192, 192, 64, 3, 1}, {true, 192, 192, 64, 3, 2}, {true, 128, 224, 64, 4, 2},
      {true, 128, 192, 64, 4, 2},    {true, 192, 128, 64, 4, 2}, {true, 128, 160, 64, 5, 2}, {true, 128, 128, 64, 6, 1},
      {true, 128, 128, 64, 6, 2},    {true, 64, 128, 64, 8, 1},  {true, 64, 64, 64, 12, 1},  {true, 64, 32, 128, 8, 1}};
}

}  // namespace tirpp::kernels::detail
