// The prover, against trying every value.
#include "tirpp/detail/arith/prover.hpp"

#include <array>
#include <random>

#include "check.hpp"
#include "tirpp/script/script.hpp"

namespace {

namespace ir = tp::ir;
namespace detail = tp::detail;
using enum ir::Kind;

/// Random conditions on three variables. The last, which may divide, is from 1 to 3, and the others from -4 to 5.
class Conditions {
 public:
  static constexpr std::array<int, 3> starts{-4, -4, 1};
  static constexpr std::array<int, 3> stops{6, 6, 4};
  const std::array<ir::Ptr<ir::Var>, 3> vars{variable("x"), variable("y"), variable("n")};

  ir::Expr condition(int depth = 1) {
    if (depth > 0 && pick(3) == 0) {
      const ir::Expr first = condition(depth - 1);
      return detail::make_binary(pick(3) == 0 ? Or : And, first, condition(depth - 1), {});
    }
    const ir::Expr first = integer(2);
    const ir::Expr second = integer(1);
    return detail::make_binary(std::array{EQ, NE, LT, LE, GT, GE}.at(pick(6)), first, second, {});
  }

  ir::Expr integer(int depth) {
    if (depth == 0) return pick(3) == 0 ? ir::constant(pick(9) - 4) : ir::Expr(vars.at(pick(3)));
    const ir::Kind kind = std::array{Add, Sub, Add, Mul, Div, Mod, FloorDiv, FloorMod, Min, Max}.at(pick(10));
    const ir::Expr first = integer(depth - 1);
    if (kind < Mul || kind >= Min) return detail::make_binary(kind, first, integer(pick(depth)), {});
    return detail::make_binary(kind, first, pick(4) == 0 ? ir::Expr(vars[2]) : ir::constant(pick(4) + 1), {});
  }

  [[nodiscard]] std::int64_t value(const ir::Expr& expr, int x, int y, int n) const {
    const auto bits = [](int number) { return static_cast<detail::Bits>(std::int64_t{number}); };
    return detail::evaluate(expr, {{{vars[0].get(), bits(x)}, {vars[1].get(), bits(y)}, {vars[2].get(), bits(n)}}})
        .integer();
  }

  template <class Visit>
  static void for_all(Visit visit) {
    for (int n = starts[2]; n < stops[2]; ++n) {
      for (int x = starts[0]; x < stops[0]; ++x) {
        for (int y = starts[1]; y < stops[1]; ++y) visit(x, y, n);
      }
    }
  }

  void declare(std::size_t i, detail::Prover& prover, detail::Frame& frame, detail::Formula& into) const {
    frame.values.emplace_back(vars.at(i).get(), prover.counter(vars.at(i), starts.at(i), stops.at(i), into));
  }

 private:
  static ir::Ptr<ir::Var> variable(const char* name) { return ir::make<ir::Var>(tp::dtype_of<int>, std::string(name)); }
  int pick(int count) { return static_cast<int>(engine_() % count); }

  std::mt19937 engine_{1};
};

}  // namespace

TEST_CASE("what is proved, and every bound that is found, holds for all values") {
  Conditions draw;
  int true_claims = 0;
  int proved = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const ir::Expr given = draw.condition();
    const ir::Expr claim = draw.condition();
    const ir::Expr measured = draw.integer(2);
    detail::Prover prover;
    detail::Frame frame;
    for (std::size_t i = 0; i < 3; ++i) draw.declare(i, prover, frame, prover.known);
    prover.assume(given, true, frame, prover.known);
    const bool is_proved = prover.proves(claim, frame);
    const detail::Bounds bounds = prover.bounds(prover.value(measured, frame, prover.known));
    bool holds = true;
    bool inside = true;
    Conditions::for_all([&](int x, int y, int n) {
      if (draw.value(given, x, y, n) == 0) return;
      holds = holds && draw.value(claim, x, y, n) != 0;
      inside = inside && bounds.low <= draw.value(measured, x, y, n) && draw.value(measured, x, y, n) <= bounds.high;
    });
    REQUIRE_MESSAGE((holds || !is_proved), tp::to_script(given), " does not give ", tp::to_script(claim));
    REQUIRE_MESSAGE(inside, tp::to_script(given), " does not bound ", tp::to_script(measured));
    true_claims += holds ? 1 : 0;
    proved += is_proved ? 1 : 0;
  }
  CHECK(proved * 10 > true_claims * 8);
}

TEST_CASE("where a solution is said to exist, one does") {
  Conditions draw;
  int promised = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const ir::Expr wanted = draw.condition();
    detail::Prover prover;
    detail::Frame frame;
    for (const std::size_t i : {0, 2}) draw.declare(i, prover, frame, prover.known);
    const auto open = prover.conditions_for([&](detail::Formula& into) {
      draw.declare(1, prover, frame, into);
      prover.assume(wanted, true, frame, into);
    });
    if (!open || !std::ranges::all_of(*open, [&](const auto& each) { return bool(prover.to_condition(each)); }))
      continue;
    Conditions::for_all([&](int x, int first, int n) {
      const auto holds = [&](const auto& each) { return draw.value(prover.to_condition(each), x, 0, n) != 0; };
      if (first != 0 || !std::ranges::all_of(*open, holds)) return;
      bool found = false;
      for (int y = Conditions::starts[1]; y < Conditions::stops[1]; ++y)
        found = found || draw.value(wanted, x, y, n) != 0;
      REQUIRE_MESSAGE(found, tp::to_script(wanted), " with x = ", x, " and n = ", n);
      ++promised;
    });
  }
  CHECK(promised > 5000);
}
