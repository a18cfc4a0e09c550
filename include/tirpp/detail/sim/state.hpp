// The state of a running launch, and the view of it that a step gets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "tirpp/detail/sim/async_state.hpp"
#include "tirpp/detail/sim/code.hpp"
#include "tirpp/detail/sim/shadow.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/sim/report.hpp"

namespace tirpp::detail::sim {

/// What memory and registers hold before anything is written: a NaN in every float type.
inline constexpr Bits junk = ~Bits{0};

/// Lanes of one warp that are at the same step.
struct Path {
  enum class State : std::uint8_t {
    ready,
    released,  ///< Ready, and the lanes that its `together` step waited for have arrived.
    resting,   ///< It has polled for long enough, and lets others run.
    in_warp_wait,
    in_barrier,
    blocked,  ///< It tries its step again in the next round.
  };

  int step = 0;
  LaneMask mask = 0;
  State state = State::ready;
};

struct Warp {
  int index = 0;
  LaneMask present = 0;  ///< The lanes that exist and have not left by a `Return`.
  int turn = 0;          ///< How much of its turn it has used, which may span many barriers.
  Vector<Path> paths{};
  Vector<Lanes> registers{};

  [[nodiscard]] int thread(int lane) const { return index * warp_size + lane; }
};

/// For each byte of some memory, whether anything has written it.
using Written = Vector<std::uint8_t>;

/// A thread at the end of a loop.
struct LoopPosition {
  int step = -1;
  int thread = 0;
};

struct Cluster;

struct Cta {
  Shadow shadow;  ///< Of its shared memory.
  std::int64_t index = 0;
  Vector<Warp> warps{};
  Vector<std::byte> shared{};
  Vector<std::byte> local{};
  Written shared_written{};
  Written local_written{};
  HappensBefore ordering{};
  std::int64_t steps = 0;
  LoopPosition outermost{};  ///< Of the loops that have repeated since half of its steps were used.
  LoopPosition resting{};
  AsyncState async{};
  Cluster* cluster = nullptr;
};

/// CTAs that start together. A launch without clusters has them of one.
struct Cluster {
  Vector<Cta> ctas{};
  std::array<SyncClocks, 2> handed{};  ///< At its even barriers, and at its odd ones.
  int mbarriers = 0;
};

/// The bytes behind a buffer, and their shadow memory.
struct Memory : BoundBuffer {
  std::uint8_t* written = nullptr;  ///< Null if all are.
  Shadow* shadow = nullptr;         ///< Null if no two threads can race on them.
  std::uint64_t shadow_offset = 0;
  /// Whether they can hand on a release. Where no atomic's result is used, nothing waits, and any order is luck.
  bool is_heard = true;
};

/// A read of unwritten memory, which is a race instead if another thread turns out to write it.
struct DeferredFault {
  const std::byte* memory;
  SimulationError error;
};

/// What all the CTAs of a launch share.
struct Grid {
  const Code& code;
  const LaunchSize& size;
  std::int64_t step_limit = 0;
  bool counts_traffic = false;
  Vector<Lanes> constants{};
  std::vector<std::int64_t> shared_sizes{};
  Vector<Memory> globals{};  ///< For each parameter.
  std::list<Shadow> shadows{};
  ReleaseClocks release_clocks{};
  std::optional<DeferredFault> deferred_fault{};
  std::optional<Fault> sought{};     ///< Once all threads are stuck: those that wait for this reason throw.
  std::int64_t polls = 0;            ///< Since a CTA last ended.
  std::vector<std::int64_t> runs{};  ///< For each step, in how many lanes it ran,
  Vector<LineCounts> counts{};       ///< and what else it cost.

  /// The coordinate along `axis` of a flat index among the CTAs, at `level` 0, or among the threads, at `level` 3.
  [[nodiscard]] std::int64_t coordinate(std::int64_t flat, int level, int axis) const {
    for (int inner = 0; inner < axis; ++inner) flat /= size.extents[level + inner];
    return flat % size.extents[level + axis];
  }

  /// "block (0, 0, 0), thread (5, 0, 0)".
  [[nodiscard]] std::string name(std::int64_t cta, int thread) const {
    const auto triple = [&](std::int64_t flat, int level) {
      return join(std::array{0, 1, 2}, [&](int axis) { return coordinate(flat, level, axis); });
    };
    return concat("block (", triple(cta, 0), "), thread (", triple(thread, 3), ')');
  }

  [[nodiscard]] int position(const Step& step) const { return static_cast<int>(&step - code.steps.data()); }

  /// Before anything that would let a value from unwritten memory out.
  void raise_deferred_fault() const {
    if (deferred_fault) throw deferred_fault->error;
  }

  [[noreturn]] void fail(Fault kind, const Step& step, std::int64_t cta, int thread, const std::string& what) const {
    raise_deferred_fault();
    throw SimulationError(kind, step.node->span, concat(what, ", in ", name(cta, thread)));
  }
};

/// The active lanes of a warp.
class Active {
 public:
  Active(Grid& of_grid, Cta& of_cta, Warp& of_warp) : grid(of_grid), cta(of_cta), warp(of_warp) {}

  [[nodiscard]] const Lanes& in(Register index) const {
    return index >= 0 ? warp.registers[index] : grid.constants[~index];
  }
  [[nodiscard]] Lanes& out(Register index) const { return warp.registers[index]; }

  template <class Action>
  [[gnu::always_inline]] void each(Action action) const {
    each_lane(mask, action);
  }

  [[nodiscard]] std::string name(int lane) const { return grid.name(cta.index, warp.thread(lane)); }

  [[noreturn]] void fail(Fault kind, const Step& step, int lane, const std::string& what) const {
    grid.fail(kind, step, cta.index, warp.thread(lane), what);
  }

  /// Keeps `lane` at a step that waits. If nothing can go on, that is a fault of this `kind`, which `why()` describes.
  template <class Why>
  void block(Fault kind, const Step& step, int lane, Why why) {
    if (grid.sought == kind) fail(kind, step, lane, why());
    blocked |= LaneMask{1} << lane;
  }

  /// Some of the lanes.
  [[nodiscard]] Active only(LaneMask some) const {
    Active part = *this;
    part.mask = some;
    return part;
  }

  [[nodiscard]] WarpAsync& async() const { return cta.async.warps[warp.index]; }

  Grid& grid;
  Cta& cta;
  Warp& warp;
  LaneMask mask = 0;
  LaneMask blocked = 0;
};

}  // namespace tirpp::detail::sim
