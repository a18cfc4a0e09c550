// Memory pools, cuMemAllocAsync and cuMemFreeAsync. A pool only keeps accounts: no address is ever used twice.
#include "pools.hpp"

namespace ptxrun {
namespace {

constexpr u64 pool_granule = 2 << 20;  // cuda.h leaves its size open

struct Pool {
  int device = 0;
  u64 max_bytes = 0, threshold = 0;
  CUmemoryPool handle = nullptr;
  bool destroyed = false;
  std::map<CUmemPool_attribute, int> reuse;  // the policies that have been set; they change nothing here
  u64 reserved = 0, reserved_high = 0, used = 0, used_high = 0;
  u64 being_freed = 0;  // by a free that its stream has not reached: it can be reused, but not released

  void take(u64 bytes) {
    if (bytes > max_bytes - used)
      fail(CUDA_ERROR_OUT_OF_MEMORY, "%lu bytes requested, %lu left in the pool", bytes, max_bytes - used);
    u64 needed = std::max(reserved, round_up(used + bytes, pool_granule));
    reserve_bytes(device, needed - reserved);
    reserved = needed;
    used += bytes;
    reserved_high = std::max(reserved_high, reserved);
    used_high = std::max(used_high, used);
  }

  void trim(u64 keep) {
    u64 kept = round_up(std::min(reserved, std::max(keep, used + being_freed)), pool_granule);
    return_bytes(device, reserved - kept);
    reserved = kept;
  }
};

struct DevicePools {
  CUmemoryPool initial = nullptr, current = nullptr;
};

Registry<Pool, CUmemoryPool> pools{"memory pool", CUDA_ERROR_INVALID_VALUE};
auto& pool_by_address = *new std::map<u64, std::shared_ptr<Pool>>;  // outlives the program's static destructors

void require_pools() {
  if (!settings().pools) fail(CUDA_ERROR_NOT_SUPPORTED, "this device has no memory pools (PTXRUN_POOLS=0)");
}

// A stream does not see these calls, so they are among those that a capture forbids.
void refuse_if_any_capture() {
  if (const Context* c = context_if_any(); c != nullptr && c->active) refuse_during_capture();
}

CUmemoryPool create_pool(int device, u64 max_bytes) {
  auto pool = std::make_shared<Pool>();
  pool->device = device;
  pool->max_bytes = max_bytes != 0 ? std::min(max_bytes, settings().memory_bytes) : settings().memory_bytes;
  return pool->handle = pools.add(pool);
}

DevicePools& pools_of_device(CUdevice device) {
  static auto& all = *new std::map<int, DevicePools>;
  require_pools();
  DevicePools& p = all[checked_device(device)];
  if (p.initial == nullptr) p.initial = p.current = create_pool(device, 0);
  return p;
}

u64 allocate_from(const std::shared_ptr<Pool>& pool, u64 bytes, Stream& s) {
  if (bytes == 0) return 0;
  if (s.capture) return capture_allocation(s, bytes, pool->device);
  pool->take(bytes);
  u64 address = allocate(Allocation::Pooled, bytes, pool->device, nullptr).address;
  pool_by_address[address] = pool;
  return address;
}

bool is_reuse_policy(CUmemPool_attribute which) {
  return which == CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES ||
         which == CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC ||
         which == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

u64& pool_figure(Pool& pool, CUmemPool_attribute which) {
  switch (which) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return pool.threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return pool.reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return pool.reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return pool.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return pool.used_high;
    default: fail(CUDA_ERROR_INVALID_VALUE, "unknown attribute");
  }
}

}  // namespace

Task begin_free(u64 address) {
  Allocation& a = allocation_at(address, {Allocation::Device, Allocation::Pooled, Allocation::InGraph});
  a.owned = false;
  if (a.kind == Allocation::InGraph) return free_graph_allocation(a);
  if (a.kind == Allocation::Device)
    return [address] {
      if (Allocation* live = find_allocation(address)) release(*live);  // unless its context has ended
    };
  std::shared_ptr<Pool> pool = pool_by_address.extract(address).mapped();
  pool->used -= a.bytes;
  pool->being_freed += a.bytes;
  return [pool, &a] {
    pool->being_freed -= a.bytes;
    release(a);
    if (pool->destroyed) pool->trim(0);
  };
}

void release_spare_memory() {
  for (auto& [handle, pool] : pools.objects)
    if (pool->reserved > pool->threshold) pool->trim(pool->threshold / pool_granule * pool_granule);
}

CUmemoryPool pool_of(const Allocation* a) {
  return a != nullptr && a->kind == Allocation::Pooled ? pool_by_address.at(a->address)->handle : nullptr;
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream on) {
  return api(__func__, [&] {
    Stream& s = stream(on);
    out(pointer) = 0;
    *pointer = allocate_from(pools[pools_of_device(s.context->device).current], bytes, s);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t bytes, CUmemoryPool pool, CUstream on) {
  return api(__func__, [&] {
    require_pools();
    out(pointer) = 0;
    *pointer = allocate_from(pools[pool], bytes, stream(on));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream on) {
  return api(__func__, [&] {
    require_pools();
    Stream& s = stream(on);
    if (!pointer) return;
    if (s.capture)
      capture_free(s, pointer);
    else
      s.enqueue(begin_free(pointer));
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return api(__func__, [&] {
    require_pools();
    refuse_if_any_capture();
    const CUmemPoolProps& p = out(properties);
    require(pool, "a pointer argument is null");
    require(p.allocType == CU_MEM_ALLOCATION_TYPE_PINNED, "allocType must be CU_MEM_ALLOCATION_TYPE_PINNED");
    require(!p.win32SecurityAttributes && std::ranges::all_of(p.reserved, [](u8 byte) { return byte == 0; }),
            "win32SecurityAttributes and the reserved bytes must be zero");
    require(p.location.type != CU_MEM_LOCATION_TYPE_INVALID, "the pool needs a location");
    if (p.location.type != CU_MEM_LOCATION_TYPE_DEVICE || p.handleTypes != CU_MEM_HANDLE_TYPE_NONE || p.usage)
      fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun has only plain pools of device memory, which are not shared");
    require(p.location.id >= 0 && p.location.id < settings().devices, "the location is not a device");
    *pool = create_pool(p.location.id, p.maxSize);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return api(__func__, [&] {
    refuse_if_any_capture();
    Pool& pool = *pools[handle];
    DevicePools& device = pools_of_device(pool.device);
    require(handle != device.initial, "a device's default pool cannot be destroyed");
    if (device.current == handle) device.current = device.initial;
    pool.destroyed = true;
    pool.trim(0);
    pools.remove(handle);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  return api(__func__, [&] {
    refuse_if_any_capture();
    pools[pool]->trim(keep);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  return api(__func__, [&] {
    refuse_if_any_capture();
    Pool& pool = *pools[handle];
    if (is_reuse_policy(which)) {
      pool.reuse[which] = out(static_cast<int*>(value));
      return;
    }
    u64 number = out(static_cast<cuuint64_t*>(value));
    if (which == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      pool.threshold = number;
      return;
    }
    require(which == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || which == CU_MEMPOOL_ATTR_USED_MEM_HIGH,
            "this attribute is unknown or read-only");
    require(number == 0, "a high watermark can only be reset, with zero");
    pool_figure(pool, which) = which == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? pool.used : pool.reserved;
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  return api(__func__, [&] {
    refuse_if_any_capture();
    Pool& pool = *pools[handle];
    if (is_reuse_policy(which))
      out(static_cast<int*>(value)) = pool.reuse.try_emplace(which, 1).first->second;
    else
      out(static_cast<cuuint64_t*>(value)) = pool_figure(pool, which);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return api(__func__, [&] { out(pool) = pools_of_device(device).initial; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return api(__func__, [&] { out(pool) = pools_of_device(device).current; });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return api(__func__, [&] {
    DevicePools& p = pools_of_device(device);
    require(pools[pool]->device == device, "the pool is on another device");
    p.current = pool;
  });
}
