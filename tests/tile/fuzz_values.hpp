// The tile fuzzer's expressions. Each knows the integers that it may be, and so never rounds by chance or faults.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "fuzz_program.hpp"

namespace tile_fuzz {

inline constexpr DataType int32 = dtype_of<int>;
inline constexpr DataType float32 = dtype_of<float>;
inline constexpr std::array all_types{float32,
                                      int32,
                                      dtype_of<tp::f16>,
                                      dtype_of<tp::bf16>,
                                      dtype_of<bool>,
                                      dtype_of<std::int8_t>,
                                      dtype_of<std::uint8_t>,
                                      dtype_of<std::int16_t>,
                                      dtype_of<std::uint16_t>,
                                      dtype_of<std::uint32_t>,
                                      dtype_of<std::int64_t>,
                                      dtype_of<std::uint64_t>,
                                      dtype_of<double>,
                                      dtype_of<tp::f8e4m3>,
                                      dtype_of<tp::f8e5m2>};

inline DataType any_type(Random& random) {
  return all_types.at(random.below(random.percent(40) ? 4 : all_types.size()));
}

inline DataType sum_type(DataType type) { return type.bits() >= 32 ? type : type.is_float() ? float32 : int32; }

/// Integers that `type` holds, and that a double holds with room to spare.
inline Interval exact_in(DataType type) {
  if (type.is_bool()) return {0, 1};
  int bits = std::min(type.bits(), 50);
  if (type.is_float() && type.bits() < 64) bits = tp::detail::format_of(type).mantissa_bits + 1;
  const double count = std::ldexp(1, bits);
  if (type.is_float()) return {-count, count};
  return type.is_signed() ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

inline Interval any_values(Random& random, DataType type) {
  return exact_in(type) & random.pick<Interval>({{-4, 4}, {-4, 4}, {0, 3}, {1, 6}, {-100, 100}, {-0x1p40, 0x1p40}});
}

inline Node constant(double value, DataType type = int32) { return {Op::constant, -1, {}, {}, type, {value, value}}; }

inline Node leaf(Op op, int id, Interval values, std::vector<int> numbers = {}, DataType type = int32) {
  return {op, id, {}, std::move(numbers), type, values};
}

inline Node cast(DataType type, const Node& value) {
  return value.type == type ? value : Node{Op::cast, -1, {value}, {}, type, value.values};
}

/// The result has the type of the first operand, or is a bool. The caller vouches for `values`.
inline Node apply(Operation operation, std::vector<Node> operands, Interval values = {0, 1}) {
  const bool tests = operation.kind >= Kind::EQ && operation.kind <= Kind::GE;
  const DataType type = tests ? dtype_of<bool> : operands[0].type;
  return {Op::apply, -1, std::move(operands), {}, type, values, operation};
}

inline Node select(const Node& condition, const Node& a, const Node& b) {
  return {Op::select, -1, {condition, a, b}, {}, a.type, a.values | b.values};
}

/// An operation that has its extremes at the ends of its operands.
inline Node monotone(Kind kind, const Node& a, const Node& b) {
  Interval values{HUGE_VAL, -HUGE_VAL};
  for (const double x : {a.values.low, a.values.high}) {
    for (const double y : {b.values.low, b.values.high}) {
      const double z = kind == Kind::Add   ? x + y
                       : kind == Kind::Sub ? x - y
                       : kind == Kind::Mul ? x * y
                       : kind == Kind::Min ? std::min(x, y)
                                           : std::max(x, y);
      values = values | Interval{z, z};
    }
  }
  return apply(kind, {a, b}, values);
}

inline Node operator+(const Node& a, const Node& b) { return monotone(Kind::Add, a, b); }
inline Node operator-(const Node& a, const Node& b) { return monotone(Kind::Sub, a, b); }
inline Node operator*(const Node& a, const Node& b) { return monotone(Kind::Mul, a, b); }
inline Node modulo(const Node& a, const Node& b) { return apply(Kind::FloorMod, {a, b}, {0, b.values.high - 1}); }

/// `value` as a `type` within `allowed`. What does not fit is taken modulo a small number, through which errors show.
inline Node fitted(const Node& value, DataType type, Interval allowed = {-HUGE_VAL, HUGE_VAL}) {
  allowed = allowed & exact_in(type);
  if (allowed.holds(value.values)) return cast(type, value);
  const DataType wide = exact_in(int32).holds(value.values | allowed) ? int32 : dtype_of<std::int64_t>;
  const double low = std::max(allowed.low, std::min(-6.0, allowed.high - 12));
  const Node rest = modulo(cast(wide, value), constant(std::min(allowed.high - low + 1, 13.0), wide));
  return cast(type, low == 0 ? rest : rest + constant(low, wide));
}

/// A cast that may round or wrap, which it does in one way only.
inline Node converted(const Node& value, DataType type) {
  if (exact_in(type).holds(value.values) || type.is_bool() || type.bits() > 16) return fitted(value, type);
  const double magnitude = value.values.magnitude();
  if (type.is_float() ? magnitude > (type.bits() == 8 ? 256 : 40000) : value.type.is_float())
    return fitted(value, type);
  Node result = cast(type, value);
  if (result.type == value.type) return result;
  const double rounded = std::ceil(1.25 * magnitude);
  result.values = type.is_float() ? Interval{-rounded, rounded} : exact_in(type);
  return result;
}

inline Node integer_arithmetic(Random& random, const Node& a, const Node& b) {
  const DataType type = a.type.is_integer() ? a.type : int32;
  if (random.percent(50)) {
    const auto bitwise = random.pick({Intrinsic::bitwise_and, Intrinsic::bitwise_or, Intrinsic::bitwise_xor});
    return apply(bitwise, {fitted(a, type, {0, 127}), fitted(b, type, {0, 127})}, {0, 127});
  }
  const Node dividend = fitted(a, type);
  const Kind kind = random.pick({Kind::Div, Kind::FloorDiv, Kind::Mod});
  return apply(kind, {dividend, fitted(b, type, {1, 9})}, dividend.values | Interval{0, 0});
}

/// Some operation on two values of any types.
inline Node arithmetic(Random& random, Node a, Node b) {
  const int choice = random.below(12);
  if (choice == 0) return integer_arithmetic(random, a, b);
  DataType type = random.percent(85) ? a.type : b.type;
  if (type.is_bool() && choice > 4) type = int32;
  a = fitted(a, type);
  b = fitted(b, type);
  if (choice == 1) return apply(random.pick({Kind::LT, Kind::GE, Kind::EQ, Kind::NE}), {a, b});
  if (choice == 2) return select(apply(Kind::NE, {a, constant(1, type)}), a, b);
  if (choice <= 4) return monotone(choice == 3 ? Kind::Min : Kind::Max, a, b);
  const auto combined = [&] {
    if (choice == 5 && type.is_float()) return apply(Intrinsic::fma, {a, b, a}, (a * b + a).values);
    return choice <= 7 ? a * b : choice == 8 && !type.is_unsigned() ? a - b : a + b;
  };
  if (!exact_in(type).holds(combined().values)) a = fitted(a, type, {-2, 2});
  if (!exact_in(type).holds(combined().values)) b = fitted(b, type, {-2, 2});
  return combined();
}

}  // namespace tile_fuzz
