// Runs the ready kernels against a host reference, and shows what a kernel becomes on its way to the GPU.
#include <cstdio>
#include <cstdlib>
#include <tirpp/kernels/attention.hpp>
#include <tirpp/kernels/gemm.hpp>
#include <tirpp/kernels/rms_norm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/kernels/transpose.hpp>
#include <tirpp/tirpp.hpp>

#include "reference.hpp"

namespace {

namespace tp = tirpp;
namespace kernels = tp::kernels;

bool demo() {
  const tp::Device device = tp::Device::automatic();
  const auto shown = kernels::transpose_kernel<float>({.chunks = true});
  std::printf("transpose, as TVMScript:\n\n%s\n", tp::to_script(shown).c_str());
  std::printf("transpose, as CUDA:\n\n%s\n", tp::emit_cuda(shown, device.target()).c_str());

  constexpr int m = 64;
  constexpr int n = 1000;
  const std::vector<float> values = reference::random<float>(m * n);
  const std::vector<float> scales = reference::random<float>(n, 1, 0.1);
  const reference::Values exact = reference::widened(values);
  const tp::Tensor<float> x(device, {m, n}, values);
  const tp::Tensor<float> weight(device, {n}, scales);
  const tp::Tensor<float> y(device, {m, n});
  const tp::Tensor<float> total(device, {1});

  std::printf("Running on %s.\n\n%-10s %-7s %s\n", device.name().c_str(), "kernel", "result", "NVRTC");
  bool all_right = true;
  const auto report = [&](const char* name, double excess, const tp::ir::Source& kernel) {
    const std::size_t bytes = tp::build(kernel, device.target()).cubin().size();
    std::printf("%-10s %-7s %zu bytes of cubin for %s\n", name, excess <= 1 ? "right" : "WRONG", bytes,
                device.target().name().c_str());
    all_right = all_right && excess <= 1;
  };

  kernels::sum(x, total);
  report("sum", reference::sum_excess(total.to_vector()[0], exact), kernels::sum_kernel<float>());

  kernels::softmax(x, y);
  report("softmax", reference::excess(y.to_vector(), reference::softmax(exact, n)), kernels::softmax_kernel<float>());

  kernels::rms_norm(x, weight, y, {.eps = 1e-5F});
  report("rms_norm", reference::excess(y.to_vector(), reference::rms_norm(exact, reference::widened(scales), 1e-5)),
         kernels::rms_norm_kernel<float>());

  kernels::transpose(x, y.view({n, m}));
  report("transpose", reference::excess(y.to_vector(), reference::transpose(exact, m, n)), shown);

  constexpr int side = 64;
  const auto halves = reference::random<tp::bf16>(side * side);
  const reference::Values wide = reference::widened(halves);
  const tp::Tensor<tp::bf16> a(device, {side, side}, halves);
  const tp::Tensor<tp::bf16> c(device, {side, side});
  kernels::gemm(a, a, c);
  report("gemm", reference::excess(c.to_vector(), reference::gemm(wide, wide, side, side, side)),
         kernels::gemm_kernel<tp::bf16>());

  const auto head = a.view({1, 1, side, side});
  kernels::attention(head, head, head, c.view({1, 1, side, side}), {.causal = true, .scale = 0.125F});
  report("attention",
         reference::excess(c.to_vector(),
                           reference::attention<tp::bf16>(wide, wide, wide, {1, side, side, side}, true, 0.125)),
         kernels::attention_kernel<tp::bf16>({.tiles = {false, side, 32}, .head_size = side, .causal = true}));
  return all_right;
}

}  // namespace

int main() try { return demo() ? EXIT_SUCCESS : EXIT_FAILURE; } catch (const tp::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
