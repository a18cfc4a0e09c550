// The table of everything that a `Call` can call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tirpp/detail/ir/instruction_list.hpp"
#include "tirpp/ir/node.hpp"
#include "tirpp/support/target.hpp"

// X(name, signature, effect). The signatures and effects are explained below, and PTX instructions have a list of
// their own.
// clang-format off
#define TIRPP_INTRINSICS(X) \
  X(exp, float_unary, none) X(exp2, float_unary, none) X(expm1, float_unary, none) \
  X(log, float_unary, none) X(log2, float_unary, none) X(log10, float_unary, none) X(log1p, float_unary, none) \
  X(sqrt, float_unary, none) X(rsqrt, float_unary, none) X(erf, float_unary, none) \
  X(sin, float_unary, none) X(cos, float_unary, none) X(tan, float_unary, none) \
  X(asin, float_unary, none) X(acos, float_unary, none) X(atan, float_unary, none) \
  X(sinh, float_unary, none) X(cosh, float_unary, none) X(tanh, float_unary, none) \
  X(asinh, float_unary, none) X(acosh, float_unary, none) X(atanh, float_unary, none) \
  X(floor, float_unary, none) X(ceil, float_unary, none) X(trunc, float_unary, none) \
  X(round, float_unary, none) X(nearbyint, float_unary, none) X(fabs, float_unary, none) \
  X(pow, float_binary, none) X(atan2, float_binary, none) X(fmod, float_binary, none) \
  X(hypot, float_binary, none) X(copysign, float_binary, none) X(fma, float_ternary, none) \
  X(isnan, float_test, none) X(isinf, float_test, none) X(isfinite, float_test, none) \
  X(bitwise_and, int_binary, none) X(bitwise_or, int_binary, none) X(bitwise_xor, int_binary, none) \
  X(ceildiv, int_binary, none) X(shift_left, shift, none) X(shift_right, shift, none) \
  X(bitwise_not, int_unary, none) X(popcount, int_unary, none) X(clz, int_unary, none) \
  X(reinterpret, reinterpret, none) X(if_then_else, choice, none) X(address_of, address, none) \
  X(sm_count, query, none) X(max_active_clusters, query, none) X(may_alias, alias, hint) \
  X(prefetch, prefetch, hint) X(print, print, writes) \
  X(inline_ptx, external, writes) X(call_extern, external, writes) \
  X(cta_sync, barrier, synchronizes) X(warp_sync, warp_barrier, synchronizes) X(fence, fence, synchronizes) \
  X(shfl_idx, shuffle, synchronizes) X(shfl_up, shuffle, synchronizes) \
  X(shfl_down, shuffle, synchronizes) X(shfl_xor, shuffle, synchronizes) X(ballot, vote, synchronizes) \
  X(atomic_load, atomic_load, reads) X(atomic_store, atomic_store, writes) \
  X(atomic_add, atomic_update, writes) X(atomic_min, atomic_update, writes) X(atomic_max, atomic_update, writes) \
  X(atomic_and, atomic_update, writes) X(atomic_or, atomic_update, writes) X(atomic_xor, atomic_update, writes) \
  X(atomic_exchange, atomic_update, writes) X(atomic_cas, atomic_compare, writes)
// clang-format on

