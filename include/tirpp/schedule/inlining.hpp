// `compute_inline` and `reverse_compute_inline`.
#pragma once

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <vector>

#include "tirpp/arith/inverse.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/schedule/footprint.hpp"
#include "tirpp/schedule/stage.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

/// `body`, of the stage, as a store that uses no variable from position `from` on but the axes.
inline const ir::BufferStore& checked_store(const Stage& stage, const ir::Stmt& body, int from) {
  const ir::Block& block = stage.block();
  const auto* store = body.as<ir::BufferStore>();
  if (!block.match_buffers.empty()) stage.fail(Refusal::opaque_access, "reaches memory through a match_buffer");
  if (store == nullptr || store->predicate || store->value->dtype != store->buffer->dtype ||
      !block.alloc_buffers.empty())
    stage.fail(Refusal::not_one_store, "has a body that is not one store of one element");
  const Outline& outline = stage.outline;
  // What is defined from there on, and can be seen from the block.
  std::unordered_set<const ir::Node*> near;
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
  return *store;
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
    Runs runs(stage.outline);
    Run run = runs.enter(stage.outline.body(stage.site));
    const auto proves = [&](const ir::Expr& condition) { return runs.proves(condition, run); };
    for (const auto& [axis, value] : at(indices)) {
      if (!proves(index_op(ir::Kind::EQ, ir::Expr(axis->as<ir::Var>()), with_digits_taken(value, proves))))
        refuse_map();
    }
    Runs any(stage.outline);
    Run element = any.enter(stage.site);
    for (std::size_t d = 0; d < indices.size(); ++d) {
      any.assume(index_op(ir::Kind::GE, names_[d], 0), true, element, any.known);
      if (indices[d]->is<ir::Mod>() || indices[d]->is<ir::FloorMod>())
        any.assume(index_op(ir::Kind::LT, names_[d], indices[d].as<ir::Binary>()->b), true, element, any.known);
    }
    for (std::size_t d = 0; d < indices.size(); ++d) {
      const bool moves = ranges::any_of(axes, [&](const ir::IterVar& axis) { return mentions(indices[d], *axis.var); });
      if (moves && !is_digit(indices[d]) &&
          !any.proves(index_op(ir::Kind::EQ, substitute(indices[d], axes_), names_[d]), element))
        refuse_map();
    }
  }

  [[nodiscard]] Substitution at(const std::vector<ir::Expr>& indices) const {
    Substitution values;
    for (std::size_t d = 0; d < indices.size(); ++d) values[names_[d].get()] = cast_to(names_[d]->dtype, indices[d]);
    Substitution result = axes_;
    for (auto& [axis, value] : result) value = substitute(value, values);
    return result;
  }

 private:
  /// A digit comes back only from inside its range.
  static bool is_digit(const ir::Expr& index) {
    return index->kind >= ir::Kind::Div && index->kind <= ir::Kind::FloorMod;
  }

  std::vector<ir::Expr> names_;
  Substitution axes_;
};

