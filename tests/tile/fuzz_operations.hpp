// The tile fuzzer's operations that make tiles: loads, arithmetic, reductions, scans and changes of shape.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "fuzz_builder.hpp"

namespace tile_fuzz {

class Operations : public Builder {
 protected:
  using Builder::Builder;

  Node any_scalar(int depth = 1) {
    if (depth > 0 && random_.percent(35)) {
      const Node first = any_scalar(depth - 1);
      return arithmetic(random_, first, any_scalar(depth - 1));
    }
    if (!scope_.locals.empty() && random_.percent(50)) return random_.pick(scope_.locals);
    if (!scope_.scalars.empty() && random_.percent(50)) return random_.pick(scope_.scalars);
    if (!scope_.loops.empty() && random_.percent(35)) return start(random_.pick(scope_.loops).piece);
    if (!scope_.pieces.empty() && random_.percent(30)) return extent(random_.pick(scope_.pieces));
    const DataType type = any_type(random_);
    return access(Op::read, new_place(Role::input, type, any_values(random_, type), {}, false));
  }

  Node let(const Node& value) {
    add({Op::let, new_id(), {value}});
    return scope_.scalars.emplace_back(leaf(Op::scalar, statements_.back().id, value.values, {}, value.type));
  }

  Sides any_sides() {
    Sides sides(random_.pick({1, 1, 2, 2, 2, 2, 3, 3, 4}));
    const int first = random_.below(sides.size());
    for (std::size_t i = 0; i < sides.size(); ++i) {
      const int later = static_cast<int>(sides.size() - 1 - i);
      sides[(first + i) % sides.size()] = any_piece(room_ / size_of(sides) >> later);
    }
    return sides;
  }

  Tile any_load(const Sides& sides) {
    const DataType type = any_type(random_);
    return load(type, any_values(random_, type), sides);
  }

  /// Indices below `size`, which are wild past the pieces if they are loaded.
  Tile any_indices(const Sides& sides, int size) {
    const DataType type = random_.pick({int32, int32, int32, dtype_of<std::int64_t>, dtype_of<std::uint8_t>});
    if (random_.percent(70)) return load(type, {0, size - 1.0}, sides);
    return fit(any_load(sides), type, {0, size - 1.0});
  }

  Tile gathered(DataType type, Interval values, const Sides& given) {
    Sides pieces = pieces_for(given);
    const int axis = random_.percent(50) ? 0 : random_.below(pieces.size());
    const int count = axis + 1 < std::ssize(pieces) && random_.percent(25) ? 2 : 1;
    const int size = random_.between(2, 19);
    const Tile indices = any_indices({pieces.begin() + axis, pieces.begin() + axis + count}, size);
    if (count == 2) pieces.erase(pieces.begin() + axis);
    Place place = new_place(Role::input, type, values, pieces, false);
    index_with(place, axis, indices, size);
    return load(place);
  }

  /// One element for each group along a side: scales that are repeated, or words that are unpacked.
  Tile grouped(const Sides& given) {
    const Sides pieces = pieces_for(given);
    const int axis = random_.percent(70) ? static_cast<int>(pieces.size()) - 1 : random_.below(pieces.size());
    const int count = random_.pick({2, 4, 8, 8});
    const Range range = program_.ranges[pieces[axis].range];
    if (range.capacity % count != 0 || range.offset != 0) return any_load(pieces);
    const bool is_packed = random_.percent(60);
    const DataType type = is_packed ? DataType::uint_(4 * count) : any_type(random_);
    Place place = new_place(Role::input, type, is_packed ? exact_in(type) : Interval{-3, 3}, pieces, false);
    dimension_of(place, axis) = {0, pieces[axis].range, 0, count};
    place.subscripts[place.first + axis].numbers = {0, count};
    place.sides[axis] = {range.capacity / count, pieces[axis].is_full};
    program_.ranges[pieces[axis].range].granule = std::gcd(range.capacity, count * 16 / type.bytes());
    Tile words = repeat(load(place), axis, count);
    words.sides[axis] = pieces[axis];
    if (!is_packed) return words;
    // As `tile::unpack<4>` has it.
    const Node place_in_word = apply(Kind::Mod, {index(pieces, axis), constant(count)}) * constant(4);
    const Node shifted = apply(Intrinsic::shift_right, {cast(dtype_of<unsigned>, element(words)), place_in_word});
    const Node bits = cast(int32, apply(Intrinsic::bitwise_and, {shifted, constant(15, shifted.type)}, {0, 15}));
    return map({words},
               random_.percent(50) ? bits : apply(Intrinsic::bitwise_xor, {bits, constant(8)}, {0, 15}) - constant(8));
  }

