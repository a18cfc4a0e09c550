// The default schedule takes any tensor, finds the loops that are parallel, repeats no loop, and says what it left
// serial.
#include <functional>
#include <string>
#include <vector>

#include "schedule/programs.hpp"

namespace {

using namespace test;
using Matrix = tp::BufferOf<Word, 2>;
using Body = std::function<void(const Matrix& A, const Matrix& X)>;

constexpr int rows = 3;
constexpr int columns = 128;

tp::ir::PrimFunc program(const Body& body) {
  return tp::kernel("f(A, X)", [&](Out<"m", "n"> A, Out<"m", "n"> X) { body(A, X); });
}

tp::Report report(const tp::ir::PrimFunc& function, bool optimized = true) {
  Words a = counting<Word>(rows * columns);
  Words x(a.size());
  return tp::simulate({.optimized = optimized}, function, tp::view(a, {rows, columns}), tp::view(x, {rows, columns}));
}

/// The default schedule keeps the result, replays, and gives each nest threads. The result is its trace.
std::string spread(const Body& body, tp::Span at = tp::Span::here()) {
  const tp::ir::PrimFunc function = program(body);
  check_same(function, function, {{{"m", rows}, {"n", 70}}, {{"m", 1}, {"n", 300}}}, at);
  const tp::Report counted = report(function);
  CHECK_MESSAGE(counted.one_thread_nests().empty(), "line ", at.line, '\n', counted.table());
  const tp::Schedule s = tp::auto_schedule(function);
  tp::Schedule replay(function);
  s.trace().apply_to(replay);
  CHECK_MESSAGE(tp::structural_equal(replay.func(), s.func()), "line ", at.line);
  return s.trace().to_string();
}

void everywhere(const Matrix& X, const std::function<void(const Index&, const Index&)>& body) {
  stage("X", "SS", {X.extent(0), X.extent(1)}, [&](const Axes& v) { body(v[0], v[1]); });
}

Index slot(const Matrix& A, const Index& i) { return tp::cast<int>(A(i, 0) % 2U) % A.extent(0); }

}  // namespace

DEVICE_TEST("an elementwise nest takes slices that start anywhere, and moves vectors where they are aligned") {
  const auto twice = tp::kernel("twice(x, y)", [](In<"n"> x, Out<"n"> y) {
    stage("y", "S", {x.extent(0)}, [&](const Axes& v) { y(v[0]) = x(v[0]) * 2U; });
  });
  for (const tp::ir::PrimFunc& function : {twice.ir(), tp::specialize(twice, {{"n", 1024}})}) {
    const tp::Executable run = tp::compile(function, device());
    const tp::Tensor<Word> x(device(), {1028}, counting<Word>(1028));
    for (const auto& [from, to] : {std::pair{0, 0}, {1, 0}, {0, 3}, {2, 2}}) {
      const tp::Tensor<Word> y(device(), {1028});
      run(x.view({1024}, {1}, from), y.view({1024}, {1}, to));
      Words expected(1028);
      for (int i = 0; i < 1024; ++i) expected[to + i] = 2 * (from + i);
      CHECK(y.to_vector() == expected);
    }
    Words a(1024);
    Words b(1024);
    CHECK(tp::simulate({.optimized = true}, function, a, b).global_sectors() == 2 * 1024 * 4 / 32);
  }
}

DEVICE_TEST("a scatter keeps the order of its rows, and has a thread for each column") {
  check_has(spread([](auto A, auto X) { everywhere(X, [&](auto i, auto j) { X(slot(A, i), j) = A(i, j); }); }),
            {"reorder", "blockIdx.x"});
  check_has(spread([](auto A, auto X) { everywhere(X, [&](auto i, auto j) { X(slot(A, i), j) += A(i, j); }); }),
            {"reorder", "blockIdx.x"});
  spread([](auto A, auto X) {
    stage("X", "SR", {A.extent(0), A.extent(1)}, [&](const Axes& v) {
      tp::init([&] { X(slot(A, v[0]), 0) = 0U; });
      X(slot(A, v[0]), 0) += A(v[0], v[1]);
    });
  });
}

DEVICE_TEST("a branch or an early return costs a nest none of its threads") {
  const auto add = [](const Matrix& from, const Matrix& to) {
    everywhere(to, [&](auto i, auto j) { to(i, j) += from(i, to.extent(1) - 1 - j); });
  };
  const auto grids = [](const std::string& trace) { return count_of(trace, "blockIdx.x"); };
  CHECK(grids(spread([&](auto A, auto X) { tp::if_(A.extent(0) > 1, [&] { add(A, X); }); })) == 1);
  CHECK(grids(spread([&](auto A, auto X) {
          tp::if_(A(0, 0) % 2U == 0U, [&] {
            add(X, A);
            add(A, X);
          }).else_([&] { add(X, A); });
        })) == 3);
  CHECK(grids(spread([&](auto A, auto X) {
          add(X, A);
          tp::if_(A.extent(0) == 1, [] { tp::return_(); });
          add(A, X);
        })) == 2);
  const std::string between = spread([](auto A, auto X) {
    for (auto i : tp::serial(A.extent(0))) {
      tp::if_(A.extent(0) > 1,
              [&] { stage("X", "S", {A.extent(1)}, [&](const Axes& v) { X(i, v[0]) = A(i, v[0]); }); });
    }
  });
  check_has(between, {"threadIdx.x", "blockIdx.x"});
  CHECK(!contains(between, "s.split(s.get_loops(\"X\")[0]"));
}

