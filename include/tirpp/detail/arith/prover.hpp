// Proofs about the integers of a program. "No" always means "not proved".
//
// Expressions become polynomials, in unknowns for the variables and for what a division, a minimum or a choice gives.
// A proof holds for runs without a fault: nothing overflows 32 or 64 signed bits, and nothing is divided by zero.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/formula.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The values of a program's variables at one moment of a run. Any other variable may be anything.
struct Frame {
  Vector<std::pair<const ir::Node*, Polynomial>> values;

  [[nodiscard]] const Polynomial* find(const ir::Node& var) const {
    for (const auto& [name, value] : ranges::reversed(values)) {
      if (name == &var) return &value;
    }
    return nullptr;
  }
};

class Prover {
 public:
  /// What is taken to hold.
  Formula known;

  /// A new unknown, which stands for `source`. `natural` says that it cannot be negative.
  Polynomial unknown(const ir::Expr& source, bool natural, Formula& into) {
    if (unknowns_.size() >= max_unknown) return Polynomial::limit + 1;
    Polynomial made = Polynomial::of(unknowns_.size());
    unknowns_.push_back({source, natural, seeking_});
    if (natural) into.order(0, made);
    return made;
  }

  /// An unknown from `start` to below `stop`.
  Polynomial counter(const ir::Expr& source, const Polynomial& start, const Polynomial& stop, Formula& into) {
    Polynomial made = unknown(source, is_natural(start), into);
    if (!made.lost) unknowns_.back().counts = true;
    into.order(start, made).less(made, stop);
    return made;
  }

  /// The value of an integer that is evaluated wherever `into` holds.
  Polynomial value(const ir::Expr& expr, Frame& frame, Formula& into) {
    if (const Polynomial* bound = frame.find(*expr)) return *bound;
    if (auto exact = expr->dtype.is_scalar() ? translated(expr, frame, into) : std::nullopt; exact && !exact->lost)
      return *exact;
    give_up();
    Polynomial made = unknown(expr, expr->is<ir::SizeVar>() || !expr->dtype.is_signed(), into);
    if (expr->is<ir::Var>()) frame.values.emplace_back(expr.get(), made);
    return made;
  }

  /// Adds that `condition`, where null is true, has the value `truth`.
  void assume(const ir::Expr& condition, bool truth, Frame& frame, Formula& into) {
    using enum ir::Kind;
    const auto* pair = condition.as<ir::Binary>();
    if (!condition || condition->is<ir::IntImm>()) {
      if (is_integer(condition, 0) == truth) into.order(1, 0);
    } else if (const auto* negation = condition.as<ir::Not>()) {
      assume(negation->a, !truth, frame, into);
    } else if (condition->kind == (truth ? And : Or)) {
      assume(pair->a, truth, frame, into);
      assume(pair->b, truth, frame, into);
    } else if (condition->kind == And || condition->kind == Or) {
      Formula::Choice either(2);
      assume(pair->a, truth, frame, either[0]);
      if (condition->ownership.depth < 12) assume(pair->a, !truth, frame, either[1]);
      assume(pair->b, truth, frame, either[1]);
      into.choices.push_back(std::move(either));
    } else if (pair != nullptr && is_index(pair->a->dtype)) {
      const Polynomial a = value(pair->a, frame, into);
      const Polynomial b = value(pair->b, frame, into);
      const auto says = [&](ir::Kind yes, ir::Kind no) { return pair->kind == (truth ? yes : no); };
      if (says(LT, GE) || says(LE, GT)) into.order(a, b, says(LT, GE) ? 1 : 0);
      if (says(GT, LE) || says(GE, LT)) into.order(b, a, says(GT, LE) ? 1 : 0);
      if (says(EQ, NE)) into.equal(a, b);
      if (says(NE, EQ)) into.choices.push_back(Formula::apart(a, b));
    } else {
      give_up();
    }
  }

  /// Whether `more` cannot hold together with what is known.
  [[nodiscard]] bool refutes(const Formula& more = {}) const { return BoundSearch(0).run({&known, &more}).empty(); }

  [[nodiscard]] bool proves_order(const Polynomial& smaller, const Polynomial& larger) const {
    return is_natural(larger - smaller) || refutes(Formula().less(larger, smaller));
  }
  [[nodiscard]] bool proves_equal(const Polynomial& a, const Polynomial& b) const {
    return proves_order(a, b) && proves_order(b, a);
  }

  /// Whether `condition` is true, if it can be evaluated.
  bool proves(const ir::Expr& condition, Frame frame) {
    if (condition.as<ir::And>() != nullptr)
      return proves(condition.as<ir::And>()->a, frame) && proves(condition.as<ir::And>()->b, frame);
    Formula opposite;
    assume(condition, false, frame, opposite);
    return refutes(opposite);
  }

