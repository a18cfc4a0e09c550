// What the tuner takes for a right result, and the data that it tries the ready kernels on.
#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "devices.hpp"
#include "tirpp/autotune.hpp"
#include "tirpp/detail/kernels/tuned.hpp"

namespace {

using Floats = std::vector<float>;

/// Why a kernel that stores `found` is skipped, where the reference stores `right`.
std::string verdict(const Floats& found, const Floats& right) {
  const auto make = [](bool is_right) {
    return tp::kernel("pick(found, right, y)",
                      [=](const tp::Buffer<const float, "n">& one, const tp::Buffer<const float, "n">& other,
                          const tp::Buffer<float, "n">& y) {
                        const auto i = tp::thread_id(y.extent(0));
                        y(i) = is_right ? other(i) : one(i);
                      });
  };
  const auto on_device = [](const Floats& values) {
    return tp::Tensor<float>(test::device(), {values.size()}, values);
  };
  const auto y = on_device(right);
  return tp::autotune(make, {false, true}, {on_device(found), on_device(right), y}, [&] { y.copy_from(right); })
      .trials[0]
      .skipped;
}

}  // namespace

DEVICE_TEST("large results widen no tolerance of small ones, however many they are, and sums may cancel") {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (const int masked : {0, 1, 500, 999}) {
    Floats right(1000);
    for (int i = 0; float& value : right) value = normal(random) - (i++ < masked ? 1e9F : 0);
    right.back() = 1;
    // Each has the error of a sum of size one, whatever is left of it.
    Floats found = right;
    for (float& value : found) value += 3e-6F;
    CHECK(verdict(found, right) == "");
    found.back() = 1.001F;
    test::check_has(verdict(found, right), {"1 of 1000", "[999]"});
  }
  CHECK(verdict({1e-6F, 1, 2, 1e-40F}, {0, 1, 2, 0}) == "");
  CHECK(verdict({0, 0}, {1e-40F, 0}) == "");
  CHECK(verdict({0, 0}, {1e-30F, 0}) != "");
  CHECK(verdict({1, 2, 3, -1e9F}, {0, 0, 0, -1e9F}) != "");
}

DEVICE_TEST("a mask widens no tolerance of the elements that the reference leaves as they were") {
  const auto make = [](float factor) {
    return tp::kernel("mask(y)", [=](const tp::Buffer<float, 4>& y) {
      const auto i = tp::thread_id(4);
      y(i) = tp::select(i < 3, y(i) * factor, -1e9F);
    });
  };
  const tp::Tensor<float> y(test::device(), {4}, {1, 2, 3, 4});
  const auto tuned = tp::autotune(make, {0.0F, 1.0F}, {y}, [&] { y.copy_from({1, 2, 3, -1e9F}); });
  test::check_has(tuned.trials[0].skipped, {"3 of 4"});
  CHECK(tuned.trials[1].skipped == "");
}

DEVICE_TEST("an output that every candidate forgets is missed, even if it holds the right answer already") {
  const auto make = [](int /*unused*/) {
    return tp::kernel("split(x, low, high)", [](const tp::Buffer<const int, 1>& x, const tp::Buffer<int, 1>& low,
                                                const tp::Buffer<int, 1>& /*high*/) { low(0) = x(0) % 10; });
  };
  const tp::Tensor<int> x(test::device(), {1}, {12});
  const tp::Tensor<int> low(test::device(), {1});
  const tp::Tensor<int> high(test::device(), {1}, {1});
  const auto tune = [&](bool stores_high) {
    return tp::autotune(make, {0}, {x, low, high}, [&] {
      low.copy_from({2});
      if (stores_high) high.copy_from({1});
    });
  };
  test::check_throws<tp::LaunchError>({"differs from the reference in 'high'"}, [&] { tune(true); });
  CHECK(tune(false).trials[0].skipped.empty());
  CHECK(high.to_vector()[0] == 1);
}

DEVICE_TEST("a NaN that the reference leaves alone stops no search, and has to stay") {
  const auto make = [](int count) {
    return tp::kernel("twice(y)", [=](const tp::Buffer<float, 3>& y) {
      const auto i = tp::thread_id(count);
      y(i) = tp::max(y(i) * 2.000001F, 0.0F);
    });
  };
  const tp::Tensor<float> y(test::device(), {3}, {1, 2, std::nanf("")});
  const auto best = tp::autotune(make, {1, 3, 2}, {y}, [&] { y.view({2}).copy_from({2, 4}); });
  CHECK(best.config == 2);
  test::check_has(best.trials[1].skipped, {"[2]", "nan"});
}

DEVICE_TEST("a ready kernel is tuned on the caller's values of all that may choose an address") {
  struct Options {
    tp::Stream stream{};
    const tp::TuneOptions* tune = nullptr;
  };
  const tp::TuneOptions tuning;
  const auto launch = [&](auto make, const auto&... arguments) {
    const auto variants = [] { return tp::kernels::detail::Variants<int>{{"other", 1}}; };
    tp::kernels::detail::launch_best({}, test::device(), Options{{}, &tuning}, 0, variants, make, arguments...);
  };
  using In = tp::Buffer<const float, 2>;
  const tp::Tensor<float> x(test::device(), {2}, {1000, 1001});
  const tp::Tensor<float> y(test::device(), {2});
  const auto guarded = [](int /*variant*/) {
    return tp::kernel("guarded", [](const tp::Buffer<const int, 2>& places, const In& in,
                                    const tp::Buffer<float, 2>& out, const In& mask) {
      const auto i = tp::thread_id(2);
      out(i) = tp::if_then_else(mask(i) > -5, in(places(i) - 1'000'000), mask(i));
    });
  };
  launch(guarded, tp::Tensor<int>(test::device(), {2}, {1'000'001, 0}), x, y,
         tp::Tensor<float>(test::device(), {2}, {0, std::nanf("")}));
  CHECK((y.to_vector()[0] == 1001 && std::isnan(y.to_vector()[1])));
  const auto converting = [](int /*variant*/) {
    return tp::kernel("converting", [](const In& in, const tp::Buffer<float, 2>& out) {
      const auto i = tp::thread_id(2);
      out(i) = in(1001 - tp::cast<int>(in(i)));
    });
  };
  launch(converting, x, y);
  CHECK(y.to_vector() == Floats{1001, 1000});
}
