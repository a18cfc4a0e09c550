// cuMemcpy* and cuMemset*. Each is as asynchronous as the documentation allows.
#include "driver.hpp"

namespace ptxrun {
namespace {

enum Side : u8 { Host, Device, Either };

struct Region {
  u64 address;
  Side side;
  u64 pitch = 0;

  bool pageable() const { return address < first_device_address && find_allocation(address) == nullptr; }

  u8* host(u64 width, u64 height) const {
    u64 bytes = (height - 1) * pitch + width;
    require(address != 0, "a pointer is null");
    require(height == 1 || pitch >= width, "the pitch is less than the width");
    if (side != Device && pageable()) return reinterpret_cast<u8*>(address);
    Allocation* a = find_allocation(address);
    if (a == nullptr || !a->contains(address, bytes))
      fail(CUDA_ERROR_INVALID_VALUE, "%lu bytes at %#lx are out of bounds (%s)", bytes, address,
           describe_address(address).c_str());
    require(side != Host || a->host_visible(), "a device pointer was given where a host pointer is expected");
    return a->host + (address - a->address);
  }

  // When the stream reaches the work, a graph's memory must be there too.
  u8* reach(u64 width, u64 height) const {
    if (Allocation* a = find_allocation(address); a != nullptr && !a->mapped)
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%#lx is %s", address, describe_address(address).c_str());
    return host(width, height);
  }
};

void copy_rows(Region to, Region from, u64 width, u64 height) {
  u8 *target = to.reach(width, height), *source = from.reach(width, height);
  for (u64 row = 0; row < height; ++row) std::memmove(target + row * to.pitch, source + row * from.pitch, width);
}

void copy(Region to, Region from, u64 width, u64 height, CUstream on, bool async) {
  Stream& s = stream(on);
  if (width == 0 || height == 0) return;
  to.host(width, height), from.host(width, height);
  bool on_device = to.address >= first_device_address && from.address >= first_device_address;
  bool waits = !s.capture && (to.pageable() || (!async && !on_device));
  std::shared_ptr<std::vector<u8>> staged;
  if (from.pageable() && !waits && !s.capture) {  // the caller may reuse pageable memory at once
    staged = std::make_shared<std::vector<u8>>(width * height);
    Region staging{u64(staged->data()), Host, width};
    copy_rows(staging, from, width, height);
    from = staging;
  }
  s.enqueue([to, from, width, height, staged] { copy_rows(to, from, width, height); });
  if (waits) s.synchronize();
}

CUresult copy_now(const char* name, Region to, Region from, u64 bytes) {
  return api(name, [&] { copy(to, from, bytes, 1, nullptr, false); });
}

CUresult copy_async(const char* name, Region to, Region from, u64 bytes, CUstream on) {
  return api(name, [&] { copy(to, from, bytes, 1, on, true); });
}

CUresult copy_2d(const char* name, const CUDA_MEMCPY2D* request, CUstream on, bool async) {
  return api(name, [&] {
    const CUDA_MEMCPY2D& c = out(request);
    auto region = [](CUmemorytype type, const void* host, u64 device, u64 x, u64 y, u64 pitch) {
      require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
              "unsupported memory type");
      Side side = type == CU_MEMORYTYPE_HOST ? Host : type == CU_MEMORYTYPE_DEVICE ? Device : Either;
      return Region{(side == Host ? u64(host) : device) + y * pitch + x, side, pitch};
    };
    copy(region(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch),
         region(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch), c.WidthInBytes, c.Height,
         on, async);
  });
}

template <class T>
CUresult set(const char* name, u64 address, u64 pitch, T value, u64 count, u64 height, CUstream on) {
  return api(name, [&] {
    Stream& s = stream(on);
    if (!count || !height) return;
    require((address | pitch) % sizeof(T) == 0, "the pointer or pitch is not aligned to the element size");
    require(count <= settings().memory_bytes, "the count is larger than the device's memory");
    Region region{address, Device, pitch};
    u64 width = count * sizeof(T);
    region.host(width, height);
    u32 pattern = value * (0xFFFFFFFF / low_bits(8 * sizeof(T)));
    s.enqueue([=] {
      region.reach(width, height);
      Allocation& a = *find_allocation(address);
      for (u64 row = 0; row < height; ++row) fill_allocation(a, address - a.address + row * pitch, width, pattern);
    });
  });
}

}  // namespace
}  // namespace ptxrun

using namespace ptxrun;
using Ptr = CUdeviceptr;

CUresult cuMemcpy(Ptr to, Ptr from, size_t n) { return copy_now(__func__, {to, Either}, {from, Either}, n); }
CUresult cuMemcpyHtoD(Ptr to, const void* from, size_t n) {
  return copy_now(__func__, {to, Device}, {u64(from), Host}, n);
}
CUresult cuMemcpyDtoH(void* to, Ptr from, size_t n) { return copy_now(__func__, {u64(to), Host}, {from, Device}, n); }
CUresult cuMemcpyDtoD(Ptr to, Ptr from, size_t n) { return copy_now(__func__, {to, Device}, {from, Device}, n); }
CUresult cuMemcpyPeer(Ptr to, CUcontext /*unused*/, Ptr from, CUcontext /*unused*/, size_t n) {
  api(__func__, [] {
    for (auto& [handle, c] : contexts.objects) drain(*c);
  });  // ordered with both contexts
  CUresult result = copy_now(__func__, {to, Device}, {from, Device}, n);
  return result != CUDA_SUCCESS ? result : cuStreamSynchronize(nullptr);
}

CUresult cuMemcpyAsync(Ptr to, Ptr from, size_t n, CUstream s) {
  return copy_async(__func__, {to, Either}, {from, Either}, n, s);
}
CUresult cuMemcpyHtoDAsync(Ptr to, const void* from, size_t n, CUstream s) {
  return copy_async(__func__, {to, Device}, {u64(from), Host}, n, s);
}
CUresult cuMemcpyDtoHAsync(void* to, Ptr from, size_t n, CUstream s) {
  return copy_async(__func__, {u64(to), Host}, {from, Device}, n, s);
}
CUresult cuMemcpyDtoDAsync(Ptr to, Ptr from, size_t n, CUstream s) {
  return copy_async(__func__, {to, Device}, {from, Device}, n, s);
}
CUresult cuMemcpyPeerAsync(Ptr to, CUcontext /*unused*/, Ptr from, CUcontext /*unused*/, size_t n, CUstream s) {
  return copy_async(__func__, {to, Device}, {from, Device}, n, s);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* c) { return copy_2d(__func__, c, nullptr, false); }
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* c) { return copy_2d(__func__, c, nullptr, false); }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* c, CUstream s) { return copy_2d(__func__, c, s, true); }

#define MEMSET(bits)                                                                                                  \
  CUresult cuMemsetD##bits(Ptr p, u##bits v, size_t n) { return set(__func__, p, 0, v, n, 1, nullptr); }              \
  CUresult cuMemsetD##bits##Async(Ptr p, u##bits v, size_t n, CUstream s) { return set(__func__, p, 0, v, n, 1, s); } \
  CUresult cuMemsetD2D##bits(Ptr p, size_t pitch, u##bits v, size_t w, size_t h) {                                    \
    return set(__func__, p, pitch, v, w, h, nullptr);                                                                 \
  }                                                                                                                   \
  CUresult cuMemsetD2D##bits##Async(Ptr p, size_t pitch, u##bits v, size_t w, size_t h, CUstream s) {                 \
    return set(__func__, p, pitch, v, w, h, s);                                                                       \
  }
MEMSET(8)
MEMSET(16)
MEMSET(32)
