// The thread model, which the simulator and the GPU share: axes, barriers, shuffles, atomics and waiting.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "devices.hpp"
#include "ir/nodes.hpp"

namespace {

using namespace test::nodes;
using Ints = std::vector<int>;
using Out = tp::Buffer<int, "n">;
using tp::DataType;
using tp::dtype_of;
using tp::MemoryOrder;
using tp::MemoryScope;
using tp::detail::intrinsic_table;
using tp::detail::Signature;

/// What `body` leaves in `size` zeros.
Ints output(int size, const std::function<void(const Out&)>& body, tp::Span at = tp::Span::here()) {
  Ints values(size);
  test::run(tp::kernel("threads(out)", [&](const Out& out) { body(out); }), {values}, at);
  return values;
}

Ints table(int size, const std::function<int(int)>& value) {
  Ints values = test::counting<int>(size);
  std::ranges::transform(values, values.begin(), value);
  return values;
}

/// The lane that `lane` reads. Throws for a shuffle that has no reference here.
int source(ir::Intrinsic op, int lane, int operand, int width) {
  const int place = lane % width;
  if (op == ir::Intrinsic::shfl_idx) return lane - place + operand % width;
  if (op == ir::Intrinsic::shfl_up) return place >= operand ? lane - operand : lane;
  if (op == ir::Intrinsic::shfl_down) return place + operand < width ? lane + operand : lane;
  REQUIRE(op == ir::Intrinsic::shfl_xor);
  return (lane ^ operand) / width <= lane / width ? lane ^ operand : lane;
}

/// What an atomic with the value 6 leaves of `old`. A compare-and-swap expects 12.
int updated(ir::Intrinsic op, int old, bool is_unsigned) {
  const bool above = old > 6 || (is_unsigned && old < 0);
  switch (op) {
    case ir::Intrinsic::atomic_load: return old;
    case ir::Intrinsic::atomic_add: return old + 6;
    case ir::Intrinsic::atomic_min: return above ? 6 : old;
    case ir::Intrinsic::atomic_max: return above ? old : 6;
    case ir::Intrinsic::atomic_and: return old & 6;
    case ir::Intrinsic::atomic_or: return old | 6;
    case ir::Intrinsic::atomic_xor: return old ^ 6;
    case ir::Intrinsic::atomic_cas: return old == 12 ? 6 : old;
    default: REQUIRE((op == ir::Intrinsic::atomic_store || op == ir::Intrinsic::atomic_exchange)); return 6;
  }
}

/// A function that runs every atomic of `type` in every order and scope, and what it must leave in its first buffer.
std::pair<ir::PrimFunc, Ints> every_atomic(DataType type, const std::string& space) {
  const auto out = ir::make_buffer("out", i32, {size_var("n")});
  const auto bytes = ir::make_buffer("bytes", dtype_of<double>, {num(2)});
  const auto cell = space == "shared" ? ir::make_buffer("cell", type, {num(2)}, space)
                                      : make<ir::BufferNode>(type, "cell", bytes->data, Exprs{num(2)});
  Stmts stmts{space == "shared" ? ir::Stmt(make<ir::Allocate>(cell)) : make<ir::DeclBuffer>(cell)};
  Ints expected;
  const auto expect = [&](const ir::Expr& value, int wanted) {
    stmts.push_back(store(out, {num(static_cast<int>(expected.size()))}, cast(i32, value)));
    expected.push_back(wanted);
  };
  for (const auto& row : intrinsic_table) {
    if (!tp::detail::is_atomic(row.id) || !tp::detail::has_atomic(row.id, type)) continue;
    for (int mode = 0; mode < 15; ++mode) {
      if (!tp::detail::allows_order(row.id, static_cast<MemoryOrder>(mode / 3))) continue;
      const int before = std::array{12, -3, 5, 0}.at(mode % 4);
      Exprs args{address(cell, {num(1)})};
      if (row.signature == Signature::atomic_compare) args.push_back(cast(type, num(12)));
      if (row.signature != Signature::atomic_load) args.push_back(cast(type, num(6)));
      args.insert(args.end(), {num(mode / 3), num(mode % 3)});
      stmts.push_back(store(cell, {num(1)}, cast(type, num(before))));
      const bool gives = row.signature != Signature::atomic_store;
      const Var old = var("old", type);
      stmts.push_back(gives ? bind(old, call(type, row.id, args)) : evaluate(call(nothing, row.id, args)));
      if (gives) expect(old, before);
      expect(load(cell, {num(1)}), updated(row.id, before, type.is_unsigned()));
    }
  }
  return {function({param(out), param(bytes)}, seq(stmts)), expected};
}

}  // namespace

