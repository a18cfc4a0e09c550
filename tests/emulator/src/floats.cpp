#include "floats.hpp"

namespace ptxrun {
namespace {

struct Format {
  int exponentBits, fractionBits, padding = 0;
  bool hasInfinity = true;
  u64 sign() const { return u64(1) << (exponentBits + fractionBits); }
  u64 infinity() const { return lowBits(exponentBits) << fractionBits; }
  u64 largest() const { return hasInfinity ? infinity() - 1 : sign() - 2; }
};

Format formatOf(Type t) {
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
  if (significand) {
    int least = 2 - (1 << (f.exponentBits - 1));
    int top = std::max(least, exponent + 63 - std::countl_zero(significand));
    int drop = top - f.fractionBits - exponent;
    u64 kept = drop <= 0 ? significand << -drop : drop < 64 ? significand >> drop : 0;
    bool half = drop > 0 && drop <= 64 && (significand >> (drop - 1) & 1);
    bool sticky = drop > 1 && (significand & lowBits(drop - 1));
    bool nearest = round == Round::Nearest || round == Round::NearestAway;
    bool outward = round == (negative ? Round::Down : Round::Up);
    if (nearest)
      kept += half && (sticky || (kept & 1) || round == Round::NearestAway);
    else
      kept += outward && (half || sticky);
    bits = (u64(top - least) << f.fractionBits) + kept;  // the hidden bit carries into the exponent
    if (bits > f.largest()) bits = f.largest() + (!finite && (nearest || outward));
  }
  return (bits | (negative ? f.sign() : 0)) << f.padding;
}

}  // namespace

u64 encodeAnyFloat(Type t, double value, Round round, bool finite) {
  u64 bits = std::bit_cast<u64>(value);
  if (t == F64) return bits;
  Format f = formatOf(t);
  bool negative = bits >> 63;
  int exponent = bits >> 52 & 0x7FF;
  if (value != value) return (f.sign() - 1) << f.padding;
  if (exponent == 0x7FF) return ((f.largest() + !finite) | (negative ? f.sign() : 0)) << f.padding;
  u64 significand = (bits & lowBits(52)) | u64(exponent != 0) << 52;
  return pack(f, negative, significand, std::max(exponent, 1) - 1075, round, finite);
}

u64 encodeInteger(Type t, bool negative, u64 magnitude, Round round) {
  return pack(formatOf(t), negative, magnitude, 0, round, false);
}

u64 flushSubnormal(Type t, u64 bits) {
  Format f = formatOf(t);
  return bits & f.infinity() << f.padding ? bits : bits & f.sign() << f.padding;
}

}  // namespace ptxrun
