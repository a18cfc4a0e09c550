// A C++ variable that a traced loop or branch changes is refused if the kernel depends on it, and only then.
#include <array>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "lang/one_buffer.hpp"

using test::expect;
using test::Ints;
using test::traced;

namespace {

/// `line` is that of the loop or the branch.
void check_found(int line, const test::Body& body, tp::Span at = tp::Span::here()) {
  test::check_refused(line, {"a C++ variable changes", "tp::local", "tp::trace_once"}, body, at);
}

/// Checks that a flag is found which `use` reads, after a branch has set it.
void check_read(const std::function<void(const Ints&, bool)>& use, tp::Span at = tp::Span::here()) {
  const auto body = [&](const Ints& A) {
    bool flag = false;
    tp::if_(A(0) > 0, [&] { A(1) = 0, flag = true; });
    use(A, flag);
  };
  check_found(__LINE__ - 3, body, at);
}

void nest(const Ints& A, int levels, int& runs) {
  if (levels == 0) return ++runs, A(0) += 1;
  for (auto i : tp::serial(2)) tp::if_(A(1) > i, [&] { nest(A, levels - 1, runs); });
}

}  // namespace

TEST_CASE("a variable that changes from one round of a loop to the next is refused") {
  check_found(__LINE__ + 2, [](const Ints& A) {
    int next = 0;
    for (auto i : tp::serial(3)) A(next++) = i;
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    bool first = true;
    for (auto [i, j] : tp::grid(1, 2)) std::exchange(first, false) ? A(i) = j : A(i) += j;
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    std::vector<tp::Local<int>> now(2, tp::local(0)), next(2, tp::local(1));
    for (auto i : tp::serial(A.extent(0))) {
      next[0] = now[1] + i;
      std::swap(now, next);
    }
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    std::optional<tp::Expr<int>> first;
    for (auto i : tp::unroll(3)) A(i) = first ? *first : first.emplace(i);
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    float scale = 1;
    tp::while_([&] { return tp::cast<float>(A(0)) * (scale *= 2) < 9; }, [&] { A(0) += 1; });
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    int next = 0;
    A(0) = tp::reduce(std::plus{}, 0, {3}, [&](auto /*k*/) { return A(next++); });
  });
  check_found(__LINE__ + 1, [next = 0](const Ints& A) mutable {
    for (auto i : tp::serial(3)) A(next++) = i;
  });
}

TEST_CASE("a variable that is read after its loop, or in another round of an outer one, is refused") {
  check_found(__LINE__ + 2, [](const Ints& A) {
    int sign = 1;
    for ([[maybe_unused]] auto i : tp::serial(2)) {
      for ([[maybe_unused]] auto j : tp::serial(3)) sign = -sign;
    }
    A(0) = sign;
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    bool any = false;
    for (auto i : tp::serial(A.extent(0) - 1)) A(i) = 0, any = true;
    A(0) = any;
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    bool passed = false;
    for (auto i : tp::serial(3)) {
      tp::if_(A(i) > 0, [] { tp::continue_(); });
      passed = true;
    }
    A(0) = passed;
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    int seen = 0;
    for (auto i : tp::serial(3)) {
      tp::if_(i > 0, [&] { A(i) = seen; });
      seen = 1;
    }
  });
}

