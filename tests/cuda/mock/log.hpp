// A driver that runs nothing, and counts what it is asked. Its settings:
//   MOCK_SM        its GPU's architecture
//   MOCK_VERSION   its own version. It takes no cubin of a later major version, and no PTX of a later version.
//   MOCK_SHIFT     how far the device's address of any memory is from the host's
//   MOCK_UNMAPPED  it knows no pointer, like those that are allocated during a capture; MOCK_OWNER knows their device
//   MOCK_CAPTURE   every stream but the default one is being captured
//   MOCK_POOLS     0 for a device with no pools, and 1 if it makes no new ones
#pragma once

#include <cstdint>

struct MockLog {
  static constexpr std::uint64_t memory_bytes = 1 << 30;

  long launches;
  long cubins;
  long ptx;
  long pools;
  long copies;
  std::uint64_t copied_bytes;
  std::uint64_t plain_bytes;        ///< That cuMemAlloc has given, and that are not freed.
  std::uint64_t pooled_bytes;       ///< The same for any pool.
  std::uint64_t kept_bytes;         ///< The most that a new pool has had in use since it was trimmed.
  std::uint64_t release_threshold;  ///< Of that pool.
  std::uint64_t map_word;           ///< The second of the latest tensor map, as it was at the launch. It began as ones.
  long others;                      ///< All other calls, but for those that only ask for a context or a capture.
};

extern "C" MockLog mock_log;
