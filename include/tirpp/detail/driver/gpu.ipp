// The driver's side of a GPU: its context, its memory and its faults.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/fault_attribution.hpp"
#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/driver/graph_keep_alive.hpp"
#include "tirpp/detail/driver/workspace_pool.hpp"
#include "tirpp/detail/nvrtc/memo.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::cuda {

class Code;

struct GpuState {
  GpuState(int device, bool has_pools) : workspaces(device, has_pools) {}

  FaultAttribution attribution;
  WorkspacePool workspaces;
  GraphKeepAlive keep_alive;
  Memo<Code> code;  ///< By the key of its binary.
};

/// Makes a GPU's context current while it lives. If that fails, the call that needed it reports so.
class ContextGuard {
 public:
  explicit ContextGuard(const Gpu& gpu) {
    void* context = nullptr;
    driver_.cuCtxGetCurrent(&context);
    pushed_ = context != gpu.context && driver_.cuCtxPushCurrent_v2(gpu.context) == 0;
  }
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard() {
    void* popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent_v2(&popped);
  }

  const Driver* operator->() const { return &driver_; }

 private:
  const Driver& driver_ = Driver::get();
  bool pushed_ = false;
};

inline unsigned long long device_address(const void* pointer) { return std::bit_cast<unsigned long long>(pointer); }

/// Waits for all work on `gpu`, and gives the driver's status.
inline int wait_for(const Gpu& gpu) {
  return gpu.state->attribution.waiting([&] { return ContextGuard(gpu)->cuCtxSynchronize(); });
}

TIRPP_INLINE int Gpu::count() { return Driver::get().device_count; }

struct OpenGpus {
  /// Inline in every kind of build, so that files with the bodies and files without them share the one list.
  [[gnu::visibility("default")]] static OpenGpus& get() {
    static auto& all = *new OpenGpus;
    return all;
  }

  std::mutex mutex;
  Map<int, Gpu> by_ordinal;
};

TIRPP_INLINE const Gpu& Gpu::open(int ordinal, Span span) {
  const Driver& driver = Driver::get();
  if (!driver.problem.empty()) {
    throw LaunchError(span, concat("there is no CUDA device, for the driver cannot be used (", driver.problem,
                                   "); install or update NVIDIA's driver, or use Device::simulator()"));
  }
  if (ordinal < 0 || ordinal >= driver.device_count) {
    throw LaunchError(span, concat("there is no CUDA device ", ordinal, ": the driver has ", driver.device_count));
  }
  auto& [mutex, opened] = OpenGpus::get();
  const std::scoped_lock lock(mutex);
  if (const auto known = opened.find(ordinal); known != opened.end()) return known->second;

  const auto check = [&](int status) { driver.check(status, "opening device ", ordinal); };
  int device = 0;
  check(driver.cuDeviceGet(&device, ordinal));
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  std::array<char, 256> model{};
  check(driver.cuDeviceGetName(model.data(), model.size() - 1, device));
  const int version = attribute(Driver::capability_major) * 10 + attribute(Driver::capability_minor);
  Gpu gpu{concat("cuda:", ordinal, " (", model.data(), ')'), Target::sm(version, span),
          attribute(Driver::multiprocessor_count), ordinal, attribute(Driver::threads_per_multiprocessor)};
  check(driver.cuDevicePrimaryCtxRetain(&gpu.context, device));
  gpu.state = new GpuState(device, attribute(Driver::has_pools) != 0);
  return opened[ordinal] = std::move(gpu);
}

TIRPP_INLINE std::shared_ptr<std::byte> Gpu::allocate(std::size_t bytes) const {
  if (bytes == 0) return nullptr;
  const ContextGuard driver(*this);
  unsigned long long address = 0;
  int status = driver->cuMemAlloc_v2(&address, bytes);
  if (status == Driver::out_of_memory) {
    synchronize();
    state->workspaces.trim();
    status = driver->cuMemAlloc_v2(&address, bytes);
  }
  check(status, "allocating ", bytes, " bytes on ", name);
  // Freeing fails only after a fault, which has been reported, or at exit.
  std::shared_ptr<std::byte> memory(std::bit_cast<std::byte*>(address), [this](std::byte* pointer) {
    wait_for(*this);
    ContextGuard(*this)->cuMemFree_v2(device_address(pointer));
  });
  check(driver->cuMemsetD8_v2(address, 0, bytes), "clearing memory on ", name);
  synchronize();
  return memory;
}

