// The steps at which warps wait for each other: named barriers, a cluster's barrier, and the pool of registers.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "tirpp/detail/sim/operands.hpp"

namespace tirpp::detail::sim {

inline void elect_lane(Active& lanes, const Step& step) {
  Lanes& result = lanes.out(Operands(lanes, step).results()[0]);
  lanes.each([&](int lane) { result[lane] = lane == 0 ? 1 : 0; });
}

inline void fence_proxy(Active& lanes, const Step& /*step*/) {
  lanes.cta.ordering.proxy_fence(lanes.warp.index, lanes.mask);
}

inline void arrive_at_barrier(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const int id = in.uniform(0);
  const int threads = constant_at(in.call, 1);
  in.require(id >= 1 && id <= 15, 0, "names barrier ", id, ", but they go from 1 to 15");
  NamedBarrier& barrier = lanes.cta.async.barriers.at(id);
  const std::uint32_t own = 1U << lanes.warp.index;
  in.require(barrier.arrived == 0 || barrier.threads == threads, 0, "counts ", threads, " threads at barrier ", id,
             ", where others count ", barrier.threads);
  in.require((barrier.arrived & own) == 0, 0, "comes to barrier ", id, " again, before all the others have once");
  barrier.threads = threads;
  barrier.arrived |= own;
  if (in.call.op == ir::Intrinsic::barrier_sync) barrier.waiting |= own;
  barrier.gathered.join(lanes.cta.ordering.release(lanes.warp.index, lanes.mask));
  if (std::popcount(barrier.arrived) * warp_size < threads) return;
  each_lane(barrier.waiting, [&](int warp) { lanes.cta.ordering.acquire(warp, all_lanes, barrier.gathered); });
  barrier = {};
}

inline void wait_at_barrier(Active& lanes, const Step& step) {
  const int id = Operands(lanes, step).integer(0, 0);
  const NamedBarrier& barrier = lanes.cta.async.barriers.at(id);
  if ((barrier.waiting >> lanes.warp.index & 1) == 0) return;
  block_warp(lanes, Fault::deadlock, step, [&] {
    return concat("a deadlock: only ", std::popcount(barrier.arrived) * warp_size, " of ", barrier.threads,
                  " threads come to barrier ", id);
  });
}

inline void arrive_at_cluster(Active& lanes, const Step& /*step*/) {
  lanes.cta.cluster->handed[++lanes.async().cluster_arrivals % 2].join(
      lanes.cta.ordering.release(lanes.warp.index, lanes.mask));
}

/// As at a cta_sync, threads that have returned are excused.
inline void wait_for_cluster(Active& lanes, const Step& step) {
  const int arrivals = lanes.async().cluster_arrivals;
  for (const Cta& cta : lanes.cta.cluster->ctas) {
    for (const Warp& warp : cta.warps) {
      if (warp.present == 0 || cta.async.warps[warp.index].cluster_arrivals >= arrivals) continue;
      return block_warp(lanes, warp.paths.empty() ? Fault::barrier_divergence : Fault::deadlock, step, [&] {
        return concat("not every thread reaches this cluster_sync: ", lanes.grid.name(cta.index, warp.thread(0)),
                      " does not, while others wait");
      });
    }
  }
  lanes.cta.ordering.acquire(lanes.warp.index, lanes.mask, lanes.cta.cluster->handed[arrivals % 2]);
}

inline void ask_for_registers(Active& lanes, const Step& step) {
  lanes.async().register_requests.push_back(constant_at(*step.node->as<ir::Call>(), 0));
}

inline void set_register_limit(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const std::vector<int>& own = lanes.async().register_requests;
  for (const WarpAsync& other : in.warpgroup()) {
    if (other.register_requests.size() < own.size()) {
      return block_warp(lanes, Fault::barrier_divergence, step,
                        [] { return std::string("not every warp of the warpgroup reaches this setmaxnreg"); });
    }
    in.require(other.register_requests[own.size() - 1] == own.back(), 0, "differs between the warps of a warpgroup");
  }
  int& limit = lanes.async().register_limit;
  int& spare = lanes.cta.async.spare_registers;
  const int wanted = constant_at(in.call, 0);
  in.require(in.call.op == ir::Intrinsic::setmaxnreg_inc ? wanted >= limit : wanted <= limit + limit % 8, 0,
             "goes from ", limit, " registers to ", wanted);
  if (wanted - limit > spare) {
    return block_warp(lanes, Fault::deadlock, step, [&] {
      return concat("a deadlock: this setmaxnreg_inc wants ", wanted - limit,
                    " more registers for each thread, but other warps have given up only ", spare);
    });
  }
  spare -= wanted - limit;
  limit = wanted;
}

}  // namespace tirpp::detail::sim
