// Statement instances, as unknowns of a proof: an instance is a site and a value for each loop around it.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/prover.hpp"
#include "tirpp/detail/schedule/reduction_loops.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// What holds just before a site runs, so without that site's own variables.
struct Instance : Frame {
  int site = 0;
  std::vector<int> unentered{};  ///< For an init: its reduction's loops, which stand at their starts and may be empty.

  const Polynomial& operator[](const ir::Ptr<ir::Var>& var) const { return *find(*var); }
};

/// Tells, of a loop around two sites, whether two instances are in the same iteration of it.
using SameIteration = Closure<bool(int loop)>;

inline SameIteration loops_before(int from) {
  return [from](int loop) { return loop < from; };
}

class InstanceProver : public Prover {
 public:
  explicit InstanceProver(const Outline& whole) : outline(whole) {
    for (const auto& var : launch_variables(outline.function)) {
      if (is_index(var->dtype)) value(var, arguments_, known);
    }
  }

  const Outline& outline;

  /// Any instance of `site`.
  Instance enter(int site) { return enter(site, nullptr, nullptr, known); }
  Instance enter(int site, const Instance& other, const SameIteration& same) {
    return enter(site, &other, same, known);
  }

  /// An instance of `site` that shares some loops with `other`, if there is one.
  Instance enter(int site, const Instance* other, const SameIteration& same, Formula& into) {
    Entry entry{*this, {arguments_, site}, other, same, into, other != nullptr};
    entry.find_init(site);
    entry.reach(site);
    return std::move(entry.run);
  }

  /// The indices of `access`, in an instance in which it happens.
  Vector<Polynomial> element(const MemoryAccess& access, Instance& run, Formula& into) {
    for (const auto& [condition, truth] : access.guards) assume(condition, truth, run, into);
    Vector<Polynomial> indices;
    for (const ir::Expr& index : access.indices) {
      const auto* ramp = index.as<ir::Ramp>();
      const Polynomial first = value(ramp != nullptr && !wraps(ramp->base->dtype) ? ramp->base : index, run, into);
      indices.push_back(
          ramp != nullptr ? first + counter(nullptr, 0, ramp->lanes, into) * value(ramp->stride, run, into) : first);
    }
    return indices;
  }

  /// Gives `run` a variable over `range`.
  void add_counter(Instance& run, const ir::Ptr<ir::Var>& var, const ir::Range& range) {
    const Polynomial start = value(range.min, run, known);
    run.values.emplace_back(var.get(), counter(var, start, start + value(range.extent, run, known), known));
  }

  /// The conjuncts of `condition` that are not proved in `run`, or null. They become known.
  ir::Expr unproved(const ir::Expr& condition, Instance& run) {
    ir::Expr open;
    for (const ir::Expr& part : conjuncts(condition)) {
      if (proves(part, run)) continue;
      assume(part, true, run, known);
      open = both(open, part);
    }
    return open;
  }

 private:
  /// The way from the top of the function to a site.
  struct Entry {
    InstanceProver& runs;
    Instance run;
    const Instance* other;
    const SameIteration& same;
    Formula& into;
    bool in_step;                           // So far, it is the very run that `other` is.
    int init = -1;                          // The block whose init holds the site,
    std::optional<ReductionLoops> terms{};  // if that has loops of terms.

    void find_init(int site) {
      const Outline& all = runs.outline;
      for (init = all.scope_of(site); init >= 0; init = all.scope_of(init)) {
        if (all[init].block()->init && all.holds(init + 1, site)) break;
      }
      if (init >= 0) run.unentered = terms.emplace(all, init).loops;
      if (run.unentered.empty()) terms.reset();
    }
    /// Whether the init that is sought may run though `site` does not.
    [[nodiscard]] bool is_passed_over(int site) const { return terms && site >= terms->loops.front() && site <= init; }

