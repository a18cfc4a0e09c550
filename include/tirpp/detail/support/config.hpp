// The one switch between header-only and prebuilt use.
#pragma once

// nvcc reads a file once more for the device, where none of the bodies is needed.
#if defined(__CUDA_ARCH__) && !defined(TIRPP_PREBUILT)
#define TIRPP_PREBUILT
#endif

// Marks a definition in an `.ipp` file. A header includes its `.ipp` unless TIRPP_PREBUILT is defined,
// in which case the `tirpp::prebuilt` library holds the only copy.
#ifdef TIRPP_PREBUILT
#define TIRPP_INLINE
#else
#define TIRPP_INLINE inline
#endif
