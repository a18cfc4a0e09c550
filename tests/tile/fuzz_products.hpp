// The tile fuzzer's matrix products and softmaxes. Only a softmax is inexact, so its result goes straight to a store.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "fuzz_operations.hpp"

namespace tile_fuzz {

class Products : public Operations {
 protected:
  using Operations::Operations;

  struct Factor {
    DataType type;
    bool tf32 = false;
  };

  Factor any_factor() {
    if (random_.percent(50)) return {random_.pick({dtype_of<tp::f16>, dtype_of<tp::bf16>})};
    if (random_.percent(30)) return {float32, random_.percent(60)};
    if (random_.percent(15))
      return {random_.pick({dtype_of<double>, int32, dtype_of<std::int16_t>, dtype_of<std::uint64_t>})};
    return {random_.pick({dtype_of<tp::f8e4m3>, dtype_of<tp::f8e5m2>, dtype_of<std::int8_t>, dtype_of<std::uint8_t>})};
  }

  /// Small enough that every sum is exact, in tf32 and in the few bits that the tensor cores keep for fp8.
  static Interval allowed(DataType type, bool is_large) {
    const double most = is_large && (type.is_integer() || type.bits() > 8) ? 256 : 4;
    return exact_in(type) & Interval{-most, most};
  }

  /// With `has_all`, it has every position that the pieces have.
  Tile operand(DataType type, const Side& rows, const Side& columns, bool is_large, bool has_all = false) {
    const Interval limit = allowed(type, is_large);
    for (const Tile& tile : scope_.tiles) {
      const bool fits =
          tile.rank() == 2 && tile.sides[0].capacity == rows.capacity && tile.sides[1].capacity == columns.capacity;
      if (fits && !has_all && random_.percent(15)) return fit(Tile(tile), type, limit);
    }
    const Interval values = type.is_integer() ? limit : Interval{-2, 2};
    const bool is_flipped = random_.percent(50);
    const Sides sides = is_flipped ? Sides{columns, rows} : Sides{rows, columns};
    const int choice = odd() || random_.percent(10) ? random_.below(4) : -1;
    Tile tile = choice == 0   ? gathered(type, values, sides)
                : choice == 1 ? grouped(sides)
                : choice == 2 ? load(any_type(random_), values, sides)
                              : load(type, values, sides);
    if (choice == 3 && !has_all) tile = combined(tile);
    tile = fit(tile, type, limit);
    return is_flipped ? permute(tile, {1, 0}) : tile;
  }

  Tile dot(const Tile& a, const Tile& b, const Factor& factor) {
    const double most = a.values.magnitude() * b.values.magnitude() * a.sides[1].capacity;
    const DataType type = sum_type(factor.type);
    return define({Op::dot, -1, {element(a), element(b)}, {factor.tf32 ? 1 : 0}}, type,
                  {a.values.low < 0 || b.values.low < 0 ? -most : 0, most}, {a.sides[0], b.sides[1]});
  }

  Tile product(const Factor& factor, const Side& rows, const Side& depth, const Side& columns) {
    const Tile a = operand(factor.type, rows, depth, true);
    return dot(a, operand(factor.type, depth, columns, false), factor);
  }

  /// A product of which `matrix` is one operand.
  Tile chained(const Factor& factor, const Tile& matrix, const Side& other) {
    const Tile own = fit(matrix, factor.type, allowed(factor.type, true));
    if (random_.percent(70)) return dot(own, operand(factor.type, own.sides[1], other, false), factor);
    return dot(operand(factor.type, other, own.sides[0], false), own, factor);
  }

  /// Sums of products over a loop. `aside` draws some other statement, and `maybe` puts its body under a condition.
  void accumulated(const Side& rows, const Side& columns, int depth, int count, Callback<void()> aside,
                   Callback<void(Callback<void()>)> maybe) {
    const Factor factor = any_factor();
    const DataType type = sum_type(factor.type);
    Tile sums =
        odd() ? fit(load(type, {0, 9}, {rows, columns}), type, {0, 8}) : generate({rows, columns}, constant(0, type));
    // No other statement knows how large they get.
    scope_.tiles.pop_back();
    const int outside = scope_.trips;
    const bool is_chained = random_.percent(20);
    const Side inner = is_chained ? whole_of({8, 16, 32}) : Side{};
    const Tile kept = is_chained ? operand(factor.type, rows, inner, false) : Tile{};
    const auto term = [&](const Side& piece) {
      if (!is_chained) return product(factor, rows, piece, columns);
      const Tile scores = dot(kept, operand(factor.type, inner, piece, false), factor);
      const Tile weights = fit(scores, factor.type, allowed(factor.type, true));
      return dot(weights, operand(factor.type, piece, columns, false), factor);
    };
    const auto add_term = [&](const Side& piece) {
      const Tile next = term(piece);
      const double growth = next.values.magnitude() * scope_.trips / outside;
      sums.values = {type.is_unsigned() ? 0 : sums.values.low - growth, sums.values.high + growth};
      if (random_.percent(12)) {
        const Tile signs = load(type, {-1, 1}, {rows, whole(1, true)});
        assign(sums, map({sums, signs}, element(sums) * element(signs)));
        sums.values = Interval{-sums.values.magnitude(), sums.values.magnitude()} & exact_in(type);
      }
      assign(sums,
             map({sums, next}, random_.percent(80) ? element(sums) + element(next) : element(next) + element(sums)));
    };
    const auto steps = [&](int rounds) {
      const Side piece = cut(depth, rounds);
      loop(Op::loop, {piece}, [&] {
        if (odd()) aside();
        odd() && odd() ? maybe([&] { add_term(piece); }) : add_term(piece);
        if (random_.percent(10)) add_term(piece);
        if (scope_.has_effects && odd() && odd()) store(sums);
        if (odd() && odd()) aside();
      });
    };
    if (count >= 4 && random_.percent(30)) {
      loop(Op::loop, {cut(1, 2)}, [&] { steps(count / 2); });
    } else {
      steps(count);
    }
    unread_[sums.id] = true;
    scope_.tiles.push_back(sums);
  }

