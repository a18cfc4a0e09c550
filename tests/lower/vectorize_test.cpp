// Vectorized loops: wide accesses where they are proved right, and the serial result everywhere.
#include <functional>
#include <string>
#include <vector>

#include "devices.hpp"

namespace {

using Floats = std::vector<float>;
using In = tp::BufferOf<const float, 1>;
using Out = tp::BufferOf<float, 1>;

struct Widths {
  bool loads;
  bool stores;
  friend bool operator==(Widths, Widths) = default;
};

/// Runs `body(A, B, i)` for `i` from `start` to the end of `B`, of every length up to 11, as a serial loop and as a
/// vectorized one, which must agree. Tells which accesses of the latter are wide.
Widths vectorize(int start, const std::function<void(const In&, const Out&, const tp::Expr<int>&)>& body,
                 tp::Span at = tp::Span::here()) {
  const auto kernel = [&](auto loop) {
    return tp::kernel("k(A, B)", [=](const In& A, const Out& B) {
      for (auto i : loop(start, B.extent(0))) body(A, B, i);
    });
  };
  const tp::Executable run = tp::compile(kernel(tp::vectorized), test::device());
  for (int n = 0; n <= 11; ++n) {
    const Floats a = test::counting<float>(2 * n + 2, -3);
    Floats expected = test::counting<float>(n, 100);
    const tp::Tensor<float> b(test::device(), {n}, expected);
    tp::simulate(kernel(tp::serial), a, expected);
    run(tp::Tensor<float>(test::device(), {a.size()}, a), b);
    CHECK_MESSAGE(b.to_vector() == expected, "line ", at.line, ", length ", n);
  }
  const std::string source = tp::emit_cuda(kernel(tp::vectorized));
  return {test::contains(source, "*(const Vec<float, 4>*)&A["), test::contains(source, "*(Vec<float, 4>*)&B[")};
}

}  // namespace

DEVICE_TEST("a vectorized loop moves 16 bytes at a time, with a right tail") {
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(i) += A(i) * tp::cast<float>(i) + A(0); }) == Widths{true, true});
  CHECK(vectorize(4, [](auto A, auto B, auto i) {
          tp::block("b", [&] {
            const auto vi = tp::axis::spatial(B.extent(0), i);
            const auto x = tp::let(A(vi - 4));
            B(vi) = tp::select(x > 0, x, x + 1);
          });
        }) == Widths{true, true});
}

DEVICE_TEST("an access that is not proved aligned and contiguous stays scalar") {
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(i) = A(i + 1); }) == Widths{false, true});
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(i) = A(i * 2) + A(i / 2); }) == Widths{false, true});
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(B.extent(0) - 1 - i) = A(i); }) == Widths{true, false});
  CHECK(vectorize(1, [](auto A, auto B, auto i) { B(i) = A(i); }) == Widths{false, false});

  std::vector<tp::f16> a = test::counting<tp::f16>(17);
  std::vector<tp::f16> c(16);
  const auto copy = tp::kernel("copy", [](const tp::Buffer<const tp::f16, 17>& A, const tp::Buffer<tp::f16, 16>& C) {
    for (auto i : tp::vectorized(16)) C(i) = A(i + 1);
  });
  test::run(copy, {a, c});
  CHECK(c == test::counting<tp::f16>(16, 1));
  CHECK(test::contains(tp::build(copy).ptx(), "st.global.v4"));
}

DEVICE_TEST("a guard keeps every lane from what it guards") {
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(i) = tp::if_then_else(i < 4, 0, A(i - 4)); }) ==
        Widths{true, true});
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(i) = tp::cast<float>(i > 0 && A(i - 1) > 0); }) ==
        Widths{false, true});
  CHECK(vectorize(0, [](auto A, auto B, auto i) {
          const auto x = tp::let(A(i));
          tp::if_(i >= 2 && i != 5, [&] { B(i) = tp::let(x * 2) + A(i - 2); }).else_([&] { B(i) = x; });
        }) == Widths{true, true});
}

