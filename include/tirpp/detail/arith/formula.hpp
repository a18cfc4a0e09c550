// Inequalities with choices among them, and the search for bounds through those choices.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "tirpp/detail/arith/inequalities.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Inequalities that all hold, and choices of which at least one branch each holds.
struct Formula {
  using Choice = Vector<Formula>;

  Vector<Polynomial> all{};  ///< Each is at least zero.
  Vector<Choice> choices{};

  Formula& order(const Polynomial& smaller, const Polynomial& larger, std::int64_t gap = 0) {
    all.push_back(larger - smaller);
    all.back() = all.back() - gap;
    return *this;
  }
  Formula& less(const Polynomial& smaller, const Polynomial& larger) { return order(smaller, larger, 1); }
  Formula& equal(const Polynomial& a, const Polynomial& b) { return order(a, b).order(b, a); }
  /// `start <= value < start + extent`.
  Formula& within(const Polynomial& value, const Polynomial& start, const Polynomial& extent) {
    return order(start, value).less(value, start + extent);
  }
  static Choice apart(const Polynomial& a, const Polynomial& b) { return {Formula().less(a, b), Formula().less(b, a)}; }
};

/// Finds bounds on one unknown, or with zero for it only whether there can be a solution.
class BoundSearch {
 public:
  explicit BoundSearch(Monomial unknown) : unknown_(unknown) {}

  /// The choices of the last formula are tried first.
  Bounds run(std::initializer_list<const Formula*> formulas) {
    Inequalities system;
    Vector<const Formula::Choice*> pending;
    for (const Formula* formula : formulas) add(*formula, system, pending);
    return search(system, std::move(pending));
  }

 private:
  static void add(const Formula& formula, Inequalities& system, Vector<const Formula::Choice*>& pending) {
    for (const Polynomial& value : formula.all) system.add(value);
    for (const Formula::Choice& choice : formula.choices) pending.push_back(&choice);
  }

  Bounds search(const Inequalities& system, Vector<const Formula::Choice*> pending) {
    Inequalities solved = system;
    solved.eliminate([&](Monomial each) { return each != unknown_; }, Shadow::real);
    const Bounds found = solved.bounds_of(unknown_);
    if (found.empty() || found.finite() || pending.empty() || --budget_ < 0) return found;
    const Formula::Choice& choice = *pending.back();
    pending.pop_back();
    Bounds hull{Bounds{}.high, Bounds{}.low};
    for (const Formula& branch : choice) {
      Inequalities narrower = system;
      Vector<const Formula::Choice*> more = pending;
      add(branch, narrower, more);
      const Bounds part = search(narrower, std::move(more));
      if (!part.empty()) hull = {std::min(hull.low, part.low), std::max(hull.high, part.high)};
      if (!hull.has_low() && !hull.has_high()) break;
    }
    return hull;
  }

  Monomial unknown_;
  int budget_ = 128;  // How many more choices may be split.
};

}  // namespace tirpp::detail
