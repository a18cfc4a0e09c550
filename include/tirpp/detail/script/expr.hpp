// Expressions as TVMScript.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/script/names.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// Appends to one string, so the cost is linear at any depth. A missing operand prints as `None`.
class ExprScript {
 protected:
  /// Python's levels, loosest first.
  enum class Level : std::uint8_t {
    any,
    disjunction,
    conjunction,
    negation,
    comparison,
    bit_or,
    bit_xor,
    bit_and,
    shift,
    sum,
    product,
    unary
  };

  /// Appends text, numbers, expressions, lists of expressions, and types as strings.
  template <class... Parts>
  [[gnu::always_inline]] void put(const Parts&... parts) {
    (part(parts), ...);
  }

  /// `show(item)` for each item, with commas between.
  template <class Items, class Show>
  void each(const Items& items, Show show) {
    std::string_view separator;
    for (const auto& item : items) {
      put(std::exchange(separator, ", "));
      show(item);
    }
  }

  void tuple(const std::vector<ir::Expr>& items) { put('(', items, items.size() == 1 ? ",)" : ")"); }

  void element(const ir::Buffer& buffer, const std::vector<ir::Expr>& indices) {
    put(names_.use(buffer), '[', plain_indices(buffer, indices), indices.empty() ? "()]" : "]");
  }

  /// TVM has no auto-broadcast buffer, so an index is multiplied by zero where its dimension's extent is one.
  static std::vector<ir::Expr> plain_indices(const ir::Buffer& buffer, std::vector<ir::Expr> indices) {
    if (!buffer || buffer->buffer_type != ir::BufferType::auto_broadcast) return indices;
    for (std::size_t d = 0; d < std::min(indices.size(), buffer->shape.size()); ++d) {
      const ir::Expr& extent = buffer->shape[d];
      if (!extent || !indices[d] || (is_constant(extent) && !is_integer(extent, 1))) continue;
      const DataType dtype = indices[d]->dtype;
      ir::Expr spreads =
          ir::make<ir::Cast>(dtype.scalar(), ir::make<ir::NE>(extent, make_integer(extent->dtype, 1, {})));
      if (dtype.is_fixed_vector()) spreads = ir::make<ir::Broadcast>(spreads, dtype.lanes());
      indices[d] = ir::make<ir::Mul>(indices[d], spreads);
    }
    return indices;
  }

  static ir::Expr stop_of(const ir::Range& range) {
    ir::For loop;
    loop.min = range.min;
    loop.extent = range.extent;
    return loop_stop(loop);
  }

  void iter_var(const ir::IterVar& axis) {
    constexpr std::array kinds{"DataPar", "CommReduce", "Ordered", "Opaque", "ThreadIndex"};
    put("T.iter_var(", names_.use(axis.var), ", T.Range(", axis.domain.min, ", ", stop_of(axis.domain), "), \"",
        kinds.at(static_cast<std::size_t>(axis.kind)), "\", ", python_string(axis.thread_tag), ')');
  }

  std::string out_;
  ScriptNames names_;

 private:
  struct Operator {
    std::string_view symbol;
    Level level = Level::any;
  };

  void part(std::string_view text) { out_ += text; }
  void part(char letter) { out_ += letter; }
  void part(DataType dtype) { out_ += python_string(dtype.name()); }
  void part(const ir::Expr& expr) { print(expr, Level::any); }
  void part(const std::vector<ir::Expr>& list) {
    each(list, [&](const ir::Expr& item) { part(item); });
  }

  static DataType type(const ir::Expr& expr) { return expr ? expr->dtype : DataType{}; }
  static bool is_constant(const ir::Expr& expr) { return expr && (expr->is<ir::IntImm>() || expr->is<ir::FloatImm>()); }
  static bool is_zero(const ir::Expr& expr) {
    const auto* real = expr.as<ir::FloatImm>();
    return real != nullptr ? real->value == 0 : is_integer(expr, 0);
  }
  static bool is_positive(const ir::Expr& expr) {
    return expr.as<ir::IntImm>() != nullptr && expr.as<ir::IntImm>()->value > 0;
  }

