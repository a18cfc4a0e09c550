// The steps on an mbarrier.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include "tirpp/detail/sim/operands.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// PTX keeps an mbarrier's counts in 20 bits.
inline constexpr int mbarrier_limit = (1 << 20) - 1;

/// What its memory holds here. Its state is kept apart.
inline constexpr Bits mbarrier_bits = 0xBA221E2BA221E2U;

/// The barrier that `lane` names in `at`, in the CTA `destination`. Its initialization must come first.
inline Mbarrier& mbarrier_in(Cta& destination, const Addresses& at, int lane) {
  const auto known = destination.async.mbarriers.find(at.memory.address + at.offsets[lane]);
  if (known == destination.async.mbarriers.end()) {
    at.lanes.fail(
        Fault::uninitialized_read, at.step, lane,
        concat("the mbarrier ", at.element(lane), " of CTA ", destination.index, " is used before any mbarrier_init"));
  }
  Addresses there = at;
  there.memory = memory_of(Active(at.lanes.grid, destination, at.lanes.warp), at.view.storage);
  check_races(there, Use::atomic_read, LaneMask{1} << lane);
  if (load_as<Bits>(there[lane]) != mbarrier_bits)
    at.lanes.fail(Fault::invalid_instruction, at.step, lane,
                  concat("the mbarrier ", at.element(lane), " has been overwritten"));
  return known->second;
}

inline Cta& cta_of_rank(const Operands& in, int lane, int rank) {
  Vector<Cta>& ctas = in.lanes.cta.cluster->ctas;
  in.require(rank >= 0 && rank < std::ssize(ctas), lane, "names CTA ", rank, " of a cluster of ", ctas.size());
  return ctas[rank];
}

inline void initialize_mbarrier(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const Addresses at(lanes, in.address(0));
  check_races(at, Use::write, lanes.mask);
  mark_written(at);
  lanes.each([&](int lane) {
    const int count = in.integer(1, lane);
    in.require(count >= 1 && count <= mbarrier_limit, lane, "counts ", count, " arrivals, but can from 1 to ",
               mbarrier_limit);
    Mbarrier& barrier = lanes.cta.async.mbarriers[at.memory.address + at.offsets[lane]];
    const int channel = barrier.count > 0 ? static_cast<int>(barrier.channel)
                                          : static_cast<int>(Channel::first_mbarrier) + lanes.cta.cluster->mbarriers++;
    if (channel > std::numeric_limits<std::uint16_t>::max())
      throw LaunchError(step.node->span, "this cluster has more mbarriers than the simulator can keep track of");
    barrier = {static_cast<Channel>(channel), count, count};
    barrier.seen.resize(lanes.grid.size.threads());
    std::memcpy(at[lane], &mbarrier_bits, sizeof mbarrier_bits);
  });
}

inline std::string byte_count_fault(const Addresses& at, int lane, const Mbarrier& barrier) {
  return concat("a wrong byte count: phase ", barrier.phase, " of ", at.element(lane), " expects ",
                barrier.expected_bytes, " bytes, but its copies bring ", barrier.copied_bytes);
}

/// A wait that passes during a phase must come before that phase can end. Otherwise it may be too late for its parity,
/// and then it waits for another phase. A warp has passed it once a wgmma that it started later has ended.
inline void check_late_waits(const Addresses& at, int lane, const Mbarrier& barrier) {
  // Copies are still to come, and may show that the stage is in use, which says more.
  const std::uint32_t warps = barrier.copied_bytes < barrier.expected_bytes ? barrier.idle_warps : ~0U;
  for (const auto& [warp, wait] : barrier.last_waits) {
    bool is_known = (warps >> warp & 1) == 0;
    each_lane(wait.second, [&](int waiter) {
      for (const Channel channel : {Channel::none, Channel::wgmma}) {
        Epoch then = wait.first;
        then.channel = channel;
        is_known = is_known || HappensBefore::knows(barrier.gathered.known, then, then.warp * warp_size + waiter);
      }
    });
    if (is_known) continue;
    const Grid& grid = at.lanes.grid;
    throw SimulationError(
        Fault::wrong_phase, grid.code.steps[wait.first.step].node->span,
        concat("a wrong phase: with the parity ", (barrier.phase + 1) % 2,
               ", this mbarrier_wait passes only until phase ", barrier.phase, " of ", at.element(lane),
               " ends, but nothing keeps the arrival at ", barrier.last_arrival->node->span, " from ending it first",
               ", in ", grid.name(wait.first.cta, warp * warp_size + std::countr_zero(wait.second))));
  }
}

inline void arrive_at_mbarrier(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const Addresses at(lanes, in.address(0));
  lanes.each([&](int lane) {
    const bool remote = in.call.op == ir::Intrinsic::mbarrier_arrive_remote;
    Cta& destination = remote ? cta_of_rank(in, lane, in.integer(1, lane)) : lanes.cta;
    Mbarrier& barrier = mbarrier_in(destination, at, lane);
    if (&destination != &lanes.cta) note_visit(lanes, lane, step, destination, Channel::none);
    if (barrier.pending == 0) {
      throw SimulationError(
          Fault::wrong_phase, step.node->span,
          concat("a wrong phase: phase ", barrier.phase, " of ", at.element(lane), " has had all its ", barrier.count,
                 " arrivals, and no thread has waited for it before this one, in ", lanes.name(lane)));
    }
    if (in.call.op == ir::Intrinsic::mbarrier_arrive_expect) {
      const int bytes = in.integer(1, lane);
      in.require(bytes >= 0 && bytes <= mbarrier_limit, lane, "expects ", bytes, " bytes, but can from 0 to ",
                 mbarrier_limit);
      barrier.expected_bytes += bytes;
    }
    barrier.gathered.join(lanes.cta.ordering.release(lanes.warp.index, LaneMask{1} << lane));
    barrier.last_arrival = &step;
    if (--barrier.pending == 0) check_late_waits(at, lane, barrier);
  });
}

