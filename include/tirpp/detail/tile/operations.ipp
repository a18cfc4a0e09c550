// The loop nests of the tile operations. docs/ir.md shows their forms, which detail/tiling/read.hpp reads back.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/tile/operations.hpp"
#include "tirpp/detail/tile/pieces.ipp"
#include "tirpp/detail/trace/access.hpp"

namespace tirpp::tile::detail {

using Indices = std::vector<Argument>;

inline std::string show(const Shape& shape) {
  return '[' + tirpp::detail::join(Items<Side>(shape), [](const Side& side) { return side.capacity; }) + ']';
}

inline bool is_full(const Compute& in, const Side& side) {
  const auto& known = in.trace.values[in.value({side.extent})].constant;
  return known && known->integer() == side.capacity;
}

/// Of two sides of one capacity.
inline Side shorter(const Compute& in, const Side& a, const Side& b) {
  if (is_full(in, a)) return b;
  if (is_full(in, b) || a.extent.index == b.extent.index) return a;
  return {in.handle(frozen(in, in.binary(ir::Kind::Min, a.extent.index, b.extent.index), "extent")), a.capacity};
}

/// Stretches `from` to `to`, and shortens `to` where `from` is shorter. Tells whether they agree.
inline bool meet(const Compute& in, Shape& to, const Shape& from) {
  if (from.rank > to.rank) return false;
  for (std::size_t i = 0; i < from.rank; ++i) {
    Side& side = to.sides[to.rank - from.rank + i];
    Side other = from.sides[i];
    if (other.capacity == 1 && side.capacity != 1) {
      const int extent = in.binary(ir::Kind::Mul, in.value({other.extent}), in.constant(side.capacity));
      other = {in.handle(extent), side.capacity};
      if (!is_full(in, other)) other.extent = in.handle(frozen(in, extent, "extent"));
    }
    if (other.capacity != side.capacity) return false;
    side = shorter(in, side, other);
  }
  return true;
}

inline Argument open_axis(const Side& side, ir::AttrKey key, Span span) {
  const build::LoopSpec spec{ir::ForKind::serial, {}, {{key, {.number = side.capacity}}}};
  return {build::open_loop(spec, {.number = 0}, {side.extent}, {.number = 1}, span)};
}

/// Traces `body` in a loop for each side.
inline void nest(const Shape& shape, Callback<void(Indices&)> body, Span span) {
  tirpp::detail::tiling::install();
  tirpp::detail::OpenLoops loops(span);
  Indices indices;
  for (const Side& side : Items<Side>(shape)) {
    indices.push_back(open_axis(side, ir::AttrKey::tile_axis, span));
    ++loops.open;
  }
  body(indices);
  build::close_loops(std::exchange(loops.open, 0), span);
}

inline AnyTile allocate(DataType dtype, const Shape& shape, std::string_view name, Span span) {
  const Compute in(span);
  if (!dtype.is_scalar() || !tirpp::detail::is_runnable(dtype)) in.refuse("a tile cannot hold ", dtype.name());
  tirpp::detail::TracedBuffer buffer{std::string(name), dtype, span, ir::StorageScope::tile};
  double bytes = dtype.bytes();
  for (const Side& side : Items<Side>(shape)) {
    buffer.shape.push_back(in.constant(side.capacity));
    bytes *= side.capacity;
  }
  if (constexpr int most = 512 * 1024; bytes > most) {
    in.refuse("a tile of ", show(shape), ' ', dtype.name(), " is more than ", most,
              " bytes, which no multiprocessor holds; cut smaller pieces");
  }
  return {in.handle(tirpp::detail::define_buffer<ir::Allocate>(in, std::move(buffer))), dtype, shape, span};
}

inline void write(const AnyTile& tile, Items<Argument> indices, const Argument& value, Span span) {
  build::store(build::element(tile.buffer, indices, tile.dtype, span), value, span);
}

TIRPP_INLINE Argument freeze(const Argument& scalar, Span span) {
  const Compute in(span);
  return scalar.is_host() ? scalar : Argument{in.handle(frozen(in, in.value(scalar)))};
}

TIRPP_INLINE Argument unnarrowed(const Argument& result, DataType dtype, Span span) {
  const Compute in(span);
  if (!result.is_host() && !tirpp::detail::holds_every(dtype, in.type(result).dtype)) {
    in.refuse("this operator gives ", in.type(result).dtype.name(), " for elements of ", dtype.name(),
              "; use tp::cast on the elements, or to narrow it anyway, on its result");
  }
  return {in.handle(in.widen(result, dtype))};
}

TIRPP_INLINE std::size_t axis_of(const Shape& shape, int axis, Span span) {
  const int rank = static_cast<int>(shape.rank);
  if (axis < -rank || axis >= rank) Compute(span).refuse("a tile of ", show(shape), " has no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

TIRPP_INLINE Shape shape_of(Items<Side> sides, Span span) {
  if (sides.empty() || sides.size() > max_rank)
    Compute(span).refuse("a tile has from 1 to ", max_rank, " sides, not ", sides.size());
  Shape shape;
  for (const Side& side : sides) shape.sides[shape.rank++] = side;
  return shape;
}

TIRPP_INLINE Shape broadcast(Items<const AnyTile*> tiles, Span span) {
  const Compute in(span);
  Shape shape;
  for (const AnyTile* tile : tiles) shape.rank = std::max(shape.rank, tile != nullptr ? tile->shape.rank : 0);
  for (const AnyTile* tile : tiles) {
    for (std::size_t i = 0; tile != nullptr && i < tile->shape.rank; ++i) {
      Side& side = shape.sides[shape.rank - tile->shape.rank + i];
      if (side.capacity <= 1 && tile->shape.sides[i].capacity > side.capacity) side = tile->shape.sides[i];
    }
  }
  std::string shapes;
  bool agree = true;
  for (const AnyTile* tile : tiles) {
    if (tile == nullptr) continue;
    tirpp::detail::buffer_at(in, tile->buffer);
    shapes += (shapes.empty() ? "" : " and ") + show(tile->shape);
    agree = agree && meet(in, shape, tile->shape);
  }
  if (!agree) {
    in.refuse("the sides of these tiles do not agree: ", shapes,
              "; they are matched from the last, and only a side of one broadcasts, as tile::column makes it");
  }
  return shape;
}

TIRPP_INLINE AnyTile generate(DataType dtype, const Shape& shape, Generator value, Span span, std::string_view name) {
  const AtCaller caller(span);
  const AnyTile tile = allocate(dtype, shape, name, span);
  nest(shape, [&](const Indices& indices) { write(tile, indices, value(indices), span); }, span);
  return tile;
}

TIRPP_INLINE Handle element(const AnyTile& tile, Items<Argument> indices, bool broadcasts, Span span) {
  Indices own(indices.end() - tile.shape.rank, indices.end());
  for (std::size_t i = 0; broadcasts && i < own.size(); ++i) {
    if (tile.shape.sides[i].capacity == 1) own[i] = {.number = 0};
  }
  const Handle value = build::element(tile.buffer, own, tile.dtype, span);
  Compute(span).trace.buffers[tile.buffer.index].is_read = true;
  return value;
}

TIRPP_INLINE Handle only_element(const AnyTile& tile, Span span) {
  for (const Side& side : Items<Side>(tile.shape)) {
    if (side.capacity > 1)
      Compute(span).refuse("a tile of ", show(tile.shape), " has more than one element; reduce it, or give indices");
  }
  return element(tile, Indices(tile.shape.rank, {.number = 0}), false, span);
}

TIRPP_INLINE AnyTile copy_of(const AnyTile& tile, DataType dtype, Span span) {
  const Compute in(span);
  tirpp::detail::buffer_at(in, tile.buffer);
  const auto value = [&](Items<Argument> at) {
    return Argument{build::cast({element(tile, at, true, span)}, dtype, span)};
  };
  return generate(dtype, tile.shape, value, span);
}

/// The positions of `to` that a store from `from` changes.
inline Shape stored_shape(const Compute& in, const Shape& to, const AnyTile* from) {
  Shape shape = to;
  if (from == nullptr) return shape;
  tirpp::detail::buffer_at(in, from->buffer);
  if (!meet(in, shape, from->shape)) {
    in.refuse("a tile of ", show(from->shape), " cannot be assigned to one of ", show(to),
              "; sides are matched from the last, and only a side of one broadcasts");
  }
  return shape;
}

TIRPP_INLINE void assign(const AnyTile& to, const AnyTile* from, Generator value, Span span) {
  const AtCaller caller(span);
  const Compute in(span);
  tirpp::detail::buffer_at(in, to.buffer);
  if (from != nullptr && from->buffer.index == to.buffer.index) return void(stored_shape(in, to.shape, from));
  nest(stored_shape(in, to.shape, from), [&](const Indices& at) { write(to, at, value(at), span); }, span);
}

/// The element of the buffer that is at `at` in the tile.
inline Handle selected(const Selection& selection, const Indices& at, Span span) {
  const Compute in(span);
  Indices indices;
  const Argument* next = at.data();
  for (const Subscript& subscript : selection.subscripts) {
    if (const std::size_t rank = subscript.gathered.shape.rank; rank > 0) {
      indices.push_back({element(subscript.gathered, {next, rank}, true, span)});
      next += rank;
    } else if (subscript.side.capacity == 0) {
      indices.push_back(subscript.start);
    } else {
      const auto& known = in.trace.values[in.value(subscript.start)].constant;
      indices.push_back(
          known && known->bits == 0 ? *next : Argument{build::apply(ir::Kind::Add, {subscript.start, *next}, span)});
      ++next;
    }
  }
  return build::element(selection.buffer, indices, dtype_of<Any>, span);
}

TIRPP_INLINE AnyTile load(const Selection& from, Span span) {
  const AtCaller caller(span);
  const Compute in(span);
  std::vector<Side> sides;
  for (const Subscript& subscript : from.subscripts) {
    if (subscript.side.capacity > 0) sides.push_back(subscript.side);
    for (const Side& side : Items<Side>(subscript.gathered.shape)) sides.push_back(side);
  }
  const tirpp::detail::TracedBuffer buffer = tirpp::detail::buffer_at(in, from.buffer);
  const AnyTile tile = allocate(buffer.dtype, shape_of(sides, span), buffer.name + "_tile", span);
  nest(tile.shape, [&](const Indices& at) { write(tile, at, {selected(from, at, span)}, span); }, span);
  // What is indexed only to be stored to is never loaded.
  auto& statements = in.trace.scopes[in.trace.scope].statements;
  for (std::size_t i = statements.size() - 2; i < statements.size(); ++i) {
    statements[i].make = [make = statements[i].make, index = tile.buffer.index](const tirpp::detail::Parts& parts) {
      return parts.trace.buffers[index].is_read ? make(parts) : ir::sequence({}, parts.span);
    };
  }
  return tile;
}

TIRPP_INLINE void store(const Selection& to, const Shape& shape, const AnyTile* from, Generator value,
                        const ir::Intrinsic* atomic, Span span) {
  const AtCaller caller(span);
  const auto body = [&](const Indices& at) {
    const Argument stored = value(at);
    const Handle place = selected(to, at, span);
    if (atomic == nullptr) return build::store(place, stored, span);
    build::atomic(*atomic, place, {stored}, MemoryOrder::relaxed, MemoryScope::device, span);
  };
  nest(stored_shape(Compute(span), shape, from), body, span);
}

/// `results[at] = combine(results[before], right...)`, where `right(i)` is the next value for result `i`.
inline void accumulate(Items<AnyTile> results, const Indices& at, const Indices& before,
                       Callback<Handle(std::size_t)> right, Combiner combine, Span span) {
  const Compute in(span);
  std::vector<Handle> lefts;
  std::vector<Handle> rights;
  for (const AnyTile& result : results)
    lefts.push_back(in.handle(in.let(element(result, before, false, span).index, "left")));
  for (std::size_t i = 0; i < results.size(); ++i) rights.push_back(in.handle(in.let(right(i).index, "right")));
  Indices values(results.size());
  combine(lefts, rights, values.data());
  for (std::size_t i = 0; i < results.size(); ++i)
    write(results[i], at, {build::cast(values[i], results[i].dtype, span)}, span);
}

inline Shape common_shape(Items<AnyTile> tiles, Span span) {
  std::vector<const AnyTile*> all;
  for (const AnyTile& tile : tiles) all.push_back(&tile);
  return broadcast(all, span);
}

/// Traces `body(index)` in the loop of a reduction, a scan or a product.
inline void along(const Side& side, ir::AttrKey key, Callback<void(const Argument&)> body, Span span) {
  tirpp::detail::OpenLoops loops(span);
  const Argument index = open_axis(side, key, span);
  loops.open = 1;
  body(index);
  build::close_loops(std::exchange(loops.open, 0), span);
}

TIRPP_INLINE void reduce(Items<AnyTile> tiles, int axis, Items<Argument> identities, Combiner combine, AnyTile* results,
                         Span span) {
  const AtCaller caller(span);
  Shape shape = common_shape(tiles, span);
  const std::size_t reduced = axis_of(shape, axis, span);
  const Side side = std::exchange(shape.sides[reduced], Side(1, span));
  Indices starts;
  for (const Argument& identity : identities) starts.push_back(freeze(identity, span));
  for (std::size_t i = 0; i < tiles.size(); ++i) results[i] = allocate(tiles[i].dtype, shape, "reduced", span);
  const auto body = [&](const Indices& at) {
    for (std::size_t i = 0; i < tiles.size(); ++i) write(results[i], at, starts[i], span);
    const auto step = [&](const Argument& index) {
      Indices from = at;
      from[reduced] = index;
      const auto right = [&](std::size_t i) { return element(tiles[i], from, true, span); };
      accumulate({results, tiles.size()}, at, at, right, combine, span);
    };
    along(side, ir::AttrKey::tile_reduce, step, span);
  };
  nest(shape, body, span);
}

TIRPP_INLINE void scan(Items<AnyTile> tiles, int axis, Combiner combine, AnyTile* results, Span span) {
  const AtCaller caller(span);
  Shape shape = common_shape(tiles, span);
  const std::size_t scanned = axis_of(shape, axis, span);
  for (std::size_t i = 0; i < tiles.size(); ++i) results[i] = allocate(tiles[i].dtype, shape, "scanned", span);
  const Side side = std::exchange(shape.sides[scanned], Side(1, span));
  const auto body = [&](Indices& at) {
    const auto step = [&](const Argument& index) {
      Indices before = at;
      at[scanned] = index;
      const auto right = [&](std::size_t i) { return element(tiles[i], at, true, span); };
      const auto first = [&] {
        for (std::size_t i = 0; i < tiles.size(); ++i) write(results[i], at, {right(i)}, span);
      };
      const auto later = [&] {
        before[scanned] = {build::apply(ir::Kind::Sub, {index, {.number = 1}}, span)};
        accumulate({results, tiles.size()}, at, before, right, combine, span);
      };
      const Argument is_first{build::apply(ir::Kind::EQ, {index, {.number = 0}}, span)};
      build::otherwise(build::branch(is_first, first, span), later, span);
    };
    along(side, ir::AttrKey::tile_scan, step, span);
  };
  nest(shape, body, span);
}

TIRPP_INLINE AnyTile dot(const AnyTile& a, const AnyTile& b, DataType sum, bool tf32, Span span) {
  const AtCaller caller(span);
  const Compute in(span);
  for (const AnyTile* operand : {&a, &b}) tirpp::detail::buffer_at(in, operand->buffer);
  if (a.shape.sides[1].capacity != b.shape.sides[0].capacity) {
    in.refuse("tiles of ", show(a.shape), " and ", show(b.shape),
              " cannot be multiplied: the columns of the first must be the rows of the second; see tile::transposed");
  }
  const Side depth = shorter(in, a.shape.sides[1], b.shape.sides[0]);
  const AnyTile result = allocate(sum, {{a.shape.sides[0], b.shape.sides[1]}, 2}, "product", span);
  const auto add = [&](Items<Handle> left, Items<Handle> right, Argument* total) {
    *total = {build::apply(ir::Kind::Add, {{left[0]}, {right[0]}}, span)};
  };
  const auto body = [&](const Indices& at) {
    write(result, at, {.number = 0}, span);
    const auto step = [&](const Argument& k) {
      const auto term = [&](std::size_t /*result*/) {
        const Handle left = build::cast({element(a, {at[0], k}, false, span)}, sum, span);
        const Handle right = build::cast({element(b, {k, at[1]}, false, span)}, sum, span);
        return build::apply(ir::Kind::Mul, {{left}, {right}}, span);
      };
      accumulate({&result, 1}, at, at, term, add, span);
    };
    along(depth, tf32 ? ir::AttrKey::tile_dot_tf32 : ir::AttrKey::tile_dot, step, span);
  };
  nest(result.shape, body, span);
  return result;
}

}  // namespace tirpp::tile::detail
