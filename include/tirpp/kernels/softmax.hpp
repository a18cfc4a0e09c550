// The softmax of each row of a matrix.
#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <numbers>

#include "tirpp/detail/kernels/row_parts.hpp"

namespace tirpp::kernels {

/// The kernel `softmax(x, y)`.
template <detail::Real T>
auto softmax_kernel(RowVariant variant = {}) {
  return kernel("softmax(x, y)", [=](Strided<const T, "m", "n"> x, Strided<T, "m", "n"> y) {
    using detail::RowSum;
    constexpr float lowest = std::numeric_limits<float>::lowest();
    static constexpr float log2e = std::numbers::log2e_v<float>;
    const auto shrunk = [](const Expr<float>& total, const Expr<float>& from, const Expr<float>& to) {
      return total * exp2((from - to) * log2e);
    };
    const auto weights = [](const auto& values, const Expr<float>& top) {
      if constexpr (std::same_as<T, float>) {
        return exp2((values - top) * log2e);
      } else {
        // One instruction does for 16 bits. All weights are 2^8 times as large, so that it flushes none that bf16 has.
        auto powers = local(fma(values - top, log2e, 8.0F), "powers");
        static_for<detail::width<T>>([&](int l) { powers[l] = ex2(powers[l]); });
        return let(powers, "weights");
      }
    };

    const auto summarize = [&](detail::Row<T>& row) -> RowSum {
      // The maximum starts finite, so that a masked value is never subtracted from itself.
      auto own_top = local(lowest, "own_top");
      auto own_total = local(0.0F, "own_total");
      // A row that is not kept on the chip gives its sum in this same pass: it is rescaled whenever the maximum rises.
      const bool online = variant.keep == RowVariant::Keep::global;
      row.pass([&](const auto& values, const auto& /*tile*/) {
        const auto risen = let(max(own_top, detail::reduce_lanes(max, values)), "risen");
        if (online)
          own_total = shrunk(own_total, own_top, risen) + detail::reduce_lanes(std::plus{}, weights(values, risen));
        own_top = risen;
      });
      const auto top = let(row.across_threads(max, own_top), "top");
      row.transform([=](const auto& values) { return weights(values, top); });
      return {top,
              online ? row.across_threads(std::plus{}, shrunk(own_total, own_top, top)) : row.sum(std::identity{})};
    };
    const auto finish = [&](detail::Row<T>& row, const RowSum& whole, const RowSum* own) {
      if (own == nullptr) row.transform([&](const auto& values) { return weights(values, whole.unit); });
      const auto share = 1 / whole.total;
      const auto scale =
          let(own != nullptr && variant.parts > 1 ? shrunk(share, own->unit, whole.unit) : share, "scale");
      row.pass([&](const auto& values, const auto& tile) { row.store(tile, values * scale); });
    };
    detail::each_row<T>(x, y, variant, -std::numeric_limits<float>::infinity(), {summarize, shrunk, finish});
  });
}

/// The options of `softmax`.
struct SoftmaxOptions {
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// Sets each row of `y[m, n]` to the softmax of that row of `x[m, n]`, computed in float. `y` may be `x`. Minus
/// infinity gives zero. A row with nothing else, or with a NaN or plus infinity, gives NaN. How a long row is split
/// depends on the number of rows, so its last bits can change with the batch size.
template <detail::Real T, detail::InputOf<T> X>
void softmax(const Tensor<X>& x, const Tensor<T>& y, SoftmaxOptions options = {}, Span span = Span::here()) {
  const auto make = [](RowVariant variant) { return softmax_kernel<T>(variant); };
  const RowVariant usual = detail::choose_row_variant(x, y);
  detail::launch_best(span, x.device(), options, usual, [&] { return detail::row_variants(usual, x); }, make, x, y);
}

}  // namespace tirpp::kernels
