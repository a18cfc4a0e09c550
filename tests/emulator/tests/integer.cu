// Integer instructions, as the compiler and libcu++ select them, against the same C++ on the host.
#include <cuda/bit>
#include <cuda/std/bit>

#include "lanes.hpp"

namespace cs = cuda::std;
using u128 = __uint128_t;
using s128 = __int128_t;

namespace {

SHARED_CODE inline u128 join(u64 high, u64 low) { return u128(high) << 64 | low; }
SHARED_CODE inline u64 fold(u128 v) { return u64(v >> 64) * 3 + u64(v); }

template <class T, class F>
u32 per_part(u32 x, u32 y, F f) {
  u32 out = 0;
  for (u32 at = 0; at < 32; at += 8 * sizeof(T))
    out |= (f(int(T(x >> at)), int(T(y >> at))) & ((1 << 8 * sizeof(T)) - 1)) << at;
  return out;
}
template <class T>
u32 dot4(u32 x, u32 y, u32 z) {
  for (int at = 0; at < 32; at += 8) z += T(x >> at) * T(y >> at);
  return z;
}
inline u32 byte_perm(u32 x, u32 y, u32 s) {
  u32 out = 0;
  for (int n = 0; n < 4; ++n) out |= u32(u8((u64(y) << 32 | x) >> 8 * (s >> 4 * n & 7))) << 8 * n;
  return out;
}

}  // namespace

#ifdef __CUDACC__
#define ASM3(text)                                \
  [=] {                                           \
    u32 d;                                        \
    asm(text : "=r"(d) : "r"(x), "r"(y), "r"(z)); \
    return d;                                     \
  }()
#endif

// clang-format off: it cannot lay out macros with nothing between them.
#define CASES                                                                                                            \
  SAME(Ints, x * y + z) SAME(Ints, a * b - c) SAME(Ints, s64(i) * j + c) SAME(Ints, u64(x) * y) SAME(Ints, short(i) * short(j)) \
  SAME(Ints, y ? x / y + x % y * 7 : 0) SAME(Ints, j && j != -1 ? u32(i / j) ^ (i % j) : 0) SAME(Ints, b ? a / b ^ a % b : 0) \
  SAME(Ints, b && ~b ? s64(a) / s64(b) ^ s64(a) % s64(b) : 0) SAME(Ints, i / 7 + x / 10) SAME(Ints, a / 1000003 + s64(b) / 13) \
  SAME(Ints, u16(u16(x) / (u16(y) | 1))) SAME(Ints, x << (y & 31) ^ z >> (y & 31) ^ k >> (x & 31))                       \
  SAME(Ints, a << (y & 63) ^ c >> (y & 63) ^ s64(c) >> (x & 63)) SAME(Ints, (x >> 5 & 0x7FF) + (int(y << 9) >> 20))      \
  SAME(Ints, (a >> 37 & 0x3FF) + (s64(b << 9) >> 50)) SAME(Ints, s64((signed char)(i)) + u8(y) + short(k))               \
  SAME(Ints, (i < j ? i : j) ^ (y > z ? y : z)) SAME(Ints, (s64(a) > s64(b) ? a : b) ^ (b < c ? b : c)) SAME(Ints, i < 0 ? -x : x) \
  SAME(Ints, (i < j) + 2 * (x <= y) + 4 * (s64(a) >= s64(b)) + 8 * (a > b) + 16 * (short(i) < short(j)) + 32 * ((x == y) != (y < z))) \
  SAME(Ints, fold(join(a, b) + join(c, a))) SAME(Ints, fold(join(a, b) - join(c, a))) SAME(Ints, fold(join(a, b) * join(c, a))) \
  SAME(Ints, fold(join(a, b) / (c | 1))) SAME(Ints, fold(s128(s64(a)) * s64(b))) SAME(Ints, fold(join(a, b) >> (z & 127))) \
  SAME(Ints, cs::rotl(x, j & 63)) SAME(Ints, cs::rotr(a, j & 63)) SAME(Ints, cs::byteswap(x)) SAME(Ints, cs::byteswap(a)) \
  SAME(Ints, cs::popcount(x) + 100 * cs::popcount(b)) SAME(Ints, cs::countl_zero(x) + 100 * cs::countl_zero(b))          \
  SAME(Ints, cs::countr_zero(x) + 100 * cs::countr_zero(b)) SAME(Ints, cs::bit_width(x) + 100 * cs::bit_width(b))        \
  SAME(Ints, cuda::bit_reverse(x)) SAME(Ints, cuda::bit_reverse(a)) SAME(Ints, cuda::bitmask<u32>(y & 15, (z & 15) + 1)) \
  SAME(Ints, cuda::bitfield_extract(x, y & 15, (z & 15) + 1)) SAME(Ints, cuda::bitfield_extract(a, y & 31, (z & 31) + 1)) \
  SAME(Ints, cuda::bitfield_insert(x, u32(a >> 32), y & 15, (z & 15) + 1)) SAME(Ints, cuda::bitfield_insert(a, b, y & 31, (z & 31) + 1)) \
  CASE(Ints, __mul24(i, j), int(s64(int(x << 8) >> 8) * (int(y << 8) >> 8)), 0) CASE(Ints, __sad(i, j, z), u32(std::abs(s64(i) - j) + z), 0) \
  CASE(Ints, __byte_perm(x, y, z), byte_perm(x, y, z), 0) CASE(Ints, __funnelshift_lc(x, y, z), u32((u64(y) << 32 | x) << std::min(z, 32u) >> 32), 0) \
  CASE(Ints, __dp4a(i, j, k), dot4<signed char>(x, y, z), 0) CASE(Ints, __dp4a(x, y, z), dot4<u8>(x, y, z), 0)           \
  CASE(Ints, __dp2a_hi(i, j, k), z + short(x) * (signed char)(y >> 16) + (i >> 16) * (j >> 24), 0)                       \
  CASE(Ints, __vadd2(x, y), per_part<u16>(x, y, [](int u, int v) { return u + v; }), 0)                                   \
  CASE(Ints, __vmaxs2(x, y), per_part<short>(x, y, [](int u, int v) { return std::max(u, v); }), 0)                       \
  CASE(Ints, __vabsdiffu4(x, y), per_part<u8>(x, y, [](int u, int v) { return std::abs(u - v); }), 0)                     \
  CASE(Ints, __vaddss4(x, y), per_part<signed char>(x, y, [](int u, int v) { return std::clamp(u + v, -128, 127); }), 0)  \
  CASE(Ints, __vcmpgts4(x, y), per_part<signed char>(x, y, [](int u, int v) { return -(u > v); }), 0)                     \
  CASE(Ints, __vimax3_s32_relu(i, j, k), std::max({i, j, k, 0}), 0)                                                      \
  CASE(Ints, ASM3("lop3.b32 %0, %1, %2, %3, (0xF0 & 0xCC) ^ 0xAA;"), (x & y) ^ z, 0)                                     \
  CASE(Ints, ASM3("shl.b32 %0, %1, %2;"), y < 32 ? x << y : 0, 0) CASE(Ints, ASM3("shr.s32 %0, %1, %2;"), i >> std::min(y, 31u), 0) \
  CASE(Ints, ASM3("{ .reg .b32 t; mad.lo.cc.u32 t, %1, %2, %3; madc.hi.u32 %0, %1, %2, 0; }"), u32((u64(x) * y + z) >> 32), 0) \
  CASE(Ints, ASM3("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"), z << 16 | std::clamp(i, 0, 255) << 8 | std::clamp(j, 0, 255), 0)
// clang-format on

DEFINE_CASES(integer)
#undef CASES
