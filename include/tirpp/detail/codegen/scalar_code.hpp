// The IR's scalar operations in CUDA C++, with the IR's meaning wherever CUDA's own differs.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "tirpp/detail/codegen/prelude.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::cuda {

constexpr DataType unsigned_like(DataType dtype) { return DataType::uint_(dtype.bits()); }

class ScalarCode {
 public:
  explicit ScalarCode(Prelude& prelude) : prelude_(prelude) {}

  /// `operation` on operands of the scalar type `dtype`.
  Text apply(Operation operation, DataType dtype, Vector<Text> operands) {
    // The small floats compute in float, and the small integers in int. Either result is narrowed again.
    const bool tests = operation.kind == ir::Kind::Call ? row_of(operation.intrinsic).signature == Signature::float_test
                                                        : operation.kind >= ir::Kind::EQ;
    if (is_small_float(dtype)) {
      for (Text& operand : operands) operand = call("float", operand);
      if (operation.intrinsic == ir::Intrinsic::fma)
        return call(prelude_.type(dtype), call(fma_to_odd(), operands[0], operands[1], operands[2]));
      const Text wide = apply(operation, dtype_of<float>, std::move(operands));
      return tests ? wide : call(prelude_.type(dtype), wide);
    }
    const Text result = operation.kind == ir::Kind::Call ? intrinsic(operation.intrinsic, dtype, operands)
                                                         : node(operation.kind, dtype, operands);
    return dtype.bits() < 32 && !tests ? c_cast(scalar_name(dtype), result) : result;
  }

  Text convert(const Text& value, DataType from, DataType to) {
    if (from == to) return value;
    if (is_small_float(from)) return convert(call("float", value), dtype_of<float>, to);
    if (to.is_bool()) return infix(value, "!=", {"0"}, Level::comparison);
    if (from.is_float() && to.is_integer()) return call(saturating(from, to), value);
    if (!is_small_float(to)) return c_cast(scalar_name(to), value);
    // A float holds exactly all that f16 and the fp8 types can tell apart in an integer, but not all that bf16 can.
    const bool exact =
        from == dtype_of<float> || from.bits() <= 16 || (from.is_integer() && to.code() != TypeCode::bfloat);
    return call(prelude_.type(to), exact ? convert(value, from, dtype_of<float>) : call(rounding_to_odd(from), value));
  }

  Text reinterpret(const Text& value, DataType to) {
    return call("__builtin_bit_cast", prelude_.complete_type(to), value);
  }

 private:
  Text node(ir::Kind kind, DataType dtype, const Vector<Text>& x) {
    using enum ir::Kind;
    switch (kind) {
      case Add: return infix(x[0], "+", x[1], Level::sum);
      case Sub: return infix(x[0], "-", x[1], Level::sum);
      // Two promoted uint16 can overflow an int.
      case Mul:
        return infix(dtype == dtype_of<std::uint16_t> ? c_cast("unsigned", x[0]) : x[0], "*", x[1], Level::product);
      case Div: return infix(x[0], "/", x[1], Level::product);
      case Mod: return infix(x[0], "%", x[1], Level::product);
      case FloorDiv: return integer_helper("floordiv", dtype, "a / b - (a % b != 0 && (a < 0) != (b < 0))", x);
      case FloorMod: return integer_helper("floormod", dtype, "a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)", x);
      case Min:
      case Max: {
        const std::string name = kind == Min ? "min" : "max";
        return call(dtype.is_float() ? concat('f', name, dtype.bits() == 32 ? "f" : "") : name, x[0], x[1]);
      }
      case And: return infix(x[0], "&&", x[1], Level::logical_and);
      case Or: return infix(x[0], "||", x[1], Level::logical_or);
      case Not: return {'!' + x[0].at(Level::prefix), Level::prefix};
      default: {
        constexpr std::array symbols{"==", "!=", "<", "<=", ">", ">="};
        return infix(x[0], symbols.at(static_cast<int>(kind) - static_cast<int>(EQ)), x[1], Level::comparison);
      }
    }
  }

