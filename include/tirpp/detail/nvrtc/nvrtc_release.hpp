// Which NVRTC this process uses. Opening one takes longer than a small compilation, so the cache remembers each file.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "tirpp/detail/nvrtc/disk_cache.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"
#include "tirpp/detail/toolkit/nvrtc_api.hpp"

namespace tirpp::detail::cuda {

/// The files of NVRTC that this process has loaded. Asking `dlopen` would search the disk, which takes longer than a
/// hit in the cache. The call is declared here because <link.h> would give the user's file all the macros of <elf.h>.
inline std::vector<std::string> loaded_nvrtcs() {
  struct Library {  // How a `dl_phdr_info` starts.
    std::uintptr_t address;
    const char* path;
  };
  using Visit = int (*)(Library*, std::size_t, void*);
  const Visit add = [](Library* library, std::size_t /*size*/, void* found) {
    if (std::string_view(library->path).find("/libnvrtc.so") != std::string_view::npos)
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->path);
    return 0;
  };
  std::vector<std::string> paths;
  if (void* each = dlsym(RTLD_DEFAULT, "dl_iterate_phdr")) reinterpret_cast<int (*)(Visit, void*)>(each)(add, &paths);
  return paths;
}

/// Where NVRTC may be, the best first. Most of these do not exist. Those with no slash are for the loader to find.
inline std::vector<std::string> nvrtc_candidates() {
  std::vector<std::string> paths;
  const auto add_toolkit = [&](std::string_view root) {
    for (const char* folder : {"/lib64", "/lib", ""}) {
      for (const char* ending : {"", ".13", ".12"}) paths.push_back(concat(root, folder, "/libnvrtc.so", ending));
    }
  };
  if (const std::string_view chosen = setting("TIRPP_NVRTC"); !chosen.empty()) {
    std::error_code ignored;
    std::filesystem::is_directory(chosen, ignored) ? add_toolkit(chosen) : void(paths.emplace_back(chosen));
    return paths;
  }
  // One that the process has loaded costs nothing to open, and was chosen for its driver.
  paths = loaded_nvrtcs();
  if (const std::string_view home = setting("CUDA_HOME"); !home.empty()) add_toolkit(home);
  add_toolkit("/usr/local/cuda");
  paths.insert(paths.end(), {"libnvrtc.so.13", "libnvrtc.so.12"});
  return paths;
}

struct NvrtcRelease {
  int major = 0;
  int minor = 0;
  std::uintmax_t bytes = 0;          ///< Of its library. NVRTC does not number its patches, but this tells them apart.
  std::vector<int> architectures{};  ///< In ascending order.
  std::string path{};

  /// The first candidate whose code a driver of `driver_version` can load, or the first at all if that is zero. It
  /// opens only the files that the cache does not know. Throws `CompileError` if none suits.
  static const NvrtcRelease& get(int driver_version = 0) {
    static std::mutex mutex;
    static auto& known = *new Map<int, NvrtcRelease>;
    const std::scoped_lock lock(mutex);
    const auto found = known.find(driver_version);
    return (found != known.end() ? found : known.try_emplace(driver_version, find(driver_version)).first)->second;
  }

  static NvrtcRelease of(const Nvrtc& nvrtc) {
    std::error_code ignored;
    return {nvrtc.major, nvrtc.minor, std::filesystem::file_size(nvrtc.file(), ignored), nvrtc.architectures,
            nvrtc.file()};
  }

  /// Throws `CompileError` if that fails.
  [[nodiscard]] const Nvrtc& open() const { return Nvrtc::at(path); }

  [[nodiscard]] std::string name() const { return concat("NVRTC ", major, '.', minor); }

  /// Those of every compilation.
  [[nodiscard]] Vector<const char*> options() const {
    const std::pair version(major, minor);
    Vector<const char*> all{"--std=c++20", "--device-as-default-execution-space", "--disable-warnings"};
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
  /// Why it does not suit, or null. Before 12.3 there is no `__builtin_bit_cast`. A driver loads the cubins of any
  /// release of its own major version, and of earlier ones.
  [[nodiscard]] const char* flaw(int driver_version) const {
    if (std::pair(major, minor) < std::pair(12, 3)) return "too old";
    return driver_version > 0 && major > driver_version / 1000 ? "too new for the driver" : nullptr;
  }

  /// Text that changes when the file does. Empty if there is no file.
  static std::string stamp(const std::string& file) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(file, error);
    if (error || file.find('/') == std::string::npos) return "";
    return concat(size, ' ', std::filesystem::last_write_time(file, error).time_since_epoch().count());
  }

  /// What `file`, whose stamp is `before`, holds. If it cannot be opened, `problems` gets the reason.
  static std::optional<NvrtcRelease> identify(const std::string& file, const std::string& before, int driver_version,
                                              std::vector<std::string>& problems) {
    const DiskCache disk;
    const std::string key = pack({"tirpp NVRTC 1", file, before});
    NvrtcRelease release;
    if (auto remembered = disk.read(key)) {
      char* rest = remembered->data();
      const auto next = [&] { return std::strtoull(rest, &rest, 10); };
      release = {static_cast<int>(next()), static_cast<int>(next()), next(), {}, file};
      while (const auto architecture = static_cast<int>(next())) release.architectures.push_back(architecture);
      return release;
    }
    Nvrtc nvrtc(file);
    if (!nvrtc.library.problem().empty()) {
      problems.push_back(nvrtc.library.problem().starts_with(file) ? nvrtc.library.problem()
                                                                   : concat(file, ": ", nvrtc.library.problem()));
      nvrtc.library.close();
      return {};
    }
    release = of(nvrtc);
    if (release.flaw(driver_version) != nullptr) nvrtc.library.close();
    if (!before.empty() && before == stamp(release.path)) disk.write(key, release.text());
    return release;
  }

  static NvrtcRelease find(int driver_version) {
    const std::vector<std::string> candidates = nvrtc_candidates();
    std::vector<std::string> problems;
    std::vector<std::string> refused;  // Their stamps: one file has several names.
    for (const std::string& file : candidates) {
      const std::string before = stamp(file);
      const bool missing = before.empty() && file.find('/') != std::string::npos;
      if ((missing && candidates.size() > 1) || ranges::count(refused, before) > 0) continue;
      const std::optional<NvrtcRelease> release = identify(file, before, driver_version, problems);
      if (!release) continue;
      const char* flaw = release->flaw(driver_version);
      if (flaw == nullptr) return *release;
      const std::string own = stamp(release->path);
      if (ranges::count(refused, own) == 0)
        problems.push_back(concat(release->path, " is ", release->name(), ", which is ", flaw));
      refused.push_back(own);
    }
    if (problems.empty()) problems.push_back(concat("there is no libnvrtc.so in ", setting("TIRPP_NVRTC")));
    std::string reasons;
    for (const std::string& problem : problems) reasons += concat(reasons.empty() ? "" : "; ", problem);
    const bool only_12 = driver_version / 1000 == 12;
    throw CompileError(
        {}, concat("no NVRTC can be used",
                   driver_version > 0 ? " with the driver, which is for CUDA " + cuda_version_name(driver_version) : "",
                   " (", reasons, "); install the CUDA Toolkit ", only_12 ? "12.3 to 12.9" : "12.3 or later",
                   " or the wheel nvidia-cuda-nvrtc-cu12, and set CUDA_HOME or TIRPP_NVRTC to its folder if it is not "
                   "on the library path",
                   only_12 ? "; or update the driver" : ""));
  }
};

}  // namespace tirpp::detail::cuda
