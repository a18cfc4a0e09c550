// Happens-before: which earlier accesses each thread of a CTA is ordered after.
//
// A CTA has one time, which advances whenever any of its threads synchronises. A barrier and a full warp_sync order a
// whole group, so each only leaves its time behind. All other edges carry a clock, whose keys name a CTA, a warp or a
// thread, and whose times say before when that one's accesses are known. An asynchronous access has a channel besides,
// and only a key with that channel, which the wait for it makes, orders it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "tirpp/detail/sim/clock.hpp"
#include "tirpp/detail/sim/code.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// What tells that an access has ended. From `wgmma` on, accesses go through the async proxy. Each mbarrier has its
/// own.
// NOLINTNEXTLINE(performance-enum-size)
enum class Channel : std::uint16_t { none, cp_async, wgmma, store_source, store_destination, first_mbarrier };

/// When a warp ran a step that touches memory: an epoch, as in the FastTrack race detector.
struct Epoch {
  std::uint32_t cta = 0;
  std::int16_t warp = 0;
  Channel channel = Channel::none;
  Time time = 0;
  int step = 0;

  friend bool operator==(const Epoch&, const Epoch&) = default;
};

/// What the releases on one element hand to an acquire. An atomic update continues a sequence, and a store starts one.
struct ReleaseClock {
  Clock clock;
  std::uint32_t sequence = 0;
};
using ReleaseClocks = HashMap<const std::byte*, ReleaseClock>;

/// What threads hand to those that wait for them at an mbarrier, or at a named or a cluster's barrier.
struct SyncClocks {
  Clock known{};
  Clock proxied{};  ///< The accesses that a proxy fence has shown to the async proxy.

  void join(const SyncClocks& other) {
    known.join(other.known);
    proxied.join(other.proxied);
  }
};

struct AtomicEvent {
  const std::byte* element = nullptr;
  ReleaseClocks* device = nullptr;  ///< Null for shared memory.
  int step = 0;
  MemoryOrder order{};
  MemoryScope scope{};
  bool reads = false;
  bool writes = false;
  bool listens = false;  ///< Its result is used.
};

class HappensBefore {
 public:
  /// Without `clocks`, only `barrier` and a full `warp_sync` may be called.
  void start(std::uint32_t cta, int threads, bool clocks) {
    const int warps = (threads + warp_size - 1) / warp_size;
    cta_ = cta;
    size_ = threads;
    now_ = synced_ = 0;
    warp_synced_.assign(warps, 0);
    threads_.assign(clocks ? warps * warp_size : 0, {});
    release_clocks_.clear();
    news_ = false;
  }

  [[nodiscard]] Epoch epoch(int warp, int step, Channel channel = Channel::none) const {
    return {cta_, static_cast<std::int16_t>(warp), channel, now_, step};
  }

  /// A time that is after all accesses so far, and before no later one.
  Time tick() { return ++now_; }

  /// Whether what lane `by` did at `then` happens before what `lane` of `warp` does now.
  [[nodiscard]] bool precedes(const Epoch& then, int by, int warp, int lane) const {
    if (then.cta == cta_ && then.channel == Channel::none &&
        (then.time < synced_ || (then.warp == warp && (by == lane || then.time < warp_synced_[warp])))) {
      return true;
    }
    return !threads_.empty() && knows(threads_[warp * warp_size + lane].known, then, then.warp * warp_size + by);
  }

  /// Whether a proxy fence lies between the two.
  [[nodiscard]] bool is_proxied(const Epoch& then, int by, int warp, int lane) const {
    return then.channel >= Channel::wgmma ||
           knows(threads_[warp * warp_size + lane].proxied, then, then.warp * warp_size + by);
  }

  static bool knows(const Clock& clock, const Epoch& then, int thread) {
    const int step = step_of(then.channel);
    if (then.time < clock.at(key(then.cta, thread, step)) ||
        then.time < clock.at(key(then.cta, first_warp_agent + then.warp, step)))
      return true;
    return then.channel == Channel::none &&
           (then.time < clock.at(key(then.cta, cta_agent)) || then.time < clock.at(key(then.cta, thread, then.step)));
  }

  /// Says that what the lanes of `mask` started on `channel` before `time` has ended.
  [[nodiscard]] Clock ended(int warp, LaneMask mask, Channel channel, Time time) const {
    if (mask == all_lanes) return {key(cta_, first_warp_agent + warp, step_of(channel)), time};
    Clock clock;
    each_lane(mask, [&](int lane) { clock.join({key(cta_, warp * warp_size + lane, step_of(channel)), time}); });
    return clock;
  }

