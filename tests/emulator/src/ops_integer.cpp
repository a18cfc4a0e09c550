// Integer arithmetic.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

Type integer_type(Decoder& d) { return d.type({U16, U32, U64, S16, S32, S64}); }
s32 clamp32(s64 v) { return std::clamp<s64>(v, INT32_MIN, INT32_MAX); }

// The upper half of a full product.
u64 high_product(Type t, u64 a, u64 b) {
  auto widen = [t](u64 v) { return is_signed(t) ? u128(s128(s64(extend(t, v)))) : u128(extend(t, v)); };
  return widen(a) * widen(b) >> bits_of(t);
}

// add.cc, addc, sub.cc, subc, mad.cc and madc. Subtraction adds the complement, so its flag means "no borrow".
// The PTX manual says otherwise, but NVVM's own 128-bit division reads it that way with addc.
void with_carry(Decoder& d) {
  bool takes_carry = d.opcode.ends_with("c"), gives_carry = d.has("cc") || !takes_carry;
  bool subtract = d.opcode.starts_with("sub"), multiply = d.opcode.starts_with("mad");
  bool high = multiply && d.choose({"lo", "hi"}) != 0;
  Type t = d.type({U32, U64, S32, S64});
  Operand dst = d.dst(t), a = d.src(t), factor = multiply ? d.src(t) : Operand{}, b = d.src(t);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      u64 x = w.get(a, l), y = w.get(b, l), in = takes_carry ? w.carry >> l & 1 : subtract;
      if (multiply) x = (high ? high_product(t, x, w.get(factor, l)) : x * w.get(factor, l)) & low_bits(bits_of(t));
      u128 sum = u128(x) + (subtract ? ~y & low_bits(bits_of(t)) : y) + in;
      w.set(dst, l, sum);
      if (gives_carry) w.carry = (w.carry & ~(1u << l)) | u32(sum >> bits_of(t) & 1) << l;
    }
  });
}

void add_or_sub(Decoder& d) {
  if (is_float(d.peek_type())) return decode_float_arithmetic(d);
  if (d.has("cc")) return with_carry(d);
  bool add = d.opcode == "add";
  if (d.has("sat")) {
    d.type({S32});
    return each_lane(d, [add](s32 a, s32 b) { return clamp32(add ? s64(a) + b : s64(a) - b); });
  }
  if (add && is_pair(d.peek_type())) {
    d.type({U16x2, S16x2});
    return lanewise(d, [](u32 a, u32 b) { return u16(a + b) | ((a >> 16) + (b >> 16)) << 16; });
  }
  with_width(d, integer_type(d), [&]<class T>(T) {
    if (add)
      lanewise(d, [](T a, T b) -> T { return a + b; });
    else
      lanewise(d, [](T a, T b) -> T { return a - b; });
  });
}

template <class Narrow, class Wide>
void multiply_wide(Decoder& d, bool accumulate) {
  if (accumulate)
    lanewise(d, [](Narrow a, Narrow b, Wide c) -> Wide { return Wide(a) * Wide(b) + c; });
  else
    lanewise(d, [](Narrow a, Narrow b) -> Wide { return Wide(a) * Wide(b); });
}

void mul_or_mad(Decoder& d) {
  if (is_float(d.peek_type())) return decode_float_arithmetic(d);
  bool mad = d.opcode == "mad";
  if (mad && d.has("cc")) return with_carry(d);
  enum : u8 { Low, High, Wide };
  int part = d.choose({"lo", "hi", "wide"});
  Type t = integer_type(d);
  if (part == Wide) {
    d.require(bits_of(t) < 64, ".wide needs a 16- or 32-bit type");
    return t == U16   ? multiply_wide<u16, u32>(d, mad)
           : t == S16 ? multiply_wide<s16, u32>(d, mad)
           : t == U32 ? multiply_wide<u32, u64>(d, mad)
                      : multiply_wide<s32, u64>(d, mad);
  }
  if (mad && part == High && t == S32 && d.has("sat"))
    return each_lane(d, [](s32 a, s32 b, s32 c) { return clamp32((s64(a) * b >> 32) + c); });
  with_width(d, t, [&]<class T>(T) {
    if (part == Low && mad)
      lanewise(d, [](T a, T b, T c) -> T { return Stored<T>(a) * b + c; });
    else if (part == Low)
      lanewise(d, [](T a, T b) -> T { return Stored<T>(a) * b; });
    else if (mad)
      each_lane(d, [t](T a, T b, T c) -> T { return high_product(t, a, b) + c; });
    else
      each_lane(d, [t](T a, T b) -> T { return high_product(t, a, b); });
  });
}

void multiply24(Decoder& d) {
  int shift = d.choose({"lo", "hi"}) * 16;
  bool sign = d.type({U32, S32}) == S32;
  auto product = [=](u32 a, u32 b) -> u32 {
    return (sign ? sign_extend(a, 24) * sign_extend(b, 24) : s64(a & 0xFFFFFF) * (b & 0xFFFFFF)) >> shift;
  };
  if (d.opcode == "mul24")
    each_lane(d, product);
  else
    each_lane(d, [=](u32 a, u32 b, u32 c) { return product(a, b) + c; });
}

