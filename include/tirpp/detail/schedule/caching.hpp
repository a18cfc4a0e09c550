// `cache_read` and `cache_write`.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tirpp/detail/schedule/footprint.hpp"
#include "tirpp/detail/schedule/nest.hpp"
#include "tirpp/detail/schedule/storage.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// A copy between a buffer and a cache of it, over the part that some accesses touch.
class CopyStage {
 public:
  CopyStage(const Outline& outline, const ir::Buffer& buffer, ir::StorageScope scope)
      : outline_(outline), name_(unused_name(outline, concat(buffer->name, '_', sanitize(ir::name_of(scope))))) {
    cache = ir::make_buffer(name_, buffer->dtype, buffer->shape, scope, buffer->span);
    for (const ir::Expr& extent : buffer->shape) {
      const auto var = ir::make<ir::Var>(buffer->span, extent->dtype, concat('v', axes.size()));
      axes.push_back({var, {make_integer(var->dtype, 0, var->span), extent}});
      indices_.emplace_back(var);
    }
  }

  ir::Buffer cache;
  std::vector<ir::IterVar> axes;
  ir::Ptr<ir::Block> block;

  /// The condition on the axes under which `store` writes that element in one pass through `top`.
  [[nodiscard]] std::optional<ir::Expr> written_by(const MemoryAccess& store, int top) const {
    Vector<Coordinate> element;
    for (std::size_t d = 0; d < axes.size(); ++d) element.push_back({store.indices[d], axes[d].var, axes[d].domain});
    return has_jump(outline_, top) ? std::nullopt : exact_set(outline_, store.site, top, element);
  }

  ir::Stmt nest(const ir::Buffer& from, const ir::Buffer& to, const Accesses& accesses, int site,
                const ir::Expr& condition) {
    const Footprint box(outline_, accesses, site, loops_before(site));
    NestBuilder loops(outline_, site);
    for (std::size_t d = 0; d < axes.size(); ++d) loops.cover(axes[d], box.side(d));
    const Span span = outline_[outline_.scope_of(accesses.front()->site)].stmt->span;
    block = new_block(outline_, name_, axes,
                      ir::make<ir::BufferStore>(span, to, ir::make<ir::BufferLoad>(span, from, indices_), indices_));
    return loops.around(block, condition);
  }

 private:
  const Outline& outline_;
  std::string name_;
  std::vector<ir::Expr> indices_;
};

/// The largest statement around `site`, inside its scope, that is free of `others` and in which `buffer` is declared.
inline int free_statement(const Outline& outline, int site, const Accesses& others, const ir::Buffer& buffer) {
  const int declared = outline.declaration_of(buffer->data.get()).site;
  for (int parent = outline[site].parent; outline[parent].block() == nullptr; parent = outline[site].parent) {
    const auto is_inside = [&](const MemoryAccess* other) { return outline.holds(parent, other->site); };
    if (ranges::any_of(others, is_inside) || outline.holds(parent, declared) || outline[parent].stmt->is<ir::While>())
      break;
    // The scope's own sequence may bind what the new block needs.
    if (outline[parent].stmt->is<ir::SeqStmt>() && outline[outline[parent].parent].block() != nullptr) break;
    site = parent;
  }
  return site;
}

