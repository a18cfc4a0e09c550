// The part of `std::vector` that the library uses, for its private element types. The standard one makes 50 to 150
// functions for each element type, and this about ten. `static_cast<T&&>` is `std::move`, without its function.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <stdexcept>

namespace tirpp::detail {

/// What a `Vector` does alike for every type.
class VectorMemory {
 public:
  VectorMemory(const VectorMemory&) = delete;
  VectorMemory& operator=(const VectorMemory&) = delete;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

 protected:
  VectorMemory() = default;
  VectorMemory(VectorMemory&& other) noexcept { exchange_with(other); }
  ~VectorMemory() {
    if (items_ != nullptr) ::operator delete(items_);
  }

  void exchange_with(VectorMemory& other) noexcept {
    void* const items = items_;
    const std::size_t size = size_, capacity = capacity_;
    items_ = other.items_, size_ = other.size_, capacity_ = other.capacity_;
    other.items_ = items, other.size_ = size, other.capacity_ = capacity;
  }

  /// Moves items to raw memory, which may overlap theirs, and ends the old ones. Null if they are only bytes.
  using Relocate = void (*)(void* to, void* from, std::size_t count) noexcept;

  /// Takes new memory, for at least `wanted` items and for twice as many as there are.
  [[gnu::noinline]] void grow(std::size_t wanted, std::size_t item_bytes, Relocate relocate) {
    if (wanted > PTRDIFF_MAX / item_bytes) throw std::length_error("tirpp cannot make a list so long");
    wanted = wanted < 2 * size_ ? 2 * size_ : wanted;
    void* const items = ::operator new(wanted * item_bytes);
    if (size_ > 0)
      relocate != nullptr ? relocate(items, items_, size_) : void(std::memcpy(items, items_, size_ * item_bytes));
    if (items_ != nullptr) ::operator delete(items_);
    items_ = items;
    capacity_ = wanted;
  }

  /// Moves the items from `from` to the end, so that they start at `to`. It leaves raw memory behind.
  void shift(std::size_t from, std::size_t to, std::size_t item_bytes, Relocate relocate) noexcept {
    const std::size_t count = size_ - from;
    size_ = to + count;
    if (count == 0 || from == to) return;
    char* const source = static_cast<char*>(items_) + from * item_bytes;
    char* const target = static_cast<char*>(items_) + to * item_bytes;
    relocate != nullptr ? relocate(target, source, count) : void(std::memmove(target, source, count * item_bytes));
  }

  [[nodiscard]] std::size_t checked(std::size_t position) const {
    if (position >= size_) throw std::out_of_range("tirpp looked past the end of a list");
    return position;
  }

  void* items_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

// NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers.

/// Iterators are pointers. A `T` must move without throwing, and may be incomplete where the vector is declared.
/// If a copy or an allocation throws, the items are as they were.
template <class T>
class Vector : public VectorMemory {
 public:
  using value_type = T;

  [[gnu::always_inline]] Vector() = default;
  explicit Vector(std::size_t count) : Vector() { resize(count); }
  Vector(std::size_t count, const T& item) : Vector() { resize(count, item); }
  Vector(std::initializer_list<T> items) : Vector(items.begin(), items.end()) {}
  template <class Iterator>
    requires requires(Iterator first) { *first; }
  Vector(Iterator first, Iterator last) : Vector() {
    if (first != last) grow(static_cast<std::size_t>(last - first), sizeof(T), nullptr);
    for (; first != last; ++first, ++size_) ::new (static_cast<void*>(end())) T(*first);
  }
  Vector(const Vector& other) : Vector(other.begin(), other.end()) {}
  [[gnu::always_inline]] Vector(Vector&& other) noexcept = default;
  [[gnu::always_inline]] Vector& operator=(Vector other) noexcept {
    exchange_with(other);
    return *this;
  }
  ~Vector() { clear(); }

  [[nodiscard, gnu::always_inline]] T* data() { return static_cast<T*>(items_); }
  [[nodiscard, gnu::always_inline]] const T* data() const { return static_cast<const T*>(items_); }
  [[nodiscard, gnu::always_inline]] T* begin() { return static_cast<T*>(items_); }
  [[nodiscard, gnu::always_inline]] const T* begin() const { return static_cast<const T*>(items_); }
  [[nodiscard, gnu::always_inline]] T* end() { return static_cast<T*>(items_) + size_; }
  [[nodiscard, gnu::always_inline]] const T* end() const { return static_cast<const T*>(items_) + size_; }
  [[nodiscard, gnu::always_inline]] T& front() { return *static_cast<T*>(items_); }
  [[nodiscard, gnu::always_inline]] const T& front() const { return *static_cast<const T*>(items_); }
  [[nodiscard, gnu::always_inline]] T& back() { return static_cast<T*>(items_)[size_ - 1]; }
  [[nodiscard, gnu::always_inline]] const T& back() const { return static_cast<const T*>(items_)[size_ - 1]; }
  [[gnu::always_inline]] T& operator[](std::size_t position) { return static_cast<T*>(items_)[position]; }
  [[gnu::always_inline]] const T& operator[](std::size_t position) const {
    return static_cast<const T*>(items_)[position];
  }
  [[nodiscard]] T& at(std::size_t position) { return (*this)[checked(position)]; }
  [[nodiscard]] const T& at(std::size_t position) const { return (*this)[checked(position)]; }

