// Arithmetic on register tiles.
#pragma once

#include "tirpp/tile/pairs.hpp"

namespace tirpp::tile::detail {

TIRPP_INLINE Expr<int> Place::pair() const { return (band * std::max(tile.columns / 8, 1) + across) * 2 + half; }

inline void check_rows(const AtCaller& caller, const RegisterTile& a, const RegisterTile& b) {
  caller.require(a.group.threads == b.group.threads && a.rows == b.rows, "one tile has ", a.rows, " rows in ",
                 a.group.threads, " threads, but another has ", b.rows, " in ", b.group.threads);
}

TIRPP_INLINE Expr<float> value_at(const RegisterTile& from, const Place& place) {
  const AtCaller caller({});
  check_rows(caller, place.tile, from);
  if (from.columns == 0) return from.buffer(place.band * 2 + place.half);
  caller.require(place.tile.columns != 0, "a tile::Rows takes one value for each row: use tile::reduce_rows");
  caller.require(from.columns == place.tile.columns, "one tile has ", place.tile.columns, " columns, but another has ",
                 from.columns);
  if (from.dtype.bits() == 16) return load_pair(from, place.pair())[place.second];
  return from.buffer(place.pair() * 2 + place.second);
}

TIRPP_INLINE Expr<int> value_at(Coordinate coordinate, const Place& place) {
  AtCaller({}).require(coordinate == row_index || place.tile.columns != 0, "a tile::Rows has no tile::column_index");
  const Fragment fragment = place.tile.fragment();
  return (coordinate == row_index ? fragment.row : fragment.column)(thread_in(place.tile.group),
                                                                    place.pair() * 2 + place.second);
}

TIRPP_INLINE void map(const RegisterTile& to, const std::function<Expr<float>(const Place&)>& value, Span span) {
  const AtCaller caller(span);
  each_pair(to, [&](const Place& place) {
    const Expr<float> first = value(place);
    if (to.columns == 0) return to.buffer(place.pair()) = first;
    if (to.dtype.bits() == 16) return store_pair(to, place.pair(), pack(first, value(second_of(place))));
    to.buffer(place.pair() * 2) = first;
    to.buffer(place.pair() * 2 + 1) = value(second_of(place));
  });
}

/// Four neighbouring lanes have each row.
TIRPP_INLINE void reduce_rows(const RegisterTile& to, const Combine& combine, const RegisterTile& from, Span span) {
  const AtCaller caller(span);
  check_rows(caller, to, from);
  each_pair(to, [&](const Place& place) {
    const auto of_pair = [&](const Expr<int>& across) {
      const Place first{from, place.band, across, place.half};
      return combine(value_at(from, first), value_at(from, second_of(first)));
    };
    auto total = local(of_pair(0), "total");
    for (auto across : unroll(1, from.columns / 8)) total = combine(total, of_pair(across));
    for (const int distance : {1, 2}) total = combine(total, shfl_xor(total, distance));
    to.buffer(place.pair()) = combine(to.buffer(place.pair()), total);
  });
}

}  // namespace tirpp::tile::detail
