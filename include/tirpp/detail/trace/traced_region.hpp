// The steps that the builder's functions share for regions, and for the headers of blocks.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/trace/access.hpp"

namespace tirpp::detail {

/// The block whose body is being traced, with no loop or branch between.
inline TracedBlock& current_block(const Compute& in, const char* what) {
  const int block = in.trace.scopes[in.trace.scope].block;
  if (block < 0) in.refuse(what, " belongs to a block: write it directly inside the body of a tp::block");
  return in.trace.blocks[block];
}

/// Its start and its stop.
inline std::pair<int, int> traced_side(const Compute& in, const build::Side& side) {
  const int start = in.index(side.start);
  const int stop =
      side.is_point ? in.binary(ir::Kind::Add, start, in.constant(1, in.dtype(start))) : in.index(side.stop);
  const auto first = in.trace.values[start].constant;
  const auto last = in.trace.values[stop].constant;
  if (first && last && last->integer() < first->integer())
    in.refuse("the slice from ", to_string(*first), " to ", to_string(*last), " runs backwards");
  return {start, stop};
}

inline Handle add_region(const Compute& in, TracedRegion region) {
  region.scope = in.trace.scope;
  in.trace.mention_buffer(region.buffer);
  for (const auto& [start, stop] : region.sides) in.trace.mention_values({start, stop});
  region.entry = in.trace.transcript.record(in.span);
  in.trace.regions.push_back(std::move(region));
  return in.handle(static_cast<int>(in.trace.regions.size()) - 1);
}

inline TracedRegion region_at(const Compute& in, const Handle& handle) {
  check_origin(in.trace, handle, "region", in.span);
  const TracedRegion& region = in.trace.regions[handle.index];
  if (!in.trace.scopes[region.scope].open)
    in.refuse("this region was made at ", handle.span, ", in a traced scope that has ended");
  in.trace.transcript.mention(region.entry);
  return region;
}

/// Checks that a region can stand in the header of the current block, where it is evaluated before the body.
inline int header_region(const Compute& in, const Handle& handle) {
  Trace& trace = in.trace;
  std::vector<int> pending;
  for (const auto& [start, stop] : region_at(in, handle).sides) pending.insert(pending.end(), {start, stop});
  for (int visited = 0; !pending.empty(); ++visited) {
    TracedValue& value = trace.values[pending.back()];
    pending.pop_back();
    if (visited > Trace::max_uniform_size)
      in.refuse("this region's bounds are too large: bind their parts with tp::let before the block");
    const bool inside = value.place.scope == trace.scope;
    if (value.buffer >= 0 && (!inside || value.place.last_write != trace.scopes[trace.scope].owner.last_write)) {
      in.refuse(
          "this region's bounds read memory that may change before its block starts: bind them with tp::let before the "
          "block");
    }
    if (value.is_variable) value.used = true;
    if (inside && value.definition >= 0) pending.push_back(value.definition);
    pending.insert(pending.end(), value.operands.begin(), value.operands.end());
  }
  return handle.index;
}

/// A value as a tree that needs none of the bindings of `scope`.
inline ir::Expr header_tree(Trace& trace, int index, int scope) {
  const TracedValue& value = trace.values[index];
  if (value.definition >= 0 && value.place.scope == scope) return header_tree(trace, value.definition, scope);
  Parts parts{trace, value.span, value.dtype, {}};
  for (const int operand : value.operands) parts.operands.push_back(header_tree(trace, operand, scope));
  return value.make(parts);
}

inline ir::BufferRegion region_node(Trace& trace, int index, int scope) {
  ir::BufferRegion node{trace.buffer_node(trace.regions[index].buffer), {}};
  for (const auto& [start, stop] : trace.regions[index].sides) {
    node.region.push_back(range_between(header_tree(trace, start, scope), header_tree(trace, stop, scope)));
  }
  return node;
}

}  // namespace tirpp::detail
