// What the ready kernels share: 16-byte chunks, and reductions across threads.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "tirpp/lang.hpp"
#include "tirpp/runtime/executable.hpp"

namespace tirpp::kernels::detail {

/// The element types of the ready kernels.
template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, f16> || std::same_as<T, bf16>;

/// An input tensor's element type, which may be const.
template <class X, class T>
concept InputOf = std::same_as<std::remove_const_t<X>, T>;

inline constexpr int warp = 32;
inline constexpr int chunk_bytes = 16;

/// How many elements the widest access moves.
template <class T>
inline constexpr int width = chunk_bytes / sizeof(T);

template <class T>
using Chunk = Vec<T, width<T>>;

/// A chunk as it is loaded. Unpacked under the guard of its load, it would make each load wait for the one before.
using Words = Vec<unsigned, 4>;

template <class T>
bool starts_aligned(const Tensor<T>& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % chunk_bytes == 0;
}

/// How far into a chunk each row of a matrix starts, from where the row above did.
template <class T>
std::int64_t row_skew(const Tensor<T>& matrix) {
  return matrix.shape()[0] > 1 ? matrix.strides()[0] % width<T> : 0;
}

/// Whether `tensor` is a matrix whose rows are made of whole, aligned chunks.
template <class T>
bool is_chunked(const Tensor<T>& tensor) {
  return tensor.shape().size() == 2 && starts_aligned(tensor) && row_skew(tensor) == 0 &&
         tensor.shape()[1] % width<T> == 0;
}

/// `combine` over the lanes of a vector, as a tree.
template <class Combine, Value V>
Expr<float> reduce_lanes(Combine combine, const V& vector) {
  constexpr int count = dtype_of<value_t<V>>.lanes();
  std::array<Expr<float>, count> parts;
  const auto terms = let(vector, "terms");
  for (int l = 0; l < count; ++l) parts[l] = terms[l];
  for (int half = count / 2; half > 0; half /= 2) {
    for (int l = 0; l < half; ++l) parts[l] = combine(parts[l], parts[l + half]);
  }
  return parts[0];
}

/// `combine` over each group of `threads` neighbouring threads, given to all of them. A group is a power of two, and
/// either within a warp or the whole CTA.
template <class Combine>
Expr<float> reduce_threads(Combine combine, const Expr<float>& value, int threads) {
  auto total = local(value, "total");
  const auto butterfly = [&](int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) total = combine(total, shfl_xor(total, distance));
  };
  butterfly(std::min(threads, warp));
  if (const int warps = threads / warp; warps > 1) {
    auto partial = alloc_shared<float>({warps}, "partial");
    if_(lane_id() == 0, [&] { partial(warp_id()) = total; });
    cta_sync();
    total = partial(lane_id() % warps);
    butterfly(warps);
  }
  return total;
}

}  // namespace tirpp::kernels::detail
