// Where a buffer's elements lie, and how an access reaches them.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// The size of a compact buffer, or 2^40 if it is larger than that. Throws `LaunchError` on a negative extent.
inline std::int64_t allocation_bytes(const ir::BufferNode& buffer, const Environment& environment) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  std::int64_t bytes = buffer.dtype.bytes();
  for (const ir::Expr& extent : buffer.shape) {
    const std::int64_t size = evaluate(extent, environment).integer();
    if (size < 0)
      throw LaunchError(buffer.span, concat("with these arguments, '", buffer.name, "' has the extent ", size));
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > huge) bytes = huge;
  }
  return bytes;
}

/// The ramp of an access that moves neighbouring elements at once, or null.
inline const ir::Ramp* contiguous_ramp(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
  const ir::Ramp* ramp = indices.empty() ? nullptr : indices.back().as<ir::Ramp>();
  const bool dense = buffer.strides.empty() || is_integer(buffer.strides.back(), 1);
  return ramp != nullptr && is_integer(ramp->stride, 1) && dense ? ramp : nullptr;
}

/// The type that one access moves, whose size its address must be aligned to. Local memory is moved by elements.
inline DataType moved_type(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
  const ir::Ramp* ramp = buffer.scope() == ir::StorageScope::local ? nullptr : contiguous_ramp(buffer, indices);
  return ramp != nullptr ? buffer.dtype.with_lanes(buffer.dtype.lanes() * ramp->lanes) : buffer.dtype;
}

/// That the memory at `data` starts at a multiple of `bytes`.
inline ir::Expr is_aligned(const ir::Ptr<ir::Var>& data, int bytes) {
  const ir::Expr address =
      ir::make<ir::Call>(data->span, dtype_of<std::uint64_t>, ir::Intrinsic::reinterpret, std::vector<ir::Expr>{data});
  return index_op(ir::Kind::EQ, index_op(ir::Kind::Mod, address, bytes), 0);
}

/// The data pointer whose address `node` is, or null.
inline const ir::Var* pointer_in(const ir::Node& node) {
  const auto* call = node.as<ir::Call>();
  const bool is_address = call != nullptr && call->op == ir::Intrinsic::reinterpret && call->args[0]->dtype.is_handle();
  return is_address ? call->args[0].as<ir::Var>() : nullptr;
}

/// Whether every offset of an element of `buffer`, and every partial sum of one, fits an `int`.
inline bool has_small_offsets(const ir::BufferNode& buffer) {
  if (buffer.scope() != ir::StorageScope::global) return true;
  if (buffer.elem_offset || !buffer.strides.empty()) return false;
  const auto constant = [](const ir::Expr& extent) {
    return extent->is<ir::IntImm>() && extent.as<ir::IntImm>()->value >= 0;
  };
  return ranges::all_of(buffer.shape, constant) &&
         allocation_bytes(buffer, {}) / buffer.dtype.bytes() <= std::numeric_limits<int>::max();
}

/// A buffer's strides, which for a compact one are products of its extents.
inline std::vector<ir::Expr> strides_of(const ir::BufferNode& buffer) {
  if (!buffer.strides.empty()) return buffer.strides;
  std::vector<ir::Expr> strides(buffer.shape.size());
  ir::Expr product = make_integer(has_small_offsets(buffer) ? dtype_of<int> : dtype_of<std::int64_t>, 1, buffer.span);
  for (std::size_t d = strides.size(); d-- > 0;) {
    strides[d] = product;
    product = index_op(ir::Kind::Mul, product, cast_to(product->dtype, buffer.shape[d]));
  }
  return strides;
}

/// The offset of an element from its buffer's data pointer, in elements. It is a vector if the last index is.
inline ir::Expr flat_offset(const ir::BufferNode& buffer, const std::vector<ir::Expr>& indices) {
  using enum ir::Kind;
  if (indices.size() == 1 && buffer.strides.empty() && !buffer.elem_offset) return indices[0];
  const DataType dtype = has_small_offsets(buffer) ? dtype_of<int> : dtype_of<std::int64_t>;
  ir::Expr offset = make_integer(dtype, 0, buffer.span);
  for (std::size_t d = 0; d < indices.size(); ++d) {
    const ir::Expr index = cast_to(dtype, indices[d]);
    offset = buffer.strides.empty() ? index_op(Add, index_op(Mul, offset, cast_to(dtype, buffer.shape[d])), index)
                                    : index_op(Add, offset, index_op(Mul, index, cast_to(dtype, buffer.strides[d])));
  }
  return buffer.elem_offset ? index_op(Add, cast_to(dtype, buffer.elem_offset), offset) : offset;
}

}  // namespace tirpp::detail
