// Interval and divisibility arithmetic.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline ValueRange whole_range(DataType dtype) {
  if (dtype.is_bool()) return {0, 1};
  const Wide half = Wide{1} << (dtype.bits() - 1);
  return dtype.is_signed() ? ValueRange{-half, half - 1} : ValueRange{0, 2 * half - 1};
}

TIRPP_INLINE bool ValueRange::lies_in(DataType dtype) const {
  const ValueRange whole = whole_range(dtype);
  return low >= whole.low && high <= whole.high;
}

/// Outside every runnable type, and far from the ends of `Wide`.
inline constexpr Wide beyond_types = Wide{1} << 100;

inline ValueRange exactly(Wide value) { return {value, value, static_cast<std::uint64_t>(value < 0 ? -value : value)}; }

inline ValueRange either(ValueRange a, ValueRange b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::gcd(a.multiple, b.multiple)};
}

/// The exact result `ideal` as a value of `dtype`. Wrapping keeps nothing but the low zero bits.
inline ValueRange in_type(ValueRange ideal, DataType dtype, bool wrapping) {
  if (ideal.lies_in(dtype)) return ideal;
  const ValueRange whole = whole_range(dtype);
  if (wrapping) return {whole.low, whole.high, ideal.multiple & (0 - ideal.multiple)};
  return {std::clamp(ideal.low, whole.low, whole.high), std::clamp(ideal.high, whole.low, whole.high), ideal.multiple};
}

inline ValueRange product(ValueRange a, ValueRange b) {
  // A product past 128 bits is outside every type, and any other such number serves as well.
  const auto times = [](Wide x, Wide y) {
    Wide result = 0;
    if (__builtin_mul_overflow(x, y, &result)) return (x < 0) == (y < 0) ? beyond_types : -beyond_types;
    return result;
  };
  const std::array corners{times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)};
  std::uint64_t multiple = 0;
  if (__builtin_mul_overflow(a.multiple, b.multiple, &multiple)) multiple = a.multiple;
  return {*ranges::min_element(corners), *ranges::min_element(corners, std::greater{}), multiple};
}

/// `round(a / b)` for a positive `b`. Each rounding is monotone, so the extremes are at the corners.
template <class Round>
ValueRange quotient(ValueRange a, ValueRange b, Round round) {
  const auto divisor = static_cast<std::uint64_t>(b.low);
  return {std::min(round(a.low, b.low), round(a.low, b.high)), std::max(round(a.high, b.low), round(a.high, b.high)),
          b.low == b.high && a.divisible_by(divisor) ? a.multiple / divisor : 1};
}

