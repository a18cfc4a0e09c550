// Multiplying tiles: by wgmma, by mma_sync, or where the target has neither by shuffles.
#pragma once

#include <numeric>
#include <vector>

#include "tirpp/detail/tile/pairs.hpp"

namespace tirpp::tile::detail {

using Sums = Expr<Vec<float, 4>>;

inline bool takes_wgmma(const RegisterTile& c) { return c.group == warpgroup && target().has(Feature::wgmma); }

inline void check_product(const AtCaller& caller, const RegisterTile& c, int rows, int depth, const SharedTile& b) {
  caller.require(rows == c.rows && depth == b.rows() && b.columns() == c.columns, "cannot multiply ", rows, " by ",
                 depth, " and ", b.rows(), " by ", b.columns(), " into ", c.rows, " by ", c.columns);
}

/// What `mma_sync` computes. A lane fetches the rows of `a` from its quad, and its two columns of `b` from theirs.
inline Sums multiply_by_shuffles(DataType dtype, const Words& a, const Expr<Vec<unsigned, 2>>& b, const Sums& c) {
  auto sums = local(c, "sums");
  const auto floats = [&](const Expr<unsigned>& word) -> Pair {
    return cast(dtype_of<float>, reinterpret(dtype.with_lanes(2), word));
  };
  for (auto peer : serial(4)) {
    const Words rows = shfl_idx(a, peer, {.width = 4});
    for (int second = 0; second < 2; ++second) {
      const auto column_words = shfl_idx(b, (lane_id() % 4 * 2 + second) * 4 + peer);
      for (int word = 0; word < 4; ++word) {
        const Pair products = let(floats(rows[word]) * floats(column_words[word / 2]), "products");
        sums[word % 2 * 2 + second] += products[0] + products[1];
      }
    }
  }
  return sums;
}

/// `c + a b`, 16 deep, by the target's own variant of `mma.sync`. A shallower one takes the words of each in turn.
inline Sums multiply_in_warp(DataType dtype, const Words& a, const Expr<Vec<unsigned, 2>>& b, const Sums& c) {
  const tirpp::detail::MmaRow row = tirpp::detail::best_mma(dtype, target());
  if (row.k == 0) return multiply_by_shuffles(dtype, a, b, c);
  const int steps = 16 / row.k;
  Sums sums = c;
  for (int step = 0; step < steps; ++step) {
    const auto words = [&](const Expr<Any>& all, int count) {
      std::vector<int> own(count);
      std::iota(own.begin(), own.end(), step * count);
      return tirpp::detail::argument(steps == 1 ? all : shuffle({all}, own), {});
    };
    constexpr DataType result = dtype_of<Vec<float, 4>>;
    sums = tirpp::detail::typed<result>(tirpp::detail::instruction(
        row.op, {words(a, row.a_words()), words(b, row.b_words()), tirpp::detail::argument(sums, {})}, {}, result));
  }
  return sums;
}

/// Adds the product of the 16 columns of `a` that are `across` blocks from its left, and the 16 rows of `b` from `top`.
inline void multiply_in_warps(const RegisterTile& c, const RegisterTile& a, const Expr<int>& across,
                              const SharedTile& b, const Expr<int>& top) {
  const Mma atom = Mma::of_warp(a.dtype);
  const SharedTile columns = b.transposed();
  for (auto block : unroll(c.columns / (2 * atom.n))) {
    const Words both = ldmatrix<4>(block_row(columns, block * 2 * atom.n, top, false), columns.is_transposed);
    for (auto band : unroll(c.bands())) {
      for (int side = 0; side < 2; ++side) {
        const Expr<int> first = 2 * first_pair(c, band, block) + 4 * side;
        const Words left = a.buffer(lanes<4>(first_pair(a, band, across)));
        const auto right = pack(both[2 * side], both[2 * side + 1]);
        const Sums before = c.buffer(lanes<4>(first));
        const Sums after = multiply_in_warp(a.dtype, left, right, before);
        c.buffer(lanes<4>(first)) = after;
      }
    }
  }
}

inline void clear_unless(const Expr<bool>& accumulate, const RegisterTile& c) {
  if_(!accumulate, [&] { map(c, [](const Place& /*place*/) { return Expr<float>(0); }, {}); });
}

/// The descriptor of the 16 columns from `left` of the rows from `top`. For `b`, those of its transpose.
inline SharedMatrix matrix_at(const SharedTile& tile, const Expr<int>& top, const Expr<int>& left) {
  const int swizzle = tile.layout.swizzle();
  return {tile.start(top, left), swizzle, 8 * swizzle, tile.is_transposed ? tile.layout.rows() * swizzle : 16,
          tile.is_transposed};
}

/// `left(band, step)` gives the first operand.
template <class Left>
void multiply_in_warpgroup(const RegisterTile& c, Left left, const SharedTile& b, const Expr<bool>& accumulate) {
  const Mma atom = Mma::of_warpgroup(b.buffer.dtype(), c.columns);
  const AtCaller caller({});
  caller.require(atom.n <= 256, "a warpgroup multiplies at most 256 columns at once, not ", atom.n);
  caller.require(b.is_transposed || atom.n % b.panel() == 0 || b.panel() % atom.n == 0, "these ", atom.n,
                 " columns of a shared tile cut across its panels of ", b.panel());
  wgmma_fence();
  for (auto step : unroll(b.rows() / atom.k)) {
    for (auto band : unroll(c.bands())) {
      wgmma(atom.n, c.buffer(band * (atom.n / 2)), left(band, step), matrix_at(b.transposed(), 0, step * atom.k),
            accumulate || step > 0);
    }
  }
  wgmma_commit();
}

TIRPP_INLINE void start_mma(const RegisterTile& c, const SharedTile& a, const SharedTile& b,
                            const Expr<bool>& accumulate, Span span) {
  const AtCaller caller(span);
  check_product(caller, c, a.rows(), a.columns(), b);
  if (takes_wgmma(c)) {
    const auto left = [&](const Expr<int>& band, const Expr<int>& step) { return matrix_at(a, band * 64, step * 16); };
    return multiply_in_warpgroup(c, left, b, accumulate);
  }
  clear_unless(accumulate, c);
  for (auto step : unroll(a.columns() / 16)) {
    const RegisterTile held = RegisterTile::allocate(a.buffer.dtype(), c.group, c.rows, 16, "held", span);
    copy(held, a.part(0, step, c.rows, 16), span);
    multiply_in_warps(c, held, 0, b, step * 16);
  }
}

TIRPP_INLINE void start_mma(const RegisterTile& c, const RegisterTile& a, const SharedTile& b,
                            const Expr<bool>& accumulate, Span span) {
  const AtCaller caller(span);
  check_product(caller, c, a.rows, a.columns, b);
  caller.require(a.group.threads == c.group.threads, "the two tiles in registers must belong to one group");
  if (takes_wgmma(c)) {
    const auto left = [&](const Expr<int>& band, const Expr<int>& step) { return a.buffer(first_pair(a, band, step)); };
    return multiply_in_warpgroup(c, left, b, accumulate);
  }
  clear_unless(accumulate, c);
  for (auto step : unroll(a.columns / 16)) multiply_in_warps(c, a, step, b, step * 16);
}

TIRPP_INLINE void wait_for_mma(const RegisterTile& c, int pending, Span span) {
  const AtCaller caller(span);
  if (takes_wgmma(c)) wgmma_wait(pending);
}

}  // namespace tirpp::tile::detail
