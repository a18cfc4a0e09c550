// Initialisation and device queries.
#include <cstdio>

#include "driver.hpp"

namespace ptxrun {

int checkedDevice(CUdevice device) {
  if (device < 0 || device >= settings().devices) fail(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
  return device;
}

static int deviceAttribute(CUdevice_attribute attribute, int device) {
  const Settings& s = settings();
  bool hopper = s.arch == 90;
#define A(name) case CU_DEVICE_ATTRIBUTE_##name
  switch (attribute) {
    A(MAX_THREADS_PER_BLOCK) : A(MAX_BLOCK_DIM_X) : A(MAX_BLOCK_DIM_Y) : return 1024;
    A(MAX_BLOCK_DIM_Z) : return 64;
    A(MAX_GRID_DIM_X) : A(MAX_PITCH) : return INT32_MAX;
    A(MAX_GRID_DIM_Y) : A(MAX_GRID_DIM_Z) : return 65535;
    A(MAX_SHARED_MEMORY_PER_BLOCK) : return 48 * 1024;
    A(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) : return s.sharedOptIn();
    A(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) : return s.sharedPerSm();
    A(RESERVED_SHARED_MEMORY_PER_BLOCK) : return kSharedStart;
    A(TOTAL_CONSTANT_MEMORY) : A(MAX_REGISTERS_PER_BLOCK) : A(MAX_REGISTERS_PER_MULTIPROCESSOR) : return 65536;
    A(WARP_SIZE) : A(MAX_BLOCKS_PER_MULTIPROCESSOR) : return 32;
    A(MAX_THREADS_PER_MULTIPROCESSOR) : return 2048;
    A(MULTIPROCESSOR_COUNT) : return s.sms;
    A(COMPUTE_CAPABILITY_MAJOR) : return s.arch / 10;
    A(COMPUTE_CAPABILITY_MINOR) : return s.arch % 10;
    A(CLOCK_RATE) : return hopper ? 1980000 : 1410000;
    A(MEMORY_CLOCK_RATE) : return hopper ? 2619000 : 1593000;
    A(GLOBAL_MEMORY_BUS_WIDTH) : return 5120;
    A(L2_CACHE_SIZE) : return (hopper ? 50 : 40) << 20;
    A(TEXTURE_ALIGNMENT) : return 512;
    A(ASYNC_ENGINE_COUNT) : return 3;
    A(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) : return 2;
    A(PCI_BUS_ID) : return device + 1;
    A(CLUSTER_LAUNCH) : A(TENSOR_MAP_ACCESS_SUPPORTED) : return hopper;
    A(MEMORY_POOLS_SUPPORTED) : return s.pools;
    A(UNIFIED_ADDRESSING)
        : A(CAN_MAP_HOST_MEMORY)
        : A(CONCURRENT_KERNELS)
        : A(GPU_OVERLAP)
        : A(MANAGED_MEMORY)
        : A(CONCURRENT_MANAGED_ACCESS)
        : A(COOPERATIVE_LAUNCH)
        : A(STREAM_PRIORITIES_SUPPORTED)
        : A(HOST_REGISTER_SUPPORTED)
        : A(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)
        : A(GLOBAL_L1_CACHE_SUPPORTED) : A(LOCAL_L1_CACHE_SUPPORTED) : A(ECC_ENABLED) : return 1;
    default: return require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, "unknown attribute"), 0;
  }
#undef A
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuInit(unsigned flags) {
  return api(
      __func__,
      [&] {
        require(!flags, "flags must be 0");
        if (!settings().devices) throw Error{CUDA_ERROR_NO_DEVICE, ""};
        initialized = true;
      },
      false);
}

CUresult cuDriverGetVersion(int* version) {
  return api(__func__, [&] { out(version) = settings().driverVersion; }, false);
}

CUresult cuDeviceGetCount(int* count) {
  return api(__func__, [&] { out(count) = settings().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return api(__func__, [&] { out(device) = checkedDevice(ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return api(__func__, [&] {
    checkedDevice(device), require(name && size > 0, "no room for the name");
    std::snprintf(name, size, "ptxrun emulated sm_%d", settings().arch);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return api(__func__, [&] { std::snprintf(out(uuid).bytes, 16, "ptxrun-device-%c", 'a' + checkedDevice(device)); });
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return api(__func__, [&] {
    require(id && size > 0, "no room for the identifier");
    std::snprintf(id, size, "0000:%02X:00.0", checkedDevice(device) + 1);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return api(__func__, [&] { checkedDevice(device), out(bytes) = settings().memoryBytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return api(__func__, [&] { out(value) = deviceAttribute(attribute, checkedDevice(device)); });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return api(__func__,
             [&] { checkedDevice(device), out(major) = settings().arch / 10, out(minor) = settings().arch % 10; });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return api(__func__, [&] { out(can) = checkedDevice(device) != checkedDevice(peer); });
}
