// Tracing pieces and their loops.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/compile.hpp"
#include "tirpp/detail/trace/at_caller.hpp"
#include "tirpp/detail/trace/compute.hpp"
#include "tirpp/tile/pieces.hpp"

namespace tirpp::tile {
namespace detail {

using tirpp::detail::AtCaller;
using tirpp::detail::Compute;
namespace build = tirpp::detail::build;

inline constexpr int max_capacity = 1 << 18;

inline void check_capacity(const Compute& in, int capacity) {
  if (capacity < 1 || capacity > max_capacity)
    in.refuse("a side of a tile has a capacity from 1 to ", max_capacity, ", not ", capacity);
}

/// The value `index`, as a constant or a variable, which means the same wherever an operation names it.
inline int frozen(const Compute& in, int index, std::string_view name = {}) {
  return in.trace.values[index].is_leaf() ? index : in.let(index, name);
}

inline int frozen_int(const Compute& in, const Argument& value, std::string_view name) {
  return frozen(in, in.widen(value, dtype_of<int>), name);
}

TIRPP_INLINE Side::Side(int size, Span span) : capacity(size) {
  const Compute in(span);
  check_capacity(in, size);
  extent = in.handle(in.constant(size));
}

TIRPP_INLINE Cutting cutting(const Argument& start, const Argument& stop, std::optional<int> size, Span span) {
  const Compute in(span);
  if (size) check_capacity(in, *size);
  const int first = frozen_int(in, start, "first");
  return {in.handle(first), in.handle(frozen_int(in, stop, "stop")), size.value_or(0)};
}

TIRPP_INLINE std::optional<int> begin_cuts(Items<Cutting> cuts, Span span) {
  std::vector<build::LoopBounds> nest;
  for (const Cutting& cut : cuts) nest.push_back({{cut.start}, {cut.stop}, {.number = std::max(cut.size, 1)}});
  return build::begin_rounds(nest, span);
}

TIRPP_INLINE void open_cuts(Items<Cutting> cuts, bool is_grid, tirpp::detail::OpenLoops& scope,
                            std::pair<Handle, Handle>* pieces) {
  const Compute in(scope.span);
  build::LoopSpec spec;
  if (is_grid) {
    tirpp::detail::tiling::install();
    spec = {ir::ForKind::parallel, {}, {{ir::AttrKey::tile_grid, {.number = 1}}}};
  }
  for (const Cutting& cut : cuts) {
    pieces[scope.open].first =
        build::open_loop(spec, {cut.start}, {cut.stop}, {.number = std::max(cut.size, 1)}, in.span);
    ++scope.open;
  }
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const Cutting& cut = cuts[i];
    if (cut.size == 0) continue;
    const std::optional<tirpp::detail::Number> first = in.trace.values[cut.start.index].constant;
    const std::optional<tirpp::detail::Number> last = in.trace.values[cut.stop.index].constant;
    int extent = in.constant(cut.size);
    const bool is_even = first && last && (last->integer() - first->integer()) % cut.size == 0;
    if (cut.size > 1 && !is_even) {
      const int left = in.binary(ir::Kind::Sub, cut.stop.index, pieces[i].first.index);
      extent = in.let(in.binary(ir::Kind::Min, left, extent), "extent");
    }
    pieces[i].second = in.handle(extent);
  }
}

}  // namespace detail

TIRPP_INLINE Expr<int> Piece::stop(Span span) const {
  return detail::Access::make<Expr<int>>(detail::build::apply(ir::Kind::Add, {{start_}, {side_.extent}}, span));
}

TIRPP_INLINE Piece Piece::moved(ir::Kind kind, const detail::Integer& offset) const {
  const detail::Compute in(offset.value.span);
  const int first = in.binary(kind, in.value({start_}), in.widen(offset, dtype_of<int>));
  return {in.handle(detail::frozen(in, first, "start")), side_, in.span};
}

TIRPP_INLINE Piece Piece::divided(int size, Span span) const {
  const detail::Compute in(span);
  if (size < 1 || (capacity() % size != 0 && size % capacity() != 0))
    in.refuse("a piece of ", capacity(), " cannot be divided into groups of ", size, ": one must divide the other");
  const int start = in.value({start_});
  const int unit = std::min(size, capacity());
  const int rest = in.binary(ir::Kind::FloorMod, start, in.constant(unit));
  detail::build::assertion({in.handle(in.binary(ir::Kind::EQ, rest, in.constant(0)))},
                           tirpp::detail::concat("a divided piece must start at a multiple of ", unit), span);
  const int first = detail::frozen(in, in.binary(ir::Kind::FloorDiv, start, in.constant(size)), "start");
  const int groups = in.call(ir::Intrinsic::ceildiv, dtype_of<int>, {in.value({side_.extent}), in.constant(unit)});
  return {in.handle(first), {in.handle(detail::frozen(in, groups, "extent")), capacity() / unit}, span};
}

TIRPP_INLINE Piece whole(const detail::Integer& extent, int capacity, Span span) {
  const detail::Compute in(span);
  detail::check_capacity(in, capacity);
  const int count = detail::frozen_int(in, extent, "extent");
  const std::string rule = tirpp::detail::concat("tile::whole holds from 0 to ", capacity, " indices");
  if (const std::optional<tirpp::detail::Number> known = in.trace.values[count].constant) {
    if (known->integer() < 0 || known->integer() > capacity) in.refuse(rule, ", not ", known->integer());
  } else {
    const int least = in.binary(ir::Kind::GE, count, in.constant(0));
    const int fits = in.binary(ir::Kind::And, least, in.binary(ir::Kind::LE, count, in.constant(capacity)));
    detail::build::assertion({in.handle(fits)}, rule + "; give it a larger capacity, or loop over a tile::cut", span);
  }
  return {in.handle(in.constant(0)), {in.handle(count), capacity}, span};
}

TIRPP_INLINE Piece whole(const detail::Integer& extent, Span span) {
  const detail::Compute in(span);
  const std::optional<tirpp::detail::Number> known = in.trace.values[in.widen(extent, dtype_of<int>)].constant;
  if (!known) in.refuse("this extent is known only at run time, so give it a capacity: tile::whole(n, 1024)");
  return whole(extent, std::max(static_cast<int>(known->integer()), 1), span);
}

TIRPP_INLINE void hint(const Hints& hints, Span span) {
  detail::Compute(span).check_at_top("tile::hint");
  const auto give = [&](ir::AttrKey key, int value, int most, const char* name) {
    if (value < 0 || value > most)
      detail::Compute(span).refuse("the hint '", name, "' is from 1 to ", most, ", or 0 for no hint, and not ", value);
    if (value > 0) detail::build::function_attr({key, {.number = value}}, span);
  };
  give(ir::AttrKey::tile_warps, hints.warps, tirpp::detail::max_cta_threads / tirpp::detail::warp_size, "warps");
  give(ir::AttrKey::tile_stages, hints.stages, 16, "stages");
  give(ir::AttrKey::tile_cluster, hints.cluster, tirpp::detail::max_cluster_ctas, "cluster");
}

}  // namespace tirpp::tile
