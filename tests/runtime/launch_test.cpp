// Tensors, and the checks that a launch makes before anything runs.
#include <array>
#include <cmath>
#include <cstdint>
#include <list>
#include <random>
#include <set>
#include <string>

#include "devices.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/runtime/bind.hpp"

namespace {

using Ints = std::vector<int>;
using Matrix = tp::Tensor<int>;
using Parts = std::initializer_list<std::string_view>;
using tp::lanes;

Matrix counted(const tp::detail::Sizes& shape) {
  Matrix tensor(test::device(), shape);
  tensor.copy_from(test::counting<int>(tensor.size()));
  return tensor;
}

/// Checks that `launch` is refused, and leaves `memory` as `counted` made it.
void check_refused(Parts parts, const Matrix& memory, const std::function<void()>& launch,
                   tp::Span at = tp::Span::here()) {
  test::check_throws<tp::LaunchError>(parts, launch, at);
  CHECK_MESSAGE(memory.to_vector() == test::counting<int>(memory.size()), "line ", at.line);
}

constexpr auto add = tp::kernel(
    "add(k, x, y)", [](const tp::Expr<int>& k, const tp::Buffer<const int, "n">& x, const tp::Buffer<int, "n">& y) {
      const auto i = tp::cta_id(x.extent(0));
      y(i) = x(i) + k;
    });

constexpr auto copy_rows =
    tp::kernel("copy_rows(x, y)", [](const tp::Strided<const int, "m", "n">& x, const tp::Strided<int, "m", "n">& y) {
      const auto [j, i] = tp::cta_id(x.extent(1), x.extent(0));
      y(i, j) = x(i, j);
    });

constexpr auto fill_wide = tp::kernel("fill_wide(y)", [](const tp::Strided<int, "m", "n">& y) {
  const auto [j, i] = tp::cta_id(y.extent(1) / 4, y.extent(0));
  y(i, lanes<4>(j * 4)) = -1;
});

}  // namespace

DEVICE_TEST("a tensor starts as zeros, and its views share its memory") {
  const Matrix all(test::device(), {2, 3});
  CHECK(all.to_vector() == Ints(6));
  all.view({2}, {3}, 1).copy_from(std::list{7, 8});
  CHECK(all.view({3, 2}, {1, 3}).to_vector() == Ints{0, 0, 7, 8, 0, 0});
  CHECK(Matrix(test::device(), {}, {5}).view({3}, {0}).to_vector() == Ints{5, 5, 5});
  CHECK(tp::Tensor<bool>(test::device(), {2}, std::vector{true, false}).to_vector() == std::vector{true, false});
}

DEVICE_TEST("a layout that cannot be is refused") {
  const Matrix all = counted({2, 3});
  check_refused({"negative"}, all, [] { Matrix(test::device(), {2, -1}); });
  check_refused({"too large"}, all, [] { Matrix(test::device(), {INT64_MAX, 4}); });
  check_refused({"allocat"}, all, [] { Matrix(test::device(), {std::int64_t{1} << 50}); });
  check_refused({"6 elements", "2"}, all, [&] { all.copy_from({1, 2}); });
  check_refused({"launch_test.cpp:", "offset 1", "has 6"}, all, [&] { (void)all.view({6}, {}, 1); });
  check_refused({"offset -1"}, all, [&] { (void)all.view({1}, {}, -1); });
  check_refused({"strides (-1)"}, all, [&] { (void)all.view({2}, {-1}, 1); });
  check_refused({"one for each dimension"}, all, [&] { (void)all.view({2, 3}, {1}); });
}

