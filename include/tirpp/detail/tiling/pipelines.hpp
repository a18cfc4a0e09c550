// Finds the loads that can run ahead of their use: by TMA from a producer warp, or by `cp.async` from all threads.
// Neither reads a buffer that the launch writes, so no load passes a store that it may depend on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/tensor_map.hpp"
#include "tirpp/detail/tiling/alignment.hpp"
#include "tirpp/detail/tiling/dependents.hpp"
#include "tirpp/detail/tiling/distributions.hpp"

namespace tirpp::detail::tiling {

inline bool uses(const Step& step, const ir::Buffer& tile) {
  return any_op(step, [&](const Op& op) { return op.count_reads(tile) > 0; });
}

inline bool has_jump(const Step& step) { return step.stmt && leaves(step.stmt); }

class PipelinePlanner {
 public:
  explicit PipelinePlanner(Plan& plan) : plan_(plan), stages_(plan.hint(ir::AttrKey::tile_stages)) {}

  void run() {
    find_ragged_axis();
    const bool has_wgmma = any_op(plan_.root, [](const Op& op) {
      return op.kind == Op::Kind::dot && op.product.engine == Product::Engine::wgmma;
    });
    if (has_wgmma && plan_.may_assume && plan_.target.has(Feature::tma) && plan_.warpgroups() <= 3) {
      const auto is_unknown = [&](const ir::Buffer& buffer) {
        return is_tile(buffer) || is_shared(buffer) || plan_.written.has(buffer);
      };
      Dependents(plan_.only_consumers, is_unknown).spread(plan_.root);
      if (!grid_is_unknown()) find_tensor_copies(plan_.root, nullptr);
      plan_.has_producer = !plan_.pipes.empty();
    }
    // With no product, a CTA is light, and others run while it waits.
    const bool is_wanted = stages_.value > 0 ? stages_.value > 1 : plan_.has_products;
    if (plan_.may_assume && plan_.target.has(Feature::cp_async) && is_wanted) {
      each_block(plan_.root, [&](const Steps& steps, const Step& owner) {
        if (&steps == &owner.body) find_async_copies(owner);
      });
    }
  }

 private:
  [[nodiscard]] bool grid_is_unknown() const {
    return ranges::any_of(plan_.launch.grid, [&](const ir::For* loop) {
      return any_node(iteration_count(*loop),
                      [&](const ir::Node& node) { return plan_.only_consumers.contains(&node); });
    });
  }

  void find_ragged_axis() {
    for (int axis = 0; plan_.has_products && axis < length(plan_.launch.grid); ++axis) {
      const NodeMap<bool> marked = dependents_of(plan_, axis);
      each_step(plan_.root, [&](const Step& step) {
        if (step.stmt && step.is_loop() && marked.contains(step.stmt.get()) && has_ops(step)) plan_.ragged_axis = axis;
      });
    }
  }

  [[nodiscard]] bool may_run_ahead(const Op& op) const {
    if (!op.is_load() || op.unit_axis + 1 != length(op.axes)) return false;
    const TileInfo& tile = plan_.info(op.targets[0]);
    const ir::Buffer& buffer = op.memory()->buffer;
    // A tile that could stay in registers is not worth much shared memory.
    return tile.writes == 1 && tile.pipe == nullptr && buffer->scope() == ir::StorageScope::global &&
           !plan_.written.has(buffer) && (tile.is_shared || op.bytes() <= 16 * 1024) &&
           op.width * buffer->dtype.bytes() >= 4;
  }

  void add(Pipe& pipe, Op& load) {
    TileInfo& tile = plan_.info(load.targets[0]);
    if (!tile.is_shared) tile.reason = "loaded ahead of its use";
    tile.is_shared = true;
    tile.pipe = &pipe;
    pipe.loads.push_back(&load);
  }

  /// The condition under which a tensor map describes the buffer that `op` loads, and a box its tile. Null if none.
  [[nodiscard]] Expr tensor_map_if(const Op& op) const {
    const ir::BufferLoad& place = *op.memory();
    const ir::Buffer& buffer = place.buffer;
    const std::optional<Subscripts> subscripts = subscripts_of(op, place);
    const bool is_whole =
        ranges::any_of(plan_.function.params(), [&](const ir::Param& param) { return param.buffer.same_as(buffer); });
    const bool is_workspace = ranges::any_of(statements_of(plan_.function.body()), [&](const Stmt& stmt) {
      return stmt->is<ir::Allocate>() && stmt.as<ir::Allocate>()->buffer.same_as(buffer) && buffer->strides.empty();
    });
    if (!(is_whole || is_workspace) || !subscripts || buffer->elem_offset || buffer->shape.size() > 5 ||
        op.axes.size() > 2 || op.width * buffer->dtype.bytes() != 16 ||
        (op.long_axes() & ~op.axes_of(op.values[0])) != 0)
      return nullptr;
    // A pipe's loads all start where its last one stands, and a local may have changed by then.
    bool has_local = false;
    each_access(op.values[0],
                [&](const ir::Buffer& read, bool /*writes*/) { has_local = has_local || is_private(read); });
    if (has_local) return nullptr;
    const SharedLayout layout(shape_of(op.axes), buffer->dtype, 0);
    const int rows = op.axes.size() == 2 ? op.axes[0].padded : 1;
    if (layout.panel > 256 || (rows > 256 && (layout.swizzle == 0 || rows % 8 != 0))) return nullptr;
    Expr all = aligned_if(plan_, op, op.width);
    const std::vector<Expr> strides = strides_of(*buffer);
    for (std::size_t d = 0; d < subscripts->size(); ++d) {
      if ((*subscripts)[d].divisor != 1 || place.indices[d]->dtype != dtype_of<int>) return nullptr;
      const Term extent = buffer->shape[d];
      // A box reaches past its piece, where a workspace may not have been written.
      if (const auto& [a, divisor, offset] = (*subscripts)[d];
          is_workspace && a >= 0 && !plan_.scalars.ends_at(op.axes[a].extent, offset, extent, op.axes[a].padded))
        return nullptr;
      all = conjunction(all, 0 < extent);
      if (extent->dtype.bits() > 32)
        all = conjunction(all, extent < make_integer(extent->dtype, max_tensor_map_extent, {}));
      if (d + 1 == subscripts->size() || buffer->strides.empty()) continue;
      const Term limit = make_integer(dtype_of<std::int64_t>, max_tensor_map_stride / buffer->dtype.bytes(), {});
      all = conjunction(
          all, fold(ir::make<ir::Or>(equals(extent, 1), both(0 < Term(strides[d]), Term(strides[d]) < limit))));
    }
    return is_integer(all, 0) ? nullptr : all;
  }

