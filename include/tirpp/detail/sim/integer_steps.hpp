// The steps of the instructions on 32-bit words: dp4a, prmt, lop3 and redux.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tirpp/detail/sim/operands.hpp"

namespace tirpp::detail::sim {

/// Gives each lane `Meaning` of its first three operands.
template <std::uint32_t (*Meaning)(const ir::Call&, std::uint32_t, std::uint32_t, std::uint32_t)>
void on_words(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  lanes.each([&](int lane) {
    const auto word = [&](std::size_t i) { return static_cast<std::uint32_t>(in.integer(i, lane)); };
    lanes.out(in.results()[0])[lane] = from_memory(in.call.dtype, Meaning(in.call, word(0), word(1), word(2)));
  });
}

template <class A, class B>
std::uint32_t dot_product(const ir::Call& /*call*/, std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  for (int shift = 0; shift < 32; shift += 8) c += static_cast<A>(a >> shift) * static_cast<B>(b >> shift);
  return c;
}

inline std::uint32_t permute_bytes(const ir::Call& /*call*/, std::uint32_t a, std::uint32_t b, std::uint32_t selector) {
  std::uint32_t result = 0;
  for (int place = 0; place < 4; ++place) {
    const std::uint32_t digit = selector >> 4 * place;
    const std::uint32_t byte = ((digit & 4) != 0 ? b : a) >> 8 * (digit & 3) & 0xFF;
    result |= ((digit & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
  }
  return result;
}

/// Bit `4a + 2b + c` of the table is the result for those three bits.
inline std::uint32_t look_up_bits(const ir::Call& call, std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t result = 0;
  for (int entry = 0; entry < 8; ++entry) {
    if ((last_constant(call) >> entry & 1) == 0) continue;
    result |= ((entry & 4) != 0 ? a : ~a) & ((entry & 2) != 0 ? b : ~b) & ((entry & 1) != 0 ? c : ~c);
  }
  return result;
}

/// A register holds an int32 with its sign extended, so both types compare as int64.
inline std::int64_t redux_pair(ir::Intrinsic op, std::int64_t a, std::int64_t b) {
  switch (op) {
    case ir::Intrinsic::redux_add: return a + b;
    case ir::Intrinsic::redux_min: return std::min(a, b);
    case ir::Intrinsic::redux_max: return std::max(a, b);
    case ir::Intrinsic::redux_and: return a & b;
    case ir::Intrinsic::redux_or: return a | b;
    default: return a ^ b;
  }
}

/// Lanes with different masks may run it at once, and a lane of the mask that has ended counts for nothing.
inline void reduce_warp(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const Lanes& values = lanes.in(in.registers(0)[0]);
  lanes.each([&](int lane) {
    auto total = static_cast<std::int64_t>(values[lane]);
    each_lane(lanes.mask & static_cast<LaneMask>(in.integer(1, lane)) & ~(LaneMask{1} << lane),
              [&](int other) { total = redux_pair(in.call.op, total, static_cast<std::int64_t>(values[other])); });
    lanes.out(in.results()[0])[lane] = from_memory(in.call.dtype, static_cast<Bits>(total));
  });
}

}  // namespace tirpp::detail::sim
