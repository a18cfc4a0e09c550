// Draws a tile program from a seed: its hints, its launches and its control flow.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "fuzz_effects.hpp"

namespace tile_fuzz {

class Generator : Effects {
 public:
  /// With `has_wgmma`, more of its products are large enough for that.
  static Program draw(unsigned seed, bool has_wgmma) {
    Generator generator(seed);
    generator.kernel(has_wgmma);
    generator.program_.body.children = std::move(generator.statements_);
    return std::move(generator.program_);
  }

 private:
  explicit Generator(unsigned seed) : Effects(seed) {}

  /// How many elements one statement may touch in all its runs. The reference has one thread for them.
  static constexpr int work = 4096;

  void kernel(bool has_wgmma) {
    room_ = random_.pick({32, 64, 128, 128, 256, 256, 512, 1024, 2048});
    if (random_.percent(15)) program_.hints.warps = random_.pick({1, 2, 3, 4, 4, 6, 8, 8, 12, 16});
    if (random_.percent(15)) program_.hints.stages = random_.pick({1, 2, 3, 5});
    if (random_.percent(20)) {
      scope_.has_effects = false;
      statements(1, 2);
      scope_.has_effects = true;
      scope_.first_variable = static_cast<int>(unread_.size());
    }
    if (random_.percent(has_wgmma ? 45 : 25)) return matrix_launch(has_wgmma);
    for (int launches = random_.percent(12) ? 2 : 1; launches-- > 0;) {
      scope_.may_return = launches == 0;
      const auto body = [&] {
        if (!finished_.empty() && random_.percent(80)) reread();
        if (launches > 0 && random_.percent(70)) use_scratch();
        statements(2, launches > 0 || !finished_.empty() ? 3 : 5);
        observe(0, 0);
      };
      random_.percent(80) ? grid(body) : add(block(body));
      for (std::size_t i = 0; i < program_.buffers.size(); ++i) {
        if (program_.buffers[i].role == Role::scratch && program_.buffers[i].dimensions.size() <= 4)
          finished_.push_back(static_cast<int>(i));
      }
    }
  }

  /// A grid whose pieces are the sides of a product, with as many steps and items as the reference can afford.
  void matrix_launch(bool has_wgmma) {
    const int budget = random_.percent(4) ? 1 << 20 : 1 << 16;
    const bool is_wide = random_.percent(has_wgmma ? 75 : 25);
    std::array<int, 3> sizes{};
    do {
      sizes[0] = is_wide ? random_.pick({64, 64, 64, 128, 128, 40, 72, 192, 256})
                         : random_.pick({1, 3, 8, 16, 16, 17, 24, 32, 32});
      sizes[1] = odd() ? random_.pick({1, 5, 12, 24, 33, 40}) : random_.pick({8, 16, 16, 32, 32, 64, 128, 256});
      sizes[2] = odd() ? random_.pick({1, 3, 8, 20, 24, 48}) : random_.pick({16, 16, 32, 32, 64, 128});
    } while (sizes[0] * sizes[1] * sizes[2] > (is_wide ? budget : budget / 4) || sizes[0] * sizes[1] > 128 * 128);
    if (random_.percent(20)) std::swap(sizes[0], sizes[1]);
    int left = (is_wide ? 2 * budget : budget / 2) / (sizes[0] * sizes[1] * sizes[2]);
    const auto share = [&](int most) {
      const int count = std::clamp(left, 1, most);
      left /= count;
      return count;
    };
    const int count = std::max(share(random_.pick({1, 2, 3, 4, 6, 10})), 2);
    const bool in_clusters = has_wgmma && is_wide && random_.percent(25);
    if (in_clusters) program_.hints.cluster = 2;
    Sides cuts;
    for (int side = 0; side < 2; ++side)
      cuts.push_back(cut(sizes.at(side), std::max(share(random_.between(1, 3)), in_clusters ? 2 + side : 1)));
    const Side rows = cuts[0];
    const Side columns = cuts[1];
    if (left > 1 && random_.percent(40)) cuts.insert(cuts.begin(), cut(1, share(5)));
    room_ = std::min(room_, 128);
    scope_.may_return = true;
    loop(Op::grid, cuts, [&] {
      const int choice = random_.between(has_wgmma ? -3 : 0, 9);
      if (choice < 2) attention(rows, columns, sizes[2], count);
      if (choice >= 2 && choice < 8) accumulate(rows, columns, sizes[2], count);
      if (choice >= 8) {
        const Factor factor = any_factor();
        const Tile first = product(factor, rows, whole(sizes[2], random_.percent(50)), columns);
        if (choice == 9) chained(factor, first, whole_of({8, 16, 24}));
      }
      if (choice >= 2) statements(0, 2);
      observe(0, 0);
    });
  }

  void accumulate(const Side& rows, const Side& columns, int depth, int count) {
    accumulated(
        rows, columns, depth, count, [&] { random_.percent(40) ? jump() : statement(); },
        [&](Callback<void()> body) { branch(condition(), body); });
  }

  [[nodiscard]] int most_rounds() const { return std::clamp(work / (room_ * scope_.trips), 1, 40); }

