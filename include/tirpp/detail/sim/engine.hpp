// Runs a launch with the GPU's thread model, on one host thread.
//
// A cluster, which is usually one CTA, runs until it ends, unless it polls. When CTAs have polled for long and none has
// ended, more start, since those may be what they are waiting for.
#pragma once

#include <algorithm>
#include <bit>
#include <list>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/sim/deadlock.hpp"
#include "tirpp/detail/sim/warp_runner.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

class Engine {
 public:
  /// `written` has an entry for each parameter, which is empty if all its memory counts as written.
  Engine(Grid grid, const Launch& launch, const BoundArguments& arguments, ArrayView<Written> written)
      : grid_(std::move(grid)) {
    Vector<Bits> constants = grid_.code.constants;
    const auto& variables = arguments.environment.values;
    for (std::size_t i = 0; i < variables.size(); ++i) constants[i] = variables[i].second;
    constants[variables.size()] = arguments.environment.sm_count;
    constants[variables.size() + 1] = arguments.environment.max_active_clusters;
    for (std::size_t i = 0; i < arguments.buffers.size(); ++i)
      constants[variables.size() + 2 + i] = arguments.buffers[i].address;
    for (const Bits bits : constants) grid_.constants.emplace_back().fill(bits);
    for (const SharedBuffer& shared : launch.shared)
      grid_.shared_sizes.push_back(allocation_bytes(*shared.buffer, arguments.environment));
    for (std::size_t i = 0; i < written.size(); ++i)
      grid_.globals.push_back({arguments.buffers[i], written[i].empty() ? nullptr : written[i].data()});
    grid_.runs.resize(grid_.code.steps.size());
    grid_.counts.resize(grid_.code.steps.size());
    cast_shadows(launch);
  }

  void run() {
    // No GPU holds more than this at once, so no correct kernel needs more to be started.
    constexpr int most_multiprocessors = 256;
    const std::size_t most = most_multiprocessors * std::min(32, 2048 / grid_.size.threads()) / grid_.code.cluster;
    // A lock passes through a warp in 32 rounds.
    constexpr int patience = 40;
    std::list<Cluster> resident;
    std::list<Cluster> spare;
    std::size_t wanted = 1;
    std::int64_t quiet = 0;
    DeadlockFinder deadlocks;
    for (std::int64_t started = 0; started < grid_.size.ctas() || !resident.empty();) {
      for (; started < grid_.size.ctas() && resident.size() < wanted; quiet = 0) {
        if (spare.empty()) spare.emplace_back();
        resident.splice(resident.end(), spare, spare.begin());
        start(resident.back(), std::exchange(started, started + grid_.code.cluster));
      }
      ++quiet;
      for (auto cluster = resident.begin(); cluster != resident.end();) {
        const auto turn = cluster++;
        if (!take_turn(*turn)) continue;
        spare.splice(spare.end(), resident, turn);
        quiet = grid_.polls = 0;
      }
      if (started < grid_.size.ctas() && wanted < most) {
        if (quiet >= patience) wanted = std::min(2 * wanted, most);
      } else if (quiet > 0 && !grid_.code.has_twins && deadlocks.is_stuck(grid_, resident, quiet)) {
        fail_stuck(resident.front(), grid_.size.ctas() - started);
      }
    }
    grid_.raise_deferred_fault();
  }

  /// Appends what each step has cost.
  void report(Vector<LineCounts>& counts) const {
    for (const Step& step : grid_.code.steps) {
      LineCounts& own = counts.emplace_back(grid_.counts[grid_.position(step)]);
      own.span = step.node->span;
      (step.arithmetic.dtype.is_float() ? own.float_operations : own.integer_operations) =
          grid_.runs[grid_.position(step)] * step.operations;
    }
  }

 private:
  static constexpr int widest_access = 16;

