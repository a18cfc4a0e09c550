// An inclusive prefix sum in one pass over the data, by decoupled look-back: each CTA scans a tile, publishes the
// tile's sum, and adds up what the tiles before it have published.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <numeric>
#include <random>
#include <tirpp/testing.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace tp = tirpp;

namespace {

// A warp has `rounds` runs of the tile, and in each a lane has one chunk of 16 bytes, so every access is coalesced.
constexpr int warps = 8, rounds = 4, width = 4;
constexpr int tile_size = warps * rounds * 32 * width;

/// What a tile has published. It shares one word with the sum, so relaxed atomics are enough.
enum Status : std::uint8_t { nothing, own_sum, sum_from_start };

tp::Expr<std::uint64_t> word_of(Status status, tp::Expr<unsigned> sum) {
  return tp::cast<std::uint64_t>(sum) << 32 | status;
}

tp::Expr<unsigned> warp_scan(tp::Expr<unsigned> value) {
  for (int step = 1; step < 32; step *= 2) value += tp::select(tp::lane_id() >= step, tp::shfl_up(value, step), 0);
  return value;
}

/// The sum of all the tiles before `tile`. A warp reads 32 at a time, back to the nearest sum from the start.
tp::Expr<unsigned> look_back(tp::BufferOf<std::uint64_t, 1> published, tp::Expr<int> tile) {
  auto lane = tp::lane_id();
  auto sum = tp::local(0U, "sum");
  for (auto nearest : tp::serial(tile - 1, -1, -32)) {
    auto word = tp::local(word_of(sum_from_start, 0), "word");
    tp::if_(nearest - lane >= 0, [&] {
      word = nothing;
      tp::while_([&] { return word == nothing; }, [&] { word = tp::atomic_load(published(nearest - lane)); });
    });
    auto from_start = tp::ballot((word & 3) == sum_from_start);
    tp::if_((from_start & ((1U << lane) - 1)) == 0, [&] { sum += word >> 32; });
    tp::if_(from_start != 0, [] { tp::break_(); });
  }
  return tp::shfl_idx(warp_scan(sum), 31);
}

/// From the sum of each warp, the sum of all that comes before it in the whole array.
tp::Expr<unsigned> before_warp(tp::BufferOf<std::uint64_t, 1> published, tp::Expr<int> tile, tp::Expr<unsigned> sum) {
  auto lane = tp::lane_id();
  auto sums = tp::alloc_shared<unsigned>({warps}, "sums");
  tp::if_(lane == 0, [&] { sums(tp::warp_id()) = sum; });
  tp::cta_sync();
  tp::if_(tp::warp_id() == 0, [&] {
    auto own = tp::if_then_else(lane < warps, sums(lane), 0);
    auto running = warp_scan(own);
    tp::if_(lane == 31, [&] { tp::atomic_store(published(tile), word_of(own_sum, running)); });
    running += look_back(published, tile);
    tp::if_(lane == 31, [&] { tp::atomic_store(published(tile), word_of(sum_from_start, running)); });
    tp::if_(lane < warps, [&] { sums(lane) = running - own; });
  });
  tp::cta_sync();
  return sums(tp::warp_id());
}

constexpr auto prefix_scan =
    tp::kernel("prefix_scan(x, y)", [](tp::Buffer<const unsigned, "n"> x, tp::Buffer<unsigned, "n"> y) {
      auto n = x.extent(0);
      auto tiles = tp::ceildiv(n, tile_size);
      auto published = tp::alloc_buffer<std::uint64_t>({tiles}, "published");
      auto next_tile = tp::alloc_buffer<int>({1}, "next_tile");

      tp::device_entry([&] {  // A workspace starts unwritten.
        auto i = tp::cta_id(tp::ceildiv(tiles, 256)) * 256 + tp::thread_id(256);
        tp::if_(i < tiles, [&] { published(i) = nothing; });
        tp::if_(i == 0, [&] { next_tile(0) = 0; });
      });

      tp::device_entry([&] {
        // Tiles are handed out as CTAs start, so none waits for a CTA that is not running.
        tp::cta_id(tiles);
        auto ticket = tp::alloc_shared<int>({1}, "ticket");
        tp::if_(tp::thread_id(warps * 32) == 0, [&] { ticket(0) = tp::atomic_add(next_tile(0), 1); });
        tp::cta_sync();
        auto tile = tp::let(ticket(0), "tile");
        auto for_each_item = [&](auto body) {
          for (auto r : tp::unroll(rounds)) {
            auto chunk = ((tile * warps + tp::warp_id()) * rounds + r) * 32 + tp::lane_id();
            for (auto l : tp::vectorized(width)) body(r, l, chunk * width + l);
          }
        };

        auto items = tp::alloc_local<unsigned>({rounds, width}, "items");
        for_each_item([&](auto r, auto l, auto i) { items(r, l) = tp::if_then_else(i < n, x(i), 0); });
        tp::Expr<unsigned> so_far = 0;
        for (int r = 0; r < rounds; ++r) {
          for (int l = 1; l < width; ++l) items(r, l) += items(r, l - 1);
          auto own = items(r, width - 1);
          auto running = so_far + warp_scan(own);
          for (int l = 0; l < width; ++l) items(r, l) += running - own;
          so_far = tp::shfl_idx(running, 31);
        }
        auto before = tp::let(before_warp(published, tile, so_far), "before");
        for_each_item([&](auto r, auto l, auto i) { tp::if_(i < n, [&] { y(i) = before + items(r, l); }); });
      });
    });

}  // namespace

int main() {
  std::vector<unsigned> x(40 * tile_size + 37), expected(x.size());
  std::ranges::generate(x, std::mt19937(1));
  std::inclusive_scan(x.begin(), x.end(), expected.begin());

  const auto device = tp::Device::automatic();
  const tp::Tensor<unsigned> y(device, {std::ssize(x)});
  tp::compile(prefix_scan, device)(tp::Tensor<unsigned>(device, {std::ssize(x)}, x), y);
  const auto verdict = tp::all_close(y, expected);
  std::cout << verdict << '\n';
  return verdict ? 0 : 1;
}
