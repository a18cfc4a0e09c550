// The algebra of layouts. A layout is a list of modes, as in CuTe, and maps an index to coordinates of any rank.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/support/config.hpp"

namespace tirpp::tile {

/// The most sides that a tile can have.
inline constexpr std::size_t max_rank = 6;

/// A place in a tile. The axes past its rank are zero.
using Coordinates = std::array<int, max_rank>;

/// One factor of an index. It counts to `size`, and each step adds `stride` to the coordinate `axis`.
struct Mode {
  int size = 1;    ///< How many values it has.
  int stride = 0;  ///< Zero if all of them have the same coordinates.
  int axis = 0;    ///< Zero in a layout whose result is one number.

  /// Whether all three members are equal.
  friend bool operator==(const Mode&, const Mode&) = default;
};

/// A layout. An index is cut into its modes, the first fastest.
using Modes = std::vector<Mode>;

/// How many indices it has.
int size_of(const Modes& layout);

/// Where `index` lies.
Coordinates coordinates_of(const Modes& layout, int index);

/// The same function with the fewest modes. Two layouts are one function exactly if these are equal.
Modes coalesce(const Modes& layout);

/// `first`, and then the modes of `second` above its own.
Modes product(Modes first, const Modes& second);

/// The layout of the first `count` indices, and that of their multiples: the two whose `product` is `layout`. Nothing
/// if `count` cuts a mode unevenly.
std::optional<std::pair<Modes, Modes>> divide(const Modes& layout, int count);

/// The layout that gives `table[i]` for each `i`, if any does.
std::optional<Modes> fit(const std::vector<Coordinates>& table);

/// The layout of `outer(inner(i))`, if there is one. `inner` gives an index of `outer`, on axis zero.
std::optional<Modes> compose(const Modes& outer, const Modes& inner);

/// For each axis, a layout of its coordinate. Their sum is the first index that lies at those coordinates, if any
/// does. Nothing if the modes of an axis overlap or interleave.
std::optional<std::array<Modes, max_rank>> invert(const Modes& layout);

/// A tile in registers. Value `v` of thread `t` lies at the sum of the two layouts' coordinates.
struct Distribution {
  Modes threads;  ///< Threads that differ only in a mode of stride zero hold copies.
  Modes values;   ///< Of one thread.
};

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/layout/modes.ipp"
#endif
