// Initialisation and device queries.
#include <cstdio>

#include "driver.hpp"

namespace ptxrun {

int checked_device(CUdevice device) {
  if (device < 0 || device >= settings().devices) fail(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
  return device;
}

namespace {

int device_attribute(CUdevice_attribute attribute, int device) {
  const Settings& s = settings();
  bool hopper = s.arch == 90, turing = s.arch == 75;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 * 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return s.shared_opt_in();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return s.shared_per_sm();
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return s.shared_reserved();
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return s.blocks_per_sm();
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 32 * s.warps_per_sm();
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return s.sms;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return s.arch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return s.arch % 10;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return hopper ? 1980000 : turing ? 1590000 : 1410000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return hopper ? 2619000 : turing ? 5001000 : 1593000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return turing ? 256 : 5120;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return (hopper ? 50 : turing ? 4 : 40) << 20;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT: return 512;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return 3;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: return turing ? 32 : 2;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return device + 1;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return int(hopper);
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return int(s.pools);
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_ECC_ENABLED: return 1;
    default: return require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, "unknown attribute"), 0;
  }
}

}  // namespace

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
  return api(__func__, [&] { out(version) = settings().driver_version; }, false);
}

CUresult cuDeviceGetCount(int* count) {
  return api(__func__, [&] { out(count) = settings().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return api(__func__, [&] { out(device) = checked_device(ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return api(__func__, [&] {
    checked_device(device), require(name && size > 0, "no room for the name");
    std::snprintf(name, size, "ptxrun emulated sm_%d", settings().arch);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return api(__func__, [&] { std::snprintf(out(uuid).bytes, 16, "ptxrun-device-%c", 'a' + checked_device(device)); });
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return api(__func__, [&] {
    require(id && size > 0, "no room for the identifier");
    std::snprintf(id, size, "0000:%02X:00.0", checked_device(device) + 1);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return api(__func__, [&] { checked_device(device), out(bytes) = settings().memory_bytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return api(__func__, [&] { out(value) = device_attribute(attribute, checked_device(device)); });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return api(__func__,
             [&] { checked_device(device), out(major) = settings().arch / 10, out(minor) = settings().arch % 10; });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return api(__func__, [&] { out(can) = checked_device(device) != checked_device(peer); });
}
