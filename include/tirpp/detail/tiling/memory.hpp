// Gives each tile its registers or its shared memory, and each pipeline its stages. What does not fit is refused here.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

inline constexpr int producer_registers = 40;

/// How many registers each thread that computes can have. The producer's warpgroup gives up most of its own.
inline int registers_of(const Plan& plan) {
  if (!plan.has_producer) return register_budget(plan.threads);
  const int each = register_budget(plan.threads + warpgroup_size, plan.resident);
  return std::min((each * (plan.warpgroups() + 1) - producer_registers) / plan.warpgroups(), max_thread_registers) / 8 *
         8;
}

inline std::string describe(const ir::Buffer& tile) {
  return concat('[', join(tile->shape, [](const Expr& side) { return side.as<ir::IntImm>()->value; }), "] ",
                tile->dtype.name());
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Plan& plan) : plan_(plan) {}

  void run() {
    number(plan_.root, {});
    each_block(plan_.root, [&](const Steps& steps, const Step&) { give_registers(steps); });
    each_op(plan_.root, [&](Op& op) { add_shared(op); });
    choose_stages();
    check_registers();
    allocate();
  }

 private:
  /// From a tile's definition to its last use, and on to the end of any loop that has only the use.
  struct LiveRange {
    int first = 0;
    int last = 0;
    const Op* last_reader = nullptr;
    bool crosses_loops = false;
  };

  struct Tenant {
    TileInfo* tile;
    ir::Buffer* view;  ///< It has the name and the type, and is given its memory.
    int bytes;         ///< Of one stage.
    int alignment;
    LiveRange life;

    [[nodiscard]] int stages() const { return tile != nullptr && tile->pipe != nullptr ? tile->pipe->stages : 1; }
  };

  struct Slot {
    std::vector<const Tenant*> tenants;
    int bytes = 0;
    int alignment = 16;
  };

  using Loops = std::vector<std::pair<int, int>>;

  static int count_steps(const Step& step) {
    int count = 0;
    each_step(step, [&](const Step&) { ++count; });
    return count;
  }

  void number(const Step& step, Loops loops) {
    const int here = position_++;
    if (step.is_loop()) loops.emplace_back(here, here + count_steps(step) - 1);
    if (const auto* own = step.stmt.as<ir::Allocate>();
        own != nullptr && is_shared(own->buffer) &&
        ranges::all_of(own->buffer->shape, [](const Expr& side) { return side->is<ir::IntImm>(); }))
      fixed_bytes_ +=
          round_up(static_cast<int>(std::min<std::int64_t>(allocation_bytes(*own->buffer, {}), 1 << 24)), 16);
    if (const auto* let = step.stmt.as<ir::LetStmt>(); let != nullptr && has_effect(let->value)) scalar_bytes_ = 128;
    if (const Op* op = step.op.get()) {
      const auto use = [&](const ir::Buffer& tile) {
        LiveRange& life = lives_.try_emplace(tile.get(), {here, here}).first->second;
        const auto outer = ranges::find_if(loops, [&](const auto& loop) { return loop.first > life.first; });
        life.crosses_loops = life.crosses_loops || outer != loops.end();
        const int last = outer != loops.end() ? outer->second : here;
        if (last >= life.last) life.last_reader = outer != loops.end() ? nullptr : op;
        life.last = std::max(life.last, last);
      };
      op->each_read([&](const Access& access) { use(access->buffer); });
      for (const ir::Buffer& tile : op->targets) {
        const bool is_ahead = op->defines && plan_.info(tile).pipe != nullptr && !loops.empty();
        if (is_ahead) lives_[tile.get()] = {loops.back().first, loops.back().second};
        use(tile);
      }
      for (const ir::Buffer& partial : op->partials) use(partial);
    }
    for (const Steps* block : {&step.body, &step.otherwise}) {
      for (const Step& inner : *block) number(inner, loops);
    }
  }

  /// A tile takes the registers of an operand that it reads in place, if nothing needs that later.
  void give_registers(const Steps& steps) {
    NodeMap<bool> own;
    for (const Step& step : steps) {
      if (!step.op || !step.op->defines) continue;
      const Op& op = *step.op;
      for (const ir::Buffer& target : op.targets) {
        TileInfo& tile = plan_.info(target);
        if (!tile.layout) continue;
        const int count = tile::size_of(tile.layout->values);
        tile.registers = {target->name, target->dtype, count, target->span};
        own[target.get()] = true;
        in_registers_.push_back(target);
        for (const Read& read : op.kind == Op::Kind::map ? op.reads : std::vector<Read>{}) {
          const ir::Buffer& source = read.access->buffer;
          const TileInfo& other = plan_.info(source);
          const auto is_source = [&](const Read& each) { return each.access->buffer.same_as(source); };
          if (!own.contains(source.get()) || lives_.at(source.get()).last_reader != &op ||
              source->dtype != target->dtype || read.route != Route::direct || read.base != 0 ||
              tile::coalesce(read.index) != tile::coalesce({{count, 1}}) ||
              other.registers.words() != tile.registers.words() || other.registers.pack != tile.registers.pack ||
              ranges::count_if(op.reads, is_source) != 1)
            continue;
          tile.registers = other.registers;
          break;
        }
      }
    }
  }

  /// Only what is carried through a loop is sure to be held all at once. The rest may never be, and can be spilled.
  void check_registers() {
    const int budget = registers_of(plan_);
    for (const ir::Buffer& tile : in_registers_) {
      const LiveRange& life = lives_.at(tile.get());
      int words = plan_.info(tile).registers.words();
      for (const ir::Buffer& other : in_registers_) {
        const LiveRange& held = lives_.at(other.get());
        if (life.crosses_loops && held.crosses_loops && held.first < life.first && held.last >= life.last)
          words += plan_.info(other).registers.words();
      }
      if (words + other_registers <= budget || (!plan_.may_assume && words <= 4 * max_thread_registers)) continue;
      const bool is_alone = words == plan_.info(tile).registers.words();
      refuse(tile->span, "this tile of ", describe(tile),
             is_alone ? " takes " : " and those that are kept beside it take ", words, " registers in each of ",
             plan_.threads, " threads, and other values about ", other_registers, ", but a thread can have only ",
             budget, "; cut smaller pieces",
             plan_.hint(ir::AttrKey::tile_warps).value > 0 ? ", or change the hint of warps" : "");
    }
  }

  void add_shared(Op& op) {
    for (ir::Buffer& partial : op.partials) {
      const int bytes = round_up(static_cast<int>(allocation_bytes(*partial, {})), 16);
      tenants_.push_back({nullptr, &partial, bytes, 16, lives_.at(partial.get())});
    }
    TileInfo* tile = op.defines && !op.targets.empty() ? &plan_.info(op.targets[0]) : nullptr;
    if (tile == nullptr || !tile->is_shared) return;
    tile->shared = {tile->shape(), op.targets[0]->dtype, tile->feeds_wgmma ? 0 : tile->row_shift};
    tile->memory = op.targets[0];
    LiveRange life = lives_.at(op.targets[0].get());
    if (tile->pipe != nullptr && tile->pipe->by_tma) life = {0, position_};
    tenants_.push_back({tile, &tile->memory, tile->shared.bytes(), tile->shared.alignment(), life});
  }

  /// Tiles that are never live together share a slot. That takes more barriers, so small ones do not.
  int form_slots() {
    slots_.clear();
    std::vector<const Tenant*> order;
    for (const Tenant& tenant : tenants_) {
      const auto is_smaller = [&](const Tenant* other) {
        return other->bytes * other->stages() < tenant.bytes * tenant.stages();
      };
      order.insert(ranges::find_if(order, is_smaller), &tenant);
    }
    for (const Tenant* tenant : order) {
      const auto is_apart = [&](const Tenant* other) {
        return other->life.last < tenant->life.first || tenant->life.last < other->life.first;
      };
      auto slot = ranges::find_if(slots_, [&](const Slot& each) {
        return (tenant->bytes >= 1024 || tenants_.size() > 16) && ranges::all_of(each.tenants, is_apart);
      });
      if (slot == slots_.end()) slot = slots_.insert(slot, {{}, tenant->bytes * tenant->stages()});
      slot->tenants.push_back(tenant);
      slot->alignment = std::max(slot->alignment, tenant->alignment);
    }
    int total = fixed_bytes_ + scalar_bytes_;
    for (const auto& pipe : plan_.pipes) total += pipe->by_tma ? 2 * round_up(8 * pipe->stages, 16) : 0;
    for (const Slot& slot : slots_) total += round_up(slot.bytes, slot.alignment);
    return plan_.shared_bytes = total;
  }

  bool fits(int inner, int outer, int resident) {
    for (const auto& pipe : plan_.pipes) pipe->stages = pipe->loop != nullptr ? inner : outer;
    plan_.resident = resident;
    // The driver keeps a kilobyte for each CTA.
    return form_slots() + 1024 <= (plan_.target.max_shared_bytes() + 1024) / resident;
  }

  /// A CTA with one warpgroup, or with no producer, leaves room for a second, which computes while the first waits.
  void choose_stages() {
    const Hint hint = plan_.may_assume ? plan_.hint(ir::AttrKey::tile_stages) : Hint{};
    const int deepest = hint.value > 0 ? hint.value : plan_.has_producer ? 8 : 3;
    const bool is_light =
        ranges::all_of(in_registers_, [&](const ir::Buffer& tile) { return plan_.info(tile).registers.words() <= 64; });
    for (int resident = !plan_.has_producer || (plan_.warpgroups() == 1 && is_light) ? 2 : 1; resident >= 1;
         --resident) {
      for (int stages = deepest; stages >= (hint.value > 0  ? hint.value
                                            : resident == 2 ? std::min(deepest, 3)
                                                            : 1);
           --stages) {
        if ((stages >= 3 && fits(stages, 2, resident)) || fits(stages, 1, resident)) return;
      }
    }
    const Tenant& largest = *slots_.at(0).tenants[0];
    const auto figures = concat(plan_.shared_bytes, " bytes of shared memory, but ", plan_.target.name(), " has ",
                                plan_.target.max_shared_bytes());
    if (hint.value > 1 && fits(1, 1, 1))
      refuse(hint.span, "the hint of ", hint.value, " stages cannot be met: the tiles would take ", figures,
             "; ask for fewer, or cut smaller pieces");
    refuse((*largest.view)->span, "this tile of ", describe(*largest.view), " and the others take ", figures,
           "; cut smaller pieces");
  }

  /// The largest alignments go first, so that no byte is lost between slots.
  void allocate() {
    for (int alignment = 1024; alignment >= 16; alignment /= 2) {
      for (const Slot& slot : slots_) {
        if (slot.alignment != alignment) continue;
        const ir::Buffer& first = *slot.tenants[0]->view;
        const bool is_alone = slot.tenants.size() == 1;
        const DataType dtype = is_alone ? first->dtype : dtype_of<std::uint8_t>;
        ir::BufferNode owner =
            *ir::make_buffer(is_alone ? first->name : "reused", dtype, {Term(slot.bytes / dtype.bytes())},
                             ir::StorageScope::shared, first->span);
        owner.alignment = alignment;
        const ir::Buffer memory = ir::make(std::move(owner));
        plan_.shared_memory.emplace_back(ir::make<ir::Allocate>(first->span, memory));
        for (const Tenant* tenant : slot.tenants) {
          ir::Buffer& view = *tenant->view;
          const Expr count = Term(tenant->bytes * tenant->stages() / view->dtype.bytes());
          view = is_alone
                     ? memory
                     : ir::make<ir::BufferNode>(view->span, view->dtype, view->name, memory->data, std::vector{count});
          if (!is_alone) plan_.shared_memory.emplace_back(ir::make<ir::DeclBuffer>(view->span, view));
        }
      }
    }
  }

  Plan& plan_;
  int position_ = 0;
  int fixed_bytes_ = 0;
  int scalar_bytes_ = 0;  // For the results of scalar effects, which one thread hands to all.
  NodeMap<LiveRange> lives_;
  std::vector<ir::Buffer> in_registers_;
  std::vector<Tenant> tenants_;
  std::vector<Slot> slots_;
};

}  // namespace tirpp::detail::tiling
