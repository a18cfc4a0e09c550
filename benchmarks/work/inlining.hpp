// A chain of blocks, and folding it into one.
#pragma once

#include <stdexcept>
#include <string>
#include <tirpp/schedule/schedule.hpp>
#include <vector>

#include "meters.hpp"

namespace work {

/// Blocks "B1" to "Bn", each of which adds one to the buffer before it.
inline tp::ir::PrimFunc chain(int blocks) {
  constexpr int side = 128;
  using Matrix = tp::BufferOf<float, 2>;
  return tp::kernel("chain(A, C)", [&](const tp::Buffer<float, side, side>& A, const tp::Buffer<float, side, side>& C) {
    std::vector<Matrix> buffers{A};
    for (int k = 1; k < blocks; ++k) buffers.push_back(tp::alloc_buffer<float>({side, side}, concat('B', k)));
    buffers.emplace_back(C);
    for (int k = 1; k <= blocks; ++k) {
      for (auto [i, j] : tp::grid(side, side)) {
        tp::block(concat('B', k), [&] {
          const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
          buffers[k](vi, vj) = buffers[k - 1](vi, vj) + 1;
        });
      }
    }
  });
}

inline double inlining_seconds(const std::string& primitive, int length, std::size_t steps) {
  const bool reverse = primitive == "reverse_compute_inline";
  if (!reverse && primitive != "compute_inline") throw std::invalid_argument("there is no primitive " + primitive);
  tp::Schedule schedule(chain(length));
  const std::vector<tp::BlockHandle> blocks = schedule.get_blocks();
  const double time = seconds([&] {
    for (std::size_t k = 1; k <= steps; ++k)
      reverse ? schedule.reverse_compute_inline(blocks.at(k)) : schedule.compute_inline(blocks.at(k - 1));
  });
  if (schedule.get_blocks().size() != blocks.size() - steps) throw std::logic_error("a step left its block in place");
  return time;
}

}  // namespace work
