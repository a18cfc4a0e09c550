// C statements that compute what `evaluate` computes: the sizes of a launch, and the assertions on its parameters.
#pragma once

#include <array>
#include <bit>
#include <string>
#include <string_view>

#include "tirpp/detail/arith/pure_operands.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail::exported {

/// Any bytes as a C string. Two question marks could start a trigraph.
inline std::string c_string(std::string_view text) {
  std::string code;
  for (const char letter : string_literal(text)) code += letter == '?' ? "\\?" : concat(letter);
  return code;
}

/// "TIRPP_FLOAT32", or "TIRPP_VECTOR(TIRPP_FLOAT32, 4)".
inline std::string type_constant(DataType dtype) {
  std::string name = "TIRPP_" + dtype.scalar().name();
  for (char& letter : name) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return dtype.is_vector() ? concat("TIRPP_VECTOR(", name, ", ", dtype.lanes(), ')') : name;
}

/// The body of a C function, in which `v0`, `v1` and so on are the program's variables.
class HostCode {
 public:
  explicit HostCode(const Program& program) : program_(program) {}

  /// Adds the statements that `expr` needs, and gives its name: a `tirpp_int`, or a double.
  std::string value(const ir::Expr& expr) {
    const DataType dtype = expr->dtype;
    if (const auto* var = expr.as<ir::Var>()) return concat(variable(*var), dtype.is_float() ? ".real" : ".integer");
    if (const auto constant = constant_of(expr)) return literal(*constant);
    if (const auto* call = expr.as<ir::Call>(); call != nullptr && row_of(call->op).signature == Signature::query)
      return concat("(tirpp_int)gpu->", row_of(call->op).name);
    const ScalarOperands operands = pure_operands(*expr);
    if (operands.count == 0) refuse(*expr);
    std::array<std::string, 3> values{value(operands[0])};
    std::string name = concat('t', temporaries_++);
    const char* type = dtype.is_float() ? "double " : "tirpp_int ";
    const auto arm = [&](const std::string& condition, const ir::Expr& operand) {
      block(concat("if (", condition, ')'), [&] { line(name, " = ", value(operand), ';'); });
    };
    if (expr->is<ir::And>() || expr->is<ir::Or>()) {
      line(type, name, " = ", values[0], ';');
      arm(concat(expr->is<ir::Or>() ? "!" : "", name), operands[1]);
    } else if (as_call(expr, ir::Intrinsic::if_then_else) != nullptr) {
      line(type, name, " = 0;");
      arm(values[0], operands[1]);
      arm('!' + values[0], operands[2]);
    } else {
      for (std::size_t i = 1; i < operands.count; ++i) values[i] = value(operands[i]);
      line("const ", type, name, " = ", operation(*expr, operands[0]->dtype, values), ';');
    }
    return name;
  }

  template <class... Text>
  void line(const Text&... text) {
    out_ += concat(std::string(2 * depth_, ' '), text..., '\n');
  }

  template <class Body>
  void block(const std::string& head, Body body) {
    line(head, head.empty() ? "{" : " {");
    ++depth_;
    body();
    --depth_;
    line('}');
  }

  [[nodiscard]] std::string variable(const ir::Var& var) const {
    const auto& all = program_.variables;
    return concat('v', ranges::find(all, &var, &ir::Ptr<ir::Var>::get) - all.begin());
  }

  [[nodiscard]] const std::string& text() const { return out_; }

 private:
  [[noreturn]] void refuse(const ir::Node& node) const {
    throw CompileError(node.span,
                       concat("cannot export ", program_.function.name(),
                              ": this value decides a launch's size or an assertion, and the launcher cannot "
                              "compute it; cast small floats to float first, and do not reinterpret floats"));
  }

  static std::string literal(Number number) {
    if (number.dtype.is_float())
      return concat("tirpp_double(", std::bit_cast<Bits>(float_value(number.dtype, number.bits)), "ULL)");
    const bool negative = number.dtype.is_signed() && number.integer() < 0;
    const Bits size = negative ? 0 - number.bits : number.bits;
    return concat(negative ? "(-" : "(", "(tirpp_int)", size, size >> 31 != 0 ? "ULL)" : ")");
  }

