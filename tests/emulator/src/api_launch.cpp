// Launch validation and occupancy.
#include "driver.hpp"

namespace ptxrun {
namespace {

int blocksPerSm(const LoadedFunction& f, u64 threads, u64 dynamicShared) {
  if (threads > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))) return 0;
  if (dynamicShared > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES))) return 0;
  u64 warps = (threads + 31) / 32, shared = roundUp(kSharedStart + f.kernel->staticSharedBytes + dynamicShared, 128);
  u64 warpsByRegisters = 16384 / (32 * roundUp(std::max(f.cost.registers, 1), 8)) * 4;
  return std::min({u64(32), 64 / warps, warpsByRegisters / warps, settings().sharedPerSm() / shared});
}

// A cluster lies within one GPC. This models a device whose GPCs are all full, but for the last: 132 = 7 * 18 + 6.
u64 residentClusters(u64 blocksOnOneSm, u64 clusterSize) {
  constexpr u64 kSmsPerGpc = 18;
  u64 sms = settings().sms;
  auto within = [=](u64 gpcSms) { return gpcSms * blocksOnOneSm / clusterSize; };
  return std::max<u64>(1, sms / kSmsPerGpc * within(kSmsPerGpc) + within(sms % kSmsPerGpc));
}

void checkShape(const LoadedFunction& f, const Launch& l) {
  const Function& declared = *f.kernel->function;
  auto refuse = [&](const std::string& why, CUresult code = CUDA_ERROR_INVALID_VALUE) {
    fail(code, "kernel %s, grid %s, block %s: %s", f.kernel->name.c_str(), l.grid.text().c_str(),
         l.block.text().c_str(), why.c_str());
  };
  if (!l.grid.x || !l.grid.y || !l.grid.z || !l.block.x || !l.block.y || !l.block.z) refuse("a dimension is zero");
  if (l.grid.x > INT32_MAX || l.grid.y > 65535 || l.grid.z > 65535) refuse("the grid exceeds (2147483647,65535,65535)");
  if (l.block.x > 1024 || l.block.y > 1024 || l.block.z > 64 || l.block.count() > 1024)
    refuse("a block has at most 1024 threads, and 64 in z");
  if (declared.maxThreads.x && l.block.count() > declared.maxThreads.count())
    refuse(format("the kernel's launch bound is %lu threads", declared.maxThreads.count()));
  if (declared.requiredThreads.x && l.block != declared.requiredThreads)
    refuse("the kernel requires block " + declared.requiredThreads.text());
  if (l.block.count() > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)))
    refuse(format("too many threads for %d registers each", f.cost.registers), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  if (u32 limit = f.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES); l.dynamicSharedBytes > limit)
    refuse(format("%u bytes of dynamic shared memory, but CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES is %u",
                  l.dynamicSharedBytes, limit));
}

u32 largestCluster(const LoadedFunction& f) {
  u32 limit = f.attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) ? 16 : 8,
      declared = f.kernel->function->maxClusterRank;
  return declared ? std::min(declared, limit) : limit;
}

void chooseCluster(const LoadedFunction& f, Launch& l) {
  auto refuse = [&](const std::string& why) {
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "kernel %s, grid %s, cluster %s: %s", f.kernel->name.c_str(),
         l.grid.text().c_str(), l.cluster.text().c_str(), why.c_str());
  };
  Dim3 required{u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)),
                u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)),
                u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH))};
  if (required != Dim3{}) {
    if (l.explicitCluster && l.cluster != required) refuse("the kernel requires cluster " + required.text());
    l.cluster = required;
    l.explicitCluster = true;
  }
  if (!l.explicitCluster)
    return f.kernel->function->explicitCluster ? refuse("the kernel needs a cluster size") : void();
  if (settings().arch < 90 && l.cluster.count() > 1) refuse("clusters need sm_90");
  if (!l.cluster.count() || l.cluster.count() > largestCluster(f))
    refuse(format("a cluster has from 1 to %u blocks", largestCluster(f)));
  if (l.grid.x % l.cluster.x || l.grid.y % l.cluster.y || l.grid.z % l.cluster.z)
    refuse("the grid is not a multiple of the cluster");
}

