// Tiles as values: what a CTA computes on, whole, as in NumPy. The compiler picks its threads, layout and memory.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tirpp/detail/tile/operations.hpp"
#include "tirpp/lang/buffer.hpp"
#include "tirpp/lang/math.hpp"

namespace tirpp::tile {

template <tirpp::detail::ScalarType T, std::size_t Rank>
class Tile;

namespace detail {

using tirpp::detail::argument;
using tirpp::detail::Input;
using tirpp::detail::ScalarType;
using tirpp::detail::TileLike;

template <std::size_t Rank, std::size_t Given>
concept a_tile_takes_one_index_for_each_side = Rank == Given;

/// The base of `Tile` and `TileRef`. An operator takes one by value, which copies no element, and learns the line.
template <class T, std::size_t Rank>
class TileOperand {
 public:
  /// The type of an element, the same as a traced value, and the number of sides.
  using element_type = T;
  using tile_element = Expr<T>;
  static constexpr std::size_t rank = Rank;

  TileOperand(const TileOperand& other, Span span = Span::here()) : handle_(other.handle_) { handle_.span = span; }
  TileOperand& operator=(const TileOperand&) = delete;
  ~TileOperand() = default;

  explicit operator bool() const = delete;  // A tile is no condition: use tp::select, or reduce it and take an element.

  /// How many positions a side has, which only the kernel knows.
  [[nodiscard]] Expr<int> extent(int axis, Span span = Span::here()) const {
    return Access::make<Expr<int>>(side(axis, span).extent);
  }
  /// How many it has at most.
  [[nodiscard]] int capacity(int axis, Span span = Span::here()) const { return side(axis, span).capacity; }
  /// A side, to give another tile.
  [[nodiscard]] Side side(int axis, Span span = Span::here()) const {
    return handle_.shape.sides[axis_of(handle_.shape, axis, span)];
  }

  /// One element, as a scalar. It must lie inside the extents.
  template <class... Rest>
    requires a_tile_takes_one_index_for_each_side<Rank, sizeof...(Rest) + 1>
  Expr<T> operator()(const Integer& first, const Rest&... rest) const {
    const Span span = first.value.span;
    return Access::make<Expr<T>>(
        element(handle_, std::array<Argument, Rank>{first, Integer(rest, span)...}, false, span));
  }

  /// The only element of a tile whose sides all have a capacity of one. Throws `BuildError` for any other.
  [[nodiscard]] Expr<T> item(Span span = Span::here()) const {
    return Access::make<Expr<T>>(only_element(handle_, span));
  }

 protected:
  explicit TileOperand(const AnyTile& tile) : handle_(tile) {}

  AnyTile handle_;

 private:
  friend struct tirpp::detail::Access;
};

template <class X>
inline constexpr std::size_t rank_of = 0;
template <TileLike X>
inline constexpr std::size_t rank_of<X> = X::rank;

template <class X>
concept TileOrScalar = TileLike<X> || (Input<X> && !tirpp::detail::type_of<X>.dtype.is_vector());

template <std::size_t Rank, class X>
concept the_value_cannot_have_more_sides_than_its_target = rank_of<X> <= Rank;

/// A tile of `T` and `Rank` can be given the value of an `X`.
template <class T, std::size_t Rank, class X>
concept Takes = TileOrScalar<X> && the_value_cannot_have_more_sides_than_its_target<Rank, X> &&
                tirpp::detail::Holds<T, tirpp::detail::scalar_of<X>>;

/// An operand of an elementwise operation. A scalar keeps the value that it has when this is made.
template <class X>
class Elements {
 public:
  Elements(const X& given, Span span) : given_(given), span_(span) {
    if constexpr (Value<X>) frozen_ = freeze(argument(given, span), span);
  }

  [[nodiscard]] const AnyTile* tile() const {
    if constexpr (TileLike<X>) return &Access::handle(given_);
    return nullptr;
  }

  [[nodiscard]] auto at([[maybe_unused]] Items<Argument> indices) const {
    if constexpr (TileLike<X>) {
      return Access::make<typename X::tile_element>(element(Access::handle(given_), indices, true, span_));
    } else if constexpr (Value<X>) {
      return Access::make<Expr<value_t<X>>>(frozen_.value);
    } else {
      return given_;
    }
  }

