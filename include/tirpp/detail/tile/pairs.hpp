// A thread's part of a register tile, pair by pair, and a warp's, in blocks of 16 by 16.
#pragma once

#include "tirpp/lang.hpp"
#include "tirpp/tile/operations.hpp"

namespace tirpp::tile::detail {

using Pair = Expr<Vec<float, 2>>;
using Words = Expr<Vec<unsigned, 4>>;

inline void check_shape(const AtCaller& caller, const RegisterTile& held, const SharedTile& shared) {
  caller.require(held.rows == shared.rows() && held.columns == shared.columns(), "the tile in registers is ", held.rows,
                 " by ", held.columns, ", but the shared one is ", shared.rows(), " by ", shared.columns());
}

/// Traces `body(place)` for the first element of each pair.
template <class Body>
void each_pair(const RegisterTile& tile, Body body) {
  for (auto band : unroll(tile.bands())) {
    for (auto across : unroll(std::max(tile.columns / 8, 1))) {
      for (auto half : unroll(2)) body(Place{tile, band, across, half});
    }
  }
}

inline Place second_of(const Place& place) { return {place.tile, place.band, place.across, place.half, 1}; }

inline Pair load_pair(const RegisterTile& tile, const Expr<int>& pair) {
  if (tile.dtype.bits() == 16) return cast(dtype_of<float>, reinterpret(tile.dtype.with_lanes(2), tile.buffer(pair)));
  return tile.buffer(lanes<2>(2 * pair));
}

inline Expr<unsigned> packed(DataType dtype, const Pair& values) { return reinterpret<unsigned>(cast(dtype, values)); }

inline void store_pair(const RegisterTile& tile, const Expr<int>& pair, const Pair& values) {
  tile.dtype.bits() == 16 ? tile.buffer(pair) = packed(tile.dtype, values) : tile.buffer(lanes<2>(2 * pair)) = values;
}

/// The first pair of the warp's block in `band` that is `across` blocks from the left.
inline Expr<int> first_pair(const RegisterTile& tile, const Expr<int>& band, const Expr<int>& across) {
  return (band * (tile.columns / 16) + across) * 4;
}

/// What this lane gives `ldmatrix` or `stmatrix` for the block at `top` and `left`. Its four quarters go down first, or
/// else across.
inline Ref<Any> block_row(const SharedTile& tile, const Expr<int>& top, const Expr<int>& left, bool down_first = true) {
  const Expr<int> lane = lane_id();
  const Expr<int> down = top + (down_first ? lane / 8 % 2 : lane / 16) * 8;
  const Expr<int> across = left + (down_first ? lane / 16 : lane / 8 % 2) * 8;
  return tile.is_transposed ? tile.at(down, across + lane % 8) : tile.at(down + lane % 8, across);
}

}  // namespace tirpp::tile::detail
