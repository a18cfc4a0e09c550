// Refuses a kernel that depends on a C++ variable which a traced loop or branch changes.
//
// Such a variable changes once, however often the kernel runs that code. So the body is run again, with loops taken
// twice and with arms left out, as the kernel might take them, and must trace all the rest as it did the first time.
// Only one level of nesting is varied in a run, since an inner region shows nothing unless the outer ones run. So the
// number of runs is at most a constant times the depth of the nesting.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>

#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/transcript.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

class HostStateCheck {
 public:
  /// `rerun` runs the body into `transcript`, which holds its first run. Throws `BuildError`.
  static void run(Transcript& transcript, Callback<void()> rerun) {
    if (!transcript.is_wanted) return;
    HostStateCheck check(transcript, rerun);
    for (const Level& loops : check.levels(&ControlRegion::may_repeat))
      check.vary(loops, 2, [](const Member&) { return true; });
    for (const Level& arms : check.levels(&ControlRegion::may_skip)) check.skip(arms);
    // An `else_` may hide what its `if_` has changed, so these are also skipped while all the other arms are taken.
    for (const Level& arms : check.levels(&ControlRegion::is_else)) check.skip(arms);
  }

 private:
  /// How many runs in a row it takes to rule out chance.
  static constexpr int enough = 12;

  /// Its ranks are among the regions of its level that lie in the same one of the level above.
  struct Member {
    int region;
    int line;  // The rank of its line.
    int copy;  // Its rank on that line.
  };
  using Level = Vector<Member>;
  using Rounds = Vector<std::uint8_t>;

  HostStateCheck(Transcript& transcript, Callback<void()> rerun)
      : transcript_(transcript), regions_(transcript.regions()), rerun_(rerun) {}

  /// The regions that have `property`, by how many of them lie around each.
  [[nodiscard]] Vector<Level> levels(bool ControlRegion::* property) const {
    struct Around {
      int end_region;
      Map<int, Member> latest{};  // By line.
    };
    const int count = static_cast<int>(regions_.size());
    Vector<Level> found;
    Vector<Around> around{{count}};
    for (int index = 0; index < count; ++index) {
      const ControlRegion& region = regions_[index];
      if (!(region.*property) || region.end_entry < 0) continue;
      while (index >= around.back().end_region) around.pop_back();
      if (found.size() < around.size()) found.emplace_back();
      // The library's own arms are many, and tell each other nothing, so they are all taken together.
      const int line = region.in_library ? 0 : region.span.line;
      Map<int, Member>& latest = around.back().latest;
      Member& member = latest.try_emplace(line, Member{0, static_cast<int>(latest.size()), -1}).first->second;
      member = {index, member.line, region.in_library ? 0 : member.copy + 1};
      found[around.size() - 1].push_back(member);
      around.push_back({region.end_region});
    }
    return found;
  }

  /// Skips them all. Then, since one arm may read what others have changed, it takes a few at a time: those of one
  /// line, and of the arms that a C++ loop traces on one line, every fourth.
  void skip(const Level& arms) {
    vary(arms, 0, [](const Member&) { return true; });
    take_in_turn(arms, &Member::line, 8);
    take_in_turn(arms, &Member::copy, 4);
  }

  /// Takes only the arms whose `rank` leaves each remainder. A second divisor parts those that the first leaves
  /// together.
  void take_in_turn(const Level& arms, int Member::* rank, int most) {
    int count = 0;
    for (const Member& arm : arms) count = std::max(count, arm.*rank + 1);
    for (const int divisor : {count > 1 ? std::min(count, most) : 0, count > most ? most - 1 : 0}) {
      for (int left = 0; left < divisor; ++left)
        vary(arms, 0, [&](const Member& arm) { return arm.*rank % divisor != left; });
    }
  }

  /// Takes the `chosen` members `times` times.
  void vary(const Level& level, std::uint8_t times, Callback<bool(const Member&)> chosen) {
    Rounds rounds(regions_.size(), 1);
    for (const Member& member : level) rounds[member.region] = chosen(member) ? times : 1;
    while (const std::optional<Span> reader = difference(rounds)) {
      if (!is_steady({}, false)) continue;
      if (is_steady(rounds, true)) refuse(rounds, *reader);
      return;
    }
  }

  [[nodiscard]] bool is_steady(const Rounds& rounds, bool differs) {
    for (int run = 0; run < enough; ++run) {
      if (difference(rounds).has_value() != differs) return false;
    }
    return true;
  }

  std::optional<Span> difference(const Rounds& rounds) {
    transcript_.rewind(rounds);
    try {
      rerun_();
    } catch (const std::exception&) {
      transcript_.depart({});  // The first run threw nothing.
    }
    return transcript_.difference();
  }

  /// Blames the last region of the shortest start of `rounds` that makes a difference.
  [[noreturn]] void refuse(const Rounds& rounds, Span reader) {
    std::size_t harmless = 0;
    std::size_t harmful = rounds.size();
    while (harmful - harmless > 1) {
      const std::size_t middle = (harmless + harmful) / 2;
      Rounds start(rounds.size(), 1);
      std::copy_n(rounds.begin(), middle, start.begin());
      const std::optional<Span> found = difference(start);
      (found ? harmful : harmless) = middle;
      reader = found.value_or(reader);
    }
    const ControlRegion& region = regions_[harmless];
    throw BuildError(region.span,
                     concat("a C++ variable changes in this ", region.what, ", and what is traced at ", reader,
                            " depends on it. It would change just once, whatever the kernel does: keep run-time state "
                            "in a tp::local, or unroll with a C++ loop. If once is what you mean, call "
                            "tp::trace_once() in the kernel"));
  }

  Transcript& transcript_;
  const Vector<ControlRegion>& regions_;
  Callback<void()> rerun_;
};

}  // namespace tirpp::detail
