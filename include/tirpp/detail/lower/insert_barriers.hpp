// Puts a barrier between any two accesses of a scheduled launch by which different threads may touch one element.
//
// A barrier may land under a condition that depends on the thread. `split_guards` then takes it out.
#pragma once

#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/lower/scheduled_launches.hpp"
#include "tirpp/detail/schedule/conflict_search.hpp"
#include "tirpp/detail/schedule/varying.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

class BarrierPlanner {
 public:
  BarrierPlanner(const Outline& outline, Edit& edit, int launch)
      : outline_(outline), edit_(edit), varying_(varying_in(outline, launch)) {
    for (const int outer : outline.ancestors(launch)) {
      if (const ir::Var* thread = Varying::thread_of(outline[outer])) threads_.emplace_back(thread);
    }
    for (const MemoryAccess& access : outline.inside(launch)) {
      const ir::Buffer owner = access.writes ? outline.declaration_of(access.memory).buffer : nullptr;
      if (access.writes && access.memory != nullptr && (!owner || owner->scope() != ir::StorageScope::local))
        written_.insert(access.memory);
    }
    if (!threads_.empty()) protect(launch + 1);
  }

 private:
  /// The accesses of a statement that can come before its first barrier, and after its last.
  struct Exposed {
    Accesses first{};
    Accesses last{};
    bool waits = false;  ///< Every pass through it has a barrier.

    void append(const Exposed& next) {
      if (!waits) first.insert(first.end(), next.first.begin(), next.first.end());
      if (next.waits) last.clear();
      last.insert(last.end(), next.last.begin(), next.last.end());
      waits = waits || next.waits;
    }
  };

  [[nodiscard]] Exposed exposed(Items<MemoryAccess> accesses) const {
    Accesses shared;
    for (const MemoryAccess& access : accesses) {
      if (written_.contains(access.memory)) shared.push_back(&access);
    }
    return {shared, shared};
  }

  /// Whether they may clash in one pass from position `from` on, or else from one iteration of that loop to a later.
  [[nodiscard]] bool clash(const Accesses& before, const Accesses& after, int from, bool across = false) const {
    const auto same = [&](int each) { return each < from && Varying::thread_of(outline_[each]) == nullptr; };
    const auto may_meet = [&](const MemoryAccess& a, const MemoryAccess& b) {
      Conflict conflict(outline_, a, b, same);
      if (across) conflict.runs.known.less(conflict.a[conflict.var(from)], conflict.b[conflict.var(from)]);
      return conflict.may_differ(threads_);
    };
    return !after.empty() && ConflictSearch(outline_, may_meet).find(before, after);
  }

  /// `next`, with a barrier before it.
  Exposed after_barrier(int site, const Exposed& next) {
    const Span span = outline_[site].stmt->span;
    edit_.insert_before(site,
                        ir::make<ir::Evaluate>(span, ir::make<ir::Call>(span, DataType{}, ir::Intrinsic::cta_sync)));
    return {{}, next.last, true};
  }

  Exposed protect(int site) {
    const Site& at = outline_[site];
    if (varying_.is_divergent_loop(at)) return unprotected(site);
    // A long sequence is tried as a whole, since each of its statements would be held against all before it.
    constexpr std::size_t many = 8;
    if (at.stmt->is<ir::SeqStmt>() && outline_.inside(site).size() > many) {
      Exposed whole = exposed(outline_.inside(site));
      if (whole.first.size() > many && !clash(whole.first, whole.first, site)) return whole;
    }
    Exposed all = exposed(outline_.between(site, site + 1));
    const Accesses header = all.last;
    for (const int child : outline_.children(site)) {
      Exposed next = protect(child);
      const bool in_sequence = at.stmt->is<ir::SeqStmt>();
      if (clash(in_sequence ? all.last : header, next.first, site) ||
          (at.loop() != nullptr && clash(next.last, next.first, site, true)))
        next = after_barrier(child, next);
      const bool surely_runs =
          at.loop() != nullptr ? Facts().about(trip_count(*at.loop())).low > 0 : !at.stmt->is<ir::IfThenElse>();
      next.waits = next.waits && surely_runs;
      all.append(next);
    }
    return all;
  }

  /// No bound loop is inside such a loop, so its threads are independent, unless they meet in shared memory.
  [[nodiscard]] Exposed unprotected(int site) const {
    Exposed all = exposed(outline_.inside(site));
    Accesses on_chip = all.first;
    ranges::erase_if(
        on_chip, [&](const MemoryAccess* each) { return !is_shared(outline_.declaration_of(each->memory).buffer); });
    if (clash(on_chip, on_chip, site))
      refuse_lowering(*outline_[site].stmt,
                      "this loop: its threads need barriers for shared memory, but may not all run it equally often");
    return all;
  }

  const Outline& outline_;
  Edit& edit_;
  Varying varying_;
  std::vector<ir::Ptr<ir::Var>> threads_;
  NodeSet written_;
};

inline ir::PrimFunc insert_barriers(const ir::PrimFunc& function, Target /*target*/) {
  return edit_scheduled_launches(
      function, [](const Outline& outline, Edit& edit, int launch) { BarrierPlanner(outline, edit, launch); });
}

}  // namespace tirpp::detail