DEVICE_TEST("a long index that is used twice does not hide that its elements are neighbours") {
  const auto far = [](auto B, auto i) {
    tp::Expr<int> zero = B.extent(0) / 16;
    for (int step = 3; step < 8; ++step) zero = zero * step / 16;
    return zero * 4 + i;
  };
  CHECK(vectorize(0, [&](auto A, auto B, auto i) {
          const auto j = far(B, i);
          B(i) = tp::if_then_else(j < 9, A(j), 0);
        }) == Widths{true, true});
  CHECK(vectorize(0, [&](auto A, auto B, auto i) {
          const auto j = far(B, i);
          tp::if_(j < 9, [&] { B(j) = A(j); });
        }) == Widths{true, true});
}

TEST_CASE("a vector whose lanes are used one by one is still loaded whole") {
  const auto total = tp::kernel("total", [](const tp::Buffer<const tp::f16, 16>& A, const tp::Buffer<float, 1>& B) {
    const auto halves = A(tp::lanes<8>(0));
    const auto floats = tp::cast<float>(A(tp::lanes<8>(8)));
    tp::Expr<float> sum = 0;
    for (int lane = 0; lane < 8; ++lane) sum += halves[lane] * floats[lane];
    B(0) = sum;
  });
  const std::string ptx(tp::build(total).ptx());
  CHECK(test::contains(ptx, "ld.global.nc.v4"));
  CHECK(!test::contains(ptx, "ld.global.nc.u16"));
}

DEVICE_TEST("a loop whose length is loaded gets its vectors, with or without a name for that") {
  const auto copy =
      tp::kernel("copy(count, A, B)", [](const tp::Buffer<const int, 1>& count, const In& A, const Out& B) {
        for (auto i : tp::vectorized(count(0))) B(i) = A(i);
      });
  std::vector count{5};
  Floats a = test::counting<float>(7, 1);
  Floats b(7);
  test::run(copy, {count, a, b});
  CHECK(b == Floats{1, 2, 3, 4, 5, 0, 0});
  CHECK(test::contains(tp::emit_cuda(copy), "*(Vec<float, 4>*)&B["));
}

DEVICE_TEST("iterations that depend on each other run in order") {
  CHECK(vectorize(4, [](auto A, auto B, auto i) { B(i) = B(i - 1) + A(i); }) == Widths{false, false});
  CHECK(vectorize(0, [](auto A, auto B, auto i) { B(0) = B(0) * 2 + A(i); }) == Widths{false, false});
  CHECK(vectorize(0, [](auto A, auto B, auto i) {
          tp::may_alias(A, B);
          B(i) = A(i + 1);
        }) == Widths{false, false});
  CHECK(vectorize(0, [](auto A, auto B, auto i) {
          tp::if_(A(i) > 2, [] { tp::break_(); });
          B(i) = A(i);
        }) == Widths{false, false});
}

DEVICE_TEST("rows are vectorized only if their length is known to keep them aligned, and a launch checks their start") {
  const auto twice = [](bool promised) {
    return tp::kernel("twice(x)", [=](const tp::Buffer<float, "m", "n">& x) {
      if (promised) tp::assert_(x.extent(1) % 4 == 0);
      const auto row = tp::cta_id(x.extent(0));
      for (auto j : tp::vectorized(x.extent(1))) x(row, j) *= 2;
    });
  };
  CHECK_FALSE(test::contains(tp::emit_cuda(twice(false)), "Vec<"));
  CHECK(test::contains(tp::build(twice(true)).ptx(), "ld.global.v4"));
  const tp::Tensor<float> x(test::device(), {9}, test::counting<float>(9));
  const tp::Executable run = tp::compile(twice(true), test::device());
  test::check_throws<tp::LaunchError>({"'x' must be aligned to 16"}, [&] { run(x.view({2, 4}, {}, 1)); });
  run(x.view({2, 4}));
  CHECK(x.to_vector() == Floats{0, 2, 4, 6, 8, 10, 12, 14, 8});
}
