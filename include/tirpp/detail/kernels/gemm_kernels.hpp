// The two GEMM kernels: Hopper's, and the one for any target and any matrices.
#pragma once

#include <limits>
#include <optional>
#include <utility>

#include "tirpp/detail/kernels/gemm_passes.hpp"
#include "tirpp/detail/kernels/tensor_core.hpp"
#include "tirpp/kernels/gemm_variant.hpp"

namespace tirpp::kernels::detail {

/// What a GEMM kernel reads and writes.
template <class T>
struct GemmOperands {
  tile::Global<const T, 2> a;
  tile::Global<const T, 2> b;
  tile::Global<T, 2> c;
  Expr<int> m;
  Expr<int> n;
  Expr<int> steps;                                    ///< Along k.
  Expr<int> parts = 1;                                ///< Those steps are split into so many, none of them empty,
  std::optional<tile::Global<float, 3>> part_sums{};  ///< whose sums go here, and not to `c`.
};

template <class T>
class Gemm : GemmOperands<T> {
  using Operands = GemmOperands<T>;
  using Operands::a, Operands::b, Operands::c, Operands::m, Operands::n, Operands::steps, Operands::parts,
      Operands::part_sums;

 public:
  /// `finish` may be null.
  Gemm(const Operands& operands, const GemmVariant& variant, Finish finish)
      : Operands(operands),
        tiles_(variant.tiles),
        transposed_(variant.transposed_b),
        finish_(std::move(finish)),
        a_tiles_(tiles_.stages, tiles_.m, tiles_.k, "a_tiles"),
        b_tiles_(tiles_.stages, transposed_ ? tiles_.n : tiles_.k, transposed_ ? tiles_.k : tiles_.n, "b_tiles") {}

  /// A CTA stays on its multiprocessor and takes tile after tile. One thread keeps TMA ahead of the warpgroups that
  /// multiply, into the next tile too, while they store the last.
  void specialized() const {
    const int rows = tiles_.m == 256 ? 128 : 64;
    const int stored = tiles_.n % 64 == 0 ? 64 : 32;
    require(tiles_.m % rows == 0 && tiles_.n % 32 == 0,
            "a specialized gemm takes tiles whose rows are multiples of 64, and whose columns are multiples of 32");
    const WarpRoles roles(tiles_.m / rows);
    check_registers("gemm", rows * tiles_.n / tile::warpgroup.threads, roles.registers());
    const PersistentGrid grid(count(), tiles_.cluster);
    std::optional<tile::Shared<T>> c_tiles;
    if (!part_sums) c_tiles.emplace(tiles_.n > stored && rows == 64 ? 2 : 1, tiles_.m, stored, "c_tiles");
    auto pipe = meta_class<tile::Pipeline>("pipe", tiles_.stages, roles.consumer_threads(), tiles_.cluster);

    const auto produce = [&] {
      for (auto index : grid.own_items()) {
        const Work work = work_of(index, grid.rank());
        for (auto step : serial(work.first, work.first + work.steps))
          pipe.produce({{a_tiles_, a.at(work.top, step * tiles_.k)},
                        {b_tiles_, b_at(step, work.left), tile::LoadedBy::cluster}});
      }
      pipe.drain();
    };
    roles.run(produce, [&](const Expr<int>& consumer) {
      const tile::Registers<float> sums(tile::warpgroup, rows, tiles_.n, "sums");
      for (auto index : grid.own_items()) {
        const Work work = work_of(index, grid.rank());
        // Each product starts before the last has ended, whose stage is then released.
        for (auto step : serial(work.steps)) {
          const auto stage = pipe.consume();
          tile::mma_async(sums, a_tiles_[stage].part(consumer, 0, rows, tiles_.k), b_tile(stage), step > 0);
          tile::wait_for_mma(sums, 1);
          if_(step > 0, [&] { pipe.release(tile::ReadBy::wgmma); });
        }
        tile::wait_for_mma(sums);
        pipe.release(tile::ReadBy::wgmma);
        store(sums, work, consumer * rows, 0,
              [&](const tile::Window<T>& to) { tile::copy_async(to, sums, c_tiles->part(consumer, 0, rows, stored)); });
      }
      if (c_tiles) tile::finish_copies(tile::warpgroup, tile::Until::read);
    });
  }

  /// A CTA for each tile. All its threads load, and each warp multiplies a part of up to 64 by 64.
  void general() const {
    const int rows = std::clamp(tiles_.m / 32 * 16, 16, 64);
    const int columns = std::clamp(tiles_.n / 32 * 16, 16, 64);
    const int across = tiles_.n / columns;
    const tile::Group all = tile::cta(tiles_.m / rows * across * tile::warp.threads);
    check_registers("gemm", rows * columns / tile::warp.threads, all.max_registers());
    const Work work = work_of(cta_id(count()), 0);
    const auto down = warp_id() / across;
    const auto along = warp_id() % across;

    const tile::Registers<float> sums(tile::warp, rows, columns, "sums");
    tile::fill(sums, 0);
    const auto load = [&](const Expr<int>& stage, const Expr<int>& step) {
      tile::copy_async(a_tiles_[stage], a.at(work.top, (work.first + step) * tiles_.k), all);
      tile::copy_async(b_tiles_[stage], b_at(work.first + step, work.left), all);
    };
    tile::prefetched(tiles_.stages, work.steps, load, [&](const Expr<int>& stage, const Expr<int>& /*step*/) {
      tile::mma(sums, a_tiles_[stage].part(down, 0, rows, tiles_.k), b_tile(stage).part(0, along, tiles_.k, columns));
    });
    store(sums, work, down * rows, along * columns, [&](const tile::Window<T>& to) { tile::copy(to, sums); });
  }

