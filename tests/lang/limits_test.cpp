// The limits of a kernel: what is just below one works, and what runs away is refused, in little time and memory.
#include <algorithm>
#include <functional>
#include <future>
#include <vector>

#include "devices.hpp"
#include "process.hpp"

namespace {

using Out = tp::Buffer<int, 1>;

/// A process that passes these dies. A sanitizer reserves terabytes of addresses, so there only the time is capped.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TIRPP_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TIRPP_SANITIZED
#endif
#endif
#ifdef TIRPP_SANITIZED
constexpr const char* caps = "ulimit -t 300";
#else
constexpr const char* caps = "ulimit -t 60 && ulimit -v 1200000 || exit";
#endif

void check_refused(const char* why, const std::function<void(const Out&)>& body, tp::Span at = tp::Span::here()) {
  const auto kernel = tp::kernel("runaway(out)", [&](const Out& out) { body(out); });
  test::check_throws<tp::BuildError>({"limits_test.cpp:", why}, [&] { (void)kernel.ir(); }, at);
}

tp::Expr<int> forever(const tp::Expr<int>& x, int depth) { return depth < 0 ? x : forever(x + 1, depth + 1) * 2; }
tp::Expr<int> only_copies(tp::Expr<int> x, int depth) { return depth < 0 ? x : only_copies(x, depth + 1) + x; }

void nest(const Out& out, int levels) {
  if (levels == 0) return out(0) += 1;
  tp::if_(out(0) < levels, [&] { nest(out, levels - 1); });
}

constexpr int billion = 1'000'000'000;

}  // namespace

TEST_CASE("a C++ loop of a billion rounds is refused whatever it piles up") {
  if (!test::is_alone("a C++ loop of a billion rounds", caps)) return;
  const char* too_large = "more than 2000000 values and statements";
  check_refused(too_large, [](const Out& out) {
    for (int i = 0; i < billion; ++i) out(0) += i;
  });
  check_refused(too_large, [](const Out& out) {
    tp::Expr<int> sum = out(0);
    for (int i = 0; i < billion; ++i) sum = sum * sum;
  });
  check_refused("more than 100000000 steps", [](const Out& out) {
    const tp::Expr<int> first = out(0);
    for (int i = 0; i < billion; ++i) (void)tp::Expr<int>(first);
  });
}

TEST_CASE("a runaway recursion is refused before the stack ends") {
  if (!test::is_alone("a runaway recursion", caps)) return;
  const auto recursions = [] {
    check_refused("must end on a host value", [](const Out& out) { out(0) = forever(out(0), 0); });
    check_refused("used up this thread's stack", [](const Out& out) { out(0) = only_copies(out(0), 0); });
    check_refused("nest at most 300 deep", [](const Out& out) { nest(out, -1); });
    check_refused("used up this thread's stack", [](const Out& out) {
      CHECK_THROWS_AS(only_copies(out(0), 0), tp::BuildError);  // Catching it does not save the kernel.
    });
    std::vector<int> result{0};
    tp::simulate(tp::kernel("deep(out)", [](const Out& out) { nest(out, 300); }), result);
    CHECK(result[0] == 1);
  };
  recursions();
  std::async(std::launch::async, recursions).get();
}

TEST_CASE("unrolling is refused past its limit, before NVRTC would try it") {
  if (!test::is_alone("unrolling is refused", caps)) return;
  const auto nested = [](int outer, int inner) {
    return tp::kernel("nested(out)", [=](const Out& out) {
      for (auto i : tp::unroll(0, 2 * outer, 2)) {
        for (auto k : tp::serial(1000)) {
          for (auto j : tp::unroll(inner)) out(0) ^= i + j + k;
        }
      }
      for (auto i : tp::unroll(4)) out(0) ^= i;
    });
  };
  CHECK(test::contains(tp::emit_cuda(nested(128, 128)), "#pragma unroll"));
  test::check_throws<tp::CompileError>({"limits_test.cpp:", "loop of 129 rounds", "128 copies of it", "at most 16384"},
                                       [&] { tp::emit_cuda(nested(128, 129)); });
  test::check_throws<tp::CompileError>({"1000000000 rounds"}, [&] { tp::build(nested(billion, billion)); });
  const auto fill = tp::kernel("fill(x)", [](const tp::Buffer<int, "n">& x) {
    for (auto i : tp::vectorized(x.extent(0))) x(i) = 0;
  });
  test::check_throws<tp::CompileError>({"at most 16384"}, [&] { tp::build(tp::specialize(fill, {{"n", billion}})); });
}

TEST_CASE("a buffer has up to 32 dimensions, and a vector up to 64 lanes") {
  const auto of_rank = [](std::size_t rank) {
    return tp::kernel("", [=] {
      const std::vector<tp::Expr<tp::Any>> ones(rank, tp::Expr<int>(1));
      const std::vector<tp::Expr<tp::Any>> zeros(rank, tp::Expr<int>(0));
      tp::arg_buffer(tp::dtype_of<int>, ones, "x").at(zeros) = 7;
    });
  };
  std::vector<int> result{0};
  tp::simulate(of_rank(32), tp::view(result, std::vector(32, 1)));
  CHECK(result[0] == 7);
  test::check_throws<tp::BuildError>({"limits_test.cpp:", "'x' has 33 dimensions", "at most 32"},
                                     [&] { (void)of_rank(33).ir(); });
  tp::simulate(tp::kernel("", [](const Out& out) { out(0) = tp::ramp<64>(out(0), 1)[63]; }), result);
  CHECK(result[0] == 70);
  check_refused("from 2 to 64 lanes, not 65", [](const Out& out) { (void)tp::broadcast(out(0), 65); });
}
