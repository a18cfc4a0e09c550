// The simplifier's rules, in the notation of pattern.hpp. The first that applies wins.
//
// On a run without a fault, a rule keeps the result and adds no fault. So:
// - An identity of + - * holds in types that wrap. In the others it is safe if its right side has one operation left
//   to run, whose result is then the left side's. Any other operation there needs a reason, or `safe`.
// - An identity that orders or divides a computed value needs `no_wrap`.
// - Constants on the right are folded, and a rule whose constants would fault does not apply.
// The operands of + * min max == != & | ^ match in either order. Each rule shrinks its expression or moves a division
// inwards, so rewriting ends.
#pragma once

#include "tirpp/detail/arith/pattern.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::algebra {

class Table {
 public:
  Table() {
    sums();
    products();
    truncating_division();
    floor_division();
    recombination();
    extremes();
    comparisons();
    logic();
    bits();
    any_type();
  }

  [[nodiscard]] const Vector<Rule>& rules() const { return rules_; }

 private:
  [[gnu::noinline]] void rule(const Pattern& before, const Pattern& after, const Pattern& guard = true,
                              Span span = Span::here()) {
    rules_.push_back({before, after, guard, span});
  }

  // NOLINTBEGIN(misc-redundant-expression): finding those is the point.
  void sums() {
    rule(x + 0, x);
    rule(x - 0, x);
    rule(x - x, 0);
    rule((x + y) - y, x);
    rule((x - y) + y, x);
    rule(x - (x - y), y);
    rule(x - (x + y), 0 - y);
    rule((x - y) - x, 0 - y);
    rule((x + y) - (x + z), y - z);
    rule((x - z) - (y - z), x - y);
    rule((x - y) + (y - z), x - z);
    rule(((x + y) + z) - x, y + z);
    rule((x + c1) + c2, x + (c1 + c2));
    rule((x - c1) - c2, x - (c1 + c2));
    rule((x + c1) - c2, x + (c1 - c2), c1 >= c2);
    rule((x + c1) - c2, x - (c2 - c1));
    rule((x - c1) + c2, x + (c2 - c1), c2 >= c1);
    rule((x - c1) + c2, x - (c1 - c2));
    rule((c1 - x) + c2, (c1 + c2) - x);
    rule((c1 - x) - c2, (c1 - c2) - x);
    rule(c1 - (x + c2), (c1 - c2) - x);
    rule(c1 - (c2 - x), x + (c1 - c2));
  }

  void products() {
    rule(x * 0, 0);
    rule(x * 1, x);
    rule((x * c1) * c2, x * (c1 * c2));
    rule(x * c1 + x * c2, x * (c1 + c2));
    rule(x * c1 - x * c2, x * (c1 - c2));
    rule(x * c1 + x, x * (c1 + 1));
    rule(x * c1 - x, x * (c1 - 1));
  }

  void truncating_division() {
    rule(x / y, x, y == 1);
    rule(x / y, 0, 0 <= x && x < y);
    rule((x * y) / y, x, no_wrap);
    rule((x * c1) / c2, x * (c1 / c2), divides(c2, c1) && no_wrap);
    rule((x * c1) / c2, x / (c2 / c1), divides(c1, c2) && c2 > 0 && no_wrap);
    rule((x / c1) / c2, x / (c1 * c2), c1 > 0 && c2 > 0 && fits(c1 * c2));
    rule((x + y) / c1, x / c1, x >= 0 && 0 <= y && y < common_factor(x, c1) && no_wrap);
    rule((x * c1 + y) / c2, x * (c1 / c2) + y / c2, divides(c2, c1) && c1 > 0 && x >= 0 && y >= 0 && no_wrap);

    rule(x % y, x, 0 <= x && x < y);
    rule(x % y, 0, divides(y, x));
    rule((x * y) % y, 0, no_wrap);
    rule((x % y) % y, x % y);
    rule((x % c1) % c2, x % c2, divides(c2, c1));
    rule((x * c1) % c2, x % (c2 / c1) * c1, divides(c1, c2) && c2 > 0 && no_wrap);
    rule((x + y) % c1, y % c1, divides(c1, x) && x >= 0 && y >= 0 && no_wrap);
    rule((x + y) % c1, x % c1 + y, x >= 0 && 0 <= y && y < common_factor(x, c1) && no_wrap);
  }

