// Systems of integer inequalities, and the elimination of unknowns from them.
//
// This is Fourier-Motzkin elimination with the two shadows of Pugh's Omega test. The real shadow keeps every solution,
// so if it is empty there was none. The dark shadow keeps only points that extend to an integer solution.
// A product of unknowns counts as one more unknown, tied to the others by multiples of the inequalities.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "tirpp/detail/arith/polynomial.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The integers from `low` to `high`. The ends of the type mean no bound.
struct Bounds {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool has_low() const { return low != Bounds{}.low; }
  [[nodiscard]] bool has_high() const { return high != Bounds{}.high; }
  [[nodiscard]] bool finite() const { return has_low() && has_high(); }
  [[nodiscard]] bool empty() const { return low > high; }
};

enum class Shadow : std::uint8_t { real, dark };

class Inequalities {
 public:
  using Removable = Closure<bool(Monomial unknown)>;

  /// Adds `value >= 0`.
  void add(Polynomial value) {
    dropped_ = dropped_ || value.lost;
    if (value.lost) return;
    if (value.terms.empty()) {
      empty_ = empty_ || value.constant < 0;
      return;
    }
    std::int64_t divisor = 0;
    for (const Term& term : value.terms) divisor = std::gcd(divisor, term.factor);
    const std::int64_t constant = value.constant / divisor - (value.constant % divisor < 0 ? 1 : 0);
    const bool upper = value.terms.front().factor < 0;
    for (Term& term : value.terms) term.factor /= upper ? -divisor : divisor;
    auto* row = ranges::find(rows_, value.terms, &Row::terms);
    if (row == rows_.end()) row = rows_.insert(row, {std::move(value.terms), {}});
    Bounds& bounds = row->bounds;
    upper ? bounds.high = std::min(bounds.high, constant) : bounds.low = std::max(bounds.low, -constant);
    empty_ = empty_ || bounds.empty();
  }

  /// Takes the removable unknowns out. Tells whether that went all the way and dropped nothing.
  bool eliminate(const Removable& removable, Shadow shadow) {
    constexpr std::size_t max_rows = 300;
    bool multiplied = false;
    while (!empty_ && rows_.size() < max_rows) {
      const bool products = ranges::any_of(rows_, [](const Row& row) { return is_product(row.terms.back().monomial); });
      if (solve_an_equation(removable, products)) continue;
      Monomial next = cheapest(removable, products);
      if (next == 0 && products && shadow == Shadow::real) {
        if (!std::exchange(multiplied, true)) multiply();
        next = cheapest([&](Monomial each) { return is_product(each) || removable(each); }, false);
      }
      if (next == 0) return !dropped_ && !any_row([&](Monomial each) { return any_factor(each, removable); });
      project(next, shadow);
    }
    return false;
  }

  /// Adds `0 <= mode < radix`, and takes the mode out of the bounds on `x * radix + mode` that only bound `x`.
  void separate(Monomial mode, const Polynomial& radix) {
    const Polynomial low = Polynomial::of(mode);
    for (const Polynomial& side : take([&](Monomial each) { return each == mode; })) {
      const std::optional<Polynomial> least = (side - low).exactly_divided(radix);
      const std::optional<Polynomial> most = (side + low + 1).exactly_divided(radix);
      const std::int64_t factor = ranges::find(side.terms, mode, &Term::monomial)->factor;
      add(factor == 1 && least ? *least : factor == -1 && most ? *most - 1 : side);
    }
    add(low);
    add(radix - low - 1);
  }

  /// What a row of that one unknown says. It is empty if the whole system is.
  [[nodiscard]] Bounds bounds_of(Monomial unknown) const {
    if (empty_) return {1, 0};
    const auto* const row = ranges::find(rows_, Vector<Term>{{unknown, 1}}, &Row::terms);
    return row == rows_.end() ? Bounds{} : row->bounds;
  }

  /// Each is at least zero.
  [[nodiscard]] Vector<Polynomial> all() const { return sides(rows_); }

 private:
  /// The terms have no common divisor, and the first is positive.
  struct Row {
    Vector<Term> terms;
    Bounds bounds;
  };

  static Vector<Polynomial> sides(Vector<Row> rows) {
    Vector<Polynomial> result;
    for (Row& row : rows) {
      Polynomial sum;
      sum.terms = std::move(row.terms);
      if (row.bounds.has_high()) result.push_back(row.bounds.high - sum);
      if (!row.bounds.has_low()) continue;
      sum.constant = -row.bounds.low;
      result.push_back(std::move(sum));
    }
    return result;
  }

  template <class Predicate>
  static bool has(const Row& row, Predicate wanted) {
    return ranges::any_of(row.terms, wanted, &Term::monomial);
  }
  template <class Predicate>
  [[nodiscard]] bool any_row(Predicate wanted) const {
    return ranges::any_of(rows_, [&](const Row& row) { return has(row, wanted); });
  }

  [[nodiscard]] bool in_a_product(Monomial unknown) const {
    return any_row([&](Monomial each) { return is_product(each) && has_factor(each, unknown); });
  }

