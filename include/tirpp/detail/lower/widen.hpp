// The body of a loop as vector code, in which lane `l` is the iteration `first + l`.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// It takes sequences of bindings, stores and branches, on scalars, whose iterations are independent.
class Widener {
 public:
  /// `facts` know `first`.
  Widener(const ir::PrimFunc& function, const Facts& facts, const ir::Var& index, ir::Expr first, int lanes)
      : function_(function), facts_(facts), index_(index), first_(std::move(first)), lanes_(lanes) {}

  ir::Stmt statement(const ir::Stmt& stmt) {
    if (!stmt) return nullptr;
    if (const auto* store = stmt.as<ir::BufferStore>()) {
      const auto indices = vector_indices(*store->buffer, store->indices);
      if (indices) return ir::make<ir::BufferStore>(stmt->span, store->buffer, vector(store->value), *indices);
      // The value can still be one vector.
      const auto value = ir::make<ir::Var>(stmt->span, store->value->dtype, "value");
      const ir::Stmt computed = statement(ir::make<ir::LetStmt>(stmt->span, value, store->value));
      return ir::sequence(
          {computed, by_lanes(ir::Stmt(ir::make<ir::BufferStore>(stmt->span, store->buffer, value, store->indices)))},
          stmt->span);
    }
    if (const auto* let = stmt.as<ir::LetStmt>()) {
      if (!varies(let->value)) return stmt;
      const ir::Expr value = vector(let->value);
      const auto var = ir::make<ir::Var>(stmt->span, value->dtype, let->var->name);
      vectors_[let->var.get()] = var;
      kept_.push_back(let->var);
      return ir::make<ir::LetStmt>(stmt->span, var, value);
    }
    if (const auto* branch = stmt.as<ir::IfThenElse>()) {
      const ir::Stmt yes = statement(branch->then_case);
      if (!varies(branch->condition))
        return ir::make<ir::IfThenElse>(stmt->span, branch->condition, yes, statement(branch->else_case));
      return ir::make<ir::IfThenElse>(stmt->span, in_all_lanes(branch->condition), yes, by_lanes(stmt));
    }
    std::vector<ir::Stmt> stmts;
    for (const ir::Stmt& each : statements_of(stmt)) stmts.push_back(statement(each));
    return ir::sequence(std::move(stmts), stmt->span);
  }

  /// The same as `statement`, but by single lanes if a tensor is not aligned for one of the vectors.
  ir::Stmt statement_for_any_alignment(const ir::Stmt& stmt) {
    ir::Stmt wide = statement(stmt);
    ir::Expr aligned;
    for (const auto& [data, bytes] : needs_) aligned = both(aligned, is_aligned(data, bytes));
    if (!aligned) return wide;
    // A guard that depends on the lane already has the code for single lanes.
    const auto* branch = stmt.as<ir::IfThenElse>();
    if (branch == nullptr || !varies(branch->condition))
      return ir::make<ir::IfThenElse>(stmt->span, aligned, wide, by_lanes(stmt));
    const auto& all = *wide.as<ir::IfThenElse>();
    return ir::make<ir::IfThenElse>(stmt->span, both(aligned, all.condition), all.then_case, all.else_case);
  }

  /// The sum, over the accesses to global or shared memory that have become vectors, of the bytes that one moves.
  [[nodiscard]] int wide_bytes() const { return wide_bytes_; }

 private:
  [[nodiscard]] bool is_param(const ir::BufferNode& buffer) const {
    return ranges::any_of(function_.params(), [&](const ir::Param& param) { return param.var.same_as(buffer.data); });
  }

  [[nodiscard]] bool varies(const ir::Expr& expr) const {
    return any_node(expr, [&](const ir::Node& node) { return &node == &index_ || vectors_.contains(&node); });
  }

