// Random steps on random programs: an accepted one keeps the result, and a refused one changes nothing.
//
// TIRPP_SCHEDULE_CASES sets how many cases run, and TIRPP_SEED the seed of the first.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schedule/random_programs.hpp"

namespace {

using test::Dice;
using Loops = std::vector<tp::LoopHandle>;
using Seeds = std::vector<std::uint64_t>;
using Tally = std::map<std::string, std::pair<int, int>>;  // For each primitive: accepted, and tried.

/// Draws steps on one block. Some seeds give several that make sense together, since few would by chance.
class Steps {
 public:
  using Try = std::function<bool(const char* name, const std::function<void()>& step)>;

  Steps(tp::Schedule& schedule, std::uint64_t seed, Try attempt)
      : s_(schedule), dice_(seed), try_(std::move(attempt)), block_(dice_.among(s_.get_blocks())) {}

  void take() {
    const Loops loops = s_.get_loops(block_);
    const int choice = dice_(26);
    if (choice < 10) return on_block(choice);
    if (loops.empty()) return;
    const std::size_t at = dice_(loops.size());
    const tp::LoopHandle& loop = loops[at];
    switch (choice) {
      case 10:
      case 11: return void(split(loop));
      case 12:
        return void(try_("fuse", [&] {
          s_.fuse({loops.begin() + static_cast<std::ptrdiff_t>(at),
                   loops.begin() + static_cast<std::ptrdiff_t>(std::min(at + 2 + dice_(2), loops.size()))});
        }));
      case 13:
      case 14: return void(try_("reorder", [&] { s_.reorder(shuffled(loops)); }));
      case 15:
      case 16:
        return bind(loop, dice_.among({"threadIdx.x", "threadIdx.x", "threadIdx.y", "blockIdx.x", "blockIdx.y"}));
      case 17: return void(try_("unroll", [&] { s_.unroll(loop); }));
      case 18: return void(try_("vectorize", [&] { s_.vectorize(loops.back()); }));
      case 19: return void(try_("parallel", [&] { s_.parallel(loop); }));
      case 20: return void(try_("decompose_reduction", [&] { s_.decompose_reduction(block_, loop); }));
      case 21: return void(try_("rfactor", [&] { s_.rfactor(loops.back(), dice_(2)); }));
      case 22: return void(try_("annotate", [&] { s_.annotate(loop, "note", 1); }));
      case 23: return reduce_across_threads(loops);
      default: return tile(loops);
    }
  }

 private:
  const char* scope() { return dice_.among({"shared", "shared", "local", "global"}); }
  int read_index() { return dice_(std::max<std::size_t>(s_.get(block_)->reads.size(), 1)); }

  void on_block(int choice) {
    switch (choice) {
      case 0: return void(try_("compute_inline", [&] { s_.compute_inline(block_); }));
      case 1: return void(try_("reverse_compute_inline", [&] { s_.reverse_compute_inline(block_); }));
      case 2: return void(try_("cache_read", [&] { s_.cache_read(block_, read_index(), scope()); }));
      case 3: return void(try_("cache_write", [&] { s_.cache_write(block_, 0, scope()); }));
      case 4: return void(try_("set_scope", [&] { s_.set_scope(block_, 0, scope()); }));
      case 5: return void(try_("storage_align", [&] { s_.storage_align(block_, 0, 0, 8, dice_(3)); }));
      case 6:
      case 7: return move(block_, s_.get_consumers(block_), false);
      default: return move(block_, s_.get_producers(block_), true);
    }
  }

  void move(const tp::BlockHandle& block, const std::vector<tp::BlockHandle>& partners, bool reverse) {
    const Loops loops = s_.get_loops(dice_.among(partners.empty() ? s_.get_blocks() : partners));
    if (loops.empty()) return;
    const tp::ComputeAtOptions options{.preserve_unit_loops = dice_(4) == 0};
    if (reverse) {
      try_("reverse_compute_at", [&] { s_.reverse_compute_at(block, dice_.among(loops), options); });
    } else {
      try_("compute_at", [&] { s_.compute_at(block, dice_.among(loops), options); });
    }
  }

  Loops shuffled(Loops loops) {
    for (std::size_t i = 1; i < loops.size(); ++i) std::swap(loops[i], loops[dice_(i + 1)]);
    loops.resize(std::min<std::size_t>(loops.size(), 2 + dice_(3)));
    return loops;
  }

  /// The loop alone, if the split is refused.
  Loops split(const tp::LoopHandle& loop, bool any_form = true) {
    std::vector<std::optional<std::int64_t>> factors{std::nullopt, dice_.among({1, 2, 2, 3, 4, 4, 6, 32})};
    if (any_form && dice_(4) == 0) factors.emplace_back(dice_.among({2, 3}));
    if (any_form && dice_(4) == 0) std::swap(factors[0], factors[1]);
    if (any_form && dice_(8) == 0) factors = {5, 4};
    Loops made{loop};
    try_("split", [&] { made = s_.split(loop, factors); });
    return made;
  }

  /// A launch takes at most 1,024 threads, whatever the sizes that the case runs with.
  void bind(const tp::LoopHandle& loop, std::string_view tag) {
    if (tag.starts_with("thread") && !s_.get(loop)->extent->is<tp::ir::IntImm>() &&
        !s_.get(loop)->extent->is<tp::ir::Var>())
      return;
    try_("bind", [&] { s_.bind(loop, tag); });
  }

  void reduce_across_threads(const Loops& loops) {
    const Loops parts = split(loops.back(), false);
    bind(parts.back(), "threadIdx.x");
    if (loops.size() > 1) bind(loops.front(), dice_.among({"blockIdx.x", "threadIdx.y"}));
  }

