// What the simulator reports, and where.
#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "devices.hpp"

namespace {

using Grid = tp::Buffer<int, 2, 8>;
using tp::Fault;
using tp::lanes;

/// Checks that both `simulate` and the simulator as a device report `kind`, at a line of this file.
/// The buffer holds 0, 1, 2 and so on.
void check_fault(Fault kind, std::initializer_list<std::string_view> parts,
                 const std::function<void(const Grid&)>& body, tp::Span at = tp::Span::here()) {
  const tp::ir::PrimFunc faulty = tp::kernel("faulty(x)", [&](const Grid& x) { body(x); });
  const tp::Device device = tp::Device::simulator();
  std::vector<int> values = test::counting<int>(16);
  const tp::Tensor<int> tensor(device, {2, 8}, values);
  for (const auto& error :
       {test::thrown<tp::SimulationError>([&] { tp::simulate(faulty, tp::view(values, {2, 8})); }, at),
        test::thrown<tp::SimulationError>([&] { tp::compile(faulty, device)(tensor); }, at)}) {
    CHECK_MESSAGE(error.kind() == kind, "line ", at.line, ": ", std::string(error.what()));
    test::check_has(error.what(), parts, at);
    test::check_has(error.what(), {"faults_test.cpp:"}, at);
  }
}

}  // namespace

TEST_CASE("a fault names the author's line, the element and the thread") {
  const int line = tp::Span::here().line;
  const auto past_the_end = tp::kernel("past_the_end(x)", [](const tp::Buffer<int, "n">& x) {
    const auto i = tp::cta_id(2) * 4 + tp::thread_id(4);
    tp::if_(i == 0, [&] { x(0) = 1; });
    x(i) = 2;
  });
  std::vector<int> memory(8);
  const auto error = test::thrown<tp::SimulationError>([&] { tp::simulate(past_the_end, std::span(memory).first(6)); });
  CHECK(error.span().line == line + 4);
  test::check_has(error.what(), {"'x'[6]", "(6)", "block (1, 0, 0), thread (2, 0, 0)"});
  CHECK((memory[6] == 0 && memory[7] == 0));
}

TEST_CASE("bounds are checked in each dimension, and in every kind of memory") {
  constexpr Fault kind = Fault::out_of_bounds;
  check_fault(kind, {"'x'[0, 8]", "(2, 8)"}, [](const Grid& x) { x(0, x(1, 0)) = 1; });
  check_fault(kind, {"'x'[1, -1]"}, [](const Grid& x) { x(0, 0) = x(1, -x(0, 1)); });
  check_fault(kind, {"'x'[2, 0]"}, [](const Grid& x) { tp::atomic_add(x(x(0, 2), 0), 1); });
  check_fault(kind, {"'x'[0, 6:9]"}, [](const Grid& x) { x(0, lanes<3>(x(0, 6))) = 1; });
  check_fault(kind, {"'x'[0, 9]"}, [](const Grid& x) { x(0, lanes<4>(0) * x(0, 3)) = 1; });
  check_fault(kind, {"'own'[4]"}, [](const Grid& x) { x(0, 0) = tp::alloc_local<int>({4}, "own")(x(0, 4)); });
  check_fault(kind, {"'tile'[3]"}, [](const Grid& x) { tp::alloc_shared<int>({3}, "tile")(x(0, 3)) = 1; });
  check_fault(kind, {"4 lanes", "lane 5"}, [](const Grid& x) { x(0, 0) = x(0, lanes<4>(0))[x(0, 5)]; });
}

TEST_CASE("a view cannot reach outside the memory that it shows") {
  check_fault(Fault::out_of_bounds, {"'wide'[8]", "64 bytes"},
              [](const Grid& x) { tp::decl_buffer<double>({9}, x.data(), "wide")(8) = 0; });
  check_fault(Fault::out_of_bounds, {"byte -4"},
              [](const Grid& x) { tp::decl_buffer<int>({2}, x.data(), "early", {.elem_offset = -x(0, 1)})(0) = 0; });
}

TEST_CASE("a wide access must be aligned") {
  check_fault(Fault::misaligned, {"'x'[0, 2:6]", "16"}, [](const Grid& x) { x(0, lanes<4>(x(0, 2))) = 1; });
  check_fault(Fault::misaligned, {"'tile'[1:3]", "8"},
              [](const Grid& x) { x(0, lanes<2>(0)) = tp::alloc_shared<int>({4}, "tile")(lanes<2>(x(0, 1))); });
}

