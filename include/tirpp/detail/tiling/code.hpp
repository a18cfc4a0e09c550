// Writing thread-level IR: integer terms with C++'s operators, and a list of statements that grows.
#pragma once

#include <concepts>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/index_ops.hpp"
#include "tirpp/detail/layout/addresses.hpp"
#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/layout/modes.hpp"

namespace tirpp::detail::tiling {

using ir::Expr;
using ir::Stmt;
using tile::Coordinates;
using tile::Distribution;
using tile::Mode;
using tile::Modes;
using Variable = ir::Ptr<ir::Var>;

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
constexpr int round_up(int a, int b) { return divide_up(a, b) * b; }

template <class List>
int length(const List& list) {
  return static_cast<int>(list.size());
}

template <class... Text>
[[noreturn]] void refuse(Span span, const Text&... text) {
  throw CompileError(span, concat(text...));
}

/// An integer or a condition.
struct Term : Expr {
  Term(int value = 0) : Expr(ir::constant(value, {})) {}
  template <std::derived_from<ir::ExprNode> N>
  Term(const ir::Ptr<N>& node) : Expr(node) {}
};

inline Term operator+(const Term& a, const Term& b) { return index_op(ir::Kind::Add, a, b); }
inline Term operator-(const Term& a, const Term& b) { return index_op(ir::Kind::Sub, a, b); }
inline Term operator*(const Term& a, const Term& b) {
  return is_integer(b, 0) ? b : Term(index_op(ir::Kind::Mul, a, b));
}
inline Term operator/(const Term& a, const Term& b) {
  return is_integer(b, 1) ? a : Term(index_op(ir::Kind::Div, a, b));
}
inline Term operator%(const Term& a, const Term& b) {
  return is_integer(b, 1) ? Term(0) : Term(index_op(ir::Kind::Mod, a, b));
}
inline Term operator<(const Term& a, const Term& b) { return index_op(ir::Kind::LT, a, b); }
inline Term equals(const Term& a, const Term& b) { return index_op(ir::Kind::EQ, a, b); }
inline Term least(const Term& a, const Term& b) { return index_op(ir::Kind::Min, a, b); }
inline Term most(const Term& a, const Term& b) { return index_op(ir::Kind::Max, a, b); }

inline Expr call(ir::Intrinsic op, DataType result, std::vector<Expr> operands, Span span = {}) {
  return ir::make<ir::Call>(span, result, op, std::move(operands));
}
inline Term operator^(const Term& a, const Term& b) {
  return is_integer(a, 0) ? b : is_integer(b, 0) ? a : Term(fold(call(ir::Intrinsic::bitwise_xor, a->dtype, {a, b})));
}
inline Term operator&(const Term& a, const Term& b) { return fold(call(ir::Intrinsic::bitwise_and, a->dtype, {a, b})); }

inline Expr truth(bool value) { return ir::constant(value, {}); }
inline Expr negated(const Expr& condition) { return fold(ir::make<ir::Not>(condition)); }
/// `a && b`, where null is true.
inline Expr conjunction(const Expr& a, const Expr& b) {
  return both(is_integer(a, 1) ? nullptr : a, is_integer(b, 1) ? nullptr : b);
}
inline Expr choice(const Expr& condition, const Expr& yes, const Expr& no) {
  return condition ? Expr(ir::make<ir::Select>(condition, yes, no)) : yes;
}
inline Expr zero_of(DataType dtype) { return cast_to(dtype, Term(0)); }

/// Null unless `node` divides integers.
inline Expr integer_divisor(const ir::ExprNode& node) {
  if (!node.dtype.is_integer()) return nullptr;
  if (is_division(node.kind)) return node.as<ir::Binary>()->b;
  const auto* groups = node.as<ir::Call>();
  return groups != nullptr && groups->op == ir::Intrinsic::ceildiv ? groups->args[1] : nullptr;
}

inline Expr reinterpreted(DataType to, const Expr& value) {
  const ir::Call* inner = as_call(value, ir::Intrinsic::reinterpret);
  const Expr& bits = inner != nullptr ? inner->args[0] : value;
  return bits->dtype == to ? bits : call(ir::Intrinsic::reinterpret, to, {bits});
}

/// The lanes of `parts`, end to end.
inline Expr joined(const std::vector<Expr>& parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<Expr> order;
  for (int lane = 0; lane < length(parts) * parts[0]->dtype.lanes(); ++lane) order.push_back(Term(lane));
  return ir::make<ir::Shuffle>(parts, order);
}
inline Expr lane_of(const Expr& vector, const Term& lane) {
  return vector->dtype.is_vector() ? Expr(ir::make<ir::Shuffle>(std::vector{vector}, std::vector<Expr>{lane})) : vector;
}

/// `lanes` neighbouring elements.
inline Expr element(const ir::Buffer& buffer, std::vector<Expr> indices, int lanes = 1, Span span = {}) {
  if (lanes > 1) indices.back() = ir::make<ir::Ramp>(indices.back(), make_integer(indices.back()->dtype, 1, {}), lanes);
  return ir::make<ir::BufferLoad>(span, buffer, std::move(indices));
}
inline Expr address(const Expr& place) { return call(ir::Intrinsic::address_of, DataType::handle(), {place}); }

/// The coordinate on `axis` that `layout` gives `index`.
inline Term coordinate(const Modes& layout, const Term& index, int axis = 0) {
  return coordinate_in(tile::coalesce(layout), index, axis);
}

using Block = Callback<void()>;

class Code {
 public:
  void add(Stmt stmt) { statements_.push_back(std::move(stmt)); }