  void grid(Callback<void()> body) {
    Sides cuts;
    int rounds = most_rounds();
    for (int axes = random_.pick({1, 1, 1, 2, 2, 3}); axes-- > 0;) {
      const int capacity = random_.percent(25) ? 1 : any_capacity(room_ / size_of(cuts) / 2);
      // Many items give a persistent CTA more than one.
      const int count = random_.percent(6) ? rounds : std::min(rounds, random_.between(1, 3));
      cuts.push_back(cut(capacity, count));
      rounds /= count;
    }
    loop(Op::grid, cuts, body);
  }

  void statements(int least, int most) {
    for (int count = random_.between(least, most); count > 0; --count) statement();
  }

  void statement() {
    const int choice = random_.below(100);
    if (choice < 14 && scope_.depth < 3) return control();
    if (choice < 26 && scope_.has_effects) return effect();
    if (choice < 34) return scalar_code();
    if (choice < 42) return change(any_variable());
    const Tile tile = any_tile();
    if (choice < 56) return void(combined(tile, true));
    if (choice < 60) return void(trapped(tile));
    if (choice < 65) return void(map({tile}, converted(element(tile), any_type(random_))));
    if (choice < 81) return void(folded(choice < 75 ? Op::reduce : Op::scan, tile));
    if (choice < 96 || tile.rank() != 2 || size_of(tile.sides) * scope_.trips > work) return void(rearranged(tile));
    const Factor factor = any_factor();
    chained(factor, tile,
            any_piece(std::clamp(2048 / std::max(tile.sides[0].capacity, tile.sides[1].capacity), 1, 16)));
  }

  Node condition() { return apply(Kind::NE, {fitted(any_scalar(), int32, {0, 2}), constant(1)}); }

  void jump() {
    std::vector<Kind> kinds;
    if (scope_.may_break) kinds.push_back(Kind::Break);
    if (scope_.may_continue) kinds.push_back(Kind::Continue);
    if (scope_.may_return) kinds.push_back(Kind::Return);
    if (kinds.empty()) return scalar_code();
    const Node is_rare = apply(Kind::EQ, {fitted(any_scalar(), int32, {0, 4}), constant(2)});
    branch(is_rare, [&] { add({Op::jump, -1, {}, {}, {}, {}, random_.pick(kinds)}); });
  }

  Tile any_variable() {
    const Tile tile = any_tile();
    const bool is_own = tile.is_variable && tile.id >= scope_.first_variable;
    return is_own && exact_in(tile.type).holds(tile.values) ? tile : map({tile}, fitted(element(tile), tile.type));
  }

  /// The right side often has other extents, and often reads the variable in other places.
  void change(const Tile& variable) {
    const int choice = random_.below(5);
    const Tile value = choice == 0 ? partner(variable) : choice == 1 ? shuffled(variable) : combined(variable);
    assign(variable, fit(value, variable.type, variable.values));
  }

  void control() {
    const int choice = random_.below(12);
    if (choice < 2) return jump();
    if (choice == 2 && tp::detail::ranges::count(scope_.loops, true, &Loop::is_grid) != 0)
      return grid([&] { statements(1, 2); });
    const int count = std::max(std::min(most_rounds(), random_.between(2, 5)), 2);
    if (choice == 3 && scope_.trips <= 8) {
      const Side rows = any_piece(16);
      const Side columns = any_piece(16);
      return accumulate(rows, columns, any_capacity(16), count);
    }
    if (choice < 7) return serial_loop(count);
    const Tile variable = any_variable();
    const auto body = [&] {
      statements(0, 1);
      change(variable);
    };
    if (choice < 11) return random_.percent(50) ? branch(condition(), body) : branch(condition(), body, body);
    const Node trips = new_local(constant(0), {0, 2});
    scope_.locals.pop_back();
    const Node goes_on = select(apply(Kind::LT, {trips, constant(2)}), condition(), constant(0, dtype_of<bool>));
    add({Op::while_, -1, {goes_on, block([&] {
                            scope_.trips *= 2;
                            scope_.may_break = scope_.may_continue = true;
                            add({Op::set, -1, {trips, trips + constant(1)}});
                            body();
                          })}});
  }

  /// It carries a variable, or adds up what it loads.
  void serial_loop(int count) {
    const Tile variable = any_variable();
    const int axis = random_.below(variable.rank());
    const bool adds = random_.percent(50);
    Side piece = cut(random_.percent(70) ? variable.sides[axis].capacity : any_capacity(16), count);
    std::vector<Node> limits;
    if (odd()) {
      limits.push_back(fitted(any_scalar(), int32, {0, 999}) * constant(tp::ceildiv(piece.capacity, 3)));
      piece.is_full = false;
    }
    Tile total = variable;
    if (adds) {
      total = map({variable}, fitted(element(variable), sum_type(variable.type), {-100, 100}));
      total.values = Interval{-100.0 - 4 * count, 100.0 + 4 * count} & exact_in(total.type);
      total.is_variable = false;
      scope_.tiles.back() = total;
    }
    const auto body = [&] {
      Sides sides = variable.sides;
      if (sides[axis].capacity == piece.capacity) sides[axis] = piece;
      const Tile next = any_load(sides);
      if (!adds) statements(0, 1);
      if (scope_.has_effects && random_.percent(20)) use_scratch();
      if (random_.percent(15)) jump();
      if (!adds) return change(variable);
      const Tile term = fit(next, total.type, {-4, 4});
      assign(total, map({total, term}, element(total) + element(term)));
      statements(0, 1);
    };
    loop(Op::loop, {piece}, body, limits);
  }
};

}  // namespace tile_fuzz
