// One search: trace every candidate, ask the records, and else compile, check and time them all.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tirpp/detail/driver/stopwatch.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/tuning/synthetic_arguments.hpp"
#include "tirpp/detail/tuning/tuning_data.hpp"
#include "tirpp/detail/tuning/tuning_records.hpp"
#include "tirpp/script/script.hpp"
#include "tirpp/tuning/autotune.hpp"

namespace tirpp::detail {

class Search {
 public:
  Search(TuningRequest request, const TuneOptions& options)
      : request_(std::move(request)),
        options_(options),
        device_(device_of_tensors()),
        gpu_(DeviceAccess::gpu(device_)) {
    const std::vector<std::string>& names = request_.names;
    if (names.empty()) refuse("there are no candidates");
    for (std::size_t i = 0; i < names.size(); ++i) {
      const bool distinct = !names[i].empty() && ranges::count(names, names[i]) == 1;
      Candidate& candidate = candidates_.emplace_back();
      candidate.trial.name = distinct ? names[i] : concat("candidate ", i + 1, names[i].empty() ? "" : ": ", names[i]);
      attempt(candidate, [&] { candidate.function = request_.trace(i, device_.target()); });
      if (kernel_.empty() && candidate.function) kernel_ = candidate.function->name();
    }
  }

  Tuned<std::size_t> run() && {
    const std::string hash = fingerprint();
    const TuningKey key{kernel_, model(), describe_arguments(request_.arguments),
                        concat(hash, ' ', describe_tolerance(options_.tolerance))};
    const TuningRecords records(options_.records, request_.span);
    if (!options_.records.empty()) {
      // A line that names no tolerance vouches for nothing, but its choice spares the search if that proves right.
      const auto own = records.find(key);
      const auto record = own ? own : records.find({key[0], key[1], key[2], hash});
      if (record && gpu_ != nullptr) {
        if (auto answer = follow(*record, own.has_value(), records, key)) return std::move(*answer);
      }
    }
    say("compiling ", candidates_.size(), candidates_.size() == 1 ? " candidate for " : " candidates for ",
        device_.name(), " and ", key[2]);
    for (Candidate& candidate : candidates_) candidate.is_tried = true;
    try_all();
    const std::size_t best = winner();
    const TuningTrial& won = candidates_[best].trial;
    say("the choice is ", won.name);
    std::string right;
    for (const Candidate& candidate : candidates_) right += candidate.trial.skipped.empty() ? '1' : '0';
    if (won.microseconds && !options_.records.empty()) records.store(key, won.name, *won.microseconds, right);
    Tuned<std::size_t> result{best, Executable(candidates_[best].loaded), {}};
    for (Candidate& candidate : candidates_) result.trials.push_back(std::move(candidate.trial));
    return result;
  }

 private:
  struct Candidate {
    TuningTrial trial;
    std::optional<ir::PrimFunc> function;
    std::optional<Program> program;
    std::shared_ptr<const Loaded> loaded;
    bool is_tried = false;
  };

  /// The record's choice, which is checked first unless the record says that it was right. If it is wrong, that is an
  /// error in a line that is this search's `own`, and otherwise there is no answer.
  std::optional<Tuned<std::size_t>> follow(TuningRecords::Record record, bool own, const TuningRecords& records,
                                           const TuningKey& key) {
    const auto name_of = [](const Candidate& candidate) { return candidate.trial.name; };
    const auto refused = [&](const auto&... why) {
      return Error(request_.span, concat(record.place, " chooses \"", record.best, "\", which ", why...,
                                         "; mend or delete that line"));
    };
    const auto i = static_cast<std::size_t>(ranges::find(candidates_, record.best, name_of) - candidates_.begin());
    if (i == candidates_.size()) throw refused("is none of the candidates (", join(candidates_, name_of), ')');
    Candidate& chosen = candidates_[i];
    if (!own || record.right.size() != candidates_.size()) record.right.assign(candidates_.size(), '0');
    say("the records give ", record.best);
    if (record.right[i] == '1' && chosen.function)
      return {{i, compile(*chosen.function, device_, options_.compile), {}}};

    chosen.is_tried = true;
    try_all();
    if (!chosen.trial.microseconds) {
      if (own) throw refused("cannot be used (", chosen.trial.skipped, ')');
      return {};
    }
    record.right[i] = '1';
    try {
      records.store(key, record.best, *chosen.trial.microseconds, record.right);
    } catch (const Error& error) {
      // Records that are only read still answer. The choice is then checked each time.
      say(error.what());
    }
    return {{i, Executable(chosen.loaded), {}}};
  }

