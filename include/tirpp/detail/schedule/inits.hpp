// Makes each reduction's init run once before its terms.
//
// `with_inits_first` leaves only blocks whose init TIR's rule would run in the first iteration, if there is any term.
// The steps of a schedule keep that so. Lowering then adds what runs the init where there is none.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/schedule/init_site.hpp"
#include "tirpp/detail/schedule/launches.hpp"
#include "tirpp/detail/schedule/reduction.hpp"
#include "tirpp/detail/support/items.hpp"

namespace tirpp::detail {

inline bool has_init(const Site& site) { return site.realize() != nullptr && site.block()->init; }

/// The statement before which the init of a reduction with no terms runs. A launch binds each axis of its grid once.
inline int place_of_empty_init(const Outline& outline, const ReductionLoops& terms) {
  const int top = terms.loops.front();
  return has_grid(outline, top) && is_scheduled(outline) ? nest_of(outline, top) : top;
}

/// Whether the init of the block at `site` runs for each of its results, whatever the arguments are.
inline bool is_sure_to_init(const Outline& outline, int site, const ReductionLoops& terms) {
  return InitSite(outline, site, terms, place_of_empty_init(outline, terms)).can_hoist() ||
         InitSite(outline, site, terms, terms.loops.front()).has_terms();
}

/// A step has made the block at `old` of `before` into the one at `site` of `after`.
inline void check_init_is_kept(const Outline& before, int old, const Outline& after, int site) {
  const ReductionLoops were(before, old);
  const ReductionLoops terms(after, site);
  if (were.loops.empty()) return;
  if (!terms.all_feed_axes)
    refuse(before, old, Refusal::not_a_reduction, "would have a loop that repeats it among its reduction's loops");
  if (terms.loops.empty() ? InitSite(before, old, were, were.loops.front()).has_terms()
                          : is_sure_to_init(after, site, terms) || !is_sure_to_init(before, old, were))
    return;
  refuse(before, old, Refusal::not_a_reduction,
         "could not run its init if it had no terms: use decompose_reduction first, or assert that it has some");
}

class InitHoister {
 public:
  explicit InitHoister(const Outline& outline) : outline_(outline), edit_(outline) {}

  ir::PrimFunc run() {
    for (int site = 0; site < outline_.size(); ++site) {
      if (has_init(outline_[site])) settle(site);
    }
    return changed_ ? edit_.done() : outline_.function;
  }

 private:
  template <class... Text>
  [[noreturn]] void fail(int site, Text... text) const {
    throw BuildError(outline_[site].stmt->span,
                     concat("the block ", Outline::quoted(outline_[site].block()->name), ' ', text...));
  }

  void settle(int site) {
    const ReductionLoops terms(outline_, site);
    if (terms.is_fused) check_fused(site);
    if (terms.loops.empty()) return;
    const InitSite init(outline_, site, terms, terms.loops.front());
    if (terms.all_feed_axes && init.is_first()) return;
    check_is_no_sequel(site);
    changed_ = true;
    if (init.reaches_first_iteration())
      return void(edit_.change(site, [this, site, terms](const ir::Stmt& stmt) { return counted(site, terms, stmt); }));
    // Outside all of a perfect nest, it leaves that nest perfect.
    for (const int place : {perfect_top(outline_, terms.loops.front()), terms.loops.front()}) {
      const InitSite from(outline_, site, terms, place);
      if (!from.is_rectangular() || !from.can_hoist()) continue;
      const std::string name = unused_name(outline_, outline_[site].block()->name + "_init");
      return void(edit_.replace(site + 1, nullptr).insert_before(place, from.hoisted(name, nullptr)));
    }
    fail(site, "may miss the first iteration of its reduction, and its init cannot run before those loops: ",
         "write the init as a block of its own");
  }

  void check_fused(int site) const {
    InstanceProver runs(outline_);
    Instance run = runs.enter(outline_.body(site));
    for (const int loop : outline_.loops_around(site))
      runs.assume(index_op(ir::Kind::LE, outline_[loop].loop()->var, outline_[loop].loop()->min), true, run,
                  runs.known);
    if (runs.refutes() || !runs.proves(ir::make<ir::Not>(init_condition(*outline_[site].block())), run)) return;
    fail(site, "takes its results and its terms from one loop, and does not begin at the start of its reduce axes: ",
         "give the reduction a loop of its own");
  }

