// What bound loops mean on a GPU. A schedule checks its steps with this plan, and lowering carries it out.
//
// Each statement of the root is a launch. A loop that is bound to blockIdx holds all that the launch writes. Outside
// the loops of a threadIdx tag, work is done by thread 0 of that tag. A nest that fills shared memory, and would be
// the same in every thread around it, runs once for the CTA, and may bind those threads' tags again.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "tirpp/detail/schedule/conflict_search.hpp"
#include "tirpp/detail/schedule/expansion.hpp"
#include "tirpp/detail/schedule/launches.hpp"
#include "tirpp/detail/schedule/reduction.hpp"
#include "tirpp/detail/schedule/varying.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

class LaunchPlan {
 public:
  /// Refuses a shape that no launch has.
  LaunchPlan(const Outline& whole, const std::vector<int>& own_statements)
      : outline(whole),
        statements(own_statements),
        first(statements.front()),
        end(whole[statements.back()].end),
        varying_(whole, first, end) {
    for (int site = first; site < end; ++site) {
      if (outline[site].is_bound()) bound.push_back(site);
    }
    if (bound.empty()) return;
    for (const int loop : bound) add_extent(loop);
    find_cooperation();
    for (const int loop : bound) check_loop(loop);
    for (const MemoryAccess& access : outline.between(first, end)) check_access(access);
    for (int site = first; site < end; ++site) find_reduction(site);
  }

  const Outline& outline;
  const std::vector<int> statements;
  const int first;
  const int end;
  std::vector<int> bound;
  PerAxis<ir::Expr> extents{};
  Set<Memory> cooperative;             ///< Shared buffers that once-per-CTA nests fill.
  Map<int, ReductionNest> reductions;  ///< Those across threads, by their outermost loop.

  /// The number of iterations of a bound loop, in terms of the arguments.
  [[nodiscard]] ir::Expr count(int loop) const {
    const ir::Expr trips = Expansion(outline, loop, loops_before(loop), false)(trip_count(*outline[loop].loop()));
    if (trips && is_host_computable(trips, launch_environment(outline.function))) return trips;
    fail(loop, "is bound to ", outline[loop].loop()->thread_tag,
         ", so its extent may depend only on the kernel's parameters");
  }
  /// The threads of a CTA, where an extent that only the arguments tell counts as `unknown`.
  [[nodiscard]] Wide cta_threads(int unknown) const {
    Wide threads = 1;
    for (const ir::Expr& extent : ArrayView(extents).subspan(3))
      threads *= extent ? constant_of(extent).value_or(unknown).integer() : 1;
    return threads;
  }

  /// Whether the loop has all of its tag's threads.
  [[nodiscard]] bool is_whole(int loop) const { return structural_equal(extents[outline[loop].tag()], launched(loop)); }
  /// Whether a loop around it has its tag.
  [[nodiscard]] bool is_rebound(int loop) const {
    return ranges::any_of(outline.loops_around(loop, first),
                          [&](int each) { return outline[each].tag() == outline[loop].tag(); });
  }

  /// The threadIdx loops that decide which thread runs `site`.
  [[nodiscard]] std::vector<int> threads_at(int site) const {
    int from = first;
    for (const int nest : once_) from = outline.holds(nest, site) ? nest : from;
    std::vector<int> loops = outline.loops_around(site, from);
    ranges::erase_if(loops, [&](int loop) { return !outline[loop].is_threads(); });
    return loops;
  }

  /// Whether parts of `site` run in different sets of threads. All threads evaluate its own expressions.
  [[nodiscard]] bool is_spread(int site) const {
    return ranges::any_of(bound, [&](int loop) { return outline.holds(site, loop); }) ||
           ranges::any_of(once_, [&](int nest) { return nest != site && outline.holds(site, nest); });
  }

  [[nodiscard]] bool is_definition(int site) const {
    const ir::StmtNode& stmt = *outline[site].stmt;
    return is_declaration(stmt) || stmt.is<ir::AssertStmt>();
  }
  /// Whether only the threads of `threads_at` make the access.
  [[nodiscard]] bool is_in_one_thread(const MemoryAccess& access) const {
    const bool is_for_all = is_definition(access.site) && !bound.empty() && is_spread(outline[access.site].parent);
    return !is_for_all && !is_spread(access.site);
  }

