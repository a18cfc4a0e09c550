// The driver API, and what it refuses.
#include "harness.hpp"

#ifdef __CUDACC__
__device__ int offset = 3;
KERNEL add(int* p, int v) { p[threadIdx.x] += v + offset - 3; }
KERNEL __launch_bounds__(64) bounded() {}
KERNEL empty() {}
KERNEL cluster_size(int* out) { *out = __clusterSizeInBlocks(); }
#else
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

namespace {

TEST(needs_init_and_context, NoContext) {
  CUdeviceptr p;
  CUcontext c;
  CHECK(cuMemAlloc(&p, 4) == CUDA_ERROR_NOT_INITIALIZED && cuInit(1) == invalid_value);
  OK(cuInit(0)), OK(cuDevicePrimaryCtxRetain(&c, 0));
  CHECK(cuMemAlloc(&p, 4) == CUDA_ERROR_INVALID_CONTEXT);
  OK(cuCtxPushCurrent(c)), OK(cuMemAlloc(&p, 4));
  std::thread([&] { CHECK(cuMemAlloc(&p, 4) == CUDA_ERROR_INVALID_CONTEXT); }).join();
  OK(cuDevicePrimaryCtxRelease(0));
  CHECK(cuMemFree(p) == CUDA_ERROR_CONTEXT_IS_DESTROYED);
  OK(cuCtxPopCurrent(nullptr));
  CHECK(cuCtxPopCurrent(nullptr) == CUDA_ERROR_INVALID_CONTEXT);
}

TEST(describes_an_h100) {
  std::array<char, 64> name;
  CUdevice d;
  OK(cuDeviceGetName(name.data(), name.size(), 0));
  CHECK(name.data() == std::string("ptxrun emulated sm_90") && cuDeviceGet(&d, 1) == CUDA_ERROR_INVALID_DEVICE);
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) == 132 &&
        attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) == 232448);
}

TEST(no_devices, NoContext) { setenv("PTXRUN_DEVICES", "0", 1), CHECK(cuInit(0) == CUDA_ERROR_NO_DEVICE); }

TEST(describes_an_a100, NoContext) {
  setenv("PTXRUN_ARCH", "80", 1), setenv("PTXRUN_SMS", "4", 1);
  CUcontext c;
  OK(cuInit(0)), OK(cuCtxCreate(&c, nullptr, 0, 0));
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 8 &&
        attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) == 4);
  CHECK(hand_written("ret;", "sm_80") && !hand_written("ret;", "sm_90"));
}

TEST(describes_a_t4, NoContext) {
  start_with("PTXRUN_ARCH", "75");
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) == 5 &&
        attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) == 65536 &&
        attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) == 1024);
  CHECK(hand_written("ret;", "sm_75") && !hand_written("ret;", "sm_80"));
  CHECK(hand_written("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r0, r1}, {r2}, {r3}, {r0, r1};", "sm_75"));
  for (const char* later : {"mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r0, r1}, {r2, r3, r4, r5}, {r6, r7}, "
                            "{r0, r1};",
                            "min.f16x2 r0, r1, r2;", "cvt.rn.f16x2.f32 r0, r1, r2;"})
    CHECK(!hand_written(later, "sm_75"));
  CHECK(printed("needs .target sm_80"));
}

TEST(an_older_driver_refuses_newer_ptx, NoContext) {
  start_with("PTXRUN_DRIVER", "12060");
  int version;
  void* found;
  OK(cuDriverGetVersion(&version));
  CHECK(version == 12060 && cuGetProcAddress("cuInit", &found, 12080, 0, nullptr) == invalid_value);
  CHECK(hand_written("ret;", "sm_90", "8.5") && !hand_written("ret;", "sm_90", "8.6"));
  CHECK(printed("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"));
}

TEST(two_devices, NoContext) {
  setenv("PTXRUN_DEVICES", "2", 1);
  CUcontext first, second;
  OK(cuInit(0)), OK(cuCtxCreate(&first, nullptr, 0, 0));
  Buffer<int> data(1);
  CUfunction f = kernel("add");
  OK(cuCtxCreate(&second, nullptr, 0, 1));
  CHECK(start(f, {1, 1}, data, 1) == CUDA_ERROR_INVALID_HANDLE);
  OK(start(hand_written("st.u32 [d0], 1;"), {1, 1}, data));
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS && printed("memory of device 0"));
  OK(cuCtxDestroy(second)), OK(run("add", {1, 1}, data, 1));
}

