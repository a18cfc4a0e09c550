// The default schedule. It only proposes steps: what a primitive refuses is left as it was.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "tirpp/schedule/schedule.hpp"
#include "tirpp/schedule/scheduler.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp {
namespace detail {

class AutoScheduler {
 public:
  explicit AutoScheduler(Schedule& schedule) : s_(schedule) {}

  void run() {
    if (!is_scheduled(outline())) return;
    for (const BlockHandle& block : s_.get_blocks()) {
      if (inlining_pays(site(block))) attempt([&] { s_.compute_inline(block); });
    }
    for (const BlockHandle& block : s_.get_blocks()) {
      const int at = site(block);
      const int nest = nest_of(at);
      const auto is_block = [](const Site& each) { return each.block() != nullptr; };
      // Each nest once, by its first block.
      if (!is_unbound(at) || std::any_of(&outline()[nest], &outline()[at], is_block)) continue;
      if (!is_alone(at) || !attempt([&] { spread_reduction(block); })) spread(block);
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

  /// Takes all the steps of `steps`, or none. Taking none is no success.
  template <class Steps>
  bool attempt(Steps steps) {
    const Schedule before = s_;
    try {
      steps();
    } catch (const ScheduleError&) {
      s_ = before;
    }
    return s_.trace().size() > before.trace().size();
  }

  /// The statement of the root that holds `at`.
  [[nodiscard]] int nest_of(int at) const {
    return outline().top_of(at, outline()[outline().body(0)].stmt->is<ir::SeqStmt>() ? 2 : 1);
  }
  [[nodiscard]] bool is_unbound(int at) const {
    const auto first = outline().sites.begin();
    return std::none_of(first + nest_of(at), first + outline()[nest_of(at)].end, std::mem_fn(&Site::is_bound));
  }
  [[nodiscard]] bool is_alone(int block) const { return perfect_top(outline(), block) == nest_of(block); }

  /// The indices of `access` in terms of the loops, or nulls.
  [[nodiscard]] std::vector<ir::Expr> in_loops(const MemoryAccess& access) const {
    const Expansion expand(outline(), access.site, loops_before(access.site), false);
    std::vector<ir::Expr> indices;
    for (const ir::Expr& index : access.indices) indices.push_back(expand(index));
    return indices;
  }

  /// Whether `loop` moves along the last dimension of `access`.
  [[nodiscard]] bool runs_along(int loop, const MemoryAccess& access) const {
    return !access.indices.empty() && mentions(in_loops(access).back(), *outline()[loop].loop()->var);
  }

  /// A stage's trip through memory costs more than computing it a few times over, but not once for each use in a
  /// product or a broadcast, unless it is little more than a load.
  [[nodiscard]] bool inlining_pays(int block) const {
    const auto* store = outline()[block].block()->body.as<ir::BufferStore>();
    if (store == nullptr || !is_unbound(block) || !is_alone(block) || store->buffer->scope() != "global") return false;
    int nodes = 0;
    int loads = 0;
    bool has_math = false;
    ir::visit(store->value, [&](const ir::Node& node) {
      ++nodes;
      loads += node.is<ir::BufferLoad>() ? 1 : 0;
      has_math = has_math || (node.dtype.is_float() && (node.is<ir::Div>() || node.is<ir::Call>()));
    });
    int uses = 0;
    bool repeats = false;
    for (const MemoryAccess* use : outline().uses_of(store->buffer->data.get())) {
      if (use->writes) continue;
      if (!is_unbound(use->site)) return false;
      ++uses;
      const std::vector<ir::Expr> indices = in_loops(*use);
      for (const int loop : outline().loops_around(use->site)) {
        const auto moves = [&](const ir::Expr& index) {
          return !index || mentions(index, *outline()[loop].loop()->var);
        };
        repeats = repeats || (ranges::none_of(indices, moves) && !is_integer(outline()[loop].loop()->extent, 1));
      }
    }
    if (repeats) return !has_math && loads <= 1 && nodes * uses <= 16;
    return uses <= 1 || (loads * uses <= 9 && nodes * uses <= 128);
  }

  /// The loops from the top of the block's nest that are each the whole body of the one before, and not yet marked.
  [[nodiscard]] std::vector<int> outer_loops(const BlockHandle& block) const {
    std::vector<int> loops;
    for (int each = nest_of(site(block));
         outline()[each].loop() != nullptr && outline()[each].loop()->loop_kind <= ir::ForKind::parallel; ++each)
      loops.push_back(each);
    return loops;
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
    if (!std::ranges::is_sorted(loops, {}, [&](const LoopHandle& loop) { return site(loop); })) s_.reorder(loops);
  }

  /// A warp, or a CTA, for each result of a reduction along its inputs' rows.
  void spread_reduction(const BlockHandle& block) {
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
    if (reducing.empty() || (length >= 0 && length < 16) || (across_rows && (results < 0 || results >= cta_threads)))
      return;

    const Loops rows = handles(spatial);
    const Loops columns = handles(reducing);
    Loops all = rows;
    all.insert(all.end(), columns.begin(), columns.end());
    ordered(all);
    const bool by_warps = length >= 0 && length <= 1024;
    s_.bind(s_.split(fused(columns), by_warps ? warp_size : cta_threads)[1], "threadIdx.x");
    if (rows.empty()) return;
    if (!by_warps) return s_.bind(fused(rows), "blockIdx.x");
    const auto [ctas, warps] = s_.split(fused(rows), 4);
    s_.bind(ctas, "blockIdx.x");
    s_.bind(warps, "threadIdx.y");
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
      all_flat = all_flat && (indices.empty() || std::ranges::equal(indices, loops, is_loop));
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
  void spread(const BlockHandle& block) {
    std::vector<int> loops = outer_loops(block);
    const int at = site(block);
    if (is_alone(at) && outline()[at].realize() != nullptr && !outline().inside(at).empty()) {
      // Neighbouring threads write neighbouring elements, and a reduction stays inside each.
      const auto rank = [&](int loop) {
        return !is_spatial(*outline()[loop].loop()->var, *outline()[at].realize()) ? 2
               : runs_along(loop, outline().inside(at).back())                     ? 1
                                                                                   : 0;
      };
      std::ranges::sort(loops, {}, [&](int loop) { return std::pair(rank(loop), loop); });
      const Loops wanted = handles(loops);
      attempt([&] { ordered(wanted); });
    }
    for (std::size_t count = outer_loops(block).size(); count > 0; --count) {
      loops = outer_loops(block);
      loops.resize(count);
      const int lanes = vector_lanes(site(block), loops);
      if (attempt([&] { bind_all(loops, lanes); }) || (lanes > 1 && attempt([&] { bind_all(loops, 1); }))) return;
    }
  }

  void bind_all(const std::vector<int>& sites, int lanes) {
    Loops loops = handles(sites);
    std::int64_t threads = iterations(sites);
    threads = threads < 0 ? cta_threads
                          : std::clamp<std::int64_t>((threads / lanes + warp_size) / warp_size * warp_size, warp_size,
                                                     cta_threads);
    const std::int64_t row = iterations({sites.back()});
    if (lanes > 1) {
      // Whole vectors in each row stay apart from the fused loop. Otherwise they run on from row to row.
      const bool in_rows = row > 0 && row % lanes == 0;
      const auto [outer, vector] = s_.split(in_rows ? loops.back() : fused(loops), lanes);
      s_.vectorize(vector);
      if (!in_rows) loops.resize(1);
      loops.back() = outer;
    }
    const auto [ctas, cta] = s_.split(fused(loops), threads);
    s_.bind(ctas, "blockIdx.x");
    s_.bind(cta, "threadIdx.x");
  }

  Schedule& s_;
};

}  // namespace detail

TIRPP_INLINE Schedule auto_schedule(const ir::Source& source, Target target) {
  Schedule schedule(source(target));
  detail::AutoScheduler(schedule).run();
  return schedule;
}

}  // namespace tirpp
