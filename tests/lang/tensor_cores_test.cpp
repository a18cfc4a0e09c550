// What mma_sync and wgmma compute, in each of their types and layouts.
#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "devices.hpp"
#include "tirpp/tile/layout.hpp"

namespace {

using tp::f16;
using Index = tp::Expr<int>;

/// Small integers, so that every sum is exact, and with no symmetry that a wrong layout could keep.
template <class I>
auto a_at(const I& row, const I& k) {
  return (row * 7 + k * 3 + row * k) % 11 - 5;
}
template <class I>
auto b_at(const I& k, const I& column) {
  return (k * 5 + column * 2 + column * column * k) % 13 - 6;
}

/// Integers wrap, from a start near the end of their range.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, int, float>;
template <class T>
constexpr Sum<T> start = std::is_integral_v<T> ? Sum<T>(std::numeric_limits<int>::max() - 9) : Sum<T>(0.5);

/// A negative element is a large one in uint8.
template <class T>
std::vector<Sum<T>> product(int m, int n, int k) {
  const auto held = [](int x) { return std::same_as<T, std::uint8_t> ? x & 0xFF : x; };
  std::vector<Sum<T>> c;
  for (int cell = 0; cell < m * n; ++cell) {
    std::int64_t sum = 0;
    for (int i = 0; i < k; ++i) sum += held(a_at(cell / n, i)) * held(b_at(i, cell % n));
    c.push_back(static_cast<Sum<T>>(sum + start<T>));
  }
  return c;
}

/// Word `i` of this thread's part of a matrix.
template <class T, class Matrix>
tp::Expr<unsigned> word_of(const tp::tile::Fragment& fragment, Matrix matrix, int i) {
  const auto value = [&](int v) {
    return tp::cast<T>(matrix(fragment.row(tp::thread_id(), v), fragment.column(tp::thread_id(), v)));
  };
  if constexpr (sizeof(T) == 4) {
    return tp::reinterpret<unsigned>(value(i));
  } else if constexpr (sizeof(T) == 1) {
    return tp::reinterpret<unsigned>(tp::pack(value(4 * i), value(4 * i + 1), value(4 * i + 2), value(4 * i + 3)));
  } else {
    return tp::reinterpret<unsigned>(tp::pack(value(2 * i), value(2 * i + 1)));
  }
}

template <class T, int M = 16, int K = static_cast<int>(32 / sizeof(T))>
void check_mma(const tp::Device& device) {
  INFO(tp::dtype_of<T>.name(), " m ", M, " k ", K);
  const auto mma = tp::tile::Mma::of_warp(tp::dtype_of<T>);
  const auto kernel = tp::kernel("mma(c)", [&](tp::Buffer<Sum<T>, M, 8> out) {
    const auto lane = tp::thread_id(32);
    const auto a = [&](int i) { return word_of<T>(mma.a, a_at<Index>, i); };
    const auto b = [&](int i) { return word_of<T>(mma.b, b_at<Index>, i); };
    const auto d = [&] {
      if constexpr (K * sizeof(T) == 32) {
        return tp::mma_sync<T>(tp::pack(a(0), a(1), a(2), a(3)), tp::pack(b(0), b(1)), start<T>);
      } else if constexpr (M == 16) {
        return tp::mma_sync<T, K>(tp::pack(a(0), a(1)), b(0), start<T>);
      } else {
        return tp::mma_sync<T, K>(a(0), b(0), start<T>);
      }
    }();
    for (int i = 0; i < M / 4; ++i) out(mma.c.row(lane, i), mma.c.column(lane, i)) = d[i];
  });
  const tp::Tensor<Sum<T>> c(device, {M, 8});
  tp::compile(kernel, device)(c);
  CHECK(c.to_vector() == product<T>(M, 8, K));
  if (device.is_simulator()) CHECK(!tp::build(kernel, device.target()).cubin().empty());
}

/// Writes `rows` of one instruction's depth in a canonical layout, whose blocks have gaps between them.
template <class T, class Matrix>
tp::SharedMatrix laid_out(int rows, int swizzle, bool transposed, Matrix matrix) {
  constexpr int depth = 32 / sizeof(T);
  constexpr int chunk = 16 / sizeof(T);
  constexpr int near = 1024;
  constexpr int far = 9 * near;
  const int width = std::max(swizzle, 16) / static_cast<int>(sizeof(T));
  auto memory = tp::alloc_shared<T>({2 * far / sizeof(T)}, "matrix");
  for (auto i : tp::serial(tp::thread_id(), rows * depth, 128)) {
    const Index line = transposed ? i % depth : i / depth;
    const Index along = transposed ? i / depth : i % depth;
    // Blocks of 8 lines are `near` apart along m or n, and `far` along k.
    const Index block = line / 8 * (transposed ? far : near) + along / width * (transposed ? near : far);
    const Index key = line % 8 * (width / chunk) / 8;
    memory(block / static_cast<int>(sizeof(T)) + line % 8 * width + (along % width ^ (key * chunk))) =
        tp::cast<T>(matrix(i / depth, i % depth));
  }
  const bool swapped = transposed && swizzle != 0;
  return {memory(0), swizzle, swapped ? far : near, swapped ? near : far, transposed};
}

template <class T>
void check_wgmma(const tp::Device& device, int n, int swizzle, bool transposed, bool in_registers) {
  INFO(tp::dtype_of<T>.name(), " n ", n, " swizzle ", swizzle, " transposed ", transposed, " registers ", in_registers);
  const auto mma = tp::tile::Mma::of_warpgroup(tp::dtype_of<T>, n);
  const tp::Tensor<Sum<T>> c(device, {mma.m, n});
  tp::compile(tp::kernel("wgmma(c)",
                         [&](tp::Buffer<Sum<T>, 64, "n"> out) {
                           const auto t = tp::thread_id(128);
                           const auto a = laid_out<T>(mma.m, swizzle, transposed, a_at<Index>);
                           const auto b = laid_out<T>(n, swizzle, transposed, [](const Index& column, const Index& k) {
                             return b_at(k, column);
                           });
                           auto words = tp::alloc_local<unsigned>({4}, "words");
                           auto d = tp::alloc_local<Sum<T>>({n / 2}, "d");
                           for (int i = 0; i < 4; ++i) words(i) = word_of<T>(mma.a, a_at<Index>, i);
                           for (auto i : tp::unroll(n / 2)) d(i) = start<T>;
                           tp::fence_proxy_async();
                           tp::cta_sync();
                           tp::wgmma_fence();
                           in_registers ? tp::wgmma(n, d(0), words(0), b) : tp::wgmma(n, d(0), a, b);
                           tp::wgmma_commit();
                           tp::wgmma_wait(0);
                           for (auto i : tp::unroll(n / 2)) out(mma.c.row(t, i), mma.c.column(t, i)) = d(i);
                         }),
              device)(c);
  CHECK(c.to_vector() == product<T>(mma.m, n, mma.k));
}

}  // namespace

