// What the tile fuzzer draws its statements from: the names in scope, pieces, buffers, loads, stores and loops.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "fuzz_values.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tile_fuzz {

/// A side of a tile, and the piece that it came from, if any.
struct Side {
  int capacity = 1;
  bool is_full = true;  ///< Under all arguments.
  int piece = -1;
  int range = -1;
};
using Sides = std::vector<Side>;

inline int size_of(const Sides& sides) {
  int size = 1;
  for (const Side& side : sides) size *= side.capacity;
  return size;
}

/// Empty if they do not agree.
inline Sides broadcast(Sides a, Sides b) {
  if (a.size() < b.size()) a.swap(b);
  for (std::size_t i = 0; i < b.size(); ++i) {
    Side& side = a[a.size() - b.size() + i];
    if (side.capacity != b[i].capacity && std::min(side.capacity, b[i].capacity) > 1) return {};
    const bool is_full = side.is_full && b[i].is_full;
    if (b[i].capacity > side.capacity) side = b[i];
    side.is_full = is_full;
  }
  return a;
}

struct Tile {
  int id = -1;
  DataType type{};
  Interval values{};  ///< At any time.
  Sides sides{};
  bool is_variable = false;

  [[nodiscard]] int rank() const { return static_cast<int>(sides.size()); }
};

/// Elements of a buffer. Its subscripts are scalars, and from `first` on one for each side.
struct Place {
  int buffer = -1;
  std::vector<Node> subscripts{};
  Sides sides{};
  int first = 0;
};

class Builder {
 protected:
  struct Loop {
    Side piece;
    bool is_grid = false;
  };

  struct Scope {
    std::vector<Tile> tiles;
    std::vector<Node> scalars;
    std::vector<Node> locals;
    Sides pieces;
    std::vector<Loop> loops;
    std::vector<Place> scratch;
    int first_variable = 0;  ///< What has an earlier name was made outside the grid.
    int trips = 1;           ///< How often it runs, at most.
    int depth = 0;
    bool has_effects = true;
    bool may_break = false;
    bool may_continue = false;
    bool may_return = false;
  };

  explicit Builder(unsigned seed) : random_(seed), oddness_(random_.pick({0, 10, 25, 40})) {}

  /// Some programs are regular throughout, since one oddity is enough to leave a fast path.
  bool odd() { return random_.percent(oddness_); }

  int new_id() {
    unread_.push_back(true);
    return static_cast<int>(unread_.size()) - 1;
  }
  void add(Node statement) { statements_.push_back(std::move(statement)); }

  Node element(const Tile& tile) {
    unread_[tile.id] = false;
    return leaf(Op::element, tile.id, tile.values, {}, tile.type);
  }
  static Node index(const Sides& sides, int axis) {
    return leaf(Op::index, -1, {0, sides[axis].capacity - 1.0}, {axis});
  }
  static Node extent(const Side& piece) { return leaf(Op::extent, piece.piece, {0, 1.0 * piece.capacity}); }
  static Node extent(const Tile& tile, int axis) {
    return leaf(Op::tile_extent, tile.id, {0, 1.0 * tile.sides[axis].capacity}, {axis});
  }
  [[nodiscard]] int end_of(int range) const { return program_.ranges[range].offset + program_.ranges[range].length; }
  [[nodiscard]] Node start(const Side& piece) const {
    return leaf(Op::start, piece.piece, {0, 1.0 * end_of(piece.range)});
  }
  [[nodiscard]] Node bound(int range, int end) const {
    return leaf(Op::bound, -1, {0, 1.0 * end_of(range)}, {range, end});
  }

  Tile define(Node statement, DataType type, Interval values, Sides sides) {
    statement.id = new_id();
    statement.type = type;
    scope_.tiles.push_back({statement.id, type, values, std::move(sides), statement.op != Op::load});
    add(std::move(statement));
    return scope_.tiles.back();
  }

  Tile map(const std::vector<Tile>& operands, const Node& value) {
    Node statement{Op::map, -1, {value}};
    Sides sides;
    for (const Tile& operand : operands) {
      statement.children.push_back(element(operand));
      sides = broadcast(sides, operand.sides);
    }
    return define(statement, value.type, value.values, sides);
  }

  Tile generate(const Sides& sides, const Node& value) {
    Node statement{Op::generate, -1, {value}};
    for (const Side& side : sides) statement.children.push_back({Op::piece, side.piece, {}, {0, 1}});
    return define(statement, value.type, value.values, sides);
  }

  Tile fit(const Tile& tile, DataType type, Interval allowed = {-HUGE_VAL, HUGE_VAL}) {
    if (tile.type == type && (allowed & exact_in(type)).holds(tile.values)) return tile;
    return map({tile}, fitted(element(tile), type, allowed));
  }

