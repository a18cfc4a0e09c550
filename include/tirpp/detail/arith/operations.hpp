// What each scalar operation computes. The folder, the launch and the simulator all take it from here.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/ir/intrinsic.hpp"
#include "tirpp/ir/node.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

using MathFunction = double (*)(double, double);

/// What one instance of an operation needs beside its operands, and where it leaves a fault.
struct OperationContext {
  DataType dtype;  ///< Of the first operand.
  MathFunction math = nullptr;
  std::optional<Fault> fault{};

  Bits fail(Fault kind) {
    fault = kind;
    return 0;
  }
};

/// Math runs in double and rounds once, so it is at least as exact as the GPU's. Null for any other intrinsic.
inline MathFunction math_function(ir::Intrinsic op) {
#define TIRPP_UNARY(name) \
  case ir::Intrinsic::name: return [](double a, double) { return std::name(a); };
#define TIRPP_BINARY(name) \
  case ir::Intrinsic::name: return [](double a, double b) { return std::name(a, b); };
  switch (op) {
    // clang-format off
    TIRPP_UNARY(exp) TIRPP_UNARY(exp2) TIRPP_UNARY(expm1) TIRPP_UNARY(log) TIRPP_UNARY(log2) TIRPP_UNARY(log10)
    TIRPP_UNARY(log1p) TIRPP_UNARY(sqrt) TIRPP_UNARY(erf) TIRPP_UNARY(sin) TIRPP_UNARY(cos) TIRPP_UNARY(tan)
    TIRPP_UNARY(asin) TIRPP_UNARY(acos) TIRPP_UNARY(atan) TIRPP_UNARY(sinh) TIRPP_UNARY(cosh) TIRPP_UNARY(tanh)
    TIRPP_UNARY(asinh) TIRPP_UNARY(acosh) TIRPP_UNARY(atanh) TIRPP_UNARY(floor) TIRPP_UNARY(ceil) TIRPP_UNARY(trunc)
    TIRPP_UNARY(round) TIRPP_UNARY(nearbyint) TIRPP_UNARY(fabs)
    TIRPP_BINARY(pow) TIRPP_BINARY(atan2) TIRPP_BINARY(fmod) TIRPP_BINARY(hypot) TIRPP_BINARY(copysign)
      // clang-format on
      case ir::Intrinsic::rsqrt:
    return [](double a, double) { return 1 / std::sqrt(a); };
    default : return nullptr;
  }
#undef TIRPP_UNARY
#undef TIRPP_BINARY
}

// A family says how the types in it are read from, and written to, 64 bits.

struct SignedFamily {
  using Type = std::int64_t;
  static Type get(Bits bits, const OperationContext& /*context*/) { return static_cast<Type>(bits); }
  static Bits wrap(Bits bits, const OperationContext& context) { return wrap_signed(bits, context.dtype.bits()); }
  static Bits put(Type value, OperationContext& context, bool overflowed = false) {
    const Bits wrapped = wrap(static_cast<Bits>(value), context);
    if ((overflowed || wrapped != static_cast<Bits>(value)) && context.dtype.bits() >= 32)
      context.fail(Fault::signed_overflow);
    return wrapped;
  }
};

struct UnsignedFamily {
  using Type = Bits;
  static Type get(Bits bits, const OperationContext& /*context*/) { return bits; }
  static Bits wrap(Bits bits, const OperationContext& context) { return wrap_unsigned(bits, context.dtype.bits()); }
  static Bits put(Type value, OperationContext& context, bool /*overflowed*/ = false) { return wrap(value, context); }
};

template <class Real, class Storage>
struct NativeFloatFamily {
  using Type = Real;
  static Type get(Bits bits, const OperationContext& /*context*/) {
    return std::bit_cast<Real>(static_cast<Storage>(bits));
  }
  static Bits put(Type value, const OperationContext& /*context*/) { return std::bit_cast<Storage>(value); }
  static Type fma(Type a, Type b, Type c) { return std::fma(a, b, c); }
};