TEST_CASE("a barrier or a shuffle that some of its threads miss is reported") {
  constexpr Fault kind = Fault::barrier_divergence;
  const auto sync = [] { tp::cta_sync(); };
  check_fault(kind, {"cta_sync", "thread (5, 0, 0) ended"}, [&](const Grid&) { tp::if_(tp::thread_id(32) < 5, sync); });
  check_fault(kind, {"thread (0, 0, 0) ended"}, [&](const Grid&) { tp::if_(tp::thread_id(64) >= 32, sync); });
  check_fault(kind, {"waits at"}, [&](const Grid&) { tp::if_(tp::thread_id(64) < 32, sync).else_(sync); });
  check_fault(kind, {"cta_sync"}, [&](const Grid&) {
    for ([[maybe_unused]] const auto i : tp::serial(tp::thread_id(64) / 32 + 1)) sync();
  });
  check_fault(kind, {"warp_sync", "waits at"}, [&](const Grid&) {
    tp::if_(tp::thread_id(32) < 16, [] { tp::warp_sync(); });
    sync();
  });
  check_fault(kind, {"ballot", "thread (8, 0, 0)"}, [](const Grid& x) {
    const auto t = tp::thread_id(32);
    tp::if_(t < 8, [&] { x(0, t) = tp::cast<int>(tp::ballot(t)); });
  });
  check_fault(kind, {"shfl_xor", "thread (8, 0, 0)"}, [](const Grid& x) {
    const auto t = tp::thread_id(32);
    tp::if_(t < 8, [&] { x(0, t) = tp::shfl_xor(t, 1); });
  });
  check_fault(kind, {"that same mask"},
              [](const Grid&) { tp::warp_sync(tp::select(tp::thread_id(4) < 2, 0x7U, 0xfU)); });
  check_fault(kind, {"lane 4", "mask"},
              [](const Grid& x) { x(0, 0) = tp::shfl_idx(tp::thread_id(32), 0, {.mask = 0xf}); });
}

TEST_CASE("arithmetic that has no meaning is reported with its operands") {
  constexpr Fault overflow = Fault::signed_overflow;
  check_fault(overflow, {"2147483647", "int32"}, [](const Grid& x) { x(0, 0) = x(0, 1) + INT32_MAX; });
  check_fault(overflow, {"Sub"}, [](const Grid& x) { x(0, lanes<4>(0)) = INT32_MIN - x(0, lanes<4>(0)); });
  check_fault(overflow, {"int64"}, [](const Grid& x) { x(0, 0) = tp::cast<int>(x(0, 2) * INT64_MAX); });
  check_fault(overflow, {"Div", "-1"}, [](const Grid& x) { x(0, 0) = INT32_MIN / -x(0, 1); });
  check_fault(Fault::division_by_zero, {"7 and 0"}, [](const Grid& x) { x(0, 0) = x(0, 7) % x(0, 0); });
  check_fault(Fault::division_by_zero, {"ceildiv"}, [](const Grid& x) { x(0, 0) = tp::ceildiv(7, x(0, 0)); });
  check_fault(Fault::shift_out_of_range, {"1 and 32"}, [](const Grid& x) { x(0, 0) = 1 << (x(1, 0) * 4); });
  check_fault(Fault::shift_out_of_range, {"-1"}, [](const Grid& x) { x(0, 0) = x(0, 4) >> -x(0, 1); });
}

TEST_CASE("a thread's assertion and a loop's step are checked") {
  check_fault(Fault::assertion, {"too large", "thread (3, 0, 0)"},
              [](const Grid& x) { tp::assert_(x(0, tp::thread_id(8)) < 3, "too large"); });
  check_fault(Fault::assertion, {"step is 0"}, [](const Grid& x) {
    for (const auto i : tp::serial(0, 4, x(0, 0))) x(1, i) = 0;
  });
  // The simplifier works this step out.
  check_fault(Fault::assertion, {"step is 0"}, [](const Grid& x) {
    for (const auto i : tp::serial(0, 4, tp::thread_id(4) / 4)) x(1, i) = 0;
  });
}

TEST_CASE("simulate reports a fault that simplification would remove") {
  const auto hidden = tp::kernel("hidden", [](const tp::Buffer<int, 1>& x) { x(0) = x(x(0)) * tp::thread_id(1); });
  std::vector<int> x{1};
  CHECK(test::thrown<tp::SimulationError>([&] { tp::simulate(hidden, x); }).kind() == Fault::out_of_bounds);
}

TEST_CASE("a shuffle from a lane that takes no part gives NaN, so that no result looks right by luck") {
  std::vector<float> out(1);
  tp::simulate(tp::kernel("lone", [](const tp::Buffer<float, 1>& x) { x(0) = tp::shfl_idx(1.0f, 5); }), out);
  CHECK(std::isnan(out[0]));
}

