// Stand-ins for the tensors of a search that has no reference.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/runtime/argument.hpp"
#include "tirpp/runtime/closeness.hpp"

namespace tirpp::detail {

/// Copies of the arguments' layouts. The floats of the inputs, which come before the first output, are made up, since a
/// caller's may be zeros or junk that prove nothing. All that may choose an address keeps the caller's values:
/// integers, the operands after that output, and everything if a kernel converts a float to an integer.
class SyntheticArguments {
 public:
  SyntheticArguments(Items<LaunchArgument> given, const Program& usual, Span span)
      : arguments_(given.begin(), given.end()) {
    bool synthetic = true;
    ir::visit(usual.function, [&](const ir::Cast& cast) {
      if (cast.value->dtype.is_float() && cast.dtype.is_integer()) synthetic = false;
    });
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Array* array = given[i].array;
      if (array == nullptr) continue;
      const std::size_t alias = first_alias(given, i);
      const Array* made =
          alias < i ? arguments_[alias].array
                    : &arrays_.emplace_back(like(*array, given[i].address, synthetic && array->dtype.is_float(), span));
      arguments_[i].array = made;
      arguments_[i].address = reinterpret_cast<std::uintptr_t>(made->data);
      if (i < usual.given && usual.params[i].written) synthetic = false;
    }
  }

  /// The first argument that is the same view of the same memory as the tensor `given[i]`.
  static std::size_t first_alias(Items<LaunchArgument> given, std::size_t i) {
    const Array& array = *given[i].array;
    const auto same = [&](const LaunchArgument& other) {
      return other.array != nullptr && other.array->data == array.data && other.array->dtype == array.dtype &&
             other.array->shape == array.shape && other.array->strides == array.strides;
    };
    return ranges::find_if(given, same) - given.begin();
  }

  [[nodiscard]] Items<LaunchArgument> arguments() const { return arguments_; }

 private:
  Array like(const Array& array, std::uint64_t address, bool synthetic, Span span) {
    const auto lead = static_cast<std::int64_t>(address % allocation_alignment / array.dtype.bytes());
    const Array memory = Array::allocate(array.device, array.dtype, {lead + array.reach}, span);
    Array copy = memory.view(array.shape, array.strides, lead, span);
    if (!synthetic) {
      copy.write(Elements::of(array).bytes.data(), copy.size, span);
      return copy;
    }
    // Elements that overlap cannot be given values one by one.
    const Array& filled = copy.distinct ? copy : memory;
    const DataType scalar = array.dtype.scalar();
    std::vector<std::byte> bytes(filled.size * array.dtype.bytes());
    for (std::size_t at = 0; at < bytes.size(); at += scalar.bytes()) {
      // From -0.5 to 1: long sums neither cancel, nor come out all alike.
      const Bits bits = float_bits(scalar, 1.5 * static_cast<double>(random_()) / std::minstd_rand::max() - 0.5);
      std::memcpy(&bytes[at], &bits, scalar.bytes());
    }
    filled.write(bytes.data(), filled.size, span);
    return copy;
  }

  std::minstd_rand random_;
  std::deque<Array> arrays_;
  std::vector<LaunchArgument> arguments_;
};

}  // namespace tirpp::detail