TEST_CASE("a variable that an arm sets is refused, however the arms lie") {
  check_found(__LINE__ + 3, [](const Ints& A) {
    const tp::Expr<int> first = A(0);
    std::optional<tp::Expr<int>> kept;
    tp::if_(first > 0, [&] { A(1) = kept.emplace(first); });
    A(2) = kept.value_or(0);
  });
  check_found(__LINE__ + 2, [](const Ints& A) {  // The second arm puts it back.
    bool negative = false;
    tp::if_(A(0) < 0, [&] { A(1) = 0, negative = true; }).else_([&] { A(1) = 1, negative = false; });
    tp::if_(A(3) > 0, [&] { A(2) = 0; }).else_([&] { A(2) = negative; });
  });
  check_found(__LINE__ + 2, [](const Ints& A) {  // Every arm sets it, and another reads it.
    bool any = false;
    for (int i = 0; i < 9; ++i) tp::if_(A(i) < 0, [&] { A(i) = 0, any = true; });
    tp::if_(A(9) > 0, [&] { A(0) = any; });
  });
  check_found(__LINE__ + 2, [](const Ints& A) {  // Only arms read it.
    int next = 0;
    for (int i = 0; i < 2; ++i) tp::if_(A(i) < 0, [&] { A(next++) = i; });
  });
  check_found(__LINE__ + 3, [](const Ints& A) {  // It lives inside a branch.
    tp::if_(A(0) > 0, [&] {
      int scale = 1;
      tp::if_(A(1) > 0, [&] { A(1) = 0, scale = 2; });
      A(2) *= scale;
    });
  });
  check_found(__LINE__ + 2, [](const Ints& A) {
    int next = 0;
    A(3) = tp::if_then_else(A(0) > 0, [&] { return A(next++); }, 0);
    A(4) = A(next);
  });
  check_found(__LINE__ + 4, [](const Ints& A) {
    for (auto k : tp::serial(4)) {
      tp::block("sum", [&, weight = 1]() mutable {
        const auto vk = tp::axis::reduce(4, k);
        tp::init([&] { A(4) = 0, weight = 2; });
        A(4) += A(vk) * weight;
      });
    }
  });
}

TEST_CASE("an arm that only sets a variable, or that hands out what it made, is told of tp::local too") {
  test::check_refused(__LINE__ + 2, {"traced nothing", "tp::local"}, [](const Ints& A) {
    bool negative = false;
    tp::if_(A(0) < 0, [&] { negative = true; });
    A(1) = negative;
  });
  test::check_refused(__LINE__ + 3, {"has ended", "tp::local"}, [](const Ints& A) {
    std::vector<tp::Local<int>> made;
    tp::if_(A(0) < 0, [&] { made.emplace_back(A(1)); });
    A(2) = made[0];
  });
}

TEST_CASE("every way in which a variable can shape the kernel counts") {
  check_read([](const Ints& A, bool flag) { A(0) = flag ? A(1) + 1 : A(1) - 1; });
  check_read([](const Ints& A, bool flag) { A(0) = flag ? tp::popcount(A(1)) : tp::clz(A(1)); });
  check_read([](const Ints& A, bool flag) { A(0) = flag ? tp::lane_id() : tp::warp_id(); });
  check_read([](const Ints& A, bool flag) { flag ? tp::atomic_min(A(0), 1) : tp::atomic_max(A(0), 1); });
  check_read([](const Ints& A, bool flag) { A(0) = tp::shuffle({A(1), A(2)}, {flag ? 1 : 0}); });
  check_read([](const Ints& A, bool flag) { A(0) = tp::alloc_const<int>({1}, std::vector{flag ? 1 : 0})(0); });
  check_read([](const Ints& /*A*/, bool flag) { tp::print(flag ? "yes" : "no"); });
  check_read([](const Ints& /*A*/, bool flag) { tp::warp_id(flag ? 1 : 2); });
  check_read([](const Ints& /*A*/, bool flag) { flag ? tp::cta_sync() : void(); });
  check_read([](const Ints& /*A*/, bool flag) { flag ? void() : throw std::runtime_error("no flag"); });
  check_read([](const Ints& A, bool flag) {
    const std::array<tp::Expr<int>, 2> values{A(0), A(1)};
    A(2) = values.at(flag ? 1 : 0);
  });
  check_read([](const Ints& /*A*/, bool flag) {
    const std::array stages{tp::alloc_shared<int>({1}), tp::alloc_shared<int>({1})};
    stages.at(flag ? 1 : 0)(0) = 1;
  });
  check_read([](const Ints& A, bool flag) {
    for (auto i : tp::serial(2)) tp::if_(A(i) > 0, [&] { flag ? tp::break_() : tp::continue_(); });
  });
}

