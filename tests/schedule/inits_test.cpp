// A reduction's init runs once before its terms, whatever they are, and whatever a schedule does to their loops.
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "schedule/programs.hpp"

namespace {

using namespace test;
using tp::Refusal;
using tp::Schedule;
using Sums = tp::BufferOf<Word, 1>;
using Term = std::function<void(const Index& k, const tp::Expr<bool>* where)>;

/// A way to go through some of the columns of row `i`, and whether it takes column `k`.
struct Terms {
  const char* name;
  std::function<void(const Index& i, const Index& n, const Term& term)> trace;
  std::function<bool(int i, int k)> takes;
};

Terms guarded(const char* name, auto takes) {
  const auto trace = [=](const Index& i, const Index& n, const Term& term) {
    for (auto k : tp::serial(n)) {
      const tp::Expr<bool> where = takes(i, k);
      term(k, &where);
    }
  };
  return {name, trace, takes};
}

Terms counted(const char* name, auto loop, auto takes) {
  const auto trace = [=](const Index& i, const Index& n, const Term& term) {
    for (auto k : loop(i, n)) term(k, nullptr);
  };
  return {name, trace, takes};
}

std::vector<Terms> all_terms() {
  const auto all = [](int, int) { return true; };
  const auto odd = [](int, int k) { return k % 2 == 1; };
  const auto below = [](auto i, auto k) { return k < i; };
  return {
      counted(
          "all", [](auto, auto n) { return tp::serial(n); }, all),
      counted(
          "descending", [](auto, auto n) { return tp::serial(n - 1, -1, -1); }, all),
      counted(
          "odd", [](auto, auto n) { return tp::serial(1, n, 2); }, odd),
      counted(
          "from the diagonal", [](auto i, auto n) { return tp::serial(i, n); }, [](int i, int k) { return k >= i; }),
      counted(
          "up to the diagonal", [](auto i, auto n) { return tp::serial(tp::min(i, n)); }, below),
      guarded("where, not the first", [](auto, auto k) { return k > 0; }),
      guarded("where, below the diagonal", below),
      guarded("where, off the diagonal", [](auto i, auto k) { return k != i; }),
      {"if",
       [](auto, auto n, auto term) {
         for (auto k : tp::serial(n)) tp::if_(k % 2 == 1, [&] { term(k, nullptr); });
       },
       odd},
      {"continue",
       [](auto, auto n, auto term) {
         for (auto k : tp::serial(n)) {
           tp::if_(k % 2 == 0, [] { tp::continue_(); });
           term(k, nullptr);
         }
       },
       odd},
      {"tiles",
       [](auto, auto n, auto term) {
         for (auto tile : tp::serial(0, n, 4)) {
           for (auto k : tp::serial(tile, tp::min(tile + 4, n))) term(k, nullptr);
         }
       },
       all},
      {"rotated",
       [](auto i, auto n, auto term) {
         for (auto k : tp::serial(n)) term((i + k) % n, nullptr);
       },
       all},
  };
}

tp::ir::PrimFunc row_sums(const Terms& terms) {
  return tp::kernel("f(A, S)", [&](In<"m", "n"> A, Out<"m"> S) {
    for (auto i : tp::serial(A.extent(0))) {
      terms.trace(i, A.extent(1), [&](const Index& k, const tp::Expr<bool>* where) {
        tp::block("S", [&] {
          const Index vi = tp::axis::spatial(A.extent(0), i);
          const Index vk = tp::axis::reduce(A.extent(1), k);
          if (where != nullptr) tp::where(*where);
          tp::init([&] { S(vi) = 1000U; });
          S(vi) += A(vi, vk);
        });
      });
    }
  });
}

void check_sums(const tp::ir::PrimFunc& function, const Terms& terms, int m, int n) {
  Words expected(m, 1000);
  for (int i = 0; i < m; ++i) {
    for (int k = 0; k < n; ++k) expected[i] += terms.takes(i, k) ? i * n + k + 1 : 0;
  }
  INFO(std::string(terms.name), ", n = ", n, '\n', tp::to_script(function));
  CHECK(outputs(function, {{"m", m}, {"n", n}})[1] == expected);
  CHECK(outputs(function, {{"m", m}, {"n", n}}, &device())[1] == expected);
}

tp::LoopHandle last(const Schedule& s) { return s.get_loops("S").back(); }

}  // namespace

DEVICE_TEST("an init runs once before its terms, if there are none, they descend, or the first is skipped") {
  for (const Terms& terms : all_terms()) {
    for (const int n : {0, 1, 37}) check_sums(row_sums(terms), terms, 5, n);
    check_sums(tp::specialize(row_sums(terms), {{"n", 0}}), terms, 5, 0);
  }
}

