// Finds the loads that can run ahead of their use: by TMA from a producer warp, or by `cp.async` from all threads.
// Neither reads a buffer that the launch writes, so no load passes a store that it may depend on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "tirpp/detail/lower/tensor_map.hpp"
#include "tirpp/detail/tiling/alignment.hpp"
#include "tirpp/detail/tiling/distributions.hpp"

namespace tirpp::detail::tiling {

/// The scalars of a loop's or a branch's head, or a whole scalar statement.
inline std::vector<AnyNode> head_of(const Step& step) {
  if (const auto* loop = step.stmt.as<ir::For>()) return {loop->min, loop->extent, loop->step};
  if (const auto* branch = step.stmt.as<ir::IfThenElse>()) return {branch->condition};
  return step.is_control ? std::vector<AnyNode>{} : std::vector<AnyNode>{step.stmt};
}

/// Spreads a mark from some variables to all the variables, locals, operations and statements that depend on them, by
/// their values or by the branches and the jumps before them.
class Dependents {
 public:
  /// `is_source` tells whether a load has the mark from the start.
  Dependents(NodeMap<bool>& marked, Callback<bool(const ir::Buffer&)> is_source)
      : marked_(marked), is_source_(is_source) {}

  void spread(const Step& root) {
    for (has_changed_ = true; std::exchange(has_changed_, false);) visit(root, false, root, root);
  }

  static const ir::Node* key_of(const Step& step) {
    if (!step.op) return step.stmt.get();
    return step.op->targets.empty() ? nullptr : step.op->targets[0].get();
  }

 private:
  void mark(const ir::Node* node) { has_changed_ = marked_.try_emplace(node, true).second || has_changed_; }

  [[nodiscard]] bool has_mark(const AnyNode& code) const {
    return code && any_node(code, [&](const ir::Node& node) {
             const auto* load = node.as<ir::BufferLoad>();
             if (load != nullptr)
               return is_source_(load->buffer) || marked_.contains(load->buffer.get()) ||
                      marked_.contains(load->buffer->data.get());
             return node.is<ir::Var>() ? marked_.contains(&node)
                                       : node.is<ir::Call>() && has_effect(Expr(node.as<ir::Call>()));
           });
  }

  void visit(const Step& step, bool is_marked, const Step& loop, const Step& root) {
    if (step.op) {
      step.op->each_expr([&](const Expr& expr) { is_marked = is_marked || has_mark(expr); });
      for (const Axis& axis : step.op->axes) is_marked = is_marked || has_mark(axis.extent);
      if (step.op->result) mark(step.op->result.get());
      if (is_marked && key_of(step) != nullptr) mark(key_of(step));
      return;
    }
    is_marked = is_marked || marked_.contains(key_of(step)) ||
                ranges::any_of(head_of(step), [&](const AnyNode& part) { return has_mark(part); });
    if (is_marked) {
      mark(key_of(step));
      if (const auto* let = step.stmt.as<ir::LetStmt>()) mark(let->var.get());
      if (const auto* view = step.stmt.as<ir::DeclBuffer>()) mark(view->buffer.get());
      if (const auto* store = step.stmt.as<ir::BufferStore>(); store != nullptr && is_private(store->buffer))
        mark(store->buffer->data.get());
      if (step.stmt.as<ir::Jump>() != nullptr) mark(key_of(step.stmt->is<ir::Return>() ? root : loop));
    }
    for (const Steps* block : {&step.body, &step.otherwise}) {
      for (const Step& inner : *block) visit(inner, is_marked, step.is_loop() ? step : loop, root);
    }
  }

