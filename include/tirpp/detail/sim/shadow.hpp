// Shadow memory: for each granule of one memory, the earlier accesses that a new one could race with.
//
// An access leaves a stamp of four bytes, which names a lane and an epoch that its whole warp shares. Each kind of use
// has its own planes of stamps, which exist only for the pages that have been used so.
//
// A stamp that happens before a new one of its kind is dropped, since whatever races with the old one races with the
// new. Where only barriers and full warp_syncs order threads, two of the others are enough: of the two that are
// farthest apart, one races with anything that any would. With clocks, all are kept.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "tirpp/detail/sim/happens_before.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

enum class Use : std::uint8_t { write, read, atomic_write, atomic_read, cta_atomic_write, cta_atomic_read };
inline constexpr int use_count = 6;

constexpr bool is_write(Use use) { return static_cast<int>(use) % 2 == 0; }

/// A new access by `lane` at the byte `offset`, and the earlier one that it races with.
struct Race {
  int lane = 0;
  std::uint64_t offset = 0;
  Epoch then;
  int by = 0;
  Use use{};
};

class Shadow {
 public:
  /// Every access starts and ends at a multiple of `granule` bytes, a power of two.
  Shadow(int granule, bool clocks) : shift_(std::countr_zero(static_cast<unsigned>(granule))), clocks_(clocks) {}

  void clear() {
    spare_planes_.clear();
    for (const auto& plane : planes_) spare_planes_.emplace_back(plane.get())->fill(0);
    for (const auto& page : pages_) {
      if (page) *page = {};
    }
    epochs_.resize(1);
    overflow_lists_.clear();
    free_lists_.clear();
    clobbering_copies_.clear();
    live_epochs_ = 0;
  }

  /// The lanes of `mask` each use `bytes` bytes, from `base` plus their own offset.
  std::optional<Race> touch(const HappensBefore& ordering, const Epoch& now, Use use, LaneMask mask, std::uint64_t base,
                            const Lanes& offsets, std::uint64_t bytes) {
    const Stamp first = stamp(now);
    const unsigned conflicting = conflicts_with(use);
    if (use == Use::write && bytes >> shift_ == 1) mask = write_untouched(first, mask, base, offsets);
    for (; mask != 0; mask &= mask - 1) {
      const int lane = std::countr_zero(mask);
      const Accessor accessor{ordering, now, use, lane, first + lane};
      const std::uint64_t start = base + offsets[lane];
      for (std::uint64_t granule = start >> shift_; granule < (start + bytes) >> shift_; ++granule) {
        Page& page = page_at(granule / page_granules);
        const std::size_t slot = granule % page_granules;
        for (unsigned rest = page.uses & conflicting; rest != 0; rest &= rest - 1) {
          const auto prior = static_cast<Use>(std::countr_zero(rest));
          if (const Stamp other = check(accessor, page, slot, prior); other != 0)
            return Race{lane, granule << shift_, epoch_of(other), lane_of(other), prior};
        }
        add(accessor, page, slot);
      }
    }
    return std::nullopt;
  }

  /// The asynchronous writes that replaced what nobody had read. That is no fault, but it explains a later one.
  [[nodiscard]] const Vector<Epoch>& clobbering_copies() const { return clobbering_copies_; }

 private:
  /// Zero, or an epoch's number and a lane. In a second plane, it may instead be `overflowed` and an overflow list's
  /// number.
  using Stamp = std::uint32_t;
  static constexpr Stamp overflowed = Stamp{1} << 31;
  static constexpr std::size_t page_granules = 1024;
  using Plane = std::array<Stamp, page_granules>;

  struct Page {
    unsigned uses = 0;  ///< A bit for each `Use` that has a first plane.
    int reads = 0;      ///< How many slots have been read since they were written. At none, that plane is spare.
    std::array<std::array<Plane*, 2>, use_count> planes{};
  };

  struct Accessor {
    const HappensBefore& ordering;
    const Epoch& now;
    Use use;
    int lane;
    Stamp stamp;
  };

  static constexpr unsigned bit(Use use) { return 1U << static_cast<int>(use); }

  /// Two atomics conflict only if the scope of one leaves the other out.
  static constexpr unsigned conflicts_with(Use use) {
    unsigned conflicting = 0;
    for (int i = 0; i < use_count; ++i) {
      const auto other = static_cast<Use>(i);
      const bool exempt = std::min(use, other) >= Use::atomic_write && std::max(use, other) < Use::cta_atomic_write;
      if ((is_write(use) || is_write(other)) && !exempt) conflicting |= bit(other);
    }
    return conflicting;
  }

  static int lane_of(Stamp stamp) { return static_cast<int>(stamp % warp_size); }
  [[nodiscard]] const Epoch& epoch_of(Stamp stamp) const { return epochs_[stamp / warp_size]; }

