// From a source to its binary: out of memory, off the disk, or from NVRTC.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/lower/dump.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/nvrtc/disk_cache.hpp"
#include "tirpp/detail/nvrtc/memo.hpp"
#include "tirpp/detail/nvrtc/nvrtc_release.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/nvrtc/build.hpp"

namespace tirpp {
namespace detail::cuda {

inline std::string architecture_option(const NvrtcRelease& nvrtc, const Program& program, Output output) {
  const int wanted = program.target.version();
  const auto above = ranges::partition_point(nvrtc.architectures, [&](int each) { return each <= wanted; });
  const int nearest = above == nvrtc.architectures.begin() ? 0 : *(above - 1);
  if (nearest == 0 || (nearest != wanted && (output == Output::cubin || !program.target.suffix().empty()))) {
    throw CompileError(program.function.span(), concat(nvrtc.name(), " does not know ", program.target.name(),
                                                       "; it has ", join(nvrtc.architectures)));
  }
  return concat("--gpu-architecture=", nearest == wanted && output != Output::ptx ? "sm_" : "compute_", nearest,
                program.target.suffix());
}

/// The PTX, the cubin and the log, packed.
inline std::string run_nvrtc(const Nvrtc& nvrtc, const std::string& source, const Vector<const char*>& flags,
                             const Program& program) {
  void* handle = nullptr;
  const std::unique_ptr<void*, int (*)(void**)> owner(&handle, nvrtc.nvrtcDestroyProgram);
  const auto fetch = [&](auto size_of, auto get) {
    std::size_t size = 0;
    size_of(handle, &size);
    std::vector<char> bytes(size);
    if (size > 0) get(handle, bytes.data());
    return bytes;
  };
  const auto text = [](const std::vector<char>& bytes) {
    return std::string(bytes.begin(), ranges::find(bytes, '\0'));
  };
  int status = nvrtc.nvrtcCreateProgram(&handle, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status == 0) status = nvrtc.nvrtcCompileProgram(handle, static_cast<int>(flags.size()), flags.data());
  const std::string log = text(fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  if (status != 0) {
    throw CompileError(program.function.span(),
                       concat(nvrtc.name(), " could not compile ", program.function.name(), " (",
                              nvrtc.nvrtcGetErrorString(status), "); TIRPP_DUMP=folder saves its source\n", log));
  }
  const std::vector<char> cubin = fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
  return pack({text(fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)), {cubin.data(), cubin.size()}, log});
}

TIRPP_INLINE Compiled compile_cached(const std::string& source, const Program& program, CompileOptions options,
                                     Output output, int driver_version, std::string_view part) {
  const Dump dump(program.function, program.target);
  dump.write(concat(part, "cu"), source);
  const NvrtcRelease& nvrtc = NvrtcRelease::get(driver_version);
  Vector<const char*> flags = nvrtc.options();
  const std::string architecture = architecture_option(nvrtc, program, output);
  flags.push_back(architecture.c_str());
  if (architecture.find("=sm_") != std::string::npos) flags.push_back("--ptxas-options=-v");
  if (options.fast_math) flags.push_back("--use_fast_math");
  if (options.line_info) flags.push_back("--generate-line-info");

  // The key is all that NVRTC is given. Line information resolves file names in the working folder.
  std::error_code ignored;
  const std::string folder = options.line_info ? std::filesystem::current_path(ignored).native() : "";
  std::string key = pack({"tirpp binary 1", nvrtc.text(), join(flags), folder, source});
  const DiskCache disk;
  static auto& memory = *new Memo<const std::string>;
  const auto packed = memory.get(key, disk.memory_limit(), [&]() -> Memo<const std::string>::Made {
    std::string entry = disk.read(key).value_or("");
    if (unpack(entry).size() != 3) {
      entry = run_nvrtc(nvrtc.open(), source, flags, program);
      // The toolkit may have been replaced since this process looked at it.
      if (NvrtcRelease::of(nvrtc.open()).text() == nvrtc.text()) disk.write(key, entry);
    }
    const auto bytes = static_cast<std::int64_t>(entry.size());
    return {new_shared<const std::string>(std::move(entry)), bytes};
  });
  const Vector<std::string_view> parts = unpack(*packed);
  dump.write(concat(part, "ptx"), parts[0]);
  return {std::move(key), packed, parts[0], parts[1], parts[2]};
}

}  // namespace detail::cuda

TIRPP_INLINE Binary build(const ir::Source& kernel, Target target, CompileOptions options) {
  const detail::Program program = detail::lower(kernel(target), target, detail::Pipeline::optimized);
  return Binary(detail::cuda::compile_cached(detail::cuda::emit(program, options).source, program, options,
                                             detail::cuda::Output::cubin));
}

}  // namespace tirpp
