// Reductions: the blocks whose updates may come in any order, and the loops that feed them.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "tirpp/arith/simplify.hpp"
#include "tirpp/schedule/dependence.hpp"
#include "tirpp/schedule/edit.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

/// A block that says `X[i] = combine(X[i], value)`, with a commutative and associative `combine`.
struct Update {
  const ir::BufferStore* store;
  Operation operation;
  ir::Expr value;

  [[nodiscard]] ir::Expr combine(const ir::Expr& a, const ir::Expr& b) const {
    if (operation.kind != ir::Kind::Call) return make_binary(operation.kind, a, b, store->span);
    return ir::make<ir::Call>(store->span, a->dtype, operation.intrinsic, std::vector{a, b});
  }

  /// The value that changes no other, not even a NaN or the sign of a zero.
  [[nodiscard]] ir::Expr identity() const {
    using enum ir::Kind;
    const DataType dtype = store->value->dtype;
    const ir::Kind kind = operation.kind;
    if (dtype.is_float()) {
      const double real = kind == Add ? -0.0 : kind == Mul ? 1.0 : std::numeric_limits<double>::quiet_NaN();
      return ir::make<ir::FloatImm>(store->span, dtype, real);
    }
    const Knowledge all = Facts().about(ir::make<ir::Var>(store->span, dtype, ""));
    const Wide ones = dtype.is_signed() ? -1 : all.high;
    const bool masks = kind == And || (kind == Call && operation.intrinsic == ir::Intrinsic::bitwise_and);
    const Wide neutral = kind == Min ? all.high : kind == Max ? all.low : kind == Mul ? 1 : masks ? ones : 0;
    return make_integer(dtype, static_cast<std::int64_t>(neutral), store->span);
  }

  /// `target`, one element, after the update with `with`.
  [[nodiscard]] ir::Stmt applied(const ir::Buffer& target, const std::vector<ir::Expr>& indices,
                                 const ir::Expr& with) const {
    return ir::make<ir::BufferStore>(store->span, target,
                                     combine(ir::make<ir::BufferLoad>(store->span, target, indices), with), indices);
  }
};

inline bool same_indices(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b) {
  return std::ranges::equal(a, b, [](const ir::Expr& x, const ir::Expr& y) { return structural_equal(x, y); });
}

inline bool is_bitwise(const ir::Call& call) {
  return call.op >= ir::Intrinsic::bitwise_and && call.op <= ir::Intrinsic::bitwise_xor;
}

/// `(narrow)((int)a op b)` as `a op (narrow)b`, where that is the same. C++ promotes the operands of a narrow type.
inline ir::Expr without_promotion(const ir::Expr& value) {
  using enum ir::Kind;
  const DataType narrow = value->dtype;
  const auto* cast = value.as<ir::Cast>();
  if (cast == nullptr || !is_index(narrow) || !wraps(narrow) || !is_index(cast->value->dtype) ||
      cast->value->dtype.bits() <= narrow.bits())
    return value;
  const auto is_promoted = [&](const ir::Expr& part) {
    return part->is<ir::Cast>() && part.as<ir::Cast>()->value->dtype == narrow;
  };
  const auto narrowed = [&](const ir::Expr& part) {
    return is_promoted(part) ? part.as<ir::Cast>()->value : cast_to(narrow, part);
  };
  if (const auto* call = cast->value.as<ir::Call>(); call != nullptr && is_bitwise(*call))
    return ir::make<ir::Call>(value->span, narrow, call->op,
                              std::vector{narrowed(call->args[0]), narrowed(call->args[1])});
  const auto* pair = cast->value.as<ir::Binary>();
  if (pair == nullptr) return value;
  const bool keeps_order = pair->dtype.is_signed() && is_promoted(pair->a) && is_promoted(pair->b);
  const bool is_same =
      pair->kind == Add || pair->kind == Mul || ((pair->kind == Min || pair->kind == Max) && keeps_order);
  return is_same ? make_binary(pair->kind, narrowed(pair->a), narrowed(pair->b), value->span) : value;
}

inline std::optional<Update> update_in(const ir::BufferStore& store, const ir::Expr& stored) {
  using enum ir::Kind;
  const ir::Expr value = without_promotion(stored);
  if (const auto* let = value.as<ir::Let>()) {
    std::optional<Update> inner = update_in(store, let->body);
    if (inner) inner->value = ir::make<ir::Let>(let->span, let->var, let->value, inner->value);
    return inner;
  }
  const auto is_own = [&](const ir::Expr& part) {
    const auto* load = part.as<ir::BufferLoad>();
    return load != nullptr && load->buffer.same_as(store.buffer) && same_indices(load->indices, store.indices);
  };
  const auto either = [&](Operation operation, const ir::Expr& a, const ir::Expr& b) {
    return is_own(a) || is_own(b) ? std::optional(Update{&store, operation, is_own(a) ? b : a}) : std::nullopt;
  };
  if (value->dtype.is_vector()) return std::nullopt;
  if (const auto* call = value.as<ir::Call>())
    return is_bitwise(*call) ? either(call->op, call->args[0], call->args[1]) : std::nullopt;
  constexpr KindSet commutative = only(Add) | only(Mul) | only(Min) | only(Max) | only(And) | only(Or);
  const auto* pair = value.as<ir::Binary>();
  return (commutative & only(value->kind)) != 0 ? either(value->kind, pair->a, pair->b) : std::nullopt;
}

