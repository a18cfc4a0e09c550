// A small program with one thread-level kernel: y = a x + y.
#include <tirpp/tirpp.hpp>

namespace tp = tirpp;

template <int Threads>
constexpr auto saxpy =
    tp::kernel("saxpy(a, x, y)", [](tp::Expr<float> a, tp::Buffer<const float, "n"> x, tp::Buffer<float, "n"> y) {
      auto n = x.extent(0);
      auto i = tp::cta_id(tp::ceildiv(n, Threads)) * Threads + tp::thread_id(Threads);
      tp::if_(i < n, [&] { y(i) = a * x(i) + y(i); });
    });

int main() {
  auto device = tp::Device::automatic();  // The first GPU, or else the simulator.
  tp::Tensor<float> x(device, {3}, {1, 2, 3});
  tp::Tensor<float> y(device, {3}, {10, 20, 30});
  tp::compile(saxpy<128>, device)(2.0F, x, y);
  return y.to_vector() == std::vector<float>{12, 24, 36} ? 0 : 1;
}
