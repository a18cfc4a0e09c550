// What tirpp adds to a compilation: lambda to CUDA source, as a share of NVRTC's time on that source.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <tirpp/kernels/rms_norm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/kernels/sum.hpp>
#include <tirpp/kernels/transpose.hpp>
#include <tirpp/lower/lower.hpp>
#include <tirpp/tirpp.hpp>
#include <vector>

namespace {

namespace tp = tirpp;
namespace kernels = tp::kernels;

constexpr auto saxpy = tp::kernel("saxpy(a, x, y)", [](const tp::Expr<float>& a, const tp::Buffer<const float, "n">& x,
                                                       const tp::Buffer<float, "n">& y) {
  auto i = tp::cta_id(tp::ceildiv(x.extent(0), 128)) * 128 + tp::thread_id(128);
  tp::if_(i < x.extent(0), [&] { y(i) = a * x(i) + y(i); });
});

template <class Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// The two alternate, so that each runs with the caches as the other left them, as it does in a real compilation.
void measure(const char* name, const tp::ir::Source& kernel) {
  constexpr int rounds = 21;
  const tp::Target target = tp::Target::sm(90);
  const tp::detail::Program program = tp::detail::lower(kernel(target), target, tp::detail::Pipeline::optimized);
  std::vector<double> own;
  std::vector<double> nvrtc;
  for (int round = 0; round < rounds; ++round) {
    std::string source;
    own.push_back(milliseconds([&] { source = tp::emit_cuda(kernel, target); }));
    nvrtc.push_back(
        milliseconds([&] { tp::detail::cuda::compile_source(source, program, {}, tp::detail::cuda::Output::cubin); }));
  }
  std::printf("%-28s %10.3f %10.1f %8.2f%%\n", name, median(own), median(nvrtc), 100 * median(own) / median(nvrtc));
}

}  // namespace

int main() {
  setenv("TIRPP_CACHE_SIZE", "0", 1);
  using Keep = kernels::RowVariant::Keep;
  using Access = kernels::RowVariant::Access;
  std::printf("%-28s %10s %10s %9s\n", "kernel, for sm_90", "tirpp, ms", "NVRTC, ms", "share");
  measure("saxpy", saxpy);
  measure("sum f16", kernels::sum_kernel<tp::f16>());
  measure("softmax float, registers", kernels::softmax_kernel<float>({256, 4, Keep::registers, Access::chunks}));
  measure("softmax f16, shared, ragged", kernels::softmax_kernel<tp::f16>({512, 4, Keep::shared, Access::ragged}));
  measure("rms_norm bf16, registers", kernels::rms_norm_kernel<tp::bf16>({128, 4, Keep::registers, Access::chunks}));
  measure("transpose f16", kernels::transpose_kernel<tp::f16>(true));
}
