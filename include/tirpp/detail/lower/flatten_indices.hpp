// Where a fused loop is taken apart only to be put together again, as in `A[i / n, i % n]`, the access uses a flat view
// of the buffer. That saves the divisions, and lets vectors run on from one row to the next.
#pragma once

#include <utility>
#include <vector>
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/scheduled_launches.hpp"
#include "tirpp/detail/schedule/expansion.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The offset of `access` from its buffer's start, if that is proved to be the dividend of its last index.
inline ir::Expr dividend_offset(const Outline& outline, const MemoryAccess& access) {
  const ir::Buffer& buffer = access.buffer;
  if (!buffer || access.is_effect() || access.indices.size() < 2 || !buffer->strides.empty() || buffer->elem_offset ||
      buffer->scope() == ir::StorageScope::local)
    return nullptr;
  ir::Expr last = Expansion(outline, access.site, loops_before(access.site), false)(access.indices.back());
  while (last.as<ir::Cast>() != nullptr) last = last.as<ir::Cast>()->value;
  if (last.as<ir::FloorMod>() == nullptr && last.as<ir::Mod>() == nullptr) return nullptr;
  InstanceProver runs(outline);
  Instance run = runs.enter(access.site);
  const Vector<Polynomial> indices = runs.element(access, run, runs.known);
  Polynomial offset;
  for (std::size_t d = 0; d < indices.size(); ++d)
    offset = offset * runs.value(buffer->shape[d], run, runs.known) + indices[d];
  const ir::Expr& dividend = last.as<ir::Binary>()->a;
  return runs.proves_equal(offset, runs.value(dividend, run, runs.known)) ? dividend : nullptr;
}

/// `stmt` without the bindings of integers that only rename, or that nothing uses.
inline ir::Stmt without_idle_bindings(ir::Stmt stmt) {
  Substitution renamed;
  stmt = ir::rewrite(
      stmt, [&](const ir::Var& var) { return renamed.contains(&var) ? renamed[&var] : nullptr; },
      [&](const ir::LetStmt& let) {
        renamed.erase(let.var.get());
        if (is_index(let.var->dtype) && let.value->kind <= ir::Kind::IntImm) renamed[let.var.get()] = let.value;
        return std::nullopt;
      });
  for (ir::Stmt before; !stmt.same_as(before);) {
    NodeSet used;
    ir::visit(stmt, [&](const ir::Var& var) { used.insert(&var); });
    before = stmt;
    stmt = ir::rewrite(stmt, [&](const ir::LetStmt& let) {
      return used.contains(let.var.get()) || !is_index(let.var->dtype) || has_effect(let.value)
                 ? nullptr
                 : ir::sequence({}, let.span);
    });
  }
  return stmt;
}

inline ir::PrimFunc flatten_indices(const ir::PrimFunc& function, Target /*target*/) {
  return edit_scheduled_launches(function, [](const Outline& outline, Edit& edit, int launch) {
    Map<const ir::BufferNode*, ir::Buffer> views;
    Map<int, Map<const ir::Node*, std::pair<ir::Buffer, ir::Expr>>> flat;  // By site, and then by node.
    for (const MemoryAccess& access : outline.inside(launch)) {
      const Declaration declared = outline.declaration_of(access.memory);
      const bool is_leaf = outline[access.site].end == access.site + 1;
      const ir::Expr offset =
          is_leaf && declared.buffer.same_as(access.buffer) ? dividend_offset(outline, access) : nullptr;
      if (!offset) continue;
      ir::Buffer& view = views[access.buffer.get()];
      if (!view) {
        ir::BufferNode row = *access.buffer;
        row.name += "_flat";
        row.shape = {index_op(ir::Kind::Mul, strides_of(row).front(), row.shape.front())};
        row.axis_separators.clear();
        view = ir::make(std::move(row));
        const ir::Stmt declaration = ir::make<ir::DeclBuffer>(view->span, view);
        declared.site > launch ? edit.insert_after(declared.site, declaration)
                               : edit.insert_before(launch + 1, declaration);
      }
      flat[access.site][access.node] = {view, offset};
    }
    for (const auto& [site, nodes] : flat) {
      edit.replace(site, ir::rewrite(outline.stmt(site), [&](const ir::Node& node, ir::Rewriter& walk) -> AnyNode {
                     const auto found = nodes.find(&node);
                     if (found == nodes.end()) return walk.children(node);
                     const auto& [view, offset] = found->second;
                     const auto* store = node.as<ir::BufferStore>();
                     if (store == nullptr) return ir::make<ir::BufferLoad>(node.span, view, std::vector{offset});
                     return ir::make<ir::BufferStore>(node.span, view, walk(store->value), std::vector{offset},
                                                      walk(store->predicate));
                   }));
    }
    edit.change(launch + 1, without_idle_bindings);
  });
}

}  // namespace tirpp::detail
