// Sorting, as a bitonic network on unsigned keys. Each of its steps is one tile operation, which reads element `i` and
// element `i ^ mask`. The compiler finds the second in a register, by a shuffle or in shared memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "tirpp/detail/tile/shapes.ipp"
#include "tirpp/lang/expressions.hpp"
#include "tirpp/tile/sorting.hpp"

namespace tirpp::tile::detail {

using KeyAt = Callback<Expr<Any>(Items<Argument>)>;

inline Expr<Any> untyped(const Handle& value) { return Access::make<Expr<Any>>(value); }

/// Unsigned integers that ascend where the elements of a type are in an `Order`.
class SortKeys {
 public:
  SortKeys(DataType element, Order order)
      : width(8 * element.bytes()), dtype(DataType::uint_(std::max(width, 32))), element_(element), order_(order) {}

  [[nodiscard]] Expr<Any> of(const Expr<Any>& value, bool joins_zeros) const {
    Expr<Any> key = cast(dtype, element_.is_bool() ? value : reinterpret(DataType::uint_(width), value));
    if (!element_.is_float()) return key ^ flips();
    if (joins_zeros) key = select(key == sign(), 0, key);
    return select(isnan(value), ones(), key ^ select(key >= sign(), ones() ^ sign(), 0) ^ flips());
  }

  [[nodiscard]] Expr<Any> value_of(const Expr<Any>& key) const {
    Expr<Any> bits = key ^ flips();
    if (element_.is_float()) bits = bits ^ select(bits >= sign(), ones() ^ sign(), 0);
    return element_.is_bool() ? cast(element_, bits) : reinterpret(element_, cast(DataType::uint_(width), bits));
  }

  const int width;  ///< How many of its low bits a key uses.
  const DataType dtype;

 private:
  [[nodiscard]] Expr<Any> sign() const { return cast(dtype, std::uint64_t{1} << (width - 1)); }
  [[nodiscard]] Expr<Any> ones() const { return cast(dtype, ~std::uint64_t{0} >> (64 - width)); }
  /// The bits that every key has inverted.
  [[nodiscard]] Expr<Any> flips() const {
    const Expr<Any> ascending = element_.is_float() || element_.is_signed() ? sign() : cast(dtype, 0);
    return order_ == Order::ascending ? ascending : ascending ^ ones();
  }

  DataType element_;
  Order order_;
};

/// Finds the `count` smallest keys along one axis of a shape.
class SortingNetwork {
 public:
  SortingNetwork(const Shape& shape, int axis, int count, Span span)
      : shape_(shape), axis_(axis_of(shape, axis, span)), count_(count), span_(span) {
    const int capacity = shape.sides[axis_].capacity;
    if (count < 1 || count > capacity)
      Compute(span).refuse("top_k takes from 1 to ", capacity, " elements of a side of ", capacity, ", not ", count);
    length_ = static_cast<int>(std::bit_ceil(static_cast<unsigned>(capacity)));
  }

