// With no prebuilt library, two files link, and share one trace.
#include <tirpp/autotune.hpp>
#include <tirpp/tirpp.hpp>

namespace tp = tirpp;

extern tp::ir::PrimFunc squares(void (*store)(const tp::Buffer<int, 4>&, const tp::Expr<int>&));

int main() {
  const tp::Device device = tp::Device::automatic();
  const tp::Tensor<int> out(device, {4});
  tp::compile(squares([](const tp::Buffer<int, 4>& to, const tp::Expr<int>& i) { to(i) = i * i; }), device)(out);
  return out.to_vector() == std::vector{0, 1, 4, 9} ? 0 : 1;
}
