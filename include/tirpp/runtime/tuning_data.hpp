// The tensors that candidates are tried on: what they held, what they should come to hold, and putting them back.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tirpp/ir/walk.hpp"
#include "tirpp/lower/program.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/runtime/closeness.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

/// Copies of the arguments' layouts, with made-up floats in them, and zeros of any other type.
class MadeUpArguments {
 public:
  MadeUpArguments(std::span<const LaunchArgument> given, Span span) : arguments_(given.begin(), given.end()) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Array* array = given[i].array;
      if (array == nullptr) continue;
      const std::size_t twin = first_twin(given, i);
      const Array* made =
          twin < i ? arguments_[twin].array : &arrays_.emplace_back(like(*array, given[i].address, span));
      arguments_[i].array = made;
      arguments_[i].address = reinterpret_cast<std::uintptr_t>(made->data);
    }
  }

  /// The first argument that is the same view of the same memory as the tensor `given[i]`.
  static std::size_t first_twin(std::span<const LaunchArgument> given, std::size_t i) {
    const Array& array = *given[i].array;
    const auto same = [&](const LaunchArgument& other) {
      return other.array != nullptr && other.array->data == array.data && other.array->dtype == array.dtype &&
             other.array->shape == array.shape && other.array->strides == array.strides;
    };
    return ranges::find_if(given, same) - given.begin();
  }

  [[nodiscard]] std::span<const LaunchArgument> arguments() const { return arguments_; }

 private:
  Array like(const Array& array, std::uint64_t address, Span span) {
    const auto lead = static_cast<std::int64_t>(address % allocation_alignment / array.dtype.bytes());
    const Array memory = Array::allocate(array.device, array.dtype, {lead + array.reach}, span);
    if (const DataType scalar = array.dtype.scalar(); scalar.is_float()) {
      std::vector<std::byte> bytes(memory.size * array.dtype.bytes());
      for (std::size_t at = 0; at < bytes.size(); at += scalar.bytes()) {
        // From -0.5 to 1: long sums neither cancel, nor come out all alike.
        const Bits bits = float_bits(scalar, 1.5 * static_cast<double>(random_()) / std::minstd_rand::max() - 0.5);
        std::memcpy(&bytes[at], &bits, scalar.bytes());
      }
      memory.write(bytes.data(), memory.size, span);
    }
    return memory.view(array.shape, array.strides, lead, span);
  }

  std::minstd_rand random_;
  std::deque<Array> arrays_;
  std::vector<LaunchArgument> arguments_;
};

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
        if (&other != &arguments[i] && other.array != nullptr && spans_meet(*array, *other.array)) kept.read = true;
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

  static bool spans_meet(const Array& a, const Array& b) {
    const auto first = [](const Array& array) { return reinterpret_cast<std::intptr_t>(array.data); };
    const auto end = [&](const Array& array) { return first(array) + array.reach * array.dtype.bytes(); };
    return first(a) < end(b) && first(b) < end(a);
  }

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
