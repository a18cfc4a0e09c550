// The blocks whose updates may come in any order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "tirpp/detail/schedule/reduction_loops.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"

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
    const ValueRange all = Facts().about(ir::make<ir::Var>(store->span, dtype, ""));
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

inline bool is_bitwise(const ir::Call& call) {
  using enum ir::Intrinsic;
  return call.op == bitwise_and || call.op == bitwise_or || call.op == bitwise_xor;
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
  const bool commutes = is_one_of(value->kind, {Add, Mul, Min, Max, And, Or});
  const auto* pair = value.as<ir::Binary>();
  return commutes ? either(value->kind, pair->a, pair->b) : std::nullopt;
}

/// Bindings before the store, and a branch around it, become part of the value.
inline std::optional<Update> update_in(Items<ir::Stmt> stmts) {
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

}  // namespace tirpp::detail
