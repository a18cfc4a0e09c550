// y = x W^T, where a weight has four bits and a group of 128 shares a scale, in tiles as values. The weights stay
// packed until they are in registers, and the product runs on the tensor cores in f16.
#include <iostream>
#include <random>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

#include "reference.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

namespace {

using tp::f16;

constexpr int group = 128;

using Activations = tp::Buffer<const f16, "m", "k">;
using Packed = tp::Buffer<const unsigned, "n", "words">;
using Scales = tp::Buffer<const f16, "groups", "n">;

/// A word holds eight neighbours along k, from its low bits up. The bits `q` stand for `(q - 8) * scale`.
constexpr auto gemm_int4 = tp::kernel(
    "gemm_int4(x, packed, scales, y)", [](Activations x, Packed packed, Scales scales, tp::Buffer<f16, "m", "n"> y) {
      auto k = x.extent(1);
      tp::assert_(packed.extent(1) == tp::ceildiv(k, 8) && scales.extent(0) == tp::ceildiv(k, group),
                  "the weights and the scales are as deep as x");
      for (auto [rows, columns] : tile::grid(tile::cut(y.extent(0), 128), tile::cut(y.extent(1), 128))) {
        auto sums = tile::full<float>({rows, columns}, 0);
        for (auto depth : tile::cut(k, group)) {
          auto levels = tp::cast<f16>(tile::unpack<4>(packed(columns, depth.divided(8))) - 8);
          auto weights = levels * tile::column(scales(depth.start() / group, columns));
          sums += tile::dot(x(rows, depth), tile::transposed(weights));
        }
        y(rows, columns) = tp::cast<f16>(sums);
      }
    });

}  // namespace

int main() {
  constexpr int m = 70, n = 136, k = 2 * group + 32, groups = 3;
  const auto x = reference::random<f16>(m * k), scales = reference::random<f16>(groups * n, 0, 0.1, 2);
  std::mt19937 random(3);
  std::vector<unsigned> packed(n * k / 8);
  reference::Values weights(k * n);
  for (int j = 0; j < n; ++j) {
    for (int l = 0; l < k; ++l) {
      const unsigned q = random() % 16;
      packed[(j * k + l) / 8] |= q << l % 8 * 4;
      weights[l * n + j] = static_cast<double>(f16((q - 8.0) * static_cast<double>(scales[l / group * n + j])));
    }
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<f16> y(device, {m, n});
  const auto run = tp::compile(gemm_int4, device);
  run(tp::Tensor<f16>(device, {m, k}, x), tp::Tensor<unsigned>(device, {n, k / 8}, packed),
      tp::Tensor<f16>(device, {groups, n}, scales), y);
  const double error = reference::excess(y.to_vector(), reference::gemm(reference::widened(x), weights, m, n, k));
  std::cout << "the worst error is " << error << " of what rounding allows\n";
  return error <= 1 ? 0 : 1;
}