TEST_CASE("every intrinsic is one whose meaning a test holds the emitter and the simulator to") {
  // The arithmetic, the shuffles and the atomics are tested by walking the table. These have tests of their own.
  const std::string_view by_name =
      " reinterpret if_then_else address_of sm_count max_active_clusters may_alias cta_sync warp_sync fence ballot "
      "prefetch print inline_ptx call_extern ";
  for (const auto& row : intrinsic_table) {
    const bool walked =
        tp::detail::is_arithmetic(row.id) || row.signature == Signature::shuffle || tp::detail::is_atomic(row.id);
    // The test of the instructions walks their rows itself.
    CHECK_MESSAGE((walked || tp::detail::is_instruction(row.id) ||
                   test::contains(by_name, tp::detail::concat(' ', row.name, ' '))),
                  std::string(row.name));
  }
}

DEVICE_TEST("every thread of a grid of three dimensions runs once, and warps are cut along x first") {
  CHECK(output(24 * 60, [](const Out& out) {
          const auto [bx, by, bz] = tp::cta_id(2, 3, 4);
          const auto [x, y, z] = tp::thread_id(3, 4, 5);
          const auto t = (z * 4 + y) * 3 + x;
          out(((bz * 3 + by) * 2 + bx) * 60 + t) += tp::shfl_idx(t, 1) + 100 * tp::cta_id();
        }) == table(24 * 60, [](int i) { return i % 60 / 32 * 32 + 1 + i / 60 * 100; }));
}

DEVICE_TEST("a grid can depend on the number of multiprocessors") {
  const int count = test::device().sm_count();
  CHECK(output(1, [](const Out& out) {
          tp::cta_id(tp::sm_count() * 2);
          tp::atomic_add(out(0), tp::sm_count());
        }) == Ints{2 * count * count});
}

DEVICE_TEST("every shuffle moves every size of value, at every width") {
  for (const DataType type : {flag, dtype_of<std::int8_t>, dtype_of<tp::f16>, f32, i64, dtype_of<double>}) {
    const auto out = ir::make_buffer("out", i32, {size_var("n")});
    const Var t = var("t");
    const auto sent = [&](int lane) { return type == flag ? lane % 3 != 0 ? 1 : 0 : lane - 16; };
    const ir::Expr value = cast(type, type == flag ? binary(ir::Kind::Mod, t, num(3)) : sub(t, num(16)));
    Stmts stmts;
    Ints expected;
    for (const auto& row : intrinsic_table) {
      for (int width = 1; row.signature == Signature::shuffle && width <= 32; width *= 2) {
        for (const int operand : {1, 11}) {
          const Var other = var("other", type);
          stmts.push_back(bind(other, call(type, row.id, {num(~0U), value, num(operand), num(width)})));
          stmts.push_back(store(out, {add(t, num(static_cast<int>(expected.size())))}, cast(i32, other)));
          for (int lane = 0; lane < 32; ++lane) expected.push_back(sent(source(row.id, lane, operand, width)));
        }
      }
    }
    Ints got(expected.size());
    test::run(function({param(out)}, launch(t, "threadIdx.x", num(32), seq(stmts))), {got});
    CHECK_MESSAGE(got == expected, type.name());
  }
}

DEVICE_TEST("the parts of a warp shuffle among themselves under their own masks, vectors too") {
  CHECK(output(32, [](const Out& out) {
          const auto t = tp::thread_id(32);
          tp::if_(t < 8, [&] { out(t) = tp::shfl_idx(t, 7 - t, {.mask = 0xff}); }).else_([&] {
            const auto pair = tp::shfl_xor(tp::pack(t, t * 100), 1, {.mask = 0xffU << (t & 24)});
            out(t) = pair[0] + pair[1];
          });
        }) == table(32, [](int t) { return t < 8 ? 7 - t : (t ^ 1) * 101; }));
}

DEVICE_TEST("a ballot has the votes of the lanes of its mask, and none of lanes that have ended or do not exist") {
  CHECK(output(40, [](const Out& out) {
          const auto t = tp::thread_id(40);
          tp::if_(t == 3, [] { tp::return_(); });
          out(t) = tp::cast<int>(tp::ballot(t % 3 == 0));
        }) == table(40, [](int t) { return t == 3   ? 0
                                           : t < 32 ? 0x49249241
                                                    : 0x92; }));
  CHECK(output(32, [](const Out& out) {
          const auto t = tp::thread_id(32);
          out(t) = tp::cast<int>(tp::ballot(t & 2, 0xffU << (t & 24)) >> 1);
        }) == table(32, [](int t) { return 0x66 << (t & 24); }));
}

