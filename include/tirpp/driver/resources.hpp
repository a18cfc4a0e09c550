// What a compiled kernel takes of a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tirpp {

/// What one launch of a kernel takes of a multiprocessor.
struct Resources {
  std::string name;     ///< The launch's name, as profilers show it.
  int registers = 0;    ///< The registers of each thread.
  int local_bytes = 0;  ///< Each thread's local memory: its spills, and arrays not in registers.
  /// The bytes that the code stores to spill registers, as NVRTC reports them. Unknown on a GPU newer than NVRTC.
  std::optional<int> spill_bytes{};
  /// The threads of a CTA. For an empty grid it is zero, as are the fields below.
  int threads = 0;
  std::int64_t shared_bytes = 0;  ///< The shared memory of each CTA.
  int ctas_per_sm = 0;            ///< How many CTAs fit on one SM at once.
  double occupancy = 0;           ///< Their warps, as a share of the most that an SM can hold.
};

}  // namespace tirpp
