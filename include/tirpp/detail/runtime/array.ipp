// Layouts, allocation and copies.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tirpp/detail/driver/gpu.hpp"
#include "tirpp/detail/runtime/array.hpp"
#include "tirpp/detail/runtime/packing.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

inline bool has_compact_strides(const Array& array) {
  std::int64_t expected = 1;
  for (std::size_t d = array.shape.size(); array.size > 0 && d-- > 0; expected *= array.shape[d]) {
    if (array.shape[d] > 1 && array.strides[d] != expected) return false;
  }
  return true;
}

inline bool has_distinct_elements(const Array& array) {
  Vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (std::size_t d = 0; d < array.shape.size(); ++d) {
    if (array.shape[d] > 1) steps.emplace_back(array.strides[d], array.shape[d]);
  }
  ranges::sort(steps);
  std::int64_t covered = 1;
  for (const auto& [stride, extent] : steps) {
    if (stride < covered) return false;
    covered += (extent - 1) * stride;
  }
  return true;
}

TIRPP_INLINE Sizes::Sizes(std::initializer_list<Size> list) {
  for (const Size size : list) values.push_back(size.value);
}

TIRPP_INLINE Array Array::describe(const Device& device, DataType dtype, Sizes shape, Sizes strides, Span span) {
  Array array{device, dtype, std::move(shape.values), std::move(strides.values), 1, 1};
  const auto refuse = [&](const auto&... why) {
    return LaunchError(span, concat("the shape (", join(array.shape), ") ", why...));
  };
  const auto negative = [](std::int64_t value) { return value < 0; };
  const bool row_major = array.strides.empty();
  if (ranges::any_of(array.shape, negative)) throw refuse("has a negative extent");
  if (!row_major && (array.strides.size() != array.shape.size() || ranges::any_of(array.strides, negative))) {
    throw refuse("cannot have the strides (", join(array.strides),
                 "): give one for each dimension, and none below zero");
  }
  // No machine addresses more, and below this no sum of offsets overflows.
  constexpr Wide limit = Wide{1} << 56;
  array.strides.resize(array.shape.size());
  for (std::size_t d = array.shape.size(); d-- > 0;) {
    if (row_major) array.strides[d] = array.size;
    const std::int64_t extent = std::max<std::int64_t>(array.shape[d], 1);
    if (Wide{array.size} * extent > limit || array.reach + Wide{extent - 1} * array.strides[d] > limit / dtype.bytes())
      throw refuse("is too large");
    array.size *= extent;
    array.reach += (extent - 1) * array.strides[d];
  }
  if (ranges::count(array.shape, 0) > 0) array.size = array.reach = 0;
  array.compact = has_compact_strides(array);
  array.distinct = array.compact || has_distinct_elements(array);
  return array;
}

TIRPP_INLINE Array Array::allocate(const Device& device, DataType dtype, Sizes shape, Span span) {
  Array array = describe(device, dtype, std::move(shape), {}, span);
  array.is_allocated = true;
  const auto bytes = static_cast<std::size_t>(array.size * dtype.bytes());
  if (const cuda::Gpu* gpu = DeviceAccess::gpu(device)) {
    array.owner = gpu->allocate(bytes);
    array.data = array.owner.get();
    return array;
  }
  // calloc touches no page, so a huge tensor costs only what is used of it.
  array.owner.reset(static_cast<std::byte*>(std::calloc(bytes + allocation_alignment, 1)),
                    [](std::byte* memory) { std::free(memory); });
  if (!array.owner) throw LaunchError(span, concat("the simulator cannot allocate ", bytes, " bytes"));
  array.data = array.owner.get() + (0 - std::bit_cast<std::uintptr_t>(array.owner.get())) % allocation_alignment;
  return array;
}

TIRPP_INLINE Array Array::borrow(const Device& device, DataType dtype, const void* pointer, Sizes shape, Sizes strides,
                                 Span span) {
  Array array = describe(device, dtype, std::move(shape), std::move(strides), span);
  const cuda::Gpu* gpu = DeviceAccess::gpu(device);
  array.data = static_cast<std::byte*>(const_cast<void*>(pointer));
  if (array.size == 0) return array;
  using cuda::Accessibility;
  const Accessibility first = pointer == nullptr ? Accessibility::no
                              : gpu != nullptr   ? gpu->reach(pointer)
                                                 : Accessibility::yes;
  if (first == Accessibility::no) {
    throw LaunchError(span, concat("this pointer is not memory of ", device.name(),
                                   "; to copy host values there, make a tp::Tensor"));
  }
  array.unmapped = first == Accessibility::unmapped;
  if (gpu != nullptr && !array.unmapped && gpu->reach(array.last_byte()) != Accessibility::yes) {
    throw LaunchError(span, concat("the shape (", join(array.shape), ") and the strides (", join(array.strides),
                                   ") span ", array.reach * dtype.bytes(), " bytes, but the memory of ", device.name(),
                                   " at this pointer ends before that"));
  }
  return array;
}