DEVICE_TEST("a variable that the kernel does not depend on, or that means what it does in C++, is left alone") {
  expect({2, 4, 6}, [](const Ints& A) {
    int names = 0;
    for (auto i : tp::serial(A.extent(0))) {
      tp::if_(A(i) > 0, [&] { A(i) = tp::let(A(i) * 2, "twice" + std::to_string(names++)); });
      const auto own = tp::local(A(i), "own" + std::to_string(names++));
      tp::assert_(own > 0, "check " + std::to_string(names));
    }
  });
  expect({7, 7, 3}, [](const Ints& A) {  // Nothing else reads it.
    int next = 0;
    tp::if_(A(0) > 0, [&] { A(next++) = 7, A(next++) = 7; });
  });
  expect({3, 6}, [](const Ints& A) {  // Each round starts it afresh.
    int weight = 0;
    for (auto i : tp::serial(2)) {
      weight = 1;
      A(i) *= weight += 2;
    }
  });
  expect({5, 5, 3}, [](const Ints& A) {  // These run exactly once, or surely at least once.
    int count = 0;
    bool ran = false;
    for (auto i : tp::serial(1)) A(i) = ++count;
    tp::if_(true, [&] { A(1) = ++count; });
    for (auto i : tp::serial(2)) A(i) = 5, ran = true;
    A(2) = count + (ran ? 1 : 0);
  });
}

TEST_CASE("what the builder itself learns in an arm is no host state") {
  const auto body = [](const Ints& A) {
    tp::if_(A(0) > 0, [&] {
      for (auto i : tp::serial(A(1))) A(i) = tp::warp_id(2);
    });
    const auto stage = tp::alloc_shared<int>({tp::cta_size()});
    const auto step = tp::if_then_else(A.extent(0) > 4, [&] { return A(2); }, [&] { return tp::let(A(3)); });
    tp::assert_(tp::if_then_else(A.extent(0) > 4, [&] { return A(2) > 0; }, true));
    for (auto i : tp::serial(0, 8, step)) stage(i) = 0;
  };
  CHECK_NOTHROW(traced(body));
}

TEST_CASE("a body may draw random constants, and the kernel has its first draws") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> drawn;
    const auto draw = [&] { return drawn.emplace_back(static_cast<int>(random() % (seed % 2 == 0 ? 2 : 1000))); };
    const auto function = traced([&](const Ints& A) {
      A(0) = draw();
      for (auto i : tp::serial(1, 3)) A(i) = draw();
      tp::if_(A(3) > 0, [&] { draw() % 2 == 0 ? A(3) += 1 : A(3) -= 1; });
    });
    std::vector<int> values(4, 5);
    tp::simulate(function, values);
    CHECK(values == std::vector{drawn[0], drawn[1], drawn[1], drawn[2] % 2 == 0 ? 6 : 4});
  }
  int traces = 0;
  traced([&](const Ints& A) {
    const int number = ++traces;
    for (auto i : tp::serial(2)) A(i) = number + number % 2;
  });
}

TEST_CASE("random constants hide no variable, and a cursor is found outside the body too") {
  std::mt19937 random(1);
  check_found(__LINE__ + 2, [&](const Ints& A) {
    int next = 0;
    for (auto i : tp::serial(3)) A(next++) = i + static_cast<int>(random() % 1000);
  });
  int next = 0;
  check_found(__LINE__ + 1, [&](const Ints& A) {
    for (auto i : tp::serial(3)) A(next++) = i;
  });
}

DEVICE_TEST("trace_once runs the body once, and keeps what that traced") {
  int runs = 0;
  expect({1, 2}, [&](const Ints& A) {
    tp::trace_once();
    for (auto i : tp::serial(2)) A(runs++) = i;
  });
  CHECK(runs == 1);
  traced([&](const Ints& A) { A(0) = ++runs; });
  CHECK(runs == 2);
}

TEST_CASE("the runs of a body grow in step with its nesting") {
  for (const int levels : {1, 10, 100}) {
    int runs = 0;
    traced([&](const Ints& A) { nest(A, levels, runs); });
    CHECK(runs == 1 + 2 * levels);
  }
}