/// A long chain makes a deep value, and the IR's depth has a limit. So parts that no guard protects get names.
inline ir::Stmt with_shallow_value(const ir::Stmt& stmt) {
  constexpr int part_depth = 100;
  const auto* store = stmt.as<ir::BufferStore>();
  if (store == nullptr || store->value->ownership.depth < max_depth / 3) return stmt;
  std::vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> parts;
  ir::BufferStore copy = *store;
  copy.value = ir::rewrite(store->value, [&](const ir::ExprNode& node, ir::Rewriter& walk) -> ir::Expr {
    ir::Expr part(&node);
    if (node.ownership.depth < part_depth) return part;
    const bool scopes = node.is<ir::And>() || node.is<ir::Or>() || node.is<ir::Let>() || node.is<ir::Reduce>();
    if (!scopes && as_call(part, ir::Intrinsic::if_then_else) == nullptr) part = walk.children(node);
    if (part->ownership.depth < part_depth || part->dtype.is_vector()) return part;
    return parts.emplace_back(ir::make<ir::Var>(node.span, node.dtype, "part"), part).first;
  });
  for (const auto& [var, value] : parts | std::views::reverse) copy.value = ir::make<ir::Let>(var, value, copy.value);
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

/// The position just past all that can run between two runs of `site`, in one pass from `from` on.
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
  const ir::BufferStore& store = checked_store(stage, stage.block().body, near);
  const AxesFromIndices axes(stage, store.indices);
  int end = outline[site].end;
  for (const MemoryAccess* reader : readers) end = std::max(end, end_of_repeats(outline, reader->site, from));
  stage.check_inputs_stay(from, end);

  const auto inlined = [&](const ir::Stmt& stmt) {
    return checked_size(stage, ir::rewrite(stmt, [&](const ir::BufferLoad& load) {
                          return load.buffer.same_as(declared.buffer) ? substitute(store.value, axes.at(load.indices))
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

/// The loads by `consumer` of the one buffer that another block of its scope writes before it.
inline Accesses checked_input(const Stage& consumer) {
  const Outline& outline = consumer.outline;
  Accesses loads = consumer.reads;
  std::unordered_set<const ir::Node*> produced;
  for (const MemoryAccess& other : outline.between(consumer.scope, consumer.site)) {
    if (other.writes) produced.insert(other.memory);
  }
  ranges::erase_if(loads, [&](const MemoryAccess* load) { return !produced.contains(load->memory); });
  if (loads.empty()) consumer.fail(Refusal::no_producer, "reads no buffer that an earlier block produces");
  for (const MemoryAccess* load : loads) {
    if (load->memory != loads.front()->memory) {
      consumer.fail(Refusal::several_inputs, "reads several produced buffers, ", Outline::name_of(*loads.front()),
                    " and ", Outline::name_of(*load));
    }
  }
  return loads;
}

inline Stage checked_producer(const Stage& consumer, const MemoryAccess& load) {
  const Outline& outline = consumer.outline;
  const Accesses uses = outline.uses_of(load.memory);
  const int site = outline.scope_of((*ranges::find(uses, true, &MemoryAccess::writes))->site);
  const auto incomplete = [&](const std::string& why) {
    consumer.fail(Refusal::incomplete_producer, "reads ", Outline::name_of(load),
                  ", which needs exactly one complete producer, but ", why);
  };
  if (site <= consumer.scope) incomplete("it is not written by a block inside the same scope");
  try {
    Stage producer(outline, site);
    producer.check_is_a_map();
    producer.check_is_only_writer();
    return producer;
  } catch (const Refused& refused) {
    if (refused.reason != Refusal::has_effect) incomplete(refused.message);
    throw;
  }
}

/// Whether `producer` writes all that `load` reads. Where the prover does not find the run that writes an element, as
/// in a reshape by a run-time extent, the inverse of the producer's indices proposes one.
inline bool is_covered(const Stage& producer, MemoryAccess load, int first) {
  const Outline& outline = producer.outline;
  MemoryAccess store = *producer.writes.front();
  if (is_written_at(outline, load, store, first)) return true;
  const std::vector<ir::IterVar>& axes = producer.block().axes;
  std::unordered_set<const ir::Node*> usable;
  for (const auto& var : launch_variables(outline.function)) usable.insert(var.get());
  for (const ir::IterVar& axis : axes) usable.insert(axis.var.get());
  const auto is_other = [&](const ir::Node& node) {
    return node.is<ir::BufferLoad>() || (node.is<ir::Var>() && !usable.contains(&node));
  };
  if (ranges::any_of(store.indices, [&](const ir::Expr& index) { return any_node(index, is_other); })) return false;
  std::optional<Substitution> point = InverseMap(axes).solve(store.indices, load.indices);
  if (!point) return false;
  Runs runs(outline);
  const Run run = runs.enter(load.site);
  const auto proves = [&](const ir::Expr& condition) { return runs.proves(condition, run); };
  for (auto& [axis, value] : *point) value = with_digits_taken(value, proves);
  if (ranges::any_of(std::views::values(*point), needs_its_guard)) return false;
  for (std::size_t d = 0; d < load.indices.size(); ++d) {
    if (!proves(index_op(ir::Kind::EQ, substitute(store.indices[d], *point), load.indices[d]))) return false;
  }
  store.indices.clear();
  load.indices.clear();
  for (const ir::IterVar& axis : axes) {
    store.indices.emplace_back(axis.var);
    load.indices.push_back(point->at(axis.var.get()));
  }
  return is_written_at(outline, load, store, first);
}

/// `condition`, but false where it would divide by zero.
inline ir::Expr with_divisors_checked(const ir::Expr& condition) {
  ir::Expr checks;
  ir::visit(
      condition, [](const ir::Call&, ir::Visitor&) {},
      [&](const ir::Binary& pair, ir::Visitor& walk) {
        walk.children(pair);
        if (pair.kind >= ir::Kind::Div && pair.kind <= ir::Kind::FloorMod && !pair.b->is<ir::IntImm>())
          checks = both(checks, index_op(ir::Kind::NE, pair.b, 0));
      });
  return both(checks, condition);
}

inline Edited reverse_compute_inline(const Outline& outline, int site) {
  const Stage consumer(outline, site);
  consumer.check_is_a_map();
  consumer.check_is_only_writer();
  const Accesses loads = checked_input(consumer);
  const MemoryAccess& load = *loads.front();
  const Stage producer = checked_producer(consumer, load);
  const Declaration declared = producer.checked_temporary(consumer.scope);
  for (const MemoryAccess* reader : producer.checked_readers()) {
    if (!outline.holds(site, reader->site))
      consumer.fail(Refusal::another_consumer, "shares ", producer.output_name(), " with another consumer, ",
                    outline.describe(*reader));
  }
  const int first = branch_toward(outline, producer.site, site);
  const int top = branch_toward(outline, site, producer.site);
  // The producer's store may have an `if` around it, which stays.
  const auto* branch = producer.block().body.as<ir::IfThenElse>();
  if (branch != nullptr && branch->else_case) branch = nullptr;
  const ir::BufferStore& made =
      checked_store(producer, branch != nullptr ? branch->then_case : producer.block().body, outline.size());
  const ir::BufferStore& store = checked_store(consumer, consumer.block().body, first + 1);
  if (branch != nullptr && ranges::any_of(made.indices, needs_its_guard))
    producer.fail(Refusal::not_invertible, "has indices that may need the condition around them");
  if (!load.guards.empty() && ranges::any_of(load.indices, needs_its_guard))
    consumer.fail(Refusal::not_invertible, "has indices that may need the condition around them");
  for (const MemoryAccess* other : loads) {
    if (other->site == site || !same_indices(other->indices, load.indices))
      consumer.fail(Refusal::not_invertible, "reads ", producer.output_name(), " at more than one place");
  }
  const AxesFromIndices axes(consumer, load.indices);
  MemoryAccess always = load;
  always.guards.clear();
  const std::optional<ir::Expr> domain = exact_domain(outline, site, top);
  if (!domain || !is_covered(producer, always, first))
    consumer.fail(Refusal::not_covered, "is not proved to need only the part of ", producer.output_name(), " that ",
                  outline.describe(producer.site), " computes");
  consumer.check_writes_apart(first);
  consumer.check_output_is_free(first);

  // The producer runs only where the consumer did.
  const Substitution point = axes.at(made.indices);
  ir::Expr needed;
  for (const ir::IterVar& axis : consumer.block().axes) needed = both(needed, is_within(axis.var, axis.domain));
  needed = both(needed, *domain);
  for (std::size_t d = 0; d < load.indices.size(); ++d)
    needed = both(needed, index_op(ir::Kind::EQ, load.indices[d], made.indices[d]));
  Runs runs(outline);
  Run run = runs.enter(outline.body(producer.site));
  needed = runs.unproved(with_divisors_checked(substitute(needed, point)), run);
  if (reads_memory(needed) || ranges::any_of(made.indices, reads_memory))
    producer.fail(Refusal::not_invertible, "has indices that are read from memory");
  Substitution bindings;
  for (std::size_t i = 0; i < producer.block().axes.size(); ++i)
    bindings[producer.block().axes[i].var.get()] = producer.realize().values[i];

  ir::Block block = producer.block();
  block.body = checked_size(consumer, ir::rewrite(substitute(ir::Stmt(&store), point), [&](const ir::BufferLoad& each) {
                              return each.buffer.same_as(declared.buffer) ? made.value : nullptr;
                            }));
  if (branch != nullptr) block.body = ir::make<ir::IfThenElse>(branch->span, branch->condition, block.body);
  const ir::Stmt merged =
      ir::make<ir::BlockRealize>(producer.realize().span, producer.realize().values, with_regions(outline, block),
                                 both(producer.realize().predicate, substitute(needed, bindings)));
  return {Edit(outline).replace(producer.site, merged).replace(site, nullptr).deallocate(declared).done()};
}

}  // namespace tirpp::detail
