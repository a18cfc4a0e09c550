// How a ready kernel's call gets its variant: by the rule of thumb, or by tuning when its options ask for that.
#pragma once

#include <algorithm>
#include <array>
#include <forward_list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/kernels/common.hpp"
#include "tirpp/tuning/autotune.hpp"

namespace tirpp::kernels::detail {

/// `make(variant)` compiled for `device`, which happens once for each `Make`, device and variant. Only the threads that
/// want that same one wait for it.
template <class Variant, class Make>
Executable compiled(const Device& device, const Variant& variant, Make make) {
  struct Entry {
    Entry(const Device& its_device, const Variant& its_variant) : device(its_device), variant(its_variant) {}

    Device device;
    Variant variant;
    std::mutex mutex;
    std::optional<Executable> executable;
  };
  static std::mutex mutex;
  // It is never destroyed, so that the destructors of static objects can still call the kernels.
  static auto& known = *new std::forward_list<Entry>;
  Entry& entry = [&]() -> Entry& {
    const std::scoped_lock lock(mutex);
    for (Entry& each : known) {
      if (each.device == device && each.variant == variant) return each;
    }
    return known.emplace_front(device, variant);
  }();
  const std::scoped_lock lock(entry.mutex);
  if (!entry.executable) entry.executable = compile(make(variant), device);
  return *entry.executable;
}

/// Variants, each with the name that the records and the progress show.
template <class Variant>
using Variants = std::vector<std::pair<std::string, Variant>>;

/// Launches `make(usual)` on `options.stream`, and reports its errors at `call`. With `options.tune`, it launches the
/// fastest of `variants()` instead, which is searched for once for each `Make`, device, usual variant, file of records
/// and layout of the arguments. `usual` is always tried, and the others are checked against it. Those that cannot run
/// here are skipped.
template <class Options, class Variant, class ListVariants, class Make, class... Arguments>
void launch_best(Span call, const Device& device, const Options& options, const Variant& usual, ListVariants variants,
                 Make make, const Arguments&... arguments) try {
  if (options.tune == nullptr) return compiled(device, usual, make).on(options.stream)(arguments...);
  namespace core = tirpp::detail;
  struct Choice {
    Device device;
    Variant usual;
    Executable run;
  };
  static std::mutex mutex;
  static auto& known = *new std::multimap<std::string, Choice>;  // Static objects may call a kernel to the end.
  const std::array<core::LaunchArgument, sizeof...(Arguments)> erased{arguments...};
  const std::string key = core::concat(core::describe_arguments(erased), '\n', options.tune->compile.fast_math,
                                       core::describe_tolerance(options.tune->tolerance), '\n', options.tune->records);
  const auto choose = [&] {
    const std::scoped_lock lock(mutex);
    for (auto [choice, end] = known.equal_range(key); choice != end; ++choice) {
      if (choice->second.device == device && choice->second.usual == usual) return choice->second.run;
    }
    Variants<Variant> all = variants();
    const auto reference = std::ranges::find_if(all, [&](const auto& named) { return named.second == usual; });
    if (reference == all.end()) {
      all.emplace(all.begin(), "usual", usual);
    } else {
      std::rotate(all.begin(), reference, reference + 1);
    }
    core::TuningRequest request{
        .names = {},
        .trace = [&](std::size_t i, Target target) { return ir::Source(make(all[i].second))(target); },
        .arguments = erased,
        .stream = options.stream};
    for (const auto& named : all) request.names.push_back(named.first);
    return known.emplace(key, Choice{device, usual, core::tune(std::move(request), *options.tune).run})->second.run;
  };
  choose().on(options.stream)(arguments...);
} catch (const LaunchError& error) {
  throw LaunchError(call, error.cause());
} catch (const BuildError& error) {
  throw BuildError(call, error.cause());
} catch (const CompileError& error) {
  throw CompileError(call, error.cause());
}

}  // namespace tirpp::kernels::detail
