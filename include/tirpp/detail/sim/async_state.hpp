// What a CTA has in flight, and the state of its barriers other than cta_sync's.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <utility>
#include <vector>

#include "tirpp/detail/sim/happens_before.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// By warp, an epoch and the lanes that waited then.
using Waits = Map<int, std::pair<Epoch, LaneMask>>;

/// A phase that has all its arrivals and bytes ends only once a thread waits for it, so that a surplus shows.
struct Mbarrier {
  Channel channel{};
  int count = 0;
  int pending = 0;
  int phase = 0;  ///< How many have ended.
  std::int64_t expected_bytes = 0;
  std::int64_t copied_bytes = 0;
  SyncClocks gathered{};  ///< Up to this phase,
  SyncClocks handed{};    ///< and up to the last.
  /// For each thread, how many phases had ended at its last wait.
  std::vector<int> seen{};
  /// The last waits that passed during this phase.
  Waits last_waits{};
  std::uint32_t idle_warps = 0;  ///< A bit for each of those that found nothing new.
  const Step* last_arrival = nullptr;
  /// The first waits that found the barrier in its latest even phase, and in its latest odd one.
  std::array<Waits, 2> witnesses{};
};

struct NamedBarrier {
  int threads = 0;
  std::uint32_t arrived = 0;  ///< A bit for each warp,
  std::uint32_t waiting = 0;  ///< and for each of those that waits.
  SyncClocks gathered{};
};

/// One word of a warp's local memory.
struct RegisterUse {
  int group = 0;  ///< Of the last wgmma that took it, from 1.
  int step = 0;
  int n = 0;
  bool accumulates = false;
  int read_in = 0;     ///< How many wgmma fences there had been when a thread last read it,
  int written_in = 0;  ///< and wrote it.
};

/// When each of a thread's groups in flight was committed.
using Groups = Vector<Time>;

struct WarpAsync {
  std::array<Groups, warp_size> copies{};
  std::array<Groups, warp_size> stores{};
  Groups wgmmas{};  ///< All of them, since the other warps of the group may be behind.
  int ended_groups = 0;
  int fences = 0;
  std::size_t started_wgmmas = 0;
  Vector<RegisterUse> registers{};
  int register_limit = 0;
  std::vector<int> register_requests{};
  int cluster_arrivals = 0;

  ArrayView<RegisterUse> registers_at(Bits offset, Bits bytes) {
    return ArrayView(registers).subspan(offset / 4, (offset + bytes + 3) / 4 - offset / 4);
  }
};

/// A thread that has reached into a CTA's shared memory, and by which channel.
struct Visitor {
  std::uint32_t cta;
  int thread;
  Channel channel;
  auto operator<=>(const Visitor&) const = default;
};

struct AsyncState {
  AsyncState() = default;
  AsyncState(int threads, const Code& code)
      : warps((threads + warp_size - 1) / warp_size), descriptors((threads + warpgroup_size - 1) / warpgroup_size) {
    for (WarpAsync& warp : warps) {
      warp.registers.resize(code.has_wgmma ? code.local_bytes / 4 : 0);
      // The assembler starts a kernel with no more registers than any of its warps will ask for.
      warp.register_limit =
          std::min(register_budget(threads, code.min_ctas), code.most_registers.value_or(max_thread_registers));
    }
  }

  Vector<WarpAsync> warps;
  /// For each warpgroup, the step and the shared addresses of each of its wgmmas, on which its warps must agree.
  Vector<Vector<std::array<Bits, 3>>> descriptors;
  Map<Bits, Mbarrier> mbarriers;  ///< By address.
  std::array<NamedBarrier, 16> barriers{};
  int spare_registers = 0;  ///< For each lane of one warp.
  /// The last access to this CTA's shared memory that it could outlive, by CTA, thread and channel.
  Map<Visitor, Epoch> visits;
};

}  // namespace tirpp::detail::sim
