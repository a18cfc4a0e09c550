// One GPU, through its primary context.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tirpp/cuda/emit.hpp"
#include "tirpp/cuda/resources.hpp"
#include "tirpp/lower/program.hpp"
#include "tirpp/support/config.hpp"

namespace tirpp::detail::cuda {

struct GpuState;
class LoadedModule;

/// Each call leaves the calling thread's current context as it was, and throws `LaunchError` if the driver fails.
struct Gpu {
  std::string name;
  Target target;
  int sm_count = 0;
  int ordinal = 0;
  int threads_per_sm = 0;
  void* context = nullptr;
  GpuState* state = nullptr;

  /// Zero if there is no driver.
  static int count();
  /// It lives until the process ends, and is one for all of its shared libraries.
  [[gnu::visibility("default")]] static const Gpu& open(int ordinal, Span span);

  /// Memory that is zero for work on every stream.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  /// Gives each buffer memory, and takes it back, in the order of `stream` and with no wait.
  void allocate_on(void* stream, std::span<BoundBuffer> buffers) const;
  void free_on(void* stream, std::span<BoundBuffer> buffers) const noexcept;
  /// The copies wait for all earlier work, and are complete when they return.
  void upload(std::byte* to, const std::byte* from, std::size_t bytes) const;
  void download(std::byte* to, const std::byte* from, std::size_t bytes) const;
  void synchronize() const;
  /// Whether kernels on this GPU can use `pointer`.
  [[nodiscard]] bool reaches(const void* pointer) const;

  /// Throws unless `status` is success. If a kernel has faulted, the error names those that it may have been.
  template <class... Doing>
  void check(int status, const Doing&... doing) const {
    if (status != 0) fail(status, concat(doing...));
  }
  [[noreturn]] void fail(int status, const std::string& doing) const;
};

/// Compiles `program`, and loads it on `gpu`.
std::shared_ptr<const LoadedModule> load_module(const Gpu& gpu, std::shared_ptr<const Program> program,
                                                CompileOptions options);
const LoadFacts& facts_of(const LoadedModule& loaded);
/// Puts its launches on a stream.
void launch_module(const LoadedModule& loaded, const BoundArguments& bound, void* stream);
std::vector<Resources> resources_of(const LoadedModule& loaded, const BoundArguments& bound);

}  // namespace tirpp::detail::cuda

#ifndef TIRPP_PREBUILT
#include "tirpp/cuda/gpu.ipp"
#include "tirpp/cuda/module.ipp"
#endif