  /// Whether an `int` surely holds the exact result of `expr`, or it has another type.
  bool proves_int(const ir::Expr& expr, Frame frame) {
    Formula evaluated;
    return expr->dtype != dtype_of<int> || fits_an_int(value(expr, frame, evaluated), evaluated);
  }

  Bounds bounds(const Polynomial& value) {
    Formula named;
    const Polynomial name = unknown(nullptr, false, named);
    if (name.lost) return {};
    return BoundSearch(name.terms[0].monomial).run({&known, &named.equal(name, value)});
  }

  /// `describe` says what is wanted, and the unknowns that it makes may be chosen freely. The result is what, beyond
  /// the known, makes sure that such a choice exists: each is at least zero. It becomes known.
  template <class Describe>
  std::optional<Vector<Polynomial>> conditions_for(Describe describe) {
    Formula wanted;
    seeking_ = exact_ = true;
    modes_.clear();
    describe(wanted);
    seeking_ = false;
    results_.erase_if([&](const auto& entry) { return is_chosen(entry.second); });
    if (!exact_) return std::nullopt;
    std::optional<Vector<Polynomial>> needed = needs(wanted, false);
    if (!modes_.empty()) {
      const auto is_proved = [&](const Polynomial& each) { return proves_order(0, each); };
      if (needed && ranges::all_of(*needed, is_proved)) return Vector<Polynomial>{};
      if (auto finer = needs(wanted, true)) needed = std::move(finer);
    }
    if (!needed) return std::nullopt;
    Vector<Polynomial> open = std::move(*needed);
    const auto weight = [](const Polynomial& each) { return each.terms.size(); };
    ranges::sort(open, [&](auto& a, auto& b) { return weight(a) != weight(b) ? weight(a) < weight(b) : a < b; });
    ranges::erase_if(open, [&](const Polynomial& each) {
      if (proves_order(0, each)) return true;
      known.all.push_back(each);
      return false;
    });
    return open;
  }

  /// Whether such a choice surely exists.
  template <class Describe>
  bool proves_some(Describe describe) {
    const std::size_t before = known.all.size();
    const auto open = conditions_for(describe);
    if (open && open->empty()) return true;
    if (open) known.all.resize(std::max(before, known.all.size() - open->size()));
    return refutes();
  }

  /// Marks that something cannot be put into a formula. That weakens what is known, but spoils what is wanted.
  void give_up() { exact_ = false; }

  /// `value >= 0` as a condition, if its unknowns can all be evaluated anywhere. Otherwise null.
  [[nodiscard]] ir::Expr to_condition(const Polynomial& value) const {
    if (value.any_unknown([&](Monomial each) { return !written(each); })) return {};
    const ir::Expr alone =
        value.terms.size() == 1 && !is_product(value.terms[0].monomial) ? written(value.terms[0].monomial) : nullptr;
    const bool plain = alone && fit(std::abs(value.constant) + 1, alone->dtype);
    const DataType dtype = plain ? alone->dtype : dtype_of<std::int64_t>;
    std::array<ir::Expr, 2> sides{written(value, -1, dtype), written(value, 1, dtype)};
    const std::int64_t room = value.constant + 1;
    // A variable on its own is compared with a number, since a sum could overflow.
    const bool right = plain && dtype.is_signed() ? value.terms[0].factor < 0 : room > 0;
    ir::Expr& side = sides.at(right ? 1 : 0);
    side = index_op(ir::Kind::Add, side, right ? room : -room);
    return index_op(ir::Kind::LT, sides[0], sides[1]);
  }

 private:
  struct Unknown {
    ir::Expr source;
    bool natural = false;
    bool chosen = false;
    bool counts = false;  // It has a range of its own.
  };

  /// `whole % radix`: one mode of a fused index that may be chosen.
  struct Mode {
    Polynomial whole;
    Polynomial radix;
    Polynomial value;
  };

  /// A variable, or a minimum, a maximum or a division by a constant of such. Otherwise null.
  [[nodiscard]] ir::Expr written(Monomial unknown) const {
    if (unknowns_[unknown].source.as<ir::Var>() != nullptr) return unknowns_[unknown].source;
    const auto entry = ranges::find(results_, Polynomial::of(unknown), [](auto& each) { return each.second; });
    if (entry == results_.end()) return nullptr;
    const auto& [kind, a, b] = entry->first;
    const auto is_unwritten = [&](Monomial each) { return !written(each); };
    if ((kind < ir::Kind::Min && !b.terms.empty()) || a.any_unknown(is_unwritten) || b.any_unknown(is_unwritten))
      return nullptr;
    const auto whole = [&](const Polynomial& sum) {
      constexpr DataType dtype = dtype_of<std::int64_t>;
      return index_op(ir::Kind::Sub, index_op(ir::Kind::Add, written(sum, 1, dtype), sum.constant),
                      written(sum, -1, dtype));
    };
    return index_op(kind, whole(a), whole(b));
  }