  void assign(const Tile& target, const Tile& value) {
    add({Op::assign, -1, {element(target), element(value)}});
    unread_[target.id] = true;
  }

  int any_capacity(int most) {
    for (;;) {
      const int capacity =
          random_.percent(odd() ? 20 : 70)
              ? 1 << random_.below(13)
              : random_.pick({1, 3, 5, 6, 7, 12, 17, 24, 31, 33, 48, 65, 96, 100, 130, 192, 384, 1000});
      if (capacity <= std::max(most, 1)) return capacity;
    }
  }

  Side new_piece(const Range& range) {
    program_.ranges.push_back(range);
    const bool is_full = range.stop == Source::constant && range.length % range.capacity == 0;
    return {range.capacity, is_full, new_id(), static_cast<int>(program_.ranges.size()) - 1};
  }

  Range any_range(int capacity, int count) {
    Range range{capacity, capacity * count};
    range.stop = random_.percent(25) ? Source::constant : odd() ? Source::loaded : Source::parameter;
    if (range.stop == Source::constant && odd()) range.length -= random_.below(capacity);
    return range;
  }

  Side whole(int capacity, bool is_full) {
    const Side piece = new_piece(is_full ? Range{capacity, capacity} : any_range(capacity, 1));
    add({Op::whole, piece.piece, {bound(piece.range, 1)}, {capacity}});
    return scope_.pieces.emplace_back(piece);
  }

  Side whole_of(std::initializer_list<int> capacities) {
    const int capacity = random_.pick(capacities);
    return whole(capacity, !odd());
  }

  /// The piece of a loop that is yet to be made.
  Side cut(int capacity, int count) {
    Range range = any_range(capacity, count);
    if (odd()) {
      range.offset = random_.pick({1, 3, 8, 16});
      if (range.stop != Source::constant) range.start = random_.pick({Source::constant, Source::parameter, range.stop});
    }
    return new_piece(range);
  }

  Side any_piece(int most) {
    for (int tries = 0; tries < 2 && !scope_.pieces.empty(); ++tries) {
      const Side piece = random_.percent(50) ? scope_.pieces.back() : random_.pick(scope_.pieces);
      if (piece.capacity <= most && random_.percent(80)) return piece;
    }
    const int capacity = any_capacity(most);
    return whole(capacity, random_.percent(40));
  }

  Sides pieces_for(Sides sides) {
    for (Side& side : sides) {
      if (side.piece < 0) side = whole(side.capacity, !odd());
    }
    return sides;
  }

  /// A new buffer. With `is_owned`, no two items of a grid have the same elements of it.
  Place new_place(Role role, DataType type, Interval values, const Sides& pieces, bool is_owned) {
    Buffer buffer{role, type, values & exact_in(type)};
    buffer.is_strided = odd();
    buffer.is_const = role == Role::input && !odd();
    Place place{static_cast<int>(program_.buffers.size()), {}, pieces};
    const auto add_dimension = [&](const Dimension& dimension, const Node& subscript) {
      buffer.dimensions.push_back(dimension);
      place.subscripts.push_back(subscript);
    };
    for (const auto& [piece, is_grid] : scope_.loops) {
      if (tp::detail::ranges::count(pieces, piece.piece, &Side::piece) != 0) continue;
      const int chance = role == Role::input ? 35 : role == Role::output && is_owned ? 80 : 0;
      if (!(is_grid && is_owned) && !random_.percent(chance)) continue;
      const Node ordinal = apply(Kind::Div, {start(piece), constant(piece.capacity)});
      if (piece.capacity == 1) add_dimension(dimension_for(piece, 0), start(piece));
      if (piece.capacity > 1) add_dimension({end_of(piece.range) / piece.capacity + 1}, ordinal);
    }
    place.first = static_cast<int>(place.subscripts.size());
    for (const Side& piece : pieces) {
      const int shift = odd() && odd() ? random_.pick({1, 2, 8, 16}) : 0;
      add_dimension(dimension_for(piece, shift), {Op::piece, piece.piece, {}, {shift, 1}});
    }
    if (pieces.empty() || (odd() && odd())) add_dimension({2}, constant(1));
    if (buffer.dimensions.back().range >= 0 && !pieces.empty()) {
      Range& range = program_.ranges[pieces.back().range];
      if (buffer.dimensions.size() > 1 || range.start != Source::constant)
        range.granule = std::max(range.granule, std::gcd(range.capacity, 16 / type.bytes()));
    }
    program_.buffers.push_back(buffer);
    return place;
  }

  Dimension& dimension_of(const Place& place, int axis) {
    return program_.buffers[place.buffer].dimensions[place.first + axis];
  }

