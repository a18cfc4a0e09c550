// Cross-entropy over a vocabulary of 150,000 classes, with its gradient, in tiles as values. A row is too long for the
// registers, so one pass over its pieces keeps a running log-sum-exp, and a second writes the gradient.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

#include "reference.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

namespace {

using tp::bf16;

constexpr auto cross_entropy = tp::kernel(
    "cross_entropy(logits, labels, losses, gradient)",
    [](tp::Buffer<const bf16, "m", "classes"> logits, tp::Buffer<const int, "m"> labels, tp::Buffer<float, "m"> losses,
       tp::Buffer<bf16, "m", "classes"> gradient) {
      for (auto row : tile::grid(logits.extent(0))) {
        // The lowest float, and not minus infinity, so that logits of minus infinity give zeros, and no NaN.
        auto largest = tile::full<float>({1}, std::numeric_limits<float>::lowest()), total = tile::full<float>({1}, 0);
        for (auto piece : tile::cut(logits.extent(1), 8192)) {
          auto values = tp::cast<float>(logits(row, piece));
          auto next = tp::max(largest, tile::max(values, 0));
          total = total * tp::exp(largest - next) + tile::sum(tp::exp(values - next), 0);
          largest = next;
        }
        auto lse = largest + tp::log(total);
        auto label = labels(row);
        losses(row) = lse(0) - logits(row, label);
        for (auto piece : tile::cut(logits.extent(1), 8192)) {
          auto chances = tp::exp(logits(row, piece) - lse);
          gradient(row, piece) = tp::cast<bf16>(tp::select(tile::indices(piece) == label, chances - 1, chances));
        }
      }
    });

}  // namespace

int main() {
  constexpr int m = 2, classes = 150'000;
  auto logits = reference::random<bf16>(m * classes, 100, 3);  // Whose exponentials overflow a float.
  std::fill_n(logits.begin(), 10'000, bf16(-INFINITY));        // Classes that are ruled out.
  const std::vector labels{classes - 1, 4321};
  reference::Values expected_gradient = reference::softmax(reference::widened(logits), classes), expected_losses;
  for (int row = 0; row < m; ++row) {
    double& chance = expected_gradient[row * classes + labels[row]];
    expected_losses.push_back(-std::log(chance));
    chance -= 1;
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<float> losses(device, {m});
  const tp::Tensor<bf16> gradient(device, {m, classes});
  const auto run = tp::compile(cross_entropy, device);
  run(tp::Tensor<bf16>(device, {m, classes}, logits), tp::Tensor<int>(device, {m}, labels), losses, gradient);
  const double error = std::max(reference::excess(losses.to_vector(), expected_losses),
                                reference::excess(gradient.to_vector(), expected_gradient));
  std::cout << "the worst error is " << error << " of what rounding allows\n";
  return error <= 1 ? 0 : 1;
}
