// The language, the IR, schedules, the simulator and the runtime.
#pragma once

#include "tirpp/cuda/build.hpp"
#include "tirpp/lang.hpp"
#include "tirpp/runtime/executable.hpp"
#include "tirpp/schedule/schedule.hpp"