  /// `tree` as it is in one iteration.
  template <class N>
  [[nodiscard]] ir::Ptr<N> in_lane(const ir::Ptr<N>& tree, const ir::Expr& lane) const {
    Substitution values{{&index_, index_op(ir::Kind::Add, first_, cast_to(first_->dtype, lane))}};
    vectors_.for_each([&](const Substitution::Entry& whole) {
      values[whole.first] = ir::make<ir::Shuffle>(std::vector<ir::Expr>{whole.second}, std::vector{lane});
    });
    // A binding inside `tree` is its own again.
    ir::visit(tree, [&](const ir::LetStmt& let) { values.erase(let.var.get()); });
    return substitute(tree, values);
  }
  [[nodiscard]] ir::Expr in_lane(const ir::Expr& expr, int lane) const {
    return in_lane(expr, ir::constant(lane, expr->span));
  }

  [[nodiscard]] ir::Stmt by_lanes(const ir::Stmt& stmt) const {
    const auto lane = ir::make<ir::Var>(stmt->span, dtype_of<int>, "lane");
    return ir::make<ir::For>(stmt->span, lane, ir::constant(0, stmt->span), ir::constant(lanes_, stmt->span),
                             in_lane(stmt, lane), ir::ForKind::unrolled);
  }

  [[nodiscard]] ir::Expr by_lanes(const ir::Expr& expr) const {
    std::vector<ir::Expr> values;
    std::vector<ir::Expr> order;
    for (int lane = 0; lane < lanes_; ++lane) {
      values.push_back(in_lane(expr, lane));
      order.push_back(ir::constant(lane, expr->span));
    }
    return ir::make<ir::Shuffle>(expr->span, std::move(values), std::move(order));
  }

  /// How much an integer grows from one iteration to the next, if that is a constant.
  [[nodiscard]] std::optional<std::int64_t> slope(const ir::Expr& expr) const {
    std::int64_t factor = 0;
    for (const auto& [atom, times] : Linear::of(expr).terms) {
      if (atom.get() == &index_) {
        factor = times;
      } else if (varies(atom)) {
        return std::nullopt;
      }
    }
    return factor;
  }

  /// An order between two straight lines holds everywhere if it holds at both ends.
  [[nodiscard]] ir::Expr in_all_lanes(const ir::Expr& condition) const {
    if (!varies(condition)) return condition;
    const auto* pair = condition.as<ir::Binary>();
    if (condition->is<ir::And>()) return both(in_all_lanes(pair->a), in_all_lanes(pair->b));
    const bool ordered = condition->kind >= ir::Kind::LT && condition->kind <= ir::Kind::GE &&
                         pair->a->dtype.is_integer() && slope(pair->a) && slope(pair->b);
    ir::Expr all;
    for (int lane = 0; lane < lanes_; lane += ordered ? lanes_ - 1 : 1) all = both(all, in_lane(condition, lane));
    return all;
  }

  ir::Expr vector(const ir::Expr& expr) {
    if (!varies(expr)) return ir::make<ir::Broadcast>(expr, lanes_);
    const Span span = expr->span;
    const DataType dtype = expr->dtype.with_lanes(lanes_);
    if (expr.get() == &index_) return ir::make<ir::Ramp>(span, first_, make_integer(first_->dtype, 1, span), lanes_);
    if (expr->is<ir::Var>()) return vectors_.at(expr.get());
    if (const auto* pair = expr.as<ir::Binary>(); pair != nullptr && expr->kind < ir::Kind::And) {
      const ir::Expr left = vector(pair->a);
      return make_binary(expr->kind, left, vector(pair->b), span);
    }
    if (const auto* cast = expr.as<ir::Cast>()) return ir::make<ir::Cast>(span, dtype, vector(cast->value));
    if (const auto* negation = expr.as<ir::Not>()) return ir::make<ir::Not>(span, vector(negation->a));
    if (const auto* select = expr.as<ir::Select>()) {
      return ir::make<ir::Select>(span, vector(select->condition), vector(select->true_value),
                                  vector(select->false_value));
    }
    if (const auto* load = expr.as<ir::BufferLoad>()) {
      const auto indices = vector_indices(*load->buffer, load->indices);
      return indices ? ir::make<ir::BufferLoad>(span, load->buffer, *indices) : by_lanes(expr);
    }
    if (const auto* let = expr.as<ir::Let>()) return bound(*let);
    const auto* call = expr.as<ir::Call>();
    if (call == nullptr || is_instruction(call->op)) return by_lanes(expr);
    if (call->op == ir::Intrinsic::if_then_else) return guarded(*call);
    std::vector<ir::Expr> arguments;
    for (const ir::Expr& argument : call->args) arguments.push_back(vector(argument));
    return ir::make<ir::Call>(span, dtype, call->op, std::move(arguments));
  }

