// The code of the threads that compute: their scalar statements, their loops, and the waits between their operations.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/emit_operations.hpp"
#include "tirpp/detail/tiling/emit_products.hpp"

#include "tirpp/detail/tiling/grid.hpp"
#include "tirpp/detail/tiling/overlap.hpp"

namespace tirpp::detail::tiling {

class StepEmitter {
 public:
  /// `results` is shared memory in which one thread hands the others the result of an effect.
  StepEmitter(Context& context, PipeEmitter& pipes, const GridSchedule& grid, Term cta, ir::Buffer results)
      : context_(context),
        code_(context.code),
        plan_(context.plan),
        pipes_(pipes),
        grid_(grid),
        cta_(std::move(cta)),
        results_(std::move(results)) {}

  void run() {
    each_step(plan_.root, [&](const Step& step) { takes_turns_ = takes_turns_ || rotation_of(plan_, step); });
    takes_turns_ =
        takes_turns_ && plan_.warpgroups() == 2 && !leaves(plan_.launch.body) && !leaves(plan_.launch.prologue);
    if (takes_turns_) code_.when(equals(context_.warpgroup, 1), [&] { pass_turn(); });
    block(plan_.root.body);
    if (takes_turns_) code_.when(equals(context_.warpgroup, 0), [&] { take_turn(); });
  }

 private:
  /// A group of `wgmma`s, and the pipes whose oldest stage is free once it has ended.
  struct InFlight {
    const Step* step;
    std::vector<const Pipe*> releases{};
  };

  struct Manner {
    const Rotation* rotation = nullptr;
    bool is_first_round =
        false;  // Of a rotated loop. It has no product from the round before, and runs too seldom for two versions.
    bool stays_in_flight = false;
    bool is_loop = false;
  };

  // Two warpgroups take turns to start their products, so that one computes while the other's multiply: ping-pong.
  void take_turn() { code_.run(ir::Intrinsic::barrier_sync, {2 + context_.turn, Term(2 * warpgroup_size)}); }
  void pass_turn() { code_.run(ir::Intrinsic::barrier_arrive, {3 - context_.turn, Term(2 * warpgroup_size)}); }

  /// Waits for all but the latest `pending` groups.
  void wait(std::size_t pending = 0) {
    if (in_flight_.size() <= pending) return;
    code_.run(ir::Intrinsic::wgmma_wait, {Term(static_cast<int>(pending))});
    for (; in_flight_.size() > pending; in_flight_.erase(in_flight_.begin())) {
      for (const Pipe* pipe : in_flight_.front().releases) pipes_.release(*pipe);
    }
  }

  [[nodiscard]] std::size_t groups_beside(const Op& op) const {
    std::size_t count = 0;
    while (count < in_flight_.size() && !waits_for(plan_, op, *in_flight_[in_flight_.size() - 1 - count].step->op))
      ++count;
    return count;
  }

  void release(const Pipe& pipe) {
    for (std::size_t i = in_flight_.size(); i-- > 0;) {
      if (uses(*in_flight_[i].step, pipe)) return in_flight_[i].releases.push_back(&pipe);
    }
    pipes_.release(pipe);
  }

  /// The CUDA compiler clears the registers of a `wgmma` where they are declared, so those of a loop stand before it.
  void declare(const Steps& steps, bool of_wgmma, bool others) {
    std::vector<ir::Buffer> arrays;
    NodeMap<bool> in_wgmma;
    for (const Step& step : steps) {
      for (const ir::Buffer& target : step.op&& step.op->defines ? step.op->targets : std::vector<ir::Buffer>{}) {
        const TileInfo& tile = plan_.info(target);
        if (!tile.registers.array) continue;
        if (!in_wgmma.contains(tile.registers.array.get())) arrays.push_back(tile.registers.array);
        in_wgmma[tile.registers.array.get()] |= tile.feeds_wgmma;
      }
    }
    for (const ir::Buffer& array : arrays) {
      if (in_wgmma.at(array.get()) ? of_wgmma : others) code_.add(ir::make<ir::Allocate>(array->span, array));
    }
  }

  void block(const Steps& steps) { block(steps, Manner{}); }
  void block(const Steps& steps, const Manner& manner) {
    declare(steps, !manner.is_loop, true);
    std::vector<std::vector<const Pipe*>> acquires(steps.size());
    std::vector<std::vector<const Pipe*>> releases(steps.size());
    for (const Step& step : steps) {
      const Pipe* pipe = tma_pipe(plan_, step);
      if (pipe == nullptr || pipe->loads.back() != step.op.get()) continue;
      std::vector<std::size_t> users;
      for (std::size_t i = 0; i < steps.size(); ++i) {
        if (uses(steps[i], *pipe)) users.push_back(i);
      }
      acquires[users.front()].push_back(pipe);
      releases[users.back()].push_back(pipe);
    }
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (manner.rotation != nullptr && &steps[i] == manner.rotation->last) continue;
      for (const Pipe* pipe : acquires[i]) pipes_.acquire(*pipe);
      if (is_plain(steps[i])) {
        wait(groups_beside(*steps[i].op));
        std::vector<const Op*> run{steps[i].op.get()};
        for (; i + 1 < steps.size() && is_plain(steps[i + 1]) && releases[i].empty() && acquires[i + 1].empty() &&
               groups_beside(*steps[i + 1].op) == in_flight_.size();
             ++i)
          run.push_back(steps[i + 1].op.get());
        ranges::erase_if(run, [&](const Op* op) { return is_ahead(*op); });
        OperationEmitter(context_, pipes_).emit(run, !manner.is_first_round, false);
      } else {
        other_step(steps[i], manner);
      }
      for (const Pipe* pipe : releases[i]) release(*pipe);
    }
    if (!manner.stays_in_flight) wait();
  }

