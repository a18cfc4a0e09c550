// Applying one rule to one expression: matching its left side, proving its guard, and building its right side.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/pattern.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/equal.hpp"

namespace tirpp::detail::algebra {

/// Structural equality, with the usual cases settled here: a failing `structural_equal` writes a report.
inline bool same_value(const ir::Expr& a, const ir::Expr& b) {
  if (a.same_as(b)) return true;
  if (a->kind != b->kind || a->dtype != b->dtype || a->is<ir::Var>()) return false;
  if (const auto* number = a.as<ir::IntImm>()) return is_integer(b, number->value);
  if (const auto* left = a.as<ir::Binary>())
    return same_value(left->a, b.as<ir::Binary>()->a) && same_value(left->b, b.as<ir::Binary>()->b);
  return a->ownership.depth == b->ownership.depth && structural_equal(a, b);
}

using Operands = std::array<const ir::Expr*, 3>;

/// The operands of `node` if it is the operation of `term` in a runnable type, and otherwise nulls.
inline Operands operands_as(const Term& term, const ir::ExprNode& node) {
  if (node.kind != term.kind || !is_runnable(node.dtype)) return {};
  if (const auto* binary = node.as<ir::Binary>()) return {&binary->a, &binary->b};
  if (const auto* negation = node.as<ir::Not>()) return {&negation->a};
  if (const auto* conversion = node.as<ir::Cast>()) return {&conversion->value};
  if (const auto* choice = node.as<ir::Select>())
    return {&choice->condition, &choice->true_value, &choice->false_value};
  if (const auto* steps = node.as<ir::Ramp>()) return {&steps->base, &steps->stride};
  if (const auto* copies = node.as<ir::Broadcast>()) return {&copies->value};
  Operands operands{};
  if (const auto* shuffle = node.as<ir::Shuffle>()) {
    if (shuffle->vectors.size() == 1 && shuffle->indices.size() == 1)
      operands = {shuffle->vectors.data(), shuffle->indices.data()};
  } else if (const auto* call = node.as<ir::Call>(); call->op == term.intrinsic && call->args.size() == term.arity) {
    for (int i = 0; i < term.arity; ++i) operands[i] = &call->args[i];
  }
  return operands;
}

/// Tries rules on one expression.
class Matcher {
 public:
  /// What becomes of each node that a rule makes, operands first.
  using Finish = Closure<ir::Expr(const ir::Expr&)>;

  Matcher(const ir::Expr& root, const Facts& facts, const Finish& finish)
      : root_(&root), facts_(&facts), finish_(&finish) {}

  /// What `rule` makes of the expression, or null if it does not apply.
  ir::Expr apply(const Rule& rule) {
    if (!may_match(rule.before.root())) return nullptr;
    rule_ = &rule;
    const Pending whole{root_, nullptr};
    return match(&rule.before.root(), &whole);
  }

 private:
  /// The expressions that the remaining terms must match, in their order.
  struct Pending {
    const ir::Expr* expr;
    const Pending* next;
  };

  /// Most rules fail on the kinds of two operands, which is much quicker to see than to match.
  [[nodiscard]] bool may_match(const Term& root) const {
    const auto* binary = root_->as<ir::Binary>();
    if (binary == nullptr || root.arity != 2) return true;
    const auto fits = [&](int index, const ir::Expr& expr) {
      const Term& term = operand(root, index);
      return term.arity > 0 ? term.kind == expr->kind : admits(term, expr);
    };
    return (fits(0, binary->a) && fits(1, binary->b)) || (root.commutes() && fits(0, binary->b) && fits(1, binary->a));
  }

  // The guard is proved at the end of the recursion, so one that fails goes back to try the other operand orders.
  ir::Expr match(const Term* term, const Pending* pending) {
    if (pending == nullptr) return holds(rule_->guard.root()) ? build(rule_->after.root()) : nullptr;
    const ir::Expr& expr = *pending->expr;
    if (term->arity > 0) return match_node(term, *expr, pending->next);
    if (!admits(*term, expr)) return nullptr;
    if (!term->is_wildcard()) return match(term + 1, pending->next);
    const ir::Expr*& slot = slots_[term->value];
    if (slot != nullptr) return same_value(*slot, expr) ? match(term + 1, pending->next) : nullptr;
    slot = &expr;
    ir::Expr result = match(term + 1, pending->next);
    slot = nullptr;
    return result;
  }