  [[nodiscard]] int private_to(Memory memory) const {
    const auto [entry, is_new] = private_.try_emplace(memory);
    if (is_new) entry->second = private_loop(outline, memory);
    return entry->second;
  }

  /// Two accesses by which different iterations of `loop` may touch one element, with no barrier that could order them.
  [[nodiscard]] std::optional<AccessPair> race(int loop, Memory memory, bool as_declared = false) const {
    const Accesses uses = Outline::uses_of(memory, outline.inside(loop + 1));
    if (ranges::none_of(uses, &MemoryAccess::writes)) return std::nullopt;
    const int own = as_declared ? -1 : private_to(memory);
    if (own >= loop) return std::nullopt;
    const int from = outline[loop].is_grid() || as_declared ? std::max(first, own + 1) : loop;
    return find_dependence(outline, uses, loop, from,
                           [&](const MemoryAccess& a, const MemoryAccess& b) { return !is_reduced(loop, a, b); });
  }

  void check_no_race(int loop) const {
    Set<Memory> seen;
    for (const MemoryAccess& access : outline.inside(loop + 1)) {
      const auto found = seen.insert(access.memory).second ? race(loop, access.memory) : std::nullopt;
      if (!found) continue;
      const auto failure = failures_.find(outline.scope_of(found->first->site));
      if (failure != failures_.end() && outline[loop].is_threads()) throw Refused(failure->second);
      refuse(outline, loop, Refusal::dependence, "cannot run across ", outline[loop].loop()->thread_tag, ": ",
             outline.describe(*found->first, *found->second), " might race on ", Outline::name_of(access));
    }
  }

  /// The launch gives what its loops would give if they were serial.
  void check_is_exact() const {
    for (const int loop : bound) {
      check_no_race(loop);
      if (!outline[loop].is_threads()) continue;
      for (const int outer : outline.loops_around(loop, first)) check_all_can_count(outer, loop);
    }
    for (const Declaration& declared : outline.declarations) {
      const Memory memory = declared.buffer->data.get();
      if (bound.empty() || declared.site < 0 || outline.is_placed(declared) ||
          declared.buffer->scope() != ir::StorageScope::local)
        continue;
      for (const MemoryAccess* use : Outline::uses_of(memory, outline.between(first, end))) {
        if (threads_at(use->site) != threads_at(declared.site))
          fail(threads_at(use->site).empty() ? bound.front() : threads_at(use->site).back(), "uses ",
               Outline::name_of(*use), ", a local of the code around it");
      }
    }
  }

  /// Whether `uses` are all by one and the same set of thread tags.
  [[nodiscard]] bool are_in_the_same_threads(const Accesses& uses) const {
    const auto tags = [&](const MemoryAccess* use) {
      unsigned found = 0;
      for (const int loop : threads_at(use->site)) found |= 1U << outline[loop].tag();
      return found;
    };
    return ranges::all_of(
        uses, [&](const MemoryAccess* use) { return is_in_one_thread(*use) && tags(use) == tags(uses.front()); });
  }

 private:
  template <class... Text>
  [[noreturn]] void fail(int site, Text... text) const {
    refuse(outline, site, Refusal::launch_shape, text...);
  }

  /// The code around a threadIdx loop needs a thread even if the loop has none.
  [[nodiscard]] ir::Expr launched(int loop) const {
    return outline[loop].is_grid() ? count(loop) : simplify(index_op(ir::Kind::Max, count(loop), 1));
  }

  void add_extent(int loop) {
    const std::size_t tag = outline[loop].tag();
    if (tag == thread_tags.size()) fail(loop, "is bound to none of ", thread_tag_list());
    ir::Expr& extent = extents[tag];
    if (extent && outline[loop].is_grid())
      fail(loop, "is the second that its launch binds to ", ir::name_of(thread_tags[tag]));
    if (is_rebound(loop)) return;
    extent = !extent || is_whole(loop) ? launched(loop) : index_op(ir::Kind::Max, extent, launched(loop));
    if (constant_of(extent).value_or(1).integer() > axis_limits[tag])
      fail(loop, "has more than the ", axis_limits[tag], " iterations that ", ir::name_of(thread_tags[tag]),
           " can have");
    if (cta_threads(1) > max_cta_threads) fail(loop, "would give a CTA more than ", max_cta_threads, " threads");
  }

