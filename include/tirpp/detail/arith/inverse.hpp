// Undoing an index map: permutations, shifts, flips, and reshapes that join or split dimensions.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/loops.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Works out `axes` from the values of indices in them. The result is only a proposal, which the caller must prove.
class InverseMap {
 public:
  explicit InverseMap(const std::vector<ir::IterVar>& axes) : axes_(axes) {}

  std::optional<Substitution> solve(const std::vector<ir::Expr>& indices, const std::vector<ir::Expr>& values) {
    // An axis with one value needs no index, unless an index is that axis.
    for (const ir::IterVar& axis : axes_) {
      const auto is_it = [&](const ir::Expr& index) { return index.same_as(axis.var); };
      if (is_integer(axis.domain.extent, 1) && ranges::none_of(indices, is_it))
        solved_[axis.var.get()] = axis.domain.min;
    }
    Vector<std::pair<ir::Expr, ir::Expr>> equations;
    for (std::size_t d = 0; d < indices.size(); ++d) equations.emplace_back(indices[d], values[d]);
    while (!equations.empty() || join_modes(equations)) {
      auto* const next = ranges::min_element(equations, {}, [&](const auto& each) { return unknowns(each.first); });
      const auto [index, value] = *next;
      equations.erase(next);
      equate(index, value);
    }
    return solved_.size() == axes_.size() ? std::optional(solved_) : std::nullopt;
  }

 private:
  /// `weight * part`, or `weight * (last - part)` if it counts down.
  struct StridedTerm {
    ir::Expr part;
    ir::Expr weight;
    bool down = false;
  };

