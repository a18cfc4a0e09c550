// What the caller of tirpp does with the driver itself. It is empty without the toolkit's headers.
#pragma once

#include "check.hpp"
#include "tirpp/detail/toolkit/shared_library.hpp"

#if __has_include(<nvrtc.h>)
#include <cuda.h>

// The caller's own calls of the driver.
#define DRIVER(name, ...) \
  REQUIRE(tp::detail::cuda::SharedLibrary({"libcuda.so.1"}).find<decltype(name)>(#name)(__VA_ARGS__) == CUDA_SUCCESS)

namespace test {

/// A stream of the caller's, whose context is current while it lives.
struct OwnStream {
  explicit OwnStream(int ordinal = 0) {
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain, &context, ordinal);
    DRIVER(cuCtxPushCurrent_v2, context);
    DRIVER(cuStreamCreate, &handle, CU_STREAM_NON_BLOCKING);
  }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream() {
    CUcontext context = nullptr;
    DRIVER(cuStreamDestroy_v2, handle);
    DRIVER(cuCtxPopCurrent_v2, &context);
  }

  CUstream handle = nullptr;
};

}  // namespace test
#endif
