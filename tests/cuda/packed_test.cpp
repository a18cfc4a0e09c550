// Pairs of small floats take one instruction, and give what their lanes would give alone.
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "devices.hpp"

namespace {

using tp::bf16;
using tp::f16;

constexpr int count = 32 * 24 * 8;
constexpr int results = 8;

/// With one lane nothing is packed.
template <class T, int N>
constexpr auto arithmetic = tp::kernel("arithmetic", [](const tp::Buffer<const T, 3 * count>& x,
                                                        const tp::Buffer<T, results * count>& y) {
  const auto first = (tp::cta_id(count / 32 / N) * 32 + tp::thread_id(32)) * N;
  const auto at = [&](int row) {
    if constexpr (N == 1) {
      return first + row * count;
    } else {
      return tp::lanes<N>(first + row * count);
    }
  };
  const auto a = tp::let(x(at(0)));
  const auto b = tp::let(x(at(1)));
  int row = 0;
  const auto put = [&](const auto&... value) { ((y(at(row++)) = value), ...); };
  put(a + b, a - b, a * b, tp::fma(a, b, x(at(2))), tp::min(a, b), tp::max(a, b), a * b + x(at(2)), (a / b - 3) * -a);
});

template <class T>
void check_arithmetic() {
  std::mt19937 random(1);
  std::vector<T> in(3 * count);
  // Half of them are alike in size, so that sums cancel and round.
  for (std::size_t i = 0; i < in.size(); ++i)
    in[i] = std::bit_cast<T>(static_cast<std::uint16_t>(i % 2 == 0 ? random() : (random() & 0x83FF) | 0x3C00));
  std::vector<T> alone(results * count);
  tp::simulate(arithmetic<T, 1>, in, alone);
  for (const tp::ir::Source& kernel : {tp::ir::Source(arithmetic<T, 6>), tp::ir::Source(arithmetic<T, 8>)}) {
    std::vector<T> packed(results * count);
    test::run(kernel, {in, packed});
    int wrong = 0;
    for (std::size_t i = 0; i < packed.size(); ++i) {
      const bool both_nan = std::isnan(static_cast<float>(packed[i])) && std::isnan(static_cast<float>(alone[i]));
      wrong += both_nan || std::bit_cast<std::uint16_t>(packed[i]) == std::bit_cast<std::uint16_t>(alone[i]) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

template <class From, class To>
constexpr auto conversion =
    tp::kernel("conversion", [](const tp::Buffer<const From, 4>& x, const tp::Buffer<To, 4>& y) {
      y(tp::lanes<4>(0)) = tp::cast<To>(x(tp::lanes<4>(0)));
    });

std::string ptx(const tp::ir::Source& kernel, int sm) { return tp::build(kernel, tp::Target::sm(sm)).ptx(); }

}  // namespace

DEVICE_TEST("packed arithmetic rounds as the scalars do, and fuses no product with a sum") {
  check_arithmetic<f16>();
  check_arithmetic<bf16>();
}

TEST_CASE("each target gets the packed instructions that it has") {
  const std::string turing = ptx(arithmetic<f16, 2>, 75);
  test::check_has(turing, {"add.rn.f16x2", "sub.rn.f16x2", "mul.rn.f16x2", "fma.rn.f16x2"});
  CHECK(!test::contains(turing, "min.f16x2"));
  CHECK(!test::contains(ptx(arithmetic<bf16, 2>, 75), "bf16x2"));
  test::check_has(ptx(arithmetic<f16, 2>, 80), {"min.f16x2", "max.f16x2"});
  test::check_has(ptx(arithmetic<bf16, 2>, 80), {"fma.rn.bf16x2", "min.bf16x2", "max.bf16x2"});
  test::check_has(ptx(arithmetic<bf16, 2>, 90), {"add.rn.bf16x2", "sub.rn.bf16x2", "mul.rn.bf16x2"});
  test::check_has(ptx(conversion<float, bf16>, 80), {"cvt.rn.bf16x2.f32"});
  test::check_has(ptx(conversion<f16, tp::f8e5m2>, 89), {"cvt.rn.satfinite.e5m2x2.f16x2"});
  test::check_has(tp::emit_cuda(conversion<float, tp::f8e4m3>, tp::Target::sm(89)), {"tp::pack_e4m3("});
  test::check_has(tp::emit_cuda(conversion<tp::f8e4m3, float>, tp::Target::sm(89)), {"tp::widen_e4m3x2("});
}
