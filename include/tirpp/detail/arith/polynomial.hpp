// Polynomials in numbered integer unknowns, which the prover reasons with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// A product of unknowns, each a number from 1, packed with the largest lowest. So an unknown is its own monomial.
using Monomial = std::uint64_t;

inline constexpr int unknown_bits = 10;
inline constexpr Monomial max_unknown = (Monomial{1} << unknown_bits) - 1;

constexpr bool is_product(Monomial monomial) { return monomial > max_unknown; }

/// `monomial` without one factor `unknown`, or as it is if it has none.
constexpr Monomial without(Monomial monomial, Monomial unknown) {
  if (monomial == 0) return 0;
  const Monomial rest = monomial >> unknown_bits;
  return (monomial & max_unknown) == unknown ? rest : without(rest, unknown) << unknown_bits | (monomial & max_unknown);
}

constexpr bool has_factor(Monomial monomial, Monomial unknown) { return without(monomial, unknown) != monomial; }

template <class Predicate>
bool any_factor(Monomial monomial, Predicate wanted) {
  for (; monomial != 0; monomial >>= unknown_bits) {
    if (wanted(monomial & max_unknown)) return true;
  }
  return false;
}

struct Term {
  Monomial monomial = 0;
  std::int64_t factor = 0;
  bool operator==(const Term& other) const { return monomial == other.monomial && factor == other.factor; }
  bool operator<(const Term& other) const {
    return monomial != other.monomial ? monomial < other.monomial : factor < other.factor;
  }
};

struct Polynomial {
  Polynomial(std::int64_t value = 0) : constant(value), lost(value > limit || value < -limit) {}

  static Polynomial of(Monomial monomial) {
    Polynomial result;
    result.terms.push_back({monomial, 1});
    return result;
  }

  /// `*this + times * other`.
  [[nodiscard]] Polynomial plus(const Polynomial& other, std::int64_t times = 1) const {
    Polynomial sum;
    sum.lost = lost || other.lost;
    sum.constant = sum.mixed(constant, other.constant, times);
    sum.terms.reserve(terms.size() + other.terms.size());
    const auto* own = terms.begin();
    for (const Term& term : other.terms) {
      for (; own != terms.end() && own->monomial < term.monomial; ++own) sum.terms.push_back(*own);
      const bool meets = own != terms.end() && own->monomial == term.monomial;
      const std::int64_t factor = sum.mixed(meets ? (own++)->factor : 0, term.factor, times);
      if (factor != 0) sum.terms.push_back({term.monomial, factor});
    }
    sum.terms.insert(sum.terms.end(), own, terms.end());
    return sum;
  }

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b) { return a.plus(b); }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a.plus(b, -1); }

  friend Polynomial operator*(const Polynomial& a, const Polynomial& b) {
    Polynomial product = Polynomial().plus(a, b.constant);
    product.lost = product.lost || b.lost;
    for (const Term& right : b.terms) {
      Polynomial part = Polynomial().plus(of(right.monomial), a.constant);
      for (const Term& left : a.terms) part = part.plus(of(part.joined(left.monomial, right.monomial)), left.factor);
      product = product.plus(part, right.factor);
    }
    return product;
  }

  bool operator==(const Polynomial& other) const {
    return terms == other.terms && constant == other.constant && lost == other.lost;
  }
  /// An order for sorting, which says nothing about values.
  bool operator<(const Polynomial& other) const {
    if (terms != other.terms) return terms < other.terms;
    return constant != other.constant ? constant < other.constant : !lost && other.lost;
  }

  /// The polynomial that gives this one when multiplied by `divisor`, which is not zero.
  [[nodiscard]] std::optional<Polynomial> exactly_divided(const Polynomial& divisor) const {
    const auto leading = [](const Polynomial& sum) {
      return sum.terms.empty() ? Term{0, sum.constant} : sum.terms.back();
    };
    const Term lead = leading(divisor);
    Polynomial quotient;
    for (Polynomial rest = *this; rest != 0;) {
      Term next = leading(rest);
      const auto is_missing = [&](Monomial unknown) {
        const Monomial before = std::exchange(next.monomial, without(next.monomial, unknown));
        return before == next.monomial;
      };
      if (rest.lost || next.factor % lead.factor != 0 || any_factor(lead.monomial, is_missing)) return std::nullopt;
      const Polynomial part = Polynomial().plus(next.monomial == 0 ? 1 : of(next.monomial), next.factor / lead.factor);
      quotient = quotient + part;
      rest = rest - part * divisor;
    }
    return quotient;
  }

  /// With `value`, which does not have it, in the place of `unknown`.
  [[nodiscard]] Polynomial with(Monomial unknown, const Polynomial& value) const {
    Polynomial result = *this;
    ranges::erase_if(result.terms, [&](const Term& term) { return has_factor(term.monomial, unknown); });
    for (const Term& term : terms) {
      const Monomial rest = without(term.monomial, unknown);
      if (rest != term.monomial)
        result = result.plus(rest == 0 ? value : of(rest).with(unknown, value) * value, term.factor);
    }
    return result;
  }

  template <class Predicate>
  [[nodiscard]] bool any_unknown(Predicate wanted) const {
    return ranges::any_of(terms, [&](const Term& term) { return any_factor(term.monomial, wanted); });
  }

  /// No number is larger than this, so each can be negated.
  static constexpr std::int64_t limit = std::int64_t{1} << 62;

  Vector<Term> terms;  ///< In order, and none is zero.
  std::int64_t constant;
  bool lost;  ///< A number or a degree grew too large, so the value means nothing.

 private:
  std::int64_t mixed(std::int64_t a, std::int64_t b, std::int64_t times) {
    const bool fits = !__builtin_mul_overflow(b, times, &b) && !__builtin_add_overflow(a, b, &a);
    if (fits && a <= limit && a >= -limit) return a;
    lost = true;
    return 0;
  }

  Monomial joined(Monomial a, Monomial b) {
    if (a == 0 || b == 0) return a | b;
    if ((a & max_unknown) < (b & max_unknown)) std::swap(a, b);
    const Monomial rest = joined(a >> unknown_bits, b);
    lost = lost || rest >> (64 - unknown_bits - 64 % unknown_bits) != 0;
    return rest << unknown_bits | (a & max_unknown);
  }
};

}  // namespace tirpp::detail