TEST(launch_limits) {
  CUfunction f = kernel("empty");
  CHECK(start(f, {0, 1}) == invalid_value && start(f, {1, 0}) == invalid_value &&
        start(f, {1, 1025}) == invalid_value && start(f, {1u << 31, 1}) == invalid_value);
  CHECK(cuLaunchKernel(f, 1, 65536, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) == invalid_value);
  CHECK(cuLaunchKernel(f, 1, 1, 1, 1, 1, 65, 0, nullptr, nullptr, nullptr) == invalid_value);
  CHECK(cuLaunchKernel(kernel("add"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) == invalid_value);
  CHECK(run("bounded", {1, 65}) == invalid_value && run("bounded", {1, 64}) == CUDA_SUCCESS);
}

TEST(shared_memory_opt_in) {
  CUfunction f = kernel("empty");
  auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  int blocks;
  CHECK(run("empty", {1, 1, 49152}) == CUDA_SUCCESS && run("empty", {1, 1, 49153}) == invalid_value &&
        cuFuncSetAttribute(f, limit, 232449) == invalid_value);
  OK(cuFuncSetAttribute(f, limit, 232448)), OK(run("empty", {1, 1, 232448}));
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, f, 128, 100000));
  CHECK(blocks == 2);
}

TEST(cluster_launch) {
  Buffer<int> out(1);
  auto arguments = std::to_array<void*>({&out});
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  CUlaunchConfig config{4, 4, 1, 1, 1, 1, 0, nullptr, &cluster, 1};
  cluster.value.clusterDim = {4, 2, 1};
  OK(cuLaunchKernelEx(&config, kernel("cluster_size"), arguments.data(), nullptr));
  CHECK(out.read()[0] == 8);
  cluster.value.clusterDim = {4, 4, 1};
  CHECK(cuLaunchKernelEx(&config, kernel("cluster_size"), arguments.data(), nullptr) ==
        CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

TEST(a_cluster_stays_within_a_gpc) {
  CUfunction f = kernel("empty");
  OK(cuFuncSetAttribute(f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 200000));
  int count = 0;
  auto fitting = [&](u32 size, u32 shared) {
    CUlaunchAttribute cluster{};
    cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster.value.clusterDim = {size, 1, 1};
    CUlaunchConfig config{size, 1, 1, 128, 1, 1, shared, nullptr, &cluster, 1};
    OK(cuOccupancyMaxActiveClusters(&count, f, &config));
    return count;
  };
  CHECK(fitting(1, 200000) == 132 && fitting(2, 200000) == 66 && fitting(4, 200000) == 29 && fitting(8, 200000) == 14);
  CHECK(fitting(4, 100000) == 66);
  CUlaunchConfig plain{1, 1, 1, 128, 1, 1, 0, nullptr, nullptr, 0};
  CHECK(cuOccupancyMaxActiveClusters(&count, f, &plain) == CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

TEST(modules) {
  CUmodule m;
  CUfunction f = kernel("add");
  CUdeviceptr global;
  size_t bytes;
  CHECK(cuModuleLoadData(&m, "\177ELF....") == CUDA_ERROR_NO_BINARY_FOR_GPU && printed("cubin"));
  CHECK(cuModuleGetFunction(&f, module(), "missing") == CUDA_ERROR_NOT_FOUND);
  OK(cuModuleGetGlobal(&global, &bytes, module(), "offset")), OK(cuMemsetD32(global, 13, 1));
  Buffer data(std::vector{0});
  OK(start(f, {1, 1}, data, 1)), OK(cuModuleUnload(module()));
  CHECK(bytes == 4 && data.read()[0] == 11 && start(f, {1, 1}, data, 1) == CUDA_ERROR_INVALID_HANDLE);
}

TEST(libraries) {
  CUlibrary library;
  CUkernel k;
  CUfunction f;
  Buffer data(std::vector{0});
  OK(cuLibraryLoadData(&library, ptx().c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0)),
      OK(cuLibraryGetKernel(&k, library, "add"));
  CHECK(start(CUfunction(k), {1, 1, 60000}, data, 1) == invalid_value);
  OK(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000, k, 0)),
      OK(cuKernelGetFunction(&f, k));
  OK(start(CUfunction(k), {1, 1, 60000}, data, 1)), OK(start(f, {1, 1, 60000}, data, 2)), OK(cuLibraryUnload(library));
  CHECK(data.read()[0] == 3 && cuKernelGetFunction(&f, k) == CUDA_ERROR_INVALID_HANDLE);
}

TEST(ptxas_is_consulted_on_request, NoContext) {
  setenv("PTXRUN_PTXAS", CUDA_HOME "/bin/ptxas", 1);
  CUcontext c;
  int registers;
  OK(cuInit(0)), OK(cuCtxCreate(&c, nullptr, 0, 0)),
      OK(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel("empty")));
  CHECK(registers < 32 && !hand_written(".reg .f32 f; add.s32 r0, f, 1;"));
}

TEST(allocation_rules) {
  CUdeviceptr p;
  std::array<char, 32> bytes{};
  char* host = bytes.data();
  unsigned type;
  CHECK(cuMemAlloc(&p, 0) == invalid_value && cuMemAlloc(&p, 1ull << 40) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemAlloc(&p, 16));
  CHECK(cuMemcpyHtoD(p, host, 17) == invalid_value && cuMemcpyDtoH(host, p + 1, 16) == invalid_value &&
        cuMemsetD32(p + 2, 0, 1) == invalid_value);
  CHECK(cuMemcpyHtoD(CUdeviceptr(host), host, 1) == invalid_value && cuMemcpyDtoH((void*)p, p, 1) == invalid_value);
  CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(host)) == invalid_value);
  CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, p + 3) == CUDA_SUCCESS &&
        type == CU_MEMORYTYPE_DEVICE);
  CHECK(cuMemFree(p + 4) == invalid_value && cuMemFree(p) == CUDA_SUCCESS && cuMemFree(p) == invalid_value);
}

