// How types combine. The typed layer asks these rules while compiling, and the builder asks them again while tracing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "tirpp/detail/support/items.hpp"
#include "tirpp/ir/intrinsic.hpp"

namespace tirpp::detail {

/// What the rules need to know about an operand. Each rule answers `void` when it has no type to give.
struct OperandType {
  DataType dtype;
  bool host = false;  ///< A C++ number, not a traced value.
};

/// While compiling, the type of an `Expr<Any>`. Every rule that meets it answers with it, and is asked again while
/// tracing.
constexpr bool is_any(DataType dtype) { return dtype.is_handle(); }

/// C++'s integer promotion. Vectors keep their small integers.
constexpr DataType promoted(DataType dtype) {
  const bool small = dtype.is_integer() && dtype.bits() < 32 && !dtype.is_vector();
  return small || dtype.is_bool() ? dtype_of<int>.with_lanes(dtype.lanes()) : dtype;
}

constexpr DataType wider(DataType a, DataType b) {
  if (a.bits() == b.bits()) return a == b ? a : DataType{};
  return a.bits() > b.bits() ? a : b;
}

/// Whether a host number gives up its own type for that of the other operand.
constexpr bool adapts(OperandType own, OperandType other) {
  return own.host && (promoted(own.dtype) == dtype_of<int> ||
                      (own.dtype == dtype_of<double> && other.dtype.is_float() && !other.host));
}

/// The type in which arithmetic on `a` and `b` is done.
constexpr DataType common_type(OperandType a, OperandType b) {
  if (a.dtype.is_void() || b.dtype.is_void()) return {};
  if (is_any(a.dtype) || is_any(b.dtype)) return dtype_of<Any>;
  if (a.dtype.is_vector() && b.dtype.is_vector() && a.dtype.lanes() != b.dtype.lanes()) return {};
  if (adapts(a, b)) return promoted(b.dtype);
  if (adapts(b, a)) return promoted(a.dtype);
  const int lanes = std::max(a.dtype.lanes(), b.dtype.lanes());
  const DataType x = a.dtype.with_lanes(lanes);
  const DataType y = b.dtype.with_lanes(lanes);
  if (x.is_float() != y.is_float()) return x.is_float() ? x : y;
  if (x.is_bool() || y.is_bool()) return promoted(x.is_bool() ? y : x);
  // Two unsigned types have no sign to disagree about, even where C++ would pass through `int`.
  return x.is_unsigned() && y.is_unsigned() ? promoted(wider(x, y)) : wider(promoted(x), promoted(y));
}

/// The same for three, from the left.
constexpr DataType common_type(OperandType a, OperandType b, OperandType c) {
  return common_type({common_type(a, b), a.host && b.host}, c);
}

/// The type of `min`, `max` and `select`, which compute nothing, and so promote only operands that differ.
constexpr DataType choice_type(OperandType a, OperandType b) {
  return a.dtype.scalar() == b.dtype.scalar() && !common_type(a, b).is_void()
             ? a.dtype.with_lanes(std::max(a.dtype.lanes(), b.dtype.lanes()))
             : common_type(a, b);
}

/// How many operands `operation` has.
constexpr int arity(Operation operation) {
  if (operation.kind != ir::Kind::Call) return 2;
  const Signature signature = row_of(operation.intrinsic).signature;
  if (signature == Signature::float_ternary) return 3;
  return signature == Signature::float_unary || signature == Signature::float_test || signature == Signature::int_unary
             ? 1
             : 2;
}

/// The type to which the operands of `operation` convert. A shift's count keeps its own.
constexpr DataType operand_type(Operation operation, std::initializer_list<OperandType> operands) {
  const OperandType first = *operands.begin();
  const OperandType last = *(operands.end() - 1);
  for (const OperandType each : operands) {
    if (is_any(each.dtype)) return dtype_of<Any>;
  }
  const auto only_if = [](bool accepted, DataType dtype) { return accepted ? dtype : DataType{}; };
  if (operation.kind == ir::Kind::Min || operation.kind == ir::Kind::Max) return choice_type(first, last);
  // A lone operand meets itself, which promotes it.
  const DataType all = operands.size() == 3 ? common_type(first, operands.begin()[1], last) : common_type(first, last);
  if (operation.kind >= ir::Kind::Mod && operation.kind <= ir::Kind::FloorMod) return only_if(all.is_integer(), all);
  if (operation.kind != ir::Kind::Call) return all;
  switch (row_of(operation.intrinsic).signature) {
    case Signature::shift: {
      const DataType shifted = promoted(first.dtype);
      const bool lanes_agree =
          !first.dtype.is_vector() || !last.dtype.is_vector() || first.dtype.lanes() == last.dtype.lanes();
      return only_if(shifted.is_integer() && !last.dtype.is_float() && lanes_agree,
                     shifted.with_lanes(std::max(first.dtype.lanes(), last.dtype.lanes())));
    }
    case Signature::int_binary: return only_if(all.is_integer(), all);
    case Signature::int_unary:
      // Counting bits keeps the width, as `std::popcount` does.
      if (operation.intrinsic != ir::Intrinsic::bitwise_not) return only_if(first.dtype.is_integer(), first.dtype);
      return only_if(all.is_integer(), all);
    default: return only_if(all.is_float(), all);
  }
}

constexpr DataType result_type(Operation operation, std::initializer_list<OperandType> operands) {
  const DataType dtype = operand_type(operation, operands);
  const bool tests = operation.kind == ir::Kind::Call ? row_of(operation.intrinsic).signature == Signature::float_test
                                                      : operation.kind >= ir::Kind::EQ;
  return tests && !dtype.is_void() && !is_any(dtype) ? dtype_of<bool>.with_lanes(dtype.lanes()) : dtype;
}

/// The type of these scalars and vectors, end to end. A host number takes the type of its neighbours as it is,
/// unpromoted.
constexpr DataType pack_type(Items<OperandType> parts) {
  OperandType all{dtype_of<int>, true};
  int lanes = 0;
  for (const OperandType part : parts) {
    const OperandType lane{part.dtype.scalar(), part.host};
    lanes += part.dtype.lanes();
    if (adapts(all, lane)) {
      all = lane;
    } else if (!adapts(lane, all)) {
      all = {choice_type(all, lane), all.host && lane.host};
    }
  }
  return lanes > 0 && lanes <= max_lanes ? all.dtype.with_lanes(lanes) : DataType{};
}

/// Whether `to` holds every value of `from`. A scalar fills every lane of a vector.
constexpr bool holds_every(DataType to, DataType from) {
  if (is_any(to) || is_any(from)) return true;
  if (from.is_vector() && from.lanes() != to.lanes()) return false;
  if (from.scalar() == to.scalar() || from.is_bool()) return true;
  if (!is_runnable(to) || !is_runnable(from)) return false;
  if (from.is_float()) return to.is_float() && to.bits() > from.bits();
  if (to.is_float()) return from.bits() <= 1 + (to.bits() == 64 ? 52 : format_of(to).mantissa_bits);
  return to.is_integer() && to.bits() > from.bits() && (to.is_signed() || from.is_unsigned());
}

template <TypeCode Code, int Bits, class First, class... Others>
auto scalar_among() {
  if constexpr (dtype_of<First>.code() == Code && dtype_of<First>.bits() == Bits) {
    return First{};
  } else {
    return scalar_among<Code, Bits, Others...>();
  }
}

template <DataType D>
struct ElementOf {
  using Type = with_lanes_t<
      decltype(scalar_among<D.code(), D.bits(), int, float, bool, unsigned, std::int64_t, std::uint64_t, double,
                            std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, f16, bf16, f8e4m3, f8e5m2>()),
      D.lanes()>;
};

template <DataType D>
  requires(is_any(D))
struct ElementOf<D> {
  using Type = Any;
};

/// The inverse of `dtype_of`.
template <DataType D>
using element_t = typename ElementOf<D>::Type;

}  // namespace tirpp::detail