DEVICE_TEST("a local that is computed above a nest reaches all of its threads") {
  const tp::ir::PrimFunc function = program([](auto A, auto X) {
    auto scale = tp::local(A(0, 0));
    tp::if_(scale > 5U, [&] { scale *= 3U; });
    everywhere(X, [&](auto i, auto j) { X(i, j) = A(i, j) * scale; });
  });
  check_same(function, function, {{{"m", rows}, {"n", 70}}});
  check_has(tp::auto_schedule(function).trace().to_string(), {"blockIdx.x"});
}

DEVICE_TEST("steps in time run in order, in the threads of one CTA") {
  spread([](auto A, auto X) {
    for ([[maybe_unused]] auto step : tp::serial(3)) {
      everywhere(X, [&](auto i, auto j) { X(i, j) = A(i, tp::max(j - 1, 0)) + A(i, j); });
      everywhere(X, [&](auto i, auto j) { A(i, j) = X(i, X.extent(1) - 1 - j); });
    }
  });
}

DEVICE_TEST("a block with many accesses gets its threads, unless just one of them forbids it") {
  const auto taps = [](int reach) {
    return [=](const Matrix& A, const Matrix& X) {
      stage("X", "S", {A.extent(1) / 16 - 1}, [&](const Axes& v) {
        for (int k = 0; k < 16; ++k) X(0, v[0] * 16 + k) += X(0, v[0] * 16 + (k == 11 ? reach : 15 - k)) + A(0, k);
      });
    };
  };
  spread(taps(3));
  spread([](auto A, auto X) {
    const Index part = A.extent(1) / 16;
    stage("X", "S", {part}, [&](const Axes& v) {
      for (int k = 0; k < 16; ++k) X(0, v[0] + k * part) += A(0, v[0] + k);
    });
  });
  check_same(program(taps(16)), program(taps(16)), {{{"m", 1}, {"n", 300}}});
  CHECK(report(program(taps(16))).one_thread_nests().size() == 1);
}

TEST_CASE("a reduce is inlined only where it runs once for each of its results") {
  const auto with_reader = [](const std::function<void(const Matrix&, const tp::BufferOf<Word, 1>&)>& reader) {
    const tp::ir::PrimFunc function = program([&](auto A, auto X) {
      const auto sums = tp::alloc_buffer<Word>({A.extent(0)}, "sums");
      stage("sums", "S", {A.extent(0)}, [&](const Axes& v) {
        sums(v[0]) = tp::reduce(std::plus{}, 0U, {A.extent(1)}, [&](auto k) { return A(v[0], k); });
      });
      reader(X, sums);
    });
    CHECK(report(function).global_bytes() <= report(function, false).global_bytes());
    return tp::auto_schedule(function).get_blocks().size();
  };
  CHECK(with_reader([](auto X, auto sums) { everywhere(X, [&](auto i, auto j) { X(i, j) = sums(i); }); }) == 2);
  CHECK(with_reader([](auto X, auto sums) {
          const Index n = X.extent(1);
          stage("X", "S", {X.extent(0) * n}, [&](const Axes& v) { X(v[0] / n, v[0] % n) = sums(v[0] / n); });
        }) == 2);
  CHECK(with_reader([](auto X, auto sums) {
          stage("X", "S", {X.extent(0)}, [&](const Axes& v) {
            X(v[0], 0) = tp::reduce(std::plus{}, 0U, {X.extent(1)}, [&](auto k) { return X(v[0], k) * sums(v[0]); });
          });
        }) == 2);
  CHECK(with_reader([](auto X, auto sums) {
          stage("X", "S", {X.extent(0)}, [&](const Axes& v) { X(v[0], 0) = sums(v[0]) + 1U; });
        }) == 1);
}

TEST_CASE("the report names a nest on one thread and a vectorized loop that stays scalar, with the reason") {
  const tp::Report serial = report(program([](auto A, auto X) {
    stage("scan", "S", {A.extent(1) - 1}, [&](const Axes& v) { X(0, v[0] + 1) = X(0, v[0]) + A(0, v[0]); });
  }));
  REQUIRE(serial.one_thread_nests().size() == 1);
  check_has(serial.one_thread_nests()[0].reason, {"'scan'", "might race", "'X'"});
  check_has(serial.table(), {"defaults_test.cpp", "runs on one thread"});

  const auto vectorized = [](const std::function<void(const Matrix&, const Matrix&, const Index&)>& body) {
    const tp::Report counted = report(program([&](auto A, auto X) {
      (void)tp::thread_id(1);
      for (auto j : tp::vectorized(16)) body(A, X, j);
    }));
    CHECK(counted.one_thread_nests().empty());
    CHECK(contains(counted.table(), "stays scalar") == !counted.scalar_loops().empty());
    return counted.scalar_loops().empty() ? "" : counted.scalar_loops().front().reason;
  };
  CHECK(vectorized([](auto A, auto X, auto j) { X(0, j) = A(0, j); }).empty());
  check_has(vectorized([](auto A, auto X, auto j) { X(0, j + 1) = X(0, j) + A(0, j); }), {"independent", "'X'"});
  check_has(vectorized([](auto A, auto X, auto j) { X(0, j + 1) = A(0, j * 2); }), {"aligned"});
  check_has(vectorized([](auto A, auto X, auto j) { tp::atomic_add(X(0, j), A(0, j)); }), {"effect"});
}
