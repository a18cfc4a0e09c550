#pragma once

#include <tirpp/lang.hpp>

template <int Threads, int Factor>
constexpr auto scale = tirpp::kernel("scale(x, y)", [](tirpp::Buffer<const int, "n"> x, tirpp::Buffer<int, "n"> y) {
  const auto i = tirpp::cta_id(tirpp::ceildiv(x.extent(0), Threads)) * Threads + tirpp::thread_id(Threads);
  tirpp::if_(i < x.extent(0), [&] { y(i) = x(i) * Factor; });
});