inline Copy2D::Side host_side(const std::byte* first, const PitchedRegion& rows) {
  return {.memory_type = Driver::host_memory, .on_host = first, .pitch = static_cast<std::size_t>(rows.width)};
}

inline Copy2D::Side device_side(const std::byte* first, const PitchedRegion& rows) {
  return {.memory_type = Driver::unified_memory,
          .on_device = device_address(first),
          .pitch = static_cast<std::size_t>(rows.pitch)};
}

TIRPP_INLINE void Gpu::upload(std::byte* to, const std::byte* from, const PitchedRegion& rows) const {
  const ContextGuard driver(*this);
  synchronize();
  for (const std::int64_t start : rows.starts) {
    const Copy2D copy{host_side(from, rows), device_side(to + start, rows), static_cast<std::size_t>(rows.width),
                      static_cast<std::size_t>(rows.height)};
    check(rows.height > 1 ? driver->cuMemcpy2D_v2(&copy) : driver->cuMemcpyHtoD_v2(copy.to.on_device, from, copy.width),
          "copying to ", name);
    from += rows.width * rows.height;
  }
  // A copy from pageable memory may return before it has arrived.
  synchronize();
}

TIRPP_INLINE void Gpu::download(std::byte* to, const std::byte* from, const PitchedRegion& rows) const {
  const ContextGuard driver(*this);
  synchronize();
  for (const std::int64_t start : rows.starts) {
    const Copy2D copy{device_side(from + start, rows), host_side(to, rows), static_cast<std::size_t>(rows.width),
                      static_cast<std::size_t>(rows.height)};
    check(rows.height > 1 ? driver->cuMemcpy2D_v2(&copy) : driver->cuMemcpyDtoH_v2(to, copy.from.on_device, copy.width),
          "copying from ", name);
    to += rows.width * rows.height;
  }
}

TIRPP_INLINE void Gpu::synchronize() const {
  check(wait_for(*this), "waiting for the kernels on ", name);
  state->keep_alive.collect();
}

TIRPP_INLINE void Gpu::retain_for_graph(Vector<std::shared_ptr<std::byte>> memory, void* stream) const {
  const ContextGuard driver(*this);
  state->keep_alive.retain(std::move(memory), stream);
}

/// Whether the host can read a byte there. The kernel of the operating system tries, so that nothing crashes.
inline bool is_host_memory(const void* pointer) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(pointer), 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

TIRPP_INLINE Accessibility Gpu::reach(const void* pointer) const {
  const ContextGuard driver(*this);
  unsigned long long mapped = 0;
  const int status = driver->cuPointerGetAttribute(&mapped, Driver::device_pointer, device_address(pointer));
  if (Driver::is_fault(status)) fail(status, concat("looking up a pointer on ", name));
  // Registered host memory may have another address on the device.
  if (status == 0) return mapped == device_address(pointer) ? Accessibility::yes : Accessibility::no;
  int owner = ordinal;
  const bool foreign =
      driver->cuPointerGetAttribute(&owner, Driver::owning_device, device_address(pointer)) == 0 && owner != ordinal;
  return foreign || is_host_memory(pointer) ? Accessibility::no : Accessibility::unmapped;
}

TIRPP_INLINE bool is_being_captured(const Gpu& gpu, void* stream) {
  const ContextGuard driver(gpu);
  return is_capturing(stream);
}

TIRPP_INLINE void Gpu::fail(int status, const std::string& doing) const {
  const std::string what = Driver::get().describe(status);
  if (!Driver::is_fault(status)) {
    throw LaunchError({}, concat("the CUDA driver failed while ", doing, " (", what, ')',
                                 status == Driver::invalid_handle
                                     ? "; a stream must be alive, and belong to this device's primary context"
                                     : ""));
  }
  const std::vector<std::string> attribution = state->attribution.names();
  throw LaunchError(
      {}, concat("a kernel has faulted (", what, "), as was found while ", doing, ". ",
                 attribution.empty() ? "It is not one of tirpp's, which had all ended well"
                                     : concat("Unless it is not one of tirpp's, it is among these: ", join(attribution),
                                              ". The simulator, or compute-sanitizer with line_info, finds the line"),
                 ". This process cannot use the GPU again"));
}

}  // namespace tirpp::detail::cuda
