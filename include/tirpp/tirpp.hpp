// The language, the IR, schedules, the simulator and the runtime.
#pragma once

#include "tirpp/lang.hpp"
#include "tirpp/nvrtc/build.hpp"
#include "tirpp/runtime/executable.hpp"
#include "tirpp/schedule/schedule.hpp"
