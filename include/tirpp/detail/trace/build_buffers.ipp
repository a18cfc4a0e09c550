// The builder's ways to make a buffer: allocations, views, matches and parameters.
#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/trace/traced_region.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail {

/// An extent, a stride or an offset, fixed from here on.
inline int buffer_size(const Compute& in, int index) {
  TracedValue& value = in.trace.values[index];
  if (value.is_leaf()) value.used = true;
  return value.uniform || value.is_leaf() ? index : in.let(index, {});
}

inline void check_options(const Compute& in, const build::BufferSpec& spec, const std::string& name) {
  const auto require = [&](bool holds, const auto&... rule) {
    if (!holds) in.refuse("the buffer '", name, "' ", rule...);
  };
  const std::size_t rank = spec.shape.size();
  const std::vector<int>& cuts = spec.axis_separators;
  require(spec.dtype.code() != TypeCode::handle && !spec.dtype.is_scalable_vector(), "cannot hold ", spec.dtype.name());
  require(spec.alignment == 0 || (spec.alignment > 0 && std::has_single_bit(static_cast<unsigned>(spec.alignment))),
          "has the alignment ", spec.alignment, ", which must be a power of two");
  require(spec.strides.empty() || spec.strides.size() == rank, "has ", rank, " dimensions, but ", spec.strides.size(),
          " strides");
  require(spec.offset_factor >= 0, "has a negative offset factor");
  require(cuts.empty() || (ranges::is_sorted(cuts) && cuts.front() >= 0 && std::cmp_less_equal(cuts.back(), rank)),
          "has the axis separators (", join(cuts), "), which must rise, from 0 to its rank");
}

/// `fix` makes each size one that the buffer can keep.
inline TracedBuffer describe_buffer(const Compute& in, const build::BufferSpec& spec, std::string_view unnamed,
                                    int (*fix)(const Compute&, int) = &buffer_size) {
  TracedBuffer buffer{std::string(spec.name.empty() ? unnamed : spec.name), spec.dtype, in.span};
  check_options(in, spec, buffer.name);
  for (const Argument& extent : spec.shape) {
    buffer.shape.push_back(fix(in, in.index(extent)));
    const auto& known = in.trace.values[buffer.shape.back()].constant;
    if (known && known->integer() < 0)
      in.refuse("an extent of '", buffer.name, "' is ", to_string(*known), ", which is negative");
  }
  for (const Argument& stride : spec.strides) buffer.strides.push_back(fix(in, in.index(stride)));
  if (spec.elem_offset) {
    const int offset = fix(in, in.index(*spec.elem_offset));
    const std::optional<Number> known = in.trace.values[offset].constant;
    if (known && spec.offset_factor > 0 && known->integer() % spec.offset_factor != 0) {
      in.refuse("the offset of '", buffer.name, "', ", to_string(*known), ", is not a multiple of its offset factor, ",
                spec.offset_factor);
    }
    if (!known || known->bits != 0) buffer.elem_offset = offset;
  }
  if (!spec.scope.empty()) buffer.storage_scope = spec.scope;
  buffer.read_only = spec.read_only;
  buffer.alignment = spec.alignment;
  buffer.offset_factor = spec.offset_factor;
  buffer.buffer_type = spec.buffer_type;
  buffer.axis_separators = spec.axis_separators;
  return buffer;
}

/// The view shows the memory of `source`, and so has its scope and no more rights.
inline TracedBuffer describe_view(const Compute& in, const build::BufferSpec& spec, int source,
                                  int (*fix)(const Compute&, int) = &buffer_size) {
  const TracedBuffer shown = in.trace.buffers[source];
  TracedBuffer buffer = describe_buffer(in, spec, shown.is_pointer ? shown.name : shown.name + "_view", fix);
  if (spec.dtype.is_bool() && !shown.dtype.is_bool() && !shown.dtype.is_void())
    in.refuse("a bool holds only 0 or 1, so only bools can be viewed as bools");
  if (spec.condition) in.refuse("'", buffer.name, "' allocates nothing, so it takes no condition");
  if (!spec.scope.empty() && spec.scope != shown.storage_scope) {
    in.refuse('\'', buffer.name, "' cannot be ", spec.scope, ": it shows the memory of '", shown.name, "', which is ",
              shown.storage_scope);
  }
  buffer.storage_scope = shown.storage_scope;
  buffer.read_only = buffer.read_only || shown.read_only;
  buffer.source = source;
  return buffer;
}

