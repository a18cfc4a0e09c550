// The steps that the builder's functions share to define buffers, and to load and store their elements.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/trace/compute.hpp"

namespace tirpp::detail {

/// Refuses a handle that is empty, foreign or out of its scope.
inline const TracedBuffer& buffer_at(const Compute& in, const Handle& handle) {
  check_origin(in.trace, handle, handle.variable ? "local" : "buffer", in.span);
  const TracedBuffer& buffer = in.trace.buffers[handle.index];
  if (!in.trace.scopes[buffer.scope].open) {
    in.refuse(
        '\'', buffer.name, "' was made at ", buffer.span,
        ", in a traced loop or branch that has ended; make it before, or assign its values to a tp::local made before");
  }
  return buffer;
}

inline void check_rank(const Compute& in, const TracedBuffer& buffer, std::size_t count) {
  if (count == buffer.shape.size()) return;
  in.refuse('\'', buffer.name, "' has ", buffer.shape.size(), " dimensions, but is given ", count,
            ": give one index or slice for each");
}

inline void check_writable(const Compute& in, int buffer) {
  if (in.trace.buffers[buffer].read_only)
    in.refuse('\'', in.trace.buffers[buffer].name, "' is const, so it cannot be written");
}

inline int add_buffer(Trace& trace, TracedBuffer buffer) {
  constexpr std::size_t max_rank = 32;
  if (buffer.shape.size() > max_rank) {
    throw BuildError(buffer.span, concat('\'', buffer.name, "' has ", buffer.shape.size(),
                                         " dimensions, but a buffer has at most ", max_rank, "; join some of them"));
  }
  buffer.scope = trace.scope;
  buffer.span = trace.blamed(buffer.span);
  trace.transcript.mention(buffer.dtype);
  trace.transcript.mention(buffer.storage_scope.text());
  trace.transcript.mention(buffer.alignment);
  trace.transcript.mention(buffer.buffer_type);
  trace.mention_values(buffer.shape);
  trace.mention_values(buffer.strides);
  trace.mention_value(buffer.elem_offset);
  trace.mention_buffer(buffer.source);
  buffer.entry = trace.transcript.record(buffer.span);
  trace.buffers.push_back(std::move(buffer));
  return static_cast<int>(trace.buffers.size()) - 1;
}

/// An `Allocate` or a `DeclBuffer`.
template <class Definition>
TracedStatement definition_of(int buffer, Span span) {
  return {span,
          [buffer](const Parts& parts) { return ir::make<Definition>(parts.span, parts.trace.buffer_node(buffer)); }};
}

template <class Definition>
int define_buffer(const Compute& in, TracedBuffer buffer) {
  const int index = add_buffer(in.trace, std::move(buffer));
  in.trace.add(definition_of<Definition>(index, in.span));
  return index;
}

/// A variable is an array with one element for each lane, so that a lane can be stored to.
inline TracedBuffer variable_buffer(const Compute& in, DataType dtype, std::string_view name) {
  return {std::string(name), dtype.scalar(), in.span, ir::StorageScope::local, {in.constant(dtype.lanes())}};
}

inline int define_variable(const Compute& in, DataType dtype, std::string_view name) {
  return define_buffer<ir::Allocate>(in, variable_buffer(in, dtype, name));
}

inline int variable_lanes(const Compute& in, int buffer) {
  return static_cast<int>(in.trace.values[in.trace.buffers[buffer].shape[0]].constant.value_or(1).bits);
}

/// The index of all the lanes of a variable.
inline int whole_variable(const Compute& in, int buffer) {
  const int lanes = variable_lanes(in, buffer);
  return lanes == 1 ? in.constant(0) : build::ramp({.number = 0}, {.number = 1}, lanes, in.span).index;
}

/// A ramp makes one wide access only while it stands in the access itself.
inline std::vector<int> pin_ramp(const Compute& in, std::vector<int> indices) {
  if (!indices.empty() && in.trace.values[indices.back()].ramp) indices.back() = in.pin(indices.back());
  return indices;
}

inline int load(const Compute& in, int buffer, std::vector<int> indices) {
  const DataType element = in.trace.buffers[buffer].dtype;
  const int lanes = indices.empty() ? 1 : in.dtype(indices.back()).lanes();
  const auto make = [buffer](const Parts& parts) {
    return ir::make<ir::BufferLoad>(parts.span, parts.trace.buffer_node(buffer), parts.operands);
  };
  return in.trace.add({.dtype = element.with_lanes(element.lanes() * lanes),
                       .span = in.span,
                       .make = make,
                       .operands = pin_ramp(in, std::move(indices)),
                       .buffer = buffer});
}

/// `mask` is -1 where every lane is written.
inline TracedStatement store_statement(const Compute& in, int buffer, std::vector<int> indices, int value,
                                       int mask = -1) {
  indices = pin_ramp(in, std::move(indices));
  const auto make = [buffer, rank = static_cast<int>(indices.size())](const Parts& parts) {
    const auto rest = parts.operands.begin() + rank;
    return ir::make<ir::BufferStore>(parts.span, parts.trace.buffer_node(buffer), *rest,
                                     std::vector(parts.operands.begin(), rest),
                                     rest + 1 != parts.operands.end() ? rest[1] : nullptr);
  };
  in.trace.mention_buffer(buffer);
  indices.push_back(value);
  if (mask >= 0) indices.push_back(mask);
  return {in.span, make, std::move(indices)};
}

inline int address_of(const Compute& in, int element) {
  return in.trace.add({.dtype = DataType::handle(),
                       .span = in.span,
                       .make = Compute::call_maker(ir::Intrinsic::address_of),
                       .operands = {in.pin(element)},
                       .pinned = true});
}

/// A call that runs once, here. It has a variable for its result, unless that is `void` or never used.
inline Handle effect(const Compute& in, ir::Intrinsic op, DataType result, std::vector<int> operands,
                     const std::shared_ptr<const ir::HostTwin>& twin = nullptr) {
  ir::Ptr<ir::Var> var;
  if (!result.is_void())
    var = ir::make<ir::Var>(in.span, result,
                            is_atomic(op)                                ? "old"
                            : row_of(op).signature == Signature::shuffle ? "other"
                                                                         : "result");
  const int index = var ? in.trace.add_variable(var) : -1;
  // The author's own PTX or CUDA counts as arithmetic if it has a result.
  if (row_of(op).effect == Effect::writes && (is_atomic(op) || !var)) ++in.trace.outward_effects;
  const auto make = [op, var, index, twin](const Parts& parts) -> ir::Stmt {
    const ir::Expr call = ir::make<ir::Call>(parts.span, var ? var->dtype : DataType{}, op, parts.operands, twin);
    if (var && parts.trace.values[index].used) return ir::make<ir::LetStmt>(parts.span, var, call);
    return ir::make<ir::Evaluate>(parts.span, call);
  };
  in.trace.transcript.mention(op);
  in.trace.add_write({in.span, make, std::move(operands)});
  return in.handle(index);
}

}  // namespace tirpp::detail