  ir::Expr match_node(const Term* term, const ir::ExprNode& node, const Pending* rest) {
    const Operands operands = operands_as(*term, node);
    if (operands[0] == nullptr) return nullptr;
    if (term->form == Form::widening && !(is_scalar_integer(node.dtype) && known(*operands[0]).lies_in(node.dtype)))
      return nullptr;
    std::array<Pending, 3> list{};
    for (int i = term->arity - 1; i >= 0; --i) rest = &(list[i] = {operands[i], rest});
    ir::Expr result = match(term + 1, rest);
    if (result || !term->commutes()) return result;
    std::swap(list[0].expr, list[1].expr);
    return match(term + 1, rest);
  }

  static bool admits(const Term& leaf, const ir::Expr& expr) {
    switch (leaf.form) {
      case Form::integer: return is_scalar_integer(expr->dtype);
      case Form::constant: return expr->is<ir::IntImm>() && is_scalar_integer(expr->dtype);
      case Form::boolean: return expr->dtype == dtype_of<bool>;
      case Form::number: return is_integer(expr, leaf.value) && is_scalar_integer(expr->dtype);
      case Form::truth: return is_integer(expr, leaf.value) && expr->dtype == dtype_of<bool>;
      default: return true;
    }
  }

  bool holds(const Term& guard) {
    switch (guard.form) {
      case Form::truth: return guard.value != 0;
      case Form::fits: return exact(operand(guard, 0)).has_value();
      case Form::safe: return wraps(type()) || exact(operand(guard, 0));
      case Form::no_wrap: return !wraps(type()) || exact(rule_->before.root());
      case Form::has_result_type: return (*slots_[operand(guard, 0).value])->dtype == (*root_)->dtype;
      default: break;
    }
    if (guard.kind == ir::Kind::And) return holds(operand(guard, 0)) && holds(operand(guard, 1));
    const std::optional<ValueRange> a = exact(operand(guard, 0));
    const std::optional<ValueRange> b = exact(operand(guard, 1));
    if (!a || !b) return false;
    if (guard.form != Form::divides) return compare(guard.kind, *a, *b).value_or(false);
    return a->low > 0 && a->low == a->high && b->divisible_by(static_cast<std::uint64_t>(a->low));
  }

  /// What is known of `term` in exact arithmetic. Nothing if some operation in it may leave the type.
  std::optional<ValueRange> exact(const Term& term) {
    if (term.is_wildcard()) return known(*slots_[term.value]);
    if (term.arity == 0) return ValueRange{term.value, term.value, term.value};
    const std::optional<ValueRange> a = exact(operand(term, 0));
    const std::optional<ValueRange> b = exact(operand(term, 1));
    if (!a || !b) return std::nullopt;
    if (term.form == Form::common_factor) {
      const std::uint64_t factor = std::gcd(a->multiple, b->multiple);
      return ValueRange{factor, factor, factor};
    }
    if (term.kind >= ir::Kind::EQ && term.kind <= ir::Kind::GE) return ValueRange{0, 1};
    const std::optional<ValueRange> result = combine(term.kind, *a, *b);
    return result && result->lies_in(type()) ? result : std::nullopt;
  }

  /// Asking the facts walks the whole operand, and several rules ask about the same one.
  ValueRange known(const ir::Expr& expr) {
    for (const auto& [node, value_range] : asked_) {
      if (node == expr.get()) return value_range;
    }
    return asked_.emplace_back(expr.get(), facts_->about(expr)).second;
  }

  /// Null if constants would fault.
  [[nodiscard]] ir::Expr build(const Term& term) const {
    const Span span = (*root_)->span;
    if (term.form == Form::number) return make_integer(type(), term.value, span);
    if (term.form == Form::truth) return ir::constant(term.value != 0, span);
    if (term.form == Form::constant) return make_integer(type(), slots_[term.value]->as<ir::IntImm>()->value, span);
    if (term.is_wildcard()) return *slots_[term.value];
    const ir::Expr a = build(operand(term, 0));
    if (!a) return nullptr;
    if (term.kind == ir::Kind::Not) return (*finish_)(fold(ir::make<ir::Not>(span, a)));
    if (term.kind == ir::Kind::Cast) return (*finish_)(fold(ir::make<ir::Cast>(span, (*root_)->dtype, a)));
    const ir::Expr b = build(operand(term, 1));
    if (!b) return nullptr;
    const ir::Expr node = fold(make_binary(term.kind, a, b, span));
    if (a->is<ir::IntImm>() && b->is<ir::IntImm>()) return node->is<ir::IntImm>() ? node : nullptr;
    return (*finish_)(node);
  }

  [[nodiscard]] DataType type() const { return (*slots_[x.root().value])->dtype; }

  const ir::Expr* root_;
  const Facts* facts_;
  const Finish* finish_;
  const Rule* rule_ = nullptr;
  std::array<const ir::Expr*, slot_count> slots_{};
  Vector<std::pair<const ir::ExprNode*, ValueRange>> asked_;
};

}  // namespace tirpp::detail::algebra
