// A group's reduction or scan is one traced statement, whose code the tile compiler's `Collective` writes when the
// trace has ended. The author's operator and the group's barrier are traced once, as its two bodies.
#pragma once

#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/tile/pieces.ipp"
#include "tirpp/detail/tiling/collectives.hpp"
#include "tirpp/detail/trace/access.hpp"
#include "tirpp/tile/collectives.hpp"

namespace tirpp::tile::detail {

namespace tiling = tirpp::detail::tiling;

struct GroupStatement {
  Group group;
  bool scans = false;
  bool repeats = false;          ///< It stands in a loop.
  std::vector<int> totals{};     ///< The traced variables that it updates.
  tiling::Combiner variables{};  ///< With no results yet.

  /// The first body has names, and then evaluates each result.
  [[nodiscard]] tiling::Combiner combiner_of(const ir::Stmt& body) const {
    tiling::Combiner combiner = variables;
    std::vector<const ir::LetStmt*> names;
    for (const ir::Stmt& stmt : tirpp::detail::statements_of(body)) {
      const auto* name = stmt.as<ir::LetStmt>();
      const auto* result = stmt.as<ir::Evaluate>();
      ir::Expr value = name != nullptr ? name->value : result != nullptr ? result->value : nullptr;
      if (!value || tirpp::detail::has_effect(value) || combiner.results.size() == totals.size()) {
        throw BuildError(stmt->span,
                         "an operator that combines two values has no local, branch, loop or effect; use tp::select");
      }
      if (name != nullptr) {
        names.push_back(name);
        continue;
      }
      for (std::size_t i = names.size(); i-- > 0;) value = ir::make<ir::Let>(names[i]->var, names[i]->value, value);
      combiner.results.push_back(value);
    }
    return combiner;
  }

  ir::Stmt operator()(const tirpp::detail::Parts& parts) const {
    using tiling::Term;
    using Tuple = tiling::Collective::Tuple;
    const int groups = group.is_cta ? 1 : tirpp::detail::max_cta_threads / group.threads;
    const tiling::Across across({{{group.threads, 1}, {groups, 0}}, {}}, 0);
    const tiling::Combiner combiner = combiner_of(parts.bodies[0]);
    const Term thread = parts.operands[0];
    const int warps = across.warp_count;
    tiling::Code code;
    code.span = parts.span;
    tiling::Collective threads(code, combiner, across, thread, parts.trace.target);
    Tuple total;
    for (const int variable : totals)
      total.push_back(tiling::element(parts.trace.buffer_node(variable), {Term(0)}, 1, code.span));

    std::vector<ir::Buffer> shared;
    const auto partials = [&](const Term& which) {
      const Term place = group.is_cta ? which : thread / group.threads * warps + which;
      Tuple places;
      for (const ir::Buffer& buffer : shared) places.push_back(tiling::element(buffer, {place}, 1, code.span));
      return places;
    };
    return code.capture([&] {
      Tuple own;
      for (const ir::Expr& each : total) own.push_back(scans && warps > 1 ? code.let("own", each) : each);
      scans ? threads.scan_lanes(total) : threads.reduce_lanes(total);
      if (warps == 1) return;
      for (const ir::Expr& each : total) {
        shared.push_back(
            ir::make_buffer("partials", each->dtype, {Term(groups * warps)}, ir::StorageScope::shared, code.span));
        code.add(ir::make<ir::Allocate>(code.span, shared.back()));
      }
      // Other warps may still be reading the last iteration's partials.
      if (repeats) code.add(parts.bodies[1]);
      code.when(equals(threads.lane, scans ? warp.threads - 1 : 0),
                [&] { threads.set(partials(threads.warp), total); });
      code.add(parts.bodies[1]);
      if (!scans) return threads.reduce_warps(total, partials);
      threads.take_earlier(total, partials);
      code.when(
          threads.has_earlier(), [&] { threads.set(total, threads.combined(total, own)); },
          [&] { threads.set(total, own); });
    });
  }
};

inline bool is_in_loop(const tirpp::detail::Trace& trace) {
  for (int scope = trace.scope; scope > 0; scope = trace.scopes[scope].parent) {
    if (trace.scopes[scope].kind == tirpp::detail::TracedScope::Kind::loop) return true;
  }
  return false;
}

TIRPP_INLINE void combine_threads(Group group, bool scans, tirpp::detail::ArrayView<Argument> values, Combiner combine,
                                  Span span) {
  using tirpp::detail::Parts;
  const Compute in(span);
  tirpp::detail::Trace& trace = in.trace;
  const bool is_in_warp = group.threads <= warp.threads && std::has_single_bit(static_cast<unsigned>(group.threads));
  if (group.threads < 1 || !(group.is_cta || group == warpgroup || is_in_warp)) {
    in.refuse("a group of ", group.threads,
              " threads cannot reduce or scan: take tile::cta(n), tile::warpgroup, or a power of two up to 32");
  }
  if (!group.is_cta) {
    const int size = build::thread_index(tirpp::detail::ThreadIndex::cta_size, span).index;
    const int rest = in.binary(ir::Kind::FloorMod, size, in.constant(group.threads));
    build::assertion({in.handle(in.binary(ir::Kind::EQ, rest, in.constant(0)))},
                     tirpp::detail::concat("the CTA must be whole groups of ", group.threads, " threads"), span);
  }
  GroupStatement statement{group, scans, is_in_loop(trace)};
  std::vector<Handle> totals;
  for (const Argument& value : values) {
    totals.push_back(build::allocate_variable(in.type(value).dtype, "total", span));
    build::store(build::variable_element(totals.back(), nullptr, span), value, span);
    statement.totals.push_back(totals.back().index);
  }

  const auto trace_operator = [&] {
    const auto operands = [&](const char* name, std::vector<tiling::Variable>& variables) {
      std::vector<Handle> handles;
      for (const Argument& value : values) {
        variables.push_back(ir::make<ir::Var>(span, in.type(value).dtype, std::string(name)));
        handles.push_back(in.handle(trace.add_variable(variables.back())));
      }
      return handles;
    };
    const std::vector<Handle> left = operands("left", statement.variables.left);
    std::vector<Argument> results(values.size());
    combine(left, operands("right", statement.variables.right), results.data());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto make = [](const Parts& parts) { return ir::make<ir::Evaluate>(parts.span, parts.operands[0]); };
      trace.add({span, make, {build::cast(results[i], in.type(values[i]).dtype, span).index}});
    }
  };
  constexpr auto kind = tirpp::detail::TracedScope::Kind::branch;
  const Handle thread = build::thread_index(tirpp::detail::ThreadIndex::thread, span);
  tirpp::detail::TracedStatement traced = trace.within(kind, {span, nullptr, {thread.index}}, trace_operator);
  if (group.threads > warp.threads) traced = trace.within(kind, std::move(traced), [&] { barrier(group); });
  traced.make = std::move(statement);
  trace.transcript.mention(2 * group.threads + (scans ? 1 : 0));
  trace.add_write(std::move(traced));
  trace.needs_verifying = true;
  for (std::size_t i = 0; i < totals.size(); ++i) values[i] = {build::read(totals[i], span)};
}

}  // namespace tirpp::tile::detail
