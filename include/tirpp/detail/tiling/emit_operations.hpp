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
      std::vector<const TileInfo*> copied;
      for (std::size_t i = from; i <= to; ++i) {
        const bool is_load = i < to && run[i]->is_load() && run[i]->reads.empty();
        if (!is_load && !leaves_copies && !copied.empty()) finish_copies(std::exchange(copied, {}));
        if (i < to && operation(*run[i], is_interior && conditions[i], in_place_load(run, *run[i])))
          copied.push_back(&plan_.info(run[i]->targets[0]));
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
  void finish_copies(const std::vector<const TileInfo*>& tiles) {
    code_.run(ir::Intrinsic::cp_async_commit);
    const Stmt wait = code_.capture([&] { code_.run(ir::Intrinsic::cp_async_wait, {Term(0)}); });
    code_.add(wait);
    for (const TileInfo* tile : tiles) context_.marks.arrivals[wait.get()].push_back(tile->memory);
    if (ranges::any_of(tiles, [](const TileInfo* tile) { return tile->feeds_wgmma; }))
      code_.run(ir::Intrinsic::fence_proxy_async);
  }

  /// Whether each thread stores only the elements that it has loaded, and nobody else has.
  [[nodiscard]] bool is_in_place(const Op& load, const Op& store) const {
    if (!load.is_load() || store.kind != Op::Kind::store || plan_.info(load.targets[0]).is_shared || !load.layout ||
        !store.layout || !same_layout(*load.layout, *store.layout) || has_copies(*load.layout) ||
        load.axes.size() != store.axes.size() || !load.memory()->buffer.same_as(store.memory()->buffer) ||
        reads_buffers(store.values[0]))
      return false;
    const std::optional<Subscripts> from = subscripts_of(load, *load.memory());
    const std::optional<Subscripts> to = subscripts_of(store, *store.memory());
    if (!from || !to || (store.long_axes() & ~store.axes_of(store.place)) != 0) return false;
    for (std::size_t d = 0; d < from->size(); ++d) {
      const Subscript& a = (*from)[d];
      const Subscript& b = (*to)[d];
      if (a.axis != b.axis || a.divisor != 1 || b.divisor != 1 || reads_memory(a.offset) ||
          !structural_equal(a.offset, b.offset))
        return false;
    }
    return true;
  }

  /// The first load of the run that `op` is in place with, or that it is. Null if there is none.
  [[nodiscard]] const Op* in_place_load(const std::vector<const Op*>& run, const Op& op) const {
    for (const Op* other : op.memory() != nullptr ? run : std::vector<const Op*>{}) {
      if (is_in_place(op, *other)) return &op;
      if (is_in_place(*other, op)) return other;
    }
    return nullptr;
  }

  /// Tells whether it has left copies in flight.
  bool operation(const Op& op, bool is_interior, const Op* owner) {
    if (owner != nullptr) {
      const Stmt code = code_.capture([&] { operation(op, is_interior, nullptr); });
      for (const Stmt& stmt : statements_of(code)) {
        context_.marks.owners[stmt.get()] = {stmt, owner};
        code_.add(stmt);
      }
      return false;
    }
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