inline Edited cache_read(const Outline& outline, int site, int index, const ir::Keyword<ir::StorageScope>& scope,
                         std::vector<int> consumers) {
  const ir::Buffer buffer = checked_buffer(outline, site, false, index);
  const int owner = outline.scope_of(site);
  const Accesses uses = Outline::uses_of(buffer->data.get(), outline.inside(owner));
  Accesses writers = uses;
  ranges::erase_if(writers, [](const MemoryAccess* use) { return !use->writes; });
  for (const MemoryAccess* writer : writers) {
    if (outline.holds(site, writer->site))
      refuse(outline, site, Refusal::reads_own_output, "also writes ", Outline::name_of(*writer), ": use cache_write");
  }
  // The cache is good from the writer before the block to the writer after it.
  const int own = free_statement(outline, site, writers, buffer);
  const int around = outline[own].parent;
  std::vector<int> window{own};
  if (outline[around].stmt->is<ir::SeqStmt>()) {
    window = outline.children(around);
    const auto writes = [&](int each) {
      return ranges::any_of(writers, [&](auto* writer) { return outline.holds(each, writer->site); });
    };
    auto first = ranges::find(window, own);
    auto last = first;
    while (first != window.begin() && !writes(first[-1])) --first;
    while (last != window.end() && !writes(*last)) ++last;
    window = std::vector<int>(first, last);
  }
  const auto can_use = [&](int block) {
    return block >= window.front() && block < outline[window.back()].end && outline.scope_of(block) == owner;
  };
  if (consumers.empty()) {
    for (int each = window.front(); each < outline[window.back()].end; ++each) {
      if (outline[each].block() != nullptr && can_use(each)) consumers.push_back(each);
    }
  }
  consumers.push_back(site);
  Accesses readers = uses;
  ranges::erase_if(readers, [&](const MemoryAccess* use) {
    return ranges::none_of(consumers, [&](int each) { return outline.holds(each, use->site); });
  });
  for (const int each : consumers) {
    if (!can_use(each))
      refuse(outline, each, Refusal::overwritten, "may not see the ", Outline::quoted(buffer->name), " that ",
             outline.describe(site), " sees");
  }
  const int place = *ranges::find_if(window, [&](int each) { return outline.holds(each, readers.front()->site); });

  // Of a buffer that the function makes, only what is written may be copied.
  CopyStage copy(outline, buffer, checked_scope(outline, site, scope));
  const Declaration declared = outline.declaration_of(buffer->data.get());
  const bool is_given = declared.site < 0 || outline[declared.site].stmt->is<ir::AllocateConst>();
  Vector<std::optional<ir::Expr>> conditions{ir::Expr()};
  for (const MemoryAccess* writer : writers) {
    if (!is_given && writer->site < place && outline[outline.common(writer->site, place)].stmt->is<ir::SeqStmt>())
      conditions.push_back(copy.written_by(*writer, branch_toward(outline, writer->site, place)));
  }
  for (const std::optional<ir::Expr>& condition : conditions) {
    if (!condition) continue;
    const ir::Expr& guard = *condition;  // NOLINT(bugprone-unchecked-optional-access)
    Edit edit(outline);
    int done = -1;
    for (const MemoryAccess* reader : readers) {
      if (std::exchange(done, reader->site) != reader->site)
        edit.change(reader->site, [&](const ir::Stmt& stmt) { return with_buffer(stmt, buffer, copy.cache); });
    }
    const Outline result(edit.insert_before(place, copy.nest(buffer, copy.cache, readers, place, guard))
                             .allocate(owner, copy.cache)
                             .done());
    const Accesses cached = result.uses_of(copy.cache->data.get());
    const MemoryAccess& load = *(cached.front() - 1);
    const auto gives = [&](const MemoryAccess* store) {
      return is_written_by(result, load, *store, declared.site + 1);
    };
    if (is_given ||
        (ranges::any_of(result.uses_of(load.memory), gives) && (!guard || is_self_contained(result, cached, place))))
      return {result.function, {copy.block}};
  }
  refuse(outline, site, Refusal::not_covered, "reads a part of ", Outline::quoted(buffer->name),
         " whose box is not proved to be written");
}

inline Edited cache_write(const Outline& outline, int site, int index, const ir::Keyword<ir::StorageScope>& scope) {
  const ir::Buffer buffer = checked_buffer(outline, site, true, index);
  const int owner = outline.scope_of(site);
  const Accesses own = Outline::uses_of(buffer->data.get(), outline.inside(site));
  Accesses others = outline.uses_of(buffer->data.get());
  ranges::erase_if(others, [&](const MemoryAccess* use) { return outline.holds(site, use->site); });
  const int place = free_statement(outline, site, others, buffer);
  if (!is_self_contained(outline, own, place))
    refuse(outline, site, Refusal::reads_own_output, "may read a value of ", Outline::quoted(buffer->name),
           " that it did not write, which a cache would not have");

  // Exactly what was written goes back: one store writes all of that, and the others nothing more.
  CopyStage copy(outline, buffer, checked_scope(outline, site, scope));
  Accesses stores = own;
  ranges::erase_if(stores, [](const MemoryAccess* use) { return !use->writes; });
  for (const MemoryAccess* store : stores) {
    const auto is_covered = [&](const MemoryAccess* other) {
      return other == store || is_written_at(outline, *other, *store, place);
    };
    const std::optional<ir::Expr> condition = copy.written_by(*store, place);
    if (!condition || !ranges::all_of(stores, is_covered)) continue;
    Edit edit(outline);
    edit.change(site, [&](const ir::Stmt& stmt) { return with_buffer(stmt, buffer, copy.cache); });
    edit.insert_after(place, copy.nest(copy.cache, buffer, stores, place, *condition));
    return {edit.allocate(owner, copy.cache).done(), {copy.block}};
  }
  refuse(outline, site, Refusal::not_covered, "writes a part of ", Outline::quoted(buffer->name),
         " that no loops are proved to copy back exactly");
}

}  // namespace tirpp::detail
