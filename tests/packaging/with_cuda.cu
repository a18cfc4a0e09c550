// The headers compile under nvcc, beside CUDA's own, and take its types.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <nvrtc.h>

#include <tirpp/autotune.hpp>
#include <tirpp/export.hpp>
#include <tirpp/kernels/rms_norm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/kernels/transpose.hpp>
#include <tirpp/tirpp.hpp>

namespace tp = tirpp;

constexpr auto scale =
    tp::kernel("scale(x, y)", [](tp::Buffer<const tp::bf16, "m", 64> x, tp::Buffer<tp::f16, "m", 64> y) {
      const auto row = tp::cta_id(x.extent(0));
      tp::static_for<2>([&](auto half) {
        const auto j = tp::thread_id(32) * 2 + half;
        y(row, j) = tp::cast<tp::f16>(x(row, j) * 0.5);
      });
    });

void run(const __nv_bfloat16* x, __half* y, float* total, int m, cudaStream_t stream) {
  const tp::Device device = tp::Device::cuda();
  const auto out = tp::borrow(device, y, {m, 64});
  tp::compile(scale, device).on(stream)(tp::borrow(device, x, {m, 64}), out);
  tp::kernels::softmax(out, out, {.stream = stream});
  tp::kernels::rms_norm(out, out.view({64}), out);
  tp::kernels::transpose(out, out);
  tp::kernels::sum(out, tp::borrow(device, total, {1}));
}
