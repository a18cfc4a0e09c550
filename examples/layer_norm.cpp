// LayerNorm, fused with the residual add before it. A CTA keeps its row in registers, so each element moves once, and
// the variance is that of the centred values, which a large mean cannot spoil.
#include <cmath>
#include <iostream>
#include <random>
#include <tirpp/testing.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace tp = tirpp;

namespace {

using tp::f16;

constexpr int threads = 128;
constexpr int width = 8;  // A chunk: the elements in 16 bytes.

/// The sum of `value` over the CTA, in every thread. Each call has shared memory of its own, so one barrier is enough.
tp::Expr<float> cta_sum(tp::Expr<float> value) {
  for (int step = 16; step > 0; step /= 2) value += tp::shfl_xor(value, step);
  auto parts = tp::alloc_shared<float>({threads / 32}, "parts");
  tp::if_(tp::lane_id() == 0, [&] { parts(tp::warp_id()) = value; });
  tp::cta_sync();
  tp::Expr<float> total = parts(0);
  for (int warp = 1; warp < threads / 32; ++warp) total += parts(warp);
  return total;
}

/// residual += x, and y = LayerNorm(residual), for rows of up to `Chunks` chunks for each thread.
template <int Chunks>
constexpr auto add_layer_norm = tp::kernel(
    "add_layer_norm(x, residual, gamma, beta, eps, y)",
    [](tp::Buffer<const f16, "m", "n"> x, tp::Buffer<f16, "m", "n"> residual, tp::Buffer<const f16, "n"> gamma,
       tp::Buffer<const f16, "n"> beta, tp::Expr<float> eps, tp::Buffer<f16, "m", "n"> y) {
      auto n = x.extent(1);
      tp::assert_(n % width == 0 && n <= Chunks * threads * width, "a row is whole chunks, and fits in the registers");
      auto row = tp::cta_id(x.extent(0));
      auto thread = tp::thread_id(threads);
      auto for_each_chunk = [&](auto body) {
        for (auto c : tp::unroll(Chunks)) {
          auto j = (c * threads + thread) * width;
          tp::if_(j < n, [&] { body(c, tp::lanes<width>(j)); });
        }
      };

      auto kept = tp::alloc_local<tp::Vec<float, width>>({Chunks}, "kept");
      auto sum = tp::local(0.0F, "sum");
      for_each_chunk([&](auto c, auto j) {
        kept(c) = tp::cast<float>(x(row, j)) + residual(row, j);
        residual(row, j) = tp::cast<f16>(kept(c));
        for (int l = 0; l < width; ++l) sum += kept(c)[l];
      });
      auto mean = tp::let(cta_sum(sum) / n, "mean");

      auto squares = tp::local(0.0F, "squares");
      for_each_chunk([&](auto c, auto) {
        kept(c) -= mean;
        for (int l = 0; l < width; ++l) squares += kept(c)[l] * kept(c)[l];
      });
      auto scale = tp::let(tp::rsqrt(cta_sum(squares) / n + eps), "scale");

      for_each_chunk([&](auto c, auto j) { y(row, j) = tp::cast<f16>(kept(c) * scale * gamma(j) + beta(j)); });
    });

}  // namespace

int main() {
  constexpr int m = 5, n = 1544;
  std::mt19937 random(1);
  const auto around = [&](float mean, int count) {
    std::vector<f16> values(count);
    for (f16& value : values) value = f16(std::normal_distribution<float>(mean)(random));
    return values;
  };
  const auto x = around(0, m * n), residual = around(50, m * n), gamma = around(1, n), beta = around(0, n);

  std::vector<double> sums(m * n), expected(m * n);
  for (int i = 0; i < m * n; ++i) sums[i] = static_cast<double>(x[i]) + static_cast<double>(residual[i]);
  for (int start = 0; start < m * n; start += n) {
    double mean = 0, variance = 0;
    for (int j = 0; j < n; ++j) mean += sums[start + j] / n;
    for (int j = 0; j < n; ++j) variance += std::pow(sums[start + j] - mean, 2) / n;
    for (int j = 0; j < n; ++j) {
      const double normal = (sums[start + j] - mean) / std::sqrt(variance + 1e-5);
      expected[start + j] = normal * static_cast<double>(gamma[j]) + static_cast<double>(beta[j]);
    }
  }

  const auto device = tp::Device::automatic();
  const tp::Tensor<f16> updated(device, {m, n}, residual), y(device, {m, n});
  const auto run = tp::compile(add_layer_norm<2>, device);
  run(tp::Tensor<f16>(device, {m, n}, x), updated, tp::Tensor<f16>(device, {n}, gamma),
      tp::Tensor<f16>(device, {n}, beta), 1e-5F, y);
  const auto added = tp::all_close(updated, sums), normalized = tp::all_close(y, expected, {.absolute = 1e-4});
  std::cout << "residual: " << added << "\ny: " << normalized << '\n';
  return added && normalized ? 0 : 1;
}
