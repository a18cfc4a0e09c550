// The stream-ordered allocator: pools, and the memory that graphs own.
#include "harness.hpp"

#ifdef __CUDACC__
KERNEL put(int* p, int value) { *p = value; }
KERNEL get(const int* from, int* to) { *to = *from; }
#else
namespace {

constexpr u64 mib = 1 << 20;

CUmemPoolProps pool_properties(size_t maxSize = 0) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  properties.maxSize = maxSize;
  return properties;
}

CUmemoryPool new_pool(cuuint64_t threshold, size_t maxSize = 0) {
  CUmemoryPool pool;
  CUmemPoolProps properties = pool_properties(maxSize);
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  return pool;
}

u64 figure(CUmemoryPool pool, CUmemPool_attribute which) {
  cuuint64_t value;
  OK(cuMemPoolGetAttribute(pool, which, &value));
  return value;
}
u64 reserved(CUmemoryPool pool) { return figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT); }
u64 used(CUmemoryPool pool) { return figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT); }

CUdeviceptr take(CUmemoryPool pool, size_t bytes, CUstream s = nullptr) {
  CUdeviceptr p;
  OK(cuMemAllocFromPoolAsync(&p, bytes, pool, s));
  return p;
}

u64 taken_from_device() {
  size_t free, total;
  OK(cuMemGetInfo(&free, &total));
  return total - free;
}

bool is_known(CUdeviceptr p) {
  CUdeviceptr mapped;
  return cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, p) == CUDA_SUCCESS;
}

template <class F>
CUgraph captured(CUstream s, F work) {
  CUgraph graph;
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  OK(cuStreamEndCapture(s, &graph));
  return graph;
}

CUgraphExec instantiate(CUgraph graph, u64 flags = 0) {
  CUgraphExec executable;
  OK(cuGraphInstantiate(&executable, graph, flags));
  return executable;
}

TEST(the_default_pool_empties_at_every_synchronisation) {
  CUmemoryPool pool;
  CUevent event;
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  OK(cuEventCreate(&event, 0));
  for (int way = 0; way < 3; ++way) {
    CUdeviceptr p;
    OK(cuMemAllocAsync(&p, 100, nullptr));
    CHECK(used(pool) == 100 && reserved(pool) >= 100 && taken_from_device() == reserved(pool));
    OK(cuMemFreeAsync(p, nullptr));
    OK(cuEventRecord(event, nullptr));
    CHECK(used(pool) == 0 && reserved(pool) > 0 && !is_known(p) && cuMemFreeAsync(p, nullptr) == invalid_value);
    OK(way == 0 ? cuStreamSynchronize(nullptr) : way == 1 ? cuEventSynchronize(event) : cuCtxSynchronize());
    CHECK(reserved(pool) == 0 && taken_from_device() == 0);
  }
  CHECK(cuMemPoolDestroy(pool) == invalid_value);
}

TEST(a_pool_keeps_its_threshold_and_reuses_it) {
  CUmemoryPool pool = new_pool(8 * mib);
  for (int i = 0; i < 3; ++i) OK(cuMemFreeAsync(take(pool, 12 * mib), nullptr));
  OK(cuCtxSynchronize());
  CHECK(reserved(pool) == 8 * mib && figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) == 12 * mib);
  take(pool, mib);
  CHECK(reserved(pool) == 8 * mib && figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == 12 * mib);
  cuuint64_t zero = 0, one = 1;
  CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &one) == invalid_value);
  CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &zero) == invalid_value);
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &zero));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == mib);
  int reuses = 0;
  OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, &reuses));
  CHECK(reuses == 1);
}

TEST(trimming_keeps_what_is_outstanding, OnlyDefault) {
  CUmemoryPool pool = new_pool(UINT64_MAX);
  take(pool, 2 * mib);
  OK(cuMemFreeAsync(take(pool, 10 * mib), nullptr));
  OK(cuMemPoolTrimTo(pool, 0));
  CHECK(reserved(pool) == 12 * mib);
  OK(cuCtxSynchronize());
  OK(cuMemPoolTrimTo(pool, SIZE_MAX));
  CHECK(reserved(pool) == 12 * mib);
  OK(cuMemPoolTrimTo(pool, 5 * mib));
  CHECK(reserved(pool) >= 5 * mib && reserved(pool) < 12 * mib);
  OK(cuMemPoolTrimTo(pool, 0));
  CHECK(reserved(pool) == 2 * mib);
}

TEST(a_destroyed_pool_lasts_until_its_last_free) {
  CUmemoryPool pool = new_pool(UINT64_MAX), initial, current;
  CUdeviceptr p;
  OK(cuDeviceSetMemPool(0, pool));
  OK(cuMemAllocAsync(&p, 4, nullptr));
  OK(cuPointerGetAttribute(static_cast<void*>(&current), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, p));
  CHECK(current == pool);
  OK(cuMemPoolDestroy(pool));
  OK(cuDeviceGetDefaultMemPool(&initial, 0));
  OK(cuDeviceGetMemPool(&current, 0));
  CHECK(current == initial && cuMemPoolTrimTo(pool, 0) == invalid_value);
  OK(run("put", {1, 1}, p, 1));
  OK(cuMemFree(p));
  CHECK(taken_from_device() == 0);
}

