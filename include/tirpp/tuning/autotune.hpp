// Choosing the fastest of a kernel's configurations by trying them.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/runtime/closeness.hpp"
#include "tirpp/runtime/executable.hpp"

namespace tirpp {

/// The options of `autotune`.
struct TuneOptions {
  /// The path of the file that keeps the results. If it is empty, none is read or written.
  std::string records{};
  /// Is given one line for each step, on the calling thread.
  std::function<void(const std::string&)> progress{};
  /// If `absolute` is not given, it is `relative` times the median size of the reference's results of a like size.
  Tolerance tolerance{};
  /// For every candidate.
  CompileOptions compile{};
};

/// What became of one candidate.
struct TuningTrial {
  /// The candidate's name, as the records have it.
  std::string name;
  std::string skipped{};                 ///< Why it was skipped, or empty if it was not.
  std::optional<double> microseconds{};  ///< None if it was skipped, or ran on the simulator.
};

/// The candidate that won.
template <class Config>
struct Tuned {
  /// The winner.
  Config config;
  /// Its kernel, compiled.
  Executable run;
  std::vector<TuningTrial> trials;  ///< One for each candidate, or none if the records had the answer.
};

namespace detail {

struct TuningRequest {
  std::vector<std::string> names;  ///< An empty one gives way to the candidate's number.
  std::function<ir::PrimFunc(std::size_t, Target)> trace;
  Items<LaunchArgument> arguments;
  /// If there is none, it is the first candidate, and all run on `SyntheticArguments`.
  std::function<void()> reference{};
  Stream stream{};  ///< It must not be capturing when anything has to run.
  Span span{};
};

/// The winner's `config` is its place among the candidates.
Tuned<std::size_t> tune(TuningRequest request, const TuneOptions& options);

/// All about the arguments, but their values, that can change which candidate runs, or runs best.
std::string describe_arguments(Items<LaunchArgument> arguments);

/// "tolerance=default", or "relative=0.01 absolute=0".
std::string describe_tolerance(Tolerance tolerance);

template <class Config>
std::string config_name(const Config& config) {
  if constexpr (ScalarType<Config>) {
    return to_string(Number(config));
  } else if constexpr (std::convertible_to<Config, std::string_view>) {
    return std::string(std::string_view(config));
  } else if constexpr (requires { std::string(to_string(config)); }) {
    return std::string(to_string(config));
  } else if constexpr (requires { sizeof(std::tuple_size<Config>); }) {
    return std::apply([](const auto&... parts) { return join(std::vector<std::string>{config_name(parts)...}); },
                      config);
  } else {
    return "";
  }
}

}  // namespace detail

/// The fastest of `make(candidate)` on these arguments, among those that compile, launch and leave in the tensors what
/// `reference()` leaves there. The tensors end as they began. The simulator times nothing, and takes the first that is
/// right. Throws `LaunchError` if none is, or if one faults on a GPU, and `Error` if the records cannot be used.
template <class Make, std::ranges::input_range Candidates>
[[nodiscard]] auto autotune(Make make, Candidates&& candidates, const std::vector<AnyArgument>& arguments,
                            const std::function<void()>& reference, const TuneOptions& options = {},
                            Span span = Span::here()) -> Tuned<std::ranges::range_value_t<Candidates>> {
  if (!reference) throw LaunchError(span, "cannot tune: the reference is an empty function");
  std::vector<std::ranges::range_value_t<Candidates>> configs;
  std::vector<std::string> names;
  for (const std::ranges::range_value_t<Candidates>& config : candidates) {
    configs.push_back(config);
    names.push_back(detail::config_name(config));
  }
  const std::vector<detail::LaunchArgument> erased(arguments.begin(), arguments.end());
  const auto trace = [&](std::size_t i, Target target) { return ir::Source(make(std::as_const(configs)[i]))(target); };
  Tuned<std::size_t> best = detail::tune({std::move(names), trace, erased, reference, {}, span}, options);
  return {configs[best.config], best.run, std::move(best.trials)};
}

/// The form for a braced list of candidates.
template <class Make, class Config>
[[nodiscard]] Tuned<Config> autotune(Make make, std::initializer_list<Config> candidates,
                                     const std::vector<AnyArgument>& arguments, const std::function<void()>& reference,
                                     const TuneOptions& options = {}, Span span = Span::here()) {
  return autotune(std::move(make), std::span(candidates), arguments, reference, options, span);
}

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tuning/autotune.ipp"
#endif
