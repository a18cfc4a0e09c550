// Buffers: a kernel's array parameters, its own memory, and views of either.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/support/names.hpp"
#include "tirpp/lang/region.hpp"

namespace tirpp {
namespace tile {
class Piece;
}

namespace detail {

/// One dimension in a buffer's type: `64` or `"n"`.
struct Extent {
  struct Name {
    char text[32] = {};  // NOLINT(modernize-avoid-c-arrays): nvcc prints this type back as nested braces.
  };

  template <HostNumber X>
    requires must_be_a_scalar_integer<X>
  consteval Extent(X constant) : size(static_cast<std::int64_t>(host_number(constant))) {
    if (size < 0) an_extent_cannot_be_negative();
  }
  consteval Extent(const char* text) {
    const std::string_view given = text;
    if (!is_identifier(given) || given.size() >= sizeof(name.text))
      an_extent_name_is_an_identifier_of_at_most_31_characters();
    for (std::size_t i = 0; i < given.size(); ++i) name.text[i] = given[i];
  }
  constexpr Extent(std::int64_t constant, Name text) : size(constant), name(text) {}

  // Not constexpr, so calling one fails to compile, and shows its name.
  static void an_extent_cannot_be_negative() {}
  static void an_extent_name_is_an_identifier_of_at_most_31_characters() {}

  std::int64_t size = -1;
  Name name;
};

template <class From, class To>
concept AddsConst = std::same_as<From, To> || std::same_as<const From, To>;

template <std::size_t Rank, std::size_t Given>
concept a_buffer_takes_one_index_for_each_dimension = Rank == Given;

template <std::size_t>
using IndexAt = Integer;

template <class T, int N>
struct Widened {
  using Vector = with_lanes_t<scalar_t<T>, lanes_of<T> * N>;
  using Type = std::conditional_t<std::is_const_v<T>, const Vector, Vector>;
};

/// The call operators of a buffer, whose indices are `Leading` and one more.
template <class T, class Leading>
class Indexable;

template <class T, std::size_t... Leading>
class Indexable<T, std::index_sequence<Leading...>> {
 public:
  /// An element.
  Ref<T> operator()(const IndexAt<Leading>&... leading, const Integer& last) const { return at<T>({leading..., last}); }

  /// One element for each lane of `last`, which usually comes from `tp::lanes`.
  template <std::integral I, int N>
  Ref<typename Widened<T, N>::Type> operator()(const IndexAt<Leading>&... leading, Operand<Vec<I, N>> last) const {
    return at<typename Widened<T, N>::Type>({leading..., passed(last)});
  }

  /// A box, from an index or a slice for each dimension.
  template <class... Sides>
    requires HasSlice<Sides...> && a_buffer_takes_one_index_for_each_dimension<sizeof...(Leading) + 1, sizeof...(Sides)>
  Region<T> operator()(const Sides&... sides) const {
    return Access::make<Region<T>>(region_of(handle_, sides...));
  }

  /// A tile, where an index is a piece or a tile of integers. They come by value, so that they learn the author's line.
  template <class... Indices>
    requires((TileLike<Indices> || std::same_as<Indices, tile::Piece>) || ...) &&
            a_buffer_takes_one_index_for_each_dimension<sizeof...(Leading) + 1, sizeof...(Indices)> &&
            ((std::same_as<Indices, tile::Piece> || must_be_a_scalar_integer<scalar_of<Indices>>) && ...)
  auto operator()(Indices... indices) const {
    return index_with_tiles(std::type_identity<T>{}, handle_, indices...);
  }

  // Never viable: it only names the mistake.
  template <class... Indices>
    requires a_buffer_takes_one_index_for_each_dimension<sizeof...(Leading) + 1, sizeof...(Indices)> &&
             (must_be_a_scalar_integer<Indices> && ...) && (!Element<T>)
  void operator()(const Indices&...) const;
  Ref<T> operator[](const Integer&) const = delete;  // A buffer is indexed with parentheses: x(i), or x(i, j).

 protected:
  Handle handle_;

 private:
  template <class Result>
  Ref<Result> at(const std::array<Argument, sizeof...(Leading) + 1>& indices) const {
    return Access::make<Ref<Result>>(build::element(handle_, indices, dtype_of<Result>, indices.back().value.span));
  }
};

/// A buffer of no dimensions has one element.
template <class T>
class Indexable<T, void> {
 public:
  Ref<T> operator()(Span span = Span::here()) const {
    return Access::make<Ref<T>>(build::element(handle_, {}, dtype_of<T>, span));
  }

 protected:
  Handle handle_;
};

template <class T>
inline constexpr DataType pointee = is_any(dtype_of<T>) ? DataType{} : dtype_of<T>;

template <class T, std::size_t Rank>
using IndexableOf =
    Indexable<T, std::conditional_t<Rank == 0, void, std::make_index_sequence<Rank == 0 ? 0 : Rank - 1>>>;

}  // namespace detail

/// Where memory starts: a buffer's, or that of a kernel's parameter. `Pointer<Any>` is untyped.
template <Element T>
class Pointer {
  friend struct detail::Access;
  explicit Pointer(const detail::Handle& buffer) : handle_(buffer) {}
  detail::Handle handle_;
};

/// Any buffer of `Rank` dimensions, which `const T` makes read-only. `x(i, j)` is an element, `x(i, lanes<4>(j))` is a
/// vector of elements, and `x(i, slice(0, n))` is a region. As a kernel's parameter it has run-time extents and outer
/// strides. Like an `Expr`, it can be assigned only in the traced scope that made it.
template <Element T, std::size_t Rank>
class BufferOf : public detail::IndexableOf<T, Rank> {
 public:
  /// The type of an element, which may be `const`.
  using element_type = T;
  /// The number of dimensions.
  static constexpr std::size_t rank = Rank;

