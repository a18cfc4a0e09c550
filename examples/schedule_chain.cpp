// Three elementwise blocks, which the default schedule turns into one launch of 16-byte loads and stores.
#include <cmath>
#include <cstdio>
#include <vector>

#include "tirpp/tirpp.hpp"

namespace tp = tirpp;

constexpr auto residual_silu = tp::kernel(
    "residual_silu(x, skip, y)",
    [](tp::Buffer<const float, "m", "n"> x, tp::Buffer<const float, "m", "n"> skip, tp::Buffer<float, "m", "n"> y) {
      const auto m = x.extent(0);
      const auto n = x.extent(1);
      // A helper stands for a whole loop nest.
      const auto elementwise = [&](const char* name, auto out, auto formula) {
        for (auto [i, j] : tp::grid(m, n)) {
          tp::block(name, [&] {
            const auto [vi, vj] = tp::axis::remap<"SS">(i, j);
            out(vi, vj) = formula(vi, vj);
          });
        }
      };
      const auto sum = tp::alloc_buffer<float>({m, n}, "sum");
      const auto gate = tp::alloc_buffer<float>({m, n}, "gate");
      elementwise("sum", sum, [&](auto i, auto j) { return x(i, j) + skip(i, j); });
      elementwise("gate", gate, [&](auto i, auto j) { return 1.0F / (1.0F + tp::exp(-sum(i, j))); });
      elementwise("y", y, [&](auto i, auto j) { return sum(i, j) * gate(i, j); });
    });

int main() {
  const tp::Device device = tp::Device::automatic();
  // `compile` takes these steps by itself.
  std::printf("%s\n%s", tp::auto_schedule(residual_silu).trace().to_string().c_str(),
              tp::emit_cuda(residual_silu).c_str());

  constexpr int m = 37;
  constexpr int n = 101;
  std::vector<float> values(m * n);
  for (int i = 0; i < m * n; ++i) values[i] = static_cast<float>(i % 29 - 14) / 4;
  const tp::Tensor<float> x(device, {m, n}, values);
  const tp::Tensor<float> y(device, {m, n});
  tp::compile(residual_silu, device)(x, x, y);

  const std::vector<float> result = y.to_vector();
  for (int i = 0; i < m * n; ++i) {
    const double sum = 2.0 * values[i];
    const double expected = sum / (1 + std::exp(-sum));
    if (!(std::abs(result[i] - expected) <= 1e-6 * std::abs(expected))) return 1;
  }
  return 0;
}