TEST(pool_memory_outlives_its_context) {
  CUcontext other;
  OK(cuCtxCreate(&other, nullptr, 0, 0));
  CUdeviceptr p = take(new_pool(0), 4);
  OK(cuCtxDestroy(other));
  OK(cuPointerGetAttribute(static_cast<void*>(&other), CU_POINTER_ATTRIBUTE_CONTEXT, p));
  CHECK(other == nullptr && run("put", {1, 1}, p, 1) == CUDA_SUCCESS);
}

TEST(freeing_pool_memory_waits_for_nothing, OnlyDefault) {
  CUdeviceptr p = take(new_pool(0), 4);
  OK(start(kernel("put"), {1, 1}, p, 1));
  OK(cuMemFree(p));
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS && printed("has been freed"));
}

TEST(pool_properties_are_checked) {
  CUmemoryPool pool;
  CUmemPoolProps elsewhere = pool_properties(), dirty = pool_properties(), empty{};
  elsewhere.location.id = 1;
  dirty.reserved[53] = 1;
  for (const CUmemPoolProps& bad : {elsewhere, dirty, empty}) CHECK(cuMemPoolCreate(&pool, &bad) == invalid_value);
  CUdeviceptr p;
  pool = new_pool(0, 4 * mib);
  take(pool, 4 * mib);
  CHECK(cuMemAllocFromPoolAsync(&p, 1, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(a_device_with_no_pools, NoContext) {
  start_with("PTXRUN_POOLS", "0");
  CUmemoryPool pool;
  CUmemPoolProps properties = pool_properties();
  CUdeviceptr p;
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0);
  CHECK(cuMemPoolCreate(&pool, &properties) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(cuDeviceGetDefaultMemPool(&pool, 0) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(cuMemAllocAsync(&p, 4, nullptr) == CUDA_ERROR_NOT_SUPPORTED);
  OK(cuMemAlloc(&p, 4));
  CHECK(cuMemFreeAsync(p, nullptr) == CUDA_ERROR_NOT_SUPPORTED);
}

TEST(a_device_with_little_memory, NoContext) {
  start_with("PTXRUN_MEMORY", "16");
  CUmemoryPool pool = new_pool(UINT64_MAX);
  CUdeviceptr p;
  CHECK(cuMemAllocFromPoolAsync(&p, SIZE_MAX, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemFreeAsync(take(pool, 12 * mib), nullptr));
  OK(cuCtxSynchronize());
  CHECK(cuMemAlloc(&p, 5 * mib) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemPoolTrimTo(pool, 0));
  OK(cuMemAlloc(&p, 5 * mib));
  CHECK(cuMemAllocFromPoolAsync(&p, 12 * mib, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY && used(pool) == 0);
}

TEST(a_capture_forbids_pool_calls_unless_relaxed) {
  CUstream s = new_stream();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CUgraph graph;
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  CUmemoryPool pool = new_pool(0);
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  CHECK(cuMemPoolTrimTo(pool, 0) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(cuStreamEndCapture(s, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(a_graph_owns_what_its_capture_allocates) {
  CUmemoryPool pool = new_pool(0);
  CUstream s = new_stream(CU_STREAM_DEFAULT);
  CUfunction get = kernel("get"), put = kernel("put");
  Buffer<int> out(2);
  CUdeviceptr p;
  u64 before = taken_from_device();
  CUgraph graph = captured(s, [&] {
    p = take(pool, 4, s);
    OK(start(get, {1, 1, 0, s}, p, out));
    OK(start(put, {1, 1, 0, s}, p, 7));
    OK(cuMemcpyDtoDAsync(out.address + 4, p, 4, s));
    CHECK(!is_known(p) && cuMemFreeAsync(out.address, s) == invalid_value);
    OK(cuMemFreeAsync(p, s));
    CHECK(cuMemFreeAsync(p, s) == invalid_value);
  });
  CHECK(reserved(pool) == 0 && figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == 0);
  CUgraphExec executable = instantiate(graph), second;
  CHECK(cuGraphInstantiate(&second, graph, 0) == invalid_value);
  for (int i = 0; i < 2; ++i) OK(cuGraphLaunch(executable, s));
  CHECK(out.read() == (std::vector{0x7FF57FF5, 7}) && !is_known(p) && cuMemFree(p) == invalid_value);
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
  CHECK(taken_from_device() == before);
}

TEST(a_graphs_unfreed_memory_passes_to_the_program) {
  CUstream s = new_stream();
  CUdeviceptr p;
  CUgraph graph = captured(s, [&] { OK(cuMemAllocAsync(&p, 4, s)); });
  CUgraphExec executable = instantiate(graph), freeing = instantiate(captured(s, [&] { OK(cuMemFreeAsync(p, s)); }));
  CHECK(!is_known(p) && cuGraphLaunch(freeing, s) == invalid_value);
  OK(cuGraphLaunch(executable, s));
  CHECK(is_known(p) && cuGraphLaunch(executable, s) == invalid_value);
  OK(cuGraphLaunch(freeing, s));
  OK(cuGraphLaunch(executable, s));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphLaunch(instantiate(graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH), s));
  OK(run("put", {1, 1, 0, s}, p, 1));
  OK(cuMemFreeAsync(p, s));
  CHECK(run("put", {1, 1, 0, s}, p, 1) == CUDA_ERROR_ILLEGAL_ADDRESS && printed("after its free"));
}

}  // namespace
#endif