  void check_loop(int loop) const {
    const std::vector<int> threads = threads_at(loop);
    if (ranges::any_of(threads, [&](int each) { return outline[each].tag() == outline[loop].tag(); })) {
      fail(loop, "is bound to ", outline[loop].loop()->thread_tag,
           " inside another such loop, which only a nest that fills a shared buffer for all those threads may be: "
           "bind them before compute_at");
    }
    if (jumps_out(outline[loop].loop()->body)) fail(loop, "is bound to threads, and has a break or a continue");
    for (const int outer : outline.ancestors(loop, first)) {
      const bool repeats = outline[outer].stmt->is<ir::While>() ||
                           (outline[outer].loop() != nullptr && jumps_out(outline[outer].loop()->body));
      if (repeats ||
          (outline[loop].is_threads() && !outline[outer].is_bound() && varying_.is_divergent_loop(outline[outer])))
        fail(loop, "is bound inside ", outline.describe(outer),
             ", which not all threads are proved to run equally often");
    }
    for (const Declaration& declared : outline.declarations) {
      if (declared.site >= first && declared.site < end && !outline.is_placed(declared) &&
          declared.buffer->scope() == ir::StorageScope::global && !declared.buffer->read_only &&
          (declared.scheduled || outline[declared.site].block() == nullptr))
        fail(loop, "is in a launch whose threads would each allocate the global buffer ",
             Outline::quoted(declared.buffer->name));
    }
  }

  /// Barriers for the threads of `bound_loop` may stand in `loop`, so threads that sit out must go through it too.
  void check_all_can_count(int loop, int bound_loop) const {
    if (outline[loop].is_bound()) return;
    const ir::For& own = *outline[loop].loop();
    const Expansion expand(outline, loop, loops_before(loop), false);
    const auto is_risky = [&](const ir::Expr& part) {
      return part && (!expand(part) || needs_its_guard(expand(part)));
    };
    const auto leaves_some_out = [&](int outer) {
      const Site& at = outline[outer];
      if (const auto* branch = at.stmt->as<ir::IfThenElse>()) return varying_(branch->condition);
      if (at.realize() != nullptr)
        return varying_(at.realize()->predicate) || (at.block()->init && loop < outline.body(outer));
      return at.is_threads() && !is_whole(outer);
    };
    if (varying_.has_varying_bounds(own) || (ranges::any_of(std::array{own.min, own.extent, own.step}, is_risky) &&
                                             ranges::any_of(outline.ancestors(loop, first), leaves_some_out)))
      fail(bound_loop, "needs all threads to run ", outline.describe(loop), ", whose bounds only some of them know");
  }

  void check_access(const MemoryAccess& access) {
    const auto changes = [&] {
      return ranges::any_of(Outline::uses_of(access.memory, outline.between(first, end)), &MemoryAccess::writes);
    };
    for (const int loop : bound) {
      if (outline[loop].is_grid() && !outline.holds(loop + 1, access.site) && changes()) {
        fail(loop, "is bound to ", outline[loop].loop()->thread_tag, ", but ", outline.describe(access), " uses ",
             Outline::name_of(access),
             " outside it, in the same launch: nothing could order that against the other CTAs");
      }
    }
    if (access.is_effect() && !is_in_one_thread(access))
      fail(access.site, "has an effect whose result is used by bound loops");
    const Declaration declared = outline.declaration_of(access.memory);
    if (declared.site >= 0 && declared.buffer->scope() == ir::StorageScope::local && !outline.is_placed(declared) &&
        access.writes && own_locals_.insert(access.memory).second &&
        !are_in_the_same_threads(outline.uses_of(access.memory)))
      fail(access.site, "writes the local ", Outline::name_of(access), ", which other threads use");
  }