  /// Parameters whose memory overlaps share one shadow. Memory that the launch does not write needs none.
  void cast_shadows(const Launch& launch) {
    std::vector<int> granules(grid_.globals.size(), widest_access);
    Vector<bool> listeners(grid_.globals.size());
    for (const MemoryAccess& access : grid_.code.accesses) {
      const Storage& storage = grid_.code.views[access.view].storage;
      if (storage.space != Space::global && storage.space != Space::shared) continue;
      int& granule = storage.space == Space::shared ? shared_granule_ : granules[storage.position];
      granule = std::min(granule, access.alignment);
      if (storage.space == Space::global && access.listens) listeners[storage.position] = true;
    }
    const auto start = [&](std::size_t i) { return std::bit_cast<std::uintptr_t>(grid_.globals[i].pointer); };
    Vector<std::size_t> order;
    for (std::size_t i = 0; i < grid_.globals.size(); ++i) {
      if (grid_.globals[i].bytes > 0) order.push_back(i);
    }
    ranges::sort(order, {}, start);
    for (auto* next = order.begin(); next != order.end();) {
      auto* const first = next;
      bool writes = false;
      bool is_heard = false;
      int granule = widest_access;
      for (std::uintptr_t end = start(*first) + 1; next != order.end() && start(*next) < end; ++next) {
        end = std::max<std::uintptr_t>(end, start(*next) + grid_.globals[*next].bytes);
        writes = writes || launch.writes[*next];
        is_heard = is_heard || listeners[*next];
        granule = std::min(granule, granules[*next]);
      }
      if (!writes) continue;
      Shadow& shadow = grid_.shadows.emplace_back(granule, grid_.code.needs_clocks);
      for (const std::size_t i : ArrayView(first, next - first)) {
        grid_.globals[i].is_heard = is_heard;
        grid_.globals[i].shadow = &shadow;
        grid_.globals[i].shadow_offset = start(i) - start(*first) + grid_.globals[*first].address % granule;
      }
    }
  }

  void start(Cluster& cluster, std::int64_t index) const {
    while (std::ssize(cluster.ctas) < grid_.code.cluster)
      cluster.ctas.push_back({Shadow(shared_granule_, grid_.code.needs_clocks)});
    cluster.handed = {};
    cluster.mbarriers = 0;
    for (Cta& cta : cluster.ctas) {
      cta.cluster = &cluster;
      start(cta, index++);
    }
  }

  void start(Cta& cta, std::int64_t index) const {
    const int threads = grid_.size.threads();
    const int warps = (threads + warp_size - 1) / warp_size;
    cta.index = index;
    cta.steps = 0;
    cta.outermost = {};
    cta.shared.assign(grid_.size.shared_bytes, static_cast<std::byte>(junk));
    cta.local.assign(grid_.code.local_bytes * threads, static_cast<std::byte>(junk));
    cta.shared_written.assign(cta.shared.size(), 0);
    cta.local_written.assign(cta.local.size(), 0);
    cta.shadow.clear();
    cta.ordering.start(static_cast<std::uint32_t>(index), threads, grid_.code.needs_clocks);
    if (grid_.code.has_instructions) cta.async = AsyncState(threads, grid_.code);
    const bool reused = !cta.warps.empty();
    cta.warps.resize(warps);
    const std::array place{grid_.coordinate(index, 0, 0), grid_.coordinate(index, 0, 1), grid_.coordinate(index, 0, 2)};
    for (int i = 0; i < warps; ++i) {
      Warp& warp = cta.warps[i];
      warp.index = i;
      warp.present = all_lanes >> std::max(0, warp.thread(warp_size) - threads);
      warp.paths.assign(1, {0, warp.present});
      warp.registers.resize(grid_.code.registers);
      for (int axis = 0; axis < 3; ++axis) {
        warp.registers[axis].fill(place[axis]);
        for (int lane = 0; lane < warp_size && !reused; ++lane)
          warp.registers[3 + axis][lane] = grid_.coordinate(warp.thread(lane), 3, axis);
      }
    }
  }

  /// Runs until the cluster has ended, which it tells, or rests.
  bool take_turn(Cluster& cluster) {
    for (Cta& cta : cluster.ctas) {
      cta.resting = {};
      for (Warp& warp : cta.warps) warp.turn = 0;
    }
    Round round = Round::moved;
    while (round == Round::moved) round = run_round(cluster);
    if (round == Round::rests) return false;
    if (round == Round::stuck) {
      // A wait whose own count or phase is wrong is the cause of the others.
      for (const Fault kind :
           {Fault::wrong_byte_count, Fault::wrong_phase, Fault::barrier_divergence, Fault::deadlock}) {
        grid_.sought = kind;
        run_round(cluster);
      }
    }
    for (const Cta& cta : cluster.ctas) check_visits(cta);
    return true;
  }

  /// Each outweighs those before it.
  enum class Round : std::uint8_t { ended, stuck, moved, rests };

  Round run_round(Cluster& cluster) {
    Round round = Round::ended;
    for (Cta& cta : cluster.ctas) round = std::max(round, run_round(cta));
    return round;
  }

