// Blocks: the mathematics of a loop nest, apart from its loops.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tirpp/lang/any_buffer.hpp"
#include "tirpp/lang/threads.hpp"

namespace tirpp {

/// The options of `block`.
struct BlockOptions {
  /// Without a realize, the block has no `where`, and its axes have no values.
  bool realize = true;
};

/// A block. Its body starts with its axes and clauses. What it `reads` and `writes` is inferred unless it says.
template <std::invocable Body>
void block(std::string_view name, Body&& body, BlockOptions options = {}, Span span = Span::here()) {
  detail::build::block(name, options.realize, [&] { static_cast<void>(body()); }, span);
}

/// Initialises a reduction. `body` runs once for each result, before its first term, even if there are no terms.
template <std::invocable Body>
void init(Body&& body, Span span = Span::here()) {
  detail::build::init([&] { static_cast<void>(body()); }, span);
}

/// The block runs only where `condition`, which is about the loops around it, holds.
inline void where(const detail::Integer& condition) { detail::build::where(condition, condition.value.span); }

/// An annotation of the block: text, a number, or a value that depends only on parameters.
inline void block_attr(std::string_view key, const detail::TextOrInput& value) {
  detail::build::block_attr({key, value}, value.value.span);
}

namespace detail {

template <bool Writes>
struct RegionsFunction {
  void operator()(Span span = Span::here()) const { build::block_regions(Writes, {}, span); }

  template <std::convertible_to<Box>... Rest>
  void operator()(const Box& first, const Rest&... rest) const {
    const Span span = first.handle.span;
    build::block_regions(Writes, std::array{first.handle, Box(rest, span).handle...}, span);
  }

  template <std::convertible_to<Box> B>
  void operator()(const std::vector<B>& regions, Span span = Span::here()) const {
    std::vector<Handle> handles;
    for (const B& region : regions) handles.push_back(Box(region, span).handle);
    build::block_regions(Writes, handles, span);
  }
};

template <ir::AxisKind Kind>
struct AxisFunction {
  /// Over `[0, extent)`.
  template <must_be_a_scalar_integer Extent, must_be_a_scalar_integer X>
  auto operator()(const Extent& extent, const X& value, Span span = Span::here()) const {
    const Argument bound = argument(value, span);
    return Access::make<AxisIndex<Extent, X>>(build::axis(Kind, SliceOrExtent(extent, span), &bound, span));
  }

  /// Over `[start, stop)`.
  template <must_be_a_scalar_integer Start, must_be_a_scalar_integer Stop, must_be_a_scalar_integer X>
  auto operator()(const Start& start, const Stop& stop, const X& value, Span span = Span::here()) const {
    const Argument bound = argument(value, span);
    return Access::make<AxisIndex<Start, Stop, X>>(
        build::axis(Kind, {argument(start, span), argument(stop, span)}, &bound, span));
  }

  /// With no value, for a block that has no realize.
  template <must_be_a_scalar_integer Extent>
  auto operator()(const Extent& extent, Span span = Span::here()) const {
    return Access::make<AxisIndex<Extent>>(build::axis(Kind, SliceOrExtent(extent, span), nullptr, span));
  }
};

/// A string as a template argument.
struct Letters {
  consteval Letters(const char* given) {
    for (std::size_t i = 0; given[i] != '\0'; ++i) letters.text[i] = given[i];
  }
  constexpr Letters(Extent::Name given) : letters(given) {}

  Extent::Name letters;
};

/// One axis, which `auto v` and `auto [v]` both take.
template <class T>
struct OneAxis : Expr<T> {
  explicit OneAxis(const Expr<T>& axis) : Expr<T>(axis) {}
  template <std::size_t>
  [[nodiscard]] Expr<T> get() const {
    return *this;
  }
};

}  // namespace detail

/// Declares the regions, elements or whole buffers that the block reads: `reads(A(vi, slice(0, n)), B)`.
inline constexpr detail::RegionsFunction<false> reads;
/// Declares the regions, elements or whole buffers that the block writes: `writes(C(vi, vj))`.
inline constexpr detail::RegionsFunction<true> writes;

namespace axis {

/// `spatial(extent, value)` or `spatial(start, stop, value)` gives the block an axis, and that its value. It has 64
/// bits if one of the three is traced in a type that `int` does not hold.
inline constexpr detail::AxisFunction<ir::AxisKind::spatial> spatial;
/// Like `spatial`, for an axis whose iterations contribute to one result.
inline constexpr detail::AxisFunction<ir::AxisKind::reduce> reduce;
/// Like `spatial`, for an axis whose iterations must keep their order, and so cannot run across threads.
inline constexpr detail::AxisFunction<ir::AxisKind::scan> scan;
/// Like `spatial`, for an axis about which nothing is promised.
inline constexpr detail::AxisFunction<ir::AxisKind::opaque> opaque;

/// An axis for each loop variable, over that loop's range: `auto [vi, vk] = remap<"SR">(i, k)`, with S for spatial and
/// R for reduce.
template <detail::Letters Kinds, class First, Value... Rest>
auto remap(detail::Operand<First> first, const Rest&... rest) {
  const Span span = detail::passed(first).value.span;
  const std::vector<detail::Handle> axes = detail::build::remap(
      Kinds.letters.text, std::array{detail::passed(first), detail::argument(rest, span)...}, span);
  const auto head = detail::Access::make<Expr<First>>(axes[0]);
  if constexpr (sizeof...(Rest) == 0) {
    return detail::OneAxis<First>(head);
  } else {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple(head, detail::Access::make<Expr<value_t<Rest>>>(axes[I + 1])...);
    }(std::index_sequence_for<Rest...>{});
  }
}

/// The same, with the letters and the loops given at run time.
inline std::vector<Expr<Any>> remap(std::string_view kinds, const detail::Integers& loops, Span span = Span::here()) {
  return detail::untyped(detail::build::remap(kinds, loops, span));
}

}  // namespace axis
}  // namespace tirpp

/// \cond
template <class T>
struct std::tuple_size<tirpp::detail::OneAxis<T>> : std::integral_constant<std::size_t, 1> {};
template <class T>
struct std::tuple_element<0, tirpp::detail::OneAxis<T>> {
  using type = tirpp::Expr<T>;
};
/// \endcond