DEVICE_TEST("lanes that a loop has parted meet again at a shuffle") {
  CHECK(output(32, [](const Out& out) {
          const auto t = tp::thread_id(32);
          auto sum = tp::local(0);
          for (const auto i : tp::serial(t)) sum += i;
          out(t) = tp::shfl_xor(sum, 31);
        }) == table(32, [](int t) { return (31 - t) * (30 - t) / 2; }));
}

DEVICE_TEST("barriers in a loop order a CTA that has a partial warp and threads that returned") {
  CHECK(output(70, [](const Out& out) {
          const auto t = tp::thread_id(110);
          const auto ring = tp::alloc_shared<int>({70});
          tp::if_(t >= 70, [] { tp::return_(); });
          out(t) = t;
          for ([[maybe_unused]] const auto round : tp::serial(3)) {
            ring(t) = out(t);
            tp::cta_sync();
            out(t) = ring((t + 33) % 70);
            tp::cta_sync();
          }
        }) == table(70, [](int t) { return (t + 99) % 70; }));
}

DEVICE_TEST("a warp_sync meets one in another branch, and orders global memory") {
  CHECK(output(64, [](const Out& out) {
          const auto t = tp::thread_id(32);
          const auto swap = [&](int sign) {
            out(t) = t * sign;
            tp::warp_sync();
            out(32 + t) = out(t ^ 1);
          };
          tp::if_(t % 2 == 0, [&] { swap(1); }).else_([&] { swap(-1); });
        }) == table(64, [](int i) { return (i < 32 ? i : (i - 32) ^ 1) * ((i % 2 == 0) == (i < 32) ? 1 : -1); }));
}

DEVICE_TEST("every atomic gives the old value and leaves the new, for every type, order, scope and memory") {
  for (const DataType type : {dtype_of<std::int16_t>, i32, dtype_of<unsigned>, i64, dtype_of<std::uint64_t>,
                              dtype_of<tp::f16>, dtype_of<tp::bf16>, f32, dtype_of<double>}) {
    for (const std::string space : {"global", "shared"}) {
      const auto [atomics, expected] = every_atomic(type, space);
      Ints got(expected.size());
      std::vector<double> bytes(2);
      test::run(atomics, {got, bytes});
      CHECK_MESSAGE(got == expected, type.name(), " in ", space);
    }
  }
}

DEVICE_TEST("contended atomics lose no update, an addition wraps, and a maximum skips a NaN") {
  const auto contend = tp::kernel(
      "contend", [](const Out& ints, const tp::Buffer<float, 2>& reals, const tp::Buffer<tp::bf16, 2>& small) {
        const auto i = tp::cta_id(4) * 48 + tp::thread_id(48);
        ints(2 + tp::atomic_add(ints(0), 1)) = 1;
        tp::atomic_add(ints(1), 1);
        tp::atomic_max(reals(0), tp::select(i % 2 == 0, tp::cast<float>(i) - 200, NAN));
        tp::atomic_min(reals(1), tp::cast<float>(i) + 1);
        tp::atomic_add(small(i % 2), 1);
      });
  Ints ints(194);
  ints[1] = INT32_MAX;
  std::vector<float> reals{-INFINITY, NAN};
  std::vector<tp::bf16> small(2);
  test::run(contend, {ints, reals, small});
  CHECK(ints == table(194, [](int i) { return i == 0 ? 192 : i == 1 ? INT32_MIN + 191 : 1; }));
  CHECK(reals == std::vector<float>{-10, 1});
  CHECK(small == std::vector(2, tp::bf16(96)));
}

