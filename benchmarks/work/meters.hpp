// What the benchmarks read: the clock, the heap and the resident memory.
#pragma once

#include <cstddef>
#include <ctime>
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tirpp/tirpp.hpp>

namespace work {

namespace tp = tirpp;
using tp::detail::concat;

template <class Work>
double seconds(Work work, clockid_t clock = CLOCK_PROCESS_CPUTIME_ID) {
  timespec start{};
  timespec stop{};
  clock_gettime(clock, &start);
  work();
  clock_gettime(clock, &stop);
  return static_cast<double>(stop.tv_sec - start.tv_sec) + 1e-9 * static_cast<double>(stop.tv_nsec - start.tv_nsec);
}

/// What this thread has taken with `new`. The bytes are counted only on request, since that takes time.
struct Heap {
  long allocations = 0;
  bool counts_bytes = false;
  std::ptrdiff_t live_bytes = 0;
  std::ptrdiff_t peak_bytes = 0;
};
inline thread_local Heap heap;

/// `field` is "VmRSS:" for now, or "VmHWM:" for the peak.
inline long resident_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  long kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kilobytes) return 1024 * kilobytes;
  }
  throw std::runtime_error(concat("/proc/self/status has no ", field));
}

/// An answer that bench.py can read.
inline std::string numbers(std::initializer_list<double> values) {
  std::ostringstream text;
  for (const double value : values) text << value << ' ';
  return text.str();
}

}  // namespace work