  static bool is_plain(const Step& step) {
    return step.op && step.op->kind != Op::Kind::dot && step.op->kind != Op::Kind::extract;
  }

  [[nodiscard]] bool is_ahead(const Op& op) const {
    const Pipe* pipe = op.is_load() ? plan_.info(op.targets[0]).pipe : nullptr;
    return pipe != nullptr && !pipe->by_tma && pipe->stages > 1;
  }

  void start_product(const Step& step) {
    ProductEmitter(context_, *step.op).run();
    if (is_wgmma(*step.op)) in_flight_.push_back({&step});
  }

  void other_step(const Step& step, const Manner& manner) {
    if (step.op) wait(groups_beside(*step.op));
    if (step.op && step.op->kind == Op::Kind::extract)
      return OperationEmitter(context_, pipes_).emit({step.op.get()}, false, false);
    if (step.op) {
      const Rotation* rotation =
          manner.rotation != nullptr && manner.rotation->first == &step ? manner.rotation : nullptr;
      const bool is_due = rotation != nullptr && !manner.is_first_round;
      for (const Pipe* pipe : is_due ? rotation->pipes : std::vector<const Pipe*>{}) pipes_.acquire(*pipe);
      if (rotation != nullptr && takes_turns_) take_turn();
      start_product(step);
      if (is_due) start_last(*rotation);
      if (rotation != nullptr && takes_turns_) pass_turn();
      if (is_wgmma(*step.op) && !may_stay_in_flight(plan_, *step.op)) wait();
      return;
    }
    if (has_ops(step) || has_jump(step)) wait();
    if (step.is_grid()) return grid_.run(context_, cta_, [&] { block(step.body); });
    code_.span = step.stmt->span;
    if (!step.is_control) return scalar(step.stmt);
    // What is in flight stays so past scalar code.
    std::vector<InFlight> outside = std::exchange(in_flight_, {});
    const int loops = loops_;
    loops_ += step.is_loop() ? 1 : 0;
    const auto* counted = step.stmt.as<ir::For>();
    if (step.is_loop()) declare(step.body, true, false);
    if (counted != nullptr && counted->var->dtype == dtype_of<int> && has_ops(step)) {
      loop(step, *counted);
    } else {
      const Stmt body = code_.capture([&] { block(step.body, {.is_loop = step.is_loop()}); });
      const Stmt otherwise = step.otherwise.empty() ? nullptr : code_.capture([&] { block(step.otherwise); });
      const Stmt whole = with_bodies(step.stmt, body, otherwise);
      code_.add(whole);
      context_.mark_uniform(whole);
    }
    loops_ = loops;
    in_flight_ = std::move(outside);
  }

  void start_last(const Rotation& rotation) {
    start_product(*rotation.last);
    for (const Pipe* pipe : rotation.pipes) release(*pipe);
  }

  /// A scalar effect happens once for the CTA.
  void scalar(const Stmt& stmt) {
    const auto* let = stmt.as<ir::LetStmt>();
    const auto* evaluation = stmt.as<ir::Evaluate>();
    const Expr value = let != nullptr ? let->value : evaluation != nullptr ? evaluation->value : nullptr;
    const bool is_effect = value && has_effect(value) && as_call(value, ir::Intrinsic::ex2) == nullptr &&
                           as_call(value, ir::Intrinsic::may_alias) == nullptr;
    const Expr is_first = conjunction(context_.is_real, equals(context_.thread, 0));
    if (stmt->is<ir::Continue>() && loops_ == 0 && !grid_.is_persistent)
      return code_.add(ir::make<ir::Return>(stmt->span));
    if (stmt->is<ir::Allocate>() && is_shared(stmt.as<ir::Allocate>()->buffer)) return;
    if (let != nullptr && is_effect) {
      const ir::Buffer slot = ir::make<ir::BufferNode>(stmt->span, value->dtype, std::string("result"), results_->data,
                                                       std::vector<Expr>{Term(1)});
      code_.add(ir::make<ir::DeclBuffer>(stmt->span, slot));
      code_.when(is_first, [&] { code_.store(element(slot, {Term(0)}), code_.let("own", value)); });
      return code_.bind(let->var, element(slot, {Term(0)}));
    }
    const bool shows = is_effect || (stmt->is<ir::BufferStore>() && !is_private(stmt.as<ir::BufferStore>()->buffer));
    code_.when(shows ? is_first : nullptr, [&] { code_.add(stmt); });
  }

