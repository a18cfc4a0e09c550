// The steps of the asynchronous copies. The bytes move at once, and the checker holds them to be in flight until a
// wait.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tirpp/detail/sim/mbarrier_steps.hpp"

namespace tirpp::detail::sim {

inline void start_copy(Active& lanes, const Step& step) {
  const Operands in(lanes, step);
  Active readers = lanes.only(0);
  lanes.each([&](int lane) { readers.mask |= LaneMask{in.integer(2, lane) != 0} << lane; });
  const Addresses to(lanes, in.address(0));
  count_traffic(to);
  check_races(to, Use::write, lanes.mask, Channel::cp_async);
  mark_written(to);
  lanes.each([&](int lane) { std::memset(to[lane], 0, to.bytes); });
  if (readers.mask == 0) return;
  const Addresses from(readers, in.address(1));
  count_traffic(from);
  check_races(from, Use::read, readers.mask, Channel::cp_async);
  require_written(from);
  readers.each([&](int lane) { std::memcpy(to[lane], from[lane], to.bytes); });
}

inline std::array<Groups, warp_size>& groups_of(const Active& lanes, ir::Intrinsic op) {
  return instruction_of(op).feature == Feature::cp_async ? lanes.async().copies : lanes.async().stores;
}

inline void commit_copies(Active& lanes, const Step& step) {
  const Time now = lanes.cta.ordering.tick();
  lanes.each([&](int lane) { groups_of(lanes, step.node->as<ir::Call>()->op)[lane].push_back(now); });
}

inline void wait_for_copies(Active& lanes, const Step& step) {
  const ir::Call& call = *step.node->as<ir::Call>();
  HappensBefore& ordering = lanes.cta.ordering;
  // For each lane, the commit of its last group that has ended.
  std::array<Time, warp_size> times{};
  lanes.each([&](int lane) {
    Groups& groups = groups_of(lanes, call.op)[lane];
    const std::ptrdiff_t ended = std::ssize(groups) - constant_at(call, 0);
    if (ended <= 0) return;
    times[lane] = groups[ended - 1];
    groups.erase(groups.begin(), groups.begin() + ended - 1);
  });
  const bool copies = call.op == ir::Intrinsic::cp_async_wait;
  lanes.each([&](int lane) {
    const LaneMask own = LaneMask{1} << lane;
    SyncClocks done{
        ordering.ended(lanes.warp.index, own, copies ? Channel::cp_async : Channel::store_source, times[lane])};
    if (call.op == ir::Intrinsic::tma_wait)
      done.known.join(ordering.ended(lanes.warp.index, own, Channel::store_destination, times[lane]));
    ordering.acquire(lanes.warp.index, own, done);
  });
}

/// One lane's copy of a box between a tensor and shared memory.
class BoxCopy {
 public:
  BoxCopy(const Active& one, const Step& step)
      : in_(one, step),
        lane_(in_.first),
        box_(box_of(in_.call)),
        tile_(one, in_.address(0)),
        rows_(one, in_.address(1), 0) {
    element_ = rows_.scalar().bytes();
    tile_.bytes = element_;
    for (const int side : box_) tile_.bytes *= side;
    tile_.check_reach(lane_, tile_.offsets[lane_], tile_.bytes);
    in_.require(corner(box_.size() - 1) * element_ % 16 == 0, lane_, "starts at ", rows_.element(lane_),
                ", which is not a multiple of 16 bytes into its row");
  }

  void load() {
    const Addresses at(in_.lanes, in_.address(2));
    const bool to_many = in_.call.op == ir::Intrinsic::tma_multicast;
    const auto ranks = static_cast<LaneMask>(to_many ? in_.integer(3, lane_) : 1);
    in_.require(ranks != 0, lane_, "names no CTA");
    HappensBefore& ordering = in_.lanes.cta.ordering;
    each_lane(ranks, [&](int rank) {
      Cta& destination = to_many ? cta_of_rank(in_, lane_, rank) : in_.lanes.cta;
      Mbarrier& barrier = mbarrier_in(destination, at, lane_);
      tile_.memory = memory_of(Active(in_.lanes.grid, destination, in_.lanes.warp), tile_.view.storage);
      check_races(tile_, Use::write, in_.lanes.mask, barrier.channel);
      mark_written(tile_);
      std::memset(tile_[lane_], 0, tile_.bytes);
      move_rows(barrier.channel, rank == std::countr_zero(ranks));
      note_visit(in_.lanes, lane_, in_.step, destination, barrier.channel);
      barrier.copied_bytes += static_cast<std::int64_t>(tile_.bytes);
      barrier.gathered.known.join(
          ordering.ended(in_.lanes.warp.index, in_.lanes.mask, barrier.channel, ordering.tick()));
    });
  }

