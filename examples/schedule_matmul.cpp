// A matrix product with tiles in shared memory and in registers, made from three loops by a schedule alone.
#include <cstdio>
#include <optional>
#include <vector>

#include "tirpp/tirpp.hpp"

namespace tp = tirpp;

constexpr auto matmul = tp::kernel(
    "matmul(a, b, c)",
    [](tp::Buffer<const float, "m", "k"> a, tp::Buffer<const float, "k", "n"> b, tp::Buffer<float, "m", "n"> c) {
      for (auto [i, j, k] : tp::grid(c.extent(0), c.extent(1), a.extent(1))) {
        tp::block("c", [&] {
          const auto [vi, vj, vk] = tp::axis::remap<"SSR">(i, j, k);
          tp::init([&] { c(vi, vj) = 0.0F; });
          c(vi, vj) += a(vi, vk) * b(vk, vj);
        });
      }
    });

namespace {

/// A CTA of 16 by 16 threads makes 64 by 64 results, 16 steps of `k` at a time.
tp::ir::PrimFunc tiled(const tp::ir::PrimFunc& function) {
  tp::Schedule s(function);
  const std::vector<tp::LoopHandle> loops = s.get_loops("c");
  const auto [by, ty, i] = s.split(loops[0], {std::nullopt, 16, 4});
  const auto [bx, tx, j] = s.split(loops[1], {std::nullopt, 16, 4});
  const auto [k0, k1] = s.split(loops[2], 16);
  s.reorder({by, bx, ty, tx, k0, k1, i, j});
  s.bind(by, "blockIdx.y");
  s.bind(bx, "blockIdx.x");
  s.bind(ty, "threadIdx.y");
  s.bind(tx, "threadIdx.x");

  // Each thread sums its 4 by 4 results in registers, and writes them at the end.
  s.reverse_compute_at(s.cache_write("c", 0, "local"), tx);
  // All threads together copy the CTA's part of each input. The barriers come by themselves.
  for (const int input : {0, 1}) {
    const tp::BlockHandle copy = s.cache_read("c", input, "shared");
    s.compute_at(copy, k0);
    const std::vector<tp::LoopHandle> around = s.get_loops(copy);
    const auto [round, y, x] = s.split(s.fuse({around.end() - 2, around.end()}), {std::nullopt, 16, 16});
    s.bind(y, "threadIdx.y");
    s.bind(x, "threadIdx.x");
  }
  s.storage_align("a_shared", 0, 0, 8, 4);  // A warp reads two rows that are four apart: put them in other banks.
  s.unroll(i);
  s.unroll(j);
  s.decompose_reduction("c", k0);
  return s.func();
}

}  // namespace

int main() {
  const tp::ir::PrimFunc kernel = tiled(matmul);
  std::printf("%s", tp::emit_cuda(kernel).c_str());

  constexpr int m = 70;
  constexpr int n = 90;
  constexpr int k = 35;
  // Small integers, so that every sum is exact.
  std::vector<float> a(m * k);
  std::vector<float> b(k * n);
  for (int i = 0; i < m * k; ++i) a[i] = static_cast<float>(i % 13 - 6);
  for (int i = 0; i < k * n; ++i) b[i] = static_cast<float>(i % 11 - 5);
  const tp::Device device = tp::Device::automatic();
  const tp::Tensor<float> c(device, {m, n});
  tp::compile(kernel, device)(tp::Tensor<float>(device, {m, k}, a), tp::Tensor<float>(device, {k, n}, b), c);

  const std::vector<float> result = c.to_vector();
  for (int i = 0; i < m * n; ++i) {
    float sum = 0;
    for (int p = 0; p < k; ++p) sum += a[i / n * k + p] * b[p * n + i % n];
    if (result[i] != sum) return 1;
  }
  return 0;
}
