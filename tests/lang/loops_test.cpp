// Loops, their steps, and the jumps out of them.
#include <cstddef>
#include <cstdint>
#include <limits>

#include "lang/one_buffer.hpp"

using test::check_refused;
using test::count;
using test::expect;
using test::Ints;
using test::traced;

namespace {

constexpr int lowest = std::numeric_limits<int>::min();
constexpr int highest = std::numeric_limits<int>::max();

/// Checks a loop's indices against C++'s in 64 bits, with constants, with loaded bounds, and with a loaded step too.
void check_loop(int start, int stop, int step) {
  INFO(start, ", ", stop, ", ", step);
  std::vector<int> expected;
  for (std::int64_t i = start; step > 0 ? i < stop : i > stop; i += step) expected.push_back(static_cast<int>(i));
  const std::size_t length = expected.size() + 1;
  expected.push_back(0);
  const std::vector<int> once = expected;
  for (int again = 0; again < 2; ++again) expected.insert(expected.end(), once.begin(), once.end());
  expected.insert(expected.end(), {start, stop, step});
  const auto kernel = tp::kernel("k", [=](const Ints& A) {
    const auto record = [&](const auto& loop, std::size_t first) {
      auto next = tp::local(first);
      for (auto i : loop) A(next++) = i;
    };
    const std::size_t given = 3 * length;
    record(tp::serial(start, stop, step), 0);
    record(tp::serial(A(given), A(given + 1), step), length);
    record(tp::serial(A(given), A(given + 1), A(given + 2)), 2 * length);
  });
  std::vector<int> found(3 * length);
  found.insert(found.end(), {start, stop, step});
  test::run(kernel, {found});
  CHECK(test::listed(found) == test::listed(expected));
}

}  // namespace

DEVICE_TEST("a loop visits what C++'s would, up, down and not at all") {
  check_loop(-2, 3, 1);
  check_loop(1, 8, 3);
  check_loop(3, -1, -1);
  check_loop(9, 2, -3);
  check_loop(5, 2, 1);
  check_loop(2, 5, -1);
}

DEVICE_TEST("a loop's bounds may lie at the ends of int") {
  check_loop(highest - 2, highest, 1);
  check_loop(highest - 5, highest, 4);
  check_loop(lowest, highest, 1 << 30);
  check_loop(highest, lowest, 1);
  check_loop(lowest + 2, lowest, -1);
  check_loop(highest, highest - 3, -2);
  check_loop(highest, -1, -(1 << 30));
  check_loop(highest, lowest, -(1 << 30));
  check_loop(lowest, highest, -1);
}

DEVICE_TEST("a loop counts in the type of its bounds, which it reads once") {
  expect({1, 12, 23, 34}, [](const Ints& A) {
    for (auto i : tp::serial(3U, 0U, -1)) A(i) += tp::cast<int>(i) * 10;
  });
  expect({1, 4, 6}, [](const Ints& A) {
    constexpr std::int64_t far = std::int64_t{1} << 40;
    for (auto i : tp::serial(far + 1, far + A.extent64(0))) A(i - far) *= 2;
  });
  expect({1, 4, 5}, [](const Ints& A) {
    for (auto i : tp::unroll(std::size_t{2})) A(i + 1) += 2;
  });
  expect({2, 8, 321}, [](const Ints& A) {
    for ([[maybe_unused]] auto i : tp::serial(0, A(1), A(0))) A(1) += 3;
    A(0) = A(2);
    A(2) = 0;
    for (auto i : tp::serial(A(0), 0, -1)) {
      A(2) = A(2) * 10 + i;
      A(0) = 2;
    }
  });
}

DEVICE_TEST("a grid nests its loops with the first outermost") {
  expect({0, 1, 2, 10, 11, 12}, [](const Ints& A) {
    auto next = tp::local(0);
    for (auto [i, j] : tp::grid(2, A.extent(0) / 2)) A(next++) = i * 10 + j;
  });
}

DEVICE_TEST("a step whose sign only the kernel knows may differ from thread to thread, and from its bounds' type") {
  expect({123, 321}, [](const Ints& A) {
    const auto t = tp::thread_id(2);
    A(t) = 0;
    for (auto i : tp::serial(1 + 2 * t, 4 - 4 * t, 1 - 2 * t)) A(t) = A(t) * 10 + i;
  });
  expect({1, 9753, 963}, [](const Ints& A) {
    const auto down = tp::cast<std::int8_t>(-A(1));
    const auto far = -A.extent(0);
    A(1) = 0;
    A(2) = 0;
    for (auto i : tp::serial(std::size_t{9}, std::size_t{1}, down)) A(1) = A(1) * 10 + tp::cast<int>(i);
    for (auto i : tp::unroll(9, 0, far)) A(2) = A(2) * 10 + i;
  });
}

