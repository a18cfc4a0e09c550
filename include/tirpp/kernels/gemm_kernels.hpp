// The two GEMM kernels: Hopper's, and the one for any target and any matrices.
#pragma once

#include <functional>
#include <tuple>

#include "tirpp/kernels/gemm_variant.hpp"
#include "tirpp/kernels/tensor_core.hpp"

namespace tirpp::kernels::detail {

using Finish = std::function<Expr<float>(const Expr<float>& sum, const Expr<int>& row, const Expr<int>& column)>;

template <class T>
class Gemm {
 public:
  /// `finish` may be null.
  Gemm(const BufferOf<const T, 2>& a, const BufferOf<const T, 2>& b, const BufferOf<T, 2>& c,
       const GemmVariant& variant, Finish finish)
      : tiles_(variant.tiles),
        transposed_(variant.transposed_b),
        finish_(std::move(finish)),
        a_(a, {variant.aligned_a}),
        b_(b, {variant.aligned_b}),
        c_(c, {variant.aligned_c}),
        a_tiles_(tiles_.stages, tiles_.m, tiles_.k, "a_tiles"),
        b_tiles_(tiles_.stages, transposed_ ? tiles_.n : tiles_.k, transposed_ ? tiles_.k : tiles_.n, "b_tiles"),
        m_(c.extent(0)),
        n_(c.extent(1)),
        steps_(ceildiv(a.extent(1), tiles_.k)) {
    require(tiles_.band >= 1 && tiles_.band <= 64, "a band of gemm has from 1 to 64 tiles, not ", tiles_.band);
    require(tiles_.stages >= 2, "gemm needs at least 2 stages, not ", tiles_.stages);
    require(tiles_.cluster == 1 || (tiles_.specialized && (tiles_.cluster == 2 || tiles_.cluster == 4)),
            "a cluster of gemm has 1 CTA, or if specialized 2 or 4, not ", tiles_.cluster);
  }

  /// A CTA stays on its multiprocessor and takes tile after tile. One thread keeps the copy engine ahead of the
  /// warpgroups that multiply, into the next tile too, while they store the last.
  void specialized() const {
    const int rows = tiles_.m == 256 ? 128 : 64;
    require(tiles_.m % rows == 0 && tiles_.n % 64 == 0, "a specialized gemm takes tiles of multiples of 64");
    const Roles roles(tiles_.m / rows);
    check_registers("gemm", rows * tiles_.n / tile::warpgroup.threads, roles.registers());
    const auto cta = cta_id(min(count(), max(sm_count() / tiles_.cluster, 1)) * tiles_.cluster);
    const auto own_tiles = [&] { return serial(cta / tiles_.cluster, count(), max(sm_count() / tiles_.cluster, 1)); };
    const tile::Shared<T> c_tiles(tiles_.n > 64 && rows == 64 ? 2 : 1, tiles_.m, 64, "c_tiles");
    auto pipe = meta_class<tile::Pipeline>("pipe", tiles_.stages, roles.consumer_threads(), tiles_.cluster);

    const auto produce = [&] {
      for (auto index : own_tiles()) {
        const auto [top, left] = corner(index, cta % tiles_.cluster);
        for (auto step : serial(steps_))
          pipe.produce(
              {{a_tiles_, a_.at(top, step * tiles_.k)}, {b_tiles_, b_at(step, left), tile::LoadedBy::cluster}});
      }
      pipe.drain();
    };
    roles.run(produce, [&](const Expr<int>& consumer) {
      const tile::Registers<float> sums(tile::warpgroup, rows, tiles_.n, "sums");
      for (auto index : own_tiles()) {
        // Each product starts before the last has ended, whose stage is then released.
        for (auto step : serial(steps_)) {
          const auto stage = pipe.consume();
          tile::mma_async(sums, a_tiles_[stage].part(consumer, 0, rows, tiles_.k), b_tile(stage), step > 0);
          tile::wait_for_mma(sums, 1);
          if_(step > 0, [&] { pipe.release(tile::ReadBy::wgmma); });
        }
        tile::wait_for_mma(sums);
        pipe.release(tile::ReadBy::wgmma);
        const auto [top, left] = corner(index, cta % tiles_.cluster);
        finish(sums, top + consumer * rows, left);
        tile::copy_async(c_.at(top + consumer * rows, left), sums, c_tiles.part(consumer, 0, rows, 64));
      }
      tile::finish_copies(tile::warpgroup, tile::Until::read);
    });
  }

