// A scheduled function's root block, and which of its statements make one launch.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/outline.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Whether `wanted` holds for some statement of `tree`. No expression is walked.
template <class Predicate>
bool any_statement(const ir::Stmt& tree, Predicate wanted) {
  bool found = false;
  ir::visit(tree, [&](const ir::Node& node, ir::Visitor& walk) {
    if (found || !node.is<ir::StmtNode>()) return;
    found = wanted(*node.as<ir::StmtNode>());
    if (!found) walk.children(node);
  });
  return found;
}

inline bool has_blocks(const ir::PrimFunc& function) {
  return any_statement(function.body(), [](const ir::StmtNode& stmt) { return stmt.is<ir::BlockRealize>(); });
}

inline bool has_root(const ir::PrimFunc& function) {
  const auto* top = function.body().as<ir::BlockRealize>();
  return top != nullptr && top->values.empty() && !top->predicate && !top->block->init;
}

/// `function` with a root block around its body, unless it has one or no blocks at all.
inline ir::PrimFunc with_root(const ir::PrimFunc& function) {
  if (has_root(function) || !has_blocks(function)) return function;
  const auto root =
      ir::make<ir::Block>(function.span(), std::string("root"), std::vector<ir::IterVar>{}, function.body());
  return with_body(function, ir::make<ir::BlockRealize>(function.span(), std::vector<ir::Expr>{}, root));
}

/// Whether it has blocks, and leaves its threads and barriers to the compiler.
inline bool is_scheduled(const Outline& outline) {
  return !outline.by_hand && outline[0].realize() != nullptr &&
         std::any_of(outline.sites.begin() + 1, outline.sites.end(),
                     [](const Site& site) { return site.realize() != nullptr; });
}

/// The statement of the root that holds `site`.
inline int nest_of(const Outline& outline, int site) {
  return outline.top_of(site, outline[outline.body(0)].stmt->is<ir::SeqStmt>() ? 2 : 1);
}

inline bool has_grid(const Outline& outline, int site) {
  return ranges::any_of(ArrayView(&outline[site], outline[site].end - site),
                        [](const Site& each) { return each.is_grid(); });
}

/// The bindings among `statements`, the function's top level, that a later launch could not simply make again: they
/// have an effect, are a whole reduction, or load what is on the chip or is written later.
inline NodeSet bindings_to_spill(const Outline& outline, const std::vector<int>& statements) {
  NodeSet found;
  if (ranges::none_of(statements, [&](int site) { return outline[site].stmt->is<ir::LetStmt>(); })) return found;
  NodeSet written;
  const auto may_change = [&](const MemoryAccess& access) {
    const auto* load = access.node->as<ir::BufferLoad>();
    return load == nullptr || load->buffer->scope() != ir::StorageScope::global || written.contains(access.memory);
  };
  for (const int site : ranges::reversed(statements)) {
    const auto* let = outline[site].stmt->as<ir::LetStmt>();
    if (let != nullptr && !outline.inside(site).empty() &&
        (ranges::any_of(outline.inside(site), may_change) || has_reduce(let->value)))
      found.insert(let);
    for (const MemoryAccess& access : outline.inside(site)) {
      if (access.writes) written.insert(access.memory);
    }
  }
  return found;
}

/// The statements of the root, in runs that must each be one launch: they share more than global memory.
inline Vector<std::vector<int>> launches_of(const Outline& outline) {
  const std::vector<int> statements = outline.statements(0);
  const auto is_pinned = [&](const ir::Buffer& each) {
    return each->scope() != ir::StorageScope::global && outline.is_opaque(each->data.get());
  };
  int tied_until = ranges::any_of(outline[0].block()->alloc_buffers, is_pinned) ? outline.size() : -1;
  const NodeSet to_spill = bindings_to_spill(outline, statements);
  Vector<std::vector<int>> launches;
  for (const int site : statements) {
    const bool is_tied = site <= tied_until;
    if (!is_tied || launches.empty()) launches.emplace_back();
    launches.back().push_back(site);
    const ir::Node* defined = nullptr;
    const ir::StmtNode& stmt = *outline[site].stmt;
    if (const auto* let = stmt.as<ir::LetStmt>(); let != nullptr && (is_tied || to_spill.contains(let)))
      defined = let->var.get();
    if (const auto* view = stmt.as<ir::DeclBuffer>(); view != nullptr && is_tied) defined = view->buffer->data.get();
    if (const auto* table = stmt.as<ir::AllocateConst>(); table != nullptr && is_tied)
      defined = table->buffer->data.get();
    if (const auto* allocate = stmt.as<ir::Allocate>()) defined = allocate->buffer->data.get();
    const auto uses_it = [&](const ir::Node& node) {
      return &node == defined || (node.is<ir::BufferNode>() && node.as<ir::BufferNode>()->data.get() == defined);
    };
    for (auto user = statements.rbegin(); defined != nullptr && *user > std::max(site, tied_until); ++user) {
      if (any_node(outline.stmt(*user), uses_it) || !Outline::uses_of(defined, outline.inside(*user)).empty())
        tied_until = *user;
    }
  }
  return launches;
}

}  // namespace tirpp::detail
