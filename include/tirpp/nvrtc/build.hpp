// Compiling CUDA C++ with NVRTC.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/support/config.hpp"

namespace tirpp {
namespace detail::cuda {

/// A binary as the cache holds it.
struct Compiled {
  std::string key;  ///< All that decides it.
  std::shared_ptr<const std::string> bytes;
  std::string_view ptx;
  std::string_view cubin;
  std::string_view log;
};

}  // namespace detail::cuda

/// What NVRTC made of a kernel.
class Binary {
 public:
  /// Internal: `tp::build` makes one.
  explicit Binary(const detail::cuda::Compiled& made)
      : ptx_(made.ptx), cubin_(made.cubin.begin(), made.cubin.end()), log_(made.log) {}

  /// The PTX, as text.
  [[nodiscard]] const std::string& ptx() const { return ptx_; }
  /// The machine code for its target.
  [[nodiscard]] const std::vector<char>& cubin() const { return cubin_; }
  /// The assembler's report: each kernel's registers, stack and spills.
  [[nodiscard]] const std::string& log() const { return log_; }

 private:
  std::string ptx_;
  std::vector<char> cubin_;
  std::string log_;
};

/// Compiles a kernel for `target`. It needs the toolkit, but no GPU.
/// Throws `CompileError` if the toolkit is missing, does not know the target, or refuses the kernel.
Binary build(const ir::Source& kernel, Target target = {}, CompileOptions options = {});

namespace detail::cuda {

enum class Output : std::uint8_t {
  cubin,
  ptx,  ///< Alone, for the newest architecture that both the target and NVRTC have.
  any,  ///< A cubin, unless the target is newer than NVRTC.
};

/// Compiles the source of `program`, which errors and dumps name, unless the cache has the result.
/// `driver_version` is that of the driver that is to load it, if one is. `part` starts the endings of the dumps.
Compiled compile_cached(const std::string& source, const Program& program, CompileOptions options, Output output,
                        int driver_version = 0, std::string_view part = {});

}  // namespace detail::cuda
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/nvrtc/build.ipp"
#endif
