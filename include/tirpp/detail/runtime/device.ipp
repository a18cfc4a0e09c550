// Choosing a device.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/sim/simulator.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/runtime/device.hpp"

namespace tirpp {

TIRPP_INLINE int Device::cuda_count() { return detail::cuda::Gpu::count(); }

TIRPP_INLINE Device Device::cuda(int ordinal, Span span) {
  const detail::cuda::Gpu& gpu = detail::cuda::Gpu::open(ordinal, span);
  return {&gpu, gpu.target};
}

TIRPP_INLINE Device Device::automatic(Span span) {
  std::string choice;
  for (const char letter : detail::setting("TIRPP_DEVICE")) {
    if (static_cast<unsigned char>(letter) > 0x20)
      choice += detail::is_letter(letter) ? static_cast<char>(letter | ('a' - 'A')) : letter;
  }
  if (choice.empty()) return cuda_count() > 0 ? cuda(0, span) : simulator();
  if (choice == "simulator") return simulator();
  if (choice == "cuda") return cuda(0, span);
  if (constexpr std::string_view prefix = "cuda:"; choice.starts_with(prefix)) {
    int ordinal = 0;
    const char* end = choice.data() + choice.size();
    const auto [stop, error] = std::from_chars(choice.data() + prefix.size(), end, ordinal);
    if (error == std::errc{} && stop == end) return cuda(ordinal, span);
  }
  throw LaunchError(span, detail::concat("TIRPP_DEVICE is \"", choice,
                                         R"(", but it must be "simulator", "cuda" or "cuda:" and a number)"));
}

TIRPP_INLINE std::string Device::name() const {
  return gpu_ != nullptr ? gpu_->name : detail::concat("simulator (", target_.name(), ')');
}

TIRPP_INLINE int Device::sm_count() const { return gpu_ != nullptr ? gpu_->sm_count : detail::simulated_sm_count; }

TIRPP_INLINE void Device::synchronize() const {
  if (gpu_ != nullptr) gpu_->synchronize();
}

}  // namespace tirpp