  /// A CTA for each tile. All its threads load, and each warp multiplies a part of up to 64 by 64.
  void general() const {
    const int rows = std::clamp(tiles_.m / 32 * 16, 16, 64);
    const int columns = std::clamp(tiles_.n / 32 * 16, 16, 64);
    const int across = tiles_.n / columns;
    const tile::Group all = tile::cta(tiles_.m / rows * across * tile::warp.threads);
    check_registers("gemm", rows * columns / tile::warp.threads, all.max_registers());
    const auto [top, left] = corner(cta_id(count()), 0);
    const auto down = warp_id() / across;
    const auto along = warp_id() % across;

    const tile::Registers<float> sums(tile::warp, rows, columns, "sums");
    tile::fill(sums, 0);
    const auto load = [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::copy_async(a_tiles_[stage], a_.at(top, step * tiles_.k), all);
      tile::copy_async(b_tiles_[stage], b_at(step, left), all);
    };
    tile::prefetched(tiles_.stages, steps_, load, [&](const Expr<int>& stage, const Expr<int>& /*step*/) {
      tile::mma(sums, a_tiles_[stage].part(down, 0, rows, tiles_.k), b_tile(stage).part(0, along, tiles_.k, columns));
    });
    finish(sums, top + down * rows, left + along * columns);
    tile::copy(c_.at(top + down * rows, left + along * columns), sums);
  }

 private:
  [[nodiscard]] Expr<int> tiles_down() const { return ceildiv(m_, tiles_.m * tiles_.cluster); }
  [[nodiscard]] Expr<int> count() const { return tiles_down() * ceildiv(n_, tiles_.n); }

  /// The first row and column of the CTA with `rank`, in the cluster's tile `index`.
  [[nodiscard]] std::tuple<Expr<int>, Expr<int>> corner(const Expr<int>& index, const Expr<int>& rank) const {
    const auto in_band = tiles_.band * ceildiv(n_, tiles_.n);
    const auto first = let(index / in_band * tiles_.band, "band_top");
    const auto height = let(min(tiles_down() - first, tiles_.band), "band_height");
    const auto place = let(index % in_band, "place");
    return {let(((first + place % height) * tiles_.cluster + rank) * tiles_.m, "top"),
            let(place / height * tiles_.n, "left")};
  }

  [[nodiscard]] tile::Window<const T> b_at(const Expr<int>& step, const Expr<int>& left) const {
    return transposed_ ? b_.at(left, step * tiles_.k) : b_.at(step * tiles_.k, left);
  }
  [[nodiscard]] tile::Shared<T> b_tile(const Expr<int>& stage) const {
    return transposed_ ? b_tiles_[stage].transposed() : b_tiles_[stage];
  }

  /// What lies past the edge is never stored, so the epilogue sees it as the last row or column.
  void finish(const tile::Registers<float>& sums, const Expr<int>& top, const Expr<int>& left) const {
    if (!finish_) return;
    const auto at = [&](const Expr<float>& sum, const Expr<int>& i, const Expr<int>& j) {
      return finish_(sum, min(top + i, m_ - 1), min(left + j, n_ - 1));
    };
    tile::map(sums, at, sums, tile::row_index, tile::column_index);
  }

  GemmTiles tiles_;
  bool transposed_;
  Finish finish_;
  tile::Global<const T, 2> a_;
  tile::Global<const T, 2> b_;
  tile::Global<T, 2> c_;
  tile::Shared<T> a_tiles_;
  tile::Shared<T> b_tiles_;
  Expr<int> m_;
  Expr<int> n_;
  Expr<int> steps_;
};

}  // namespace tirpp::kernels::detail
