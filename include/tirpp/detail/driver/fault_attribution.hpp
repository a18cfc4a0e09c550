// Which kernels a GPU's fault may have come from. The driver reports one late, to whoever calls next, and names none.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/text.hpp"

namespace tirpp::detail::cuda {

/// Each wait for the whole device starts a new period. If it succeeds, all that was launched before it is cleared.
class FaultAttribution {
 public:
  struct Kernel {
    std::atomic<std::uint64_t> period = 0;  ///< Of its last launch.
  };

  /// The record of a kernel, which outlasts its holders until it is cleared.
  std::shared_ptr<Kernel> enrol(const std::string& name, Span span) {
    const std::scoped_lock lock(mutex_);
    kernels_.erase_if(
        [&](const auto& entry) { return entry.second.use_count() == 1 && entry.second->period < cleared_; });
    std::shared_ptr<Kernel>& kernel = kernels_[concat(name, " (", span, ')')];
    if (!kernel) kernel = new_shared<Kernel>();
    return kernel;
  }

  /// To be called once the launch is on its stream. It writes only once in a period.
  void launched(Kernel& kernel) const { raise(kernel.period, period_); }
  /// A graph may run it at any time from now on.
  static void captured(Kernel& kernel) { kernel.period = UINT64_MAX; }

  /// Calls `wait`, and gives its status.
  template <class Wait>
  int waiting(Wait wait) {
    const std::uint64_t period = ++period_;
    const int status = wait();
    if (status == 0) raise(cleared_, period);
    return status;
  }

  [[nodiscard]] std::vector<std::string> names() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> found;
    for (const auto& [name, kernel] : kernels_) {
      if (kernel->period >= cleared_) found.push_back(kernel->period == UINT64_MAX ? name + " in a graph" : name);
    }
    return found;
  }

 private:
  static void raise(std::atomic<std::uint64_t>& value, std::uint64_t least) {
    std::uint64_t old = value;
    while (old < least && !value.compare_exchange_weak(old, least)) {
    }
  }

  std::atomic<std::uint64_t> period_ = 1;
  std::atomic<std::uint64_t> cleared_ = 1;  ///< The launches of earlier periods have ended well.
  std::mutex mutex_;
  Map<std::string, std::shared_ptr<Kernel>> kernels_;
};

}  // namespace tirpp::detail::cuda
