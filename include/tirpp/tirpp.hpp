// The language, the IR, schedules, the simulator and the runtime.
//
// It has no `#pragma once`, so that it notices a TIRPP_IMPLEMENTATION that comes after a precompiled header.

#include "tirpp/detail/support/config.hpp"

#if defined(TIRPP_IMPLEMENTATION) && !defined(TIRPP_IMPLEMENTATION_CAME_FIRST)
#error "define TIRPP_IMPLEMENTATION before the first tirpp header, in a file that gets none from a precompiled header"
#endif

#include "tirpp/lang.hpp"
#include "tirpp/nvrtc/build.hpp"
#include "tirpp/runtime/executable.hpp"
#include "tirpp/schedule/schedule.hpp"

// The one file with the bodies also holds those of the headers that other files may opt in to.
#ifdef TIRPP_IMPLEMENTATION
#include "tirpp/autotune.hpp"
#include "tirpp/export.hpp"
#include "tirpp/tile.hpp"
#endif
