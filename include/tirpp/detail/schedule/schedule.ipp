// The queries of a schedule, and its steps as calls of the primitives.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "tirpp/detail/schedule/caching.hpp"
#include "tirpp/detail/schedule/compute_at.hpp"
#include "tirpp/detail/schedule/factoring.hpp"
#include "tirpp/detail/schedule/inlining.hpp"
#include "tirpp/detail/schedule/loops.hpp"
#include "tirpp/detail/schedule/marking.hpp"
#include "tirpp/detail/schedule/reverse_inlining.hpp"
#include "tirpp/detail/schedule/scheduler.hpp"
#include "tirpp/detail/schedule/top_level.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/schedule/schedule.hpp"

namespace tirpp {
namespace detail {

/// `function` with blocks, loops and scheduled buffers that no other function has, and that it has once each.
inline ir::PrimFunc with_identities(const ir::PrimFunc& function) {
  ir::verify(function);
  Substitution renamed;
  return ir::rewrite(
      normalized(with_root(function), true),
      [&](const ir::Var& var) { return renamed.contains(&var) ? renamed[&var] : nullptr; },
      [&](const ir::For& loop, ir::Rewriter& walk) {
        const ir::Ptr<ir::Var> var = variable_like(*loop.var);
        renamed[loop.var.get()] = var;
        ir::For copy = *walk.children(loop);
        renamed.erase(loop.var.get());
        copy.var = var;
        return ir::Stmt(ir::make(std::move(copy)));
      },
      [](const ir::Block& block) {
        return changed_block(ir::Stmt(&block), [](ir::Block& copy) { copy.identity = new_identity(); });
      });
}

/// A step that gives its operands and `arguments` to `primitive`.
template <std::size_t Operands = 1, class Primitive, class... Arguments>
ScheduleStep step_of(Primitive primitive, Arguments... arguments) {
  [[maybe_unused]] const auto show = []<class T>(const T& argument) {
    if constexpr (std::integral<T>) {
      return concat(argument);
    } else {
      return string_literal(argument);
    }
  };
  const auto run = [=](const Outline& outline, const std::vector<int>& sites) {
    if constexpr (Operands == 1) {
      return primitive(outline, sites[0], arguments...);
    } else {
      return primitive(outline, sites[0], sites[1], arguments...);
    }
  };
  return {"", run, join(std::vector<std::string>{show(arguments)...}), Operands};
}

inline ScheduleStep inlining_step(Edited (*primitive)(const Outline&, int)) {
  ScheduleStep step = step_of(primitive);
  step.verifies_itself = true;
  return step;
}

inline bool is_possible(const Scheduler& in, const ScheduleStep& step, int site) {
  try {
    (void)in.attempt(step, {site});
    return true;
  } catch (const ScheduleError&) {
    return false;
  }
}

inline ScheduleStep marking_step(ir::ForKind kind) {
  return step_of([kind](const Outline& outline, int site) {
    return kind == ir::ForKind::unrolled ? with_kind(outline, site, kind) : run_at_once(outline, site, kind);
  });
}

inline ScheduleStep moving_step(Edited (*primitive)(const Outline&, int, int, bool), bool unit_loops) {
  ScheduleStep step = step_of<2>(primitive, unit_loops);
  step.arguments = unit_loops ? "{.preserve_unit_loops = true}" : "";
  return step;
}

inline ScheduleStep annotating_step(std::string_view key, const IntegerOrText& given, Span span) {
  const auto step = [&]<class T>(const T& value) {
    return step_of(
        [span](const Outline& outline, int site, const std::string& name, const T& what) {
          if constexpr (std::integral<T>) {
            return annotate(outline, site, name, ir::constant(fit(what, dtype_of<int>).value_or(what), span));
          } else {
            return annotate(outline, site, name, ir::make<ir::StringImm>(span, what));
          }
        },
        std::string(key), value);
  };
  return given.is_text ? step(given.text) : step(given.integer);
}

inline BlockHandle made_block(const std::vector<ir::Stmt>& made) {
  return Scheduler::block_handle(*made.front().as<ir::Block>());
}

/// The other blocks of the scope of `site` that write before it what it reads, or else read after it what it writes.
inline std::vector<BlockHandle> partners(const Scheduler& in, int site, bool producers) {
  const Outline& outline = in.outline;
  const auto hands_over = [&](int from, int to) {
    return from < to && ranges::any_of(
                            outline.inside(from),
                            [&](const MemoryAccess& write) {
                              return write.writes && write.memory != nullptr &&
                                     ranges::any_of(outline.inside(to), [&](const MemoryAccess& read) {
                                       return read.memory == write.memory && !read.node->is<ir::BufferStore>();
                                     });
                            });
  };
  std::vector<BlockHandle> found;
  for (const int other : in.blocks()) {
    if (outline.scope_of(other) == outline.scope_of(site) &&
        (producers ? hands_over(other, site) : hands_over(site, other)))
      found.push_back(Scheduler::block_handle(*outline[other].block()));
  }
  return found;
}

}  // namespace detail

TIRPP_INLINE std::size_t ScheduleTrace::size() const { return steps_.size(); }

TIRPP_INLINE std::string ScheduleTrace::to_string() const {
  std::string text;
  for (const auto& step : steps_) text += step->text();
  return text;
}

TIRPP_INLINE void ScheduleTrace::apply_to(Schedule& schedule, Span span) const {
  Schedule result = schedule;
  for (const auto& step : steps_) {
    const detail::Scheduler in(result, step->name, span);
    in.take(result, *step, in.sites(step->operands));
  }
  schedule = result;
}

TIRPP_INLINE Schedule::Schedule(const ir::PrimFunc& function)
    : outline_(detail::new_shared<const detail::Outline>(detail::with_identities(function))) {}

TIRPP_INLINE ir::PrimFunc Schedule::func() const { return outline_->function; }

TIRPP_INLINE BlockHandle Schedule::get_block(std::string_view name, Span span) const {
  const detail::Scheduler in(*this, "get_block", span);
  return detail::Scheduler::block_handle(*in.outline[in.site(name)].block());
}

TIRPP_INLINE std::vector<BlockHandle> Schedule::get_blocks() const {
  std::vector<BlockHandle> blocks;
  for (const int site : detail::Scheduler(*this, "get_blocks", {}).blocks())
    blocks.push_back(detail::Scheduler::block_handle(*(*outline_)[site].block()));
  return blocks;
}

TIRPP_INLINE std::vector<LoopHandle> Schedule::get_loops(Block block, Span span) const {
  const detail::Scheduler in(*this, "get_loops", span);
  std::vector<LoopHandle> loops;
  for (const int site : in.loops_of(in.site(block)))
    loops.push_back(detail::Scheduler::loop_handle(*in.outline[site].loop()));
  return loops;
}

TIRPP_INLINE std::vector<BlockHandle> Schedule::get_producers(Block block, Span span) const {
  const detail::Scheduler in(*this, "get_producers", span);
  return detail::partners(in, in.site(block), true);
}

TIRPP_INLINE std::vector<BlockHandle> Schedule::get_consumers(Block block, Span span) const {
  const detail::Scheduler in(*this, "get_consumers", span);
  return detail::partners(in, in.site(block), false);
}

TIRPP_INLINE ir::Ptr<ir::Block> Schedule::get(Block block, Span span) const {
  return ir::Ptr((*outline_)[detail::Scheduler(*this, "get", span).site(block)].block());
}

TIRPP_INLINE ir::Ptr<ir::For> Schedule::get(const LoopHandle& loop, Span span) const {
  return ir::Ptr((*outline_)[detail::Scheduler(*this, "get", span).site(loop)].loop());
}

TIRPP_INLINE void Schedule::compute_inline(Block block, Span span) {
  const detail::Scheduler in(*this, "compute_inline", span);
  in.take(*this, detail::inlining_step(detail::compute_inline), {in.site(block)});
}

TIRPP_INLINE void Schedule::reverse_compute_inline(Block block, Span span) {
  const detail::Scheduler in(*this, "reverse_compute_inline", span);
  in.take(*this, detail::inlining_step(detail::reverse_compute_inline), {in.site(block)});
}

TIRPP_INLINE bool Schedule::can_compute_inline(Block block, Span span) const {
  const detail::Scheduler in(*this, "can_compute_inline", span);
  return detail::is_possible(in, detail::inlining_step(detail::compute_inline), in.site(block));
}

TIRPP_INLINE bool Schedule::can_reverse_compute_inline(Block block, Span span) const {
  const detail::Scheduler in(*this, "can_reverse_compute_inline", span);
  return detail::is_possible(in, detail::inlining_step(detail::reverse_compute_inline), in.site(block));
}

TIRPP_INLINE std::array<LoopHandle, 2> Schedule::split(const LoopHandle& loop, std::int64_t factor, Span span) {
  return split(loop, {std::nullopt, factor}, span);
}

TIRPP_INLINE std::vector<LoopHandle> Schedule::split(const LoopHandle& loop,
                                                     std::span<const std::optional<std::int64_t>> factors, Span span) {
  const detail::Scheduler in(*this, "split", span);
  detail::ScheduleStep step =
      detail::step_of([kept = detail::Vector<std::optional<std::int64_t>>(factors.begin(), factors.end())](
                          const detail::Outline& outline, int site) { return detail::split(outline, site, kept); });
  const auto show = [](const std::optional<std::int64_t>& factor) {
    return factor ? detail::concat(*factor) : "std::nullopt";
  };
  step.arguments =
      factors.size() == 2 && !factors[0] ? show(factors[1]) : detail::concat('{', detail::join(factors, show), '}');
  if (factors.size() == 1) step.arguments = detail::concat("{std::optional<std::int64_t>(", show(factors[0]), ")}");
  std::vector<LoopHandle> loops;
  for (const ir::Stmt& made : in.take(*this, step, {in.site(loop)}))
    loops.push_back(detail::Scheduler::loop_handle(*made.as<ir::For>()));
  return loops;
}

TIRPP_INLINE LoopHandle Schedule::fuse(const std::vector<LoopHandle>& loops, Span span) {
  const detail::Scheduler in(*this, "fuse", span);
  if (loops.empty()) in.fail(Refusal::bad_argument, "there are no loops to fuse");
  return detail::Scheduler::loop_handle(
      *in.take(*this, {"", detail::fuse, "", 0}, in.sites(loops)).front().as<ir::For>());
}

TIRPP_INLINE void Schedule::reorder(const std::vector<LoopHandle>& loops, Span span) {
  const detail::Scheduler in(*this, "reorder", span);
  in.take(*this, {"", detail::reorder, "", 0}, in.sites(loops));
}

TIRPP_INLINE void Schedule::bind(const LoopHandle& loop, std::string_view thread_tag, Span span) {
  const detail::Scheduler in(*this, "bind", span);
  in.take(*this, detail::step_of(detail::bind, std::string(thread_tag)), {in.site(loop)});
}

TIRPP_INLINE void Schedule::unroll(const LoopHandle& loop, Span span) {
  const detail::Scheduler in(*this, "unroll", span);
  in.take(*this, detail::marking_step(ir::ForKind::unrolled), {in.site(loop)});
}

TIRPP_INLINE void Schedule::vectorize(const LoopHandle& loop, Span span) {
  const detail::Scheduler in(*this, "vectorize", span);
  in.take(*this, detail::marking_step(ir::ForKind::vectorized), {in.site(loop)});
}

TIRPP_INLINE void Schedule::parallel(const LoopHandle& loop, Span span) {
  const detail::Scheduler in(*this, "parallel", span);
  in.take(*this, detail::marking_step(ir::ForKind::parallel), {in.site(loop)});
}

TIRPP_INLINE BlockHandle Schedule::cache_read(Block block, int index, std::string_view scope,
                                              const std::vector<detail::BlockChoice>& consumers, Span span) {
  const detail::Scheduler in(*this, "cache_read", span);
  std::vector<int> sites = in.sites(consumers);
  sites.insert(sites.begin(), in.site(block));
  const auto run = [index, kept = std::string(scope)](const detail::Outline& outline, const std::vector<int>& at) {
    return detail::cache_read(outline, at.front(), index, kept, {at.begin() + 1, at.end()});
  };
  return detail::made_block(
      in.take(*this, {"", run, detail::concat(index, ", ", detail::string_literal(scope))}, sites));
}

TIRPP_INLINE BlockHandle Schedule::cache_write(Block block, int index, std::string_view scope, Span span) {
  const detail::Scheduler in(*this, "cache_write", span);
  return detail::made_block(
      in.take(*this, detail::step_of(detail::cache_write, index, std::string(scope)), {in.site(block)}));
}

TIRPP_INLINE void Schedule::compute_at(Block block, const LoopHandle& loop, ComputeAtOptions options, Span span) {
  const detail::Scheduler in(*this, "compute_at", span);
  in.take(*this, detail::moving_step(detail::compute_at, options.preserve_unit_loops), {in.site(block), in.site(loop)});
}

TIRPP_INLINE void Schedule::reverse_compute_at(Block block, const LoopHandle& loop, ComputeAtOptions options,
                                               Span span) {
  const detail::Scheduler in(*this, "reverse_compute_at", span);
  in.take(*this, detail::moving_step(detail::reverse_compute_at, options.preserve_unit_loops),
          {in.site(block), in.site(loop)});
}

TIRPP_INLINE BlockHandle Schedule::decompose_reduction(Block block, const LoopHandle& loop, Span span) {
  const detail::Scheduler in(*this, "decompose_reduction", span);
  return detail::made_block(
      in.take(*this, detail::step_of<2>(detail::decompose_reduction), {in.site(block), in.site(loop)}));
}

TIRPP_INLINE BlockHandle Schedule::rfactor(const LoopHandle& loop, int factor_axis, Span span) {
  const detail::Scheduler in(*this, "rfactor", span);
  return detail::made_block(in.take(*this, detail::step_of(detail::rfactor, factor_axis), {in.site(loop)}));
}

TIRPP_INLINE void Schedule::set_scope(Block block, int index, std::string_view scope, Span span) {
  const detail::Scheduler in(*this, "set_scope", span);
  in.take(*this, detail::step_of(detail::set_scope, index, std::string(scope)), {in.site(block)});
}

TIRPP_INLINE void Schedule::storage_align(Block block, int index, int axis, int factor, int offset, Span span) {
  const detail::Scheduler in(*this, "storage_align", span);
  in.take(*this, detail::step_of(detail::storage_align, index, axis, factor, offset), {in.site(block)});
}

TIRPP_INLINE void Schedule::annotate(Block block, std::string_view key, const detail::IntegerOrText& value, Span span) {
  const detail::Scheduler in(*this, "annotate", span);
  in.take(*this, detail::annotating_step(key, value, span), {in.site(block)});
}

TIRPP_INLINE void Schedule::annotate(const LoopHandle& loop, std::string_view key, const detail::IntegerOrText& value,
                                     Span span) {
  const detail::Scheduler in(*this, "annotate", span);
  in.take(*this, detail::annotating_step(key, value, span), {in.site(loop)});
}

}  // namespace tirpp
