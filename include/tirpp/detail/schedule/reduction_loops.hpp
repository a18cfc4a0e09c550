// Which loops go through the terms of a reduction.
//
// A block's init runs once for each pass through those loops, before the first term, and even if there is none. TIR
// runs it wherever the reduce axes are at their starts. That rule remains for a block that has no such loops: its
// reduce axes come from constants or from a local, or one fused loop counts both its results and its terms.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/outline.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

inline bool reduces(const ir::IterVar& axis) { return axis.kind == ir::AxisKind::reduce; }

class ReductionLoops {
 public:
  /// It has no loops unless `block` is a realize with an init.
  ReductionLoops(const Outline& outline, int block) {
    const ir::BlockRealize* realize = outline[block].realize();
    if (realize == nullptr || !realize->block->init) return;
    find_definitions(outline, block);
    std::vector<ir::Expr> choosers;
    int floor = -1;  // Each iteration around the result's declaration has a result of its own.
    for (const MemoryAccess& access : outline.between(block + 1, outline.body(block))) {
      if (!access.writes) continue;
      choosers.insert(choosers.end(), access.indices.begin(), access.indices.end());
      if (access.buffer) choosers.push_back(access.buffer->elem_offset);
      floor = std::max(floor, outline.declaration_of(access.memory).site);
    }
    for (const ir::IterVar& axis : realize->block->axes) {
      if (!reduces(axis)) choosers.emplace_back(axis.var);
    }
    const Sources spatial = sources_of(choosers);
    Vector<std::pair<Sources, Sources>> axes;  // Of each reduce axis's value, and of its start.
    for (const ir::IterVar& axis : realize->block->axes) {
      if (reduces(axis)) axes.emplace_back(sources_of({axis.var}), sources_of({axis.domain.min}));
    }
    bool has_state = false;
    for (const int loop : outline.loops_around(block, floor + 1)) {
      const ir::Var* var = outline[loop].loop()->var.get();
      bool feeds = false;
      bool chooses = spatial.all.contains(var);
      for (const auto& [value, start] : axes) {
        feeds = feeds || (value.all.contains(var) && !start.all.contains(var) && !spatial.all.contains(var));
        chooses = chooses || start.all.contains(var);
        has_state = has_state || value.has_state;
        is_fused =
            is_fused || (value.divided.contains(var) && (spatial.divided.contains(var) || start.divided.contains(var)));
      }
      if (!feeds && (chooses || loops.empty())) continue;
      loops.push_back(loop);
      all_feed_axes = all_feed_axes && feeds;
      moving_.insert(var);
    }
    if (is_fused || has_state) loops.clear();
    for (const auto& [var, value] : definitions_) {
      if (moves(value) && !own_loops_.contains(var)) moving_.insert(var);
    }
  }

  std::vector<int> loops;     ///< Outermost first.
  bool is_fused = false;      ///< One loop gives a spatial and a reduce axis as its modes.
  bool all_feed_axes = true;  ///< Otherwise one of the inner loops repeats the block at the same axes.

  [[nodiscard]] bool has(int loop) const { return ranges::count(loops, loop) != 0; }
  /// Whether `tree` can differ from one term to the next, by its variables.
  template <class N>
  [[nodiscard]] bool moves(const ir::Ptr<N>& tree) const {
    return !loops.empty() && any_node(tree, [&](const ir::Node& node) { return moving_.contains(&node); });
  }

 private:
  /// The variables that some values are computed from.
  struct Sources {
    NodeSet all;
    NodeSet divided;         // Those of which only a mode counts.
    bool has_state = false;  // A local is among them.

    void add(const ir::Expr& expr, bool in_division) {
      ir::visit(expr, [&](const ir::Node& node, ir::Visitor& walk) {
        const auto* call = node.as<ir::Call>();
        const auto* load = node.as<ir::BufferLoad>();
        if (node.is<ir::Var>()) all.insert(&node);
        if (node.is<ir::Var>() && in_division) divided.insert(&node);
        has_state = has_state || (load != nullptr && load->buffer->scope() == ir::StorageScope::local);
        const bool divides =
            is_division(node.kind) ||
            (call != nullptr && (call->op == ir::Intrinsic::shift_right || call->op == ir::Intrinsic::bitwise_and));
        const bool outer = std::exchange(in_division, load == nullptr && (in_division || divides));
        walk.children(node);
        in_division = outer;
      });
    }
  };

  void find_definitions(const Outline& outline, int block) {
    std::vector<int> path = outline.ancestors(block);
    path.push_back(block);
    for (const int site : path) {
      for (const int premise : outline.premises(site)) {
        if (const auto* let = outline[premise].stmt->as<ir::LetStmt>())
          definitions_.emplace_back(let->var.get(), let->value);
      }
      if (const ir::For* loop = outline[site].loop()) {
        definitions_.emplace_back(loop->var.get(), loop->min);
        own_loops_.insert(loop->var.get());
      }
      const ir::BlockRealize* realize = outline[site].realize();
      for (std::size_t i = 0; realize != nullptr && i < realize->values.size(); ++i)
        definitions_.emplace_back(realize->block->axes[i].var.get(), realize->values[i]);
    }
  }

  [[nodiscard]] Sources sources_of(const std::vector<ir::Expr>& values) const {
    Sources found;
    for (const ir::Expr& value : values) found.add(value, false);
    for (const auto& [var, value] : ranges::reversed(definitions_)) {
      if (!found.all.contains(var)) continue;
      // Where a loop starts is no mode of the loops around it.
      Sources bounds;
      (own_loops_.contains(var) ? bounds : found).add(value, found.divided.contains(var));
      found.all.merge(bounds.all);
    }
    return found;
  }

  Vector<std::pair<const ir::Node*, ir::Expr>> definitions_;  // On the way to the block. A loop's is its start.
  NodeSet own_loops_;
  NodeSet moving_;
};

}  // namespace tirpp::detail