  void floor_division() {
    // Truncating is cheaper on the GPU.
    rule(floordiv(x, y), x / y, x >= 0 && y > 0);
    rule(floordiv(x, y), x / y, divides(y, x));
    rule(floordiv(x * y, y), x, no_wrap);
    rule(floordiv(x * c1, c2), floordiv(x, c2 / c1), divides(c1, c2) && c2 > 0 && no_wrap);
    rule(floordiv(floordiv(x, c1), c2), floordiv(x, c1 * c2), c1 > 0 && c2 > 0 && fits(c1 * c2));
    rule(floordiv(x + y, c1), floordiv(x, c1), c1 > 0 && 0 <= y && y < common_factor(x, c1) && no_wrap);
    rule(floordiv(x * c1 + y, c2), x * (c1 / c2) + floordiv(y, c2), divides(c2, c1) && no_wrap);

    rule(floormod(x, y), x % y, x >= 0 && y > 0);
    rule(floormod(x, y), 0, divides(y, x));
    rule(floormod(x * y, y), 0, no_wrap);
    rule(floormod(floormod(x, y), y), floormod(x, y));
    rule(floormod(x * c1, c2), floormod(x, c2 / c1) * c1, divides(c1, c2) && c2 > 0 && no_wrap);
    rule(floormod(x + y, c1), floormod(y, c1), divides(c1, x) && no_wrap);
    rule(floormod(x + y, c1), floormod(x, c1) + y, c1 > 0 && 0 <= y && y < common_factor(x, c1) && no_wrap);
    // The inner remainder is never negative, so the outer one has been made to truncate.
    rule(floormod(x, c1) % c2, floormod(x, c2), divides(c2, c1) && c1 > 0);

    rule(ceildiv(x, y), x / y, divides(y, x));
  }

  // The modes of a fused index, put together again. `x / 4 / 8` has become `x / 32` by now.
  void recombination() {
    rule(x / y * y + x % y, x);
    rule((z + x / y * y) + x % y, z + x);
    rule(x / c1 * c2 + x % c1 * c3, x * c3, c2 == c1 * c3);
    rule(x / c1 * c2 + (x % c1 * c3 + z), x * c3 + z, c2 == c1 * c3 && safe(x * c3));
    rule(x / c1 * c2 + x % c1 / c3, x / c3, c1 == c2 * c3 && c3 > 0);
    rule(x / c1 * c2 + x / c3 % c2, x / c3, c1 == c2 * c3 && c3 > 0);
    rule(x / c1 * c2 + x % c1 / c3 * c4, x / c3 * c4, divides(c3, c1) && c2 == c1 / c3 * c4);
    rule(x / c1 * c2 + x / c3 % c4 * c5, x / c3 * c5, c1 == c3 * c4 && c2 == c4 * c5 && c3 > 0);
    rule(x - x / y * y, x % y);

    rule(floordiv(x, y) * y + floormod(x, y), x);
    rule((z + floordiv(x, y) * y) + floormod(x, y), z + x);
    rule(floordiv(x, c1) * c2 + floormod(x, c1) * c3, x * c3, c2 == c1 * c3);
    rule(floordiv(x, c1) * c2 + (floormod(x, c1) * c3 + z), x * c3 + z, c2 == c1 * c3 && safe(x * c3));
    rule(floordiv(x, c1) * c2 + floormod(x, c1) / c3, floordiv(x, c3), c1 == c2 * c3 && c1 > 0 && c3 > 0);
    rule(floordiv(x, c1) * c2 + floormod(floordiv(x, c3), c2), floordiv(x, c3), c1 == c2 * c3 && c2 > 0 && c3 > 0);
    rule(floordiv(x, c1) * c2 + floormod(x, c1) / c3 * c4, floordiv(x, c3) * c4,
         divides(c3, c1) && c1 > 0 && c2 == c1 / c3 * c4);
    rule(floordiv(x, c1) * c2 + floormod(floordiv(x, c3), c4) * c5, floordiv(x, c3) * c5,
         c1 == c3 * c4 && c2 == c4 * c5 && c3 > 0 && c4 > 0);
    rule(x - floordiv(x, y) * y, floormod(x, y));
  }

