// Where tensors live and kernels run.
#pragma once

#include <cstddef>
#include <string>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/support/target.hpp"

struct CUstream_st;

namespace tirpp {
namespace detail {

namespace cuda {
struct Gpu;
}
struct DeviceAccess;

}  // namespace detail

/// A `cudaStream_t` or a `CUstream`. The default is the default stream. The simulator runs at once, whatever the
/// stream.
struct Stream {
  /// Converts from a `cudaStream_t` or a `CUstream`, which it does not own.
  constexpr Stream(CUstream_st* stream = nullptr) : handle(stream) {}

  CUstream_st* handle;  ///< Null for the legacy default stream.
};

/// A GPU, or the simulator. It is a cheap value.
class Device {
 public:
  /// How many GPUs there are: none if there is no driver.
  static int cuda_count();
  /// A GPU, through its primary context. Throws `LaunchError` if it, or the driver, is missing.
  static Device cuda(int ordinal = 0, Span span = Span::here());
  /// The simulator, which runs on the host what the passes made for `target`. All simulators share their tensors.
  static Device simulator(Target target = {}) { return {nullptr, target}; }
  /// The first GPU, or else the simulator. TIRPP_DEVICE overrides it, with "simulator", "cuda" or "cuda:1".
  static Device automatic(Span span = Span::here());

  /// "cuda:0 (NVIDIA H100)" or "simulator (sm_80)".
  [[nodiscard]] std::string name() const;
  /// Whether it is the simulator, and not a GPU.
  [[nodiscard]] bool is_simulator() const { return gpu_ == nullptr; }
  /// What kernels are traced and compiled for.
  [[nodiscard]] Target target() const { return target_; }
  /// What `tp::sm_count()` is in a kernel that runs here.
  [[nodiscard]] int sm_count() const;

  /// Waits for all work on the device, like `cudaDeviceSynchronize`. Throws `LaunchError` if a kernel has faulted.
  void synchronize() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct detail::DeviceAccess;
  Device(const detail::cuda::Gpu* gpu, Target target) : gpu_(gpu), target_(target) {}

  const detail::cuda::Gpu* gpu_;
  Target target_;
};

namespace detail {

struct DeviceAccess {
  /// Null for the simulator.
  static const cuda::Gpu* gpu(const Device& device) { return device.gpu_; }
};

/// Device allocations start at a multiple of this, and so the simulator's do.
inline constexpr std::size_t allocation_alignment = 256;

}  // namespace detail
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/runtime/device.ipp"
#endif
