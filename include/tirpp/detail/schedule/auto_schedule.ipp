// The default schedule. It only proposes steps: what a primitive refuses is left as it was.
#pragma once

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "tirpp/detail/schedule/auto_inlining.hpp"
#include "tirpp/detail/schedule/nests.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/schedule/schedule.hpp"

namespace tirpp {
namespace detail {

/// It works on an excerpt of the function.
class AutoScheduler {
 public:
  explicit AutoScheduler(Schedule& schedule) : s_(schedule) {}

  void inline_if_it_pays() {
    const BlockHandle block = s_.get_blocks().front();
    if (inlining_pays(outline(), site(block))) attempt([&] { s_.compute_inline(block); });
  }

  /// With `explains`, a nest that stays on one thread gets the reason as an annotation.
  void spread_nests(bool explains) {
    int done = -1;
    for (const BlockHandle& block : s_.get_blocks()) {
      const std::vector<int> nests = outline().statements(0);
      const int nest = static_cast<int>(ranges::find(nests, nest_of(site(block))) - nests.begin());
      // Each nest once, by its first block.
      if (std::exchange(done, nest) == nest || !is_unbound(outline(), site(block))) continue;
      refusal_ = "it has no serial loop around a block";
      const auto reduce = [&](bool binds_rows) {
        return is_alone(outline(), site(block)) && attempt([&] { spread_reduction(block, binds_rows); });
      };
      if (reduce(true) || spread(block) || reduce(false) || spread_in_one_cta(block) || !explains) continue;
      const std::vector<int> loops = outline().loops_around(site(block));
      if (!loops.empty()) s_.annotate(handle(loops.front()), ir::name_of(ir::AttrKey::one_thread), refusal_);
    }
  }

 private:
  static constexpr int cta_threads = 256;
  using Loops = std::vector<LoopHandle>;

  [[nodiscard]] const Outline& outline() const { return *Scheduler::outline_of(s_); }
  template <class Handle>
  [[nodiscard]] int site(const Handle& handle) const {
    return Scheduler(s_, "auto_schedule", {}).site(handle);
  }
  [[nodiscard]] LoopHandle handle(int loop) const { return Scheduler::loop_handle(*outline()[loop].loop()); }
  void bind(const LoopHandle& loop, ir::ThreadTag tag, Span span = Span::here()) {
    s_.bind(loop, ir::name_of(tag), span);
  }

  /// Takes all the steps of `steps`, or none. Taking none is no success.
  template <class Steps>
  bool attempt(Steps steps) {
    const Schedule before = s_;
    try {
      steps();
    } catch (const ScheduleError& error) {
      refusal_ = error.what();
      s_ = before;
    }
    return s_.trace().size() > before.trace().size();
  }

  [[nodiscard]] int nest_of(int at) const { return detail::nest_of(outline(), at); }
  [[nodiscard]] std::vector<ir::Expr> in_loops(const MemoryAccess& access) const {
    return indices_in_loops(outline(), access);
  }

  /// Whether `loop` moves along the last dimension of `access`.
  [[nodiscard]] bool runs_along(int loop, const MemoryAccess& access) const {
    return !access.indices.empty() && mentions(in_loops(access).back(), *outline()[loop].loop()->var);
  }

  /// The loops from the top of the block's nest that are each the whole body of the one before, and not yet marked.
  [[nodiscard]] std::vector<int> outer_loops(const BlockHandle& block) const {
    const int nest = nest_of(site(block));
    const int top = below_branches(outline(), nest);
    std::vector<int> loops;
    for (int each = top; is_plain(each); ++each) {
      // The host computes a launch's size, whichever way a branch goes.
      if (top != nest && needs_its_guard(trip_count(*outline()[each].loop()))) break;
      loops.push_back(each);
    }
    return loops;
  }
  [[nodiscard]] bool is_plain(int at) const {
    return outline()[at].loop() != nullptr && outline()[at].loop()->loop_kind <= ir::ForKind::parallel;
  }