  /// What `body` adds, as one statement.
  Stmt capture(Block body) {
    std::vector<Stmt> outer = std::exchange(statements_, {});
    body();
    return ir::sequence(std::exchange(statements_, std::move(outer)), span);
  }

  void bind(const Variable& var, const Expr& value) { add(ir::make<ir::LetStmt>(span, var, value)); }
  Term let(const char* name, const Expr& value) {
    if (value->is<ir::Var>() || constant_of(value)) return value;
    const Variable var = ir::make<ir::Var>(span, value->dtype, std::string(name));
    bind(var, value);
    return var;
  }

  void store(const Expr& place, const Expr& value) {
    const auto& target = *place.as<ir::BufferLoad>();
    add(ir::make<ir::BufferStore>(span, target.buffer, value, target.indices));
  }

  void run(ir::Intrinsic op, std::vector<Expr> operands = {}) {
    add(ir::make<ir::Evaluate>(span, call(op, {}, std::move(operands), span)));
  }
  Term result_of(ir::Intrinsic op, DataType result, std::vector<Expr> operands) {
    return let("result", call(op, result, std::move(operands), span));
  }
  Term shuffle(ir::Intrinsic op, const Expr& value, const Term& lane) {
    return result_of(op, value->dtype, {all_lanes(), value, lane, Term(warp_size)});
  }
  static Expr all_lanes() { return ir::constant(~0U, {}); }

  ir::Buffer array(const std::string& name, DataType dtype, int count) {
    const ir::Buffer buffer = ir::make_buffer(name, dtype, {Term(count)}, ir::StorageScope::local, span);
    add(ir::make<ir::Allocate>(span, buffer));
    return buffer;
  }
  /// A variable, as its one element.
  Expr variable(const std::string& name, const Expr& value) {
    Expr place = element(array(name, value->dtype, 1), {Term(0)});
    store(place, value);
    return place;
  }

  /// These give the statement that they add, if it is one.
  Stmt loop(ir::ForKind kind, const Term& start, const Term& stop, Callback<void(const Term&)> body,
            const char* name = "v", const Expr& step = nullptr) {
    const Span at = span;
    const Variable var = ir::make<ir::Var>(at, stop->dtype, std::string(name));
    const Stmt inner = capture([&] { body(var); });
    add(ir::make<ir::For>(at, var, start, loop_extent(start, stop), inner, kind, step));
    return statements_.back();
  }
  void unroll(int count, Callback<void(const Term&)> body) {
    count == 1 ? body(0) : void(loop(ir::ForKind::unrolled, 0, count, body));
  }
  /// A null condition is true.
  Stmt when(const Expr& condition, Block yes, Block no = nullptr) {
    if (!condition || condition->is<ir::IntImm>()) {
      if (!is_integer(condition, 0)) yes();
      if (is_integer(condition, 0) && no) no();
      return nullptr;
    }
    return branch(condition, yes, no);
  }
  /// The same, but always a branch, so that what it names does not reach the statements after it.
  Stmt branch(const Expr& condition, Block yes, Block no = nullptr) {
    const Span at = span;
    const Stmt then_case = capture(yes);
    add(ir::make<ir::IfThenElse>(at, condition, then_case, no ? capture(no) : nullptr));
    return statements_.back();
  }

  Span span;  ///< Of what is added.

 private:
  std::vector<Stmt> statements_;
};

}  // namespace tirpp::detail::tiling
