// A program of async_program.hpp as a kernel.
#pragma once

#include <array>
#include <cstdint>

#include "async_program.hpp"
#include "tirpp/lang.hpp"

namespace fuzz::async {

namespace tp = tirpp;

template <class T>
class Tracer {
 public:
  static tp::ir::PrimFunc trace(const Program& program) {
    return tp::kernel("instructions(x, y, shared, words, accumulators)",
                      [&](const tp::Buffer<const T, rows, columns>& x, const tp::Buffer<T, "stores", rows, columns>& y,
                          const tp::Buffer<T, "elements">& shared, const tp::Buffer<unsigned, "words_count">& words,
                          const tp::Buffer<float, "sums_count">& accumulators) {
                        tp::trace_once();
                        Tracer(program, x, y).run(shared, words, accumulators);
                      });
  }

 private:
  using Index = tp::Expr<int>;
  static constexpr int size = sizeof(T);
  static constexpr int columns = row_bytes / size;
  static constexpr int elements = slots * slot_bytes / size;

  Tracer(const Program& program, const tp::BufferOf<const T, 2>& x, const tp::BufferOf<T, 3>& y)
      : program_(&program), x_(x), y_(y), cta_(tp::cta_id(program.ctas)) {}

  void run(const tp::BufferOf<T, 1>& shared, const tp::BufferOf<unsigned, 1>& words,
           const tp::BufferOf<float, 1>& accumulators) const {
    if (program_->ctas > 1) tp::cluster_rank(program_->ctas);
    if (program_->hopper) {
      tp::if_(t_ == 0, [&] {
        for (int i = 0; i <= slots; ++i) tp::mbarrier_init(barriers_(i), i < slots ? 1 : threads);
      });
    }
    for (auto i : tp::serial(t_, elements, threads)) shared_(i) = x_(i / columns % rows, i % columns);
    for (auto i : tp::unroll(sums)) {
      for (const auto& each : sums_) each(i) = 0.5F;
    }
    tp::cta_sync();
    for (int i = 0; i < 4; ++i)
      words_(i) = tp::reinterpret<unsigned>(shared_(several<4 / size>((16 * t_ + 4 * i) / size)));
    take({Op::cta_sync}, 0);

    for (auto round : tp::serial(program_->rounds)) {
      for (const Step& step : program_->steps) take(step, round);
    }

    if (program_->hopper) tp::if_(t_ == 0, [] { tp::tma_wait(0); });
    if (program_->ctas > 1) tp::cluster_sync();
    const Index thread = cta_ * threads + t_;
    for (auto i : tp::serial(t_, elements, threads)) shared(cta_ * elements + i) = shared_(i);
    for (int i = 0; i < 4; ++i) words(thread * 4 + i) = words_(i);
    for (int which = 0; which < 2; ++which) {
      for (auto i : tp::unroll(sums)) accumulators((thread * 2 + which) * sums + i) = sums_[which](i);
    }
  }

  template <int Count>
  static auto several(const Index& first) {
    if constexpr (Count == 1) {
      return first;
    } else {
      return tp::lanes<Count>(first);
    }
  }

  static Index place(const Step& step, const Index& t, int bytes) {
    return step.slot * slot_bytes / size + (t * step.stride + step.offset) % (slot_bytes / bytes) * (bytes / size);
  }

  void take(const Step& step, const Index& round) const {
    const auto parity = [&](int barrier) { return (round * program_->phases[barrier] + step.count) % 2; };
    if (step.op >= Op::cta_sync && program_->hopper) tp::fence_proxy_async();
    switch (step.op) {
      case Op::copy:
      case Op::cp_async: return copy(step, round + 3 * cta_);
      case Op::ldmatrix:
      case Op::stmatrix: return step.count == 1 ? move<1>(step) : step.count == 2 ? move<2>(step) : move<4>(step);
      case Op::tma_load:
      case Op::tma_multicast:
      case Op::tma_store: return void(tp::if_(t_ == 0, [&] { move_box(step, round); }));
      case Op::mma:
      case Op::wgmma:
      case Op::wgmma_registers: return multiply(step);
      case Op::cp_async_wait: return tp::cp_async_wait(step.count);
      case Op::mbarrier_wait: return tp::mbarrier_wait(barriers_(step.slot), parity(step.slot));
      case Op::tma_wait_read: return void(tp::if_(t_ == 0, [&] { tp::tma_wait_read(step.count); }));
      case Op::wgmma_wait: return tp::wgmma_wait(step.count);
      case Op::cta_sync: return tp::cta_sync();
      case Op::barrier_sync: return tp::barrier_sync(1, threads);
      case Op::mbarrier_sync:
        tp::mbarrier_arrive(barriers_(slots));
        return tp::mbarrier_wait(barriers_(slots), parity(slots));
      case Op::cluster_sync: return tp::cluster_sync();
    }
  }

