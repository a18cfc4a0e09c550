#include "floats.hpp"

namespace ptxrun {
namespace {

struct Format {
  int exponent_bits, fraction_bits, padding = 0;
  bool has_infinity = true;
  u64 sign() const { return u64(1) << (exponent_bits + fraction_bits); }
  u64 infinity() const { return low_bits(exponent_bits) << fraction_bits; }
  u64 largest() const { return has_infinity ? infinity() - 1 : sign() - 2; }
};

Format format_of(Type t) {
  switch (t) {
    case F16: return {5, 10};
    case BF16: return {8, 7};
    case TF32: return {8, 10, 13};
    case F32: return {8, 23};
    case E5M2: return {5, 2};
    case E4M3: return {4, 3, 0, false};
    default: return {11, 52};
  }
}

// Rounds significand * 2^exponent to the format.
u64 pack(Format f, bool negative, u64 significand, int exponent, Round round, bool finite) {
  u64 bits = 0;
  if (significand != 0) {
    int least = 2 - (1 << (f.exponent_bits - 1));
    int top = std::max(least, exponent + 63 - std::countl_zero(significand));
    int drop = top - f.fraction_bits - exponent;
    u64 kept = drop <= 0 ? significand << -drop : drop < 64 ? significand >> drop : 0;
    bool half = drop > 0 && drop <= 64 && (significand >> (drop - 1) & 1) != 0;
    bool sticky = drop > 1 && (significand & low_bits(drop - 1)) != 0;
    bool nearest = round == Round::Nearest || round == Round::NearestAway;
    bool outward = round == (negative ? Round::Down : Round::Up);
    if (nearest)
      kept += u64(half && (sticky || (kept & 1) != 0 || round == Round::NearestAway));
    else
      kept += u64(outward && (half || sticky));
    bits = (u64(top - least) << f.fraction_bits) + kept;  // the hidden bit carries into the exponent
    if (bits > f.largest()) bits = f.largest() + u64(!finite && (nearest || outward));
  }
  return (bits | (negative ? f.sign() : 0)) << f.padding;
}

}  // namespace

u64 encode_any_float(Type t, double value, Round round, bool finite) {
  u64 bits = std::bit_cast<u64>(value);
  if (t == F64) return bits;
  Format f = format_of(t);
  bool negative = bits >> 63 != 0;
  int exponent = bits >> 52 & 0x7FF;
  if (value != value) return (f.sign() - 1) << f.padding;
  if (exponent == 0x7FF) return ((f.largest() + u64(!finite)) | (negative ? f.sign() : 0)) << f.padding;
  u64 significand = (bits & low_bits(52)) | u64(exponent != 0) << 52;
  return pack(f, negative, significand, std::max(exponent, 1) - 1075, round, finite);
}

u64 encode_integer(Type t, bool negative, u64 magnitude, Round round) {
  return pack(format_of(t), negative, magnitude, 0, round, false);
}

u64 flush_subnormal(Type t, u64 bits) {
  Format f = format_of(t);
  return (bits & f.infinity() << f.padding) != 0 ? bits : bits & f.sign() << f.padding;
}

}  // namespace ptxrun