    void reach(int site) {
      const Site& at = runs.outline[site];
      if (at.parent < 0) return;
      reach(at.parent);
      in_step = in_step && runs.outline.holds(at.parent, other->site) && at.parent != other->site;
      for (const int each : runs.outline.premises(site)) pass(each);
      descend(at.parent, site);
    }

    void pass(int site) {
      const ir::StmtNode& stmt = *runs.outline[site].stmt;
      in_step = in_step && site < other->site;
      if (const auto* let = stmt.as<ir::LetStmt>()) return define(let->var, let->value);
      // An assertion that fails ends everything, so what is wanted need not ask for it.
      if (!in_step && &into == &runs.known && !is_passed_over(site))
        runs.assume(stmt.as<ir::AssertStmt>()->condition, true, run, into);
    }

    void descend(int parent, int child) {
      const Site& outer = runs.outline[parent];
      const auto* attribute = outer.stmt->as<ir::AttrStmt>();
      const bool first = child == parent + 1;
      if (const ir::For* loop = outer.loop()) {
        count(parent, loop->var, loop->min, loop_stop(*loop), loop->step);
      } else if (attribute != nullptr && attribute->axis) {
        count(parent, attribute->axis->var, attribute->axis->domain.min, attribute->value, nullptr);
      } else if (outer.stmt->is<ir::While>()) {
        in_step = in_step && same(parent);
        if (!in_step) runs.give_up();
      } else if (const auto* branch = outer.stmt->as<ir::IfThenElse>()) {
        require(branch->condition, first, child);
      } else if (const ir::BlockRealize* realize = outer.realize()) {
        const ir::Block& block = *realize->block;
        require(realize->predicate, true, parent);
        for (std::size_t i = 0; i < block.axes.size(); ++i) define(block.axes[i].var, realize->values[i]);
        if (block.init && first && !is_passed_over(parent)) require(init_condition(block), true, child);
      }
    }

    /// `condition` decides whether `site` runs.
    void require(const ir::Expr& condition, bool truth, int site) {
      if (in_step && runs.outline.holds(site, other->site)) return;
      if (!terms || !is_passed_over(site)) return runs.assume(condition, truth, run, into);
      for (const ir::Expr& part : truth ? conjuncts(condition) : std::vector{condition}) {
        if (!terms->moves(part)) runs.assume(part, truth, run, into);
      }
    }

    void define(const ir::Ptr<ir::Var>& var, const ir::Expr& value) {
      if (!is_index(var->dtype)) return;
      const Polynomial* shared = in_step ? other->find(*var) : nullptr;
      // What memory holds stands as the variable itself, and spoils only a proof that needs it.
      if (shared == nullptr && (reads_memory(value) || has_effect(value))) {
        if (&into == &runs.known) runs.value(var, run, into);
        return;
      }
      Polynomial made = shared != nullptr ? *shared : runs.value(value, run, into);
      run.values.emplace_back(var.get(), std::move(made));
    }

    void count(int site, const ir::Ptr<ir::Var>& var, const ir::Expr& min, const ir::Expr& stop, const ir::Expr& step) {
      const bool shared =
          other != nullptr && site != other->site && runs.outline.holds(site, other->site) && same(site);
      const bool is_unentered = ranges::count(run.unentered, site) != 0;
      in_step = in_step && shared && (is_unentered || ranges::count(other->unentered, site) == 0);
      if (shared) run.values.emplace_back(var.get(), (*other)[var]);
      if (is_unentered) {
        const Polynomial start = runs.value(min, run, into);
        return shared ? void(into.equal(run[var], start)) : void(run.values.emplace_back(var.get(), start));
      }
      if (in_step) return;
      const Polynomial start = runs.value(min, run, into);
      const Polynomial end = runs.value(stop, run, into);
      if (!shared) run.values.emplace_back(var.get(), runs.counter(var, start, end, into));
      const Polynomial index = run[var];
      if (shared) into.order(start, index).less(index, end);
      if (step) into.equal(index, start + runs.unknown(nullptr, true, into) * runs.value(step, run, into));
    }
  };

  Frame arguments_;
};

}  // namespace tirpp::detail
