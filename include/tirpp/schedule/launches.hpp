// A scheduled function's root block, and which of its statements make one launch.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tirpp/schedule/outline.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

inline bool has_blocks(const ir::PrimFunc& function) {
  bool found = false;
  ir::visit(
      function.body(), [](const ir::ExprNode&, ir::Visitor&) {},
      [&](const ir::BlockRealize&, ir::Visitor&) { found = true; });
  return found;
}

/// `function` with a root block around its body, unless it has one or no blocks at all.
inline ir::PrimFunc with_root(const ir::PrimFunc& function) {
  const auto* top = function.body().as<ir::BlockRealize>();
  const bool has_root = top != nullptr && top->values.empty() && !top->predicate && !top->block->init;
  if (has_root || !has_blocks(function)) return function;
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

/// The statements of the root, in runs that must each be one launch: they share more than global memory.
inline std::vector<std::vector<int>> launches_of(const Outline& outline) {
  const std::vector<int> statements = outline.statements(0);
  const auto is_pinned = [&](const ir::Buffer& each) {
    return each->scope() != "global" && outline.is_opaque(each->data.get());
  };
  int tied_until = ranges::any_of(outline[0].block()->alloc_buffers, is_pinned) ? outline.size() : -1;
  std::vector<std::vector<int>> launches;
  for (const int site : statements) {
    const bool is_tied = site <= tied_until;
    if (!is_tied || launches.empty()) launches.emplace_back();
    launches.back().push_back(site);
    const ir::Node* defined = nullptr;
    const ir::StmtNode& stmt = *outline[site].stmt;
    if (const auto* let = stmt.as<ir::LetStmt>(); let != nullptr && (is_tied || !outline.inside(site).empty()))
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