  NodeMap<bool>& marked_;
  Callback<bool(const ir::Buffer&)> is_source_;
  bool has_changed_ = false;
};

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
    if (plan_.may_assume && plan_.target.has(Feature::cp_async) && stages_.value != 1) {
      each_block(plan_.root, [&](const Steps& steps, const Step& owner) {
        if (&steps == &owner.body) find_async_copies(owner);
      });
    }
    if (plan_.may_assume) form_clusters();
  }

 private:
  [[nodiscard]] bool grid_is_unknown() const {
    return ranges::any_of(plan_.launch.grid, [&](const ir::For* loop) {
      return any_node(iteration_count(*loop),
                      [&](const ir::Node& node) { return plan_.only_consumers.contains(&node); });
    });
  }

  NodeMap<bool> dependents_of(int axis) const {
    NodeMap<bool> marked;
    marked[plan_.launch.grid[axis]->var.get()] = true;
    const auto none = [](const ir::Buffer&) { return false; };
    Dependents(marked, none).spread(plan_.root);
    return marked;
  }

  void find_ragged_axis() {
    for (int axis = 0; plan_.has_products && axis < length(plan_.launch.grid); ++axis) {
      const NodeMap<bool> marked = dependents_of(axis);
      each_step(plan_.root, [&](const Step& step) {
        if (step.stmt && step.is_loop() && marked.contains(step.stmt.get()) && has_ops(step)) plan_.ragged_axis = axis;
      });
    }
  }

  [[nodiscard]] static int bytes_of(const Op& load) {
    return static_cast<int>(load.size()) * load.targets[0]->dtype.bytes();
  }

  [[nodiscard]] bool may_run_ahead(const Op& op) const {
    if (!op.is_load() || op.unit_axis + 1 != length(op.axes)) return false;
    const TileInfo& tile = plan_.info(op.targets[0]);
    const ir::Buffer& buffer = op.memory()->buffer;
    // A tile that could stay in registers is not worth much shared memory.
    return tile.writes == 1 && tile.pipe == nullptr && buffer->scope() == ir::StorageScope::global &&
           !plan_.written.has(buffer) && (tile.is_shared || bytes_of(op) <= 16 * 1024) &&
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
    if (!is_whole || !subscripts || buffer->elem_offset || buffer->shape.size() > 5 || op.axes.size() > 2 ||
        op.width * buffer->dtype.bytes() != 16 || (op.long_axes() & ~op.axes_of(op.values[0])) != 0)
      return nullptr;
    const SharedLayout layout(shape_of(op.axes), buffer->dtype, 0);
    const int rows = op.axes.size() == 2 ? op.axes[0].padded : 1;
    if (layout.panel > 256 || (rows > 256 && (layout.swizzle == 0 || rows % 8 != 0))) return nullptr;
    Expr all = aligned_if(plan_, op, op.width);
    const std::vector<Expr> strides = strides_of(*buffer);
    for (std::size_t d = 0; d < subscripts->size(); ++d) {
      if ((*subscripts)[d].divisor != 1 || place.indices[d]->dtype != dtype_of<int>) return nullptr;
      const Term extent = buffer->shape[d];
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
        const Expr condition = tile.is_shared || &owner.body == block ? tensor_map_if(*op) : nullptr;
        if (!condition || tile.row_shift != 0 || (!tile.is_shared && owner.stmt.get() != loop)) continue;
        if (!tile.is_shared && loop == nullptr) continue;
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
    Pipe* pipe = nullptr;
    for (const Step& step : owner.body) {
      if (const auto* let = step.stmt.as<ir::LetStmt>(); let != nullptr && is_late(let->value))
        late[let->var.get()] = true;
      if (const auto* view = step.stmt.as<ir::DeclBuffer>()) late[view->buffer.get()] = true;
      if (!step.op) continue;
      Op& op = *step.op;
      if (may_run_ahead(op) && !is_late(op.values[0]) && ranges::none_of(op.axes, is_late, &Axis::extent)) {
        if (pipe == nullptr) pipe = plan_.pipes.emplace_back(std::make_unique<Pipe>(Pipe{{}, loop})).get();
        add(*pipe, op);
      }
      late[op.result.get()] = true;
      for (const ir::Buffer& tile : op.targets) late[tile.get()] = true;
    }
  }

  /// The CTAs of a cluster are neighbours along the axis that the most loaded bytes do not depend on.
  void form_clusters() {
    const Hint hint = plan_.hint(ir::AttrKey::tile_cluster);
    if (hint.value <= 1) return;
    const auto require = [&](bool holds, const auto&... why) {
      if (!holds)
        refuse(hint.span, "the hint of a cluster of ", hint.value, " cannot be met: ", why..., "; leave it out");
    };
    require(plan_.target.has(Feature::wgmma), "the products of ", plan_.target.name(), " do not load by TMA");
    require(plan_.has_producer, "this launch has no product whose operands TMA loads");
    bool is_plain = !leaves(plan_.launch.body) && !any_node(plan_.launch.body, [](const ir::Node& node) {
      return node.is<ir::LetStmt>() && has_effect(node.as<ir::LetStmt>()->value);
    });
    ir::visit(
        plan_.launch.body,
        [](const ir::Call& node, ir::Visitor& walk) {
          if (node.op != ir::Intrinsic::address_of) walk.children(node);
        },
        [&](const ir::BufferLoad& load) { is_plain = is_plain && !plan_.written.has(load.buffer); });
    require(is_plain, "its CTAs leave their work early, or read what they write");
    int most_bytes = 0;
    for (int axis = 0; axis < length(plan_.launch.grid); ++axis) {
      const NodeMap<bool> marked = dependents_of(axis);
      std::vector<TileInfo*> common;
      int bytes = 0;
      bool in_step = true;
      each_step(plan_.root, [&](const Step& step) {
        const bool loads = any_op(step, [&](const Op& op) { return op.is_load() && is_by_tma(op); });
        const bool depends = marked.contains(Dependents::key_of(step));
        if (loads && step.is_control && depends) in_step = false;
        if (!loads || !step.op || depends || step.op->axes.size() != 2) return;
        const int rows = step.op->axes[0].padded;
        if (rows % (8 * hint.value) != 0 || step.op->axes[1].padded * step.op->targets[0]->dtype.bytes() % 32 != 0)
          return;
        common.push_back(&plan_.info(step.op->targets[0]));
        bytes += bytes_of(*step.op);
      });
      if (!in_step || bytes <= most_bytes) continue;
      most_bytes = bytes;
      plan_.cluster_axis = axis;
      for (const auto& pipe : plan_.pipes) {
        for (const Op* load : pipe->loads)
          plan_.info(load->targets[0]).by_multicast = ranges::count(common, &plan_.info(load->targets[0])) != 0;
      }
    }
    require(most_bytes > 0, "along no axis of the grid do neighbours load the same tile, of a multiple of ",
            8 * hint.value, " rows, at the same steps");
    plan_.cluster = hint.value;
  }

  [[nodiscard]] bool is_by_tma(const Op& load) const {
    const Pipe* pipe = plan_.info(load.targets[0]).pipe;
    return pipe != nullptr && pipe->by_tma;
  }

  Plan& plan_;
  Hint stages_;
};

}  // namespace tirpp::detail::tiling
