// Intrinsics as TVMScript. One that TVM lacks prints as an external call of its own name.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/script/cuda.hpp"

namespace tirpp::detail {

inline bool is_on_one_vector(const ir::Call& call) {
  return call.args.size() == 1 && call.args[0] && call.args[0]->dtype.is_fixed_vector();
}

/// For a function that TVM has only for scalars.
inline void ExprScript::lane_by_lane(const ir::Call& call) {
  repeating(call.args, 1, Level::any, [&](const std::vector<ir::Expr>& vector, Level /*context*/) {
    std::vector<ir::Expr> results;
    std::vector<ir::Expr> order;
    for (const ir::Expr& lane : script_lanes(vector[0])) {
      order.emplace_back(ir::constant(static_cast<int>(results.size())));
      results.emplace_back(ir::make<ir::Call>(call.dtype.scalar(), call.op, std::vector{lane}));
    }
    put("T.Shuffle([", results, "], [", order, "])");
  });
}

inline void ExprScript::intrinsic(const ir::Call& call, Level context) {
  using ir::Intrinsic;
  if (static_cast<std::size_t>(call.op) >= intrinsic_table.size()) {
    return external("T.call_extern(", call.dtype, "unknown", call.args);
  }
  const IntrinsicRow& row = row_of(call.op);
  const std::vector<ir::Expr>& args = call.args;
  if (args.size() == 2 && args[0] && args[1]) {
    switch (call.op) {
      case Intrinsic::bitwise_and: return integer_operator(call, {"&", Level::bit_and}, "BitwiseAnd", context);
      case Intrinsic::bitwise_or: return integer_operator(call, {"|", Level::bit_or}, "BitwiseOr", context);
      case Intrinsic::bitwise_xor: return integer_operator(call, {"^", Level::bit_xor}, "BitwiseXor", context);
      case Intrinsic::shift_left: return integer_operator(call, {"<<", Level::shift}, "LShift", context);
      case Intrinsic::shift_right: return integer_operator(call, {">>", Level::shift}, "RShift", context);
      case Intrinsic::ceildiv: return ceildiv(call, context);
      default: break;
    }
  }
  switch (row.signature) {
    case Signature::float_unary:
    case Signature::float_binary:
    case Signature::float_ternary:
    case Signature::float_test: return math(call);
    case Signature::int_unary:
      if (call.op == Intrinsic::bitwise_not && args.size() == 1) return prefix({"~", Level::unary}, args[0], context);
      if (call.op == Intrinsic::clz && args.size() == 1) return leading_zeros(call);
      [[fallthrough]];
    case Signature::int_binary:
    case Signature::shift:
    case Signature::choice:
    case Signature::address: return put("T.", row.name, '(', args, ')');
    case Signature::reinterpret: return put("T.reinterpret(", call.dtype, ", ", args, ')');
    case Signature::barrier: return put("T.cuda.cta_sync(", args, ')');
    case Signature::warp_barrier:
      if (args.size() == 1 && is_integer(args[0], 0xFFFFFFFF)) return put("T.cuda.warp_sync()");
      break;
    case Signature::shuffle:
      return put("T.tvm_warp_shuffle",
                 call.op == ir::Intrinsic::shfl_idx ? "" : row.name.substr(std::string_view("shfl").size()), '(', args,
                 ", ", concat(warp_size), ')');
    case Signature::vote: return put("T.cuda.ballot_sync(", args, ')');
    case Signature::fence:
    case Signature::atomic_load:
    case Signature::atomic_store:
    case Signature::atomic_update:
    case Signature::atomic_compare: return ordered(call);
    case Signature::prefetch: return put("T.ptx.prefetch.global_.L2(", args, ')');
    case Signature::print: return print_line(call);
    case Signature::external:
      if (args.empty() || args[0].as<ir::StringImm>() == nullptr) break;
      if (call.op == Intrinsic::inline_ptx && has_ptx_wrapper(call)) return inline_ptx(call);
      if (call.op == Intrinsic::inline_ptx || args.size() < 2 || args[1].as<ir::StringImm>() == nullptr) break;
      return device_call(args[0].as<ir::StringImm>()->value, {args.begin() + 2, args.end()},
                         args[1].as<ir::StringImm>()->value, call.dtype);
    case Signature::instruction:
    case Signature::query:
    case Signature::alias: break;
  }
  external(row.effect == Effect::none ? "T.call_pure_extern(" : "T.call_extern(", call.dtype, row.name, args);
}

inline void ExprScript::integer_operator(const ir::Call& call, Operator op, std::string_view constructor,
                                         Level context) {
  const ir::Expr& a = call.args[0];
  ir::Expr b = call.args[1];
  const auto* constant = b.as<ir::IntImm>();
  const bool shifts = op.level == Level::shift;
  // TVM's operators refuse to shift past the width, and Python would compute with two constants itself.
  const bool too_far = shifts && constant != nullptr && static_cast<Bits>(constant->value) >= a->dtype.dl_bits;
  const bool plain = !too_far && (constant == nullptr || !is_constant(a));
  // A shift has its left operand's type, where TVM would take the wider of the two.
  if (shifts && b->dtype != a->dtype) {
    b = constant != nullptr && !too_far ? make_integer(a->dtype, constant->value, {}) : ir::make<ir::Cast>(a->dtype, b);
  }
  plain ? infix(op, a, b, context) : put("T.", constructor, '(', a, ", ", b, ')');
}

/// TVM's `clz` takes one integer of 32 or 64 bits, and gives an int32.
inline void ExprScript::leading_zeros(const ir::Call& call) {
  const DataType dtype = call.dtype;
  if (is_on_one_vector(call)) return lane_by_lane(call);
  if (dtype == dtype_of<int>) return put("T.clz(", call.args, ')');
  if (dtype.bits() >= 32) return put("T.Cast(", dtype, ", T.clz(", call.args, "))");
  put("T.Cast(", dtype, ", T.clz(T.Cast(\"int32\", ", call.args, ") & ", concat((1U << dtype.bits()) - 1), ") - ",
      concat(32 - dtype.bits()), ')');
}

/// `T.ceildiv` is `(a + b - 1) // b`, which is wrong for a negative divisor and in a type that wraps.
inline void ExprScript::ceildiv(const ir::Call& call, Level context) {
  const DataType dtype = call.dtype;
  if (dtype.is_signed() && dtype.bits() >= 32 && (is_positive(call.args[1]) || call.args[1]->is<ir::SizeVar>())) {
    return put("T.ceildiv(", call.args, ')');
  }
  // TVM cannot compile a floor division of a `Let`'s variable, so small operands are written twice instead.
  repeating(call.args, 6, context, [&](const std::vector<ir::Expr>& pair, Level level) {
    ir::Expr zero = make_integer(dtype.scalar(), 0, {});
    if (dtype.is_fixed_vector()) zero = ir::make<ir::Broadcast>(zero, dtype.lanes());
    const ir::Expr inexact = ir::make<ir::NE>(ir::make<ir::FloorMod>(pair[0], pair[1]), zero);
    infix({"+", Level::sum}, ir::make<ir::FloorDiv>(pair[0], pair[1]), ir::make<ir::Cast>(dtype, inexact), level);
  });
}

inline void ExprScript::math(const ir::Call& call) {
  // TVM has no `expm1`, and its `round` takes ties to even. C and CUDA have both, for scalar floats and doubles.
  const bool from_c = call.op == ir::Intrinsic::expm1 || call.op == ir::Intrinsic::round;
  const bool scalar_only = from_c || call.op == ir::Intrinsic::isinf || call.op == ir::Intrinsic::isfinite;
  if (scalar_only && is_on_one_vector(call)) return lane_by_lane(call);
  // Several of TVM's own functions refuse bfloat16 and the fp8 types. What a function refuses goes through float32.
  const DataType given = call.args.empty() ? DataType{} : type(call.args[0]);
  const bool widens = given.is_float() && (from_c ? given.bits() < 32 : given.code() != TypeCode::floating);
  const DataType computed = widens ? given.with_code(TypeCode::floating).with_bits(32) : given;
  const bool narrows = widens && call.dtype.is_float();
  const std::string_view name = row_of(call.op).name;
  if (narrows) put("T.Cast(", call.dtype, ", ");
  from_c ? put("T.call_pure_extern(", computed, ", \"", name, computed.bits() == 32 ? "f\", " : "\", ")
         : put("T.", name, '(');
  each(call.args, [&](const ir::Expr& arg) { widens ? put("T.Cast(", computed, ", ", arg, ')') : put(arg); });
  put(narrows ? "))" : ")");
}

/// A fence or an atomic. TVM has three, each with one order and scope; the others spell theirs out.
inline void ExprScript::ordered(const ir::Call& call) {
  constexpr std::array scopes{"cta", "device", "system"};
  const std::string_view name = row_of(call.op).name;
  std::vector<ir::Expr> args = call.args;
  if (args.size() < 2) return external("T.call_extern(", call.dtype, name, args);
  ir::Expr& order = args[args.size() - 2];
  ir::Expr& scope = args.back();
  if (is_integer(scope, static_cast<int>(MemoryScope::device))) {
    if (call.op == ir::Intrinsic::fence && is_integer(order, static_cast<int>(MemoryOrder::seq_cst))) {
      return put("T.cuda.thread_fence()");
    }
    if ((call.op == ir::Intrinsic::atomic_add || call.op == ir::Intrinsic::atomic_cas) &&
        is_integer(order, static_cast<int>(MemoryOrder::relaxed))) {
      args.resize(args.size() - 2);
      return put("T.cuda.", name, '(', args, ')');
    }
  }
  const auto spell = [](ir::Expr& code, const auto& words) {
    const auto* index = code.as<ir::IntImm>();
    if (index != nullptr && static_cast<Bits>(index->value) < words.size()) {
      code = ir::make<ir::StringImm>(words[index->value]);
    }
  };
  spell(order, order_names);
  spell(scope, scopes);
  external("T.call_extern(", call.dtype, name, args);
}

}  // namespace tirpp::detail