 private:
  /// A tile's first row and column, and the steps of one part of its k.
  struct Work {
    Expr<int> top;
    Expr<int> left;
    Expr<int> part;
    Expr<int> first;
    Expr<int> steps;
  };

  [[nodiscard]] Expr<int> tiles_down() const { return ceildiv(m, tiles_.m * tiles_.cluster); }
  [[nodiscard]] Expr<int> tile_count() const { return tiles_down() * ceildiv(n, tiles_.n); }
  [[nodiscard]] Expr<int> count() const { return tile_count() * parts; }

  /// That of the CTA with `rank`, in the cluster's item `index`. Tiles are rasterised in groups of `band` rows.
  [[nodiscard]] Work work_of(const Expr<int>& index, const Expr<int>& rank) const {
    const auto part = part_sums ? let(index / tile_count(), "part") : Expr<int>(0);
    const auto tile = part_sums ? let(index % tile_count(), "tile") : index;
    const auto in_band = tiles_.band * ceildiv(n, tiles_.n);
    const auto band_top = let(tile / in_band * tiles_.band, "band_top");
    const auto height = let(min(tiles_down() - band_top, tiles_.band), "band_height");
    const auto place = let(tile % in_band, "place");
    // Known not to be negative, they spare the store its way round TMA.
    const auto top = let(max((band_top + place % height) * tiles_.cluster + rank, 0) * tiles_.m, "top");
    const auto left = let(max(place / height, 0) * tiles_.n, "left");
    if (!part_sums) return {top, left, part, 0, steps};
    return {top, left, part, let(steps / parts * part + min(part, steps % parts), "first"),
            let(steps / parts + cast<int>(part < steps % parts), "own_steps")};
  }

  [[nodiscard]] tile::Window<const T> b_at(const Expr<int>& step, const Expr<int>& left) const {
    return transposed_ ? b.at(left, step * tiles_.k) : b.at(step * tiles_.k, left);
  }
  [[nodiscard]] tile::Shared<T> b_tile(const Expr<int>& stage) const {
    return transposed_ ? b_tiles_[stage].transposed() : b_tiles_[stage];
  }

  /// Stores the sums that lie `down` and `across` in the tile: those of a part as they are, and final ones after the
  /// epilogue, by `copy(window)`.
  template <class Copy>
  void store(const tile::Registers<float>& sums, const Work& work, const Expr<int>& down, const Expr<int>& across,
             Copy copy) const {
    const auto top = work.top + down;
    const auto left = work.left + across;
    if (part_sums) return tile::copy(part_sums->at(work.part, top, left), sums);
    // What lies past the edge is never stored, so the epilogue sees it as the last row or column.
    const auto at = [&](const Expr<float>& sum, const Expr<int>& i, const Expr<int>& j) {
      return finish_(sum, min(top + i, m - 1), min(left + j, n - 1));
    };
    if (finish_) tile::map(sums, at, sums, tile::row_index, tile::column_index);
    copy(c.at(top, left));
  }

  GemmTiles tiles_;
  bool transposed_;
  Finish finish_;
  tile::Shared<T> a_tiles_;
  tile::Shared<T> b_tiles_;
};

/// All the launches of a GEMM. Only the last writes `c`.
template <class T>
void gemm_launches(const BufferOf<const T, 2>& a, const BufferOf<const T, 2>& b, const BufferOf<T, 2>& c,
                   const GemmVariant& variant, const Finish& finish) {
  const GemmTiles& tiles = variant.tiles;
  require(tiles.band >= 1 && tiles.band <= 64, "a band of gemm has from 1 to 64 tiles, not ", tiles.band);
  require(tiles.stages >= 2, "gemm needs at least 2 stages, not ", tiles.stages);
  require(tiles.cluster == 1 || (tiles.specialized && (tiles.cluster == 2 || tiles.cluster == 4)),
          "a cluster of gemm has 1 CTA, or if specialized 2 or 4, not ", tiles.cluster);
  require(tiles.splits >= 1 && tiles.splits <= 1024, "gemm splits k into 1 to 1024 parts, not ", tiles.splits);
  require(tiles.k > 0, "a step of gemm cannot be ", tiles.k, " long");

  const auto operand = [&](const BufferOf<const T, 2>& matrix, bool aligned, const char* name) {
    const tile::Global given(matrix, {.aligned = aligned, .ragged = tiles.specialized});
    return aligned || !(tiles.specialized || variant.repacks) ? given : tile::Global(repacked(matrix, name));
  };
  GemmOperands<T> operands{operand(a, variant.aligned_a, "a_packed"),
                           operand(b, variant.aligned_b, "b_packed"),
                           tile::Global(c, {variant.aligned_c, variant.ragged_c}),
                           c.extent(0),
                           c.extent(1),
                           ceildiv(a.extent(1), tiles.k)};
  const auto multiply = [&] {
    const Gemm<T> gemm(operands, variant, finish);
    tiles.specialized ? gemm.specialized() : gemm.general();
  };
  if (tiles.splits == 1) return device_entry(multiply);

  operands.parts = max(min(operands.steps, tiles.splits), 1);
  const auto part_sums = alloc_buffer<float>(
      {operands.parts, c.extent(0), ceildiv(c.extent(1), width<float>) * width<float>}, "part_sums");
  operands.part_sums.emplace(part_sums);
  device_entry(multiply);
  add_parts(c, variant.aligned_c && !variant.ragged_c, part_sums, operands.parts, finish);
}

}  // namespace tirpp::kernels::detail