  template <class... Text>
  [[noreturn]] void refuse(const Text&... text) const {
    throw LaunchError(request_.span, concat("cannot tune", kernel_.empty() ? "" : " ", kernel_, ": ", text...));
  }

  template <class... Text>
  void say(const Text&... text) const {
    if (options_.progress) options_.progress(concat(kernel_, ": ", text...));
  }

  /// Takes a step with a candidate that is still in the running. One that the library refuses is out.
  template <class Step>
  static void attempt(Candidate& candidate, Step step) {
    try {
      if (candidate.trial.skipped.empty()) step();
    } catch (const Error& error) {
      candidate.trial.skipped = error.what();
    }
  }

  [[nodiscard]] Device device_of_tensors() const {
    for (const LaunchArgument& argument : request_.arguments) {
      if (argument.array != nullptr) return argument.array->device;
    }
    refuse("no argument is a tensor, so there is no device and nothing to check");
  }

  /// "NVIDIA H100, sm_90, 132 SMs": GPUs of one kind share their records.
  [[nodiscard]] std::string model() const {
    const std::string name = device_.name();
    const std::size_t start = name.find('(') + 1;
    return concat(name.substr(start, name.size() - start - 1), ", ", device_.target().name(), ", ", device_.sm_count(),
                  " SMs");
  }

