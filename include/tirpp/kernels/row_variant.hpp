// The variants of the row kernels, and which suits which matrix.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "tirpp/detail/kernels/tuned.hpp"

namespace tirpp::kernels {

/// The configuration of a `softmax` or `rms_norm` kernel. The default takes any matrices.
struct RowVariant {
  /// Where a row is between the passes.
  enum class Keep : std::uint8_t {
    registers,  ///< In the threads' registers, so it is read once.
    shared,     ///< In shared memory, so it is read once.
    global,     ///< In global memory, so it is read twice.
  };

  /// How a row is loaded and stored. For `chunks` and `ragged`, both matrices must start on a 16-byte boundary.
  enum class Access : std::uint8_t {
    chunks,    ///< 16 bytes at a time. Each row starts and ends so aligned.
    ragged,    ///< Likewise, except at the ends of rows that are misaligned alike.
    elements,  ///< One element at a time, at any alignment.
  };

  /// The threads for each row, or for each part of one. It is a power of two, and at least 2 for ragged rows.
  int threads = 256;
  /// The 16-byte loads that each thread has in flight, from 1 to 16. In registers, they must cover the row.
  int loads = 4;
  Keep keep = Keep::global;          ///< Where the row stays between the passes.
  Access access = Access::elements;  ///< The alignment that the kernel relies on.
  bool in_place = false;             ///< The output may be the input itself.
  /// How many CTAs, of at least 64 threads, share a row: up to 128. From sm_90, up to 8 are a cluster. Others take two
  /// launches, which each read the row.
  int parts = 1;

  friend bool operator==(const RowVariant&, const RowVariant&) = default;
};

namespace detail {

inline constexpr int most_row_parts = 128;
/// A thread holds this many floats of a row in 64 registers, which lets a multiprocessor have 1,024 such threads.
inline constexpr int held_floats = 32;

inline bool is_one_cluster(int parts, Target target) { return parts > 1 && parts <= target.max_cluster_ctas(); }

inline int power_of_two(std::int64_t count) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// How many CTAs should share each of `m` rows of `n` elements.
inline int choose_row_parts(std::int64_t m, std::int64_t n, const Device& device) {
  constexpr int in_small_cta = 512 * held_floats;
  constexpr int in_large_cta = 1024 * held_floats;
  constexpr int shortest_part = 4096;
  if (m == 0 || n <= in_small_cta || n >= 1 << 30) return 1;
  // A few rows are spread over the device.
  const auto to_fill =
      static_cast<int>(std::min({device.sm_count() / m, n / shortest_part, std::int64_t{most_row_parts}}));
  const int spread = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(to_fill, 1))));
  const int cluster = device.target().max_cluster_ctas();
  if (!device.target().has(Feature::clusters) || n > cluster * in_large_cta) return spread;
  // A cluster keeps a long row in its registers. A second launch pays only where clusters leave half the device idle.
  if (spread > 2 * cluster) return spread;
  const std::int64_t to_hold =
      n <= in_large_cta ? 1 : ceildiv(n, n <= cluster * in_small_cta ? in_small_cta : in_large_cta);
  return std::max(static_cast<int>(to_hold), std::min(spread, cluster));
}

/// Sets the threads, the loads and the place for rows of so many chunks, which are in `variant.parts`.
inline RowVariant fit_row(RowVariant variant, std::int64_t row_chunks, int lanes, Target target) {
  const std::int64_t chunks = ceildiv(row_chunks, variant.parts);
  // 512 threads leave room for a second CTA, which loads while the first computes.
  if (chunks * lanes <= 1024 * held_floats) {
    variant.keep = RowVariant::Keep::registers;
    // Eight neighbouring chunks are a cache line.
    const int fewest = variant.parts > 1 ? 64 : std::min(power_of_two(chunks), 8);
    variant.threads =
        std::clamp(power_of_two(ceildiv(chunks, 4)), fewest, chunks * lanes <= 512 * held_floats ? 512 : 1024);
    variant.loads = static_cast<int>(ceildiv(chunks, variant.threads));
    return variant;
  }
  const auto fits = [&](int threads, int ctas) {
    constexpr int overhead = 2048;  // The reductions' and the driver's.
    return ctas * (ceildiv(chunks, threads) * threads * chunk_bytes + overhead) <= target.max_shared_bytes();
  };
  variant.threads = fits(512, 2) ? 512 : 1024;
  variant.loads = 4;
  variant.keep = variant.parts == 1 && fits(variant.threads, 1) ? RowVariant::Keep::shared : RowVariant::Keep::global;
  return variant;
}

