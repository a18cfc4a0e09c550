// The instructions of the tensor cores. `tile::Mma` says which thread holds which element.
//
// All the lanes of a warp run each of them together. A word is a uint32 that holds four 8-bit or two 16-bit elements,
// the first in its low bits, or the bits of one float.
#pragma once

#include <vector>

#include "tirpp/detail/ir/mma_table.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/lang/asynchrony.hpp"

namespace tirpp {

/// The "matrix descriptor" of PTX: where the 8-row blocks of an operand of `wgmma` lie.
struct SharedMatrix {
  /// Its first element, in shared memory.
  detail::Address start;
  /// The swizzle mode: 0 for none, or 32, 64 or 128 bytes.
  int swizzle = 0;
  /// PTX's "stride dimension byte offset", in bytes and not encoded.
  int stride_bytes = 0;
  int leading_bytes = 0;  ///< PTX's "leading dimension byte offset", in bytes and not encoded.
  /// Whether m or n, and not k, is its contiguous dimension. Only `f16` and `bf16` allow that.
  bool transposed = false;
};

namespace detail {

template <class T, int K>
concept mma_sync_has_no_such_type_and_depth = Element<T> && find_mma(dtype_of<T>, K).k != 0;

/// Where there is no such variant it stands for any, so that the compiler's message is about the concept.
template <Element T, int K>
struct MmaOperands {
  static constexpr MmaRow row = mma_sync_has_no_such_type_and_depth<T, K> ? find_mma(dtype_of<T>, K) : mma_table[0];
  static constexpr DataType sums = row.sum.with_lanes(row.sums());
  using A = Expr<with_lanes_t<unsigned, row.a_words()>>;
  using B = Expr<with_lanes_t<unsigned, row.b_words()>>;
  using C = Expr<element_t<sums>>;
};

template <int Count>
concept a_warp_moves_1_2_or_4_matrices = Count == 1 || Count == 2 || Count == 4;

void add_matrix(std::vector<Argument>& operands, const SharedMatrix& matrix);

}  // namespace detail

/// `c + a b` for a warp. Floats sum in `float`, and integers in `int`, which wraps. `K` is the depth.
///
/// | `T` | shape | words of `a` and `b` | sums | from |
/// |---|---|---|---|---|
/// | `f16`, `bf16` | m16n8k16 | 4, 2 | 4 | sm_80 |
/// | `float`, as tf32 | m16n8k8 | 4, 2 | 4 | sm_80 |
/// | `std::int8_t`, `std::uint8_t` | m16n8k32 | 4, 2 | 4 | sm_80 |
/// | `f8e4m3`, `f8e5m2` | m16n8k32 | 4, 2 | 4 | sm_89 |
/// | `f16`, with `K` = 8 | m16n8k8 | 2, 1 | 4 | sm_75 |
/// | `std::int8_t`, `std::uint8_t`, with `K` = 16 | m8n8k16 | 1, 1 | 2 | sm_75 |
///
/// A smaller shape has the first words and sums of the larger one's layout.
template <class T, int K = static_cast<int>(32 / sizeof(T))>
  requires detail::mma_sync_has_no_such_type_and_depth<T, K>
auto mma_sync(const typename detail::MmaOperands<T, K>::A& a, const typename detail::MmaOperands<T, K>::B& b,
              const typename detail::MmaOperands<T, K>::C& c, Span span = Span::here()) {
  using Operands = detail::MmaOperands<T, K>;
  return detail::typed<Operands::sums>(detail::instruction(
      Operands::row.op, {detail::argument(a, span), detail::argument(b, span), detail::argument(c, span)}, span,
      Operands::sums));
}

/// `exp2` in one instruction, for a softmax between two products. It is good to 2 units in the last place, and gives
/// zero for what would be subnormal. Each lane may run it alone.
inline Expr<float> ex2(const Expr<float>& x, Span span = Span::here()) {
  return detail::typed<dtype_of<float>>(
      detail::instruction(ir::Intrinsic::ex2, {detail::argument(x, span)}, span, dtype_of<float>));
}

/// Loads `Count` matrices of 8 by 8 16-bit elements from shared memory, and gives a word of each. Lane `l` names row
/// `l % 8` of matrix `l / 8`, which is 16 aligned bytes.
template <int Count>
  requires detail::a_warp_moves_1_2_or_4_matrices<Count>
Expr<detail::with_lanes_t<unsigned, Count>> ldmatrix(const detail::Address& row, bool transposed = false,
                                                     Span span = Span::here()) {
  constexpr DataType result = dtype_of<unsigned>.with_lanes(Count);
  return detail::typed<result>(
      detail::instruction(ir::Intrinsic::ldmatrix, {row, detail::constant_operand(transposed ? 1 : 0)}, span, result));
}

/// The inverse of `ldmatrix`: stores one, two or four words from each lane. From sm_90.
inline void stmatrix(const detail::Address& row, const detail::AnyInput& words, bool transposed = false,
                     Span span = Span::here()) {
  detail::instruction(ir::Intrinsic::stmatrix, {row, words, detail::constant_operand(transposed ? 1 : 0)}, span);
}

/// Starts `d = a b`, or `d += a b` if `accumulate`, for a warpgroup. Only on sm_90. `a` is 64 by k and `b` is k by `n`,
/// where k is 32 bytes of their type, and `n` a multiple of 8 up to 256. `d` is the first of `n / 2` local floats.
/// Their type is that of the shared buffers: `f16`, `bf16`, `float` as tf32, `f8e4m3`, `f8e5m2`, `std::int8_t` or
/// `std::uint8_t`. The last two sum in `int`s, and their `n` above 32 is a multiple of 16.
inline void wgmma(int n, const detail::Address& d, const SharedMatrix& a, const SharedMatrix& b,
                  const detail::Integer& accumulate = true, Span span = Span::here()) {
  std::vector<detail::Argument> operands{d, accumulate, detail::constant_operand(n)};
  detail::add_matrix(operands, b);
  detail::add_matrix(operands, a);
  detail::build::instruction(ir::Intrinsic::wgmma, {}, operands, span);
}

/// The same, where `a` is the first of four local words.
inline void wgmma(int n, const detail::Address& d, const detail::Address& a, const SharedMatrix& b,
                  const detail::Integer& accumulate = true, Span span = Span::here()) {
  std::vector<detail::Argument> operands{d, accumulate, detail::constant_operand(n)};
  detail::add_matrix(operands, b);
  operands.push_back(a);
  detail::build::instruction(ir::Intrinsic::wgmma_registers, {}, operands, span);
}

/// Stands before the first `wgmma`, and between anything else that touches its registers and the next.
inline constexpr detail::PlainInstruction<ir::Intrinsic::wgmma_fence> wgmma_fence;
/// Makes one group of the warpgroup's `wgmma`s since the last.
inline constexpr detail::PlainInstruction<ir::Intrinsic::wgmma_commit> wgmma_commit;
/// `wgmma_wait(n)` waits until at most the latest `n` groups are in flight.
inline constexpr detail::CountInstruction<ir::Intrinsic::wgmma_wait> wgmma_wait;

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lang/tensor_cores.ipp"
#endif
