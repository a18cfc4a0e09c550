// Reading the operands of an instruction, an atomic or a fence that the verifier has accepted.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "tirpp/detail/ir/instruction_table.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

inline int constant_at(const ir::Call& call, std::size_t i) {
  return static_cast<int>(call.args[i].as<ir::IntImm>()->value);
}

inline int last_constant(const ir::Call& call) { return constant_at(call, call.args.size() - 1); }

/// Of an atomic or a fence.
inline MemoryOrder memory_order_of(const ir::Call& call) {
  return static_cast<MemoryOrder>(constant_at(call, call.args.size() - 2));
}
inline MemoryScope memory_scope_of(const ir::Call& call) { return static_cast<MemoryScope>(last_constant(call)); }

/// An instruction that moves a box through a tensor map. Its first operand is the shared end, and its second the box's
/// corner.
constexpr bool is_tensor_copy(ir::Intrinsic op) { return instruction_of(op).family == Family::tensor_copy; }

inline std::vector<int> box_of(const ir::Call& copy) {
  std::vector<int> box;
  for (std::size_t i = instruction_of(copy.op).operands.size(); i < copy.args.size(); ++i)
    box.push_back(constant_at(copy, i));
  return box;
}

inline int swizzle_of(const ir::Call& copy) { return constant_at(copy, instruction_of(copy.op).operands.size() - 1); }

/// Where the operands of a wgmma are.
struct WgmmaOperand {
  static constexpr std::size_t accumulator = 0, accumulates = 1, n = 2, b = 3, a = 8;
};

constexpr bool is_wgmma(ir::Intrinsic op) { return instruction_of(op).family == Family::wgmma; }

inline const WgmmaRow& wgmma_row(const ir::Call& call) {
  return *find_wgmma(addressed(call.args[WgmmaOperand::b])->dtype);
}

/// How many registers of the local array that is operand `i` a wgmma takes.
inline int wgmma_register_count(const ir::Call& call, std::size_t i) {
  return i == WgmmaOperand::accumulator ? constant_at(call, WgmmaOperand::n) / 2 : 4;
}

/// The layout of the shared matrix that is operand `i` of a wgmma.
struct MatrixOperand {
  MatrixOperand(const ir::Call& call, std::size_t i)
      : swizzle(constant_at(call, i + 1)),
        stride_bytes(constant_at(call, i + 2)),
        leading_bytes(constant_at(call, i + 3)),
        transposed(constant_at(call, i + 4) != 0) {}

  int swizzle;
  int stride_bytes;
  int leading_bytes;
  bool transposed;
};

/// What the shared buffer of operand `i` must be aligned to. A swizzle goes by the address, and repeats after 8 rows.
inline int pattern_alignment(const ir::Call& call, std::size_t i) {
  if (is_tensor_copy(call.op) && i == 0) return std::max(128, 8 * swizzle_of(call));
  return operand_spec(call.op, i).kind == OperandKind::matrix ? 8 * MatrixOperand(call, i).swizzle : 0;
}

}  // namespace tirpp::detail
