// One GPU, through its primary context.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/driver/resources.hpp"

namespace tirpp::detail::cuda {

struct GpuState;
class LoadedModule;

/// Whether kernels on a GPU can use a pointer.
enum class Accessibility : std::uint8_t {
  yes,
  no,
  /// It is no memory of the host's or another GPU's. So is what was allocated during a capture, until its graph runs.
  unmapped,
};

/// The bytes of a copy: from each of `starts`, `height` rows of `width` that lie `pitch` apart.
struct PitchedRegion {
  std::int64_t width = 0;
  std::int64_t height = 1;
  std::int64_t pitch = 0;
  std::vector<std::int64_t> starts{0};
};

/// The most that the driver takes.
inline constexpr std::int64_t max_pitch = INT32_MAX;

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
  static const Gpu& open(int ordinal, Span span);

  /// Memory that is zero for work on every stream.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t bytes) const;
  /// The copies wait for all earlier work, and are complete when they return. On the host, the rows have no gaps.
  void upload(std::byte* to, const std::byte* from, const PitchedRegion& rows) const;
  void download(std::byte* to, const std::byte* from, const PitchedRegion& rows) const;
  void synchronize() const;
  /// Keeps `memory` for as long as the graph that is capturing `stream` can run.
  void retain_for_graph(Vector<std::shared_ptr<std::byte>> memory, void* stream) const;
  [[nodiscard]] Accessibility reach(const void* pointer) const;

  /// Throws unless `status` is success. If a kernel has faulted, the error names those that it may have been.
  template <class... Doing>
  void check(int status, const Doing&... doing) const {
    if (status != 0) fail(status, concat(doing...));
  }
  [[noreturn]] void fail(int status, const std::string& doing) const;
};

/// Compiles `program` without its rare launches, and loads it on `gpu`.
std::shared_ptr<const LoadedModule> load_module(const Gpu& gpu, std::shared_ptr<const Program> program,
                                                CompileOptions options);
/// A module that shares the code of `loaded`, and has the rare launches too. Making it spoils no capture.
std::shared_ptr<const LoadedModule> with_rare_launches(const LoadedModule& loaded);
const LoadFacts& facts_of(const LoadedModule& loaded);
/// Puts its launches on a stream, and gives their workspaces memory meanwhile. It tells whether a graph captured them.
bool launch_module(const LoadedModule& loaded, BoundArguments& bound, void* stream);
bool is_being_captured(const Gpu& gpu, void* stream);
std::vector<Resources> resources_of(const LoadedModule& loaded, const BoundArguments& bound);

/// The error for the workspace `param`, for which `device` has no room.
LaunchError no_workspace(const Program& program, std::size_t param, std::int64_t bytes, const std::string& device);

}  // namespace tirpp::detail::cuda

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/driver/gpu.ipp"
#include "tirpp/detail/driver/module.ipp"
#endif
