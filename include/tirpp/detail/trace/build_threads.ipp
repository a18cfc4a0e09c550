// The builder's threads: launches, their indices, and what threads do together.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/trace/access.hpp"
#include "tirpp/detail/trace/launch_shape.hpp"

namespace tirpp::detail {

/// A leaf that belongs to the whole launch, wherever it was asked for.
inline Handle launch_value(const Compute& in, int index) {
  in.trace.values[index].place.scope = in.trace.launch().scope;
  return in.handle(index);
}

/// An extent of the grid, which is level 0, or of the CTA.
inline int axis_extent(const Compute& in, const Argument& extent, std::size_t level, const char* name) {
  const int index = in.axis_number(extent, in.is_wide(extent));
  const TracedValue& value = in.trace.values[index];
  if (!value.uniform) in.refuse("an extent of ", name, " may depend only on the kernel's parameters and on sm_count()");
  const std::int64_t size = value.constant.value_or(1).integer();
  if (size < static_cast<std::int64_t>(level)) in.refuse("an extent of ", name, " cannot be ", size);
  in.trace.mention_value(index);
  return index;
}

inline Handle axis_index(const Compute& in, std::size_t position, DataType dtype, const char* name) {
  const auto& var = LaunchShape::axis(in.trace.launch(), position, dtype, in.span);
  if (var->dtype != dtype)
    in.refuse("this ", name, " disagrees with the one at ", var->span, " about the type of an extent");
  in.trace.transcript.mention(position);
  const int index = in.trace.add_variable(var);
  in.trace.values[index].least = 0;
  return launch_value(in, index);
}

inline void add_ordering(const Compute& in, ir::Intrinsic op, MemoryOrder order, MemoryScope scope,
                         std::vector<int>& operands) {
  if (!allows_order(op, order))
    in.refuse(row_of(op).name, " cannot have the order ", order_names.at(static_cast<std::size_t>(order)));
  operands.push_back(in.constant(static_cast<int>(order)));
  operands.push_back(in.constant(static_cast<int>(scope)));
}

inline int lane_mask(const Compute& in, const Argument& mask) { return in.cast(in.index(mask), dtype_of<unsigned>); }

namespace build {

TIRPP_INLINE void device_entry(Callback<void()> body, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  in.check_at_top("device_entry");
  const int launch = static_cast<int>(trace.launches.size());
  const auto make = [launch](const Parts& parts) {
    return ir::make<ir::AttrStmt>(parts.span, ir::AttrKey::device_entry, ir::constant(true, parts.span),
                                  LaunchShape(parts.trace, launch).wrap(parts.bodies[0], parts.span));
  };
  trace.adopt(trace.within(TracedScope::Kind::launch, {span, make}, [&] {
    trace.launches.push_back({trace.scope});
    trace.scopes[trace.scope].launch = launch;
    body();
  }));
}

TIRPP_INLINE std::vector<Handle> declare_axes(ThreadIndex level, Items<Argument> extents, Span span) {
  const Compute in(span);
  const std::size_t row = level == ThreadIndex::cta ? 0 : 1;
  const char* name = row == 0 ? "cta_id" : "thread_id";
  TracedLaunch::Declaration declaration{{}, span};
  std::int64_t threads = 1;
  for (const Argument& extent : extents) {
    declaration.extents.push_back(axis_extent(in, extent, row, name));
    TracedValue& value = in.trace.values[declaration.extents.back()];
    value.shapes = in.trace.scopes[in.trace.scope].launch;
    const std::int64_t size = value.constant.value_or(1).integer();
    if (row == 1) threads = size > max_cta_threads ? size : threads * size;
    if (threads > max_cta_threads)
      in.refuse("a CTA has at most ", max_cta_threads, " threads, and this asks for ", threads);
  }
  std::vector<Handle> indices;
  for (const int extent : declaration.extents)
    indices.push_back(axis_index(in, row * 3 + indices.size(), in.dtype(extent), name));
  in.trace.launch().shapes[row].push_back(std::move(declaration));
  return indices;
}

TIRPP_INLINE Handle env_thread(std::string_view tag, Span span) {
  const Compute in(span);
  const std::size_t position = check_thread_tag(in, tag);
  const Handle index = axis_index(in, position, dtype_of<int>, "env_thread");
  in.trace.values[index.index].thread_axis = static_cast<int>(position);
  in.trace.needs_verifying = true;
  return index;
}

TIRPP_INLINE Handle launch_thread(const ThreadAxis& axis, const Argument& extent, Callback<void(const Handle&)> body,
                                  Span span) {
  const Compute in(span);
  const bool by_variable = axis.variable.trace != 0;
  const int given =
      by_variable ? in.trace.values[axis.variable.index].thread_axis : static_cast<int>(check_thread_tag(in, axis.tag));
  if (given < 0) in.refuse("launch_thread takes a tag, or the very value that tp::env_thread gave");
  const auto position = static_cast<std::size_t>(given);
  const int size = axis_extent(in, extent, position / 3, "launch_thread");
  in.trace.transcript.mention(position);
  if (!body) {
    in.trace.values[size].shapes = in.trace.scopes[in.trace.scope].launch;
    in.trace.launch().tagged[position].push_back({{size}, span});
    return axis_index(in, position, in.dtype(size), "launch_thread");
  }
  const auto var = by_variable ? ir::Ptr(in.trace.expand(axis.variable.index).as<ir::Var>())
                               : ir::make<ir::Var>(span, in.dtype(size), std::string(axis_names[position]));
  const auto make = [var, position, size](const Parts& parts) {
    return thread_scope(var, thread_tags[position], parts.trace.expand(size), parts.bodies[0], parts.span);
  };
  in.trace.adopt(
      in.trace.within(TracedScope::Kind::threads, {span, make}, [&] { body(in.handle(in.trace.add_variable(var))); }));
  return {};
}

TIRPP_INLINE void declare_count(ThreadIndex unit, int count, Span span) {
  const Compute in(span);
  if (unit == ThreadIndex::lane) {
    if (count != warp_size) in.refuse("a warp has ", warp_size, " lanes, not ", count);
    in.trace.launch().names_lanes = true;
    return;
  }
  const int size = unit == ThreadIndex::warp ? warp_size : warpgroup_size;
  if (count < 1 || count > max_cta_threads / size) {
    in.refuse("a CTA has from 1 to ", max_cta_threads / size, unit == ThreadIndex::warp ? " warps" : " warpgroups",
              ", not ", count);
  }
  in.trace.transcript.mention(count * size);
  in.trace.launch().thread_counts.emplace_back(count * size, span);
}

TIRPP_INLINE Handle thread_index(ThreadIndex index, Span span) {
  const Compute in(span);
  const auto make = [index, position = in.trace.scopes[in.trace.scope].launch](const Parts& parts) {
    return LaunchShape(parts.trace, position).index(index, parts.span);
  };
  TracedLaunch& launch = in.trace.launch();
  if (!launch.first_read) launch.first_read = span;
  Transcript& transcript = in.trace.transcript;
  transcript.mention(index);
  if (index != ThreadIndex::cta_size)
    return launch_value(in, in.trace.add({.dtype = dtype_of<int>, .span = span, .make = make, .least = 0}));
  // Once the CTA is declared, its size can shape a grid or shared memory. Before, it could come to depend on itself.
  const Bits count =
      transcript.recall(span, [&] { return launch.thread_counts.empty() ? 0 : launch.thread_counts[0].first; });
  if (count > 0) return launch_value(in, in.constant(static_cast<int>(count)));
  const bool uniform = transcript.recall(span, [&] { return !launch.shapes[1].empty(); }) != 0;
  return launch_value(
      in, in.trace.add({.dtype = dtype_of<int>, .span = span, .make = make, .uniform = uniform, .least = 1}));
}

TIRPP_INLINE Handle query(ir::Intrinsic op, Span span) {
  const Compute in(span);
  in.trace.transcript.mention(op);
  return in.handle(in.trace.add(
      {.dtype = dtype_of<int>, .span = span, .make = Compute::call_maker(op), .uniform = true, .least = 1}));
}

TIRPP_INLINE void min_ctas_per_sm(int count, Span span) {
  const Compute in(span);
  int& known = in.trace.launch().min_ctas;
  if (count < 1 || count > 32) in.refuse("min_ctas_per_sm takes from 1 to 32, not ", count);
  if (known != 0 && known != count)
    in.refuse("min_ctas_per_sm(", count, ") disagrees with the earlier min_ctas_per_sm(", known, ')');
  in.trace.transcript.mention(count);
  known = count;
}

TIRPP_INLINE void declare_cluster(int size, Span span) {
  const Compute in(span);
  auto& known = in.trace.launch().cluster;
  if (size < 1 || size > max_cluster_ctas) in.refuse("a cluster has from 1 to ", max_cluster_ctas, " CTAs, not ", size);
  in.trace.transcript.mention(size);
  if (!known) known.emplace(size, in.trace.blamed(span));
  if (known->first != size)
    in.refuse("this cluster of ", size, " CTAs disagrees with the one of ", known->first, " at ", known->second);
}

TIRPP_INLINE Handle instruction(ir::Intrinsic op, DataType result, Items<Argument> operands, Span span) {
  const Compute in(span);
  std::vector<int> given;
  for (const Argument& operand : operands) {
    const OperandSpec& spec = operand_spec(op, given.size());
    given.push_back(spec.kind == OperandKind::member_mask ? lane_mask(in, operand)
                    : spec.dtype == dtype_of<bool>        ? in.condition(operand)
                    : spec.dtype == dtype_of<int>         ? in.widen(operand, spec.dtype)
                                                          : in.value(operand));
  }
  in.trace.needs_verifying = true;
  if (row_of(op).effect != Effect::none) return effect(in, op, result, std::move(given));
  const int value = in.call(op, result, std::move(given));
  // The host computes no instruction, so it cannot size a launch.
  in.trace.values[value].uniform = false;
  return in.handle(value);
}

TIRPP_INLINE void cta_sync(Span span) { effect(Compute(span), ir::Intrinsic::cta_sync, {}, {}); }

TIRPP_INLINE void warp_sync(const Argument& mask, Span span) {
  const Compute in(span);
  effect(in, ir::Intrinsic::warp_sync, {}, {lane_mask(in, mask)});
}

TIRPP_INLINE void fence(MemoryOrder order, MemoryScope scope, Span span) {
  const Compute in(span);
  std::vector<int> operands;
  add_ordering(in, ir::Intrinsic::fence, order, scope, operands);
  effect(in, ir::Intrinsic::fence, {}, std::move(operands));
}

TIRPP_INLINE Handle shuffle(ir::Intrinsic op, const Argument& value, const Argument& lane, const Argument& mask,
                            int width, Span span) {
  const Compute in(span);
  if (!is_shuffle_width(width)) in.refuse("a shuffle's width must be 1, 2, 4, 8, 16 or 32, not ", width);
  const int sent = in.value(value);
  return effect(in, op, in.dtype(sent),
                {lane_mask(in, mask), sent, in.cast(in.index(lane), dtype_of<int>), in.constant(width)});
}

TIRPP_INLINE Handle ballot(const Argument& condition, const Argument& mask, Span span) {
  const Compute in(span);
  return effect(in, ir::Intrinsic::ballot, dtype_of<unsigned>, {lane_mask(in, mask), in.condition(condition)});
}

TIRPP_INLINE Handle atomic(ir::Intrinsic op, const Handle& element, std::initializer_list<Argument> values,
                           MemoryOrder order, MemoryScope scope, Span span) {
  const Compute in(span);
  in.check_value(element);
  const DataType dtype = in.dtype(element.index);
  const TracedBuffer& buffer = in.trace.buffers[in.trace.values[element.index].buffer];
  if (!has_atomic(op, dtype)) in.refuse("the GPU has no ", row_of(op).name, " for ", dtype.name());
  if (buffer.storage_scope == ir::StorageScope::local)
    in.refuse('\'', buffer.name, "' is local to one thread, and has no atomics; assign to it");
  if (op != ir::Intrinsic::atomic_load) check_writable(in, in.trace.values[element.index].buffer);
  std::vector operands{address_of(in, element.index)};
  for (const Argument& value : values) operands.push_back(in.widen(value, dtype));
  add_ordering(in, op, order, scope, operands);
  return effect(in, op, op == ir::Intrinsic::atomic_store ? DataType{} : dtype, std::move(operands));
}

}  // namespace build
}  // namespace tirpp::detail
