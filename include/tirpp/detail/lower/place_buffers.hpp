// Gives each buffer that a block allocates its memory, and only as many elements as are in use at one time.
//
// A scope is the nearest memory that the buffer may have. A local one that several threads use becomes shared, and one
// that several launches use, or that is too large, becomes global. A small global one that is private to a loop moves
// onto the chip. Only where the author's own bound loops are not proved free of races is the scope taken as it is.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/share_bytes.hpp"
#include "tirpp/detail/schedule/footprint.hpp"
#include "tirpp/detail/schedule/launch_plan.hpp"
#include "tirpp/detail/schedule/storage.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// A launch's plan, the variables of its axes, and what it allocates at its top.
struct PlannedLaunch : LaunchPlan {
  PlannedLaunch(const Outline& whole, const std::vector<int>& own) : LaunchPlan(whole, own) {
    for (std::size_t tag = 0; tag < axes.size(); ++tag) {
      if (extents[tag])
        axes[tag] =
            ir::make<ir::Var>(outline[bound.front()].stmt->span, extents[tag]->dtype, std::string(axis_names[tag]));
    }
  }

  PerAxis<ir::Ptr<ir::Var>> axes{};
  std::vector<ir::Stmt> allocations;
  SharedPools pools;
};

/// Where the elements of a buffer went: at `owners` and then each index less its `corner`, which may be null.
struct Placement {
  ir::Buffer buffer;
  std::vector<ir::Expr> owners{};
  std::vector<ir::Expr> corner{};
};

class BufferPlacer {
 public:
  BufferPlacer(const Outline& outline, std::deque<PlannedLaunch>& launches, Target target)
      : outline_(outline), launches_(launches), target_(target) {
    for (const Declaration& declared : outline.declarations) {
      if (outline.is_placed(declared)) place(declared);
    }
    for (PlannedLaunch& launch : launches) {
      for (const auto& [old, view] : launch.pools.allocate(launch.allocations)) placements[old].buffer = view;
    }
  }

  Map<const ir::BufferNode*, Placement> placements;  ///< Of the buffers that no longer are their block's.
  std::vector<ir::Buffer> workspaces;

 private:
  static constexpr std::int64_t max_local_bytes = 16 * 1024;
  static constexpr std::int64_t promoted_local_bytes = 256;
  static constexpr std::int64_t promoted_shared_bytes = 32 * 1024;

  static bool has_race(const PlannedLaunch& launch, Memory memory, bool as_declared, bool threads_only = false) {
    return ranges::any_of(launch.bound, [&](int loop) {
      return (!threads_only || launch.outline[loop].is_threads()) && launch.race(loop, memory, as_declared);
    });
  }

  void place(const Declaration& declared) {
    const ir::Buffer& buffer = declared.buffer;
    const Memory memory = buffer->data.get();
    const Accesses uses = outline_.uses_of(memory);
    if (uses.empty()) return void(placements[buffer.get()]);
    PlannedLaunch& launch =
        *ranges::find_if(launches_, [&](const PlannedLaunch& each) { return uses.front()->site < each.end; });
    const bool is_global = buffer->scope() == ir::StorageScope::global;
    if (!is_global && buffer->scope() != ir::StorageScope::local && !is_shared(buffer)) return;
    if (uses.back()->site >= launch.end) {
      if (!is_global &&
          ranges::any_of(launches_, [&](const PlannedLaunch& each) { return has_race(each, memory, false); })) {
        refuse(outline_, declared.site, Refusal::launch_shape, "has the ", buffer->scope(), " buffer ",
               Outline::quoted(buffer->name), ", which several launches use");
      }
      return keep_whole(declared, uses);
    }
    const int loop = launch.private_to(memory);
    if (is_global && declared.site == 0 && loop < 0) return keep_whole(declared, uses);
    // A serial block keeps its own buffers, so that the simulator sees them anew each time.
    const bool is_small = constant_bytes(*buffer).value_or(max_local_bytes + 1) <= max_local_bytes;
    if (declared.site > 0 && launch.bound.empty() && (is_global || is_small)) return;
    shrink(declared, uses, launch, loop);
  }

