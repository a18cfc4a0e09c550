// Each rule of the simplifier's table, alone, against plain evaluation.
#include "tirpp/detail/arith/rules.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "check.hpp"
#include "ir/nodes.hpp"
#include "tirpp/detail/arith/match.hpp"
#include "tirpp/script/script.hpp"

namespace {

using namespace test::nodes;
namespace algebra = tp::detail::algebra;
using algebra::Form, algebra::Rule, algebra::Term;
using tp::DataType, tp::detail::Bits, tp::detail::Environment, tp::detail::Wide;

constexpr std::array types{DataType::int_(8),  DataType::uint_(8),  DataType::int_(16), DataType::uint_(16),
                           DataType::int_(32), DataType::uint_(32), DataType::int_(64), DataType::uint_(64)};

Wide lowest(DataType dtype) { return dtype.is_signed() ? -(Wide{1} << (dtype.bits() - 1)) : 0; }
Wide highest(DataType dtype) { return dtype.is_bool() ? 1 : lowest(dtype) + (Wide{1} << dtype.bits()) - 1; }
ir::Expr number(DataType dtype, Wide value) { return num({dtype, static_cast<Bits>(value)}); }

/// The value of `expr`, unless it faults. A ramp counts up lane by lane, as the simulator's does.
std::optional<Bits> value_of(ir::Expr expr, const Environment& point) {
  if (const auto* shuffle = expr.as<ir::Shuffle>()) {
    const auto* steps = shuffle->vectors[0].as<ir::Ramp>();
    if (steps == nullptr) return value_of(shuffle->vectors[0].as<ir::Broadcast>()->value, point);
    ir::Expr sum = steps->base;
    for (int i = 0; i < shuffle->indices[0].as<ir::IntImm>()->value; ++i) sum = add(sum, steps->stride);
    expr = sum;
  }
  try {
    return tp::detail::evaluate(expr, point).bits;
  } catch (const tp::LaunchError&) {
    return std::nullopt;
  }
}

/// A rule's left side, with random constants, and variables of which random facts are known.
class Instance {
 public:
  Instance(const Rule& rule, DataType dtype, std::mt19937_64& random)
      : dtype_(dtype), random_(&random), numbers_(static_cast<Numbers>(below(3))) {
    expr = instantiate(rule.before.root());
  }

  /// Values that the facts allow. Most are at or near an end of their range, or near zero.
  Environment point() {
    Environment result;
    for (const Variable& each : variables_) {
      const Wide near = below(2) * below(9);
      const Wide anywhere = each.low + (*random_)() % (each.high - each.low + 1);
      const Wide steps = std::array{each.low + near, each.high - near, Wide{below(17)} - 8, anywhere}[below(4)];
      result.values.emplace_back(each.var.get(), static_cast<Bits>(std::clamp(steps, each.low, each.high) * each.step));
    }
    return result;
  }

  ir::Expr expr;
  tp::detail::Facts facts;

 private:
  /// Guards with many parts seldom hold unless the numbers are small, or are products of each other.
  enum class Numbers : std::uint8_t { any, small, factors };

  /// It takes the values from `low * step` to `high * step`.
  struct Variable {
    Var var;
    Wide low;
    Wide high;
    Wide step;
  };

  int below(int limit) { return static_cast<int>((*random_)() % limit); }

  Wide pick() {
    constexpr std::array small{0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, -1, -2, -4, -6};
    const Wide top = highest(dtype_);
    const Wide root = Wide{1} << (dtype_.bits() / 2);
    const std::array large{lowest(dtype_), lowest(dtype_) + 1, top, top - 1, top / 2 + 1, -(top / 2), top / 3, root};
    const bool is_large = numbers_ == Numbers::any && below(3) == 0;
    const Wide value = is_large ? large.at(below(large.size())) : small.at(below(small.size()));
    return value < lowest(dtype_) ? -value : value;
  }

  ir::Expr variable(DataType dtype) {
    Variable made{var("v" + std::to_string(variables_.size()), dtype), lowest(dtype), highest(dtype), 1};
    if (dtype.is_integer()) {
      const Wide first = std::array{made.low, Wide{0}, Wide{0}, pick()}[below(4)];
      const Wide second = std::array{made.high, pick(), pick(), first}[below(4)];
      made.step = std::array{1, 1, 1, 4, 12}[below(5)];
      made.low = std::min(first, second) / made.step;
      made.high = std::max(first, second) / made.step;
      facts.assume(binary(ir::Kind::GE, made.var, number(dtype, made.low * made.step)));
      facts.assume(binary(ir::Kind::LE, made.var, number(dtype, made.high * made.step)));
      facts.assume(binary(ir::Kind::EQ, binary(ir::Kind::Mod, made.var, number(dtype, made.step)), number(dtype, 0)));
    }
    return variables_.emplace_back(made).var;
  }

  ir::Expr leaf(const Term& term) {
    if (!term.is_wildcard()) return number(term.form == Form::truth ? flag : dtype_, term.value);
    ir::Expr& slot = slots_.at(term.value);
    if (slot) return slot;
    if (term.form != Form::constant) return slot = variable(term.form == Form::boolean ? flag : dtype_);
    if (numbers_ != Numbers::factors) return slot = number(dtype_, pick());
    const int factor = std::array{2, 2, 3, 4, 6}[below(5)];
    return slot = number(dtype_, dtype_.is_signed() && below(4) == 0 ? -factor : factor);
  }

