// cuMemcpy* and cuMemset*. Each is as asynchronous as the documentation allows.
#include "driver.hpp"

namespace ptxrun {
namespace {

enum Side { Host, Device, Either };

struct Region {
  u64 address;
  Side side;
  u64 pitch = 0;

  bool pageable() const { return address < kFirstDeviceAddress && !findAllocation(address); }

  u8* host(u64 width, u64 height) const {
    u64 bytes = (height - 1) * pitch + width;
    require(address, "a pointer is null");
    require(height == 1 || pitch >= width, "the pitch is less than the width");
    if (side != Device && pageable()) return reinterpret_cast<u8*>(address);
    Allocation* a = findAllocation(address);
    if (!a || !a->contains(address, bytes))
      fail(CUDA_ERROR_INVALID_VALUE, "%lu bytes at %#lx are out of bounds (%s)", bytes, address,
           describeAddress(address).c_str());
    require(side != Host || a->hostVisible(), "a device pointer was given where a host pointer is expected");
    return a->host + (address - a->address);
  }

  // When the stream reaches the work, a graph's memory must be there too.
  u8* reach(u64 width, u64 height) const {
    if (Allocation* a = findAllocation(address); a && !a->mapped)
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%#lx is %s", address, describeAddress(address).c_str());
    return host(width, height);
  }
};

void copyRows(Region to, Region from, u64 width, u64 height) {
  u8 *target = to.reach(width, height), *source = from.reach(width, height);
  for (u64 row = 0; row < height; ++row) std::memmove(target + row * to.pitch, source + row * from.pitch, width);
}

void copy(Region to, Region from, u64 width, u64 height, CUstream on, bool async) {
  Stream& s = stream(on);
  if (!width || !height) return;
  to.host(width, height), from.host(width, height);
  bool onDevice = to.address >= kFirstDeviceAddress && from.address >= kFirstDeviceAddress;
  bool waits = !s.capture && (to.pageable() || (!async && !onDevice));
  std::shared_ptr<std::vector<u8>> staged;
  if (from.pageable() && !waits && !s.capture) {  // the caller may reuse pageable memory at once
    staged = std::make_shared<std::vector<u8>>(width * height);
    Region staging{u64(staged->data()), Host, width};
    copyRows(staging, from, width, height);
    from = staging;
  }
  s.enqueue([to, from, width, height, staged] { copyRows(to, from, width, height); });
  if (waits) s.synchronize();
}

CUresult copyNow(const char* name, Region to, Region from, u64 bytes) {
  return api(name, [&] { copy(to, from, bytes, 1, nullptr, false); });
}

CUresult copyAsync(const char* name, Region to, Region from, u64 bytes, CUstream on) {
  return api(name, [&] { copy(to, from, bytes, 1, on, true); });
}

CUresult copy2D(const char* name, const CUDA_MEMCPY2D* request, CUstream on, bool async) {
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
    require(count <= settings().memoryBytes, "the count is larger than the device's memory");
    Region region{address, Device, pitch};
    u64 width = count * sizeof(T);
    region.host(width, height);
    u32 pattern = value * (0xFFFFFFFF / lowBits(8 * sizeof(T)));
    s.enqueue([=] {
      region.reach(width, height);
      Allocation& a = *findAllocation(address);
      for (u64 row = 0; row < height; ++row) fillAllocation(a, address - a.address + row * pitch, width, pattern);
    });
  });
}

}  // namespace
}  // namespace ptxrun

using namespace ptxrun;
using Ptr = CUdeviceptr;

CUresult cuMemcpy(Ptr to, Ptr from, size_t n) { return copyNow(__func__, {to, Either}, {from, Either}, n); }
CUresult cuMemcpyHtoD(Ptr to, const void* from, size_t n) {
  return copyNow(__func__, {to, Device}, {u64(from), Host}, n);
}
CUresult cuMemcpyDtoH(void* to, Ptr from, size_t n) { return copyNow(__func__, {u64(to), Host}, {from, Device}, n); }
CUresult cuMemcpyDtoD(Ptr to, Ptr from, size_t n) { return copyNow(__func__, {to, Device}, {from, Device}, n); }
CUresult cuMemcpyPeer(Ptr to, CUcontext, Ptr from, CUcontext, size_t n) {
  api(__func__, [] {
    for (auto& [handle, c] : contexts.objects) drain(*c);
  });  // ordered with both contexts
  CUresult result = copyNow(__func__, {to, Device}, {from, Device}, n);
  return result ? result : cuStreamSynchronize(nullptr);
}

CUresult cuMemcpyAsync(Ptr to, Ptr from, size_t n, CUstream s) {
  return copyAsync(__func__, {to, Either}, {from, Either}, n, s);
}
CUresult cuMemcpyHtoDAsync(Ptr to, const void* from, size_t n, CUstream s) {
  return copyAsync(__func__, {to, Device}, {u64(from), Host}, n, s);
}
CUresult cuMemcpyDtoHAsync(void* to, Ptr from, size_t n, CUstream s) {
  return copyAsync(__func__, {u64(to), Host}, {from, Device}, n, s);
}
CUresult cuMemcpyDtoDAsync(Ptr to, Ptr from, size_t n, CUstream s) {
  return copyAsync(__func__, {to, Device}, {from, Device}, n, s);
}
CUresult cuMemcpyPeerAsync(Ptr to, CUcontext, Ptr from, CUcontext, size_t n, CUstream s) {
  return copyAsync(__func__, {to, Device}, {from, Device}, n, s);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* c) { return copy2D(__func__, c, nullptr, false); }
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* c) { return copy2D(__func__, c, nullptr, false); }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* c, CUstream s) { return copy2D(__func__, c, s, true); }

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
