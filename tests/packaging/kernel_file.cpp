// Built with TIRPP_PREBUILT, and linked with implementation.cpp alone, which names none of the headers that it uses.
#include <tirpp/export.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/tile.hpp>
#include <tirpp/tirpp.hpp>

#if TIRPP_VERSION != PACKAGE_MAJOR * 10000 + PACKAGE_MINOR * 100 + PACKAGE_PATCH
#error "the headers and CMake's package differ in their version"
#endif

namespace tp = tirpp;

int main() {
  const tp::Device device = tp::Device::automatic();
  const tp::Tensor<float> x(device, {3}, {1, 2, 3});
  const tp::Tensor<float> total(device, {1});
  tp::kernels::sum(x, total);
  if (total.to_vector() != std::vector<float>{6}) return 1;
  if (tp::tile::Layout::swizzled(8, 64, tp::dtype_of<tp::f16>).swizzle() != 128) return 1;
  try {
    tp::export_kernel(tp::kernel("one(x)", [](const tp::Buffer<int, 1>& out) { out(0) = 1; }), "no identifier");
  } catch (const tp::Error&) {
    return 0;
  }
  return 1;
}
