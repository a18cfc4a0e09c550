// Compiling a kernel ahead of time, for a program that has neither tirpp nor NVRTC.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/support/config.hpp"

namespace tirpp {

/// The options of `export_kernel`.
struct ExportOptions {
  /// Where the files go.
  std::string folder = ".";
  /// Each gets a cubin, and PTX that also serves newer GPUs. That of sm_90 or of an `a` variant serves only its
  /// own, and that of an `f` variant its family.
  std::vector<Target> targets{Target{}};
  /// For every target.
  CompileOptions compile{};
};

/// Writes NAME_launch.h and NAME_launch.c, whose function `NAME_launch` checks its arguments and launches the kernel.
/// It needs the toolkit, but no GPU. Throws `BuildError` or `CompileError`, and then has written nothing, or `Error` if
/// a file cannot be written.
void export_kernel(const ir::Source& kernel, std::string_view name, const ExportOptions& options = {},
                   Span span = Span::here());

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/export/export.ipp"
#endif
