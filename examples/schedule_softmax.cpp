// A softmax as its four blocks, scheduled into one launch with a CTA for each row.
#include <cmath>
#include <cstdio>
#include <limits>
#include <vector>

#include "tirpp/tirpp.hpp"

namespace tp = tirpp;

constexpr auto softmax =
    tp::kernel("softmax(x, y)", [](tp::Buffer<const float, "m", "n"> x, tp::Buffer<float, "m", "n"> y) {
      const auto m = x.extent(0);
      const auto n = x.extent(1);
      const auto top = tp::alloc_buffer<float>({m}, "top");
      const auto power = tp::alloc_buffer<float>({m, n}, "power");
      const auto total = tp::alloc_buffer<float>({m}, "total");
      for (auto [i, k] : tp::grid(m, n)) {
        tp::block("top", [&] {
          const auto [vi, vk] = tp::axis::remap<"SR">(i, k);
          tp::init([&] { top(vi) = -std::numeric_limits<float>::infinity(); });
          top(vi) = tp::max(top(vi), x(vi, vk));
        });
      }
      for (auto [i, j] : tp::grid(m, n)) {
        tp::block("power", [&] {
          const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
          power(vi, vj) = tp::exp(x(vi, vj) - top(vi));
        });
      }
      for (auto [i, k] : tp::grid(m, n)) {
        tp::block("total", [&] {
          const auto [vi, vk] = tp::axis::remap<"SR">(i, k);
          tp::init([&] { total(vi) = 0.0F; });
          total(vi) += power(vi, vk);
        });
      }
      for (auto [i, j] : tp::grid(m, n)) {
        tp::block("y", [&] {
          const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
          y(vi, vj) = power(vi, vj) / total(vi);
        });
      }
    });

int main() {
  tp::Schedule s(softmax);
  s.compute_inline("power");
  const tp::LoopHandle row = s.get_loops("y")[0];
  s.compute_at("total", row);
  s.compute_at("top", row);
  s.bind(row, "blockIdx.x");
  for (const char* block : {"top", "total", "y"}) s.bind(s.split(s.get_loops(block)[1], 128)[1], "threadIdx.x");
  std::printf("%s", tp::emit_cuda(s.func()).c_str());

  constexpr int m = 5;
  constexpr int n = 300;
  std::vector<float> values(m * n);
  for (int i = 0; i < m * n; ++i) values[i] = static_cast<float>(i % 31) / 4 + 1000;
  const tp::Device device = tp::Device::automatic();
  const tp::Tensor<float> y(device, {m, n});
  tp::compile(s.func(), device)(tp::Tensor<float>(device, {m, n}, values), y);

  const std::vector<float> result = y.to_vector();
  for (int i = 0; i < m; ++i) {
    double total = 0;
    for (int j = 0; j < n; ++j) total += std::exp(values[i * n + j] - 1000.0);
    for (int j = 0; j < n; ++j) {
      const double expected = std::exp(values[i * n + j] - 1000.0) / total;
      if (!(std::abs(result[i * n + j] - expected) <= 1e-5 * expected)) return 1;
    }
  }
  return 0;
}
