// A reduction that may have no terms gets a copy of its init before its loops, which runs in that case.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/schedule/inits.hpp"

namespace tirpp::detail {

/// An init that needs something from its loops cannot run without them, so the kernel asserts that they run.
inline void require_terms(const Outline& outline, Edit& edit, int site, const InitSite& init, int top) {
  const ir::Block& block = *outline[site].block();
  const std::string why = concat("the init of the block ", Outline::quoted(block.name), " cannot run before its loops");
  if (!init.is_known_outside(init.first()))
    refuse_lowering(block, "a reduction that may have no terms: ", why, "; write it as a block of its own");
  const bool is_guarded = ranges::any_of(outline.ancestors(top), [&](int each) {
    return outline[each].stmt->is<ir::IfThenElse>() ||
           (outline[each].realize() != nullptr && outline[each].realize()->predicate);
  });
  const bool on_host = !is_guarded && is_host_computable(init.first(), launch_environment(outline.function));
  edit.insert_before(on_host ? nest_of(outline, top) : top,
                     ir::make<ir::AssertStmt>(block.span, init.first(), "a reduction has no terms, and " + why));
}

inline ir::PrimFunc place_inits(const ir::PrimFunc& function, Target /*target*/) {
  if (!has_inits(function)) return function;
  const Outline outline(with_root(function));
  Edit edit(outline);
  for (int site = 0; site < outline.size(); ++site) {
    const ReductionLoops terms(outline, site);
    if (terms.loops.empty()) continue;
    const int top = terms.loops.front();
    const InitSite own(outline, site, terms, top);
    if (own.has_terms()) continue;
    const int place = place_of_empty_init(outline, terms);
    const InitSite init(outline, site, terms, place);
    if (!init.can_hoist()) {
      require_terms(outline, edit, site, own, top);
      continue;
    }
    edit.insert_before(place, init.hoisted(outline[site].block()->name + "_init", ir::make<ir::Not>(init.first())));
    if (place != nest_of(outline, top) || has_grid(outline, top)) continue;
    // In one statement of the root, the two are one launch.
    edit.change(place, [](const ir::Stmt& both) -> ir::Stmt {
      const auto block = ir::make<ir::Block>(both->span, std::string("reduction"), std::vector<ir::IterVar>{}, both);
      return ir::make<ir::BlockRealize>(both->span, std::vector<ir::Expr>{}, block);
    });
  }
  return edit.done();
}

}  // namespace tirpp::detail