inline Wide wide_floordiv(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

TIRPP_INLINE std::optional<ValueRange> combine(ir::Kind kind, ValueRange a, ValueRange b) {
  const std::uint64_t common = std::gcd(a.multiple, b.multiple);
  switch (kind) {
    case ir::Kind::Add: return ValueRange{a.low + b.low, a.high + b.high, common};
    case ir::Kind::Sub: return ValueRange{a.low - b.high, a.high - b.low, common};
    case ir::Kind::Mul: return product(a, b);
    case ir::Kind::Min: return ValueRange{std::min(a.low, b.low), std::min(a.high, b.high), common};
    case ir::Kind::Max: return ValueRange{std::max(a.low, b.low), std::max(a.high, b.high), common};
    default: break;
  }
  if (b.low <= 0) return std::nullopt;
  const Wide top = b.high - 1;
  switch (kind) {
    case ir::Kind::Div: return quotient(a, b, [](Wide x, Wide y) { return x / y; });
    case ir::Kind::FloorDiv: return quotient(a, b, wide_floordiv);
    case ir::Kind::Mod: return ValueRange{std::clamp(a.low, -top, Wide{0}), std::clamp(a.high, Wide{0}, top), common};
    case ir::Kind::FloorMod: return ValueRange{0, a.low >= 0 ? std::min(a.high, top) : top, common};
    default: return std::nullopt;
  }
}

inline std::optional<ValueRange> combine(ir::Intrinsic op, ValueRange a, ValueRange b) {
  const bool shifts = b.low == b.high && b.low >= 0 && b.low < 64;
  const auto low_zeros = [](ValueRange x) { return x.multiple & (0 - x.multiple); };
  if (op == ir::Intrinsic::ceildiv && b.low > 0)
    return quotient(a, b, [](Wide x, Wide y) { return -wide_floordiv(-x, y); });
  if (op == ir::Intrinsic::shift_left && shifts) return product(a, exactly(Wide{1} << b.low));
  if (op == ir::Intrinsic::shift_right && shifts) return quotient(a, exactly(Wide{1} << b.low), wide_floordiv);
  if (op == ir::Intrinsic::bitwise_and && (a.low >= 0 || b.low >= 0)) {
    const Wide high = a.low >= 0 && b.low >= 0 ? std::min(a.high, b.high) : (a.low >= 0 ? a : b).high;
    return ValueRange{0, high, std::max(low_zeros(a), low_zeros(b))};
  }
  return std::nullopt;
}

TIRPP_INLINE ValueRange Facts::about(const ir::Expr& expr) const {
  const DataType dtype = expr->dtype;
  if (!is_runnable(dtype)) return {-beyond_types, beyond_types};
  if (const auto* constant = expr.as<ir::IntImm>()) {
    return exactly(dtype.is_signed() ? Wide{constant->value} : Wide{static_cast<Bits>(constant->value)});
  }
  if (const auto* var = expr.as<ir::Var>()) {
    if (const auto* known = variables_.find(var); known != variables_.end()) return known->second.second;
    return var->is<ir::SizeVar>() ? ValueRange{0, whole_range(dtype).high} : whole_range(dtype);
  }
  if (!dtype.is_integer()) return whole_range(dtype);
  if (const auto* binary = expr.as<ir::Binary>()) {
    if (const auto ideal = combine(expr->kind, about(binary->a), about(binary->b)))
      return in_type(*ideal, dtype, wraps(dtype));
  } else if (const auto* cast = expr.as<ir::Cast>(); cast != nullptr && !cast->value->dtype.is_float()) {
    return in_type(about(cast->value), dtype, true);
  } else if (const auto* select = expr.as<ir::Select>()) {
    return either(about(select->true_value), about(select->false_value));
  } else if (const auto* call = expr.as<ir::Call>()) {
    const Signature signature = row_of(call->op).signature;
    if (signature == Signature::query) return {1, 1 << 16};
    if (signature == Signature::choice) return either(about(call->args[1]), about(call->args[2]));
    if ((signature == Signature::int_binary || signature == Signature::shift) && is_runnable(call->args[1]->dtype)) {
      if (const auto ideal = combine(call->op, about(call->args[0]), about(call->args[1])))
        return in_type(*ideal, dtype, true);
    }
  }
  return whole_range(dtype);
}

inline bool is_integer_comparison(const ir::Binary& node) {
  return node.kind >= ir::Kind::EQ && node.kind <= ir::Kind::GE && is_scalar_integer(node.a->dtype);
}

TIRPP_INLINE std::optional<bool> Facts::decide(const ir::Binary& comparison) const {
  if (!is_integer_comparison(comparison)) return std::nullopt;
  return compare(comparison.kind, about(comparison.a), about(comparison.b));
}

TIRPP_INLINE std::optional<bool> compare(ir::Kind kind, ValueRange a, ValueRange b) {
  const auto answer = [](bool surely, bool surely_not) {
    return surely || surely_not ? std::optional(surely) : std::nullopt;
  };
  const bool same = a.low == b.high && a.high == b.low;
  const bool apart = a.high < b.low || b.high < a.low;
  switch (kind) {
    case ir::Kind::EQ: return answer(same, apart);
    case ir::Kind::NE: return answer(apart, same);
    case ir::Kind::LT: return answer(a.high < b.low, a.low >= b.high);
    case ir::Kind::LE: return answer(a.high <= b.low, a.low > b.high);
    case ir::Kind::GT: return answer(a.low > b.high, a.high <= b.low);
    default: return answer(a.low >= b.high, a.high < b.low);
  }
}

TIRPP_INLINE void Facts::learn(const ir::Var& var, ValueRange value_range) {
  // An empty range means that the place is never reached. Nothing is learnt there, so that bounds stay ordered.
  if (value_range.low > value_range.high) return;
  const ir::Ptr<ir::Var> kept(&var);
  ValueRange& entry = variables_.try_emplace(&var, {kept, about(kept)}).first->second.second;
  undo_.emplace_back(&entry, entry);
  entry = value_range;
}

TIRPP_INLINE void Facts::bind(const ir::Var& var, const ir::Expr& value) {
  if (is_scalar_integer(var.dtype)) learn(var, about(value));
}

TIRPP_INLINE void Facts::bind_range(const ir::Var& var, const ir::Expr& start, const ir::Expr& stop,
                                    const ir::Expr& step) {
  const ValueRange first = about(start);
  const std::uint64_t multiple = step ? std::gcd(first.multiple, about(step).multiple) : 1;
  const Wide last = about(stop).high - 1;
  learn(var, {first.low, multiple > 1 ? wide_floordiv(last, multiple) * multiple : last, multiple});
}

TIRPP_INLINE void Facts::assume_order(const ir::Expr& smaller, const ir::Expr& larger, int gap) {
  const ValueRange below = about(smaller);
  const ValueRange above = about(larger);
  if (const auto* var = smaller.as<ir::Var>())
    learn(*var, {below.low, std::min(below.high, above.high - gap), below.multiple});
  if (const auto* var = larger.as<ir::Var>())
    learn(*var, {std::max(above.low, below.low + gap), above.high, above.multiple});
}

TIRPP_INLINE void Facts::assume(const ir::Expr& condition, bool truth) {
  if (const auto* negation = condition.as<ir::Not>()) return assume(negation->a, !truth);
  const auto* node = condition.as<ir::Binary>();
  if (node == nullptr) return;
  const auto says = [&](ir::Kind if_true, ir::Kind if_false) { return node->kind == (truth ? if_true : if_false); };
  if (says(ir::Kind::And, ir::Kind::Or)) {
    assume(node->a, truth);
    assume(node->b, truth);
  }
  if (!is_integer_comparison(*node)) return;
  if (says(ir::Kind::LT, ir::Kind::GE)) assume_order(node->a, node->b, 1);
  if (says(ir::Kind::LE, ir::Kind::GT)) assume_order(node->a, node->b, 0);
  if (says(ir::Kind::GT, ir::Kind::LE)) assume_order(node->b, node->a, 1);
  if (says(ir::Kind::GE, ir::Kind::LT)) assume_order(node->b, node->a, 0);
  if (!says(ir::Kind::EQ, ir::Kind::NE)) return;
  assume_order(node->a, node->b, 0);
  assume_order(node->b, node->a, 0);

  const auto* remainder = node->a->is<ir::Mod>() || node->a->is<ir::FloorMod>() ? node->a.as<ir::Binary>() : nullptr;
  if (remainder == nullptr || !is_integer(node->b, 0) || !remainder->a->is<ir::Var>()) return;
  ValueRange known = about(remainder->a);
  const std::uint64_t divisor = about(remainder->b).multiple;
  if (divisor != 0 &&
      !__builtin_mul_overflow(known.multiple / std::gcd(known.multiple, divisor), divisor, &known.multiple)) {
    learn(*remainder->a.as<ir::Var>(), known);
  }
}

}  // namespace tirpp::detail
