// A 3 by 3 convolution with zero padding. The kernel has the mathematics alone, and the schedule stages
// the image and the filters in shared memory, and keeps 32 sums in the registers of each thread.
#include <iostream>
#include <optional>
#include <random>
#include <tirpp/testing.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace tp = tirpp;

namespace {

constexpr auto conv2d =
    tp::kernel("conv2d(image, filters, out)", [](tp::Buffer<const float, "channels", "h", "w"> image,
                                                 tp::Buffer<const float, "features", "channels", 3, 3> filters,
                                                 tp::Buffer<float, "features", "h", "w"> out) {
      auto channels = image.extent(0);
      auto h = image.extent(1);
      auto w = image.extent(2);
      // With these the schedule needs no guards among the multiplications, which would keep them from sharing loads.
      tp::assert_(out.extent(0) % 8 == 0 && channels % 4 == 0 && h % 16 == 0 && w % 32 == 0,
                  "the sizes are whole tiles");
      auto padded = tp::alloc_buffer<float>({channels, h + 2, w + 2}, "padded");
      for (auto [c, y, x] : tp::grid(channels, h + 2, w + 2)) {
        tp::block("pad", [&] {
          auto [vc, vy, vx] = tp::axis::remap<"SSS">(c, y, x);
          auto inside = 1 <= vy && vy <= h && 1 <= vx && vx <= w;
          padded(vc, vy, vx) = tp::if_then_else(inside, image(vc, vy - 1, vx - 1), 0);
        });
      }
      for (auto [f, y, x, c, dy, dx] : tp::grid(out.extent(0), h, w, channels, 3, 3)) {
        tp::block("conv", [&] {
          auto [vf, vy, vx, vc, vdy, vdx] = tp::axis::remap<"SSSRRR">(f, y, x, c, dy, dx);
          tp::init([&] { out(vf, vy, vx) = 0; });
          out(vf, vy, vx) += padded(vc, vy + vdy, vx + vdx) * filters(vf, vc, vdy, vdx);
        });
      }
    });

/// A CTA of 128 threads makes 8 features of 16 by 32 pixels, from 4 channels at a time.
tp::ir::PrimFunc scheduled() {
  tp::Schedule s(conv2d);
  const auto sums = s.cache_write("conv", 0, "local");
  const auto taps = s.cache_read("conv", 1, "shared");
  s.set_scope("pad", 0, "shared");

  const auto loops = s.get_loops("conv");
  const auto [f_cta, f] = s.split(loops[0], 8);
  const auto [y_cta, y_thread, y] = s.split(loops[1], {std::nullopt, 4, 4});
  const auto [x_cta, x_thread] = s.split(loops[2], 32);
  const auto [c_step, c] = s.split(loops[3], 4);
  s.reorder({f_cta, y_cta, x_cta, y_thread, x_thread, c_step, c, loops[4], loops[5], f, y});
  const auto thread = s.fuse({y_thread, x_thread});
  s.bind(f_cta, "blockIdx.z");
  s.bind(y_cta, "blockIdx.y");
  s.bind(x_cta, "blockIdx.x");
  s.bind(thread, "threadIdx.x");

  s.reverse_compute_at(sums, thread);
  for (const auto& stage : {s.get_block("pad"), taps}) {
    s.compute_at(stage, c_step);
    const auto all = s.get_loops(stage);  // The five down to c_step, and then its own, which the threads share out.
    s.bind(s.split(s.fuse({all.begin() + 5, all.end()}), 128)[1], "threadIdx.x");
  }
  for (const auto& loop : {loops[4], loops[5], f, y}) s.unroll(loop);
  s.decompose_reduction("conv", c_step);
  return s.func();
}

}  // namespace

int main() {
  constexpr int channels = 8, features = 16, h = 32, w = 64;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> image(channels * h * w), filters(features * channels * 9);
  for (float& value : image) value = uniform(random);
  for (float& value : filters) value = uniform(random);
  std::vector<double> expected(features * h * w);
  for (int i = 0; i < features * h * w; ++i) {
    for (int tap = 0; tap < channels * 9; ++tap) {
      const int y = i / w % h + tap / 3 % 3 - 1, x = i % w + tap % 3 - 1;
      if (y < 0 || y >= h || x < 0 || x >= w) continue;
      expected[i] += image[(tap / 9 * h + y) * w + x] * filters[i / (h * w) * channels * 9 + tap];
    }
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<float> out(device, {features, h, w});
  const auto run = tp::compile(scheduled(), device);
  run(tp::Tensor<float>(device, {channels, h, w}, image),
      tp::Tensor<float>(device, {features, channels, 3, 3}, filters), out);
  const auto verdict = tp::all_close(out, expected);
  std::cout << verdict << '\n';
  return verdict ? 0 : 1;
}
