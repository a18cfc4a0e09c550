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

/// How attention is cut up.
struct AttentionTiles {
  /// Hopper's kernel, which needs sm_90 and aligned tensors. Otherwise the one for any target.
  bool specialized = false;
  /// A CTA has this many queries, and takes this many keys at each step.
  int queries = 128;
  int keys = 64;
  /// How many steps' keys and values shared memory holds.
  int stages = 2;
  /// With `specialized`, this many CTAs of one head, 1 or 2, share their loads of keys and values.
  int cluster = 1;

  friend bool operator==(const AttentionTiles&, const AttentionTiles&) = default;
};

/// As tuning names them.
inline std::string to_string(const AttentionTiles& tiles) {
  return tirpp::detail::concat(tiles.specialized ? "specialized " : "general ", tiles.queries, 'x', tiles.keys,
                               " stages ", tiles.stages,
                               tiles.cluster > 1 ? " cluster " + std::to_string(tiles.cluster) : "");
}

/// All that an attention kernel is compiled for.
struct AttentionVariant {
  AttentionTiles tiles{};
  int head_size = 128;
  bool causal = false;
  /// Whether the rows of all four tensors start at multiples of 16 bytes.
  bool aligned = true;
  /// Without it, a causal kernel takes only as many keys as queries.
  std::optional<Diagonal> diagonal{};

  friend bool operator==(const AttentionVariant&, const AttentionVariant&) = default;
};

}  // namespace tirpp::kernels
