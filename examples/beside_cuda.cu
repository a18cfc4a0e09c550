// tirpp between cuBLAS and Thrust, on the CUDA runtime's memory and one stream: sum(relu(A x + bias)).
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>

#include <cstdio>
#include <stdexcept>
#include <tirpp/tirpp.hpp>

namespace tp = tirpp;

constexpr auto bias_relu = tp::kernel("bias_relu(bias, y)", [](tp::Expr<float> bias, tp::Buffer<float, "n"> y) {
  auto i = tp::cta_id(tp::ceildiv(y.extent(0), 128)) * 128 + tp::thread_id(128);
  tp::if_(i < y.extent(0), [&] { y(i) = tp::max(y(i) + bias, 0); });
});

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

int main() try {
  constexpr int n = 200;
  cudaStream_t stream = nullptr;
  cublasHandle_t blas = nullptr;
  float* a = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cublasCreate(&blas));
  check(cublasSetStream(blas, stream));
  check(cudaMalloc(&a, (n * n + 2 * n) * sizeof(float)));
  float* x = a + n * n;
  float* y = x + n;
  const tp::Device device = tp::Device::cuda();  // The runtime's own context.
  const tp::Executable activate = tp::compile(bias_relu, device).on(stream);

  // Only the stream orders these. A is column-major, so y[i] = n i + the sum of the first row.
  const auto on_stream = thrust::cuda::par_nosync.on(stream);
  const float one = 1;
  const float zero = 0;
  constexpr int first_row = n * n * (n - 1) / 2;
  thrust::sequence(on_stream, a, a + n * n);
  thrust::fill_n(on_stream, x, n, 1.0F);
  check(cublasSgemv(blas, CUBLAS_OP_N, n, n, &one, a, n, x, 1, &zero, y, 1));
  activate(-(first_row + 100 * n), tp::borrow(device, y, {n}));
  const float total = thrust::reduce(on_stream, y, y + n);

  check(cudaFree(a));
  check(cublasDestroy(blas));
  check(cudaStreamDestroy(stream));
  constexpr int expected = n * (99 * 100 / 2);
  std::printf("the sum is %.0f, and should be %d\n", total, expected);
  return total == expected ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