DEVICE_TEST("an argument of the wrong kind, type, shape or device is refused by name") {
  const auto run = tp::compile(add, test::device());
  const Matrix x = counted({8});
  const Matrix y = counted({8});
  check_refused({"add", "3 arguments (k, x, y)", "2"}, y, [&] { run(x, y); });
  check_refused({"'k'", "a tensor"}, y, [&] { run(x, x, y); });
  check_refused({"'x'", "the number 2"}, y, [&] { run(1, 2, y); });
  check_refused({"'x'", "int32", "float32"}, y, [&] { run(1, tp::Tensor<float>(test::device(), {8}), y); });
  check_refused({"'x'", "(2, 4)"}, y, [&] { run(1, x.view({2, 4}), y); });
  check_refused({"'y'", "n = 7", "(8)"}, y, [&] { run(1, x.view({7}), y); });
  check_refused({"'y'", "compact", "(2)"}, y, [&] { run(1, x.view({4}), y.view({4}, {2})); });
  check_refused({"'y'", "const"}, y, [&] { run(1, x, tp::Tensor<const int>(y)); });
  if (!test::device().is_simulator()) {
    check_refused({"'x'", "simulator", "cuda:0"}, y, [&] { run(1, Matrix(tp::Device::simulator(), {8}), y); });
    check_refused({"'x'", "simulator", "cuda:0"}, y, [&] { tp::simulate(add, 1, x, y); });
  }
  run(1, tp::Tensor<const int>(x), y);
  CHECK(y.to_vector() == test::counting<int>(8, 1));
}

DEVICE_TEST("a scalar of any type arrives if it fits, and is refused if it does not") {
  const auto scalars = tp::kernel(
      "scalars(flag, byte, half, size, real, out)",
      [](const tp::Expr<bool>& flag, const tp::Expr<std::int8_t>& byte, const tp::Expr<tp::f16>& half,
         const tp::Expr<std::uint64_t>& size, const tp::Expr<float>& real, const tp::Buffer<double, 5>& out) {
        int i = 0;
        [&](const auto&... value) { ((out(i++) = tp::cast<double>(value)), ...); }(flag, byte, half, size, real);
      });
  const auto run = tp::compile(scalars, test::device());
  const tp::Tensor<double> out(test::device(), {5});
  run(true, -128, 1.5, UINT64_MAX, 0.1, out);
  test::check_throws<tp::LaunchError>({"'flag'", "2"}, [&] { run(2, 0, 0, 0, 0, out); });
  test::check_throws<tp::LaunchError>({"'byte'", "128", "int8"}, [&] { run(0, 128, 0, 0, 0, out); });
  test::check_throws<tp::LaunchError>({"'byte'", "0.5"}, [&] { run(0, 0.5, 0, 0, 0, out); });
  test::check_throws<tp::LaunchError>({"'half'", "65536"}, [&] { run(0, 0, 65536, 0, 0, out); });
  test::check_throws<tp::LaunchError>({"'size'", "-1"}, [&] { run(0, 0, 0, -1, 0, out); });
  test::check_throws<tp::LaunchError>({"'size'", "nan"}, [&] { run(0, 0, 0, NAN, 0, out); });
  test::check_throws<tp::LaunchError>({"'real'", "1e+300"}, [&] { run(0, 0, 0, 0, 1e300, out); });
  CHECK(out.to_vector() == std::vector<double>{1, -128, 1.5, 0x1p64, 0.1f});
}

DEVICE_TEST("outer strides are honoured, and the last one must be one") {
  const auto run = tp::compile(copy_rows, test::device());
  const Matrix x = counted({16});
  const Matrix y = counted({6});
  check_refused({"'x'", "stride 1", "dimension 1"}, y, [&] { run(x.view({2, 3}, {1, 2}), y.view({2, 3})); });
  check_refused({"'y'", "elements overlap"}, y, [&] { run(x.view({2, 3}), y.view({2, 3}, {2, 1})); });
  run(x.view({2, 3}, {7, 1}, 2), y.view({2, 3}));
  CHECK(y.to_vector() == Ints{2, 3, 4, 9, 10, 11});
  run(x.view({3, 2}, {0, 1}, 5), y.view({3, 2}));
  CHECK(y.to_vector() == Ints{5, 6, 5, 6, 5, 6});
  run(x.view({6, 1}, {2, 99}), y.view({6, 1}));
  CHECK(y.to_vector() == Ints{0, 2, 4, 6, 8, 10});

  const auto pick = tp::kernel("pick", [](const tp::BufferOf<int, 3>& z) { z(0, 0, 0) = z(1, 2, 3); });
  const Matrix z = counted({64});
  tp::compile(pick, test::device())(z.view({2, 4, 8}, {8, 16, 1}));
  CHECK(z.to_vector()[0] == 43);
}

