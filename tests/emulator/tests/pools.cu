// The stream-ordered allocator: pools, and the memory that graphs own.
#include "harness.hpp"

#ifdef __CUDACC__
KERNEL put(int* p, int value) { *p = value; }
KERNEL get(const int* from, int* to) { *to = *from; }
#else
constexpr u64 kMiB = 1 << 20;

static CUmemPoolProps poolProperties(size_t maxSize = 0) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  properties.maxSize = maxSize;
  return properties;
}

static CUmemoryPool newPool(cuuint64_t threshold, size_t maxSize = 0) {
  CUmemoryPool pool;
  CUmemPoolProps properties = poolProperties(maxSize);
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  return pool;
}

static u64 figure(CUmemoryPool pool, CUmemPool_attribute which) {
  cuuint64_t value;
  OK(cuMemPoolGetAttribute(pool, which, &value));
  return value;
}
static u64 reserved(CUmemoryPool pool) { return figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT); }
static u64 used(CUmemoryPool pool) { return figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT); }

static CUdeviceptr take(CUmemoryPool pool, size_t bytes, CUstream s = nullptr) {
  CUdeviceptr p;
  OK(cuMemAllocFromPoolAsync(&p, bytes, pool, s));
  return p;
}

static u64 takenFromDevice() {
  size_t free, total;
  OK(cuMemGetInfo(&free, &total));
  return total - free;
}

static bool isKnown(CUdeviceptr p) {
  CUdeviceptr mapped;
  return cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, p) == CUDA_SUCCESS;
}

template <class F>
static CUgraph captured(CUstream s, F work) {
  CUgraph graph;
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  OK(cuStreamEndCapture(s, &graph));
  return graph;
}

static CUgraphExec instantiate(CUgraph graph, u64 flags = 0) {
  CUgraphExec executable;
  OK(cuGraphInstantiate(&executable, graph, flags));
  return executable;
}

TEST(theDefaultPoolEmptiesAtEverySynchronisation) {
  CUmemoryPool pool;
  CUevent event;
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  OK(cuEventCreate(&event, 0));
  for (int way = 0; way < 3; ++way) {
    CUdeviceptr p;
    OK(cuMemAllocAsync(&p, 100, nullptr));
    CHECK(used(pool) == 100 && reserved(pool) >= 100 && takenFromDevice() == reserved(pool));
    OK(cuMemFreeAsync(p, nullptr));
    OK(cuEventRecord(event, nullptr));
    CHECK(used(pool) == 0 && reserved(pool) > 0 && !isKnown(p) && cuMemFreeAsync(p, nullptr) == kInvalid);
    OK(way == 0 ? cuStreamSynchronize(nullptr) : way == 1 ? cuEventSynchronize(event) : cuCtxSynchronize());
    CHECK(reserved(pool) == 0 && takenFromDevice() == 0);
  }
  CHECK(cuMemPoolDestroy(pool) == kInvalid);
}

TEST(aPoolKeepsItsThresholdAndReusesIt) {
  CUmemoryPool pool = newPool(8 * kMiB);
  for (int i = 0; i < 3; ++i) OK(cuMemFreeAsync(take(pool, 12 * kMiB), nullptr));
  OK(cuCtxSynchronize());
  CHECK(reserved(pool) == 8 * kMiB && figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) == 12 * kMiB);
  take(pool, kMiB);
  CHECK(reserved(pool) == 8 * kMiB && figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == 12 * kMiB);
  cuuint64_t zero = 0, one = 1;
  CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &one) == kInvalid);
  CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &zero) == kInvalid);
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &zero));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == kMiB);
  int reuses = 0;
  OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, &reuses));
  CHECK(reuses == 1);
}

TEST(trimmingKeepsWhatIsOutstanding, OnlyDefault) {
  CUmemoryPool pool = newPool(UINT64_MAX);
  take(pool, 2 * kMiB);
  OK(cuMemFreeAsync(take(pool, 10 * kMiB), nullptr));
  OK(cuMemPoolTrimTo(pool, 0));
  CHECK(reserved(pool) == 12 * kMiB);
  OK(cuCtxSynchronize());
  OK(cuMemPoolTrimTo(pool, SIZE_MAX));
  CHECK(reserved(pool) == 12 * kMiB);
  OK(cuMemPoolTrimTo(pool, 5 * kMiB));
  CHECK(reserved(pool) >= 5 * kMiB && reserved(pool) < 12 * kMiB);
  OK(cuMemPoolTrimTo(pool, 0));
  CHECK(reserved(pool) == 2 * kMiB);
}

TEST(aDestroyedPoolLastsUntilItsLastFree) {
  CUmemoryPool pool = newPool(UINT64_MAX), initial, current;
  CUdeviceptr p;
  OK(cuDeviceSetMemPool(0, pool));
  OK(cuMemAllocAsync(&p, 4, nullptr));
  OK(cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, p));
  CHECK(current == pool);
  OK(cuMemPoolDestroy(pool));
  OK(cuDeviceGetDefaultMemPool(&initial, 0));
  OK(cuDeviceGetMemPool(&current, 0));
  CHECK(current == initial && cuMemPoolTrimTo(pool, 0) == kInvalid);
  OK(run("put", {1, 1}, p, 1));
  OK(cuMemFree(p));
  CHECK(takenFromDevice() == 0);
}

