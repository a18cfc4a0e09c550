// RMSNorm, fused with the residual add before it, in tiles as values. A row is one tile, which stays in registers, so
// each element moves once. layer_norm.cpp does much the same thread by thread.
#include <iostream>
#include <tirpp/testing.hpp>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>

#include "reference.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

namespace {

using tp::bf16;

using In = tp::Buffer<const bf16, "m", "n">;
using Out = tp::Buffer<bf16, "m", "n">;

/// residual += x, and y = RMSNorm(residual).
constexpr auto add_rms_norm =
    tp::kernel("add_rms_norm(x, residual, weight, eps, y)",
               [](In x, Out residual, tp::Buffer<const bf16, "n"> weight, tp::Expr<float> eps, Out y) {
                 auto n = x.extent(1);
                 auto all = tile::whole(n, 4096);  // The launch refuses longer rows.
                 for (auto row : tile::grid(x.extent(0))) {
                   auto sums = tp::cast<float>(x(row, all)) + residual(row, all);
                   residual(row, all) = tp::cast<bf16>(sums);
                   auto scale = tp::rsqrt(tile::sum(sums * sums, 0) / n + eps);
                   y(row, all) = tp::cast<bf16>(sums * scale * weight(all));
                 }
               });

}  // namespace

int main() {
  constexpr int m = 5, n = 2888;
  constexpr float eps = 1e-5F;
  const auto x = reference::random<bf16>(m * n, 0, 1, 1), residual = reference::random<bf16>(m * n, 0, 4, 2);
  const auto weight = reference::random<bf16>(n, 1, 0.5, 3);
  reference::Values sums = reference::widened(x);
  for (int i = 0; i < m * n; ++i) sums[i] += static_cast<double>(residual[i]);

  const auto device = tp::Device::automatic();
  const tp::Tensor<bf16> updated(device, {m, n}, residual), y(device, {m, n});
  const auto run = tp::compile(add_rms_norm, device);
  run(tp::Tensor<bf16>(device, {m, n}, x), updated, tp::Tensor<bf16>(device, {n}, weight), eps, y);
  const auto added = tp::all_close(updated, sums);
  const auto normalized = tp::all_close(y, reference::rms_norm(sums, reference::widened(weight), eps));
  std::cout << "residual: " << added << "\ny: " << normalized << '\n';
  return added && normalized ? 0 : 1;
}
