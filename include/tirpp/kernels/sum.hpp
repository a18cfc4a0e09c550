// The sum of all the elements of a tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "tirpp/detail/kernels/tuned.hpp"

namespace tirpp::kernels {

/// How a sum is spread over the GPU.
struct SumVariant {
  /// One CTA needs one launch. Several need one more, which adds their sums.
  bool one_cta = false;

  friend bool operator==(const SumVariant&, const SumVariant&) = default;
};

namespace detail {

inline constexpr int sum_threads = 256;
inline constexpr int sum_loads = 4;

/// Sets `total(0)` to the sum of `count` items. `add(own, start)` adds to `own` those of the thread's items
/// `start`, `start + sum_threads` and so on, `sum_loads` in all, that exist. `rest(own, start)` adds anything else,
/// and is given each thread's first `start`.
template <class Add, class Rest>
void sum_items(const Buffer<float, 1>& total, const Expr<std::int64_t>& count, bool one_cta, Add add, Rest rest) {
  constexpr int tile = sum_threads * sum_loads;
  constexpr int ctas_per_sm = 2048 / sum_threads;
  const auto ctas = one_cta ? Expr<int>(1) : cast<int>(min(count / tile + 1, sm_count() * ctas_per_sm));
  const auto sum_in_cta = [](const BufferOf<float, 1>& to, const Expr<int>& at, const Expr<float>& own) {
    const auto all = reduce_threads(std::plus{}, own, sum_threads);
    if_(thread_id() == 0, [&] { to(at) = all; });
  };
  const BufferOf<float, 1> sums = one_cta ? BufferOf<float, 1>(total) : alloc_buffer<float>({ctas}, "sums");
  device_entry([&] {
    const auto cta = cta_id(ctas);
    const auto first = cast<std::int64_t>(cta) * tile + thread_id(sum_threads);
    auto own = local(0.0F, "own");
    for (auto start : serial(first, count, cast<std::int64_t>(ctas) * tile)) add(own, start);
    rest(own, first);
    sum_in_cta(sums, cta, own);
  });
  if (one_cta) return;
  device_entry([&] {
    auto own = local(0.0F, "own");
    for (auto cta : serial(thread_id(sum_threads), ctas, sum_threads)) own += sums(cta);
    sum_in_cta(total, 0, own);
  });
}

/// The kernel for a matrix whose rows are not end to end.
template <Real T>
auto sum_rows_kernel(bool one_cta) {
  return kernel("sum_rows(x, total)", [=](Strided<const T, "m", "n"> x, Buffer<float, 1> total) {
    const auto n = x.extent64(1);
    const auto count = x.extent64(0) * n;
    const auto add = [&](auto& own, const auto& start) {
      Expr<float> terms = 0;
      for (int k = 0; k < sum_loads; ++k) {
        const auto i = start + k * sum_threads;
        const auto term = [&] { return cast<float>(x(i / n, i % n)); };
        terms += k == 0 ? term() : if_then_else(i < count, term, 0);
      }
      own += terms;
    };
    sum_items(total, count, one_cta, add, [](const auto&...) {});
  });
}

}  // namespace detail

/// The kernel `sum(head, x, total)`: the sum of `head`, which is less than 16 bytes, and `x`, which is aligned to 16.
template <detail::Real T>
auto sum_kernel(SumVariant variant = {}) {
  return kernel("sum(head, x, total)", [=](Buffer<const T, "h"> head, Buffer<const T, "n"> x, Buffer<float, 1> total) {
    constexpr int width = detail::width<T>;
    assert_(head.extent(0) < width, "the head must be less than 16 bytes");
    const auto chunks = x.extent64(0) / width;
    const auto add = [&](auto& own, const auto& start) {
      // All the loads go first, so that they are in flight together.
      auto held = alloc_local<detail::Words>({detail::sum_loads}, "held");
      for (auto k : unroll(detail::sum_loads)) {
        const auto chunk = let(start + k * detail::sum_threads, "chunk");
        held(k) = if_then_else(chunk < chunks, reinterpret<detail::Words>(x(lanes<width>(chunk * width))), 0);
      }
      auto sums = local<Vec<float, width>>(-0.0F, "sums");
      for (auto k : unroll(detail::sum_loads)) sums += reinterpret<detail::Chunk<T>>(held(k));
      own += detail::reduce_lanes(std::plus{}, sums);
    };
    detail::sum_items(total, chunks, variant.one_cta, add, [&](auto& own, const auto& i) {
      if_(i < head.extent(0), [&] { own += head(i); });
      if_(i < x.extent64(0) % width, [&] { own += x(chunks * width + i); });
    });
  });
}

/// The options of `sum`.
struct SumOptions {
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// Sets the one element of `total` to the sum of `x`, computed in float. `x` is compact, of any rank, or a strided
/// vector or matrix. The order of the additions is fixed, so every run gives the same bits.
template <class X>
  requires detail::Real<std::remove_const_t<X>>
void sum(const Tensor<X>& x, const Tensor<float>& total, SumOptions options = {}, Span span = Span::here()) {
  using T = std::remove_const_t<X>;
  const Tensor<float> one = total.size() == 1 ? total.view({1}) : total;
  const SumVariant usual{.one_cta = x.size() * sizeof(T) <= 64 * 1024};
  const auto variants = [&] {
    detail::Variants<SumVariant> all{{"many CTAs", {}}};
    // Beyond this, one CTA is sure to be slower, and its long sums are less exact.
    if (x.size() * sizeof(T) <= 4 << 20) all.emplace_back("one CTA", SumVariant{.one_cta = true});
    return all;
  };
  if (!x.is_compact()) {
    const auto make = [](SumVariant variant) { return detail::sum_rows_kernel<T>(variant.one_cta); };
    const Tensor<X> rows = x.shape().size() == 1 ? x.view({x.size(), 1}, {x.strides()[0], 1}) : x;
    return detail::launch_best(span, x.device(), options, usual, variants, make, rows, one);
  }
  const auto to_chunk =
      static_cast<std::int64_t>((0 - reinterpret_cast<std::uintptr_t>(x.data())) % detail::chunk_bytes / sizeof(T));
  const std::int64_t head = std::min(x.size(), to_chunk);
  const auto make = [](SumVariant variant) { return sum_kernel<T>(variant); };
  detail::launch_best(span, x.device(), options, usual, variants, make, x.view({head}),
                      x.view({x.size() - head}, {}, head), one);
}

}  // namespace tirpp::kernels
