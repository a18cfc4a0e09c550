// Stand-ins for the tensors of a search that has no reference.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "tirpp/runtime/argument.hpp"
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

}  // namespace tirpp::detail