  /// The product of the loops' extents, or -1 if only the arguments tell it.
  [[nodiscard]] std::int64_t iterations(const std::vector<int>& loops) const {
    Wide product = 1;
    for (const int loop : loops) {
      const auto count = constant_of(trip_count(*outline()[loop].loop()));
      if (!count) return -1;
      product = std::min<Wide>(product * count->integer(), Polynomial::limit);
    }
    return static_cast<std::int64_t>(product);
  }

  [[nodiscard]] Loops handles(const std::vector<int>& loops) const {
    Loops made;
    for (const int loop : loops) made.push_back(handle(loop));
    return made;
  }

  LoopHandle fused(const Loops& loops) { return loops.size() == 1 ? loops.front() : s_.fuse(loops); }
  void ordered(const Loops& loops) {
    if (!ranges::is_sorted(loops, {}, [&](const LoopHandle& loop) { return site(loop); })) s_.reorder(loops);
  }

  /// A warp, or a CTA, for each result of a reduction along its inputs' rows. Unless it `binds_rows`, one takes all.
  void spread_reduction(const BlockHandle& block, bool binds_rows) {
    const int at = site(block);
    std::vector<int> spatial;
    std::vector<int> reducing;
    if (!update_of(outline(), at)) return;
    for (const int loop : outer_loops(block))
      (is_spatial(*outline()[loop].loop()->var, *outline()[at].realize()) ? spatial : reducing).push_back(loop);
    const std::int64_t results = iterations(spatial);
    const std::int64_t length = iterations(reducing);
    const Memory output = outline().inside(at).back().memory;
    const bool across_rows = !spatial.empty() && ranges::any_of(outline().inside(at), [&](const MemoryAccess& access) {
      const auto reduces_it = [&](const ir::Expr& index) {
        return ranges::any_of(reducing, [&](int loop) { return mentions(index, *outline()[loop].loop()->var); });
      };
      return access.memory != output && runs_along(spatial.back(), access) &&
             ranges::any_of(in_loops(access), reduces_it);
    });
    if (reducing.empty() || (length >= 0 && length < 16) ||
        (binds_rows && across_rows && (results < 0 || results >= cta_threads)))
      return;

    const Loops rows = handles(spatial);
    const Loops columns = handles(reducing);
    Loops all = rows;
    all.insert(all.end(), columns.begin(), columns.end());
    ordered(all);
    const bool by_warps = binds_rows && length >= 0 && length <= 1024;
    bind(s_.split(fused(columns), by_warps ? warp_size : cta_threads)[1], ir::ThreadTag::thread_x);
    if (rows.empty() || !binds_rows) return;
    if (!by_warps) return bind(fused(rows), ir::ThreadTag::cta_x);
    const auto [ctas, warps] = s_.split(fused(rows), 4);
    bind(ctas, ir::ThreadTag::cta_x);
    bind(warps, ir::ThreadTag::thread_y);
  }

  /// How many neighbouring iterations of the last of `loops` one thread should take as a vector.
  [[nodiscard]] int vector_lanes(int block, const std::vector<int>& loops) const {
    if (loops.empty() || outline()[block].parent != loops.back() || outline()[block].block()->init) return 1;
    int widest = 1;
    bool all_flat = true;
    for (const MemoryAccess& access : outline().inside(block)) {
      const std::vector<ir::Expr> indices = in_loops(access);
      const auto is_loop = [&](const ir::Expr& index, int loop) { return index.same_as(outline()[loop].loop()->var); };
      const auto moves = [&](const ir::Expr& index) {
        return !index || mentions(index, *outline()[loops.back()].loop()->var);
      };
      const auto moving = ranges::count_if(indices, moves);
      all_flat = all_flat && (indices.empty() || ranges::equal(indices, loops, is_loop));
      if (moving == 0) continue;
      if (!access.buffer || !access.buffer->strides.empty() || moving > 1 || !is_loop(indices.back(), loops.back()))
        return 1;
      widest = std::max(widest, access.buffer->dtype.bytes());
    }
    const int lanes = std::max(16 / widest, 1);
    const std::int64_t row = iterations({loops.back()});
    return all_flat || (row > 0 && row % lanes == 0) ? lanes : 1;
  }

