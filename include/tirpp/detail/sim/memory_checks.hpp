// The checks that need a memory's history: data races, and reads of what nothing wrote.
#pragma once

#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "tirpp/detail/sim/addresses.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// Calls `action` with a zero of the widest unsigned type whose size divides `bytes`.
template <class Action>
void with_width(Bits bytes, Action action) {
  if (bytes % 8 == 0) return action(std::uint64_t{});
  if (bytes % 4 == 0) return action(std::uint32_t{});
  if (bytes % 2 == 0) return action(std::uint16_t{});
  action(std::uint8_t{});
}

/// The element of `view` at the byte `offset` of its shadow. Where its sizes were a thread's own, only its name.
inline std::string element_at(const Active& lanes, const View& view, std::uint64_t offset) {
  std::string name = concat('\'', view.buffer->name, '\'');
  const auto own = [](Register size) { return size >= 0; };
  const auto inner = ArrayView(view.shape).subspan(view.shape.empty() ? 0 : 1);
  if (own(view.offset) || ranges::any_of(inner, own) || ranges::any_of(view.strides, own)) return name;
  Bits rest =
      (offset - memory_of(lanes, view.storage).shadow_offset) / view.buffer->dtype.bytes() - lanes.in(view.offset)[0];
  Vector<Bits> indices;
  for (std::size_t d = 0; d < view.shape.size(); ++d) {
    Bits stride = 1;
    for (const Register extent : inner.subspan(d)) stride *= lanes.in(extent)[0];
    if (!view.strides.empty()) stride = lanes.in(view.strides[d])[0];
    indices.push_back(stride == 0 ? 0 : rest / stride);
    if (!own(view.shape[d]) && indices.back() >= lanes.in(view.shape[d])[0]) return name;
    rest -= indices.back() * stride;
  }
  return rest == 0 ? concat(name, '[', join(indices), ']') : name;
}

/// What kind of fault a race is, and how to mend it.
inline std::pair<Fault, const char*> diagnose(const Addresses& at, Use use, Channel channel, const Race& race) {
  const Active& lanes = at.lanes;
  const HappensBefore& ordering = lanes.cta.ordering;
  const bool was_async = race.then.channel != Channel::none;
  if (channel != Channel::none && ordering.precedes(race.then, race.by, lanes.warp.index, race.lane)) {
    return {Fault::missing_proxy_fence,
            "No fence_proxy_async lies between the two; put one after the earlier access, before its barrier"};
  }
  if (!is_write(use) && ranges::count(at.memory.shadow->clobbering_copies(), race.then) != 0)
    return {Fault::stage_in_use,
            "That copy replaced what nobody had read yet: a barrier must come between the reads and it"};
  // A read of what nothing had written yet was waiting for this very copy.
  if (is_write(use) ? channel != Channel::none && !is_write(race.use) && lanes.grid.deferred_fault : was_async) {
    return {Fault::read_before_wait,
            "The copy may still be in flight: wait for it first, and then synchronize with the threads that did not"};
  }
  if (is_write(use) && (was_async || channel != Channel::none)) {
    return {Fault::stage_in_use,
            "That may not have ended: wait for it, and only then hand the memory back by a barrier or an mbarrier"};
  }
  const Epoch now = ordering.epoch(lanes.warp.index, 0);
  return {
      Fault::data_race,
      race.then.cta != now.cta
          ? "Nothing orders the two; only a new launch, or a release and an acquire at device scope, orders two CTAs"
      : race.then.warp != now.warp ? "Nothing orders the two; a cta_sync between them would"
                                   : "Nothing orders the two; a warp_sync between them would"};
}

