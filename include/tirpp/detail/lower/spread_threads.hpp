// A launch's bound loops become its thread axes, and a reduction whose axis is bound combines its threads' results.
#pragma once

#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/place_buffers.hpp"
#include "tirpp/detail/lower/scheduled_launches.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class ThreadSpreader {
 public:
  explicit ThreadSpreader(PlannedLaunch& launch) : launch_(launch), outline_(launch.outline) {}

  ir::Stmt run() {
    const Span span = outline_[launch_.first].stmt->span;
    const ir::Stmt code = in_order(launch_.statements, span);
    launch_.allocations.push_back(code);
    ir::Stmt result = ir::sequence(std::move(launch_.allocations), span);
    if (launch_.bound.empty()) return result;
    result = ir::make<ir::AttrStmt>(span, ir::AttrKey::scheduled, ir::constant(true, span), result);
    for (std::size_t tag = thread_tags.size(); tag-- > 0;) {
      if (launch_.axes[tag])
        result = thread_scope(launch_.axes[tag], thread_tags[tag], launch_.extents[tag], result, span);
    }
    return result;
  }

 private:
  using Kind = ir::Kind;
  static constexpr std::size_t thread_x = thread_position(ir::ThreadTag::thread_x);

  /// That this thread is the first along each tag that none of `loops` has.
  [[nodiscard]] ir::Expr leads(const std::vector<int>& loops) const {
    ir::Expr condition;
    for (std::size_t tag = grid_axis_count; tag < thread_tags.size(); ++tag) {
      if (launch_.axes[tag] && !has_tag(loops, tag))
        condition = both(condition, index_op(Kind::EQ, launch_.axes[tag], 0));
    }
    return condition;
  }
  [[nodiscard]] bool has_tag(const std::vector<int>& loops, std::size_t tag) const {
    return ranges::any_of(loops, [&](int loop) { return outline_[loop].tag() == tag; });
  }

  ir::Stmt in_order(const std::vector<int>& sites, Span span) {
    std::vector<ir::Stmt> stmts;
    for (const int site : sites) stmts.push_back(spread(site));
    return ir::sequence(std::move(stmts), span);
  }

  ir::Stmt spread(int site) {
    if (launch_.is_definition(site)) return outline_.stmt(site);
    const auto share = shares_.lower_bound(site);
    const bool holds_share = share != shares_.end() && outline_.holds(site, share->first);
    if (holds_share && share->first == site) return share->second;
    if (!holds_share && !launch_.is_spread(site)) return only_if(leads(launch_.threads_at(site)), outline_.stmt(site));
    if (const auto nest = launch_.reductions.find(site); nest != launch_.reductions.end())
      return reduction(site, nest->second);
    if (outline_[site].loop() != nullptr) return in_loop(site, spread(site + 1));
    std::vector<ir::Stmt> children;
    for (const int child : outline_.children(site)) children.push_back(spread(child));
    return Edit(outline_).with_children(site, std::move(children));
  }

  [[nodiscard]] ir::Stmt in_loop(int site, const ir::Stmt& body) const {
    const ir::For& loop = *outline_[site].loop();
    if (!outline_[site].is_bound()) return with_body(loop, body);
    const std::size_t tag = outline_[site].tag();
    const ir::Expr count = launch_.count(site);
    const ir::Expr& threads = launch_.extents[tag];
    const auto at = [&](const ir::Expr& index) {
      return ir::sequence({ir::make<ir::LetStmt>(loop.span, loop.var, value_after(loop, index)), body}, loop.span);
    };
    if (outline_[site].is_grid()) return at(launch_.axes[tag]);
    if (launch_.is_whole(site)) return only_if(index_op(Kind::GT, count, 0), at(launch_.axes[tag]));
    if (!launch_.is_rebound(site) || is_integer(index_op(Kind::LE, count, threads), 1))
      return only_if(index_op(Kind::LT, launch_.axes[tag], count), at(launch_.axes[tag]));
    // A loop with more iterations than the threads that it binds again takes them in rounds.
    const DataType dtype =
        count->is<ir::IntImm>() && fit(count.as<ir::IntImm>()->value + max_cta_threads, dtype_of<int>)
            ? dtype_of<int>
            : dtype_of<std::int64_t>;
    const auto round = ir::make<ir::Var>(loop.span, dtype, "round");
    const ir::Expr index =
        index_op(Kind::Add, index_op(Kind::Mul, round, cast_to(dtype, threads)), cast_to(dtype, launch_.axes[tag]));
    return counted_loop(round, ceil_divided(cast_to(dtype, count), threads),
                        only_if(index_op(Kind::LT, index, count), at(index)));
  }

  [[nodiscard]] ir::Stmt in_loops(const std::vector<int>& loops, ir::Stmt body) const {
    for (const int loop : ranges::reversed(loops)) body = in_loop(loop, body);
    return body;
  }

  ir::Buffer allocated(const std::string& name, DataType dtype, std::vector<ir::Expr> shape, ir::StorageScope scope,
                       Span span) {
    ir::Buffer buffer = ir::make_buffer(name, dtype, std::move(shape), scope, span);
    launch_.allocations.emplace_back(ir::make<ir::Allocate>(span, buffer));
    return buffer;
  }

  /// How many neighbours along x can combine by shuffles, which need whole warps.
  [[nodiscard]] int shuffled_lanes(const std::vector<int>& reducing) const {
    const Wide threads = launch_.cta_threads(0);
    if (!has_tag(reducing, thread_x) || threads == 0 || threads % warp_size != 0) return 1;
    return static_cast<int>(std::gcd(launch_.extents[thread_x].as<ir::IntImm>()->value, std::int64_t{warp_size}));
  }

  /// Each thread sums its own share. Shuffles combine the lanes of a warp, and the first thread combines the rest
  /// through shared memory. It then runs the block once, with the total as its value.
  ir::Stmt reduction(int top, const ReductionNest& nest) {
    const Update update = nest.checked_update();
    const Span span = nest.realize().span;
    const DataType dtype = update.value->dtype;
    const std::string& name = update.store->buffer->name;
    const std::vector first{ir::constant(0, span)};
    const ir::Buffer own = allocated(name + "_part", dtype, {ir::constant(1, span)}, ir::StorageScope::local, span);
    const ir::Expr part = ir::make<ir::BufferLoad>(span, own, first);
    const ir::Stmt reset = ir::make<ir::BufferStore>(span, own, update.identity(), first);
    std::vector<int> threads = launch_.threads_at(nest.site());
    const ir::Stmt share = shares_[nest.site()] = only_if(both(leads(threads), nest.realize().predicate),
                                                          update.applied(own, first, nest.in_loops(update.value)));
    std::vector stmts{reset, nest.is_perfect() ? in_loops(nest.reducing, share) : in_loop(top, spread(top + 1))};

    const int lanes = shuffled_lanes(nest.reducing);
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      const auto other = ir::make<ir::Var>(span, dtype, "other");
      const std::vector<ir::Expr> arguments{ir::constant(~0U, span), part, ir::constant(distance, span),
                                            ir::constant(warp_size, span)};
      stmts.emplace_back(
          ir::make<ir::LetStmt>(span, other, ir::make<ir::Call>(span, dtype, ir::Intrinsic::shfl_xor, arguments)));
      stmts.push_back(update.applied(own, first, other));
    }

    std::vector<ir::Expr> shape;
    std::vector<ir::Expr> mine;
    std::vector<ir::Expr> theirs;
    Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> others;
    for (std::size_t tag = thread_tags.size(); tag-- > grid_axis_count;) {
      if (!launch_.axes[tag]) continue;
      shape.push_back(tag == thread_x && lanes > 1 ? index_op(Kind::Div, launch_.extents[tag], lanes)
                                                   : launch_.extents[tag]);
      mine.push_back(tag == thread_x && lanes > 1 ? index_op(Kind::Div, launch_.axes[tag], lanes)
                                                  : ir::Expr(launch_.axes[tag]));
      theirs.push_back(mine.back());
      if (!has_tag(nest.reducing, tag) || is_integer(shape.back(), 1)) continue;
      theirs.back() = others.emplace_back(ir::make<ir::Var>(span, shape.back()->dtype, "other"), shape.back()).first;
    }
    std::vector<ir::Stmt> last;
    if (!others.empty()) {
      const ir::Buffer parts = allocated(name + "_parts", dtype, shape, ir::StorageScope::shared, span);
      const ir::Expr writes = lanes > 1 ? index_op(Kind::EQ, index_op(Kind::Mod, launch_.axes[3], lanes), 0) : nullptr;
      stmts.push_back(only_if(writes, ir::make<ir::BufferStore>(span, parts, part, mine)));
      ir::Stmt gather = update.applied(own, first, ir::make<ir::BufferLoad>(span, parts, theirs));
      for (const auto& [other, count] : ranges::reversed(others)) gather = counted_loop(other, count, gather);
      last = {reset, gather};
    }
    last.push_back(nest.finish(update, nest.reducing, part));
    ranges::erase_if(threads, [&](int loop) { return ranges::count(nest.reducing, loop) != 0; });
    stmts.push_back(only_if(leads(threads), ir::sequence(std::move(last), span)));
    return in_loops(nest.spatial, ir::sequence(std::move(stmts), span));
  }

  PlannedLaunch& launch_;
  const Outline& outline_;
  Map<int, ir::Stmt> shares_;  // What a thread does in the place of a block that reduces across threads.
};

}  // namespace tirpp::detail
