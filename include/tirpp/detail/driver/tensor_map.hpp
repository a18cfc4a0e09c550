// A tensor map as the driver encodes it. A kernel takes it by value.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/toolkit/driver_api.hpp"

namespace tirpp::detail::cuda {

struct alignas(128) EncodedTensorMap {
  std::array<std::uint64_t, 16> opaque;
};

/// Drivers up to CUDA 13.1 set a bit in the second word of a map that is right only for a tensor that spans 128 KB or
/// more. CUTLASS and Triton clear it for smaller ones, on every GPU.
inline constexpr int last_driver_with_wrong_bit = 13010;
inline constexpr int wrong_bit = 21;
inline constexpr int large_tensor_bytes = 128 << 10;

/// A copy converts nothing, so only the size of an element matters.
inline int element_code(const TensorMap& map) {
  constexpr std::array codes{Driver::tensor_of_8_bits, Driver::tensor_of_16_bits, Driver::tensor_of_32_bits,
                             Driver::tensor_of_64_bits};
  return codes.at(std::countr_zero(static_cast<unsigned>(map.buffer->dtype.bytes())));
}

inline int swizzle_code(const TensorMap& map) {
  constexpr std::array codes{Driver::not_swizzled, Driver::swizzled_by_32, Driver::swizzled_by_64,
                             Driver::swizzled_by_128};
  return codes.at(std::bit_width(static_cast<unsigned>(map.swizzle / 32)));
}

inline EncodedTensorMap encode(const TensorMap& map, const TensorLayout& layout, const BoundArguments& bound) {
  const Driver& driver = Driver::get();
  constexpr std::array<unsigned, 5> every_element{1, 1, 1, 1, 1};
  std::array<unsigned, 5> box{};
  for (std::size_t d = 0; d < map.box.size(); ++d) box[d] = map.box[map.box.size() - 1 - d];
  EncodedTensorMap encoded{};
  driver.check(driver.cuTensorMapEncodeTiled(
                   &encoded, element_code(map), static_cast<unsigned>(map.box.size()), bound.buffers[map.param].pointer,
                   layout.extents.data(), &layout.strides[1], box.data(), every_element.data(), Driver::not_interleaved,
                   swizzle_code(map), Driver::promoted_to_128, Driver::filled_with_zero),
               "making a tensor map of '", map.buffer->name, '\'');
  Wide span = map.buffer->dtype.bytes();
  for (std::size_t i = 0; i < map.box.size(); ++i) span += static_cast<Wide>(layout.extents[i] - 1) * layout.strides[i];
  if (driver.version <= last_driver_with_wrong_bit && span < large_tensor_bytes)
    encoded.opaque[1] &= ~(std::uint64_t{1} << wrong_bit);
  return encoded;
}

}  // namespace tirpp::detail::cuda
