// The kernels that are compiled for sm_90, NVRTC alone, and a hit in the cache.
#pragma once

#include <stdexcept>
#include <string>
#include <tirpp/detail/lower/lower.hpp>
#include <tirpp/detail/nvrtc/nvrtc_release.hpp>
#include <tirpp/kernels/gemm.hpp>
#include <tirpp/kernels/softmax.hpp>
#include <tirpp/nvrtc/build.hpp>
#include <vector>

#include "../tile_kernels.hpp"
#include "meters.hpp"

namespace work {

namespace cuda = tp::detail::cuda;

inline constexpr auto add = tp::kernel(
    "add(x, y, z)",
    [](const tp::Buffer<const float, "n">& x, const tp::Buffer<const float, "n">& y, const tp::Buffer<float, "n">& z) {
      const auto i = tp::cta_id(tp::ceildiv(x.extent(0), 256)) * 256 + tp::thread_id(256);
      tp::if_(i < x.extent(0), [&] { z(i) = x(i) + y(i); });
    });

/// A kernel whose binary is large.
inline constexpr auto unrolled = tp::kernel("unrolled(x)", [](const tp::Buffer<float, "n">& x) {
  for (int i = 0; i < 256; ++i) x(i) = tp::exp(x(i + 1));
});

/// The ready kernels come in the variants that are chosen for rows of 4,096 floats, and for large matrices.
inline tp::ir::Source kernel_named(const std::string& name) {
  using enum tp::kernels::RowVariant::Keep;
  using enum tp::kernels::RowVariant::Access;
  if (name == "add") return add;
  if (name == "unrolled") return unrolled;
  if (name == "softmax") return tp::kernels::softmax_kernel<float>({256, 4, registers, chunks});
  if (name == "gemm") return tp::kernels::gemm_kernel<tp::f16>({.tiles = {false, 128, 128, 32, 4}});
  if (name == "hopper_gemm") return tp::kernels::gemm_kernel<tp::f16>({.tiles = {true, 128, 256, 64, 4, 2}});
  if (name == "tiles_matmul") return tile_kernels::matmul<tp::bf16>();
  if (name == "tiles_attention") return tile_kernels::attention();
  if (name == "tiles_softmax") return tile_kernels::softmax();
  throw std::invalid_argument("there is no kernel " + name);
}

inline tp::Target target() { return tp::Target::sm(90); }

/// The latest call of nvrtcCompileProgram that tirpp made.
struct NvrtcCall {
  std::vector<std::string> options;
  double seconds = 0;
};
inline NvrtcCall latest_call;

/// The seconds from the lambda to the cubin that `tp::compile` loads, and those of them that NVRTC spent compiling.
inline std::string build(const tp::ir::Source& kernel) {
  auto& entry = const_cast<cuda::Nvrtc&>(cuda::NvrtcRelease::get().open()).nvrtcCompileProgram;
  static const auto real = entry;
  entry = [](void* program, int count, const char* const* options) {
    int status = 0;
    latest_call = {{options, options + count}, seconds([&] { status = real(program, count, options); })};
    return status;
  };
  latest_call = {};
  const double whole = seconds([&] { tile_kernels::build_fast_variants(kernel, target()); });
  entry = real;
  if (latest_call.options.empty()) throw std::logic_error("NVRTC was not called; set TIRPP_CACHE_SIZE=0");
  return numbers({whole, latest_call.seconds});
}

/// The CUDA that `build` compiles.
inline std::string source_of(const tp::ir::Source& kernel) {
  const tp::detail::Program program = tp::detail::lower(kernel(target()), target(), tp::detail::Pipeline::optimized);
  return cuda::emit(program, {}, cuda::Launches::usual).source;
}

/// What a program without tirpp would do, with the options of the latest `build`.
inline std::vector<char> bare_cubin(const std::string& source) {
  const cuda::Nvrtc& nvrtc = cuda::NvrtcRelease::get().open();
  std::vector<const char*> flags;
  for (const std::string& option : latest_call.options) flags.push_back(option.c_str());
  const auto check = [&](int status) {
    if (status != 0) throw std::runtime_error(nvrtc.nvrtcGetErrorString(status));
  };
  void* program = nullptr;
  std::size_t size = 0;
  check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  check(nvrtc.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data()));
  check(nvrtc.nvrtcGetCUBINSize(program, &size));
  std::vector<char> cubin(size);
  check(nvrtc.nvrtcGetCUBIN(program, cubin.data()));
  check(nvrtc.nvrtcDestroyProgram(&program));
  return cubin;
}

/// From the source to the binary, by the wall clock, since it may wait for the disk.
inline double lookup_seconds(const tp::ir::Source& kernel) {
  const tp::detail::Program program = tp::detail::lower(kernel(target()), target(), tp::detail::Pipeline::optimized);
  const std::string source = cuda::emit(program, {}).source;
  return seconds([&] { cuda::compile_cached(source, program, {}, cuda::Output::cubin); }, CLOCK_MONOTONIC);
}

}  // namespace work
