// Memory pools, cuMemAllocAsync and cuMemFreeAsync. A pool only keeps accounts: no address is ever used twice.
#include "pools.hpp"

namespace ptxrun {
namespace {

constexpr u64 kPoolGranule = 2 << 20;  // cuda.h leaves its size open

struct Pool {
  int device = 0;
  u64 maxBytes = 0, threshold = 0;
  CUmemoryPool handle = nullptr;
  bool destroyed = false;
  std::map<CUmemPool_attribute, int> reuse;  // the policies that have been set; they change nothing here
  u64 reserved = 0, reservedHigh = 0, used = 0, usedHigh = 0;
  u64 beingFreed = 0;  // by a free that its stream has not reached: it can be reused, but not released

  void take(u64 bytes) {
    if (bytes > maxBytes - used)
      fail(CUDA_ERROR_OUT_OF_MEMORY, "%lu bytes requested, %lu left in the pool", bytes, maxBytes - used);
    u64 needed = std::max(reserved, roundUp(used + bytes, kPoolGranule));
    reserveBytes(device, needed - reserved);
    reserved = needed;
    used += bytes;
    reservedHigh = std::max(reservedHigh, reserved);
    usedHigh = std::max(usedHigh, used);
  }

  void trim(u64 keep) {
    u64 kept = roundUp(std::min(reserved, std::max(keep, used + beingFreed)), kPoolGranule);
    returnBytes(device, reserved - kept);
    reserved = kept;
  }
};

struct DevicePools {
  CUmemoryPool initial = nullptr, current = nullptr;
};

Registry<Pool, CUmemoryPool> pools{"memory pool", CUDA_ERROR_INVALID_VALUE};
auto& poolByAddress = *new std::map<u64, std::shared_ptr<Pool>>;  // outlives the program's static destructors

void requirePools() {
  if (!settings().pools) fail(CUDA_ERROR_NOT_SUPPORTED, "this device has no memory pools (PTXRUN_POOLS=0)");
}

// A stream does not see these calls, so they are among those that a capture forbids.
void refuseIfAnyCapture() {
  if (const Context* c = contextIfAny(); c && c->active) refuseDuringCapture();
}

CUmemoryPool createPool(int device, u64 maxBytes) {
  auto pool = std::make_shared<Pool>();
  pool->device = device;
  pool->maxBytes = maxBytes ? std::min(maxBytes, settings().memoryBytes) : settings().memoryBytes;
  return pool->handle = pools.add(pool);
}

DevicePools& poolsOfDevice(CUdevice device) {
  static auto& all = *new std::map<int, DevicePools>;
  requirePools();
  DevicePools& p = all[checkedDevice(device)];
  if (!p.initial) p.initial = p.current = createPool(device, 0);
  return p;
}

u64 allocateFrom(const std::shared_ptr<Pool>& pool, u64 bytes, Stream& s) {
  if (!bytes) return 0;
  if (s.capture) return captureAllocation(s, bytes, pool->device);
  pool->take(bytes);
  u64 address = allocate(Allocation::Pooled, bytes, pool->device, nullptr).address;
  poolByAddress[address] = pool;
  return address;
}

bool isReusePolicy(CUmemPool_attribute which) {
  return which == CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES ||
         which == CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC ||
         which == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

u64& poolFigure(Pool& pool, CUmemPool_attribute which) {
  switch (which) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return pool.threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return pool.reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return pool.reservedHigh;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return pool.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return pool.usedHigh;
    default: fail(CUDA_ERROR_INVALID_VALUE, "unknown attribute");
  }
}

}  // namespace

Task beginFree(u64 address) {
  Allocation& a = allocationAt(address, {Allocation::Device, Allocation::Pooled, Allocation::InGraph});
  a.owned = false;
  if (a.kind == Allocation::InGraph) return freeGraphAllocation(a);
  if (a.kind == Allocation::Device)
    return [address] {
      if (Allocation* live = findAllocation(address)) release(*live);  // unless its context has ended
    };
  std::shared_ptr<Pool> pool = poolByAddress.extract(address).mapped();
  pool->used -= a.bytes;
  pool->beingFreed += a.bytes;
  return [pool, &a] {
    pool->beingFreed -= a.bytes;
    release(a);
    if (pool->destroyed) pool->trim(0);
  };
}

void releaseSpareMemory() {
  for (auto& [handle, pool] : pools.objects)
    if (pool->reserved > pool->threshold) pool->trim(pool->threshold / kPoolGranule * kPoolGranule);
}

CUmemoryPool poolOf(const Allocation* a) {
  return a && a->kind == Allocation::Pooled ? poolByAddress.at(a->address)->handle : nullptr;
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream on) {
  return api(__func__, [&] {
    Stream& s = stream(on);
    out(pointer) = 0;
    *pointer = allocateFrom(pools[poolsOfDevice(s.context->device).current], bytes, s);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t bytes, CUmemoryPool pool, CUstream on) {
  return api(__func__, [&] {
    requirePools();
    out(pointer) = 0;
    *pointer = allocateFrom(pools[pool], bytes, stream(on));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream on) {
  return api(__func__, [&] {
    requirePools();
    Stream& s = stream(on);
    if (!pointer) return;
    if (s.capture)
      captureFree(s, pointer);
    else
      s.enqueue(beginFree(pointer));
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return api(__func__, [&] {
    requirePools();
    refuseIfAnyCapture();
    const CUmemPoolProps& p = out(properties);
    require(pool, "a pointer argument is null");
    require(p.allocType == CU_MEM_ALLOCATION_TYPE_PINNED, "allocType must be CU_MEM_ALLOCATION_TYPE_PINNED");
    require(!p.win32SecurityAttributes && std::ranges::all_of(p.reserved, [](u8 byte) { return byte == 0; }),
            "win32SecurityAttributes and the reserved bytes must be zero");
    require(p.location.type != CU_MEM_LOCATION_TYPE_INVALID, "the pool needs a location");
    if (p.location.type != CU_MEM_LOCATION_TYPE_DEVICE || p.handleTypes != CU_MEM_HANDLE_TYPE_NONE || p.usage)
      fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun has only plain pools of device memory, which are not shared");
    require(p.location.id >= 0 && p.location.id < settings().devices, "the location is not a device");
    *pool = createPool(p.location.id, p.maxSize);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return api(__func__, [&] {
    refuseIfAnyCapture();
    Pool& pool = *pools[handle];
    DevicePools& device = poolsOfDevice(pool.device);
    require(handle != device.initial, "a device's default pool cannot be destroyed");
    if (device.current == handle) device.current = device.initial;
    pool.destroyed = true;
    pool.trim(0);
    pools.remove(handle);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  return api(__func__, [&] {
    refuseIfAnyCapture();
    pools[pool]->trim(keep);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  return api(__func__, [&] {
    refuseIfAnyCapture();
    Pool& pool = *pools[handle];
    if (isReusePolicy(which)) {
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
    poolFigure(pool, which) = which == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? pool.used : pool.reserved;
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  return api(__func__, [&] {
    refuseIfAnyCapture();
    Pool& pool = *pools[handle];
    if (isReusePolicy(which))
      out(static_cast<int*>(value)) = pool.reuse.try_emplace(which, 1).first->second;
    else
      out(static_cast<cuuint64_t*>(value)) = poolFigure(pool, which);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return api(__func__, [&] { out(pool) = poolsOfDevice(device).initial; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return api(__func__, [&] { out(pool) = poolsOfDevice(device).current; });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return api(__func__, [&] {
    DevicePools& p = poolsOfDevice(device);
    require(pools[pool]->device == device, "the pool is on another device");
    p.current = pool;
  });
}
