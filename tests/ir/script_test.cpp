#include "tirpp/script/script.hpp"

#include <limits>
#include <set>

#include "ir/every_node.hpp"

namespace {

using namespace test;
using namespace test::nodes;
using ir::Intrinsic;
using ir::Kind;
using tp::to_script;

struct Symbols {
  Var i = var("i"), j = var("j"), k = var("k"), x = var("x", f32), p = var("p", flag), n = size_var("n");
  ir::Buffer a = ir::make_buffer("a", i32, {n});
};

TEST_CASE("the script shows a change in every kind of node") {
  std::set<std::string> scripts{to_script(every_node())};
  for (const Kind kind : all_kinds()) {
    CAPTURE(std::string(name_of(kind)));
    CHECK(scripts.insert(to_script(every_node({.changed = kind}))).second);
    if (kind != Kind::Return) CHECK(to_script(every_node({.broken = kind})) != to_script(every_node()));
  }
}

TEST_CASE("a script depends on no span, and on nothing printed before") {
  const std::string first = to_script(every_node());
  CHECK(to_script(every_node({.line = 99})) == first);
}

TEST_CASE_FIXTURE(Symbols, "a kernel reads as a person would write it") {
  const ir::Buffer u = ir::make_buffer("u", f32, {n}), v = ir::make_buffer("v", f32, {n});
  const Var bx = var("bx"), tx = var("tx");
  const ir::Stmt body = seq({bind(i, add(mul(bx, num(128)), tx)),
                             make<ir::IfThenElse>(less(i, n), store(v, {i}, add(mul(x, load(u, {i})), load(v, {i}))))});
  const ir::Stmt grid =
      launch(bx, "blockIdx.x", call(i32, Intrinsic::ceildiv, {n, num(128)}), launch(tx, "threadIdx.x", num(128), body));
  CHECK(to_script(function({{x}, param(u), param(v)}, grid, "saxpy")) == R"(@T.prim_func(s_tir=True)
def saxpy(x: T.float32, u: T.Buffer(("n",), "float32"), v: T.Buffer(("n",), "float32")):
    bx = T.launch_thread("blockIdx.x", T.ceildiv(n, 128))
    tx = T.launch_thread("threadIdx.x", 128)
    i: T.let = bx * 128 + tx
    if i < n:
        v[i] = x * u[i] + v[i]
)");
}

TEST_CASE_FIXTURE(Symbols, "a parameter with run-time strides is matched in the body") {
  const ir::Buffer strided =
      make<ir::BufferNode>(i32, "a", a->data, Exprs{n, num(4)}, Exprs{var("pitch", i64), num(1)});
  CHECK(to_script(function({param(strided)}, seq({}))) == R"(@T.prim_func(s_tir=True)
def f(a_handle: T.handle):
    n = T.int32()
    pitch = T.int64()
    a = T.match_buffer(a_handle, (n, 4), "int32", strides=(pitch, 1))
    pass
)");
}

TEST_CASE_FIXTURE(Symbols, "a body is indented when a statement follows it") {
  const auto entry = [&](const Var& index) {
    return attr("device_entry", num(1), launch(index, "threadIdx.x", n, evaluate(index)));
  };
  CHECK(to_script(seq({entry(i), entry(j)})) == R"(with T.attr({"tirx.device_entry": True}):
    i = T.launch_thread("threadIdx.x", n)
    T.evaluate(i)
with T.attr({"tirx.device_entry": True}):
    j = T.launch_thread("threadIdx.x", n)
    T.evaluate(j)
)");
  CHECK(to_script(seq({seq({launch(i, "blockIdx.y", n, seq({}))}), make<ir::Return>()})) ==
        "with T.launch_thread(\"blockIdx.y\", n) as i:\n    pass\nT.thread_return()\n");
}

TEST_CASE_FIXTURE(Symbols, "loops give their stop and step, and branches chain") {
  const ir::Stmt leave = make<ir::Break>();
  const ir::Expr extent = tp::detail::loop_extent(j, n);
  CHECK(to_script(make<ir::For>(i, j, extent, leave, ir::ForKind::serial, num(2))) ==
        "for i in range(j, n, 2):\n    break\n");
  CHECK(to_script(make<ir::For>(i, num(1), num(3), leave, ir::ForKind::unrolled)) ==
        "for i in T.unroll(1, 4):\n    break\n");
  check_has(to_script(make<ir::For>(i, j, extent, leave, ir::ForKind::thread_binding, k, "threadIdx.x")),
            {"T.thread_binding(T.ceildiv(n - j, k), thread=\"threadIdx.x\")", "i: T.let = T.Add(j, "});
  CHECK(to_script(make<ir::IfThenElse>(p, leave, make<ir::IfThenElse>(less(i, j), seq({}), make<ir::Continue>()))) ==
        "if p:\n    break\nelif i < j:\n    pass\nelse:\n    continue\n");
}

TEST_CASE("a view names the allocation that it views, and a constant table is filled in") {
  const ir::Buffer tile =
      edited(ir::make_buffer("tile", f32, {num(8)}, "shared"), [](ir::BufferNode& b) { b.alignment = 16; });
  const ir::Buffer bits = make<ir::BufferNode>(i32, "bits", tile->data, Exprs{num(4)}, Exprs{}, num(2));
  const ir::Buffer table = ir::make_buffer("table", tp::dtype_of<std::int16_t>, {num(2)}, "local");
  CHECK(to_script(seq({make<ir::Allocate>(tile), make<ir::DeclBuffer>(bits),
                       make<ir::AllocateConst>(table, std::vector<std::uint8_t>{2, 1, 255, 255})})) ==
        R"(tile = T.alloc_shared((8,), "float32", align=16)
bits = T.decl_buffer((4,), "int32", elem_offset=2, scope="shared", data=tile.data)
table = T.alloc_local((2,), "int16")  # constant
table[0] = T.int16(258)
table[1] = T.int16(-1)
)");
}

TEST_CASE_FIXTURE(Symbols, "parentheses appear only where Python needs them") {
  CHECK(to_script(sub(sub(i, j), mul(j, k))) == "i - j - j * k");
  CHECK(to_script(sub(i, sub(j, k))) == "i - (j - k)");
  CHECK(to_script(mul(add(i, j), binary(Kind::FloorDiv, j, k))) == "(i + j) * (j // k)");
  CHECK(to_script(binary(Kind::EQ, less(i, j), p)) == "(i < j) == p");
  CHECK(to_script(binary(Kind::And, binary(Kind::Or, p, p), make<ir::Not>(less(i, j)))) == "(p or p) and not (i < j)");
  CHECK(to_script(binary(Kind::EQ, make<ir::Not>(p), p)) == "(not p) == p");
  const ir::Expr masked = call(i32, Intrinsic::bitwise_and, {i, call(i32, Intrinsic::bitwise_not, {add(j, k)})});
  CHECK(to_script(less(masked, k)) == "i & ~(j + k) < k");
  CHECK(to_script(add(masked, k)) == "(i & ~(j + k)) + k");
}

TEST_CASE_FIXTURE(Symbols, "a right side that could fault stays behind its guard") {
  const ir::Expr loads = less(load(a, {i}), j);
  CHECK(to_script(binary(Kind::And, loads, p)) == "a[i] < j and p");
  CHECK(to_script(binary(Kind::And, p, loads)) == "T.if_then_else(p, a[i] < j, T.bool(False))");
  CHECK(to_script(binary(Kind::Or, p, binary(Kind::And, loads, p))) ==
        "T.if_then_else(p, T.bool(True), a[i] < j and p)");
  CHECK(to_script(binary(Kind::And, p, less(binary(Kind::FloorMod, i, j), k))) ==
        "T.if_then_else(p, i % j < k, T.bool(False))");
  CHECK(to_script(binary(Kind::And, p, less(binary(Kind::FloorMod, i, num(2)), k))) == "p and i % 2 < k");
}

TEST_CASE_FIXTURE(Symbols, "arithmetic keeps its meaning where TVM's operators have another") {
  CHECK(to_script(binary(Kind::Div, i, j)) == "T.truncdiv(i, j)");
  CHECK(to_script(binary(Kind::Mod, i, j)) == "T.truncmod(i, j)");
  CHECK(to_script(binary(Kind::Div, x, x)) == "x / x");
  CHECK(to_script(mul(x, num(0.0F))) == "T.Mul(x, T.float32(0.0))");
  CHECK(to_script(less(num(1), num(2))) == "T.LT(1, 2)");
  CHECK(to_script(call(i32, Intrinsic::shift_left, {i, var("wide", i64)})) == "i << T.Cast(\"int32\", wide)");
  CHECK(to_script(call(i32, Intrinsic::ceildiv, {i, j})) == "i // j + T.Cast(\"int32\", i % j != 0)");
  CHECK(to_script(call(i32, Intrinsic::ceildiv, {add(i, j), k})) ==
        "(i + j) // k + T.Cast(\"int32\", (i + j) % k != 0)");
  ir::Expr large = i;
  for (int term = 0; term < 6; ++term) large = add(large, j);
  CHECK(to_script(call(i32, Intrinsic::ceildiv, {large, num(-2)})) ==
        "T.Let(operand // -2 + T.Cast(\"int32\", operand % -2 != 0), where={operand: i + j + j + j + j + j + j})");
  CHECK(to_script(call(f32, Intrinsic::round, {x})) == R"(T.call_pure_extern("float32", "roundf", x))");
}

TEST_CASE("a function that TVM has only for scalars prints its vector once") {
  const tp::DataType wide = f32.with_lanes(64);
  ir::Expr nested = var("innermost", wide);
  for (int depth = 0; depth < 20; ++depth) nested = call(wide, Intrinsic::expm1, {nested});
  CHECK(to_script(nested).size() < 20 * 64 * 100);
}

TEST_CASE("constants are exact") {
  using Limits = std::numeric_limits<float>;
  CHECK(to_script(num(-7)) == "-7");
  CHECK(to_script(num(7U)) == "T.uint32(7)");
  CHECK(to_script(num(~std::uint64_t{0})) == "T.IntImm(\"uint64\", 18446744073709551615)");
  CHECK(to_script(num(0.1F)) == "T.float32(0.1)");
  CHECK(to_script(num(-0.0F)) == "T.float32(-0.0)");
  CHECK(to_script(num(Limits::max())) == "T.float32(3.4028234663852886e+38)");
  CHECK(to_script(num(-Limits::infinity())) == "T.float32(\"-inf\")");
  CHECK(to_script(num(Limits::quiet_NaN())) == "T.float32(\"nan\")");
  CHECK(to_script(num(1.0 / 3)) == "T.float64(0.3333333333333333)");
  CHECK(to_script(num(-1e300)) == "T.FloatImm(\"float64\", -1e+300)");
  CHECK(to_script(num(tp::f16(0.1))) == "T.float16(0.0999755859375)");
}

TEST_CASE("text is escaped, and stays valid UTF-8") {
  CHECK(to_script(make<ir::StringImm>(std::string("a\"b\\c\n\0", 7))) == R"("a\"b\\c\n\x00")");
  CHECK(to_script(make<ir::StringImm>("\xC3\xA9 \xC3 \xED\xA0\x80 \xE2\x82")) ==
        "\"\xC3\xA9 \\xc3 \\xed\\xa0\\x80 \\xe2\\x82\"");
  CHECK(to_script(make<ir::AssertStmt>(num(true), "say \"why\"")) == "assert T.bool(True), \"say \\\"why\\\"\"\n");
}

TEST_CASE_FIXTURE(Symbols, "names are distinct identifiers that Python does not reserve") {
  CHECK(to_script(add(add(i, var("i")), i)) == "i + i_1 + i");
  CHECK(to_script(add(add(var("lambda"), var("T")), add(var("range"), var("2 b")))) ==
        "v_lambda + v_T + (v_range + v2_b)");
  // Quoted in a signature, this extent would be one of TVM's modules.
  check_has(to_script(function({param(ir::make_buffer("b", f32, {size_var("R")}))}, seq({}))), {"R = T.int32()"});
  check_has(to_script(function({}, seq({}), "def")), {"def v_def():"});
  CHECK(to_script(seq({seq({bind(i, j)}), bind(i, let(i, k, i)), evaluate(i)})) ==
        "i: T.let = j\ni_1: T.let = T.Let(i_2, where={i_2: k})\nT.evaluate(i_1)\n");
}

TEST_CASE_FIXTURE(Symbols, "every intrinsic prints in a form of its own") {
  std::set<std::string> scripts;
  for (const auto& row : tp::detail::intrinsic_table) {
    CAPTURE(std::string(row.name));
    CHECK(scripts.insert(to_script(call(i32, row.id, {i, j}))).second);
  }
  CHECK(to_script(call(i32, Intrinsic::atomic_add, {address(a, {i}), j, num(0), num(1)})) ==
        "T.cuda.atomic_add(T.address_of(a[i]), j)");
  CHECK(to_script(call(i32, Intrinsic::atomic_add, {address(a, {i}), j, num(2), num(0)})) ==
        R"(T.call_extern("int32", "atomic_add", T.address_of(a[i]), j, "release", "cta"))");
}

TEST_CASE("an ill-formed tree still prints") {
  CHECK(to_script(ir::Stmt()) == "None");
  CHECK(to_script(add(num(1), nullptr)) == "1 + None");
  // A node of each kind with no operand filled in.
#define TIRPP_EMPTY(name) CHECK(to_script(make(ir::name{})) != "");
  TIRPP_NODES(TIRPP_EMPTY)
#undef TIRPP_EMPTY
  for (const auto& row : tp::detail::intrinsic_table) {
    for (std::size_t count = 0; count < 4; ++count) CHECK(to_script(call(nothing, row.id, Exprs(count))) != "");
  }
}

TEST_CASE_FIXTURE(Symbols, "the deepest tree prints") {
  ir::Expr all = p;
  for (int depth = 1; depth < tp::detail::max_depth; ++depth) all = binary(Kind::Or, p, all);
  CHECK(to_script(all).size() ==
        (tp::detail::max_depth - 2) * std::string_view("p or ()").size() + std::string_view("p or p").size());
}

}  // namespace
