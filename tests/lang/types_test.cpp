// How types combine, and the values that come out.
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>

#include "lang/one_buffer.hpp"

using test::check_refused;
using test::expect;
using test::Ints;

namespace {

using std::int16_t, std::int64_t, std::int8_t, std::uint16_t, std::uint64_t, std::uint8_t;
using tp::bf16, tp::Expr, tp::f16, tp::Vec;

enum : uint8_t { tile = 4 };

template <class A, class B>
concept Addable = requires(A a, B b) { a + b; };
template <class A, class B, class Result>
concept Sum = std::same_as<decltype(std::declval<A>() + std::declval<B>()), Expr<Result>> &&
              std::same_as<decltype(std::declval<B>() + std::declval<A>()), Expr<Result>>;
template <class T, class X>
concept Storable = requires(tp::Buffer<T, 4> buffer, X x) { buffer(0) = x; };
template <class T, class X>
concept Accumulable = requires(tp::Buffer<T, 4> buffer, X x) { buffer(0) += x; };

template <class A, class... B>
constexpr bool as_in_cpp = (Sum<Expr<A>, Expr<B>, std::invoke_result_t<std::plus<>, A, B>> && ...);

static_assert(as_in_cpp<bool, bool, int8_t, uint8_t, int, unsigned, int64_t, float>);
static_assert(as_in_cpp<uint8_t, uint8_t, int8_t, uint16_t, int, unsigned, uint64_t, double>);
static_assert(as_in_cpp<int, int16_t, int, int64_t, uint64_t, float, double>);
static_assert(as_in_cpp<int64_t, unsigned, float> && as_in_cpp<float, uint64_t, double>);
static_assert(Sum<Expr<f16>, Expr<float>, float> && Sum<Expr<bf16>, Expr<int64_t>, bf16>);
static_assert(Sum<tp::Local<float>, tp::Ref<const int>, float>);

static_assert(Sum<Expr<unsigned>, int, unsigned> && Sum<Expr<uint8_t>, int, int> && Sum<Expr<f16>, int, f16>);
static_assert(Sum<Expr<float>, double, float> && Sum<Expr<f16>, double, f16> && Sum<Expr<int>, double, double>);
static_assert(Sum<Expr<f16>, float, float> && Sum<Expr<int>, std::size_t, uint64_t>);
static_assert(Sum<Expr<int>, decltype(tile), int> && Sum<Expr<unsigned>, std::integral_constant<int, 2>, unsigned>);
static_assert(!Addable<Expr<int>, Expr<unsigned>> && !Addable<Expr<int64_t>, Expr<uint64_t>>);
static_assert(!Addable<Expr<f16>, Expr<bf16>> && !Addable<Expr<tp::f8e4m3>, Expr<tp::f8e5m2>>);

static_assert(Sum<Expr<Vec<uint8_t, 4>>, int, Vec<uint8_t, 4>> && Sum<Expr<Vec<f16, 2>>, Expr<float>, Vec<float, 2>>);
static_assert(!Addable<Expr<Vec<float, 2>>, Expr<Vec<float, 4>>>);

static_assert(std::same_as<decltype(Expr<uint8_t>() << Expr<int64_t>()), Expr<int>>);
static_assert(std::same_as<decltype(1ULL << Expr<int>()), Expr<uint64_t>>);
static_assert(std::same_as<decltype(-Expr<uint8_t>()), Expr<int>>);
static_assert(std::same_as<decltype(Expr<Vec<float, 4>>() < 0), Expr<Vec<bool, 4>>>);
static_assert(std::same_as<decltype(tp::max(Expr<int8_t>(), Expr<int8_t>())), Expr<int8_t>>);

static_assert(Storable<float, Expr<f16>> && Storable<double, Expr<int>> && Storable<int64_t, Expr<unsigned>>);
static_assert(!Storable<float, Expr<double>> && !Storable<float, Expr<int>> && !Storable<int, Expr<unsigned>>);
static_assert(!Storable<unsigned, Expr<int8_t>> && !Storable<bf16, Expr<f16>> && !Storable<bool, Expr<int>>);
static_assert(Accumulable<f16, Expr<float>> && Accumulable<uint8_t, Expr<int>> && !Accumulable<int, Expr<unsigned>>);

static_assert(tp::Value<const tp::Local<f16>&> && !tp::Value<float> && !tp::Value<Ints>);
static_assert(std::same_as<tp::value_t<tp::Ref<const float>>, float>);
static_assert(tp::ceildiv(7, -3) == -2 && tp::floordiv(-7, 2) == -4 && tp::floormod(7, -3) == -2);
static_assert(tp::ceildiv(std::size_t{9}, tile) == 3 && tp::min(2, -1) == -1);

/// Checks `formula` on loaded operands and on constant ones, which are folded, against plain C++.
template <class T, class Formula>
void check_like_cpp(std::vector<T> operands, Formula formula) {
  using Result = decltype(formula(T{}, T{}));
  std::vector<Result> expected;
  for (const T a : operands) {
    for (const T b : operands) expected.insert(expected.end(), 2, formula(a, b));
  }
  std::vector<Result> found(expected.size());
  const auto kernel = tp::kernel("k", [&](const tp::Buffer<const T, "n">& in, const tp::Buffer<Result, "m">& out) {
    std::size_t next = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      for (std::size_t j = 0; j < operands.size(); ++j) {
        out(next++) = formula(in(i), in(j));
        out(next++) = formula(Expr<T>(operands[i]), Expr<T>(operands[j]));
      }
    }
  });
  test::run(kernel, {operands, found});
  CHECK(found == expected);
}

}  // namespace