namespace tirpp {

/// The order of an atomic or a fence, with the meaning it has in C++.
enum class MemoryOrder : std::uint8_t {
  relaxed,  ///< Atomic, but orders no other access.
  acquire,  ///< Later accesses stay after it.
  release,  ///< Earlier accesses stay before it.
  acq_rel,  ///< Both acquire and release.
  seq_cst,  ///< Both, and part of one total order.
};

/// The threads that an atomic or a fence is ordered against.
enum class MemoryScope : std::uint8_t {
  cta,     ///< The threads of this thread block.
  device,  ///< All threads on this GPU.
  system,  ///< All threads on every GPU and on the host.
};

namespace ir {

/// What a `Call` calls.
enum class Intrinsic : std::uint8_t {
#define TIRPP_ENUMERATOR(name, ...) name,
  TIRPP_INTRINSICS(TIRPP_ENUMERATOR) TIRPP_MMA_VARIANTS(TIRPP_ENUMERATOR) TIRPP_INSTRUCTIONS(TIRPP_ENUMERATOR)
#undef TIRPP_ENUMERATOR
};

}  // namespace ir

namespace detail {

/// F is a float type and I an integer type, of any lanes. An order and a scope are int32 constants.
enum class Signature : std::uint8_t {
  float_unary,     ///< (F) -> F
  float_binary,    ///< (F, F) -> F
  float_ternary,   ///< (F, F, F) -> F
  float_test,      ///< (F) -> bool
  int_unary,       ///< (I) -> I
  int_binary,      ///< (I, I) -> I
  shift,           ///< (I, any integer type of those lanes) -> I
  reinterpret,     ///< (T) -> any type of the same size; neither is bool. (data pointer) -> uint64
  choice,          ///< (scalar bool, T, T) -> T
  address,         ///< (BufferLoad) -> handle. Nothing is loaded.
  query,           ///< () -> int32, known at the launch
  alias,           ///< (data pointer, data pointer) -> void
  prefetch,        ///< (address_of) -> void
  print,           ///< (texts and values) -> void
  external,        ///< (for `call_extern` a name; the code; values and addresses) -> any type
  barrier,         ///< () -> void
  warp_barrier,    ///< (uint32 mask) -> void
  fence,           ///< (order, scope) -> void
  shuffle,         ///< (uint32 mask, T value, int32 lane or distance, int32 constant width) -> T
  vote,            ///< (uint32 mask, scalar bool) -> uint32
  instruction,     ///< As its descriptor spells out.
  atomic_load,     ///< (address_of, order, scope) -> T
  atomic_store,    ///< (address_of, T value, order, scope) -> void
  atomic_update,   ///< (address_of, T value, order, scope) -> the old T
  atomic_compare,  ///< (address_of, T expected, T desired, order, scope) -> the old T
};

enum class Effect : std::uint8_t {
  none,
  hint,          ///< Tells the compiler something, and runs no code.
  synchronizes,  ///< Waits for other threads, or orders memory.
  reads,         ///< Reads memory that another thread may be writing.
  writes,        ///< Changes memory, or anything else.
};

struct IntrinsicRow {
  ir::Intrinsic id{};
  std::string_view name;
  Signature signature{};
  Effect effect{};
};

inline constexpr std::array intrinsic_table{
#define TIRPP_ROW(name, signature, effect) \
  IntrinsicRow{ir::Intrinsic::name, #name, Signature::signature, Effect::effect},
    TIRPP_INTRINSICS(TIRPP_ROW)
#undef TIRPP_ROW
#define TIRPP_ROW(name, effect, ...) IntrinsicRow{ir::Intrinsic::name, #name, Signature::instruction, Effect::effect},
#define TIRPP_MMA(name, ...) TIRPP_ROW(name, writes, )
        TIRPP_MMA_VARIANTS(TIRPP_MMA) TIRPP_INSTRUCTIONS(TIRPP_ROW)
#undef TIRPP_MMA
#undef TIRPP_ROW
};
#undef TIRPP_INTRINSICS

constexpr const IntrinsicRow& row_of(ir::Intrinsic id) { return intrinsic_table[static_cast<std::size_t>(id)]; }

/// A function of `<cmath>`, by its name there.
constexpr bool is_float_math(ir::Intrinsic op) {
  using enum Signature;
  const Signature form = row_of(op).signature;
  return form == float_unary || form == float_binary || form == float_ternary || form == float_test;
}

/// One that computes each lane of its result from that lane of its operands.
constexpr bool is_arithmetic(ir::Intrinsic op) {
  const Signature form = row_of(op).signature;
  return is_float_math(op) || form == Signature::int_unary || form == Signature::int_binary || form == Signature::shift;
}

constexpr bool is_atomic(ir::Intrinsic op) {
  using enum Signature;
  const Signature form = row_of(op).signature;
  return form == atomic_load || form == atomic_store || form == atomic_update || form == atomic_compare;
}

/// Whether it keeps its place among the accesses of its thread, as anything does that runs code and is not pure.
constexpr bool is_ordered(ir::Intrinsic op) {
  return row_of(op).effect != Effect::none && row_of(op).effect != Effect::hint;
}

constexpr bool is_instruction(ir::Intrinsic op) { return row_of(op).signature == Signature::instruction; }

/// One that may use memory, barriers or the state of a warp, unlike those that count as arithmetic or as a shuffle.
constexpr bool is_stateful_instruction(ir::Intrinsic op) {
  return is_instruction(op) && row_of(op).effect == Effect::writes;
}

/// Whether the GPU has this atomic for this type.
constexpr bool has_atomic(ir::Intrinsic op, DataType dtype) {
  if (dtype.is_vector() || dtype.bits() < 16) return false;
  using enum ir::Intrinsic;
  return dtype.is_integer() || (op != atomic_and && op != atomic_or && op != atomic_xor);
}

inline constexpr std::array order_names{"relaxed", "acquire", "release", "acq_rel", "seq_cst"};

/// Whether an atomic or a fence may have this order.
constexpr bool allows_order(ir::Intrinsic op, MemoryOrder order) {
  if (op == ir::Intrinsic::fence) return order != MemoryOrder::relaxed;
  if (op == ir::Intrinsic::atomic_load) return order != MemoryOrder::release && order != MemoryOrder::acq_rel;
  if (op == ir::Intrinsic::atomic_store) return order != MemoryOrder::acquire && order != MemoryOrder::acq_rel;
  return true;
}

constexpr bool is_shuffle_width(std::int64_t width) {
  return width >= 1 && width <= warp_size && (width & (width - 1)) == 0;
}

/// A node from `Add` to `Not`, or a call of a pure arithmetic intrinsic.
struct Operation {
  constexpr Operation(ir::Kind node, ir::Intrinsic callee = {}) : kind(node), intrinsic(callee) {}
  constexpr Operation(ir::Intrinsic callee) : intrinsic(callee) {}

  ir::Kind kind = ir::Kind::Call;
  ir::Intrinsic intrinsic;  ///< Of a `Call`.
};

}  // namespace detail
}  // namespace tirpp