  [[nodiscard]] const ir::IterVar* axis_of(const ir::Expr& expr) const {
    const auto found = ranges::find_if(axes_, [&](const ir::IterVar& axis) { return expr.same_as(axis.var); });
    return found == axes_.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::ptrdiff_t unknowns(const ir::Expr& expr) const {
    return ranges::count_if(
        axes_, [&](const ir::IterVar& axis) { return !solved_.contains(axis.var.get()) && mentions(expr, *axis.var); });
  }

  void equate(const ir::Expr& index, const ir::Expr& value) {
    if (unknowns(index) == 0) return;
    if (axis_of(index) != nullptr) {
      solved_[index.get()] = cast_to(index->dtype, value);
    } else if (is_division(index->kind)) {
      note_mode(index, value);
    } else if (const auto* cast = index.as<ir::Cast>()) {
      equate(cast->value, value);
    } else if (index->kind >= ir::Kind::Add && index->kind <= ir::Kind::Mul) {
      split_sum(index, value);
    }
  }

  /// A sum of weighted parts is a number in a mixed radix.
  void split_sum(const ir::Expr& index, ir::Expr rest) {
    using enum ir::Kind;
    const auto number = [&](std::int64_t value) { return Linear{{}, value}.to_expr(index->dtype); };
    const Linear sum = Linear::of(index);
    Vector<StridedTerm> places;
    Linear known{{}, sum.constant};
    for (const auto& [atom, factor] : sum.terms) {
      if (unknowns(atom) == 0) {
        known.terms.emplace_back(substitute(atom, solved_), factor);
        continue;
      }
      StridedTerm place{atom, number(std::abs(factor)), factor < 0};
      if (const auto* product = atom.as<ir::Mul>()) {
        const bool first = unknowns(product->b) == 0;
        if (!first && unknowns(product->a) != 0) return;
        place.part = first ? product->a : product->b;
        place.weight = index_op(Mul, substitute(first ? product->b : product->a, solved_), place.weight);
      }
      if (place.part.same_as(index)) return;
      places.push_back(place);
    }
    if (places.size() == 1 && places[0].down) {
      return equate(places[0].part, quotient(index_op(Sub, known.to_expr(index->dtype), rest), places[0].weight));
    }
    rest = index_op(Sub, rest, known.to_expr(index->dtype));
    for (const StridedTerm& place : places) {
      const ir::Expr offset = index_op(Mul, places.size() == 1 ? number(0) : origin(place), place.weight);
      rest = index_op(place.down ? Add : Sub, rest, offset);
    }
    // A weight that is known only at run time counts as larger than any constant, and a longer one as larger still.
    ranges::sort(places, std::greater(), [](const StridedTerm& place) {
      return std::pair(place.weight->is<ir::IntImm>() ? 0 : place.weight->ownership.depth,
                       constant_of(place.weight).value_or(0).integer());
    });
    for (const StridedTerm& place : places) {
      const ir::Expr mode = quotient(rest, place.weight);
      equate(place.part, index_op(place.down ? Sub : Add, places.size() == 1 ? number(0) : origin(place), mode));
      rest = index_op(FloorMod, rest, place.weight);
    }
  }

  static ir::Expr quotient(const ir::Expr& a, const ir::Expr& b) {
    return is_integer(b, 1) ? a : index_op(ir::Kind::FloorDiv, a, b);
  }

  /// The value from which a part counts.
  [[nodiscard]] ir::Expr origin(const StridedTerm& place) const {
    const ir::IterVar* axis = axis_of(place.part);
    if (axis == nullptr) return make_integer(place.part->dtype, 0, {});
    const ir::Range& range = axis->domain;
    return place.down ? index_op(ir::Kind::Sub, index_op(ir::Kind::Add, range.min, range.extent), 1) : range.min;
  }

  /// `x / 12`, `x / 4 % 3` and `x % 4` are modes of `x`, each with the product of its divisors as its weight.
  void note_mode(ir::Expr whole, ir::Expr value) {
    while (is_division(whole->kind) && unknowns(whole.as<ir::Binary>()->b) == 0) {
      const ir::Binary pair = *whole.as<ir::Binary>();
      if (whole->is<ir::Div>() || whole->is<ir::FloorDiv>()) value = index_op(ir::Kind::Mul, value, pair.b);
      whole = pair.a;
    }
    if (is_division(whole->kind)) return;
    auto* const same = ranges::find_if(modes_, [&](const auto& each) { return structural_equal(each.first, whole); });
    same == modes_.end() ? void(modes_.emplace_back(whole, value))
                         : void(same->second = index_op(ir::Kind::Add, same->second, value));
  }

  bool join_modes(Vector<std::pair<ir::Expr, ir::Expr>>& equations) {
    equations = std::exchange(modes_, {});
    return !equations.empty();
  }

  const std::vector<ir::IterVar>& axes_;
  Substitution solved_;
  Vector<std::pair<ir::Expr, ir::Expr>> modes_;
};

/// `expr`, with `(q * n + r) / n` as `q` and its remainder as `r` wherever `proves` that `0 <= r < n`. The prover
/// cannot find that by itself when `n` is known only at run time.
template <class Proves>
ir::Expr delinearized(const ir::Expr& expr, Proves proves) {
  return ir::rewrite(expr, [&](const ir::Binary& pair) -> ir::Expr {
    if (wraps(pair.dtype) || pair.b->is<ir::IntImm>() || !(pair.is<ir::FloorDiv>() || pair.is<ir::FloorMod>()))
      return nullptr;
    const Linear sum = Linear::of(pair.a);
    Linear quotient;
    Linear rest{{}, sum.constant};
    for (const auto& [atom, factor] : sum.terms) {
      const auto* product = atom.template as<ir::Mul>();
      const bool first = product != nullptr && structural_equal(product->b, pair.b);
      const bool second = product != nullptr && structural_equal(product->a, pair.b);
      first || second ? quotient.terms.emplace_back(first ? product->a : product->b, factor)
                      : rest.terms.emplace_back(atom, factor);
    }
    const ir::Expr remainder = rest.to_expr(pair.dtype);
    if (!proves(is_within(remainder, {make_integer(pair.dtype, 0, {}), pair.b}))) return nullptr;
    return pair.is<ir::FloorMod>() ? remainder : quotient.to_expr(pair.dtype);
  });
}

}  // namespace tirpp::detail
