// The builder's use of memory: locals, loads, stores and the sizes of buffers.
#pragma once

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/trace/access.hpp"

namespace tirpp::detail {

/// A symbol as an `int` or in 64 bits. Asking for 64 widens the symbol itself, so that no launch is refused for it.
inline int symbol_as(const Compute& in, int position, DataType dtype) {
  TracedSymbol& symbol = in.trace.symbols[position];
  const auto make = [position](const Parts& parts) -> ir::Expr {
    const ir::Expr var = parts.trace.symbol_node(position);
    return var->dtype == parts.dtype ? var : ir::make<ir::Cast>(parts.span, parts.dtype, var);
  };
  if (dtype.bits() == 32) symbol.narrowed = true;
  if (dtype.bits() == 64 && !symbol.pinned) symbol.wide = true;
  in.trace.transcript.mention(position);
  return in.trace.add({.dtype = dtype, .span = in.span, .make = make, .uniform = true, .least = 0});
}

inline int size_as(const Compute& in, int index, DataType dtype) {
  const int symbol = in.trace.values[index].symbol;
  return symbol >= 0 ? symbol_as(in, symbol, dtype) : in.cast(index, dtype);
}

inline const TracedBuffer& with_dimension(const Compute& in, const Handle& buffer, int dimension) {
  const TracedBuffer& known = buffer_at(in, buffer);
  if (dimension < 0 || dimension >= static_cast<int>(known.shape.size())) {
    in.refuse('\'', known.name, "' has rank ", known.shape.size(), ", and so no dimension ", dimension);
  }
  return known;
}

namespace build {

TIRPP_INLINE BufferType buffer_type(const Handle& buffer, Span span) {
  const TracedBuffer& known = buffer_at(Compute(span), buffer);
  return {known.dtype, known.shape.size(), known.read_only};
}

TIRPP_INLINE void check_buffer(const Handle& buffer, BufferType wanted, Span span) {
  const Compute in(span);
  const TracedBuffer& known = buffer_at(in, buffer);
  check_rank(in, known, wanted.rank);
  if (known.dtype != wanted.dtype && !is_any(wanted.dtype))
    in.refuse('\'', known.name, "' holds ", known.dtype.name(), ", not ", wanted.dtype.name(),
              "; for another view of its bytes, use tp::decl_buffer");
  if (!wanted.read_only) check_writable(in, buffer.index);
}

TIRPP_INLINE Handle allocate_variable(DataType dtype, std::string_view name, Span span) {
  const Compute in(span);
  if (is_any(dtype)) in.refuse("a Local<Any> takes its type from its first value: make it with tp::local");
  Handle variable = in.handle(define_variable(in, dtype, name.empty() ? "var" : name));
  variable.variable = true;
  return variable;
}

TIRPP_INLINE Handle variable_element(const Handle& variable, const Argument* lane, Span span) {
  const Compute in(span);
  const TracedBuffer& buffer = buffer_at(in, variable);
  if (lane == nullptr) return in.handle(load(in, variable.index, {whole_variable(in, variable.index)}));
  const int position = in.index(*lane);
  in.check_lane(position, buffer.dtype.with_lanes(variable_lanes(in, variable.index)));
  return in.handle(load(in, variable.index, {position}));
}

TIRPP_INLINE Handle element(const Handle& buffer, Items<Argument> indices, DataType expected, Span span) {
  const Compute in(span);
  check_rank(in, buffer_at(in, buffer), indices.size());
  std::vector<int> operands;
  operands.reserve(indices.size());
  for (const Argument& index : indices) operands.push_back(in.index(index, &index == &indices.back()));
  const int loaded = load(in, buffer.index, std::move(operands));
  if (in.dtype(loaded).is_vector()) in.check_lanes(in.dtype(loaded).lanes());
  if (!is_any(expected) && in.dtype(loaded) != expected)
    in.refuse("this untyped index is a vector: give it its type, or index a tp::AnyBuffer");
  return in.handle(loaded);
}

TIRPP_INLINE void store(const Handle& element, const Argument& value, Span span, const Argument* mask) {
  const Compute in(span);
  in.check_value(element);
  const int buffer = in.trace.values[element.index].buffer;
  check_writable(in, buffer);
  if (in.trace.buffers[buffer].storage_scope != ir::StorageScope::local) ++in.trace.outward_effects;
  const int stored = in.widen(value, in.dtype(element.index));
  const int chosen = mask != nullptr ? in.truth(*mask) : -1;
  const int lanes = in.dtype(element.index).lanes() / in.trace.buffers[buffer].dtype.lanes();
  if (chosen >= 0 && in.dtype(chosen).lanes() != lanes) {
    in.refuse("this mask has ", in.dtype(chosen).lanes(), " lanes, but the store has ", lanes,
              ": give it one for each element");
  }
  in.trace.add_write(store_statement(in, buffer, in.trace.values[element.index].operands, stored, chosen));
}

TIRPP_INLINE int outward_effects(Span span) { return Trace::current(span).outward_effects; }

TIRPP_INLINE void update(const Handle& element, Operation operation, const Argument& value, Span span) {
  const Compute in(span);
  in.check_value(element);
  const TracedValue& target = in.trace.values[element.index];
  const Argument old{in.handle(load(in, target.buffer, target.operands))};
  store(element, {cast({apply(operation, {old, value}, span)}, in.dtype(element.index), span)}, span);
}

TIRPP_INLINE Handle extent(const Handle& buffer, int dimension, DataType dtype, Span span) {
  const Compute in(span);
  const TracedBuffer& known = with_dimension(in, buffer, dimension);
  const int index = known.shape[dimension];
  const TracedValue& value = in.trace.values[index];
  if (value.symbol < 0 && dtype.bits() < value.dtype.bits() && !(value.constant && fit(*value.constant, dtype))) {
    in.refuse("dimension ", dimension, " of '", known.name, "' needs 64 bits: use extent64");
  }
  return in.handle(size_as(in, index, dtype));
}

TIRPP_INLINE Handle stride(const Handle& buffer, int dimension, Span span) {
  const Compute in(span);
  const TracedBuffer& known = with_dimension(in, buffer, dimension);
  if (!known.strides.empty()) return in.handle(size_as(in, known.strides[dimension], dtype_of<std::int64_t>));
  int product = in.constant(std::int64_t{1});
  for (std::size_t d = dimension + 1; d < known.shape.size(); ++d) {
    product = in.binary(ir::Kind::Mul, product, size_as(in, known.shape[d], dtype_of<std::int64_t>));
  }
  return in.handle(product);
}

TIRPP_INLINE void may_alias(const Handle& a, const Handle& b, Span span) {
  const Compute in(span);
  for (const Handle* given : {&a, &b}) {
    const TracedBuffer& buffer = buffer_at(in, *given);
    const TracedBuffer* shown = &buffer;
    while (shown->source >= 0) shown = &in.trace.buffers[shown->source];
    if (!shown->is_param) in.refuse("may_alias takes the kernel's parameters, and '", buffer.name, "' is not one");
    in.trace.mention_buffer(given->index);
  }
  in.trace.add(
      {span, [first = a.index, second = b.index](const Parts& parts) {
         const std::vector<ir::Expr> data{parts.trace.buffer_node(first)->data, parts.trace.buffer_node(second)->data};
         return ir::make<ir::Evaluate>(ir::make<ir::Call>(parts.span, DataType{}, ir::Intrinsic::may_alias, data));
       }});
}

TIRPP_INLINE int buffer_count(Span span) { return static_cast<int>(Trace::current(span).buffers.size()); }

TIRPP_INLINE void rename_buffer(const Handle& buffer, int older, std::string name) {
  Trace& trace = Trace::current(buffer.span);
  if (buffer.trace == trace.serial && buffer.index >= older) trace.buffers[buffer.index].name = std::move(name);
}

}  // namespace build
}  // namespace tirpp::detail
