// `reverse_compute_inline`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/footprint.hpp"
#include "tirpp/detail/schedule/inlining.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

/// The loads by `consumer` of the one buffer that another block of its scope writes before it.
inline Accesses checked_input(const Stage& consumer) {
  const Outline& outline = consumer.outline;
  Accesses loads = consumer.reads;
  NodeSet produced;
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

/// Whether `producer` writes all that `load` reads. Where the prover does not find the instance that writes an element,
/// as in a reshape by a run-time extent, the inverse of the producer's indices proposes one.
inline bool is_covered(const Stage& producer, MemoryAccess load, int first) {
  const Outline& outline = producer.outline;
  MemoryAccess store = *producer.writes.front();
  if (is_written_at(outline, load, store, first)) return true;
  const std::vector<ir::IterVar>& axes = producer.block().axes;
  NodeSet usable;
  for (const auto& var : launch_variables(outline.function)) usable.insert(var.get());
  for (const ir::IterVar& axis : axes) usable.insert(axis.var.get());
  const auto is_other = [&](const ir::Node& node) {
    return node.is<ir::BufferLoad>() || (node.is<ir::Var>() && !usable.contains(&node));
  };
  if (ranges::any_of(store.indices, [&](const ir::Expr& index) { return any_node(index, is_other); })) return false;
  std::optional<Substitution> point = InverseMap(axes).solve(store.indices, load.indices);
  if (!point) return false;
  InstanceProver runs(outline);
  const Instance run = runs.enter(load.site);
  const auto proves = [&](const ir::Expr& condition) { return runs.proves(condition, run); };
  bool is_guarded = false;
  point->for_each([&](Substitution::Entry& axis) {
    axis.second = delinearized(axis.second, proves);
    is_guarded = is_guarded || needs_its_guard(axis.second);
  });
  if (is_guarded) return false;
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
        if (is_division(pair.kind) && !pair.b->is<ir::IntImm>())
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
  const ir::Ptr<ir::BufferStore> made =
      checked_store(producer, branch != nullptr ? branch->then_case : producer.block().body, outline.size());
  const ir::Ptr<ir::BufferStore> store = checked_store(consumer, consumer.block().body, first + 1);
  if (branch != nullptr && ranges::any_of(made->indices, needs_its_guard))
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
  const Substitution point = axes.at(made->indices);
  ir::Expr needed;
  for (const ir::IterVar& axis : consumer.block().axes) needed = both(needed, is_within(axis.var, axis.domain));
  needed = both(needed, *domain);
  for (std::size_t d = 0; d < load.indices.size(); ++d)
    needed = both(needed, index_op(ir::Kind::EQ, load.indices[d], made->indices[d]));
  InstanceProver runs(outline);
  Instance run = runs.enter(outline.body(producer.site));
  needed = runs.unproved(with_divisors_checked(substitute(needed, point)), run);
  if (reads_memory(needed) || ranges::any_of(made->indices, reads_memory))
    producer.fail(Refusal::not_invertible, "has indices that are read from memory");
  Substitution bindings;
  for (std::size_t i = 0; i < producer.block().axes.size(); ++i)
    bindings[producer.block().axes[i].var.get()] = producer.realize().values[i];

  ir::Block block = producer.block();
  block.body = checked_size(consumer, ir::rewrite(substitute(ir::Stmt(store), point), [&](const ir::BufferLoad& each) {
                              return each.buffer.same_as(declared.buffer) ? made->value : nullptr;
                            }));
  if (branch != nullptr) block.body = ir::make<ir::IfThenElse>(branch->span, branch->condition, block.body);
  const ir::Stmt merged =
      ir::make<ir::BlockRealize>(producer.realize().span, producer.realize().values, with_regions(outline, block),
                                 both(producer.realize().predicate, substitute(needed, bindings)));
  return {Edit(outline).replace(producer.site, merged).replace(site, nullptr).deallocate(declared).done()};
}

}  // namespace tirpp::detail
