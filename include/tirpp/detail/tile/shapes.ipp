// The index maps that move a tile's elements.
#pragma once

#include <cstdint>
#include <vector>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/tile/operations.ipp"
#include "tirpp/lang/branches.hpp"
#include "tirpp/tile/shapes.hpp"

namespace tirpp::tile::detail {

inline Expr<int> integer(const Argument& value) { return Access::make<Expr<int>>(value.value); }

inline Side side_of(const Expr<int>& extent, int capacity, Span span) {
  const Compute in(span);
  check_capacity(in, capacity);
  return {in.handle(frozen(in, argument(extent, span).value.index, "extent")), capacity};
}

/// A tile of `shape`, whose element at some indices is that of `tile` at what `source` changes them to.
inline AnyTile moved(const AnyTile& tile, const Shape& shape, Callback<void(Indices&)> source, Span span) {
  const auto value = [&](Items<Argument> at) {
    Indices indices(at.begin(), at.end());
    source(indices);
    return Argument{element(tile, indices, true, span)};
  };
  return generate(tile.dtype, shape, value, span);
}

TIRPP_INLINE AnyTile permute(const AnyTile& tile, Items<int> order, Span span) {
  Shape shape = tile.shape;
  std::vector<std::size_t> axes;
  for (const int given : order) {
    const std::size_t axis = axis_of(tile.shape, given, span);
    if (tirpp::detail::ranges::count(axes, axis) != 0)
      Compute(span).refuse("the order (", tirpp::detail::join(order), ") must name each axis once");
    shape.sides[axes.size()] = tile.shape.sides[axis];
    axes.push_back(axis);
  }
  const auto source = [&](Indices& indices) {
    const Indices given = indices;
    for (std::size_t i = 0; i < axes.size(); ++i) indices[axes[i]] = given[i];
  };
  return moved(tile, shape, source, span);
}

/// The sides from `first` to below `end` of a tile, and those of its new shape, have the same elements.
struct SideGroup {
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t new_first = 0;
  std::size_t new_end = 0;
};

/// The smallest such groups, of which each starts at a side of more than one. Sides of one between them are in none.
inline std::vector<SideGroup> side_groups(const Shape& from, const Shape& to) {
  std::vector<SideGroup> groups;
  for (SideGroup group;; groups.push_back(group)) {
    while (group.end < from.rank && from.sides[group.end].capacity == 1) ++group.end;
    while (group.new_end < to.rank && to.sides[group.new_end].capacity == 1) ++group.new_end;
    if (group.end == from.rank) return groups;
    group.first = group.end;
    group.new_first = group.new_end;
    for (int old_size = from.sides[group.end++].capacity, new_size = 1; old_size != new_size;) {
      if (new_size < old_size) {
        new_size *= to.sides[group.new_end++].capacity;
      } else {
        old_size *= from.sides[group.end++].capacity;
      }
    }
  }
}

inline int capacity_between(const Shape& shape, std::size_t first, std::size_t end) {
  int size = 1;
  for (; first < end; ++first) size *= shape.sides[first].capacity;
  return size;
}

TIRPP_INLINE AnyTile reshape(const AnyTile& tile, Items<int> sizes, Span span) {
  const AtCaller caller(span);
  const Compute in(span);
  const Shape& from = tile.shape;
  std::vector<Side> sides;
  double count = 1;
  for (const int size : sizes) count *= sides.emplace_back(size, span).capacity;
  Shape shape = shape_of(sides, span);
  caller.require(count == capacity_between(from, 0, from.rank), "a tile of ", show(from), " cannot be reshaped to ",
                 show(shape), ": they have different numbers of elements");
  const std::vector<SideGroup> groups = side_groups(from, shape);
  for (std::size_t axis = 0; axis < from.rank; ++axis) {
    const Side& side = from.sides[axis];
    if (is_full(in, side) || tirpp::detail::ranges::count(groups, axis, &SideGroup::first) != 0) continue;
    assert_(integer({side.extent}) == side.capacity, "of the sides that reshape joins, only the first may be short");
  }
  for (const SideGroup& group : groups) {
    const int inner = capacity_between(from, group.first + 1, group.end);
    const int row = capacity_between(shape, group.new_first + 1, group.new_end);
    Side& side = shape.sides[group.new_first];
    if (inner == 1 && row == 1) side = from.sides[group.first];
    if ((inner == 1 && row == 1) || is_full(in, from.sides[group.first])) continue;
    const Expr<int> elements = integer({from.sides[group.first].extent}) * inner;
    if (inner % row != 0) assert_(elements % row == 0, "a short side that reshape splits must fill whole rows");
    side = side_of(elements / row, side.capacity, span);
  }
  const auto source = [&](Indices& indices) {
    Indices old(from.rank, {.number = 0});
    for (const SideGroup& group : groups) {
      Expr<int> flat = integer(indices[group.new_first]);
      for (std::size_t i = group.new_first + 1; i < group.new_end; ++i)
        flat = flat * shape.sides[i].capacity + integer(indices[i]);
      for (std::size_t i = group.first; i < group.end; ++i) {
        const int inner = capacity_between(from, i + 1, group.end);
        const Expr<int> outer = inner == 1 ? flat : flat / inner;
        old[i] = argument(i == group.first ? outer : outer % from.sides[i].capacity, span);
      }
    }
    indices = old;
  };
  return moved(tile, shape, source, span);
}

TIRPP_INLINE AnyTile slice(const AnyTile& tile, int axis, int start, int stop, int step, Span span) {
  const AtCaller caller(span);
  const std::size_t cut = axis_of(tile.shape, axis, span);
  const Side& side = tile.shape.sides[cut];
  caller.require(start >= 0 && start < stop && stop <= side.capacity && step >= 1, "a side of ", side.capacity,
                 " has no slice from ", start, " to ", stop, " by ", step);
  const Expr<int> length = tirpp::max(tirpp::min(integer({side.extent}), stop) - start, 0);
  Shape shape = tile.shape;
  shape.sides[cut] = side_of(step == 1 ? length : ceildiv(length, step), ceildiv(stop - start, step), span);
  const auto source = [&](Indices& indices) { indices[cut] = argument(integer(indices[cut]) * step + start, span); };
  return moved(tile, shape, source, span);
}

TIRPP_INLINE AnyTile concatenate(const AnyTile& a, const AnyTile& b, int axis, Span span) {
  const AtCaller caller(span);
  const Compute in(span);
  const std::size_t joined = axis_of(a.shape, axis, span);
  const Expr<int> border = integer({a.shape.sides[joined].extent});
  Shape shape = a.shape;
  for (std::size_t i = 0; i < shape.rank; ++i) {
    const Side& other = b.shape.sides[i];
    Side& side = shape.sides[i];
    caller.require(i == joined || side.capacity == other.capacity, "tiles of ", show(a.shape), " and ", show(b.shape),
                   " cannot be joined along axis ", axis, ": their other sides must agree");
    side = i == joined ? side_of(border + integer({other.extent}), side.capacity + other.capacity, span)
                       : shorter(in, side, other);
  }
  const auto value = [&](Items<Argument> at) {
    const Expr<int> position = integer(at[joined]);
    const auto first = [&] { return Access::make<Expr<Any>>(element(a, at, true, span)); };
    const auto second = [&] {
      Indices indices(at.begin(), at.end());
      indices[joined] = argument(position - border, span);
      return Access::make<Expr<Any>>(element(b, indices, true, span));
    };
    return argument(if_then_else(position < border, first, second), span);
  };
  return generate(a.dtype, shape, value, span);
}

TIRPP_INLINE AnyTile repeat(const AnyTile& tile, int axis, int count, Span span) {
  const AtCaller caller(span);
  const std::size_t stretched = axis_of(tile.shape, axis, span);
  Shape shape = tile.shape;
  Side& side = shape.sides[stretched];
  caller.require(count >= 1 && count <= max_capacity / side.capacity, "a side of ", side.capacity,
                 " cannot be repeated ", count, " times");
  side = side_of(integer({side.extent}) * count, side.capacity * count, span);
  const auto source = [&](Indices& indices) {
    indices[stretched] = argument(integer(indices[stretched]) / count, span);
  };
  return moved(tile, shape, source, span);
}

TIRPP_INLINE AnyTile expand_dims(const AnyTile& tile, int axis, Span span) {
  const int rank = static_cast<int>(tile.shape.rank);
  if (axis < -rank - 1 || axis > rank)
    Compute(span).refuse("a tile of ", show(tile.shape), " cannot get an axis ", axis);
  const int added = axis < 0 ? axis + rank + 1 : axis;
  std::vector<Side> sides(tile.shape.data(), tile.shape.data() + rank);
  sides.insert(sides.begin() + added, Side(1, span));
  return moved(tile, shape_of(sides, span), [&](Indices& indices) { indices.erase(indices.begin() + added); }, span);
}

TIRPP_INLINE AnyTile squeeze(const AnyTile& tile, int axis, Span span) {
  const AtCaller caller(span);
  const auto dropped = static_cast<std::ptrdiff_t>(axis_of(tile.shape, axis, span));
  std::vector<Side> sides(tile.shape.data(), tile.shape.data() + tile.shape.rank);
  const Side one = sides[dropped];
  caller.require(one.capacity == 1, "axis ", axis, " of a tile of ", show(tile.shape),
                 " cannot be squeezed out: only a side of one can; reduce or slice it first");
  sides.erase(sides.begin() + dropped);
  // Where that side is empty, so is the result.
  if (!is_full(Compute(span), one))
    sides[0] = side_of(integer({sides[0].extent}) * integer({one.extent}), sides[0].capacity, span);
  const auto source = [&](Indices& indices) { indices.insert(indices.begin() + dropped, {.number = 0}); };
  return moved(tile, shape_of(sides, span), source, span);
}

TIRPP_INLINE AnyTile flip(const AnyTile& tile, int axis, Span span) {
  const std::size_t flipped = axis_of(tile.shape, axis, span);
  const auto source = [&](Indices& indices) {
    const Expr<int> last = integer({tile.shape.sides[flipped].extent}) - 1;
    indices[flipped] = argument(last - integer(indices[flipped]), span);
  };
  return moved(tile, tile.shape, source, span);
}

TIRPP_INLINE AnyTile take_along(const AnyTile& tile, const AnyTile& positions, int axis, Span span) {
  const AtCaller caller(span);
  const std::size_t along = axis_of(tile.shape, axis, span);
  for (std::size_t i = 0; i < tile.shape.rank; ++i) {
    const int own = tile.shape.sides[i].capacity;
    const int other = positions.shape.sides[i].capacity;
    caller.require(i == along || own == other || own == 1 || other == 1, "a tile of ", show(tile.shape),
                   " has no positions of ", show(positions.shape), " along axis ", axis,
                   ": their other sides must agree");
  }
  AnyTile taken = tile;
  taken.shape.sides[along] = positions.shape.sides[along];
  const auto source = [&](Indices& indices) {
    indices[along] = {build::cast({element(positions, indices, true, span)}, dtype_of<int>, span)};
  };
  return moved(tile, broadcast({&taken, &positions}, span), source, span);
}

}  // namespace tirpp::tile::detail
