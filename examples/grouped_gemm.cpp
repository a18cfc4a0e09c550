// The grouped GEMM of a mixture of experts, in tiles as values. Only the device knows how many rows each expert has. A
// tile of ids gathers its tokens and scatters its results, so nothing is copied into order, or padded.
#include <iostream>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

#include "reference.hpp"

namespace tp = tirpp;
namespace tile = tp::tile;

namespace {

using tp::bf16;

/// A token goes to this many experts, and has as many neighbouring slots: rows of `y`.
constexpr int top_k = 2;

/// Expert `e` has the slots `order[starts[e]..starts[e + 1]]`. Each gets its token times `w[e]`, scaled by its gate.
constexpr auto grouped_gemm = tp::kernel(
    "grouped_gemm(x, w, starts, order, gates, y)",
    [](tp::Buffer<const bf16, "tokens", "k"> x, tp::Buffer<const bf16, "experts", "k", "n"> w,
       tp::Buffer<const int, "bounds"> starts, tp::Buffer<const int, "slots"> order,
       tp::Buffer<const float, "slots"> gates, tp::Buffer<bf16, "slots", "n"> y) {
      tp::assert_(starts.extent(0) == w.extent(0) + 1, "starts has an entry for each expert, and one for the end");
      for (auto [expert, columns] : tile::grid(w.extent(0), tile::cut(y.extent(1), 128))) {
        for (auto rows : tile::cut(starts(expert), starts(expert + 1), 128)) {
          auto slots = order(rows);
          auto sums = tile::full<float>({rows, columns}, 0);
          for (auto depth : tile::cut(x.extent(1), 64))
            sums += tile::dot(x(slots / top_k, depth), w(expert, depth, columns));
          y(slots, columns) = tp::cast<bf16>(sums * tile::column(gates(slots)));
        }
      }
    });

}  // namespace

int main() {
  constexpr int tokens = 75, slots = tokens * top_k, experts = 3, n = 136, k = 72;
  const auto x = reference::random<bf16>(tokens * k), w = reference::random<bf16>(experts * k * n, 0, 1, 2);
  const auto gates = reference::random<float>(slots, 0.5, 0.1, 3);

  // The first expert has more than a tile of rows, the second none, and the third a few.
  const auto expert_of = [](int slot) { return slot % 9 == 4 ? 2 : 0; };
  std::vector<int> starts{0}, order;
  reference::Bounded expected{reference::Values(slots * n), reference::Values(slots * n)};
  for (int expert = 0; expert < experts; ++expert) {
    const reference::Values weights =
        reference::widened(std::vector(w.begin() + expert * k * n, w.begin() + (expert + 1) * k * n));
    const reference::Bounded all = reference::gemm(reference::widened(x), weights, tokens, n, k);
    for (int slot = 0; slot < slots; ++slot) {
      if (expert_of(slot) != expert) continue;
      order.push_back(slot);
      for (int j = 0; j < n; ++j) {
        expected.values[slot * n + j] = gates[slot] * all.values[slot / top_k * n + j];
        expected.errors[slot * n + j] = gates[slot] * all.errors[slot / top_k * n + j];
      }
    }
    starts.push_back(static_cast<int>(order.size()));
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<bf16> y(device, {slots, n});
  const auto run = tp::compile(grouped_gemm, device);
  run(tp::Tensor<bf16>(device, {tokens, k}, x), tp::Tensor<bf16>(device, {experts, k, n}, w),
      tp::Tensor<int>(device, {experts + 1}, starts), tp::Tensor<int>(device, {slots}, order),
      tp::Tensor<float>(device, {slots}, gates), y);
  const double error = reference::excess(y.to_vector(), expected);
  std::cout << "the worst error is " << error << " of what rounding allows\n";
  return error <= 1 ? 0 : 1;
}
