// The tensor maps that a launch needs, and the rules that their arguments must meet.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// A tensor's start and its strides are multiples of this many bytes. The launch checks them with all other alignments.
inline constexpr int tensor_map_alignment = 16;
inline constexpr std::int64_t max_tensor_map_extent = std::int64_t{1} << 31;
inline constexpr std::int64_t max_tensor_map_stride = (std::int64_t{1} << 40) - 1;

inline TensorMap tensor_map_of(const ir::Call& copy, std::size_t param) {
  return {param, addressed(copy.args[1])->buffer, box_of(copy), swizzle_of(copy)};
}

/// A store stops at a row's end only if that is the end of a 16-byte chunk. Otherwise it writes the rest of the chunk.
inline ir::Ptr<ir::AssertStmt> whole_chunks_check(const ir::BufferNode& buffer, Span span) {
  const ir::Expr rest = index_op(ir::Kind::Mod, buffer.shape.back(), tensor_map_alignment / buffer.dtype.bytes());
  return ir::make<ir::AssertStmt>(
      span, index_op(ir::Kind::EQ, rest, 0),
      concat("tma_store needs each row of '", buffer.name, "' to be a multiple of 16 bytes"));
}

/// What decides whether the box of `copy` starts at a multiple of 16 bytes in its row, which TMA needs: its column,
/// without the terms that are such multiples.
inline ir::Expr column_residue(const ir::Call& copy, const Facts& facts) {
  const ir::BufferLoad& corner = *addressed(copy.args[1]);
  const auto unit = static_cast<std::uint64_t>(tensor_map_alignment / corner.dtype.bytes());
  Linear column = Linear::of(corner.indices.back());
  ranges::erase_if(column.terms, [&](const auto& term) {
    return facts.about(term.first).multiple * static_cast<std::uint64_t>(term.second) % unit == 0;
  });
  constexpr DataType wide = dtype_of<std::int64_t>;
  return index_op(ir::Kind::FloorMod, column.to_expr(wide), make_integer(wide, static_cast<std::int64_t>(unit), {}));
}

}  // namespace tirpp::detail
