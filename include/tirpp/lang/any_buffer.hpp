// A buffer whose element type and rank are known only while tracing.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <vector>

#include "tirpp/lang/buffer.hpp"

namespace tirpp {
namespace detail {

/// A parameter that takes a braced list or a range of what `Item` takes, and keeps each as a `Kept`.
template <class Item, class Kept = Argument>
struct ListOf : std::vector<Kept> {
  ListOf() = default;
  ListOf(std::initializer_list<Item> items) : std::vector<Kept>(items.begin(), items.end()) {}
  template <std::ranges::range R>
    requires std::convertible_to<std::ranges::range_reference_t<const R>, Item>
  ListOf(const R& items) {
    for (const auto& item : items) this->push_back(Item(item));
  }
};

using Integers = ListOf<Integer>;

}  // namespace detail

/// A buffer whose element type and rank are known only while tracing. Every buffer converts to it. A mistake that would
/// not compile with a typed buffer throws `BuildError`.
class AnyBuffer {
 public:
  /// An empty handle, to be assigned later.
  AnyBuffer(Span span = Span::here()) : AnyBuffer(detail::Handle{}, span) {}
  /// Refers to the same memory.
  AnyBuffer(const AnyBuffer& other, Span span = Span::here()) : AnyBuffer(other.handle_, span) {}
  /// Refers to the memory of a typed buffer.
  template <class T, std::size_t Rank>
  AnyBuffer(const BufferOf<T, Rank>& other, Span span = Span::here())
      : AnyBuffer(detail::Access::handle(other), span) {}
  ~AnyBuffer() = default;

  /// Refers to the other's memory from now on. Throws `BuildError` outside the traced scope that made this handle.
  AnyBuffer& operator=(AnyBuffer other) & {
    detail::build::rebind(handle_, other.handle_);
    return *this;
  }

  /// An element, or one for each lane of the last index.
  template <detail::Input... Rest>
  Ref<Any> operator()(const detail::AnyInput& first, const Rest&... rest) const {
    const Span span = first.value.span;
    return element(std::array<detail::Argument, sizeof...(Rest) + 1>{first, detail::argument(rest, span)...}, span);
  }
  /// The same, from a list of indices.
  Ref<Any> at(const detail::ListOf<detail::AnyInput>& indices, Span span = Span::here()) const {
    return element(indices, span);
  }

  /// A box, from an index or a slice for each dimension.
  template <class... Sides>
    requires detail::HasSlice<Sides...>
  Region<Any> operator()(const Sides&... sides) const {
    return detail::Access::make<Region<Any>>(detail::region_of(handle_, sides...));
  }
  /// The same, from a list of sides.
  [[nodiscard]] Region<Any> region(const detail::ListOf<detail::SliceOrIndex, detail::build::Side>& sides,
                                   Span span = Span::here()) const {
    return detail::Access::make<Region<Any>>(detail::build::region(handle_, sides, span));
  }

  /// The type of an element.
  [[nodiscard]] DataType dtype(Span span = Span::here()) const {
    return detail::build::buffer_type(handle_, span).dtype;
  }
  /// How many dimensions it has.
  [[nodiscard]] std::size_t rank(Span span = Span::here()) const {
    return detail::build::buffer_type(handle_, span).rank;
  }
  /// The size of a dimension. The launch refuses an argument for which that does not fit an `int`.
  [[nodiscard]] Expr<int> extent(int dimension, Span span = Span::here()) const {
    return line().extent(dimension, span);
  }
  /// The size of a dimension, in 64 bits.
  [[nodiscard]] Expr<std::int64_t> extent64(int dimension, Span span = Span::here()) const {
    return line().extent64(dimension, span);
  }
  /// The distance between neighbours along a dimension, in elements.
  [[nodiscard]] Expr<std::int64_t> stride(int dimension, Span span = Span::here()) const {
    return line().stride(dimension, span);
  }
  /// The start of the underlying memory, without a view's own offset.
  [[nodiscard]] Pointer<Any> data() const { return detail::Access::make<Pointer<Any>>(handle_); }

  /// The same buffer, typed. Throws `BuildError` unless it has that type and rank, and is writable or `T` is const.
  template <Element T, std::size_t Rank>
  [[nodiscard]] BufferOf<T, Rank> as(Span span = Span::here()) const {
    detail::build::check_buffer(handle_, {dtype_of<T>, Rank, std::is_const_v<T>}, span);
    return detail::Access::make<BufferOf<T, Rank>>(handle_);
  }

 private:
  friend struct detail::Access;
  AnyBuffer(const detail::Handle& handle, Span span)
      : handle_{handle.trace, handle.index, false, span, detail::Mark::now()} {}
  explicit AnyBuffer(const detail::Handle& handle) : AnyBuffer(handle, handle.span) {}

  /// For the questions whose answers depend on neither type nor rank.
  [[nodiscard]] BufferOf<Any, 1> line() const { return detail::Access::make<BufferOf<Any, 1>>(handle_); }
  [[nodiscard]] Ref<Any> element(detail::Items<detail::Argument> indices, Span span) const {
    return detail::Access::make<Ref<Any>>(detail::build::element(handle_, indices, dtype_of<Any>, span));
  }

  detail::Handle handle_;
};

}  // namespace tirpp
