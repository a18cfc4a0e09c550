// Integer arithmetic.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

using s128 = __int128;
using u128 = unsigned __int128;

Type integerType(Decoder& d) { return d.type({U16, U32, U64, S16, S32, S64}); }
s32 clamp32(s64 v) { return std::clamp<s64>(v, INT32_MIN, INT32_MAX); }

// The upper half of a full product.
u64 highProduct(Type t, u64 a, u64 b) {
  auto widen = [t](u64 v) { return isSigned(t) ? u128(s128(s64(extend(t, v)))) : u128(extend(t, v)); };
  return widen(a) * widen(b) >> bitsOf(t);
}

// add.cc, addc, sub.cc, subc, mad.cc and madc. Subtraction adds the complement, so its flag means "no borrow".
// The PTX manual says otherwise, but NVVM's own 128-bit division reads it that way with addc.
void withCarry(Decoder& d) {
  bool takesCarry = d.opcode.ends_with("c"), givesCarry = d.has("cc") || !takesCarry;
  bool subtract = d.opcode.starts_with("sub"), multiply = d.opcode.starts_with("mad");
  bool high = multiply && d.choose({"lo", "hi"});
  Type t = d.type({U32, U64, S32, S64});
  Operand dst = d.dst(t), a = d.src(t), factor = multiply ? d.src(t) : Operand{}, b = d.src(t);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      u64 x = w.get(a, l), y = w.get(b, l), in = takesCarry ? w.carry >> l & 1 : subtract;
      if (multiply) x = (high ? highProduct(t, x, w.get(factor, l)) : x * w.get(factor, l)) & lowBits(bitsOf(t));
      u128 sum = u128(x) + (subtract ? ~y & lowBits(bitsOf(t)) : y) + in;
      w.set(dst, l, sum);
      if (givesCarry) w.carry = (w.carry & ~(1u << l)) | u32(sum >> bitsOf(t) & 1) << l;
    }
  });
}

void addOrSub(Decoder& d) {
  if (isFloat(d.peekType())) return decodeFloatArithmetic(d);
  if (d.has("cc")) return withCarry(d);
  bool add = d.opcode == "add";
  if (d.has("sat")) {
    d.type({S32});
    return eachLane(d, [add](s32 a, s32 b) { return clamp32(add ? s64(a) + b : s64(a) - b); });
  }
  if (add && isPair(d.peekType())) {
    d.type({U16x2, S16x2});
    return lanewise(d, [](u32 a, u32 b) { return u16(a + b) | ((a >> 16) + (b >> 16)) << 16; });
  }
  withWidth(d, integerType(d), [&]<class T>(T) {
    if (add)
      lanewise(d, [](T a, T b) -> T { return a + b; });
    else
      lanewise(d, [](T a, T b) -> T { return a - b; });
  });
}

template <class Narrow, class Wide>
void multiplyWide(Decoder& d, bool accumulate) {
  if (accumulate)
    lanewise(d, [](Narrow a, Narrow b, Wide c) -> Wide { return Wide(a) * Wide(b) + c; });
  else
    lanewise(d, [](Narrow a, Narrow b) -> Wide { return Wide(a) * Wide(b); });
}

void mulOrMad(Decoder& d) {
  if (isFloat(d.peekType())) return decodeFloatArithmetic(d);
  bool mad = d.opcode == "mad";
  if (mad && d.has("cc")) return withCarry(d);
  enum { Low, High, Wide };
  int part = d.choose({"lo", "hi", "wide"});
  Type t = integerType(d);
  if (part == Wide) {
    d.require(bitsOf(t) < 64, ".wide needs a 16- or 32-bit type");
    return t == U16   ? multiplyWide<u16, u32>(d, mad)
           : t == S16 ? multiplyWide<s16, u32>(d, mad)
           : t == U32 ? multiplyWide<u32, u64>(d, mad)
                      : multiplyWide<s32, u64>(d, mad);
  }
  if (mad && part == High && t == S32 && d.has("sat"))
    return eachLane(d, [](s32 a, s32 b, s32 c) { return clamp32((s64(a) * b >> 32) + c); });
  withWidth(d, t, [&]<class T>(T) {
    if (part == Low && mad)
      lanewise(d, [](T a, T b, T c) -> T { return Stored<T>(a) * b + c; });
    else if (part == Low)
      lanewise(d, [](T a, T b) -> T { return Stored<T>(a) * b; });
    else if (mad)
      eachLane(d, [t](T a, T b, T c) -> T { return highProduct(t, a, b) + c; });
    else
      eachLane(d, [t](T a, T b) -> T { return highProduct(t, a, b); });
  });
}

void multiply24(Decoder& d) {
  int shift = d.choose({"lo", "hi"}) * 16;
  bool sign = d.type({U32, S32}) == S32;
  auto product = [=](u32 a, u32 b) -> u32 {
    return (sign ? signExtend(a, 24) * signExtend(b, 24) : s64(a & 0xFFFFFF) * (b & 0xFFFFFF)) >> shift;
  };
  if (d.opcode == "mul24")
    eachLane(d, product);
  else
    eachLane(d, [=](u32 a, u32 b, u32 c) { return product(a, b) + c; });
}

