// Root-mean-square normalisation of each row of a matrix.
#pragma once

#include "tirpp/kernels/row.hpp"

namespace tirpp::kernels {

/// The kernel `rms_norm(x, weight, y, eps)`.
template <detail::Real T>
auto rms_norm_kernel(RowVariant variant = {}) {
  return kernel("rms_norm(x, weight, y, eps)", [=](Strided<const T, "m", "n"> x, Buffer<const T, "n"> weight,
                                                   Strided<T, "m", "n"> y, Expr<float> eps) {
    detail::Row<T> row(x, y, variant, 0);
    const auto squares = row.sum([](const auto& values) { return values * values; });
    const auto scale = let(rsqrt(squares / cast<float>(x.extent(1)) + eps), "scale");
    row.pass(
        [&](const auto& values, const auto& tile) { row.store(tile, values * scale * row.columns(weight, tile)); });
  });
}

/// The options of `rms_norm`.
struct RmsNormOptions {
  /// Is added to the mean square.
  float eps = 1e-5F;
  Stream stream{};
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// `y[i, j] = x[i, j] / sqrt(mean(x[i, :]^2) + eps) * weight[j]`, computed in float. `y` may be `x`.
template <detail::Real T, detail::InputOf<T> X, detail::InputOf<T> W>
void rms_norm(const Tensor<X>& x, const Tensor<W>& weight, const Tensor<T>& y, RmsNormOptions options = {}) {
  const RowVariant usual = detail::choose_row_variant(x, y, detail::starts_aligned(weight));
  const auto make = [](RowVariant chosen) { return rms_norm_kernel<T>(chosen); };
  const auto variants = [&] { return detail::row_variants(usual, x); };
  detail::launch_best(x.device(), options, usual, variants, make, x, weight, y, options.eps);
}

}  // namespace tirpp::kernels
