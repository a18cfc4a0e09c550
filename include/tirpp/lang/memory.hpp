// The ways to make a buffer. Each has a typed form, `f<T>({m, n}, ...)`, and an untyped one, `f(dtype, shape, ...)`.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/lang/any_buffer.hpp"
#include "tirpp/lang/operators.hpp"

namespace tirpp {

/// How a buffer takes its indices.
using ir::BufferType;

/// The layout and the memory of a buffer, for each function that makes one.
struct BufferOptions {
  /// "global", "shared" or "local". Any other builds and prints, and lowering refuses it. A view has its memory's.
  std::string_view scope{};
  /// In elements, one for each dimension. None means compact and row-major.
  detail::Integers strides{};
  /// In elements of the buffer's own type, from its data pointer.
  std::optional<detail::Integer> elem_offset{};
  /// Of the data pointer, in bytes. Shared memory always has at least 16.
  int alignment = 0;
  /// The offset is a multiple of this.
  int offset_factor = 0;
  BufferType buffer_type = BufferType::standard;  ///< Whether dimensions of size one accept any index.
  /// Kept in the IR. They change no address.
  std::vector<int> axis_separators{};
  /// Of an allocation: its memory is used only where this holds.
  std::optional<detail::Integer> condition{};
};

namespace detail {

/// A braced list of extents, whose length is the rank.
template <std::size_t Rank>
using Shape = const Integer (&)[Rank];  // NOLINT(modernize-avoid-c-arrays): only an array deduces a list's length.

build::BufferSpec buffer_spec(DataType dtype, std::vector<Argument> shape, std::string_view name,
                              const BufferOptions& options, bool read_only = false);

template <Element T, std::size_t Rank>
build::BufferSpec buffer_spec(Shape<Rank> shape, std::string_view name, const BufferOptions& options) {
  return buffer_spec(dtype_of<T>, {shape, shape + Rank}, name, options, std::is_const_v<T>);
}

template <class Made>
Made allocate_in(ir::StorageScope scope, build::BufferSpec spec, Span span) {
  if (!spec.scope.empty() && spec.scope != scope)
    throw BuildError(span, concat("alloc_", ir::name_of(scope), " takes no other scope: use tp::alloc_buffer"));
  spec.scope = scope;
  return Access::make<Made>(build::allocate(spec, false, span));
}

template <class T, class Source>
concept Shows = std::is_const_v<T> || a_const_buffer_is_read_only<Source>;

template <class T>
T* region_element(const Region<T>&);
template <class T>
T* region_element(const Ref<T>&);
template <class T, std::size_t Rank>
T* region_element(const BufferOf<T, Rank>&);

}  // namespace detail

/// An array for each thread, of constant shape and with no values yet. It stays in registers if every index is a
/// constant once loops are unrolled.
template <Element T, std::size_t Rank>
BufferOf<T, Rank> alloc_local(detail::Shape<Rank> shape, std::string_view name = {}, const BufferOptions& options = {},
                              Span span = Span::here()) {
  return detail::allocate_in<BufferOf<T, Rank>>(ir::StorageScope::local, detail::buffer_spec<T>(shape, name, options),
                                                span);
}
/// The untyped form, for a type and a rank that are known only while tracing.
inline AnyBuffer alloc_local(DataType dtype, const detail::Integers& shape, std::string_view name = {},
                             const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::allocate_in<AnyBuffer>(ir::StorageScope::local, detail::buffer_spec(dtype, shape, name, options),
                                        span);
}

/// An array for each CTA, with no values yet. Its extents may depend on parameters. Each call that is traced has its
/// own bytes for the whole launch.
template <Element T, std::size_t Rank>
BufferOf<T, Rank> alloc_shared(detail::Shape<Rank> shape, std::string_view name = {}, const BufferOptions& options = {},
                               Span span = Span::here()) {
  return detail::allocate_in<BufferOf<T, Rank>>(ir::StorageScope::shared, detail::buffer_spec<T>(shape, name, options),
                                                span);
}
/// The untyped form, for a type and a rank that are known only while tracing.
inline AnyBuffer alloc_shared(DataType dtype, const detail::Integers& shape, std::string_view name = {},
                              const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::allocate_in<AnyBuffer>(ir::StorageScope::shared, detail::buffer_spec(dtype, shape, name, options),
                                        span);
}

/// An array with no values yet, global unless given a scope. At the top of a kernel or of a block, that owns it. A
/// global one is a workspace, which all the launches of one call share.
template <Element T, std::size_t Rank>
BufferOf<T, Rank> alloc_buffer(detail::Shape<Rank> shape, std::string_view name = {}, const BufferOptions& options = {},
                               Span span = Span::here()) {
  return detail::Access::make<BufferOf<T, Rank>>(
      detail::build::allocate(detail::buffer_spec<T>(shape, name, options), true, span));
}
/// The untyped form, for a type and a rank that are known only while tracing.
inline AnyBuffer alloc_buffer(DataType dtype, const detail::Integers& shape, std::string_view name = {},
                              const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<AnyBuffer>(
      detail::build::allocate(detail::buffer_spec(dtype, shape, name, options), true, span));
}

/// A table of constants, with one of `values` for each element, in row-major order.
template <Element T, std::size_t Rank>
BufferOf<const T, Rank> alloc_const(detail::Shape<Rank> shape, const std::vector<std::remove_const_t<T>>& values,
                                    std::string_view name = {}, Span span = Span::here()) {
  using Stored = std::conditional_t<dtype_of<T> == dtype_of<bool>, std::uint8_t, std::remove_const_t<T>>;
  const std::vector<Stored> stored(values.begin(), values.end());
  return detail::Access::make<BufferOf<const T, Rank>>(detail::build::allocate_constant(
      detail::buffer_spec<T>(shape, name, {}), std::as_bytes(std::span(stored)), span));
}
/// The untyped form, which takes the elements as bytes.
inline AnyBuffer alloc_const(DataType dtype, const detail::Integers& shape, std::span<const std::byte> bytes,
                             std::string_view name = {}, Span span = Span::here()) {
  return detail::Access::make<AnyBuffer>(
      detail::build::allocate_constant(detail::buffer_spec(dtype, shape, name, {}), bytes, span));
}

/// Runs `body(buffer)` with a buffer of `shape` of which only the box `bounds` has memory.
template <Element T, std::size_t Rank, std::invocable<BufferOf<T, Rank>> Body>
void realize(detail::Shape<Rank> shape, const detail::ListOf<detail::SliceOrIndex, detail::build::Side>& bounds,
             Body&& body, std::string_view name = {}, const BufferOptions& options = {}, Span span = Span::here()) {
  detail::build::realize(
      detail::buffer_spec<T>(shape, name, options), bounds,
      [&](const detail::Handle& buffer) { body(detail::Access::make<BufferOf<T, Rank>>(buffer)); }, span);
}
/// The untyped form, whose `body` is given an `AnyBuffer`.
template <std::invocable<AnyBuffer> Body>
void realize(DataType dtype, const detail::Integers& shape,
             const detail::ListOf<detail::SliceOrIndex, detail::build::Side>& bounds, Body&& body,
             std::string_view name = {}, const BufferOptions& options = {}, Span span = Span::here()) {
  detail::build::realize(
      detail::buffer_spec(dtype, shape, name, options), bounds,
      [&](const detail::Handle& buffer) { body(detail::Access::make<AnyBuffer>(buffer)); }, span);
}

/// Another view of memory that is already there, with its own type and shape: `decl_buffer<f16>({n}, bytes.data())`.
template <Element T, std::size_t Rank, class Source>
  requires detail::Shows<T, Source>
BufferOf<T, Rank> decl_buffer(detail::Shape<Rank> shape, const Pointer<Source>& data, std::string_view name = {},
                              const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<BufferOf<T, Rank>>(
      detail::build::declare_view(detail::buffer_spec<T>(shape, name, options), detail::Access::handle(data), span));
}
/// The untyped form, for a type and a rank that are known only while tracing.
template <class Source>
AnyBuffer decl_buffer(DataType dtype, const detail::Integers& shape, const Pointer<Source>& data,
                      std::string_view name = {}, const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<AnyBuffer>(detail::build::declare_view(detail::buffer_spec(dtype, shape, name, options),
                                                                     detail::Access::handle(data), span));
}

/// Makes a pointer parameter a buffer, which the launch checks. A `tp::var` or `tp::size_var` that stands alone as a
/// size takes its value from the argument.
template <Element T, std::size_t Rank, class Source>
  requires detail::Shows<T, Source>
BufferOf<T, Rank> match_buffer(const Pointer<Source>& parameter, detail::Shape<Rank> shape, std::string_view name = {},
                               const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<BufferOf<T, Rank>>(detail::build::match_parameter(
      detail::buffer_spec<T>(shape, name, options), detail::Access::handle(parameter), span));
}
/// The untyped form, for a pointer parameter.
template <class Source>
AnyBuffer match_buffer(const Pointer<Source>& parameter, DataType dtype, const detail::Integers& shape,
                       std::string_view name = {}, const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<AnyBuffer>(detail::build::match_parameter(
      detail::buffer_spec(dtype, shape, name, options), detail::Access::handle(parameter), span));
}

/// In a block, a region as a buffer of its own. Leading dimensions of one may be left out of `shape`, and a variable
/// that stands alone as a size takes its value from the region.
template <class Source, std::size_t Rank,
          class T = std::remove_pointer_t<decltype(detail::region_element(std::declval<Source>()))>>
BufferOf<T, Rank> match_buffer(const Source& region, detail::Shape<Rank> shape, std::string_view name = {},
                               const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<BufferOf<T, Rank>>(detail::build::match_region(
      detail::buffer_spec<T>(shape, name, options), detail::Box(region, span).handle, span));
}
/// The untyped form, for a region.
inline AnyBuffer match_buffer(const detail::Box& region, DataType dtype, const detail::Integers& shape,
                              std::string_view name = {}, const BufferOptions& options = {}, Span span = Span::here()) {
  return detail::Access::make<AnyBuffer>(
      detail::build::match_region(detail::buffer_spec(dtype, shape, name, options), region.handle, span));
}

/// Lets two parameters overlap, which a launch otherwise refuses if either is written.
inline void may_alias(const AnyBuffer& a, const AnyBuffer& b, Span span = Span::here()) {
  detail::build::may_alias(detail::Access::handle(a), detail::Access::handle(b), span);
}

/// Stores the lanes of `value` where `mask` holds. The other lanes' indices may be out of bounds.
template <detail::a_const_buffer_is_read_only T, class X, detail::Input M>
  requires detail::Holds<T, X> && detail::must_be_bool_or_integer<M> &&
           detail::vectors_must_have_the_same_number_of_lanes<detail::Operand<T>, M>
void store(Ref<T>&& elements, const X& value, const M& mask, Span span = Span::here()) {
  const detail::Argument given = detail::argument(mask, span);
  detail::build::store(detail::Access::handle(elements), detail::argument(value, span), span, &given);
}

/// Asks for an element or a region of global memory to be brought into the L2 cache. It changes no result.
inline void prefetch(const detail::Box& region) { detail::build::prefetch(region.handle, region.handle.span); }

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lang/memory.ipp"
#endif
