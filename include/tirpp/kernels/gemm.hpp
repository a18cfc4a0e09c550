// The product of two matrices, on the tensor cores.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tirpp/detail/kernels/gemm_choice.hpp"
#include "tirpp/detail/kernels/gemm_kernels.hpp"

namespace tirpp::kernels {

/// What a GEMM does to each sum before it stores it: `Epilogue(function, operands...)`. The function is a lambda with
/// no captures, `(Expr<float> sum, Expr<int> row, Expr<int> column, parameters...)`, and its further parameters, which
/// are those of a kernel, get the operands. The extents "m" and "n" are the product's.
template <class Function, class... Operands>
struct Epilogue {
  static_assert(std::is_empty_v<Function>,
                "an epilogue is compiled once, so it takes its values as operands, and captures none");

  /// Takes the lambda, and the tensors or numbers for its further parameters.
  explicit Epilogue(Function /*function*/, const Operands&... given) : operands(given...) {}

  std::tuple<Operands...> operands;  ///< The arguments for the lambda's further parameters.
};

/// The options of `gemm`.
struct GemmOptions {
  /// `b` is `[n, k]`, and `c = a bᵀ`.
  bool transposed_b = false;
  /// The tile configuration to use, instead of the one that the call would choose.
  std::optional<GemmTiles> tiles{};
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the promising tiles, once for each shape, and takes the fastest.
};

namespace detail {

struct NoEpilogue {
  Expr<float> operator()(const Expr<float>& sum, const Expr<int>& /*row*/, const Expr<int>& /*column*/) const {
    return sum;
  }
};

template <class T, class B, class Function, class Result, class Sum, class Row, class Column, class... Params>
ir::Source gemm_with(const GemmVariant& variant, Function function,
                     const std::function<Result(Sum, Row, Column, Params...)>* /*type*/) {
  std::string signature = "gemm(a, b, c";
  for (std::size_t i = 0; i < sizeof...(Params); ++i) signature += ", operand" + std::to_string(i);
  return kernel(signature + ')',
                [=](Strided<const T, "m", "k"> a, B b, Strided<T, "m", "n"> c, std::remove_cvref_t<Params>... params) {
                  Finish finish;
                  if constexpr (!std::is_same_v<Function, NoEpilogue>) {
                    finish = [&](const Expr<float>& sum, const Expr<int>& row, const Expr<int>& column) {
                      return Expr<float>(function(sum, row, column, params...));
                    };
                  }
                  gemm_launches<T>(a, b, c, variant, finish);
                });
}

/// It is empty for a wrong rank, which the launch names.
template <class A, class T>
GemmProblem gemm_problem(const Tensor<A>& a, const Tensor<T>& c) {
  const int sm_count = c.device().sm_count();
  if (a.shape().size() != 2 || c.shape().size() != 2) return {0, 0, 0, sm_count};
  return {c.shape()[0], c.shape()[1], a.shape()[1], sm_count};
}

template <class T, class A, class B>
GemmVariant choose_gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const GemmOptions& options) {
  const GemmProblem problem = gemm_problem(a, c);
  const Target target = c.device().target();
  const bool can_specialize = target.has(Feature::wgmma) && has_own_elements(a) && has_own_elements(b);
  const GemmTiles tiles = options.tiles    ? *options.tiles
                          : can_specialize ? choose_specialized_tiles(problem)
                                           : choose_general_tiles(problem, target);
  const auto is_ready = [&](const auto& x) { return tiles.specialized ? rows_start_aligned(x) : is_aligned(x); };
  GemmVariant variant{tiles, options.transposed_b, is_ready(a), is_ready(b), rows_start_aligned(c)};
  variant.ragged_c = variant.aligned_c && !is_aligned(c);
  // The general kernel can do without the copy, which pays there once several tiles load each element.
  variant.repacks = !(variant.aligned_a && variant.aligned_b) && std::min(problem.m, problem.n) >= 256;
  return variant;
}

}  // namespace detail

/// The kernel `gemm(a, b, c, operands...)`, with the function of an `Epilogue` if one is given.
template <detail::this_kernel_takes_f16_or_bf16 T, class Function = detail::NoEpilogue>
ir::Source gemm_kernel(const GemmVariant& variant = {}, Function function = {}) {
  const decltype(std::function{function})* const type = nullptr;
  return variant.transposed_b ? detail::gemm_with<T, Strided<const T, "n", "k">>(variant, function, type)
                              : detail::gemm_with<T, Strided<const T, "k", "n">>(variant, function, type);
}

/// Computes `c[m, n] = epilogue(a[m, k] b[k, n])` on f16 or bf16, accumulating in float. `c` must not overlap anything
/// else. With the same tiles, every run gives the same bits. The default tiles and split-K depend on the shape, so a
/// row's last bits can change with m. Throws `LaunchError` for a wrong argument.
template <detail::this_kernel_takes_f16_or_bf16 T, detail::InputOf<T> A, detail::InputOf<T> B, class Function,
          class... Operands>
void gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const Epilogue<Function, Operands...>& epilogue,
          const GemmOptions& options = {}, Span span = Span::here()) {
  const auto make = [](const GemmVariant& variant) { return gemm_kernel<T, Function>(variant); };
  const GemmVariant usual = detail::choose_gemm(a, b, c, options);
  const auto variants = [&] {
    std::vector<GemmTiles> all = detail::promising_gemm_tiles(usual.tiles.specialized);
    for (GemmTiles& tiles : all) tiles.splits = detail::splits_to_fill(tiles, detail::gemm_problem(a, c));
    return detail::with_each_tiles(usual, all);
  };
  std::apply(
      [&](const Operands&... operands) {
        detail::launch_best(span, c.device(), options, usual, variants, make, a, b, c, operands...);
      },
      epilogue.operands);
}

/// Computes `c[m, n] = a[m, k] b[k, n]`, with no epilogue.
template <detail::this_kernel_takes_f16_or_bf16 T, detail::InputOf<T> A, detail::InputOf<T> B>
void gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const GemmOptions& options = {},
          Span span = Span::here()) {
  gemm(a, b, c, Epilogue(detail::NoEpilogue{}), options, span);
}

}  // namespace tirpp::kernels
