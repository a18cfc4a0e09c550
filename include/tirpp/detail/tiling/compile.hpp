// The tile compiler, as the tracer sees it.
#pragma once

#include "tirpp/detail/support/config.hpp"

namespace tirpp::detail::tiling {

/// Makes lowering call it.
void install();

}  // namespace tirpp::detail::tiling

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tiling/compile.ipp"
#endif
