// PTX types and state spaces.
#pragma once
#include "base.hpp"

namespace ptxrun {

// clang-format off
enum Type : u8 {
  NoType, Pred, B8, B16, B32, B64, B128,
  U4, U8, U16, U32, U64, U16x2,
  S4, S8, S16, S32, S64, S16x2,
  F16, F16x2, BF16, BF16x2, TF32, F32, F64, E4M3, E4M3x2, E5M2, E5M2x2,
};
// clang-format on

struct TypeInfo {
  Text name;
  int bits;
};
constexpr auto type_infos = std::to_array<TypeInfo>({
    {"", 0},       {"pred", 1}, {"b8", 8},     {"b16", 16},    {"b32", 32},    {"b64", 64},
    {"b128", 128}, {"u4", 4},   {"u8", 8},     {"u16", 16},    {"u32", 32},    {"u64", 64},
    {"u16x2", 32}, {"s4", 4},   {"s8", 8},     {"s16", 16},    {"s32", 32},    {"s64", 64},
    {"s16x2", 32}, {"f16", 16}, {"f16x2", 32}, {"bf16", 16},   {"bf16x2", 32}, {"tf32", 32},
    {"f32", 32},   {"f64", 64}, {"e4m3", 8},   {"e4m3x2", 16}, {"e5m2", 8},    {"e5m2x2", 16},
});

constexpr int bits_of(Type t) { return type_infos[t].bits; }
constexpr int bytes_of(Type t) { return type_infos[t].bits / 8; }
constexpr bool is_float(Type t) { return t >= F16; }
constexpr bool is_signed(Type t) { return t >= S4 && t <= S16x2; }
constexpr bool is_pair(Type t) { return type_infos[t].name.ends_with("x2"); }
constexpr bool is_half(Type t) { return t >= F16 && t <= BF16x2; }
// The type of one half of an x2 type; other types are their own element.
constexpr Type element_of(Type t) { return t == U16x2 ? U16 : t == S16x2 ? S16 : is_pair(t) ? Type(t - 1) : t; }
// The low bits of `v` as a value of integer type `t`, widened to 64 bits.
constexpr u64 extend(Type t, u64 v) { return is_signed(t) ? sign_extend(v, bits_of(t)) : v & low_bits(bits_of(t)); }

inline Type type_named(Text name) {
  for (size_t t = 1; t < std::size(type_infos); ++t)
    if (type_infos[t].name == name) return Type(t);
  return NoType;
}

// Shared is shared::cta, Cluster is shared::cluster.
enum class Space : u8 { Generic, Global, Const, Param, Local, Shared, Cluster };

}  // namespace ptxrun