  void loop(const Step& step, const ir::For& head) {
    const Term count = code_.let("steps", iteration_count(head));
    const Term start = code_.let("start", head.min);
    const Term stride = head.step ? code_.let("stride", head.step) : Term(1);
    const auto rounds = [&](int first, Callback<void(const Term&)> body) {
      const auto kind = head.loop_kind == ir::ForKind::unrolled ? head.loop_kind : ir::ForKind::serial;
      code_.span = head.span;
      context_.mark_uniform(code_.loop(kind, first, count, body, "step"));
    };
    const auto enter = [&](const Term& round) { code_.bind(head.var, start + round * stride); };
    const auto if_any = [&](Block body) { context_.mark_uniform(code_.branch(0 < count, body)); };
    const auto is_own = [&](const PipeState& each) {
      return !each.pipe->by_tma && each.pipe->loop == &head && each.pipe->stages > 1;
    };
    if (const auto ahead = ranges::find_if(context_.pipes, is_own); ahead != context_.pipes.end()) {
      const int stages = ahead->pipe->stages;
      code_.unroll(stages - 1, [&](const Term& round) { prefetch(step, *ahead, round, round, count, enter); });
      const Expr latest = code_.variable("latest", Term(stages - 1));
      const bool for_wgmma =
          ranges::any_of(ahead->pipe->loads, [&](const Op* load) { return plan_.info(load->targets[0]).feeds_wgmma; });
      return rounds(0, [&](const Term& round) {
        code_.run(ir::Intrinsic::cp_async_wait, {Term(stages - 2)});
        if (for_wgmma) code_.run(ir::Intrinsic::fence_proxy_async);
        // After this, all threads have their copies, and are done with the stage of the round before.
        code_.add(context_.marks.barrier);
        const Stmt next = code_.capture([&] { prefetch(step, *ahead, round + (stages - 1), latest, count, enter); });
        for (const Stmt& stmt : statements_of(next)) context_.marks.ordered[stmt.get()] = stmt;
        code_.add(next);
        code_.store(latest, next_in_ring(latest, stages));
        ahead->stage = code_.let("stage", latest);
        enter(round);
        block(step.body, {.is_loop = true});
      });
    }
    if (const std::optional<Rotation> rotation = rotation_of(plan_, step)) {
      const auto round_of = [&](const Term& round) {
        enter(round);
        block(step.body, {&*rotation, is_integer(round, 0), false, true});
      };
      if_any([&] { round_of(0); });
      rounds(1, round_of);
      return if_any([&] {
        for (const Pipe* pipe : rotation->pipes) pipes_.acquire(*pipe);
        start_last(*rotation);
        wait();
      });
    }
    const bool overlaps = only_accumulates(plan_, step);
    std::vector<const Pipe*> held;
    const auto release_held = [&] {
      for (const Pipe* pipe : held) pipes_.release(*pipe, true);
    };
    rounds(0, [&](const Term& round) {
      enter(round);
      block(step.body, {.stays_in_flight = overlaps, .is_loop = true});
      if (!overlaps) return;
      code_.run(ir::Intrinsic::wgmma_wait, {Term(length(in_flight_))});
      for (const InFlight& group : std::exchange(in_flight_, {}))
        held.insert(held.end(), group.releases.begin(), group.releases.end());
      if (!held.empty()) code_.when(0 < round, release_held);
    });
    if (overlaps) code_.run(ir::Intrinsic::wgmma_wait, {Term(0)});
    if (!held.empty()) if_any(release_held);
  }

  /// Starts the loads of `round`. A round past the end commits an empty group, so that the count of a wait stays right.
  void prefetch(const Step& loop, PipeState& state, const Term& round, const Term& stage, const Term& count,
                Callback<void(const Term&)> enter) {
    const std::vector<const Op*> loads(state.pipe->loads.begin(), state.pipe->loads.end());
    NodeMap<bool> needed;
    const auto need = [&](const Expr& expr) { ir::visit(expr, [&](const ir::Var& var) { needed[&var] = true; }); };
    for (const Op* load : loads) {
      need(load->values[0]);
      for (const Axis& axis : load->axes) need(axis.extent);
    }
    std::vector<Stmt> names;
    for (std::size_t i = loop.body.size(); i-- > 0;) {
      const auto* let = loop.body[i].stmt.as<ir::LetStmt>();
      if (let == nullptr || !needed.contains(let->var.get())) continue;
      need(let->value);
      names.insert(names.begin(), loop.body[i].stmt);
    }
    code_.branch(round < count, [&] {
      state.stage = code_.let("stage", stage);
      enter(round);
      for (const Stmt& name : names) code_.add(name);
      OperationEmitter(context_, pipes_).emit(loads, true, true);
    });
    code_.run(ir::Intrinsic::cp_async_commit);
  }

  Context& context_;
  Code& code_;
  Plan& plan_;
  PipeEmitter& pipes_;
  const GridSchedule& grid_;
  Term cta_;
  ir::Buffer results_;
  std::vector<InFlight> in_flight_;
  int loops_ = 0;
  bool takes_turns_ = false;
};

}  // namespace tirpp::detail::tiling
