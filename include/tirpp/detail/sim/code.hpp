// The simulator's own program: flat steps on registers, each of which serves the active lanes of one warp.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tirpp/detail/arith/operations.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// A scalar for each lane of a warp. A vector of the IR takes one register for each of its own lanes.
using Lanes = std::array<Bits, warp_size>;
using LaneMask = std::uint32_t;
inline constexpr LaneMask all_lanes = ~LaneMask{0};

template <class Action>
[[gnu::always_inline]] inline void each_lane(LaneMask mask, Action action) {
  if (mask == all_lanes) {
    for (int lane = 0; lane < warp_size; ++lane) action(lane);
  } else {
    for (; mask != 0; mask &= mask - 1) action(std::countr_zero(mask));
  }
}

/// An index into a warp's registers or, complemented, into the constants that all warps share.
using Register = int;

class Active;
struct Step;

enum class Flow : std::uint8_t {
  next,    ///< Runs `run`.
  jump,    ///< To `target`.
  branch,  ///< To `target` where `a` is zero.
  repeat,  ///< As `branch`, back to the start of a loop. It takes `b` off the warp's turn.
  barrier,
  together,  ///< Runs `run` once all the lanes of the mask `a` have arrived.
  wait,      ///< Runs `run`, and again later for the lanes that it blocks.
  leave,     ///< A `Return`, which excuses the thread from later barriers.
  end,
};

/// A warp lets others run once its loops have used this up. One that polls an atomic is likely to be waiting for them,
/// and one that reads what they write may be.
inline constexpr int turn_length = 4096;
inline constexpr int poll_cost = turn_length / 16;

struct Step {
  void (*run)(Active&, const Step&) = nullptr;
  const ir::Node* node = nullptr;
  Register result = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
  int target = 0;  ///< A step, an access, a list, or a small constant.
  Flow flow = Flow::next;
  OperationContext arithmetic{};
  int operations = 0;  ///< How many of the author's it does in each lane.
};

enum class Space : std::uint8_t { global, shared, local, constant };

/// A parameter's memory, or an allocation.
struct Storage {
  Space space = Space::global;
  std::size_t position = 0;             ///< Among the parameters, or the launch's shared buffers.
  std::int64_t offset = 0;              ///< Of a local array, in the thread's local memory,
  std::int64_t bytes = 0;               ///< and its size.
  const std::uint8_t* table = nullptr;  ///< Constant memory, of that size.
};

/// A buffer, with its sizes in registers.
struct View {
  const ir::BufferNode* buffer = nullptr;
  Storage storage{};
  std::vector<Register> shape{};
  std::vector<Register> strides{};
  Register offset = 0;
};

/// One load, store or atomic of `elements` neighbouring elements.
struct MemoryAccess {
  std::size_t view = 0;
  std::vector<Register> indices{};
  int elements = 1;
  int alignment = 1;
  std::vector<Register> values{};  ///< One for each scalar moved.
  Bits (*combine)(Bits, Bits, Bits, OperationContext&) = nullptr;
  bool listens = false;  ///< It is an atomic whose result is used.
};

/// One launch, translated.
struct Code {
  Vector<Step> steps;
  Vector<View> views;
  Vector<MemoryAccess> accesses;
  Vector<std::vector<Register>> lists;  ///< The operands of calls that have many, and then their results.
  /// First the launch's variables, `sm_count`, `max_active_clusters` and the parameters' addresses. Each run fills
  /// them.
  Vector<Bits> constants;
  /// The first are the thread axes.
  int registers = 0;
  std::int64_t local_bytes = 0;
  bool needs_clocks = false;  ///< More than barriers and full warp_syncs orders its threads.
  bool has_twins = false;
  bool has_instructions = false;
  bool has_wgmma = false;
  int cluster = 1;
  int min_ctas = 1;
  std::optional<int> most_registers;  ///< That a setmaxnreg_inc asks for.
  /// Nodes that steps point at, and that the function does not hold.
  Vector<ir::Ptr<ir::Node>> made;
};

}  // namespace tirpp::detail::sim
