// The loops that feed a reduction.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/schedule/dependence.hpp"
#include "tirpp/detail/schedule/edit.hpp"
#include "tirpp/detail/schedule/init_site.hpp"
#include "tirpp/detail/schedule/update.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// Whether a reduce axis, or else another axis, of `realize` depends on `var`.
inline bool feeds(const ir::Var& var, const ir::BlockRealize& realize, bool a_reduce_axis) {
  for (std::size_t i = 0; i < realize.values.size(); ++i) {
    if (reduces(realize.block->axes[i]) == a_reduce_axis && mentions(realize.values[i], var)) return true;
  }
  return false;
}

/// Whether `var` chooses the elements that `realize` writes: through a spatial axis, or by standing in an index itself.
inline bool is_spatial(const ir::Var& var, const ir::BlockRealize& realize) {
  return feeds(var, realize, false) || any_node(realize.block, [&](const ir::Node& node) {
           const auto* store = node.as<ir::BufferStore>();
           return store != nullptr &&
                  ranges::any_of(store->indices, [&](const ir::Expr& index) { return mentions(index, var); });
         });
}

/// The loops from `top` down to a reduction block. The spatial ones can go outside the others. The constructor and
/// the checks refuse what cannot be taken apart.
class ReductionNest {
 public:
  ReductionNest(const Outline& outline, int block, int top) : outline_(outline), block_(block), top_(top) {
    if (outline[block].realize() == nullptr || ranges::none_of(realize().block->axes, reduces))
      fail("has no reduce axis");
    if (outline[block].first_access != outline[block + 1].first_access) fail("has a header that reads memory");
    for (const int site : outline.ancestors(block, top)) {
      const ir::For* loop = outline[site].loop();
      if (loop == nullptr && outline[site].stmt->is<ir::SeqStmt>()) continue;
      if (loop == nullptr || has_jump(outline, site))
        refuse(outline, block, Refusal::not_nested, "has more than plain loops between it and ", outline.describe(top));
      const auto moves = [&](int outer) {
        return mentions(loop->min, *var(outer)) || mentions(loop->extent, *var(outer));
      };
      if (loop->step || needs_its_guard(loop->min) || needs_its_guard(loop->extent) || ranges::any_of(reducing, moves))
        refuse(outline, site, Refusal::dependent_bounds, "has a step, or bounds that the reduction cannot move");
      (is_spatial(*loop->var, realize()) ? spatial : reducing).push_back(site);
    }
  }

  std::vector<int> spatial;
  std::vector<int> reducing;  ///< Also those that feed no axis.

  [[nodiscard]] int site() const { return block_; }
  [[nodiscard]] const ir::BlockRealize& realize() const { return *outline_[block_].realize(); }
  [[nodiscard]] const ir::Ptr<ir::Var>& var(int loop) const { return outline_[loop].loop()->var; }

  /// Each of `loops` at its first value.
  [[nodiscard]] Substitution at_start(const std::vector<int>& loops) const {
    Substitution values;
    for (const int loop : loops) values[var(loop).get()] = outline_[loop].loop()->min;
    return values;
  }

  /// That the block runs with `loops` at their starts.
  [[nodiscard]] ir::Expr starts(const std::vector<int>& loops) const {
    ir::Expr condition;
    for (const int loop : loops)
      condition =
          both(condition, index_op(ir::Kind::LT, outline_[loop].loop()->min, loop_stop(*outline_[loop].loop())));
    return both(condition, substitute(realize().predicate, at_start(loops)));
  }

  /// The same in two parts: what the init needs too, and what only the terms do. With the second left out, the first
  /// also keeps the spatial axes in their domains. Each has only what is not proved, the second inside `remaining`.
  [[nodiscard]] std::pair<ir::Expr, ir::Expr> starts_apart(const std::vector<int>& loops,
                                                           const std::vector<int>& remaining = {}) const {
    const ReductionLoops terms(outline_, block_);
    std::array<ir::Expr, 2> parts;
    for (const ir::Expr& part : conjuncts(realize().predicate)) {
      ir::Expr& own = parts.at(terms.moves(part) ? 1 : 0);
      own = both(own, substitute(part, at_start(loops)));
    }
    if (ranges::any_of(spatial, [&](int loop) { return mentions(parts[1], *var(loop)); }))
      parts[0] = both(parts[0], InitSite(outline_, block_, terms, terms.loops.front()).open_domain());
    for (const int loop : loops) {
      const ir::Expr entered = index_op(ir::Kind::LT, outline_[loop].loop()->min, loop_stop(*outline_[loop].loop()));
      ir::Expr& own = parts.at(terms.has(loop) ? 1 : 0);
      own = terms.has(loop) ? both(own, entered) : both(entered, own);
    }
    return {unproved(parts[0], terms.loops.empty() ? remaining : std::vector<int>{}), unproved(parts[1], remaining)};
  }

  /// That the init runs there, if the block does.
  [[nodiscard]] ir::Expr initializes(const std::vector<int>& loops) const {
    return substitute(in_loops(init_condition(*realize().block)), at_start(loops));
  }

  /// A part of the block, with its axes written out.
  template <class N>
  [[nodiscard]] ir::Ptr<N> in_loops(const ir::Ptr<N>& tree) const {
    Substitution values;
    for (std::size_t i = 0; i < realize().values.size(); ++i)
      values[realize().block->axes[i].var.get()] = realize().values[i];
    return substitute(tree, values);
  }

