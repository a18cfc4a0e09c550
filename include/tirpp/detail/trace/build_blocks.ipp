// The builder's blocks: their axes, their clauses and their regions.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/regions.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/traced_region.hpp"

namespace tirpp::detail {

/// Moves a value of the block's header to just before the block, which is where its realize evaluates it.
inline int before_block(const Compute& in, int value, const char* what) {
  Trace& trace = in.trace;
  const TracedScope& block = trace.scopes[trace.scope];
  const Place outside{block.parent, static_cast<int>(trace.scopes[block.parent].statements.size()),
                      block.owner.last_write};
  // A name that the block has given stands for its value.
  const auto unnamed = [&](int index) {
    while (trace.values[index].definition >= 0 && trace.values[index].place.scope == trace.scope &&
           trace.values[index].place.last_write == outside.last_write)
      index = trace.values[index].definition;
    return index;
  };
  value = unnamed(value);
  for (std::vector pending{value}; !pending.empty();) {
    TracedValue& part = trace.values[pending.back()];
    pending.pop_back();
    if (part.place.scope != trace.scope) continue;
    if (part.is_variable || (part.buffer >= 0 && part.place.last_write != outside.last_write)) {
      in.refuse(
          what,
          " is evaluated before its block, so it cannot use the block's own axes or results: use the loops' variables");
    }
    part.place = outside;
    for (int& operand : part.operands) operand = unnamed(operand);
    pending.insert(pending.end(), part.operands.begin(), part.operands.end());
  }
  return value;
}

/// Makes `value` an operand of the block's statement, and gives its position among them.
inline int header_operand(const Compute& in, int value, const char* what) {
  std::vector<int>& operands = in.trace.scopes[in.trace.scope].owner.operands;
  in.trace.mention_value(value);
  operands.push_back(before_block(in, value, what));
  return static_cast<int>(operands.size()) - 1;
}

inline Handle add_axis(const Compute& in, ir::AxisKind kind, int start, int stop, int value) {
  TracedBlock& block = current_block(in, "an axis");
  if (!block.realize) in.refuse("the block '", block.name, "' has no realize, so its axes take no values");
  const auto* loop = in.trace.values[value].is_variable ? in.trace.expand(value).as<ir::Var>() : nullptr;
  const auto var = ir::make<ir::Var>(in.span, in.dtype(value), loop != nullptr ? 'v' + loop->name : "v");
  in.trace.transcript.mention(kind);
  block.axes.push_back({var, kind, header_operand(in, start, "an axis's domain")});
  header_operand(in, stop, "an axis's domain");
  header_operand(in, value, "an axis's value");
  return in.handle(in.trace.add_variable(var));
}

/// Takes the init out of the block's body. It runs before the bindings above it, so it gets its own copies of those.
inline void take_init(ir::Block& block) {
  const Items<ir::Stmt> all = statements_of(block.body);
  const auto* const marker =
      ranges::find_if(all, [](const ir::Stmt& stmt) { return has_key(*stmt, ir::AttrKey::block_init); });
  if (marker == all.end()) return;
  const auto after_bindings = [&](const ir::Stmt& rest, bool copies) {
    NodeSet used;
    const auto note = [&](const ir::Var& var) { used.insert(&var); };
    ir::visit(rest, note);
    std::vector stmts{rest};
    Substitution renamed;
    for (const auto* each = marker; each != all.begin();) {
      const auto& let = *(--each)->as<ir::LetStmt>();
      if (!used.contains(let.var.get())) continue;
      ir::visit(let.value, note);
      const ir::Ptr<ir::Var> var =
          copies ? ir::make<ir::Var>(let.span, let.var->dtype, let.var->name, let.var->type) : let.var;
      renamed[let.var.get()] = var;
      stmts.emplace_back(ir::make<ir::LetStmt>(let.span, var, let.value));
    }
    const ir::Stmt whole = ir::sequence({stmts.rbegin(), stmts.rend()}, rest->span);
    return copies && !renamed.empty() ? substitute(whole, renamed) : whole;
  };
  block.init = after_bindings(marker->as<ir::AttrStmt>()->body, true);
  block.body = after_bindings(ir::sequence({marker + 1, all.end()}, block.span), false);
}

inline ir::Stmt make_block(const Parts& parts, int position) {
  Trace& trace = parts.trace;
  const TracedBlock& traced = trace.blocks[position];
  ir::Block block;
  block.span = parts.span;
  block.name = traced.name;
  block.body = parts.bodies.back();
  if (traced.has_init) take_init(block);
  block.annotations = trace.annotation_nodes(traced.annotations);
  std::vector<ir::Expr> values;
  for (const auto& [var, kind, first] : traced.axes) {
    block.axes.push_back({var, range_between(parts.operands[first], parts.operands[first + 1]), kind});
    if (traced.realize) values.push_back(parts.operands[first + 2]);
  }
  for (const int buffer : traced.allocations) block.alloc_buffers.push_back(trace.buffer_node(buffer));
  for (const auto& [buffer, region] : traced.matches) {
    block.match_buffers.push_back({trace.buffer_node(buffer), region_node(trace, region, traced.scope)});
  }
  const RegionFinder found(block, [&](const ir::Var& data) { return trace.owner_of(data); });
  const auto regions = [&](const std::optional<std::vector<int>>& given, std::vector<ir::BufferRegion> inferred) {
    if (given) inferred.clear();
    for (const int region : given.value_or(std::vector<int>{}))
      inferred.push_back(region_node(trace, region, traced.scope));
    return inferred;
  };
  block.reads = regions(traced.reads, found.reads);
  block.writes = regions(traced.writes, found.writes);
  ir::Ptr<ir::Block> node = ir::make(std::move(block));
  if (!traced.realize) return node;
  return ir::make<ir::BlockRealize>(parts.span, std::move(values), std::move(node),
                                    traced.predicate >= 0 ? parts.operands[traced.predicate] : nullptr);
}

namespace build {

TIRPP_INLINE void block(std::string_view name, bool realize, Callback<void()> body, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  const int position = static_cast<int>(trace.blocks.size());
  trace.needs_verifying = true;
  const auto make = [position](const Parts& parts) { return make_block(parts, position); };
  trace.transcript.run({.span = trace.blamed(span), .what = "block"}, [&] {
    trace.adopt(trace.within(TracedScope::Kind::block, {span, make}, [&] {
      trace.blocks.push_back({std::string(name), trace.scope, realize});
      trace.scopes[trace.scope].block = position;
      body();
    }));
  });
}

TIRPP_INLINE Handle axis(ir::AxisKind kind, const Side& domain, const Argument* value, Span span) {
  const Compute in(span);
  TracedBlock& block = current_block(in, "an axis");
  Vector<const Argument*> given{&domain.start, &domain.stop};
  if (value != nullptr) given.push_back(value);
  const bool wide = ranges::any_of(given, [&](const Argument* part) { return in.is_wide(*part); });
  const auto number = [&](const Argument& part) { return in.axis_number(part, wide); };
  const int start = number(domain.start);
  const int stop = number(domain.stop);
  if (value != nullptr) return add_axis(in, kind, start, stop, number(*value));
  if (block.realize) in.refuse("an axis of the block '", block.name, "' needs a value, such as a loop's variable");
  const auto var = ir::make<ir::Var>(span, in.dtype(start), "v");
  block.axes.push_back({var, kind, header_operand(in, start, "an axis's domain")});
  header_operand(in, stop, "an axis's domain");
  return in.handle(in.trace.add_variable(var));
}

TIRPP_INLINE std::vector<Handle> remap(std::string_view kinds, Items<Argument> loops, Span span) {
  const Compute in(span);
  current_block(in, "an axis");
  if (kinds.size() != loops.size() || kinds.find_first_not_of("SR") != std::string_view::npos) {
    in.refuse("remap is given \"", kinds, "\" for ", loops.size(),
              " loops: write one letter for each, S for spatial or R for reduce");
  }
  for (const Argument& loop : loops) {
    if (in.trace.values[in.value(loop)].loop < 0)
      in.refuse("remap takes the variables of loops; bind any other value with tp::axis::spatial or tp::axis::reduce");
  }
  std::vector<Handle> axes;
  for (const Argument& loop : loops) {
    const std::vector<int> bounds = in.trace.scopes[in.trace.values[loop.value.index].loop].owner.operands;
    const ir::AxisKind kind = kinds[axes.size()] == 'S' ? ir::AxisKind::spatial : ir::AxisKind::reduce;
    axes.push_back(add_axis(in, kind, bounds[0], bounds[1], loop.value.index));
  }
  return axes;
}

TIRPP_INLINE void init(Callback<void()> body, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  TracedBlock& block = current_block(in, "init");
  if (std::exchange(block.has_init, true))
    in.refuse("the block '", block.name, "' already has an init: put it all in one");
  const TracedScope& scope = trace.scopes[trace.scope];
  const auto is_work = [](const TracedStatement& statement) { return !statement.only_names; };
  if (trace.last_write != scope.owner.last_write || ranges::any_of(scope.statements, is_work))
    in.refuse("init runs first, so write it before the statements of the block '", block.name, '\'');
  const auto make = [](const Parts& parts) {
    return ir::make<ir::AttrStmt>(parts.span, ir::AttrKey::block_init, ir::constant(true, parts.span), parts.bodies[0]);
  };
  const ControlRegion region{.span = trace.blamed(span), .what = "init", .may_skip = true};
  trace.adopt(trace.within(TracedScope::Kind::branch, {span, make}, [&] { trace.transcript.run(region, body); }));
}

TIRPP_INLINE void where(const Argument& condition, Span span) {
  const Compute in(span);
  TracedBlock& block = current_block(in, "where");
  if (!block.realize) in.refuse("the block '", block.name, "' has no realize, and so no where");
  if (block.predicate >= 0) in.refuse("the block '", block.name, "' already has a where: join the two with &&");
  block.predicate = header_operand(in, in.condition(condition), "a where");
  in.trace.transcript.allow_skipping(false);
}

TIRPP_INLINE void block_regions(bool writes, Items<Handle> regions, Span span) {
  const Compute in(span);
  TracedBlock& block = current_block(in, writes ? "writes" : "reads");
  std::optional<std::vector<int>>& list = writes ? block.writes : block.reads;
  if (list)
    in.refuse("the block '", block.name, "' already has its ", writes ? "writes" : "reads",
              ": name all the regions at once");
  std::vector<int> checked;
  for (const Handle& region : regions) checked.push_back(header_region(in, region));
  list = std::move(checked);
}

TIRPP_INLINE void block_attr(const Annotation& annotation, Span span) {
  const Compute in(span);
  in.annotate(current_block(in, "block_attr").annotations, annotation);
}

TIRPP_INLINE Handle region(const Handle& buffer, Items<Side> sides, Span span) {
  const Compute in(span);
  const TracedBuffer& known = buffer_at(in, buffer);
  if (!sides.empty()) check_rank(in, known, sides.size());
  TracedRegion made{buffer.index, {}};
  for (const Side& side : sides) made.sides.push_back(traced_side(in, side));
  for (std::size_t d = sides.size(); d < known.shape.size(); ++d)
    made.sides.emplace_back(in.constant(0), known.shape[d]);
  return add_region(in, std::move(made));
}

TIRPP_INLINE Handle element_region(const Handle& element, Span span) {
  const Compute in(span);
  in.check_value(element);
  TracedRegion made{in.trace.values[element.index].buffer, {}};
  for (const int index : std::vector(in.trace.values[element.index].operands)) {
    const DataType dtype = in.dtype(index);
    if (dtype.is_vector() && !in.trace.values[index].ramp)
      in.refuse("a region is a box, so its last index can be a vector only if that is tp::lanes");
    const int start = dtype.is_vector() ? in.trace.values[index].operands[0] : index;
    made.sides.emplace_back(start, in.binary(ir::Kind::Add, start, in.constant(dtype.lanes(), dtype.scalar())));
  }
  return add_region(in, std::move(made));
}

}  // namespace build
}  // namespace tirpp::detail