  /// A position along some side, as `tile::indices` has it where the side is a piece.
  Node any_position(const Sides& sides) {
    const int axis = random_.below(sides.size());
    return sides[axis].piece < 0 ? index(sides, axis) : start(sides[axis]) + index(sides, axis);
  }

  Tile new_tile() {
    const Sides sides = any_sides();
    const int choice = random_.below(10);
    if (choice == 0) return grouped(sides);
    if (choice == 1) return generate(sides, any_position(sides));
    if (choice > 3) return any_load(sides);
    const DataType type = any_type(random_);
    if (choice == 2) return gathered(type, any_values(random_, type), sides);
    Node fill = constant(1, type);
    Tile filled = generate(sides, fill);
    return scope_.tiles.back() = {filled.id, type, exact_in(type) & Interval{-6, 6}, sides, true};
  }

  /// Usually the latest that nothing has read, so that operations form chains and few results need a store.
  Tile any_tile() {
    if (scope_.tiles.empty() || random_.percent(8)) return new_tile();
    for (std::size_t i = scope_.tiles.size(); i-- > 0;) {
      if (unread_[scope_.tiles[i].id] && random_.percent(85)) return scope_.tiles[i];
    }
    return random_.pick(scope_.tiles);
  }

  /// Sides that broadcast to `sides`, and may have other extents.
  Sides sides_within(Sides sides) {
    if (random_.percent(20)) sides.erase(sides.begin(), sides.begin() + random_.below(sides.size()));
    for (Side& side : sides) {
      const int choice = random_.below(10);
      if (choice < 2) side = whole(choice == 0 ? 1 : side.capacity, choice == 0 && !odd());
    }
    return sides;
  }

  /// Another tile that broadcasts to `tile`.
  Tile partner(const Tile& tile) {
    for (std::size_t i = scope_.tiles.size(); i-- > 0;) {
      const Tile& other = scope_.tiles[i];
      const Sides both = broadcast(tile.sides, other.sides);
      const bool fits = both.size() == tile.sides.size() && size_of(both) == size_of(tile.sides);
      if (fits && other.id != tile.id && random_.percent(unread_[other.id] ? 90 : 45)) return other;
    }
    return any_load(sides_within(tile.sides));
  }

  /// With `may_grow`, a side of one may be stretched.
  Tile combined(const Tile& tile, bool may_grow = false) {
    const int choice = random_.below(10);
    if (choice == 0) return map({tile}, arithmetic(random_, element(tile), constant(3)));
    if (choice == 1) {
      const Node scalar = any_scalar();
      const Node operand = random_.percent(75) ? let(scalar) : scalar;
      return map({tile}, arithmetic(random_, element(tile), operand));
    }
    if (choice == 2) {
      const Node first = any_position(tile.sides);
      const Node second = random_.percent(60) ? any_position(tile.sides) : let(fitted(any_scalar(), int32, {0, 999}));
      const Node mask = apply(random_.pick({Kind::LT, Kind::LE, Kind::GT, Kind::GE, Kind::NE}), {first, second});
      const Node fill = constant(1, tile.type);
      return map({tile}, random_.percent(70) ? select(mask, element(tile), fill) : select(mask, fill, element(tile)));
    }
    Sides wider = tile.sides;
    for (Side& side : wider) {
      if (may_grow && choice == 3 && side.capacity == 1) side = any_piece(std::max(room_ / size_of(wider), 1));
    }
    const Tile other = size_of(wider) > size_of(tile.sides) ? any_load(wider) : partner(tile);
    return map({tile, other}, arithmetic(random_, element(tile), element(other)));
  }

  /// Arithmetic that would fault at the positions that do not exist, whether they hold zeros or what is in memory.
  Tile trapped(const Tile& tile) {
    const int choice = random_.below(5);
    const Node value = fitted(element(tile), int32, {0, 1000});
    if (choice == 0) {
      const int axis = random_.below(tile.rank());
      return map({tile}, apply(Kind::Div, {value, extent(tile, axis) - index(tile.sides, axis)}, {0, 1000}));
    }
    const Tile other = load(int32, choice == 1 ? Interval{100, 102} : Interval{1, 8}, sides_within(tile.sides));
    const Node own = element(other);
    if (choice == 1) return map({tile, other}, (own - constant(101)) * constant(0x1p30) + value);
    if (choice == 2) return map({tile, other}, apply(Intrinsic::shift_left, {value, own - constant(1)}, {0, 128000}));
    return map({tile, other}, apply(choice == 3 ? Kind::Div : Kind::Mod, {value, own}, {0, 1000}));
  }