  [[nodiscard]] bool precedes(Stamp stamp, const Accessor& accessor) const {
    return accessor.ordering.precedes(epoch_of(stamp), lane_of(stamp), accessor.now.warp, accessor.lane);
  }

  [[nodiscard]] bool is_proxied(Stamp stamp, const Accessor& accessor) const {
    return accessor.ordering.is_proxied(epoch_of(stamp), lane_of(stamp), accessor.now.warp, accessor.lane);
  }

  /// An atomic's CTA decides what it conflicts with, so only another of that CTA can stand in for it.
  [[nodiscard]] bool replaces(const Accessor& accessor, Stamp stamp) const {
    return stamp == 0 ||
           ((accessor.use == Use::read || epoch_of(stamp).cta == accessor.now.cta) && precedes(stamp, accessor));
  }

  /// The commonest case, an output that is written once, in a tight loop. Gives the lanes that are left.
  LaneMask write_untouched(Stamp first, LaneMask mask, std::uint64_t base, const Lanes& offsets) {
    const std::uint64_t index = ((base + offsets[std::countr_zero(mask)]) >> shift_) / page_granules;
    const Page& page = page_at(index);
    if (page.uses != bit(Use::write)) return mask;
    Plane& plane = *page.planes[static_cast<int>(Use::write)][0];
    for (const int shift = shift_; mask != 0; mask &= mask - 1) {
      const int lane = std::countr_zero(mask);
      const std::uint64_t slot = ((base + offsets[lane]) >> shift) - index * page_granules;
      if (slot >= page_granules || plane[slot] != 0) break;
      plane[slot] = first + lane;
    }
    return mask;
  }

  /// A stamp of the kind `prior` that races with the accessor, or zero. A write replaces all that it has checked.
  Stamp check(const Accessor& accessor, Page& page, std::size_t slot, Use prior) {
    auto& [first, second] = page.planes[static_cast<int>(prior)];
    if ((*first)[slot] == 0) return 0;
    const bool atomics = std::min(prior, accessor.use) >= Use::atomic_write;
    const bool by_proxy = accessor.now.channel >= Channel::wgmma;
    const auto races = [&](Stamp other) {
      if (other != 0 && by_proxy && !is_proxied(other, accessor)) return true;
      return other != 0 && (!atomics || epoch_of(other).cta != accessor.now.cta) && !precedes(other, accessor);
    };
    if (races((*first)[slot])) return (*first)[slot];

    if (accessor.use == Use::write) {
      if (prior == Use::write && accessor.now.channel != Channel::none) note_if_unread(accessor.now, page, slot);
      (*first)[slot] = 0;
      if (prior == Use::read && --page.reads == 0) {
        spare_planes_.push_back(std::exchange(first, nullptr));
        page.uses &= ~bit(Use::read);
      }
    }
    if (second == nullptr) return 0;
    Stamp& more = (*second)[slot];
    // Atomics of one CTA never conflict, and an overflow list of them can be long.
    if (atomics && (more & overflowed) != 0 && overflow_lists_[more - overflowed].only_cta == accessor.now.cta)
      return 0;
    for (const Stamp other :
         (more & overflowed) != 0 ? Items<Stamp>(overflow_lists_[more - overflowed].stamps) : Items<Stamp>(&more, 1)) {
      if (races(other)) return other;
    }
    if (accessor.use != Use::write) return 0;
    if ((more & overflowed) != 0) free_lists_.push_back(more - overflowed);
    return more = 0;
  }

  void note_if_unread(const Epoch& now, const Page& page, std::size_t slot) {
    const Plane* reads = page.planes[static_cast<int>(Use::read)][0];
    if ((reads == nullptr || (*reads)[slot] == 0) && (clobbering_copies_.empty() || clobbering_copies_.back() != now))
      clobbering_copies_.push_back(now);
  }

  void add(const Accessor& accessor, Page& page, std::size_t slot) {
    auto& planes = page.planes[static_cast<int>(accessor.use)];
    page.uses |= bit(accessor.use);
    Stamp& first = made(planes[0])[slot];
    if (first == 0 && accessor.use == Use::read) ++page.reads;
    if (replaces(accessor, first)) {
      first = accessor.stamp;
      return;
    }
    Stamp& second = made(planes[1])[slot];
    const bool is_free = (second & overflowed) == 0 && replaces(accessor, second);
    if (!is_free && clocks_) return add_to_overflow(accessor, second);
    if (is_free || distance(first, accessor.stamp) > distance(first, second)) second = accessor.stamp;
  }

