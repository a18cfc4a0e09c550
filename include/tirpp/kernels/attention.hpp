// Fused attention, forward.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "tirpp/detail/kernels/attention_kernels.hpp"

namespace tirpp::kernels {

/// The options of `attention`.
struct AttentionOptions {
  /// Query `i` sees only the keys up to `i`.
  bool causal = false;
  /// Where that mask lies. It must be given if `q` and `k` have different lengths.
  std::optional<Diagonal> diagonal{};
  /// What the scores are multiplied by, a positive number. It is one over the root of the head size unless given.
  std::optional<float> scale{};
  /// The tile configuration to use, instead of the one that the call would choose.
  std::optional<AttentionTiles> tiles{};
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the promising tiles, once for each shape, and takes the fastest.
};

/// The kernel `attention(q, k, v, out, scale)`.
template <detail::this_kernel_takes_f16_or_bf16 T>
auto attention_kernel(const AttentionVariant& variant = {}) {
  using Keys = Strided<const T, "batch", "heads", "keys", "head_size">;
  return kernel("attention(q, k, v, out, scale)",
                [=](Strided<const T, "batch", "heads", "queries", "head_size"> q, Keys k, Keys v,
                    Strided<T, "batch", "heads", "queries", "head_size"> out, Expr<float> scale) {
                  const detail::Attention<T> attention(q, k, v, out, scale, variant);
                  variant.tiles.specialized ? attention.specialized() : attention.general();
                });
}

namespace detail {

inline AttentionTiles choose_attention_tiles(Target target, std::int64_t queries, int head_size, bool causal,
                                             bool can_specialize) {
  if (can_specialize && target.has(Feature::wgmma)) {
    // Under a causal mask, two CTAs need different keys. With an odd count of tiles, a cluster would be half idle.
    const bool pairs = !causal && ceildiv(queries, 128) % 2 == 0;
    return {true, queries > 64 ? 128 : 64, 128, head_size == 64 ? 3 : 2, pairs ? 2 : 1};
  }
  if (!target.has(Feature::mma_ampere)) return {false, 64, 32};
  return {false, queries > 64 ? 128 : 64, 64};
}

inline std::vector<AttentionTiles> promising_attention_tiles(bool specialized) {
  if (!specialized) return {{false, 128, 64}, {false, 64, 64}, {false, 64, 32}, {false, 128, 32, 3}};
  return {{true, 128, 128},       {true, 128, 128, 2, 2}, {true, 128, 128, 3}, {true, 128, 160}, {true, 128, 176},
          {true, 128, 176, 2, 2}, {true, 128, 64, 4},     {true, 192, 64, 3},  {true, 64, 128}};
}

template <class T, class Q, class K, class V>
AttentionVariant choose_attention(const Tensor<Q>& q, const Tensor<K>& k, const Tensor<V>& v, const Tensor<T>& out,
                                  const AttentionOptions& options) {
  const auto size = static_cast<int>(q.shape()[3]);
  const bool aligned = is_aligned(q) && is_aligned(k) && is_aligned(v) && is_aligned(out);
  const bool can_specialize = aligned && has_own_elements(q) && has_own_elements(k) && has_own_elements(v);
  const AttentionTiles tiles = options.tiles.value_or(
      choose_attention_tiles(q.device().target(), q.shape()[2], size, options.causal, can_specialize));
  return {tiles, size, options.causal, aligned, options.causal ? options.diagonal : std::nullopt};
}

}  // namespace detail

/// `out = softmax(q kᵀ scale) v` for each head, on tensors of `[batch, heads, length, head size]`. `k` and `v` may have
/// another length than `q`. Throws `LaunchError` unless the head size is 64 or 128.
template <detail::this_kernel_takes_f16_or_bf16 T, detail::InputOf<T> Q, detail::InputOf<T> K, detail::InputOf<T> V>
void attention(const Tensor<Q>& q, const Tensor<K>& k, const Tensor<V>& v, const Tensor<T>& out,
               const AttentionOptions& options = {}, Span span = Span::here()) {
  const auto& shape = q.shape();
  if (shape.size() != 4 || (shape[3] != 64 && shape[3] != 128)) {
    throw LaunchError(span,
                      tirpp::detail::concat("cannot launch attention: 'q' must have the shape (batch, heads, length, "
                                            "head size), with a head size of 64 or 128, but has (",
                                            tirpp::detail::join(shape), ')'));
  }
  if (options.diagonal && !options.causal)
    throw LaunchError(span, "cannot launch attention: a diagonal is that of the causal mask, so set causal too");
  const auto make = [](const AttentionVariant& variant) { return attention_kernel<T>(variant); };
  const AttentionVariant usual = detail::choose_attention(q, k, v, out, options);
  const auto variants = [&] {
    return detail::with_each_tiles(usual, detail::promising_attention_tiles(usual.tiles.specialized));
  };
  detail::launch_best(span, q.device(), options, usual, variants, make, q, k, v, out,
                      options.scale.value_or(1 / std::sqrt(static_cast<float>(usual.head_size))));
}

}  // namespace tirpp::kernels