  /// The nests that write `memory`, if each could run once for all the threads around it.
  [[nodiscard]] std::optional<Set<int>> nests_filling(Memory memory) const {
    const int loop = private_to(memory);
    std::vector<int> threads = outline.loops_around(loop + 1, first);
    ranges::erase_if(threads, [&](int each) { return !outline[each].is_threads(); });
    if (threads.empty() || !ranges::all_of(threads, [&](int each) { return is_whole(each); })) return std::nullopt;
    const Varying outside(outline, first, loop + 1);
    for (const int outer : outline.ancestors(loop + 1, first)) {
      const auto* branch = outline[outer].stmt->as<ir::IfThenElse>();
      const ir::BlockRealize* realize = outline[outer].realize();
      if (varying_.is_divergent_loop(outline[outer]) || (branch != nullptr && outside(branch->condition)) ||
          (realize != nullptr && (outside(realize->predicate) || realize->block->init)))
        return std::nullopt;
    }
    Set<int> nests;
    for (const int nest : outline.statements(loop)) {
      if (ranges::none_of(Outline::uses_of(memory, outline.inside(nest)), &MemoryAccess::writes)) continue;
      const Varying before(outline, first, nest);
      if (any_node(outline.stmt(nest), [&](const ir::Node& node) { return before.contains(node); }))
        return std::nullopt;
      for (const MemoryAccess& access : outline.inside(nest)) {
        const bool is_own = access.memory != nullptr &&
                            (private_to(access.memory) >= nest || outline.declaration_of(access.memory).site >= nest);
        const bool changes =
            ranges::any_of(Outline::uses_of(access.memory, outline.inside(threads.front())), &MemoryAccess::writes);
        if (access.is_effect() || (changes && !is_own && !cooperative.contains(access.memory))) return std::nullopt;
      }
      nests.insert(nest);
    }
    return nests;
  }

  void find_cooperation() {
    for (const Declaration& declared : outline.declarations) {
      const Memory memory = declared.buffer->data.get();
      if (!is_shared(declared.buffer) || !outline.is_placed(declared) ||
          Outline::uses_of(memory, outline.between(first, end)).empty())
        continue;
      if (private_to(memory) >= first && private_to(memory) < end) cooperative.insert(memory);
    }
    // One that drops out may take others with it.
    for (auto each = cooperative.begin(); each != cooperative.end();) {
      const std::optional<Set<int>> nests = nests_filling(*each);
      if (nests) {
        once_.merge(*nests);
        ++each;
      } else {
        cooperative.erase(each);
        once_.clear();
        each = cooperative.begin();
      }
    }
  }

  void find_reduction(int site) {
    if (outline[site].realize() == nullptr) return;
    const std::vector<int> threads = threads_at(site);
    const auto outermost = ranges::find_if(
        threads, [&](int loop) { return feeds(*outline[loop].loop()->var, *outline[site].realize(), true); });
    if (outermost == threads.end()) return;
    try {
      const int top = reduction_top(outline, site, std::max(first, perfect_top(outline, *outermost)));
      const ReductionNest nest(outline, site, top);
      if (ranges::none_of(nest.reducing, [&](int loop) { return outline[loop].is_threads(); })) {
        refuse(outline, site, Refusal::not_a_reduction,
               "reduces across threads, so the bound loop must feed only reduce axes");
      }
      if (ranges::any_of(nest.reducing, [&](int loop) { return outline[loop].is_grid(); }))
        refuse(outline, site, Refusal::not_a_reduction, "would reduce across CTAs, which cannot combine: use rfactor");
      if (reductions.contains(top))
        refuse(outline, site, Refusal::not_a_reduction, "is the second to reduce across ", outline.describe(top));
      nest.check_can_finish_late(nest.checked_update());
      for (const int loop : nest.spatial) check_all_can_count(loop, *outermost);
      reductions.try_emplace(top, nest);
    } catch (const Refused& refused) {
      failures_.try_emplace(site, refused);
    }
  }

  /// Whether lowering combines what `a` and `b` do in the threads of `loop`.
  [[nodiscard]] bool is_reduced(int loop, const MemoryAccess& a, const MemoryAccess& b) const {
    return outline[loop].is_threads() && ranges::any_of(reductions, [&](const auto& entry) {
             const ReductionNest& nest = entry.second;
             return ranges::count(nest.reducing, loop) != 0 && outline.holds(nest.site(), a.site) &&
                    outline.holds(nest.site(), b.site);
           });
  }

  Varying varying_;
  Set<int> once_;
  Set<Memory> own_locals_;      // Those of the author's that have been checked.
  Map<int, Refused> failures_;  // Why a block is no reduction across threads.
  mutable Map<Memory, int> private_;
};

}  // namespace tirpp::detail
