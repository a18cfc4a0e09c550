// The variants of the row kernels, and which suits which matrix.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "tirpp/kernels/tuned.hpp"

namespace tirpp::kernels {

/// How a row kernel treats its rows. The default takes any matrices.
struct RowVariant {
  /// Where a row is between the passes.
  enum class Keep : std::uint8_t { registers, shared, global };

  /// How a row is loaded and stored.
  enum class Access : std::uint8_t {
    chunks,  ///< 16 bytes at a time. Every row is aligned, and is whole chunks.
    ragged,  ///< The same, but for the two ends of a row. Both matrices start aligned, and their rows are skewed alike.
    elements,  ///< One at a time, at any alignment.
  };

  int threads = 256;  ///< For each row: a power of two, and at least two if it is ragged.
  int loads = 4;      ///< How many chunks each of them loads at once. In registers, that must cover the row.
  Keep keep = Keep::global;
  Access access = Access::elements;
  bool in_place = false;  ///< The output may be the input itself.

  friend bool operator==(const RowVariant&, const RowVariant&) = default;
};

namespace detail {

/// `columns_aligned` says whether what `Row::columns` reads starts on a chunk.
template <class X, class T>
RowVariant choose_row_variant(const Tensor<X>& x, const Tensor<T>& y, bool columns_aligned = true) {
  RowVariant variant;
  if (x.shape().size() != 2 || x.shape() != y.shape()) return variant;  // The launch says what is wrong.
  variant.in_place = x.data() == y.data() && x.strides() == y.strides();
  if (starts_aligned(x) && starts_aligned(y) && row_skew(x) == row_skew(y)) {
    variant.access = is_chunked(x) && columns_aligned ? RowVariant::Access::chunks : RowVariant::Access::ragged;
  }
  const bool ragged = variant.access == RowVariant::Access::ragged;
  const std::int64_t chunks =
      std::max<std::int64_t>(ragged ? x.shape()[1] / width<T> : ceildiv(x.shape()[1], width<T>), ragged ? 2 : 1);
  const auto power_of_two = [](std::int64_t count) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  };

  // 512 threads of 32 floats each leave room for a second CTA, which loads while the first computes.
  if (chunks * width<T> <= 512 * 32) {
    variant.keep = RowVariant::Keep::registers;
    // Eight neighbouring chunks are a cache line.
    variant.threads = std::clamp(power_of_two(ceildiv(chunks, 4)), std::min(power_of_two(chunks), 8), 512);
    variant.loads = static_cast<int>(ceildiv(chunks, variant.threads));
    return variant;
  }
  const auto fits = [&](int threads, int ctas) {
    constexpr int overhead = 2048;  // The reductions' and the driver's.
    return ctas * (ceildiv(chunks, threads) * threads * chunk_bytes + overhead) <=
           x.device().target().max_shared_bytes();
  };
  variant.threads = fits(512, 2) ? 512 : 1024;
  variant.keep = fits(variant.threads, 1) ? RowVariant::Keep::shared : RowVariant::Keep::global;
  return variant;
}

/// What tuning tries: `usual`, other numbers of threads, and a long row read twice instead of kept.
template <class X>
Variants<RowVariant> row_variants(const RowVariant& usual, const Tensor<X>& x) {
  using enum RowVariant::Keep;
  Variants<RowVariant> all;
  const auto add = [&](int threads, std::int64_t loads, RowVariant::Keep keep) {
    const char* place = keep == registers ? "registers" : keep == shared ? "shared" : "global";
    all.emplace_back("threads=" + std::to_string(threads) + " loads=" + std::to_string(loads) + " keep=" + place,
                     RowVariant{threads, static_cast<int>(loads), keep, usual.access, usual.in_place});
  };
  if (usual.keep != registers) {
    for (const int threads : {256, 512, 1024}) {
      add(threads, usual.loads, global);
      if (usual.keep == shared) add(threads, usual.loads, shared);
    }
    return all;
  }
  add(usual.threads, usual.loads, registers);
  const std::int64_t chunks = std::max<std::int64_t>(ceildiv(x.shape()[1], width<X>), 1);
  for (const int threads : {usual.threads / 2, usual.threads * 2, usual.threads * 4}) {
    if (threads >= 2 && threads <= std::min<std::int64_t>(2 * chunks, 1024) &&
        ceildiv(chunks, threads) * width<X> <= 64)
      add(threads, ceildiv(chunks, threads), registers);
  }
  return all;
}

}  // namespace detail
}  // namespace tirpp::kernels