TEST_CASE("each step keeps that so, or is refused") {
  const std::map<std::string, std::function<void(Schedule&)>> steps{
      {"split", [](Schedule& s) { s.split(last(s), 4); }},
      {"reorder", [](Schedule& s) { s.reorder({last(s), s.get_loops("S")[0]}); }},
      {"decompose", [](Schedule& s) { s.decompose_reduction("S", s.split(last(s), 4)[1]); }},
      {"rfactor outside", [](Schedule& s) { s.rfactor(s.split(last(s), 4)[0], 0); }},
      {"rfactor inside", [](Schedule& s) { s.rfactor(s.split(last(s), 4)[1], 0); }},
      {"threads", [](Schedule& s) { s.bind(s.split(last(s), 32)[1], "threadIdx.x"); }},
      {"cache", [](Schedule& s) { s.reverse_compute_at(s.cache_write("S", 0, "local"), s.get_loops("S")[0]); }},
      {"move", [](Schedule& s) { s.compute_at("S", s.get_loops(s.cache_write("S", 0, "local"))[0]); }},
      {"grid inside",
       [](Schedule& s) {
         s.reorder({last(s), s.get_loops("S")[0]});
         s.bind(last(s), "blockIdx.x");
       }},
  };
  for (const auto& [name, step] : steps) {
    INFO(name);
    int taken = 0;
    for (const Terms& terms : all_terms()) {
      Schedule s(row_sums(terms));
      try {
        step(s);
      } catch (const tp::ScheduleError& error) {
        CHECK_MESSAGE(std::string(terms.name) != "all", std::string(error.what()));
        continue;
      }
      ++taken;
      for (const int n : {0, 6}) check_sums(s.func(), terms, 5, n);
    }
    CHECK(taken >= 3);
  }
}

DEVICE_TEST("results and terms share a loop only if there is sure to be a term") {
  const Terms all = all_terms().front();
  const auto fuse = [](Schedule& s) { s.fuse(s.get_loops("S")); };
  check_refused(Schedule(row_sums(all)), Refusal::not_a_reduction, fuse);
  Schedule s(tp::specialize(row_sums(all), {{"n", 3}}));
  fuse(s);
  check_sums(s.func(), all, 5, 3);
}

DEVICE_TEST("rows whose lengths are loaded may be empty, and a mask may hide any term") {
  const auto sums = [](bool masked) -> tp::ir::PrimFunc {
    return tp::kernel("f(A, S)", [=](In<6> A, Out<4> S) {
      const auto starts = tp::alloc_const<int>({5}, {0, 0, 2, 2, 6});
      for (auto i : tp::serial(4)) {
        for (auto k : tp::serial(starts(i), starts(i + 1))) {
          tp::block("S", [&] {
            const Index vi = tp::axis::spatial(4, i);
            const Index vk = tp::axis::reduce(6, k);
            if (masked) tp::where(A(k) % 2U == 0U);
            tp::init([&] { S(vi) = 100U; });
            S(vi) += A(vk);
          });
        }
      }
    });
  };
  CHECK(outputs(sums(false), {}, &device())[1] == Words{100, 103, 100, 118});
  CHECK(outputs(sums(true), {}, &device())[1] == Words{100, 102, 100, 110});
  kept(sums(true), [](Schedule& s) { s.split(last(s), 2); });
}

DEVICE_TEST("a sum of everything stays one launch") {
  const tp::ir::PrimFunc total = tp::kernel("f(A, S)", [](In<"n"> A, Out<1> S) {
    stage("S", "R", {A.extent(0)}, [&](const Axes& v) {
      tp::init([&] { S(0) = 7U; });
      S(0) += A(v[0]);
    });
  });
  CHECK(outputs(total, {{"n", 0}}, &device())[1] == Words{7});
  CHECK(outputs(total, {{"n", 4}}, &device())[1] == Words{17});
  CHECK(count_of(lowered(total), "device_entry") == 1);
}

DEVICE_TEST("an init that needs a term refuses a launch that has none") {
  const tp::ir::PrimFunc largest = tp::kernel("f(A, S)", [](In<2, "n"> A, Out<2> S) {
    stage("S", "SR", {2, A.extent(1)}, [&](const Axes& v) {
      tp::init([&] { S(v[0]) = A(v[0], v[1]); });
      S(v[0]) = tp::max(S(v[0]), A(v[0], v[1]));
    });
  });
  CHECK(outputs(largest, {{"n", 3}}, &device())[1] == Words{3, 6});
  check_throws<tp::LaunchError>({"no terms", "'S'"}, [&] { outputs(largest, {{"n", 0}}, &device()); });
}

