// Logic, shifts and bit fields.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

template <class Op>
void logic(Decoder& d) {
  Type t = d.type({Pred, B16, B32, B64});
  if (t != Pred) return with_width(d, t, [&]<class T>(T) { lanewise(d, [](T a, T b) -> T { return Op{}(a, b); }); });
  Operand dst = d.dst(t), a = d.src(t), b = d.src(t);
  d.emit([=](Warp& w) { w.set_predicate(dst, Op{}(w.predicate(a), w.predicate(b))); });
}

void invert(Decoder& d) {
  Type t = d.type({Pred, B16, B32, B64});
  if (t != Pred) return with_width(d, t, [&]<class T>(T) { lanewise(d, [](T a) -> T { return ~a; }); });
  Operand dst = d.dst(t), a = d.src(t);
  d.emit([=](Warp& w) { w.set_predicate(dst, ~w.predicate(a)); });
}

void logical_not(Decoder& d) {
  with_width(d, d.type({B16, B32, B64}), [&]<class T>(T) { each_lane(d, [](T a) -> T { return !a; }); });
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
void shift_left(Decoder& d) {
  with_width(d, d.type({B16, B32, B64}), [&]<class T>(T) {
    lanewise(d, [](T a, u32 n) -> T {
      return (Stored<T>(a) << (n & (8 * sizeof(T) - 1))) & (0 - Stored<T>(n < 8 * sizeof(T)));
    });
  });
}

void shift_right(Decoder& d) {
  with_integer(d, d.type({B16, B32, B64, U16, U32, U64, S16, S32, S64}), [&]<class T>(T) {
    lanewise(d, [](T a, u32 n) -> T {
      constexpr u32 last = 8 * sizeof(T) - 1;
      return (a >> (n < last ? n : last)) & (0 - T(std::is_signed_v<T> || n <= last));
    });
  });
}

void funnel_shift(Decoder& d) {
  bool right = d.choose({"l", "r"}) != 0, clamp = d.choose({"wrap", "clamp"}) != 0;
  d.type({B32});
  each_lane(d, [=](u32 low, u32 high, u32 n) -> u32 {
    n = clamp ? std::min(n, 32u) : n & 31;
    return (u64(high) << 32 | low) >> (right ? n : 32 - n);
  });
}

void permute(Decoder& d) {
  d.type({B32});
  // Each named mode is four fixed selectors.
  static constexpr std::array<std::array<u16, 4>, 6> selectors{{{0x3210, 0x4321, 0x5432, 0x6543},
                                                                {0x5670, 0x6701, 0x7012, 0x0123},
                                                                {0x0000, 0x1111, 0x2222, 0x3333},
                                                                {0x3210, 0x3211, 0x3222, 0x3333},
                                                                {0x0000, 0x1110, 0x2210, 0x3210},
                                                                {0x1010, 0x3232, 0x1010, 0x3232}}};
  int mode = d.pick({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  each_lane(d, [mode](u32 a, u32 b, u32 selector) {
    if (mode >= 0) selector = selectors[mode][selector & 3];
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
  bits_of(t) == 32 ? f(u32{}) : f(u64{});
}

void count_bits(Decoder& d) {
  bool ones = d.opcode == "popc";
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    each_lane(d, [ones](T a) -> u32 { return ones ? std::popcount(a) : std::countl_zero(a); });
  });
}

void reverse_bits(Decoder& d) {
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    each_lane(d, [](T a) {
      T out = 0;
      for (size_t i = 0; i < 8 * sizeof(T); ++i) out = out << 1 | (a >> i & 1);
      return out;
    });
  });
}

void find_highest_bit(Decoder& d) {
  bool shift_amount = d.has("shiftamt");
  Type t = d.type({U32, U64, S32, S64});
  with32or64(t, [&]<class T>(T) {
    each_lane(d, [=](T a) -> u32 {
      if (is_signed(t) && s64(extend(t, a)) < 0) a = ~a;
      return !a ? ~0u : shift_amount ? std::countl_zero(a) : bits_of(t) - 1 - std::countl_zero(a);
    });
  });
}

void find_nth_set(Decoder& d) {
  d.type({B32});
  each_lane(d, [](u32 mask, u32 at, s32 offset) {
    if (offset == 0) return at < 32 && (mask >> at & 1) ? at : ~0u;
    for (s64 left = std::abs(s64(offset)); at < 32; at += offset > 0 ? 1 : -1)
      if ((mask >> at & 1) && !--left) return at;
    return ~0u;
  });
}

void extract_field(Decoder& d) {
  Type t = d.type({U32, U64, S32, S64});
  with32or64(t, [&]<class T>(T) {
    each_lane(d, [t](T a, u32 at, u32 length) -> T {
      at &= 0xFF, length = std::min(length & 0xFF, 64u);
      if (!is_signed(t)) return at < 64 ? u64(a) >> at & low_bits(length) : 0;
      return length ? sign_extend(s64(extend(t, a)) >> std::min(at, 63u), length) : 0;
    });
  });
}

void insert_field(Decoder& d) {
  with32or64(d.type({B32, B64}), [&]<class T>(T) {
    each_lane(d, [](T field, T into, u32 at, u32 length) -> T {
      at &= 0xFF;
      if (at >= 64) return into;
      u64 mask = low_bits(length & 0xFF) << at;
      return (into & ~mask) | (u64(field) << at & mask);
    });
  });
}

void extend_field(Decoder& d) {
  bool clamp = d.choose({"wrap", "clamp"}) != 0, sign = d.type({U32, S32}) == S32;
  each_lane(d, [=](u32 a, u32 n) -> u32 {
    n = clamp ? std::min(n, 32u) : n & 31;
    return sign && n ? sign_extend(a, n) : a & low_bits(n);
  });
}

void bit_mask(Decoder& d) {
  bool clamp = d.choose({"wrap", "clamp"}) != 0;
  d.type({B32});
  each_lane(d, [=](u32 at, u32 n) -> u32 {
    return clamp ? low_bits(std::min(n, 32u)) << std::min(at, 32u) : low_bits(n & 31) << (at & 31);
  });
}

const Opcodes bits_opcodes{
    {"and", logic<std::bit_and<>>},
    {"or", logic<std::bit_or<>>},
    {"xor", logic<std::bit_xor<>>},
    {"not", invert},
    {"cnot", logical_not},
    {"lop3", lop3},
    {"shl", shift_left},
    {"shr", shift_right},
    {"shf", funnel_shift},
    {"prmt", permute},
    {"popc", count_bits},
    {"clz", count_bits},
    {"brev", reverse_bits},
    {"bfind", find_highest_bit},
    {"fns", find_nth_set},
    {"bfe", extract_field},
    {"bfi", insert_field},
    {"szext", extend_field},
    {"bmsk", bit_mask},
};

}  // namespace
}  // namespace ptxrun
