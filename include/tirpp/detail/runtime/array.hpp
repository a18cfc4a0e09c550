// An array with its element type erased: what tensors and host views both are underneath.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/data_type.hpp"
#include "tirpp/runtime/device.hpp"

namespace tirpp::detail {

/// A parameter that takes a shape or strides: a braced list or a range, of any integer types.
struct Sizes {
  struct Size {
    template <std::integral I>
    Size(I given) : value(static_cast<std::int64_t>(given)) {}
    std::int64_t value;
  };

  Sizes() = default;
  Sizes(std::initializer_list<Size> list);
  template <std::ranges::range R>
    requires std::integral<std::ranges::range_value_t<R>>
  Sizes(const R& range) : values(std::ranges::begin(range), std::ranges::end(range)) {}

  std::vector<std::int64_t> values;
};

/// Its functions throw `LaunchError` at `span`.
struct Array {
  Device device;
  DataType dtype;
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{};
  std::int64_t size = 0;   ///< How many elements it has,
  std::int64_t reach = 0;  ///< and how many lie from its first to its last.
  std::byte* data = nullptr;
  std::int64_t lead = 0;  ///< How many bytes of the memory that it is a view of lie before `data`.
  std::shared_ptr<std::byte> owner{};
  bool compact = true;  ///< It is row-major, with no gaps.
  bool distinct =
      true;  ///< No two elements can be the same. It may be false of exotic layouts whose elements interleave.
  bool is_allocated = false;  ///< By tirpp, and not borrowed or taken over.
  bool unmapped = false;      ///< The driver did not know its memory when it was borrowed, so each launch asks again.

  /// A layout with no memory yet. No strides means compact and row-major.
  static Array describe(const Device& device, DataType dtype, Sizes shape, Sizes strides, Span span);
  static Array allocate(const Device& device, DataType dtype, Sizes shape, Span span);
  static Array borrow(const Device& device, DataType dtype, const void* pointer, Sizes shape, Sizes strides, Span span);
  /// A layout over the `count` host elements at `pointer`.
  static Array over(DataType dtype, const void* pointer, std::size_t count, Sizes shape, Sizes strides, Span span);

  [[nodiscard]] Array view(Sizes new_shape, Sizes new_strides, std::int64_t offset, Span span) const;
  [[nodiscard]] bool is_compact() const { return compact; }
  [[nodiscard]] const std::byte* last_byte() const { return data + (reach * dtype.bytes() - 1); }
  /// Whether the bytes from the first element to the last have any in common with those of `other`.
  [[nodiscard]] bool meets(const Array& other) const {
    const auto first = [](const Array& array) { return reinterpret_cast<std::intptr_t>(array.data); };
    const auto end = [&](const Array& array) { return first(array) + array.reach * array.dtype.bytes(); };
    return size > 0 && other.size > 0 && first(other) < end(*this) && first(*this) < end(other);
  }

  /// From and to `size` compact elements on the host. What lies between its own elements is not touched.
  void write(const void* values, std::size_t count, Span span) const;
  void read(void* values) const;
};

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/runtime/array.ipp"
#endif