  /// CTAs of threads, inputs staged in shared memory by all of them, and a result that is kept in registers.
  void tile(const Loops& loops) {
    const Loops rows = split(loops.front(), false);
    const Loops columns = loops.size() > 1 ? split(loops[1], false) : rows;
    if (loops.size() > 1)
      try_("reorder", [&] { s_.reorder({rows.front(), columns.front(), rows.back(), columns.back()}); });
    const bool binds_first = dice_(2) == 0;
    const auto bind_threads = [&] {
      bind(rows.front(), "blockIdx.x");
      bind(rows.back(), "threadIdx.y");
      bind(columns.back(), "threadIdx.x");
    };
    if (binds_first) bind_threads();
    tp::BlockHandle cache;
    if (dice_(2) == 0 && try_("cache_write", [&] { cache = s_.cache_write(block_, 0, scope()); }))
      try_("reverse_compute_at", [&] { s_.reverse_compute_at(cache, dice_.among(columns)); });
    for (int i = dice_(3);
         i > 0 && try_("cache_read", [&] { cache = s_.cache_read(block_, read_index(), "shared", {block_}); }); --i) {
      move(cache, {block_}, false);
      const Loops copying = s_.get_loops(cache);
      if (!copying.empty() && dice_(3) > 0) bind(copying.back(), "threadIdx.x");
    }
    if (!binds_first) bind_threads();
  }

  tp::Schedule& s_;
  Dice dice_;
  Try try_;
  tp::BlockHandle block_;
};

struct Case {
  explicit Case(std::uint64_t seed) {
    Dice dice(seed);
    shape = dice.seed();
    for (int i = dice(4); i >= 0; --i) stages.push_back(dice.seed());
    for (int i = 2 + dice(7); i >= 0; --i) steps.push_back(dice.seed());
  }

  /// What went wrong, or nothing.
  [[nodiscard]] std::string failure(Tally& tally) const {
    const test::RandomProgram program(shape, stages);
    std::vector<std::pair<test::Sizes, std::vector<test::Words>>> expected;
    for (const test::Sizes& sizes : program.sizes())
      expected.emplace_back(sizes, test::outputs(program.function(), sizes, nullptr, true));
    tp::Schedule s(program.function());
    const auto compare = [&](const tp::Device* device) {
      tp::ir::verify(s.func());
      for (const auto& [sizes, values] : expected) {
        if (test::outputs(s.func(), sizes, device, true) != values)
          throw std::runtime_error(tp::detail::concat("the result changed, with m = ", sizes.at("m"), " and n = ",
                                                      sizes.at("n"), device != nullptr ? ", on the device" : ""));
      }
    };
    const auto attempt = [&](const char* name, const std::function<void()>& step) {
      const tp::ir::PrimFunc before = s.func();
      const std::size_t taken = s.trace().size();
      ++tally[name].second;
      try {
        step();
      } catch (const tp::ScheduleError&) {
        if (s.func().node().same_as(before.node()) && s.trace().size() == taken) return false;
        throw std::runtime_error("a refused step changed the schedule");
      }
      ++tally[name].first;
      compare(nullptr);
      return true;
    };
    try {
      // With no steps yet, all of it gets the default schedule.
      if (shape % 4 == 0) compare(&test::device());
      for (const std::uint64_t seed : steps) {
        try {
          Steps(s, seed, attempt).take();
        } catch (const tp::ScheduleError& error) {
          if (error.reason() != tp::Refusal::stale_handle) throw;
        }
      }
      (void)test::lowered(s.func());
      compare(&test::device());
      tp::Schedule replay(program.function());
      s.trace().apply_to(replay);
      if (const auto difference = tp::structural_diff(replay.func(), s.func()))
        throw std::runtime_error("the replay differs " + *difference);
    } catch (const std::exception& error) {
      return tp::detail::concat(error.what(), '\n', tp::to_script(program.function()), s.trace().to_string(),
                                tp::to_script(s.func()));
    }
    return "";
  }

  /// The failure, with as few stages and steps as still give one.
  [[nodiscard]] std::string shrunk() const {
    Tally unused;
    for (Seeds Case::* list : {&Case::steps, &Case::stages}) {
      for (std::size_t i = (this->*list).size(); i-- > 0;) {
        Case smaller = *this;
        (smaller.*list).erase((smaller.*list).begin() + static_cast<std::ptrdiff_t>(i));
        if (!smaller.failure(unused).empty()) return smaller.shrunk();
      }
    }
    return failure(unused);
  }

  std::uint64_t shape = 0;
  Seeds stages;
  Seeds steps;
};

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* given = std::getenv(name);
  return given != nullptr ? std::stoull(given) : otherwise;
}

}  // namespace

DEVICE_TEST("a random step keeps the result, or is refused and changes nothing") {
  constexpr std::uint64_t enough = 400;
  const std::uint64_t first = setting("TIRPP_SEED", 0);
  const std::uint64_t usual = test::device().is_simulator() ? enough : 40;
  const std::uint64_t count = setting("TIRPP_SCHEDULE_CASES", test::is_long_run() ? 25 * usual : usual);
  Tally tally;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const bool holds = Case(seed).failure(tally).empty();
    REQUIRE_MESSAGE(holds, "with TIRPP_SEED=", seed, ": ", holds ? "" : Case(seed).shrunk());
  }
  std::string table;
  for (const auto& [name, counts] : tally)
    table += tp::detail::concat("\n  ", name, ": ", counts.first, " of ", counts.second);
  MESSAGE("steps accepted in ", count, " cases:", table);
  if (count < enough) return;
  CHECK(tally.size() == 18);
  for (const auto& [name, counts] : tally)
    CHECK_MESSAGE(counts.first * 25 >= counts.second, name, " is hardly ever accepted");
}