TIRPP_INLINE Array Array::over(DataType dtype, const void* pointer, std::size_t count, Sizes shape, Sizes strides,
                               Span span) {
  return borrow(Device::simulator(), dtype, pointer, {count}, {}, span)
      .view(std::move(shape), std::move(strides), 0, span);
}

TIRPP_INLINE Array Array::view(Sizes new_shape, Sizes new_strides, std::int64_t offset, Span span) const {
  Array array = describe(device, dtype, std::move(new_shape), std::move(new_strides), span);
  if (offset < 0 || offset > reach || array.reach > reach - offset) {
    throw LaunchError(
        span, concat("a view of shape (", join(array.shape), ") and strides (", join(array.strides), ") at the offset ",
                     offset, " spans ", array.reach, " elements, but its memory has ", reach));
  }
  array.data = data + offset * dtype.bytes();
  array.lead = lead + offset * dtype.bytes();
  array.owner = owner;
  array.is_allocated = is_allocated;
  array.unmapped = unmapped;
  return array;
}

/// Throws if `values` has different ones for elements that are the same memory: one of them would be lost.
inline void check_agreement(const Array& array, const std::byte* values, Span span) {
  const int bytes = array.dtype.bytes();
  HashMap<std::int64_t, const std::byte*> given;
  for_each_offset(array.shape, array.strides, [&](std::int64_t offset) {
    if (std::memcmp(given.try_emplace(offset, values).first->second, values, bytes) != 0) {
      throw LaunchError(span, concat("the shape (", join(array.shape), ") and the strides (", join(array.strides),
                                     ") make elements overlap, and they are given different values"));
    }
    values += bytes;
  });
}

TIRPP_INLINE void Array::write(const void* values, std::size_t count, Span span) const {
  if (count != static_cast<std::size_t>(size)) {
    throw LaunchError(span,
                      concat("a tensor of shape (", join(shape), ") has ", size, " elements, but it is given ", count));
  }
  if (size == 0) return;
  const auto* source = static_cast<const std::byte*>(values);
  const int bytes = dtype.bytes();
  const cuda::Gpu* gpu = DeviceAccess::gpu(device);
  if (compact)
    return gpu != nullptr ? gpu->upload(data, source, {size * bytes}) : void(std::memmove(data, source, size * bytes));
  if (!distinct) check_agreement(*this, source, span);
  const Packing packing(*this);
  Vector<std::byte> packed(packing.bytes);
  for_each_offset(shape, packing.strides, [&](std::int64_t offset) {
    std::memcpy(&packed[offset], std::exchange(source, source + bytes), bytes);
  });
  if (gpu != nullptr) return gpu->upload(data, packed.data(), packing.rows);
  packing.for_each_row(
      [&](std::int64_t from, std::int64_t to) { std::memcpy(data + to, &packed[from], packing.rows.width); });
}

TIRPP_INLINE void Array::read(void* values) const {
  if (size == 0) return;
  auto* target = static_cast<std::byte*>(values);
  const int bytes = dtype.bytes();
  const cuda::Gpu* gpu = DeviceAccess::gpu(device);
  if (compact)
    return gpu != nullptr ? gpu->download(target, data, {size * bytes}) : void(std::memcpy(target, data, size * bytes));
  const Packing packing(*this);
  Vector<std::byte> packed(packing.bytes);
  if (gpu != nullptr) {
    gpu->download(packed.data(), data, packing.rows);
  } else {
    packing.for_each_row(
        [&](std::int64_t to, std::int64_t from) { std::memcpy(&packed[to], data + from, packing.rows.width); });
  }
  for_each_offset(shape, packing.strides, [&](std::int64_t offset) {
    std::memcpy(std::exchange(target, target + bytes), &packed[offset], bytes);
  });
}

}  // namespace tirpp::detail