TEST_CASE("a second block that would restart the first one's sum is refused") {
  const tp::ir::PrimFunc halves = tp::kernel("f(A, S)", [](In<8> A, Out<1> S) {
    for (const int start : {0, 4}) {
      for (auto k : tp::serial(4)) {
        tp::block("S", [&] {
          const Index vk = tp::axis::reduce(8, start + k);
          tp::init([&] { S(0) = 0U; });
          S(0) += A(vk);
        });
      }
    }
  });
  check_throws<tp::BuildError>({"inits_test.cpp", "drop that init"}, [&] { outputs(halves); });
}

DEVICE_TEST("an init finds its terms through outer blocks, views, names and the author's own threads") {
  using Matrix = tp::BufferOf<const Word, 2>;
  const auto check = [](const std::function<void(const Matrix&, const Sums&)>& body, tp::Span at = tp::Span::here()) {
    INFO("line ", at.line);
    const tp::ir::PrimFunc function = tp::kernel("f(A, S)", [&](In<"m", "n"> A, Out<"m"> S) { body(A, S); });
    (void)lowered(function);
    for (const int n : {0, 7}) check_sums(function, all_terms().front(), 3, n);
  };
  const auto add = [](const Matrix& A, const Sums& S, const Index& i, const Index& k) {
    tp::block("S", [&] {
      const Index row = tp::let(tp::axis::spatial(A.extent(0), i));
      const Index vk = tp::axis::reduce(A.extent(1), tp::let(k));
      tp::where(tp::let(k < A.extent(1)));
      tp::init([&] { S(row) = 1000U; });
      S(row) += A(row, vk);
    });
  };
  check([&](auto A, auto S) {
    stage("outer", "SR", {A.extent(0), tp::ceildiv(A.extent(1), 4)}, [&](const Axes& v) {
      for (auto k : tp::serial(4)) add(A, S, v[0], v[1] * 4 + k);
    });
  });
  check([&](auto A, auto S) {
    const Index i = tp::thread_id(A.extent(0));
    for (auto k : tp::serial(A.extent(1) - 1, -1, -1)) add(A, S, i, k);
  });
  check([&](auto A, auto S) {
    for (auto i : tp::thread_binding(A.extent(0), "blockIdx.x")) {
      for (auto k : tp::thread_binding(A.extent(1), "threadIdx.x")) add(A, S, i, A.extent(1) - 1 - k);
    }
  });
  check([&](auto A, auto S) {
    for (auto k : tp::serial(A.extent(1))) {
      for (auto i : tp::thread_binding(A.extent(0), "threadIdx.x")) add(A, S, i, k);
    }
  });
  check([&](auto A, auto S) {
    stage("S", "SR", {A.extent(0), A.extent(1)}, [&](const Axes& v) {
      const auto own = tp::match_buffer(S(tp::slice(v[0], v[0] + 1)), {1});
      const auto term = tp::match_buffer(A(v[0], tp::slice(v[1], v[1] + 1)), {1});
      tp::init([&] { own(0) = 1000U; });
      own(0) += term(0);
    });
  });
  check([&](auto A, auto S) {
    for (auto i : tp::serial(A.extent(0))) {
      auto sum = tp::local(0U);
      stage("sum", "R", {A.extent(1)}, [&](const Axes& v) {
        tp::init([&] { sum = 1000U; });
        sum += A(i, v[0]);
      });
      S(i) = sum;
    }
  });
}

DEVICE_TEST("either of two loops of terms may be empty, fused or factored") {
  const tp::ir::PrimFunc function = tp::kernel("f(A, S)", [](In<2, "m", "n"> A, Out<2> S) {
    stage("S", "SRR", {2, A.extent(1), A.extent(2)}, [&](const Axes& v) {
      tp::init([&] { S(v[0]) = 1000U; });
      S(v[0]) += A(v[0], v[1], v[2]);
    });
  });
  const std::vector<Sizes> sizes{{{"m", 0}, {"n", 3}}, {{"m", 3}, {"n", 0}}, {{"m", 2}, {"n", 3}}};
  CHECK(outputs(function, sizes[0], &device())[1] == Words{1000, 1000});
  CHECK(outputs(function, sizes[1], &device())[1] == Words{1000, 1000});
  kept(function, [](Schedule& s) { s.split(s.fuse({s.get_loops("S")[1], last(s)}), 4); }, sizes);
  for (const int loop : {1, 2}) kept(function, [&](Schedule& s) { s.rfactor(s.get_loops("S")[loop], 0); }, sizes);
  CHECK(contains(lowered(function), "shuffle"));
}