DEVICE_TEST("integer operators give what C++'s give") {
  check_like_cpp<uint8_t>({0, 7, 255},
                          [](const auto& a, const auto& b) { return ((a & 15) - 8) * -b + (~a ^ (b << 4)); });
  check_like_cpp<int>({-7, -3, 2, 6},
                      [](const auto& a, const auto& b) { return a / b * 100 + a % b * 10 + (a >> 1) + (a <= b); });
  check_like_cpp<unsigned>({1, 0x80000000U, ~0U},
                           [](const auto& a, const auto& b) { return (a * 3 - b) / b + (-a >> 31) + !b; });
  check_like_cpp<int>({0, 33, 63},
                      [](const auto& a, const auto& b) { return (uint64_t{1} << a) | (~uint64_t{0} >> b); });
}

DEVICE_TEST("floordiv, floormod and ceildiv are exact for every sign") {
  std::vector<int> expected;
  for (const double a : {-7, -6, 7}) {
    for (const double b : {-3, 3}) {
      for (const double result : {std::floor(a / b), a - b * std::floor(a / b), std::ceil(a / b)})
        expected.push_back(static_cast<int>(result));
    }
  }
  expect(expected, [](const Ints& A) {
    const auto one = A(0);
    int next = 0;
    for (const int a : {-7, -6, 7}) {
      for (const int b : {-3, 3}) {
        A(next++) = tp::floordiv(one * a, b);
        A(next++) = tp::floormod(a, one * b);
        A(next++) = tp::ceildiv(one * a, one * b);
      }
    }
  });
}

TEST_CASE("a host division that has no result is refused") {
  test::check_throws<tp::BuildError>({"division by zero"}, [] { (void)tp::ceildiv(1, 0); });
  test::check_throws<tp::BuildError>({"overflow"}, [] { (void)tp::floordiv(std::numeric_limits<int>::min(), -1); });
}

DEVICE_TEST("a compound assignment narrows as in C++, and vectors of small integers wrap") {
  expect({44, 3, 44, -56}, [](const Ints& A) {
    auto byte = tp::local<uint8_t>(200);
    byte += A(0) * 100;
    const auto bytes = tp::cast<Vec<uint8_t, 2>>(A(0) * 200) + 100;
    A(0) = byte;
    A(1) *= 1.75;
    A(2) = bytes[1];
    A(3) = tp::cast<int8_t>(A(3) * 50);
  });
}

DEVICE_TEST("floats keep their NaNs, infinities and signed zeros") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr int highest = std::numeric_limits<int>::max();
  expect({1, 1, std::bit_cast<int>(-0.0F), 0, 2, 0, highest, -highest - 1, 0, 2048}, [&](const Ints& A) {
    const auto one = tp::cast<float>(A(0));
    const auto zero = one - 1;
    const auto huge = one * infinity;
    const auto nan = huge * 0;
    A(0) = tp::isnan(nan);
    A(1) = tp::isnan(huge + -huge);
    A(2) = tp::reinterpret<int>(-zero);
    A(3) = tp::reinterpret<int>(-zero + 0);
    A(4) = tp::cast<int>(tp::min(nan, one) + tp::max(one, nan));
    A(5) = tp::cast<int>(nan);
    A(6) = tp::cast<int>(huge);
    A(7) = tp::cast<int>(one * -3e9);
    A(8) = tp::cast<uint8_t>(-5 * one);
    A(9) = tp::cast<int>(tp::cast<f16>(one) + 2048);
  });
}

