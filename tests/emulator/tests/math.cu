// libdevice against the host's libm, within the error bounds of the CUDA programming guide (+1 for libm's own).
#include "lanes.hpp"

#ifndef __CUDACC__
#include <cfenv>

namespace {

template <class T, class F>
T rounded(int mode, T a, T b, T c, F f) {
  volatile T x = a, y = b, z = c;
  std::fesetround(mode);
  volatile T result = f(x, y, z);
  std::fesetround(FE_TONEAREST);
  return result;
}
template <class T>
T clamped(double v, T from_nan) {
  using L = std::numeric_limits<T>;
  return v != v ? from_nan : v >= double(L::max()) ? L::max() : v <= double(L::min()) ? L::min() : T(v);
}
using wide = long double;

}  // namespace
#endif

// clang-format off: it cannot lay out macros with nothing between them.
#define UNARY(name, single, dual) \
  CASE(Floats, name##f(f), float(name(double(f))), single) CASE(Doubles, name(p), double(name##l(p)), dual)
#define BINARY(name, single, dual) \
  CASE(Floats, name##f(f, g), float(name(double(f), double(g))), single) CASE(Doubles, name(p, q), double(name##l(p, q)), dual)
#define DIRECTED(suffix, mode)                                                                                             \
  CASE(Floats, __fadd_##suffix(f, g), rounded(mode, f, g, h, [](float u, float v, float) { return u + v; }), 0)            \
  CASE(Floats, __fmul_##suffix(f, g), rounded(mode, f, g, h, [](float u, float v, float) { return u * v; }), 0)            \
  CASE(Floats, __fdiv_##suffix(f, g), rounded(mode, f, g, h, [](float u, float v, float) { return u / v; }), 0)            \
  CASE(Floats, __fmaf_##suffix(f, g, h), rounded(mode, f, g, h, fmaf), 0)                                                  \
  CASE(Doubles, __dsqrt_##suffix(p), rounded(mode, p, q, r, [](double u, double, double) { return sqrt(u); }), 0)          \
  CASE(Doubles, __double2float_##suffix(p), float(rounded(mode, p, q, r, [](double u, double, double) { return float(u); })), 0) \
  CASE(Ints, __ll2float_##suffix(a), float(rounded<wide>(mode, s64(a), 0, 0, [](wide u, wide, wide) { return float(u); })), 0)   \
  CASE(Ints, __ull2double_##suffix(a), double(rounded<wide>(mode, a, 0, 0, [](wide u, wide, wide) { return double(u); })), 0)

#define CASES                                                                                                         \
  UNARY(sin, 3, 3) UNARY(cos, 3, 3) UNARY(tan, 5, 3) UNARY(asin, 3, 3) UNARY(acos, 3, 3) UNARY(atan, 3, 3)            \
  UNARY(sinh, 4, 3) UNARY(cosh, 3, 2) UNARY(tanh, 3, 2) UNARY(asinh, 4, 4) UNARY(acosh, 5, 4) UNARY(atanh, 4, 3)      \
  UNARY(exp, 3, 2) UNARY(exp2, 3, 2) UNARY(exp10, 3, 2) UNARY(expm1, 2, 2) UNARY(log, 2, 2) UNARY(log2, 2, 2)         \
  UNARY(log10, 3, 2) UNARY(log1p, 2, 2) UNARY(erf, 3, 3) UNARY(erfc, 5, 6) UNARY(tgamma, 6, 11) UNARY(cbrt, 2, 2)     \
  UNARY(sqrt, 0, 0) UNARY(floor, 0, 0) UNARY(ceil, 0, 0) UNARY(trunc, 0, 0) UNARY(rint, 0, 0) UNARY(round, 0, 0)      \
  UNARY(fabs, 0, 0) UNARY(logb, 0, 0)                                                                                 \
  BINARY(pow, 5, 3) BINARY(atan2, 4, 3) BINARY(hypot, 4, 3) BINARY(fmod, 0, 0) BINARY(remainder, 0, 0)                \
  BINARY(copysign, 0, 0) BINARY(fdim, 0, 1)                                                                           \
  CASE(Floats, fminf(f, g), f != f ? g : g != g ? f : f == g ? as<float>(x | y) : std::min(f, g), 0)                  \
  CASE(Doubles, fmax(p, q), p != p ? q : q != q ? p : p == q ? as<double>(a & b) : std::max(p, q), 0)                 \
  CASE(Floats, rsqrtf(f), float(1 / sqrt(double(f))), 2) CASE(Doubles, rsqrt(p), double(1 / sqrtl(p)), 2)             \
  CASE(Floats, __saturatef(f), f > 1 ? 1.f : f > 0 ? f : 0.f, 0)                                                      \
  CASE(Floats, __float2int_rn(f), clamped<int>(std::rint(f), 0), 0) CASE(Floats, __float2uint_rd(f), clamped<u32>(std::floor(f), 0), 0) \
  CASE(Doubles, __double2ll_ru(p), clamped<s64>(ceil(p), 1ull << 63), 0) CASE(Floats, __float2ull_rz(f), clamped<u64>(std::trunc(f), 1ull << 63), 0) \
  SAME(Floats, f / g) SAME(Doubles, p / q) SAME(Floats, 1 / f) SAME(Doubles, 1 / p) SAME(Floats, fmaf(f, g, h)) SAME(Doubles, fma(p, q, r)) \
  SAME(Floats, ldexpf(f, j % 300)) SAME(Doubles, ldexp(p, j % 2200)) SAME(Floats, nextafterf(f, g)) SAME(Floats, double(f))  \
  SAME(Floats, (f < g) + 2 * !(f >= g) + 4 * (f == g) + 8 * (f != h) + 16 * (g > h || f <= h))                        \
  SAME(Ints, float(i)) SAME(Ints, float(x)) SAME(Ints, double(i)) SAME(Ints, float(a)) SAME(Ints, float(short(i)))    \
  DIRECTED(rz, FE_TOWARDZERO) DIRECTED(rd, FE_DOWNWARD) DIRECTED(ru, FE_UPWARD)
// clang-format on

DEFINE_CASES(math)
#undef CASES
