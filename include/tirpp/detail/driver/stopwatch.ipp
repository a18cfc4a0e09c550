// The driver's events.
#pragma once

#include "tirpp/detail/driver/gpu.ipp"
#include "tirpp/detail/driver/stopwatch.hpp"
#include "tirpp/detail/support/closure.hpp"

namespace tirpp::detail::cuda {

TIRPP_INLINE Stopwatch::Stopwatch(const Gpu& gpu) : gpu_(gpu) {
  const ContextGuard driver(gpu);
  const auto check = [&](int status) { driver->check(status, "preparing to time ", gpu.name); };
  int device = 0;
  int cache_bytes = 0;
  check(driver->cuDeviceGet(&device, gpu.ordinal));
  check(driver->cuDeviceGetAttribute(&cache_bytes, Driver::l2_cache_bytes, device));
  sweep_bytes_ = 2 * static_cast<std::size_t>(cache_bytes);
  sweep_ = gpu.allocate(sweep_bytes_);
  for (std::shared_ptr<void>* owner : {&start_, &stop_}) {
    void* event = nullptr;
    check(driver->cuEventCreate(&event, 0));
    owner->reset(event, [&gpu](void* spent) { ContextGuard(gpu)->cuEventDestroy_v2(spent); });
  }
}

TIRPP_INLINE double Stopwatch::microseconds(const Closure<void()>& work) const {
  const ContextGuard driver(gpu_);
  // Its name depends on the driver, so it cannot be a row of the table.
  static const auto elapsed =
      SharedLibrary({"libcuda.so.1"})
          .find<int(float*, void*, void*)>(driver->version >= 12080 ? "cuEventElapsedTime_v2" : "cuEventElapsedTime");
  const auto check = [&](int status) { gpu_.check(status, "timing a kernel on ", gpu_.name); };
  // This evicts the kernel's data, and keeps the GPU busy while the host launches, so that the launch is not timed.
  check(driver->cuMemsetD8Async(device_address(sweep_.get()), 0, sweep_bytes_, nullptr));
  check(driver->cuEventRecord(start_.get(), nullptr));
  work();
  check(driver->cuEventRecord(stop_.get(), nullptr));
  check(driver->cuEventSynchronize(stop_.get()));
  float milliseconds = 0;
  check(elapsed(&milliseconds, start_.get(), stop_.get()));
  return milliseconds * 1e3;
}

}  // namespace tirpp::detail::cuda
