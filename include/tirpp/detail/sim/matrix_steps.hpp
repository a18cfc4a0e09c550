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

namespace tirpp::detail::sim {

/// A row of `a`, or a column of `b`: the 32 bytes along k that one instruction takes.
using KSlice = std::array<float, 16>;

/// The value of each f16. This is no lambda, which g++ would spend seconds trying to run while it compiles.
inline std::vector<float> every_half() {
  std::vector<float> all;
  for (Bits bits = 0; bits < 1 << 16; ++bits) all.push_back(static_cast<float>(decode(f16_format, bits)));
  return all;
}

/// Puts the elements of `word` at its `position` among the eight of a row. tf32 ignores the low 13 bits of a float.
inline void unpack(DataType dtype, std::uint32_t word, int position, KSlice& row) {
  static const std::vector<float> halves = every_half();
  const bool is_f16 = dtype == dtype_of<f16>;
  if (dtype.bits() == 32) {
    row[2 * position] = std::bit_cast<float>(word & ~0x1FFFU);
    row[2 * position + 1] = 0;
  } else {
    row[2 * position] = is_f16 ? halves[word & 0xFFFF] : std::bit_cast<float>(word << 16);
    row[2 * position + 1] = is_f16 ? halves[word >> 16] : std::bit_cast<float>(word & 0xFFFF0000);
  }
}

/// PTX leaves the order and the rounding of this sum open. Here it is rounded once.
inline float multiply_add(const KSlice& a, const KSlice& b, float c) {
  std::array<double, 4> sums{c};
  for (std::size_t k = 0; k < a.size(); k += 4) {
    sums[0] += double{a[k]} * b[k];
    sums[1] += double{a[k + 1]} * b[k + 1];
    sums[2] += double{a[k + 2]} * b[k + 2];
    sums[3] += double{a[k + 3]} * b[k + 3];
  }
  return static_cast<float>(sums[0] + sums[1] + (sums[2] + sums[3]));
}

/// The 16 rows of `a` that a warp holds: its four words go down first, and then along k.
template <class WordOf>
std::array<KSlice, 16> rows_in_registers(DataType dtype, WordOf word_of) {
  std::array<KSlice, 16> rows{};
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) unpack(dtype, word_of(lane, i), i / 2 * 4 + lane % 4, rows[i % 2 * 8 + lane / 4]);
  }
  return rows;
}

/// Where a lane's accumulator `i` is, in the warp's 16 rows.
constexpr int accumulator_row(int lane, int i) { return i / 2 % 2 * 8 + lane / 4; }
constexpr int accumulator_column(int lane, int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; }

inline void mma_sync(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  const DataType dtype = instruction_of(in.call.op).mma->operand;
  const auto word = [&](std::size_t operand, int lane, int i) {
    return static_cast<std::uint32_t>(lanes.in(in.registers(operand)[i])[lane]);
  };
  const auto a = rows_in_registers(dtype, [&](int lane, int i) { return word(0, lane, i); });
  std::array<KSlice, 8> b{};
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 2; ++i) unpack(dtype, word(1, lane, i), i * 4 + lane % 4, b[lane / 4]);
  }
  for (int i = 0; i < 4; ++i) {
    Lanes& result = lanes.out(in.results()[i]);
    for (int lane = 0; lane < warp_size; ++lane) {
      result[lane] = std::bit_cast<std::uint32_t>(multiply_add(
          a[accumulator_row(lane, i)], b[accumulator_column(lane, i)], std::bit_cast<float>(word(2, lane, i))));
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
