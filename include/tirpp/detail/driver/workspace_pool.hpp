// Where the workspaces of one GPU come from. The callers make its context current.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::cuda {

/// A pool keeps up to the device's memory divided by this. The default pool keeps nothing past a synchronisation, so
/// the next launch would wait for the memory to be mapped again.
inline constexpr int kept_share = 32;

inline bool is_capturing(void* stream) {
  int status = Driver::not_capturing;
  return stream != nullptr && Driver::get().cuStreamIsCapturing(stream, &status) == 0 &&
         status != Driver::not_capturing;
}

/// While it lives, this thread may make the calls that would otherwise spoil a capture, another thread's too.
class RelaxedCaptureGuard {
 public:
  RelaxedCaptureGuard() { Driver::get().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  RelaxedCaptureGuard& operator=(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard() { Driver::get().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = Driver::relaxed_capture;
};

class WorkspacePool {
 public:
  WorkspacePool(int device, bool has_pools) : device_(device), has_pools_(has_pools) {}

  /// To be called when a kernel that has workspaces is loaded.
  void prepare() {
    if (has_pools_) std::call_once(once_, [&] { create(); });
  }

  /// Memory for the work that is put on `stream` from now on. It gives the driver's status.
  int take(unsigned long long& address, std::size_t bytes, void* stream) const {
    const RelaxedCaptureGuard allowed;
    if (!has_pools_) return driver_.cuMemAlloc_v2(&address, bytes);
    void* const pool = pool_;
    return pool != nullptr ? calls_->cuMemAllocFromPoolAsync(&address, bytes, pool, stream)
                           : driver_.cuMemAllocAsync(&address, bytes, stream);
  }

  /// Takes it back once the work that is on `stream` has ended. A device with no pools cannot do that in the stream's
  /// order, so there this waits, and leaves to a graph for good what that has captured.
  void give_back(unsigned long long address, void* stream) const {
    const RelaxedCaptureGuard allowed;
    if (has_pools_) {
      driver_.cuMemFreeAsync(address, stream);
    } else if (!is_capturing(stream)) {
      driver_.cuStreamSynchronize(stream);
      driver_.cuMemFree_v2(address);
    }
  }

  /// Hands what it keeps to the device.
  void trim() const {
    if (void* const pool = pool_) calls_->cuMemPoolTrimTo(pool, 0);
  }

 private:
  struct Calls {
    Calls() : library({"libcuda.so.1"}) {}

    SharedLibrary library;
    TIRPP_POOL_FUNCTIONS(TIRPP_IMPORT)
  };

  void create() {
    calls_ = std::make_unique<const Calls>();
    const RelaxedCaptureGuard allowed;
    const PoolProperties properties{Driver::pinned_allocation, 0, Driver::located_on_device, device_};
    void* pool = nullptr;
    if (!calls_->library.problem().empty() || calls_->cuMemPoolCreate(&pool, &properties) != 0) return;
    std::size_t total = 0;
    driver_.cuDeviceTotalMem_v2(&total, device_);
    std::uint64_t kept = total / kept_share;
    calls_->cuMemPoolSetAttribute(pool, Driver::release_threshold, &kept);
    pool_ = pool;
  }

  const Driver& driver_ = Driver::get();
  int device_;
  bool has_pools_;
  std::once_flag once_;
  std::unique_ptr<const Calls> calls_;
  std::atomic<void*> pool_ = nullptr;  ///< If it cannot be made, the default pool serves.
};

}  // namespace tirpp::detail::cuda