 private:
  const X& given_;
  Span span_;
  Argument frozen_;
};

template <Input X>
using type_of_t = tirpp::detail::element_t<tirpp::detail::type_of<X>.dtype>;

/// `function` on the elements of tiles and scalars, which are broadcast. `tp::exp` and its kin come here.
template <class Function, class... X>
auto on_tiles(Span span, const Function& function, const X&... operands) {
  using Result = type_of_t<std::remove_cvref_t<std::invoke_result_t<const Function&, tirpp::detail::scalar_of<X>...>>>;
  const auto traced = [&](const Elements<X>&... each) {
    const auto value = [&](Items<Argument> at) {
      return std::apply([&](const auto&... given) { return argument(function(given...), span); },
                        std::tuple{each.at(at)...});
    };
    return generate(dtype_of<Result>, broadcast({each.tile()...}, span), value, span);
  };
  return Access::make<Tile<Result, std::max({rank_of<X>...})>>(
      std::apply(traced, std::tuple{Elements<X>(operands, span)...}));
}

template <class X>
concept a_saved_tile_is_a_value_so_store_to_the_buffer_or_make_it_a_tile_Tile = false;

}  // namespace detail

/// A tile of `Rank` sides. It is a variable, as a `Local` is: a copy is a new tile with the same value, and an
/// assignment changes the positions that its right side has.
template <detail::ScalarType T, std::size_t Rank>
class Tile : public detail::TileOperand<T, Rank> {
  using Base = detail::TileOperand<T, Rank>;

 public:
  /// A new tile with the value of `other`.
  Tile(const Tile& other, Span span = Span::here()) : Base(detail::copy_of(other.handle_, dtype_of<T>, span)) {}
  /// The same from any tile whose elements `T` holds exactly.
  template <detail::TileLike X>
    requires(X::rank == Rank) && detail::Takes<T, Rank, X>
  Tile(const X& other, Span span = Span::here())
      : Base(detail::copy_of(detail::Access::handle(other), dtype_of<T>, span)) {}
  ~Tile() = default;

  /// Stores a tile, which is broadcast. Throws `BuildError` if the sides do not agree.
  template <class U, std::size_t Sides>
    requires detail::Takes<T, Rank, detail::TileOperand<U, Sides>>
  Tile& operator=(detail::TileOperand<U, Sides> value) & {
    const detail::AnyTile& from = detail::Access::handle(value);
    const auto each = [&](detail::Items<detail::Argument> at) {
      return detail::Argument{detail::element(from, at, true, from.span)};
    };
    detail::assign(this->handle_, &from, each, from.span);
    return *this;
  }

  /// Gives every element one value. Throws `BuildError` unless `T` holds it.
  Tile& operator=(const tirpp::detail::AnyInput& value) & {
    const detail::Argument fixed = detail::freeze(value, value.value.span);
    detail::assign(this->handle_, nullptr, [&](detail::Items<detail::Argument>) { return fixed; }, value.value.span);
    return *this;
  }

  /// Never viable: it only keeps the compiler from declaring one.
  Tile& operator=(const Tile&) & requires(!detail::ScalarType<T>);

 private:
  friend struct tirpp::detail::Access;
  explicit Tile(const detail::AnyTile& tile) : Base(tile) {}
};

/// `tile::Tile t = x(rows, columns)` makes a variable of what was loaded.
template <detail::TileLike X>
Tile(const X&) -> Tile<typename X::element_type, X::rank>;

/// What indexing a buffer with pieces gives. Straight from indexing it can be stored to; once saved, it is the value
/// that it had.
template <class T, std::size_t Rank>
class TileRef : public detail::TileOperand<std::remove_const_t<T>, Rank> {
  using Base = detail::TileOperand<std::remove_const_t<T>, Rank>;

