// The tensors that candidates are tried on: what they held, what they should come to hold, and putting them back.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/tuning/typical_magnitudes.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/runtime/closeness.hpp"

namespace tirpp::detail {

class TuningData {
 public:
  /// Copies to the host every tensor that is not const.
  TuningData(Items<LaunchArgument> arguments, Items<Program> candidates) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Array* array = arguments[i].array;
      if (array == nullptr || arguments[i].read_only || array->size == 0) continue;
      Snapshot& kept = kept_.emplace_back(Snapshot{array, Elements::of(*array)});
      for (const Program& program : candidates) {
        if (i >= program.given) continue;
        const ir::Param& param = program.function.params()[i];
        kept.name = param.name();
        kept.written = kept.written || program.params[i].written;
        kept.declared_const = kept.declared_const || (param.buffer && param.buffer->read_only);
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
    for (const Snapshot& kept : kept_) put(kept, kept.original.bytes);
  }

  /// Undoes what a run did to its own inputs.
  void restore_inputs() const {
    for (const Snapshot& kept : kept_) {
      if (kept.written && kept.read) put(kept, kept.original.bytes);
    }
  }

  /// The same, and spoils the outputs, so that a right answer that is already there hides no missing store.
  void start_check() const {
    for (const Snapshot& kept : kept_) {
      if (kept.written || is_spoilt(kept)) put(kept, start_of(kept));
    }
  }

  /// Takes what the tensors hold as right. If nothing can be checked against that, it says why. A NaN that was there
  /// before is to stay one, and so is any other if `allows_nans`.
  std::string expect(bool allows_nans) {
    bool changed = false;
    bool has_outputs = false;
    for (Snapshot& kept : kept_) {
      Elements expected = Elements::of(*kept.array);
      const Elements start{kept.original.dtype, {}, true, start_of(kept)};
      has_outputs = has_outputs || kept.written || is_spoilt(kept);
      if (!kept.written && expected.bytes == start.bytes) continue;
      for (std::size_t i = 0; i < start.size(); ++i) {
        if (expected[i].bits == start[i].bits) continue;
        const long double value = exact_value(expected[i]);
        if (std::isnan(value) && !allows_nans && !std::isnan(exact_value(start[i])))
          return concat("the reference leaves a NaN in '", kept.name, '\'', expected.place(i),
                        ", which equals nothing");
        changed = changed || !std::isnan(value);
        kept.sizes.add(value);
      }
      kept.sizes.group();
      kept.expected = std::move(expected);
    }
    return has_outputs && !changed
               ? "the reference changes no output to a number, so a kernel that does nothing would pass"
               : "";
  }

  /// What is wrong with the outputs, if anything is.
  [[nodiscard]] std::string mismatch(Tolerance tolerance) const {
    for (const Snapshot& kept : kept_) {
      if (!kept.expected) continue;
      const Elements found = Elements::of(*kept.array);
      if (found.bytes == kept.expected->bytes) continue;
      const DataType dtype = found.dtype;
      const double relative = tolerance.relative.value_or(usual_relative_tolerance(dtype));
      // Subnormals have no relative precision, and fast math flushes those of a float.
      const double floor = dtype == dtype_of<float>                ? std::numeric_limits<float>::min()
                           : dtype.is_float() && dtype.bits() < 32 ? decode(format_of(dtype), 1)
                                                                   : 0;
      const auto absolute_at = [&](long double wanted) {
        return relative > 0 ? std::max(relative * kept.sizes.around(wanted), floor) : 0;
      };
      if (const Verdict verdict = closeness(found, *kept.expected, tolerance, absolute_at); !verdict)
        return concat("it differs from the reference in '", kept.name, "': ", verdict.text);
    }
    return "";
  }

 private:
  struct Snapshot {
    const Array* array;
    Elements original;
    std::string name{};
    bool written = false;  // By some candidate.
    bool read = false;
    bool declared_const = false;
    std::optional<Elements> expected{};  // None if neither the reference nor a candidate changes it.
    TypicalMagnitudes sizes{};
  };

  /// It is an output, even if every candidate has forgotten it, and its values matter to none.
  static bool is_spoilt(const Snapshot& kept) { return !kept.read && (kept.written || !kept.declared_const); }

  static std::vector<std::byte> start_of(const Snapshot& kept) {
    constexpr std::byte large_in_every_type{0x7B};
    return is_spoilt(kept) ? std::vector(kept.original.bytes.size(), large_in_every_type) : kept.original.bytes;
  }

  static void put(const Snapshot& kept, const std::vector<std::byte>& bytes) {
    kept.array->write(bytes.data(), kept.array->size, {});
  }

  Vector<Snapshot> kept_;
};

}  // namespace tirpp::detail
