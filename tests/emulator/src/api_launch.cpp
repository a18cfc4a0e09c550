// Launch validation and occupancy.
#include "driver.hpp"

namespace ptxrun {
namespace {

int blocks_per_sm(const LoadedFunction& f, u64 threads, u64 dynamic_shared) {
  if (threads > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK))) return 0;
  if (dynamic_shared > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES))) return 0;
  const Settings& s = settings();
  u64 warps = (threads + 31) / 32, wanted = s.shared_reserved() + f.kernel->static_shared_bytes + dynamic_shared;
  u64 shared = round_up(std::max<u64>(wanted, 1), s.arch >= 80 ? 128 : 256);
  u64 warps_by_registers = 16384 / (32 * round_up(std::max(f.cost.registers, 1), 8)) * 4;
  return std::min(
      {u64(s.blocks_per_sm()), s.warps_per_sm() / warps, warps_by_registers / warps, s.shared_per_sm() / shared});
}

// A cluster lies within one GPC. This models a device whose GPCs are all full, but for the last: 132 = 7 * 18 + 6.
u64 resident_clusters(u64 blocks_on_one_sm, u64 cluster_size) {
  constexpr u64 sms_per_gpc = 18;
  u64 sms = settings().sms;
  auto within = [=](u64 gpc_sms) { return gpc_sms * blocks_on_one_sm / cluster_size; };
  return std::max<u64>(1, sms / sms_per_gpc * within(sms_per_gpc) + within(sms % sms_per_gpc));
}

void check_shape(const LoadedFunction& f, const Launch& l) {
  const Function& declared = *f.kernel->function;
  auto refuse = [&](const std::string& why, CUresult code = CUDA_ERROR_INVALID_VALUE) {
    fail(code, "kernel %s, grid %s, block %s: %s", f.kernel->name.c_str(), l.grid.text().c_str(),
         l.block.text().c_str(), why.c_str());
  };
  if (std::min({l.grid.x, l.grid.y, l.grid.z, l.block.x, l.block.y, l.block.z}) == 0) refuse("a dimension is zero");
  if (l.grid.x > INT32_MAX || l.grid.y > 65535 || l.grid.z > 65535) refuse("the grid exceeds (2147483647,65535,65535)");
  if (l.block.x > 1024 || l.block.y > 1024 || l.block.z > 64 || l.block.count() > 1024)
    refuse("a block has at most 1024 threads, and 64 in z");
  if (declared.max_threads.x != 0 && l.block.count() > declared.max_threads.count())
    refuse(format("the kernel's launch bound is %lu threads", declared.max_threads.count()));
  if (declared.required_threads.x != 0 && l.block != declared.required_threads)
    refuse("the kernel requires block " + declared.required_threads.text());
  if (l.block.count() > u64(f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)))
    refuse(format("too many threads for %d registers each", f.cost.registers), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  if (u32 limit = f.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES); l.dynamic_shared_bytes > limit)
    refuse(format("%u bytes of dynamic shared memory, but CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES is %u",
                  l.dynamic_shared_bytes, limit));
}

u32 largest_cluster(const LoadedFunction& f) {
  u32 limit = f.attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) != 0 ? 16 : 8,
      declared = f.kernel->function->max_cluster_rank;
  return declared != 0 ? std::min(declared, limit) : limit;
}

void choose_cluster(const LoadedFunction& f, Launch& l) {
  auto refuse = [&](const std::string& why) {
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "kernel %s, grid %s, cluster %s: %s", f.kernel->name.c_str(),
         l.grid.text().c_str(), l.cluster.text().c_str(), why.c_str());
  };
  Dim3 required{u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)),
                u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)),
                u32(f.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH))};
  if (required != Dim3{}) {
    if (l.explicit_cluster && l.cluster != required) refuse("the kernel requires cluster " + required.text());
    l.cluster = required;
    l.explicit_cluster = true;
  }
  if (!l.explicit_cluster)
    return f.kernel->function->explicit_cluster ? refuse("the kernel needs a cluster size") : void();
  if (settings().arch < 90 && l.cluster.count() > 1) refuse("clusters need sm_90");
  if (l.cluster.count() == 0 || l.cluster.count() > largest_cluster(f))
    refuse(format("a cluster has from 1 to %u blocks", largest_cluster(f)));
  if (l.grid.x % l.cluster.x != 0 || l.grid.y % l.cluster.y != 0 || l.grid.z % l.cluster.z != 0)
    refuse("the grid is not a multiple of the cluster");
}

