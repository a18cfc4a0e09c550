// Which producers the default schedule inlines.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "tirpp/detail/schedule/expansion.hpp"
#include "tirpp/detail/schedule/inlining.hpp"
#include "tirpp/detail/schedule/launches.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// Whether no loop is bound in the nest that holds `site`.
inline bool is_unbound(const Outline& outline, int site) {
  const int nest = nest_of(outline, site);
  const auto* const first = outline.sites.begin();
  return std::none_of(first + nest, first + outline[nest].end, std::mem_fn(&Site::is_bound));
}

/// `site`, or what it holds if it is a branch with one arm.
inline int below_branches(const Outline& outline, int site) {
  while (outline[site].stmt->is<ir::IfThenElse>() && outline[site + 1].end == outline[site].end) ++site;
  return site;
}

/// Whether the block's nest is only branches around loops around it.
inline bool is_alone(const Outline& outline, int block) {
  return perfect_top(outline, block) == below_branches(outline, nest_of(outline, block));
}

/// The buffer of the one store of such a nest's block, or null.
inline ir::Buffer output_of_stage(ir::Stmt nest) {
  while (nest->is<ir::IfThenElse>() && !nest.as<ir::IfThenElse>()->else_case)
    nest = ir::Stmt(nest.as<ir::IfThenElse>()->then_case);
  while (nest->is<ir::For>()) nest = ir::Stmt(nest.as<ir::For>()->body);
  const auto* realize = nest.as<ir::BlockRealize>();
  const ir::Stmt body = realize != nullptr && !realize->block->init ? as_one_store(realize->block->body) : nullptr;
  return body.as<ir::BufferStore>() != nullptr ? body.as<ir::BufferStore>()->buffer : nullptr;
}

/// The indices of `access` in terms of the loops, or nulls.
inline std::vector<ir::Expr> indices_in_loops(const Outline& outline, const MemoryAccess& access) {
  const Expansion expand(outline, access.site, loops_before(access.site), false);
  std::vector<ir::Expr> indices;
  for (const ir::Expr& index : access.indices) indices.push_back(expand(index));
  return indices;
}

/// Whether `use` reads one element again and again. If it is `costly`, that is so unless it plainly does not.
inline bool is_repeated(const Outline& outline, const MemoryAccess& use, bool costly) {
  const bool in_reduce = any_node(outline.stmt(use.site), [&](const ir::Node& node) {
    return node.is<ir::Reduce>() && mentions(ir::Expr(node.as<ir::Reduce>()), *use.node);
  });
  const std::vector<ir::Expr> indices = indices_in_loops(outline, use);
  const bool follows_reduce = ranges::any_of(indices, [](const ir::Expr& index) { return !index; });
  if (in_reduce && (costly || !follows_reduce)) return true;
  return ranges::any_of(outline.ancestors(use.site), [&](int site) {
    const ir::For* loop = outline[site].loop();
    if (loop == nullptr) return outline[site].stmt->is<ir::While>();
    const auto moves = [&](const ir::Expr& index) {
      return costly ? index.same_as(loop->var) : index ? mentions(index, *loop->var) : !in_reduce;
    };
    return ranges::none_of(indices, moves) && !is_integer(loop->extent, 1);
  });
}

/// A stage's trip through memory costs more than computing it a few times over, but not once for each use in a product
/// or a broadcast, unless it is little more than a load. A `Reduce` is a whole loop, and is never repeated.
inline bool inlining_pays(const Outline& outline, int block) {
  // Past this a trip through memory costs little beside the arithmetic, and each further step would copy it all.
  constexpr int max_nodes = 512;
  const ir::Stmt body = as_one_store(outline[block].block()->body);
  const auto* store = body.as<ir::BufferStore>();
  if (store == nullptr || !is_unbound(outline, block) || store->buffer->scope() != ir::StorageScope::global)
    return false;
  int nodes = 0;
  int loads = 0;
  bool has_math = false;
  ir::visit(store->value, [&](const ir::Node& node) {
    ++nodes;
    loads += node.is<ir::BufferLoad>() ? 1 : 0;
    has_math = has_math || (node.dtype.is_float() && (node.is<ir::Div>() || node.is<ir::Call>()));
  });
  const bool is_loop = has_reduce(store->value);
  int uses = 0;
  bool repeats = false;
  for (const MemoryAccess* use : outline.uses_of(store->buffer->data.get())) {
    if (use->writes) continue;
    if (!is_unbound(outline, use->site) || ++uses > 128) return false;
    repeats = repeats || is_repeated(outline, *use, is_loop);
  }
  if (is_loop) return !repeats && uses <= 1 && nodes <= max_nodes;
  if (repeats) return !has_math && loads <= 1 && nodes * uses <= 16;
  return uses <= 1 ? nodes <= max_nodes : loads * uses <= 9 && nodes * uses <= 128;
}

}  // namespace tirpp::detail
