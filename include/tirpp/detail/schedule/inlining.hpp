// `compute_inline`, and the checks that its reverse shares.
#pragma once

#include <algorithm>
#include <vector>

#include "tirpp/detail/arith/inverse.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/stage.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/verify.hpp"

namespace tirpp::detail {

/// `body` as one store, if it is that after some bindings of parts of its value.
inline ir::Stmt as_one_store(const ir::Stmt& body) {
  constexpr std::size_t max_bindings = 200;
  const Items<ir::Stmt> stmts = statements_of(body);
  if (stmts.size() < 2 || stmts.size() > max_bindings || !stmts.back()->is<ir::BufferStore>()) return body;
  ir::BufferStore store = *stmts.back().as<ir::BufferStore>();
  const Items<ir::Stmt> bindings = stmts.first(stmts.size() - 1);
  for (const ir::Stmt& stmt : ranges::reversed(bindings)) {
    const auto* let = stmt.as<ir::LetStmt>();
    const auto needs_it = [&](const ir::Expr& index) { return mentions(index, *let->var); };
    if (let == nullptr || has_effect(let->value) || ranges::any_of(store.indices, needs_it)) return body;
    store.value = ir::make<ir::Let>(let->span, let->var, let->value, store.value);
  }
  return ir::make(std::move(store));
}

/// `body`, of the stage, as a store that uses no variable from position `from` on but the axes.
inline ir::Ptr<ir::BufferStore> checked_store(const Stage& stage, ir::Stmt body, int from) {
  const ir::Block& block = stage.block();
  body = as_one_store(body);
  const auto* store = body.as<ir::BufferStore>();
  if (!block.match_buffers.empty()) stage.fail(Refusal::opaque_access, "reaches memory through a match_buffer");
  if (store == nullptr || store->predicate || store->value->dtype != store->buffer->dtype ||
      !block.alloc_buffers.empty())
    stage.fail(Refusal::not_one_store, "has a body that is not one store of one element");
  const Outline& outline = stage.outline;
  // What is defined from there on, and can be seen from the block.
  NodeSet near;
  for (int site = from; site < stage.site; ++site) {
    const ir::StmtNode& stmt = *outline[site].stmt;
    if (const ir::For* loop = outline[site].loop(); loop != nullptr && outline.holds(site, stage.site))
      near.insert(loop->var.get());
    if (const auto* let = stmt.as<ir::LetStmt>()) near.insert(let->var.get());
    if (const auto* view = stmt.as<ir::DeclBuffer>()) near.insert(view->buffer.get());
    if (const auto* allocate = stmt.as<ir::Allocate>()) near.insert(allocate->buffer.get());
    if (const auto* table = stmt.as<ir::AllocateConst>()) near.insert(table->buffer.get());
    if (const auto* realize = stmt.as<ir::BufferRealize>()) near.insert(realize->buffer.get());
  }
  const auto is_near = [&](const ir::Node& node) {
    const auto* load = node.as<ir::BufferLoad>();
    return near.contains(load != nullptr ? load->buffer.get() : &node);
  };
  if (near.contains(store->buffer.get()) || any_node(body, is_near))
    stage.fail(Refusal::not_one_store,
               "uses a variable or a buffer of the loops around it: bind what it needs to axes");
  return ir::Ptr(store);
}

/// The axes of a stage, in terms of variables for the indices of one of its accesses.
class AxesFromIndices {
 public:
  AxesFromIndices(const Stage& stage, const std::vector<ir::Expr>& indices) {
    const std::vector<ir::IterVar>& axes = stage.block().axes;
    for (const ir::Expr& index : indices) names_.emplace_back(ir::make<ir::Var>(index->span, index->dtype, "index"));
    const auto refuse_map = [&] {
      stage.fail(Refusal::not_invertible, "has the indices [",
                 join(indices, [](const ir::Expr& each) { return to_script(each); }),
                 "], from which its axes cannot be worked out");
    };
    const auto solved = ranges::any_of(indices, reads_memory) ? std::nullopt : InverseMap(axes).solve(indices, names_);
    if (!solved) refuse_map();
    axes_ = solved.value_or(Substitution{});
    const auto is_index_once = [&](const ir::IterVar& axis) {
      return ranges::count_if(indices, [&](const ir::Expr& index) { return index.same_as(axis.var); }) == 1;
    };
    if (indices.size() == axes.size() && ranges::all_of(axes, is_index_once)) return;
    // Every axis comes back from its indices. And every element has indices, or else the map would skip some.
    InstanceProver runs(stage.outline);
    Instance run = runs.enter(stage.outline.body(stage.site));
    const auto proves = [&](const ir::Expr& condition) { return runs.proves(condition, run); };
    at(indices).for_each([&](const Substitution::Entry& axis) {
      if (!proves(index_op(ir::Kind::EQ, ir::Expr(axis.first->as<ir::Var>()), delinearized(axis.second, proves))))
        refuse_map();
    });
    InstanceProver any(stage.outline);
    Instance element = any.enter(stage.site);
    for (std::size_t d = 0; d < indices.size(); ++d) {
      any.assume(index_op(ir::Kind::GE, names_[d], 0), true, element, any.known);
      if (indices[d]->is<ir::Mod>() || indices[d]->is<ir::FloorMod>())
        any.assume(index_op(ir::Kind::LT, names_[d], indices[d].as<ir::Binary>()->b), true, element, any.known);
    }
    for (std::size_t d = 0; d < indices.size(); ++d) {
      const bool moves = ranges::any_of(axes, [&](const ir::IterVar& axis) { return mentions(indices[d], *axis.var); });
      // A mode comes back only from inside its range.
      if (moves && !is_division(indices[d]->kind) &&
          !any.proves(index_op(ir::Kind::EQ, substitute(indices[d], axes_), names_[d]), element))
        refuse_map();
    }
  }