  /// The sum of the terms that have this sign, without it.
  [[nodiscard]] ir::Expr written(const Polynomial& value, int sign, DataType dtype) const {
    ir::Expr sum = make_integer(dtype, 0, {});
    for (const auto& [monomial, factor] : value.terms) {
      if (factor * sign < 0) continue;
      ir::Expr product = make_integer(dtype, 1, {});
      any_factor(monomial, [&](Monomial each) {
        product = index_op(ir::Kind::Mul, product, cast_to(dtype, written(each)));
        return false;
      });
      sum = index_op(ir::Kind::Add, sum, index_op(ir::Kind::Mul, product, factor * sign));
    }
    return sum;
  }

  /// What a choice needs, beyond the known. `by_modes` chooses the modes of a fused loop's counter, one by one.
  [[nodiscard]] std::optional<Vector<Polynomial>> needs(const Formula& wanted, bool by_modes) const {
    Inequalities system;
    add_first_branches(wanted, system);
    const auto chosen = [&](Monomial each) { return unknowns_[each].chosen; };
    for (auto each = modes_.begin(); by_modes && each != modes_.end(); ++each) {
      const Mode& mode = each->second;
      const auto is_part = [&](Monomial unknown) {
        return chosen(unknown) && mode.whole.any_unknown([&](Monomial part) { return part == unknown; });
      };
      system.eliminate(is_part, Shadow::dark);
      system.separate(mode.value.terms.front().monomial, mode.radix);
    }
    if (!system.eliminate(chosen, Shadow::dark)) return std::nullopt;
    return system.all();
  }

  [[nodiscard]] bool is_chosen(const Polynomial& value) const {
    return value.any_unknown([&](Monomial each) { return unknowns_[each].chosen; });
  }

  [[nodiscard]] bool is_natural(const Polynomial& value) const {
    return !value.lost && value.constant >= 0 &&
           !value.any_unknown([&](Monomial x) { return !unknowns_[x].natural; }) &&
           ranges::all_of(value.terms, [](const Term& term) { return term.factor > 0; });
  }

  static void add_first_branches(const Formula& formula, Inequalities& system) {
    for (const Polynomial& value : formula.all) system.add(value);
    for (const Formula::Choice& choice : formula.choices) add_first_branches(choice.front(), system);
  }

  std::optional<Polynomial> translated(const ir::Expr& expr, Frame& frame, Formula& into) {
    const auto of = [&](const ir::Expr& part) { return value(part, frame, into); };
    const bool exact = !wraps(expr->dtype);
    if (const auto* integer = expr.as<ir::IntImm>(); integer != nullptr && (exact || integer->value >= 0))
      return integer->value;
    if (!exact) return std::nullopt;
    if (const auto* cast = expr.as<ir::Cast>(); cast != nullptr && cast->value->dtype.is_integer()) {
      const DataType from = cast->value->dtype;
      const bool widens = from.bits() < expr->dtype.bits() || from == expr->dtype;
      const Polynomial wide = of(cast->value);
      return widens || (expr->dtype.bits() == 32 && fits_an_int(wide, into)) ? std::optional(wide) : std::nullopt;
    }
    if (const auto* let = expr.as<ir::Let>()) {
      if (is_index(let->var->dtype)) frame.values.emplace_back(let->var.get(), of(let->value));
      return of(let->body);
    }
    if (const auto* select = expr.as<ir::Select>())
      return picked(expr, {select->condition, select->true_value, select->false_value}, frame, into);
    if (const auto* call = expr.as<ir::Call>()) return called(*call, frame, into);
    const auto* pair = expr.as<ir::Binary>();
    if (pair == nullptr) return std::nullopt;
    const Polynomial a = of(pair->a);
    const Polynomial b = of(pair->b);
    if (expr->kind <= ir::Kind::Mul) return expr->is<ir::Add>() ? a + b : expr->is<ir::Sub>() ? a - b : a * b;
    return expr->kind >= ir::Kind::Min ? extreme(expr, a, b, into) : divided(expr->kind, a, b, into);
  }

  std::optional<Polynomial> called(const ir::Call& call, Frame& frame, Formula& into) {
    using enum ir::Intrinsic;
    if (call.op == if_then_else) return picked(ir::Expr(&call), call.args, frame, into);
    if (call.op != ceildiv && call.op != shift_right && call.op != bitwise_and) return std::nullopt;
    const Polynomial a = value(call.args[0], frame, into);
    const Polynomial b = value(call.args[1], frame, into);
    if (call.op == ceildiv) return divided(ir::Kind::FloorDiv, a + b - 1, b, into);
    if (!b.terms.empty() || !is_natural(b)) return std::nullopt;
    if (call.op == shift_right && b.constant < 62)
      return divided(ir::Kind::FloorDiv, a, std::int64_t{1} << b.constant, into);
    if (call.op == bitwise_and && std::has_single_bit(static_cast<Bits>(b.constant) + 1))
      return divided(ir::Kind::FloorMod, a, b + 1, into);
    return std::nullopt;
  }

