// Everything the library throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tirpp/detail/support/text.hpp"
#include "tirpp/support/span.hpp"

namespace tirpp {

/// The base of every error. `what()` starts with the author's file and line when they are known.
class Error : public std::runtime_error {
 public:
  /// `advice` is for the kernel's author, and follows the message.
  Error(Span span, const std::string& message, std::string_view advice = {})
      : std::runtime_error(detail::concat(span.known() ? detail::concat(span, ": ") : "", message,
                                          advice.empty() ? "" : "; ", advice)),
        span_(span),
        cause_start_(span.known() ? detail::concat(span, ": ").size() : 0),
        cause_size_(message.size()) {}

  /// The author's line at fault.
  [[nodiscard]] Span span() const { return span_; }
  /// `what()` without the line and the advice, for a library that reports its kernel's errors as its caller's.
  [[nodiscard]] std::string cause() const { return {what() + cause_start_, cause_size_}; }

 private:
  Span span_;
  std::size_t cause_start_;
  std::size_t cause_size_;
};

/// A mistake made while tracing a kernel, or IR that is not well formed.
class BuildError : public Error {
 public:
  using Error::Error;
};

/// A kernel that cannot be lowered or compiled, or a missing toolkit.
class CompileError : public Error {
  using Error::Error;
};

/// A wrong argument, a launch past the device's limits, or a failure of the driver.
class LaunchError : public Error {
  using Error::Error;
};

/// What the simulator found.
enum class Fault : std::uint8_t {
  out_of_bounds,          ///< An index outside its dimension, or a view outside its memory.
  misaligned,             ///< A vector access at an address that does not suit its size.
  data_race,              ///< Two accesses conflict, and nothing orders them.
  uninitialized_read,     ///< A read of what nothing has written.
  barrier_divergence,     ///< A barrier, a shuffle, a ballot or a redux that not all of its threads reach.
  deadlock,               ///< Threads wait in loops for what no thread will do.
  step_limit,             ///< A loop has not ended within the limit.
  signed_overflow,        ///< Of 32 or 64 bits.
  division_by_zero,       ///< Of integers.
  shift_out_of_range,     ///< By a negative count, or by the width or more.
  assertion,              ///< A failed `assert_`, or a loop's step that is not positive.
  read_before_wait,       ///< Memory is read while a copy to it may be in flight.
  stage_in_use,           ///< Memory is refilled while something may still be using it.
  wrong_byte_count,       ///< An mbarrier is told to expect other bytes than its copies bring.
  wrong_phase,            ///< A wait or an arrival at an mbarrier falls in another phase than its own.
  accumulator_in_flight,  ///< Registers are touched while a wgmma has them.
  missing_wgmma_fence,    ///< A wgmma has registers that were touched after the last fence.
  missing_proxy_fence,    ///< TMA or a wgmma uses memory with no fence after a thread's access.
  exit_in_flight,         ///< A CTA may end while its shared memory is still the goal or the source of something.
  invalid_instruction,    ///< An operand that is known only at run time breaks a rule of its instruction.
};

/// A fault of the kernel, found while simulating it.
class SimulationError : public Error {
 public:
  /// Takes the kind of fault, the line at fault, and the message.
  SimulationError(Fault kind, Span span, const std::string& message) : Error(span, message), kind_(kind) {}

  /// Which fault it is.
  [[nodiscard]] Fault kind() const { return kind_; }

 private:
  Fault kind_;
};

}  // namespace tirpp
