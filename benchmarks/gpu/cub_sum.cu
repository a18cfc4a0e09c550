// CUB's device-wide sum, accumulated in float, behind one C function.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cub/device/device_reduce.cuh>
#include <string_view>

namespace {

cudaError_t status = cudaSuccess;

struct ToFloat {
  template <class T>
  __host__ __device__ float operator()(T value) const {
    return static_cast<float>(value);
  }
};

}  // namespace

extern "C" const char* last_error() { return cudaGetErrorString(status); }

/// Gives CUDA's status.
extern "C" int cub_sum(const char* dtype, const void* x, float* total, std::int64_t count, void* workspace,
                       std::size_t bytes, cudaStream_t stream) {
  const std::string_view type = dtype;
  const auto widened = [&](const auto* values) {
    return status = cub::DeviceReduce::TransformReduce(workspace, bytes, values, total, count, cuda::std::plus<float>{},
                                                       ToFloat{}, 0.0F, stream);
  };
  if (type == "float16") return widened(static_cast<const __half*>(x));
  if (type == "bfloat16") return widened(static_cast<const __nv_bfloat16*>(x));
  return status = cub::DeviceReduce::Sum(workspace, bytes, static_cast<const float*>(x), total, count, stream);
}
