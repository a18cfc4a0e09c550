#include "tirpp/ir/equal.hpp"

#include <limits>
#include <set>

#include "ir/every_node.hpp"

namespace {

using namespace test;
using namespace test::nodes;

void check_same(const ir::Tree& a, const ir::Tree& b, tp::Span at = tp::Span::here()) {
  CAPTURE(at.line);
  CHECK(tp::structural_diff(a, b).value_or("") == "");
  CHECK(tp::structural_equal(a, b));
  CHECK(tp::structural_hash(a) == tp::structural_hash(b));
}

void check_differ(const ir::Tree& a, const ir::Tree& b, tp::Span at = tp::Span::here()) {
  CAPTURE(at.line);
  CHECK(tp::structural_diff(a, b).has_value());
  CHECK_FALSE(tp::structural_equal(a, b));
  CHECK_FALSE(tp::structural_equal(b, a));
}

TEST_CASE("equality, the hash and the diff see a change in every kind of node") {
  const ir::PrimFunc usual = every_node();
  std::set<std::size_t> hashes{tp::structural_hash(usual)};
  for (const ir::Kind kind : all_kinds()) {
    CAPTURE(std::string(name_of(kind)));
    const ir::PrimFunc changed = every_node({.changed = kind});
    check_differ(usual, changed);
    check_same(changed, every_node({.changed = kind}));
    CHECK(hashes.insert(tp::structural_hash(changed)).second);
  }
}

TEST_CASE("names and spans do not count") { check_same(every_node(), every_node({.suffix = "_renamed", .line = 99})); }

TEST_CASE("a free variable or buffer equals only itself") {
  const Var x = var("x");
  check_same(add(x, num(1)), add(x, num(1)));
  check_differ(add(x, num(1)), add(var("x"), num(1)));
  const ir::Buffer a = ir::make_buffer("a", i32, {});
  check_same(load(a, {}), load(a, {}));
  check_differ(load(a, {}), load(ir::make_buffer("a", i32, {}), {}));
}

TEST_CASE("bound variables correspond by position") {
  const Var x = var("x"), y = var("y");
  const auto nest = [](const Var& outer, const Var& inner, const ir::Expr& value) {
    return loop(outer, num(4), loop(inner, num(4), evaluate(value)));
  };
  check_same(nest(x, y, sub(x, y)), nest(y, x, sub(y, x)));
  check_differ(nest(x, y, sub(x, y)), nest(y, x, sub(x, y)));
  check_differ(let(x, num(1), x), let(y, num(1), x));
  check_differ(let(x, x, x), let(y, y, y));
}

TEST_CASE("two loops may share one variable or have one each") {
  const Var i = var("i"), j = var("j");
  const auto repeat = [](const Var& index) { return loop(index, num(4), evaluate(index)); };
  check_same(seq({repeat(i), repeat(i)}), seq({repeat(i), repeat(j)}));
}

TEST_CASE("it matters which parameters share an extent") {
  const auto two_buffers = [](const Var& first, const Var& second) {
    return function({param(ir::make_buffer("a", f32, {first})), param(ir::make_buffer("b", f32, {second}))}, seq({}));
  };
  const auto buffer_and_scalar = [](const Var& extent, const Var& scalar) {
    return function({param(ir::make_buffer("a", f32, {extent})), {scalar}}, seq({}));
  };
  const Var n = size_var("n"), m = size_var("m");
  check_same(two_buffers(n, n), two_buffers(m, m));
  check_differ(two_buffers(n, n), two_buffers(n, m));
  check_same(buffer_and_scalar(n, n), buffer_and_scalar(m, m));
  check_differ(buffer_and_scalar(n, n), buffer_and_scalar(m, n));
}

TEST_CASE("an allocation's extent is a use, and a view keeps to the memory that it views") {
  const auto allocate = [](const ir::Buffer& buffer) { return make<ir::Allocate>(buffer); };
  check_differ(allocate(ir::make_buffer("a", f32, {var("n")})), allocate(ir::make_buffer("a", f32, {var("n")})));
  const ir::Buffer a = ir::make_buffer("a", f32, {}), b = ir::make_buffer("b", f32, {});
  const auto viewing = [&](const ir::Buffer& viewed) {
    return seq({allocate(a), allocate(b), make<ir::DeclBuffer>(make<ir::BufferNode>(i32, "view", viewed->data))});
  };
  check_same(viewing(a), viewing(a));
  check_differ(viewing(a), viewing(b));
}

TEST_CASE("every property of a buffer counts") {
  const auto with = [](void (*change)(ir::BufferNode&)) {
    return make<ir::Allocate>(edited(ir::make_buffer("a", f32, {num(4)}), change));
  };
  const ir::Stmt usual = with([](ir::BufferNode&) {});
  check_same(usual, with([](ir::BufferNode& buffer) { buffer.name = "b"; }));
  check_differ(usual, with([](ir::BufferNode& buffer) { buffer.dtype = i32; }));
  check_differ(usual, with([](ir::BufferNode& buffer) { buffer.strides = {num(2)}; }));
  check_differ(usual, with([](ir::BufferNode& buffer) { buffer.elem_offset = num(2); }));
  check_differ(usual, with([](ir::BufferNode& buffer) { buffer.read_only = true; }));
  check_differ(usual, with([](ir::BufferNode& buffer) { buffer.alignment = 16; }));
  check_differ(usual, make<ir::Allocate>(ir::make_buffer("a", f32, {num(4)}, "shared")));
}

TEST_CASE("constants compare by their type and their bits") {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  check_same(num(nan), num(nan));
  check_same(make<ir::FloatImm>(f32, 0.1), num(0.1F));
  check_differ(num(0.0F), num(-0.0F));
  check_differ(num(1), num(1U));
  check_differ(num(1.0F), num(1.0));
}

TEST_CASE("a null tree equals only a null tree") {
  check_same(ir::Expr(), ir::Expr());
  check_differ(ir::Expr(), num(0));
  check_differ(add(num(1), nullptr), add(num(1), num(1)));
}

TEST_CASE("the diff gives the path, both sides, and both lines") {
  const auto body = [](int value, int line) {
    return seq({evaluate(num(0)), evaluate(add(num(1), ir::constant(value, {"kernel.cpp", line})))});
  };
  CHECK(tp::structural_diff(body(2, 10), body(3, 20)).value_or("") ==
        "at stmts[1].value.b.value: 2 (kernel.cpp:10) against 3 (kernel.cpp:20)");
  check_has(tp::structural_diff(add(num(1), num(2)), sub(num(1), num(2))).value_or(""),
            {"the root", "int32 Add", "int32 Sub"});
  check_has(tp::structural_diff(seq({}), body(2, 10)).value_or(""), {"0 items", "2 items"});
  check_has(tp::structural_diff(evaluate(var("x")), evaluate(var("y"))).value_or(""), {"'x'", "another", "'y'"});
}

}  // namespace
