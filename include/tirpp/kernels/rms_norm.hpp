// Root-mean-square normalisation of each row of a matrix.
#pragma once

#include <concepts>

#include "tirpp/detail/kernels/row_parts.hpp"

namespace tirpp::kernels {

/// The kernel `rms_norm(x, weight, y, eps)`.
template <detail::Real T>
auto rms_norm_kernel(RowVariant variant = {}) {
  return kernel("rms_norm(x, weight, y, eps)", [=](Strided<const T, "m", "n"> x, Buffer<const T, "n"> weight,
                                                   Strided<T, "m", "n"> y, Expr<float> eps) {
    using detail::RowSum;
    // The squares of floats and of bf16 can leave float's range. Such a row is summed again, in another unit.
    constexpr bool has_units = !std::same_as<T, f16>;
    static constexpr float large = 0x1p88F;
    const auto inverse_of = [](const Expr<float>& unit) {
      return select(unit > 1, 1 / large, select(unit < 1, large, 1.0F));
    };
    const auto summarize = [&](detail::Row<T>& row) -> RowSum {
      auto squares = local(row.sum([](const auto& values) { return values * values; }), "squares");
      if (!has_units) return {1, squares};
      const auto is_tiny = select(eps < 0x1p-90F, squares < 0x1p-60F, false);
      const auto unit = let(select(squares > 0x1p100F, large, select(is_tiny, 1 / large, 1.0F)), "unit");
      // Rows that share a warp shuffle together.
      if_(variant.threads < detail::warp ? ballot(unit != 1) != 0 : unit != 1, [&] {
        const auto inverse = let(inverse_of(unit), "inverse");
        squares = row.sum([&](const auto& values) { return (values * inverse) * (values * inverse); });
      });
      return {unit, squares};
    };
    const auto converted = [&](const Expr<float>& squares, const Expr<float>& from, const Expr<float>& to) {
      return squares * (from * inverse_of(to)) * (from * inverse_of(to));
    };
    const auto finish = [&](detail::Row<T>& row, const RowSum& whole, const RowSum* /*own*/) {
      const auto inverse = let(inverse_of(whole.unit), "inverse");
      // Scaling down goes into the one factor, which keeps small values. Scaling up is exact, and might overflow there.
      const auto up = let(max(inverse, 1), "up");
      if (has_units) row.transform([=](const auto& values) { return values * up; }, up != 1);
      const auto mean = whole.total / cast<float>(x.extent(1));
      const auto scale = let(rsqrt(mean + eps * inverse * inverse) * min(inverse, 1), "scale");
      row.pass(
          [&](const auto& values, const auto& tile) { row.store(tile, values * scale * row.columns(weight, tile)); });
    };
    detail::each_row<T>(x, y, variant, 0, {summarize, converted, finish});
  });
}

/// The options of `rms_norm`.
struct RmsNormOptions {
  /// Is added to the mean square.
  float eps = 1e-5F;
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// Computes `y[i, j] = x[i, j] / sqrt(mean(x[i, :]^2) + eps) * weight[j]`, in float. `y` may be `x`. How a long row is
/// split depends on the number of rows, so its last bits can change with the batch size.
template <detail::Real T, detail::InputOf<T> X, detail::InputOf<T> W>
void rms_norm(const Tensor<X>& x, const Tensor<W>& weight, const Tensor<T>& y, RmsNormOptions options = {},
              Span span = Span::here()) {
  const RowVariant usual = detail::choose_row_variant(x, y, detail::starts_aligned(weight));
  const auto make = [](RowVariant chosen) { return rms_norm_kernel<T>(chosen); };
  const auto variants = [&] { return detail::row_variants(usual, x); };
  detail::launch_best(span, x.device(), options, usual, variants, make, x, weight, y, options.eps);
}

}  // namespace tirpp::kernels
