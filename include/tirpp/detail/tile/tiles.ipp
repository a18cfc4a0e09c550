// Making tiles, and finding their elements.
#pragma once

#include <limits>
#include <vector>

#include "tirpp/lang.hpp"
#include "tirpp/tile/tiles.hpp"

namespace tirpp::tile {

TIRPP_INLINE Group cta(int threads, Span span) {
  const detail::AtCaller caller(span);
  caller.require(threads > 0 && threads % warp.threads == 0, "a group has whole warps, not ", threads, " threads");
  warp_id(threads / warp.threads, span);
  return {threads, true};
}

TIRPP_INLINE void sync(Group group, Span span) {
  const detail::AtCaller caller(span);
  if (target(span).has(Feature::tma)) fence_proxy_async();
  detail::barrier(group);
}

namespace detail {

TIRPP_INLINE Expr<int> thread_in(Group group) { return thread_id() % group.threads; }

TIRPP_INLINE void barrier(Group group) {
  if (group.is_cta) return cta_sync();
  group == warp ? warp_sync() : barrier_sync(1 + thread_id() / group.threads, group.threads);
}

TIRPP_INLINE void check_global(const AnyBuffer& buffer, bool aligned, bool ragged, Span span) {
  const AtCaller caller(span);
  const int last = static_cast<int>(buffer.rank(span)) - 1;
  const int chunk = 16 / buffer.dtype().bytes();
  // A tile may reach past the end, and its indices must still be ints.
  constexpr int longest = std::numeric_limits<int>::max() - (1 << 16);
  assert_(buffer.extent(last - 1) <= longest && buffer.extent(last) <= longest, "a matrix of tiles is too large");
  if (!aligned) return;
  Expr<bool> whole = ragged ? Expr<bool>(true) : buffer.extent(last) % chunk == 0;
  for (int d = 0; d < last; ++d) whole = whole && buffer.stride(d) % chunk == 0;
  assert_(whole, "the rows of an aligned tile::Global are whole, aligned chunks of 16 bytes");
}

TIRPP_INLINE Window Window::moved(const Expr<int>& rows, const Expr<int>& columns) const {
  Window other = *this;
  other.corner.end()[-2] = corner.end()[-2] + rows;
  other.corner.back() = corner.back() + columns;
  return other;
}

/// As an unsigned, a negative index is too large.
TIRPP_INLINE Expr<bool> Window::has(const Expr<int>& row, const Expr<int>& column) const {
  const Window place = moved(row, column);
  const auto is_inside = [&](std::size_t d) {
    return cast<unsigned>(place.corner[d]) < cast<unsigned>(buffer.extent(static_cast<int>(d)));
  };
  Expr<bool> inside = is_inside(0);
  for (std::size_t d = 1; d < corner.size(); ++d) inside = inside && is_inside(d);
  return inside;
}

TIRPP_INLINE Ref<Any> Window::at(const Expr<int>& row, const Expr<int>& column, int lanes) const {
  const Window place = moved(row, column);
  std::vector<Expr<Any>> indices(place.corner.begin(), place.corner.end());
  if (lanes > 1) indices.back() = ramp(place.corner.back(), 1, lanes);
  return buffer.at(indices);
}

TIRPP_INLINE SharedTile SharedTile::allocate(DataType dtype, int stages, int rows, int columns, std::string_view name,
                                             Span span) {
  const AtCaller caller(span);
  caller.require(stages >= 1, '\'', name, "' needs at least one stage, not ", stages);
  caller.require(rows > 0 && rows % 16 == 0 && columns > 0 && columns % 16 == 0, "the sides of '", name,
                 "' must be multiples of 16, not ", rows, " by ", columns);
  const Layout layout = Layout::swizzled(rows, columns, dtype, span);
  const std::int64_t bytes = std::int64_t{rows} * columns * dtype.bytes();
  caller.require(stages <= target(span).max_shared_bytes() / bytes, '\'', name, "' needs ", stages, " times ", bytes,
                 " bytes of shared memory, but ", target().name(), " has ", target().max_shared_bytes());
  // With a dimension for the panels, a row or a column past the end is out of bounds.
  const int panel = layout.swizzle() / dtype.bytes();
  return {alloc_shared(dtype, {stages, columns / panel, rows * panel}, name, {.alignment = 128}),
          layout,
          stages,
          0,
          0,
          0,
          rows,
          columns};
}

TIRPP_INLINE SharedTile SharedTile::at_stage(const Expr<int>& index) const {
  return {buffer, layout, 1, stage + index, top, left, height, width, is_transposed};
}

TIRPP_INLINE SharedTile SharedTile::transposed() const {
  return {buffer, layout, stages, stage, top, left, height, width, !is_transposed};
}

TIRPP_INLINE SharedTile SharedTile::part(const Expr<int>& down, const Expr<int>& across, int rows, int columns,
                                         Span span) const {
  const AtCaller caller(span);
  caller.require(rows > 0 && rows % 16 == 0 && this->rows() % rows == 0 && columns > 0 && columns % 16 == 0 &&
                     this->columns() % columns == 0,
                 "a tile of ", this->rows(), " by ", this->columns(), " has no parts of ", rows, " by ", columns,
                 ": their sides are multiples of 16 that divide its own");
  if (is_transposed) return transposed().part(across, down, columns, rows).transposed();
  return {buffer, layout, stages, stage, top + down * rows, left + across * columns, rows, columns};
}

inline Ref<Any> element_in(const SharedTile& tile, const Layout& layout, const Expr<int>& row, const Expr<int>& column,
                           int lanes, Span span) {
  const AtCaller caller(span);
  caller.require(tile.stages == 1, "this tile has ", tile.stages, " stages: choose one with [stage]");
  const Expr<int> across = tile.left + (tile.is_transposed ? row : column);
  const Expr<int> panel = floordiv(across, tile.panel());
  const Expr<int> offset = layout(tile.top + (tile.is_transposed ? column : row), floormod(across, tile.panel()));
  return lanes == 1 ? tile.buffer(tile.stage, panel, offset) : tile.buffer(tile.stage, panel, ramp(offset, 1, lanes));
}

TIRPP_INLINE Ref<Any> SharedTile::at(const Expr<int>& row, const Expr<int>& column, int lanes, Span span) const {
  return element_in(*this, layout, row, column, lanes, span);
}

TIRPP_INLINE Ref<Any> SharedTile::start(const Expr<int>& row, const Expr<int>& column) const {
  return element_in(*this, layout.without_swizzle(), row, column, 1, {});
}

TIRPP_INLINE RegisterTile RegisterTile::allocate(DataType dtype, Group group, int rows, int columns,
                                                 std::string_view name, Span span) {
  const AtCaller caller(span);
  caller.require(group.threads > 0 && group.threads % warp.threads == 0, "a group has whole warps, not ", group.threads,
                 " threads");
  const int band = group.threads / 2;
  caller.require(rows > 0 && rows % band == 0, "the rows of '", name, "' must be a multiple of ", band, " for ",
                 group.threads, " threads, not ", rows);
  caller.require(columns >= 0 && columns % 16 == 0, "the columns of '", name, "' must be a positive multiple of 16");
  const std::int64_t words = std::int64_t{rows} / band * (columns == 0 ? 2 : columns / 8 * dtype.bytes());
  const int budget = group.max_registers();
  caller.require(words < budget, '\'', name, "' needs ", words, " registers in each of ", group.threads,
                 " threads, but each has at most ", budget, " for everything");
  return {alloc_local(dtype.bits() == 16 ? dtype_of<unsigned> : dtype, {static_cast<int>(words)}, name), dtype, group,
          rows, columns};
}

TIRPP_INLINE Fragment RegisterTile::fragment() const {
  const Mma atom = Mma::of_warp(dtype_of<f16>);
  const int warps = group.threads / warp.threads;
  const int across = std::max(columns / atom.n, 1);
  return {atom.c.row.extended({{warps, atom.m}}, {{across, 0}, {bands(), warps * atom.m}}),
          atom.c.column.extended({{warps, 0}}, {{across, atom.n}, {bands(), 0}})};
}

TIRPP_INLINE Expr<int> RegisterTile::top_of(const Expr<int>& band) const {
  return band * (group.threads / 2) + thread_in(group) / warp.threads * 16;
}

}  // namespace detail
}  // namespace tirpp::tile
