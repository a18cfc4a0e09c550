// f32 and f64 arithmetic. The .approx instructions return the host's accurate result.
#include <cfenv>

#include "lanewise.hpp"

namespace ptxrun {
namespace {

// Every f32 NaN that the GPU computes is 0x7FFFFFFF; f64 keeps payloads.
inline float canonical(float x) { return x != x ? std::bit_cast<float>(0x7FFFFFFF) : x; }
inline double canonical(double x) { return x; }

template <class T>
T flush(T x) {
  return std::fabs(x) < std::numeric_limits<T>::min() ? std::copysign(T(0), x) : x;
}

struct Mode {
  bool ftz = false, sat = false;
};

// Emits f(T...) with .ftz and .sat applied around it.
template <bool Vectorize, class F, class T, class... A>
void emit_with_mode(Decoder& d, Mode mode, F f, T (F::* /*unused*/)(A...) const) {
  if constexpr (Vectorize)
    if (!mode.ftz && !mode.sat) return lanewise(d, [f](A... a) { return canonical(f(a...)); });
  each_lane(d, [=](A... a) {
    T result = mode.ftz ? flush(f(flush(a)...)) : f(a...);
    return mode.sat ? saturate(result) : canonical(result);
  });
}
template <class F>
void fast(Decoder& d, Mode mode, F f) {
  emit_with_mode<true>(d, mode, f, &F::operator());
}
template <class F>
void slow(Decoder& d, Mode mode, F f) {
  emit_with_mode<false>(d, mode, f, &F::operator());
}

// Makes the instruction just emitted run in a directed rounding mode.
void apply_rounding(Decoder& d, Round round) {
  if (round == Round::Nearest) return;
  int mode = round == Round::Zero ? FE_TOWARDZERO : round == Round::Down ? FE_DOWNWARD : FE_UPWARD;
  d.emit([mode, inner = d.emitted()](Warp& w) {
    std::fesetround(mode);
    inner.run(inner.closure, w);
    std::fesetround(FE_TONEAREST);
  });
}

template <class T>
void approximate(Decoder& d, Mode mode) {
  Text op = d.opcode;
  if constexpr (std::is_same_v<T, double>) {
    if (mode.ftz && (op == "rcp" || op == "rsqrt")) {  // these two read and write only the upper word
      auto upper = [](double x) { return std::bit_cast<double>(std::bit_cast<u64>(x) & ~low_bits(32)); };
      return slow(d, mode, [=, root = op == "rsqrt"](double a) {
        return a != a ? a : upper(1 / (root ? std::sqrt(upper(a)) : upper(a)));
      });
    }
    d.require(op == "rsqrt", "unsupported type");
  }
  if (op == "div")  // a * (1 / b), and the reciprocal of a huge b is 0
    return slow(d, mode, [](T a, T b) { return std::fabs(b) > T(0x1p126) ? a * std::copysign(T(0), b) : a / b; });
  using Function = double (*)(double);
  Function f = op == "rcp"     ? Function([](double x) { return 1 / x; })
               : op == "rsqrt" ? Function([](double x) { return 1 / std::sqrt(x); })
               : op == "sqrt"  ? Function(std::sqrt)
               : op == "sin"   ? Function(std::sin)
               : op == "cos"   ? Function(std::cos)
               : op == "lg2"   ? Function(std::log2)
               : op == "ex2"   ? Function(std::exp2)
               : op == "tanh"  ? Function(std::tanh)
                               : nullptr;
  d.require(f, "this instruction has no .approx form");
  slow(d, mode, [f](T a) { return T(f(a)); });
}

template <class T>
void arithmetic(Decoder& d) {
  constexpr bool single = std::is_same_v<T, float>;
  Text op = d.opcode;
  Mode mode;
  if (d.has("approx")) return mode.ftz = d.has("ftz"), approximate<T>(d, mode);
  mode.ftz = (single || op == "rcp") && d.has("ftz");
  if (op == "abs") return fast(d, mode, [](T a) { return std::fabs(a); });
  if (op == "neg") return fast(d, mode, [](T a) { return -a; });
  if (op == "copysign") return lanewise(d, [](T sign, T a) { return std::copysign(a, sign); });
  if (op == "min" || op == "max") {
    bool max = op == "max", keep_nan = single && d.has("NaN"), xor_sign = single && d.has("xorsign") && d.has("abs");
    return slow(d, mode, [=](T a, T b) {
      if (!xor_sign) return min_or_max(max, keep_nan, a, b);
      return std::copysign(min_or_max(max, keep_nan, std::fabs(a), std::fabs(b)),
                           T(std::signbit(a) != std::signbit(b) ? -1 : 1));
    });
  }
  Round round;
  bool basic = op == "add" || op == "sub" || op == "mul", fused = op == "fma" || op == "mad";
  d.require(take_rounding(d, round) || basic || (op == "div" && single && d.has("full")),
            "a rounding mode or .approx is required");
  mode.sat = single && (basic || fused) && d.has("sat");
  if (op == "add")
    fast(d, mode, [](T a, T b) { return a + b; });
  else if (op == "sub")
    fast(d, mode, [](T a, T b) { return a - b; });
  else if (op == "mul")
    fast(d, mode, [](T a, T b) { return a * b; });
  else if (op == "div")
    fast(d, mode, [](T a, T b) { return a / b; });
  else if (fused)
    fast(d, mode, [](T a, T b, T c) { return std::fma(a, b, c); });
  else if (op == "rcp")
    slow(d, mode, [](T a) { return 1 / a; });
  else if (op == "sqrt")
    slow(d, mode, [](T a) { return std::sqrt(a); });
  else
    d.refuse(".approx is required");
  apply_rounding(d, round);
}

void test_property(Decoder& d) {
  int property = d.choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type t = d.type({F32, F64});
  Operand dst = d.dst(Pred), a = d.src(t);
  d.emit([=](Warp& w) {
    u32 result = 0;
    for (int l : Lanes{w.mask}) {
      double x = decode_float(t, w.get(a, l));
      bool subnormal = flush_subnormal(t, w.get(a, l)) != w.get(a, l);
      auto holds = std::to_array<bool>(
          {std::isfinite(x), std::isinf(x), x == x, x != x, std::isfinite(x) && !subnormal, subnormal});
      result |= u32(holds[property]) << l;
    }
    w.set_predicate(dst, result);
  });
}

// The opcodes shared with integers arrive through ops_integer.cpp.
const Opcodes float_opcodes{
    {"fma", decode_float_arithmetic},      {"rcp", decode_float_arithmetic}, {"sqrt", decode_float_arithmetic},
    {"rsqrt", decode_float_arithmetic},    {"sin", decode_float_arithmetic}, {"cos", decode_float_arithmetic},
    {"lg2", decode_float_arithmetic},      {"ex2", decode_float_arithmetic}, {"tanh", decode_float_arithmetic},
    {"copysign", decode_float_arithmetic}, {"testp", test_property},
};

}  // namespace

void decode_float_arithmetic(Decoder& d) {
  if (is_half(d.peek_type()))
    decode_half_arithmetic(d);
  else if (d.type({F32, F64}) == F32)
    arithmetic<float>(d);
  else
    arithmetic<double>(d);
}

}  // namespace ptxrun