Launch describeLaunch(const LoadedFunction& f, const CUlaunchConfig& c) {
  Launch l{f.kernel, {c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ}};
  l.dynamicSharedBytes = c.sharedMemBytes;
  l.device = f.context->device;
  l.reachableDevices = 1u << l.device | f.context->peers;
  require(!c.numAttrs || c.attrs, "the attribute array is null");
  for (const CUlaunchAttribute* a = c.attrs; a != c.attrs + c.numAttrs; ++a) {
    switch (a->id) {
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        l.cluster = {a->value.clusterDim.x, a->value.clusterDim.y, a->value.clusterDim.z};
        l.explicitCluster = true;
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: l.cooperative = a->value.cooperative; break;
      case CU_LAUNCH_ATTRIBUTE_IGNORE:
      case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: break;  // these affect speed only
      default: fail(CUDA_ERROR_NOT_SUPPORTED, "ptxrun does not support launch attribute %d", a->id);
    }
  }
  checkShape(f, l);
  chooseCluster(f, l);
  l.residentClusters = residentClusters(blocksPerSm(f, l.block.count(), l.dynamicSharedBytes), l.cluster.count());
  if (u64 blocks = l.residentClusters * l.cluster.count(); l.cooperative && l.grid.count() > blocks)
    fail(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "%lu blocks, but only %lu can be resident", l.grid.count(), blocks);
  return l;
}

std::vector<u8> packParameters(const Function& f, void** pointers, void** extra) {
  std::vector<u8> block(f.parameterBytes);
  require(!pointers || !extra, "kernelParams and extra are both given");
  if (extra) {
    void *buffer = nullptr, *size = nullptr;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
      require(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE,
              "unknown key in extra");
      (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? buffer : size) = extra[1];
    }
    size_t bytes = size ? *static_cast<size_t*>(size) : 0;
    if (bytes < block.size() || bytes > roundUp(block.size(), f.frameAlign) || (bytes && !buffer))
      fail(CUDA_ERROR_INVALID_VALUE, "the parameter buffer has %zu bytes, but the kernel takes %zu", bytes,
           block.size());
    std::copy_n(static_cast<u8*>(buffer), block.size(), block.begin());
    return block;
  }
  for (size_t i = 0; i < f.parameters.size(); ++i) {
    require(pointers && pointers[i], "kernelParams, or one of its entries, is null");
    std::memcpy(&block[f.parameters[i]->offset], pointers[i], f.parameters[i]->bytes);
  }
  return block;
}

void launch(const CUlaunchConfig& config, CUfunction handle, void** parameters, void** extra) {
  context();
  Stream& s = stream(config.hStream);
  LoadedFunction& f = launchable(handle, *s.context);
  Launch l = describeLaunch(f, config);
  l.parameters = packParameters(*f.kernel->function, parameters, extra);
  s.enqueue([l = std::move(l), module = std::weak_ptr(f.module)] {
    if (module.expired()) fail(CUDA_ERROR_INVALID_HANDLE, "a graph launches a kernel whose module has been unloaded");
    runKernel(l);
  });
}

}  // namespace
}  // namespace ptxrun

using namespace ptxrun;

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream on, void** parameters, void** extra) {
  return api(__func__, [&] { launch({gx, gy, gz, bx, by, bz, shared, on, nullptr, 0}, f, parameters, extra); });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** parameters, void** extra) {
  return api(__func__, [&] { launch(out(config), f, parameters, extra); });
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                   unsigned bz, unsigned shared, CUstream on, void** parameters) {
  return api(__func__, [&] {
    CUlaunchAttribute cooperative{};
    cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    cooperative.value.cooperative = 1;
    launch({gx, gy, gz, bx, by, bz, shared, on, &cooperative, 1}, f, parameters, nullptr);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction f, int threads, size_t shared) {
  return api(__func__, [&] {
    require(threads > 0, "the block size must be positive");
    out(blocks) = blocksPerSm(launchable(f, context()), threads, shared);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction f, int threads, size_t shared,
                                                              unsigned) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, f, threads, shared);
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle, CUoccupancyB2DSize sharedFor,
                                          size_t shared, int limit) {
  return api(__func__, [&] {
    LoadedFunction& f = launchable(handle, context());
    require(limit >= 0, "the block size limit is negative");
    out(grid) = out(block) = 0;
    int most = std::min(limit ? limit : 1024, f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)), best = 0;
    for (int threads = most; threads > 0; threads = (threads - 1) / 32 * 32) {
      int blocks = blocksPerSm(f, threads, sharedFor ? sharedFor(threads) : shared);
      if (blocks * threads > best) best = blocks * threads, *block = threads, *grid = blocks * settings().sms;
    }
  });
}

CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction f, CUoccupancyB2DSize sharedFor,
                                                   size_t shared, int limit, unsigned) {
  return cuOccupancyMaxPotentialBlockSize(grid, block, f, sharedFor, shared, limit);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction f, const CUlaunchConfig* config) {
  return api(__func__, [&] {
    Launch l = describeLaunch(launchable(f, context()), out(config));
    if (!l.explicitCluster)
      fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "neither the kernel nor the launch has a cluster size");
    out(clusters) = l.residentClusters;
  });
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction f, const CUlaunchConfig*) {
  return api(__func__, [&] { out(size) = settings().arch < 90 ? 1 : largestCluster(launchable(f, context())); });
}
