// What the tile compiler asks of register layouts: those of an operation's operands, and those for a given shape.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/subscripts.hpp"

namespace tirpp::detail::tiling {

inline int power_of_two_from(std::int64_t count) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// How many positions along `axis` its threads have, some of which may lie past the tile.
inline int coverage(const Distribution& layout, int axis) {
  int last = 0;
  for (const Modes* modes : {&layout.threads, &layout.values}) {
    for (const Mode& mode : *modes) last += mode.axis == axis ? (mode.size - 1) * mode.stride : 0;
  }
  return last + 1;
}

/// Whether its threads have every position of `shape`. A layout that was cut down to a slice has gaps past that.
inline bool holds_all(const Distribution& layout, const std::vector<int>& shape) {
  Modes modes = tile::product(layout.threads, layout.values);
  std::sort(modes.begin(), modes.end(), [](const Mode& a, const Mode& b) { return a.stride < b.stride; });
  for (int a = 0; a < length(shape); ++a) {
    int held = 1;
    for (const Mode& mode : modes) held += mode.axis == a && mode.stride <= held ? (mode.size - 1) * mode.stride : 0;
    if (held < shape[a]) return false;
  }
  return true;
}

inline bool same_layout(const Distribution& a, const Distribution& b) {
  return tile::coalesce(a.threads) == tile::coalesce(b.threads) && tile::coalesce(a.values) == tile::coalesce(b.values);
}

inline bool has_copies(const Distribution& layout) {
  return ranges::any_of(layout.threads, [](const Mode& mode) { return mode.size > 1 && mode.stride == 0; });
}

/// The modes of a warp's lanes, and those of the warps.
inline std::pair<Modes, Modes> lanes_and_warps(const Distribution& layout) {
  return tile::divide(layout.threads, warp_size).value_or(std::pair<Modes, Modes>{});
}

/// How many neighbours along `axis` a thread's first values are.
inline int run_along(const Distribution& layout, int axis) {
  const Modes values = tile::coalesce(layout.values);
  return !values.empty() && values[0].axis == axis && values[0].stride == 1 ? values[0].size : 1;
}

/// What an operation's threads need of an operand.
struct Projection {
  Distribution layout;  ///< In the operand's coordinates, without their offsets.
  Modes index;          ///< From a value of the operation to one of these.
};

inline std::optional<Projection> project(const Distribution& layout, const Subscripts& subscripts) {
  Projection result;
  for (const Modes* modes : {&layout.threads, &layout.values}) {
    const auto add = [&](const Mode& mode) {
      if (modes == &layout.threads) return result.layout.threads.push_back(mode);
      result.index.push_back({mode.size, mode.stride == 0 ? 0 : tile::size_of(result.layout.values)});
      if (mode.stride != 0) result.layout.values.push_back(mode);
    };
    for (const Mode& mode : tile::coalesce(*modes)) {
      const auto user = ranges::find(subscripts, mode.axis, &Subscript::axis);
      const int divisor = user == subscripts.end() || mode.stride == 0 ? 0 : user->divisor;
      const int side = static_cast<int>(user - subscripts.begin());
      if (divisor == 0 || divisor % (mode.stride * mode.size) == 0) {
        add({mode.size, 0});
      } else if (mode.stride % divisor == 0) {
        add({mode.size, mode.stride / divisor, side});
      } else if (divisor % mode.stride == 0 && mode.size % (divisor / mode.stride) == 0) {
        add({divisor / mode.stride, 0});
        add({mode.size / (divisor / mode.stride), 1, side});
      } else {
        return std::nullopt;
      }
    }
  }
  return result;
}

/// The same values, in an order that starts with their neighbours along `axis`.
inline Projection with_runs_first(Projection given, int axis) {
  Modes order;
  for (std::size_t moved = 0; moved < given.layout.values.size(); ++moved) {
    Modes& values = given.layout.values;
    const auto next =
        std::find_if(values.begin() + static_cast<std::ptrdiff_t>(moved), values.end(),
                     [&](const Mode& mode) { return mode.axis == axis && mode.stride == tile::size_of(order); });
    if (next == values.end()) break;
    const int before = tile::size_of({values.begin(), next});
    const int placed = tile::size_of(order);
    for (Mode& mode : given.index)
      mode.stride = mode.stride == before                           ? placed
                    : mode.stride >= placed && mode.stride < before ? mode.stride * next->size
                                                                    : mode.stride;
    order.push_back(*next);
    std::rotate(values.begin() + static_cast<std::ptrdiff_t>(moved), next, next + 1);
  }
  return given;
}

/// The layout of the axes in `kept`, with the operation's own coordinates.
inline Projection restricted(const Distribution& layout, AxisSet kept) {
  Subscripts subscripts(tile::max_rank);
  for (int a = 0; a < length(subscripts); ++a) subscripts[a].axis = (kept & only(a)) != 0 ? a : -1;
  return project(layout, subscripts).value_or(Projection{});
}

/// `layout` with more values where it is too small for `shape`, and fewer where they would all lie past it.
inline Distribution resized(Distribution layout, const std::vector<int>& shape) {
  for (int a = 0; a < length(shape); ++a) {
    for (Mode& mode : layout.values) {
      if (mode.axis == a && mode.stride > 0) mode.size = std::min(mode.size, divide_up(shape[a], mode.stride));
    }
    if (const int covered = coverage(layout, a); covered < shape[a])
      layout.values.push_back({divide_up(shape[a], covered), covered, a});
  }
  return {tile::coalesce(layout.threads), tile::coalesce(layout.values)};
}

inline std::vector<int> shape_of(const std::vector<Axis>& axes) {
  std::vector<int> shape;
  for (const Axis& axis : axes) shape.push_back(axis.padded);
  return shape;
}

/// The layout in which `op` finds all that `access` reads in its own registers, if the operand has `layout`.
inline std::optional<Distribution> lifted(const Op& op, const ir::BufferLoad& access, Distribution layout) {
  const std::optional<Subscripts> subscripts = subscripts_of(op, access);
  if (!subscripts || (op.long_axes() & ~op.axes_of(Expr(&access))) != 0) return std::nullopt;
  for (Modes* modes : {&layout.threads, &layout.values}) {
    for (Mode& mode : *modes) {
      const Subscript& user = (*subscripts)[mode.axis];
      if (mode.stride == 0) continue;
      if (user.axis < 0 || !user.offset->is<ir::IntImm>()) return std::nullopt;
      mode = {mode.size, mode.stride * user.divisor, user.axis};
    }
  }
  for (const Subscript& user : *subscripts) {
    if (user.divisor > 1) layout.values.insert(layout.values.begin(), {user.divisor, 1, user.axis});
  }
  const Distribution result = resized(layout, shape_of(op.axes));
  if (!holds_all(result, shape_of(op.axes))) return std::nullopt;
  // A slice that leaves most threads with nothing is better off with a layout of its own.
  for (int a = 0; a < length(op.axes); ++a) {
    if ((*subscripts).size() == op.axes.size() && is_permutation(op, access)) break;
    if (coverage(result, a) > 4 * op.axes[a].padded && tile::size_of(result.values) > 4) return std::nullopt;
  }
  return result;
}

/// Threads take runs of `run` along `unit`, `across` of them side by side, and the others lie along the other axes.
inline Distribution blocked(const std::vector<int>& shape, int unit, int run, int across, int threads) {
  Distribution layout{{{across, run, unit}}, {{run, 1, unit}}};
  const int odd = threads >> std::countr_zero(static_cast<unsigned>(threads));
  int left = threads / odd / across;
  int outermost = -1;
  for (int a = length(shape) - 1; a >= 0; --a) {
    if (a == unit) continue;
    const int taken = std::min(left, power_of_two_from(shape[a]));
    layout.threads.push_back({taken, 1, a});
    left /= taken;
    if (taken < shape[a]) outermost = a;
  }
  layout.threads.push_back({left, 0});
  if (outermost < 0 && across * run < shape[unit]) outermost = unit;
  layout.threads.push_back(outermost < 0 ? Mode{odd, 0} : Mode{odd, coverage(layout, outermost), outermost});
  if (const int covered = coverage(layout, unit); covered < shape[unit])
    layout.values.push_back({divide_up(shape[unit], covered), covered, unit});
  return resized(layout, shape);
}

/// A layout in which a warp's accesses along `unit` are coalesced, with up to `width` elements in each. Of those with
/// the fewest values, it takes the one whose rows are nearest to `best_across` threads.
inline Distribution coalesced(const std::vector<int>& shape, int unit, int width, int threads,
                              int best_across = warp_size) {
  std::int64_t size = 1;
  for (const int side : shape) size *= side;
  int run = std::min(width, power_of_two_from(shape[unit]));
  while (run > 1 && std::int64_t{run} * threads >= 2 * size) run /= 2;
  const int useful = power_of_two_from(divide_up(shape[unit], run));
  Distribution best;
  int least_cost = 0;
  for (int across = std::min({useful, run >= 4   ? 4
                                      : run == 2 ? 8
                                                 : 16});
       across <= useful && threads % across == 0; across *= 2) {
    Distribution each = blocked(shape, unit, run, across, threads);
    const int distance = std::countr_zero(static_cast<unsigned>(std::max(across / best_across, best_across / across)));
    const int cost = tile::size_of(each.values) * 16 + distance;
    if (least_cost != 0 && cost >= least_cost) continue;
    best = std::move(each);
    least_cost = cost;
  }
  return best;
}

/// A layout in which each thread has one run along `axis`, and the threads follow each other along it.
inline Distribution in_runs(const std::vector<int>& shape, int axis, int threads) {
  std::int64_t others = 1;
  for (int a = 0; a < length(shape); ++a) others *= a == axis ? 1 : shape[a];
  const int even = 1 << std::countr_zero(static_cast<unsigned>(threads));
  const int wanted = std::max(even / power_of_two_from(others), axis + 1 == length(shape) ? warp_size : 1);
  const int across = std::min(wanted, power_of_two_from(shape[axis]));
  Distribution layout = blocked(shape, axis, divide_up(shape[axis], across), across, threads);
  // The other axes come first if they are the contiguous ones.
  if (axis + 1 < length(shape) && across > 1 && across * warp_size <= even) {
    const auto parts = tile::divide(layout.threads, across);
    const auto rest = parts ? tile::divide(parts->second, even / across) : std::nullopt;
    if (parts && rest) layout.threads = tile::product(tile::product(rest->first, parts->first), rest->second);
  }
  return layout;
}

}  // namespace tirpp::detail::tiling
