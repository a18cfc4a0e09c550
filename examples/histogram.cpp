// A histogram of bytes. Each warp counts in shared memory of its own, so that a common value is not fought over by a
// whole CTA, and each CTA touches a global bin once.
#include <cstdint>
#include <functional>
#include <iostream>
#include <iterator>
#include <random>
#include <tirpp/testing.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace tp = tirpp;

namespace {

constexpr int bins = 256;
constexpr int threads = bins;  // Each clears one bin of every warp, and adds those up.
constexpr int warps = threads / 32;
constexpr int width = 16;

/// Adds to `counts`. `data` may have more than 2^31 bytes.
constexpr auto histogram = tp::kernel(
    "histogram(data, counts)", [](tp::Buffer<const std::uint8_t, "n"> data, tp::Buffer<unsigned, bins> counts) {
      auto n = data.extent64(0);
      auto ctas = tp::cast<int>(tp::min(tp::ceildiv(n, threads * width), 4 * tp::sm_count()));
      auto thread = tp::thread_id(threads);
      auto id = tp::cta_id(ctas) * threads + thread;

      auto partial = tp::alloc_shared<unsigned>({warps, bins}, "partial");
      for (auto warp : tp::unroll(warps)) partial(warp, thread) = 0;
      tp::cta_sync();

      auto count = [&](auto byte) { tp::atomic_add(partial(tp::warp_id(), byte), 1); };
      auto chunks = n / width;
      for (auto chunk : tp::serial(id, chunks, ctas * threads)) {
        auto bytes = data(tp::lanes<width>(chunk * width));
        for (int l = 0; l < width; ++l) count(bytes[l]);
      }
      auto tail = chunks * width + id;
      tp::if_(tail < n, [&] { count(data(tail)); });
      tp::cta_sync();

      auto total = tp::reduce(std::plus{}, 0U, {warps}, [&](auto warp) { return partial(warp, thread); });
      tp::if_(total != 0, [&] { tp::atomic_add(counts(thread), total); });
    });

}  // namespace

int main() {
  std::mt19937 random(1);
  std::geometric_distribution<int> skewed(0.02);
  std::vector<std::uint8_t> data(100'003);
  std::vector<unsigned> expected(bins);
  for (std::uint8_t& byte : data) {
    byte = skewed(random) % bins;
    ++expected[byte];
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<unsigned> counts(device, {bins});
  tp::compile(histogram, device)(tp::Tensor<std::uint8_t>(device, {std::ssize(data)}, data), counts);
  const auto verdict = tp::all_close(counts, expected);
  std::cout << verdict << '\n';
  return verdict ? 0 : 1;
}
