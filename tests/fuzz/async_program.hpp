// Random programs of tensor-core and asynchronous instructions, with the weakest waits that make them right.
//
// One warpgroup in each CTA moves the bytes of a matrix `x` through slots of shared memory, and multiplies whatever
// lies there. No step knows the layout in which another has written, so any two can follow each other.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace fuzz::async {

inline constexpr int threads = 128;
inline constexpr int slots = 3;
inline constexpr int slot_bytes = 8192;
/// A thread has two accumulators of this many floats, and four words for a first operand.
inline constexpr int sums = 64;
/// Of `x`, and of each matrix of `y`, to which TMA stores.
inline constexpr int rows = 72;
inline constexpr int row_bytes = 272;

enum class Element : std::uint8_t { f16, bf16, tf32 };

enum class Op : std::uint8_t {
  copy,
  cp_async,
  ldmatrix,
  mma,  // From sm_80.
  stmatrix,
  tma_load,
  tma_multicast,
  tma_store,
  wgmma,
  wgmma_registers,  // On sm_90.
  cp_async_wait,
  mbarrier_wait,
  tma_wait_read,
  wgmma_wait,
  cta_sync,
  barrier_sync,
  mbarrier_sync,
  cluster_sync
};

/// An operand of `wgmma`. `start` is a byte of shared memory.
struct Matrix {
  int start = 0;
  int swizzle = 0;
  int stride = 0;
  int leading = 0;
  bool transposed = false;

  /// Where it has the element of a `row` of m or n that is `k` bytes deep, by the PTX manual's canonical layouts.
  [[nodiscard]] int before_swizzle(int row, int k) const {
    const int width = std::max(swizzle, 16);
    if (!transposed) return start + row / 8 * stride + row % 8 * width + k / width * leading + k % width;
    const int along = row * 2 / width * (swizzle == 0 ? stride : leading);
    return start + along + k / 16 * (swizzle == 0 ? leading : stride) + k / 2 % 8 * width + row * 2 % width;
  }
};

struct Step {
  Op op{};
  int slot = 0;
  /// The bytes of each copy, the matrices that a warp moves, a product's n, a wait's groups, or a barrier's phase.
  int count = 0;
  /// Thread `t` has the place `t * stride + offset`, wrapped round, in the slot. The stride is odd.
  int stride = 1;
  int offset = 0;
  /// `transposed` for matrices, `accumulate` for a `wgmma`, and whether some of a `cp_async`'s copies give zeros.
  bool flag = false;
  int accumulator = 0;
  /// A box of TMA: its rows, their bytes and swizzle, and its corner. It lies `offset` bytes into the slot.
  int height = 0, width = 0, swizzle = 0, top = 0, left = 0;
  Matrix a{}, b{};
};

struct Program {
  Element element{};
  bool hopper = false;
  int ctas = 1;    ///< In one cluster.
  int rounds = 1;  ///< Of a loop over the steps. Each round and CTA reads other parts of `x`.
  std::vector<Step> steps{};
  int stores = 0;                       ///< By TMA, in a round.
  std::array<int, slots + 1> phases{};  ///< In a round, of each slot's mbarrier and of the one for the threads.

  [[nodiscard]] int element_bytes() const { return element == Element::tf32 ? 4 : 2; }
};

class Generator {
 public:
  Generator(unsigned seed, bool hopper) : random_(seed) {
    program_ = {static_cast<Element>(below(3)), hopper, hopper ? 1 + below(2) : 1, 1 + below(3)};
  }

  /// A program of `length` operations and their waits. A shorter one of the same seed is the start of a longer one.
  Program run(int length) {
    for (int i = 0; i < length; ++i) draw();
    for (int slot = 0; slot < slots; ++slot) prepare({}, bit(slot));
    prepare({}, bit(slots) | bit(slots + 1) | words);
    synchronize();
    return program_;
  }

 private:
  /// Sets of resources: the slots, then the two accumulators, then the words.
  static constexpr unsigned bit(int resource) { return 1U << resource; }
  static constexpr unsigned words = 1U << (slots + 2);
  static constexpr unsigned shared = (1U << slots) - 1;

  struct InFlight {
    Op wait;
    unsigned reads, writes;
    int slot, count;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }
  int one_of(std::initializer_list<int> choices) { return choices.begin()[below(static_cast<int>(choices.size()))]; }

  void draw() {
    Step step{static_cast<Op>(below(program_.hopper ? 10 : 4)), below(slots), 0, 2 * below(64) + 1, below(512)};
    step.flag = below(2) == 0;
    step.accumulator = below(2);
    if (step.op == Op::tma_multicast && program_.ctas == 1) step.op = Op::tma_load;
    const unsigned slot = bit(step.slot);
    const unsigned accumulator = bit(slots + step.accumulator);
    switch (step.op) {
      case Op::copy: return add(step, {}, slot);
      case Op::cp_async: step.count = one_of({4, 8, 16}); return start(step, Op::cp_async_wait, {}, slot);
      case Op::ldmatrix:
      case Op::stmatrix:
        step.count = one_of({1, 2, 4});
        step.flag = step.flag && program_.element != Element::tf32;
        return step.op == Op::ldmatrix ? add(step, slot, words) : add(step, words, slot);
      case Op::mma: step.count = 8 * (1 + below(sums / 4)); return add(step, slot | words, accumulator);
      case Op::tma_store:
        draw_box(step);
        step.count = program_.stores++;
        return start(step, Op::tma_wait_read, slot, {});
      case Op::tma_load:
      case Op::tma_multicast:
        draw_box(step);
        step.top -= below(12);
        step.left -= 16 * below(3);
        step.count = program_.phases[step.slot]++;
        return start(step, Op::mbarrier_wait, {}, slot);
      default: return draw_product(step, accumulator);
    }
  }

