// A view of any array of one type. It is `std::span`, without the hundreds of traits and concepts that the standard one
// checks anew for each type and length.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <type_traits>

namespace tirpp::detail {

template <class Item>
class ArrayView {
 public:
  ArrayView() = default;
  constexpr ArrayView(Item* items, std::size_t size) : first_(items), size_(size) {}
  template <class Array>
    requires requires(const Array& array, Item* items) { items = array.data(); }
  constexpr ArrayView(const Array& array) : first_(array.data()), size_(array.size()) {}
  template <class Array>
    requires(!std::is_const_v<Item>) && requires(Array& array, Item* items) { items = array.data(); }
  constexpr ArrayView(Array& array) : first_(array.data()), size_(array.size()) {}
  constexpr ArrayView(const std::initializer_list<std::remove_const_t<Item>>& list)
      : ArrayView(list.begin(), list.size()) {}

  [[nodiscard, gnu::always_inline]] constexpr Item* data() const { return first_; }
  [[nodiscard, gnu::always_inline]] constexpr Item* begin() const { return first_; }
  [[nodiscard, gnu::always_inline]] constexpr Item* end() const { return first_ + size_; }
  [[nodiscard, gnu::always_inline]] constexpr std::size_t size() const { return size_; }
  [[nodiscard, gnu::always_inline]] constexpr bool empty() const { return size_ == 0; }
  [[nodiscard, gnu::always_inline]] constexpr Item& front() const { return *first_; }
  [[nodiscard, gnu::always_inline]] constexpr Item& back() const { return first_[size_ - 1]; }
  [[gnu::always_inline]] constexpr Item& operator[](std::size_t position) const { return first_[position]; }

  [[nodiscard]] constexpr ArrayView first(std::size_t count) const { return ArrayView(first_, count); }
  [[nodiscard]] constexpr ArrayView subspan(std::size_t start) const {
    return ArrayView(first_ + start, size_ - start);
  }
  [[nodiscard]] constexpr ArrayView subspan(std::size_t start, std::size_t count) const {
    return ArrayView(first_ + start, count);
  }

 private:
  Item* first_ = nullptr;
  std::size_t size_ = 0;
};

template <class Array>
ArrayView(Array& array) -> ArrayView<std::remove_pointer_t<decltype(array.data())>>;

/// A parameter that takes any array, or a braced list.
template <class Item>
using Items = ArrayView<const Item>;

}  // namespace tirpp::detail
