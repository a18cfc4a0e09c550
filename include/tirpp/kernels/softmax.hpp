// The softmax of each row of a matrix.
#pragma once

#include <functional>
#include <limits>
#include <numbers>

#include "tirpp/kernels/row.hpp"

namespace tirpp::kernels {

/// The kernel `softmax(x, y)`.
template <detail::Real T>
auto softmax_kernel(RowVariant variant = {}) {
  return kernel("softmax(x, y)", [=](Strided<const T, "m", "n"> x, Strided<T, "m", "n"> y) {
    constexpr float lowest = std::numeric_limits<float>::lowest();
    const auto weight = [](const auto& value, const auto& top) {
      return exp2((value - top) * std::numbers::log2e_v<float>);
    };
    detail::Row<T> row(x, y, variant, -std::numeric_limits<float>::infinity());

    // The maximum starts finite, so that a masked value is never subtracted from itself.
    auto own_top = local(lowest, "own_top");
    auto own_total = local(0.0F, "own_total");
    // A row that is not kept on the chip gives its sum in this same pass: it is rescaled whenever the maximum rises.
    const bool online = variant.keep == RowVariant::Keep::global;
    row.pass([&](const auto& values, const auto& /*tile*/) {
      const auto risen = let(max(own_top, detail::reduce_lanes(max, values)), "risen");
      if (online)
        own_total = own_total * weight(own_top, risen) + detail::reduce_lanes(std::plus{}, weight(values, risen));
      own_top = risen;
    });
    const auto top = let(row.across_threads(max, own_top), "top");
    row.transform([&](const auto& values) { return weight(values, top); });
    const auto total =
        online ? row.across_threads(std::plus{}, own_total * weight(own_top, top)) : row.sum(std::identity{});
    const auto scale = let(1 / total, "scale");
    row.pass([&](const auto& weights, const auto& tile) { row.store(tile, weights * scale); });
  });
}

/// The options of `softmax`.
struct SoftmaxOptions {
  Stream stream{};
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// Sets each row of `y[m, n]` to the softmax of that row of `x[m, n]`, computed in float. `y` may be `x`.
/// Minus infinity gives zero. A row with nothing else, or with a NaN or plus infinity, gives NaN.
template <detail::Real T, detail::InputOf<T> X>
void softmax(const Tensor<X>& x, const Tensor<T>& y, SoftmaxOptions options = {}) {
  const auto make = [](RowVariant variant) { return softmax_kernel<T>(variant); };
  const RowVariant usual = detail::choose_row_variant(x, y);
  detail::launch_best(x.device(), options, usual, [&] { return detail::row_variants(usual, x); }, make, x, y);
}

}  // namespace tirpp::kernels
