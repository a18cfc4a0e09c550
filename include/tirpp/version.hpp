// The release of these headers. CMake reads it from here.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): they are for `#if`.
/// The first number of the release.
#define TIRPP_VERSION_MAJOR 0
/// The second.
#define TIRPP_VERSION_MINOR 2
/// The third.
#define TIRPP_VERSION_PATCH 0
/// All three as one number that grows with each release: 10203 for 1.2.3.
#define TIRPP_VERSION (TIRPP_VERSION_MAJOR * 10000 + TIRPP_VERSION_MINOR * 100 + TIRPP_VERSION_PATCH)
// NOLINTEND(modernize-macro-to-enum)
