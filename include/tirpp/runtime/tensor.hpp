// Typed arrays on a device, and on the host for `simulate`.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/runtime/array.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's own small floats, which need no header to be pointed at.
struct __half;
struct __nv_bfloat16;
// NOLINTEND(bugprone-reserved-identifier)

namespace tirpp {
namespace detail {

template <class R, class T>
concept RangeOf =
    std::ranges::input_range<const R> && std::same_as<std::ranges::range_value_t<R>, std::remove_const_t<T>>;

/// What holds a `T` in a vector: `std::vector<bool>` has no array inside.
template <class T>
using stored_t = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;

template <class T>
struct OwnElement {
  using Type = T;
};
template <>
struct OwnElement<__half> {
  using Type = f16;
};
template <>
struct OwnElement<__nv_bfloat16> {
  using Type = bf16;
};
template <class T>
struct OwnElement<const T> {
  using Type = const typename OwnElement<T>::Type;
};

template <class R>
concept HostRange =
    std::ranges::contiguous_range<R> && std::ranges::sized_range<R> && Element<std::ranges::range_value_t<R>>;

}  // namespace detail

/// An array on a device. Copies and views share its memory, which lives as long as any of them. `const T` makes it
/// read-only. Its functions throw `LaunchError`.
template <Element T>
class Tensor {
 public:
  /// The element type, without `const`.
  using value_type = std::remove_const_t<T>;

  /// Zeros, compact and row-major.
  Tensor(const Device& device, detail::Sizes shape, Span span = Span::here())
      : array_(detail::Array::allocate(device, dtype_of<T>, std::move(shape), span)) {}

  /// A copy of `values`, which has one for each element.
  template <detail::RangeOf<T> R = std::initializer_list<value_type>>
  Tensor(const Device& device, detail::Sizes shape, const R& values, Span span = Span::here())
      : Tensor(device, std::move(shape), span) {
    write(values, span);
  }

  /// The same memory, read-only.
  template <class U>
    requires std::same_as<const U, T> && (!std::is_const_v<U>)
  Tensor(const Tensor<U>& other) : array_(array_of(other)) {}

  /// Internal: gives an untyped array its element type.
  explicit Tensor(detail::Array array) : array_(std::move(array)) {}

  // There is no move, which would leave a tensor with no memory behind.
  /// Shares the memory. No element is copied.
  Tensor(const Tensor&) = default;
  /// Shares the other's memory. No element is copied.
  Tensor& operator=(const Tensor&) = default;
  ~Tensor() = default;

  /// Where its memory is.
  [[nodiscard]] const Device& device() const { return array_.device; }
  /// Its extents, outermost first.
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return array_.shape; }
  /// Its strides, in elements.
  [[nodiscard]] const std::vector<std::int64_t>& strides() const { return array_.strides; }
  /// How many elements it has.
  [[nodiscard]] std::int64_t size() const { return array_.size; }
  /// Whether it is row-major, with no gaps.
  [[nodiscard]] bool is_compact() const { return array_.is_compact(); }
  /// Its first element's address on the device.
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(array_.data); }

  /// Another layout over this tensor's memory, from `offset` elements after its first. No strides means compact.
  [[nodiscard]] Tensor view(detail::Sizes shape, detail::Sizes strides = {}, std::int64_t offset = 0,
                            Span span = Span::here()) const {
    return Tensor(array_.view(std::move(shape), std::move(strides), offset, span));
  }

  /// Its elements in row-major order, once all work on the device has ended.
  [[nodiscard]] std::vector<value_type> to_vector() const {
    std::vector<detail::stored_t<value_type>> values(array_.size);
    array_.read(values.data());
    if constexpr (std::same_as<value_type, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Sets its elements in row-major order, once all work on the device has ended.
  template <detail::RangeOf<T> R = std::initializer_list<value_type>>
    requires(!std::is_const_v<T>)
  void copy_from(const R& values, Span span = Span::here()) const {
    write(values, span);
  }

 private:
  friend const detail::Array& array_of(const Tensor& tensor) { return tensor.array_; }

  template <class R>
  void write(const R& values, Span span) const {
    if constexpr (detail::HostRange<const R>) {
      array_.write(std::ranges::data(values), std::ranges::size(values), span);
    } else {
      std::vector<detail::stored_t<value_type>> gathered;
      std::ranges::copy(values, std::back_inserter(gathered));
      array_.write(gathered.data(), gathered.size(), span);
    }
  }

  detail::Array array_;
};

/// The caller's own device memory as a tensor, which does not own it. `__half` and `__nv_bfloat16` become f16 and bf16.
template <class T>
Tensor<typename detail::OwnElement<T>::Type> borrow(const Device& device, T* pointer, detail::Sizes shape,
                                                    detail::Sizes strides = {}, Span span = Span::here()) {
  using Own = typename detail::OwnElement<T>::Type;
  return Tensor<Own>(detail::Array::borrow(device, dtype_of<Own>, pointer, std::move(shape), std::move(strides), span));
}

/// A host range with a shape, and strides in elements, for `simulate`. It does not own the range.
template <detail::HostRange R>
auto view(R&& range, detail::Sizes shape, detail::Sizes strides = {}, Span span = Span::here()) {
  using T = std::remove_reference_t<std::ranges::range_reference_t<R>>;
  return Tensor<T>(detail::Array::over(dtype_of<T>, std::ranges::data(range), std::ranges::size(range),
                                       std::move(shape), std::move(strides), span));
}

}  // namespace tirpp
