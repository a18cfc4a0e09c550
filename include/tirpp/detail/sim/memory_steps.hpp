// The steps that load, store and fence.
#pragma once

#include <algorithm>
#include <cstring>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/sim/memory_checks.hpp"
#include "tirpp/detail/sim/traffic.hpp"

namespace tirpp::detail::sim {

inline void load(Active& lanes, const Step& step) {
  const Addresses at(lanes, step);
  const DataType dtype = at.scalar();
  count_traffic(at);
  check_races(at, Use::read, lanes.mask);
  check_wgmma_registers(at, false);
  require_written(at);
  with_width(dtype.bytes(), [&](auto zero) {
    for (std::size_t i = 0; i < at.access.values.size(); ++i) {
      Lanes& result = lanes.out(at.access.values[i]);
      const std::byte* const base = at.memory.pointer + i * sizeof zero;
      lanes.each([&](int lane) {
        auto raw = zero;
        std::memcpy(&raw, base + at.offsets[lane], sizeof raw);
        result[lane] = raw;
      });
      if (dtype.is_signed()) lanes.each([&](int lane) { result[lane] = wrap_signed(result[lane], 8 * sizeof zero); });
      if (dtype.is_bool()) lanes.each([&](int lane) { result[lane] = Bits{result[lane] != 0}; });
    }
  });
}

inline void store(Active& lanes, const Step& step) {
  const Addresses at(lanes, step);
  count_traffic(at);
  check_races(at, Use::write, lanes.mask);
  check_wgmma_registers(at, true);
  mark_written(at);
  with_width(at.scalar().bytes(), [&](auto zero) {
    for (std::size_t i = 0; i < at.access.values.size(); ++i) {
      const Lanes& value = lanes.in(at.access.values[i]);
      std::byte* const base = at.memory.pointer + i * sizeof zero;
      lanes.each([&](int lane) {
        const auto raw = static_cast<decltype(zero)>(value[lane]);
        std::memcpy(base + at.offsets[lane], &raw, sizeof raw);
      });
    }
  });
}

/// Sets whether all of a buffer's memory counts as written.
inline void set_written(const Active& lanes, const Storage& storage, bool written) {
  const Memory memory = memory_of(lanes, storage);
  if (memory.written == nullptr) return;
  const LaneMask owners = storage.space == Space::local ? lanes.mask : 1;
  each_lane(owners, [&](int lane) {
    std::fill_n(memory.written + lane * lanes.grid.code.local_bytes, memory.bytes, written ? 1 : 0);
  });
}

/// The local array that is the view `target` is new again.
inline void forget(Active& lanes, const Step& step) {
  set_written(lanes, lanes.grid.code.views[step.target].storage, false);
}

/// Leaves the element's host address in its register, for a host twin, which may write anywhere in that memory.
inline void address(Active& lanes, const Step& step) {
  const Addresses at(lanes, step);
  const Storage& storage = at.view.storage;
  if (!at.view.buffer->read_only) {
    set_written(lanes, storage, true);
    if (storage.space == Space::global) lanes.grid.globals[storage.position].written = nullptr;
  }
  lanes.each([&](int lane) { lanes.out(at.access.values[0])[lane] = reinterpret_cast<std::uintptr_t>(at[lane]); });
}

inline void fence(Active& lanes, const Step& step) {
  const ir::Call& call = *step.node->as<ir::Call>();
  lanes.cta.ordering.fence(lanes.warp.index, lanes.mask, memory_order_of(call), memory_scope_of(call));
}

/// Leaves the old value in `result`, and stores what the access's function makes of it, `a` and `b`. Gives the lanes
/// that wrote.
inline LaneMask update(const Addresses& at, ir::Intrinsic op) {
  const Active& lanes = at.lanes;
  const Step& step = at.step;
  const DataType dtype = at.scalar();
  // PTX's atomic float addition flushes subnormals in global memory.
  const bool flushes =
      op == ir::Intrinsic::atomic_add && dtype == dtype_of<float> && at.view.storage.space == Space::global;
  const auto flush = [&](Bits bits) {
    return flushes && (bits & f32_format.infinity()) == 0 ? bits & f32_format.sign_bit() : bits;
  };
  OperationContext context = step.arithmetic;
  LaneMask wrote = 0;
  with_width(dtype.bytes(), [&](auto raw) {
    lanes.each([&](int lane) {
      std::memcpy(&raw, at[lane], sizeof raw);
      const Bits old = lanes.out(step.result)[lane] = from_memory(dtype, raw);
      if (op == ir::Intrinsic::atomic_load || (op == ir::Intrinsic::atomic_cas && old != lanes.in(step.a)[lane]))
        return;
      raw = static_cast<decltype(raw)>(
          flush(at.access.combine(flush(old), flush(lanes.in(step.a)[lane]), lanes.in(step.b)[lane], context)));
      std::memcpy(at[lane], &raw, sizeof raw);
      wrote |= LaneMask{1} << lane;
    });
  });
  return wrote;
}

inline void atomic(Active& lanes, const Step& step) {
  const Addresses at(lanes, step);
  const ir::Call& call = *step.node->as<ir::Call>();
  const bool narrow = memory_scope_of(call) == MemoryScope::cta && at.view.storage.space == Space::global;
  const bool reads = call.op != ir::Intrinsic::atomic_store;
  count_traffic(at);
  const LaneMask wrote = update(at, call.op);
  // Its own acquire does not order an atomic, which could have run before the release.
  check_races(at, narrow ? Use::cta_atomic_write : Use::atomic_write, wrote);
  check_races(at, narrow ? Use::cta_atomic_read : Use::atomic_read, lanes.mask & ~wrote);
  if (reads) require_written(at);
  if (wrote != 0) mark_written(at);
  if (!lanes.grid.code.needs_clocks || !at.memory.is_heard) return;
  ReleaseClocks* const device = at.view.storage.space == Space::global ? &lanes.grid.release_clocks : nullptr;
  lanes.each([&](int lane) {
    lanes.cta.ordering.atomic(lanes.warp.thread(lane),
                              {at[lane], device, lanes.grid.position(step), memory_order_of(call),
                               memory_scope_of(call), reads, ((wrote >> lane) & 1) != 0, at.access.listens});
  });
}

}  // namespace tirpp::detail::sim
