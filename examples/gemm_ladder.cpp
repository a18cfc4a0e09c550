// A GEMM in five steps, from the plainest to one in the shape of Hopper's fastest. Each runs, and checks itself.
#include <cstdio>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

#include "reference.hpp"

namespace {

namespace tp = tirpp;
namespace tile = tp::tile;
using tp::bf16;
using A = tp::Buffer<const bf16, "m", "k">;
using B = tp::Buffer<const bf16, "k", "n">;
using C = tp::Buffer<bf16, "m", "n">;
using Index = tp::Expr<int>;

// 1. A thread for each element. Every product loads both its factors from global memory.
constexpr auto plain = tp::kernel("plain(a, b, c)", [](A a, B b, C c) {
  const auto [across, down] = tp::cta_id(tp::ceildiv(c.extent(1), 32), tp::ceildiv(c.extent(0), 8));
  const auto [x, y] = tp::thread_id(32, 8);
  const auto i = down * 8 + y;
  const auto j = across * 32 + x;
  tp::if_(i < c.extent(0) && j < c.extent(1), [&] {
    auto sum = tp::local(0.0F, "sum");
    for (auto k : tp::serial(a.extent(1))) sum += tp::cast<float>(a(i, k)) * tp::cast<float>(b(k, j));
    c(i, j) = tp::cast<bf16>(sum);
  });
});

// From here on a CTA has a square of `c`, and takes `depth` of k at a time. Tiles see to the edges of the matrices.
constexpr int side = 64;
constexpr int depth = 32;

struct Problem {
  Problem(const A& a_buffer, const B& b_buffer, const C& c_buffer)
      : a(a_buffer), b(b_buffer), c(c_buffer), steps(tp::ceildiv(a_buffer.extent(1), depth)) {
    const auto [across, down] =
        tp::cta_id(tp::ceildiv(c_buffer.extent(1), side), tp::ceildiv(c_buffer.extent(0), side));
    top = down * side;
    left = across * side;
  }

