// What a compiled kernel takes of a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tirpp {

/// What one launch of a kernel takes of a multiprocessor.
struct Resources {
  std::string name;     ///< As profilers show it.
  int registers = 0;    ///< For each thread.
  int local_bytes = 0;  ///< For each thread: its spills, and its arrays that are not in registers.
  /// The bytes that the code stores to spill registers, as NVRTC reports them. Unknown on a GPU newer than NVRTC.
  std::optional<int> spill_bytes{};
  int threads = 0;                ///< In a CTA. It is zero for an empty grid, as are those below.
  std::int64_t shared_bytes = 0;  ///< For each CTA.
  int ctas_per_sm = 0;            ///< How many CTAs fit a multiprocessor at once.
  double occupancy = 0;           ///< Their warps, as a share of the most that it can hold.
};

}  // namespace tirpp