  /// A thread for each iteration of as many of the nest's outer loops as are independent.
  bool spread(const BlockHandle& block) {
    std::vector<int> loops = outer_loops(block);
    const int at = site(block);
    if (is_alone(outline(), at) && outline()[at].realize() != nullptr && !outline().inside(at).empty()) {
      // Neighbouring threads write neighbouring elements, and a reduction stays inside each.
      const auto rank = [&](int loop) {
        return !is_spatial(*outline()[loop].loop()->var, *outline()[at].realize()) ? 2
               : runs_along(loop, outline().inside(at).back())                     ? 1
                                                                                   : 0;
      };
      ranges::sort(loops, {}, [&](int loop) { return std::pair(rank(loop), loop); });
      const Loops wanted = handles(loops);
      attempt([&] { ordered(wanted); });
    }
    put_independent_loops_first(block);
    for (std::size_t count = outer_loops(block).size(); count > 0; --count) {
      loops = outer_loops(block);
      loops.resize(count);
      if (leaves_threads_idle(loops) && attempt([&] { bind_to_ctas(loops); })) return true;
      const int lanes = vector_lanes(site(block), loops);
      if (attempt([&] { bind_all(loops, lanes); }) || (lanes > 1 && attempt([&] { bind_all(loops, 1); }))) return true;
    }
    return false;
  }

  /// The rows of a scatter keep their order inside each thread, which takes a column.
  void put_independent_loops_first(const BlockHandle& block) {
    std::vector<int> loops = outer_loops(block);
    if (loops.size() < 2) return;
    const int top = loops.front();
    const Accesses shared = shared_between_iterations(outline(), loops.back());
    std::vector<int> others;
    ranges::erase_if(loops, [&](int loop) {
      const bool is_loaded = reads_memory(outline()[loop].loop()->extent);
      if (is_loaded || find_dependence(outline(), shared, loop, top)) others.push_back(loop);
      return !others.empty() && others.back() == loop;
    });
    loops.insert(loops.end(), others.begin(), others.end());
    const Loops wanted = handles(loops);
    attempt([&] { ordered(wanted); });
  }

  /// Whether a thread for each iteration of `loops` would be far fewer than the code inside them could use: they are
  /// short, or only a branch or a binding parts them from more loops.
  [[nodiscard]] bool leaves_threads_idle(const std::vector<int>& loops) const {
    const int last = loops.back();
    if (const std::int64_t count = iterations(loops); count >= 0 && count < warp_size) return !is_plain(last + 1);
    int at = last + 1;
    for (; outline()[at].stmt->is<ir::IfThenElse>() || outline()[at].stmt->is<ir::SeqStmt>(); ++at) {
      while (outline()[at + 1].stmt->is<ir::LetStmt>() && at + 2 < outline()[last].end) ++at;
    }
    const bool is_all = outline()[last + 1].stmt->is<ir::IfThenElse>() || outline()[at].end == outline()[last].end;
    return at > last + 1 && is_all && outline()[at].loop() != nullptr;
  }

  /// A CTA for each iteration, if each block inside has a loop for its threads.
  void bind_to_ctas(const std::vector<int>& sites) {
    const Schedule before = s_;
    const Loops loops = handles(sites);
    if (!bind_inner_loops(sites.back() + 1, true)) return void(s_ = before);
    bind(fused(loops), ir::ThreadTag::cta_x);
  }

  /// The outer loops run in order, and the threads of one CTA share the work of each iteration.
  bool spread_in_one_cta(const BlockHandle& block) {
    bind_inner_loops(nest_of(site(block)), false);
    return !is_unbound(outline(), site(block));
  }

  /// Gives the threads a loop of each block from `top` on. If it `needs_all`, it stops at a block that has no long
  /// spatial one.
  bool bind_inner_loops(int top, bool needs_all) {
    std::vector<BlockHandle> blocks;
    for (int at = top; at < outline()[top].end; ++at) {
      const bool is_inner = outline()[at].realize() != nullptr && (!needs_all || outline().scope_of(at) < top);
      if (is_inner) blocks.push_back(Scheduler::block_handle(*outline()[at].block()));
    }
    // Each step checks the whole launch again.
    constexpr std::size_t max_blocks = 32;
    if (blocks.size() > max_blocks)
      refusal_ = concat("its outer loop is serial, and holds over ", max_blocks, " blocks");
    if (blocks.empty() || blocks.size() > max_blocks) return false;
    return ranges::all_of(blocks,
                          [&](const BlockHandle& block) { return bind_one_loop(block, top, needs_all) || !needs_all; });
  }

