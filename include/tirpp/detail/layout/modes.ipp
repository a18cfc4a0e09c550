// The operations on layouts.
#pragma once

#include <utility>

#include "tirpp/layout/modes.hpp"

namespace tirpp::tile {

TIRPP_INLINE int size_of(const Modes& layout) {
  int size = 1;
  for (const Mode& mode : layout) size *= mode.size;
  return size;
}

TIRPP_INLINE Coordinates coordinates_of(const Modes& layout, int index) {
  Coordinates place{};
  for (const Mode& mode : layout) {
    place[mode.axis] += index % mode.size * mode.stride;
    index /= mode.size;
  }
  return place;
}

TIRPP_INLINE Modes coalesce(const Modes& layout) {
  Modes fewer;
  for (Mode mode : layout) {
    if (mode.size == 1) continue;
    if (mode.stride == 0) mode.axis = 0;
    if (!fewer.empty() && fewer.back().axis == mode.axis && fewer.back().size * fewer.back().stride == mode.stride) {
      fewer.back().size *= mode.size;
    } else {
      fewer.push_back(mode);
    }
  }
  return fewer;
}

TIRPP_INLINE Modes product(Modes first, const Modes& second) {
  for (const Mode& mode : second) first.push_back(mode);
  return first;
}

TIRPP_INLINE std::optional<std::pair<Modes, Modes>> divide(const Modes& layout, int count) {
  Modes low;
  Modes high;
  for (const Mode& mode : coalesce(layout)) {
    const int taken = count < mode.size ? count : mode.size;
    if (taken < 1 || count % taken != 0 || mode.size % taken != 0) return std::nullopt;
    if (taken > 1) low.push_back({taken, mode.stride, mode.axis});
    if (taken < mode.size) high.push_back({mode.size / taken, mode.stride * taken, mode.axis});
    count /= taken;
  }
  if (count != 1) return std::nullopt;
  return std::pair(low, high);
}

TIRPP_INLINE std::optional<Modes> fit(const std::vector<Coordinates>& table) {
  const int size = static_cast<int>(table.size());
  Modes layout;
  for (int weight = 1; weight < size; weight *= layout.back().size) {
    Mode mode{2};
    for (int axis = 0; axis < static_cast<int>(max_rank); ++axis) {
      if (table[weight][axis] > 0) mode = {2, table[weight][axis], axis};
    }
    for (Coordinates next{}; mode.size * weight < size; ++mode.size) {
      next[mode.axis] = mode.size * mode.stride;
      if (table[mode.size * weight] != next) break;
    }
    layout.push_back(mode);
  }
  if (size_of(layout) != size) return std::nullopt;
  for (int index = 0; index < size; ++index) {
    if (coordinates_of(layout, index) != table[index]) return std::nullopt;
  }
  return layout;
}

TIRPP_INLINE std::optional<Modes> compose(const Modes& outer, const Modes& inner) {
  std::vector<Coordinates> table(size_of(inner));
  for (std::size_t i = 0; i < table.size(); ++i) {
    const int index = coordinates_of(inner, static_cast<int>(i))[0];
    if (index >= size_of(outer)) return std::nullopt;
    table[i] = coordinates_of(outer, index);
  }
  return fit(table);
}

TIRPP_INLINE std::optional<std::array<Modes, max_rank>> invert(const Modes& layout) {
  // Each mode becomes one whose stride is its weight in the index. They go in the order of their old strides.
  std::array<Modes, max_rank> inverse;
  for (Modes left = layout;;) {
    Mode* least = nullptr;
    int weight = 1;
    int least_weight = 1;
    for (Mode& mode : left) {
      if (mode.size > 1 && mode.stride > 0 && (least == nullptr || mode.stride < least->stride)) {
        least = &mode;
        least_weight = weight;
      }
      weight *= mode.size;
    }
    if (least == nullptr) return inverse;
    Modes& along = inverse[least->axis];
    const int covered = size_of(along);
    if (least->stride % covered != 0) return std::nullopt;
    if (least->stride > covered) along.push_back({least->stride / covered, 0});
    along.push_back({least->size, least_weight});
    least->stride = 0;
  }
}

}  // namespace tirpp::tile