  /// What `decode` makes of those keys, in order.
  [[nodiscard]] AnyTile values(DataType dtype, KeyAt key, DataType result,
                               Callback<Expr<Any>(const Expr<Any>&)> decode) const {
    const int run = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count_)));
    AnyTile keys = padded(dtype, key);
    for (int size = 2; size <= run; size *= 2) keys = merged(exchanged(keys, size - 1, length_), size / 2);
    // The smaller halves of two sorted runs, of which one is reversed, are a bitonic run.
    for (int length = length_; length > run; length /= 2) keys = merged(exchanged(keys, length - 1, length / 2), run);
    Shape shape = shape_;
    Side& side = shape.sides[axis_];
    if (count_ < side.capacity) side = side_of(tirpp::min(integer({side.extent}), count_), count_, span_);
    const auto value = [&](Items<Argument> at) { return argument(decode(read(keys, at)), span_); };
    return generate(result, shape, value, span_, "sorted");
  }

  /// Where they are. A key has `width` bits, at most 32, and the position goes below them, which makes the sort stable.
  [[nodiscard]] AnyTile positions(int width, KeyAt key) const {
    const int low = std::countr_zero(static_cast<unsigned>(length_));
    const DataType dtype = DataType::uint_(width + low <= 32 ? 32 : 64);
    const auto both = [&](Items<Argument> at) { return cast(dtype, key(at)) << low | cast(dtype, integer(at[axis_])); };
    return values(dtype, both, dtype_of<int>,
                  [&](const Expr<Any>& packed) { return cast(dtype_of<int>, packed & (length_ - 1)); });
  }

  [[nodiscard]] Expr<Any> read(const AnyTile& tile, Items<Argument> at) const {
    return untyped(element(tile, at, true, span_));
  }

 private:
  /// Past the extent, up to a power of two, it has the largest key.
  [[nodiscard]] AnyTile padded(DataType dtype, KeyAt key) const {
    const Side& side = shape_.sides[axis_];
    const bool is_whole = side.capacity == length_ && is_full(Compute(span_), side);
    const auto value = [&](Items<Argument> at) {
      if (is_whole) return argument(key(at), span_);
      const auto largest = [&] { return cast(dtype, ~std::uint64_t{0}); };
      const Expr<bool> exists = integer(at[axis_]) < integer({side.extent});
      return argument(if_then_else(exists, [&] { return key(at); }, largest), span_);
    };
    return generate(dtype, with_length(length_), value, span_, "keys");
  }

  /// The first `length` keys, after the lower of each two positions that differ by `mask` has taken the smaller one.
  [[nodiscard]] AnyTile exchanged(const AnyTile& keys, int mask, int length) const {
    const auto value = [&](Items<Argument> at) {
      const Expr<int> position = integer(at[axis_]);
      Indices partner(at.begin(), at.end());
      partner[axis_] = argument(position ^ mask, span_);
      const Expr<Any> own = read(keys, at);
      const Expr<Any> other = read(keys, partner);
      const Expr<bool> is_lower = (position & static_cast<int>(std::bit_floor(static_cast<unsigned>(mask)))) == 0;
      return argument(select((own < other) == is_lower, own, other), span_);
    };
    return generate(keys.dtype, with_length(length), value, span_, "keys");
  }

  /// Sorts each bitonic run of `size`.
  [[nodiscard]] AnyTile merged(AnyTile keys, int size) const {
    while ((size /= 2) > 0) keys = exchanged(keys, size, keys.shape.sides[axis_].capacity);
    return keys;
  }

  [[nodiscard]] Shape with_length(int length) const {
    Shape shape = shape_;
    shape.sides[axis_] = Side(length, span_);
    return shape;
  }

  Shape shape_;
  std::size_t axis_;
  int count_;
  int length_ = 1;
  Span span_;
};

TIRPP_INLINE AnyTile sorted(const AnyTile& tile, int axis, int count, Order order, Span span) {
  const AtCaller caller(span);
  const SortKeys keys(tile.dtype, order);
  const SortingNetwork network(tile.shape, axis, count, span);
  return network.values(
      keys.dtype, [&](Items<Argument> at) { return keys.of(network.read(tile, at), false); }, tile.dtype,
      [&](const Expr<Any>& key) { return keys.value_of(key); });
}

TIRPP_INLINE AnyTile sorted_positions(const AnyTile& tile, int axis, int count, Order order, Span span) {
  const AtCaller caller(span);
  const SortKeys keys(tile.dtype, order);
  const SortingNetwork network(tile.shape, axis, count, span);
  const auto key = [&](const AnyTile& from, Items<Argument> at) { return keys.of(network.read(from, at), true); };
  if (keys.width <= 32) return network.positions(keys.width, [&](Items<Argument> at) { return key(tile, at); });
  // As in a radix sort, the low words go first, and then the high ones.
  const SortingNetwork of_all(tile.shape, axis, tile.shape.sides[axis_of(tile.shape, axis, span)].capacity, span);
  const AnyTile first = of_all.positions(32, [&](Items<Argument> at) { return key(tile, at) & 0xFFFFFFFFU; });
  const AnyTile halfway = take_along(tile, first, axis, span);
  const AnyTile second = network.positions(32, [&](Items<Argument> at) { return key(halfway, at) >> 32; });
  return take_along(first, second, axis, span);
}

TIRPP_INLINE AnyTile positions_along(const AnyTile& tile, int axis, Span span) {
  const std::size_t along = axis_of(tile.shape, axis, span);
  return generate(dtype_of<int>, tile.shape, [&](Items<Argument> at) { return at[along]; }, span, "positions");
}

TIRPP_INLINE void keep_first(Order order, Items<Handle> left, Items<Handle> right, Argument* results, Span span) {
  const auto beats = [&](const Expr<Any>& a, const Expr<Any>& b) -> Expr<Any> {
    const Expr<Any> is_better = order == Order::ascending ? a < b : a > b;
    return a.dtype().is_float() ? is_better || (isnan(b) && !isnan(a)) : is_better;
  };
  const Expr<Any> a = untyped(left[0]);
  const Expr<Any> b = untyped(right[0]);
  const Expr<bool> is_earlier = cast<unsigned>(integer({right[1]})) < cast<unsigned>(integer({left[1]}));
  const Expr<Any> takes_right = beats(b, a) || (is_earlier && !beats(a, b));
  for (std::size_t i = 0; i < 2; ++i)
    results[i] = {build::select(argument(takes_right, span), {right[i]}, {left[i]}, span)};
}

}  // namespace tirpp::tile::detail
