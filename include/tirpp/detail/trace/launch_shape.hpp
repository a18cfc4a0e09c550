// The grid and the CTA of a traced launch, once every declaration is in.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/trace.hpp"
#include "tirpp/ir/equal.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail {

class LaunchShape {
 public:
  LaunchShape(Trace& trace, int launch) : trace_(trace), launch_(trace.launches[launch]) {}

  /// An axis's variable. It has the type of the first extent that is declared for it.
  static const ir::Ptr<ir::Var>& axis(TracedLaunch& launch, std::size_t position, DataType dtype, Span span) {
    ir::Ptr<ir::Var>& var = launch.axes.at(position);
    if (!var) var = ir::make<ir::Var>(span, dtype, std::string(axis_names.at(position)));
    return var;
  }

  /// An index that counts through all the axes of its level, x fastest.
  ir::Expr index(ThreadIndex which, Span span) {
    const std::size_t level = which == ThreadIndex::cta ? 0 : 1;
    const std::vector<ir::Expr> sizes = extents(level);
    const auto number = [&](int value) { return ir::constant(value, span); };
    const auto narrow = [&](const ir::Expr& value) {
      return value->dtype == dtype_of<int> ? value : fold(ir::make<ir::Cast>(span, dtype_of<int>, value));
    };
    ir::Expr flat;
    for (std::size_t i = sizes.size(); i-- > 0;) {
      if (flat) flat = fold(ir::make<ir::Mul>(span, flat, narrow(sizes[i])));
      if (which == ThreadIndex::cta_size) {
        if (!flat) flat = narrow(sizes[i]);
        continue;
      }
      const ir::Expr own = narrow(axis(launch_, level * 3 + i, sizes[i]->dtype, span));
      flat = flat ? ir::make<ir::Add>(span, flat, own) : own;
    }
    if (!flat) return number(which == ThreadIndex::cta_size ? 1 : 0);
    if (which == ThreadIndex::lane) return ir::make<ir::Mod>(span, flat, number(warp_size));
    if (which == ThreadIndex::warp) return ir::make<ir::Div>(span, flat, number(warp_size));
    return which == ThreadIndex::warpgroup ? ir::make<ir::Div>(span, flat, number(warpgroup_size)) : flat;
  }

  /// `body` under the launch's attributes.
  ir::Stmt wrap(ir::Stmt body, Span span) {
    if (launch_.min_ctas > 0) {
      body = ir::make<ir::AttrStmt>(span, ir::AttrKey::min_ctas_per_sm, ir::constant(launch_.min_ctas, span), body);
    }
    if (launch_.cluster) {
      const auto [size, declared] = *launch_.cluster;
      body = ir::make<ir::AttrStmt>(declared, ir::AttrKey::cluster_size, ir::constant(size, declared), body);
    }
    for (const std::size_t level : {1, 0}) {
      check_agreement(level);
      const std::vector<ir::Expr> sizes = extents(level);
      const Span declared = launch_.shapes[level].empty() ? span : launch_.shapes[level].front().span;
      for (std::size_t i = sizes.size(); i-- > 0;) {
        const std::size_t position = level * 3 + i;
        body = thread_scope(axis(launch_, position, sizes[i]->dtype, declared), thread_tags[position], sizes[i], body,
                            declared);
      }
    }
    return body;
  }

 private:
  std::vector<ir::Expr> extents(std::size_t level) {
    if (!launch_.shapes[level].empty()) return trace_.expand(launch_.shapes[level].front().extents);
    std::vector<ir::Expr> tagged;
    for (std::size_t i = 0; i < 3; ++i) {
      const Vector<TracedLaunch::Declaration>& declared = launch_.tagged[level * 3 + i];
      if (declared.empty()) continue;
      tagged.resize(i, ir::constant(1, {}));
      tagged.push_back(trace_.expand(declared.front().extents[0]));
    }
    if (level == 0 || !tagged.empty()) return tagged;
    if (!launch_.thread_counts.empty())
      return {ir::constant(launch_.thread_counts[0].first, launch_.thread_counts[0].second)};
    return launch_.names_lanes ? std::vector{ir::constant(warp_size, {})} : std::vector<ir::Expr>{};
  }

  void check_agreement(std::size_t level) {
    const std::vector<ir::Expr> first = extents(level);
    const auto show = [](const std::vector<ir::Expr>& sizes) {
      return join(sizes, [](const ir::Expr& size) { return to_script(size); });
    };
    for (const TracedLaunch::Declaration& again : launch_.shapes[level]) {
      const std::vector<ir::Expr> sizes = trace_.expand(again.extents);
      if (ranges::equal(sizes, first,
                        [](const ir::Expr& a, const ir::Expr& b) { return a.same_as(b) || structural_equal(a, b); }))
        continue;
      const char* name = level == 0 ? "cta_id" : "thread_id";
      throw BuildError(again.span,
                       concat(name, '(', show(sizes), ") disagrees with ", name, '(', show(first), ") at ",
                              launch_.shapes[level].front().span, "; with no argument it reads the declared shape"));
    }
    for (std::size_t i = 0; i < 3; ++i) {
      for (const auto& [extent, span] : launch_.tagged[level * 3 + i]) {
        if (i < first.size() && structural_equal(trace_.expand(extent[0]), first[i])) continue;
        throw BuildError(span, concat("this extent of ", ir::name_of(thread_tags[level * 3 + i]),
                                      " disagrees with the declared shape (", show(first),
                                      "); for a launch of its own, give launch_thread a lambda"));
      }
    }
    if (level == 0) return;
    for (const auto& [threads, span] : launch_.thread_counts) {
      const ir::Expr declared = index(ThreadIndex::cta_size, span);
      if (is_integer(declared, threads)) continue;
      throw BuildError(span, concat("this declares a CTA of ", threads,
                                    " threads, but the kernel has already declared one of ", to_script(declared)));
    }
  }

  Trace& trace_;
  TracedLaunch& launch_;
};

}  // namespace tirpp::detail