  Text intrinsic(ir::Intrinsic op, DataType dtype, const Vector<Text>& x) {
    using enum ir::Intrinsic;
    const char* wide = dtype.bits() == 64 ? "ll" : "";
    switch (op) {
      case bitwise_and: return infix(x[0], "&", x[1], Level::bitwise);
      case bitwise_or: return infix(x[0], "|", x[1], Level::bitwise);
      case bitwise_xor: return infix(x[0], "^", x[1], Level::bitwise);
      case shift_left: return infix(x[0], "<<", x[1], Level::bitwise);
      case shift_right: return infix(x[0], ">>", x[1], Level::bitwise);
      case bitwise_not: return {'~' + x[0].at(Level::prefix), Level::prefix};
      case ceildiv: return integer_helper("ceildiv", dtype, "a / b + (a % b != 0 && (a < 0) == (b < 0))", x);
      case popcount:
      case clz: {
        Text count =
            call(concat(op == clz ? "__clz" : "__popc", wide), c_cast(scalar_name(unsigned_like(dtype)), x[0]));
        if (dtype.bits() < 32) return op == clz ? infix(count, "-", {concat(32 - dtype.bits())}, Level::sum) : count;
        return convert(count, dtype_of<int>, dtype);
      }
      default: {
        const IntrinsicRow& row = row_of(op);
        const bool suffixed = dtype.bits() == 32 && row.signature != Signature::float_test;
        return call(concat(row.name, suffixed ? "f" : ""), join(x, [](const Text& operand) { return operand.code; }));
      }
    }
  }

  Text integer_helper(std::string_view name, DataType dtype, std::string_view formula, const Vector<Text>& x) {
    const std::string type = scalar_name(dtype);
    return call(prelude_.function(type, name, concat(type, " a, ", type, " b"), concat("  return ", formula, ';')),
                x[0], x[1]);
  }

  /// PTX's conversions saturate, but only some turn a NaN into 0, and none gives 8 or 16 bits here.
  std::string saturating(DataType from, DataType to) {
    const std::string source = scalar_name(from);
    const char* result = to.bits() == 64 ? (to.is_signed() ? "ll" : "ull") : (to.is_signed() ? "int" : "uint");
    Text value = call(concat("__", source, '2', result, "_rz"), "x");
    if (to.bits() < 32) {
      const int largest = (1 << (to.is_signed() ? to.bits() - 1 : to.bits())) - 1;
      value = to.is_signed() ? call("max", call("min", value, largest), -largest - 1)
                             : call("min", value, concat(largest, 'u'));
    }
    if (from.bits() == 64 || to.bits() == 64) value = conditional({"x != x"}, {"0"}, value);
    return prelude_.function(scalar_name(to), "to_" + to.name(), source + " x", concat("  return ", value, ';'));
  }

  /// A float whose last bit is set if it is not exact, so that rounding it again rounds only once.
  std::string rounding_to_odd(DataType from) {
    const DataType carrier = from.bits() == 64 ? from : dtype_of<double>;
    const char* stem = carrier.is_float() ? "double" : carrier.is_signed() ? "ll" : "ull";
    const std::string type = scalar_name(carrier);
    return prelude_.function("float", concat("odd_from_", stem), type + " x",
                             concat("  const float low = __", stem, "2float_rz(x);\n",
                                    "  return __uint_as_float(__float_as_uint(low) | ((", type, ")low != x));"));
  }

  /// The same for `a * b + c`.
  std::string fma_to_odd() {
    return prelude_.function("float", "odd_fma", "float a, float b, float c",
                             "  const float low = __fmaf_rd(a, b, c);\n"
                             "  return __float_as_uint(low) & 1 ? low : __fmaf_ru(a, b, c);");
  }

  Prelude& prelude_;
};

}  // namespace tirpp::detail::cuda