// Division by zero is unspecified and does not trap; here it gives all ones.
void div_or_rem(Decoder& d) {
  bool divide = d.opcode == "div";
  if (divide && is_float(d.peek_type())) return decode_float_arithmetic(d);
  with_integer(d, integer_type(d), [&]<class T>(T) {
    each_lane(d, [divide](T a, T b) -> T {
      if (b == 0) return T(-1);
      if (std::is_signed_v<T> && b == T(-1)) return divide ? 0 - u64(a) : 0;
      return divide ? a / b : a % b;
    });
  });
}

void abs_or_neg(Decoder& d) {
  if (is_float(d.peek_type())) return decode_float_arithmetic(d);
  bool always = d.opcode == "neg";
  with_width(d, d.type({S16, S32, S64}), [&]<class T>(T) {
    lanewise(d, [always](T a) -> T { return always || std::make_signed_t<T>(a) < 0 ? 0 - a : a; });
  });
}

void min_or_max_integer(Decoder& d) {
  if (is_float(d.peek_type())) return decode_float_arithmetic(d);
  bool max = d.opcode == "max", relu = d.has("relu");
  if (relu || is_pair(d.peek_type())) {
    Type element = element_of(d.type({U16x2, S16x2, S32}));
    return each_lane(d, [=](u32 a, u32 b) {
      u32 out = 0;
      for (int at = 0; at < 32; at += bits_of(element)) {
        s64 x = extend(element, a >> at), y = extend(element, b >> at), r = max ? std::max(x, y) : std::min(x, y);
        out |= (relu && r < 0 ? 0 : r & low_bits(bits_of(element))) << at;
      }
      return out;
    });
  }
  with_integer(d, integer_type(d), [&]<class T>(T) {
    if (max)
      lanewise(d, [](T a, T b) -> T { return a > b ? a : b; });
    else
      lanewise(d, [](T a, T b) -> T { return a < b ? a : b; });
  });
}

void sum_of_absolute_difference(Decoder& d) {
  with_integer(d, integer_type(d), [&]<class T>(T) {
    each_lane(d, [](T a, T b, T c) -> T { return u64(c) + (a < b ? u64(b) - u64(a) : u64(a) - u64(b)); });
  });
}

void dot_product(Decoder& d) {
  int count = d.opcode == "dp4a" ? 4 : 2, skip = count == 2 ? 16 * d.choose({"lo", "hi"}) : 0;
  bool signed_a = d.type({U32, S32}) == S32, signed_b = d.type({U32, S32}) == S32;
  Type ta = count == 4 ? (signed_a ? S8 : U8) : (signed_a ? S16 : U16), tb = signed_b ? S8 : U8;
  each_lane(d, [=](u32 a, u32 b, u32 c) {
    for (int i = 0; i < count; ++i) c += extend(ta, a >> i * bits_of(ta)) * extend(tb, b >> (skip + 8 * i));
    return c;
  });
}

// vabsdiff2 and vabsdiff4 without selectors, as __vabsdiffu4 and __vsadu4 use them.
void packed_absolute_difference(Decoder& d) {
  int bits = d.opcode == "vabsdiff4" ? 8 : 16;
  auto element = [&] { return d.type({U32, S32}) == S32 ? (bits == 8 ? S8 : S16) : (bits == 8 ? U8 : U16); };
  Type td = element(), ta = element(), tb = element();
  bool sum = d.has("add");
  u64 limit = !sum && d.has("sat") ? low_bits(bits - int(is_signed(td))) : ~u64(0);
  each_lane(d, [=](u32 a, u32 b, u32 c) {
    u32 out = sum ? c : 0;
    for (int at = 0; at < 32; at += bits) {
      u64 difference = std::min<u64>(std::abs(s64(extend(ta, a >> at) - extend(tb, b >> at))), limit);
      out += sum ? difference : (difference & low_bits(bits)) << at;
    }
    return out;
  });
}

const Opcodes integer_opcodes{
    {"add", add_or_sub},
    {"sub", add_or_sub},
    {"mul", mul_or_mad},
    {"mad", mul_or_mad},
    {"addc", with_carry},
    {"subc", with_carry},
    {"madc", with_carry},
    {"mul24", multiply24},
    {"mad24", multiply24},
    {"div", div_or_rem},
    {"rem", div_or_rem},
    {"abs", abs_or_neg},
    {"neg", abs_or_neg},
    {"min", min_or_max_integer},
    {"max", min_or_max_integer},
    {"sad", sum_of_absolute_difference},
    {"dp4a", dot_product},
    {"dp2a", dot_product},
    {"vabsdiff2", packed_absolute_difference},
    {"vabsdiff4", packed_absolute_difference},
};

}  // namespace
}  // namespace ptxrun