  [[nodiscard]] Substitution at(const std::vector<ir::Expr>& indices) const {
    Substitution values;
    for (std::size_t d = 0; d < indices.size(); ++d) values[names_[d].get()] = cast_to(names_[d]->dtype, indices[d]);
    Substitution result = axes_;
    result.for_each([&](Substitution::Entry& axis) { axis.second = substitute(axis.second, values); });
    return result;
  }

 private:
  std::vector<ir::Expr> names_;
  Substitution axes_;
};

/// A long chain makes a deep value, and the IR's depth has a limit. So parts that no guard protects get names.
inline ir::Stmt with_shallow_value(const ir::Stmt& stmt) {
  constexpr int part_depth = 100;
  const auto* store = stmt.as<ir::BufferStore>();
  if (store == nullptr || store->value->ownership.depth < max_depth / 3) return stmt;
  Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> parts;
  ir::BufferStore copy = *store;
  copy.value = ir::rewrite(store->value, [&](const ir::ExprNode& node, ir::Rewriter& walk) -> ir::Expr {
    ir::Expr part(&node);
    if (node.ownership.depth < part_depth) return part;
    const bool scopes = node.is<ir::And>() || node.is<ir::Or>() || node.is<ir::Let>() || node.is<ir::Reduce>();
    if (!scopes && as_call(part, ir::Intrinsic::if_then_else) == nullptr) part = walk.children(node);
    if (part->ownership.depth < part_depth || part->dtype.is_vector()) return part;
    return parts.emplace_back(ir::make<ir::Var>(node.span, node.dtype, "part"), part).first;
  });
  for (const auto& [var, value] : ranges::reversed(parts)) copy.value = ir::make<ir::Let>(var, value, copy.value);
  return ir::make(std::move(copy));
}

/// Inlining a value that is read twice doubles it, so a chain of those must end somewhere.
inline ir::Stmt checked_size(const Stage& stage, const ir::Stmt& stmt) {
  constexpr int max_nodes = 100'000;
  int nodes = 0;
  bool binds = false;
  if (any_node(stmt, [&](const ir::Node& node) {
        binds = binds || node.is<ir::Let>() || node.is<ir::Reduce>();
        return ++nodes > max_nodes;
      }))
    stage.fail(Refusal::too_large, "would make a statement of more than ", max_nodes, " nodes");
  if (binds) ir::verify(stmt);
  return with_shallow_value(stmt);
}

/// The position just past all that can run between two instances of `site`, in one pass from `from` on.
inline int end_of_repeats(const Outline& outline, int site, int from) {
  for (const int each : outline.ancestors(site, from)) {
    if (outline[each].loop() != nullptr || outline[each].stmt->is<ir::While>()) return outline[each].end;
  }
  return outline[site].end;
}

inline Edited compute_inline(const Outline& outline, int site) {
  const Stage stage(outline, site);
  stage.check_is_a_map();
  stage.check_is_only_writer();
  const Declaration declared = stage.checked_temporary();
  const Accesses readers = stage.checked_later_readers();
  for (const MemoryAccess* reader : readers) {
    const ir::StmtNode& stmt = *outline[reader->site].stmt;
    if (stmt.is<ir::DeclBuffer>() || stmt.is<ir::Allocate>() || stmt.is<ir::BufferRealize>())
      stage.fail(Refusal::opaque_access, "writes ", stage.output_name(), ", which is read to declare another buffer");
  }
  // Outside the loops that the buffer is private to, a reader may see what an earlier iteration made.
  const int from = std::max(private_loop(outline, stage.output()), stage.scope) + 1;
  const int last = readers.empty() ? site : readers.back()->site;
  const std::vector<int> loops = outline.loops_around(site, from);
  const int near = std::min(loops.empty() ? site : loops.front(), outline.top_of(site, outline.common(site, last) + 1));
  const ir::Ptr<ir::BufferStore> store = checked_store(stage, stage.block().body, near);
  const AxesFromIndices axes(stage, store->indices);
  int end = outline[site].end;
  for (const MemoryAccess* reader : readers) end = std::max(end, end_of_repeats(outline, reader->site, from));
  stage.check_inputs_stay(from, end);

  const auto inlined = [&](const ir::Stmt& stmt) {
    return checked_size(stage, ir::rewrite(stmt, [&](const ir::BufferLoad& load) {
                          return load.buffer.same_as(declared.buffer) ? substitute(store->value, axes.at(load.indices))
                                                                      : nullptr;
                        }));
  };
  Edit edit(outline);
  int done = -1;
  for (const MemoryAccess* reader : readers) {
    if (std::exchange(done, reader->site) != reader->site) edit.change(reader->site, inlined);
  }
  return {edit.replace(site, nullptr).deallocate(declared).done()};
}

}  // namespace tirpp::detail
