// The small launches around a GEMM: repacking an operand before it, and adding the parts of split-K after it.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tirpp/detail/kernels/common.hpp"

namespace tirpp::kernels::detail {

using Finish = std::function<Expr<float>(const Expr<float>& sum, const Expr<int>& row, const Expr<int>& column)>;

/// A copy of `matrix` in a workspace, whose rows are padded with zeros to whole chunks, or to cache lines if they are
/// long.
template <class T>
BufferOf<const T, 2> repacked(const BufferOf<const T, 2>& matrix, std::string_view name) {
  constexpr int warps = 8;
  constexpr int pairs = 4;
  constexpr int piece = 2 * pairs * warp;
  const auto n = matrix.extent(1);
  const auto padded = select(n < piece, ceildiv(n, 8), ceildiv(n, 64) * 8) * 8;
  const auto packed = alloc_buffer<T>({matrix.extent(0), padded}, name);
  // A warp takes a piece of a row. Neighbouring lanes take neighbouring pairs, and load them all before they store any.
  device_entry([&] {
    const auto across = max(ceildiv(padded, piece), 1);
    const auto count = cast<std::int64_t>(matrix.extent(0)) * across;
    const auto index = let(cta_id(ceildiv(count, warps)) * warps + warp_id(warps), "piece");
    if_(index < count, [&] {
      const auto row = let(cast<int>(index / across), "row");
      const auto first = let(cast<int>(index % across) * piece + lane_id() * 2, "column");
      auto held = alloc_local<T>({pairs, 2}, "held");
      for (auto pair : unroll(pairs)) {
        for (auto second : unroll(2)) {
          const auto column = first + pair * (2 * warp) + second;
          held(pair, second) = if_then_else(column < n, matrix(row, column), 0);
        }
      }
      for (auto pair : unroll(pairs)) {
        const auto column = first + pair * (2 * warp);
        if_(column < padded, [&] { packed(row, lanes<2>(column)) = held(pair, lanes<2>(0)); });
      }
    });
  });
  return packed;
}

/// `c = finish(the sum of the first `count` of `parts`)`, which have rows of whole chunks. `finish` may be null.
template <class T>
void add_parts(const BufferOf<T, 2>& c, bool aligned, const BufferOf<float, 3>& parts, const Expr<int>& count,
               const Finish& finish) {
  constexpr int threads = 128;
  constexpr int run = width<float>;
  device_entry([&] {
    const auto across = max(parts.extent(2) / run, 1);
    const auto runs = cast<std::int64_t>(c.extent(0)) * (parts.extent(2) / run);
    const auto index = let(cta_id(ceildiv(runs, threads)) * threads + thread_id(threads), "run");
    if_(index < runs, [&] {
      const auto row = let(cast<int>(index / across), "row");
      const auto column = let(cast<int>(index % across) * run, "column");
      auto sums = local<Chunk<float>>(0.0F, "sums");
      for (auto part : serial(count)) sums += parts(part, row, lanes<run>(column));
      for (int l = 0; l < run && finish; ++l) sums[l] = finish(sums[l], row, min(column + l, c.extent(1) - 1));
      const auto result = let(cast<T>(sums), "result");
      if (aligned) c(row, lanes<run>(column)) = result;
      for (int l = 0; l < run && !aligned; ++l) if_(column + l < c.extent(1), [&] { c(row, column + l) = result[l]; });
    });
  });
}

}  // namespace tirpp::kernels::detail
