// Allocation, pointer queries and tensor maps.
#include "driver.hpp"
#include "pools.hpp"
#include "tensormap.hpp"

namespace ptxrun {
namespace {

u64 allocate_in(Context& c, Allocation::Kind kind, size_t bytes) {
  require(bytes != 0 || kind == Allocation::Pinned, "cannot allocate zero bytes");
  return bytes != 0 ? allocate(kind, bytes, c.device, &c).address : 0;
}

// What the program may ask about. cuda.h promises no answer for memory that is freed, or whose graph is not launched.
const Allocation* queried(u64 address) {
  const Allocation* a = find_allocation(address);
  return a != nullptr && a->owned ? a : nullptr;
}

// Freeing waits for the device, as it does on hardware.
void free_now(u64 address, std::initializer_list<Allocation::Kind> kinds) {
  refuse_during_capture();
  if (address == 0) return;
  for (auto& [handle, c] : contexts.objects) drain(*c);
  context().report_fault();
  release(allocation_at(address, kinds));
}

void pointer_attribute(void* data, CUpointer_attribute attribute, u64 address, const Allocation* a) {
  require(data != nullptr, "a result pointer is null");
  auto put = [data]<class T>(T value) {
    std::ranges::copy(std::bit_cast<std::array<u8, sizeof(T)>>(value), static_cast<u8*>(data));
  };
  bool on_host = a != nullptr && (a->kind == Allocation::Pinned || a->kind == Allocation::Registered);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: {
      CUcontext owner = nullptr;
      for (auto& [handle, c] : contexts.objects)
        if (a != nullptr && !a->stream_ordered() &&
            (a->owner == c.get() || (owner == nullptr && c->active && c->device == a->device)))
          owner = handle;
      return put(u64(owner));
    }
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(unsigned(a == nullptr ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return put(a != nullptr ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return put(a == nullptr || a->host_visible() ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return put(a != nullptr ? a->id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return put(unsigned(a != nullptr && a->kind == Allocation::Managed));
    case CU_POINTER_ATTRIBUTE_MAPPED: return put(unsigned(a != nullptr));
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return put(u64(pool_of(a)));
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put(a != nullptr ? a->device : int(CU_DEVICE_INVALID));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(a != nullptr ? a->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return put(a != nullptr ? a->bytes : 0);
    default: fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun does not answer pointer attribute %d", attribute);
  }
}

TensorMap& checked_tensor_map(CUtensorMap* map) {
  context();
  if (settings().arch < 90) fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
  require(map != nullptr && u64(map) % 64 == 0, "the CUtensorMap must be 64-byte aligned");
  return *reinterpret_cast<TensorMap*>(map);
}

void store_if_valid(TensorMap& to, const TensorMap& m) {
  std::string problem = m.problem();
  require(problem.empty(), problem.c_str());
  std::memset(&to, 0, sizeof(CUtensorMap));
  std::memcpy(&to, &m, sizeof m);
}

}  // namespace
}  // namespace ptxrun

using namespace ptxrun;

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  return api(__func__, [&] {
    refuse_during_capture(), out(pointer), *pointer = allocate_in(context(), Allocation::Device, bytes);
  });
}

CUresult cuMemAllocPitch(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height, unsigned element_bytes) {
  return api(__func__, [&] {
    refuse_during_capture(), out(pointer);
    require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16, "the element size must be 4, 8 or 16");
    out(pitch) = round_up(width, 512);
    *pointer = allocate_in(context(), Allocation::Device, *pitch * height);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    refuse_during_capture(), out(pointer);
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST,
            "flags must be CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST");
    *pointer = allocate_in(context(), Allocation::Managed, bytes);
  });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return api(__func__, [&] {
    if (const Allocation* a = find_allocation(pointer); !a || !a->stream_ordered())
      return free_now(pointer, {Allocation::Device, Allocation::Managed});
    refuse_during_capture();
    begin_free(pointer)();  // waits for nothing
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return api(__func__, [&] {
    refuse_during_capture(), require(flags < 8, "unknown flags"), out(pointer);
    *pointer = reinterpret_cast<void*>(allocate_in(context(), Allocation::Pinned, bytes));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return api(__func__, [&] { free_now(u64(pointer), {Allocation::Pinned}); });
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned /*unused*/) {
  return api(__func__, [&] {
    Context& c = context();
    require(pointer && bytes && u64(pointer) < first_device_address, "not a range of host memory");
    if (find_allocation(u64(pointer)) || find_allocation(u64(pointer) + bytes - 1))
      fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the range is already pinned");
    register_host(pointer, bytes, c.device, &c);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return api(__func__, [&] {
    if (!find_allocation(u64(pointer))) fail(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "%p is not registered", pointer);
    free_now(u64(pointer), {Allocation::Registered});
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* device, void* host, unsigned flags) {
  return api(__func__, [&] {
    context();
    Allocation* a = find_allocation(u64(host));
    require(a && a->host_visible() && !flags, "not pinned host memory, or flags are not 0");
    out(device) = u64(host);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api(__func__, [&] {
    u64 used = allocated_bytes(context().device);
    if (free) *free = settings().memory_bytes - used;
    if (total) *total = settings().memory_bytes;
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
    if (!a || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !a->host_visible()))
      throw Error{CUDA_ERROR_INVALID_VALUE, ""};
    pointer_attribute(data, attribute, pointer, a);
  });
}

// Unlike the singular form, this succeeds for unknown pointers.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr pointer) {
  return api(__func__, [&] {
    require(count && attributes && data, "no attributes");
    for (unsigned i = 0; i < count; ++i) pointer_attribute(data[i], attributes[i], pointer, queried(pointer));
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api(__func__, [&] {
    TensorMap& result = checked_tensor_map(map);
    require(rank >= 1 && rank <= 5, "the rank must be from 1 to 5");
    require(address && sizes && box && steps && (strides || rank == 1), "a pointer argument is null");
    require(u32(promotion) <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "invalid L2 promotion");
    auto byte = [](u32 v) { return u8(std::min(v, 255u)); };
    TensorMap m;
    std::memset(&m, 0, sizeof m);
    m.address = u64(address), m.last_dimension = rank - 1;
    m.type = byte(type), m.interleave = byte(interleave), m.swizzle = byte(swizzle), m.fill = byte(fill);
    for (u32 i = 0; i < rank; ++i) m.sizes[i] = sizes[i], m.box[i] = box[i], m.steps[i] = byte(steps[i]);
    std::copy_n(strides, rank - 1, m.strides.begin());
    store_if_valid(result, m);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
  return api(__func__, [&] {
    TensorMap m = checked_tensor_map(map);
    m.address = u64(address);
    store_if_valid(checked_tensor_map(map), m);
  });
}
