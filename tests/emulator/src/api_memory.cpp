// Allocation, pointer queries and tensor maps.
#include "driver.hpp"
#include "pools.hpp"
#include "tensormap.hpp"

namespace ptxrun {
namespace {

u64 allocateIn(Context& c, Allocation::Kind kind, size_t bytes) {
  require(bytes || kind == Allocation::Pinned, "cannot allocate zero bytes");
  return bytes ? allocate(kind, bytes, c.device, &c).address : 0;
}

// What the program may ask about. cuda.h promises no answer for memory that is freed, or whose graph is not launched.
const Allocation* queried(u64 address) {
  const Allocation* a = findAllocation(address);
  return a && a->owned ? a : nullptr;
}

// Freeing waits for the device, as it does on hardware.
void freeNow(u64 address, std::initializer_list<Allocation::Kind> kinds) {
  refuseDuringCapture();
  if (!address) return;
  for (auto& [handle, c] : contexts.objects) drain(*c);
  context().reportFault();
  release(allocationAt(address, kinds));
}

void pointerAttribute(void* data, CUpointer_attribute attribute, u64 address, const Allocation* a) {
  require(data, "a result pointer is null");
  auto put = [data](auto value) { std::memcpy(data, &value, sizeof value); };
  bool onHost = a && (a->kind == Allocation::Pinned || a->kind == Allocation::Registered);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: {
      CUcontext owner = nullptr;
      for (auto& [handle, c] : contexts.objects)
        if (a && !a->streamOrdered() && (a->owner == c.get() || (!owner && c->active && c->device == a->device)))
          owner = handle;
      return put(owner);
    }
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(unsigned(!a ? 0 : onHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return put(a ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return put(!a || a->hostVisible() ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return put(a ? a->id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return put(unsigned(a && a->kind == Allocation::Managed));
    case CU_POINTER_ATTRIBUTE_MAPPED: return put(unsigned(a != nullptr));
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return put(poolOf(a));
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put(a ? a->device : int(CU_DEVICE_INVALID));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(a ? a->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return put(a ? a->bytes : 0);
    default: fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun does not answer pointer attribute %d", attribute);
  }
}

TensorMap& checkedTensorMap(CUtensorMap* map) {
  context();
  if (settings().arch < 90) fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
  require(map && u64(map) % 64 == 0, "the CUtensorMap must be 64-byte aligned");
  return *reinterpret_cast<TensorMap*>(map);
}

void storeIfValid(TensorMap& to, const TensorMap& m) {
  std::string problem = m.problem();
  require(problem.empty(), problem.c_str());
  std::memset(&to, 0, sizeof(CUtensorMap));
  std::memcpy(&to, &m, sizeof m);
}

}  // namespace
}  // namespace ptxrun

using namespace ptxrun;

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  return api(__func__,
             [&] { refuseDuringCapture(), out(pointer), *pointer = allocateIn(context(), Allocation::Device, bytes); });
}

CUresult cuMemAllocPitch(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height, unsigned elementBytes) {
  return api(__func__, [&] {
    refuseDuringCapture(), out(pointer);
    require(elementBytes == 4 || elementBytes == 8 || elementBytes == 16, "the element size must be 4, 8 or 16");
    out(pitch) = roundUp(width, 512);
    *pointer = allocateIn(context(), Allocation::Device, *pitch * height);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    refuseDuringCapture(), out(pointer);
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST,
            "flags must be CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST");
    *pointer = allocateIn(context(), Allocation::Managed, bytes);
  });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return api(__func__, [&] {
    if (const Allocation* a = findAllocation(pointer); !a || !a->streamOrdered())
      return freeNow(pointer, {Allocation::Device, Allocation::Managed});
    refuseDuringCapture();
    beginFree(pointer)();  // waits for nothing
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    refuseDuringCapture(), require(flags < 8, "unknown flags"), out(pointer);
    *pointer = reinterpret_cast<void*>(allocateIn(context(), Allocation::Pinned, bytes));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return api(__func__, [&] { freeNow(u64(pointer), {Allocation::Pinned}); });
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned) {
  return api(__func__, [&] {
    Context& c = context();
    require(pointer && bytes && u64(pointer) < kFirstDeviceAddress, "not a range of host memory");
    if (findAllocation(u64(pointer)) || findAllocation(u64(pointer) + bytes - 1))
      fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the range is already pinned");
    registerHost(pointer, bytes, c.device, &c);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return api(__func__, [&] {
    if (!findAllocation(u64(pointer))) fail(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "%p is not registered", pointer);
    freeNow(u64(pointer), {Allocation::Registered});
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* device, void* host, unsigned flags) {
  return api(__func__, [&] {
    context();
    Allocation* a = findAllocation(u64(host));
    require(a && a->hostVisible() && !flags, "not pinned host memory, or flags are not 0");
    out(device) = u64(host);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api(__func__, [&] {
    u64 used = allocatedBytes(context().device);
    if (free) *free = settings().memoryBytes - used;
    if (total) *total = settings().memoryBytes;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr pointer) {
  return api(__func__, [&] {
    context();
    const Allocation* a = queried(pointer);
    if (!a) throw Error{CUDA_ERROR_NOT_FOUND, ""};
    if (base) *base = a->address;
    if (bytes) *bytes = a->bytes;
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return api(__func__, [&] {
    const Allocation* a = queried(pointer);
    if (!a || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !a->hostVisible()))
      throw Error{CUDA_ERROR_INVALID_VALUE, ""};
    pointerAttribute(data, attribute, pointer, a);
  });
}

// Unlike the singular form, this succeeds for unknown pointers.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr pointer) {
  return api(__func__, [&] {
    require(count && attributes && data, "no attributes");
    for (unsigned i = 0; i < count; ++i) pointerAttribute(data[i], attributes[i], pointer, queried(pointer));
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api(__func__, [&] {
    TensorMap& result = checkedTensorMap(map);
    require(rank >= 1 && rank <= 5, "the rank must be from 1 to 5");
    require(address && sizes && box && steps && (strides || rank == 1), "a pointer argument is null");
    require(u32(promotion) <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "invalid L2 promotion");
    auto byte = [](u32 v) { return u8(std::min(v, 255u)); };
    TensorMap m;
    std::memset(&m, 0, sizeof m);
    m.address = u64(address), m.lastDimension = rank - 1;
    m.type = byte(type), m.interleave = byte(interleave), m.swizzle = byte(swizzle), m.fill = byte(fill);
    for (u32 i = 0; i < rank; ++i) m.sizes[i] = sizes[i], m.box[i] = box[i], m.steps[i] = byte(steps[i]);
    std::copy_n(strides, rank - 1, m.strides);
    storeIfValid(result, m);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
  return api(__func__, [&] {
    TensorMap m = checkedTensorMap(map);
    m.address = u64(address);
    storeIfValid(checkedTensorMap(map), m);
  });
}
