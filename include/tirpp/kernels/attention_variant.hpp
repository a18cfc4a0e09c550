// The ways to run attention.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::kernels {

/// Where a causal mask lies when the queries and the keys have different lengths.
enum class Diagonal : std::uint8_t {
  top_left,      ///< Query `i` sees the keys up to `i`.
  bottom_right,  ///< The last query sees the last key, as with a cache.
};

/// The tile sizes and the pipeline of an attention kernel.
struct AttentionTiles {
  /// Selects the warp-specialised kernel, which uses TMA and ping-pong scheduling. It needs sm_90 and aligned tensors.
  /// The general kernel runs on any target.
  bool specialized = false;
  /// The number of queries in a CTA's tile. The specialized kernel takes 64, 128 or 192.
  int queries = 128;
  int keys = 64;  ///< The number of keys in each step of the main loop.
  /// The number of pipeline stages for keys and values. It is at least 2.
  int stages = 2;
  /// The number of CTAs that share keys and values by TMA multicast. The specialized kernel takes 1 or 2.
  int cluster = 1;

  friend bool operator==(const AttentionTiles&, const AttentionTiles&) = default;
};

/// The configuration's name in tuning records.
inline std::string to_string(const AttentionTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.queries, 'x', tiles.keys,
                               " stages ", tiles.stages,
                               tiles.cluster > 1 ? " cluster " + std::to_string(tiles.cluster) : "");
}

/// All that an attention kernel is compiled for.
struct AttentionVariant {
  AttentionTiles tiles{};  ///< The tile sizes and the pipeline.
  int head_size = 128;     ///< 64 or 128.
  bool causal = false;     ///< Whether a causal mask is applied.
  /// Whether the rows of all four tensors start at multiples of 16 bytes.
  bool aligned = true;
  /// Where the causal mask lies. Without it, a causal kernel needs as many keys as queries.
  std::optional<Diagonal> diagonal{};

  friend bool operator==(const AttentionVariant&, const AttentionVariant&) = default;
};

}  // namespace tirpp::kernels
