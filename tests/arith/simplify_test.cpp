// The evaluator, the facts and the simplifier: each keeps what an expression computes.
#include "tirpp/detail/arith/simplify.hpp"

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "check.hpp"
#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/lang.hpp"

namespace ir = tp::ir;
using tp::detail::Bits, tp::detail::Facts, tp::detail::ValueRange, tp::detail::Number, tp::detail::Wide;
using tp::detail::evaluate, tp::detail::fold, tp::detail::simplify;
using enum ir::Kind;

namespace {

ir::Ptr<ir::Var> variable(tp::DataType dtype) { return ir::make<ir::Var>(dtype, "x"); }
ir::Expr number(Number value) { return ir::constant(value); }
ir::Expr binary(ir::Kind kind, const ir::Expr& a, const ir::Expr& b) { return tp::detail::make_binary(kind, a, b, {}); }
ir::Expr call(ir::Intrinsic op, const std::vector<ir::Expr>& args) {
  return ir::make<ir::Call>(args.back()->dtype, op, args);
}

Wide exact(Number value) { return value.dtype.is_signed() ? Wide{value.integer()} : Wide{value.bits}; }

/// What `expr` gives, once simplified, where `x` is `value`.
Number simplified_at(const ir::Expr& expr, const ir::Ptr<ir::Var>& x, Number value) {
  return evaluate(simplify(expr), {{{x.get(), value.bits}}});
}

std::optional<Number> unless_faulty(const ir::Expr& expr, const tp::detail::Environment& environment) {
  try {
    return evaluate(expr, environment);
  } catch (const tp::LaunchError&) {
    return std::nullopt;
  }
}

/// Random integer expressions of two variables, with constants that are small or at the ends of their type.
class Generator {
 public:
  Generator(tp::DataType dtype, unsigned seed) : x(variable(dtype)), y(variable(dtype)), random_(seed) {}

  Number value(tp::DataType dtype) {
    const Bits half = Bits{1} << (dtype.bits() - 1);
    const std::array<Bits, 8> centres{0, 0, 0, 2, 4, 6, 16, half};
    const Bits centre = centres[below(centres.size())];
    return {dtype, tp::detail::from_memory(dtype, centre + below(5) - 2)};
  }

  ir::Expr condition(tp::DataType dtype, int depth) {
    const ir::Expr a = integer(dtype, depth);
    const ir::Expr b = integer(dtype, depth);
    switch (below(8)) {
      case 0: return ir::make<ir::Not>(condition(dtype, depth));
      case 1: return binary(EQ, binary(below(2) == 0 ? Mod : FloorMod, a, b), number({dtype, 0}));
      case 2: {
        const ir::Expr left = condition(dtype, depth);
        const ir::Expr right = condition(dtype, depth);
        return binary(below(2) == 0 ? And : Or, left, right);
      }
      default: return binary(std::array{EQ, NE, LT, LE, GT, GE}[below(6)], a, b);
    }
  }

  ir::Expr integer(tp::DataType dtype, int depth) {
    if (depth == 0 || below(5) == 0) {
      return dtype != x->dtype || below(2) == 0 ? number(value(dtype)) : ir::Expr(below(2) == 0 ? x : y);
    }
    const std::size_t choice = below(16);
    if (choice == 0) return ir::make<ir::Cast>(dtype, integer(below(2) == 0 ? x->dtype : types[below(8)], depth - 1));
    const ir::Expr a = integer(dtype, depth - 1);
    const ir::Expr b = integer(dtype, below(2) == 0 ? 0 : depth - 1);
    using enum ir::Intrinsic;
    if (choice == 1) return ir::make<ir::Select>(condition(dtype, depth - 1), a, b);
    if (choice == 2) return call(if_then_else, {condition(dtype, depth - 1), a, b});
    if (choice < 7) return call(std::array{ceildiv, shift_left, shift_right, bitwise_and}[choice - 3], {a, b});
    return binary(std::array{Add, Sub, Mul, Div, Mod, FloorDiv, FloorMod, Min, Max}[choice - 7], a, b);
  }

  static constexpr std::array types{tp::dtype_of<std::int8_t>,   tp::dtype_of<std::uint8_t>, tp::dtype_of<std::int16_t>,
                                    tp::dtype_of<std::uint16_t>, tp::dtype_of<int>,          tp::dtype_of<unsigned>,
                                    tp::dtype_of<std::int64_t>,  tp::dtype_of<std::uint64_t>};
  ir::Ptr<ir::Var> x;
  ir::Ptr<ir::Var> y;

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::mt19937 random_;
};

bool admits(const ValueRange& known, Wide value) {
  return known.low <= value && value <= known.high && (known.multiple == 0 ? value : value % known.multiple) == 0;
}

using Ints = tp::Buffer<int, "n">;

template <class Before, class After>
void check_simplifies(Before before, After after) {
  CHECK(tp::structural_diff(simplify(tp::kernel("k", before).ir()), tp::kernel("k", after)).value_or("") == "");
}

}  // namespace