TEST(poolMemoryOutlivesItsContext) {
  CUcontext other;
  OK(cuCtxCreate(&other, nullptr, 0, 0));
  CUdeviceptr p = take(newPool(0), 4);
  OK(cuCtxDestroy(other));
  OK(cuPointerGetAttribute(&other, CU_POINTER_ATTRIBUTE_CONTEXT, p));
  CHECK(other == nullptr && run("put", {1, 1}, p, 1) == CUDA_SUCCESS);
}

TEST(freeingPoolMemoryWaitsForNothing, OnlyDefault) {
  CUdeviceptr p = take(newPool(0), 4);
  OK(start(kernel("put"), {1, 1}, p, 1));
  OK(cuMemFree(p));
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS && printed("has been freed"));
}

TEST(poolPropertiesAreChecked) {
  CUmemoryPool pool;
  CUmemPoolProps elsewhere = poolProperties(), dirty = poolProperties(), empty{};
  elsewhere.location.id = 1;
  dirty.reserved[53] = 1;
  for (const CUmemPoolProps& bad : {elsewhere, dirty, empty}) CHECK(cuMemPoolCreate(&pool, &bad) == kInvalid);
  CUdeviceptr p;
  pool = newPool(0, 4 * kMiB);
  take(pool, 4 * kMiB);
  CHECK(cuMemAllocFromPoolAsync(&p, 1, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(aDeviceWithNoPools, NoContext) {
  startWith("PTXRUN_POOLS", "0");
  CUmemoryPool pool;
  CUmemPoolProps properties = poolProperties();
  CUdeviceptr p;
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0);
  CHECK(cuMemPoolCreate(&pool, &properties) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(cuDeviceGetDefaultMemPool(&pool, 0) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(cuMemAllocAsync(&p, 4, nullptr) == CUDA_ERROR_NOT_SUPPORTED);
  OK(cuMemAlloc(&p, 4));
  CHECK(cuMemFreeAsync(p, nullptr) == CUDA_ERROR_NOT_SUPPORTED);
}

TEST(aDeviceWithLittleMemory, NoContext) {
  startWith("PTXRUN_MEMORY", "16");
  CUmemoryPool pool = newPool(UINT64_MAX);
  CUdeviceptr p;
  CHECK(cuMemAllocFromPoolAsync(&p, SIZE_MAX, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemFreeAsync(take(pool, 12 * kMiB), nullptr));
  OK(cuCtxSynchronize());
  CHECK(cuMemAlloc(&p, 5 * kMiB) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemPoolTrimTo(pool, 0));
  OK(cuMemAlloc(&p, 5 * kMiB));
  CHECK(cuMemAllocFromPoolAsync(&p, 12 * kMiB, pool, nullptr) == CUDA_ERROR_OUT_OF_MEMORY && used(pool) == 0);
}

TEST(aCaptureForbidsPoolCallsUnlessRelaxed) {
  CUstream s = newStream();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CUgraph graph;
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  CUmemoryPool pool = newPool(0);
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  CHECK(cuMemPoolTrimTo(pool, 0) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(cuStreamEndCapture(s, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(aGraphOwnsWhatItsCaptureAllocates) {
  CUmemoryPool pool = newPool(0);
  CUstream s = newStream(CU_STREAM_DEFAULT);
  CUfunction get = kernel("get"), put = kernel("put");
  Buffer<int> out(2);
  CUdeviceptr p;
  u64 before = takenFromDevice();
  CUgraph graph = captured(s, [&] {
    p = take(pool, 4, s);
    OK(start(get, {1, 1, 0, s}, p, out));
    OK(start(put, {1, 1, 0, s}, p, 7));
    OK(cuMemcpyDtoDAsync(out.address + 4, p, 4, s));
    CHECK(!isKnown(p) && cuMemFreeAsync(out.address, s) == kInvalid);
    OK(cuMemFreeAsync(p, s));
    CHECK(cuMemFreeAsync(p, s) == kInvalid);
  });
  CHECK(reserved(pool) == 0 && figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == 0);
  CUgraphExec executable = instantiate(graph), second;
  CHECK(cuGraphInstantiate(&second, graph, 0) == kInvalid);
  for (int i = 0; i < 2; ++i) OK(cuGraphLaunch(executable, s));
  CHECK(out.read() == (std::vector{0x7FF57FF5, 7}) && !isKnown(p) && cuMemFree(p) == kInvalid);
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
  CHECK(takenFromDevice() == before);
}

TEST(aGraphsUnfreedMemoryPassesToTheProgram) {
  CUstream s = newStream();
  CUdeviceptr p;
  CUgraph graph = captured(s, [&] { OK(cuMemAllocAsync(&p, 4, s)); });
  CUgraphExec executable = instantiate(graph), freeing = instantiate(captured(s, [&] { OK(cuMemFreeAsync(p, s)); }));
  CHECK(!isKnown(p) && cuGraphLaunch(freeing, s) == kInvalid);
  OK(cuGraphLaunch(executable, s));
  CHECK(isKnown(p) && cuGraphLaunch(executable, s) == kInvalid);
  OK(cuGraphLaunch(freeing, s));
  OK(cuGraphLaunch(executable, s));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphLaunch(instantiate(graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH), s));
  OK(run("put", {1, 1, 0, s}, p, 1));
  OK(cuMemFreeAsync(p, s));
  CHECK(run("put", {1, 1, 0, s}, p, 1) == CUDA_ERROR_ILLEGAL_ADDRESS && printed("after its free"));
}
#endif