  void draw_box(Step& step) {
    step.swizzle = one_of({0, 32, 64, 128});
    step.width = step.swizzle != 0 ? step.swizzle : 16 * (1 + below(12));
    step.height = 1 + below(std::min(slot_bytes / step.width, 96));
    const int unit = std::max(8 * step.swizzle, 128);
    step.offset = unit * below((slot_bytes - step.width * step.height) / unit + 1);
    step.top = below(below(2) == 0 ? 8 : rows);
    step.left = 16 * below(row_bytes / 16);
  }

  /// A transposed one has whole blocks.
  Matrix draw_matrix(int extent) {
    for (;;) {
      Matrix matrix{0, one_of({0, 32, 64, 128})};
      const int width = std::max(matrix.swizzle, 16);
      matrix.transposed = below(2) == 0 && program_.element != Element::tf32 && extent * 2 % width == 0;
      matrix.stride = 8 * width * below(5);
      matrix.leading = 8 * width * below(5);
      matrix.start = 8 * width * below(8) + (matrix.transposed || width < 32 ? 0 : 32 * below(width / 32));
      if (matrix.before_swizzle(extent - 1, 30) >= slot_bytes) continue;
      matrix.start += below(slots) * slot_bytes;
      return matrix;
    }
  }

  void draw_product(Step step, unsigned accumulator) {
    step.count = below(2) == 0 ? 64 : 8 * (1 + below(sums / 4));
    step.flag = below(6) != 0;
    step.a = draw_matrix(64);
    step.b = draw_matrix(step.count);
    const unsigned a = step.op == Op::wgmma ? bit(step.a.start / slot_bytes) : words;
    // A product may follow one of its own shape into an accumulator with no wait between them.
    const bool follows = std::ranges::all_of(in_flight_, [&](const InFlight& other) {
      return (other.writes & accumulator) == 0 || other.count == step.count;
    });
    start(step, Op::wgmma_wait, a | bit(step.b.start / slot_bytes), follows ? 0 : accumulator);
    in_flight_.back().writes = accumulator;
  }

  /// Waits for what is in the way of these accesses, and for no later group, and then for the other threads if it must.
  void prepare(unsigned reads, unsigned writes) {
    // The words of a product in flight may not even be read.
    writes |= reads & words;
    for (std::size_t i = in_flight_.size(); i-- > 0;) {
      const InFlight& other = in_flight_[i];
      if (((other.writes & (reads | writes)) | (other.reads & writes)) == 0) continue;
      wait_for(i);
      i = in_flight_.size();
    }
    if ((((written_ & (reads | writes)) | (read_ & writes)) & shared) != 0) synchronize();
  }

  void wait_for(std::size_t which) {
    const InFlight goal = in_flight_[which];
    const bool has_groups = goal.wait != Op::mbarrier_wait;
    Step wait{goal.wait, goal.slot, has_groups ? 0 : goal.count};
    std::vector<InFlight> rest;
    for (std::size_t i = 0; i < in_flight_.size(); ++i) {
      const InFlight& other = in_flight_[i];
      const bool is_kin = has_groups && other.wait == goal.wait;
      if (i == which || (is_kin && i < which)) {
        // All threads wait at an mbarrier, and so can read at once. Only its own thread waits for a cp_async.
        (has_groups ? written_ : read_) |= other.writes;
        read_ |= other.reads;
      } else {
        rest.push_back(other);
        if (is_kin) ++wait.count;
      }
    }
    in_flight_ = rest;
    // Some assemblers take no larger count for wgmma.
    wait.count = has_groups ? std::min(wait.count, 7) : wait.count;
    program_.steps.push_back(wait);
  }

  void synchronize(bool whole_cluster = false) {
    const int kinds = !program_.hopper ? 2 : program_.ctas == 1 ? 3 : 4;
    Step step{whole_cluster ? Op::cluster_sync : static_cast<Op>(static_cast<int>(Op::cta_sync) + below(kinds))};
    if (step.op == Op::mbarrier_sync) step.count = program_.phases[slots]++;
    program_.steps.push_back(step);
    read_ = written_ = 0;
  }

  void add(const Step& step, unsigned reads, unsigned writes) {
    prepare(reads, writes);
    program_.steps.push_back(step);
    read_ |= reads;
    written_ |= writes;
  }

  void start(const Step& step, Op wait, unsigned reads, unsigned writes) {
    prepare(reads, writes);
    if (step.op == Op::tma_multicast) synchronize(true);
    program_.steps.push_back(step);
    in_flight_.push_back({wait, reads, writes, step.slot, step.count});
  }

  std::mt19937 random_;
  Program program_;
  std::vector<InFlight> in_flight_;
  unsigned read_ = 0;  ///< By any thread, since they last met.
  unsigned written_ = 0;
};

}  // namespace fuzz::async
