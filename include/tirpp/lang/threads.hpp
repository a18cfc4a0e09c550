// The shape of a launch, and a thread's place in it. A kernel that declares no shape is one thread.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "tirpp/lang/value.hpp"

namespace tirpp {
namespace detail {

/// An axis counts in `int`, unless its extent is traced in a type that `int` does not hold.
template <class... Extents>
using AxisIndex = Expr<std::conditional_t<(is_any(type_of<Extents>.dtype) || ...), Any,
                                          std::conditional_t<(Holds<int, Extents> && ...), int, std::int64_t>>>;

template <ThreadIndex Level>
struct AxesFunction {
  Expr<int> operator()(Span span = Span::here()) const {
    return typed<dtype_of<int>>(build::thread_index(Level, span));
  }

  template <must_be_a_scalar_integer X>
  auto operator()(const X& x, Span span = Span::here()) const {
    return Access::make<AxisIndex<X>>(build::declare_axes(Level, std::array{argument(x, span)}, span)[0]);
  }

  template <must_be_a_scalar_integer X, must_be_a_scalar_integer Y>
  auto operator()(const X& x, const Y& y, Span span = Span::here()) const {
    return declare(span, x, y);
  }

  template <must_be_a_scalar_integer X, must_be_a_scalar_integer Y, must_be_a_scalar_integer Z>
  auto operator()(const X& x, const Y& y, const Z& z, Span span = Span::here()) const {
    return declare(span, x, y, z);
  }

 private:
  template <class... Extents>
  static std::tuple<AxisIndex<Extents>...> declare(Span span, const Extents&... extents) {
    const std::vector<Handle> indices = build::declare_axes(Level, std::array{argument(extents, span)...}, span);
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple(Access::make<AxisIndex<Extents>>(indices[I])...);
    }(std::index_sequence_for<Extents...>{});
  }
};

template <ThreadIndex Unit>
struct UnitFunction {
  Expr<int> operator()(Span span = Span::here()) const { return typed<dtype_of<int>>(build::thread_index(Unit, span)); }

  Expr<int> operator()(int count, Span span = Span::here()) const {
    build::declare_count(Unit, count, span);
    return (*this)(span);
  }
};

}  // namespace detail

/// Declares a grid of one to three extents, x first, and gives the CTA's index along each. The extents may depend on
/// parameters and on `sm_count()`, and a second declaration must agree. With none: the flat index, x fastest.
inline constexpr detail::AxesFunction<detail::ThreadIndex::cta> cta_id;

/// Like `cta_id`, for the threads of a CTA: it declares `blockDim` and returns `threadIdx`. A CTA has at most 1,024.
inline constexpr detail::AxesFunction<detail::ThreadIndex::thread> thread_id;

/// The thread's warp in its CTA. `warp_id(4)` also declares a CTA of four warps.
inline constexpr detail::UnitFunction<detail::ThreadIndex::warp> warp_id;

/// The thread's group of four warps in its CTA. `warpgroup_id(2)` also declares a CTA of two warpgroups.
inline constexpr detail::UnitFunction<detail::ThreadIndex::warpgroup> warpgroup_id;

/// The thread's place in its warp. `lane_id(32)` also declares a CTA of one warp, unless something else declares one.
inline constexpr detail::UnitFunction<detail::ThreadIndex::lane> lane_id;

/// Declares one axis of the launch, from "blockIdx.x" to "threadIdx.z", and gives the index along it.
template <detail::must_be_a_scalar_integer X>
auto launch_thread(std::string_view tag, const X& extent, Span span = Span::here()) {
  return detail::Access::make<detail::AxisIndex<X>>(
      detail::build::launch_thread({tag}, detail::argument(extent, span), nullptr, span));
}

/// The same for `body(index)` alone. At the top of a kernel, each such call is a launch of its own.
template <detail::must_be_a_scalar_integer X, std::invocable<detail::AxisIndex<X>> Body>
void launch_thread(std::string_view tag, const X& extent, Body&& body, Span span = Span::here()) {
  const auto run = [&](const detail::Handle& index) { body(detail::Access::make<detail::AxisIndex<X>>(index)); };
  detail::build::launch_thread({tag}, detail::argument(extent, span), run, span);
}

/// The index along an axis that a `launch_thread(index, extent)` is yet to declare.
inline Expr<int> env_thread(std::string_view tag, Span span = Span::here()) {
  return detail::typed<dtype_of<int>>(detail::build::env_thread(tag, span));
}

/// Declares the axis of an `env_thread`, for the rest of the scope.
inline void launch_thread(const Expr<int>& index, const Expr<int>& extent, Span span = Span::here()) {
  detail::build::launch_thread({.variable = detail::argument(index, span).value}, detail::argument(extent, span),
                               nullptr, span);
}
/// Declares the axis of an `env_thread`, for `body()` alone.
template <std::invocable Body>
void launch_thread(const Expr<int>& index, const Expr<int>& extent, Body&& body, Span span = Span::here()) {
  detail::build::launch_thread(
      {.variable = detail::argument(index, span).value}, detail::argument(extent, span),
      [&](const detail::Handle& /*index*/) { body(); }, span);
}

/// Makes each `size` neighbouring CTAs along x a cluster, and gives the CTA's place in its own. They run at the same
/// time, and can signal each other. It needs sm_90, and a grid that is a multiple of `size`, which is at most 8.
inline Expr<int> cluster_rank(int size, Span span = Span::here()) {
  detail::build::declare_cluster(size, span);
  const detail::Argument flat{detail::build::thread_index(detail::ThreadIndex::cta, span)};
  return detail::typed<dtype_of<int>>(detail::build::apply(ir::Kind::Mod, {flat, {.number = size}}, span));
}

/// How many threads a CTA has.
inline Expr<int> cta_size(Span span = Span::here()) {
  return detail::typed<dtype_of<int>>(detail::build::thread_index(detail::ThreadIndex::cta_size, span));
}

/// How many multiprocessors the device has. It is known at the launch, so a grid can depend on it.
inline Expr<int> sm_count(Span span = Span::here()) {
  return detail::typed<dtype_of<int>>(detail::build::query(ir::Intrinsic::sm_count, span));
}

/// How many of a launch's clusters the device runs at once, and at least 1. It is known where `sm_count()` is.
/// Compiling throws `CompileError` unless exactly one launch of the kernel has a `cluster_rank`, and the sizes of its
/// CTA and its shared memory are constants.
inline Expr<int> max_active_clusters(Span span = Span::here()) {
  return detail::typed<dtype_of<int>>(detail::build::query(ir::Intrinsic::max_active_clusters, span));
}

/// Limits the registers, so that `count` CTAs fit on one multiprocessor.
inline void min_ctas_per_sm(int count, Span span = Span::here()) { detail::build::min_ctas_per_sm(count, span); }

/// One launch of a function that has several. They run in order, and each declares its own shape.
template <std::invocable Body>
void device_entry(Body&& body, Span span = Span::here()) {
  detail::build::device_entry([&] { static_cast<void>(body()); }, span);
}

/// The target that the kernel is being traced for.
inline Target target(Span span = Span::here()) { return detail::build::target(span); }

}  // namespace tirpp
