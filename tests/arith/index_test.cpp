// What the simplifier makes of index arithmetic, and what it must leave alone.
#include <cstdint>
#include <string>

#include "check.hpp"
#include "ir/nodes.hpp"
#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/ir/verify.hpp"

namespace {

using namespace test::nodes;
using tp::DataType, tp::detail::simplify;
using enum ir::Kind;
using Variable = ir::Ptr<ir::Var>;

struct Indices {
  /// Where `i` is below 100, `j` below 4 and `k` below 8.
  [[nodiscard]] ir::PrimFunc in_loops(const ir::Stmt& body) const {
    return function({{n}, param(memory)}, loop(i, num(100), loop(j, num(4), loop(k, num(8), body))));
  }
  [[nodiscard]] std::string difference(const ir::Expr& before, const ir::Expr& after) const {
    return tp::structural_diff(simplify(in_loops(evaluate(before))), in_loops(evaluate(after))).value_or("");
  }
  [[nodiscard]] bool stays(const ir::Expr& expr) const { return difference(expr, expr).empty(); }

  Variable i = var("i"), j = var("j"), k = var("k"), n = var("n");
  ir::Buffer memory = ir::make_buffer("memory", i32, {num(4096)});
};

ir::Expr op(ir::Kind kind, const ir::Expr& a, int b) { return binary(kind, a, num(b)); }
ir::Expr lane(const ir::Expr& vector, int index) { return make<ir::Shuffle>(Exprs{vector}, Exprs{num(index)}); }

TEST_CASE_FIXTURE(Indices, "a flat index comes apart into the indices that made it") {
  const ir::Expr flat = add(add(op(Mul, i, 32), op(Mul, j, 8)), k);
  for (const auto& [quotient, remainder] : {std::pair{Div, Mod}, std::pair{FloorDiv, FloorMod}}) {
    CHECK(difference(op(remainder, flat, 8), k) == "");
    CHECK(difference(op(remainder, op(quotient, flat, 8), 4), j) == "");
    CHECK(difference(op(quotient, op(quotient, flat, 8), 4), i) == "");
    CHECK(difference(op(quotient, flat, 32), i) == "");
    CHECK(difference(add(op(remainder, n, 8), mul(num(8), op(quotient, n, 8))), n) == "");
  }
}

TEST_CASE_FIXTURE(Indices, "a loop that was fused and then split shows its inner index again") {
  const ir::Expr fused = add(op(Mul, i, 4), j);
  for (const auto& [quotient, remainder] : {std::pair{Div, Mod}, std::pair{FloorDiv, FloorMod}}) {
    CHECK(difference(op(quotient, fused, 4), i) == "");
    CHECK(difference(op(remainder, fused, 4), j) == "");
    CHECK(difference(op(quotient, fused, 32), op(Div, i, 8)) == "");
    CHECK(difference(op(remainder, fused, 32), add(op(Mul, op(Mod, i, 8), 4), j)) == "");
    CHECK(difference(op(quotient, op(remainder, fused, 32), 4), op(Mod, i, 8)) == "");
    CHECK(difference(add(op(Mul, op(quotient, fused, 32), 32), op(remainder, fused, 32)), fused) == "");
    CHECK(difference(op(quotient, op(remainder, i, 32), 4), op(Div, op(Mod, i, 32), 4)) == "");
  }
}

TEST_CASE_FIXTURE(Indices, "only floor division comes apart where the outer index may be negative") {
  const ir::Expr fused = add(op(Mul, n, 4), j);
  CHECK(difference(op(FloorDiv, fused, 4), n) == "");
  CHECK(difference(op(FloorMod, fused, 4), j) == "");
  CHECK(stays(op(Div, fused, 4)));
  CHECK(stays(op(Mod, fused, 4)));
}

TEST_CASE_FIXTURE(Indices, "three digits of an index of any sign make the index again") {
  for (const auto& [quotient, remainder] : {std::pair{Div, Mod}, std::pair{FloorDiv, FloorMod}}) {
    const ir::Expr high = op(quotient, op(quotient, n, 4), 8);
    const ir::Expr low = op(remainder, n, 4);
    CHECK(difference(high, op(quotient, n, 32)) == "");
    for (const ir::Expr& middle : {op(remainder, op(quotient, n, 4), 8), op(quotient, op(remainder, n, 32), 4)}) {
      CHECK(difference(add(op(Mul, add(op(Mul, high, 8), middle), 4), low), n) == "");
      CHECK(difference(add(add(op(Mul, high, 32), op(Mul, middle, 4)), low), n) == "");
    }
  }
}

TEST_CASE_FIXTURE(Indices, "a split's guard goes if no iteration can fail it") {
  const ir::Stmt write = store(memory, {add(op(Mul, i, 128), j)}, num(1));
  const auto tiles = [&](const ir::Stmt& body) {
    return function({param(memory)}, loop(i, num(5), loop(j, num(128), body)));
  };
  const auto below = [&](int size) {
    return tiles(make<ir::IfThenElse>(op(LT, add(op(Mul, i, 128), j), size), write));
  };
  CHECK(tp::structural_equal(simplify(below(640)), tiles(write)));
  CHECK(tp::structural_equal(simplify(below(639)), below(639)));

  const auto by_fours = [&](const ir::Expr& value) {
    return function({}, make<ir::For>(i, num(0), num(600), evaluate(value), ir::ForKind::serial, num(4)));
  };
  CHECK(tp::structural_equal(simplify(by_fours(op(LT, op(Add, i, 3), 600))), by_fours(num(true))));
}

TEST_CASE_FIXTURE(Indices, "a loop that runs once gives way to its body, unless that needs it") {
  const Variable unit = var("unit");
  const auto simplifies = [&](const ir::Stmt& before, const ir::Stmt& after) {
    return tp::structural_equal(simplify(in_loops(before)), in_loops(after));
  };
  const auto write = [&](const ir::Expr& index) { return store(memory, {index}, num(1)); };
  const auto once = [&](const ir::Stmt& body) { return loop(unit, num(1), body); };
  CHECK(simplifies(once(write(add(op(Mul, unit, 4), j))), write(j)));
  CHECK(simplifies(make<ir::For>(unit, num(4), num(4), write(unit), ir::ForKind::serial, num(4)), write(num(4))));

  const Variable named = var("named");
  for (const ir::Stmt& needed : Stmts{once(seq({write(j), make<ir::Break>()})),
                                      once(seq({bind(named, n), write(named)})), loop(unit, op(Min, n, 1), write(j)),
                                      make<ir::For>(unit, num(0), num(5), write(j), ir::ForKind::serial, num(4))}) {
    CHECK(simplifies(needed, needed));
  }
}

TEST_CASE_FIXTURE(Indices, "what one rule makes is simplified in turn") {
  CHECK(difference(op(Sub, op(Add, add(num(3), n), 4), 7), n) == "");
  CHECK(difference(sub(op(Mul, n, 2), n), n) == "");
  CHECK(difference(lane(ramp(op(Add, n, 1), 4), 2), op(Add, n, 3)) == "");
  CHECK(difference(cast(i32, cast(i64, n)), n) == "");
}

TEST_CASE_FIXTURE(Indices, "operands cancel only if they are the same program") {
  const auto element = [&](const ir::Expr& index) { return load(memory, {op(Add, index, 1)}); };
  CHECK(difference(sub(element(i), element(i)), num(0)) == "");
  CHECK(stays(sub(element(i), element(j))));
  CHECK(stays(sub(op(Mul, i, 2), op(Add, i, 2))));
  CHECK(stays(make<ir::Select>(less(n, i), num(0.0F), num(-0.0F))));
  CHECK(stays(sub(op(Div, i, 2), op(Div, i, 3))));
}

TEST_CASE_FIXTURE(Indices, "arithmetic that may wrap, or a cast that may lose bits, is not undone") {
  const ir::Expr bits = cast(DataType::uint_(32), n);
  CHECK(stays(binary(Div, mul(bits, num(4U)), num(4U))));
  CHECK(stays(cast(i64, bits)));
  CHECK(stays(cast(i32, cast(DataType::int_(8), n))));
  CHECK(stays(cast(i32, cast(f32, n))));
}

TEST_CASE_FIXTURE(Indices, "a guard stays before what it guards") {
  const ir::Expr guarded = binary(And, op(NE, n, 0), op(GT, binary(Div, i, n), 2));
  CHECK(stays(guarded));
  CHECK(difference(binary(And, guarded, num(true)), guarded) == "");
}

TEST_CASE_FIXTURE(Indices, "an index stays a ramp of stride one, and never becomes one") {
  const auto at = [&](const ir::Expr& index) { return load(memory, {index}); };
  CHECK(difference(at(ramp(op(Add, i, 0), 4)), at(ramp(i, 4))) == "");
  const ir::Expr one = op(Add, sub(n, n), 1);
  CHECK(difference(at(make<ir::Ramp>(op(Add, i, 0), one, 4)), at(make<ir::Ramp>(i, one, 4))) == "");
  CHECK(stays(at(make<ir::Select>(num(true), ramp(i, 4), ramp(j, 4)))));
  CHECK(stays(at(cast(i32.with_lanes(4), ramp(i, 4)))));
}

TEST_CASE_FIXTURE(Indices, "a branch changes neither the extents nor the strides of a buffer inside it") {
  const auto kernel = [&](const ir::Expr& columns, const ir::Expr& value) {
    const ir::Buffer tile = edited(ir::make_buffer("tile", i32, {op(Min, n, 16), columns}, "shared"),
                                   [&](ir::BufferNode& copy) { copy.strides = {num(8), op(Max, n, 1)}; });
    const ir::Stmt body = seq({make<ir::Allocate>(tile), store(tile, {num(0), num(0)}, value)});
    return function({{n}}, make<ir::IfThenElse>(op(LE, n, 1), body));
  };
  const ir::PrimFunc simpler = simplify(kernel(op(Mul, num(2), 4), op(Min, n, 16)));
  CHECK(tp::structural_diff(simpler, kernel(num(8), n)).value_or("") == "");
  ir::verify(simpler);
}

TEST_CASE("a type that is not runnable is neither folded, simplified, bounded nor computed on the host") {
  const DataType nibble = DataType::int_(4);
  const ir::Expr seven = make<ir::IntImm>(nibble, 7);
  const ir::Expr tiny = make<ir::FloatImm>(DataType::parse("float4_e2m1fn"), 1.5);
  const Variable huge = var("huge", DataType::int_(128));
  const Variable lanes = var("lanes", DataType::scalable(i32, 4));
  const tp::detail::Environment known{{{huge.get(), 0}, {lanes.get(), 0}}};
  const tp::detail::Facts facts;
  for (const ir::Expr& expr :
       Exprs{seven, tiny, huge, lanes, add(seven, seven), sub(seven, seven), less(seven, seven), add(tiny, tiny),
             less(tiny, tiny), cast(nibble, num(1)), cast(tiny->dtype, num(1.0F)), cast(i32, seven), cast(i32, tiny),
             cast(i32, huge), mul(huge, huge), add(lanes, lanes),
             call(i32, ir::Intrinsic::shift_left, {num(1), seven})}) {
    CAPTURE(std::string(name_of(expr->kind)) + ' ' + expr->dtype.name());
    CHECK(tp::detail::fold(expr).same_as(expr));
    CHECK(simplify(expr).same_as(expr));
    CHECK_FALSE(tp::detail::is_host_computable(expr, known));
    const tp::detail::ValueRange bounds = facts.about(expr);
    CHECK(
        (bounds.low <= (expr->dtype == flag ? 0 : INT32_MIN) && bounds.high >= (expr->dtype == flag ? 1 : INT32_MAX)));
  }
}

}  // namespace