TEST_CASE("a read of what nothing wrote is reported, in every kind of memory") {
  constexpr Fault kind = Fault::uninitialized_read;
  check_fault(kind, {"nothing has written"}, [](const Grid& x) { x(0, 0) = tp::Local<int>(); });
  check_fault(kind, {"'own'[0]", "thread (3, 0, 0)"}, [](const Grid& x) {
    const auto t = tp::thread_id(8);
    const auto own = tp::alloc_local<int>({1}, "own");
    tp::if_(x(0, t) != 3, [&] { own(0) = 1; });
    x(1, t) = own(0);
  });
  check_fault(kind, {"[2]"}, [](const Grid& x) {
    tp::Local<tp::Vec<int, 4>> vector;
    for (const int lane : {0, 1, 3}) vector[lane] = lane;
    x(0, lanes<4>(0)) = vector;
  });
  check_fault(kind, {"'tile'[7]", "block (1, 0, 0)"}, [](const Grid& x) {
    const auto [cta, t] = std::pair(tp::cta_id(2), tp::thread_id(8));
    const auto tile = tp::alloc_shared<int>({8}, "tile");
    tp::if_(t + cta < 8, [&] { tile(t) = t; });
    tp::cta_sync();
    x(cta, t) = tile(7 - t);
  });
  check_fault(kind, {"'count'[0]"}, [](const Grid&) { tp::atomic_add(tp::alloc_shared<int>({1}, "count")(0), 1); });
  check_fault(kind, {"'words'[0]"}, [](const Grid& x) {
    const auto bytes = tp::alloc_shared<std::uint8_t>({4});
    for (const auto i : tp::serial(3)) bytes(i) = 1;
    x(0, 0) = tp::decl_buffer<int>({1}, bytes.data(), "words")(0);
  });
  check_fault(kind, {"'scratch'[1]"}, [](const Grid& x) {
    const auto scratch = tp::alloc_buffer<int>({2}, "scratch");
    tp::device_entry([&] { scratch(0) = 1; });
    tp::device_entry([&] { x(0, tp::thread_id(2)) = scratch(tp::thread_id(2)); });
  });
}

TEST_CASE("a local is new in each iteration of the loop that makes it") {
  for (const bool in_registers : {true, false}) {
    check_fault(Fault::uninitialized_read, {"'own'[0]"}, [&](const Grid& x) {
      for (const auto i : tp::serial(2)) {
        const auto own = tp::alloc_local<int>({2}, "own");
        const auto place = in_registers ? tp::Expr<int>(0) : tp::Expr<int>(x(0, 0));
        tp::if_(i == 0, [&] { own(place) = 1; });
        x(1, i) = own(place);
      }
    });
  }
}

TEST_CASE("a read of what nothing wrote is reported before the faults that follow from it") {
  check_fault(Fault::uninitialized_read, {"'index'[0]"},
              [](const Grid& x) { x(0, tp::alloc_shared<int>({1}, "index")(0)) = 1; });
}

TEST_CASE("threads that wait for what none will do are a deadlock") {
  constexpr Fault kind = Fault::deadlock;
  const auto wait_for = [](tp::Ref<int>&& flag, int value) {
    tp::while_([&] { return tp::atomic_load(std::move(flag)) != value; }, [] {});
  };
  check_fault(kind, {"deadlock", "block (0, 0, 0), thread (0, 0, 0)"}, [&](const Grid& x) { wait_for(x(0, 0), 1); });
  check_fault(kind, {}, [&](const Grid& x) {
    const auto cta = tp::cta_id(2);
    wait_for(x(1 - cta, 0), 99);
    tp::atomic_store(x(cta, 0), 99);
  });
  // A lock that is held across a barrier.
  check_fault(kind, {}, [](const Grid& x) {
    tp::thread_id(64);
    tp::while_([&] { return tp::atomic_exchange(x(0, 0), 1) != 0; }, [] {});
    tp::cta_sync();
    tp::atomic_store(x(0, 0), 0);
  });
  check_fault(kind, {"no GPU has room", "88 CTAs"}, [&](const Grid& x) {
    tp::cta_id(600);
    tp::if_(tp::thread_id(1024) == 0, [&] {
      tp::atomic_add(x(0, 0), 1);
      wait_for(x(0, 0), 600);
    });
  });
}

TEST_CASE("a loop that passes the step limit is blamed, and the limit can be raised") {
  const int line = tp::Span::here().line;
  const auto count = tp::kernel("count(n, x)", [](const tp::Expr<int>& n, const tp::Buffer<int, 1>& x) {
    for ([[maybe_unused]] const auto outer : tp::serial(2)) {
      for ([[maybe_unused]] const auto middle : tp::serial(n)) {
        for ([[maybe_unused]] const auto inner : tp::serial(50)) x(0) += 1;
      }
    }
  });
  std::vector<int> x(1);
  const auto error = test::thrown<tp::SimulationError>([&] { tp::simulate({.step_limit = 10'000}, count, 100, x); });
  CHECK(error.kind() == Fault::step_limit);
  CHECK(error.span().line == line + 3);
  test::check_has(error.what(), {"10000 steps", "step_limit", "thread (0, 0, 0)"});
  x[0] = 0;
  tp::simulate({.step_limit = 100'000}, count, 100, x);
  CHECK(x[0] == 10'000);
  test::check_throws<tp::LaunchError>({"-1"}, [&] { tp::simulate({.step_limit = -1}, count, 1, x); });
}

TEST_CASE("TIRPP_STEP_LIMIT sets the limit, for the simulator as a device too") {
  setenv("TIRPP_STEP_LIMIT", "5000", 1);
  check_fault(Fault::step_limit, {"5000 steps"},
              [](const Grid& x) { tp::while_([&] { return x(0, 0) == 0; }, [&] { x(1, 0) += 1; }); });
  setenv("TIRPP_STEP_LIMIT", "many", 1);
  CHECK_THROWS_AS(tp::simulate(tp::kernel("idle", [] {})), tp::LaunchError);
  unsetenv("TIRPP_STEP_LIMIT");
}
