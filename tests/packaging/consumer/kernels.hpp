#pragma once

#include <tirpp/lang.hpp>

template <int Threads, int Factor>
constexpr auto scale = tirpp::kernel("scale(x, y)", [](tirpp::Buffer<const int, "n"> x, tirpp::Buffer<int, "n"> y) {
  const auto i = tirpp::cta_id(tirpp::ceildiv(x.extent(0), Threads)) * Threads + tirpp::thread_id(Threads);
  tirpp::if_(i < x.extent(0), [&] { y(i) = x(i) * Factor; });
});

constexpr auto saxpy = tirpp::kernel(
    "saxpy(a, x, y)", [](tirpp::Expr<float> a, tirpp::Buffer<const float, "n"> x, tirpp::Buffer<float, "n"> y) {
      const auto i = tirpp::thread_id(x.extent(0));
      y(i) += a * x(i);
    });