[[noreturn]] inline void fail_race(const Addresses& at, Use use, Channel channel, const Race& race) {
  static constexpr std::array<const char*, use_count> verbs{"writes",
                                                            "reads",
                                                            "atomically writes",
                                                            "atomically reads",
                                                            "atomically, at CTA scope, writes",
                                                            "atomically, at CTA scope, reads"};
  const Grid& grid = at.lanes.grid;
  if (grid.deferred_fault && grid.deferred_fault->memory != at.memory.pointer) grid.raise_deferred_fault();
  const Step& earlier = grid.code.steps[race.then.step];
  const View& view = grid.code.views[grid.code.accesses[earlier.target].view];
  const auto [kind, remedy] = diagnose(at, use, channel, race);
  const auto by = [](const Step& step, Channel its) {
    return its == Channel::none ? std::string() : concat(" by ", row_of(step.node->as<ir::Call>()->op).name);
  };
  const Span here = at.step.node->span;
  const bool is_update = kind == Fault::data_race && use == Use::write && race.use == Use::read &&
                         concat(here) == concat(earlier.node->span);
  const char* title = kind == Fault::data_race          ? "a data race: "
                      : kind == Fault::stage_in_use     ? "memory is refilled while it is in use: "
                      : kind == Fault::read_before_wait ? "a read before the wait: "
                                                        : "a missing proxy fence: ";
  throw SimulationError(
      kind, here,
      concat(title, at.lanes.name(race.lane), ' ', verbs.at(static_cast<int>(use)), ' ', at.element(race.lane),
             by(at.step, channel), " here, and ", grid.name(race.then.cta, race.then.warp * warp_size + race.by), ' ',
             verbs.at(static_cast<int>(race.use)), ' ', element_at(at.lanes, view, race.offset),
             by(earlier, race.then.channel), " at ", earlier.node->span, ". ", remedy,
             is_update ? ". If several threads update one element, use an atomic such as atomic_add" : ""));
}

/// Records that the lanes of `mask` make the access, and throws if that races with an earlier one.
inline void check_races(const Addresses& at, Use use, LaneMask mask, Channel channel = Channel::none) {
  if (at.memory.shadow == nullptr || mask == 0) return;
  const HappensBefore& ordering = at.lanes.cta.ordering;
  const Epoch now = ordering.epoch(at.lanes.warp.index, at.lanes.grid.position(at.step), channel);
  if (const auto race =
          at.memory.shadow->touch(ordering, now, use, mask, at.memory.shadow_offset, at.offsets, at.bytes))
    fail_race(at, use, channel, *race);
}

/// Notes a thread's own access to its local memory, and throws if a wgmma has those registers.
inline void check_wgmma_registers(const Addresses& at, bool writes) {
  const Code& code = at.lanes.grid.code;
  if (!code.has_wgmma || at.view.storage.space != Space::local) return;
  WarpAsync& own = at.lanes.async();
  Bits last = junk;
  at.lanes.each([&](int lane) {
    const Bits start = at.view.storage.offset + at.offsets[lane] - lane * code.local_bytes;
    if (std::exchange(last, start) == start) return;
    for (RegisterUse& use : own.registers_at(start, at.bytes)) {
      (writes ? use.written_in : use.read_in) = own.fences;
      if (use.group <= own.ended_groups || !(writes || use.accumulates)) continue;
      at.lanes.fail(
          Fault::accumulator_in_flight, at.step, lane,
          concat(at.element(lane), writes ? " is written" : " is read", " while the wgmma at ",
                 code.steps[use.step].node->span, " may be in flight: wgmma_commit and wgmma_wait come first"));
    }
  });
}

inline void mark_written(const Addresses& at) {
  std::uint8_t* const written = at.memory.written;
  if (written == nullptr) return;
  with_width(at.bytes, [&](auto word) {
    for (Bits part = 0; part < at.bytes; part += sizeof word)
      at.lanes.each([&](int lane) { std::memset(written + part + at.offsets[lane], 1, sizeof word); });
  });
}

/// What other threads can write is only suspect: had one of them run first, this would have been found as a race.
inline void require_written(const Addresses& at) {
  const std::uint8_t* const written = at.memory.written;
  Grid& grid = at.lanes.grid;
  if (written == nullptr) return;
  bool all = false;
  with_width(at.bytes, [&](auto word) {
    auto ones = word;
    std::memset(&ones, 1, sizeof ones);
    auto common = ones;
    for (Bits part = 0; part < at.bytes; part += sizeof word) {
      at.lanes.each([&](int lane) {
        std::memcpy(&word, written + part + at.offsets[lane], sizeof word);
        common &= word;
      });
    }
    all = common == ones;
  });
  if (all) return;
  at.lanes.each([&](int lane) {
    if (grid.deferred_fault || std::memchr(written + at.offsets[lane], 0, at.bytes) == nullptr) return;
    grid.deferred_fault.emplace(
        DeferredFault{at.memory.pointer,
                      {Fault::uninitialized_read, at.step.node->span,
                       concat(at.element(lane), " is read, but nothing has written it, in ", at.lanes.name(lane))}});
  });
  if (at.memory.shadow == nullptr) grid.raise_deferred_fault();
}

}  // namespace tirpp::detail::sim
