// The steps of wgmma. Each warp works out its own 16 rows at once, and the checker holds its operands to be in flight
// until a warp of the group has waited.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "tirpp/detail/sim/matrix_steps.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

class Wgmma {
 public:
  Wgmma(const Active& lanes, const Step& step)
      : in_(lanes, step),
        own_(lanes.async()),
        dtype_(addressed(in_.call.args[WgmmaOperand::b])->dtype),
        n_(constant_at(in_.call, WgmmaOperand::n)) {}

  void run() {
    const Active& lanes = in_.lanes;
    static_cast<void>(in_.warpgroup());
    const bool accumulates = in_.uniform(WgmmaOperand::accumulates) != 0;
    const Vector<KSlice> b = read_shared(WgmmaOperand::b, 0, n_);
    const Vector<KSlice> a = in_.call.op == ir::Intrinsic::wgmma
                                 ? read_shared(WgmmaOperand::a, lanes.warp.index % warpgroup_warps * 16, 16)
                                 : read_registers();
    check_agreement();
    Addresses d(lanes, in_.address(WgmmaOperand::accumulator));
    take_registers(d, n_ / 2, true);
    if (accumulates) require_written(d);
    mark_written(d);
    const int depth = wgmma_row(in_.call).k();
    const DataType sums = wgmma_row(in_.call).sum;
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int i = 0; i < n_ / 2; ++i) {
        std::byte* const sum = d[lane] + 4 * i;
        const std::uint32_t next = multiply_add(a[accumulator_row(lane, i)], b[accumulator_column(lane, i)], depth,
                                                sums, accumulates ? load_as<std::uint32_t>(sum) : 0);
        std::memcpy(sum, &next, sizeof next);
      }
    }
  }

 private:
  /// PTX's canonical layouts: how far the element at `row` and `k` is from the start, before the swizzle.
  [[nodiscard]] Bits distance(const MatrixOperand& matrix, int row, int k) const {
    const int width = std::max(matrix.swizzle, 16);
    const bool swizzles = matrix.swizzle != 0;
    if (!matrix.transposed) {
      const int along = k * dtype_.bytes();
      return row / 8 * matrix.stride_bytes + row % 8 * width + along / width * matrix.leading_bytes + along % width;
    }
    const int along = row * dtype_.bytes();
    return along / width * (swizzles ? matrix.leading_bytes : matrix.stride_bytes) + along % width + k % 8 * width +
           k / 8 * (swizzles ? matrix.stride_bytes : matrix.leading_bytes);
  }

  /// The `count` rows from `first` of a shared operand. It is read in chunks of 16 bytes, 32 at a time.
  Vector<KSlice> read_shared(std::size_t operand, int first, int count) {
    const MatrixOperand matrix(in_.call, operand);
    const Addresses start(in_.lanes, in_.address(operand));
    const Bits base = start.memory.address + start.offsets[0];
    in_.lanes.each([&](int lane) {
      in_.require(start.offsets[lane] == start.offsets[0], lane, "differs between lanes in a start");
    });
    const int reach = matrix.transposed ? std::min(n_ * 2, matrix.swizzle) : 32;
    in_.require(matrix.swizzle == 0 || base % (8 * static_cast<Bits>(matrix.swizzle)) + reach <= Bits(matrix.swizzle),
                0, "needs ", start.element(0), " to lie in the first row of a swizzle's 8, with ", reach,
                " bytes left of it");
    agreed_[operand == WgmmaOperand::b ? 1 : 2] = base;

    Vector<KSlice> rows(count);
    for (int done = 0; done < 2 * count; done += warp_size) {
      const Active readers = in_.lanes.only(all_lanes >> std::max(0, done + warp_size - 2 * count));
      Addresses chunks(readers, start.step, 16);
      // A chunk runs along k, or along 8 rows if the matrix is transposed.
      const auto row_of_chunk = [&](int lane) {
        return matrix.transposed ? (done + lane) / 16 * 8 : (done + lane) / 2;
      };
      const auto k_of_chunk = [&](int lane) { return matrix.transposed ? lane % 16 : lane % 2 * 16 / dtype_.bytes(); };
      readers.each([&](int lane) {
        const Bits address = base + distance(matrix, first + row_of_chunk(lane), k_of_chunk(lane));
        chunks.offsets[lane] = swizzled(address, matrix.swizzle) - start.memory.address;
        chunks.check_reach(lane, chunks.offsets[lane], 16);
      });
      check_races(chunks, Use::read, readers.mask, Channel::wgmma);
      require_written(chunks);
      readers.each([&](int lane) {
        KSlice chunk{};
        for (int i = 0; i < 4; ++i) unpack(dtype_, load_as<std::uint32_t>(chunks[lane] + 4 * i), i, chunk);
        for (int i = 0; i < 16 / dtype_.bytes(); ++i) {
          (matrix.transposed ? rows[row_of_chunk(lane) + i][lane % 16]
                             : rows[row_of_chunk(lane)][k_of_chunk(lane) + i]) = chunk[i];
        }
      });
    }
    return rows;
  }

  Vector<KSlice> read_registers() {
    Addresses words(in_.lanes, in_.address(WgmmaOperand::a));
    take_registers(words, 4, false);
    require_written(words);
    const auto rows =
        rows_in_registers(dtype_, 16, 4, [&](int lane, int i) { return load_as<std::uint32_t>(words[lane] + 4 * i); });
    return {rows.begin(), rows.end()};
  }

  void check_agreement() {
    auto& all = in_.lanes.cta.async.descriptors[in_.lanes.warp.index / warpgroup_warps];
    agreed_[0] = in_.lanes.grid.position(in_.step);
    if (own_.started_wgmmas == all.size()) all.push_back(agreed_);
    in_.require(all[own_.started_wgmmas++] == agreed_, 0,
                "is not what the other warps of the group run here: all four give the same matrices");
  }

  /// Widens `at` to `count` words, which are in flight from here on.
  void take_registers(Addresses& at, int count, bool accumulates) {
    const Code& code = in_.lanes.grid.code;
    at.bytes = 4 * static_cast<Bits>(count);
    at.check_reach(0, at.offsets[0], at.bytes);
    at.lanes.each([&](int lane) {
      in_.require(at.offsets[lane] - lane * code.local_bytes == at.offsets[0], lane,
                  "differs between lanes in its registers");
    });
    for (RegisterUse& use : own_.registers_at(at.view.storage.offset + at.offsets[0], at.bytes)) {
      // Only instructions of one shape may add to one accumulator without a wait.
      const bool chains = use.accumulates == accumulates && (!accumulates || use.n == n_);
      if (use.group > own_.ended_groups && !chains) {
        at.lanes.fail(Fault::accumulator_in_flight, in_.step, 0,
                      concat("this wgmma takes ", at.element(0), " while the one at ", code.steps[use.step].node->span,
                             " may be in flight: wgmma_commit and wgmma_wait come first"));
      }
      if (own_.fences == 0 || use.written_in == own_.fences || (accumulates && use.read_in == own_.fences)) {
        at.lanes.fail(Fault::missing_wgmma_fence, in_.step, 0,
                      concat("this wgmma takes ", at.element(0),
                             ", but no wgmma_fence has come since the thread started or last touched those registers"));
      }
      use.group = static_cast<int>(own_.wgmmas.size()) + 1;
      use.step = in_.lanes.grid.position(in_.step);
      use.n = n_;
      use.accumulates = accumulates;
    }
  }

  Operands in_;
  WarpAsync& own_;
  DataType dtype_;
  int n_;
  std::array<Bits, 3> agreed_{};
};