  /// `indices` takes the place of a piece, in a dimension of `size`.
  void index_with(Place& place, int axis, const Tile& indices, int size) {
    dimension_of(place, axis) = {size};
    place.subscripts[place.first + axis] = {Op::gather, element(indices).id};
    place.sides.insert(place.sides.erase(place.sides.begin() + axis), indices.sides.begin(), indices.sides.end());
  }

  [[nodiscard]] Node access(Op op, const Place& place) const {
    const Buffer& buffer = program_.buffers[place.buffer];
    return {op, -1, place.subscripts, {}, buffer.type, buffer.values, Kind::Add, place.buffer};
  }

  Tile load(const Place& place) {
    const Node statement = access(Op::load, place);
    return define(statement, statement.type, statement.values, place.sides);
  }
  Tile load(DataType type, Interval values, const Sides& sides) {
    return load(new_place(Role::input, type, values, pieces_for(sides), false));
  }

  /// The value comes after the subscripts.
  void put(Op op, const Place& place, const Node& value, Operation operation = Kind::Add) {
    Node statement = access(op, place);
    statement.children.push_back(value);
    statement.operation = operation;
    add(std::move(statement));
  }

  Place new_output(DataType type, const Sides& pieces, bool is_owned = true) {
    return new_place(Role::output, type, {type.is_bool() ? 0.0 : 1.0, 7}, pieces, is_owned);
  }

  void store(const Tile& tile, double tolerance = 0) {
    Sides sides = tile.sides;
    for (Side& side : sides) {
      if (side.capacity == 1 && size_of(sides) <= room_ && odd()) side = any_piece(8);
    }
    const Place place = new_output(tile.type, pieces_for(sides));
    program_.buffers.back().tolerance = tolerance;
    put(Op::store, place, element(tile));
  }

  /// Stores the tiles and the locals from these on that nothing has read.
  void observe(std::size_t first_tile, std::size_t first_local) {
    for (std::size_t i = first_tile; i < scope_.tiles.size(); ++i) {
      if (unread_[scope_.tiles[i].id]) store(Tile(scope_.tiles[i]));
    }
    for (std::size_t i = first_local; i < scope_.locals.size(); ++i) {
      const Node local = scope_.locals[i];
      if (unread_[local.id]) put(Op::write, new_output(local.type, {}), local);
      unread_[local.id] = false;
    }
  }

  Node block(Callback<void()> body) {
    const Scope outer = scope_;
    std::vector<Node> before = std::exchange(statements_, {});
    ++scope_.depth;
    body();
    if (scope_.has_effects) observe(outer.tiles.size(), outer.locals.size());
    scope_ = outer;
    return {Op::sequence, -1, std::exchange(statements_, std::move(before))};
  }

  /// The first of `limits`, if any, stops the loop early.
  void loop(Op op, const Sides& cuts, Callback<void()> body, const std::vector<Node>& limits = {}) {
    Node statement{op};
    for (const Side& piece : cuts) {
      const Node stop = limits.empty() ? bound(piece.range, 1) : monotone(Kind::Min, bound(piece.range, 1), limits[0]);
      const bool gives_indices = piece.capacity == 1 && program_.ranges[piece.range].offset == 0 && !odd();
      statement.children.push_back(
          {Op::cut, piece.piece, {bound(piece.range, 0), stop}, {gives_indices ? 0 : piece.capacity}});
    }
    statement.children.push_back(block([&] {
      for (const Side& piece : cuts) {
        const Range& range = program_.ranges[piece.range];
        scope_.pieces.push_back(piece);
        scope_.loops.push_back({piece, op == Op::grid});
        scope_.trips *= tp::ceildiv(range.length, range.capacity);
        if (op == Op::grid && (range.stop == Source::loaded || scope_.depth > 1)) scope_.may_return = false;
      }
      if (op == Op::grid) {
        scope_.first_variable = static_cast<int>(unread_.size());
        scope_.scratch.clear();
      }
      scope_.may_break = op != Op::grid;
      scope_.may_continue = true;
      body();
    }));
    add(std::move(statement));
  }

  Program program_;
  Random random_;
  Scope scope_;
  std::vector<Node> statements_;  // Of the innermost block.
  std::vector<bool> unread_;      // By name.
  int room_ = 256;                // How many elements a new tile may have.

 private:
  Dimension dimension_for(const Side& piece, int shift) {
    const Source stop = program_.ranges[piece.range].stop;
    if (stop == Source::parameter && shift == 0 && !odd()) return {0, piece.range, 0, 1, true};
    if (stop != Source::constant || odd()) return {0, piece.range, shift};
    return {end_of(piece.range) + shift + (odd() ? random_.pick({1, 8}) : 0), piece.range, shift};
  }

  int oddness_;
};

}  // namespace tile_fuzz
