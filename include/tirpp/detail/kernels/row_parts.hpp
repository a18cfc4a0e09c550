// The launches of a row kernel: one CTA for a row, a cluster, or two launches of any number of CTAs.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

#include "tirpp/detail/kernels/row.hpp"

namespace tirpp::kernels::detail {

/// A sum over a row or a part of it, counted in a unit that keeps it in range.
struct RowSum {
  Expr<float> unit;
  Expr<float> total;
};

/// What a kernel does with a row.
template <Real T>
struct RowSteps {
  /// Gives the sum of a CTA's part.
  std::function<RowSum(Row<T>&)> summarize;
  /// Gives a total in a larger unit.
  std::function<Expr<float>(const Expr<float>& total, const Expr<float>& from, const Expr<float>& to)> convert;
  /// Stores a CTA's part, given the sum of the whole row, and what `summarize` gave unless that was in another launch.
  std::function<void(Row<T>&, const RowSum& whole, const RowSum* own)> finish;
};

/// The sum of the parts of `row`. Each warp adds them for itself, in the same order.
template <Real T>
RowSum add_row_parts(const BufferOf<Vec<float, 2>, 2>& sums, const Row<T>& row, int parts, const RowSteps<T>& steps) {
  const int lanes = std::min(power_of_two(parts), warp);
  const int rounds = ceildiv(parts, lanes);
  const auto part = [&](const Expr<int>& round) { return round * lanes + lane_id() % lanes; };
  auto held = alloc_local<Vec<float, 2>>({rounds}, "part_sums");
  auto largest = local(std::numeric_limits<float>::lowest(), "largest");
  for (auto round : unroll(rounds)) {
    held(round) = sums(row.index(), min(part(round), parts - 1));
    largest = max(largest, held(round)[0]);
  }
  const auto unit = let(reduce_threads(max, largest, lanes), "row_unit");
  auto total = local(0.0F, "row_total");
  for (auto round : unroll(rounds))
    total += select(part(round) < parts, steps.convert(held(round)[1], held(round)[0], unit), 0.0F);
  return {unit, reduce_threads(std::plus{}, total, lanes)};
}

/// Traces `steps` on each row of `x`. Where a chunk has no element of the row, it holds `fill`.
template <Real T>
void each_row(const BufferOf<const T, 2>& x, const BufferOf<T, 2>& y, const RowVariant& variant, float fill,
              const RowSteps<T>& steps) {
  Row<T>::state_needs(x, y, variant);
  if (variant.parts == 1) {
    Row<T> row(x, y, variant, fill);
    const RowSum whole = steps.summarize(row);
    return steps.finish(row, whole, &whole);
  }
  const auto sums = alloc_buffer<Vec<float, 2>>({x.extent(0), variant.parts}, "sums");
  const bool is_cluster = is_one_cluster(variant.parts, target());
  device_entry([&] {
    Row<T> row(x, y, variant, fill);
    const RowSum own = steps.summarize(row);
    if_(thread_id() == 0, [&] { sums(row.index(), row.part()) = pack(own.unit, own.total); });
    if (!is_cluster) return;
    cluster_rank(variant.parts);
    cluster_sync();
    steps.finish(row, add_row_parts(sums, row, variant.parts, steps), &own);
  });
  if (is_cluster) return;
  device_entry([&] {
    Row<T> row(x, y, variant, fill);
    steps.finish(row, add_row_parts(sums, row, variant.parts, steps), nullptr);
  });
}

}  // namespace tirpp::kernels::detail