DEVICE_TEST("vectors load, compute, select and store lane by lane") {
  expect({1, 2, 3, 4, 9, 0, 30, 40, 2, 1, 3, 4}, [](const Ints& A) {
    const auto v = A(tp::lanes<4>(0));
    auto scaled = tp::local(tp::select(v > 2 && v != 0, v * 10, 0));
    scaled[A(0) - 1] = 9;
    A(tp::lanes<4>(tile)) = scaled;
    A(tp::lanes<4>(8)) = tp::pack(v[1], v[0], A(tp::lanes<2>(2)));
    A(tp::lanes<2>(0)) += Vec<int, 2>{5, 6};
    A(tp::lanes<2>(0)) = tp::pack(v[0], v[1]);
  });
  check_refused(__LINE__, {"no lane 4"}, [](const Ints& A) { A(0) = A(tp::lanes<4>(0))[4]; });
}

DEVICE_TEST("a function object can be passed to a generic helper, with any kind of value") {
  expect({4, 1, 3, 7}, [](const Ints& A) {
    const auto fold = []<tp::Value X>(const auto& combine, const X& first, const auto&... rest) {
      Expr<tp::value_t<X>> result = first;
      ((result = combine(result, rest)), ...);
      return result;
    };
    const auto variable = tp::local(A(3));
    const auto least = fold(tp::min, variable, A(0), 3);
    A(0) = fold(tp::max, A(0), variable, A(1) + 1);
    A(1) = least;
    A(2) = tp::cast<int>(tp::sqrt(tp::abs(tp::cast<float>(A(2)) * -3)));
    A(3) = tp::abs(-A(3)) + tp::popcount(A(3) + 3);
  });
}

DEVICE_TEST("a number that a small float cannot hold takes part as a float") {
  expect({5, 5, 1, 6, 6, 256, 20000}, [](const Ints& A) {
    const auto tenths = [](const auto& x) { return tp::cast<int>(tp::round(tp::cast<float>(x) * 10)); };
    const auto total = tp::cast<f16>(A(0) * 50'000);
    const auto quarter = tp::cast<tp::f8e4m3>(A(0)) / 4;
    const auto count = A(0) * 100'000;
    A(0) = tenths(total / 100'000);
    A(1) = tenths(total / count);
    A(2) = tp::cast<tp::f8e4m3>(total) < 449 + 1000 && tp::cast<tp::f8e4m3>(total) != count;
    A(3) = tenths(total * 1.2e-8 * 1000);
    A(4) = tenths(tp::fma(tp::broadcast<2>(total), 1e-5, 0.1)[1]);
    A(5) = tp::cast<int>(quarter * 1000);
    auto scaled = tp::local<f16>(0.25);
    scaled *= 80'000;
    A(6) = tp::cast<int>(scaled);
  });
}

TEST_CASE("a host number that would overflow is refused as a choice, a lane, or an operand of a float") {
  const auto h = [](const Ints& A) { return tp::cast<f16>(A(0)); };
  check_refused(__LINE__, {"100000 does not fit float16"}, [&](const Ints& A) { tp::max(h(A), 100'000); });
  check_refused(__LINE__, {"does not fit float16"}, [&](const Ints& A) { tp::select(A(1) > 0, h(A), -1e9); });
  check_refused(__LINE__, {"does not fit float16"}, [&](const Ints& A) { tp::if_then_else(A(1) > 0, 1e9, h(A)); });
  check_refused(__LINE__, {"would be zero in float16"}, [&](const Ints& A) { tp::max(h(A), 1e-12); });
  check_refused(__LINE__, {"does not fit float8"}, [](const Ints& A) { tp::pack(tp::cast<tp::f8e4m3>(A(0)), 500); });
  check_refused(__LINE__, {"does not fit float32"}, [](const Ints& A) { (void)(tp::cast<bf16>(A(0)) / 1e39); });
  check_refused(__LINE__, {"does not fit float32"}, [](const Ints& A) { (void)(tp::cast<float>(A(0)) * 1e300); });
}

TEST_CASE("a host number is stored only if it fits") {
  const auto store = []<class T>(T /*type*/, auto value) {
    return [value](const Ints& /*A*/) { tp::alloc_local<T>({1})(0) = value; };
  };
  constexpr int line = __LINE__ - 2;
  check_refused(line, {"256 does not fit uint8", "tp::cast"}, store(uint8_t{}, 256));
  check_refused(line, {"-1 does not fit uint32"}, store(0U, -1));
  check_refused(line, {"1.5 does not fit int32"}, store(0, 1.5));
  check_refused(line, {"does not fit float16"}, store(f16{}, 1e6));
  expect({255, std::bit_cast<int>(0.1F)}, [](const Ints& A) {
    A(0) = tp::local<uint8_t>(std::size_t{255});
    A(1) = tp::reinterpret<int>(tp::local<float>(0.1));
  });
}
