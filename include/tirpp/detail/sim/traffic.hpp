// What a warp's access costs a GPU: sectors of global memory, and replays in shared memory's banks.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "tirpp/detail/sim/addresses.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail::sim {

inline constexpr int bank_count = 32;
inline constexpr int bank_bytes = 4;

/// The distinct units of `Size` bytes in which the lanes of `mask` start, `skip` bytes into their accesses.
template <int Size>
Items<Bits> distinct_units(const Addresses& at, LaneMask mask, Bits skip, Lanes& room) {
  const Bits base = at.memory.address + skip;
  std::size_t count = 0;
  Bits last = ~Bits{0};
  each_lane(mask, [&](int lane) {
    const Bits unit = room[count] = (base + at.offsets[lane]) / Size;
    count += unit != last ? 1 : 0;
    last = unit;
  });
  const ArrayView units(room.data(), count);
  if (ranges::is_sorted(units)) return units;
  ranges::sort(units);
  return units.first(ranges::unique(units) - units.begin());
}

/// An access is one instruction for each aligned piece of up to 16 bytes.
inline void count_traffic(const Addresses& at) {
  Grid& grid = at.lanes.grid;
  const Space space = at.view.storage.space;
  if (!grid.counts_traffic || (space != Space::global && space != Space::shared)) return;
  LineCounts& counts = grid.counts[grid.position(at.step)];
  const int piece = at.access.alignment;
  Lanes room;
  for (Bits skip = 0; skip < at.bytes; skip += piece) {
    if (space == Space::global) {
      counts.global_bytes += std::popcount(at.lanes.mask) * piece;
      counts.global_sectors += std::ssize(distinct_units<sector_bytes>(at, at.lanes.mask, skip, room));
      continue;
    }
    // One pass serves 128 bytes, so wide accesses go by half or quarter warps. Being aligned, two of them meet in all
    // their banks or in none.
    const int group = std::min(warp_size, bank_count * bank_bytes / piece);
    for (int first = 0; first < warp_size; first += group) {
      const LaneMask mask = at.lanes.mask & (all_lanes >> (warp_size - group) << first);
      std::array<std::uint8_t, bank_count> words{};
      int most = 1;
      for (const Bits word : distinct_units<bank_bytes>(at, mask, skip, room))
        most = std::max<int>(most, ++words[word % bank_count]);
      counts.bank_conflicts += most - 1;
    }
  }
}

}  // namespace tirpp::detail::sim