DEVICE_TEST("an empty grid runs nothing, whatever the strides") {
  const Matrix memory = counted({4});
  tp::compile(copy_rows, test::device())(memory.view({128, 0}, {1, 1}), memory.view({128, 0}, {1, 1}));
  tp::compile(fill_wide, test::device())(memory.view({0, 4}, {3, 1}, 1));
  tp::compile(add, test::device())(1, Matrix(test::device(), {0}), Matrix(test::device(), {0}));
  CHECK(memory.to_vector() == test::counting<int>(4));
}

DEVICE_TEST("memory must be as aligned as the kernel's widest access, and no more") {
  const auto run = tp::compile(fill_wide, test::device());
  const Matrix y = counted({12});
  check_refused({"'y'", "16 bytes", "4 bytes past"}, y, [&] { run(y.view({1, 4}, {}, 1)); });
  check_refused({"'y'", "rows", "24 bytes"}, y, [&] { run(y.view({2, 4}, {6, 1})); });
  run(y.view({1, 4}, {5, 1}, 4));
  tp::compile(add, test::device())(20, y.view({1}, {}, 1), y.view({1}, {}, 3));
  CHECK(y.to_vector() == Ints{0, 1, 2, 21, -1, -1, -1, -1, 8, 9, 10, 11});
}

DEVICE_TEST("a written buffer may overlap no other, but columns of one matrix are apart") {
  const auto run = tp::compile(copy_rows, test::device());
  const Matrix all = counted({2, 4});
  const auto columns = [&](int first) { return all.view({2, 2}, {4, 1}, first); };
  check_refused({"'y'", "'x'", "may_alias"}, all, [&] { run(all, all); });
  check_refused({"'y'", "overlaps"}, all, [&] { run(columns(0), columns(1)); });
  check_refused({"'y'", "overlaps"}, all, [&] { run(columns(2), all.view({2, 2}, {}, 3)); });
  run(columns(2), columns(0));
  CHECK(all.to_vector() == Ints{2, 3, 2, 3, 6, 7, 6, 7});
}

DEVICE_TEST("with may_alias, a store through one parameter is seen through the other") {
  const auto chain = tp::kernel("chain(x, y, z)", [](const tp::Buffer<const int, 3>& x, const tp::Buffer<int, 3>& y,
                                                     const tp::Buffer<const int, 1>& z) {
    tp::may_alias(x, y);
    for (int i = 0; i < 3; ++i) y(i) = x(i) + z(0);
  });
  const auto run = tp::compile(chain, test::device());
  const Matrix all = counted({6});
  check_refused({"'y'", "'z'"}, all, [&] { run(all.view({3}), all.view({3}, {}, 1), all.view({1}, {}, 3)); });
  run(all.view({3}), all.view({3}, {}, 1), all.view({1}, {}, 5));
  CHECK(all.to_vector() == Ints{0, 5, 10, 15, 4, 5});
}

