// How each operation comes by its operands: from its own registers, else by shuffles, else through shared memory.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/edges.hpp"

namespace tirpp::detail::tiling {

using Inverse = std::array<Modes, tile::max_rank>;

inline int index_of(const Inverse& inverse, const Coordinates& place) {
  int index = 0;
  for (std::size_t d = 0; d < tile::max_rank; ++d) index += tile::coordinates_of(inverse[d], place[d])[0];
  return index;
}

/// The threads along the axis of a reduction or a scan, as layouts from an index to a place among them.
struct Across {
  Across(const Distribution& layout, int axis) {
    const auto [in_warp, of_warps] = lanes_and_warps(layout);
    for (const auto& [modes, places, count] :
         {std::tuple(&in_warp, &lanes, &lane_count), std::tuple(&of_warps, &warps, &warp_count)}) {
      for (const Mode& mode : *modes) {
        const bool is_along = mode.axis == axis && mode.stride != 0;
        places->push_back({mode.size, is_along ? *count : 0});
        *count *= is_along ? mode.size : 1;
        if (is_along) positions.push_back({mode.size, mode.stride});
      }
    }
  }

  Modes lanes;
  Modes warps;
  Modes positions;  ///< From `lane + lane_count * warp` to that thread's first position along the axis.
  int lane_count = 1;
  int warp_count = 1;
};

class RoutePlanner {
 public:
  explicit RoutePlanner(Plan& plan) : plan_(plan) {}

  void run() {
    std::vector<Op*> ops;
    each_op(plan_.root, [&](Op& op) { ops.push_back(&op); });
    for (Op* op : ops) {
      if (op->kind != Op::Kind::dot) route_all(*op);
      if (op->kind == Op::Kind::reduce || op->kind == Op::Kind::scan) add_partials(*op);
    }
    plan_.count_uses();
  }

 private:
  static constexpr int max_shuffles = 32;

  void add_partials(Op& op) const {
    const Distribution layout = op.layout.value_or(Distribution{});
    int count = Across(layout, op.along).warp_count;
    if (count == 1) return;
    for (int a = 0; a < length(op.axes); ++a) count *= a == op.along ? 1 : coverage(layout, a);
    for (const ir::Buffer& target : op.targets)
      op.partials.push_back(
          ir::make_buffer("partials", target->dtype, {Term(count)}, ir::StorageScope::shared, op.span));
  }

  static bool is_same(const ir::BufferLoad& a, const ir::BufferLoad& b) {
    return a.buffer.same_as(b.buffer) && same_indices(a.indices, b.indices);
  }

  void route_all(Op& op) {
    for (bool again = true; std::exchange(again, false);) {
      Access stray;
      op.each_read([&](const Access& access) {
        if (stray || ranges::any_of(op.reads, [&](const Read& known) { return is_same(*known.access, *access); }))
          return;
        if (plan_.info(access->buffer).is_shared) return route_from_shared(op, access);
        if (!route_directly(op, access) && !route_in_warp(op, access)) stray = access;
      });
      if (!stray) return;
      const ir::Buffer copy = spilled(op, stray->buffer);
      op.each_expr([&](Expr& expr) {
        expr = with_reads(expr, stray->buffer, [&](const ir::BufferLoad& load) {
          return is_same(load, *stray) ? element(copy, load.indices, 1, load.span) : nullptr;
        });
      });
      again = true;
    }
  }

  /// A copy in shared memory. That of a tile which is written once is made once, where the tile is.
  ir::Buffer spilled(const Op& reader, const ir::Buffer& source) {
    if (copies_.contains(source.get())) return copies_.at(source.get());
    TileInfo& tile = plan_.info(source);
    const bool is_final = tile.writes == 1;
    std::vector<Axis> sides = tile.definition->sides();
    for (Axis& side : sides) side.padded = side.capacity;
    Op copy =
        definition(source->name + "_shared", sides, element_at(source, sides), is_final ? source->span : reader.span);
    copy.layout = tile.layout;
    const int count = tile::size_of(tile.layout.value_or(Distribution{}).values);
    copy.reads = {{Access(as_read(copy.values[0])), Route::direct, {{count, 1}}}};
    const ir::Buffer target = plan_.insert(std::move(copy), is_final ? *tile.definition : reader, is_final).targets[0];
    plan_.info(target).is_shared = true;
    plan_.info(target).reason = concat("to change its layout for line ", reader.span.line);
    if (is_final) copies_[source.get()] = target;
    return target;
  }

  /// Other reads of shared memory are made element by element, where they stand.
  void route_from_shared(Op& op, const Access& access) {
    const std::optional<Subscripts> subscripts = subscripts_of(op, *access);
    const std::optional<Projection> needed = subscripts && op.layout ? project(*op.layout, *subscripts) : std::nullopt;
    const auto needs_guard = [&](const Subscript& each) {
      return reads_memory(each.offset) || may_fault(op, each.offset);
    };
    if (!subscripts || !needed || ranges::any_of(*subscripts, needs_guard)) return;
    const Projection ordered = access->dtype.bytes() >= 4 ? with_runs_first(*needed, length(*subscripts) - 1) : *needed;
    Read& read = op.reads.emplace_back(Read{access, Route::loaded, ordered.index, {}, ordered.layout});
    for (const Subscript& each : *subscripts) read.offsets.push_back(each.offset);
    TileInfo& tile = plan_.info(access->buffer);
    const Mode first = lanes_and_warps(needed->layout).first.at(0);
    const bool is_free = tile.zeroed == 0 && (tile.pipe == nullptr || !tile.pipe->by_tma);
    if (is_free && first.size >= 8 && first.axis + 2 == length(*subscripts) &&
        std::has_single_bit(static_cast<unsigned>(first.stride)))
      tile.row_shift = std::min(std::countr_zero(static_cast<unsigned>(first.stride)), 4);
  }