  /// `expr`, in parentheses if it binds less tightly than `context`.
  void print(const ir::Expr& expr, Level context) {
    if (!expr) return put("None");
    if (const auto* variable = expr.as<ir::Var>()) return put(names_.use(ir::Ptr(variable)));
    if (const auto* pair = expr.as<ir::Binary>()) return binary(*pair, context);
    if (const auto* call = expr.as<ir::Call>()) return intrinsic(*call, context);
    if (const auto* load = expr.as<ir::BufferLoad>()) return element(load->buffer, load->indices);
    if (const auto* negation = expr.as<ir::Not>()) {
      return in_lambda_ ? put("T.Not(", negation->a, ')') : prefix({"not ", Level::negation}, negation->a, context);
    }
    if (const auto* let = expr.as<ir::Let>()) {
      return names_.within(let->var, [&](const std::string& name) {
        put("T.Let(", let->body, ", where={", name, ": ", let->value, "})");
      });
    }
    if (const auto* reduce = expr.as<ir::Reduce>()) return reduction(*reduce);
    constructor(*expr);
  }

  void constructor(const ir::Node& node) {
    if (const auto* integer = node.as<ir::IntImm>()) {
      if (node.dtype.is_float()) return put("T.IntImm(", node.dtype, ", ", concat(integer->value), ')');
      put(script_constant({node.dtype, static_cast<Bits>(integer->value)}));
    } else if (const auto* real = node.as<ir::FloatImm>()) {
      if (!node.dtype.is_float()) return put("T.FloatImm(", node.dtype, ", ", python_float(real->value), ')');
      put(script_constant({node.dtype, float_bits(node.dtype, real->value)}));
    } else if (const auto* text = node.as<ir::StringImm>()) {
      put(python_string(text->value));
    } else if (const auto* cast = node.as<ir::Cast>()) {
      put("T.Cast(", node.dtype, ", ", cast->value, ')');
    } else if (const auto* select = node.as<ir::Select>()) {
      put("T.Select(", select->condition, ", ", select->true_value, ", ", select->false_value, ')');
    } else if (const auto* ramp = node.as<ir::Ramp>()) {
      put("T.Ramp(", ramp->base, ", ", ramp->stride, ", ", concat(ramp->lanes), ')');
    } else if (const auto* broadcast = node.as<ir::Broadcast>()) {
      put("T.Broadcast(", broadcast->value, ", ", concat(broadcast->lanes), ')');
    } else if (const auto* shuffle = node.as<ir::Shuffle>()) {
      put("T.Shuffle([", shuffle->vectors, "], [", shuffle->indices, "])");
    } else if (const auto* load = node.as<ir::ProducerLoad>()) {
      external("T.call_pure_extern(", node.dtype, load->producer, load->indices);
    }
  }

  void prefix(Operator op, const ir::Expr& operand, Level context) {
    put(op.level < context ? "(" : "", op.symbol);
    print(operand, Level::unary);
    put(op.level < context ? ")" : "");
  }

  void infix(Operator op, const ir::Expr& a, const ir::Expr& b, Level context) {
    const auto tighter = static_cast<Level>(static_cast<int>(op.level) + 1);
    put(op.level < context ? "(" : "");
    // Python chains comparisons: `a < b == c` is not `(a < b) == c`.
    print(a, op.level == Level::comparison ? tighter : op.level);
    put(' ', op.symbol, ' ');
    print(b, tighter);
    put(op.level < context ? ")" : "");
  }

  void binary(const ir::Binary& node, Level context) {
    using enum Level;
    // From `Add` to `Or`. A symbol with no level is a function.
    static constexpr std::array<Operator, 17> operators{{{"+", sum},
                                                         {"-", sum},
                                                         {"*", product},
                                                         {"truncdiv"},
                                                         {"truncmod"},
                                                         {"//", product},
                                                         {"%", product},
                                                         {"min"},
                                                         {"max"},
                                                         {"==", comparison},
                                                         {"!=", comparison},
                                                         {"<", comparison},
                                                         {"<=", comparison},
                                                         {">", comparison},
                                                         {">=", comparison},
                                                         {"and", conjunction},
                                                         {"or", disjunction}}};
    static_assert(std::cmp_equal(operators.size(), ir::Binary::kinds.size()));
    if (node.kind >= ir::Kind::And && !node.dtype.is_vector() && needs_guard(node)) {
      return node.is<ir::And>() ? put("T.if_then_else(", node.a, ", ", node.b, ", T.bool(False))")
                                : put("T.if_then_else(", node.a, ", T.bool(True), ", node.b, ')');
    }
    if (needs_constructor(node)) return put("T.", name_of(node.kind), '(', node.a, ", ", node.b, ')');
    if (node.is<ir::Div>() && node.dtype.is_float()) return infix({"/", product}, node.a, node.b, context);
    const Operator op = operators[static_cast<int>(node.kind) - static_cast<int>(ir::Kind::Add)];
    op.level == any ? put("T.", op.symbol, '(', node.a, ", ", node.b, ')') : infix(op, node.a, node.b, context);
  }

