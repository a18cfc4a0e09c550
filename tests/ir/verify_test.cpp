#include "tirpp/ir/verify.hpp"

#include "ir/every_node.hpp"

namespace {

using namespace test;
using namespace test::nodes;
using ir::Intrinsic;
using ir::Kind;

void refused(const ir::Tree& tree, std::string_view why, tp::Span at = tp::Span::here()) {
  check_throws<tp::BuildError>({why}, [&] { ir::verify(tree); }, at);
}

struct Operands {
  Var i = var("i"), x = var("x", f32), p = var("p", flag);
  ir::Buffer a = ir::make_buffer("a", i32, {num(8)});
  ir::Buffer frozen = edited(a, [](ir::BufferNode& buffer) { buffer.read_only = true; });
  ir::Expr text = make<ir::StringImm>("text");
  ir::Stmt skip = seq({});
};

TEST_CASE("the verifier accepts every kind of node, and finds a mistake in each") {
  CHECK_NOTHROW(ir::verify(every_node()));
  for (const Kind kind : all_kinds()) {
    CAPTURE(std::string(name_of(kind)));
    CHECK_NOTHROW(ir::verify(every_node({.changed = kind})));
    if (kind != Kind::Return) CHECK_THROWS_AS(ir::verify(every_node({.broken = kind})), tp::BuildError);
  }
}

TEST_CASE_FIXTURE(Operands, "only a function must define all that it uses") {
  const ir::Stmt open = seq({store(a, {i}, num(0)), make<ir::Break>()});
  CHECK_NOTHROW(ir::verify(open));
  refused(function({param(a)}, open), "'i' is used outside");
  refused(function({{i}}, open), "'a' is used outside");
  refused(function({param(a), {i}}, open), "outside any loop");
  refused(function({}, make<ir::DeclBuffer>(a)), "'a' is used outside");
  refused(ir::Expr(), "the tree is null");
  check_throws<tp::BuildError>({"null"}, [] { ir::PrimFunc{nullptr}; });
}

TEST_CASE_FIXTURE(Operands, "a definition lasts for the rest of its scope and no longer") {
  const ir::Stmt define = bind(i, num(1));
  CHECK_NOTHROW(ir::verify(function({}, seq({seq({define}), define, evaluate(i)}))));
  refused(function({}, seq({evaluate(i), define})), "'i' is used outside");
  refused(function({}, bind(i, i)), "'i' is used outside");
  refused(seq({seq({define}), evaluate(i)}), "'i' is used outside");
  refused(seq({loop(i, num(4), skip), evaluate(i)}), "'i' is used outside");
  refused(make<ir::IfThenElse>(p, define, evaluate(i)), "'i' is used outside");
  refused(add(let(i, num(1), i), i), "'i' is used outside");
  refused(seq({seq({make<ir::Allocate>(a)}), evaluate(load(a, {num(0)}))}), "'a' is used outside");
  refused(seq({define, loop(i, num(4), skip)}), "'i' is already defined");
  refused(bind(nullptr, num(1)), "variable or buffer is missing");
}

TEST_CASE_FIXTURE(Operands, "an annotation is checked like any other expression") {
  const std::vector<ir::Annotation> notes{{"note", var("stray")}};
  const auto annotate = [&](auto& node) { node.annotations = notes; };
  const auto block = make<ir::Block>("b", std::vector<ir::IterVar>{}, skip);
  refused(function({}, edited(make<ir::For>(i, num(0), num(4), skip), annotate)), "'stray' is used outside");
  refused(function({}, edited(make<ir::Allocate>(a), annotate)), "'stray' is used outside");
  refused(function({}, edited(block, annotate)), "'stray' is used outside");
}

TEST_CASE_FIXTURE(Operands, "an error has the line of the statement at fault") {
  const auto error =
      thrown<tp::BuildError>([&] { ir::verify(function({}, make<ir::Evaluate>(tp::Span{"k.cpp", 12}, i))); });
  CHECK(error.span().line == 12);
  check_has(error.what(), {"k.cpp:12: 'i'"});
}

TEST_CASE_FIXTURE(Operands, "operators refuse operands of the wrong type") {
  refused(add(i, nullptr), "an operand is missing");
  refused(add(i, x), "the second operand must be int32, not float32");
  refused(add(p, p), "cannot be bool");
  for (const Kind kind : {Kind::Mod, Kind::FloorDiv, Kind::FloorMod, Kind::And, Kind::Or}) {
    refused(binary(kind, x, x), "cannot be float32");
  }
  refused(less(text, text), "cannot be handle");
  refused(make<ir::Not>(i), "must be bool");
  refused(make<ir::Select>(i, x, x), "the condition must be bool");
  refused(make<ir::Select>(p, x, i), "the second value must be float32");
  refused(make<ir::Select>(p, text, text), "cannot be handle");
  refused(cast(i32, text), "only numbers and bools convert");
  refused(cast(f32.with_lanes(4), i), "keeps the number of lanes");
  refused(let(i, x, i), "the value must be int32");
  refused(let(i, num(1), text), "the body cannot be handle");
}

TEST_CASE("a constant must fit a type that exists") {
  refused(make<ir::IntImm>(tp::dtype_of<unsigned>, -1), "must fit");
  refused(make<ir::IntImm>(flag, 2), "must fit");
  refused(make<ir::IntImm>(i32.with_lanes(2), 0), "must fit");
  refused(make<ir::FloatImm>(f32.with_lanes(2), 0.0), "scalar float");
  refused(var("odd", {tp::TypeCode::signed_int, 24, 1}), "does not exist");
  refused(var("tiny", {tp::TypeCode::floating, 8, 1}), "does not exist");
  refused(var("long", f32.with_lanes(65)), "does not exist");
}

TEST_CASE_FIXTURE(Operands, "vectors are built from the right lanes") {
  const ir::Expr four = ramp(i, 4);
  refused(ramp(i, 1), "at least two lanes");
  refused(make<ir::Ramp>(x, x, 4), "the base cannot be float32");
  refused(make<ir::Ramp>(i, x, 4), "the stride must be int32");
  refused(make<ir::Broadcast>(four, 4), "from a scalar");
  refused(make<ir::Select>(less(ramp(i, 2), ramp(i, 2)), four, four), "not boolx2");
  refused(make<ir::Shuffle>(Exprs{four, x}, Exprs{num(0)}), "one element type");
  refused(make<ir::Shuffle>(Exprs{four}, Exprs{num(4)}), "inside the vectors");
  refused(make<ir::Shuffle>(Exprs{four}, Exprs{i, i}), "the only index");
  CHECK_NOTHROW(ir::verify(make<ir::Shuffle>(Exprs{four}, Exprs{i})));
}

TEST_CASE_FIXTURE(Operands, "an access has its buffer's rank and type") {
  refused(load(a, {i, i}), "'a' has rank 1, but is given 2 indices");
  refused(load(nullptr, {i}), "the buffer is missing");
  refused(load(a, {x}), "an index must be an integer");
  refused(load(ir::make_buffer("b", i32, {i, i}), {ramp(i, 2), i}), "only the last index");
  refused(make<ir::ProducerLoad>(f32, "stage", Exprs{x}), "an index cannot be float32");
  refused(store(a, {i}, x), "must be int32, not float32");
  refused(store(a, {ramp(i, 4)}, i), "must be int32x4, not int32");
  refused(store(frozen, {i}, i), "'a' is read-only");
}

TEST_CASE_FIXTURE(Operands, "a buffer's description is checked where it is defined") {
  const auto with = [&](void (*change)(ir::BufferNode&)) { return make<ir::Allocate>(edited(a, change)); };
  refused(with([](ir::BufferNode& buffer) { buffer.data = var("number"); }), "data is a pointer");
  refused(with([](ir::BufferNode& buffer) { buffer.dtype = tp::DataType::handle(); }), "holds numbers or bools");
  refused(with([](ir::BufferNode& buffer) { buffer.strides = {num(1), num(1)}; }), "one for each dimension");
  refused(with([](ir::BufferNode& buffer) { buffer.alignment = 24; }), "a power of two");
  refused(with([](ir::BufferNode& buffer) { buffer.shape = {num(1.0F)}; }), "cannot be float32");
  refused(make<ir::Allocate>(a, i), "the condition must be bool");
  refused(make<ir::AllocateConst>(a, std::vector<std::uint8_t>(31)), "must fill");
  refused(make<ir::BufferRealize>(a, std::vector<ir::Range>{}, skip), "has rank 1");
  refused(function({{var("other", tp::DataType::handle()), a}}, skip), "variable is its data");
}

TEST_CASE_FIXTURE(Operands, "control flow has bool conditions, bodies, and ranges of one integer type") {
  refused(make<ir::IfThenElse>(i, skip), "the condition must be bool");
  refused(make<ir::While>(i, skip), "the condition must be bool");
  refused(make<ir::AssertStmt>(i, "why"), "the condition must be bool");
  refused(make<ir::While>(p, nullptr), "a statement is missing");
  refused(seq({nullptr}), "a statement is missing");
  refused(evaluate(nullptr), "the value is missing");
  refused(make<ir::For>(x, x, x, skip), "start cannot be float32");
  refused(loop(i, num(4U), skip), "extent must be int32");
  refused(loop(var("wide", i64), num(4), skip), "domain must be int64");
  refused(make<ir::For>(i, num(0), num(4), skip, ir::ForKind::serial, num(0)), "the step must be positive");
  refused(make<ir::For>(i, num(0), num(4), skip, ir::ForKind::serial, num(1U)), "the step must be int32");
  refused(make<ir::For>(i, num(0), num(4), skip, ir::ForKind::thread_binding), "thread tag");
}

TEST_CASE_FIXTURE(Operands, "a launch names a thread axis, and no jump leaves it") {
  refused(attr("thread_extent", num(4), skip), "needs an axis");
  refused(launch(i, "threadIdx.w", num(4), skip), "threadIdx.z");
  const auto in_loop = [](const ir::Stmt& body) { return function({}, loop(var("j"), num(4), body)); };
  CHECK_NOTHROW(ir::verify(in_loop(attr("note", num(1), make<ir::Break>()))));
  refused(in_loop(launch(i, "threadIdx.x", num(4), make<ir::Break>())), "outside any loop");
  refused(in_loop(attr("device_entry", num(1), make<ir::Continue>())), "outside any loop");
}

TEST_CASE_FIXTURE(Operands, "blocks and reductions agree with their axes and sources") {
  const std::vector<ir::IterVar> axes{{i, {num(0), num(8)}}};
  const auto block = make<ir::Block>("b", axes, skip);
  refused(make<ir::BlockRealize>(Exprs{}, block), "one value for each axis");
  refused(make<ir::BlockRealize>(Exprs{x}, block), "an axis's value must be int32");
  refused(make<ir::BlockRealize>(Exprs{num(0)}, block, x), "the condition must be bool");
  refused(edited(block, [&](ir::Block& node) { node.reads = {{a, {}}}; }), "has rank 1");
  const ir::MatchBuffer as_floats{ir::make_buffer("m", f32, {}), {a, {{i, num(1)}}}};
  refused(edited(block, [&](ir::Block& node) { node.match_buffers = {as_floats}; }), "its source's type");

  const Var left = var("left"), right = var("right");
  const ir::Reducer sum{{left}, {right}, {add(left, right)}, {num(0)}};
  refused(make<ir::Reduce>(sum, Exprs{i, i}, axes), "one entry for each source");
  refused(make<ir::Reduce>(sum, Exprs{i}, axes, nullptr, 1), "value_index");
  refused(make<ir::Reduce>(sum, Exprs{x}, axes), "the combiner must be float32");
  refused(make<ir::Reduce>(sum, Exprs{left}, axes), "'left' is used outside");
}

TEST_CASE_FIXTURE(Operands, "every intrinsic refuses arguments that are not its own") {
  for (const auto& row : tp::detail::intrinsic_table) {
    CAPTURE(std::string(row.name));
    for (const tp::DataType result : {i32, f32, flag, nothing}) {
      // Text is an argument of these alone, and a bare pointer of none but may_alias, which takes two.
      const bool takes_text = row.id == Intrinsic::print || row.id == Intrinsic::inline_ptx;
      if (!takes_text) CHECK_THROWS_AS(ir::verify(call(result, row.id, {text})), tp::BuildError);
      CHECK_THROWS_AS(ir::verify(call(result, row.id, {var("p", tp::DataType::handle())})), tp::BuildError);
    }
  }
  refused(call(i32, Intrinsic::exp, {i}), "exp has no form (int32) -> int32");
  refused(call(i64, Intrinsic::reinterpret, {x}), "no form");
  refused(call(tp::DataType::handle(), Intrinsic::address_of, {i}), "no form");
  refused(call(i32, static_cast<Intrinsic>(255)), "does not exist");
  refused(call(i32, Intrinsic::shfl_idx, {num(1U), i, i, num(3)}), "the width");
}

TEST_CASE_FIXTURE(Operands, "an atomic needs writable, shared memory and an order that it allows") {
  const auto atomic = [&](Intrinsic op, const ir::Buffer& buffer, const ir::Expr& order) {
    return call(buffer->dtype, op, {address(buffer, {i}), cast(buffer->dtype, i), order, num(1)});
  };
  const ir::Expr release = num(static_cast<int>(tp::MemoryOrder::release));
  CHECK_NOTHROW(ir::verify(atomic(Intrinsic::atomic_add, a, release)));
  refused(atomic(Intrinsic::atomic_add, frozen, release), "read-only");
  refused(atomic(Intrinsic::atomic_add, ir::make_buffer("l", i32, {i}, "local"), release), "local memory");
  refused(atomic(Intrinsic::atomic_xor, ir::make_buffer("f", f32, {i}), release), "no form");
  refused(atomic(Intrinsic::atomic_add, a, i), "must be constants");
  refused(call(i32, Intrinsic::atomic_load, {address(a, {i}), release, num(1)}), "this operation allows");
  refused(call(i32, Intrinsic::atomic_load, {a->data, num(0), num(1)}), "address_of an element");
  refused(call(nothing, Intrinsic::fence, {num(0), num(1)}), "this operation allows");
  refused(call(nothing, Intrinsic::fence, {release, num(3)}), "this operation allows");
}

TEST_CASE_FIXTURE(Operands, "a call with an effect stands alone") {
  const ir::Expr effect = call(i32, Intrinsic::shfl_idx, {num(1U), num(5), num(0), num(32)});
  CHECK_NOTHROW(ir::verify(seq({evaluate(effect), bind(i, effect)})));
  refused(evaluate(add(effect, num(1))), "shfl_idx has an effect");
  refused(seq({evaluate(effect), store(a, {num(0)}, effect)}), "shfl_idx has an effect");
  refused(evaluate(let(i, effect, i)), "shfl_idx has an effect");
}

}  // namespace