DEVICE_TEST("contended atomics of 16 bits lose no update, and leave the other half of their word alone") {
  const auto contend =
      tp::kernel("halves", [](const tp::Buffer<tp::f16, 3>& halves, const tp::Buffer<tp::bf16, 2>& small,
                              const tp::Buffer<std::uint16_t, 4>& counts) {
        const auto i = tp::cta_id(4) * 48 + tp::thread_id(48);
        tp::atomic_max(halves(0), tp::cast<tp::f16>(tp::select(i % 2 == 0, tp::cast<float>(i) - 200, NAN)));
        tp::atomic_min(halves(2), tp::cast<tp::f16>(100 - i));
        tp::atomic_max(small(1), tp::cast<tp::bf16>(i));
        tp::atomic_add(counts(0), 1);
        tp::if_(tp::atomic_cas(counts(2), 40'000, tp::cast<std::uint16_t>(i)) == 40'000,
                [&] { tp::atomic_add(counts(3), 1); });
      });
  std::vector halves{tp::f16(-INFINITY), tp::f16(7), tp::f16(NAN)};
  std::vector small(2, tp::bf16(-1));
  std::vector<std::uint16_t> counts{65'500, 7, 40'000, 0};
  test::run(contend, {halves, small, counts});
  CHECK(halves == std::vector{tp::f16(-10), tp::f16(7), tp::f16(-91)});
  CHECK(small == std::vector{tp::bf16(-1), tp::bf16(191)});
  CHECK((counts[0] == 156 && counts[1] == 7 && counts[2] < 192 && counts[3] == 1));
}

DEVICE_TEST("a spin lock works among the lanes of one warp") {
  CHECK(output(2, [](const Out& out) {
          const auto t = tp::cta_id(2) * 40 + tp::thread_id(40);
          tp::while_([&] { return tp::atomic_cas(out(0), 0, 1, MemoryOrder::acquire) != 0; }, [] {});
          out(1) += t;
          tp::atomic_store(out(0), 0, MemoryOrder::release);
        }) == Ints{0, 80 * 79 / 2});
}

DEVICE_TEST("a CTA can wait for later ones, in a grid that a GPU holds at once") {
  // More threads than the simulator's few multiprocessors would hold, though any GPU with ten of them does.
  CHECK(output(11, [](const Out& out) {
          const auto cta = tp::cta_id(10);
          tp::if_(tp::thread_id(1024) == 0, [&] {
            out(1 + cta) = cta;
            tp::fence(MemoryOrder::release);
            tp::atomic_add(out(0), 1);
            tp::while_([&] { return tp::atomic_load(out(0)) < 10; }, [] {});
            tp::fence(MemoryOrder::acquire);
            tp::if_(cta == 0, [&] { out(1) = out(10) + out(9); });
          });
          tp::cta_sync();
        }) == Ints{10, 17, 1, 2, 3, 4, 5, 6, 7, 8, 9});
}

DEVICE_TEST("a CTA that waits for another may pass barriers as it polls") {
  CHECK(output(2, [](const Out& out) {
          const auto cta = tp::cta_id(2);
          const auto t = tp::thread_id(64);
          const auto seen = tp::alloc_shared<int>({1});
          auto done = tp::local(cta == 1);
          tp::while_([&] { return !done; },
                     [&] {
                       tp::if_(t == 0, [&] { seen(0) = tp::atomic_load(out(0)); });
                       tp::cta_sync();
                       done = seen(0) == 64;
                       tp::cta_sync();
                     });
          tp::atomic_add(out(1 - cta), 1);
        }) == Ints{64, 64});
}

TEST_CASE("memory through which threads talk is not __restrict__") {
  const auto source = [](void (*between)()) {
    return tp::emit_cuda(tp::kernel("talk(x, y)", [=](const tp::Buffer<const int, 2>& x, const tp::Buffer<int, 2>& y) {
      y(tp::thread_id(2)) = x(0);
      between();
      y(0) += y(1);
    }));
  };
  test::check_has(source([] { tp::cta_sync(); }), {"const int* __restrict__ x", "int* y"});
  test::check_has(source([] { tp::fence(); }), {"const int* x", "int* y"});
  test::check_has(source([] { tp::min_ctas_per_sm(3); }), {"__launch_bounds__(2, 3)", "int* __restrict__ y"});
}

TEST_CASE("a fence reaches the CUDA with its order and its scope") {
  const auto fences = tp::kernel("fences", [] {
    tp::fence();
    tp::fence(MemoryOrder::acquire, MemoryScope::cta);
    tp::fence(MemoryOrder::release, MemoryScope::system);
  });
  test::check_has(tp::emit_cuda(fences), {"fence.sc.gpu;", "fence.acq_rel.cta;", "fence.acq_rel.sys;"});
}

TEST_CASE("an atomic reaches the CUDA with its order and its scope") {
  test::check_has(tp::emit_cuda(every_atomic(i32, "global").first),
                  {"ld.acquire.sys.global", "st.release.cta.global", "atom.acq_rel.gpu.global.add", "fence.sc.sys",
                   "atom.relaxed.gpu.global.min.s32", "atom.acquire.cta.global.cas", "atom.release.sys.global.exch"});
}

#if __has_include(<nvrtc.h>)
TEST_CASE("the assembler takes every atomic, for old and new targets") {
  for (const int version : {75, 89, 120}) {
    for (const DataType type : {i64, dtype_of<std::int16_t>, dtype_of<tp::f16>, dtype_of<tp::bf16>, f32}) {
      const auto atomics = every_atomic(type, version == 89 ? "shared" : "global").first;
      CHECK_FALSE(tp::build(atomics, tp::Target::sm(version)).cubin().empty());
    }
  }
}
#else
CASES_NEED("nvrtc.h")
#endif