  /// Powers of two, so that scaling is exact. The largest takes the path for large maxima.
  Node any_scale() {
    if (random_.percent(40)) return leaf(Op::scale, -1, {}, {}, float32);
    return constant(random_.pick({0.125, 0.125, 1.0, -0.5, 64.0}), float32);
  }

  Tile binary(Kind kind, const Tile& a, const Tile& b) { return map({a, b}, apply(kind, {element(a), element(b)})); }

  Tile exp_of_difference(const Tile& a, const Tile& b) {
    const Tile difference = binary(Kind::Sub, a, b);
    return map({difference}, apply(Intrinsic::exp, {element(difference)}));
  }

  /// A weight is off by a few ulps for each unit of its exponent, which shows only up to about 16, and a sum by an ulp
  /// for each term. The result is at most one.
  void softmax(const Tile& given) {
    const std::size_t exact = scope_.tiles.size();
    const int axis = random_.below(given.rank());
    const Node scale = any_scale();
    const Tile scores = map({given}, fitted(element(given), float32, {-1000, 1000}) * scale);
    const Tile weights = exp_of_difference(scores, plainly(Op::reduce, Kind::Max, scores, axis, -HUGE_VAL));
    const Tile result = binary(Kind::Div, weights, plainly(Op::reduce, Kind::Add, weights, axis, 0));
    store(result, (64 + given.sides[axis].capacity) * 0x1p-23);
    scope_.tiles.resize(exact);
  }

  /// An online softmax between two products. Each row sees the first key, so no maximum stays infinite.
  void attention(const Side& rows, const Side& columns, int depth, int count) {
    const Factor factor =
        odd() ? Factor{float32, random_.percent(50)} : Factor{random_.pick({dtype_of<tp::f16>, dtype_of<tp::bf16>})};
    const Side head = whole_of({8, 16, 16, 32});
    const Tile queries = operand(factor.type, rows, head, false, true);
    const std::size_t exact = scope_.tiles.size();
    const bool has_sink = random_.percent(50);
    const Tile largest = generate({rows, {}}, constant(has_sink ? 0 : -HUGE_VAL, float32));
    const Tile total = generate({rows, {}}, constant(has_sink ? 1 : 0, float32));
    const Tile sums = generate({rows, columns}, constant(0, float32));
    const bool is_causal = random_.percent(60);
    Side keys = new_piece(any_range(depth, count));
    keys.is_full = false;
    const auto body = [&] {
      const Tile plain = dot(queries, operand(factor.type, head, keys, false, true), factor);
      const Node scale = any_scale();
      Tile scores = map({plain}, element(plain) * scale);
      if (is_causal) {
        const Node is_seen =
            apply(Kind::LE, {start(keys) + index(plain.sides, 1), start(rows) + index(plain.sides, 0)});
        scores = map({scores}, select(is_seen, element(scores), constant(-HUGE_VAL, float32)));
      }
      const Tile next = binary(Kind::Max, largest, plainly(Op::reduce, Kind::Max, scores, 1, -HUGE_VAL));
      const Tile weights = exp_of_difference(scores, next);
      const Tile shrink = exp_of_difference(largest, next);
      const Tile kept = binary(Kind::Mul, total, shrink);
      assign(total, binary(Kind::Add, kept, plainly(Op::reduce, Kind::Add, weights, 1, 0)));
      const Tile shrunk = binary(Kind::Mul, sums, shrink);
      const Tile rounded = map({weights}, cast(factor.type, element(weights)));
      const Tile values = operand(factor.type, keys, columns, false, true);
      assign(sums, binary(Kind::Add, shrunk, dot(rounded, values, factor)));
      assign(largest, next);
    };
    loop(Op::loop, {keys}, body,
         is_causal && random_.percent(60) ? std::vector{start(rows) + extent(rows)} : std::vector<Node>{});
    const Tile divisor = has_sink ? total : map({total}, apply(Kind::Max, {element(total), constant(0.5, float32)}));
    // A mean of values up to 4. Each weight may round the other way, and its exponent is off by an ulp of 256 at most.
    const int bits = factor.tf32 ? 10 : tp::detail::format_of(factor.type).mantissa_bits;
    store(binary(Kind::Div, sums, divisor), 4 * (std::ldexp(1, -bits) + 0x1p-13 + depth * count * 0x1p-22));
    scope_.tiles.resize(exact);
  }
};

}  // namespace tile_fuzz