/// The small floats compute in float and round the result, here and on the GPU.
struct SmallFloatFamily {
  using Type = float;
  static Type get(Bits bits, const OperationContext& context) {
    return static_cast<float>(float_value(context.dtype, bits));
  }
  static Bits put(double value, const OperationContext& context) { return round_to(format_of(context.dtype), value); }
  /// A double holds the product. If it loses the addend, that still breaks a tie, so that `put` rounds only once.
  static double fma(double a, double b, double c) {
    const double sum = a * b + c;
    return sum == a * b && c != 0 && std::isfinite(sum) ? std::nextafter(sum, c * HUGE_VAL) : sum;
  }
};

enum class Rounding : std::uint8_t { toward_zero, down, up };

template <class Family, Rounding Mode, bool Remainder>
Bits divide(typename Family::Type a, typename Family::Type b, OperationContext& context) {
  using T = typename Family::Type;
  if (b == 0) return context.fail(Fault::division_by_zero);
  if (std::is_signed_v<T> && b == T(-1)) {
    T negated = 0;
    const bool overflowed = __builtin_sub_overflow(T{0}, a, &negated);
    const Bits quotient = Family::put(negated, context, overflowed);
    return Remainder ? 0 : quotient;
  }
  const T rest = a % b;
  const bool positive = (rest > 0) == (b > 0);
  if (Mode == Rounding::down && rest != 0 && !positive) return Family::put(Remainder ? rest + b : a / b - 1, context);
  if (Mode == Rounding::up && rest != 0 && positive) return Family::put(a / b + 1, context);
  return Family::put(Remainder ? rest : a / b, context);
}

/// Skips a NaN, and puts -0 below +0.
template <bool Larger, class T>
T extreme(T a, T b) {
  if constexpr (std::floating_point<T>) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
    if (a == b) return std::signbit(a) == Larger ? b : a;
  }
  return (a < b) == Larger ? b : a;
}

// Each row is a stateless function of up to three operands, which `use` is given as an object.
#define TIRPP_ROW(label, ...)                                                               \
  case label:                                                                               \
    return use([](Bits first, Bits second, Bits third, OperationContext& context) -> Bits { \
      [[maybe_unused]] const T a = Family::get(first, context);                             \
      [[maybe_unused]] const T b = Family::get(second, context);                            \
      [[maybe_unused]] const T c = Family::get(third, context);                             \
      [[maybe_unused]] T r{};                                                               \
      __VA_ARGS__;                                                                          \
    })

template <class Family, class Use>
void with_integer_operation(Operation operation, Use& use) {
  using T = typename Family::Type;
  using enum ir::Kind;
  using enum ir::Intrinsic;
  // clang-format off
  switch (operation.kind) {
    TIRPP_ROW(Add, const bool over = __builtin_add_overflow(a, b, &r); return Family::put(r, context, over));
    TIRPP_ROW(Sub, const bool over = __builtin_sub_overflow(a, b, &r); return Family::put(r, context, over));
    TIRPP_ROW(Mul, const bool over = __builtin_mul_overflow(a, b, &r); return Family::put(r, context, over));
    TIRPP_ROW(Div, return divide<Family, Rounding::toward_zero, false>(a, b, context));
    TIRPP_ROW(Mod, return divide<Family, Rounding::toward_zero, true>(a, b, context));
    TIRPP_ROW(FloorDiv, return divide<Family, Rounding::down, false>(a, b, context));
    TIRPP_ROW(FloorMod, return divide<Family, Rounding::down, true>(a, b, context));
    TIRPP_ROW(And, return first & second);
    TIRPP_ROW(Or, return first | second);
    TIRPP_ROW(Not, return first ^ 1);
    default: break;
  }
  switch (operation.intrinsic) {
    TIRPP_ROW(ceildiv, return divide<Family, Rounding::up, false>(a, b, context));
    TIRPP_ROW(bitwise_and, return first & second);
    TIRPP_ROW(bitwise_or, return first | second);
    TIRPP_ROW(bitwise_xor, return first ^ second);
    TIRPP_ROW(bitwise_not, return Family::wrap(~first, context));
    TIRPP_ROW(shift_left, return second < context.dtype.dl_bits ? Family::wrap(first << second, context)
                                                             : context.fail(Fault::shift_out_of_range));
    TIRPP_ROW(shift_right, return second < context.dtype.dl_bits ? static_cast<Bits>(a >> second)
                                                              : context.fail(Fault::shift_out_of_range));
    TIRPP_ROW(popcount, return std::popcount(wrap_unsigned(first, context.dtype.bits())));
    TIRPP_ROW(clz, return context.dtype.bits() - std::bit_width(wrap_unsigned(first, context.dtype.bits())));
    default: break;
  }
  // clang-format on
}

