// Arithmetic on register tiles.
#pragma once

#include "tirpp/detail/tile/pairs.hpp"

namespace tirpp::tile::detail {

TIRPP_INLINE Expr<int> Place::pair() const { return (band * std::max(tile.columns / 8, 1) + across) * 2 + half; }

inline void check_rows(const AtCaller& caller, const RegisterTile& a, const RegisterTile& b) {
  caller.require(a.group.threads == b.group.threads && a.rows == b.rows, "one tile has ", a.rows, " rows in ",
                 a.group.threads, " threads, but another has ", b.rows, " in ", b.group.threads);
}

TIRPP_INLINE Expr<float> value_at(const RegisterTile& from, const Place& place) {
  const AtCaller caller({});
  check_rows(caller, place.tile, from);
  caller.require(!from.is_partial || place.tile.is_partial,
                 "a tile::PartialRows has no one value for a row: use tile::reduce_rows");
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

/// Traces an author's function on a row's value, which four lanes have.
template <class Function>
auto in_each_copy(const Function& function) {
  const int before = tirpp::detail::build::outward_effects({});
  const auto result = function();
  AtCaller({}).require(tirpp::detail::build::outward_effects({}) == before,
                       "four lanes run this function for each row, so it may not store, print or use an atomic: "
                       "do that in a tile::map of a tile::Registers, where tile::column_index is 0");
  return result;
}

TIRPP_INLINE void map(const RegisterTile& to, const std::function<Expr<float>(const Place&)>& value, Span span) {
  const AtCaller caller(span);
  each_pair(to, [&](const Place& place) {
    const Expr<float> first = to.columns == 0 ? in_each_copy([&] { return value(place); }) : value(place);
    if (to.columns == 0) return to.buffer(place.pair()) = first;
    if (to.dtype.bits() == 16) return store_pair(to, place.pair(), pack(first, value(second_of(place))));
    to.buffer(place.pair() * 2) = first;
    to.buffer(place.pair() * 2 + 1) = value(second_of(place));
  });
}

TIRPP_INLINE Expr<bool> any_in_warp(const RegisterTile& like, const std::function<Expr<bool>(const Place&)>& holds,
                                    Span span) {
  const AtCaller caller(span);
  auto found = local(false, "found");
  each_pair(like, [&](const Place& place) {
    for (const Place& each : {place, second_of(place)}) {
      if (each.second != 0 && like.columns == 0) continue;
      const Expr<bool> here = like.columns == 0 ? in_each_copy([&] { return holds(each); }) : holds(each);
      found = found || here;
    }
  });
  return ballot(found) != 0;
}

/// Four neighbouring lanes have each row.
TIRPP_INLINE void reduce_rows(const RegisterTile& to, const Combine& combine, const RegisterTile& from, Span span) {
  const AtCaller caller(span);
  const auto fold = [&](const Expr<float>& a, const Expr<float>& b) {
    return in_each_copy([&] { return combine(a, b); });
  };
  check_rows(caller, to, from);
  each_pair(to, [&](const Place& place) {
    const auto of_pair = [&](const Expr<int>& across) {
      const Place first{from, place.band, across, place.half};
      return from.is_partial ? value_at(from, first) : fold(value_at(from, first), value_at(from, second_of(first)));
    };
    auto total = local(of_pair(0), "total");
    if (!from.is_partial) {
      for (auto across : unroll(1, from.columns / 8)) total = fold(total, of_pair(across));
    }
    if (!to.is_partial) {
      for (const int distance : {1, 2}) {
        // As an argument, it would be traced before or after `total` is read, as the host's compiler likes.
        const Expr<float> other = shfl_xor(total, distance);
        total = fold(total, other);
      }
    }
    to.buffer(place.pair()) = fold(to.buffer(place.pair()), total);
  });
}

}  // namespace tirpp::tile::detail
