// The tensors that candidates are tried on: what they held, what they should come to hold, and putting them back.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "tirpp/ir/walk.hpp"
#include "tirpp/lower/program.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/runtime/closeness.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

class TuningData {
 public:
  /// Copies to the host every tensor that is not const.
  TuningData(std::span<const LaunchArgument> arguments, std::span<const Program> candidates) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Array* array = arguments[i].array;
      if (array == nullptr || arguments[i].read_only || array->size == 0) continue;
      Kept& kept = kept_.emplace_back(Kept{array, Elements::of(*array)});
      for (const Program& program : candidates) {
        if (i >= program.given) continue;
        const ir::Param& param = program.function.params()[i];
        kept.name = param.name();
        kept.written = kept.written || program.params[i].written;
        ir::visit(program.function,
                  [&](const ir::BufferLoad& load) { kept.read = kept.read || load.buffer->data.same_as(param.var); });
      }
      for (const LaunchArgument& other : arguments) {
        if (&other != &arguments[i] && other.array != nullptr && array->meets(*other.array)) kept.read = true;
      }
    }
  }

  /// Every tensor as the caller gave it.
  void restore() const {
    for (const Kept& kept : kept_) put(kept, kept.original.bytes);
  }

  /// Undoes what a run did to its own inputs.
  void restore_inputs() const {
    for (const Kept& kept : kept_) {
      if (kept.written && kept.read) put(kept, kept.original.bytes);
    }
  }

  /// The same, and spoils the outputs, so that a right answer that is already there hides no missing store.
  void start_check() const {
    for (const Kept& kept : kept_) {
      if (kept.written) put(kept, start_of(kept));
    }
  }

  /// Takes the outputs as the right ones. If nothing can be checked against them, it says why.
  std::string expect(Tolerance tolerance) {
    bool changed = false;
    bool has_outputs = false;
    for (Kept& kept : kept_) {
      if (!kept.written) continue;
      kept.expected = Elements::of(*kept.array);
      const Elements start{kept.original.dtype, {}, true, start_of(kept)};
      long double total = 0;
      std::size_t count = 0;
      for (std::size_t i = 0; i < start.size(); ++i) {
        const long double value = exact_value(kept.expected[i]);
        if (std::isnan(value))
          return concat("the reference leaves a NaN in '", kept.name, '\'', kept.expected.place(i),
                        ", which equals nothing");
        if (kept.expected[i].bits == start[i].bits) continue;
        changed = true;
        if (std::isfinite(value)) total += std::abs(value), ++count;
      }
      has_outputs = true;
      kept.tolerance = tolerance;
      // A sum that cancels has the error of its neighbours that do not.
      const double relative = tolerance.relative.value_or(usual_relative_tolerance(start.dtype));
      if (!tolerance.absolute)
        kept.tolerance.absolute = relative * static_cast<double>(total / std::max<std::size_t>(count, 1));
    }
    return has_outputs && !changed ? "the reference changes no output, so a kernel that does nothing would pass" : "";
  }

  /// What is wrong with the outputs, if anything is.
  [[nodiscard]] std::string mismatch() const {
    for (const Kept& kept : kept_) {
      if (!kept.written) continue;
      const Elements found = Elements::of(*kept.array);
      if (found.bytes == kept.expected.bytes) continue;  // Those hold no NaN.
      if (const Verdict verdict = closeness(found, kept.expected, kept.tolerance); !verdict)
        return concat("it differs from the reference in '", kept.name, "': ", verdict.text);
    }
    return "";
  }

 private:
  struct Kept {
    const Array* array;
    Elements original;
    std::string name{};
    bool written = false;  // By some candidate.
    bool read = false;
    Elements expected{};
    Tolerance tolerance{};
  };

  static std::vector<std::byte> start_of(const Kept& kept) {
    constexpr std::byte large_in_every_type{0x7B};
    return kept.read ? kept.original.bytes : std::vector(kept.original.bytes.size(), large_in_every_type);
  }

  static void put(const Kept& kept, const std::vector<std::byte>& bytes) {
    kept.array->write(bytes.data(), kept.array->size, {});
  }

  std::vector<Kept> kept_;
};

}  // namespace tirpp::detail
