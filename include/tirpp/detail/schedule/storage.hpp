// `set_scope` and `storage_align`: where a block's buffers live.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/schedule/annotations.hpp"
#include "tirpp/detail/schedule/stage.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// The buffer of one of a block's regions.
inline ir::Buffer checked_buffer(const Outline& outline, int site, bool written, int index) {
  if (outline.scope_of(site) < 0) refuse(outline, site, Refusal::root_block, "is the root: it is the whole function");
  check_no_own_threads(outline, site);
  const std::vector<ir::BufferRegion>& regions = written ? outline[site].block()->writes : outline[site].block()->reads;
  if (index < 0 || index >= std::ssize(regions)) {
    refuse(outline, site, Refusal::bad_argument, written ? "writes " : "reads ", regions.size(), " buffers (",
           join(regions, [](const ir::BufferRegion& each) { return Outline::quoted(each.buffer->name); }),
           "), so it has no number ", index);
  }
  const ir::Buffer& buffer = regions[index].buffer;
  const Accesses uses = Outline::uses_of(buffer->data.get(), outline.inside(site));
  if (outline.is_opaque(buffer->data.get()) || uses.empty() || ranges::any_of(uses, &MemoryAccess::is_effect)) {
    refuse(
        outline, site, Refusal::opaque_access, "needs to reach ", Outline::quoted(buffer->name),
        " by plain elements, and nothing may use its data pointer, a match_buffer, vectors, atomics or an alias of it");
  }
  return buffer;
}

inline ir::StorageScope checked_scope(const Outline& outline, int site, const ir::Keyword<ir::StorageScope>& scope) {
  if (scope != ir::StorageScope::other) return scope.id();
  refuse(outline, site, Refusal::bad_argument, "cannot have the scope ", Outline::quoted(scope),
         ": use global, shared or local");
}

/// `stmt` with `replacement` in the place of `buffer`.
inline ir::Stmt with_buffer(const ir::Stmt& stmt, const ir::Buffer& buffer, const ir::Buffer& replacement) {
  return ir::rewrite(
      stmt, [&](const ir::BufferNode& each, ir::Rewriter&) { return &each == buffer.get() ? replacement : nullptr; });
}

inline ir::Buffer checked_temporary(const Outline& outline, int site, int index) {
  ir::Buffer buffer = checked_buffer(outline, site, true, index);
  if (!outline.declaration_of(buffer->data.get()).scheduled)
    refuse(outline, site, Refusal::output_buffer, "writes ", Outline::quoted(buffer->name),
           ", which no block allocates");
  return buffer;
}

inline ir::Buffer in_scope(ir::BufferNode buffer, ir::StorageScope scope) {
  buffer.data = ir::make<ir::Var>(buffer.span, DataType::handle(), buffer.name,
                                  ir::Type::pointer(ir::Type::primitive(buffer.dtype), scope));
  return ir::make(std::move(buffer));
}

inline Edited set_scope(const Outline& outline, int site, int index, const ir::Keyword<ir::StorageScope>& scope) {
  const ir::Buffer buffer = checked_temporary(outline, site, index);
  const Accesses uses = outline.uses_of(buffer->data.get());
  if (ranges::any_of(uses, &MemoryAccess::is_effect))
    refuse(outline, site, Refusal::has_effect, "writes ", Outline::quoted(buffer->name), ", which has atomics");
  return {with_body(outline.function, with_buffer(outline.function.body(), buffer,
                                                  in_scope(*buffer, checked_scope(outline, site, scope))))};
}

/// The key of the annotation whose value is the lanes (factor, offset).
inline ir::Keyword<ir::AttrKey> stride_key(std::size_t index, std::size_t axis) {
  return concat("buffer_dim_align_", index, '_', axis);
}

inline Edited storage_align(const Outline& outline, int site, int index, int axis, int factor, int offset) {
  const ir::Buffer buffer = checked_temporary(outline, site, index);
  const int rank = static_cast<int>(buffer->shape.size());
  constexpr int max_factor = 1 << 16;
  if (axis < -rank || axis >= rank || factor < 1 || factor > max_factor || offset < 0) {
    refuse(outline, site, Refusal::bad_argument, "needs one of the ", rank, " axes of ", Outline::quoted(buffer->name),
           ", a factor from 1 to ", max_factor, ", and an offset that is not negative");
  }
  const Span span = outline[site].stmt->span;
  const ir::Expr value =
      ir::make<ir::Shuffle>(span, std::vector{ir::constant(factor, span), ir::constant(offset % factor, span)},
                            std::vector{ir::constant(0, span), ir::constant(1, span)});
  return {Edit(outline)
              .change_block(site,
                            [&](ir::Block& block) {
                              set_annotation(block.annotations, stride_key(index, (axis + rank) % rank), value);
                            })
              .done()};
}

}  // namespace tirpp::detail
