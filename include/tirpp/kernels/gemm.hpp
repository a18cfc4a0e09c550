// The product of two matrices, on the tensor cores.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>

#include "tirpp/kernels/gemm_kernels.hpp"

namespace tirpp::kernels {

/// What a GEMM does to each sum before it stores it: `Epilogue(function, operands...)`. The function is a lambda with
/// no captures, `(Expr<float> sum, Expr<int> row, Expr<int> column, parameters...)`, and its further parameters, which
/// are those of a kernel, get the operands. The extents "m" and "n" are the product's.
template <class Function, class... Operands>
struct Epilogue {
  static_assert(std::is_empty_v<Function>,
                "an epilogue is compiled once, so it takes its values as operands, and captures none");

  explicit Epilogue(Function /*function*/, const Operands&... given) : operands(given...) {}

  std::tuple<Operands...> operands;
};

/// The options of `gemm`.
struct GemmOptions {
  /// `b` is `[n, k]`, and `c = a bᵀ`.
  bool transposed_b = false;
  /// In place of those that the call would choose.
  std::optional<GemmTiles> tiles{};
  Stream stream{};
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
                  const Gemm<T> gemm(a, b, c, variant, finish);
                  variant.tiles.specialized ? gemm.specialized() : gemm.general();
                });
}

template <class T, class A, class B>
GemmVariant choose_gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const GemmOptions& options) {
  // The launch names a wrong rank.
  const bool is_matrix = c.shape().size() == 2;
  const bool can_specialize = suits_copy_engine(a) && suits_copy_engine(b);
  return {options.tiles.value_or(choose_gemm_tiles(c.device(), is_matrix ? c.shape()[0] : 0,
                                                   is_matrix ? c.shape()[1] : 0, can_specialize)),
          options.transposed_b, is_aligned(a), is_aligned(b), is_aligned(c)};
}

}  // namespace detail

/// The kernel `gemm(a, b, c, operands...)`, with the function of an `Epilogue` if one is given.
template <detail::this_kernel_takes_f16_or_bf16 T, class Function = detail::NoEpilogue>
ir::Source gemm_kernel(const GemmVariant& variant = {}, Function function = {}) {
  const decltype(std::function{function})* const type = nullptr;
  return variant.transposed_b ? detail::gemm_with<T, Strided<const T, "n", "k">>(variant, function, type)
                              : detail::gemm_with<T, Strided<const T, "k", "n">>(variant, function, type);
}

/// `c[m, n] = epilogue(a[m, k] b[k, n])`, summed in float. `c` may overlap nothing else.
template <detail::this_kernel_takes_f16_or_bf16 T, detail::InputOf<T> A, detail::InputOf<T> B, class Function,
          class... Operands>
void gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const Epilogue<Function, Operands...>& epilogue,
          const GemmOptions& options = {}) {
  const auto make = [](const GemmVariant& variant) { return gemm_kernel<T, Function>(variant); };
  const GemmVariant usual = detail::choose_gemm(a, b, c, options);
  const auto variants = [&] {
    return detail::with_each_tiles(usual, detail::promising_gemm_tiles(usual.tiles.specialized));
  };
  std::apply(
      [&](const Operands&... operands) {
        detail::launch_best(c.device(), options, usual, variants, make, a, b, c, operands...);
      },
      epilogue.operands);
}

template <detail::this_kernel_takes_f16_or_bf16 T, detail::InputOf<T> A, detail::InputOf<T> B>
void gemm(const Tensor<A>& a, const Tensor<B>& b, const Tensor<T>& c, const GemmOptions& options = {}) {
  gemm(a, b, c, Epilogue(detail::NoEpilogue{}), options);
}

}  // namespace tirpp::kernels