Launch describe_launch(const LoadedFunction& f, const CUlaunchConfig& c) {
  Launch l{f.kernel, {c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ}};
  l.dynamic_shared_bytes = c.sharedMemBytes;
  l.device = f.context->device;
  l.reachable_devices = 1u << l.device | f.context->peers;
  require(c.numAttrs == 0 || c.attrs != nullptr, "the attribute array is null");
  for (const CUlaunchAttribute* a = c.attrs; a != c.attrs + c.numAttrs; ++a) {
    switch (a->id) {
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        l.cluster = {a->value.clusterDim.x, a->value.clusterDim.y, a->value.clusterDim.z};
        l.explicit_cluster = true;
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: l.cooperative = a->value.cooperative != 0; break;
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
  check_shape(f, l);
  choose_cluster(f, l);
  l.resident_clusters = resident_clusters(blocks_per_sm(f, l.block.count(), l.dynamic_shared_bytes), l.cluster.count());
  if (u64 blocks = l.resident_clusters * l.cluster.count(); l.cooperative && l.grid.count() > blocks)
    fail(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "%lu blocks, but only %lu can be resident", l.grid.count(), blocks);
  return l;
}

std::vector<u8> pack_parameters(const Function& f, void** pointers, void** extra) {
  std::vector<u8> block(f.parameter_bytes);
  require(pointers == nullptr || extra == nullptr, "kernelParams and extra are both given");
  if (extra != nullptr) {
    void *buffer = nullptr, *size = nullptr;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
      require(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE,
              "unknown key in extra");
      (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? buffer : size) = extra[1];
    }
    size_t bytes = size != nullptr ? *static_cast<size_t*>(size) : 0;
    if (bytes < block.size() || bytes > round_up(block.size(), f.frame_align) || (bytes != 0 && buffer == nullptr))
      fail(CUDA_ERROR_INVALID_VALUE, "the parameter buffer has %zu bytes, but the kernel takes %zu", bytes,
           block.size());
    std::copy_n(static_cast<u8*>(buffer), block.size(), block.begin());
    return block;
  }
  for (size_t i = 0; i < f.parameters.size(); ++i) {
    require(pointers != nullptr && pointers[i] != nullptr, "kernelParams, or one of its entries, is null");
    std::memcpy(&block[f.parameters[i]->offset], pointers[i], f.parameters[i]->bytes);
  }
  return block;
}

void launch(const CUlaunchConfig& config, CUfunction handle, void** parameters, void** extra) {
  context();
  Stream& s = stream(config.hStream);
  LoadedFunction& f = launchable(handle, *s.context);
  Launch l = describe_launch(f, config);
  l.parameters = pack_parameters(*f.kernel->function, parameters, extra);
  s.enqueue([l = std::move(l), module = std::weak_ptr(f.module)] {
    if (module.expired()) fail(CUDA_ERROR_INVALID_HANDLE, "a graph launches a kernel whose module has been unloaded");
    run_kernel(l);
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
    out(blocks) = blocks_per_sm(launchable(f, context()), threads, shared);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction f, int threads, size_t shared,
                                                              unsigned /*unused*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, f, threads, shared);
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle, CUoccupancyB2DSize shared_for,
                                          size_t shared, int limit) {
  return api(__func__, [&] {
    LoadedFunction& f = launchable(handle, context());
    require(limit >= 0, "the block size limit is negative");
    out(grid) = out(block) = 0;
    int most = std::min(limit ? limit : 1024, f.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)), best = 0;
    for (int threads = most; threads > 0; threads = (threads - 1) / 32 * 32) {
      int blocks = blocks_per_sm(f, threads, shared_for ? shared_for(threads) : shared);
      if (blocks * threads > best) best = blocks * threads, *block = threads, *grid = blocks * settings().sms;
    }
  });
}

CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction f, CUoccupancyB2DSize shared_for,
                                                   size_t shared, int limit, unsigned /*unused*/) {
  return cuOccupancyMaxPotentialBlockSize(grid, block, f, shared_for, shared, limit);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction f, const CUlaunchConfig* config) {
  return api(__func__, [&] {
    Launch l = describe_launch(launchable(f, context()), out(config));
    if (!l.explicit_cluster)
      fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "neither the kernel nor the launch has a cluster size");
    out(clusters) = l.resident_clusters;
  });
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction f, const CUlaunchConfig* /*unused*/) {
  return api(__func__, [&] { out(size) = settings().arch < 90 ? 1 : largest_cluster(launchable(f, context())); });
}
