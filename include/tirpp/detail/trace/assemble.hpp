// Puts the tree of a finished trace together, with the bindings that were planned for it.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/bindings.hpp"

namespace tirpp::detail {

class Assembler {
 public:
  explicit Assembler(Trace& trace)
      : trace_(trace), plans_(BindingPlanner::plan(trace)), made_(plans_.size()), bound_in_(trace.scopes.size()) {
    for (int index = 0; index < static_cast<int>(plans_.size()); ++index) {
      if (plans_[index].bound == Bound::by_statement) bound_in_[trace.values[index].place.scope].push_back(index);
    }
  }

  ir::Stmt scope(int index, Span span) {
    std::vector<ir::Stmt> stmts;
    auto next = bound_in_[index].begin();
    int position = 0;
    for (const TracedStatement& statement : trace_.scopes[index].statements) {
      for (; next != bound_in_[index].end() && trace_.values[*next].place.position <= position; ++next) {
        ir::Expr value = root(*next, true);
        stmts.emplace_back(ir::make<ir::LetStmt>(value->span, name(*next), value));
      }
      Parts parts{trace_, statement.span, {}, {}};
      for (const int operand : statement.operands) parts.operands.push_back(root(operand, false));
      for (const int body : statement.bodies) parts.bodies.push_back(scope(body, statement.span));
      stmts.push_back(statement.make(parts));
      ++position;
    }
    return ir::sequence(std::move(stmts), span);
  }

 private:
  /// A part of one expression that is evaluated as a whole: all of it, or a guarded operand.
  struct Region {
    int parent = 0;
    std::vector<int> lets{};  // Users first.
  };

  ir::Ptr<ir::Var> name(int index) {
    const TracedValue& value = trace_.values[index];
    auto var = ir::make<ir::Var>(value.span, value.dtype, "v");
    made_[index] = var;
    return var;
  }

  /// An operand of a statement, or the value that a statement binds.
  ir::Expr root(int index, bool defining) {
    if (plans_[index].bound == Bound::by_statement && !defining) return made_[index];
    if (const TracedValue& value = trace_.values[index]; value.pinned) {
      // The statement needs this very node, so a Let goes inside it.
      Parts parts{trace_, value.span, value.dtype, {}};
      for (const int operand : value.operands) parts.operands.push_back(root(operand, false));
      return value.make(parts);
    }
    regions_.assign(1, {});
    arms_.clear();
    if (plans_[index].holds_let) place_lets(index);
    return with_lets(0, [&] { return node(index); });
  }

  /// Gives each shared value to the innermost region that has all of its uses.
  void place_lets(int top) {
    Map<int, int> pending;
    pending[top] = 0;
    while (!pending.empty()) {
      const auto [index, region] = *pending.last();
      pending.erase(pending.last());
      if (index != top && plans_[index].bound == Bound::by_expression) regions_[region].lets.push_back(index);
      const TracedValue& value = trace_.values[index];
      for (std::size_t i = 0; i < value.operands.size(); ++i) {
        const ValuePlan& part = plans_[value.operands[i]];
        if (part.bound == Bound::by_statement || (part.bound == Bound::no && !part.holds_let)) continue;
        int use = region;
        if (value.guards && i > 0) {
          use = arms_[{index, i}] = static_cast<int>(regions_.size());
          regions_.push_back({region});
        }
        // A region comes after its parent, so the later of two is never the one that they have in common.
        int& common = pending.try_emplace(value.operands[i], use).first->second;
        while (common != use) (common > use ? common : use) = regions_[std::max(common, use)].parent;
      }
    }
  }

  template <class Body>
  ir::Expr with_lets(int region, const Body& body) {
    Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> lets;
    for (std::size_t i = regions_[region].lets.size(); i-- > 0;) {
      const int index = regions_[region].lets[i];
      ir::Expr value = node(index);
      lets.emplace_back(name(index), std::move(value));
    }
    ir::Expr result = body();
    for (; !lets.empty(); lets.pop_back()) result = ir::make<ir::Let>(lets.back().first, lets.back().second, result);
    return result;
  }

  ir::Expr use(int index) {
    const ValuePlan& plan = plans_[index];
    // A tree that holds no variable of a Let expression is the same everywhere, and is shared.
    if (plan.bound == Bound::no && (plan.holds_let || !made_[index])) made_[index] = node(index);
    return made_[index];
  }

  ir::Expr node(int index) {
    const TracedValue& value = trace_.values[index];
    if (value.is_leaf()) return value.make({trace_, value.span, value.dtype, {}});
    Parts parts{trace_, value.span, value.dtype, {}};
    parts.operands.reserve(value.operands.size());
    for (std::size_t i = 0; i < value.operands.size(); ++i) {
      const auto operand = [&] { return use(value.operands[i]); };
      const auto arm = value.guards ? arms_.find({index, i}) : arms_.end();
      parts.operands.push_back(arm == arms_.end() ? operand() : with_lets(arm->second, operand));
    }
    return value.make(parts);
  }

  Trace& trace_;
  Vector<ValuePlan> plans_;
  std::vector<ir::Expr> made_;  // A bound value's variable, or another value's tree.
  Vector<std::vector<int>> bound_in_;
  Vector<Region> regions_;
  Map<std::pair<int, std::size_t>, int> arms_;
};

}  // namespace tirpp::detail
