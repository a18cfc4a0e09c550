// The simulator, as the runtime sees it.
#pragma once

#include <cstdint>
#include <memory>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/sim/report.hpp"

namespace tirpp::detail {

/// How many multiprocessors the simulator says it has. Few, so that grids that scale with it stay small.
inline constexpr int simulated_sm_count = 4;

/// What memory holds before anything is written.
inline constexpr std::byte unwritten_byte{0xFF};

/// Runs a program's launches, and throws `SimulationError` at a fault. A `step_limit` of zero is the default one.
/// Unless `counts` is null, it gets what each step cost.
using Simulated = Closure<void(const BoundArguments&, std::int64_t step_limit, Vector<LineCounts>* counts)>;

/// Translates `program` once.
Simulated load_simulated(std::shared_ptr<const Program> program);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/sim/simulator.ipp"
#endif
