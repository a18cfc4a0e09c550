// What gemm and attention share: their types, and the roles of a warp-specialised CTA.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string>
#include <vector>

#include "tirpp/detail/kernels/tuned.hpp"
#include "tirpp/lang.hpp"
#include "tirpp/tile/operations.hpp"
#include "tirpp/tile/pipeline.hpp"

namespace tirpp::kernels::detail {

template <class T>
concept this_kernel_takes_f16_or_bf16 = requires { requires std::same_as<T, f16> || std::same_as<T, bf16>; };

/// Whether each row of a tensor starts at a multiple of 16 bytes.
template <class T>
bool rows_start_aligned(const Tensor<T>& tensor) {
  const auto& shape = tensor.shape();
  for (std::size_t d = 0; d + 1 < shape.size(); ++d) {
    if (shape[d] > 1 && tensor.strides()[d] % width<T> != 0) return false;
  }
  return !shape.empty() && starts_aligned(tensor);
}

/// Whether those rows are also whole chunks.
template <class T>
bool is_aligned(const Tensor<T>& tensor) {
  return rows_start_aligned(tensor) && tensor.shape().back() % width<T> == 0;
}

/// TMA takes no empty tensor, and none that is broadcast.
template <class T>
bool has_own_elements(const Tensor<T>& tensor) {
  for (std::size_t d = 0; d < tensor.shape().size(); ++d) {
    if (tensor.shape()[d] > 1 && tensor.strides()[d] == 0) return false;
  }
  return tensor.size() > 0;
}

/// `usual`, and the same with each of `others` as its tiles.
template <class Variant, class Tiles>
Variants<Variant> with_each_tiles(Variant usual, const std::vector<Tiles>& others) {
  Variants<Variant> all{{to_string(usual.tiles), usual}};
  for (const Tiles& tiles : others) {
    usual.tiles = tiles;
    if (usual != all.front().second) all.emplace_back(to_string(tiles), usual);
  }
  return all;
}

template <class... Rule>
void require(bool holds, const Rule&... rule) {
  if (!holds) throw BuildError({}, tirpp::detail::concat(rule...));
}

/// Refuses `tiles` registers in each thread that has `budget`, some of which addresses and counters need.
inline void check_registers(const char* kernel, int tiles, int budget) {
  constexpr int others = 32;
  require(tiles + others <= budget, "these tiles of ", kernel, " take ", tiles,
          " registers in each thread, and the rest about ", others, ", but it can have only ", budget);
}

/// A grid of as many clusters as the device runs at once, which take `count` items of work in turn.
class PersistentGrid {
 public:
  PersistentGrid(const Expr<int>& count, int cluster)
      : count_(count),
        cluster_(cluster),
        resident_(cluster > 1 ? max_active_clusters() : sm_count()),
        cta_(cta_id(min(count, resident_) * cluster)) {}

  /// The CTA's place in its cluster.
  [[nodiscard]] Expr<int> rank() const { return cta_ % cluster_; }
  /// A loop over the cluster's items.
  [[nodiscard]] auto own_items() const { return serial(cta_ / cluster_, count_, resident_); }

 private:
  Expr<int> count_;
  int cluster_;
  Expr<int> resident_;
  Expr<int> cta_;
};

/// A CTA of warpgroups that compute, and one more in which a single thread loads for them.
class WarpRoles {
 public:
  explicit WarpRoles(int consumers) : consumers_(consumers) {
    require(consumers >= 1 && consumers <= 3, "a warp-specialised CTA has 64, 128 or 192 rows in registers, not ",
            64 * consumers);
    all_ = tile::cta((consumers + 1) * tile::warpgroup.threads);
  }

  [[nodiscard]] int consumer_threads() const { return consumers_ * tile::warpgroup.threads; }

  /// The first named barrier that `tile::sync` leaves free.
  [[nodiscard]] int free_barrier() const { return consumers_ + 2; }

  /// What each consumer has, once the producers have given up theirs.
  [[nodiscard]] int registers() const {
    const int each = all_.max_registers();
    return consumers_ == 1 ? each : (each * (consumers_ + 1) - producer_registers) / consumers_ / 8 * 8;
  }

  /// Runs `produce()` in the one thread, and `consume(index)` in each of the other warpgroups.
  template <class Produce, class Consume>
  void run(Produce produce, Consume consume) const {
    // From a shuffle, the compiler knows that a value is the same in all lanes.
    const auto role = let(shfl_idx(warpgroup_id(), 0) & 3, "role");
    if_(role == consumers_, [&] {
      if (consumers_ > 1) setmaxnreg_dec(producer_registers);
      if_(shfl_idx(warp_id(), 0) % 4 == 0, [&] { if_(elect(), produce); });
    }).else_([&] {
      if (consumers_ > 1) setmaxnreg_inc(registers());
      consume(role);
    });
  }

 private:
  static constexpr int producer_registers = 40;
  int consumers_;
  tile::Group all_;
};

}  // namespace tirpp::kernels::detail
