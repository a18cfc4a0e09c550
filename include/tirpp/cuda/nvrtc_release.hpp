// Which NVRTC this process uses. Opening it takes longer than a small compilation, so the cache remembers the answer.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tirpp/cuda/disk_cache.hpp"
#include "tirpp/cuda/nvrtc_api.hpp"

namespace tirpp::detail::cuda {

struct NvrtcRelease {
  int major = 0;
  int minor = 0;
  std::uintmax_t bytes = 0;          ///< Of its library. NVRTC does not number its patches, but this tells them apart.
  std::vector<int> architectures{};  ///< In ascending order.

  /// Opens NVRTC only if the cache does not know its file. Throws `CompileError` if that fails.
  static const NvrtcRelease& get() {
    static const NvrtcRelease* const known = new NvrtcRelease(find());
    return *known;
  }

  static NvrtcRelease of(const Nvrtc& nvrtc) {
    std::error_code ignored;
    return {nvrtc.major, nvrtc.minor, std::filesystem::file_size(file_of(nvrtc), ignored), nvrtc.architectures};
  }

  [[nodiscard]] std::string name() const { return concat("NVRTC ", major, '.', minor); }

  /// Those of every compilation. Throws `CompileError` for a release that lacks `__builtin_bit_cast`.
  [[nodiscard]] std::vector<const char*> options() const {
    const std::pair version(major, minor);
    if (version < std::pair(12, 3))
      throw CompileError(
          {}, concat(name(), " is too old: install the CUDA Toolkit 12.3 or later, and set CUDA_HOME or TIRPP_NVRTC"));
    std::vector<const char*> all{"--std=c++20", "--device-as-default-execution-space", "--disable-warnings"};
    if (version >= std::pair(12, 4)) all.push_back("--minimal");
    // NVRTC's own cache would hold a second copy, which tirpp's settings do not govern.
    if (version >= std::pair(12, 9)) all.push_back("--no-cache");
    return all;
  }

  [[nodiscard]] std::string text() const {
    std::string numbers = concat(major, ' ', minor, ' ', bytes);
    for (const int architecture : architectures) numbers += concat(' ', architecture);
    return numbers;
  }

 private:
  static std::string file_of(const Nvrtc& nvrtc) {
    Dl_info place{};
    return dladdr(reinterpret_cast<void*>(nvrtc.nvrtcVersion), &place) != 0 ? place.dli_fname : "";
  }

  /// Text that changes when the file does. Empty if there is no file.
  static std::string stamp(const std::string& path) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (error || path.find('/') == std::string::npos) return "";
    return concat(size, ' ', std::filesystem::last_write_time(path, error).time_since_epoch().count());
  }

  static NvrtcRelease find() {
    const DiskCache disk;
    const std::string path = Nvrtc::preferred_path();
    const std::string before = stamp(path);
    const std::string key = pack({"tirpp NVRTC 1", path, before});
    NvrtcRelease release;
    if (auto remembered = disk.read(key)) {
      char* rest = remembered->data();
      const auto next = [&] { return std::strtoull(rest, &rest, 10); };
      release = {static_cast<int>(next()), static_cast<int>(next()), next()};
      while (const auto architecture = static_cast<int>(next())) release.architectures.push_back(architecture);
      return release;
    }
    release = of(Nvrtc::get());
    // The loader may have found another file instead.
    if (!before.empty() && before == stamp(file_of(Nvrtc::get()))) disk.write(key, release.text());
    return release;
  }
};

}  // namespace tirpp::detail::cuda
