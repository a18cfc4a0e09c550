// Layout inference. Layouts spread from the products, through the operations that read or write a tile in place. Where
// nothing decides, the largest load or store gets a coalesced layout, and that spreads in turn.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

class LayoutInference {
 public:
  explicit LayoutInference(Plan& plan) : plan_(plan) {}

  void run() {
    each_op(plan_.root, [&](Op& op) {
      if (op.kind == Op::Kind::extract) op.layout = Distribution{{{plan_.threads, 0}}, {}};
      if (op.kind == Op::Kind::scan)
        settle(op, in_runs(shape_of(op.axes), op.along, plan_.threads), "in runs, for a scan");
      if (op.kind != Op::Kind::dot && op.kind != Op::Kind::extract) ops_.push_back(&op);
    });
    do {
      for (has_changed_ = true; std::exchange(has_changed_, false);) {
        for (Op* op : ops_) take_layout(*op);
        for (const Op* op : std::exchange(settled_, {})) give_layouts(*op);
      }
    } while (seed());
  }

 private:
  /// Whether a warp's accesses to memory take whole sectors. What several threads read comes from the cache.
  static bool suits_memory(const Op& op, const Distribution& layout) {
    if (op.unit_axis < 0 || has_copies(layout) || op.memory()->buffer->scope() != ir::StorageScope::global) return true;
    const int run = run_along(layout, op.unit_axis);
    const int bytes = op.memory()->dtype.bytes();
    if (run > 2 * op.width || (run > 1 && op.width == 1 && bytes < 4)) return false;
    int together = run;
    for (const Mode& mode : lanes_and_warps(layout).first)
      together *= mode.axis == op.unit_axis && mode.stride == together ? mode.size : 1;
    return together * bytes >= 32 || together >= op.axes[op.unit_axis].capacity;
  }

  void settle(Op& op, const Distribution& layout, const std::string& reason) {
    if (!holds_all(layout, shape_of(op.axes))) refuse(op.span, "the compiler has found no layout for this tile");
    op.layout = layout;
    settled_.push_back(&op);
    has_changed_ = true;
    for (const ir::Buffer& target : op.targets) {
      TileInfo& tile = plan_.info(target);
      if (tile.is_shared || tile.layout) continue;
      tile.layout = op.kind == Op::Kind::reduce ? restricted(layout, ~only(op.along)).layout : layout;
      tile.reason = op.kind == Op::Kind::reduce ? "with the threads that reduce it" : reason;
    }
  }

  void take_layout(Op& op) {
    if (op.layout) return;
    if (op.kind == Op::Kind::map) {
      const TileInfo& target = plan_.info(op.targets[0]);
      if (target.layout) return settle(op, *target.layout, {});
      if (target.is_shared ? op.is_load() : target.definition->kind != Op::Kind::map) return;
    }
    std::optional<Distribution> best;
    Access from;
    op.each_read([&](const Access& access) {
      const std::optional<Distribution>& known = plan_.info(access->buffer).layout;
      if (!known || (from && from->dtype.bytes() >= access->dtype.bytes())) return;
      std::optional<Distribution> layout = lifted(op, *access, *known);
      if (!layout || (op.memory() != nullptr && !suits_memory(op, *layout))) return;
      best = std::move(layout);
      from = access;
    });
    if (best) settle(op, *best, concat("as its operand from line ", from->buffer->span.line));
  }

  void give_layouts(const Op& op) {
    if (!op.layout) return;
    op.each_read([&](const Access& access) {
      TileInfo& tile = plan_.info(access->buffer);
      if (tile.layout || tile.is_shared || tile.definition->kind != Op::Kind::map) return;
      const std::optional<Subscripts> subscripts = subscripts_of(op, *access);
      const std::optional<Projection> needed = subscripts ? project(*op.layout, *subscripts) : std::nullopt;
      if (!subscripts || !needed) return;
      const std::vector<Axis>& sides = tile.definition->axes;
      for (int d = 0; d < length(sides); ++d) {
        if (!is_integer((*subscripts)[d].offset, 0) || coverage(needed->layout, d) < sides[d].capacity) return;
      }
      const Distribution layout = resized(needed->layout, tile.shape());
      if (!holds_all(layout, tile.shape())) return;
      const bool is_load = tile.definition->is_load();
      if (is_load && !suits_memory(*tile.definition, layout)) {
        tile.is_shared = tile.writes == 1 && tile.reads == 1;
        if (tile.is_shared) tile.reason = "on its way to a layout that would not coalesce its load";
      } else if (tile::size_of(layout.values) <= std::max(64, tile::size_of(op.layout->values))) {
        tile.layout = layout;
        tile.reason = concat("as its reader at line ", op.span.line, " needs it");
      }
      has_changed_ = true;
    });
  }