DEVICE_TEST("an extent that does not fit an int, a failed assertion and a size past the limits are refused") {
  const auto sized =
      tp::kernel("sized(a, b, x, y)", [](const tp::Expr<int>& a, const tp::Expr<int>& b,
                                         const tp::Strided<const int, "m", 1>& x, const tp::Buffer<int, 1>& y) {
        tp::assert_(x.extent(0) % 8 == 0, "whole groups only");
        tp::cta_id(1, 600 / b * a);
        tp::thread_id(b, 2);
        tp::atomic_store(y(0), 7);
      });
  const auto run = tp::compile(sized, test::device());
  const Matrix y = counted({1});
  const auto rows = [one = counted({1})](std::int64_t count) { return one.view({count, 1}, {0, 1}); };
  check_refused({"'x'", "'m'", "2147483648", "extent64"}, y, [&] { run(1, 1, rows(std::int64_t{1} << 31), y); });
  check_refused({"launch_test.cpp:", "m = 12", "whole groups only"}, y, [&] { run(1, 1, rows(12), y); });
  check_refused({"blockIdx.y", "66000", "65535"}, y, [&] { run(110, 1, rows(8), y); });
  check_refused({"blockIdx.y", "-600"}, y, [&] { run(-1, 1, rows(8), y); });
  check_refused({"1026 threads", "1024"}, y, [&] { run(1, 513, rows(8), y); });
  check_refused({"division by zero"}, y, [&] { run(1, 0, rows(8), y); });
  check_refused({"overflow"}, y, [&] { run(INT32_MAX, 1, rows(8), y); });
  run(1, 512, rows(8), y);
  CHECK(y.to_vector() == Ints{7});
}

DEVICE_TEST("what one call was given, accepted or not, says nothing about the next") {
  const auto groups = tp::kernel("groups(k, y)", [](const tp::Expr<int>& k, const tp::Buffer<int, "n">& y) {
    tp::assert_(y.extent(0) % k == 0, "whole groups only");
    y(tp::cta_id(y.extent(0) / k) * k + tp::thread_id(k)) += k;
  });
  const auto run = tp::compile(groups, test::device());
  const Matrix y(test::device(), {6});
  run(2, y.view({4}));
  for (int again = 0; again < 2; ++again) {
    test::check_throws<tp::LaunchError>({"k = 3"}, [&] { run(3, y.view({4})); });
  }
  test::check_throws<tp::LaunchError>({"const"}, [&] { run(1, tp::Tensor<const int>(y)); });
  run(1, y.view({4}));
  run(1, y.view({4}, {}, 2));
  run(1, y.view({0}));
  run(1, y);
  CHECK(y.to_vector() == Ints{4, 4, 5, 5, 2, 2});
}

TEST_CASE("a call that changes one thing gets the verdict and the sizes that a first call would") {
  namespace detail = tp::detail;
  const tp::ir::Source kernel = tp::kernel(
      "pairs(spare, x, y)",
      [](const tp::Expr<int>& spare, const tp::Strided<const int, "m", "n">& x, const tp::Buffer<int, "m", "n">& y) {
        const auto i = tp::cta_id(x.extent(0));
        const auto j = tp::thread_id(x.extent(1) / 2) * 2;
        const auto row = tp::alloc_shared<int>({spare + 4}, "row");
        row(lanes<2>(j)) = x(i, lanes<2>(j));
        y(i, lanes<2>(j)) = row(lanes<2>(j));
      });
  const tp::Device device = tp::Device::simulator();
  const detail::Program program = detail::lower(kernel(device.target()), device.target(), detail::Pipeline::optimized);
  const detail::checks::List list = detail::checks::list_of(program);
  const detail::LoadFacts facts;
  const Matrix memory(device, {64});
  const tp::Tensor<float> floats(device, {2, 4});
  const tp::Tensor<const int> constant(memory.view({2, 4}, {}, 32));
  const std::array views{memory.view({2, 4}),
                         memory.view({2, 4}, {}, 32),
                         memory.view({2, 4}, {}, 17),
                         memory.view({2, 4}, {6, 1}, 48),
                         memory.view({2, 4}, {5, 1}, 48),
                         memory.view({2, 4}, {8, 2}, 48),
                         memory.view({3, 4}, {}, 16),
                         memory.view({0, 4}),
                         memory.view({8}, {}, 32)};
  std::vector<detail::LaunchArgument> tensors(views.begin(), views.end());
  tensors.insert(tensors.end(), {floats, constant});
  const std::array<detail::LaunchArgument, 5> scalars{0, 9, -5, 1 << 20, 0.5};

  std::array<detail::LaunchArgument, 3> accepted{scalars[0], tensors[0], tensors[1]};
  detail::Binder used(program, list, device, facts);
  std::mt19937 random(1);
  std::set<std::string> verdicts;
  for (int round = 0; round < 1000; ++round) {
    auto arguments = accepted;
    const std::size_t i = random() % 3;
    arguments[i] = i == 0 ? scalars[random() % scalars.size()] : tensors[random() % tensors.size()];
    const auto verdict = [&](detail::Binder& binder) -> std::string {
      try {
        const detail::LaunchSize& size = binder.bind(arguments).sizes[0];
        accepted = arguments;
        return detail::concat("runs ", detail::join(size.extents), " with ", size.shared_bytes);
      } catch (const tp::LaunchError& error) {
        return error.cause();
      }
    };
    // Half of the calls follow one that passed.
    if (round % 2 == 0) used.bind(accepted);
    detail::Binder fresh(program, list, device, facts);
    const std::string expected = verdict(fresh);
    REQUIRE(verdict(used) == expected);
    verdicts.insert(expected);
  }
  test::check_has(detail::join(verdicts), {"with 16", "with 64", "does not fit", "'row' has the extent", "a CTA needs",
                                           "must hold", "const memory", "2 dimensions", "the shape (m = ",
                                           "the stride 1", "compact", "must be aligned", "rows aligned", "overlaps"});
}