  SyncClocks release(int warp, LaneMask mask) {
    SyncClocks all{synchronized(warp)};
    all.known.join(ended(warp, mask, Channel::none, tick()));
    const ThreadClocks* last = nullptr;
    each_lane(mask, [&](int lane) {
      const ThreadClocks& own = threads_[warp * warp_size + lane];
      if (last == nullptr || !alike(own, *last)) all.join(own);
      last = &own;
    });
    return all;
  }

  /// Lanes that knew the same go on sharing one tree.
  void acquire(int warp, LaneMask mask, const SyncClocks& given) {
    news_ = true;
    SyncClocks before;
    SyncClocks after = given;
    each_lane(mask, [&](int lane) {
      SyncClocks& own = threads_[warp * warp_size + lane];
      if (!alike(own, before)) {
        after = before = own;
        after.join(given);
      }
      own = after;
    });
  }

  void proxy_fence(int warp, LaneMask mask) {
    news_ = true;
    const Clock together = synchronized(warp);
    const Time time = tick();
    SyncClocks before;
    Clock shown = together;
    each_lane(mask, [&](int lane) {
      SyncClocks& own = threads_[warp * warp_size + lane];
      if (!alike(own, before)) {
        before = own;
        shown = own.proxied;
        shown.join(together);
        shown.join(own.known);
      }
      own.proxied = shown;
      own.proxied.join({key(cta_, warp * warp_size + lane), time});
    });
  }

  /// A thread that has returned counts as having arrived.
  void barrier() {
    synced_ = ++now_;
    if (std::exchange(news_, false)) pool(0, static_cast<int>(warp_synced_.size()), all_lanes, {});
  }

  void warp_sync(int warp, LaneMask mask) {
    ++now_;
    ThreadClocks arrivals;
    if (mask == all_lanes) {
      warp_synced_[warp] = now_;
    } else {
      each_lane(mask, [&](int lane) { arrivals.known.join({key(cta_, warp * warp_size + lane), now_}); });
      news_ = true;
    }
    if (news_) pool(warp, 1, mask, arrivals);
  }

  void fence(int warp, LaneMask mask, MemoryOrder order, MemoryScope scope) {
    news_ = true;
    ++now_;
    const Clock together = synchronized(warp);
    each_lane(mask, [&](int lane) {
      ThreadClocks& own = threads_[warp * warp_size + lane];
      if (acquires(order)) learn(own, own.observed, scope);
      if (!releases(order)) return;
      Clock before = together;
      before.join(own.known);
      for (Clock& clock : ArrayView(own.fenced).first(reach(scope))) clock.join(before);
      std::fill_n(own.fenced_at.begin(), reach(scope), now_);
    });
  }

  void atomic(int thread, const AtomicEvent& event) {
    ThreadClocks& own = threads_[thread];
    const ReleaseClock wide = event.device != nullptr ? found(*event.device, event.element) : ReleaseClock{};
    const ReleaseClock near = found(release_clocks_, event.element);
    ByScope held;
    if (event.reads) held = {near.sequence == wide.sequence ? near.clock : Clock{}, wide.clock};
    if ((event.listens || acquires(event.order)) && (!held[0].empty() || !held[1].empty())) {
      news_ = true;
      join(own.observed, held);
      if (acquires(event.order)) learn(own, held, event.scope);
    }
    if (!event.writes) return;
    ByScope sent = own.fenced;
    for (std::size_t scope = 0; scope < sent.size(); ++scope) {
      sent[scope].join({key(cta_, thread), own.fenced_at[scope]});
      // Whoever learns of the fence through this write has seen the write, and so may overwrite it.
      if (!sent[scope].empty()) sent[scope].join({key(cta_, thread, event.step), ++now_});
    }
    if (releases(event.order)) {
      Clock before = synchronized(thread / warp_size);
      before.join({key(cta_, thread), ++now_});
      before.join(own.known);
      for (Clock& clock : ArrayView(sent).first(reach(event.scope))) clock.join(before);
    }
    if (sent[0].empty() && (event.reads || (near.clock.empty() && wide.sequence == 0))) return;
    join(held, sent);
    const std::uint32_t sequence = event.device == nullptr ? 0 : std::max(1U, wide.sequence + (event.reads ? 0 : 1));
    release_clocks_[event.element] = {held[0], sequence};
    if (event.device != nullptr) (*event.device)[event.element] = {held[1], sequence};
  }