  void keep_whole(const Declaration& declared, const Accesses& uses) {
    const ir::Buffer whole = in_scope(padded(*declared.buffer, declared.buffer, uses, 0), ir::StorageScope::global);
    placements[declared.buffer.get()] = {whole};
    workspaces.push_back(whole);
  }

  void shrink(const Declaration& declared, const Accesses& uses, PlannedLaunch& launch, int loop) {
    const ir::Buffer& buffer = declared.buffer;
    const Memory memory = buffer->data.get();
    const bool for_all = launch.cooperative.contains(memory);
    const std::vector<int> threads = loop < 0 || for_all ? std::vector<int>{} : launch.threads_at(loop + 1);
    const bool in_one_thread = !for_all && ranges::all_of(uses, [&](const MemoryAccess* use) {
      return launch.is_in_one_thread(*use) && launch.threads_at(use->site) == threads;
    });
    const bool trusted =
        buffer->scope() == ir::StorageScope::local && !in_one_thread && has_race(launch, memory, false, true);
    if (trusted && !launch.are_in_the_same_threads(uses))
      refuse(outline_, declared.site, Refusal::launch_shape, "has the local buffer ", Outline::quoted(buffer->name),
             ", which different threads use");

    const int around = outline_.common(uses.front()->site, uses.back()->site);
    const Footprint box(outline_, uses, around, [&](int each) {
      if (!outline_.holds(each, around)) return false;
      return outline_[each].is_threads() ? trusted || (each <= loop && !for_all)
                                         : each <= loop || outline_[each].is_grid();
    });
    Placement placement;
    ir::BufferNode part = *buffer;
    part.elem_offset = nullptr;
    for (std::size_t d = 0; d < part.shape.size(); ++d) {
      ir::Range side = box.side(d);
      // An index outside the author's buffer must stay a fault.
      if (side.min && !box.is_inside({make_integer(part.shape[d]->dtype, 0, {}), part.shape[d]}, d)) side = {};
      placement.corner.push_back(side.min);
      if (side.min)
        part.shape[d] = Facts().about(side.extent).low < 0 ? index_op(ir::Kind::Max, side.extent, 0) : side.extent;
    }
    const auto for_each_of = [&](int bound) {
      const std::size_t tag = outline_[bound].tag();
      part.shape.insert(part.shape.begin(), launch.extents[tag]);
      part.strides.clear();
      placement.owners.insert(placement.owners.begin(), launch.axes[tag]);
    };
    const auto finished = [&](ir::StorageScope scope) {
      return in_scope(padded(part, buffer, uses, placement.owners.size()), scope);
    };

    const std::int64_t room = buffer->scope() == ir::StorageScope::local ? max_local_bytes
                              : is_shared(buffer)                        ? -1
                                                                         : promoted_local_bytes;
    const bool has_atomics = ranges::any_of(uses, &MemoryAccess::is_effect);
    if (trusted || (in_one_thread && !has_atomics &&
                    constant_bytes(*finished(ir::StorageScope::local)).value_or(max_local_bytes + 1) <= room)) {
      placement.buffer = finished(ir::StorageScope::local);
      launch.allocations.emplace_back(ir::make<ir::Allocate>(buffer->span, placement.buffer));
      return void(placements[buffer.get()] = placement);
    }
    for (const int bound : ranges::reversed(threads)) for_each_of(bound);
    placement.buffer = finished(ir::StorageScope::shared);
    const std::optional<std::int64_t> bytes = constant_bytes(*placement.buffer);
    // Threads that each have their own part are not in step, so nothing else can take its bytes.
    const SharedPools::LiveRange life =
        threads.empty() ? life_of(uses, launch, loop) : SharedPools::LiveRange{launch.first, launch.end};
    // Serial nests that follow one another become one launch, whose shared memory none of them can count on.
    const std::int64_t wanted = launch.bound.empty() ? 0
                                : is_shared(buffer)  ? Polynomial::limit
                                                     : promoted_shared_bytes;
    const std::int64_t limit = std::min(wanted, target_.max_shared_bytes() - reserved_bytes(launch));
    // A size that only the arguments tell is the author's to keep in bounds, but not that times a number of threads.
    if (!bytes && is_shared(buffer) && !launch.bound.empty() && threads.empty()) {
      launch.allocations.emplace_back(ir::make<ir::Allocate>(buffer->span, placement.buffer));
    } else if (!bytes || !launch.pools.add(buffer.get(), placement.buffer, *bytes, life, limit)) {
      if (declared.site == 0 && !launch.bound.empty() && !has_race(launch, memory, true))
        return keep_whole(declared, uses);
      for (const int bound : launch.bound) {
        if (outline_[bound].is_grid()) for_each_of(bound);
      }
      workspaces.push_back(placement.buffer = finished(ir::StorageScope::global));
    }
    placements[buffer.get()] = placement;
  }

