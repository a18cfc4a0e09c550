// The builder's values: arithmetic, conversions and vectors.
#pragma once

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/compute.hpp"

namespace tirpp::detail {

TIRPP_INLINE Mark Mark::now(Span span) {
  Trace* trace = Trace::active;
  if (trace == nullptr) return {};
  trace->spend(span);
  return {trace->serial, trace->scope, ++trace->ticks, static_cast<int>(trace->values.size()), trace->statements};
}

/// Whether converting `operand` to the small float `dtype` could change it by more than a rounding of its last bit.
inline bool is_out_of_range(const Compute& in, const Argument& operand, DataType dtype) {
  const DataType own = in.type(operand).dtype;
  if (!operand.is_host())
    return own.is_integer() && !fit(std::ldexp(1.0, own.bits() - (own.is_signed() ? 1 : 0)), dtype);
  const std::optional<Number> fitted = fit(operand.number, dtype);
  if (!fitted) return true;
  const auto exact = std::bit_cast<double>(convert(operand.number, dtype_of<double>));
  const double error = std::fabs(float_value(dtype, fitted->bits) - exact);
  return error > std::ldexp(std::fabs(exact), -1 - format_of(dtype).mantissa_bits);
}

namespace build {

TIRPP_INLINE Handle read(const Handle& handle, Span span) {
  Handle result = handle.variable ? variable_element(handle, nullptr, span) : handle;
  Compute(span).check_value(result);
  result.span = span;
  result.made = Mark::now();
  return result;
}

TIRPP_INLINE void rebind(Handle& target, const Handle& source) {
  if (Trace* trace = Trace::active) {
    // One that was made before the kernel counts as made at its top.
    const Mark made = target.made.trace == trace->serial ? target.made : Mark{};
    if (trace->scope != made.scope) {
      throw BuildError(source.span, concat("this assigns to a handle that was made at ", target.span,
                                           ", outside the traced loop or branch, whose body runs only once while "
                                           "tracing; keep run-time state in a tp::local"));
    }
    trace->reassignments.push_back({++trace->ticks, made.tick});
  }
  target.trace = source.trace;
  target.index = source.index;
}

TIRPP_INLINE DataType type(const Argument& value, Span span) { return Compute(span).type(value).dtype; }

TIRPP_INLINE Handle cast(const Argument& value, DataType to, Span span, bool keeps_lanes) {
  const Compute in(span);
  if (keeps_lanes && to.is_scalar()) to = to.with_lanes(in.type(value).dtype.lanes());
  return in.handle(in.cast(in.value(value), to));
}

TIRPP_INLINE Handle widen(const Argument& value, DataType to, Span span) {
  const Compute in(span);
  return in.handle(in.widen(value, to));
}

TIRPP_INLINE Handle reinterpret(const Argument& value, DataType to, Span span) {
  const Compute in(span);
  const int index = in.value(value);
  if (!exists(to) || !is_number(to) || !is_number(in.dtype(index)) || to.bytes() != in.dtype(index).bytes()) {
    in.refuse("reinterpret needs two types of one size and no bool, not ", in.dtype(index).name(), " and ", to.name());
  }
  return in.handle(in.dtype(index) == to ? index : in.call(ir::Intrinsic::reinterpret, to, {index}));
}

TIRPP_INLINE Handle apply(Operation operation, std::initializer_list<Argument> operands, Span span) {
  const Compute in(span);
  const Argument* given = operands.begin();
  const auto type_by = [&](auto rule) {
    if (operands.size() == 1) return rule(operation, {in.type(given[0])});
    if (operands.size() == 2) return rule(operation, {in.type(given[0]), in.type(given[1])});
    return rule(operation, {in.type(given[0]), in.type(given[1]), in.type(given[2])});
  };
  const DataType dtype = type_by(&operand_type);
  const bool is_call = operation.kind == ir::Kind::Call;
  if (dtype.is_void()) {
    in.refuse(is_call ? row_of(operation.intrinsic).name : name_of(operation.kind), " does not take (",
              join(operands, [&](const Argument& operand) { return in.type(operand).dtype.name(); }),
              "); use tp::cast");
  }
  // A small float computes in `float` anyway, so an operand that it cannot hold goes straight there.
  const bool in_float = dtype.is_float() && dtype.bits() < 32 && is_runnable(dtype) &&
                        ranges::any_of(
                            operands, [&](const Argument& x) { return is_out_of_range(in, x, dtype.scalar()); }) &&
                        operation.kind != ir::Kind::Min && operation.kind != ir::Kind::Max;
  const DataType computed = in_float ? dtype_of<float>.with_lanes(dtype.lanes()) : dtype;
  const DataType result = type_by(&result_type);
  std::vector<int> converted;
  for (const Argument& operand : operands) {
    const bool is_count = is_call && row_of(operation.intrinsic).signature == Signature::shift && !converted.empty();
    converted.push_back(
        in.operand(operand, is_count ? promoted(in.type(operand).dtype).with_lanes(dtype.lanes()) : computed));
  }
  const int value = is_call ? in.call(operation.intrinsic, result == dtype ? computed : result, std::move(converted))
                            : in.binary(operation.kind, converted[0], converted[1]);
  return in.handle(in_float ? in.cast(value, result) : value);
}

TIRPP_INLINE Handle negate(const Argument& value, Span span) {
  const Compute in(span);
  const DataType dtype = promoted(in.type(value).dtype);
  const int index = in.operand(value, dtype);
  // 0 - x would turn +0 into +0.
  return in.handle(dtype.is_float() ? in.binary(ir::Kind::Mul, index, in.constant(-1, dtype))
                                    : in.binary(ir::Kind::Sub, in.constant(0, dtype), index));
}

TIRPP_INLINE Handle absolute(const Argument& value, Span span) {
  const DataType dtype = promoted(type(value, span));
  if (dtype.is_float()) return apply(ir::Intrinsic::fabs, {value}, span);
  const Argument wide{cast(value, dtype, span)};
  return dtype.is_unsigned() ? wide.value : apply(ir::Kind::Max, {wide, {negate(wide, span)}}, span);
}

TIRPP_INLINE Handle logical_not(const Argument& value, Span span) {
  const Compute in(span);
  const int index = in.truth(value);
  const auto make = [](const Parts& parts) { return ir::make<ir::Not>(parts.span, parts.operands[0]); };
  return in.handle(in.add({in.dtype(index), span, make, {index}}));
}

TIRPP_INLINE Handle logical(ir::Kind kind, const Argument& a, const Argument& b, Mark between, Mark after, Span span) {
  const Compute in(span);
  const DataType mask = dtype_of<bool>.with_lanes(std::max(in.type(a).dtype.lanes(), in.type(b).dtype.lanes()));
  if (mask.is_vector()) {
    const int left = in.cast(in.truth(a), mask);
    return in.handle(in.binary(kind, left, in.cast(in.truth(b), mask)));
  }
  // A host condition that leaves the answer to the right side guards nothing.
  if (a.is_host() && (a.number.bits != 0) == (kind == ir::Kind::And)) return in.handle(in.truth(b));
  in.check_guarded(between, after, kind == ir::Kind::And ? "the right side of &&" : "the right side of ||");
  const int left = in.truth(a);
  const int converted_from = in.value_count();
  const int right = in.truth(b);
  in.guard(between.values, after.values);
  in.guard(converted_from, in.value_count());
  return in.handle(a.is_host() ? left : in.binary(kind, left, right));
}

TIRPP_INLINE Handle select(const Argument& condition, const Argument& a, const Argument& b, Span span) {
  const Compute in(span);
  const int mask = in.truth(condition);
  DataType dtype = in.either(a, b);
  if (in.dtype(mask).is_vector()) dtype = dtype.with_lanes(in.dtype(mask).lanes());
  const int first = in.operand(a, dtype);
  return in.handle(in.select(mask, first, in.operand(b, dtype)));
}

TIRPP_INLINE Handle ramp(const Argument& base, const Argument& stride, int lanes, Span span) {
  const Compute in(span);
  in.check_lanes(lanes);
  const DataType dtype = common_type(in.type(base), in.type(stride));
  if (!is_index(dtype))
    in.refuse("a ramp takes two scalar integers of one sign, not ", in.type(base).dtype.name(), " and ",
              in.type(stride).dtype.name());
  const std::vector operands{in.operand(base, dtype), in.operand(stride, dtype)};
  const auto make = [](const Parts& parts) {
    return ir::make<ir::Ramp>(parts.span, parts.operands[0], parts.operands[1], parts.dtype.lanes());
  };
  const bool dense = in.trace.values[operands[1]].constant.value_or(0).bits == 1;
  return in.handle(in.trace.add(
      {.dtype = dtype.with_lanes(lanes), .span = span, .make = make, .operands = operands, .ramp = dense}));
}

TIRPP_INLINE Handle broadcast(const Argument& value, int lanes, Span span) {
  const Compute in(span);
  in.check_lanes(lanes);
  if (in.type(value).dtype.is_vector())
    in.refuse("broadcast takes a scalar, not a ", in.type(value).dtype.name(), "; use tp::pack");
  return cast(value, in.type(value).dtype.with_lanes(lanes), span);
}

TIRPP_INLINE Handle lane(const Argument& vector, const Argument& index, Span span) {
  const Compute in(span);
  const int source = in.value(vector);
  const int position = in.index(index);
  in.check_lane(position, in.dtype(source));
  const auto make = [](const Parts& parts) {
    return ir::make<ir::Shuffle>(parts.span, std::vector{parts.operands[0]}, std::vector{parts.operands[1]});
  };
  return in.handle(in.trace.add({in.dtype(source).scalar(), span, make, {source, position}}));
}

TIRPP_INLINE Handle shuffle_lanes(Items<Argument> vectors, Items<int> order, Span span) {
  const Compute in(span);
  Vector<OperandType> types;
  for (const Argument& vector : vectors) types.push_back(in.type(vector));
  const DataType all = pack_type(types);
  if (all.is_void()) in.refuse("these make no vector: they need one type, and from 1 to ", max_lanes, " lanes in all");
  if (order.size() != 1) in.check_lanes(static_cast<int>(order.size()));
  std::vector<ir::Expr> indices;
  for (const int lane : order) {
    if (lane < 0 || lane >= all.lanes()) in.refuse("these have ", all.lanes(), " lanes in all, and so no lane ", lane);
    in.trace.transcript.mention(lane);
    indices.push_back(ir::constant(lane, span));
  }
  std::vector<int> operands;
  for (const Argument& vector : vectors)
    operands.push_back(in.operand(vector, all.with_lanes(in.type(vector).dtype.lanes())));
  const auto make = [indices](const Parts& parts) {
    return ir::make<ir::Shuffle>(parts.span, parts.operands, indices);
  };
  return in.handle(in.trace.add({all.with_lanes(static_cast<int>(order.size())), span, make, std::move(operands)}));
}

TIRPP_INLINE Handle concatenate(Items<Argument> parts, Span span) {
  std::vector<int> order;
  for (const Argument& part : parts) {
    for (int lane = 0; lane < type(part, span).lanes(); ++lane) order.push_back(static_cast<int>(order.size()));
  }
  return shuffle_lanes(parts, order, span);
}

TIRPP_INLINE Handle let(const Argument& value, std::string_view name, DataType annotation, Span span) {
  const Compute in(span);
  if (annotation.is_void()) return in.handle(in.let(in.value(value), name));
  const int widened = in.widen(value, annotation);
  return in.handle(in.let(widened, name, ir::Type::primitive(in.dtype(widened))));
}

}  // namespace build
}  // namespace tirpp::detail