  [[nodiscard]] int distance(Stamp a, Stamp b) const {
    if (epoch_of(a).cta != epoch_of(b).cta) return 3;
    return epoch_of(a).warp != epoch_of(b).warp ? 2 : lane_of(a) != lane_of(b) ? 1 : 0;
  }

  void add_to_overflow(const Accessor& accessor, Stamp& slot) {
    if ((slot & overflowed) == 0) {
      if (free_lists_.empty()) {
        free_lists_.push_back(static_cast<Stamp>(overflow_lists_.size()));
        overflow_lists_.emplace_back();
      }
      overflow_lists_[free_lists_.back()] = {{slot}, epoch_of(slot).cta};
      slot = overflowed + free_lists_.back();
      free_lists_.pop_back();
    }
    auto& [stamps, only_cta] = overflow_lists_[slot - overflowed];
    if (only_cta != accessor.now.cta) only_cta.reset();
    // Before it grows, it is thinned to the latest stamp of each thread, so that a spin adds nothing.
    if (stamps.size() == stamps.capacity() && stamps.size() >= 8) {
      struct Thread {
        std::uint32_t cta;
        int warp;
        Channel channel;
        int lane;
        auto operator<=>(const Thread&) const = default;
      };
      const auto thread = [&](Stamp each) {
        return Thread{epoch_of(each).cta, epoch_of(each).warp, epoch_of(each).channel, lane_of(each)};
      };
      ranges::erase_if(stamps, [&](Stamp each) { return replaces(accessor, each); });
      ranges::sort(stamps, {}, [&](Stamp each) { return std::pair(thread(each), ~epoch_of(each).time); });
      stamps.erase(ranges::unique(stamps, thread), stamps.end());
      stamps.reserve(2 * stamps.size());
    }
    stamps.push_back(accessor.stamp);
  }

  Page& page_at(std::uint64_t index) {
    if (index >= pages_.size()) pages_.resize(index + 1);
    if (!pages_[index]) pages_[index] = std::make_unique<Page>();
    return *pages_[index];
  }

  Plane& made(Plane*& plane) {
    if (plane != nullptr) return *plane;
    if (spare_planes_.empty()) spare_planes_.push_back(planes_.emplace_back(std::make_unique<Plane>()).get());
    plane = spare_planes_.back();
    spare_planes_.pop_back();
    return *plane;
  }

  /// The stamp of lane zero.
  Stamp stamp(const Epoch& now) {
    if (now.step >= std::ssize(latest_)) latest_.resize(now.step + 1);
    Stamp& number = latest_[now.step];
    if (number == 0 || number >= epochs_.size() || epochs_[number] != now) {
      if (epochs_.size() > 2 * live_epochs_ + (planes_.size() + 64) * page_granules / 16) drop_dead_epochs();
      if (epochs_.size() >= overflowed / warp_size)
        throw LaunchError({}, "this launch makes more accesses than the simulator can keep track of");
      number = static_cast<Stamp>(epochs_.size());
      epochs_.push_back(now);
    }
    return number * warp_size;
  }

  void drop_dead_epochs() {
    Vector<Epoch> live(1);
    Vector<Stamp> numbers(epochs_.size());
    const auto renumber = [&](Stamp& each) {
      if (each == 0 || (each & overflowed) != 0) return;
      Stamp& number = numbers[each / warp_size];
      if (number == 0) {
        number = static_cast<Stamp>(live.size());
        live.push_back(epoch_of(each));
      }
      each = number * warp_size + lane_of(each);
    };
    for (const auto& plane : planes_) {
      for (Stamp& stamp : *plane) renumber(stamp);
    }
    for (const Stamp unused : free_lists_) overflow_lists_[unused] = {};
    std::size_t in_lists = 0;
    for (OverflowList& list : overflow_lists_) {
      for (Stamp& stamp : list.stamps) renumber(stamp);
      in_lists += list.stamps.size();
    }
    epochs_ = std::move(live);
    live_epochs_ = epochs_.size() + in_lists / 32;
  }

  /// The stamps of one slot beyond its first.
  struct OverflowList {
    Vector<Stamp> stamps;
    std::optional<std::uint32_t> only_cta;
  };

  int shift_;
  bool clocks_;
  Vector<std::unique_ptr<Page>> pages_;
  Vector<std::unique_ptr<Plane>> planes_;
  Vector<Plane*> spare_planes_;  // They hold zeros.
  Vector<Epoch> epochs_{Epoch{}};
  Vector<Stamp> latest_;  // For each step, the number of the epoch that it last had.
  std::size_t live_epochs_ = 0;
  Vector<OverflowList> overflow_lists_;
  Vector<Stamp> free_lists_;
  Vector<Epoch> clobbering_copies_;
};

}  // namespace tirpp::detail::sim