  ir::Expr bound(const ir::Let& let) {
    const ir::Expr value = vector(let.value);
    const auto var = ir::make<ir::Var>(let.span, value->dtype, let.var->name);
    vectors_[let.var.get()] = var;
    const ir::Expr body = vector(let.body);
    vectors_.erase(let.var.get());
    return ir::make<ir::Let>(let.span, var, value, body);
  }

  /// An arm is evaluated as a vector only where every lane takes it.
  ir::Expr guarded(const ir::Call& call) {
    const auto choice = [&](const ir::Expr& condition, const ir::Expr& yes, const ir::Expr& no) -> ir::Expr {
      return ir::make<ir::Call>(call.span, yes->dtype, call.op, std::vector{condition, yes, no});
    };
    const ir::Expr& condition = call.args[0];
    if (!varies(condition)) return choice(condition, vector(call.args[1]), vector(call.args[2]));
    const ir::Expr mixed = by_lanes(ir::Expr(&call));
    if (reads_memory(call.args[1]) || !reads_memory(call.args[2]))
      return choice(in_all_lanes(condition), vector(call.args[1]), mixed);
    return choice(in_all_lanes(ir::make<ir::Not>(condition)), vector(call.args[2]), mixed);
  }

  /// The indices of one access for all lanes, if its elements are neighbours and it is proved to be aligned.
  std::optional<std::vector<ir::Expr>> vector_indices(const ir::BufferNode& buffer, std::vector<ir::Expr> indices) {
    if (indices.empty() || slope(indices.back()) != 1 ||
        std::any_of(indices.begin(), indices.end() - 1, [&](const ir::Expr& index) { return varies(index); })) {
      return std::nullopt;
    }
    indices.back() = in_lane(indices.back(), 0);
    const ValueRange offset = facts_.about(flat_offset(buffer, indices));
    indices.back() = ir::make<ir::Ramp>(indices.back(), make_integer(indices.back()->dtype, 1, {}), lanes_);
    if (buffer.scope() == ir::StorageScope::local) return indices;
    const int elements = access_alignment(buffer.dtype.with_lanes(lanes_)) / buffer.dtype.bytes();
    if (contiguous_ramp(buffer, indices) == nullptr || !offset.divisible_by(elements)) return std::nullopt;
    const int bytes = elements * buffer.dtype.bytes();
    wide_bytes_ += bytes;
    const auto is_it = [&](const auto& need) { return need.first.same_as(buffer.data) && need.second >= bytes; };
    if (is_param(buffer) && ranges::none_of(needs_, is_it)) needs_.emplace_back(buffer.data, bytes);
    return indices;
  }

  const ir::PrimFunc& function_;
  const Facts& facts_;
  const ir::Var& index_;
  ir::Expr first_;
  int lanes_;
  Substitution vectors_;                // For the body's variables that vary.
  std::vector<ir::Ptr<ir::Var>> kept_;  // Their keys, so that no other node can take such an address.
  int wide_bytes_ = 0;
  Vector<std::pair<ir::Ptr<ir::Var>, int>> needs_;  // Data pointers, and the alignment that the vectors need.
};

}  // namespace tirpp::detail