  /// A record vouches only for the kernels that were checked. This is FNV-1a, which no library update changes.
  [[nodiscard]] std::string fingerprint() const {
    std::string text = options_.compile.fast_math ? "fast math" : "";
    for (const Candidate& candidate : candidates_)
      text += concat('\0', candidate.trial.name, '\0', candidate.function ? to_script(*candidate.function) : "");
    std::uint64_t hash = 0xCBF2'9CE4'8422'2325;
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100'0000'01B3;
    std::array<char, 16> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), hash, 16).ptr};
  }

  void compile_all() {
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t i = next++; i < candidates_.size(); i = next++) {
        Candidate& candidate = candidates_[i];
        const bool is_reference = i == 0 && !request_.reference;
        if (!candidate.function || candidate.loaded || !(candidate.is_tried || is_reference)) continue;
        attempt(candidate, [&, &function = *candidate.function] {
          candidate.loaded = load(function, device_, options_.compile);
          candidate.program = lower(function, device_.target(), Pipeline::optimized);
        });
      }
    };
    Vector<std::future<void>> workers;
    while (workers.size() + 1 < std::min<std::size_t>(std::thread::hardware_concurrency(), candidates_.size()))
      workers.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& worker : workers) worker.get();
  }

  void try_all() {
    if (gpu_ != nullptr && cuda::is_being_captured(*gpu_, request_.stream.handle))
      refuse("its stream is being captured into a graph; make the same call once before the capture");
    compile_all();
    Vector<Program> programs;
    for (const Candidate& candidate : candidates_) {
      if (candidate.program) programs.push_back(*candidate.program);
    }
    if (programs.empty()) return;
    std::optional<SyntheticArguments> synthetic;
    const auto arguments = request_.reference
                               ? request_.arguments
                               : synthetic.emplace(request_.arguments, programs[0], request_.span).arguments();
    TuningData data(arguments, programs);
    try {
      try_on(arguments, data);
    } catch (...) {
      // After a fault the GPU takes no copy, and the fault is what the caller must hear of.
      Candidate unheard;
      attempt(unheard, [&] { data.restore(); });
      throw;
    }
    if (!synthetic) data.restore();
  }

  void try_on(Items<LaunchArgument> arguments, TuningData& data) {
    data.start_check();
    if (request_.reference) {
      request_.reference();
    } else if (candidates_[0].loaded) {
      launch(*candidates_[0].loaded, arguments, {});
    } else {
      refuse(candidates_[0].trial.skipped);
    }
    if (const std::string flaw = data.expect(!request_.reference); !flaw.empty())
      refuse(flaw, request_.reference ? "; tune on other data"
                                      : "; give its operands values, or use tp::autotune on real data");
    data.restore();

    std::optional<cuda::Stopwatch> stopwatch;
    if (gpu_ != nullptr) stopwatch.emplace(*gpu_);
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      Candidate& candidate = candidates_[i];
      if (!candidate.is_tried) continue;
      TuningTrial& trial = candidate.trial;
      const auto run = [&] { launch(*candidate.loaded, arguments, {}); };
      try {
        if (trial.skipped.empty()) data.start_check();
        attempt(candidate, run);
        device_.synchronize();
        if (trial.skipped.empty()) trial.skipped = data.mismatch(options_.tolerance);
        if (trial.skipped.empty() && stopwatch) trial.microseconds = median_time(*stopwatch, data, run);
      } catch (const LaunchError& error) {
        refuse("the device failed under ", trial.name, " (", error.what(),
               "); tune on the simulator to find the fault");
      }
      say(i + 1, " of ", candidates_.size(), ", ", trial.name, ": ",
          trial.microseconds      ? TuningRecords::format_time(*trial.microseconds)
          : trial.skipped.empty() ? "right, and not timed"
                                  : "skipped: " + trial.skipped);
    }
  }

  /// Of 15 runs, or of as few as 3 once they have taken 50 ms.
  static double median_time(const cuda::Stopwatch& stopwatch, const TuningData& data, const Closure<void()>& run) {
    Vector<double> times;
    for (double total = 0; times.size() < 3 || (times.size() < 15 && total < 50'000); total += times.back()) {
      data.restore_inputs();
      times.push_back(stopwatch.microseconds(run));
    }
    ranges::sort(times);
    return times[times.size() / 2];
  }

  [[nodiscard]] std::size_t winner() const {
    const auto* const best = ranges::min_element(candidates_, {}, [](const Candidate& candidate) {
      return std::pair(!candidate.trial.skipped.empty(), candidate.trial.microseconds);
    });
    if (best->trial.skipped.empty()) return best - candidates_.begin();
    std::string reasons;
    for (const Candidate& candidate : candidates_)
      reasons += concat("\n  ", candidate.trial.name, ": ", candidate.trial.skipped);
    refuse("every candidate is skipped on ", device_.name(), reasons);
  }

  TuningRequest request_;
  const TuneOptions& options_;
  std::string kernel_;
  Device device_;
  const cuda::Gpu* gpu_;
  Vector<Candidate> candidates_;
};

TIRPP_INLINE Tuned<std::size_t> tune(TuningRequest request, const TuneOptions& options) {
  return Search(std::move(request), options).run();
}

TIRPP_INLINE std::string describe_tolerance(Tolerance tolerance) {
  const std::string relative = tolerance.relative ? "relative=" + to_string(*tolerance.relative) : "";
  if (tolerance.absolute)
    return concat(relative, relative.empty() ? "" : " ", "absolute=", to_string(*tolerance.absolute));
  return relative.empty() ? "tolerance=default" : relative;
}

TIRPP_INLINE std::string describe_arguments(Items<LaunchArgument> arguments) {
  return join(arguments, [&](const LaunchArgument& argument) {
    const Array* array = argument.array;
    if (array == nullptr) return argument.scalar.dtype.is_float() ? std::string("float") : to_string(argument.scalar);
    const std::size_t position = &argument - arguments.data();
    const std::size_t alias = SyntheticArguments::first_alias(arguments, position);
    if (alias < position) return concat("argument ", alias + 1);
    std::string text = concat(array->dtype.name(), '[', join(array->shape), ']');
    if (!array->is_compact()) text += concat(" strides [", join(array->strides), ']');
    if (const std::uint64_t offset = argument.address % 16; offset != 0) text += concat(" at +", offset);
    return text;
  });
}

}  // namespace tirpp::detail