  void extremes() {
    rule(min(x, x), x);
    rule(min(x, y), x, x <= y);
    rule(min(min(x, y), x), min(x, y));
    rule(min(max(x, y), x), x);
    rule(min(min(x, c1), c2), min(x, min(c1, c2)));
    rule(min(x + y, x), x, y >= 0 && no_wrap);
    rule(min(x - y, x), x - y, y >= 0 && no_wrap);
    rule(min(x + y, x + z), x + min(y, z), no_wrap);

    rule(max(x, x), x);
    rule(max(x, y), x, x >= y);
    rule(max(max(x, y), x), max(x, y));
    rule(max(min(x, y), x), x);
    rule(max(max(x, c1), c2), max(x, max(c1, c2)));
    rule(max(x + y, x), x + y, y >= 0 && no_wrap);
    rule(max(x - y, x), x, y >= 0 && no_wrap);
    rule(max(x + y, x + z), x + max(y, z), no_wrap);
  }

  void comparisons() {
    rule(x == x, true);
    rule(x != x, false);
    rule(x < x, false);
    rule(x <= x, true);
    rule(x > x, false);
    rule(x >= x, true);
    rule(x - y == 0, x == y);
    rule(x + c1 == c2, x == c2 - c1);
    rule(x + y == x + z, y == z);
    rule(x + y < x + z, y < z, no_wrap);
    rule(x + y <= x + z, y <= z, no_wrap);
    rule(x < x + y, 0 < y, no_wrap);
    rule(x + c1 < c2, x < c2 - c1, fits(c2 - c1) && no_wrap);
    rule(x * c1 < c2, x < c2 / c1, divides(c1, c2) && no_wrap);
    rule(x / c1 < c2, x < c1 * c2, c1 > 0 && c2 > 0 && fits(c1 * c2));
  }

  void logic() {
    rule(!!p, p);
    rule(!(x == y), x != y);
    rule(!(x != y), x == y);
    rule(!(x < y), x >= y);
    rule(!(x <= y), x > y);
    rule(!(x > y), x <= y);
    rule(!(x >= y), x < y);

    rule(p && true, p);
    rule(true && p, p);
    rule(p && false, false);
    rule(false && p, false);
    rule(p && p, p);
    rule(p && !p, false);
    rule((p && q) && q, p && q);

    rule(p || false, p);
    rule(false || p, p);
    rule(p || true, true);
    rule(true || p, true);
    rule(p || p, p);
    rule(p || !p, true);
    rule((p || q) || q, p || q);

    rule(select(p, true, false), p);
    rule(select(p, false, true), !p);
    rule(select(x < y, x, y), min(x, y));
    rule(select(x < y, y, x), max(x, y));
  }

  void bits() {
    rule(x & 0, 0);
    rule(x & x, x);
    rule(x | 0, x);
    rule(x | x, x);
    rule(x ^ 0, x);
    rule(x ^ x, 0);
    rule(x << 0, x);
    rule(x >> 0, x);
  }

  // `u` and `v` are only passed on, so they may be floats or vectors.
  void any_type() {
    rule(select(true, u, v), u);
    rule(select(false, u, v), v);
    rule(select(p, u, u), u);
    rule(if_then_else(true, u, v), u);
    rule(if_then_else(false, u, v), v);
    rule(if_then_else(p, u, u), u);
    rule(cast(u), u, has_result_type(u));
    rule(cast(widen(x)), cast(x));
    rule(lane(broadcast(u), x), u);
    rule(lane(ramp(x, y), c1), x + y * c1, safe(y * c1));
  }
  // NOLINTEND(misc-redundant-expression)

  Vector<Rule> rules_;
};

/// Every rule, in order.
inline const Vector<Rule>& all_rules() {
  // Never destroyed, so that a kernel can be lowered while the program exits.
  static const Table* const table = new Table;
  return table->rules();
}

}  // namespace tirpp::detail::algebra