  void store() {
    for (std::size_t d = 0; d < box_.size(); ++d)
      in_.require(corner(d) >= 0, lane_, "starts at ", rows_.element(lane_), ", before the buffer");
    check_races(tile_, Use::read, in_.lanes.mask, Channel::store_source);
    require_written(tile_);
    move_rows(Channel::store_destination, true);
    note_visit(in_.lanes, lane_, in_.step, in_.lanes.cta, Channel::store_source);
  }

 private:
  [[nodiscard]] std::int64_t value(Register index) const {
    return static_cast<std::int64_t>(in_.lanes.in(index)[lane_]);
  }
  [[nodiscard]] std::int64_t corner(std::size_t d) const { return value(rows_.access.indices[d]); }

  /// The offset in the tensor, in elements, of the start of a row of the box. It is negative if there is no such row.
  [[nodiscard]] std::int64_t start_of(std::int64_t row) const {
    const View& view = rows_.view;
    std::int64_t offset = 0;
    std::int64_t packed = value(view.shape.back());
    for (std::size_t d = box_.size() - 1; d-- > 0; row /= box_[d]) {
      const std::int64_t index = corner(d) + row % box_[d];
      if (index < 0 || index >= value(view.shape[d])) return -1;
      offset += index * (view.strides.empty() ? packed : value(view.strides[d]));
      packed *= value(view.shape[d]);
    }
    return offset;
  }

  /// With `checked`, the tensor's side is checked and counted too.
  void move_rows(Channel channel, bool checked) {
    const bool stores = in_.call.op == ir::Intrinsic::tma_store;
    const std::int64_t left = corner(box_.size() - 1);
    const std::int64_t first = std::max<std::int64_t>(left, 0);
    const std::int64_t bytes = (std::min(left + box_.back(), value(rows_.view.shape.back())) - first) * element_;
    const std::int64_t width = std::int64_t{box_.back()} * element_;
    for (std::int64_t row = 0; bytes > 0 && row * width < static_cast<std::int64_t>(tile_.bytes); ++row) {
      const std::int64_t start = start_of(row);
      if (start < 0) continue;
      rows_.offsets[lane_] = (start + first) * element_;
      rows_.bytes = bytes;
      if (checked) check_row(stores, channel);
      const Bits address = tile_.memory.address + tile_.offsets[lane_] + row * width + (first - left) * element_;
      for (std::int64_t done = 0; done < bytes; done += 16) {
        std::byte* const chunk =
            tile_.memory.pointer + (swizzled(address + done, swizzle_of(in_.call)) - tile_.memory.address);
        std::byte* const part = rows_[lane_] + done;
        std::memcpy(stores ? part : chunk, stores ? chunk : part, std::min<std::int64_t>(16, bytes - done));
      }
    }
  }

  void check_row(bool stores, Channel channel) const {
    check_races(rows_, stores ? Use::write : Use::read, in_.lanes.mask, channel);
    stores ? mark_written(rows_) : require_written(rows_);
    LineCounts& counts = in_.lanes.grid.counts[in_.lanes.grid.position(in_.step)];
    const auto into_sector = static_cast<std::int64_t>((rows_.memory.address + rows_.offsets[lane_]) % sector_bytes);
    counts.global_bytes += static_cast<std::int64_t>(rows_.bytes);
    counts.global_sectors += (into_sector + static_cast<std::int64_t>(rows_.bytes) + sector_bytes - 1) / sector_bytes;
  }

  Operands in_;
  int lane_;
  std::vector<int> box_;
  Addresses tile_;
  Addresses rows_;
  int element_ = 0;  // Its size.
};

inline void copy_box(Active& lanes, const Step& step) {
  lanes.each([&](int lane) {
    const Active one = lanes.only(LaneMask{1} << lane);
    BoxCopy copy(one, step);
    step.node->as<ir::Call>()->op == ir::Intrinsic::tma_store ? copy.store() : copy.load();
  });
}

}  // namespace tirpp::detail::sim
