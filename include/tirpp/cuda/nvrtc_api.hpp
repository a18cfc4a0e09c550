// The part of NVRTC that tirpp calls. A test holds it against the toolkit's nvrtc.h.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tirpp/cuda/shared_library.hpp"
#include "tirpp/support/error.hpp"
#include "tirpp/support/setting.hpp"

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
  SharedLibrary library{candidates()};
  TIRPP_NVRTC_FUNCTIONS(TIRPP_IMPORT)
  int major = 0;
  int minor = 0;
  std::vector<int> architectures;  ///< In ascending order.

  /// Opens the library on first use. Throws `CompileError` if that fails.
  static const Nvrtc& get() {
    static const Nvrtc* const opened = new Nvrtc;
    if (opened->library.problem().empty()) return *opened;
    throw CompileError({},
                       concat("NVRTC cannot be used (", opened->library.problem(),
                              "); install the CUDA Toolkit 12.3 or later, and set CUDA_HOME or TIRPP_NVRTC if it is "
                              "not on the library path"));
  }

  [[nodiscard]] std::string name() const { return concat("NVRTC ", major, '.', minor); }

  /// The file that is tried first.
  static std::string preferred_path() {
    const std::string_view chosen = setting("TIRPP_NVRTC");
    const std::string_view home = setting("CUDA_HOME");
    return !chosen.empty() ? std::string(chosen)
                           : concat(home.empty() ? "/usr/local/cuda" : home, "/lib64/libnvrtc.so");
  }

 private:
  Nvrtc() {
    if (!library.problem().empty()) return;
    int count = 0;
    nvrtcVersion(&major, &minor);
    nvrtcGetNumSupportedArchs(&count);
    architectures.resize(count);
    nvrtcGetSupportedArchs(architectures.data());
  }

  static std::vector<std::string> candidates() {
    const std::string path = preferred_path();
    // Opened by its path, NVRTC finds its other half only if that is open already.
    const SharedLibrary builtins({path.substr(0, path.rfind('/') + 1) + "libnvrtc-builtins.so"});
    if (!setting("TIRPP_NVRTC").empty()) return {path};
    return {path, "libnvrtc.so.13", "libnvrtc.so.12"};
  }
};

}  // namespace tirpp::detail::cuda
