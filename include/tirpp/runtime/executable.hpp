// Running a kernel: `compile` for a device, or `simulate` on host data.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/codegen/emit.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/driver/resources.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/sim/report.hpp"

namespace tirpp {

/// The options of `simulate`.
struct SimulationOptions {
  /// How many steps one CTA may take, where a step is one operation of one warp. Zero means TIRPP_STEP_LIMIT, or else
  /// 250 million.
  std::int64_t step_limit = 0;
  /// Runs what all the passes make of the kernel, so that the report counts the accesses that a GPU would make.
  bool optimized = false;
  /// The target that a kernel is traced for, and whose features and limits it must keep to. With none, a kernel is
  /// traced for the default target, and may use all that sm_90 has, which is every instruction of the language.
  std::optional<Target> target{};
};

namespace detail {

struct Loaded;

std::shared_ptr<const Loaded> load(const ir::PrimFunc& function, const Device& device, CompileOptions options);
void launch(const Loaded& compiled, Items<LaunchArgument> arguments, Stream stream);
std::vector<Resources> resources(const Loaded& compiled, Items<LaunchArgument> arguments);
Report simulate(const ir::PrimFunc& function, ArrayView<LaunchArgument> arguments, SimulationOptions options = {});

template <class X>
concept must_be_a_contiguous_range_a_tp_view_or_a_number =
    HostRange<X> || must_be_a_tp_tensor_or_a_number<std::remove_cvref_t<X>>;

/// A parameter that takes a function, or a kernel that is yet to be traced.
class Traceable {
 public:
  template <std::convertible_to<ir::PrimFunc> F>
  Traceable(const F& given) : given_(&given), trace_(&trace<F>) {}

  ir::PrimFunc operator()(const SimulationOptions& options) const {
    return trace_(given_, options.target.value_or(Target{}));
  }

 private:
  template <class F>
  static ir::PrimFunc trace(const void* given, Target target) {
    if constexpr (requires(const F& kernel) { kernel.ir(target); }) {
      return static_cast<const F*>(given)->ir(target);
    } else {
      return *static_cast<const F*>(given);
    }
  }

  const void* given_;
  ir::PrimFunc (*trace_)(const void*, Target);
};

template <class X>
auto as_simulated(X&& argument) {
  if constexpr (HostRange<X>) {
    return view(argument, {std::ranges::size(argument)});
  } else {
    return argument;
  }
}

}  // namespace detail

/// A kernel that is ready to run on one device. Copies share it, and any host thread may call it.
class Executable {
 public:
  /// Internal: `tp::compile` makes one.
  explicit Executable(std::shared_ptr<const detail::Loaded> loaded, Stream stream = {})
      : loaded_(std::move(loaded)), stream_(stream) {}
  // There is no move, which would leave nothing to run behind.
  /// Shares the compiled kernel, and keeps the stream.
  Executable(const Executable&) = default;
  /// Shares the other's compiled kernel, and takes its stream.
  Executable& operator=(const Executable&) = default;
  ~Executable() = default;

  /// Checks the arguments and launches; on a GPU it does not wait. If a check fails, it throws `LaunchError`, and
  /// nothing has run. The simulator throws `SimulationError` at a fault. The first call that needs a rare launch
  /// compiles it, and throws `CompileError` if that fails; then too nothing has run.
  template <detail::must_be_a_tp_tensor_or_a_number... Arguments>
  void operator()(const Arguments&... arguments) const {
    detail::launch(*loaded_, std::array<detail::LaunchArgument, sizeof...(Arguments)>{arguments...}, stream_);
  }

  /// The same, for arguments whose number and types are known only at run time.
  void operator()(const std::vector<AnyArgument>& arguments) const;

  /// The same kernel, on the caller's stream: `run.on(stream)(x, y)`.
  [[nodiscard]] Executable on(Stream stream) const { return Executable(loaded_, stream); }

  /// What each of its launches would take of the GPU with these arguments. Nothing runs. Throws `LaunchError` where a
  /// call would, and on the simulator. A launch whose condition is false is left out.
  template <detail::must_be_a_tp_tensor_or_a_number... Arguments>
  [[nodiscard]] std::vector<Resources> resources(const Arguments&... arguments) const {
    return detail::resources(*loaded_, std::array<detail::LaunchArgument, sizeof...(Arguments)>{arguments...});
  }

 private:
  std::shared_ptr<const detail::Loaded> loaded_;
  Stream stream_;
};

/// Traces a kernel for the device's target, and compiles it. Throws `BuildError` or `CompileError`.
[[nodiscard]] inline Executable compile(const ir::Source& kernel, const Device& device, CompileOptions options = {}) {
  return Executable(detail::load(kernel(device.target()), device, options));
}

/// Runs a kernel as it was written, before any simplification, on numbers, host ranges and `tp::view`s of them.
/// Throws `LaunchError` for a wrong argument, and `SimulationError` at a fault.
template <detail::must_be_a_contiguous_range_a_tp_view_or_a_number... Arguments>
Report simulate(SimulationOptions options, detail::Traceable kernel, Arguments&&... arguments) {
  return [&](const auto&... given) {
    std::array<detail::LaunchArgument, sizeof...(Arguments)> erased{given...};
    return detail::simulate(kernel(options), erased, options);
  }(detail::as_simulated(arguments)...);
}

/// The form with default options.
template <detail::must_be_a_contiguous_range_a_tp_view_or_a_number... Arguments>
Report simulate(const ir::PrimFunc& function, Arguments&&... arguments) {
  return simulate(SimulationOptions{}, function, arguments...);
}

/// The same, for arguments whose number and types are known only at run time.
Report simulate(SimulationOptions options, detail::Traceable kernel, const std::vector<AnyArgument>& arguments);
/// The form with default options, for arguments that are known only at run time.
Report simulate(const ir::PrimFunc& function, const std::vector<AnyArgument>& arguments);

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/runtime/executable.ipp"
#endif