  /// Removes the rows that have a wanted monomial, and gives their inequalities.
  template <class Predicate>
  Vector<Polynomial> take(Predicate wanted) {
    const auto first = std::partition(rows_.begin(), rows_.end(), [&](const Row& row) { return !has(row, wanted); });
    Vector<Row> taken(std::make_move_iterator(first), std::make_move_iterator(rows_.end()));
    rows_.erase(first, rows_.end());
    return sides(std::move(taken));
  }

  /// The newest unknown goes first, and one that is part of a product last, so that products keep their shapes.
  bool solve_an_equation(const Removable& removable, bool has_products) {
    for (const Row& row : rows_) {
      if (row.bounds.low != row.bounds.high) continue;
      const Term* best = nullptr;
      for (const Term& term : row.terms) {
        const auto holds_it = [&](Monomial each) { return is_product(each) && has_factor(each, term.monomial); };
        if (is_product(term.monomial) || std::abs(term.factor) != 1 || !removable(term.monomial)) continue;
        if (has_products && (has(row, holds_it) || (best != nullptr && in_a_product(term.monomial)))) continue;
        best = &term;
      }
      if (best == nullptr) continue;
      const Monomial unknown = best->monomial;
      Polynomial zero = -row.bounds.low;
      zero.terms = row.terms;
      const Polynomial value = Polynomial::of(unknown).plus(zero, -best->factor);
      for (const Polynomial& side : take([&](Monomial each) { return has_factor(each, unknown); }))
        add(side.with(unknown, value));
      return true;
    }
    return false;
  }

  /// The monomial whose removal loses the least, and then makes the fewest rows. Or zero. One that has the factor 1 on
  /// a whole side loses nothing, and of the modes of a number the lowest should go first.
  template <class Predicate>
  [[nodiscard]] Monomial cheapest(const Predicate& wanted, bool spare_products) const {
    struct Count {
      Monomial monomial;
      std::array<int, 2> sides{};
      std::array<std::int64_t, 2> scale{1, 1};
    };
    Vector<Count> counts;
    for (const Row& row : rows_) {
      for (const auto& [monomial, factor] : row.terms) {
        auto count = ranges::find(counts, monomial, &Count::monomial);
        if (count == counts.end()) count = counts.insert(count, {monomial});
        for (const bool upper : {false, true}) {
          if (!(upper == (factor > 0) ? row.bounds.has_high() : row.bounds.has_low())) continue;
          ++count->sides.at(upper ? 1 : 0);
          std::int64_t& scale = count->scale.at(upper ? 1 : 0);
          scale = std::max(scale, std::abs(factor));
        }
      }
    }
    std::pair<std::pair<std::int64_t, int>, Monomial> best{{Bounds{}.high, 0}, 0};
    for (const auto& [monomial, count, scale] : counts) {
      const std::pair cost{std::min(scale[0], scale[1]), count[0] * count[1] - count[0] - count[1]};
      if (cost >= best.first || (spare_products && (is_product(monomial) || in_a_product(monomial)))) continue;
      if (wanted(monomial)) best = {cost, monomial};
    }
    return best.second;
  }

  void project(Monomial monomial, Shadow shadow) {
    const Vector<Polynomial> taken = take([&](Monomial each) { return each == monomial; });
    const auto factor = [&](const Polynomial& side) {
      return ranges::find(side.terms, monomial, &Term::monomial)->factor;
    };
    for (const Polynomial& lower : taken) {
      const std::int64_t a = factor(lower);
      for (const Polynomial& upper : taken) {
        const std::int64_t b = -factor(upper);
        if (a < 0 || b < 0) continue;
        Polynomial between = Polynomial().plus(lower, b).plus(upper, a);
        add(shadow == Shadow::dark ? between.plus(a - 1, 1 - b) : std::move(between));
      }
    }
  }

  /// From `x < m` and `n >= 0` comes `x * n + n <= m * n`, which is added if it speaks of no new product.
  void multiply() {
    Set<Monomial> products;
    Set<Monomial> multipliers;
    const Closure<void(Monomial)> note_parts = [&](Monomial whole) {
      any_factor(whole, [&](Monomial unknown) {
        const Monomial part = without(whole, unknown);
        const bool is_signed = any_factor(part, [&](Monomial each) { return bounds_of(each).low < 0; });
        if (part != 0 && !is_signed) multipliers.insert(part);
        note_parts(part);
        return false;
      });
    };
    for (const Row& row : rows_) {
      for (const Term& term : row.terms) {
        if (products.insert(term.monomial).second) note_parts(term.monomial);
      }
    }
    const auto is_known = [&](Monomial each) {
      return !is_product(each) || products.contains(each) || multipliers.contains(each);
    };
    for (const Polynomial& side : all()) {
      for (const Monomial multiplier : multipliers) {
        Polynomial product = side * Polynomial::of(multiplier);
        if (ranges::all_of(product.terms, is_known, &Term::monomial)) add(std::move(product));
      }
    }
  }

  Vector<Row> rows_;
  bool empty_ = false;
  bool dropped_ = false;
};

}  // namespace tirpp::detail
