// Clusters of CTAs that share their loads by TMA multicast.
#pragma once

#include <vector>

#include "tirpp/detail/tiling/overlap.hpp"

namespace tirpp::detail::tiling {

/// The CTAs of a cluster are neighbours along the axis that the most loaded bytes do not depend on.
inline void form_clusters(Plan& plan) {
  const Hint hint = plan.hint(ir::AttrKey::tile_cluster);
  if (hint.value <= 1 || !plan.may_assume) return;
  const auto require = [&](bool holds, const auto&... why) {
    if (!holds)
      refuse(hint.span, "the hint of a cluster of ", hint.value, " cannot be met: ", why..., "; leave it out");
  };
  require(plan.target.has(Feature::wgmma), "the products of ", plan.target.name(), " do not load by TMA");
  require(plan.has_producer, "this launch has no product whose operands TMA loads");
  bool is_plain = !leaves(plan.launch.body) && !any_node(plan.launch.body, [](const ir::Node& node) {
    return node.is<ir::LetStmt>() && has_effect(node.as<ir::LetStmt>()->value);
  });
  ir::visit(
      plan.launch.body,
      [](const ir::Call& node, ir::Visitor& walk) {
        if (node.op != ir::Intrinsic::address_of) walk.children(node);
      },
      [&](const ir::BufferLoad& load) { is_plain = is_plain && !plan.written.has(load.buffer); });
  require(is_plain, "its CTAs leave their work early, or read what they write");
  int most_bytes = 0;
  for (int axis = 0; axis < length(plan.launch.grid); ++axis) {
    const NodeMap<bool> marked = dependents_of(plan, axis);
    std::vector<TileInfo*> common;
    int bytes = 0;
    bool in_step = true;
    each_step(plan.root, [&](const Step& step) {
      const bool loads =
          any_op(step, [&](const Op& op) { return op.is_load() && tma_pipe(plan, op.targets[0]) != nullptr; });
      const bool depends = marked.contains(Dependents::key_of(step));
      if (loads && step.is_control && depends) in_step = false;
      if (!loads || !step.op || depends || step.op->axes.size() != 2) return;
      const int rows = step.op->axes[0].padded;
      if (rows % (8 * hint.value) != 0 || step.op->axes[1].padded * step.op->targets[0]->dtype.bytes() % 32 != 0)
        return;
      common.push_back(&plan.info(step.op->targets[0]));
      bytes += step.op->bytes();
    });
    if (!in_step || bytes <= most_bytes) continue;
    most_bytes = bytes;
    plan.cluster_axis = axis;
    for (const auto& pipe : plan.pipes) {
      for (const Op* load : pipe->loads)
        plan.info(load->targets[0]).by_multicast = ranges::count(common, &plan.info(load->targets[0])) != 0;
    }
  }
  require(most_bytes > 0, "along no axis of the grid do neighbours load the same tile, of a multiple of ",
          8 * hint.value, " rows, at the same steps");
  plan.cluster = hint.value;
}

}  // namespace tirpp::detail::tiling