  tile::Global<const bf16, 2> a;
  tile::Global<const bf16, 2> b;
  tile::Global<bf16, 2> c;
  Index steps;
  Index top;
  Index left;
};

// 2. The CTA loads each tile once, into shared memory, and each of its warps has the tensor cores work out a quarter.
constexpr auto tiled = tp::kernel("tiled(a, b, c)", [](A a, B b, C c) {
  const Problem p(a, b, c);
  const tile::Group all = tile::cta(128);
  const auto down = tp::warp_id() / 2;
  const auto across = tp::warp_id() % 2;
  const tile::Shared<bf16> a_tile(side, depth, "a_tile");
  const tile::Shared<bf16> b_tile(depth, side, "b_tile");
  const tile::Registers<float> sums(tile::warp, 32, 32, "sums");
  tile::fill(sums, 0);
  for (auto step : tp::serial(p.steps)) {
    tile::copy(a_tile, p.a.at(p.top, step * depth), all);
    tile::copy(b_tile, p.b.at(step * depth, p.left), all);
    tile::sync(all);
    tile::mma(sums, a_tile.part(down, 0, 32, depth), b_tile.part(0, across, depth, 32));
    tile::sync(all);
  }
  tile::copy(p.c.at(p.top + down * 32, p.left + across * 32), sums);
});

// 3. Those tensor cores idle while a tile loads. With stages, the next two tiles are on their way meanwhile. The sums
// now belong to the four warps together, so on Hopper this same source multiplies by wgmma.
constexpr auto pipelined = tp::kernel("pipelined(a, b, c)", [](A a, B b, C c) {
  const Problem p(a, b, c);
  const tile::Group all = tile::cta(128);
  const tile::Shared<bf16> a_tiles(3, side, depth, "a_tiles");
  const tile::Shared<bf16> b_tiles(3, depth, side, "b_tiles");
  const tile::Registers<float> sums(tile::warpgroup, side, side, "sums");
  tile::fill(sums, 0);
  const auto load = [&](Index stage, Index step) {
    tile::copy_async(a_tiles[stage], p.a.at(p.top, step * depth), all);
    tile::copy_async(b_tiles[stage], p.b.at(step * depth, p.left), all);
  };
  tile::prefetched(3, p.steps, load, [&](Index stage, Index) { tile::mma(sums, a_tiles[stage], b_tiles[stage]); });
  tile::copy(p.c.at(p.top, p.left), sums);
});

// 4. On Hopper, one thread has TMA do all the loading, and the warpgroup only multiplies.
// 5. With `Overlaps`, a product starts before the last has ended, and the result leaves by TMA too.
template <bool Overlaps>
constexpr auto specialized = tp::kernel("specialized(a, b, c)", [](A a, B b, C c) {
  const Problem p(a, b, c);
  const auto thread = tp::thread_id(128 + 32);
  const tile::Shared<bf16> a_tiles(3, side, depth, "a_tiles");
  const tile::Shared<bf16> b_tiles(3, depth, side, "b_tiles");
  auto pipe = tp::meta_class<tile::Pipeline>("pipe", 3, 128);
  tp::if_(thread == 128, [&] {
    for (auto step : tp::serial(p.steps))
      pipe.produce({{a_tiles, p.a.at(p.top, step * depth)}, {b_tiles, p.b.at(step * depth, p.left)}});
  });
  tp::if_(thread < 128, [&] {
    const tile::Registers<float> sums(tile::warpgroup, side, side, "sums");
    for (auto step : tp::serial(p.steps)) {
      const auto stage = pipe.consume();
      tile::mma_async(sums, a_tiles[stage], b_tiles[stage], step > 0);
      tile::wait_for_mma(sums, Overlaps ? 1 : 0);
      tp::if_(!Overlaps || step > 0, [&] { pipe.release(tile::ReadBy::wgmma); });
    }
    tile::wait_for_mma(sums);
    if constexpr (Overlaps) {
      tile::copy_async(p.c.at(p.top, p.left), sums, tile::Shared<bf16>(side, side, "c_tile"));
      tile::finish_copies(tile::warpgroup);
    } else {
      tile::copy(p.c.at(p.top, p.left), sums);
    }
  });
});

// The last rung is tp::kernels::gemm. It has two warpgroups on larger tiles, keeps each CTA for tile after tile, and
// shares the loads of `b` in a cluster: see <tirpp/detail/kernels/gemm_kernels.hpp>.

/// Runs a step on the device, or on a simulated Hopper if it needs one. The simulator also counts what it loads.
bool climb(const char* name, const tp::ir::Source& step, bool needs_hopper = false) {
  constexpr int m = 72;
  constexpr int n = 80;
  constexpr int k = 136;
  tp::Device device = tp::Device::automatic();
  if (needs_hopper && !device.target().has(tp::Feature::wgmma)) device = tp::Device::simulator(tp::Target::sm(90));
  const auto a = reference::random<bf16>(m * k, 0, 1, 1);
  const auto b = reference::random<bf16>(k * n, 0, 1, 2);
  const tp::Tensor<bf16> c(device, {m, n});
  tp::compile(step, device)(tp::Tensor<bf16>(device, {m, k}, a), tp::Tensor<bf16>(device, {k, n}, b), c);
  const bool right =
      reference::excess(c.to_vector(), reference::gemm(reference::widened(a), reference::widened(b), m, n, k)) <= 1;

  std::vector<bf16> again(m * n);
  const tp::Report report =
      tp::simulate(step(device.target()), tp::view(a, {m, k}), tp::view(b, {k, n}), tp::view(again, {m, n}));
  std::printf("%-12s %s on %s, with %lld bytes of global memory and %lld bank conflicts\n", name,
              right ? "right" : "WRONG", device.name().c_str(), static_cast<long long>(report.global_bytes()),
              static_cast<long long>(report.bank_conflicts()));
  return right;
}

}  // namespace

int main() try {
  return climb("plain", plain) && climb("tiled", tiled) && climb("pipelined", pipelined) &&
                 climb("specialized", specialized<false>, true) && climb("overlapped", specialized<true>, true)
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