  [[gnu::always_inline]] void reserve(std::size_t count) {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    if (count > capacity_) grow(count, sizeof(T), mover());
  }

  /// What is added may be, or refer to, an item of this vector.
  void push_back(const T& item) { push_back(T(item)); }
  void push_back(T&& item) {
    if (size_ < capacity_) {
      ::new (static_cast<void*>(end())) T(static_cast<T&&>(item));
    } else {
      T kept(static_cast<T&&>(item));
      grow(size_ + 1, sizeof(T), mover());
      ::new (static_cast<void*>(end())) T(static_cast<T&&>(kept));
    }
    ++size_;
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    push_back(T(static_cast<Arguments&&>(arguments)...));
    return back();
  }

  T* insert(const T* place, T item) {
    const auto position = static_cast<std::size_t>(place - begin());
    reserve(size_ + 1);
    shift(position, position + 1, sizeof(T), mover());
    return ::new (static_cast<void*>(begin() + position)) T(static_cast<T&&>(item));
  }
  /// The new items are not this vector's own.
  template <class Iterator>
  void insert(const T* place, Iterator first, Iterator last) {
    const auto position = static_cast<std::size_t>(place - begin());
    const std::size_t stop = position + static_cast<std::size_t>(last - first);
    reserve(size_ + stop - position);
    shift(position, stop, sizeof(T), mover());
    std::size_t filled = position;
    try {
      for (; filled < stop; ++first, ++filled) ::new (static_cast<void*>(begin() + filled)) T(*first);
    } catch (...) {
      while (filled > position) begin()[--filled].~T();
      shift(stop, position, sizeof(T), mover());
      throw;
    }
  }
  void insert(const T* place, std::initializer_list<T> items) { insert(place, items.begin(), items.end()); }

  void resize(std::size_t count) {
    if constexpr (is_byte) {
      resize(count, T());
    } else {
      reserve(count);
      T* const items = begin();
      for (std::size_t size = size_; size < count; size_ = ++size) ::new (static_cast<void*>(items + size)) T();
      while (size_ > count) pop_back();
    }
  }
  void resize(std::size_t count, T item) {
    reserve(count);
    if constexpr (is_byte) {
      if (count > size_) std::memset(end(), static_cast<unsigned char>(item), count - size_);
      size_ = count;
    } else {
      T* const items = begin();
      std::size_t size = size_;
      for (; size < count; ++size) {
        if constexpr (!__is_trivially_copyable(T)) size_ = size;
        ::new (static_cast<void*>(items + size)) T(item);
      }
      for (size_ = size; size_ > count;) pop_back();
    }
  }
  /// It keeps the memory, and so may leave fewer items if a copy throws. The same holds for `resize`.
  void assign(std::size_t count, T item) {
    clear();
    resize(count, static_cast<T&&>(item));
  }

  [[gnu::always_inline]] void pop_back() { static_cast<T*>(items_)[--size_].~T(); }
  [[gnu::always_inline]] void clear() {
    if constexpr (!__is_trivially_copyable(T)) {
      for (std::size_t i = 0; i < size_; ++i) static_cast<T*>(items_)[i].~T();
    }
    size_ = 0;
  }
  T* erase(const T* first, const T* last) {
    const auto position = static_cast<std::size_t>(first - begin());
    const auto stop = static_cast<std::size_t>(last - begin());
    for (std::size_t i = position; i < stop; ++i) begin()[i].~T();
    shift(stop, position, sizeof(T), mover());
    return begin() + position;
  }
  T* erase(const T* place) { return erase(place, place + 1); }

  bool operator==(const Vector& other) const {
    if (size_ != other.size_) return false;
    for (std::size_t i = 0; i < size_; ++i) {
      if (!((*this)[i] == other[i])) return false;
    }
    return true;
  }
  bool operator<(const Vector& other) const {
    for (std::size_t i = 0; i < size_ && i < other.size_; ++i) {
      if (!((*this)[i] == other[i])) return (*this)[i] < other[i];
    }
    return size_ < other.size_;
  }

 private:
  static constexpr bool is_byte = __is_same(T, std::byte) || __is_same(T, std::uint8_t) || __is_same(T, bool);

  [[gnu::always_inline]] static Relocate mover() {
    if constexpr (__is_trivially_copyable(T)) {
      return nullptr;
    } else {
      return &relocate;
    }
  }

  static void relocate(void* to, void* from, std::size_t count) noexcept {
    T* const target = static_cast<T*>(to);
    T* const source = static_cast<T*>(from);
    static_assert(noexcept(T(static_cast<T&&>(*source))), "the items of a Vector must move without throwing");
    const bool backwards = reinterpret_cast<std::uintptr_t>(to) > reinterpret_cast<std::uintptr_t>(from);
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t i = backwards ? count - 1 - step : step;
      ::new (static_cast<void*>(target + i)) T(static_cast<T&&>(source[i]));
      source[i].~T();
    }
  }
};
// NOLINTEND(bugprone-sizeof-expression)

}  // namespace tirpp::detail