  /// The part of `condition` that is not proved once the spatial loops and `loops` are entered.
  [[nodiscard]] ir::Expr unproved(const ir::Expr& condition, const std::vector<int>& loops = {}) const {
    InstanceProver runs(outline_);
    Instance run = runs.enter(top_);
    for (const std::vector<int>* list : {&spatial, &loops}) {
      for (const int loop : *list)
        runs.add_counter(run, var(loop), {outline_[loop].loop()->min, outline_[loop].loop()->extent});
    }
    return runs.unproved(simplify_or_null(condition), run);
  }

  void check_init_is_first() const {
    if (!realize().block->init) return;
    InstanceProver runs(outline_);
    const Instance run = runs.enter(block_ + 1);
    for (const int loop : reducing) {
      if (!runs.proves(index_op(ir::Kind::LE, var(loop), outline_[loop].loop()->min), run))
        fail("may run its init again in a later iteration of ", outline_.describe(loop));
    }
  }

  /// Wherever the block runs, `condition` holds.
  void check_always(const ir::Expr& condition) const {
    InstanceProver runs(outline_);
    if (!runs.proves(condition, runs.enter(outline_.body(block_))))
      fail("is not proved to begin, with its init, in the first iteration of its reduction's loops");
  }

  /// For each value of the spatial loops, the block is one run of updates of an element of its own.
  [[nodiscard]] Update checked_update() const {
    const std::optional<Update> update = update_of(outline_, block_);
    if (!update) fail("is not one update X[i] = X[i] op value, with one of + * min max && || & | ^ and a plain init");
    check_init_is_first();
    check_always(starts(reducing));
    const MemoryAccess& store = outline_.inside(block_).back();
    std::vector<ir::Ptr<ir::Var>> vars;
    for (const int loop : spatial) vars.push_back(var(loop));
    if (Conflict(outline_, store, store, loops_before(top_)).may_differ(vars))
      fail("has a loop that is both spatial and reducing: split it, or do not fuse the two");
    return *update;
  }

  /// Whether the nest holds nothing but loops and the block.
  [[nodiscard]] bool is_perfect() const { return block_ - top_ == std::ssize(spatial) + std::ssize(reducing); }

  /// The other statements of the nest let the block's init and its store wait until the loops have ended.
  void check_can_finish_late(const Update& update) const {
    if (is_perfect()) return;
    if (!spatial.empty() || ranges::any_of(update.store->indices, reads_memory))
      fail("shares its reduction's loops, so none of them may be spatial, and its result's indices may load nothing");
    for (const int around : outline_.ancestors(block_, top_)) {
      for (const int each : outline_.children(around)) {
        if (outline_[each].end == each + 1)
          fail("shares its reduction's loops with ", outline_.describe(each), ", which is in no block");
      }
    }
    const Items<MemoryAccess> init = outline_.between(block_, outline_.body(block_));
    for (const MemoryAccess& other : outline_.inside(top_)) {
      const auto conflicts = [&](const MemoryAccess& own) { return may_conflict(own, other); };
      if (!outline_.holds(block_, other.site) &&
          (conflicts(outline_.inside(block_).back()) || ranges::any_of(init, conflicts)))
        fail("shares ", Outline::name_of(other), " with ", outline_.describe(other), " in its reduction's loops");
    }
  }

  /// The block's realize, with `loops` at their starts and `value` as all that it adds.
  [[nodiscard]] ir::Stmt finish(const Update& update, const std::vector<int>& loops, const ir::Expr& value,
                                const std::vector<int>& remaining = {}) const {
    ir::Block block = *realize().block;
    block.body = update.applied(update.store->buffer, update.store->indices, value);
    auto [predicate, of_terms] =
        remaining.empty() ? std::pair(unproved(starts(loops)), ir::Expr()) : starts_apart(loops, remaining);
    // A condition that no longer names a loop of the terms would guard the init too, so it goes into the body.
    ir::Expr in_body;
    for (const ir::Expr& part : conjuncts(of_terms)) {
      const bool moves = ranges::any_of(remaining, [&](int loop) { return mentions(part, *var(loop)); });
      ir::Expr& guard = moves ? predicate : in_body;
      guard = both(guard, part);
    }
    block.body = only_if(in_body, block.body);
    const ir::Stmt whole =
        ir::make<ir::BlockRealize>(realize().span, realize().values, ir::make(std::move(block)), predicate);
    return substitute(whole, at_start(loops));
  }

 private:
  static ir::Expr simplify_or_null(const ir::Expr& expr) { return expr ? simplify(expr) : nullptr; }

  template <class... Text>
  [[noreturn]] void fail(Text... text) const {
    refuse(outline_, block_, Refusal::not_a_reduction, text...);
  }

  const Outline& outline_;
  int block_;
  int top_;
};

/// The outermost loop of the nest that holds only the block at `site`, or that site if there is none.
inline int perfect_top(const Outline& outline, int site) {
  while (outline[site].parent >= 0 && outline[outline[site].parent].loop() != nullptr) site = outline[site].parent;
  return site;
}

/// The outermost loop from position `from` on that feeds a reduce axis of the block at `site`, or that site.
inline int reduction_top(const Outline& outline, int site, int from) {
  for (const int loop : outline.loops_around(site, from)) {
    if (feeds(*outline[loop].loop()->var, *outline[site].realize(), true)) return loop;
  }
  return site;
}

}  // namespace tirpp::detail
