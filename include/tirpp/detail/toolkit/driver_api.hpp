// The part of the CUDA driver that tirpp calls. A test holds it against the toolkit's cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tirpp/detail/toolkit/shared_library.hpp"
#include "tirpp/support/error.hpp"

// X(name, result, parameters...). A status, a device and an attribute are ints, and every handle is a void*.
#define TIRPP_DRIVER_FUNCTIONS(X)                                                                                    \
  X(cuInit, int, unsigned)                                                                                           \
  X(cuDriverGetVersion, int, int*)                                                                                   \
  X(cuGetErrorName, int, int, const char**)                                                                          \
  X(cuGetErrorString, int, int, const char**)                                                                        \
  X(cuDeviceGetCount, int, int*)                                                                                     \
  X(cuDeviceGet, int, int*, int)                                                                                     \
  X(cuDeviceGetName, int, char*, int, int)                                                                           \
  X(cuDeviceGetAttribute, int, int*, int, int)                                                                       \
  X(cuDeviceTotalMem_v2, int, std::size_t*, int)                                                                     \
  X(cuDevicePrimaryCtxRetain, int, void**, int)                                                                      \
  X(cuCtxGetCurrent, int, void**)                                                                                    \
  X(cuCtxPushCurrent_v2, int, void*)                                                                                 \
  X(cuCtxPopCurrent_v2, int, void**)                                                                                 \
  X(cuCtxSynchronize, int, void)                                                                                     \
  X(cuStreamIsCapturing, int, void*, int*)                                                                           \
  X(cuStreamSynchronize, int, void*)                                                                                 \
  X(cuThreadExchangeStreamCaptureMode, int, int*)                                                                    \
  X(cuMemAlloc_v2, int, unsigned long long*, std::size_t)                                                            \
  X(cuMemFree_v2, int, unsigned long long)                                                                           \
  X(cuMemAllocAsync, int, unsigned long long*, std::size_t, void*)                                                   \
  X(cuMemFreeAsync, int, unsigned long long, void*)                                                                  \
  X(cuMemsetD8_v2, int, unsigned long long, unsigned char, std::size_t)                                              \
  X(cuMemcpyHtoD_v2, int, unsigned long long, const void*, std::size_t)                                              \
  X(cuMemcpyDtoH_v2, int, void*, unsigned long long, std::size_t)                                                    \
  X(cuMemcpy2D_v2, int, const void*)                                                                                 \
  X(cuPointerGetAttribute, int, void*, int, unsigned long long)                                                      \
  X(cuMemsetD8Async, int, unsigned long long, unsigned char, std::size_t, void*)                                     \
  X(cuEventCreate, int, void**, unsigned)                                                                            \
  X(cuEventDestroy_v2, int, void*)                                                                                   \
  X(cuEventRecord, int, void*, void*)                                                                                \
  X(cuEventSynchronize, int, void*)                                                                                  \
  X(cuModuleLoadData, int, void**, const void*)                                                                      \
  X(cuModuleUnload, int, void*)                                                                                      \
  X(cuModuleGetFunction, int, void**, void*, const char*)                                                            \
  X(cuFuncGetAttribute, int, int*, int, void*)                                                                       \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, int*, void*, int, std::size_t)                                 \
  X(cuOccupancyMaxActiveClusters, int, int*, void*, const void*)                                                     \
  X(cuFuncSetAttribute, int, void*, int, int)                                                                        \
  X(cuTensorMapEncodeTiled, int, void*, int, unsigned, void*, const std::uint64_t*, const std::uint64_t*,            \
    const unsigned*, const unsigned*, int, int, int, int)                                                            \
  X(cuLaunchKernel, int, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, \
    void**)

// These are looked up for the first kernel that has a workspace. Without them, that comes from the device's default
// pool.
#define TIRPP_POOL_FUNCTIONS(X)                    \
  X(cuMemPoolCreate, int, void**, const void*)     \
  X(cuMemPoolSetAttribute, int, void*, int, void*) \
  X(cuMemPoolTrimTo, int, void*, std::size_t)      \
  X(cuMemAllocFromPoolAsync, int, unsigned long long*, std::size_t, void*, void*)

// These are looked up when a graph first captures a tensor. Without them, its memory stays until the process ends.
#define TIRPP_GRAPH_FUNCTIONS(X)                                                                                    \
  X(cuStreamGetCaptureInfo_v3, int, void*, int*, std::uint64_t*, void**, void* const**, const void**, std::size_t*) \
  X(cuUserObjectCreate, int, void**, void*, void (*)(void*), unsigned, unsigned)                                    \
  X(cuGraphRetainUserObject, int, void*, void*, unsigned, unsigned)