/// A size of a parameter. A variable that nothing defines takes its value from the argument.
inline int parameter_size(const Compute& in, int index) {
  TracedValue& value = in.trace.values[index];
  if (value.is_free) value.uniform = true;
  if (!value.uniform)
    in.refuse("a parameter's sizes may depend only on other parameters, and on variables that stand alone as a size");
  return index;
}

/// A size of a buffer that a block's header defines.
inline int header_size(const Compute& in, int index) {
  const TracedValue& value = in.trace.values[index];
  if (!value.uniform && !value.is_leaf())
    in.refuse("the sizes of a buffer that a block matches must be variables, or depend only on parameters");
  return buffer_size(in, index);
}

inline void check_match(const Compute& in, const TracedBuffer& buffer, const TracedRegion& region) {
  const TracedBuffer& source = in.trace.buffers[region.buffer];
  if (buffer.dtype != source.dtype || buffer.shape.size() > region.sides.size()) {
    in.refuse('\'', buffer.name, "' does not match its region: it must have the type of '", source.name, "', ",
              source.dtype.name(), ", and at most its ", region.sides.size(), " dimensions");
  }
}

/// Refuses a match whose extents surely differ from its region's. Any other is checked when the kernel runs.
inline void check_extents(const ir::MatchBuffer& match) {
  const ir::BufferNode& buffer = *match.buffer;
  const std::size_t dropped = match.source.region.size() - buffer.shape.size();
  for (std::size_t d = 0; d < match.source.region.size(); ++d) {
    const ir::Expr wanted = d < dropped ? ir::constant(1) : buffer.shape[d - dropped];
    const ir::Expr& found = match.source.region[d].extent;
    if (constant_difference(wanted, found).value_or(0) == 0) continue;
    throw BuildError(buffer.span,
                     concat('\'', buffer.name, "' does not match its region: dimension ", d, " of that has the extent ",
                            to_script(found), ", but must have ", to_script(wanted)));
  }
}

