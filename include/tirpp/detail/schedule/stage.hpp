// Blocks as the stages of a pipeline: what lets one be computed somewhere else.
#pragma once

#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/reduction.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline void check_no_own_threads(const Outline& outline, int site) {
  if (outline.by_hand) {
    refuse(outline, site, Refusal::own_threads,
           "is in a kernel that declares threads, synchronizes or returns by itself, so its work cannot be moved");
  }
}

/// A block with no effect, which writes one buffer, in a scope whose statements all run in order.
class Stage {
 public:
  Stage(const Outline& whole, int block_site) : outline(whole), site(block_site), scope(whole.scope_of(block_site)) {
    if (scope < 0) fail(Refusal::root_block, "is the root: it is the whole function");
    check_no_own_threads(outline, site);
    for (int each = scope; each < outline[scope].end; ++each) {
      if (outline[each].stmt->is<ir::Jump>() || (outline[each].stmt->is<ir::While>() && outline.holds(each, site)))
        fail(Refusal::not_a_pipeline,
             "is not in a pipeline of stages: its scope has a while loop, a break or a continue");
    }
    if (outline[site].realize() == nullptr) fail(Refusal::not_a_pipeline, "has no realize, so it is not a stage");
    NodeSet own;
    for (const Declaration& declared : outline.declarations) {
      if (outline.holds(site, declared.site)) own.insert(declared.buffer->data.get());
    }
    for (const MemoryAccess& access : outline.inside(site)) {
      if (access.is_effect()) fail(Refusal::has_effect, "has an effect, which must happen once and in its place");
      if (!own.contains(access.memory)) (access.writes ? writes : reads).push_back(&access);
    }
    const auto is_other = [&](const MemoryAccess* each) { return each->memory != writes.front()->memory; };
    if (writes.empty()) fail(Refusal::several_outputs, "writes no buffer");
    if (ranges::any_of(writes, is_other)) fail(Refusal::several_outputs, "writes more than one buffer");
  }

  const Outline& outline;
  const int site;
  const int scope;
  Accesses reads;
  Accesses writes;

  [[nodiscard]] const ir::Block& block() const { return *outline[site].block(); }
  [[nodiscard]] const ir::BlockRealize& realize() const { return *outline[site].realize(); }
  [[nodiscard]] Memory output() const { return writes.front()->memory; }
  [[nodiscard]] std::string output_name() const { return Outline::name_of(*writes.front()); }
  [[nodiscard]] bool is_reduction() const { return block().init || ranges::any_of(block().axes, reduces); }

  template <class... Text>
  [[noreturn]] void fail(Refusal reason, Text... text) const {
    refuse(outline, site, reason, text...);
  }

  /// Its result is a function of its inputs alone.
  void check_is_a_map() const {
    if (is_reduction()) fail(Refusal::reduces, "is a reduction, so it is not complete until its loops end");
    if (ranges::count(reads, output(), &MemoryAccess::memory) != 0)
      fail(Refusal::reads_own_output, "reads ", output_name(), ", which it also writes");
  }

  void check_is_only_writer() const {
    for (const MemoryAccess* use : outline.uses_of(output())) {
      if (use->writes && !outline.holds(site, use->site))
        fail(Refusal::another_writer, "shares ", output_name(), " with another writer, ", outline.describe(*use));
    }
  }

  /// Nothing outside its scope sees its buffer, and nothing reaches that in another way.
  [[nodiscard]] Declaration checked_temporary() const { return checked_temporary(scope); }
  /// The same for `owner`, a block around it.
  [[nodiscard]] Declaration checked_temporary(int owner) const {
    const Declaration declared = outline.declaration_of(output());
    if (declared.site != owner || !declared.scheduled)
      fail(Refusal::output_buffer, "writes ", output_name(), ", which is an output of its scope");
    if (outline.is_opaque(output())) {
      fail(Refusal::opaque_access, "writes ", output_name(),
           ", which is also reached through its data pointer, a match_buffer or as vectors");
    }
    return declared;
  }

  /// The loads of its buffer by others, which all come later.
  [[nodiscard]] Accesses checked_later_readers() const {
    Accesses readers = outline.uses_of(output());
    ranges::erase_if(readers, [&](const MemoryAccess* use) { return outline.holds(site, use->site); });
    for (const MemoryAccess* reader : readers) {
      if (reader->site < site || !outline[outline.common(site, reader->site)].stmt->is<ir::SeqStmt>())
        fail_for_reader(*reader, ", and does not follow it");
    }
    return readers;
  }

  /// The same, and they are all in blocks.
  [[nodiscard]] Accesses checked_readers() const {
    Accesses readers = checked_later_readers();
    for (const MemoryAccess* reader : readers) {
      if (outline.scope_of(reader->site) == scope && outline[reader->site].block() == nullptr)
        fail_for_reader(*reader, " outside any block");
    }
    return readers;
  }

  /// No input changes from the time that it is read to position `end`.
  void check_inputs_stay(int from, int end) const {
    const std::vector<int> loops = outline.loops_around(site, from);
    NodeSet inputs;
    for (const MemoryAccess* read : reads) inputs.insert(read->memory);
    for (const MemoryAccess& other : outline.between(loops.empty() ? outline[site].end : loops.front(), end)) {
      if (!other.writes || !inputs.contains(other.memory) || outline.holds(site, other.site)) continue;
      for (const MemoryAccess* read : reads) {
        if (read->memory == other.memory && may_precede(outline, *read, other, from))
          fail(Refusal::overwritten, "reads ", Outline::name_of(other), ", which ", outline.describe(other),
               " overwrites");
      }
    }
  }

  /// Nothing else touches its output from position `first` to the end of the loops around it from there on.
  void check_output_is_free(int first) const {
    for (const MemoryAccess* use :
         Outline::uses_of(output(), outline.between(first, outline[outline.top_of(site, first)].end))) {
      if (!outline.holds(site, use->site))
        fail(Refusal::overwritten, "would write ", output_name(), " before ", outline.describe(*use),
             " is done with it");
    }
  }

  /// Its runs at different spatial points write different elements, so they can come in any order, and again.
  void check_writes_apart(int from) const {
    std::vector<ir::Ptr<ir::Var>> axes;
    for (const ir::IterVar& axis : block().axes) {
      if (!reduces(axis)) axes.push_back(axis.var);
    }
    for (const MemoryAccess* a : writes) {
      for (const MemoryAccess* b : writes) {
        if (a <= b && Conflict(outline, *a, *b, loops_before(from)).may_differ(axes))
          fail(Refusal::not_invertible, "may write one element of ", output_name(), " from several of its points");
      }
    }
  }

 private:
  [[noreturn]] void fail_for_reader(const MemoryAccess& reader, const char* how) const {
    fail(Refusal::not_a_pipeline, "is not in a pipeline of stages: ", outline.describe(reader), " reads ",
         output_name(), how);
  }
};

/// The child of the sequence that holds both sites in which `site` lies. They are in that order, or it is refused.
inline int branch_toward(const Outline& outline, int site, int other) {
  const int both = outline.common(site, other);
  if (!outline[both].stmt->is<ir::SeqStmt>())
    refuse(outline, site, Refusal::not_nested, "and ", outline.describe(other), " do not follow one another");
  return outline.top_of(site, both + 1);
}

}  // namespace tirpp::detail