 private:
  /// For the threads of this CTA, and for those of the whole device.
  using ByScope = std::array<Clock, 2>;

  struct ThreadClocks : SyncClocks {
    ByScope observed;                 ///< What atomic reads have seen, and a fence can acquire.
    ByScope fenced;                   ///< What a fence has released, and any atomic write now hands on,
    std::array<Time, 2> fenced_at{};  ///< beside the thread's own accesses from before this time.
  };

  static constexpr int first_warp_agent = max_cta_threads;
  static constexpr int cta_agent = 2047;

  /// With a `step`, the key stands for that step's accesses alone.
  static Clock::Key key(std::uint32_t cta, int agent, int step = -1) {
    return Clock::Key{cta} << 32 | static_cast<Clock::Key>(agent) << 21 | static_cast<Clock::Key>(step + 1) % (1 << 21);
  }

  /// A channel takes the place of a step, from the other end.
  static int step_of(Channel channel) {
    return channel == Channel::none ? -1 : (1 << 21) - 1 - static_cast<int>(channel);
  }

  static bool alike(const SyncClocks& a, const SyncClocks& b) {
    return a.known.same_as(b.known) && a.proxied.same_as(b.proxied);
  }

  static bool acquires(MemoryOrder order) { return order == MemoryOrder::acquire || order >= MemoryOrder::acq_rel; }
  static bool releases(MemoryOrder order) { return order >= MemoryOrder::release; }
  static int reach(MemoryScope scope) { return scope == MemoryScope::cta ? 1 : 2; }

  static ReleaseClock found(const ReleaseClocks& release_clocks, const std::byte* element) {
    const auto* const known = release_clocks.find(element);
    return known != release_clocks.end() ? known->second : ReleaseClock{};
  }

  static void join(ByScope& into, const ByScope& more) {
    for (std::size_t scope = 0; scope < into.size(); ++scope) into[scope].join(more[scope]);
  }

  static void learn(ThreadClocks& own, const ByScope& offered, MemoryScope scope) {
    for (const Clock& clock : ArrayView(offered).first(reach(scope))) own.known.join(clock);
  }

  /// What the barriers and full warp_syncs have told every lane of `warp`.
  [[nodiscard]] Clock synchronized(int warp) const {
    Clock clock(key(cta_, cta_agent), synced_);
    if (warp_synced_[warp] > synced_) clock.join({key(cta_, first_warp_agent + warp), warp_synced_[warp]});
    return clock;
  }

  /// The lanes' own accesses that they have fenced. A warp that did so as one takes one key.
  [[nodiscard]] Clock own_fenced(int warp, LaneMask mask, std::size_t scope) const {
    const auto time = [&](const ThreadClocks& own) { return own.fenced_at[scope]; };
    const int first = warp * warp_size;
    const auto lanes = ArrayView(threads_).subspan(first, std::min(warp_size, size_ - first));
    if (mask == all_lanes && ranges::count(lanes, time(lanes[0]), time) == std::ssize(lanes))
      return {key(cta_, first_warp_agent + warp), time(lanes[0])};
    Clock clock;
    each_lane(mask, [&](int lane) { clock.join({key(cta_, first + lane), time(threads_[first + lane])}); });
    return clock;
  }

  /// The lanes of `mask` in `count` warps tell each other all that they know, fences and what they have seen included.
  void pool(int first_warp, int count, LaneMask mask, ThreadClocks all) {
    const auto each = [&](auto action) {
      for (int warp = first_warp; warp < first_warp + count; ++warp)
        each_lane(mask, [&](int lane) { action(threads_[warp * warp_size + lane]); });
    };
    each([&](const ThreadClocks& own) {
      all.join(own);
      join(all.fenced, own.fenced);
      join(all.observed, own.observed);
    });
    for (int warp = first_warp; warp < first_warp + count; ++warp)
      join(all.fenced, {own_fenced(warp, mask, 0), own_fenced(warp, mask, 1)});
    each([&](ThreadClocks& own) { own = all; });
  }

  std::uint32_t cta_ = 0;
  int size_ = 0;
  Time now_ = 0;
  Time synced_ = 0;           // When the last barrier was,
  Vector<Time> warp_synced_;  // and each warp's last full warp_sync.
  Vector<ThreadClocks> threads_;
  ReleaseClocks release_clocks_;  // What this CTA has released, at any scope.
  bool news_ = false;             // Since the last barrier, a thread may have learnt what others do not know.
};

}  // namespace tirpp::detail::sim
