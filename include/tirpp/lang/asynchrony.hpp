// Copies that run beside the threads, and the barriers that they need. Each is the PTX instruction of its name.
//
// Lowering refuses one that the target lacks. An operand that names memory is an element, straight from indexing.
#pragma once

#include <initializer_list>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/lang/value.hpp"

namespace tirpp {

/// A box of a buffer parameter that TMA moves. In shared memory it is compact and row-major.
struct TmaBox {
  /// Its extent along each dimension of the buffer, from 1 to 256. A row is a multiple of 16 bytes.
  std::vector<int> shape;
  /// The TMA swizzle mode: 0 for none, or the bytes of a row, which are 32, 64 or 128. See `tile::Layout::swizzled`.
  int swizzle = 0;
};

namespace detail {

/// A parameter that takes an element for its address.
struct Address : Argument {
  template <class T>
  Address(Ref<T>&& element, Span span = Span::here()) : Argument{build::address(Access::handle(element), span)} {}
};

inline Argument constant_operand(int value) { return {.number = value}; }

inline Handle instruction(ir::Intrinsic op, std::initializer_list<Argument> operands, Span span, DataType result = {}) {
  return build::instruction(op, result, operands, span);
}

void tensor_copy(ir::Intrinsic op, Items<Argument> first, const TmaBox& box, Span span);

template <ir::Intrinsic Op>
struct PlainInstruction {
  void operator()(Span span = Span::here()) const { instruction(Op, {}, span); }
};

template <ir::Intrinsic Op>
struct CountInstruction {
  void operator()(int count, Span span = Span::here()) const { instruction(Op, {constant_operand(count)}, span); }
};

template <ir::Intrinsic Op>
struct MbarrierInstruction {
  void operator()(const Address& barrier, const Integer& value, Span span = Span::here()) const {
    instruction(Op, {barrier, value}, span);
  }
};

template <ir::Intrinsic Op>
struct NamedBarrierInstruction {
  void operator()(const Integer& id, int threads, Span span = Span::here()) const {
    instruction(Op, {id, constant_operand(threads)}, span);
  }
};

}  // namespace detail

/// Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory. Unless `valid`, it writes zeros, and `from`
/// may be out of bounds. From sm_80.
inline void cp_async(const detail::Address& to, const detail::Address& from, int bytes,
                     const detail::Integer& valid = true, Span span = Span::here()) {
  detail::instruction(ir::Intrinsic::cp_async, {to, from, valid, detail::constant_operand(bytes)}, span);
}

/// Makes one group of this thread's copies since the last.
inline constexpr detail::PlainInstruction<ir::Intrinsic::cp_async_commit> cp_async_commit;
/// `cp_async_wait(n)` waits until at most the thread's latest `n` groups are in flight.
inline constexpr detail::CountInstruction<ir::Intrinsic::cp_async_wait> cp_async_wait;

/// `barrier_sync(id, threads)` waits until that many threads, in whole warps, have come to barrier `id`, from 1 to 15.
inline constexpr detail::NamedBarrierInstruction<ir::Intrinsic::barrier_sync> barrier_sync;
/// `barrier_arrive(id, threads)` counts this warp towards a named barrier, and does not wait.
inline constexpr detail::NamedBarrierInstruction<ir::Intrinsic::barrier_arrive> barrier_arrive;

// All the rest are from sm_90.

/// `mbarrier_init(b(i), count)` makes a shared uint64 a barrier. Each of its phases ends once `count` threads have
/// arrived, and all the bytes that they announced have.
inline constexpr detail::MbarrierInstruction<ir::Intrinsic::mbarrier_init> mbarrier_init;

/// One arrival. Whoever waits for the phase is ordered after what this thread did before.
inline void mbarrier_arrive(const detail::Address& barrier, Span span = Span::here()) {
  detail::instruction(ir::Intrinsic::mbarrier_arrive, {barrier}, span);
}

/// `mbarrier_arrive_expect(b(i), bytes)` also announces the bytes of copies that the phase is to wait for.
inline constexpr detail::MbarrierInstruction<ir::Intrinsic::mbarrier_arrive_expect> mbarrier_arrive_expect;
/// `mbarrier_arrive_remote(b(i), rank)` arrives at that barrier in a CTA of the cluster. It hands back shared memory
/// that has been read, and publishes no write.
inline constexpr detail::MbarrierInstruction<ir::Intrinsic::mbarrier_arrive_remote> mbarrier_arrive_remote;
/// `mbarrier_wait(b(i), parity)` waits for the end of a phase: 0 for the first, 1 for the second, and so on in turn.
/// On a new barrier, 1 does not wait.
inline constexpr detail::MbarrierInstruction<ir::Intrinsic::mbarrier_wait> mbarrier_wait;

/// Starts a copy of the box at `corner`, an element of a buffer parameter, to shared memory that is aligned to 128
/// bytes. What lies outside the buffer reads as zero. All the box's bytes count towards `barrier`.
inline void tma_load(const detail::Address& to, const detail::Address& corner, const TmaBox& box,
                     const detail::Address& barrier, Span span = Span::here()) {
  detail::tensor_copy(ir::Intrinsic::tma_load, {to, corner, barrier}, box, span);
}

/// Starts a TMA load like `tma_load`, into the same address and barrier in several CTAs of the cluster. `ctas` has a
/// bit for the rank of each.
inline void tma_multicast(const detail::Address& to, const detail::Address& corner, const TmaBox& box,
                          const detail::Address& barrier, const detail::Integer& ctas, Span span = Span::here()) {
  detail::tensor_copy(ir::Intrinsic::tma_multicast, {to, corner, barrier, ctas}, box, span);
}

/// Starts a copy from shared memory to the box at `corner`. What lies past the buffer's end is left out. The corner is
/// not negative, and the launch checks that the buffer's rows are a multiple of 16 bytes.
inline void tma_store(const detail::Address& corner, const detail::Address& from, const TmaBox& box,
                      Span span = Span::here()) {
  detail::tensor_copy(ir::Intrinsic::tma_store, {from, corner}, box, span);
}

/// Makes one group of this thread's `tma_store`s since the last.
inline constexpr detail::PlainInstruction<ir::Intrinsic::tma_commit> tma_commit;
/// `tma_wait(n)` waits until at most the thread's latest `n` groups are in flight.
inline constexpr detail::CountInstruction<ir::Intrinsic::tma_wait> tma_wait;
/// `tma_wait_read(n)` is like `tma_wait`, but waits only until the older groups have read their shared memory.
inline constexpr detail::CountInstruction<ir::Intrinsic::tma_wait_read> tma_wait_read;

/// Lets TMA and `wgmma` see what threads have written, and overwrite what they have read. It stands between
/// the two: in those threads before their barrier, or in the one that starts the instruction.
inline constexpr detail::PlainInstruction<ir::Intrinsic::fence_proxy_async> fence_proxy_async;

/// `cta_sync` for all the CTAs of a cluster.
inline constexpr detail::PlainInstruction<ir::Intrinsic::cluster_sync> cluster_sync;

/// True in one lane of the warp, all of which must run it.
inline Expr<bool> elect(Span span = Span::here()) {
  return detail::typed<dtype_of<bool>>(detail::instruction(ir::Intrinsic::elect, {}, span, dtype_of<bool>));
}

/// `setmaxnreg_dec(n)` gives up registers, leaving `n` to each thread of the warpgroup.
/// It needs `Feature::setmaxnreg`.
inline constexpr detail::CountInstruction<ir::Intrinsic::setmaxnreg_dec> setmaxnreg_dec;
/// `setmaxnreg_inc(n)` waits until each thread of the warpgroup can have `n` registers.
/// It needs `Feature::setmaxnreg`.
inline constexpr detail::CountInstruction<ir::Intrinsic::setmaxnreg_inc> setmaxnreg_inc;

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lang/asynchrony.ipp"
#endif