TEST_CASE("tempting identities that are false are not applied") {
  const auto x = variable(tp::dtype_of<int>);
  const ir::Expr tenth = binary(Div, binary(Add, binary(Mul, x, number(10)), number(5)), number(10));
  CHECK(simplified_at(tenth, x, -1).integer() == 0);
  CHECK(simplified_at(tenth, x, 3).integer() == 3);
  const ir::Expr least = binary(Min, binary(Mul, number(-2), x), number(-4));
  CHECK(simplified_at(least, x, 3).integer() == -6);
  CHECK(simplified_at(least, x, 0).integer() == -4);
  CHECK(simplified_at(call(ir::Intrinsic::ceildiv, {x, number(-3)}), x, 7).integer() == -2);

  const auto real = variable(tp::dtype_of<double>);
  const auto at = [&](ir::Kind kind, const ir::Expr& other, double value) {
    return std::bit_cast<double>(simplified_at(binary(kind, real, other), real, value).bits);
  };
  CHECK(std::isnan(at(Mul, number(0.0), std::numeric_limits<double>::infinity())));
  CHECK(std::isnan(at(Sub, real, std::numeric_limits<double>::infinity())));
  CHECK_FALSE(std::signbit(at(Add, number(0.0), -0.0)));
}

TEST_CASE("the remainder of a ramp is taken lane by lane") {
  const auto x = variable(tp::dtype_of<int>);
  const ir::Expr lanes = ir::make<ir::Ramp>(binary(Mul, x, number(4)), number(1), 4);
  const ir::Expr wrapped = binary(FloorMod, lanes, ir::make<ir::Broadcast>(number(6), 4));
  CHECK(simplify(wrapped).same_as(wrapped));
  const std::array wanted{4, 5, 0, 1};
  for (int lane = 0; lane < 4; ++lane) {
    const ir::Expr index = ir::make<ir::Shuffle>(std::vector{lanes}, std::vector{number(lane)});
    for (const ir::Kind kind : {Mod, FloorMod})
      CHECK(simplified_at(binary(kind, index, number(6)), x, 1).integer() == wanted.at(lane));
  }
}

TEST_CASE("constants fold in their own type") {
  const auto folds_to = [](const ir::Expr& expr, Number value) {
    return tp::structural_equal(fold(expr), number(value));
  };
  const ir::Expr quarter = number(std::uint64_t{1} << 62);
  CHECK(folds_to(binary(Add, quarter, quarter), std::uint64_t{1} << 63));
  CHECK(folds_to(binary(LT, quarter, number(std::uint64_t{1} << 63)), true));
  CHECK(folds_to(call(ir::Intrinsic::ceildiv, {number(7), number(-3)}), -2));
  CHECK(folds_to(ir::make<ir::Cast>(tp::dtype_of<std::int8_t>, number(300)), std::int8_t{44}));
  CHECK(folds_to(binary(Add, number(std::int8_t{127}), number(std::int8_t{1})), std::int8_t{-128}));
  CHECK(folds_to(binary(Add, number(16777216.0F), number(1.0F)), 16777216.0F));
  CHECK(folds_to(binary(Min, number(0.0F), number(-0.0F)), -0.0F));
}

TEST_CASE("a fault is not folded away, and evaluating it throws unless a guard skips it") {
  constexpr int lowest = std::numeric_limits<int>::min();
  const std::vector<std::pair<ir::Expr, std::string_view>> faults{
      {binary(Sub, number(lowest), number(1)), "signed overflow"},
      {binary(Div, number(std::numeric_limits<std::int64_t>::min()), number(std::int64_t{-1})), "signed overflow"},
      {binary(FloorMod, number(1U), number(0U)), "division by zero"},
      {call(ir::Intrinsic::shift_left, {number(1), number(32)}), "shift"},
      {call(ir::Intrinsic::shift_right, {number(1), number(-1)}), "shift"}};
  for (const auto& entry : faults) {
    const ir::Expr& fault = entry.first;
    CHECK(fold(fault).same_as(fault));
    test::check_throws<tp::LaunchError>({entry.second}, [&] { evaluate(fault, {}); });
    const ir::Expr zero = number({fault->dtype, 0});
    CHECK(evaluate(binary(Or, number(true), binary(EQ, fault, zero)), {}).bits == 1);
    CHECK(evaluate(call(ir::Intrinsic::if_then_else, {number(false), fault, zero}), {}).bits == 0);
  }
}

