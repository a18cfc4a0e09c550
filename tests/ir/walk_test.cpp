#include "tirpp/ir/walk.hpp"
#include "tirpp/detail/ir/node_map.hpp"

#include <map>
#include <random>
#include <set>

#include "ir/every_node.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/ir/verify.hpp"

namespace {

using namespace test;
using namespace test::nodes;
using Names = std::vector<std::string>;

void check_has_every_kind(const std::set<ir::Kind>& met) {
  for (const ir::Kind kind : all_kinds()) CHECK_MESSAGE(met.contains(kind), "no ", std::string(name_of(kind)));
}

/// A handler that replaces one int32 constant with another.
auto replace(int from, int to) {
  return [=](const ir::IntImm& node) -> std::optional<ir::Expr> {
    if (node.value != from || node.dtype != i32) return std::nullopt;
    return num(to);
  };
}

TEST_CASE("visit reaches every kind of node") {
  std::set<ir::Kind> met;
  ir::visit(every_node(), [&](const ir::Node& node) { met.insert(node.kind); });
  check_has_every_kind(met);
}

TEST_CASE("rewrite reaches every kind of node, and shares a tree that it does not change") {
  std::set<ir::Kind> met;
  const ir::PrimFunc before = every_node();
  const ir::PrimFunc after = ir::rewrite(before, [&](const ir::Node& node) {
    met.insert(node.kind);
    return std::nullopt;
  });
  check_has_every_kind(met);
  CHECK(after.node().same_as(before.node()));
}

TEST_CASE("rewrite rebuilds every kind of node around a changed operand") {
  const ir::PrimFunc wanted = ir::rewrite(every_node(), replace(2, 3));
  ir::verify(wanted);
  ir::visit(wanted, [](const ir::IntImm& node) { CHECK(node.value != 2); });
  // These vary in something other than an operand.
  using enum ir::Kind;
  const std::set<ir::Kind> others{Var,     SizeVar, IntImm,   FloatImm, StringImm, AllocateConst,
                                  SeqStmt, Break,   Continue, Return,   Function};
  for (const ir::Kind kind : all_kinds()) {
    if (others.contains(kind)) continue;
    CAPTURE(std::string(name_of(kind)));
    const ir::PrimFunc changed = every_node({.changed = kind});
    REQUIRE_FALSE(tp::structural_equal(changed, every_node()));
    CHECK(tp::structural_diff(ir::rewrite(changed, replace(3, 2)), every_node()).value_or("") == "");
  }
}

TEST_CASE("visit goes parents first, and left to right") {
  Names met;
  ir::visit(
      add(mul(var("a"), var("b")), var("c")), [&](const ir::Var& node) { met.push_back(node.name); },
      [&](const ir::Binary& node) { met.emplace_back(name_of(node.kind)); });
  CHECK(met == Names{"Add", "Mul", "a", "b", "c"});
}

TEST_CASE("a node goes to the first handler that accepts it") {
  Names met;
  ir::visit(
      evaluate(add(sub(size_var("n"), num(1)), num(2.0F))), [&](const ir::Add&) { met.emplace_back("add"); },
      [&](const ir::Binary&) { met.emplace_back("binary"); }, [&](const ir::Sub&) { met.emplace_back("never"); },
      [&](const ir::Var&) { met.emplace_back("var"); }, [&](const ir::ExprNode&) { met.emplace_back("expr"); },
      [&](const ir::StmtNode&) { met.emplace_back("stmt"); });
  CHECK(met == Names{"stmt", "add", "binary", "var", "expr", "expr"});
}

TEST_CASE("a handler that takes the walk decides whether and when to descend") {
  const ir::Stmt body =
      seq({loop(var("i"), var("n"), evaluate(var("a"))), make<ir::While>(var("c"), evaluate(var("b")))});
  Names met;
  ir::visit(
      body,
      [&](const ir::For& node, ir::Visitor& walk) {
        walk.children(node);
        met.emplace_back("after");
      },
      [&](const ir::While& node, ir::Visitor& walk) { walk(node.condition); },
      [&](const ir::Var& node) { met.push_back(node.name); });
  CHECK(met == Names{"n", "a", "after", "c"});
}

TEST_CASE("a generic lambda meets each node that it accepts, as its own type") {
  const ir::Expr tree = add(let(var("t"), num(1), num(2)), make<ir::Not>(var("p")));
  int exact = 0;
  ir::visit(tree, [&]<class N>(const N& node) { exact += N::kinds.first == node.kind; });
  CHECK(exact == 6);

  Names met;
  ir::visit(
      tree, [&](const auto& node)
        requires requires { node.a; }
      { met.emplace_back(name_of(node.kind)); });
  CHECK(met == Names{"Add", "Not"});

  const auto first_operand = [](const auto& node) -> ir::Expr
    requires requires { node.a; }
  { return node.a; };
  const Var x = var("x");
  CHECK(ir::rewrite(make<ir::Not>(less(x, num(1))), first_operand).same_as(x));
}

TEST_CASE("visit meets a variable where it is used, and a buffer where it is defined") {
  const Var i = var("i");
  const ir::Buffer a = ir::make_buffer("a", i32, {size_var("n")});
  Names met;
  ir::visit(
      function({param(a), {var("unused")}}, loop(i, num(4), store(a, {i}, load(a, {num(0)})))),
      [&](const ir::Var& node) { met.push_back(node.name); },
      [&](const ir::BufferNode& node) { met.push_back("buffer " + node.name); });
  CHECK(met == Names{"buffer a", "n", "i"});
}

TEST_CASE("the walks pass over a null tree") {
  int met = 0;
  ir::visit(ir::Expr(), [&](const ir::Node&) { ++met; });
  CHECK(met == 0);
  CHECK_FALSE(ir::rewrite(ir::Stmt(), replace(1, 2)));
}

TEST_CASE("a rewrite handler sees operands that are already rewritten") {
  const auto fold = [](const ir::Add& node) -> std::optional<ir::Expr> {
    const auto *a = node.a.as<ir::IntImm>(), *b = node.b.as<ir::IntImm>();
    if (a == nullptr || b == nullptr) return std::nullopt;
    return num(static_cast<int>(a->value + b->value));
  };
  const Var x = var("x");
  CHECK(tp::structural_equal(ir::rewrite(add(x, add(add(num(1), num(2)), num(4))), fold), add(x, num(7))));
}

TEST_CASE("a rewrite handler that takes the walk sees the original, and descends as it likes") {
  const Var x = var("x");
  const ir::Expr tree = add(mul(x, num(1)), sub(num(1), x));
  const ir::Expr result = ir::rewrite(
      tree, replace(1, 5), [](const ir::Mul&, ir::Rewriter&) { return std::nullopt; },
      [](const ir::Sub& node, ir::Rewriter& walk) {
        CHECK(tp::detail::is_integer(node.a, 1));
        return add(walk.children(node), walk(node.a));
      });
  CHECK(tp::structural_equal(result, add(mul(x, num(1)), add(sub(num(5), x), num(5)))));
}

TEST_CASE("rewrite shares what did not change, keeps spans, and leaves the original alone") {
  const ir::Stmt same = evaluate(mul(var("x"), num(9)));
  const ir::Stmt before = seq({same, make<ir::Evaluate>(tp::Span{"kernel.cpp", 7}, num(1))});
  const ir::Stmt after = ir::rewrite(before, replace(1, 2));
  const Stmts& stmts = after.as<ir::SeqStmt>()->stmts;
  CHECK(stmts[0].same_as(same));
  CHECK(stmts[1]->span.line == 7);
  CHECK(tp::structural_equal(stmts[1], evaluate(num(2))));
  CHECK(tp::structural_equal(before, seq({same, evaluate(num(1))})));
}

TEST_CASE("a rebuilt node takes its type from its new operands") {
  const ir::Expr wide =
      ir::rewrite(less(num(1), num(2)), [](const ir::IntImm& node) { return ramp(ir::Ptr(&node), 4); });
  CHECK(wide->dtype == flag.with_lanes(4));
}

TEST_CASE("a buffer is rewritten once, and all of its uses share the result") {
  const ir::Buffer a = ir::make_buffer("a", i32, {num(4)});
  int calls = 0;
  const ir::PrimFunc result = ir::rewrite(function({param(a)}, store(a, {num(0)}, load(a, {num(1)}))), replace(4, 8),
                                          [&](const ir::BufferNode&) {
                                            ++calls;
                                            return std::nullopt;
                                          });
  const ir::Buffer& now = result.params()[0].buffer;
  const auto* write = result.body().as<ir::BufferStore>();
  CHECK(calls == 1);
  CHECK(tp::detail::is_integer(now->shape[0], 8));
  CHECK(write->buffer.same_as(now));
  CHECK(write->value.as<ir::BufferLoad>()->buffer.same_as(now));
}

TEST_CASE("replacing a variable changes its uses and not its definition") {
  const Var i = var("i");
  const ir::Stmt result = ir::rewrite(loop(i, num(4), evaluate(i)), [](const ir::Var&) { return num(0); });
  CHECK(result.as<ir::For>()->var.same_as(i));
  CHECK(tp::structural_equal(result.as<ir::For>()->body, evaluate(num(0))));
}

TEST_CASE("statements that replace one statement join its sequence") {
  const Var x = var("x");
  const ir::Stmt result = ir::rewrite(seq({make<ir::Return>(), evaluate(x)}),
                                      [&](const ir::Return&) { return seq({bind(x, num(1)), evaluate(num(2))}); });
  CHECK(tp::structural_equal(result, seq({bind(x, num(1)), evaluate(num(2)), evaluate(x)})));
}

TEST_CASE("a rewrite cannot put another statement where a block must be") {
  check_throws<tp::BuildError>({"put a Evaluate", "replace the BlockRealize"}, [] {
    (void)ir::rewrite(every_node(), [](const ir::Block&) { return evaluate(num(0)); });
  });
}

TEST_CASE("a test of a kind, and the choice of a handler, work past 64 kinds") {
  constexpr auto far = static_cast<ir::Kind>(200);
  using Far = tp::detail::NodeOf<far, ir::Node>;
  auto handler = [](const Far&, ir::Visitor&) {};
  const auto erased = tp::detail::erase<ir::Visitor>(handler);
  for (int number = 0; number < 256; ++number) {
    const ir::Node node{static_cast<ir::Kind>(number)};
    CHECK(node.is<Far>() == (number == 200));
    CHECK((erased.call_for(node.kind) != nullptr) == (number == 200));
    CHECK(node.is<ir::Add>() == (node.kind == ir::Kind::Add));
  }
}

TEST_CASE("every walk handles the deepest tree, and a deeper one is refused") {
  const Var x = var("x");
  const auto chain = [&](int first) {
    ir::Expr sum = num(first);
    for (int depth = 1; depth < tp::detail::max_depth; ++depth) sum = add(sum, x);
    return sum;
  };
  const ir::Expr deepest = chain(1);
  int sums = 0;
  ir::visit(deepest, [&](const ir::Add&) { ++sums; });
  CHECK(sums == tp::detail::max_depth - 1);
  ir::verify(deepest);
  CHECK(tp::structural_equal(ir::rewrite(deepest, replace(1, 2)), chain(2)));
  CHECK(tp::structural_hash(deepest) != tp::structural_hash(chain(2)));
  check_throws<tp::BuildError>({"1500 nodes deep"}, [&] { add(deepest, x); });
  check_throws<tp::BuildError>({"1500 nodes deep"},
                               [&] { (void)ir::rewrite(deepest, [&](const ir::IntImm&) { return add(x, x); }); });
}

TEST_CASE("a NodeMap agrees with std::map, and its entries stay in place while it grows") {
  std::vector<Var> keys(300);  // The first stays null.
  for (std::size_t i = 1; i < keys.size(); ++i) keys[i] = var("key");
  tp::detail::NodeMap<int> map;
  std::map<const ir::Node*, std::pair<int, const int*>> expected;
  std::minstd_rand random(1);
  for (int step = 0; step < 20000; ++step) {
    const ir::Node* key = keys[random() % keys.size()].get();
    REQUIRE(map.contains(key) == expected.contains(key));
    if (random() % 3 == 0) {
      map.erase(key);
      expected.erase(key);
      CHECK_THROWS_AS(static_cast<void>(map.at(key)), std::out_of_range);
    } else {
      const auto [entry, is_new] = map.try_emplace(key, step);
      REQUIRE(is_new == expected.try_emplace(key, step, &entry->second).second);
      REQUIRE((std::pair<int, const int*>(map[key], &map.at(key)) == expected.at(key)));
    }
  }
}

}  // namespace