  void copy(const Step& step, const Index& shift) const {
    const int bytes = step.op == Op::copy ? size : step.count;
    for (auto i : tp::serial(t_, 4 * threads, threads)) {
      const Index from = (i * 7 + step.offset + shift) % (rows * row_bytes / bytes) * (bytes / size);
      if (step.op == Op::copy) {
        shared_(place(step, i, bytes)) = x_(from / columns, from % columns);
      } else {
        const tp::Expr<bool> valid = step.flag ? (i + shift) % 5 != 0 : tp::Expr<bool>(true);
        tp::cp_async(shared_(place(step, i, bytes)), x_(from / columns, from % columns), bytes, valid);
      }
    }
    if (step.op == Op::cp_async) tp::cp_async_commit();
  }

  template <int Count>
  void move(const Step& step) const {
    if (step.op == Op::stmatrix)
      return tp::stmatrix(shared_(place(step, t_, 16)), words_(several<Count>(0)), step.flag);
    words_(several<Count>(0)) = tp::ldmatrix<Count>(shared_(place(step, t_, 16)), step.flag);
  }

  void move_box(const Step& step, const Index& round) const {
    const int start = (step.slot * slot_bytes + step.offset) / size;
    const int left = step.left / size;
    if (step.op == Op::tma_store) {
      const Index which = cta_ * (program_->rounds * program_->stores + 1) + round * program_->stores + step.count;
      tp::tma_store(y_(which, step.top, left), shared_(start), {{1, step.height, step.width / size}, step.swizzle});
      return tp::tma_commit();
    }
    const tp::TmaBox box{{step.height, step.width / size}, step.swizzle};
    tp::mbarrier_arrive_expect(barriers_(step.slot), step.height * step.width);
    if (step.op == Op::tma_load)
      return tp::tma_load(shared_(start), x_(step.top + round + 3 * cta_, left), box, barriers_(step.slot));
    tp::if_(cta_ == step.accumulator,
            [&] { tp::tma_multicast(shared_(start), x_(step.top + round, left), box, barriers_(step.slot), 3); });
  }

  void multiply(const Step& step) const {
    const tp::BufferOf<float, 1>& d = sums_[step.accumulator];
    if (step.op == Op::mma) {
      const auto b = tp::ldmatrix<2>(shared_(place(step, t_, 16)));
      const int first = step.count / 2 - 4;
      d(tp::lanes<4>(first)) = tp::mma_sync<T>(words_(tp::lanes<4>(0)), b, d(tp::lanes<4>(first)));
      return;
    }
    const auto described = [&](const Matrix& matrix) {
      return tp::SharedMatrix{shared_(matrix.start / size), matrix.swizzle, matrix.stride, matrix.leading,
                              matrix.transposed};
    };
    tp::wgmma_fence();
    step.op == Op::wgmma ? tp::wgmma(step.count, d(0), described(step.a), described(step.b), step.flag)
                         : tp::wgmma(step.count, d(0), words_(0), described(step.b), step.flag);
    tp::wgmma_commit();
  }

  const Program* program_;
  tp::BufferOf<const T, 2> x_;
  tp::BufferOf<T, 3> y_;
  Index cta_;
  Index t_ = tp::thread_id(threads);
  tp::BufferOf<T, 1> shared_ = tp::alloc_shared<T>({elements}, "slots");
  tp::BufferOf<std::uint64_t, 1> barriers_ = tp::alloc_shared<std::uint64_t>({slots + 1}, "barriers");
  tp::BufferOf<unsigned, 1> words_ = tp::alloc_local<unsigned>({4}, "operand");
  std::array<tp::BufferOf<float, 1>, 2> sums_{tp::alloc_local<float>({sums}, "first"),
                                              tp::alloc_local<float>({sums}, "second")};
};

}  // namespace fuzz::async
