// The part of NVRTC that tirpp calls. A test holds it against the toolkit's nvrtc.h.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <system_error>
#include <vector>

#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/toolkit/shared_library.hpp"
#include "tirpp/support/error.hpp"

// X(name, result, parameters...). A status is an int, and a program a void*.
#define TIRPP_NVRTC_FUNCTIONS(X)                                                                            \
  X(nvrtcVersion, int, int*, int*)                                                                          \
  X(nvrtcGetErrorString, const char*, int)                                                                  \
  X(nvrtcGetNumSupportedArchs, int, int*)                                                                   \
  X(nvrtcGetSupportedArchs, int, int*)                                                                      \
  X(nvrtcCreateProgram, int, void**, const char*, const char*, int, const char* const*, const char* const*) \
  X(nvrtcDestroyProgram, int, void**)                                                                       \
  X(nvrtcCompileProgram, int, void*, int, const char* const*)                                               \
  X(nvrtcGetProgramLogSize, int, void*, std::size_t*)                                                       \
  X(nvrtcGetProgramLog, int, void*, char*)                                                                  \
  X(nvrtcGetPTXSize, int, void*, std::size_t*)                                                              \
  X(nvrtcGetPTX, int, void*, char*)                                                                         \
  X(nvrtcGetCUBINSize, int, void*, std::size_t*)                                                            \
  X(nvrtcGetCUBIN, int, void*, char*)

namespace tirpp::detail::cuda {

struct Nvrtc {
  /// Opens the library at `path`, or on the library path if that has no slash.
  explicit Nvrtc(const std::string& path) : library({path}) {
    if (!library.problem().empty()) return;
    int count = 0;
    nvrtcVersion(&major, &minor);
    nvrtcGetNumSupportedArchs(&count);
    architectures.resize(count);
    nvrtcGetSupportedArchs(architectures.data());
  }

  SharedLibrary library;
  TIRPP_NVRTC_FUNCTIONS(TIRPP_IMPORT)
  int major = 0;
  int minor = 0;
  std::vector<int> architectures;  ///< In ascending order.

  /// That library, ready to compile, until the process ends. Throws `CompileError` if it cannot be opened.
  static const Nvrtc& at(const std::string& path) {
    static std::mutex mutex;
    static auto& opened = *new Map<std::string, Nvrtc>;
    const std::scoped_lock lock(mutex);
    if (const auto known = opened.find(path); known != opened.end()) return known->second;
    const Nvrtc nvrtc(path);
    if (!nvrtc.library.problem().empty())
      throw CompileError({}, concat("NVRTC cannot be used (", nvrtc.library.problem(), ')'));
    // NVRTC asks the loader for its other half by name, so one that is not on the library path must be open already.
    std::error_code ignored;
    const std::string name = concat("libnvrtc-builtins.so.", nvrtc.major, '.', nvrtc.minor);
    const SharedLibrary builtins({std::filesystem::canonical(nvrtc.file(), ignored).replace_filename(name)});
    return opened.try_emplace(path, nvrtc).first->second;
  }

  [[nodiscard]] std::string name() const { return concat("NVRTC ", major, '.', minor); }

  /// Where the loader found it.
  [[nodiscard]] std::string file() const {
    Dl_info place{};
    return dladdr(reinterpret_cast<void*>(nvrtcVersion), &place) != 0 ? place.dli_fname : "";
  }
};

}  // namespace tirpp::detail::cuda
