#include <bit>
#include <cmath>
#include <limits>

#include "check.hpp"
#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/name_table.hpp"

namespace {

using tp::dtype_of;
using tp::detail::Number;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A format as its specification gives it.
struct Spec {
  int mantissa_bits;
  int bias;
  unsigned largest;  // The encoding of the largest finite value.
  double largest_value;
  unsigned sign;
  unsigned overflow;  // What a value past the largest becomes.

  [[nodiscard]] double value(unsigned bits) const {
    const int exponent = static_cast<int>(bits >> mantissa_bits);
    const double fraction = std::ldexp(bits % (1U << mantissa_bits), -mantissa_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }
};

template <class F>
constexpr Spec spec_of{};
template <>
constexpr Spec spec_of<tp::f16>{10, 15, 0x7BFF, 65504, 0x8000, 0x7C00};
template <>
constexpr Spec spec_of<tp::bf16>{7, 127, 0x7F7F, 0x1.FEp127, 0x8000, 0x7F80};
template <>
constexpr Spec spec_of<tp::f8e4m3>{3, 7, 0x7E, 448, 0x80, 0x7E};
template <>
constexpr Spec spec_of<tp::f8e5m2>{2, 15, 0x7B, 57344, 0x80, 0x7B};

template <class F>
double value_of(unsigned bits) {
  return static_cast<double>(F::from_bits(static_cast<decltype(F().bits())>(bits)));
}

TEST_CASE_TEMPLATE("every finite small float has its specified value, and converts back to its bits", F, tp::f16,
                   tp::bf16, tp::f8e4m3, tp::f8e5m2) {
  constexpr Spec spec = spec_of<F>;
  CHECK(value_of<F>(spec.largest) == spec.largest_value);
  CHECK(std::signbit(value_of<F>(spec.sign)));
  for (unsigned bits = 0; bits <= spec.largest; ++bits) {
    const double wanted = spec.value(bits);
    if (value_of<F>(bits) != wanted || value_of<F>(bits | spec.sign) != -wanted || F(wanted).bits() != bits ||
        F(-wanted).bits() != (bits | spec.sign)) {
      FAIL("wrong at encoding ", bits);
    }
  }
}

TEST_CASE_TEMPLATE("between any two small floats, rounding is to nearest and ties go to even", F, tp::f16, tp::bf16,
                   tp::f8e4m3, tp::f8e5m2) {
  constexpr Spec spec = spec_of<F>;
  for (unsigned below = 0; below <= spec.largest; ++below) {
    const unsigned above = below == spec.largest ? spec.overflow : below + 1;
    const double tie = (spec.value(below) + spec.value(below + 1)) / 2;
    const unsigned even = below % 2 == 0 ? below : above;
    const bool is_right = F(std::nextafter(tie, 0.0)).bits() == below && F(std::nextafter(tie, inf)).bits() == above &&
                          F(tie).bits() == even && F(-tie).bits() == (even | spec.sign);
    REQUIRE_MESSAGE(is_right, "above encoding ", below);
  }
}

TEST_CASE_TEMPLATE("a small float overflows, underflows and keeps a NaN as the GPU's does", F, tp::f16, tp::bf16,
                   tp::f8e4m3, tp::f8e5m2) {
  constexpr Spec spec = spec_of<F>;
  CHECK(F(1e300).bits() == spec.overflow);
  CHECK(F(-inf).bits() == (spec.overflow | spec.sign));
  CHECK(F(-5e-324).bits() == spec.sign);
  CHECK(F(-not_a_number).bits() == spec.sign - 1);
  CHECK(F(0.0) == F(-0.0));
  CHECK_FALSE(F(not_a_number) == F(not_a_number));
  const bool has_infinity = !std::same_as<F, tp::f8e4m3>;
  for (unsigned bits = spec.largest + 1; bits < spec.sign; ++bits) {
    const double value = value_of<F>(bits);
    CHECK((has_infinity && bits == spec.largest + 1 ? value == inf : std::isnan(value)));
    CHECK(tp::detail::float_bits(dtype_of<F>, value) == bits);
  }
}

/// `value` after a cast to `To`, as a `To`.
template <class To>
To converted(Number value) {
  const tp::detail::Bits bits = tp::detail::convert(value, dtype_of<To>);
  if constexpr (std::integral<To>) {
    CHECK(bits == Number(static_cast<To>(bits)).bits);
    return static_cast<To>(bits);
  } else {
    return static_cast<To>(tp::detail::float_value(dtype_of<To>, bits));
  }
}

template <class To>
bool fits(Number value) {
  return tp::detail::fit(value, dtype_of<To>).has_value();
}

TEST_CASE_TEMPLATE("a cast to an integer saturates floats and wraps integers, and only exact values fit", T,
                   std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                   std::uint64_t) {
  constexpr T low = std::numeric_limits<T>::min(), high = std::numeric_limits<T>::max();
  const double past = std::ldexp(1.0, std::numeric_limits<T>::digits);
  const double last = std::trunc(std::nextafter(past, 0.0));
  CHECK(converted<T>(past) == high);
  CHECK(converted<T>(last) == static_cast<T>(last));
  CHECK(converted<T>(inf) == high);
  CHECK(converted<T>(-inf) == low);
  CHECK(converted<T>(not_a_number) == 0);
  CHECK(converted<T>(-1.9F) == (low < 0 ? static_cast<T>(-1) : T{0}));
  CHECK(converted<T>(-1) == static_cast<T>(-1));
  CHECK(converted<T>(std::uint64_t{0x8182838485868788}) == static_cast<T>(0x8182838485868788));

  CHECK(fits<T>(static_cast<std::uint64_t>(high)));
  CHECK(fits<T>(static_cast<std::int64_t>(low)));
  CHECK(fits<T>(last));
  CHECK(fits<T>(-1) == (low < 0));
  CHECK(fits<T>(~std::uint64_t{0}) == std::same_as<T, std::uint64_t>);
  CHECK(fits<T>(std::numeric_limits<std::int64_t>::min()) == std::same_as<T, std::int64_t>);
  if constexpr (sizeof(T) < 8) {
    CHECK_FALSE(fits<T>(std::int64_t{high} + 1));
    CHECK_FALSE(fits<T>(std::int64_t{low} - 1));
  }
  for (const double value : {past, 0.5, inf, not_a_number}) CHECK_FALSE(fits<T>(value));
}

TEST_CASE("a cast to bool asks whether a value is not zero, and only 0 and 1 fit") {
  CHECK(converted<bool>(256));
  CHECK(converted<bool>(not_a_number));
  CHECK_FALSE(converted<bool>(-0.0));
  CHECK(fits<bool>(1));
  CHECK_FALSE(fits<bool>(2));
}

TEST_CASE("a wide integer is rounded to a float only once") {
  // Through a double, this would land on a tie and round down.
  constexpr std::int64_t just_past_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  CHECK(converted<float>(just_past_tie) == 0x1.000002p60F);
  CHECK(converted<float>(-just_past_tie) == -0x1.000002p60F);
  CHECK(converted<float>(just_past_tie - 1) == 0x1p60F);
  CHECK(converted<double>(~std::uint64_t{0}) == 0x1p64);
  CHECK(converted<float>(std::numeric_limits<std::int64_t>::min()) == -0x1p63F);
}

TEST_CASE("a double is rounded to a float as the host rounds it") {
  std::uint64_t state = 1;
  for (int i = 0; i < 20000; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double value = std::ldexp(static_cast<double>(state >> 38), i % 280 - 180);
    REQUIRE_MESSAGE(converted<float>(value) == static_cast<float>(value), "for ", value);
  }
}

TEST_CASE("a float fits if it rounds without overflow") {
  CHECK(fits<tp::f16>(65519.0));
  CHECK_FALSE(fits<tp::f16>(65520.0));
  CHECK_FALSE(fits<tp::f16>(-65520));
  CHECK(fits<tp::f8e4m3>(464.0));
  CHECK_FALSE(fits<tp::f8e4m3>(465.0));
  CHECK_FALSE(fits<tp::f8e4m3>(inf));
  CHECK_FALSE(fits<tp::f8e5m2>(61440.0));
  CHECK(tp::detail::fit(-inf, dtype_of<tp::f8e5m2>).value_or(0).bits == 0xFC);
  CHECK(fits<float>(0x1.FFFFFEFp127));
  CHECK_FALSE(fits<float>(0x1.FFFFFFp127));
  CHECK(fits<float>(not_a_number));
  CHECK(tp::detail::fit(0.1, dtype_of<float>).value_or(0).bits == std::bit_cast<std::uint32_t>(0.1F));
}

TEST_CASE("a number prints as the shortest text that reads back") {
  using tp::detail::to_string;
  CHECK(to_string(0.1F) == "0.1");
  CHECK(to_string(0.1) == "0.1");
  CHECK(to_string(-std::numeric_limits<double>::min()) == "-2.2250738585072014e-308");
  CHECK(to_string(std::int8_t{-128}) == "-128");
  CHECK(to_string(~std::uint64_t{0}) == "18446744073709551615");
  CHECK(to_string(true) == "true");
}

TEST_CASE("any text becomes a short identifier") {
  using tp::detail::sanitize;
  CHECK(sanitize("row_sum2") == "row_sum2");
  CHECK(sanitize("__a--b. ") == "a_b");
  CHECK(sanitize("2d") == "v2d");
  CHECK(sanitize("\xC3\xA9") == "v");
  CHECK(sanitize("") == "v");
  CHECK(sanitize(std::string(500, '7')).size() == 64);
}

TEST_CASE("a name table gives no name twice, and no reserved one") {
  tp::detail::NameTable table([](std::string_view name) { return name == "if"; });
  std::string given;
  for (const char* hint : {"a_1", "a", "a", "a_2", "a", "if", "v_if"}) given += table.fresh(hint) + ' ';
  CHECK(given == "a_1 a a_2 a_2_1 a_3 v_if v_if_1 ");
}

TEST_CASE("concat writes each kind of piece, and integers at the ends of their types") {
  using tp::detail::concat;
  CHECK(concat("a", std::string("b\0c", 3), std::string_view(), '\xFF') == std::string("ab\0c\xFF", 5));
  CHECK(concat(INT64_MIN, ' ', UINT64_MAX, ' ', std::int8_t{-1}, ' ', std::uint8_t{255}, ' ', true) ==
        "-9223372036854775808 18446744073709551615 -1 255 1");
  CHECK(concat(tp::Span{"a.cpp", 7}, ", ", tp::Span{}) == "a.cpp:7, an unknown line");
}

}  // namespace
