// Telling threads that wait for ever from those that only wait long.
//
// Each round of turns follows from the state before it. So once no CTA can start, a state that comes again will come
// again for ever. Brent's method finds that with one remembered state, renewed at doubling intervals.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>

#include "tirpp/detail/sim/state.hpp"
#include "tirpp/detail/support/items.hpp"

namespace tirpp::detail::sim {

class DeadlockFinder {
 public:
  /// To be called after each round in which no CTA ended or could start. `quiet` is how many such came in a row.
  bool is_stuck(const Grid& grid, const std::list<Cluster>& resident, std::int64_t quiet) {
    if (quiet == 1) threads_ = 0;
    if (quiet >= next_) {
      next_ = 2 * quiet;
      threads_ = hash(resident);
      memory_ = hash(grid);
      return false;
    }
    if (threads_ == 0 || threads_ != hash(resident)) return false;
    // Global memory may be large, so it is compared once in an interval.
    threads_ = 0;
    return memory_ == hash(grid);
  }

 private:
  static Bits mixed(Bits hash, Bits word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 32);
  }

  static Bits mixed(Bits hash, Items<std::byte> bytes) {
    for (; bytes.size() >= sizeof(Bits); bytes = bytes.subspan(sizeof(Bits))) {
      Bits word = 0;
      std::memcpy(&word, bytes.data(), sizeof word);
      hash = mixed(hash, word);
    }
    for (const std::byte each : bytes) hash = mixed(hash, static_cast<Bits>(each));
    return hash;
  }

  static Bits mixed(Bits all, const Cta& cta) {
    all = mixed(mixed(all, cta.shared), cta.local);
    for (const auto& [offset, barrier] : cta.async.mbarriers)
      all = mixed(mixed(all, barrier.phase % 2), barrier.pending);
    for (const Warp& warp : cta.warps) {
      all = mixed(all, Items<std::byte>(reinterpret_cast<const std::byte*>(warp.registers.data()),
                                        warp.registers.size() * sizeof(Lanes)));
      for (const Path& path : warp.paths) all = mixed(mixed(mixed(all, path.step), path.mask), Bits(path.state));
    }
    return all;
  }

  static Bits hash(const std::list<Cluster>& resident) {
    Bits all = 1;
    for (const Cluster& cluster : resident) {
      for (const Cta& cta : cluster.ctas) all = mixed(all, cta);
    }
    return all;
  }

  static Bits hash(const Grid& grid) {
    Bits all = 1;
    for (const Memory& memory : grid.globals) {
      if (memory.shadow != nullptr) all = mixed(all, ArrayView(memory.pointer, memory.bytes));
    }
    return all;
  }

  std::int64_t next_ = 4;
  Bits threads_ = 0;  // Zero if there is none to compare with.
  Bits memory_ = 0;
};

}  // namespace tirpp::detail::sim