inline void start_wgmma(Active& lanes, const Step& step) { Wgmma(lanes, step).run(); }
inline void fence_wgmmas(Active& lanes, const Step& /*step*/) { ++lanes.async().fences; }
inline void commit_wgmmas(Active& lanes, const Step& /*step*/) {
  lanes.async().wgmmas.push_back(lanes.cta.ordering.tick());
}

/// A wgmma is one operation of four warps, so it ends only after all have started it, and then for all.
inline void wait_for_wgmmas(Active& lanes, const Step& step) {
  WarpAsync& own = lanes.async();
  const int ended = static_cast<int>(own.wgmmas.size()) - constant_at(*step.node->as<ir::Call>(), 0);
  if (ended <= own.ended_groups) return;
  SyncClocks done;
  int warp = lanes.warp.index / warpgroup_warps * warpgroup_warps;
  for (const WarpAsync& other : Operands(lanes, step).warpgroup()) {
    if (std::ssize(other.wgmmas) < ended) {
      return block_warp(lanes, Fault::deadlock, step, [&] {
        return concat("a deadlock: this wgmma_wait is for a group that warp ", warp, " never commits");
      });
    }
    done.known.join(lanes.cta.ordering.ended(warp++, all_lanes, Channel::wgmma, other.wgmmas[ended - 1]));
  }
  own.ended_groups = ended;
  lanes.cta.ordering.acquire(lanes.warp.index, lanes.mask, done);
}

}  // namespace tirpp::detail::sim