 public:
  /// The library's own.
  TileRef(detail::Selection selection, Span span) : Base(detail::load(selection, span)), place_(std::move(selection)) {}
  /// The same value.
  TileRef(const TileRef& other, Span span = Span::here()) : Base(other, span), place_(other.place_) {}
  ~TileRef() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): a store is a statement, and gives no value.
  /// Stores a tile or a scalar that `T` holds exactly. Throws `BuildError` if the sides do not agree.
  template <class X>
    requires tirpp::detail::a_const_buffer_is_read_only<T> && detail::Takes<T, Rank, X>
  void operator=(const X& value) && {
    write(value, nullptr);
  }

  /// Never viable: it only names the mistake.
  template <detail::a_saved_tile_is_a_value_so_store_to_the_buffer_or_make_it_a_tile_Tile X>
  void operator=(const X&) &;
  // NOLINTEND(misc-unconventional-assign-operator)

  /// Never viable: it only keeps the compiler from declaring one.
  TileRef& operator=(const TileRef&) & requires(!detail::ScalarType<T>);

  /// The library's own: a store, or with `atomic` that update of each element.
  template <class X>
  void write(const X& value, const ir::Intrinsic* atomic) const {
    const Span span = this->handle_.span;
    const detail::Elements<X> from(value, span);
    const auto each = [&](detail::Items<detail::Argument> at) { return detail::argument(from.at(at), span); };
    detail::store(place_, this->handle_.shape, from.tile(), each, atomic, span);
  }

 private:
  detail::Selection place_;
};

namespace detail {

template <class X>
Subscript subscript(const X& index, Span span) {
  if constexpr (std::same_as<X, Piece>) {
    const Expr<int> start = index.start();
    return {{Access::handle(start)}, index};
  } else if constexpr (TileLike<X>) {
    return {{}, {}, Access::handle(index)};
  } else {
    return {freeze(argument(index, span), span)};
  }
}

template <class X>
void learn_line(const X& index, Span& span) {
  if constexpr (std::same_as<X, Piece>) span = index.span();
  if constexpr (TileLike<X>) span = Access::handle(index).span;
}

}  // namespace detail

/// The library's own: what a buffer's `operator()` calls when an index is a piece or a tile.
template <class T, class... Index>
auto index_with_tiles(std::type_identity<T> /*element*/, const detail::Handle& buffer, const Index&... indices) {
  Span span;
  (detail::learn_line(indices, span), ...);
  constexpr std::size_t rank = ((std::same_as<Index, Piece> ? 1 : detail::rank_of<Index>)+...);
  return TileRef<T, rank>({buffer, {detail::subscript(indices, span)...}}, span);
}

/// A new tile in which every element is `value`. A side is a piece, a size, or another tile's `side(axis)`.
template <detail::ScalarType T, std::size_t Rank, detail::Input X>
  requires detail::Takes<T, Rank, X>
Tile<T, Rank> full(const detail::Side (&sides)[Rank], const X& value,  // NOLINT(modernize-avoid-c-arrays)
                   Span span = Span::here()) {
  const detail::Argument fixed = detail::freeze(detail::argument(value, span), span);
  const auto each = [&](detail::Items<detail::Argument>) { return fixed; };
  return detail::Access::make<Tile<T, Rank>>(
      detail::generate(dtype_of<T>, detail::shape_of({sides, Rank}, span), each, span, "filled"));
}

/// A new tile whose elements are `function(i, j, ...)`, with an index from zero for each side. The function may read
/// elements of tiles and of buffers. It gives a value, and has no branch, loop or effect.
template <std::size_t Rank, class Function>
auto generate(const detail::Side (&sides)[Rank], const Function& function,  // NOLINT(modernize-avoid-c-arrays)
              Span span = Span::here()) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    const auto call = [&](detail::Items<detail::Argument> at) {
      return function(detail::Access::make<Expr<int>>(at[I].value)...);
    };
    using T = detail::type_of_t<std::remove_cvref_t<decltype(call({}))>>;
    const auto each = [&](detail::Items<detail::Argument> at) { return detail::argument(call(at), span); };
    return detail::Access::make<Tile<T, Rank>>(
        detail::generate(dtype_of<T>, detail::shape_of({sides, Rank}, span), each, span));
  }(std::make_index_sequence<Rank>{});
}

}  // namespace tirpp::tile
