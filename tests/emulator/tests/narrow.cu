// cuda_fp16.h, cuda_bf16.h and cuda_fp8.h: each device function against the same header's host version.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "lanes.hpp"

using bf = __nv_bfloat16;
using bf2 = __nv_bfloat162;

#ifndef __CUDACC__
namespace {

// The headers have no host fma. Rounding to odd first keeps the second rounding exact.
double fma_to_odd(float u, float v, float w) {
  using Quad [[gnu::mode(TF)]] = float;
  Quad exact = Quad(u) * v + w;
  double near = exact;
  bool lost = std::isfinite(near) && (near != exact || (near == double(u) * v && w != 0));
  bool up = near != exact ? exact > near : w > 0;
  return lost && ((as<u64>(near) & 1) == 0) ? std::nextafter(near, up ? INFINITY : -INFINITY) : near;
}

}  // namespace
#endif

// clang-format off: it cannot lay out macros with nothing between them.
#define ROUNDINGS(inputs, function, argument) \
  SAME(inputs, function##_rn(argument)) SAME(inputs, function##_rz(argument)) SAME(inputs, function##_rd(argument)) SAME(inputs, function##_ru(argument))

#define ARITHMETIC(T, T2)                                                                                                  \
  SAME(Halves, __hadd(as<T>(x), as<T>(y))) SAME(Halves, __hsub(as<T>(x), as<T>(y))) SAME(Halves, __hmul(as<T>(x), as<T>(y))) \
  SAME(Halves, __hadd_sat(as<T>(x), as<T>(y))) SAME(Halves, __hneg(as<T>(x))) SAME(Halves, __habs(as<T>(x)))               \
  SAME(Halves, __hmax(as<T>(x), as<T>(y))) SAME(Halves, __hmin(as<T>(x), as<T>(y))) SAME(Halves, __hmax_nan(as<T>(x), as<T>(y | 1))) \
  SAME(Halves, __hlt(as<T>(x), as<T>(y)) + 2 * __hgeu(as<T>(x), as<T>(y)) + 4 * __heq(as<T>(x), as<T>(y)) + 8 * __hisnan(as<T>(x))) \
  SAME(Halves, __hadd2(as<T2>(x), as<T2>(y)).y) SAME(Halves, __hmul2(as<T2>(x), as<T2>(y)).x) SAME(Halves, __hsub2(as<T2>(x), as<T2>(y)).y) \
  SAME(Halves, __hmin2(as<T2>(x), as<T2>(y)).y) SAME(Halves, __hneg2(as<T2>(x)).y) SAME(Halves, __habs2(as<T2>(x)).x)      \
  SAME(Halves, as<u32>(__hle2(as<T2>(x), as<T2>(y)))) SAME(Halves, __hgt2_mask(as<T2>(x), as<T2>(y)))                      \
  SAME(Halves, __hbne2(as<T2>(x), as<T2>(y))) SAME(Halves, float(as<T>(x))) SAME(Halves, as<u32>(__lowhigh2highlow(as<T2>(x)))) \
  CASE(Halves, __hfma(as<T>(x), as<T>(y), as<T>(z)), T(fma_to_odd(as<T>(x), as<T>(y), as<T>(z))), 0)                         \
  CASE(Halves, __hfma2(as<T2>(x), as<T2>(y), as<T2>(z)).y, T(fma_to_odd(as<T2>(x).y, as<T2>(y).y, as<T2>(z).y)), 0)          \
  CASE(Halves, __hdiv(as<T>(x), as<T>(y)), T(double(float(as<T>(x))) / float(as<T>(y))), 1)                                \
  CASE(Halves, hexp(as<T>(x)), T(exp(double(float(as<T>(x))))), 1) CASE(Halves, hlog(as<T>(x)), T(log(double(float(as<T>(x))))), 1) \
  CASE(Halves, hsqrt(as<T>(x)), T(sqrt(double(float(as<T>(x))))), 1) CASE(Halves, hfloor(as<T>(x)), T(floorf(as<T>(x))), 0) \
  CASE(Halves, hrint(as<T>(x)), T(rintf(as<T>(x))), 0) CASE(Halves, htanh_approx(as<T>(x)), T(tanhf(as<T>(x))), 1)

// The sign of an fp8 NaN is left out of the comparison.
#define EIGHT_BITS(format)                                                                                             \
  SAME(Floats, u32(__nv_cvt_float_to_fp8(f, __NV_SATFINITE, format)) & (f != f ? 0x7F : 0xFF))                         \
  SAME(Floats, f != f || g != g ? 0 : u32(__nv_cvt_float2_to_fp8x2(float2{f, g}, __NV_SATFINITE, format)))             \
  SAME(Halves, __hisnan(as<half>(x)) ? 0 : u32(__nv_cvt_halfraw_to_fp8(as<__half_raw>(x), __NV_SATFINITE, format)))    \
  SAME(Halves, half(__nv_cvt_fp8_to_halfraw(x, format))) SAME(Halves, half2(__nv_cvt_fp8x2_to_halfraw2(x, format)).y)

#define CASES                                                                                                            \
  ROUNDINGS(Floats, __float2half, f) ROUNDINGS(Floats, __float2bfloat16, f)                                              \
  ROUNDINGS(Ints, __int2half, i >> (y & 31)) ROUNDINGS(Ints, __ull2half, a >> (y & 63)) ROUNDINGS(Ints, __short2half, i) \
  SAME(Ints, __int2bfloat16_rn(i)) SAME(Ints, __ll2bfloat16_rn(a)) SAME(Ints, __ushort2bfloat16_rn(x))                   \
  SAME(Doubles, __double2half(p)) SAME(Doubles, __double2bfloat16(p))                                                    \
  SAME(Floats, __floats2half2_rn(f, g).x) SAME(Floats, __floats2half2_rn(f, g).y)                                        \
  SAME(Floats, __floats2bfloat162_rn(f, g).x) SAME(Floats, __floats2bfloat162_rn(f, g).y)                                \
  SAME(Halves, __half2int_rz(as<half>(x))) SAME(Halves, __half2uint_rz(as<half>(x))) SAME(Halves, __half2ll_rz(as<half>(x))) \
  SAME(Halves, __half2short_rz(as<half>(x))) SAME(Halves, __half2char_rz(as<half>(x))) SAME(Halves, __half2uchar_rz(as<half>(x))) \
  SAME(Halves, __bfloat162int_rz(as<bf>(x))) SAME(Halves, __bfloat162ull_rz(as<bf>(x))) SAME(Halves, __bfloat162ushort_rz(as<bf>(x))) \
  SAME(Halves, bf(as<half>(x))) SAME(Halves, half(as<bf>(x)))                                                            \
  ARITHMETIC(half, half2) ARITHMETIC(bf, bf2) EIGHT_BITS(__NV_E4M3) EIGHT_BITS(__NV_E5M2)
// clang-format on

DEFINE_CASES(narrow)
#undef CASES
