// CUDA's headers compile under nvcc after tirpp's, which have declared some of their names. Of the bodies, which take
// long to read, only the two tables do that. header_only.cpp has all the bodies in this order.
#define TIRPP_PREBUILT
#include <tirpp/detail/toolkit/driver_api.hpp>
#include <tirpp/detail/toolkit/nvrtc_api.hpp>
#include <tirpp/tirpp.hpp>
// Only now:
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <nvrtc.h>

void run(const tirpp::Executable& kernel, const __nv_bfloat16* x, __half* y, CUstream stream) {
  const tirpp::Device device = tirpp::Device::cuda();
  kernel.on(stream)(tirpp::borrow(device, x, {64}), tirpp::borrow(device, y, {64}));
}
