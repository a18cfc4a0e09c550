// The C in which an exported source gets its workspaces, and encodes its tensor maps.
#pragma once

#include <string_view>

namespace tirpp::detail::exported {

/// Only for a kernel that has workspaces. It follows detail/driver/workspace_pool.hpp.
inline constexpr std::string_view workspaces_text = R"c(
/* The exported kernels of one program share a pool for each device. Those of other releases may too, so these stay. */
__attribute__((weak)) pthread_mutex_t tirpp_pools_mutex_1 = PTHREAD_MUTEX_INITIALIZER;
__attribute__((weak)) int tirpp_pools_tried_1[64];
__attribute__((weak)) void* tirpp_pools_1[64];

/* Null if it cannot be made, and then the default pool serves. That keeps nothing past a synchronisation. */
static void* tirpp_pool(const tirpp_gpu* gpu) {
  void** pool = &tirpp_pools_1[gpu->ordinal];
  int* tried = &tirpp_pools_tried_1[gpu->ordinal];
  if (tirpp_cuda.lacks_pools) return NULL;
  if (__atomic_load_n(tried, __ATOMIC_ACQUIRE)) return *pool;
  pthread_mutex_lock(&tirpp_pools_mutex_1);
  if (!*tried) {
    const struct { int type, handle_types, location_type, device; uint64_t zeros[9]; } properties = {
        tirpp_cu_pinned_allocation, 0, tirpp_cu_located_on_device, gpu->device, {0}};
    int mode = tirpp_cu_relaxed_capture;
    void* made = NULL;
    size_t total = 0;
    tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    if (tirpp_cuda.cuMemPoolCreate(&made, &properties) == 0) {
      tirpp_cuda.cuDeviceTotalMem_v2(&total, gpu->device);
      uint64_t kept = total / tirpp_kept_share;
      tirpp_cuda.cuMemPoolSetAttribute(made, tirpp_cu_release_threshold, &kept);
      *pool = made;
    }
    tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    __atomic_store_n(tried, 1, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&tirpp_pools_mutex_1);
  return *pool;
}

static unsigned long long tirpp_take_workspace(const tirpp_gpu* gpu, const char* name, int64_t bytes, void* stream) {
  unsigned long long address = 0;
  int status = 0, mode = tirpp_cu_relaxed_capture;
  if (bytes == 0 || tirpp_message[0]) return 0;
  tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  if (gpu->has_pools) {
    void* pool = tirpp_pool(gpu);
    status = pool != NULL ? tirpp_cuda.cuMemAllocFromPoolAsync(&address, (size_t)bytes, pool, stream)
                          : tirpp_cuda.cuMemAllocAsync(&address, (size_t)bytes, stream);
  } else {
    status = tirpp_cuda.cuMemAlloc_v2(&address, (size_t)bytes);
  }
  tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  if (status == tirpp_cu_out_of_memory)
    tirpp_fail("its workspace '%s' needs %lld bytes, which device %d does not have free", name, (long long)bytes, gpu->ordinal);
  return tirpp_went_well(status, "allocating a workspace") ? address : 0;
}

/* With no pools this waits, and leaves to a graph for good what that has captured. */
static void tirpp_drop_workspace(const tirpp_gpu* gpu, unsigned long long address, void* stream) {
  int mode = tirpp_cu_relaxed_capture;
  if (address == 0) return;
  tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  if (gpu->has_pools) {
    tirpp_cuda.cuMemFreeAsync(address, stream);
  } else if (!tirpp_is_capturing(stream)) {
    tirpp_cuda.cuStreamSynchronize(stream);
    tirpp_cuda.cuMemFree_v2(address);
  }
  tirpp_cuda.cuThreadExchangeStreamCaptureMode(&mode);
}
)c";

/// Only for a kernel that has tensor maps. It follows detail/driver/tensor_map.hpp.
inline constexpr std::string_view tensor_maps_text = R"c(
/* The last dimension comes first, and strides are in bytes. */
typedef struct {
  __attribute__((aligned(128))) uint64_t encoded[16];
  uint64_t extents[5], strides[5];
  unsigned box[5], rank;
} tirpp_map;

static void tirpp_encode(const tirpp_gpu* gpu, tirpp_map* map, uint64_t address, int element, int type, int swizzle) {
  static const unsigned every_element[] = {1, 1, 1, 1, 1};
  if (tirpp_message[0]) return;
  tirpp_went_well(tirpp_cuda.cuTensorMapEncodeTiled(map->encoded, type, map->rank, (void*)(uintptr_t)address,
                                                    map->extents, map->strides + 1, map->box, every_element,
                                                    tirpp_cu_not_interleaved, swizzle, tirpp_cu_promoted_to_128,
                                                    tirpp_cu_filled_with_zero),
                  "making a tensor map");
  /* Older drivers set a bit that is right only for a large tensor. */
  tirpp_int span = element;
  for (unsigned i = 0; i < map->rank; ++i) span += (tirpp_int)(map->extents[i] - 1) * map->strides[i];
  if (gpu->driver_version <= tirpp_last_driver_with_wrong_bit && span < tirpp_large_tensor_bytes)
    map->encoded[1] &= ~((uint64_t)1 << tirpp_wrong_bit);
}
)c";

}  // namespace tirpp::detail::exported