template <class X>
std::int64_t row_chunks(const Tensor<X>& x, RowVariant::Access access) {
  const bool ragged = access == RowVariant::Access::ragged;
  return std::max<std::int64_t>(ragged ? x.shape()[1] / width<X> : ceildiv(x.shape()[1], width<X>), ragged ? 2 : 1);
}

/// `columns_aligned` says whether what `Row::columns` reads starts on a chunk.
template <class X, class T>
RowVariant choose_row_variant(const Tensor<X>& x, const Tensor<T>& y, bool columns_aligned = true) {
  RowVariant variant;
  if (x.shape().size() != 2 || x.shape() != y.shape()) return variant;  // The launch says what is wrong.
  variant.in_place = x.data() == y.data() && x.strides() == y.strides();
  if (starts_aligned(x) && starts_aligned(y) && row_skew(x) == row_skew(y)) {
    variant.access = is_chunked(x) && columns_aligned ? RowVariant::Access::chunks : RowVariant::Access::ragged;
  }
  variant.parts = choose_row_parts(x.shape()[0], x.shape()[1], x.device());
  return fit_row(variant, row_chunks(x, variant.access), width<T>, x.device().target());
}

/// As tuning names it.
inline std::string name_of(const RowVariant& variant) {
  using enum RowVariant::Keep;
  return tirpp::detail::concat("threads=", variant.threads, " loads=", variant.loads, " keep=",
                               variant.keep == registers ? "registers"
                               : variant.keep == shared  ? "shared"
                                                         : "global",
                               variant.parts > 1 ? " parts=" + std::to_string(variant.parts) : "");
}

/// What tuning tries: `usual`, other numbers of threads and of parts, and a long row read twice instead of kept.
template <class X>
Variants<RowVariant> row_variants(const RowVariant& usual, const Tensor<X>& x) {
  using enum RowVariant::Keep;
  Variants<RowVariant> all;
  const auto add = [&](const RowVariant& variant) {
    if (std::ranges::count(all, variant, &Variants<RowVariant>::value_type::second) == 0)
      all.emplace_back(name_of(variant), variant);
  };
  const auto with = [&](int threads, std::int64_t loads, RowVariant::Keep keep, int parts) {
    return RowVariant{threads, static_cast<int>(loads), keep, usual.access, usual.in_place, parts};
  };
  add(usual);
  if (x.shape().size() != 2) return all;
  const std::int64_t chunks = row_chunks(x, usual.access);
  if (chunks * width<X> > 512 * held_floats) {
    for (const int parts : {1, usual.parts / 2, std::min(usual.parts * 2, most_row_parts)}) {
      if (parts >= 1) add(fit_row(with(0, 0, global, parts), chunks, width<X>, x.device().target()));
    }
    for (const int threads : {256, 512, 1024}) {
      add(with(threads, 4, global, 1));
      if (2 * chunks * chunk_bytes < x.device().target().max_shared_bytes() || usual.keep == shared)
        add(with(threads, 4, shared, 1));
    }
    return all;
  }
  for (const int threads : {usual.threads / 2, usual.threads * 2, usual.threads * 4}) {
    if (threads >= 2 && threads <= std::min<std::int64_t>(2 * chunks, 1024) &&
        ceildiv(chunks, threads) * width<X> <= 64)
      add(with(threads, ceildiv(chunks, threads), registers, 1));
  }
  return all;
}

}  // namespace detail
}  // namespace tirpp::kernels