  /// From the first use to the last, with all of the loops that its values pass through.
  [[nodiscard]] SharedPools::LiveRange life_of(const Accesses& uses, const PlannedLaunch& launch, int loop) const {
    const auto widened = [&](const MemoryAccess* use) {
      for (const int outer : outline_.ancestors(use->site, std::max(launch.first, loop + 1))) {
        const bool repeats = outline_[outer].loop() != nullptr && !outline_[outer].is_grid();
        if (repeats || outline_[outer].stmt->is<ir::While>()) return outer;
      }
      return use->site;
    };
    return {widened(uses.front()), outline_[widened(uses.back())].end};
  }

  /// `part`, whose first `added` dimensions are new, with the strides that `storage_align` asked of `original`.
  [[nodiscard]] ir::BufferNode padded(ir::BufferNode part, const ir::Buffer& original, const Accesses& uses,
                                      std::size_t added) const {
    std::vector<ir::Expr> strides(part.shape.size());
    ir::Expr stride = ir::constant(std::int64_t{1}, part.span);
    bool any = false;
    for (std::size_t d = strides.size(); d-- > 0;) {
      if (const ir::Shuffle* rule = d < added ? nullptr : stride_rule(original, uses, d - added)) {
        const ir::Expr missing = index_op(ir::Kind::Sub, rule->vectors[1], stride);
        stride = index_op(ir::Kind::Add, stride, index_op(ir::Kind::FloorMod, missing, rule->vectors[0]));
        any = true;
      }
      strides[d] = stride;
      stride = index_op(ir::Kind::Mul, stride, part.shape[d]);
    }
    // Strides that only the arguments tell are not proved to keep elements apart, which barriers rely on.
    if (any && stride->is<ir::IntImm>()) part.strides = std::move(strides);
    return part;
  }

  [[nodiscard]] const ir::Shuffle* stride_rule(const ir::Buffer& buffer, const Accesses& uses, std::size_t axis) const {
    for (const MemoryAccess* use : uses) {
      for (int site = outline_.scope_of(use->site); site > 0 && use->writes; site = outline_.scope_of(site)) {
        const ir::Block& block = *outline_[site].block();
        for (std::size_t i = 0; i < block.writes.size() && !block.annotations.empty(); ++i) {
          const auto found = ranges::find(block.annotations, stride_key(i, axis), &ir::Annotation::key);
          const auto* rule = found != block.annotations.end() && block.writes[i].buffer.same_as(buffer)
                                 ? found->value.as<ir::Shuffle>()
                                 : nullptr;
          if (rule != nullptr && rule->vectors.size() == 2) return rule;
        }
      }
    }
    return nullptr;
  }

  /// The shared memory that the launch may need beside the buffers placed here: the author's own, and its reductions'.
  [[nodiscard]] std::int64_t reserved_bytes(const PlannedLaunch& launch) const {
    constexpr std::int64_t padding = 1024;
    const auto threads =
        static_cast<std::int64_t>(std::min<Wide>(launch.cta_threads(max_cta_threads), max_cta_threads));
    std::int64_t bytes = padding;
    for (const auto& [top, nest] : launch.reductions)
      bytes += threads * outline_.inside(nest.site()).back().buffer->dtype.bytes();
    for (const Declaration& declared : outline_.declarations) {
      if (is_shared(declared.buffer) && !outline_.is_placed(declared) &&
          !Outline::uses_of(declared.buffer->data.get(), outline_.between(launch.first, launch.end)).empty())
        bytes += constant_bytes(*declared.buffer).value_or(0);
    }
    return bytes;
  }

  const Outline& outline_;
  std::deque<PlannedLaunch>& launches_;
  Target target_;
};

}  // namespace tirpp::detail
