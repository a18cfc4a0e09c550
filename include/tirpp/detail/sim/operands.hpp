// How the step of an instruction finds its operands.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/sim/memory_checks.hpp"
#include "tirpp/detail/sim/traffic.hpp"
#include "tirpp/detail/support/items.hpp"

namespace tirpp::detail::sim {

inline constexpr int warpgroup_warps = warpgroup_size / warp_size;

/// The step's `target` is the first of a list for each operand, and one for the result. A value's list has its
/// registers. An address has a step of its own that does nothing, whose access it is, and its list has that step.
struct Operands {
  Operands(const Active& of_lanes, const Step& of_step)
      : lanes(of_lanes), step(of_step), call(*step.node->as<ir::Call>()), first(std::countr_zero(lanes.mask)) {}

  [[nodiscard]] const std::vector<Register>& registers(std::size_t i) const {
    return lanes.grid.code.lists[step.target + i];
  }
  [[nodiscard]] const std::vector<Register>& results() const { return registers(call.args.size()); }
  [[nodiscard]] const Step& address(std::size_t i) const { return lanes.grid.code.steps[registers(i)[0]]; }
  [[nodiscard]] int integer(std::size_t i, int lane) const { return static_cast<int>(lanes.in(registers(i)[0])[lane]); }

  /// An operand that all the lanes must agree on.
  [[nodiscard]] int uniform(std::size_t i) const {
    lanes.each([&](int lane) {
      require(integer(i, lane) == integer(i, first), lane, "differs between lanes in operand ", i);
    });
    return integer(i, first);
  }

  /// The four warps that run this instruction together.
  [[nodiscard]] Items<WarpAsync> warpgroup() const {
    const int group = lanes.warp.index / warpgroup_warps;
    require(group < lanes.grid.size.threads() / warpgroup_size, first, "needs a whole warpgroup of ", warpgroup_size,
            " threads");
    return ArrayView(lanes.cta.async.warps).subspan(group * warpgroup_warps, warpgroup_warps);
  }

  template <class... Rule>
  void require(bool holds, int lane, const Rule&... rule) const {
    if (!holds) lanes.fail(Fault::invalid_instruction, step, lane, concat("this ", row_of(call.op).name, ' ', rule...));
  }

  const Active& lanes;
  const Step& step;
  const ir::Call& call;
  int first;  ///< The first active lane.
};

template <class Why>
void block_warp(Active& lanes, Fault kind, const Step& step, Why why) {
  lanes.each([&](int lane) { lanes.block(kind, step, lane, why); });
}

inline void do_nothing(Active& /*lanes*/, const Step& /*step*/) {}

/// Runs once the lanes that are left of a warp have come together.
inline void require_whole_warp(Active& lanes, const Step& step) {
  if (lanes.mask == all_lanes) return;
  lanes.fail(Fault::barrier_divergence, step, std::countr_zero(lanes.mask),
             concat("this ", row_of(step.node->as<ir::Call>()->op).name, " needs all 32 lanes of the warp, but only ",
                    std::popcount(lanes.mask), " are there"));
}

template <class T>
T load_as(const std::byte* memory) {
  T value{};
  std::memcpy(&value, memory, sizeof value);
  return value;
}

/// Where the byte at `address` really lies, if the 16-byte chunks of rows of `swizzle` bytes are shuffled.
inline Bits swizzled(Bits address, int swizzle) {
  return swizzle == 0 ? address : address ^ ((address >> 7 & (swizzle / 16 - 1)) << 4);
}

/// Notes that `destination` must not end before what `lane` does now on `channel`.
inline void note_visit(const Active& lanes, int lane, const Step& step, Cta& destination, Channel channel) {
  const Epoch now = lanes.cta.ordering.epoch(lanes.warp.index, lanes.grid.position(step), channel);
  destination.async.visits[{now.cta, lanes.warp.thread(lane), channel}] = now;
}

}  // namespace tirpp::detail::sim
