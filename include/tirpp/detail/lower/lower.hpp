// Lowering: from any function to launches that a back end can run.
#pragma once

#include <cstdint>
#include <string_view>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/closure.hpp"

namespace tirpp::detail {

enum class Pipeline : std::uint8_t {
  as_written,  ///< No pass that could hide a fault of the author's.
  optimized,
};

/// Is shown each pass's name and result.
using PassObserver = Closure<void(std::string_view pass, const ir::PrimFunc& result)>;

/// Throws `BuildError` if `function` is not well formed, and `CompileError` if it cannot be lowered.
Program lower(const ir::PrimFunc& function, Target target, Pipeline pipeline, const PassObserver& observe = nullptr);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lower/lower.ipp"
#endif