namespace build {

TIRPP_INLINE Handle allocate(const BufferSpec& spec, bool by_block, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  TracedBuffer buffer = describe_buffer(in, spec,
                                        spec.scope == ir::StorageScope::local    ? "registers"
                                        : spec.scope == ir::StorageScope::shared ? "smem"
                                                                                 : "buffer");
  if (spec.read_only)
    in.refuse("nothing could write the const buffer '", buffer.name,
              "'; for a table of constants, use tp::alloc_const");
  for (const int extent : buffer.shape) {
    const TracedValue& value = trace.values[extent];
    if (spec.scope == ir::StorageScope::local && !value.constant)
      in.refuse("the extents of the local array '", buffer.name, "' must be constants");
    if (!value.uniform) in.refuse("the extents of '", buffer.name, "' may depend only on the kernel's parameters");
  }
  const int block = trace.scopes[trace.scope].block;
  if (spec.condition) {
    const int holds = in.condition(*spec.condition);
    const int index = add_buffer(trace, std::move(buffer));
    trace.add({span,
               [index](const Parts& parts) {
                 return ir::make<ir::Allocate>(parts.span, parts.trace.buffer_node(index), parts.operands[0]);
               },
               {holds}});
    return in.handle(index);
  }
  if (!by_block || (block < 0 && trace.scope != 0))
    return in.handle(define_buffer<ir::Allocate>(in, std::move(buffer)));
  trace.needs_verifying = true;
  return in.handle((block >= 0 ? trace.blocks[block].allocations : trace.root_allocations)
                       .emplace_back(add_buffer(trace, std::move(buffer))));
}

TIRPP_INLINE Handle allocate_constant(const BufferSpec& spec, std::span<const std::byte> bytes, Span span) {
  const Compute in(span);
  TracedBuffer buffer = describe_buffer(in, spec, "table");
  Wide size = spec.dtype.bytes();
  for (const int extent : buffer.shape) {
    const std::optional<Number> known = in.trace.values[extent].constant;
    if (!known) in.refuse("the extents of the table '", buffer.name, "' must be constants");
    size = std::min(size * known->integer(), Wide{1} << 62);
  }
  if (size != static_cast<Wide>(bytes.size())) {
    in.refuse("the table '", buffer.name, "' has ", static_cast<std::int64_t>(size / spec.dtype.bytes()),
              " elements, but is given ", bytes.size() / spec.dtype.bytes(),
              bytes.size() % spec.dtype.bytes() != 0 ? " and a part of one" : "", ": give one value for each");
  }
  buffer.read_only = true;
  const int index = add_buffer(in.trace, std::move(buffer));
  std::vector<std::uint8_t> data(bytes.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) data[i] = static_cast<std::uint8_t>(bytes[i]);
  auto make = [index, data = std::move(data)](const Parts& parts) {
    return ir::make<ir::AllocateConst>(parts.span, parts.trace.buffer_node(index), data);
  };
  in.trace.add({span, std::move(make)}, Transcript::hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  return in.handle(index);
}

TIRPP_INLINE void realize(const BufferSpec& spec, Items<Side> bounds, Callback<void(const Handle&)> body, Span span) {
  const Compute in(span);
  TracedBuffer buffer = describe_buffer(in, spec, "buffer");
  check_rank(in, buffer, bounds.size());
  std::vector<int> operands;
  for (const Side& side : bounds) {
    const auto [start, stop] = traced_side(in, side);
    operands.insert(operands.end(), {start, stop});
  }
  if (spec.condition) operands.push_back(in.condition(*spec.condition));
  const auto make = [index = static_cast<int>(in.trace.buffers.size())](const Parts& parts) {
    const std::vector<ir::Expr>& given = parts.operands;
    std::vector<ir::Range> ranges;
    for (std::size_t i = 0; i + 1 < given.size(); i += 2) ranges.push_back(range_between(given[i], given[i + 1]));
    return ir::make<ir::BufferRealize>(parts.span, parts.trace.buffer_node(index), std::move(ranges), parts.bodies[0],
                                       given.size() % 2 != 0 ? given.back() : nullptr);
  };
  in.trace.adopt(in.trace.within(TracedScope::Kind::branch, {span, make, std::move(operands)},
                                 [&] { body(in.handle(add_buffer(in.trace, std::move(buffer)))); }));
}

TIRPP_INLINE Handle declare_view(const BufferSpec& spec, const Handle& source, Span span) {
  const Compute in(span);
  buffer_at(in, source);
  return in.handle(define_buffer<ir::DeclBuffer>(in, describe_view(in, spec, source.index)));
}

TIRPP_INLINE Handle match_parameter(const BufferSpec& spec, const Handle& pointer, Span span) {
  const Compute in(span);
  const TracedBuffer given = buffer_at(in, pointer);
  in.check_at_top("the match_buffer of a parameter");
  if (!given.is_pointer)
    in.refuse("match_buffer takes a pointer parameter or a region; for another view of '", given.name,
              "', use tp::decl_buffer");
  if (given.matched >= 0)
    in.refuse("the parameter '", given.name, "' is already matched; for another view of it, use tp::decl_buffer");
  if (!given.dtype.is_void() && given.dtype != spec.dtype)
    in.refuse("the parameter '", given.name, "' points at ", given.dtype.name(), ", not at ", spec.dtype.name());
  TracedBuffer buffer = describe_view(in, spec, pointer.index, &parameter_size);
  buffer.is_param = true;
  const int index = add_buffer(in.trace, std::move(buffer));
  in.trace.buffers[pointer.index].matched = index;
  in.trace.buffers[pointer.index].dtype = spec.dtype;
  return in.handle(index);
}

TIRPP_INLINE Handle match_region(const BufferSpec& spec, const Handle& handle, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  const TracedRegion region = region_at(in, handle);
  TracedBuffer buffer = describe_view(in, spec, region.buffer, &header_size);
  check_match(in, buffer, region);
  TracedBlock& block = current_block(in, "a match_buffer of a region");
  header_region(in, handle);
  // It has a data pointer of its own, which lowering joins to its source's.
  buffer.source = -1;
  const int index = add_buffer(trace, std::move(buffer));
  block.matches.emplace_back(index, handle.index);
  trace.final_checks.emplace_back([&trace, index, position = handle.index, scope = block.scope] {
    check_extents({trace.buffer_node(index), region_node(trace, position, scope)});
  });
  return in.handle(index);
}

TIRPP_INLINE Handle pointer_parameter(DataType element, bool read_only, std::string_view name,
                                      const ir::Keyword<ir::StorageScope>& scope, Span span) {
  const Compute in(span);
  in.check_at_top("a parameter");
  const int index =
      add_buffer(in.trace, {.name = name.empty() ? concat("arg", in.trace.params.size()) : std::string(name),
                            .dtype = element,
                            .span = span,
                            .storage_scope = scope,
                            .read_only = read_only,
                            .is_param = true,
                            .is_pointer = true});
  in.trace.params.push_back({true, index});
  return in.handle(index);
}

}  // namespace build
}  // namespace tirpp::detail
