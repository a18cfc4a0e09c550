// The code of neighbouring operations other than products.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/emit_elementwise.hpp"
#include "tirpp/detail/tiling/emit_pipes.hpp"
#include "tirpp/detail/tiling/emit_reductions.hpp"
#include "tirpp/detail/tiling/overlap.hpp"

namespace tirpp::detail::tiling {

class OperationEmitter {
 public:
  OperationEmitter(Context& context, PipeEmitter& pipes)
      : context_(context), code_(context.code), plan_(context.plan), pipes_(pipes) {}

  /// Neighbouring operations have two versions: one for an interior tile, with no guard and no mask, and one for any.
  void emit(const std::vector<const Op*>& run, bool has_versions, bool leaves_copies) {
    std::vector<Expr> conditions;
    std::vector<Expr> tests;
    const auto add_test = [&](const auto& self, const Expr& test) -> void {
      if (const auto* two = test.as<ir::And>()) {
        self(self, two->a);
        self(self, two->b);
      } else if (ranges::none_of(tests, [&](const Expr& known) { return structural_equal(known, test); })) {
        tests.push_back(test);
      }
    };
    std::size_t first = run.size();
    std::size_t end = 0;
    for (std::size_t i = 0; i < run.size(); ++i) {
      const bool has_code = !run[i]->is_load() || tma_pipe(plan_, run[i]->targets[0]) == nullptr;
      if (!conditions.emplace_back(has_versions && has_code ? interior_if(plan_, *run[i]) : nullptr)) continue;
      add_test(add_test, conditions[i]);
      first = std::min(first, i);
      end = i + 1;
    }
    const auto part = [&](std::size_t from, std::size_t to, bool is_interior) {
      bool has_copies = false;
      bool for_wgmma = false;
      for (std::size_t i = from; i <= to; ++i) {
        const bool is_load = i < to && run[i]->is_load() && run[i]->reads.empty();
        if (!is_load && !leaves_copies && std::exchange(has_copies, false)) finish_copies(for_wgmma);
        if (i == to || !operation(*run[i], is_interior && conditions[i])) continue;
        has_copies = true;
        for_wgmma = for_wgmma || plan_.info(run[i]->targets[0]).feeds_wgmma;
      }
    };
    Expr is_interior;
    NodeMap<Expr> full;
    for (const Expr& test : tests) {
      if (const auto* side = test.as<ir::EQ>()) {
        full[side->a.get()] = side->b;
        is_interior = conjunction(is_interior, test);
      }
    }
    for (const Expr& test : tests) {
      const auto known = [&](const ir::Var& var) { return full.contains(&var) ? full.at(&var) : nullptr; };
      if (!test->is<ir::EQ>()) is_interior = conjunction(is_interior, with_variables(test, known));
    }
    part(0, first, false);
    if (first == run.size()) return;
    context_.mark_uniform(code_.when(is_interior, [&] { part(first, end, true); }, [&] { part(first, end, false); }));
    part(end, run.size(), false);
  }

 private:
  void finish_copies(bool for_wgmma) {
    code_.run(ir::Intrinsic::cp_async_commit);
    code_.run(ir::Intrinsic::cp_async_wait, {Term(0)});
    if (for_wgmma) code_.run(ir::Intrinsic::fence_proxy_async);
  }

  /// Tells whether it has left copies in flight.
  bool operation(const Op& op, bool is_interior) {
    code_.span = op.span;
    if (op.is_load() && tma_pipe(plan_, op.targets[0]) != nullptr) {
      pipes_.note_extents(op);
    } else if (op.kind == Op::Kind::reduce || op.kind == Op::Kind::scan) {
      ReductionEmitter(context_, op, is_interior).run();
    } else {
      return ElementwiseEmitter(context_, op, is_interior).run();
    }
    return false;
  }

  Context& context_;
  Code& code_;
  Plan& plan_;
  PipeEmitter& pipes_;
};

}  // namespace tirpp::detail::tiling
