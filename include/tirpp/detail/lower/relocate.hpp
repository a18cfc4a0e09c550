// Moves the accesses of a scheduled function to the places that its buffers were given.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tirpp/detail/lower/place_buffers.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// Blocks keep only their axes: their regions no longer hold.
class Relocation {
 public:
  explicit Relocation(const BufferPlacer& placer) : placer_(placer) {}

  ir::Stmt run(const ir::Stmt& stmt) {
    return ir::rewrite(
        stmt, [&](const ir::BufferLoad& load) { return ir::Expr(moved(load)); },
        [&](const ir::BufferStore& store) { return ir::Stmt(moved(store)); },
        [&](const ir::BlockRealize& realize, ir::Rewriter& walk) {
          for (std::size_t i = 0; i < realize.values.size(); ++i) {
            const ir::Node* axis = realize.block->axes[i].var.get();
            axes_.erase(axis);
            if (!reads_memory(realize.values[i])) axes_.try_emplace(axis, substitute(realize.values[i], axes_));
          }
          return ir::Stmt(walk.children(realize));
        },
        [&](const ir::Block& block, ir::Rewriter& walk) {
          return ir::Stmt(walk.children(*changed_block(ir::Stmt(&block), [&](ir::Block& copy) { strip(copy); })));
        });
  }

 private:
  void strip(ir::Block& block) const {
    block.reads.clear();
    block.writes.clear();
    ranges::erase_if(block.alloc_buffers,
                     [&](const ir::Buffer& buffer) { return placer_.placements.contains(buffer.get()); });
    if (block.init)
      block.body = ir::sequence(
          {ir::make<ir::IfThenElse>(block.init->span, init_condition(block), block.init), block.body}, block.span);
    block.init = nullptr;
    for (ir::IterVar& axis : block.axes) axis.kind = ir::AxisKind::opaque;
  }

  template <class Access>
  ir::Ptr<Access> moved(const Access& access) const {
    const auto found = placer_.placements.find(access.buffer.get());
    if (found == placer_.placements.end()) return nullptr;
    const auto& [buffer, owners, corner] = found->second;
    Access copy = access;
    copy.buffer = buffer;
    for (std::size_t d = 0; d < corner.size(); ++d) {
      if (corner[d] && !is_integer(corner[d], 0)) copy.indices[d] = less(copy.indices[d], corner[d]);
    }
    copy.indices.insert(copy.indices.begin(), owners.begin(), owners.end());
    return ir::make(std::move(copy));
  }

  /// `index - corner`, without what the two have in common.
  [[nodiscard]] ir::Expr less(const ir::Expr& index, const ir::Expr& corner) const {
    const Linear whole = Linear::of(simplify(substitute(index, axes_)));
    const std::optional<Linear> rest = whole.plus(Linear::of(simplify(corner)), -1);
    if (!rest || rest->terms.size() > whole.terms.size() || reads_memory(index))
      return index_op(ir::Kind::Sub, index, corner);
    const bool is_wide = ranges::any_of(rest->terms, [](const auto& term) { return term.first->dtype.bits() > 32; });
    return rest->to_expr(is_wide ? dtype_of<std::int64_t> : index->dtype);
  }

  const BufferPlacer& placer_;
  Substitution axes_;
};

}  // namespace tirpp::detail
