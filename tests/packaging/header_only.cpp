// With no prebuilt library, two files link, and share one trace, their devices and their errors.
#include <tirpp/autotune.hpp>
#include <tirpp/export.hpp>
#include <tirpp/tirpp.hpp>

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace tp = tirpp;

[[gnu::visibility("default")]] extern tp::ir::PrimFunc squares(void (*store)(const tp::Buffer<int, 4>&,
                                                                             const tp::Expr<int>&));
[[gnu::visibility("default")]] extern tp::Tensor<int> four_zeros();

[[gnu::visibility("default")]] int main() {
  const tp::Tensor<int> out = four_zeros();
  tp::compile(squares([](const tp::Buffer<int, 4>& to, const tp::Expr<int>& i) { to(i) = i * i; }),
              tp::Device::automatic())(out);
  try {
    // The other file finds this loop open, and throws.
    squares([](const tp::Buffer<int, 4>&, const tp::Expr<int>&) {
      for (const auto i : tp::serial(2)) return tp::evaluate(i);
    });
  } catch (const tp::BuildError&) {
    return out.to_vector() == std::vector{0, 1, 4, 9} ? 0 : 1;
  }
  return 1;
}
