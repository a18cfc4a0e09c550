// The transpose of a matrix.
#pragma once

#include <tuple>

#include "tirpp/detail/kernels/tuned.hpp"

namespace tirpp::kernels {
namespace detail {

/// The first row and column of the CTA's square of `side` elements. The grid has one axis, since only x is long enough.
template <class T>
auto tile_corner(const BufferOf<const T, 2>& x, int side) {
  const auto across = ceildiv(x.extent(1), side);
  const auto cta = cta_id(ceildiv(x.extent(0), side) * across);
  return std::tuple{cta / across * side, cta % across * side};
}

/// Each thread turns a square of chunks in its registers. A warp reads 128 bytes of a row and writes 64, so every
/// sector is whole, with no shared memory and no barrier.
template <Real T>
void transpose_chunks(const BufferOf<const T, 2>& x, const BufferOf<T, 2>& y) {
  constexpr int side = width<T>;
  assert_(x.extent(0) % side == 0 && x.extent(1) % side == 0, "this variant takes rows of whole 16-byte chunks");
  const auto [top, left] = tile_corner(x, 16 * side);
  const auto [across, down, half] = thread_id(8, 16, 2);
  const auto i = let(top + down * side, "row");
  const auto j = let(left + (half * 8 + across) * side, "column");
  if_(i < x.extent(0) && j < x.extent(1), [&] {
    auto square = alloc_local<T>({side, side}, "square");
    for (auto r : unroll(side)) square(r, lanes<side>(0)) = x(i + r, lanes<side>(j));
    for (auto c : unroll(side)) {
      Local<Chunk<T>> turned;
      for (auto r : unroll(side)) turned[r] = square(r, c);
      y(j + c, lanes<side>(i)) = turned;
    }
  });
}

/// A tile goes through shared memory, whose rows are one bank longer than they need be, so no column has a conflict.
template <Real T>
void transpose_elements(const BufferOf<const T, 2>& x, const BufferOf<T, 2>& y) {
  constexpr int side = 64;
  constexpr int rows_at_once = 4;
  const auto [top, left] = tile_corner(x, side);
  const auto [across, down] = thread_id(side, rows_at_once);
  const auto i = let(top, "top");
  const auto j = let(left, "left");
  auto tile = alloc_shared<T>({side, side + 4 / sizeof(T)}, "tile");
  auto held = alloc_local<T>({side / rows_at_once}, "held");
  // All the loads go first, so that they are in flight together.
  for (auto k : unroll(side / rows_at_once)) {
    const auto r = i + k * rows_at_once + down;
    held(k) = if_then_else(r < x.extent(0) && j + across < x.extent(1), x(r, j + across), 0);
  }
  for (auto k : unroll(side / rows_at_once)) tile(k * rows_at_once + down, across) = held(k);
  cta_sync();
  for (auto k : unroll(side / rows_at_once)) {
    const auto c = k * rows_at_once + down;
    if_(j + c < x.extent(1) && i + across < x.extent(0), [&] { y(j + c, i + across) = tile(across, c); });
  }
}

}  // namespace detail

/// How a transpose moves its elements. The default takes any matrices.
struct TransposeVariant {
  /// 16 bytes at a time. The rows of both matrices must be whole, aligned chunks of that size.
  bool chunks = false;

  friend bool operator==(const TransposeVariant&, const TransposeVariant&) = default;
};

/// The kernel `transpose(x, y)`.
template <detail::Real T>
auto transpose_kernel(TransposeVariant variant = {}) {
  return kernel("transpose(x, y)", [=](Strided<const T, "m", "n"> x, Strided<T, "n", "m"> y) {
    variant.chunks ? detail::transpose_chunks<T>(x, y) : detail::transpose_elements<T>(x, y);
  });
}

/// The options of `transpose`.
struct TransposeOptions {
  Stream stream{};                    ///< The CUDA stream to launch on.
  const TuneOptions* tune = nullptr;  ///< Tries the variants, once for each shape, and takes the fastest.
};

/// `y[j, i] = x[i, j]`, bit for bit. The two may not overlap.
template <detail::Real T, detail::InputOf<T> X>
void transpose(const Tensor<X>& x, const Tensor<T>& y, TransposeOptions options = {}, Span span = Span::here()) {
  const auto make = [](TransposeVariant variant) { return transpose_kernel<T>(variant); };
  const TransposeVariant usual{.chunks = detail::is_chunked(x) && detail::is_chunked(y)};
  const auto variants = [] {
    return detail::Variants<TransposeVariant>{{"chunks", {.chunks = true}}, {"elements", {}}};
  };
  detail::launch_best(span, x.device(), options, usual, variants, make, x, y);
}

}  // namespace tirpp::kernels
