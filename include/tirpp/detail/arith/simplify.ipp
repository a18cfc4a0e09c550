// The simplifier's walk. A node is simplified after its operands, and so is each node that a rule makes.
#pragma once

#include <array>
#include <optional>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/arith/match.hpp"
#include "tirpp/detail/arith/rules.hpp"
#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/arith/walk_with_facts.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The rules whose left side is an expression of this kind.
inline const Vector<const algebra::Rule*>& rules_for(ir::Kind kind) {
  using Index = std::array<Vector<const algebra::Rule*>, expr_kinds.size()>;
  static const Index* const index = [] {
    auto* made = new Index;
    for (const algebra::Rule& rule : algebra::all_rules())
      made->at(static_cast<std::size_t>(rule.before.root().kind)).push_back(&rule);
    return made;
  }();
  return (*index)[static_cast<std::size_t>(kind)];
}

class Simplifier {
 public:
  template <class Root>
  Root run(const Root& root) {
    return ir::rewrite(root, [this](const ir::Node& node, ir::Rewriter& walk) -> AnyNode {
      if (const auto* memory = node.as<ir::BufferNode>()) return buffer(*memory, walk);
      AnyNode rebuilt = WalkWithFacts(facts_, walk).children(node);
      if (const auto* stmt = rebuilt.as<ir::StmtNode>()) return statement(ir::Stmt(stmt));
      const ir::Expr expr(rebuilt.as<ir::ExprNode>());
      if (!expr) return rebuilt;
      const ir::Expr simpler = expression(fold(expr));
      // As an index, a ramp of stride one promises an alignment that the author did not.
      if (!is_unit_ramp(*simpler) || is_unit_ramp(node)) return simpler;
      const auto* ramp = node.as<ir::Ramp>();
      if (ramp == nullptr) return expr;
      return ir::make<ir::Ramp>(node.span, expr.as<ir::Ramp>()->base, kept(ramp->stride, walk), ramp->lanes);
    });
  }

 private:
  static bool is_unit_ramp(const ir::Node& node) {
    return node.is<ir::Ramp>() && is_integer(node.as<ir::Ramp>()->stride, 1);
  }

  /// `expr` as it was written, but with the buffers that `walk` has replaced.
  static ir::Expr kept(const ir::Expr& expr, ir::Rewriter& walk) {
    return ir::rewrite(expr, [&](const ir::BufferNode& used, ir::Rewriter&) { return walk(ir::Buffer(&used)); });
  }

  /// Memory is sized for the whole launch, where the facts of this place may not hold, so extents are only folded.
  /// Strides are kept, since a last stride of one turns a ramp into an aligned access.
  static ir::Buffer buffer(const ir::BufferNode& node, ir::Rewriter& walk) {
    ir::BufferNode copy = node;
    bool changed = false;
    const auto replace = [&](ir::Expr& slot, const ir::Expr& value) {
      changed = changed || !value.same_as(slot);
      slot = value;
    };
    const auto untouched = [](const ir::BufferNode& used, ir::Rewriter&) { return ir::Buffer(&used); };
    const auto folded = [](const ir::ExprNode& part) { return fold(ir::Expr(&part)); };
    for (ir::Expr& extent : copy.shape) replace(extent, ir::rewrite(kept(extent, walk), untouched, folded));
    for (ir::Expr& stride : copy.strides) replace(stride, kept(stride, walk));
    replace(copy.elem_offset, walk(copy.elem_offset));
    return changed ? ir::make(std::move(copy)) : ir::Buffer(&node);
  }

  [[nodiscard]] ir::Expr expression(const ir::Expr& expr) const {
    if (expr->is<ir::Var>() && is_scalar_integer(expr->dtype)) {
      const ValueRange known = facts_.about(expr);
      if (known.low == known.high) return make_integer(expr->dtype, static_cast<std::int64_t>(known.low), expr->span);
    } else if (const auto* binary = expr.as<ir::Binary>()) {
      if (const std::optional<bool> truth = facts_.decide(*binary)) return ir::constant(*truth, expr->span);
    }
    algebra::Matcher matcher(expr, facts_, finish_);
    for (const algebra::Rule* rule : rules_for(expr->kind)) {
      if (ir::Expr simpler = matcher.apply(*rule)) return simpler;
    }
    return expr;
  }

  /// Whether a loop that runs once can give way to its body. What that defines must not reach the statements after it.
  static bool is_only_its_body(const ir::For& loop) {
    const auto defines = [](const ir::Stmt& stmt) { return is_declaration(*stmt); };
    const auto needs_loop = [&](const ir::Node& node) { return &node == loop.var.get() || node.is<ir::Jump>(); };
    return loop.loop_kind != ir::ForKind::thread_binding && loop.annotations.empty() &&
           ranges::none_of(statements_of(loop.body), defines) && !any_node(loop.body, needs_loop);
  }

  [[nodiscard]] ir::Stmt statement(const ir::Stmt& stmt) const {
    const auto nothing = [&] { return ir::sequence({}, stmt->span); };
    if (const auto* branch = stmt.as<ir::IfThenElse>()) {
      if (is_integer(branch->condition, 1)) return branch->then_case;
      if (is_integer(branch->condition, 0)) return branch->else_case ? branch->else_case : nothing();
    } else if (const auto* loop = stmt.as<ir::For>()) {
      const ValueRange start = facts_.about(loop->min);
      const ValueRange stop = facts_.about(loop_stop(*loop));
      if (start.low >= stop.high) return nothing();
      const Wide step = loop->step ? facts_.about(loop->step).low : 1;
      if (start.high < stop.low && stop.high <= start.low + step && is_only_its_body(*loop)) return loop->body;
    } else if (const auto* assertion = stmt.as<ir::AssertStmt>()) {
      if (is_integer(assertion->condition, 1)) return nothing();
    }
    return stmt;
  }

  Facts facts_;
  algebra::Matcher::Finish finish_ = [this](const ir::Expr& made) { return expression(made); };
};

TIRPP_INLINE ir::PrimFunc simplify(const ir::PrimFunc& function) { return Simplifier().run(function); }
TIRPP_INLINE ir::Expr simplify(const ir::Expr& expr) { return Simplifier().run(expr); }

}  // namespace tirpp::detail
