// A planned launch as thread-level IR. With a producer, the CTA is warp-specialised: one thread of a last warpgroup
// follows the scalar code and starts the loads, and the other warpgroups compute.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "tirpp/detail/tiling/emit_steps.hpp"
#include "tirpp/detail/tiling/memory.hpp"

namespace tirpp::detail::tiling {

class LaunchEmitter {
 public:
  explicit LaunchEmitter(Plan& plan)
      : plan_(plan), context_(plan), code_(context_.code), pipes_(context_), grid_(plan) {}

  /// What a `device_entry` holds.
  Stmt run() {
    const Span span = code_.span = plan_.launch.span;
    const Variable thread = ir::make<ir::Var>(span, dtype_of<int>, std::string("tx"));
    const Variable cta = ir::make<ir::Var>(span, dtype_of<int>, std::string("bx"));
    context_.thread = thread;
    cta_ = cta;
    context_.marks.barrier = code_.capture([&] {
      plan_.has_producer ? code_.run(ir::Intrinsic::barrier_sync, {Term(1), Term(plan_.threads)})
                         : code_.run(ir::Intrinsic::cta_sync);
    });
    Stmt body = code_.capture([&] {
      allocate_shared();
      if (any_op(plan_.root, [](const Op& op) { return is_wgmma(op); })) {
        const Term own = code_.shuffle(ir::Intrinsic::shfl_idx, context_.thread / warpgroup_size, 0);
        context_.turn = own;
        context_.warpgroup = code_.let("warpgroup", own & (power_of_two_from(plan_.warpgroups() + 1) - 1));
      }
      plan_.has_producer ? specialize() : compute();
    });
    body = with_rolled_pipelines(body);
    const auto attribute = [&](ir::AttrKey key, int value) {
      body = ir::make<ir::AttrStmt>(span, key, Term(value), body);
    };
    if (plan_.has_producer) attribute(ir::AttrKey::min_ctas_per_sm, plan_.resident);
    if (plan_.cluster > 1) attribute(ir::AttrKey::cluster_size, plan_.cluster);
    body = thread_scope(thread, ir::ThreadTag::thread_x,
                        Term(plan_.threads + (plan_.has_producer ? warpgroup_size : 0)), body, span);
    return thread_scope(cta, ir::ThreadTag::cta_x, grid_.cta_count(), body, span);
  }

 private:
  /// Unrolling a loop that waits for its loads only makes work for the CUDA compiler.
  static Stmt with_rolled_pipelines(const Stmt& code) {
    const auto is_wait = [](const ir::Node& node) {
      const auto* wait = node.as<ir::Call>();
      return wait != nullptr && (wait->op == ir::Intrinsic::mbarrier_wait || wait->op == ir::Intrinsic::cp_async_wait);
    };
    return ir::rewrite(
        code, [](const ir::ExprNode& expr, ir::Rewriter&) { return Expr(&expr); },
        [&](const ir::For& loop) -> Stmt {
          if (loop.loop_kind != ir::ForKind::serial || !any_node(loop.body, is_wait)) return nullptr;
          ir::For rolled = loop;
          set_annotation(rolled.annotations, ir::AttrKey::disable_unroll, truth(true));
          return ir::make(std::move(rolled));
        });
  }

  void allocate_shared() {
    for (const Stmt& stmt : plan_.shared_memory) code_.add(stmt);
    int result_bytes = 0;
    each_step(plan_.root, [&](const Step& step) {
      if (const auto* own = step.stmt.as<ir::Allocate>(); own != nullptr && is_shared(own->buffer))
        code_.add(step.stmt);
      if (const auto* let = step.stmt.as<ir::LetStmt>(); let != nullptr && has_effect(let->value))
        result_bytes = std::max(result_bytes, let->value->dtype.bytes());
    });
    if (result_bytes == 0) return;
    results_ =
        ir::make_buffer("results", dtype_of<std::uint8_t>, {Term(result_bytes)}, ir::StorageScope::shared, code_.span);
    code_.add(ir::make<ir::Allocate>(code_.span, results_));
  }

  void compute() {
    const Stmt steps = code_.capture([&] { StepEmitter(context_, pipes_, grid_, cta_, results_).run(); });
    code_.add(BarrierInsertion::run(steps, context_.marks, plan_.written));
  }

  void specialize() {
    pipes_.initialize(cta_);
    const bool moves_registers = registers_of(plan_) > register_budget(plan_.threads + warpgroup_size, plan_.resident);
    code_.branch(
        equals(context_.warpgroup, plan_.warpgroups()),
        [&] {
          if (moves_registers) code_.run(ir::Intrinsic::setmaxnreg_dec, {Term(producer_registers)});
          code_.branch(equals(code_.shuffle(ir::Intrinsic::shfl_idx, context_.thread / warp_size, 0) % 4, 0), [&] {
            code_.branch(code_.result_of(ir::Intrinsic::elect, dtype_of<bool>, {}), [&] {
              produce(plan_.root.body, false);
              pipes_.drain();
            });
          });
        },
        [&] {
          if (moves_registers) code_.run(ir::Intrinsic::setmaxnreg_inc, {Term(registers_of(plan_))});
          compute();
        });
  }

  void produce(const Steps& steps, bool in_loop) {
    for (const Step& step : steps) {
      if (const Pipe* pipe = tma_pipe(plan_, step); pipe != nullptr && pipe->loads.back() == step.op.get())
        pipes_.produce(*pipe);
      if (step.op || plan_.only_consumers.contains(step.stmt.get())) continue;
      if (step.is_grid()) {
        grid_.run(context_, cta_, [&] { produce(step.body, grid_.is_persistent); });
      } else if (step.is_control) {
        const Stmt body = code_.capture([&] { produce(step.body, in_loop || step.is_loop()); });
        const Stmt otherwise =
            step.otherwise.empty() ? nullptr : code_.capture([&] { produce(step.otherwise, in_loop); });
        code_.add(with_bodies(step.stmt, body, otherwise));
      } else if (step.stmt->is<ir::Continue>() && !in_loop) {
        code_.add(ir::make<ir::Return>(step.stmt->span));
      } else if (is_quiet(step.stmt)) {
        code_.add(step.stmt);
      }
    }
  }

  /// Whether it shows only in its own thread. The threads that compute make the assertions.
  static bool is_quiet(const Stmt& stmt) {
    if (const auto* store = stmt.as<ir::BufferStore>()) return is_private(store->buffer);
    if (const auto* own = stmt.as<ir::Allocate>()) return is_private(own->buffer);
    return is_declaration(*stmt) || stmt->is<ir::Jump>();
  }

  Plan& plan_;
  Context context_;
  Code& code_;
  PipeEmitter pipes_;
  GridSchedule grid_;
  Term cta_;
  ir::Buffer results_;
};

}  // namespace tirpp::detail::tiling