  bool bind_one_loop(const BlockHandle& block, int top, bool only_good) {
    std::vector<int> loops = outline().loops_around(site(block), top);
    if (ranges::any_of(loops, [&](int loop) { return outline()[loop].is_bound(); })) return true;
    const auto cost = [&](int loop) {
      const std::int64_t count = iterations({loop});
      return std::tuple(feeds(*outline()[loop].loop()->var, *outline()[site(block)].realize(), true),
                        count >= 0 && count < warp_size, -loop);
    };
    ranges::erase_if(loops, [&](int loop) {
      const auto [is_reducing, is_short, depth] = cost(loop);
      const std::int64_t count = iterations({loop});
      return !is_plain(loop) || count == 0 || count == 1 || (is_reducing && is_short) ||
             (only_good && (is_reducing || is_short));
    });
    ranges::sort(loops, {}, cost);
    return ranges::any_of(loops, [&](int loop) {
      const LoopHandle chosen = handle(loop);
      const std::int64_t threads = threads_for(iterations({loop}) - 1);
      return attempt([&] { bind(s_.split(chosen, threads)[1], ir::ThreadTag::thread_x); });
    });
  }

  /// Whole warps for the work from 0 to `last`, which is negative if only the arguments tell it.
  static std::int64_t threads_for(std::int64_t last) {
    return last < 0 ? cta_threads : std::min<std::int64_t>((last + warp_size) / warp_size * warp_size, cta_threads);
  }

  void bind_all(const std::vector<int>& sites, int lanes) {
    Loops loops = handles(sites);
    const std::int64_t count = iterations(sites);
    const std::int64_t threads = threads_for(count < 0 ? count : count / lanes);
    const std::int64_t row = iterations({sites.back()});
    if (lanes > 1) {
      // Whole vectors in each row stay apart from the fused loop. Otherwise they run on from row to row.
      const bool in_rows = row > 0 && row % lanes == 0;
      const auto [outer, vector] = s_.split(in_rows ? loops.back() : fused(loops), lanes);
      s_.vectorize(vector);
      s_.annotate(vector, ir::name_of(ir::AttrKey::any_alignment), 1);
      if (!in_rows) loops.resize(1);
      loops.back() = outer;
    }
    const auto [ctas, cta] = s_.split(fused(loops), threads);
    bind(ctas, ir::ThreadTag::cta_x);
    bind(cta, ir::ThreadTag::thread_x);
  }

  Schedule& s_;
  std::string refusal_;  // The latest.
};

inline Schedule default_schedule(const ir::PrimFunc& function, bool explains) {
  Schedule given(function);
  if (!is_scheduled(*Scheduler::outline_of(given))) return given;
  TopLevelNests stages(given);
  for (int each = 0; each < stages.size(); ++each) {
    const ir::Buffer output = output_of_stage(stages[each]);
    const Set<int> affected = output ? stages.around_producer(each, output) : Set<int>{};
    if (!affected.empty()) stages.edit(affected, [](Schedule& s) { AutoScheduler(s).inline_if_it_pays(); });
  }
  TopLevelNests nests(stages.joined());
  for (int each = 0; each < nests.size(); each = *nests.launch_of(each).last() + 1) {
    const Set<int> launch = nests.launch_of(each);
    if (ranges::none_of(launch, [&](int nest) { return is_nest(nests[nest]); })) continue;
    nests.edit(launch, [&](Schedule& s) { AutoScheduler(s).spread_nests(explains); });
  }
  return nests.joined();
}

TIRPP_INLINE ir::PrimFunc with_default_schedule(const ir::PrimFunc& function) {
  return default_schedule(function, true).func();
}

}  // namespace detail

TIRPP_INLINE Schedule auto_schedule(const ir::Source& source, Target target) {
  return detail::default_schedule(source(target), false);
}

}  // namespace tirpp
