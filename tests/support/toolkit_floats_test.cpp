// The small floats, against the host conversions of the CUDA toolkit.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "check.hpp"
#include "tirpp/detail/ir/number.hpp"

#if __has_include(<cuda_fp8.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace {

template <class F>
struct Toolkit;

template <>
struct Toolkit<tp::f16> {
  static unsigned from(float value) { return __half_raw(__float2half_rn(value)).x; }
  static unsigned from(double value) { return __half_raw(__double2half(value)).x; }
  static float value(unsigned bits) { return __half2float(__half_raw{static_cast<std::uint16_t>(bits)}); }
};

template <>
struct Toolkit<tp::bf16> {
  static unsigned from(float value) { return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x; }
  static unsigned from(double value) { return __nv_bfloat16_raw(__double2bfloat16(value)).x; }
  static float value(unsigned bits) { return __bfloat162float(__nv_bfloat16_raw{static_cast<std::uint16_t>(bits)}); }
};

template <__nv_fp8_interpretation_t Format>
struct ToolkitFp8 {
  static unsigned from(float value) { return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, Format); }
  static unsigned from(double value) { return __nv_cvt_double_to_fp8(value, __NV_SATFINITE, Format); }
  static float value(unsigned bits) { return __half2float(__nv_cvt_fp8_to_halfraw(bits, Format)); }
};
template <>
struct Toolkit<tp::f8e4m3> : ToolkitFp8<__NV_E4M3> {};
template <>
struct Toolkit<tp::f8e5m2> : ToolkitFp8<__NV_E5M2> {};

template <class F>
constexpr unsigned patterns = 1U << (8 * sizeof(F));

/// Each finite value that is not negative, each tie above one, and the ends of `Real`. The last tie is where overflow
/// starts.
template <class F, class Real>
std::vector<Real> boundaries() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> points{Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity()};
  for (unsigned bits = 0; std::isfinite(Toolkit<F>::value(bits)); ++bits) {
    const double value = Toolkit<F>::value(bits);
    const double next = Toolkit<F>::value(bits + 1);
    const double gap = std::isfinite(next) ? next - value : value - Toolkit<F>::value(bits - 1);
    points.push_back(static_cast<Real>(value));
    points.push_back(static_cast<Real>(value + gap / 2));
  }
  return points;
}

/// The host's type and the IR's cast must both agree with the toolkit.
template <class F, class Real>
void check_rounding() {
  const std::vector<Real> points = boundaries<F, Real>();
  REQUIRE(points.size() > patterns<F> * 9 / 10);
  for (const Real point : points) {
    const Real above = std::nextafter(point, std::numeric_limits<Real>::infinity());
    const Real below = std::nextafter(point, Real{0});
    for (const Real value : {below, point, above, -below, -point, -above}) {
      const unsigned wanted = Toolkit<F>::from(value);
      if (F(value).bits() == wanted && tp::detail::convert(value, tp::dtype_of<F>) == wanted) continue;
      FAIL(value, " gave ", +F(value).bits(), ", and the toolkit gives ", wanted);
    }
  }
}

TEST_CASE_TEMPLATE("every bit pattern has the toolkit's value", F, tp::f16, tp::bf16, tp::f8e4m3, tp::f8e5m2) {
  for (unsigned bits = 0; bits < patterns<F>; ++bits) {
    const F small = F::from_bits(static_cast<decltype(F().bits())>(bits));
    const auto agrees = [wanted = static_cast<double>(Toolkit<F>::value(bits))](double value) {
      return std::isnan(wanted) ? std::isnan(value) : value == wanted && std::signbit(value) == std::signbit(wanted);
    };
    REQUIRE_MESSAGE((agrees(static_cast<float>(small)) && agrees(static_cast<double>(small))), "at encoding ", bits);
  }
}

TEST_CASE_TEMPLATE("a float rounds as in the toolkit, at and beside every value and tie", F, tp::f16, tp::bf16,
                   tp::f8e4m3, tp::f8e5m2) {
  check_rounding<F, float>();
}

TEST_CASE_TEMPLATE("a double rounds as in the toolkit, at and beside every value and tie", F, tp::f16, tp::bf16,
                   tp::f8e4m3, tp::f8e5m2) {
  check_rounding<F, double>();
}

TEST_CASE_TEMPLATE("a NaN of any sign and payload becomes the toolkit's NaN", F, tp::f16, tp::bf16, tp::f8e4m3,
                   tp::f8e5m2) {
  for (const std::uint32_t bits : {0x7FC00000U, 0xFFC00000U, 0x7F800001U, 0xFFFFFFFFU}) {
    CAPTURE(bits);
    const auto value = std::bit_cast<float>(bits);
    CHECK(+F(value).bits() == Toolkit<F>::from(value));
    // From a double to fp8 alone, the toolkit keeps a NaN's sign and some payload. Here every source gives one NaN.
    const auto wide = static_cast<double>(value);
    CHECK(+F(wide).bits() == (sizeof(F) == 1 ? Toolkit<F>::from(value) : Toolkit<F>::from(wide)));
  }
}

}  // namespace
#else
CASES_NEED("cuda_fp8.h")
#endif
