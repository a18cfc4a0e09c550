// The tile fuzzer's scalar code, and its effects: scatters, atomics, and memory that is both read and written.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "fuzz_products.hpp"

namespace tile_fuzz {

class Effects : public Products {
 protected:
  using Products::Products;

  void branch(const Node& holds, Callback<void()> body, Callback<void()> otherwise = nullptr) {
    Node statement{Op::branch, -1, {holds, block(body)}};
    if (otherwise) statement.children.push_back(block(otherwise));
    add(std::move(statement));
  }

  Node new_local(const Node& first, Interval values) {
    add({Op::local, new_id(), {first}});
    return scope_.locals.emplace_back(leaf(Op::scalar, statements_.back().id, values | first.values, {}, first.type));
  }

  /// Runs `body` if all of `extents` are positive.
  void if_any(const std::vector<Node>& extents, Callback<void()> body) {
    Node least = extents[0];
    for (std::size_t i = 1; i < extents.size(); ++i) least = monotone(Kind::Min, least, extents[i]);
    branch(apply(Kind::GT, {least, constant(0)}), body);
  }

  void scalar_code() {
    const int choice = random_.below(5);
    if (choice == 0) return void(new_local(fitted(any_scalar(), int32), {-6, 6}));
    if (choice == 1 && !scope_.locals.empty() && scope_.locals.back().id >= scope_.first_variable) {
      const Node local = scope_.locals.back();
      add({Op::set, -1, {local, fitted(arithmetic(random_, local, any_scalar()), local.type, local.values)}});
      unread_[local.id] = true;
      return;
    }
    const Tile tile = any_tile();
    const Node local = new_local(constant(0, tile.type), tile.values);
    Node value = leaf(Op::element_at, tile.id, tile.values, {}, tile.type);
    std::vector<Node> extents;
    for (int axis = 0; axis < tile.rank(); ++axis) {
      const Node& last = extents.emplace_back(extent(tile, axis));
      const int where = random_.below(4);
      value.children.push_back(where < 2    ? constant(0)
                               : where == 2 ? last - constant(1)
                                            : modulo(fitted(any_scalar(0), int32), last));
    }
    const auto take = [&] { add({Op::set, -1, {local, value}}); };
    tp::detail::ranges::all_of(tile.sides, [](const Side& side) { return side.is_full; }) ? take()
                                                                                          : if_any(extents, take);
  }

  void effect() {
    const int choice = random_.below(12);
    if (choice < 4) return use_scratch();
    if (choice == 4) {
      // Each shows it if more than one thread of the CTA has made it.
      const Place counter = new_output(int32, {});
      if (random_.percent(50))
        return put(Op::write, counter, access(Op::read, counter) + fitted(any_scalar(), int32, {1, 9}));
      put(Op::ticket, counter, constant(1));
      statements_.back().id = new_id();
      scope_.scalars.push_back(leaf(Op::scalar, statements_.back().id, {0, 7.0 + scope_.trips}));
      return void(new_local(scope_.scalars.back(), {0, 7}));
    }
    const Tile tile = any_tile();
    if (choice < 7) return softmax(tile);
    if (choice < 9) return scatter(tile);
    choice == 9 ? store(tile) : atomic(tile);
  }

  void scatter(const Tile& tile) {
    const Sides pieces = pieces_for(tile.sides);
    const int axis = random_.below(pieces.size());
    const Side piece = pieces[axis];
    const int size = end_of(piece.range) / 3 * 3 + 4;
    Tile indices;
    if (random_.percent(50)) {
      const Place source = new_place(Role::input, int32, {0, size - 1.0}, {piece}, false);
      program_.buffers.back().distinct_along = source.first;
      indices = load(source);
    } else {
      indices = generate({piece}, modulo((start(piece) + index({piece}, 0)) * constant(3), constant(size)));
    }
    Place place = new_output(tile.type, pieces);
    index_with(place, axis, indices, size);
    put(Op::store, place, element(tile));
  }

