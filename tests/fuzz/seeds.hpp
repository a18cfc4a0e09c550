// Which programs a fuzzer draws. TIRPP_FUZZ="FIRST COUNT" picks the seeds.
#pragma once

#include <cstdlib>
#include <numeric>
#include <sstream>
#include <vector>

#include "devices.hpp"

namespace fuzz {

/// From 0, as many as is usual on the tests' device, and 25 times as many in a long run.
inline std::vector<unsigned> seeds(unsigned on_simulator, unsigned on_cuda) {
  unsigned first = 0;
  unsigned count = (test::device().is_simulator() ? on_simulator : on_cuda) * (test::is_long_run() ? 25 : 1);
  if (const char* given = std::getenv("TIRPP_FUZZ")) {
    const bool understood = !(std::istringstream(given) >> first >> count).fail() && count > 0;
    REQUIRE_MESSAGE(understood, "TIRPP_FUZZ must be the first seed and how many");
  }
  std::vector<unsigned> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

}  // namespace fuzz