  [[nodiscard]] std::string operation(const ir::ExprNode& node, DataType from,
                                      const std::array<std::string, 3>& values) const {
    using enum ir::Kind;
    const auto& [a, b, c] = values;
    const DataType to = node.dtype;
    switch (node.kind) {
      case EQ: return concat(a, " == ", b);
      case NE: return concat(a, " != ", b);
      case LT: return concat(a, " < ", b);
      case LE: return concat(a, " <= ", b);
      case GT: return concat(a, " > ", b);
      case GE: return concat(a, " >= ", b);
      case Not: return '!' + a;
      case Select: return concat(a, " ? ", b, " : ", c);
      default: break;
    }
    if (to.is_float() && to.bits() < 32) refuse(node);
    if (node.kind == Cast) {
      if (to.is_float()) return concat(to.bits() == 32 ? "(float)" : "(double)", a);
      if (to.is_bool()) return a + " != 0";
      return concat(from.is_float() ? "tirpp_saturate(" : "tirpp_wrap(", a, ", ", type_constant(to), ')');
    }
    if (!from.is_float()) return integer_operation(node, type_constant(from), a, b);
    const std::string exact = float_operation(node, a, b, c);
    return to.is_float() && to.bits() == 32 ? concat("(float)(", exact, ')') : exact;
  }

  [[nodiscard]] std::string integer_operation(const ir::ExprNode& node, const std::string& type, const std::string& a,
                                              const std::string& b) const {
    using enum ir::Kind;
    const auto call = [&](const char* function, const auto&... text) {
      return concat(function, '(', text..., ", ", type, ')');
    };
    const auto quotient = [&](int rounding) { return call("tirpp_quotient", a, ", ", b, ", ", rounding); };
    switch (node.kind) {
      case Add: return call("tirpp_result", a, " + ", b);
      case Sub: return call("tirpp_result", a, " - ", b);
      case Mul: return call("tirpp_result", "(tirpp_int)((tirpp_unsigned)", a, " * ", b, ')');
      case Div: return quotient(0);
      case FloorDiv: return quotient(-1);
      case Mod: return call("tirpp_wrap", a, " - ", b, " * ", quotient(0));
      case FloorMod: return call("tirpp_wrap", a, " - ", b, " * ", quotient(-1));
      case Min: return concat(a, " < ", b, " ? ", a, " : ", b);
      case Max: return concat(a, " > ", b, " ? ", a, " : ", b);
      case Call: break;
      default: refuse(node);
    }
    using enum ir::Intrinsic;
    const std::string pattern = call("tirpp_pattern", a);
    switch (node.as<ir::Call>()->op) {
      case ceildiv: return quotient(1);
      case bitwise_and: return concat(a, " & ", b);
      case bitwise_or: return concat(a, " | ", b);
      case bitwise_xor: return concat(a, " ^ ", b);
      case bitwise_not: return call("tirpp_wrap", '~', a);
      case shift_left: return call("tirpp_wrap", "(uint64_t)", a, " << ", call("tirpp_shift", b));
      case shift_right: return concat(a, " >> ", call("tirpp_shift", b));
      case popcount: return concat("__builtin_popcountll(", pattern, ')');
      case clz: return concat(a, " == 0 ? tirpp_bits(", type, ") : __builtin_clzll(", pattern, ')');
      case reinterpret:
        if (!node.dtype.is_float()) return concat("tirpp_wrap(", a, ", ", type_constant(node.dtype), ')');
        [[fallthrough]];
      default: refuse(node);
    }
  }

  [[nodiscard]] std::string float_operation(const ir::ExprNode& node, const std::string& a, const std::string& b,
                                            const std::string& c) const {
    using enum ir::Kind;
    switch (node.kind) {
      case Add: return concat(a, " + ", b);
      case Sub: return concat(a, " - ", b);
      case Mul: return concat("tirpp_unfused(", a, " * ", b, ')');
      case Div: return concat(a, " / ", b);
      case Min:
      case Max: return concat("tirpp_extreme(", a, ", ", b, node.kind == Max ? ", 1)" : ", 0)");
      case Call: break;
      default: refuse(node);
    }
    const IntrinsicRow& row = row_of(node.as<ir::Call>()->op);
    if (row.id == ir::Intrinsic::rsqrt) return concat("1 / sqrt(", a, ')');
    switch (row.signature) {
      case Signature::float_unary: return concat(row.name, '(', a, ')');
      case Signature::float_binary: return concat(row.name, '(', a, ", ", b, ')');
      case Signature::float_test: return concat(row.name, '(', a, ") != 0");
      case Signature::float_ternary:
        return node.dtype.bits() == 32 ? concat("fmaf((float)", a, ", (float)", b, ", (float)", c, ')')
                                       : concat("fma(", a, ", ", b, ", ", c, ')');
      default: refuse(node);
    }
  }

  const Program& program_;
  std::string out_;
  std::size_t depth_ = 1;
  int temporaries_ = 0;
};

}  // namespace tirpp::detail::exported
