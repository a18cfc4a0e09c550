// cvt.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

template <class From, class To, class F>
void emit_map(Decoder& d, Operand dst, Operand src, F f) {
  d.emit([=](Warp& w) { apply_to_lanes<true, To>(w, dst, f, Source<From>(w, src)); });
}

// Emits dst = f(src). Either register may be wider than its type.
template <class F>
void convert_with(Decoder& d, Type to, Type from, F f) {
  Operand dst = d.dst(to, Decoder::OrWider), src = d.src(from, Decoder::OrWider);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) w.set(dst, l, f(w.get(src, l)));
  });
}

u64 clamp_to(Type t, s128 v) {
  s128 most = low_bits(bits_of(t) - int(is_signed(t)));
  return std::clamp<s128>(v, is_signed(t) ? -most - 1 : 0, most);
}

void integer_to_integer(Decoder& d, Type to, Type from) {
  if (d.has("sat"))
    return convert_with(d, to, from, [=](u64 v) {
      return is_signed(from) ? clamp_to(to, s64(extend(from, v))) : clamp_to(to, extend(from, v));
    });
  Operand dst = d.dst(to, Decoder::OrWider), src = d.src(from, Decoder::OrWider);
  // extend(), without branches.
  auto sign = [](Type t) { return u64(is_signed(t)) << (bits_of(t) - 1); };
  auto f = [m1 = low_bits(bits_of(from)), s1 = sign(from), m2 = low_bits(bits_of(to)), s2 = sign(to)](u64 v) {
    return (((((v & m1) ^ s1) - s1) & m2) ^ s2) - s2;
  };
  if (src.wide())
    dst.wide() ? emit_map<u64, u64>(d, dst, src, f) : emit_map<u64, u32>(d, dst, src, f);
  else
    dst.wide() ? emit_map<u32, u64>(d, dst, src, f) : emit_map<u32, u32>(d, dst, src, f);
}

void integer_to_float(Decoder& d, Type to, Type from) {
  Round round;
  d.require(take_rounding(d, round), "a rounding mode is required");
  d.has("ftz");  // no integer is subnormal
  bool sat = d.has("sat");
  if (to == F32 && round == Round::Nearest && !sat && bits_of(from) <= 32)
    return convert_with(d, to, from, [=](u64 v) { return std::bit_cast<u32>(float(s64(extend(from, v)))); });
  convert_with(d, to, from, [=](u64 v) {
    v = extend(from, v);
    bool negative = is_signed(from) && s64(v) < 0;
    return sat ? encode_float(to, v && !negative) : encode_integer(to, negative, negative ? 0 - v : v, round);
  });
}

double round_to_integer(int mode, double x) {
  return mode == 0 ? std::nearbyint(x) : mode == 1 ? std::trunc(x) : mode == 2 ? std::floor(x) : std::ceil(x);
}

void float_to_integer(Decoder& d, Type to, Type from) {
  int mode = d.choose({"rni", "rzi", "rmi", "rpi"});
  bool ftz = d.has("ftz") && from == F32;
  d.has("sat");  // always saturates
  u64 from_nan = from == F64 || bits_of(to) == 64 ? extend(to, u64(1) << (bits_of(to) - 1)) : 0;
  convert_with(d, to, from, [=](u64 v) {
    double x = round_to_integer(mode, decode_float(from, ftz ? flush_subnormal(F32, v) : v));
    return x != x                  ? from_nan
           : std::fabs(x) < 0x1p62 ? clamp_to(to, s64(x))
                                   : clamp_to(to, s128(std::clamp(x, -0x1p65, 0x1p65)));
  });
}

void float_to_float(Decoder& d, Type to, Type from) {
  Type in = element_of(from), out = element_of(to);
  if (bits_of(in) == 8 || bits_of(out) == 8) d.needs_target(89);
  if (out == BF16 || to == TF32 || is_pair(to)) d.needs_target(80);
  Round round = Round::NearestAway;
  bool rounds = (to == TF32 && d.has("rna")) || take_rounding(d, round);
  d.require(rounds || (bits_of(out) >= bits_of(in) && to != TF32), "a rounding mode is required");
  int integral = to == from ? d.pick({"rni", "rzi", "rmi", "rpi"}) : -1;
  bool ftz = d.has("ftz"), sat = d.has("sat"), relu = d.has("relu"), finite = d.has("satfinite");
  d.require(finite || bits_of(out) != 8, ".satfinite is required");
  auto one = [=](u64 v) {
    double x = decode_float(in, ftz && in == F32 ? flush_subnormal(F32, v) : v);
    if (integral >= 0) x = round_to_integer(integral, x);
    u64 bits = encode_float(out, sat ? saturate(x) : relu && x <= 0 ? 0 : x, round, finite);
    return ftz && out == F32 ? flush_subnormal(F32, bits) : bits;
  };
  if (is_pair(from)) {
    d.require(is_pair(to), "unsupported pair of types");
    convert_with(d, to, from, [=](u64 v) {
      return one(v >> bits_of(in) & low_bits(bits_of(in))) << bits_of(out) | one(v & low_bits(bits_of(in)));
    });
  } else if (is_pair(to)) {  // the first source goes in the upper half
    d.require(from == F32, "unsupported pair of types");
    Operand dst = d.dst(to), high = d.src(from), low = d.src(from);
    d.emit([=](Warp& w) {
      for (int l : Lanes{w.mask}) w.set(dst, l, one(w.get(high, l)) << bits_of(out) | one(w.get(low, l)));
    });
  } else {
    d.require(bits_of(in) > 8 && bits_of(out) > 8, "8-bit floats convert only in pairs");
    convert_with(d, to, from, one);
  }
}

void pack(Decoder& d) {
  d.choose({"sat"});
  Type to = d.type({U4, S4, U8, S8, U16, S16});
  d.type({S32});
  auto both = [to](s32 a, s32 b) -> u32 {
    return (clamp_to(to, a) & low_bits(bits_of(to))) << bits_of(to) | (clamp_to(to, b) & low_bits(bits_of(to)));
  };
  if (bits_of(to) == 16) return each_lane(d, both);
  d.type({B32});
  each_lane(d, [=](s32 a, s32 b, u32 c) { return c << 2 * bits_of(to) | both(a, b); });
}

void convert(Decoder& d) {
  if (d.has("pack")) return pack(d);
  Type to = d.type(), from = d.type();
  auto is_integer = [](Type t) { return t >= U4 && !is_float(t) && !is_pair(t) && bits_of(t) >= 8; };
  auto is_scalar_float = [](Type t) { return t == F16 || t == BF16 || t == F32 || t == F64; };
  if (is_float(to) && is_float(from))
    float_to_float(d, to, from);
  else if (is_integer(to) && is_integer(from))
    integer_to_integer(d, to, from);
  else if (is_integer(to) && is_scalar_float(from))
    float_to_integer(d, to, from);
  else if (is_scalar_float(to) && is_integer(from))
    integer_to_float(d, to, from);
  else
    d.refuse("unsupported pair of types");
}

const Opcodes convert_opcodes{{"cvt", convert}};

}  // namespace
}  // namespace ptxrun