  /// An empty handle, to be assigned later.
  BufferOf(Span span = Span::here()) : BufferOf(detail::Handle{}, span) {}
  /// Refers to the same memory.
  BufferOf(const BufferOf& other, Span span = Span::here()) : BufferOf(other.handle_, span) {}
  /// Refers to the same memory, and may add `const`.
  template <detail::AddsConst<T> U>
  BufferOf(const BufferOf<U, Rank>& other, Span span = Span::here()) : BufferOf(detail::Access::handle(other), span) {}
  ~BufferOf() = default;

  /// Refers to the other's memory from now on. Throws `BuildError` outside the traced scope that made this handle.
  BufferOf& operator=(BufferOf other) & {
    detail::build::rebind(this->handle_, other.handle_);
    return *this;
  }

  /// The size of a dimension. A launch whose argument has a larger one than an `int` holds is refused.
  [[nodiscard]] Expr<int> extent(int dimension, Span span = Span::here()) const {
    return detail::typed<dtype_of<int>>(detail::build::extent(this->handle_, dimension, dtype_of<int>, span));
  }

  /// The same in 64 bits. A dimension that is read only this way can be of any size.
  [[nodiscard]] Expr<std::int64_t> extent64(int dimension, Span span = Span::here()) const {
    return detail::typed<dtype_of<std::int64_t>>(
        detail::build::extent(this->handle_, dimension, dtype_of<std::int64_t>, span));
  }

  /// The distance between neighbours along a dimension, in elements. A `Strided` parameter's is 0 where its argument
  /// has no neighbours.
  [[nodiscard]] Expr<std::int64_t> stride(int dimension, Span span = Span::here()) const {
    return detail::typed<dtype_of<std::int64_t>>(detail::build::stride(this->handle_, dimension, span));
  }

  /// The start of the memory that this shows. A view's own offset is not part of it.
  [[nodiscard]] Pointer<T> data() const { return detail::Access::make<Pointer<T>>(this->handle_); }

 protected:
  /// Internal: wraps a buffer of the trace.
  BufferOf(const detail::Handle& handle, Span span) {
    this->handle_ = {handle.trace, handle.index, false, span, detail::Mark::now()};
  }
  /// Internal: wraps a buffer of the trace, at the handle's own line.
  explicit BufferOf(const detail::Handle& handle) : BufferOf(handle, handle.span) {}

 private:
  friend struct detail::Access;
};

/// A compact, row-major parameter: `Buffer<const float, "m", 64>`. One name is one extent, in every parameter.
template <Element T, detail::Extent... Extents>
class Buffer : public BufferOf<T, sizeof...(Extents)> {
  using Base = BufferOf<T, sizeof...(Extents)>;

 public:
  /// An empty handle, to be assigned later.
  Buffer(Span span = Span::here()) : Base(span) {}
  /// Refers to the same memory.
  Buffer(const Buffer& other, Span span = Span::here()) : Base(other.handle_, span) {}
  /// Refers to the same memory, and may add `const`.
  template <detail::AddsConst<T> U>
  Buffer(const Buffer<U, Extents...>& other, Span span = Span::here()) : Base(detail::Access::handle(other), span) {}
  ~Buffer() = default;

  /// Refers to the other's memory from now on. Throws `BuildError` outside the traced scope that made this handle.
  Buffer& operator=(Buffer other) & {
    detail::build::rebind(this->handle_, other.handle_);
    return *this;
  }

 private:
  friend struct detail::Access;
  explicit Buffer(const detail::Handle& handle) : Base(handle) {}
};

/// A parameter whose last dimension is contiguous, and whose other strides are known only at the launch.
template <Element T, detail::Extent... Extents>
class Strided : public BufferOf<T, sizeof...(Extents)> {
  using Base = BufferOf<T, sizeof...(Extents)>;

 public:
  /// An empty handle, to be assigned later.
  Strided(Span span = Span::here()) : Base(span) {}
  /// Refers to the same memory.
  Strided(const Strided& other, Span span = Span::here()) : Base(other.handle_, span) {}
  /// Refers to the same memory, and may add `const`.
  template <detail::AddsConst<T> U>
  Strided(const Strided<U, Extents...>& other, Span span = Span::here()) : Base(detail::Access::handle(other), span) {}
  /// Refers to the memory of a compact buffer.
  template <detail::AddsConst<T> U>
  Strided(const Buffer<U, Extents...>& other, Span span = Span::here()) : Base(detail::Access::handle(other), span) {}
  ~Strided() = default;

  /// Refers to the other's memory from now on. Throws `BuildError` outside the traced scope that made this handle.
  Strided& operator=(Strided other) & {
    detail::build::rebind(this->handle_, other.handle_);
    return *this;
  }

 private:
  friend struct detail::Access;
  explicit Strided(const detail::Handle& handle) : Base(handle) {}
};

}  // namespace tirpp