/// Bindings before the store, and a branch around it, become part of the value.
inline std::optional<Update> update_in(std::span<const ir::Stmt> stmts) {
  if (stmts.empty()) return std::nullopt;
  std::optional<Update> update;
  const auto* let = stmts[0].as<ir::LetStmt>();
  const auto* branch = stmts[0].as<ir::IfThenElse>();
  if (let != nullptr && !has_effect(let->value)) {
    update = update_in(stmts.subspan(1));
    const auto uses_it = [&](const ir::Expr& index) { return mentions(index, *let->var); };
    if (!update || ranges::any_of(update->store->indices, uses_it)) return std::nullopt;
    update->value = ir::make<ir::Let>(let->span, let->var, let->value, update->value);
  } else if (stmts.size() == 1 && branch != nullptr && !branch->else_case) {
    update = update_in(statements_of(branch->then_case));
    if (!update) return std::nullopt;
    update->value = ir::make<ir::Call>(branch->span, update->value->dtype, ir::Intrinsic::if_then_else,
                                       std::vector{branch->condition, update->value, update->identity()});
  } else if (const auto* store = stmts[0].as<ir::BufferStore>(); store != nullptr && stmts.size() == 1) {
    update = update_in(*store, store->value);
  }
  return update;
}

inline bool reduces(const ir::IterVar& axis) { return axis.kind == ir::AxisKind::reduce; }

/// The update of the block at `site`, if it has a reduce axis, and an init, if any, that only sets the same element.
inline std::optional<Update> update_of(const Outline& outline, int site) {
  const ir::Block* block = site >= 0 && outline[site].realize() != nullptr ? outline[site].block() : nullptr;
  if (block == nullptr || ranges::none_of(block->axes, reduces) || !block->match_buffers.empty() ||
      !block->alloc_buffers.empty())
    return std::nullopt;
  const std::optional<Update> update = update_in(statements_of(block->body));
  if (!update || ranges::any_of(outline.inside(site), &MemoryAccess::is_effect)) return std::nullopt;
  const ir::BufferStore& store = *update->store;
  const auto* init = block->init.as<ir::BufferStore>();
  if (block->init &&
      (init == nullptr || !init->buffer.same_as(store.buffer) || !same_indices(init->indices, store.indices)))
    return std::nullopt;
  // A branch may be what keeps the element in bounds, unless the init shows that it is not.
  if (init == nullptr && any_node(block->body, [](const ir::Node& node) { return node.is<ir::IfThenElse>(); }))
    return std::nullopt;
  const bool orderly = ranges::all_of(block->axes, [&](const ir::IterVar& axis) {
    const auto uses_it = [&](const ir::Expr& index) { return mentions(index, *axis.var); };
    return axis.kind == ir::AxisKind::spatial || (reduces(axis) && ranges::none_of(store.indices, uses_it));
  });
  const MemoryAccess& last = outline.inside(site).back();
  const bool alone = Outline::uses_of(last.memory, outline.inside(site)).size() == (init != nullptr ? 3 : 2);
  return orderly && alone && last.buffer && !store.predicate ? update : std::nullopt;
}

/// Whether both are the load or the store of one update.
inline bool are_one_update(const Outline& outline, const MemoryAccess& a, const MemoryAccess& b) {
  const int block = outline.scope_of(a.site);
  return block >= 0 && block == outline.scope_of(b.site) && std::min(a.site, b.site) >= outline.body(block) &&
         update_of(outline, block);
}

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
    Runs runs(outline_);
    Run run = runs.enter(top_);
    for (const std::vector<int>* list : {&spatial, &loops}) {
      for (const int loop : *list)
        runs.add_counter(run, var(loop), {outline_[loop].loop()->min, outline_[loop].loop()->extent});
    }
    return runs.unproved(simplify_or_null(condition), run);
  }

  void check_init_is_first() const {
    if (!realize().block->init) return;
    Runs runs(outline_);
    const Run run = runs.enter(block_ + 1);
    for (const int loop : reducing) {
      if (!runs.proves(index_op(ir::Kind::LE, var(loop), outline_[loop].loop()->min), run))
        fail("may run its init again in a later iteration of ", outline_.describe(loop));
    }
  }

  /// Wherever the block runs, `condition` holds.
  void check_always(const ir::Expr& condition) const {
    Runs runs(outline_);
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
    if (Meeting(outline_, store, store, loops_before(top_)).may_differ(vars))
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
    const std::span<const MemoryAccess> init = outline_.between(block_, outline_.body(block_));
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
    const ir::Stmt whole = ir::make<ir::BlockRealize>(realize().span, realize().values, ir::make(std::move(block)),
                                                      unproved(starts(loops), remaining));
    return substitute(whole, at_start(loops));
  }

 private:
  static ir::Expr simplify_or_null(const ir::Expr& expr) { return expr ? simplify(expr) : nullptr; }

  template <class... Text>
  [[noreturn]] void fail(const Text&... text) const {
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