  static bool lies_in(const Coordinates& place, const std::vector<Axis>& sides) {
    for (std::size_t d = 0; d < sides.size(); ++d) {
      if (place[d] < 0 || place[d] >= sides[d].capacity) return false;
    }
    return true;
  }

  /// From the register of each value, of which those below zero may be any.
  static Read from_registers(const Access& access, const Modes& index, std::vector<int> sources) {
    std::vector<Coordinates> table;
    for (const int source : sources) table.push_back({source - sources[0]});
    const bool is_whole = ranges::none_of(sources, [](int source) { return source < 0; });
    const std::optional<Modes> order = is_whole ? tile::fit(table) : std::nullopt;
    const std::optional<Modes> composed = order ? tile::compose(*order, index) : std::nullopt;
    if (composed) return {access, Route::direct, *composed, {}, {}, {}, sources[0]};
    for (int& source : sources) source = std::max(source, 0);
    return {access, Route::moved, index, std::move(sources)};
  }

  bool route_directly(Op& op, const Access& access) {
    const TileInfo& tile = plan_.info(access->buffer);
    const std::optional<Subscripts> subscripts = subscripts_of(op, *access);
    const std::optional<Projection> needed = subscripts && op.layout ? project(*op.layout, *subscripts) : std::nullopt;
    if (!subscripts || !needed || !tile.layout ||
        tile::coalesce(needed->layout.threads) != tile::coalesce(tile.layout->threads))
      return false;
    const std::optional<Inverse> inverse = tile::invert(tile.layout->values);
    const std::vector<Axis> sides = tile.definition->sides();
    std::vector<int> sources;
    for (int value = 0; value < tile::size_of(needed->layout.values); ++value) {
      Coordinates place = tile::coordinates_of(needed->layout.values, value);
      for (std::size_t d = 0; d < subscripts->size(); ++d) {
        const auto* offset = (*subscripts)[d].offset.as<ir::IntImm>();
        if (offset == nullptr || !inverse || offset->value < 0 || offset->value >= sides[d].capacity) return false;
        place[d] += static_cast<int>(offset->value);
      }
      const int source = inverse ? index_of(*inverse, place) : 0;
      const bool is_held = tile::coordinates_of(tile.layout->values, source) == place;
      if (!is_held && lies_in(place, sides)) return false;
      sources.push_back(is_held ? source : -1);
    }
    op.reads.push_back(from_registers(access, needed->index, std::move(sources)));
    return true;
  }

  /// Tries every thread and value. All the lanes must need the same register, each of some lane of its own warp.
  bool route_in_warp(Op& op, const Access& access) {
    const TileInfo& tile = plan_.info(access->buffer);
    Environment at;
    for (const Axis& axis : op.axes) at.values.emplace_back(axis.var.get(), 0);
    const auto is_static = [&](const Expr& index) {
      return is_host_computable(index, at) && !any_node(index, [](const ir::Node& node) {
               return node.is<ir::Call>() && row_of(node.as<ir::Call>()->op).signature == Signature::query;
             });
    };
    if (!op.layout || !tile.layout || !ranges::all_of(access->indices, is_static)) return false;
    const Distribution& held = *tile.layout;
    const Projection needed = restricted(*op.layout, op.axes_of(access));
    const std::optional<Inverse> inverse = tile::invert(tile::product(held.threads, held.values));
    if (!inverse) return false;
    const Modes warps = lanes_and_warps(held).second;
    const std::vector<Axis> sides = tile.definition->sides();
    std::vector<int> sources(tile::size_of(needed.layout.values), -1);
    bool is_own = true;
    for (int value = 0; value < length(sources); ++value) {
      const Coordinates of_value = tile::coordinates_of(needed.layout.values, value);
      for (int thread = 0; thread < plan_.threads; ++thread) {
        Coordinates point = tile::coordinates_of(needed.layout.threads, thread);
        for (std::size_t a = 0; a < op.axes.size(); ++a) at.values[a].second = point[a] += of_value[a];
        if (!lies_in(point, op.axes)) continue;
        const std::optional<Coordinates> place = place_of(*access, at);
        if (!place) return false;
        if (!lies_in(*place, sides)) continue;
        const int index = index_of(*inverse, *place);
        const int owner = index % plan_.threads;
        if (sources[value] >= 0 && sources[value] != index / plan_.threads) return false;
        sources[value] = index / plan_.threads;
        is_own = is_own && tile::coordinates_of(held.threads, owner) == tile::coordinates_of(held.threads, thread);
        if (tile::coordinates_of(warps, owner / warp_size) != tile::coordinates_of(warps, thread / warp_size) ||
            (!is_own && length(sources) > max_shuffles))
          return false;
      }
    }
    if (is_own) {
      op.reads.push_back(from_registers(access, needed.index, std::move(sources)));
    } else {
      for (int& source : sources) source = std::max(source, 0);
      op.reads.push_back({access, Route::shuffled, needed.index, std::move(sources)});
    }
    return true;
  }

  /// Nothing where an index faults, which a guard around the read may excuse.
  static std::optional<Coordinates> place_of(const ir::BufferLoad& access, const Environment& at) {
    Coordinates place{};
    try {
      for (std::size_t d = 0; d < access.indices.size(); ++d)
        place[d] = static_cast<int>(std::clamp<std::int64_t>(evaluate(access.indices[d], at).integer(), -1, 1 << 30));
    } catch (const LaunchError&) {
      return std::nullopt;
    }
    return place;
  }

  Plan& plan_;
  NodeMap<ir::Buffer> copies_;
};

}  // namespace tirpp::detail::tiling