  /// In TIR, a block that never is at the start of its axes goes on with the sum of an earlier one of its name.
  void check_is_no_sequel(int site) const {
    const Items<MemoryAccess> own = outline_.inside(site + 1);
    if (own.empty() || !own.back().writes) return;
    Accesses earlier = Outline::uses_of(own.back().memory, outline_.between(0, site));
    const int other = earlier.empty() ? -1 : outline_.scope_of(earlier.back()->site);
    if (other < 0 || !earlier.back()->writes || !has_init(outline_[other]) || outline_.holds(other, site) ||
        outline_[other].block()->name != outline_[site].block()->name)
      return;
    InstanceProver runs(outline_);
    const Instance run = runs.enter(outline_.body(site));
    if (runs.refutes() || !runs.proves(ir::make<ir::Not>(init_condition(*outline_[site].block())), run)) return;
    fail(site, "seems to go on with the reduction of ", outline_.describe(other),
         ", but its init would start anew: ", "drop that init, or give each reduce axis the range of its loop");
  }

  /// `stmt`, the block at `site`, with a reduce axis for each of its terms' loops, and their guards in its body.
  [[nodiscard]] ir::Stmt counted(int site, const ReductionLoops& terms, const ir::Stmt& stmt) const {
    const InitSite init(outline_, site, terms, terms.loops.front());
    const ir::BlockRealize& realize = *stmt.as<ir::BlockRealize>();
    ir::Block block = *realize.block;
    block.axes.clear();
    std::vector<ir::Expr> values;
    Substitution as_axes;
    const auto add = [&](const ir::IterVar& axis, const ir::Expr& value) {
      block.axes.push_back(axis);
      values.push_back(value);
      if (value->is<ir::Var>()) as_axes[value.get()] = axis.var;
    };
    for (std::size_t i = 0; i < realize.values.size(); ++i) {
      if (!reduces(realize.block->axes[i])) add(realize.block->axes[i], realize.values[i]);
    }
    for (const int each : terms.loops) {
      const ir::For& loop = *outline_[each].loop();
      const auto var = ir::make<ir::Var>(loop.span, loop.var->dtype, 'v' + loop.var->name);
      add({var, {loop.min, loop.extent}, ir::AxisKind::reduce}, loop.var);
    }
    Substitution old_axes;
    for (std::size_t i = 0; i < realize.values.size(); ++i) {
      const ir::IterVar& axis = realize.block->axes[i];
      if (reduces(axis)) old_axes[axis.var.get()] = substitute(realize.values[i], as_axes);
    }
    ir::Expr of_init;
    ir::Expr of_terms;
    for (const ir::Expr& part : conjuncts(realize.predicate)) {
      ir::Expr& guard = init.is_of_terms(part) ? of_terms : of_init;
      guard = both(guard, part);
    }
    if (of_terms && terms.moves(block.init))
      fail(site, "has an init that depends on a term which its where may skip: write the init without the reduce axes");
    block.body = only_if(substitute(of_terms, as_axes), block.body);
    const ir::Stmt made = substitute(ir::Stmt(ir::make(std::move(block))), old_axes);
    return ir::make<ir::BlockRealize>(realize.span, values, with_regions(outline_, *made.as<ir::Block>()),
                                      both(of_init, of_terms ? init.open_domain() : nullptr));
  }

  const Outline& outline_;
  Edit edit_;
  bool changed_ = false;
};

inline bool has_inits(const ir::PrimFunc& function) {
  return any_statement(function.body(),
                       [](const ir::StmtNode& stmt) { return stmt.is<ir::Block>() && stmt.as<ir::Block>()->init; });
}

/// Throws `BuildError` if an init has no place where it could run.
inline ir::PrimFunc with_inits_first(const ir::PrimFunc& function) {
  if (!has_inits(function)) return function;
  // A branch around the block alone is its predicate.
  const Outline outline(ir::rewrite(function, [](const ir::IfThenElse& branch) -> ir::Stmt {
    const auto* realize = branch.then_case.as<ir::BlockRealize>();
    if (realize == nullptr || !realize->block->init || branch.else_case) return nullptr;
    return ir::make<ir::BlockRealize>(realize->span, realize->values, realize->block,
                                      both(branch.condition, realize->predicate));
  }));
  return InitHoister(outline).run();
}

}  // namespace tirpp::detail