  /// The sides that threads share out. Each keeps a side that is reduced to itself, if the others have enough for all.
  [[nodiscard]] std::vector<int> shared_sides(const Op& op, int unit) const {
    std::vector<int> sides = shape_of(op.axes);
    for (const Op* other : ops_) {
      if (other->kind != Op::Kind::reduce || other->along == unit || shape_of(other->axes) != sides ||
          op.size() / sides[other->along] < std::int64_t{4} * plan_.threads)
        continue;
      sides[other->along] = 1;
      break;
    }
    return sides;
  }

  /// A matrix that is loaded along its rows and stored along its columns needs no shared memory, if each thread has a
  /// block of it. A warp then reads 128 bytes of each row, and writes whole sectors.
  bool transpose_in_threads(Op& load) {
    if (!load.is_load() || length(load.axes) != 2 || load.unit_axis != 1) return false;
    const TileInfo& tile = plan_.info(load.targets[0]);
    const auto reader = ranges::find_if(ops_, [&](const Op* op) { return op->count_reads(load.targets[0]) > 0; });
    if (tile.is_shared || tile.reads != 1 || reader == ops_.end()) return false;
    Op& store = **reader;
    const ir::BufferLoad* access = store.kind == Op::Kind::store ? as_read(store.values[0]) : nullptr;
    if (access == nullptr || store.layout || length(store.axes) != 2 || store.unit_axis != 1 ||
        !is_permutation(store, *access) || store.axes_of(access->indices[0]) != only(1))
      return false;
    const int rows = load.axes[0].padded;
    const int columns = load.axes[1].padded;
    const int bytes = access->dtype.bytes();
    const int wide = load.width;
    const int high = std::min(store.width, rows * columns / (plan_.threads * wide));
    if (wide * bytes < 16 || high * bytes < 8 || bytes < 2 || rows % high != 0) return false;
    const int down = std::gcd(plan_.threads / 8, rows / high);
    const int rest = plan_.threads / 8 / down;
    if (down % 4 != 0 || columns % (8 * wide * rest) != 0 || store.width % high != 0) return false;
    const auto blocks = [&](int row, int column) {
      const Mode along{wide, 1, column};
      const Mode across{high, 1, row};
      return Distribution{{{8, wide, column}, {down, high, row}, {rest, 8 * wide, column}},
                          row == 0 ? Modes{along, across} : Modes{across, along}};
    };
    settle(load, resized(blocks(0, 1), shape_of(load.axes)), "in blocks, which each thread transposes");
    settle(store, resized(blocks(1, 0), shape_of(store.axes)), {});
    return true;
  }

  /// Tells whether any operation was still without a layout.
  bool seed() {
    const auto rank = [&](const Op& op) {
      const bool is_free = op.kind != Op::Kind::map || (!plan_.info(op.targets[0]).is_shared &&
                                                        plan_.info(op.targets[0]).definition->kind == Op::Kind::map);
      return std::tuple(is_free, op.size(), op.unit_axis >= 0, op.width);
    };
    Op* best = nullptr;
    for (Op* op : ops_) {
      const bool waits = op->kind == Op::Kind::map && plan_.info(op->targets[0]).definition->kind != Op::Kind::map;
      if (!op->layout && !waits && (best == nullptr || rank(*op) > rank(*best))) best = op;
    }
    if (best == nullptr) return false;
    if (transpose_in_threads(*best)) return true;
    int unit = best->unit_axis >= 0 ? best->unit_axis : length(best->axes) - 1;
    while (unit > 0 && best->axes[unit].padded == 1) --unit;
    int width = best->width;
    int across = warp_size;
    if (best->memory() == nullptr)
      width = best->targets.empty() ? 1 : std::max(16 / best->targets[0]->dtype.bytes(), 1);
    best->each_read([&](const Access& access) {
      if (best->memory() == nullptr) width = std::max(width, std::min(16 / access->dtype.bytes(), 8));
      // Threads that transpose a tile take 128 bytes of each row, and so spread over all the banks of its columns.
      if (is_permutation(*best, *access) && best->axes_of(access->indices.back()) != only(unit) && width > 1)
        across = 8;
    });
    const Distribution layout = coalesced(shared_sides(*best, unit), unit, width, plan_.threads, across);
    settle(*best, resized(layout, shape_of(best->axes)),
           best->memory() != nullptr ? "coalesced for its load" : "in rows, since nothing asks for another layout");
    return true;
  }

  Plan& plan_;
  std::vector<Op*> ops_;
  std::vector<const Op*> settled_;  // Since their operands were last looked at.
  bool has_changed_ = false;
};

}  // namespace tirpp::detail::tiling
