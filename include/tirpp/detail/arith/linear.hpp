// Integer expressions as sums of multiples.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tirpp/detail/arith/index_ops.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// `constant + factor * atom + ...`, which equals its expression exactly: only arithmetic that cannot wrap is opened.
struct Linear {
  Vector<std::pair<ir::Expr, std::int64_t>> terms{};
  std::int64_t constant = 0;

  static Linear of(const ir::Expr& expr) {
    if (const auto* integer = expr.as<ir::IntImm>();
        integer != nullptr && (integer->value >= 0 || expr->dtype.is_signed())) {
      return {{}, integer->value};
    }
    const auto opened =
        expr->dtype.is_signed() && expr->dtype.bits() >= 32 && expr->dtype.is_scalar() ? open(expr) : std::nullopt;
    return opened.value_or(Linear{{{expr, 1}}});
  }

  /// `*this + factor * other`, unless a number in it would pass 64 bits.
  [[nodiscard]] std::optional<Linear> plus(const Linear& other, std::int64_t factor = 1) const {
    Linear sum = *this;
    const auto add = [&](std::int64_t& to, std::int64_t value) {
      return !__builtin_mul_overflow(value, factor, &value) && !__builtin_add_overflow(to, value, &to);
    };
    if (!add(sum.constant, other.constant)) return std::nullopt;
    for (const auto& [atom, times] : other.terms) {
      auto* same = ranges::find_if(
          sum.terms, [&](const auto& term) { return term.first.same_as(atom) || structural_equal(term.first, atom); });
      if (same == sum.terms.end()) same = sum.terms.insert(same, {atom, 0});
      if (!add(same->second, times)) return std::nullopt;
      if (same->second == 0) sum.terms.erase(same);
    }
    return sum;
  }

  /// An expression with this value, in `dtype` unless a number needs 64 bits. Its partial sums may overflow where the
  /// original's did not, so it describes, and is not for running.
  [[nodiscard]] ir::Expr to_expr(DataType dtype) const {
    const auto number = [&](std::int64_t value) {
      return make_integer(fit(value, dtype) ? dtype : dtype_of<std::int64_t>, value, {});
    };
    ir::Expr sum = number(0);
    const auto add = [&](const ir::Expr& atom, std::int64_t times) {
      const bool subtracts = times < 0 && times != INT64_MIN && !is_integer(sum, 0);
      sum = index_op(subtracts ? ir::Kind::Sub : ir::Kind::Add, sum,
                     index_op(ir::Kind::Mul, atom, number(subtracts ? -times : times)));
    };
    for (const auto& [atom, times] : terms) add(cast_to(dtype, atom), times);
    add(number(1), constant);
    return sum;
  }

 private:
  static std::optional<Linear> open(const ir::Expr& expr) {
    if (const auto* cast = expr.as<ir::Cast>()) {
      const DataType from = cast->value->dtype;
      return from.is_signed() && from.bits() <= expr->dtype.bits() ? std::optional(of(cast->value)) : std::nullopt;
    }
    const auto* binary = expr.as<ir::Binary>();
    if (binary == nullptr || expr->kind > ir::Kind::Mul) return std::nullopt;
    const Linear a = of(binary->a);
    const Linear b = of(binary->b);
    if (expr->kind != ir::Kind::Mul) return a.plus(b, expr->kind == ir::Kind::Add ? 1 : -1);
    if (a.terms.empty()) return Linear{}.plus(b, a.constant);
    return b.terms.empty() ? Linear{}.plus(a, b.constant) : std::nullopt;
  }
};

/// `a - b`, if that is the same number whatever their variables are.
inline std::optional<std::int64_t> constant_difference(const ir::Expr& a, const ir::Expr& b) {
  const auto difference = Linear::of(a).plus(Linear::of(b), -1);
  return difference && difference->terms.empty() ? std::optional(difference->constant) : std::nullopt;
}

/// The range from `start` to below `stop`, with a constant extent if it has one.
inline ir::Range range_between(ir::Expr start, ir::Expr stop) {
  if (start->dtype != stop->dtype) {
    const auto first = constant_of(start);
    const DataType dtype = first && fit(*first, stop->dtype) ? stop->dtype : dtype_of<std::int64_t>;
    start = cast_to(dtype, start);
    stop = cast_to(dtype, stop);
  }
  const auto extent = constant_difference(stop, start);
  return {start, extent && fit(*extent, stop->dtype) ? make_integer(stop->dtype, *extent, stop->span)
                                                     : loop_extent(start, stop)};
}

}  // namespace tirpp::detail
