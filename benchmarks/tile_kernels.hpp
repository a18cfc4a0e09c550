// The short kernels that the tile compiler is measured on. They name their tiles' sides, and leave it all the rest.
#pragma once

#include <limits>
#include <tirpp/detail/lower/lower.hpp>
#include <tirpp/nvrtc/build.hpp>
#include <tirpp/tile.hpp>

namespace tile_kernels {

namespace tp = tirpp;
namespace tile = tp::tile;
using tp::bf16;
using tp::Buffer;
using tp::f16;

/// `c = a bᵀ`, in tiles of 128 by 128 and steps of `depth`.
template <class T>
tp::ir::Source matmul(int depth = 64, tile::Hints hints = {}) {
  return tp::kernel("matmul(a, b, c)", [=](const Buffer<const T, "m", "k">& a, const Buffer<const T, "n", "k">& b,
                                           const Buffer<T, "m", "n">& c) {
    tile::hint(hints);
    for (auto [rows, columns] : tile::grid(tile::cut(c.extent(0), 128), tile::cut(c.extent(1), 128))) {
      auto sums = tile::full<float>({rows, columns}, 0);
      for (auto step : tile::cut(a.extent(1), depth))
        sums += tile::dot(a(rows, step), tile::transposed(b(columns, step)));
      c(rows, columns) = tp::cast<T>(sums);
    }
  });
}

/// How many 4-bit weights share a scale, and how many fill a word.
inline constexpr int group_size = 128;
inline constexpr int weights_in_word = 8;

/// `matmul<f16>(group_size)`, where `b` has 4-bit weights whose zero is 8.
inline tp::ir::Source matmul_int4() {
  return tp::kernel(
      "matmul(a, b, scales, c)", [](const Buffer<const f16, "m", "k">& a, const Buffer<const unsigned, "n", "words">& b,
                                    const Buffer<const f16, "groups", "n">& scales, const Buffer<f16, "m", "n">& c) {
        for (auto [rows, columns] : tile::grid(tile::cut(c.extent(0), 128), tile::cut(c.extent(1), 128))) {
          auto sums = tile::full<float>({rows, columns}, 0);
          for (auto step : tile::cut(a.extent(1), group_size)) {
            auto levels = tp::cast<f16>(tile::unpack<4>(b(columns, step.divided(weights_in_word))) - 8);
            auto weights = levels * tile::column(scales(step.start() / group_size, columns));
            sums += tile::dot(a(rows, step), tile::transposed(weights));
          }
          c(rows, columns) = tp::cast<f16>(sums);
        }
      });
}

inline constexpr int head_size = 128;

/// Causal attention, in tiles of 128 queries and steps of 128 keys.
inline tp::ir::Source attention(tile::Hints hints = {}) {
  using Input = Buffer<const bf16, "heads", "length", head_size>;
  return tp::kernel("attention(q, k, v, out)", [=](const Input& q, const Input& k, const Input& v,
                                                   const Buffer<bf16, "heads", "length", head_size>& out) {
    constexpr float hidden = -std::numeric_limits<float>::infinity();
    constexpr float scale = 0.088388348F;  // One over the root of the head size.
    tile::hint(hints);
    auto all = tile::whole(head_size);
    for (auto [head, rows] : tile::grid(q.extent(0), tile::cut(q.extent(1), 128))) {
      auto queries = q(head, rows, all);
      auto top = tile::full<float>({rows, 1}, hidden);
      auto total = tile::full<float>({rows, 1}, 0);
      auto sums = tile::full<float>({rows, all}, 0);
      for (auto keys : tile::cut(rows.stop(), 128)) {
        auto scores = tile::dot(queries, tile::transposed(k(head, keys, all))) * scale;
        scores = tp::select(tile::indices(keys) <= tile::column(tile::indices(rows)), scores, hidden);
        auto risen = tp::max(top, tile::max(scores, 1));
        auto powers = tp::exp(scores - risen);
        auto shrink = tp::exp(top - risen);
        total = total * shrink + tile::sum(powers, 1);
        sums = sums * shrink + tile::dot(tp::cast<bf16>(powers), v(head, keys, all));
        top = risen;
      }
      out(head, rows, all) = tp::cast<bf16>(sums / total);
    }
  });
}

/// The softmax of rows of up to 1,024 floats, four at a time.
inline tp::ir::Source softmax(tile::Hints hints = {}) {
  return tp::kernel("softmax(x, y)", [=](const Buffer<const float, "m", "n">& x, const Buffer<float, "m", "n">& y) {
    tile::hint(hints);
    auto all = tile::whole(x.extent(1), 1024);
    for (auto rows : tile::grid(tile::cut(x.extent(0), 4))) {
      auto logits = x(rows, all);
      auto powers = tp::exp(logits - tile::max(logits, 1));
      y(rows, all) = powers / tile::sum(powers, 1);
    }
  });
}

/// What `tp::compile` compiles before a first call with aligned arguments. `tp::build` adds the general variants.
inline tp::Binary build_fast_variants(const tp::ir::Source& kernel, tp::Target target) {
  namespace cuda = tp::detail::cuda;
  const tp::detail::Program program = tp::detail::lower(kernel(target), target, tp::detail::Pipeline::optimized);
  return tp::Binary(
      cuda::compile_cached(cuda::emit(program, {}, cuda::Launches::usual).source, program, {}, cuda::Output::cubin));
}

}  // namespace tile_kernels
