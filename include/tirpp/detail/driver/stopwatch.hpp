// Timing work on a GPU with events, from a cold L2 cache.
#pragma once

#include <cstddef>
#include <memory>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/config.hpp"

namespace tirpp::detail::cuda {

/// Its functions throw `LaunchError` if the driver fails.
class Stopwatch {
 public:
  explicit Stopwatch(const Gpu& gpu);

  /// How long the GPU takes for what `work` puts on the default stream.
  [[nodiscard]] double microseconds(const Closure<void()>& work) const;

 private:
  const Gpu& gpu_;
  std::size_t sweep_bytes_ = 0;
  std::shared_ptr<std::byte> sweep_;
  std::shared_ptr<void> start_;
  std::shared_ptr<void> stop_;
};

}  // namespace tirpp::detail::cuda

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/driver/stopwatch.ipp"
#endif
