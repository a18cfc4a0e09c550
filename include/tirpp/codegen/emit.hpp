// A lowered program as CUDA C++.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp {

/// The options of `compile`, `build` and `emit_cuda`.
struct CompileOptions {
  /// Lets NVRTC flush subnormals, and approximate division, square roots and the math functions.
  bool fast_math = false;
  /// Ties the CUDA to the author's C++ lines, for profilers and sanitizers.
  bool line_info = false;
};

/// The CUDA C++ of a kernel, which includes no header. It needs neither a toolkit nor a GPU.
/// Throws `BuildError` from tracing, and `CompileError` for what cannot be lowered.
std::string emit_cuda(const ir::Source& kernel, Target target = {}, CompileOptions options = {});

namespace detail {
struct Program;
}

namespace detail::cuda {

/// Where a parameter of a `__global__` function gets its value.
struct KernelArgument {
  enum class From : std::uint8_t { buffer, variable, sm_count, max_active_clusters, shared_offset, tensor_map };

  From from{};
  std::size_t position = 0;
};

struct KernelEntry {
  std::string name;
  Vector<KernelArgument> arguments;
};

struct Module {
  std::string source;
  Vector<KernelEntry> kernels;  ///< One for each launch. That of a launch which is left out has only its name.
};

/// Which of a program's launches a module has.
enum class Launches : std::uint8_t { all, usual, rare };

Module emit(const Program& program, CompileOptions options, Launches which = Launches::all);

}  // namespace detail::cuda
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/codegen/emit.ipp"
#endif
