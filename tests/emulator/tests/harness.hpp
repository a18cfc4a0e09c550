// Each tests/*.cu is compiled twice: by g++ for its tests, and by NVRTC for its kernels.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using s64 = long long;

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define SHARED_CODE __device__
#else
#define SHARED_CODE
#include <cuda.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

// Every test runs in a process of its own, with a fresh context.
enum Flags : u8 { Plain = 0, OnlyDefault = 1, NoContext = 2 };  // OnlyDefault: run under the default schedule alone
bool add_test(const char* file, std::string name, int flags, std::function<void()> body);
#define TEST(name, ...)                                                               \
  void test_##name();                                                                 \
  const bool added_##name = add_test(__FILE__, #name, int{__VA_ARGS__}, test_##name); \
  void test_##name()

[[noreturn]] void failed(const char* file, int line, const std::string& what);
#define CHECK(condition) ((condition) ? void() : failed(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == CUDA_SUCCESS)
bool printed(const char* text);  // by this test, on stdout or stderr

const std::string& ptx();  // of the running test's file
CUmodule module();
CUfunction kernel(const char* name);
CUfunction hand_written(const std::string& body, const char* target = "sm_90",
                        const char* version = "9.0");  // a kernel `k` with one pointer parameter `p`
u64 random_bits();

constexpr CUresult invalid_value = CUDA_ERROR_INVALID_VALUE;

inline int attribute(CUdevice_attribute which) {
  int value;
  OK(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

inline CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream s;
  OK(cuStreamCreate(&s, flags));
  return s;
}

// For a NoContext test: starts the driver with a setting.
inline void start_with(const char* setting, const char* value) {
  CUcontext context;
  setenv(setting, value, 1);
  OK(cuInit(0));
  OK(cuCtxCreate(&context, nullptr, 0, 0));
}

template <class T>
struct Buffer {
  CUdeviceptr address;
  size_t count;
  explicit Buffer(size_t n) : count(n) { OK(cuMemAlloc(&address, n * sizeof(T))); }
  Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    OK(cuMemcpyHtoD(address, values.data(), count * sizeof(T)));
  }
  std::vector<T> read() const {
    std::vector<T> values(count);
    OK(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
    return values;
  }
};

template <class F>
auto generate(size_t n, F f) {
  std::vector<decltype(f(0))> values;
  for (size_t i = 0; i < n; ++i) values.push_back(f(int(i)));
  return values;
}
inline std::vector<int> iota(size_t n) {
  return generate(n, [](int i) { return i; });
}

struct Shape {
  u32 grid, block, shared = 0;
  CUstream stream = nullptr;
};

// A Buffer can be passed as it is, since its address comes first.
template <class... A>
CUresult start(CUfunction f, Shape s, const A&... arguments) {
  auto pointers = std::to_array<void*>({(void*)&arguments..., nullptr});
  return cuLaunchKernel(f, s.grid, 1, 1, s.block, 1, 1, s.shared, s.stream, pointers.data(), nullptr);
}
template <class... A>
CUresult run(const char* name, Shape s, const A&... arguments) {
  CUresult result = start(kernel(name), s, arguments...);
  return result ? result : cuCtxSynchronize();
}
#endif
