// The steps of a warp's own matrix instructions: mma.sync, ldmatrix and stmatrix, and of ex2, which goes with them.
//
// All their layouts are made of one block of 8 rows of four words, in which lane `l` has word `l % 4` of row `l / 4`.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tirpp/detail/sim/operands.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// A row of `a`, or a column of `b`: the elements along k that one instruction takes, which are at most 32 bytes. A
/// float holds each of them exactly.
using KSlice = std::array<float, 32>;

/// The value of each code of a type of 8 or 16 bits. This is no lambda, which g++ would spend seconds trying to run
/// while it compiles.
inline Vector<float> every_value(DataType dtype) {
  Vector<float> all;
  for (Bits bits = 0; bits < Bits{1} << dtype.bits(); ++bits)
    all.push_back(static_cast<float>(float_value(dtype, bits)));
  return all;
}

/// The element in the low bits of `bits`. tf32 ignores the low 13 bits of a float.
inline float element_value(DataType dtype, std::uint32_t bits) {
  if (dtype == dtype_of<f16>) {
    static const Vector<float> halves = every_value(dtype);
    return halves[bits & 0xFFFF];
  }
  if (dtype == dtype_of<bf16>) return std::bit_cast<float>(bits << 16);
  if (dtype == dtype_of<float>) return std::bit_cast<float>(bits & ~0x1FFFU);
  if (dtype == dtype_of<std::int8_t>) return static_cast<std::int8_t>(bits);
  if (dtype == dtype_of<std::uint8_t>) return static_cast<std::uint8_t>(bits);
  static const std::array fp8{every_value(dtype_of<f8e4m3>), every_value(dtype_of<f8e5m2>)};
  return fp8[dtype == dtype_of<f8e4m3> ? 0 : 1][bits & 0xFF];
}

/// Puts the elements of `word` at its `position` among the words of a row.
inline void unpack(DataType dtype, std::uint32_t word, int position, KSlice& row) {
  const int count = 32 / dtype.bits();
  for (int i = 0; i < count; ++i) row[count * position + i] = element_value(dtype, word >> i * dtype.bits());
}

/// The bits of `c` plus the first `depth` products. An int32 wraps. For floats PTX leaves the order and the rounding
/// open, and here the sum is rounded once.
inline std::uint32_t multiply_add(const KSlice& a, const KSlice& b, int depth, DataType sum, std::uint32_t c) {
  const bool is_float = sum.is_float();
  std::array<double, 4> sums{is_float ? std::bit_cast<float>(c) : 0.0};
  for (int k = 0; k < depth; k += 4) {
    sums[0] += double{a[k]} * b[k];
    sums[1] += double{a[k + 1]} * b[k + 1];
    sums[2] += double{a[k + 2]} * b[k + 2];
    sums[3] += double{a[k + 3]} * b[k + 3];
  }
  const double total = sums[0] + sums[1] + (sums[2] + sums[3]);
  return is_float ? std::bit_cast<std::uint32_t>(static_cast<float>(total)) : c + static_cast<std::int32_t>(total);
}

/// The 8 or 16 rows of `a` that a warp holds: a lane's words go down first, and then along k.
template <class WordOf>
std::array<KSlice, 16> rows_in_registers(DataType dtype, int m, int words, WordOf word_of) {
  std::array<KSlice, 16> rows{};
  const int down = m / 8;
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < words; ++i)
      unpack(dtype, word_of(lane, i), i / down * 4 + lane % 4, rows[i % down * 8 + lane / 4]);
  }
  return rows;
}

/// Where a lane's accumulator `i` is, in the warp's 16 rows.
constexpr int accumulator_row(int lane, int i) { return i / 2 % 2 * 8 + lane / 4; }
constexpr int accumulator_column(int lane, int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; }

inline void mma_sync(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const MmaRow& mma = *instruction_of(in.call.op).mma;
  const auto word = [&](std::size_t operand, int lane, int i) {
    return static_cast<std::uint32_t>(lanes.in(in.registers(operand)[i])[lane]);
  };
  const auto a =
      rows_in_registers(mma.operand, mma.m, mma.a_words(), [&](int lane, int i) { return word(0, lane, i); });
  std::array<KSlice, 8> b{};
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < mma.b_words(); ++i) unpack(mma.operand, word(1, lane, i), i * 4 + lane % 4, b[lane / 4]);
  }
  for (int i = 0; i < mma.sums(); ++i) {
    Lanes& result = lanes.out(in.results()[i]);
    for (int lane = 0; lane < warp_size; ++lane) {
      result[lane] = from_memory(mma.sum, multiply_add(a[accumulator_row(lane, i)], b[accumulator_column(lane, i)],
                                                       mma.k, mma.sum, word(2, lane, i)));
    }
  }
}

inline void power_of_two(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  lanes.each([&](int lane) {
    const float power = std::exp2(std::bit_cast<float>(in.integer(0, lane)));
    lanes.out(in.results()[0])[lane] =
        std::bit_cast<std::uint32_t>(std::fpclassify(power) == FP_SUBNORMAL ? 0.0F : power);
  });
}

/// Calls `move(lane, matrix, half, element)` for each 16-bit element of each matrix, after the checks of its rows.
template <class Move>
void each_matrix_element(const Operands& in, int matrices, Use use, Move move) {
  const Active namers = in.lanes.only(all_lanes >> (warp_size - 8 * matrices));
  const Addresses rows(namers, in.address(0));
  count_traffic(rows);
  check_races(rows, use, namers.mask);
  use == Use::read ? require_written(rows) : mark_written(rows);
  const bool transposed = constant_at(in.call, in.call.args.size() - 1) != 0;
  for (int matrix = 0; matrix < matrices; ++matrix) {
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int half = 0; half < 2; ++half) {
        const int down = lane / 4;
        const int across = lane % 4 * 2 + half;
        move(lane, matrix, half, rows[8 * matrix + (transposed ? across : down)] + 2 * (transposed ? down : across));
      }
    }
  }
}

inline void load_matrices(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const std::vector<Register>& words = in.results();
  each_matrix_element(in, static_cast<int>(words.size()), Use::read,
                      [&](int lane, int i, int half, std::byte* element) {
                        Bits& word = lanes.out(words[i])[lane];
                        word = (half == 0 ? 0 : word) | Bits{load_as<std::uint16_t>(element)} << 16 * half;
                      });
}

inline void store_matrices(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const std::vector<Register>& words = in.registers(1);
  each_matrix_element(in, static_cast<int>(words.size()), Use::write,
                      [&](int lane, int i, int half, std::byte* element) {
                        const auto bits = static_cast<std::uint16_t>(lanes.in(words[i])[lane] >> 16 * half);
                        std::memcpy(element, &bits, sizeof bits);
                      });
}

}  // namespace tirpp::detail::sim