  ir::Expr instantiate(const Term& term) {
    if (term.arity == 0) return leaf(term);
    Exprs operands;
    for (int i = 0; i < term.arity; ++i) operands.push_back(instantiate(operand(term, i)));
    if (term.commutes() && below(2) == 0) std::swap(operands[0], operands[1]);
    switch (term.kind) {
      case ir::Kind::Not: return make<ir::Not>(operands[0]);
      case ir::Kind::Select: return make<ir::Select>(operands[0], operands[1], operands[2]);
      case ir::Kind::Call: return call(operands[1]->dtype, term.intrinsic, operands);
      case ir::Kind::Ramp: return make<ir::Ramp>(operands[0], operands[1], 4);
      case ir::Kind::Broadcast: return make<ir::Broadcast>(operands[0], 4);
      case ir::Kind::Shuffle:
        return make<ir::Shuffle>(Exprs{operands[0]}, Exprs{operands[1]->is<ir::Var>() ? operands[1] : num(below(4))});
      case ir::Kind::Cast: return cast(below(5) == 0 ? std::array{f32, flag}[below(2)] : types[below(8)], operands[0]);
      default: return binary(term.kind, operands[0], operands[1]);
    }
  }

  DataType dtype_;
  std::mt19937_64* random_;
  Numbers numbers_;
  std::vector<Variable> variables_;
  std::array<ir::Expr, algebra::slot_count> slots_;
};

struct Verdict {
  int compared = 0;
  std::string counterexample;
};

Verdict examine(const Rule& rule, DataType dtype) {
  std::mt19937_64 random(dtype.bits() + (dtype.is_signed() ? 1 : 0));
  const algebra::Matcher::Finish as_made = [](const ir::Expr& made) { return made; };
  Verdict verdict;
  // The ends of a type are met most often in the smallest, so that gets the most trials.
  const int enough = dtype == DataType::int_(8) ? 800 : 80;
  for (int trial = 0, fired = 0; trial < 150 * enough && fired < enough; ++trial) {
    Instance instance(rule, dtype, random);
    const ir::Expr after = algebra::Matcher(instance.expr, instance.facts, as_made).apply(rule);
    fired += after ? 1 : 0;
    for (int i = 0; after && i < 10; ++i) {
      const Environment point = instance.point();
      const std::optional<Bits> wanted = value_of(instance.expr, point);
      if (!wanted) continue;
      ++verdict.compared;
      if (after->dtype == instance.expr->dtype && value_of(after, point) == wanted) continue;
      const auto show = [](const auto& entry) { return static_cast<std::int64_t>(entry.second); };
      verdict.counterexample = tp::detail::concat(tp::to_script(instance.expr), " is not ", tp::to_script(after),
                                                  " in ", dtype.name(), " at ", tp::detail::join(point.values, show));
      return verdict;
    }
  }
  return verdict;
}

bool is_refuted(const Rule& rule) {
  return std::ranges::any_of(types, [&](DataType dtype) { return !examine(rule, dtype).counterexample.empty(); });
}

}  // namespace

TEST_CASE("every rule applies in every integer type, keeps the value, and adds no fault") {
  REQUIRE_FALSE(algebra::all_rules().empty());
  for (const Rule& rule : algebra::all_rules()) {
    for (const DataType dtype : types) {
      INFO("the rule at line ", rule.span.line, ", in ", dtype.name());
      const Verdict verdict = examine(rule, dtype);
      CHECK(verdict.compared > 0);
      CHECK_MESSAGE(verdict.counterexample.empty(), verdict.counterexample);
    }
  }
}

TEST_CASE("a rule that lacks a part of its guard is refuted") {
  using algebra::x, algebra::y, algebra::z, algebra::c1, algebra::c2, algebra::c3, algebra::no_wrap;
  CHECK(is_refuted({(x * c1) / c2, x * (c1 / c2), divides(c2, c1)}));
  CHECK(is_refuted({(x * c1) / c2, x * (c1 / c2), no_wrap}));
  CHECK(is_refuted({(x + y) / c1, x / c1, divides(c1, x) && 0 <= y && y < c1 && no_wrap}));
  CHECK(is_refuted({(x + y) / c1, x / c1, divides(c1, x) && x >= 0 && 0 <= y && y <= c1 && no_wrap}));
  CHECK(is_refuted({(x + y) % c1, y % c1, divides(c1, x) && x >= 0 && y >= 0}));
  CHECK(is_refuted({(x / c1) / c2, x / (c1 * c2), c1 > 0 && c2 > 0}));
  CHECK(is_refuted({x + y < x + z, y < z}));
  // This one is false only where `c3` is -1 and `x` is the least value of a type that wraps.
  CHECK(is_refuted({floordiv(x, c1) * c2 + floormod(floordiv(x, c3), c2), floordiv(x, c3), c1 == c2 * c3 && c2 > 0}));
  CHECK(is_refuted({(x + y) % c1, x % c1 + y, x >= 0 && 0 <= y && y <= common_factor(x, c1) && no_wrap}));
  CHECK(is_refuted({floordiv(x, c1) * c2 + floormod(x, c1) / c3, floordiv(x, c3), c1 == c2 * c3}));
}

TEST_CASE("a rule that keeps the value but may overflow is refuted") {
  using algebra::x, algebra::y, algebra::z, algebra::c1;
  CHECK(is_refuted({(x + y) + z, x + (y + z)}));
  CHECK(is_refuted({lane(algebra::ramp(x, y), c1), x + y * c1}));
  CHECK_FALSE(is_refuted({(x + y) + z, x + (y + z), safe(y + z)}));
}