  /// Whether an operator would not build this node. Python computes with constants itself, and TVM's operators
  /// refuse a zero divisor and fold `x * 0.0` and `x + 0.0`, which is wrong for a NaN and for -0.0.
  [[nodiscard]] bool needs_constructor(const ir::Binary& node) const {
    if (is_constant(node.a) && is_constant(node.b)) return true;
    if (node.kind >= ir::Kind::EQ) return in_lambda_ || (node.kind >= ir::Kind::And && node.dtype.is_vector());
    if (node.kind >= ir::Kind::Min) return false;
    return node.dtype.is_float() ? is_zero(node.a) || is_zero(node.b) : node.kind >= ir::Kind::Div && is_zero(node.b);
  }

  /// Whether the right side of an `And` or an `Or` loads, or may divide by zero: TVM's own evaluate both sides.
  bool needs_guard(const ir::Binary& logic) {
    if (const auto* known = guards_.find(&logic); known != guards_.end()) return known->second;
    bool found = false;
    ir::visit(logic.b, [&](const ir::ExprNode& node, ir::Visitor& walk) {
      const auto* pair = node.as<ir::Binary>();
      const auto* call = node.as<ir::Call>();
      const bool divides = is_division(node.kind) && node.dtype.is_integer();
      found = found || node.is<ir::BufferLoad>() || node.is<ir::ProducerLoad>() || (divides && !is_positive(pair->b)) ||
              (call && call->op == ir::Intrinsic::ceildiv && !call->args.empty() && !is_positive(call->args.back()));
      if (found) return;
      if (pair == nullptr || node.kind < ir::Kind::And) return walk.children(node);
      found = needs_guard(*pair);
      walk(pair->a);
    });
    return guards_[&logic] = found;
  }

  void reduction(const ir::Reduce& reduce) {
    const ir::Reducer& combiner = reduce.combiner;
    const auto parameter = [&](const ir::Ptr<ir::Var>& var) { put(names_.define(var)); };
    put("T.Reduce(T.comm_reducer(lambda ");
    each(combiner.lhs, parameter);
    put(", ");
    each(combiner.rhs, parameter);
    put(": ");
    const bool outer = std::exchange(in_lambda_, true);
    combiner.result.size() == 1 ? put(combiner.result) : tuple(combiner.result);
    in_lambda_ = outer;
    for (const ir::IterVar& axis : reduce.axes) names_.declare(axis.var);
    put(", [", combiner.identity, "]), [", reduce.source, "], [");
    each(reduce.axes, [&](const ir::IterVar& axis) { iter_var(axis); });
    put("], ", reduce.condition ? reduce.condition : ir::constant(true), ", ", concat(reduce.value_index), ')');
  }

  void external(std::string_view caller, DataType dtype, std::string_view name, const std::vector<ir::Expr>& args) {
    put(caller, dtype, ", ", python_string(name), args.empty() ? "" : ", ", args, ')');
  }

  /// `show(operands, context)`, which prints each several times. One deeper than `depth` is bound by a `Let` first.
  template <class Show>
  void repeating(const std::vector<ir::Expr>& operands, int depth, Level context, Show show) {
    std::vector<ir::Expr> small = operands;
    Vector<std::size_t> bound;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i]->ownership.depth <= depth) continue;
      const auto var = ir::make<ir::Var>(operands[i]->dtype, "operand");
      names_.declare(var);
      small[i] = var;
      bound.push_back(i);
      put("T.Let(");
    }
    show(small, bound.empty() ? context : Level::any);
    for (const std::size_t i : bound) put(", where={", small[i], ": ", operands[i], "})");
  }

  void intrinsic(const ir::Call& call, Level context);
  void lane_by_lane(const ir::Call& call);
  void integer_operator(const ir::Call& call, Operator op, std::string_view constructor, Level context);
  void leading_zeros(const ir::Call& call);
  void ceildiv(const ir::Call& call, Level context);
  void math(const ir::Call& call);
  void ordered(const ir::Call& call);
  void print_line(const ir::Call& call);
  void inline_ptx(const ir::Call& call);
  void device_call(std::string_view name, const std::vector<ir::Expr>& args, std::string_view source, DataType result);

  NodeMap<bool> guards_;
  bool in_lambda_ = false;  // Python runs a lambda itself, and there `and`, `not` and `==` keep their own meanings.
};

}  // namespace tirpp::detail
