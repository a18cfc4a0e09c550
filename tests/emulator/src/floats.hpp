// Exact conversion between doubles and every PTX float format.
#pragma once
#include "types.hpp"

namespace ptxrun {

enum class Round : u8 { Nearest, Zero, Down, Up, NearestAway };  // .rn .rz .rm .rp .rna

inline float half_to_float(u16 h) {
  float scaled = std::bit_cast<float>(u32(h & 0x7FFF) << 13) * 0x1p112f;
  u32 special = (h & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
  return std::bit_cast<float>(std::bit_cast<u32>(scaled) | special | u32(h & 0x8000) << 16);
}

// The value of the low bits of `bits`, read as scalar float type `t`.
inline double decode_float(Type t, u64 bits) {
  switch (t) {
    case F16: return half_to_float(bits);
    case BF16: return std::bit_cast<float>(u32(bits) << 16);
    case TF32: return std::bit_cast<float>(u32(bits) & ~0x1FFFu);
    case F32: return std::bit_cast<float>(u32(bits));
    case E5M2: return half_to_float(bits << 8);
    case E4M3: return (bits & 0x7F) == 0x7F ? NAN : 256 * half_to_float((bits & 0x80) << 8 | (bits & 0x7F) << 7);
    default: return std::bit_cast<double>(bits);
  }
}

// `finite` is .satfinite: overflow gives the largest finite value. NaN becomes the GPU's canonical NaN.
u64 encode_any_float(Type t, double value, Round round, bool finite);
inline u64 encode_float(Type t, double value, Round round = Round::Nearest, bool finite = false) {
  // The common case, quickly: nearest, and well within the normal range of f16 and the wider formats.
  double size = std::fabs(value);
  bool normal = size >= 0x1p-14 && size < 0x1p15;
  if (round != Round::Nearest || !normal || (t != F16 && t != BF16 && t != F32))
    return encode_any_float(t, value, round, finite);
  int fraction = t == F16 ? 10 : t == BF16 ? 7 : 23, drop = 52 - fraction;
  u64 bits = std::bit_cast<u64>(size), rebias = u64(1023 - (t == F16 ? 15 : 127)) << fraction;
  return (((bits + low_bits(drop - 1) + (bits >> drop & 1)) >> drop) - rebias) | u64(value < 0) << (t == F32 ? 31 : 15);
}
u64 encode_integer(Type t, bool negative, u64 magnitude, Round round);

// .ftz: subnormals of type `t` become zero of the same sign.
u64 flush_subnormal(Type t, u64 bits);

// .sat: clamp to [+0, 1], NaN to +0.
template <class T>
T saturate(T x) {
  return x > 1 ? 1 : x > 0 ? x : 0;
}

// min and max as PTX defines them: -0 < +0, and a NaN loses unless both are NaN or `keep_nan`.
template <class T>
T min_or_max(bool max, bool keep_nan, T a, T b) {
  if (std::isnan(a) || std::isnan(b)) return keep_nan ? a + b : std::isnan(a) ? b : a;
  bool less = a < b || (a == b && std::signbit(a));
  return less != max ? a : b;
}

}  // namespace ptxrun
