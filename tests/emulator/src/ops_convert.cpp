// cvt.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

template <class From, class To, class F>
void emitMap(Decoder& d, Operand dst, Operand src, F f) {
  d.emit([=](Warp& w) { applyToLanes<true, To>(w, dst, f, Source<From>(w, src)); });
}

// Emits dst = f(src). Either register may be wider than its type.
template <class F>
void convertWith(Decoder& d, Type to, Type from, F f) {
  Operand dst = d.dst(to, Decoder::OrWider), src = d.src(from, Decoder::OrWider);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) w.set(dst, l, f(w.get(src, l)));
  });
}

u64 clampTo(Type t, __int128 v) {
  __int128 most = lowBits(bitsOf(t) - isSigned(t));
  return std::clamp<__int128>(v, isSigned(t) ? -most - 1 : 0, most);
}

void integerToInteger(Decoder& d, Type to, Type from) {
  if (d.has("sat"))
    return convertWith(d, to, from, [=](u64 v) {
      return isSigned(from) ? clampTo(to, s64(extend(from, v))) : clampTo(to, extend(from, v));
    });
  Operand dst = d.dst(to, Decoder::OrWider), src = d.src(from, Decoder::OrWider);
  // extend(), without branches.
  auto sign = [](Type t) { return u64(isSigned(t)) << (bitsOf(t) - 1); };
  auto f = [m1 = lowBits(bitsOf(from)), s1 = sign(from), m2 = lowBits(bitsOf(to)), s2 = sign(to)](u64 v) {
    return (((((v & m1) ^ s1) - s1) & m2) ^ s2) - s2;
  };
  if (src.wide())
    dst.wide() ? emitMap<u64, u64>(d, dst, src, f) : emitMap<u64, u32>(d, dst, src, f);
  else
    dst.wide() ? emitMap<u32, u64>(d, dst, src, f) : emitMap<u32, u32>(d, dst, src, f);
}

void integerToFloat(Decoder& d, Type to, Type from) {
  Round round;
  d.require(takeRounding(d, round), "a rounding mode is required");
  d.has("ftz");  // no integer is subnormal
  bool sat = d.has("sat");
  if (to == F32 && round == Round::Nearest && !sat && bitsOf(from) <= 32)
    return convertWith(d, to, from, [=](u64 v) { return std::bit_cast<u32>(float(s64(extend(from, v)))); });
  convertWith(d, to, from, [=](u64 v) {
    v = extend(from, v);
    bool negative = isSigned(from) && s64(v) < 0;
    return sat ? encodeFloat(to, v && !negative) : encodeInteger(to, negative, negative ? 0 - v : v, round);
  });
}

double roundToInteger(int mode, double x) {
  return mode == 0 ? std::nearbyint(x) : mode == 1 ? std::trunc(x) : mode == 2 ? std::floor(x) : std::ceil(x);
}

void floatToInteger(Decoder& d, Type to, Type from) {
  int mode = d.choose({"rni", "rzi", "rmi", "rpi"});
  bool ftz = d.has("ftz") && from == F32;
  d.has("sat");  // always saturates
  u64 fromNan = from == F64 || bitsOf(to) == 64 ? extend(to, u64(1) << (bitsOf(to) - 1)) : 0;
  convertWith(d, to, from, [=](u64 v) {
    double x = roundToInteger(mode, decodeFloat(from, ftz ? flushSubnormal(F32, v) : v));
    return x != x                  ? fromNan
           : std::fabs(x) < 0x1p62 ? clampTo(to, s64(x))
                                   : clampTo(to, __int128(std::clamp(x, -0x1p65, 0x1p65)));
  });
}

void floatToFloat(Decoder& d, Type to, Type from) {
  Type in = elementOf(from), out = elementOf(to);
  if (bitsOf(in) == 8 || bitsOf(out) == 8) d.needsTarget(89);
  Round round = Round::NearestAway;
  bool rounds = (to == TF32 && d.has("rna")) || takeRounding(d, round);
  d.require(rounds || (bitsOf(out) >= bitsOf(in) && to != TF32), "a rounding mode is required");
  int integral = to == from ? d.pick({"rni", "rzi", "rmi", "rpi"}) : -1;
  bool ftz = d.has("ftz"), sat = d.has("sat"), relu = d.has("relu"), finite = d.has("satfinite");
  d.require(finite || bitsOf(out) != 8, ".satfinite is required");
  auto one = [=](u64 v) {
    double x = decodeFloat(in, ftz && in == F32 ? flushSubnormal(F32, v) : v);
    if (integral >= 0) x = roundToInteger(integral, x);
    u64 bits = encodeFloat(out, sat ? saturate(x) : relu && x <= 0 ? 0 : x, round, finite);
    return ftz && out == F32 ? flushSubnormal(F32, bits) : bits;
  };
  if (isPair(from)) {
    d.require(isPair(to), "unsupported pair of types");
    convertWith(d, to, from, [=](u64 v) {
      return one(v >> bitsOf(in) & lowBits(bitsOf(in))) << bitsOf(out) | one(v & lowBits(bitsOf(in)));
    });
  } else if (isPair(to)) {  // the first source goes in the upper half
    d.require(from == F32, "unsupported pair of types");
    Operand dst = d.dst(to), high = d.src(from), low = d.src(from);
    d.emit([=](Warp& w) {
      for (int l : Lanes{w.mask}) w.set(dst, l, one(w.get(high, l)) << bitsOf(out) | one(w.get(low, l)));
    });
  } else {
    d.require(bitsOf(in) > 8 && bitsOf(out) > 8, "8-bit floats convert only in pairs");
    convertWith(d, to, from, one);
  }
}

void pack(Decoder& d) {
  d.choose({"sat"});
  Type to = d.type({U4, S4, U8, S8, U16, S16});
  d.type({S32});
  auto both = [to](s32 a, s32 b) -> u32 {
    return (clampTo(to, a) & lowBits(bitsOf(to))) << bitsOf(to) | (clampTo(to, b) & lowBits(bitsOf(to)));
  };
  if (bitsOf(to) == 16) return eachLane(d, both);
  d.type({B32});
  eachLane(d, [=](s32 a, s32 b, u32 c) { return c << 2 * bitsOf(to) | both(a, b); });
}

void convert(Decoder& d) {
  if (d.has("pack")) return pack(d);
  Type to = d.type(), from = d.type();
  auto isInteger = [](Type t) { return t >= U4 && !isFloat(t) && !isPair(t) && bitsOf(t) >= 8; };
  auto isScalarFloat = [](Type t) { return t == F16 || t == BF16 || t == F32 || t == F64; };
  if (isFloat(to) && isFloat(from))
    floatToFloat(d, to, from);
  else if (isInteger(to) && isInteger(from))
    integerToInteger(d, to, from);
  else if (isInteger(to) && isScalarFloat(from))
    floatToInteger(d, to, from);
  else if (isScalarFloat(to) && isInteger(from))
    integerToFloat(d, to, from);
  else
    d.refuse("unsupported pair of types");
}

const Opcodes opcodes{{"cvt", convert}};

}  // namespace
}  // namespace ptxrun
