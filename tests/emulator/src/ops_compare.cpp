// setp, set, selp and slct.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

enum Outcome : u8 { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

struct Comparison {
  Type type;
  u32 accepted;  // the outcomes that make it true
  int combine;   // -1, or and / or / xor with predicate `c`
  bool ftz;
  Operand a, b, c;

  Comparison(Decoder& d, Type t) : type(t) {
    static constexpr auto outcomes =
        std::to_array<u32>({2, 5, 1, 3, 4, 6, /* unordered */ 10, 13, 9, 11, 12, 14, 7, 8});
    int unsigned_order = is_float(t) || is_signed(t) ? -1 : d.pick({"lo", "ls", "hi", "hs"});
    accepted = outcomes[unsigned_order >= 0 ? unsigned_order + 2
                        : is_float(t) ? d.choose({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu",
                                                  "geu", "num", "nan"})
                                      : d.choose({"eq", "ne", "lt", "le", "gt", "ge"})];
    combine = d.pick({"and", "or", "xor"});
    ftz = is_float(t) && d.has("ftz");
    a = d.src(t), b = d.src(t);
    if (combine >= 0) c = d.src(Pred);
  }

  template <class X, class Y>
  u32 test(X x, Y y) const {
    u32 less = 0, equal = 0, greater = 0;
    for (u32 l = 0; l < 32; ++l) {
      less |= u32(x[l] < y[l]) << l;
      equal |= u32(x[l] == y[l]) << l;
      greater |= u32(x[l] > y[l]) << l;
    }
    return (accepted & Less ? less : 0) | (accepted & Equal ? equal : 0) | (accepted & Greater ? greater : 0) |
           (accepted & Unordered ? ~(less | equal | greater) : 0);
  }

  template <class T>
  u32 as(const Warp& w) const {
    return test(Source<T>(w, a), Source<T>(w, b));
  }

  // The lanes for which it holds; `half` selects one element of a pair.
  u32 evaluate(const Warp& w, int half = 0) const {
    if (!ftz) switch (type) {
        case B16:
        case U16: return as<u16>(w);
        case B32:
        case U32: return as<u32>(w);
        case B64:
        case U64: return as<u64>(w);
        case S16: return as<s16>(w);
        case S32: return as<s32>(w);
        case S64: return as<s64>(w);
        case F32: return as<float>(w);
        case F64: return as<double>(w);
        default: break;
      }
    Type t = element_of(type);
    auto value = [&](Operand o, int l) {
      u64 bits = w.get(o, l) >> 16 * half;
      return decode_float(t, ftz ? flush_subnormal(t, bits) : bits);
    };
    std::array<double, 32> x, y;
    for (int l = 0; l < 32; ++l) x[l] = value(a, l), y[l] = value(b, l);
    return test(x.data(), y.data());
  }

  u32 combined(const Warp& w, u32 bits) const {
    return combine < 0    ? bits
           : combine == 0 ? bits & w.predicate(c)
           : combine == 1 ? bits | w.predicate(c)
                          : bits ^ w.predicate(c);
  }
};

Type compared_type(Decoder& d) {
  return d.type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F16, F16x2, BF16, BF16x2, F32, F64});
}

void set_predicate(Decoder& d) {
  Type t = compared_type(d);
  auto dst = d.dst_and_predicate(Pred);
  d.emit([dst, c = Comparison(d, t)](Warp& w) {
    u32 first = c.evaluate(w), second = dst.second ? c.combined(w, is_pair(c.type) ? c.evaluate(w, 1) : ~first) : 0;
    w.set_predicate(dst.first, c.combined(w, first));
    if (dst.second) w.set_predicate(dst.second, second);
  });
}

void set(Decoder& d) {
  Type to = d.type({U16, U32, S16, S32, F16, F16x2, BF16, BF16x2, F32}), from = compared_type(d);
  u32 truth = is_float(to) ? encode_float(element_of(to), 1) : is_pair(from) ? 0xFFFF : ~0u;
  Operand dst = d.dst(to);
  d.emit([=, c = Comparison(d, from)](Warp& w) {
    u32 low = c.combined(w, c.evaluate(w)), high = is_pair(from) ? c.combined(w, c.evaluate(w, 1)) : 0;
    for (int l : Lanes{w.mask}) w.set(dst, l, (low >> l & 1 ? truth : 0) | (high >> l & 1 ? truth << 16 : 0));
  });
}

Type selected_type(Decoder& d) { return d.type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64}); }

void select_by_predicate(Decoder& d) {
  with_width(d, selected_type(d),
             [&]<class T>(T) { lanewise(d, [](T a, T b, bool p) -> T { return b ^ ((a ^ b) & (0 - T(p))); }); });
}

void select_by_sign(Decoder& d) {
  bool ftz = d.has("ftz");
  Type t = selected_type(d), by = d.type({S32, F32});
  with_width(d, t, [&]<class T>(T) {
    each_lane(d, [=](T a, T b, u32 c) {
      return (by == S32 ? s32(c) : decode_float(F32, ftz ? flush_subnormal(F32, c) : c)) >= 0 ? a : b;
    });
  });
}

const Opcodes compare_opcodes{
    {"setp", set_predicate}, {"set", set}, {"selp", select_by_predicate}, {"slct", select_by_sign}};

}  // namespace
}  // namespace ptxrun
