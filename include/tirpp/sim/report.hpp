// What a simulated kernel cost, in total and for each line of its source.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/support/remark.hpp"
#include "tirpp/support/span.hpp"

namespace tirpp {
namespace detail {

/// Global memory moves in sectors of this many bytes.
inline constexpr int sector_bytes = 32;

struct LineCounts {
  Span span{};
  std::int64_t bank_conflicts = 0;
  std::int64_t global_sectors = 0;
  std::int64_t global_bytes = 0;
  std::int64_t divergent_branches = 0;
  std::int64_t float_operations = 0;
  std::int64_t integer_operations = 0;
};

}  // namespace detail

/// What `simulate` counted, over all the launches of a kernel.
class Report {
 public:
  /// A report in which every count is zero.
  Report() = default;
  /// Internal: `tp::simulate` makes one.
  explicit Report(detail::Vector<detail::LineCounts> counts, detail::Remarks remarks = {});

  /// How many times a warp's access to shared memory is replayed, because its lanes want several words of one bank.
  [[nodiscard]] std::int64_t bank_conflicts() const { return total_.bank_conflicts; }
  /// The 32-byte sectors of global memory that each access of a warp touches, added up. No cache is modelled.
  [[nodiscard]] std::int64_t global_sectors() const { return total_.global_sectors; }
  /// The bytes of global memory that the threads ask for.
  [[nodiscard]] std::int64_t global_bytes() const { return total_.global_bytes; }
  /// How many times the lanes of a warp take different ways at a branch or a loop.
  [[nodiscard]] std::int64_t divergent_branches() const { return total_.divergent_branches; }
  /// The operators and math functions on floats, for each thread and each lane of a vector. An `fma` counts as two.
  [[nodiscard]] std::int64_t float_operations() const { return total_.float_operations; }
  /// The operators on integers, for each thread and each lane of a vector. Casts and addresses do not count.
  [[nodiscard]] std::int64_t integer_operations() const { return total_.integer_operations; }

  /// With `optimized`: the `vectorized` loops that stayed scalar, and why.
  [[nodiscard]] const std::vector<Remark>& scalar_loops() const { return remarks_.scalar_loops; }
  /// With `optimized`: the loop nests that run on one thread, and why.
  [[nodiscard]] const std::vector<Remark>& one_thread_nests() const { return remarks_.one_thread_nests; }

  /// A report for each line that has any count, by file and line.
  [[nodiscard]] const std::vector<Report>& lines() const { return lines_; }
  /// Which line one of those is about.
  [[nodiscard]] Span span() const { return total_.span; }

  /// The lines and their total as a table, which points at the line that wastes the most, and then the remarks.
  [[nodiscard]] std::string table() const;

  /// Prints `table()`.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Report& report) {
    return out << report.table();
  }

 private:
  detail::LineCounts total_;
  std::vector<Report> lines_;
  detail::Remarks remarks_;
};

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/sim/report.ipp"
#endif
