// y = W x, where a weight has four bits and a group of 128 shares a scale. A warp takes a row, and a lane 32 weights at
// a time, in one load.
#include <iostream>
#include <random>
#include <tirpp/testing.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace tp = tirpp;

namespace {

using tp::f16;

constexpr int group = 128;
constexpr int warps = 4;

/// Weight `j` of the eight in a word, from -8 to 7. It takes no slow conversion, since the float whose bits are
/// 0x4B000000 + q is 2^23 + q.
tp::Expr<float> unpack(tp::Expr<unsigned> word, int j) {
  return tp::reinterpret<float>(((word >> 4 * j) & 15) | 0x4B000000) - (0x1p23 + 8);
}

constexpr auto gemv_int4 =
    tp::kernel("gemv_int4(weights, scales, x, y)", [](tp::Buffer<const unsigned, "m", "words"> weights,
                                                      tp::Buffer<const f16, "m", "groups"> scales,
                                                      tp::Buffer<const f16, "k"> x, tp::Buffer<f16, "m"> y) {
      auto m = y.extent(0);
      auto k = x.extent(0);
      tp::assert_(k % group == 0, "a row is whole groups");
      tp::assert_(weights.extent(1) == k / 8 && scales.extent(1) == k / group, "weights and scales are as wide as x");
      auto row = tp::cta_id(tp::ceildiv(m, warps)) * warps + tp::warp_id(warps);
      tp::if_(row >= m, [] { tp::return_(); });

      auto sum = tp::local(0.0F, "sum");
      for (auto chunk : tp::serial(tp::lane_id(), k / 32, 32)) {
        auto words = weights(row, tp::lanes<4>(chunk * 4));
        tp::Expr<float> dot = 0;
        for (int w = 0; w < 4; ++w) {
          auto eight = x(tp::lanes<8>(chunk * 32 + w * 8));
          for (int j = 0; j < 8; ++j) dot += unpack(words[w], j) * eight[j];
        }
        sum += dot * scales(row, chunk / (group / 32));
      }
      for (int step = 16; step > 0; step /= 2) sum += tp::shfl_xor(sum, step);
      tp::if_(tp::lane_id() == 0, [&] { y(row) = tp::cast<f16>(sum); });
    });

}  // namespace

int main() {
  constexpr int m = 37, k = 11 * group;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<f16> scales(m * k / group), x(k);
  for (f16& value : scales) value = f16(uniform(random));
  for (f16& value : x) value = f16(uniform(random));
  std::vector<unsigned> weights(m * k / 8);
  std::vector<double> expected(m);
  for (int i = 0; i < m * k; ++i) {
    const unsigned q = random() % 16;
    weights[i / 8] |= q << i % 8 * 4;
    expected[i / k] += (q - 8.0) * static_cast<double>(scales[i / group]) * static_cast<double>(x[i % k]);
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<f16> y(device, {m});
  const auto run = tp::compile(gemv_int4, device);
  run(tp::Tensor<unsigned>(device, {m, k / 8}, weights), tp::Tensor<f16>(device, {m, k / group}, scales),
      tp::Tensor<f16>(device, {k}, x), y);
  const auto verdict = tp::all_close(y, expected, {.absolute = 1e-4});
  std::cout << verdict << '\n';
  return verdict ? 0 : 1;
}
