// What a kernel's body traced, in a form that a later run of the body is held against (host_state.hpp).
//
// Each value, statement and buffer is one entry: a hash of all that it means, in which other records stand as the
// places of their entries. Names and lines are left out. A later run may skip a control region or go through it twice.
// Its place in the transcript jumps with it, so if no C++ variable has changed, it goes on to make the very same
// entries.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/support/span.hpp"

namespace tirpp::detail {

/// C++ that runs once while tracing, but that the kernel may run never, or many times: an arm, or a loop's body.
struct ControlRegion {
  Span span;
  const char* what = nullptr;
  bool may_skip = false;
  bool may_repeat = false;
  bool is_else = false;     ///< A second arm that may be skipped.
  bool is_loop = false;     ///< It is what `break_` and `continue_` leave.
  bool in_library = false;  ///< It is traced inside a call of the library's, such as an operation on tiles.
  // The rest is kept by the transcript.
  int parent = -1;
  int first_entry = 0;
  int end_entry = -1;  ///< Until it has ended.
  int end_region = 0;  ///< The first that comes after it.
};

class Transcript {
 public:
  static constexpr int skipped = -2;

  /// Makes `word` a part of the next entry.
  void mention(Bits word) { shape_ = (std::rotl(shape_, 23) ^ word) * 0x9E3779B97F4A7C15U + 1; }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void mention(Enum value) {
    mention(static_cast<Bits>(value));
  }
  void mention(DataType dtype) { mention(std::bit_cast<std::uint32_t>(dtype)); }
  void mention(std::string_view text) { mention(hash(text)); }
  static Bits hash(std::string_view text) { return std::hash<std::string_view>{}(text); }

  /// Ends an entry, and gives its place. `number` is a constant's value, or a hash of text or of a table.
  int record(Span span, Bits number = 0) {
    const Bits shape = std::exchange(shape_, 0);
    if (is_paused || is_lost_) return -1;
    if (is_first_run_) {
      entries_.push_back({shape, number, span});
      horizon_ = static_cast<int>(entries_.size());
      return next_++;
    }
    if (next_ >= horizon_) {
      is_lost_ = true;
    } else if (entries_[next_].shape != shape || !agrees(entries_[next_], number)) {
      depart(span);
    }
    return is_lost_ ? -1 : next_++;
  }

  /// What `decide` gave in the first run. It is for the builder's own choices that depend on earlier regions.
  Bits recall(Span span, Callback<Bits()> decide) {
    if (is_first_run_) {
      const Bits decided = decide();
      record(span, decided);
      return decided;
    }
    const bool is_known = !is_lost_ && next_ < horizon_;
    const Bits decided = is_known ? entries_[next_].number : 0;
    return record(span, decided) >= 0 ? decided : decide();
  }

  /// Gives what `leave` takes, or `skipped` if this run leaves the region out.
  int enter(ControlRegion region) {
    mention(std::string_view(region.what));
    if (record(region.span) < 0) return -1;
    if (is_first_run_) {
      region.parent = std::exchange(innermost_, static_cast<int>(regions_.size()));
      region.first_entry = next_;
      regions_.push_back(region);
      return innermost_;
    }
    const int index = next_region_++;
    if (rounds_.empty() || rounds_[index] > 0) return index;
    next_ = regions_[index].end_entry;
    next_region_ = regions_[index].end_region;
    return skipped;
  }

  /// Tells whether this run goes through the region again.
  bool leave(int index) {
    if (index < 0 || record(regions_[index].span) < 0) return false;
    ControlRegion& region = regions_[index];
    if (is_first_run_) {
      region.end_entry = next_;
      region.end_region = static_cast<int>(regions_.size());
      innermost_ = region.parent;
    }
    if (rounds_.empty() || rounds_[index] < 2) return false;
    is_second_round_ = !is_second_round_;
    if (!is_second_round_) return false;
    next_ = region.first_entry;
    next_region_ = index + 1;
    return true;
  }

  /// Runs `body` as often as this run goes through `region`.
  void run(const ControlRegion& region, Callback<void()> body) {
    const int index = enter(region);
    for (bool again = index != skipped; again; again = leave(index)) body();
  }

  /// The kernel may not run all of the innermost region, or of the innermost loop.
  void allow_skipping(bool of_loop) {
    int index = is_first_run_ ? innermost_ : -1;
    while (index >= 0 && of_loop && !regions_[index].is_loop) index = regions_[index].parent;
    if (index >= 0) regions_[index].may_skip = true;
  }

  /// Starts a later run, which goes through each region as often as `rounds` says: never, once or twice. No region
  /// that it repeats lies in another. With no rounds it runs as the first did, so what differs then was drawn at
  /// random, or from elsewhere outside the body, and is not compared again.
  void rewind(Items<std::uint8_t> rounds) {
    rounds_ = rounds;
    difference_.reset();
    shape_ = 0;
    next_ = next_region_ = 0;
    is_first_run_ = is_lost_ = is_second_round_ = is_paused = false;
  }

  /// This run has gone another way than the first.
  void depart(Span span) {
    if (std::exchange(is_lost_, true) || next_ >= horizon_) return;
    difference_ = span.known() ? span : entries_[next_].span;
    if (rounds_.empty()) horizon_ = next_;
  }

  /// Where this run differs from the first in a way that was not known.
  [[nodiscard]] std::optional<Span> difference() const { return difference_; }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool is_first_run() const { return is_first_run_; }
  /// Each comes after the one that it lies in.
  [[nodiscard]] const Vector<ControlRegion>& regions() const { return regions_; }

  bool is_paused = false;  ///< While the builder traces what follows from entries that it has already made.
  bool is_wanted = true;   ///< The body may be run again.

 private:
  enum class Trend : std::uint8_t { fixed, rising, falling, erratic };

  struct Entry {
    Bits shape = 0;
    Bits number = 0;  // The latest.
    Span span;
    Trend trend = Trend::fixed;
  };

  /// A number that changes from run to run is taken for a random one, unless it keeps moving one way, in the rounds of
  /// a loop too: that is a counter which lives outside the body.
  bool agrees(Entry& entry, Bits number) {
    if (entry.trend == Trend::fixed) {
      if (number == entry.number || !rounds_.empty()) return number == entry.number;
      difference_ = entry.span;
    }
    const auto change = static_cast<std::int64_t>(number - std::exchange(entry.number, number));
    const Trend trend = change > 0 ? Trend::rising : change < 0 ? Trend::falling : Trend::erratic;
    entry.trend = entry.trend == Trend::fixed || entry.trend == trend ? trend : Trend::erratic;
    return entry.trend == Trend::erratic || !is_second_round_;
  }

  Vector<Entry> entries_;
  Vector<ControlRegion> regions_;
  Items<std::uint8_t> rounds_;
  std::optional<Span> difference_;
  Bits shape_ = 0;
  int next_ = 0;
  int next_region_ = 0;
  int innermost_ = -1;
  int horizon_ = 0;  // From this entry on, even plain runs trace other operations, so nothing can be compared.
  bool is_first_run_ = true;
  bool is_lost_ = false;
  bool is_second_round_ = false;
};

}  // namespace tirpp::detail
