// Runs one warp. It is a set of paths, and the one at the earliest step runs, so lanes that a branch has parted meet
// again where it ends.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "tirpp/detail/sim/state.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

class WarpRunner {
  using State = Path::State;

 public:
  WarpRunner(Grid& grid, Cta& cta, Warp& warp) : steps_(grid.code.steps), paths_(warp.paths), lanes_(grid, cta, warp) {}

  /// Runs until each lane has ended, waits or rests. Tells whether any rests.
  bool take_turn() {
    for (Path& path : paths_) {
      if (path.state == State::blocked) path.state = State::ready;
    }
    do {
      for (auto* next = earliest(); next != paths_.end(); next = earliest()) run(extract(next));
    } while (release());
    bool rests = false;
    for (Path& path : paths_) {
      if (path.state != State::resting) continue;
      path.state = State::ready;
      rests = true;
    }
    return rests;
  }

 private:
  Path* earliest() {
    auto* best = paths_.end();
    for (auto* path = paths_.begin(); path != paths_.end(); ++path) {
      if (path->state <= State::released && (best == paths_.end() || path->step < best->step)) best = path;
    }
    return best;
  }

  Path extract(const Path* position) {
    const Path path = *position;
    paths_.erase(position);
    return path;
  }

  void park(Path path) {
    if (path.mask == 0) return;
    auto* const same = ranges::find_if(
        paths_, [&](const Path& other) { return other.step == path.step && other.state == path.state; });
    same == paths_.end() ? paths_.push_back(path) : void(same->mask |= path.mask);
  }

  /// Runs one path until it parts, waits, ends, or catches up with another.
  void run(Path path) {
    auto* const prior = earliest();
    const int limit = prior == paths_.end() ? std::numeric_limits<int>::max() : prior->step;
    const int width = std::popcount(path.mask);
    lanes_.mask = path.mask;
    int at = path.step;
    bool released = path.state == State::released;
    do {
      const Step& step = steps_[at];
      ++lanes_.cta.steps;
      switch (step.flow) {
        case Flow::together:
          if (!std::exchange(released, false) && !meet_at_once(step)) return park({at, path.mask, State::in_warp_wait});
          if (step.run != nullptr) step.run(lanes_, step);
          ++at;
          break;
        case Flow::next:
          step.run(lanes_, step);
          lanes_.grid.runs[at++] += width;
          break;
        case Flow::wait:
          lanes_.blocked = 0;
          step.run(lanes_, step);
          if (lanes_.blocked != 0) {
            // Trying in vain is no step, so that the engine can tell when nothing moves.
            if (lanes_.blocked == path.mask) --lanes_.cta.steps;
            park({at, lanes_.blocked, State::blocked});
            return park({at + 1, path.mask & ~lanes_.blocked});
          }
          ++at;
          break;
        case Flow::jump: at = step.target; break;
        case Flow::repeat:
        case Flow::branch: {
          const LaneMask taken = zero_lanes(step.a);
          const bool parts = taken != 0 && taken != path.mask;
          const bool rests = step.flow == Flow::repeat && taken != 0 && ends_turn(step, std::countr_zero(taken));
          if (parts || rests) {
            lanes_.grid.counts[at].divergent_branches += parts ? 1 : 0;
            park({step.target, taken, rests ? State::resting : State::ready});
            return park({at + 1, path.mask & ~taken});
          }
          at = taken == 0 ? at + 1 : step.target;
          break;
        }
        case Flow::barrier: return park({at, path.mask, State::in_barrier});
        case Flow::leave: lanes_.warp.present &= ~path.mask; return;
        case Flow::end: return;
      }
    } while (at < limit);
    park({at, path.mask});
  }

  /// Charges for one more iteration of a loop, and tells whether the warp's turn is over.
  bool ends_turn(const Step& step, int lane) {
    Grid& grid = lanes_.grid;
    Cta& cta = lanes_.cta;
    const LoopPosition here{grid.position(step), lanes_.warp.thread(lane)};
    // Many CTAs may be waiting together, so their polls also count together, each as a step in every lane.
    if (step.b == poll_cost) ++grid.polls;
    const std::int64_t used = std::max(cta.steps, grid.polls * warp_size);
    // Of the loops that still repeat, the outermost is the one that does not end.
    if (used > grid.step_limit / 2 && here.step > cta.outermost.step) cta.outermost = here;
    if (used > grid.step_limit) {
      grid.fail(Fault::step_limit, steps_[cta.outermost.step], cta.index, cta.outermost.thread,
                concat("this loop has not ended within the limit of ", grid.step_limit,
                       " steps, which SimulationOptions::step_limit or TIRPP_STEP_LIMIT can raise"));
    }
    lanes_.warp.turn += step.b;
    if (step.b == 0 || lanes_.warp.turn <= turn_length) return false;
    if (cta.resting.step < 0) cta.resting = here;
    return true;
  }

  [[nodiscard]] LaneMask zero_lanes(Register condition) const {
    const Lanes& values = lanes_.in(condition);
    LaneMask zeros = 0;
    lanes_.each([&](int lane) { zeros |= LaneMask{values[lane] == 0} << lane; });
    return zeros;
  }

  /// Of the lanes that have `arrived` with their `masks`, the groups that are complete go on, and are given.
  LaneMask meet(LaneMask arrived, const Lanes& masks, bool orders) {
    const LaneMask present = lanes_.warp.present;
    LaneMask free = 0;
    while (arrived != 0) {
      const auto wanted = static_cast<LaneMask>(masks[std::countr_zero(arrived)]);
      LaneMask group = 0;
      each_lane(arrived, [&](int lane) { group |= LaneMask{((masks[lane] ^ wanted) & present) == 0} << lane; });
      arrived &= ~group;
      if (group != (wanted & present)) continue;
      free |= group;
      if (orders) lanes_.cta.ordering.warp_sync(lanes_.warp.index, wanted);
    }
    return free;
  }

  /// Whether the active lanes need wait for no others.
  bool meet_at_once(const Step& step) {
    const Lanes& masks = lanes_.in(step.a);
    if (step.a < 0 && masks[0] == all_lanes && step.run != nullptr) return lanes_.mask == lanes_.warp.present;
    lanes_.each([&](int lane) {
      if (((masks[lane] >> lane) & 1) != 0) return;
      lanes_.fail(Fault::barrier_divergence, step, lane,
                  concat("lane ", lane, " runs a shuffle, a ballot, a redux or a warp_sync whose mask leaves it out"));
    });
    return meet(lanes_.mask, masks, step.run == nullptr) == lanes_.mask;
  }

  /// Frees the lanes that wait for their warp, and need no longer. Any `warp_sync` meets any other of the same mask.
  bool release() {
    Lanes masks;
    LaneMask in_sync = 0;
    LaneMask free = 0;
    for (const Path& path : paths_) {
      if (path.state != State::in_warp_wait) continue;
      const Step& step = steps_[path.step];
      each_lane(path.mask, [&](int lane) { masks[lane] = lanes_.in(step.a)[lane]; });
      step.run == nullptr ? in_sync |= path.mask : free |= meet(path.mask, masks, false);
    }
    free |= meet(in_sync, masks, true);
    if (free == 0) return false;
    for (const Path& path : std::exchange(paths_, {})) {
      park({path.step, path.mask & free, State::released});
      park({path.step, path.mask & ~free, path.state});
    }
    return true;
  }

  const Vector<Step>& steps_;
  Vector<Path>& paths_;
  Active lanes_;
};

}  // namespace tirpp::detail::sim