// X(name, its name in cuda.h, value)
#define TIRPP_DRIVER_CONSTANTS(X)                                                       \
  X(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                 \
  X(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                 \
  X(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                 \
  X(threads_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
  X(static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                        \
  X(local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                 \
  X(register_count, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                      \
  X(cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                        \
  X(not_capturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                    \
  X(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                 \
  X(no_destructor_sync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                           \
  X(move_to_graph, CU_GRAPH_USER_OBJECT_MOVE, 1)                                        \
  X(has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                         \
  X(pinned_allocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                \
  X(located_on_device, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                  \
  X(release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                            \
  X(host_memory, CU_MEMORYTYPE_HOST, 1)                                                 \
  X(unified_memory, CU_MEMORYTYPE_UNIFIED, 4)                                           \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                         \
  X(invalid_handle, CUDA_ERROR_INVALID_HANDLE, 400)                                     \
  X(illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                   \
  X(launch_timeout, CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                     \
  X(failed_assertion, CUDA_ERROR_ASSERT, 710)                                           \
  X(stack_error, CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                  \
  X(launch_failed, CUDA_ERROR_LAUNCH_FAILED, 719)                                       \
  X(max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)       \
  X(l2_cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                              \
  X(most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)       \
  X(tensor_of_8_bits, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                 \
  X(tensor_of_16_bits, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                               \
  X(tensor_of_32_bits, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                               \
  X(tensor_of_64_bits, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                               \
  X(not_interleaved, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                  \
  X(not_swizzled, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                        \
  X(swizzled_by_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                       \
  X(swizzled_by_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                       \
  X(swizzled_by_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                     \
  X(promoted_to_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                             \
  X(filled_with_zero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                             \
  X(owning_device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                              \
  X(device_pointer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)

namespace tirpp::detail::cuda {

/// A `CUlaunchAttribute`.
struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<unsigned, 16> value{};
};

/// A `CUlaunchConfig`.
struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> threads{};
  unsigned shared_bytes = 0;
  void* stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// A `CUmemPoolProps`.
struct PoolProperties {
  int allocation_type = 0;
  int handle_types = 0;
  int location_type = 0;
  int device = 0;
  std::array<std::uint64_t, 9> zeros{};
};

/// A `CUDA_MEMCPY2D`.
struct Copy2D {
  struct Side {
    std::size_t x = 0;
    std::size_t y = 0;
    int memory_type = 0;
    const void* on_host = nullptr;
    unsigned long long on_device = 0;
    void* array = nullptr;
    std::size_t pitch = 0;
  };

  Side from;
  Side to;
  std::size_t width = 0;
  std::size_t height = 0;
};

/// "12.4" for 12040.
inline std::string cuda_version_name(int version) { return concat(version / 1000, '.', version % 1000 / 10); }

struct Driver {
  SharedLibrary library{{"libcuda.so.1"}};
  TIRPP_DRIVER_FUNCTIONS(TIRPP_IMPORT)
#define TIRPP_CONSTANT(name, original, value) static constexpr int name = value;
  TIRPP_DRIVER_CONSTANTS(TIRPP_CONSTANT)
#undef TIRPP_CONSTANT
  int version = 0;
  int device_count = 0;
  std::string problem = library.problem();  ///< Why there are no devices, if there are none.

  /// Opens the library on first use. It is never closed, so that static objects can use it to the end.
  static const Driver& get() {
    static const Driver* const opened = new Driver;
    return *opened;
  }

  [[nodiscard]] std::string describe(int status) const {
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (cuGetErrorName(status, &name) != 0 || cuGetErrorString(status, &meaning) != 0)
      return concat("CUDA error ", status);
    return concat(name, ": ", meaning);
  }

  /// Whether `status` comes from a kernel that has faulted, and so from no mistake of the call that gets it.
  static bool is_fault(int status) {
    // Between the last two lie an illegal instruction, a misaligned address and their kin.
    return status == illegal_address || status == launch_timeout || status == failed_assertion ||
           (status >= stack_error && status <= launch_failed);
  }

  /// Throws `LaunchError` unless `status` is success.
  template <class... Doing>
  void check(int status, const Doing&... doing) const {
    if (status != 0)
      throw LaunchError({}, concat("the CUDA driver failed while ", doing..., " (", describe(status), ')'));
  }

 private:
  Driver() {
    if (cuDriverGetVersion != nullptr) cuDriverGetVersion(&version);
    if (version > 0 && version < 12000)
      problem = concat("it is for CUDA ", cuda_version_name(version), ", and tirpp needs one for CUDA 12.0 or later");
    if (!problem.empty()) return;
    int status = cuInit(0);
    if (status == 0) status = cuDeviceGetCount(&device_count);
    if (status != 0) problem = describe(status);
  }
};

}  // namespace tirpp::detail::cuda