  void atomic(const Tile& given) {
    using enum Intrinsic;
    DataType type = given.type.bits() >= 16 ? given.type : sum_type(given.type);
    const Intrinsic op = type.is_integer() && random_.percent(30)
                             ? random_.pick({atomic_and, atomic_or, atomic_xor})
                             : random_.pick({atomic_add, atomic_add, atomic_min, atomic_max});
    const double terms = op == atomic_add ? 1.0 * scope_.trips * size_of(given.sides) : 1;
    if (exact_in(type).high < 7 + 2 * terms) type = sum_type(type);
    const double most = std::floor((exact_in(type).high - 7) / terms);
    const Tile tile = fit(given, type, {-most, most});
    const Sides pieces = pieces_for(tile.sides);
    Place place = new_output(type, pieces, false);
    if (random_.percent(50)) {
      const int axis = random_.below(pieces.size());
      index_with(place, axis, any_indices({pieces[axis]}, 5), 5);
    }
    put(Op::atomic, place, element(tile), op);
  }

  /// The place under either of its names, and further on along a side that no grid shares out.
  Place any_view(Place place, bool writes) {
    const std::size_t twin = place.buffer + 1;
    if (twin < program_.buffers.size() && program_.buffers[twin].twin == place.buffer &&
        !(writes && program_.buffers[twin].is_const) && random_.percent(50))
      ++place.buffer;
    for (int axis = 0; axis < std::ssize(place.sides); ++axis) {
      int& shift = place.subscripts[place.first + axis].numbers[0];
      if (!is_of_grid(place.sides[axis])) shift = random_.pick({0, 0, std::min(shift, 1), shift});
    }
    return place;
  }

  [[nodiscard]] bool is_of_grid(const Side& side) const {
    return tp::detail::ranges::any_of(scope_.loops,
                                      [&](const Loop& each) { return each.is_grid && each.piece.piece == side.piece; });
  }

  void new_scratch() {
    const Tile like = any_tile();
    Place place = new_place(Role::scratch, like.type, {-6, 6}, pieces_for(like.sides), true);
    const int axis = random_.below(like.rank());
    if (const Side& side = place.sides[axis]; !is_of_grid(side)) {
      dimension_of(place, axis) = {0, side.range, side.capacity};
      place.subscripts[place.first + axis].numbers[0] = side.capacity;
    }
    if (random_.percent(40)) {
      Buffer twin = program_.buffers.back();
      twin.twin = place.buffer;
      twin.is_const = random_.percent(50);
      program_.buffers.push_back(twin);
    }
    scope_.scratch.push_back(place);
  }

  /// Loads and stores of the same memory, as tiles and as scalars.
  void use_scratch() {
    if (scope_.scratch.empty() || random_.percent(15)) new_scratch();
    const Place place = random_.pick(scope_.scratch);
    const Buffer buffer = program_.buffers[place.buffer];
    const Tile before = load(any_view(place, false));
    const Tile changed = random_.percent(40) ? shuffled(before) : combined(before);
    const Tile value = fit(changed, buffer.type, buffer.values);
    put(Op::store, any_view(place, true), element(value));
    if (random_.percent(30)) {
      const bool writes = random_.percent(50);
      Place one = any_view(place, writes);
      std::vector<Node> extents;
      for (int axis = 0; axis < std::ssize(one.sides); ++axis) {
        Node& subscript = one.subscripts[one.first + axis];
        subscript =
            start(one.sides[axis]) + extents.emplace_back(extent(one.sides[axis])) + constant(subscript.numbers[0] - 1);
      }
      const Node local = new_local(constant(1, buffer.type), buffer.values);
      if_any(extents,
             [&] { writes ? put(Op::write, one, local) : add({Op::set, -1, {local, access(Op::read, one)}}); });
    }
    if (random_.percent(60)) load(any_view(place, false));
  }

  /// A corner of what an earlier launch has written.
  void reread() {
    Place place{random_.pick(finished_)};
    for (int axis = 0; axis < std::ssize(program_.buffers[place.buffer].dimensions); ++axis) {
      const int capacity = any_capacity(std::min(room_ / size_of(place.sides), 32));
      Side piece = new_piece({capacity, capacity});
      piece.is_full = false;
      Node size = leaf(Op::buffer_extent, -1, {}, {axis});
      size.buffer = place.buffer;
      add({Op::whole, piece.piece, {monotone(Kind::Min, size, constant(capacity))}, {capacity}});
      place.sides.push_back(piece);
      place.subscripts.push_back({Op::piece, piece.piece, {}, {0, 1}});
    }
    load(place);
  }

  std::vector<int> finished_;  // The scratch buffers of earlier launches.
};

}  // namespace tile_fuzz
