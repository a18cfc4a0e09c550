// `bind`, `parallel`, `vectorize`, `unroll` and `annotate`: they mark a loop or a block, and move nothing.
#pragma once

#include <utility>

#include "tirpp/detail/schedule/loops.hpp"
#include "tirpp/detail/schedule/storage.hpp"

namespace tirpp::detail {

inline Edited with_kind(const Outline& outline, int site, ir::ForKind kind,
                        const ir::Keyword<ir::ThreadTag>& tag = {}) {
  ir::For loop = *outline[site].loop();
  if (outline[site].is_bound() && loop.thread_tag != tag)
    refuse(outline, site, Refusal::loop_kind, "is already bound to ", loop.thread_tag);
  loop.loop_kind = kind;
  loop.thread_tag = tag;
  return {Edit(outline).replace(site, ir::make(std::move(loop))).done()};
}

/// Whether the threads race is for the launch's plan to say, as it does after every step.
inline Edited bind(const Outline& outline, int site, const ir::Keyword<ir::ThreadTag>& tag) {
  if (tag == ir::ThreadTag::other)
    refuse(outline, site, Refusal::bad_argument, "cannot be bound to ", Outline::quoted(tag), ": use one of ",
           thread_tag_list());
  check_no_own_threads(outline, site);
  return with_kind(outline, site, ir::ForKind::thread_binding, tag);
}

/// For `parallel` and `vectorize`.
inline Edited run_at_once(const Outline& outline, int site, ir::ForKind kind) {
  if (has_jump(outline, site)) refuse(outline, site, Refusal::loop_kind, "holds a break, a continue or a return");
  if (const auto found = find_dependence(outline, shared_between_iterations(outline, site), site, site)) {
    refuse(outline, site, Refusal::dependence,
           "has iterations that are not proved independent: ", outline.describe(*found->first, *found->second),
           " might meet at an element of ", Outline::name_of(*found->first));
  }
  return with_kind(outline, site, kind);
}

inline Edited annotate(const Outline& outline, int site, const ir::Keyword<ir::AttrKey>& key, const ir::Expr& value) {
  Edit edit(outline);
  if (outline[site].loop() == nullptr)
    return {edit.change_block(site, [&](ir::Block& block) { set_annotation(block.annotations, key, value); }).done()};
  ir::For loop = *outline[site].loop();
  set_annotation(loop.annotations, key, value);
  return {edit.replace(site, ir::make(std::move(loop))).done()};
}

}  // namespace tirpp::detail