  /// A reduction or a scan. `results` are in terms of `left` and `right`.
  Tile along(Op op, const std::vector<Tile>& tiles, int axis, const std::vector<Node>& results,
             const std::vector<Node>& identities, Interval values) {
    Node statement{op, -1, {}, {axis, static_cast<int>(tiles.size())}};
    Sides sides;
    for (const Tile& tile : tiles) {
      statement.children.push_back(element(tile));
      sides = broadcast(sides, tile.sides);
    }
    for (const auto* list : {&results, &identities})
      statement.children.insert(statement.children.end(), list->begin(), list->end());
    if (op == Op::reduce) sides[axis] = {};
    Tile first = define(statement, tiles[0].type, values, sides);
    if (tiles.size() == 2) scope_.tiles.push_back({new_id(), tiles[1].type, results[1].values, sides, true});
    return first;
  }

  static Node left(const Tile& tile, int which = 0) { return leaf(Op::left, -1, tile.values, {which}, tile.type); }
  static Node right(const Tile& tile, int which = 0) { return leaf(Op::right, -1, tile.values, {which}, tile.type); }

  Tile plainly(Op op, Kind kind, const Tile& tile, int axis, double identity, Interval values = {}) {
    return along(op, {tile}, axis, {apply(kind, {left(tile), right(tile)})}, {constant(identity, tile.type)}, values);
  }

  /// A reduction or a scan.
  Tile folded(Op op, const Tile& given) {
    const int axis = random_.below(given.rank());
    const int count = given.sides[axis].capacity;
    const int choice = random_.below(8);
    if (choice < 3) {
      const DataType type = exact_in(given.type).high >= 4 * count && odd() ? given.type : sum_type(given.type);
      const double most = std::floor(exact_in(type).high / count);
      const Tile tile = fit(given, type, {-most, most});
      return plainly(op, Kind::Add, tile, axis, 0,
                     Interval{tile.values.low * count, tile.values.high * count} | tile.values | Interval{0, 0});
    }
    const Tile tile = fit(given, given.type);
    if (choice < 5) {
      const bool is_max = choice == 3;
      const Node end = constant(is_max ? tile.values.low : tile.values.high, tile.type);
      const double extreme = tile.type.bits() == 8 && tile.type.is_float() ? NAN : is_max ? -HUGE_VAL : HUGE_VAL;
      const Kind kind = is_max ? Kind::Max : Kind::Min;
      Tile result = plainly(op, kind, tile, axis, tile.type.is_bool() ? end.values.low : extreme, tile.values);
      if (op == Op::scan) return result;
      scope_.tiles.pop_back();  // Of no elements, it is the extreme.
      return map({result}, apply(kind, {element(result), end}, tile.values));
    }
    if (choice == 5 && op == Op::scan) {
      const Node latest = select(apply(Kind::GT, {right(tile), constant(0, tile.type)}), right(tile), left(tile));
      return along(op, {tile}, axis, {latest}, {}, tile.values);
    }
    if (choice == 6 && op == Op::scan) {
      // Affine maps, composed modulo 2^32.
      const Tile terms = fit(tile, dtype_of<unsigned>);
      const Tile other = fit(partner(tile), terms.type, {0, 1000});
      const Tile factors = map({other}, element(other) * constant(2, terms.type) + constant(1, terms.type));
      Node factor = left(factors, 1) * right(factors, 1);
      factor.values = exact_in(terms.type);
      return along(op, {terms, factors}, axis, {left(terms) * right(factors, 1) + right(terms), factor}, {},
                   factor.values);
    }
    // The first of the largest, and where it is.
    const Tile places = map({tile}, index(tile.sides, axis));
    const Node is_earlier = apply(Kind::LT, {right(places, 1), left(places, 1)});
    const Node wins =
        select(apply(Kind::EQ, {left(tile), right(tile)}), is_earlier, apply(Kind::GT, {right(tile), left(tile)}));
    Node place = select(wins, right(places, 1), left(places, 1));
    place.values.high = count;
    return along(op, {tile, places}, axis, {select(wins, right(tile), left(tile)), place},
                 {constant(tile.values.low, tile.type), constant(count)}, tile.values);
  }

  Tile moved(Op op, const Tile& tile, std::vector<int> numbers, Sides sides) {
    return define({op, -1, {element(tile)}, std::move(numbers)}, tile.type, tile.values, std::move(sides));
  }