DEVICE_TEST("mma_sync has the layouts that tile::Mma gives, in each type") {
  for (const tp::Device& device : test::devices(80)) {
    check_mma<f16>(device);
    check_mma<tp::bf16>(device);
    check_mma<float>(device);
    check_mma<std::int8_t>(device);
    check_mma<std::uint8_t>(device);
  }
}

DEVICE_TEST("mma_sync has those layouts in fp8 too") {
  for (const tp::Device& device : test::devices(89)) {
    check_mma<tp::f8e4m3>(device);
    check_mma<tp::f8e5m2>(device);
  }
}

DEVICE_TEST("Turing's shapes of mma_sync have the first words of those layouts") {
  for (const tp::Device& device : test::devices(75)) {
    check_mma<f16, 16, 8>(device);
    check_mma<std::int8_t, 8, 16>(device);
    check_mma<std::uint8_t, 8, 16>(device);
  }
}

DEVICE_TEST("wgmma reads every canonical layout, in each type, and takes its first operand from registers") {
  for (const tp::Device& device : test::devices(90, 90)) {
    for (const int swizzle : {0, 32, 64, 128}) {
      check_wgmma<f16>(device, 24, swizzle, false, swizzle == 64);
      check_wgmma<tp::bf16>(device, 64, swizzle, true, false);
    }
    check_wgmma<float>(device, 8, 128, false, false);
    check_wgmma<float>(device, 40, 0, false, true);
    check_wgmma<tp::f8e4m3>(device, 40, 128, false, false);
    check_wgmma<tp::f8e5m2>(device, 8, 32, false, true);
    check_wgmma<std::int8_t>(device, 24, 64, false, true);
    check_wgmma<std::uint8_t>(device, 48, 0, false, false);
  }
}