  Round run_round(Cta& cta) {
    const std::int64_t before = cta.steps;
    bool rests = false;
    for (Warp& warp : cta.warps) rests = WarpRunner(grid_, cta, warp).take_turn() || rests;
    if (rests) return Round::rests;
    const auto is_blocked = [](const Warp& warp) {
      return ranges::count(warp.paths, Path::State::blocked, &Path::state) != 0;
    };
    auto* const waiting = ranges::find_if(cta.warps, [](const Warp& warp) { return !warp.paths.empty(); });
    if (waiting == cta.warps.end() || (grid_.code.has_instructions && ranges::any_of(cta.warps, is_blocked))) {
      // A CTA that has just ended may have freed another of its cluster.
      if (cta.steps != before && (waiting != cta.warps.end() || grid_.code.cluster > 1)) return Round::moved;
      return waiting == cta.warps.end() ? Round::ended : Round::stuck;
    }
    pass_barrier(cta, *waiting);
    return Round::moved;
  }

  /// Some thread of a CTA must have waited for all that reached into its shared memory.
  void check_visits(const Cta& cta) const {
    for (const auto& [source, then] : cta.async.visits) {
      const int by = source.thread;
      bool is_known = false;
      for (int thread = 0; thread < grid_.size.threads() && !is_known; ++thread)
        is_known = cta.ordering.precedes(then, by % warp_size, thread / warp_size, thread % warp_size);
      if (is_known) continue;
      const Step& step = grid_.code.steps[then.step];
      grid_.fail(Fault::exit_in_flight, step, then.cta, by,
                 concat("CTA ", cta.index, " can end while this ", row_of(step.node->as<ir::Call>()->op).name,
                        " still needs its shared memory: one of its threads must wait for it first"));
    }
  }

  [[noreturn]] void fail_stuck(const Cluster& cluster, std::int64_t unstarted) const {
    const Cta& cta = *ranges::find_if(cluster.ctas, [](const Cta& each) { return each.resting.step >= 0; });
    grid_.fail(Fault::deadlock, grid_.code.steps[cta.resting.step], cta.index, cta.resting.thread,
               concat("a deadlock: this loop waits for what no running thread will do",
                      unstarted > 0 ? concat(", and no GPU has room to start the other ", unstarted, " CTAs") : ""));
  }

  /// Every thread waits or has ended. Unless all wait at one barrier, none will ever go on.
  void pass_barrier(Cta& cta, Warp& waiting) {
    const Path first = waiting.paths.front();
    for (Warp& warp : cta.warps) {
      for (const Path& path : warp.paths) {
        if (path.state == Path::State::in_warp_wait) diverge(cta, warp, path, warp);
      }
      auto* const arrived = ranges::find(warp.paths, first.step, &Path::step);
      if ((arrived == warp.paths.end() ? 0 : arrived->mask) != warp.present) diverge(cta, waiting, first, warp);
    }
    for (Warp& warp : cta.warps) {
      if (!warp.paths.empty()) warp.paths.front() = {first.step + 1, warp.present};
    }
    cta.ordering.barrier();
  }

  /// Reports that `path` of `waiter` waits for a lane of `absent` that will not come.
  [[noreturn]] void diverge(Cta& cta, Warp& waiter, const Path& path, Warp& absent) {
    const Step& step = grid_.code.steps[path.step];
    const Active lanes(grid_, cta, waiter);
    const int lane = std::countr_zero(path.mask);
    LaneMask missing =
        absent.present & (step.flow == Flow::barrier ? all_lanes : static_cast<LaneMask>(lanes.in(step.a)[lane]));
    for (const Path& other : absent.paths) missing &= other.step == path.step ? ~other.mask : all_lanes;
    if (missing == 0) {
      lanes.fail(Fault::barrier_divergence, step, lane,
                 concat("the lanes in the mask of this ", row_of(step.node->as<ir::Call>()->op).name,
                        " do not all give that same mask"));
    }
    const int late = std::countr_zero(missing);
    auto* const elsewhere =
        ranges::find_if(absent.paths, [&](const Path& other) { return ((other.mask >> late) & 1) != 0; });
    lanes.fail(
        Fault::barrier_divergence, step, lane,
        concat("not every thread reaches this ", row_of(step.node->as<ir::Call>()->op).name, ": ",
               Active(grid_, cta, absent).name(late),
               elsewhere == absent.paths.end() ? " ended without it"
                                               : concat(" waits at ", grid_.code.steps[elsewhere->step].node->span),
               ", while others wait"));
  }

  Grid grid_;
  int shared_granule_ = widest_access;
};

}  // namespace tirpp::detail::sim