  Tile permute(const Tile& tile, const std::vector<int>& order) {
    Sides sides;
    for (const int axis : order) sides.push_back(tile.sides[axis]);
    return moved(Op::permute, tile, order, sides);
  }

  Tile repeat(const Tile& tile, int axis, int count) {
    Sides sides = tile.sides;
    sides[axis] = {sides[axis].capacity * count, sides[axis].is_full};
    return moved(Op::repeat, tile, {axis, count}, sides);
  }

  /// Of the sides that are joined or split only the first may be short, and it must fill whole rows.
  Tile reshaped(const Tile& tile) {
    Sides sides = tile.sides;
    if (tp::detail::ranges::any_of(sides, [](const Side& side) { return side.capacity == 1 && !side.is_full; }))
      return shuffled(tile);
    const int axis = random_.below(sides.size());
    const Side side = sides[axis];
    int row = side.is_full ? random_.between(1, side.capacity) : 1;
    while (side.capacity % row != 0) --row;
    if (side.is_full && axis > 0 && random_.percent(70)) {
      sides[axis - 1] = {sides[axis - 1].capacity * side.capacity / row, sides[axis - 1].is_full};
      sides[axis] = {row};
      if (row == 1) sides.erase(sides.begin() + axis);
    } else if (sides.size() < 4) {
      if (row > 1) sides[axis] = {side.capacity / row};
      sides.insert(sides.begin() + axis + 1, {row});
    }
    std::vector<int> sizes;
    for (const Side& each : sides) sizes.push_back(each.capacity);
    return moved(Op::reshape, tile, sizes, sides);
  }

  /// The elements at computed indices.
  Tile shuffled(const Tile& tile) {
    std::vector<Tile> operands{tile};
    Node value = element(tile);
    value.op = Op::element_at;
    for (int axis = 0; axis < tile.rank(); ++axis) value.children.push_back(index(tile.sides, axis));
    const int axis = random_.below(tile.rank());
    Node& at = value.children[axis];
    const int choice = random_.below(5);
    if (choice == 0) at = extent(tile, axis) - constant(1) - at;
    if (choice == 1) at = monotone(Kind::Max, at - constant(random_.between(1, 3)), constant(0));
    if (choice == 2) at = apply(Intrinsic::bitwise_and, {at, constant(random_.pick({-2, -4, 3, 0}))});
    if (choice == 3) at = modulo(at * constant(3) + any_position(tile.sides), extent(tile, axis));
    if (choice == 4) at = modulo(fitted(element(operands.emplace_back(partner(tile))), int32), extent(tile, axis));
    return map(operands, value);
  }

  Tile rearranged(const Tile& tile) {
    const int choice = random_.below(7);
    const int axis = random_.below(tile.rank());
    const bool has_room = size_of(tile.sides) <= room_;
    Sides sides = tile.sides;
    if (choice < 2 && tile.rank() > 1) {
      std::vector<int> order(tile.rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order[(axis + random_.between(1, tile.rank() - 1)) % tile.rank()]);
      if (tile.rank() > 2) std::swap(order.back(), order[random_.below(order.size())]);
      return permute(tile, order);
    }
    if (choice == 2) {
      const int capacity = sides[axis].capacity;
      const int first = random_.percent(50) ? random_.pick({0, capacity / 2}) : random_.below(capacity);
      const int stop = random_.percent(50) ? capacity : random_.between(first + 1, capacity);
      const int step = random_.pick({1, 1, 2, 3});
      sides[axis] = {tp::ceildiv(stop - first, step), sides[axis].is_full};
      return moved(Op::slice, tile, {axis, first, stop, step}, sides);
    }
    if (choice == 3 && has_room) {
      if (random_.percent(60)) sides[axis] = any_piece(2 * sides[axis].capacity);
      const Tile other = load(tile.type, any_values(random_, tile.type), sides);
      sides[axis] = {tile.sides[axis].capacity + other.sides[axis].capacity};
      for (int i = 0; i < tile.rank(); ++i) sides[i].is_full = tile.sides[i].is_full && other.sides[i].is_full;
      return define({Op::concatenate, -1, {element(tile), element(other)}, {axis}}, tile.type,
                    tile.values | other.values, sides);
    }
    if (choice == 4 && has_room) return repeat(tile, axis, random_.between(2, 4));
    return random_.percent(55) ? reshaped(tile) : shuffled(tile);
  }
};

}  // namespace tile_fuzz
