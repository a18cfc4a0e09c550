// A 3 by 3 box blur in two passes. Each CTA computes the part of the first that its tile needs, in shared memory.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "tirpp/tirpp.hpp"

namespace tp = tirpp;

constexpr auto blur =
    tp::kernel("blur(image, out)", [](tp::Buffer<const int, "h", "w"> image, tp::Buffer<int, "h", "w"> out) {
      const auto h = image.extent(0);
      const auto w = image.extent(1);
      const auto across = tp::alloc_buffer<int>({h, w}, "across");
      for (auto [y, x] : tp::grid(h, w)) {
        tp::block("across", [&] {
          const auto [vy, vx] = tp::axis::remap<"SS">(y, x);
          across(vy, vx) = image(vy, tp::max(vx - 1, 0)) + image(vy, vx) + image(vy, tp::min(vx + 1, w - 1));
        });
      }
      for (auto [y, x] : tp::grid(h, w)) {
        tp::block("out", [&] {
          const auto [vy, vx] = tp::axis::remap<"SS">(y, x);
          out(vy, vx) = (across(tp::max(vy - 1, 0), vx) + across(vy, vx) + across(tp::min(vy + 1, h - 1), vx)) / 9;
        });
      }
    });

int main() {
  tp::Schedule s(blur);
  const auto [by, ty] = s.split(s.get_loops("out")[0], 8);
  const auto [bx, tx] = s.split(s.get_loops("out")[2], 32);
  s.reorder({by, bx, ty, tx});
  s.set_scope("across", 0, "shared");
  s.compute_at("across", bx);  // Ten rows of 32.
  s.bind(by, "blockIdx.y");
  s.bind(bx, "blockIdx.x");
  s.bind(ty, "threadIdx.y");
  s.bind(tx, "threadIdx.x");
  s.bind(s.get_loops("across")[3], "threadIdx.x");
  s.bind(s.split(s.get_loops("across")[2], 8)[1], "threadIdx.y");
  std::printf("%s", tp::emit_cuda(s.func()).c_str());

  constexpr int h = 21;
  constexpr int w = 70;
  std::vector<int> pixels(h * w);
  for (int i = 0; i < h * w; ++i) pixels[i] = i * 37 % 256;
  const tp::Device device = tp::Device::automatic();
  const tp::Tensor<int> out(device, {h, w});
  tp::compile(s.func(), device)(tp::Tensor<int>(device, {h, w}, pixels), out);

  const std::vector<int> result = out.to_vector();
  for (int i = 0; i < h * w; ++i) {
    int sum = 0;
    for (int k = 0; k < 9; ++k)
      sum += pixels[std::clamp(i / w + k / 3 - 1, 0, h - 1) * w + std::clamp(i % w + k % 3 - 1, 0, w - 1)];
    if (result[i] != sum / 9) return 1;
  }
  return 0;
}
