// How passes find the launches that a schedule made.
#pragma once

#include "tirpp/detail/schedule/edit.hpp"
#include "tirpp/detail/schedule/varying.hpp"

namespace tirpp::detail {

/// What differs between the threads of the launch whose attribute is at `site`.
inline Varying varying_in(const Outline& outline, int site) {
  int first = site;
  while (outline[first].parent >= 0 && outline[outline[first].parent].stmt->is<ir::AttrStmt>()) --first;
  return {outline, first, outline[site].end};
}

/// Calls `pass(outline, edit, site)` for the attribute of each scheduled launch.
template <class Pass>
ir::PrimFunc edit_scheduled_launches(const ir::PrimFunc& function, Pass pass) {
  bool any = false;
  ir::visit(function.body(), [&](const ir::Node& node, ir::Visitor& walk) {
    any = any || has_key(node, ir::AttrKey::scheduled);
    if (node.is<ir::AttrStmt>() || node.is<ir::SeqStmt>()) walk.children(node);
  });
  if (!any) return function;
  const Outline outline(function);
  Edit edit(outline);
  for (int site = 0; site < outline.size(); ++site) {
    if (has_key(*outline[site].stmt, ir::AttrKey::scheduled)) pass(outline, edit, site);
  }
  return edit.done();
}

}  // namespace tirpp::detail
