// Slices, and the boxes of a buffer that they make.
#pragma once

#include <array>
#include <concepts>
#include <type_traits>

#include "tirpp/lang/value.hpp"

namespace tirpp {

/// The indices from `start` to below `stop`. In place of an index, it makes a region: `A(i, tp::slice(0, 16))`.
struct Slice : detail::build::Side {};

/// The `Slice` from `start` to below `stop`.
inline Slice slice(const detail::Integer& start, const detail::Integer& stop) { return {{start, stop}}; }

namespace detail {

/// A parameter that takes a slice, or one index.
struct SliceOrIndex : build::Side {
  SliceOrIndex(const Slice& given) : Side(given) {}
  template <must_be_a_scalar_integer X>
  SliceOrIndex(const X& index, Span span = Span::here()) : Side{argument(index, span), {}, true} {}
};

/// A parameter that takes a slice, or an extent.
struct SliceOrExtent : build::Side {
  SliceOrExtent(const Slice& given) : Side(given) {}
  template <must_be_a_scalar_integer X>
  SliceOrExtent(const X& extent, Span span = Span::here()) : Side{argument(0, span), argument(extent, span)} {}
};

template <class... X>
concept HasSlice = (std::same_as<X, Slice> || ...) && (std::convertible_to<const X&, SliceOrIndex> && ...);

/// The box's line is that of its first slice.
template <class... Sides>
Handle region_of(const Handle& buffer, const Sides&... sides) {
  Span span;
  (
      [&] {
        if constexpr (std::same_as<Sides, Slice>) span = span.known() ? span : sides.start.value.span;
      }(),
      ...);
  const auto side = [&]<class X>(const X& given) -> build::Side {
    if constexpr (std::same_as<X, Slice>)
      return given;
    else
      return SliceOrIndex(given, span);
  };
  return build::region(buffer, std::array{side(sides)...}, span);
}

}  // namespace detail

/// A box inside a buffer of `T`.
template <Element T>
class Region {
  friend struct detail::Access;
  explicit Region(const detail::Handle& region) : handle_(region) {}
  detail::Handle handle_;
};

namespace detail {

template <class B>
concept BufferHandle = requires(const B& buffer) {
  buffer.data();
  buffer.extent64(0);
};

/// A parameter that takes a region, an element or a whole buffer.
struct Box {
  template <class T>
  Box(const Region<T>& region, Span span = Span::here()) : handle(Access::handle(region)) {
    handle.span = span;
  }
  template <class T>
  Box(const Ref<T>& element, Span span = Span::here()) : handle(build::element_region(Access::handle(element), span)) {}
  template <BufferHandle B>
  Box(const B& buffer, Span span = Span::here()) : handle(build::region(Access::handle(buffer), {}, span)) {}

  Handle handle;
};

}  // namespace detail
}  // namespace tirpp