inline void end_phase_if_complete(const Addresses& at, int lane, Mbarrier& barrier) {
  if (barrier.pending > 0 || barrier.copied_bytes < barrier.expected_bytes) return;
  if (barrier.copied_bytes > barrier.expected_bytes)
    at.lanes.fail(Fault::wrong_byte_count, at.step, lane, byte_count_fault(at, lane, barrier));
  check_late_waits(at, lane, barrier);
  ++barrier.phase;
  barrier.idle_warps = 0;
  barrier.pending = barrier.count;
  barrier.expected_bytes = barrier.copied_bytes = 0;
  barrier.handed = barrier.gathered;
  barrier.last_waits.clear();
  barrier.witnesses[barrier.phase % 2].clear();
}

inline void block_at_mbarrier(Active& lanes, const Addresses& at, int lane, const Mbarrier& barrier) {
  if (barrier.pending == 0)
    return lanes.block(Fault::wrong_byte_count, at.step, lane, [&] { return byte_count_fault(at, lane, barrier); });
  const bool missed = barrier.seen[lanes.warp.thread(lane)] < barrier.phase;
  lanes.block(missed ? Fault::wrong_phase : Fault::deadlock, at.step, lane, [&] {
    return concat(missed ? "a wrong phase" : "a deadlock", ": with the parity ", barrier.phase % 2,
                  ", this mbarrier_wait is for phase ", barrier.phase, " of ", at.element(lane), ", which gets ",
                  barrier.count - barrier.pending, " of its ", barrier.count, " arrivals",
                  missed ? concat("; it has not waited for phase ", barrier.phase - 1, ", which has ended") : "");
  });
}

/// A thread that has skipped a phase must know from another that it has ended. Otherwise this wait could have come two
/// phases sooner, and passed.
inline void check_skipped_phase(const Addresses& at, int lane, const Mbarrier& barrier) {
  const Active& lanes = at.lanes;
  bool is_known = false;
  for (const Waits& waits : barrier.witnesses) {
    for (const auto& [warp, wait] : waits) {
      each_lane(wait.second, [&](int by) {
        is_known = is_known || lanes.cta.ordering.precedes(wait.first, by, lanes.warp.index, lane);
      });
    }
  }
  if (is_known) return;
  const Vector<Epoch>& clobbering = lanes.cta.shadow.clobbering_copies();
  if (const auto* const copy = ranges::find(clobbering, barrier.channel, &Epoch::channel); copy != clobbering.end()) {
    lanes.fail(Fault::stage_in_use, at.step, lane,
               concat("memory is refilled while it is in use: before this wait for ", at.element(lane),
                      ", the copy at ", lanes.grid.code.steps[copy->step].node->span,
                      " has replaced what nobody had read; it must wait for the readers"));
  }
  lanes.fail(Fault::wrong_phase, at.step, lane,
             concat("a wrong phase: this mbarrier_wait finds that phase ", barrier.phase - 1, " of ", at.element(lane),
                    " has ended, but nothing orders it after phase ", barrier.phase - 2,
                    ", before whose end it would pass too"));
}

/// Lanes that name one barrier and one parity are served together.
inline void wait_at_mbarrier(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const Addresses at(lanes, in.address(0));
  for (LaneMask rest = lanes.mask; rest != 0;) {
    const int first = std::countr_zero(rest);
    const int parity = in.integer(1, first);
    in.require(parity == 0 || parity == 1, first, "takes a parity of 0 or 1, not ", parity);
    LaneMask alike = 0;
    each_lane(rest, [&](int lane) {
      alike |= LaneMask{at.offsets[lane] == at.offsets[first] && in.integer(1, lane) == parity} << lane;
    });
    rest &= ~alike;
    Mbarrier& barrier = mbarrier_in(lanes.cta, at, first);
    end_phase_if_complete(at, first, barrier);
    if (barrier.phase % 2 == parity) {
      each_lane(alike, [&](int lane) { block_at_mbarrier(lanes, at, lane, barrier); });
      continue;
    }
    const std::pair wait(lanes.cta.ordering.epoch(lanes.warp.index, lanes.grid.position(step)), alike);
    const int seen = barrier.seen[lanes.warp.thread(first)];
    if (seen < barrier.phase - 1) check_skipped_phase(at, first, barrier);
    barrier.witnesses[barrier.phase % 2].try_emplace(lanes.warp.index, wait);
    barrier.last_waits[lanes.warp.index] = wait;
    if (seen == barrier.phase) barrier.idle_warps |= 1U << lanes.warp.index;
    if (barrier.pending == 0) check_late_waits(at, first, barrier);
    each_lane(alike, [&](int lane) { barrier.seen[lanes.warp.thread(lane)] = barrier.phase; });
    lanes.cta.ordering.acquire(lanes.warp.index, alike, barrier.handed);
  }
}

}  // namespace tirpp::detail::sim
