// f16, f16x2, bf16 and bf16x2 arithmetic: computed in double and rounded once.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

// a * b + c, rounded to odd so that a second rounding to 16 bits is still correct.
double fused_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c;
  double part = sum - product, error = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<u64>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

struct HalfMode {
  Type type;
  bool ftz, sat = false, relu = false;
};

template <Type t, int arity, class F>
void emit_elements(Decoder& d, HalfMode mode, F f) {
  Operand dst = d.dst(mode.type);
  std::array<Operand, arity> src;
  for (int i = 0; i < arity; ++i) src[i] = d.src(mode.type);
  d.emit([=](Warp& w) {
    auto flush = [&](u64 bits) { return mode.ftz ? flush_subnormal(t, bits) : bits; };
    for (int l : Lanes{w.mask}) {
      u32 out = 0;
      for (int at = 0; at < bits_of(mode.type); at += 16) {
        std::array<double, 3> x = {};
        for (int i = 0; i < arity; ++i) x[i] = decode_float(t, flush(u16(w.get(src[i], l) >> at)));
        double r = f(x[0], x[1], x[2]);
        out |= flush(encode_float(t, mode.sat ? saturate(r) : mode.relu && r <= 0 ? 0 : r)) << at;
      }
      w.set(dst, l, out);
    }
  });
}

template <int arity, class F>
void emit_halves(Decoder& d, HalfMode mode, F f) {
  element_of(mode.type) == F16 ? emit_elements<F16, arity>(d, mode, f) : emit_elements<BF16, arity>(d, mode, f);
}

}  // namespace

void decode_half_arithmetic(Decoder& d) {
  Text op = d.opcode;
  HalfMode mode{d.type(), d.has("ftz")};
  bool brain = element_of(mode.type) == BF16;
  if (brain || op == "min" || op == "max") d.needs_target(80);
  if (op == "add" || op == "sub" || op == "mul") {
    if (brain) d.needs_target(90);
    d.has("rn");
    mode.sat = !brain && d.has("sat");
    emit_halves<2>(d, mode, [c = op[0]](double a, double b, double) {
      return c == 'a' ? a + b : c == 's' ? a - b : a * b;
    });
  } else if (op == "fma") {
    d.choose({"rn"});
    mode.sat = !brain && d.has("sat");
    mode.relu = d.has("relu");
    emit_halves<3>(d, mode, [](double a, double b, double c) { return fused_to_odd(a, b, c); });
  } else if (op == "min" || op == "max") {
    bool max = op == "max", keep_nan = d.has("NaN");
    emit_halves<2>(d, mode, [=](double a, double b, double) { return min_or_max(max, keep_nan, a, b); });
  } else if (op == "neg" || op == "abs") {
    emit_halves<1>(d, mode, [neg = op == "neg"](double a, double, double) { return neg ? -a : std::fabs(a); });
  } else if (op == "ex2" || op == "tanh") {
    d.choose({"approx"});
    emit_halves<1>(d, mode,
                   [ex2 = op == "ex2"](double a, double, double) { return ex2 ? std::exp2(a) : std::tanh(a); });
  } else {
    d.refuse("unsupported type");
  }
}

}  // namespace ptxrun
