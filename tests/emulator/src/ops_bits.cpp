// Logic, shifts and bit fields.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

template <class Op>
void logic(Decoder& d) {
  Type t = d.type({Pred, B16, B32, B64});
  if (t != Pred) return withWidth(d, t, [&]<class T>(T) { lanewise(d, [](T a, T b) -> T { return Op{}(a, b); }); });
  Operand dst = d.dst(t), a = d.src(t), b = d.src(t);
  d.emit([=](Warp& w) { w.setPredicate(dst, Op{}(w.predicate(a), w.predicate(b))); });
}

void invert(Decoder& d) {
  Type t = d.type({Pred, B16, B32, B64});
  if (t != Pred) return withWidth(d, t, [&]<class T>(T) { lanewise(d, [](T a) -> T { return ~a; }); });
  Operand dst = d.dst(t), a = d.src(t);
  d.emit([=](Warp& w) { w.setPredicate(dst, ~w.predicate(a)); });
}

void logicalNot(Decoder& d) {
  withWidth(d, d.type({B16, B32, B64}), [&]<class T>(T) { eachLane(d, [](T a) -> T { return !a; }); });
}

void lop3(Decoder& d) {
  d.type({B32});
  lanewise(d, [](u32 a, u32 b, u32 c, u32 table) {
    auto entry = [=](int i) { return 0 - (table >> i & 1); };
    auto select = [](u32 by, u32 one, u32 zero) { return (by & one) | (~by & zero); };
    auto half = [&](int i) {
      return select(b, select(c, entry(i + 3), entry(i + 2)), select(c, entry(i + 1), entry(i)));
    };
    return select(a, half(4), half(0));
  });
}

// Shift amounts are clamped to the width.
void shiftLeft(Decoder& d) {
  withWidth(d, d.type({B16, B32, B64}), [&]<class T>(T) {
    lanewise(d, [](T a, u32 n) -> T {
      return (Stored<T>(a) << (n & (8 * sizeof(T) - 1))) & (0 - Stored<T>(n < 8 * sizeof(T)));
    });
  });
}

void shiftRight(Decoder& d) {
  withInteger(d, d.type({B16, B32, B64, U16, U32, U64, S16, S32, S64}), [&]<class T>(T) {
    lanewise(d, [](T a, u32 n) -> T {
      constexpr u32 last = 8 * sizeof(T) - 1;
      return (a >> (n < last ? n : last)) & (0 - T(std::is_signed_v<T> || n <= last));
    });
  });
}

void funnelShift(Decoder& d) {
  bool right = d.choose({"l", "r"}), clamp = d.choose({"wrap", "clamp"});
  d.type({B32});
  eachLane(d, [=](u32 low, u32 high, u32 n) -> u32 {
    n = clamp ? std::min(n, 32u) : n & 31;
    return (u64(high) << 32 | low) >> (right ? n : 32 - n);
  });
}

void permute(Decoder& d) {
  d.type({B32});
  // Each named mode is four fixed selectors.
  static constexpr u16 kSelectors[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                           {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                           {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  int mode = d.pick({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  eachLane(d, [mode](u32 a, u32 b, u32 selector) {
    if (mode >= 0) selector = kSelectors[mode][selector & 3];
    u32 out = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      s8 byte = (u64(b) << 32 | a) >> 8 * (selector & 7);
      out |= u32(u8(selector & 8 ? byte >> 7 : byte)) << 8 * i;
    }
    return out;
  });
}

template <class F>
void with32or64(Type t, F f) {
  bitsOf(t) == 32 ? f(u32{}) : f(u64{});
}

void countBits(Decoder& d) {
  bool ones = d.opcode == "popc";
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    eachLane(d, [ones](T a) -> u32 { return ones ? std::popcount(a) : std::countl_zero(a); });
  });
}

void reverseBits(Decoder& d) {
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    eachLane(d, [](T a) {
      T out = 0;
      for (size_t i = 0; i < 8 * sizeof(T); ++i) out = out << 1 | (a >> i & 1);
      return out;
    });
  });
}

void findHighestBit(Decoder& d) {
  bool shiftAmount = d.has("shiftamt");
  Type t = d.type({U32, U64, S32, S64});
  with32or64(t, [&]<class T>(T) {
    eachLane(d, [=](T a) -> u32 {
      if (isSigned(t) && s64(extend(t, a)) < 0) a = ~a;
      return !a ? ~0u : shiftAmount ? std::countl_zero(a) : bitsOf(t) - 1 - std::countl_zero(a);
    });
  });
}

void findNthSet(Decoder& d) {
  d.type({B32});
  eachLane(d, [](u32 mask, u32 at, s32 offset) {
    if (offset == 0) return at < 32 && (mask >> at & 1) ? at : ~0u;
    for (s64 left = std::abs(s64(offset)); at < 32; at += offset > 0 ? 1 : -1)
      if ((mask >> at & 1) && !--left) return at;
    return ~0u;
  });
}

void extractField(Decoder& d) {
  Type t = d.type({U32, U64, S32, S64});
  with32or64(t, [&]<class T>(T) {
    eachLane(d, [t](T a, u32 at, u32 length) -> T {
      at &= 0xFF, length = std::min(length & 0xFF, 64u);
      if (!isSigned(t)) return at < 64 ? u64(a) >> at & lowBits(length) : 0;
      return length ? signExtend(s64(extend(t, a)) >> std::min(at, 63u), length) : 0;
    });
  });
}

void insertField(Decoder& d) {
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    eachLane(d, [](T field, T into, u32 at, u32 length) -> T {
      if ((at &= 0xFF) >= 64) return into;
      u64 mask = lowBits(length & 0xFF) << at;
      return (into & ~mask) | (u64(field) << at & mask);
    });
  });
}

void extendField(Decoder& d) {
  bool clamp = d.choose({"wrap", "clamp"}), sign = d.type({U32, S32}) == S32;
  eachLane(d, [=](u32 a, u32 n) -> u32 {
    n = clamp ? std::min(n, 32u) : n & 31;
    return sign && n ? signExtend(a, n) : a & lowBits(n);
  });
}

void bitMask(Decoder& d) {
  bool clamp = d.choose({"wrap", "clamp"});
  d.type({B32});
  eachLane(d, [=](u32 at, u32 n) -> u32 {
    return clamp ? lowBits(std::min(n, 32u)) << std::min(at, 32u) : lowBits(n & 31) << (at & 31);
  });
}

const Opcodes opcodes{
    {"and", logic<std::bit_and<>>},
    {"or", logic<std::bit_or<>>},
    {"xor", logic<std::bit_xor<>>},
    {"not", invert},
    {"cnot", logicalNot},
    {"lop3", lop3},
    {"shl", shiftLeft},
    {"shr", shiftRight},
    {"shf", funnelShift},
    {"prmt", permute},
    {"popc", countBits},
    {"clz", countBits},
    {"brev", reverseBits},
    {"bfind", findHighestBit},
    {"fns", findNthSet},
    {"bfe", extractField},
    {"bfi", insertField},
    {"szext", extendField},
    {"bmsk", bitMask},
};

}  // namespace
}  // namespace ptxrun