// Division by zero is unspecified and does not trap; here it gives all ones.
void divOrRem(Decoder& d) {
  bool divide = d.opcode == "div";
  if (divide && isFloat(d.peekType())) return decodeFloatArithmetic(d);
  withInteger(d, integerType(d), [&]<class T>(T) {
    eachLane(d, [divide](T a, T b) -> T {
      if (b == 0) return T(-1);
      if (std::is_signed_v<T> && b == T(-1)) return divide ? 0 - u64(a) : 0;
      return divide ? a / b : a % b;
    });
  });
}

void absOrNeg(Decoder& d) {
  if (isFloat(d.peekType())) return decodeFloatArithmetic(d);
  bool always = d.opcode == "neg";
  withWidth(d, d.type({S16, S32, S64}), [&]<class T>(T) {
    lanewise(d, [always](T a) -> T { return always || std::make_signed_t<T>(a) < 0 ? 0 - a : a; });
  });
}

void minOrMaxInteger(Decoder& d) {
  if (isFloat(d.peekType())) return decodeFloatArithmetic(d);
  bool max = d.opcode == "max", relu = d.has("relu");
  if (relu || isPair(d.peekType())) {
    Type element = elementOf(d.type({U16x2, S16x2, S32}));
    return eachLane(d, [=](u32 a, u32 b) {
      u32 out = 0;
      for (int at = 0; at < 32; at += bitsOf(element)) {
        s64 x = extend(element, a >> at), y = extend(element, b >> at), r = max ? std::max(x, y) : std::min(x, y);
        out |= (relu && r < 0 ? 0 : r & lowBits(bitsOf(element))) << at;
      }
      return out;
    });
  }
  withInteger(d, integerType(d), [&]<class T>(T) {
    if (max)
      lanewise(d, [](T a, T b) -> T { return a > b ? a : b; });
    else
      lanewise(d, [](T a, T b) -> T { return a < b ? a : b; });
  });
}

void sumOfAbsoluteDifference(Decoder& d) {
  withInteger(d, integerType(d), [&]<class T>(T) {
    eachLane(d, [](T a, T b, T c) -> T { return u64(c) + (a < b ? u64(b) - u64(a) : u64(a) - u64(b)); });
  });
}

void dotProduct(Decoder& d) {
  int count = d.opcode == "dp4a" ? 4 : 2, skip = count == 2 ? 16 * d.choose({"lo", "hi"}) : 0;
  bool signedA = d.type({U32, S32}) == S32, signedB = d.type({U32, S32}) == S32;
  Type ta = count == 4 ? (signedA ? S8 : U8) : (signedA ? S16 : U16), tb = signedB ? S8 : U8;
  eachLane(d, [=](u32 a, u32 b, u32 c) {
    for (int i = 0; i < count; ++i) c += extend(ta, a >> i * bitsOf(ta)) * extend(tb, b >> (skip + 8 * i));
    return c;
  });
}

// vabsdiff2 and vabsdiff4 without selectors, as __vabsdiffu4 and __vsadu4 use them.
void packedAbsoluteDifference(Decoder& d) {
  int bits = d.opcode == "vabsdiff4" ? 8 : 16;
  auto element = [&] { return d.type({U32, S32}) == S32 ? (bits == 8 ? S8 : S16) : (bits == 8 ? U8 : U16); };
  Type td = element(), ta = element(), tb = element();
  bool sum = d.has("add");
  u64 limit = !sum && d.has("sat") ? lowBits(bits - isSigned(td)) : ~u64(0);
  eachLane(d, [=](u32 a, u32 b, u32 c) {
    u32 out = sum ? c : 0;
    for (int at = 0; at < 32; at += bits) {
      u64 difference = std::min<u64>(std::abs(s64(extend(ta, a >> at) - extend(tb, b >> at))), limit);
      out += sum ? difference : (difference & lowBits(bits)) << at;
    }
    return out;
  });
}

const Opcodes opcodes{
    {"add", addOrSub},
    {"sub", addOrSub},
    {"mul", mulOrMad},
    {"mad", mulOrMad},
    {"addc", withCarry},
    {"subc", withCarry},
    {"madc", withCarry},
    {"mul24", multiply24},
    {"mad24", multiply24},
    {"div", divOrRem},
    {"rem", divOrRem},
    {"abs", absOrNeg},
    {"neg", absOrNeg},
    {"min", minOrMaxInteger},
    {"max", minOrMaxInteger},
    {"sad", sumOfAbsoluteDifference},
    {"dp4a", dotProduct},
    {"dp2a", dotProduct},
    {"vabsdiff2", packedAbsoluteDifference},
    {"vabsdiff4", packedAbsoluteDifference},
};

}  // namespace
}  // namespace ptxrun