TEST_CASE("8-bit division and its kin agree with real arithmetic on every pair") {
  int wrong = 0;
  for (int a = -128; a < 128; ++a) {
    for (int b = -128; b < 128; b += b == -1 ? 2 : 1) {
      const auto differs = [](const ir::Expr& expr, double ideal) {
        return evaluate(expr, {}).integer() == static_cast<std::int8_t>(static_cast<int>(ideal)) ? 0 : 1;
      };
      const ir::Expr x = number(static_cast<std::int8_t>(a));
      const ir::Expr y = number(static_cast<std::int8_t>(b));
      const double ratio = 1.0 * a / b;
      wrong += differs(binary(Div, x, y), std::trunc(ratio)) + differs(binary(Mod, x, y), a - b * std::trunc(ratio));
      wrong += differs(binary(FloorDiv, x, y), std::floor(ratio));
      wrong += differs(binary(FloorMod, x, y), a - b * std::floor(ratio));
      wrong += differs(call(ir::Intrinsic::ceildiv, {x, y}), std::ceil(ratio));
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("on random expressions, simplifying keeps the value and the facts admit it") {
  int compared = 0;
  int changed = 0;
  for (unsigned seed = 0; seed < 8000; ++seed) {
    const tp::DataType dtype = Generator::types[seed % Generator::types.size()];
    Generator generator(dtype, seed);
    const ir::Expr expr = generator.integer(dtype, 3);
    const ir::Expr premise = generator.condition(dtype, 0);
    const ir::Expr simpler = simplify(expr);
    changed += simpler.same_as(expr) ? 0 : 1;
    std::array<Facts, 2> facts;
    facts[0].assume(premise, false);
    facts[1].assume(premise, true);
    for (int point = 0; point < 12; ++point) {
      const tp::detail::Environment environment{
          {{generator.x.get(), generator.value(dtype).bits}, {generator.y.get(), generator.value(dtype).bits}}};
      const std::optional<Number> value = unless_faulty(expr, environment);
      const std::optional<Number> holds = unless_faulty(premise, environment);
      if (!value || !holds) continue;
      ++compared;
      const std::optional<Number> after = unless_faulty(simpler, environment);
      if (after && after->bits == value->bits && admits(facts.at(holds->bits).about(expr), exact(*value))) continue;
      FAIL("seed ", seed, ": ", tp::to_script(expr), " became ", tp::to_script(simpler), " under ",
           tp::to_script(premise));
    }
  }
  CHECK(compared > 40'000);
  CHECK(changed > 2000);
}

TEST_CASE("facts give bounds and divisors, and end with their scope") {
  const auto x = variable(tp::dtype_of<int>);
  const ir::Expr offset = binary(Add, binary(Mul, x, number(6)), number(12));
  Facts facts;
  facts.bind_range(*x, number(0), number(10), number(4));
  const auto knows = [&](int low, int high, unsigned multiple) {
    const ValueRange known = facts.about(offset);
    return known.low == low && known.high == high && known.multiple == multiple;
  };
  {
    const Facts::Scope scope(facts);
    facts.assume(binary(Or, binary(LT, x, number(4)), binary(GT, x, number(8))), false);
    CHECK(knows(36, 60, 12));
  }
  CHECK(knows(12, 60, 12));
}

TEST_CASE("loops, threads, bindings and assertions decide what depends on them") {
  check_simplifies(
      [](const Ints& A) {
        const auto tx = tp::thread_id(32);
        tp::assert_(A.extent(0) % 8 == 0);
        for (auto i : tp::serial(4)) {
          const auto flat = tp::let(i * 32 + tx);
          tp::if_(flat < 128, [&] { A(tp::floordiv(flat, 2)) = tp::min(tx, 40) * 1; }).else_([&] { A(0) = 0; });
          for (auto j : tp::serial(5, i)) A(j) = 0;
        }
        A(A.extent(0) % 4) = tx % 32 + tx / 32;
      },
      [](const Ints& A) {
        const auto tx = tp::thread_id(32);
        tp::assert_(A.extent(0) % 8 == 0);
        for (auto i : tp::serial(4)) A(tp::let(i * 32 + tx) / 2) = tx;
        A(0) = tx;
      });
}

TEST_CASE("what a branch or a loop's body shows does not hold after it") {
  const auto kernel = [](bool simplified) {
    return [simplified](const tp::Expr<int>& x, const Ints& A) {
      const auto test = [&](bool known) { A(0) = simplified ? tp::Expr<bool>(known) : x > 0; };
      tp::if_(x > 0, [&] { test(true); }).else_([&] { test(false); });
      for (auto i : tp::serial(A.extent(0))) tp::assert_(x > i);
      tp::while_([&] { return A(0) > 0; }, [&] { tp::assert_(x > 0); });
      A(1) = x > 0;
    };
  };
  check_simplifies(kernel(false), kernel(true));
}