TEST_CASE("a step of zero is an error where the loop would never end") {
  const auto stepped = tp::kernel("k(stop, step, A)", [](tp::Expr<int> stop, tp::Expr<int> step, const Ints& A) {
    for (auto i : tp::serial(0, stop, step)) A(0) += i;
  });
  std::vector<int> one{7};
  tp::simulate(stepped, 0, 0, one);
  for (const int stop : {-3, 3}) {
    test::check_throws<tp::LaunchError>({"loops_test.cpp", "step is 0"}, [&] { tp::simulate(stepped, stop, 0, one); });
  }
  test::check_throws<tp::LaunchError>({"step does not fit int32"}, [&] { tp::simulate(stepped, -3, lowest, one); });
  const auto by_extent = traced([](const Ints& A) {
    for (auto i : tp::serial(tp::thread_id(32), A.extent(0), A.extent(0) / 2)) tp::atomic_add(A(0), i);
  });
  test::check_throws<tp::LaunchError>({"step is 0"}, [&] { tp::simulate(by_extent, one); });
  CHECK(one[0] == 7);
  tp::simulate(by_extent, std::vector<int>{});
  CHECK_FALSE(test::contains(tp::emit_cuda(by_extent), "step is 0"));
  // Only a thread can check this one.
  CHECK(count<tp::ir::AssertStmt>(traced([](const Ints& A) {
          for (auto i : tp::serial(0, 4, tp::max(A(0), 0))) A(i) = 0;
        })) == 1);
}

TEST_CASE("a step that is surely positive costs nothing") {
  const auto is_plain = [](const std::function<tp::Expr<int>(const Ints&)>& step) {
    const auto function = traced([&](const Ints& A) {
      for (auto i : tp::serial(tp::thread_id(64), A.extent(0), step(A))) A(i) = 0;
    });
    return count<tp::ir::Select>(function) + count<tp::ir::AssertStmt>(function) == 0;
  };
  CHECK(is_plain([](const Ints&) { return tp::let(tp::sm_count() * 4) * tp::cta_size(); }));
  CHECK(is_plain([](const Ints& A) { return tp::max(A(0), 1); }));
  CHECK(is_plain([](const Ints& A) { return A.extent(0) / 8 + tp::lane_id() + 1; }));
  CHECK(is_plain([](const Ints&) {
    const auto ctas = tp::arg<int>("ctas");
    tp::cta_id(ctas);
    return ctas * 64;
  }));
  CHECK_FALSE(is_plain([](const Ints& A) { return A.extent(0) - 8; }));

  const auto asserted = tp::kernel("k(step, A)", [](tp::Expr<int> step, const Ints& A) {
    tp::assert_(step > 0);
    for (auto i : tp::serial(0, A.extent(0), step)) A(i) = 0;
  });
  CHECK_FALSE(test::contains(tp::emit_cuda(asserted), "?"));
}

DEVICE_TEST("a grid is one loop to break_ and continue_") {
  expect({0, 1, 10, 100, 101, 6, 7, 8}, [](const Ints& A) {
    auto next = tp::local(0);
    for (auto [i, j, k] : tp::grid(3, 2, A.extent(0) / 4)) {
      tp::if_(j == 1 && k == 1, [] { tp::continue_(); });
      tp::if_(i == 1 && j == 1, [] { tp::break_(); });
      A(next++) = i * 100 + j * 10 + k;
    }
  });
  // It starts afresh each time, and a loop inside it keeps its own break_.
  expect({11, 22, 33}, [](const Ints& A) {
    for (auto row : tp::serial(3)) {
      for (auto [i, j] : tp::grid(2, 2)) {
        for (auto k : tp::serial(5)) {
          tp::if_(k == 2, [] { tp::break_(); });
          A(row) += 5;
        }
        tp::if_(i * 2 + j == row, [] { tp::break_(); });
        tp::if_(i > 1, [] { tp::break_(); });
      }
    }
  });
}

DEVICE_TEST("while_ evaluates its condition every time, with its statements and after continue_") {
  expect({0, 2, 0, 4}, [](const Ints& A) {
    auto i = tp::local(0);
    tp::while_([&] { return i < 4 && A(i) > 0; },
               [&] {
                 i += 1;
                 tp::if_(i % 2 == 0, [] { tp::continue_(); });
                 A(i - 1) = 0;
               });
  });
  expect({5, 16}, [](const Ints& A) { tp::while_([&] { return tp::atomic_add(A(0), 1) < 4; }, [&] { A(1) *= 2; }); });
  expect({4},
         [](const Ints& A) { tp::while_([] { return true; }, [&] { tp::if_(++A(0) == 4, [] { tp::break_(); }); }); });
}

DEVICE_TEST("break_ and continue_ act on the innermost traced loop, and return_ ends the thread") {
  expect({1, 12, 13, 24}, [](const Ints& A) {
    for (auto i : tp::serial(4)) {
      for (auto j : tp::unroll(4)) {
        tp::if_(j >= i, [] { tp::break_(); });
        for (const int skipped : {1, 3}) tp::if_(j == skipped, [] { tp::continue_(); });
        A(i) += 10;
      }
    }
  });
  expect({0, 0, 3, 4}, [](const Ints& A) {
    const auto stop_unless = [](const auto& condition) { tp::if_(!condition, [] { tp::return_(); }); };
    const auto tx = tp::thread_id(32);
    for (auto i : tp::serial(2)) stop_unless(tx + i < 3);
    A(tx) = 0;
  });
}

TEST_CASE("a loop or a jump that has no meaning is refused") {
  check_refused(__LINE__ + 1, {"step cannot be zero"}, [](const Ints& A) {
    for (auto i : tp::serial(0, 4, 0)) A(i) = 0;
  });
  check_refused(__LINE__ + 1, {"step", "does not fit int32"}, [](const Ints& A) {
    for (auto i : tp::serial(4, 0, lowest)) A(i) = 0;
  });
  check_refused(__LINE__, {"break_", "tp::serial"}, [](const Ints& A) { tp::if_(A(0) > 0, [] { tp::break_(); }); });
  check_refused(__LINE__, {"continue_", "outside"}, [](const Ints& /*A*/) { tp::continue_(); });
}
