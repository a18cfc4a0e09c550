// What one trace may spend, so that a runaway loop or recursion in a kernel's body ends in an error.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tirpp/support/error.hpp"

namespace tirpp::detail {

class Budget {
 public:
  /// Of values, statements, buffers and assignments together.
  static constexpr std::size_t max_size = 2'000'000;
  /// Of calls into the language, which bounds a loop that only copies handles.
  static constexpr int max_steps = 100'000'000;

  /// A run that takes loops twice gets twice as much.
  explicit Budget(int times) : times_(times) {}

  /// Counts one step of a trace that has `size` records. Once it has thrown `BuildError`, it always does.
  void spend(std::size_t size, Span span) {
    if (span.known()) latest_ = span;
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    // A fiber's stack lies outside the thread's, and is not watched.
    overflowed_ = overflowed_ || frame - reserve_.start < reserve_.size;
    if (overflowed_ || size > max_size * times_ || steps_ == max_steps * times_) refuse(size);
    ++steps_;
  }

 private:
  /// The end of the thread's stack, which is left for throwing.
  struct Reserve {
    std::uintptr_t start = 0;
    std::size_t size = 0;
  };

  static Reserve find_reserve() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
    void* bottom = nullptr;
    std::size_t size = 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    const std::size_t usable = std::min<std::size_t>(size, 256 << 20);  // A stack can be unlimited.
    return {reinterpret_cast<std::uintptr_t>(bottom) + size - usable, usable / 8};
  }

  static Reserve this_threads_reserve() {
    static thread_local const Reserve reserve = find_reserve();
    return reserve;
  }

  [[noreturn, gnu::noinline]] void refuse(std::size_t size) const {
    if (overflowed_) {
      throw BuildError(latest_,
                       "tracing has nearly used up this thread's stack. A C++ recursion runs while tracing, so it "
                       "must end on a host value: tp::if_ traces its arm whatever the condition");
    }
    throw BuildError(latest_,
                     concat(size > max_size ? concat("this kernel has more than ", max_size, " values and statements")
                                            : concat("tracing has taken more than ", max_steps, " steps"),
                            ". A C++ loop or recursion runs while tracing, and every round is traced: for a loop "
                            "in the kernel, use tp::serial"));
  }

  Reserve reserve_ = this_threads_reserve();
  int times_;
  int steps_ = 0;
  bool overflowed_ = false;
  Span latest_;
};

}  // namespace tirpp::detail