TEST(device_pointer_crashes_the_host) {
  Buffer<int> data(1);
  if (fork() == 0) _exit(*(volatile int*)data.address * 0);
  int status;
  wait(&status);
  CHECK(status != 0);
}

TEST(faults_are_sticky_and_late) {
  CUdeviceptr p;
  OK(start(kernel("add"), {1, 1}, nullptr, 1)), OK(cuMemAlloc(&p, 4));
  CHECK(cuStreamSynchronize(nullptr) == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK(cuMemAlloc(&p, 4) == CUDA_ERROR_ILLEGAL_ADDRESS && cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
  CUcontext c;
  OK(cuDevicePrimaryCtxReset(0)), OK(cuDevicePrimaryCtxRetain(&c, 0)), OK(cuMemAlloc(&p, 4));
}

TEST(entry_points_by_name) {
  void* found;
  CUdeviceptr p;
  auto old = reinterpret_cast<CUresult (*)(CUdeviceptr*, size_t)>(dlsym(RTLD_DEFAULT, "cuMemAlloc"));
  CHECK(old(&p, 4) != CUDA_SUCCESS && printed("cuMemAlloc_v2"));
  OK(cuGetProcAddress("cuMemAlloc", &found, 13000, 0, nullptr));
  CHECK(found == dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
  OK(cuGetProcAddress("cuLaunchKernel", &found, 13000, 0, nullptr));
  CHECK(found == dlsym(RTLD_DEFAULT, "cuLaunchKernel"));
}

TEST(streams_run_only_when_awaited, OnlyDefault) {
  int* pinned;
  OK(cuMemAllocHost((void**)&pinned, 4));
  *pinned = 0;
  CUstream s = new_stream(), other = new_stream();
  OK(start(kernel("add"), {1, 1, 0, s}, pinned, 5)), OK(cuStreamSynchronize(other)), OK(cuStreamSynchronize(nullptr));
  CHECK(*pinned == 0 && cuStreamQuery(s) == CUDA_ERROR_NOT_READY && cuStreamQuery(s) == CUDA_SUCCESS && *pinned == 5);
}

TEST(events_and_the_legacy_stream_order_work) {
  CUstream first = new_stream(), second = new_stream(CU_STREAM_DEFAULT);
  CUevent begin, end;
  CUdeviceptr p;
  int value = 1;
  float milliseconds;
  OK(cuEventCreate(&begin, 0)), OK(cuEventCreate(&end, 0));
  CHECK(cuEventElapsedTime(&milliseconds, begin, end) == CUDA_ERROR_INVALID_HANDLE);
  OK(cuEventRecord(begin, first)), OK(cuMemAllocAsync(&p, 4, first)), OK(cuMemcpyHtoDAsync(p, &value, 4, first));
  value = 0;
  OK(cuEventRecord(end, first)), OK(cuStreamWaitEvent(second, end, 0)),
      OK(start(kernel("add"), {1, 1, 0, second}, p, 2));
  OK(cuMemcpyDtoH(&value, p, 4)), OK(cuMemFreeAsync(p, second)), OK(cuEventElapsedTime(&milliseconds, begin, end));
  CHECK(value == 3 && milliseconds >= 0);
  OK(cuStreamDestroy(second));
  CHECK(cuStreamSynchronize(second) == CUDA_ERROR_INVALID_HANDLE);
}

TEST(capture_and_replay) {
  Buffer data(std::vector{0});
  CUfunction f = kernel("add");
  CUstream s = new_stream(CU_STREAM_DEFAULT);
  CUgraph graph;
  CUgraphExec executable;
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL)), OK(start(f, {1, 1, 0, s}, data, 4)),
      OK(cuStreamEndCapture(s, &graph));
  OK(cuGraphInstantiate(&executable, graph, 0)), OK(cuGraphDestroy(graph)), OK(cuGraphLaunch(executable, s)),
      OK(cuGraphLaunch(executable, s));
  CHECK(data.read()[0] == 8);
  OK(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuStreamSynchronize(s) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
        cuStreamEndCapture(s, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(many_threads) {
  CUcontext c;
  OK(cuCtxGetCurrent(&c));
  CUfunction f = kernel("add");
  auto threads = generate(4, [=](int) {
    return std::thread([=] {
      OK(cuCtxSetCurrent(c));
      Buffer data(std::vector{0});
      for (int i = 0; i < 2000; ++i) OK(start(f, {1, 1, 0, CU_STREAM_PER_THREAD}, data, 1));
      CHECK(data.read()[0] == 2000);
    });
  });
  for (auto& t : threads) t.join();
}

}  // namespace
#endif
