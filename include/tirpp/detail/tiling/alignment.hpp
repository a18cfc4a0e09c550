// How many elements a load or a store can move at once, and what that asks of the arguments.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

/// The condition under which each run of `width` elements along `op.unit_axis` is aligned. Null if none is known.
inline Expr aligned_if(const Plan& plan, const Op& op, int width) {
  const ir::BufferLoad& place = *op.memory();
  const ir::Buffer& buffer = place.buffer;
  const std::optional<Subscript> column = subscript_of(op, place.indices.back());
  std::vector<Expr> multiples{column.value_or(Subscript{}).offset};
  if (buffer->elem_offset) multiples.push_back(buffer->elem_offset);
  if (buffer->strides.empty() && buffer->shape.size() > 1) multiples.push_back(buffer->shape.back());
  for (std::size_t d = 0; d + 1 < buffer->strides.size(); ++d) multiples.push_back(buffer->strides[d]);
  Expr all = plan.is_parameter(buffer) ? is_aligned(buffer->data, width * buffer->dtype.bytes()) : nullptr;
  for (const Expr& each : multiples) {
    const Expr condition = plan.scalars.multiple_if(each, width);
    if (!condition) return nullptr;
    all = conjunction(all, condition);
  }
  return all ? all : truth(true);
}

/// The remainders that a condition says are zero, but for those of addresses.
inline void add_remainders(const Expr& condition, std::vector<const ir::Mod*>& found, std::vector<Expr>& kept) {
  ir::visit(kept.emplace_back(condition), [&](const ir::EQ& test, ir::Visitor&) {
    const auto* rest = test.a.as<ir::Mod>();
    if (rest != nullptr && pointer_in(*rest->a) == nullptr) found.push_back(rest);
  });
}

/// Sets the members of a load or a store that say how it can move, where `allows` tells which conditions it may ask.
inline void find_width(const Plan& plan, Op& op, Callback<bool(const Expr&)> allows) {
  const ir::BufferLoad* place = op.memory();
  if (place == nullptr || place->indices.empty() || (op.kind == Op::Kind::map && !op.defines)) return;
  const ir::BufferNode& buffer = *place->buffer;
  const std::optional<Subscript> column = subscript_of(op, place->indices.back());
  if (!column || column->axis < 0 || column->divisor != 1 || reads_memory(column->offset)) return;
  if (!buffer.strides.empty() && !is_integer(buffer.strides.back(), 1)) return;
  for (std::size_t d = 0; d + 1 < place->indices.size(); ++d) {
    if ((op.axes_of(place->indices[d]) & only(column->axis)) != 0) return;
  }
  op.unit_axis = column->axis;
  if (!plan.may_assume || op.atomic || is_private(place->buffer) || buffer.buffer_type != ir::BufferType::standard ||
      buffer.dtype.is_bool())
    return;
  const Axis& axis = op.axes[op.unit_axis];
  const auto may_ask = [&](const Expr& condition) { return condition && allows(condition); };
  op.width = 16 / buffer.dtype.bytes();
  while (op.width > 1 && (axis.capacity % op.width != 0 || !may_ask(aligned_if(plan, op, op.width)))) op.width /= 2;
  // A vector of any length keeps its fast variant, in which only the last tile moves by elements.
  const Expr whole = plan.scalars.multiple_if(axis.extent, op.width);
  op.edge_in_vectors = is_integer(whole, 1) || (buffer.shape.size() > 1 && may_ask(whole));
}

/// A small access asks of the sizes only what the large ones do, since it is not worth the whole launch's fast variant.
inline void find_widths(Plan& plan) {
  const auto bytes_of = [](const Op& op) {
    return op.memory() != nullptr ? op.size() * op.memory()->dtype.bytes() : 0;
  };
  std::int64_t largest = 0;
  each_op(plan.root, [&](const Op& op) { largest = std::max(largest, bytes_of(op)); });
  std::vector<Expr> kept;
  std::vector<const ir::Mod*> asked;
  each_op(plan.root, [&](Op& op) {
    if (bytes_of(op) * 16 <= largest) return;
    find_width(plan, op, [](const Expr&) { return true; });
    if (op.width > 1) add_remainders(aligned_if(plan, op, op.width), asked, kept);
  });
  const auto is_free = [&](const Expr& condition) {
    std::vector<const ir::Mod*> own;
    add_remainders(condition, own, kept);
    return ranges::all_of(own, [&](const ir::Mod* wanted) {
      return ranges::any_of(asked, [&](const ir::Mod* known) {
        return structural_equal(known->a, wanted->a) &&
               constant_of(known->b).value_or(1).bits % constant_of(wanted->b).value_or(2).bits == 0;
      });
    });
  };
  each_op(plan.root, [&](Op& op) {
    if (bytes_of(op) * 16 <= largest) find_width(plan, op, is_free);
  });
}

/// Notes that the code of `op` moves `width` elements at once, at the edge too if `at_edge`.
inline void assume_width(Plan& plan, const Op& op, int width, bool at_edge) {
  if (width == 1) return;
  plan.assume(aligned_if(plan, op, width));
  if (at_edge) plan.assume(plan.scalars.multiple_if(op.axes[op.unit_axis].extent, width));
}

}  // namespace tirpp::detail::tiling
