// The untyped builder of tile operations. Each is traced as a nest of annotated loops, which is its reference meaning.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "tirpp/layout/modes.hpp"
#include "tirpp/tile/pieces.hpp"

namespace tirpp::tile::detail {

using tirpp::detail::Callback;

struct Shape {
  std::array<Side, max_rank> sides{};
  std::size_t rank = 0;

  [[nodiscard]] const Side* data() const { return sides.data(); }
  [[nodiscard]] std::size_t size() const { return rank; }
};

struct AnyTile {
  Handle buffer;
  DataType dtype;
  Shape shape;
  Span span;  ///< The line of this handle's latest copy.
};

/// The value at some indices.
using Generator = Callback<Argument(Items<Argument>)>;

/// One index of a buffer: a scalar, a piece that starts there, or a tile of integers.
struct Subscript {
  Argument start;
  Side side{};
  AnyTile gathered{};
};

/// The elements of a buffer that indexing with pieces names.
struct Selection {
  Handle buffer;
  std::vector<Subscript> subscripts;
};

/// A scalar that has one value throughout an operation.
Argument freeze(const Argument& scalar, Span span);

/// What an operator has given for elements of `dtype`, which must hold it.
Argument unnarrowed(const Argument& result, DataType dtype, Span span);
/// `axis`, which counts from the end if it is negative.
std::size_t axis_of(const Shape& shape, int axis, Span span);
Shape shape_of(Items<Side> sides, Span span);
/// What NumPy's broadcasting makes of these, of which some may be null.
Shape broadcast(Items<const AnyTile*> tiles, Span span);

AnyTile generate(DataType dtype, const Shape& shape, Generator value, Span span, std::string_view name = "t");
AnyTile copy_of(const AnyTile& tile, DataType dtype, Span span);
/// The element at the last of `indices`. With `broadcasts`, a side of one takes any index.
Handle element(const AnyTile& tile, Items<Argument> indices, bool broadcasts, Span span);
Handle only_element(const AnyTile& tile, Span span);
/// Changes the positions of `to` that `from` has. Null has all.
void assign(const AnyTile& to, const AnyTile* from, Generator value, Span span);

AnyTile load(const Selection& from, Span span);
/// `atomic` is null for a plain store.
void store(const Selection& to, const Shape& shape, const AnyTile* from, Generator value, const ir::Intrinsic* atomic,
           Span span);

/// Sets `results` from two runs of values, `left` and `right`, each with one for every tile.
using Combiner = Callback<void(Items<Handle> left, Items<Handle> right, Argument* results)>;

/// Each result has the type of its tile.
void reduce(Items<AnyTile> tiles, int axis, Items<Argument> identities, Combiner combine, AnyTile* results, Span span);
void scan(Items<AnyTile> tiles, int axis, Combiner combine, AnyTile* results, Span span);
AnyTile dot(const AnyTile& a, const AnyTile& b, DataType sum, bool tf32, Span span);

}  // namespace tirpp::tile::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/operations.ipp"
#endif
