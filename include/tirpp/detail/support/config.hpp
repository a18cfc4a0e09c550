// Which files hold the library's bodies: all of them, the one that defines TIRPP_IMPLEMENTATION, or those of the
// `tirpp::prebuilt` library. A header includes its `.ipp` unless TIRPP_PREBUILT is defined, and TIRPP_INLINE marks each
// definition there.
#pragma once

#include "tirpp/version.hpp"

#ifdef TIRPP_IMPLEMENTATION
#define TIRPP_IMPLEMENTATION_CAME_FIRST
#endif

#if defined(__CUDA_ARCH__)
// nvcc reads a file once more for the device, where none of the bodies is needed.
#ifndef TIRPP_PREBUILT
#define TIRPP_PREBUILT
#endif
#define TIRPP_INLINE

#elif defined(TIRPP_IMPLEMENTATION)
#undef TIRPP_PREBUILT
#define TIRPP_INLINE
namespace tirpp::detail {
/// Its name heads the linker's complaints if two files hold the bodies.
extern const bool only_one_file_may_define_TIRPP_IMPLEMENTATION = true;  // NOLINT(misc-use-internal-linkage)
}  // namespace tirpp::detail

#elif defined(TIRPP_PREBUILT)
#define TIRPP_INLINE

#else
#define TIRPP_INLINE inline
#endif