template <class Family, class Use>
void with_float_operation(Operation operation, Use& use) {
  using T = typename Family::Type;
  using enum ir::Kind;
  // clang-format off
  switch (operation.kind) {
    TIRPP_ROW(Add, return Family::put(a + b, context));
    TIRPP_ROW(Sub, return Family::put(a - b, context));
    TIRPP_ROW(Mul, return Family::put(a * b, context));
    TIRPP_ROW(Div, return Family::put(a / b, context));
    default: break;
  }
  switch (math_function(operation.intrinsic) != nullptr ? ir::Intrinsic::exp : operation.intrinsic) {
    TIRPP_ROW(ir::Intrinsic::exp, return Family::put(static_cast<T>(context.math(a, b)), context));
    TIRPP_ROW(ir::Intrinsic::fma, return Family::put(Family::fma(a, b, c), context));
    TIRPP_ROW(ir::Intrinsic::isnan, return std::isnan(a));
    TIRPP_ROW(ir::Intrinsic::isinf, return std::isinf(a));
    TIRPP_ROW(ir::Intrinsic::isfinite, return std::isfinite(a));
    default: break;
  }
  // clang-format on
}

template <class Family, class Use>
void with_family_operation(Operation operation, Use& use) {
  using T = typename Family::Type;
  using enum ir::Kind;
  // clang-format off
  switch (operation.kind) {
    TIRPP_ROW(Min, return Family::put(extreme<false>(a, b), context));
    TIRPP_ROW(Max, return Family::put(extreme<true>(a, b), context));
    TIRPP_ROW(EQ, return a == b);
    TIRPP_ROW(NE, return a != b);
    TIRPP_ROW(LT, return a < b);
    TIRPP_ROW(LE, return a <= b);
    TIRPP_ROW(GT, return a > b);
    TIRPP_ROW(GE, return a >= b);
    default: break;
  }
  // clang-format on
  if constexpr (std::integral<T>) {
    with_integer_operation<Family>(operation, use);
  } else {
    with_float_operation<Family>(operation, use);
  }
}

#undef TIRPP_ROW

/// Calls `use(function)` with the function `Bits(Bits, Bits, Bits, OperationContext&)` that computes `operation` on
/// operands of `dtype`. If there is none, `use` is not called.
template <class Use>
void with_operation(Operation operation, DataType dtype, Use use) {
  if (dtype.is_signed()) return with_family_operation<SignedFamily>(operation, use);
  if (!dtype.is_float()) return with_family_operation<UnsignedFamily>(operation, use);
  if (dtype.bits() == 32) return with_family_operation<NativeFloatFamily<float, std::uint32_t>>(operation, use);
  if (dtype.bits() == 64) return with_family_operation<NativeFloatFamily<double, Bits>>(operation, use);
  with_family_operation<SmallFloatFamily>(operation, use);
}

using ScalarFunction = Bits (*)(Bits, Bits, Bits, OperationContext&);

/// That function as a pointer, or null. Each use of `with_operation` instantiates all the rows anew.
inline ScalarFunction function_of(Operation operation, DataType dtype) {
  ScalarFunction function = nullptr;
  with_operation(operation, dtype, [&](auto row) { function = row; });
  return function;
}

inline OperationContext context_for(Operation operation, DataType dtype) {
  return {dtype.scalar(), math_function(operation.intrinsic)};
}

}  // namespace tirpp::detail
