// The GPU architecture that a kernel is traced and compiled for.
#pragma once

#include <cstdint>
#include <string>

#include "tirpp/support/error.hpp"

namespace tirpp {

/// An NVIDIA architecture, sm_75 or later. The default is sm_80.
class Target {
 public:
  constexpr Target() = default;

  /// `Target::sm(90)` is Hopper, with its sm_90a instructions. Throws `CompileError` below sm_75.
  static constexpr Target sm(int version, Span span = Span::here()) {
    if (version < 75) throw CompileError(span, detail::concat("sm_", version, " is not supported: use sm_75 or later"));
    Target target;
    target.version_ = version;
    return target;
  }

  /// The compute capability times ten: 90 for sm_90.
  [[nodiscard]] constexpr int version() const { return version_; }

  /// "sm_90".
  [[nodiscard]] std::string name() const { return detail::concat("sm_", version_); }

  /// The most shared memory that one CTA can have, in bytes.
  [[nodiscard]] constexpr std::int64_t max_shared_bytes() const {
    constexpr std::int64_t kib = 1024;
    if (version_ == 75) return 64 * kib;
    if (version_ == 80 || version_ == 87) return 163 * kib;
    if (version_ >= 90 && version_ < 120) return 227 * kib;
    return 99 * kib;
  }

  friend constexpr bool operator==(Target, Target) = default;

 private:
  int version_ = 80;
};

namespace detail {
inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 128;
inline constexpr int max_cta_threads = 1024;
inline constexpr int max_cluster_ctas = 8;
inline constexpr int max_thread_registers = 255;

/// The most registers that each thread can start with, if `ctas` CTAs of `threads` share a multiprocessor.
constexpr int register_budget(int threads, int ctas = 1) {
  const int fair = 65536 / ((threads * ctas + warpgroup_size - 1) / warpgroup_size * warpgroup_size) / 8 * 8;
  return fair < max_thread_registers ? fair : max_thread_registers;
}

}  // namespace detail

}  // namespace tirpp