  Polynomial picked(const ir::Expr& source, const std::vector<ir::Expr>& parts, Frame& frame, Formula& into) {
    Polynomial result = unknown(source, false, into);
    Formula::Choice arms(2);
    for (std::size_t arm = 0; arm < arms.size(); ++arm) {
      assume(parts[0], arm == 0, frame, arms[arm]);
      const Polynomial taken = value(parts[arm + 1], frame, arms[arm]);
      arms[arm].equal(result, taken);
    }
    into.choices.push_back(std::move(arms));
    return result;
  }

  /// The one unknown for this operation on these values, which `define` describes. One that is `total` is defined
  /// whether or not it is evaluated.
  template <class Define>
  Polynomial result_of(ir::Kind kind, const Polynomial& a, const Polynomial& b, bool natural, bool total, Formula& into,
                       Define define) {
    const bool chosen = is_chosen(a) || is_chosen(b);
    const bool seeking = std::exchange(seeking_, chosen);
    const auto [entry, is_new] = results_.try_emplace({kind, a, b});
    const bool always = total && !chosen;
    if (is_new) entry->second = unknown(nullptr, natural, always ? known : into);
    if (is_new || !always) define(entry->second, always ? known : into);
    seeking_ = seeking;
    return entry->second;
  }

  Polynomial extreme(const ir::Expr& expr, const Polynomial& a, const Polynomial& b, Formula& into) {
    const bool larger = expr->is<ir::Max>();
    if (is_natural(a - b) || is_natural(b - a)) return is_natural(a - b) == larger ? a : b;
    const bool natural = larger ? is_natural(a) || is_natural(b) : is_natural(a) && is_natural(b);
    return result_of(expr->kind, a, b, natural, true, into, [&](const Polynomial& result, Formula& out) {
      larger ? out.order(a, result).order(b, result) : out.order(result, a).order(result, b);
      out.choices.push_back({Formula().equal(result, a), Formula().equal(result, b)});
    });
  }

  std::optional<Polynomial> divided(ir::Kind kind, const Polynomial& a, const Polynomial& b, Formula& into) {
    if (!is_natural(b) || b == 0 || a.lost) return std::nullopt;
    const bool floors = kind >= ir::Kind::FloorDiv || is_natural(a);
    Polynomial quotient = result_of(
        floors ? ir::Kind::FloorDiv : ir::Kind::Div, a, b, is_natural(a), b.terms.empty(), into,
        [&](const Polynomial& result, Formula& out) {
          Polynomial rest = a - result * b;
          out.less(rest, b).less(floors ? -1 : 0 - b, rest);
          if (is_natural(a)) out.order(0, result);
          if (!floors)
            out.choices.push_back({Formula().order(0, a).order(0, rest), Formula().less(a, 0).order(rest, 0)});
        });
    if (kind == ir::Kind::Div || kind == ir::Kind::FloorDiv) return quotient;
    Polynomial rest = result_of(floors ? ir::Kind::FloorMod : ir::Kind::Mod, a, b, floors, b.terms.empty(), into,
                                [&](const Polynomial& result, Formula& out) { out.equal(result, a - quotient * b); });
    if (floors && is_chosen(rest) && !is_chosen(b)) modes_.try_emplace(quotient, Mode{a, b, rest});
    return rest;
  }

  [[nodiscard]] bool fits_an_int(const Polynomial& wide, const Formula& context) const {
    constexpr std::int64_t most = std::numeric_limits<int>::max();
    Formula outside;
    for (Monomial each = 1; each < unknowns_.size(); ++each) {
      const ir::Expr& source = unknowns_[each].source;
      if (source.as<ir::Var>() != nullptr && source->dtype == dtype_of<int> && !unknowns_[each].counts)
        outside.order(Polynomial::of(each), most);
    }
    outside.choices.push_back({Formula().less(most, wide), Formula().less(wide, -most)});
    const Formula none;
    return BoundSearch(0).run({&known, &context == &known ? &none : &context, &outside}).empty();
  }

  Vector<Unknown> unknowns_{Unknown{}};
  struct Application {
    ir::Kind kind;
    Polynomial a;
    Polynomial b;
    bool operator<(const Application& other) const {
      if (kind != other.kind) return kind < other.kind;
      return a != other.a ? a < other.a : b < other.b;
    }
  };
  Map<Application, Polynomial> results_;
  Map<Polynomial, Mode> modes_;  // By their quotients, so the lowest comes first.
  bool seeking_ = false;
  bool exact_ = true;
};

}  // namespace tirpp::detail