DEVICE_TEST("borrowed memory is used in place, and must be the device's") {
  const Matrix all = counted({6});
  tp::compile(copy_rows, test::device())(tp::borrow<const int>(test::device(), all.data(), {2, 1}, {3, 1}),
                                         tp::borrow(test::device(), all.data() + 4, {2, 1}));
  CHECK(all.to_vector() == Ints{0, 1, 2, 3, 0, 3});
  const tp::Tensor<tp::f16> half(test::device(), {1}, {tp::f16(1.5)});
  CHECK(tp::borrow(test::device(), reinterpret_cast<__half*>(half.data()), {1}).to_vector()[0] == tp::f16(1.5));
  test::check_throws<tp::LaunchError>({"not memory of"}, [] { tp::borrow<int>(test::device(), nullptr, {1}); });
  int on_host = 0;
  if (test::device().is_simulator()) return test::skip("it needs a GPU");
  test::check_throws<tp::LaunchError>({"not memory of cuda:0"}, [&] { tp::borrow(test::device(), &on_host, {1}); });
  test::check_throws<tp::LaunchError>({"(2)", "ends before"},
                                      [&] { tp::borrow(test::device(), all.data(), {2}, {std::int64_t{1} << 50}); });
}

TEST_CASE("a host range counts as aligned, and what lies inside one keeps its offset") {
  alignas(16) std::array<int, 10> memory{};
  const std::span odd = std::span(memory).subspan(1);
  tp::simulate(fill_wide, tp::view(odd, {1, 4}));
  CHECK(memory == std::array{0, -1, -1, -1, -1, 0, 0, 0, 0, 0});
  test::check_throws<tp::LaunchError>({"4 bytes past"},
                                      [&] { tp::simulate(fill_wide, tp::view(odd, {9}).view({1, 4}, {}, 1)); });
  test::check_throws<tp::LaunchError>({"overlaps"}, [&] { tp::simulate(add, 1, odd, std::span(memory).first(9)); });
  test::check_throws<tp::LaunchError>({"const"}, [&] { tp::simulate(add, 1, Ints(10), std::as_const(memory)); });
  test::check_throws<tp::LaunchError>({"has 10"}, [&] { tp::view(memory, {3, 4}); });

  const auto wide =
      tp::kernel("wide(x, y)", [](const tp::Buffer<const int, "m">& x, const tp::Buffer<const int, "n">& y) {
        tp::assert_(x(0) != y(lanes<4>(0))[0]);
      });
  test::check_throws<tp::LaunchError>({"'y'", "4 bytes past"}, [&] { tp::simulate(wide, memory, odd); });
}