  void find_tensor_copies(const Step& owner, const ir::Node* loop) {
    if (owner.stmt && owner.is_loop()) loop = owner.stmt.get();
    for (const Steps* block : {&owner.body, &owner.otherwise}) {
      const Steps& steps = *block;
      Pipe* open = nullptr;
      std::pair<std::size_t, std::size_t> open_uses;
      for (std::size_t i = 0; i < steps.size(); ++i) {
        if (steps[i].is_control) find_tensor_copies(steps[i], loop);
        Op* op = steps[i].op.get();
        if (op == nullptr || !may_run_ahead(*op) || plan_.only_consumers.contains(op->targets[0].get())) continue;
        const TileInfo& tile = plan_.info(op->targets[0]);
        const bool is_in_loop =
            loop != nullptr && owner.stmt.get() == loop &&
            ranges::none_of(steps, [](const Step& step) { return step.is_loop() && has_ops(step); });
        const Expr condition = (tile.is_shared || is_in_loop) && tile.row_shift == 0 ? tensor_map_if(*op) : nullptr;
        if (!condition) continue;
        std::pair<std::size_t, std::size_t> own_uses{steps.size(), i};
        for (std::size_t later = i + 1; later < steps.size(); ++later) {
          if (uses(steps[later], op->targets[0])) own_uses = {std::min(own_uses.first, later), later};
        }
        const auto live = std::span(steps).subspan(i, own_uses.second + 1 - i);
        if (ranges::any_of(live, has_jump)) continue;
        // Tiles share their barriers if the same step is the last to need them, and none is needed before all are
        // loaded.
        if (open == nullptr || own_uses.second != open_uses.second || open_uses.first < i) {
          open = plan_.pipes.emplace_back(std::make_unique<Pipe>(Pipe{{}, loop, true})).get();
          open_uses = own_uses;
        }
        open_uses.first = std::min(open_uses.first, own_uses.first);
        add(*open, *op);
        plan_.assume(condition);
      }
    }
  }

  /// A load's indices must follow from the loop's variable by names alone.
  void find_async_copies(const Step& owner) {
    const auto* loop = owner.stmt.as<ir::For>();
    if (loop == nullptr || loop->var->dtype != dtype_of<int> || leaves(loop->body)) return;
    NodeMap<bool> late;
    const auto is_late = [&](const Expr& expr) {
      return has_effect(expr) || any_node(expr, [&](const ir::Node& node) {
               const auto* load = node.as<ir::BufferLoad>();
               if (load == nullptr) return late.contains(&node);
               if (late.contains(load->buffer.get())) return true;
               if (is_tile(load->buffer)) return plan_.info(load->buffer).writes != 1;
               return load->buffer->scope() != ir::StorageScope::global || plan_.written.has(load->buffer);
             });
    };
    // The barrier of each step would hold warpgroups together, and an inner loop leaves time for any load.
    const bool only_operands = plan_.has_producer || ranges::any_of(owner.body, [](const Step& step) {
                                 return step.is_loop() && has_ops(step);
                               });
    Pipe* pipe = nullptr;
    for (const Step& step : owner.body) {
      if (const auto* let = step.stmt.as<ir::LetStmt>(); let != nullptr && is_late(let->value))
        late[let->var.get()] = true;
      if (const auto* view = step.stmt.as<ir::DeclBuffer>()) late[view->buffer.get()] = true;
      if (!step.op) continue;
      Op& op = *step.op;
      const bool is_worth_it = op.is_load() && (!only_operands || plan_.info(op.targets[0]).is_shared);
      if (is_worth_it && may_run_ahead(op) && !is_late(op.values[0]) &&
          ranges::none_of(op.axes, is_late, &Axis::extent)) {
        if (pipe == nullptr) pipe = plan_.pipes.emplace_back(std::make_unique<Pipe>(Pipe{{}, loop})).get();
        add(*pipe, op);
      }
      late[op.result.get()] = true;
      for (const ir::Buffer& tile : op.targets) late[tile.get()] = true;
    }
  }

  Plan& plan_;
  Hint stages_;
};

}  // namespace tirpp::detail::tiling
