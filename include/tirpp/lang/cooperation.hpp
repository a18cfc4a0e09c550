// What threads do together: barriers, fences, shuffles, votes and atomics. Each happens once, where it is written.
#pragma once

#include <type_traits>

#include "tirpp/lang/value.hpp"

namespace tirpp {

/// The options of the warp shuffles.
struct ShuffleOptions {
  /// The warp is cut into groups of this many lanes, a power of two, and lanes are counted inside their group.
  int width = detail::warp_size;
  /// The lanes that take part. Each of them must run the shuffle, with this same mask.
  detail::Integer mask = 0xFFFFFFFFU;
};

namespace detail {

template <ir::Intrinsic Op>
struct ShuffleFunction {
  template <Input X>
  auto operator()(const X& value, const Integer& lane, const ShuffleOptions& options = {},
                  Span span = Span::here()) const {
    return typed<type_of<X>.dtype>(build::shuffle(Op, argument(value, span), lane, options.mask, options.width, span));
  }
};

template <ir::Intrinsic Op, class T>
concept the_gpu_has_no_such_atomic_for_this_type = is_any(dtype_of<T>) || has_atomic(Op, dtype_of<T>);

template <ir::Intrinsic Op, class T>
concept AtomicTarget = a_const_buffer_is_read_only<T> && the_gpu_has_no_such_atomic_for_this_type<Op, T>;

template <ir::Intrinsic Op>
struct AtomicFunction {
  template <class T, class X>
    requires AtomicTarget<Op, T> && Holds<T, X>
  auto operator()(Ref<T>&& element, const X& value, MemoryOrder order = MemoryOrder::relaxed,
                  MemoryScope scope = MemoryScope::device, Span span = Span::here()) const {
    [[maybe_unused]] const Handle old =
        build::atomic(Op, Access::handle(element), {argument(value, span)}, order, scope, span);
    if constexpr (Op != ir::Intrinsic::atomic_store) return Access::make<Expr<T>>(old);
  }
};

}  // namespace detail

/// Waits for every thread of the CTA that has not ended, and orders their memory accesses, like `__syncthreads`.
inline void cta_sync(Span span = Span::here()) { detail::build::cta_sync(span); }

/// Waits for the lanes of `mask` in this warp, and orders their memory accesses, like `__syncwarp`.
inline void warp_sync(const detail::Integer& mask = 0xFFFFFFFFU, Span span = Span::here()) {
  detail::build::warp_sync(mask, span);
}

/// Orders this thread's memory accesses, as the threads of `scope` see them.
inline void fence(MemoryOrder order = MemoryOrder::seq_cst, MemoryScope scope = MemoryScope::device,
                  Span span = Span::here()) {
  detail::build::fence(order, scope, span);
}

/// `shfl_idx(value, lane, options)` returns the value that `lane` has, like `__shfl_sync`. The value may have any type.
inline constexpr detail::ShuffleFunction<ir::Intrinsic::shfl_idx> shfl_idx;
/// `shfl_up(value, delta, options)` returns the value from `delta` lanes below, or its own if that is outside the
/// group.
inline constexpr detail::ShuffleFunction<ir::Intrinsic::shfl_up> shfl_up;
/// `shfl_down(value, delta, options)` returns the value from `delta` lanes above, or its own if that is outside the
/// group.
inline constexpr detail::ShuffleFunction<ir::Intrinsic::shfl_down> shfl_down;
/// `shfl_xor(value, bits, options)` returns the value of the lane whose index differs in `bits`, like
/// `__shfl_xor_sync`.
inline constexpr detail::ShuffleFunction<ir::Intrinsic::shfl_xor> shfl_xor;

/// A bit for each lane of `mask` in which `condition` holds. Each of those lanes must run it, with this same mask.
inline Expr<unsigned> ballot(const detail::Integer& condition, const detail::Integer& mask = 0xFFFFFFFFU,
                             Span span = Span::here()) {
  return detail::typed<dtype_of<unsigned>>(detail::build::ballot(condition, mask, span));
}

/// `atomic_add(A(i), value, order, scope)` adds to an element of global or shared memory, and returns its old value. By
/// default the order is relaxed and the scope is the device. It takes integers of 16 to 64 bits, f16, bf16, float and
/// double.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_add> atomic_add;
/// Like `atomic_add`, but keeps the smaller value.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_min> atomic_min;
/// Like `atomic_add`, but keeps the larger value.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_max> atomic_max;
/// Like `atomic_add`, with a bitwise and. It takes only integers.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_and> atomic_and;
/// Like `atomic_add`, with a bitwise or. It takes only integers.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_or> atomic_or;
/// Like `atomic_add`, with a bitwise exclusive or. It takes only integers.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_xor> atomic_xor;
/// Like `atomic_add`, but replaces the element with `value`.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_exchange> atomic_exchange;

/// Like `atomic_exchange`, but returns nothing.
inline constexpr detail::AtomicFunction<ir::Intrinsic::atomic_store> atomic_store;

/// Reads an element that other threads may be writing.
template <class T>
  requires detail::the_gpu_has_no_such_atomic_for_this_type<ir::Intrinsic::atomic_load, T>
auto atomic_load(Ref<T>&& element, MemoryOrder order = MemoryOrder::relaxed, MemoryScope scope = MemoryScope::device,
                 Span span = Span::here()) {
  return detail::typed<dtype_of<T>>(
      detail::build::atomic(ir::Intrinsic::atomic_load, detail::Access::handle(element), {}, order, scope, span));
}

/// Stores `desired` if the element has the bits of `expected`, and gives the old value either way.
template <class T, class X, class Y>
  requires detail::AtomicTarget<ir::Intrinsic::atomic_cas, T> && detail::Holds<T, X> && detail::Holds<T, Y>
auto atomic_cas(Ref<T>&& element, const X& expected, const Y& desired, MemoryOrder order = MemoryOrder::relaxed,
                MemoryScope scope = MemoryScope::device, Span span = Span::here()) {
  return detail::typed<dtype_of<T>>(
      detail::build::atomic(ir::Intrinsic::atomic_cas, detail::Access::handle(element),
                            {detail::argument(expected, span), detail::argument(desired, span)}, order, scope, span));
}

}  // namespace tirpp
