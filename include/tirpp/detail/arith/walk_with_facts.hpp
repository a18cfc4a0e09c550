// A rewrite that keeps its facts up to date as it enters loops, branches and bindings.
#pragma once

#include <utility>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// The default walk, with `facts` telling what holds where each operand runs. A pass's handler for `ir::Node` calls
/// this in place of `walk.children(node)`.
class WalkWithFacts {
 public:
  WalkWithFacts(Facts& facts, ir::Rewriter& walk) : facts_(facts), walk_(walk) {}

  AnyNode children(const ir::Node& node) {
    switch (node.kind) {
      case ir::Kind::For: return loop(*node.as<ir::For>());
      case ir::Kind::IfThenElse: return branch(*node.as<ir::IfThenElse>());
      case ir::Kind::AttrStmt: return attribute(*node.as<ir::AttrStmt>());
      case ir::Kind::While:
      case ir::Kind::BufferRealize:
      case ir::Kind::Block:
      case ir::Kind::SeqStmt: {
        const Facts::Scope scope(facts_);
        return walk_.children(node);
      }
      default: break;
    }
    AnyNode result = walk_.children(node);
    if (const auto* let = result.as<ir::LetStmt>()) facts_.bind(*let->var, let->value);
    if (const auto* assertion = result.as<ir::AssertStmt>()) facts_.assume(assertion->condition);
    return result;
  }

 private:
  AnyNode loop(const ir::For& node) {
    const ir::Expr old_stop = loop_stop(node);
    const ir::Expr min = walk_(node.min);
    const ir::Expr stop = walk_(old_stop);
    const ir::Expr step = walk_(node.step);
    const Facts::Scope scope(facts_);
    facts_.bind_range(*node.var, min, stop, step);
    const ir::Stmt body = walk_(node.body);
    if (min.same_as(node.min) && stop.same_as(old_stop) && step.same_as(node.step) && body.same_as(node.body)) {
      return AnyNode(&node);
    }
    return ir::make<ir::For>(node.span, node.var, min, loop_extent(min, stop), body, node.loop_kind, step,
                             node.thread_tag, node.annotations);
  }

  AnyNode branch(const ir::IfThenElse& node) {
    const ir::Expr condition = walk_(node.condition);
    const auto arm = [&](const ir::Stmt& body, bool truth) {
      const Facts::Scope scope(facts_);
      if (body) facts_.assume(condition, truth);
      return walk_(body);
    };
    const ir::Stmt then_case = arm(node.then_case, true);
    const ir::Stmt else_case = arm(node.else_case, false);
    if (condition.same_as(node.condition) && then_case.same_as(node.then_case) && else_case.same_as(node.else_case)) {
      return AnyNode(&node);
    }
    return ir::make<ir::IfThenElse>(node.span, condition, then_case, else_case);
  }

  AnyNode attribute(const ir::AttrStmt& node) {
    const Facts::Scope scope(facts_);
    if (is_launch_condition(node) && node.value) {
      // The condition is the host's, which knows its tests of addresses by their form. So it stays as it is.
      facts_.assume(node.value);
      const ir::Stmt body = walk_(node.body);
      if (body.same_as(node.body)) return AnyNode(&node);
      return ir::make<ir::AttrStmt>(node.span, node.key, node.value, body, node.axis);
    }
    if (node.axis && node.key == ir::AttrKey::thread_extent) {
      facts_.bind_range(*node.axis->var, make_integer(node.value->dtype, 0, node.span), walk_(node.value), nullptr);
    }
    return walk_.children(node);
  }

  Facts& facts_;
  ir::Rewriter& walk_;
};

}  // namespace tirpp::detail
