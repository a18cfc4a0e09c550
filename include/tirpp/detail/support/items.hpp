// A parameter that takes any array of one type.
#pragma once

#include <cstddef>
#include <initializer_list>

namespace tirpp::detail {

/// What `std::span<const Item>` is, without the concepts that its constructors check anew for each type and length.
template <class Item>
class Items {
 public:
  Items() = default;
  Items(const Item* first, std::size_t size) : first_(first), size_(size) {}
  template <class Array>
    requires requires(const Array& array, const Item* first) { first = array.data(); }
  Items(const Array& array) : Items(array.data(), array.size()) {}
  Items(const std::initializer_list<Item>& list) : Items(list.begin(), list.size()) {}

  [[nodiscard]] const Item* begin() const { return first_; }
  [[nodiscard]] const Item* end() const { return first_ + size_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const Item& back() const { return first_[size_ - 1]; }
  const Item& operator[](std::size_t position) const { return first_[position]; }

 private:
  const Item* first_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tirpp::detail
