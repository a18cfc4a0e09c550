// What a program of async_program.hpp leaves, worked out from the PTX manual with no code of the library.
//
// Every instruction takes effect at once. The elements are small integers, so that every sum is exact in any order.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "async_program.hpp"

namespace fuzz::async {

using Bytes = std::vector<std::uint8_t>;

/// Each has a part for each CTA.
struct Results {
  Bytes y;
  Bytes shared;
  std::vector<unsigned> words;
  std::vector<float> accumulators;
};

class Evaluator {
 public:
  static Results run(const Program& program, const Bytes& x) {
    Results results;
    for (int cta = 0; cta < program.ctas; ++cta) {
      Evaluator own(program, x);
      for (int round = 0; round < program.rounds; ++round) {
        for (const Step& step : program.steps) own.take(step, round, round + 3 * cta);
      }
      const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
      append(results.y, own.y_);
      append(results.shared, own.shared_);
      append(results.accumulators, own.sums_);
      for (const auto& each : own.words_) append(results.words, std::bit_cast<std::array<unsigned, 4>>(each));
    }
    return results;
  }

 private:
  /// A thread's four words.
  using Words = std::array<std::uint8_t, 16>;
  static constexpr int x_bytes = rows * row_bytes;

  Evaluator(const Program& program, const Bytes& x)
      : program_(&program), x_(&x), y_((program.rounds * program.stores + 1) * x_bytes) {
    for (int i = 0; i < slots * slot_bytes; ++i) shared_[i] = x[i % x_bytes];
    for (int t = 0; t < threads; ++t) std::memcpy(words_[t].data(), &shared_[16 * t], 16);
  }

  /// The chunk of 16 bytes is XORed with as many bits of the line of 128 as the swizzle has chunks.
  static int swizzled(int address, int swizzle) {
    return swizzle == 0 ? address : address ^ (address / 128 % (swizzle / 16) * 16);
  }

  static int place(const Step& step, int t, int bytes) {
    return step.slot * slot_bytes + (t * step.stride + step.offset) % (slot_bytes / bytes) * bytes;
  }

  [[nodiscard]] float number(const std::uint8_t* at) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, at, program_->element_bytes());
    if (program_->element != Element::f16)
      return std::bit_cast<float>(program_->element == Element::bf16 ? bits << 16 : bits);
    const float size = bits % 0x8000 == 0 ? 0
                                          : std::ldexp(static_cast<float>(1024 + bits % 1024),
                                                       static_cast<int>(bits / 1024 % 32) - 25);
    return bits >= 0x8000 ? -size : size;
  }

  void take(const Step& step, int round, int shift) {
    switch (step.op) {
      case Op::copy:
      case Op::cp_async: return copy(step, shift);
      case Op::ldmatrix:
      case Op::stmatrix: return move_matrices(step, words_);
      case Op::tma_load: return move_box(step, step.top + shift, nullptr);
      case Op::tma_multicast: return move_box(step, step.top + round, nullptr);
      case Op::tma_store: return move_box(step, step.top, &y_[(round * program_->stores + step.count) * x_bytes]);
      case Op::mma:
      case Op::wgmma:
      case Op::wgmma_registers: return multiply(step);
      default: return;
    }
  }

  void copy(const Step& step, int shift) {
    const int bytes = step.op == Op::copy ? program_->element_bytes() : step.count;
    for (int i = 0; i < 4 * threads; ++i) {
      const bool is_zero = step.op == Op::cp_async && step.flag && (i + shift) % 5 == 0;
      const int from = (i * 7 + step.offset + shift) % (x_bytes / bytes) * bytes;
      for (int byte = 0; byte < bytes; ++byte) shared_[place(step, i, bytes) + byte] = is_zero ? 0 : (*x_)[from + byte];
    }
  }

  /// Lane `8 m + r` names row `r` of matrix `m`, and lane `l` has two neighbours in row `l / 4`, or in that column.
  void move_matrices(const Step& step, std::vector<Words>& words) {
    for (int t = 0; t < threads; ++t) {
      for (int half = 0; half < 2 * step.count; ++half) {
        const int across = t % 4 * 2 + half % 2;
        const int down = t % 32 / 4;
        const int row = t / 32 * 32 + half / 2 * 8 + (step.flag ? across : down);
        std::uint8_t* memory = &shared_[place(step, row, 16) + 2 * (step.flag ? down : across)];
        std::uint8_t* own = &words[t][2 * half];
        step.op == Op::stmatrix ? std::memcpy(memory, own, 2) : std::memcpy(own, memory, 2);
      }
    }
  }

  void move_box(const Step& step, int top, std::uint8_t* y) {
    for (int i = 0; i < step.height * step.width; ++i) {
      const int row = top + i / step.width;
      const int byte = step.left + i % step.width;
      const bool is_inside = row >= 0 && row < rows && byte >= 0 && byte < row_bytes;
      std::uint8_t& cell = shared_[swizzled(step.slot * slot_bytes + step.offset + i, step.swizzle)];
      if (y == nullptr) cell = is_inside ? (*x_)[row * row_bytes + byte] : 0;
      if (y != nullptr && is_inside) y[row * row_bytes + byte] = cell;
    }
  }

  /// An `mma` adds to the last four of the sums that a `wgmma` of its n would have. Each warp loads its own `b`.
  void multiply(const Step& step) {
    std::vector<Words> b_words(threads);
    if (step.op == Op::mma) move_matrices({Op::ldmatrix, step.slot, 2, step.stride, step.offset}, b_words);
    const auto in_shared = [&](const Matrix& matrix, int row, int k) {
      return number(&shared_[swizzled(matrix.before_swizzle(row, k), matrix.swizzle)]);
    };
    const auto a = [&](int row, int k) {
      if (step.op == Op::wgmma) return in_shared(step.a, row, k);
      return number(&words_[row / 16 * 32 + row % 8 * 4 + k % 16 / 4][k / 16 * 8 + row % 16 / 8 * 4 + k % 4]);
    };
    const auto b = [&](int warp, int column, int k) {
      if (step.op != Op::mma) return in_shared(step.b, column, k);
      return number(&b_words[warp * 32 + column % 8 * 4 + k % 16 / 4][k / 16 * 4 + k % 4]);
    };
    for (int t = 0; t < threads; ++t) {
      for (int i = step.op == Op::mma ? step.count / 2 - 4 : 0; i < step.count / 2; ++i) {
        const int row = t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8;
        const int column = i / 4 * 8 + t % 4 * 2 + i % 2;
        float& sum = sums_[(t * 2 + step.accumulator) * sums + i];
        if (step.op != Op::mma && !step.flag) sum = 0;
        for (int k = 0; k < 32; k += program_->element_bytes()) sum += a(row, k) * b(t / 32, column, k);
      }
    }
  }

  const Program* program_;
  const Bytes* x_;
  Bytes y_;
  Bytes shared_ = Bytes(slots * slot_bytes);
  std::vector<Words> words_ = std::vector<Words>(threads);
  std::vector<float> sums_ = std::vector<float>(threads * 2 * sums, 0.5F);
};

}  // namespace fuzz::async
