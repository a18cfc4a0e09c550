// Which loops can keep a `wgmma` in flight from one iteration to the next.
#pragma once

#include <optional>
#include <vector>

#include "tirpp/detail/tiling/pipelines.hpp"

namespace tirpp::detail::tiling {

inline const Pipe* tma_pipe(Plan& plan, const ir::Buffer& tile) {
  const Pipe* pipe = plan.info(tile).pipe;
  return pipe != nullptr && pipe->by_tma ? pipe : nullptr;
}
inline const Pipe* tma_pipe(Plan& plan, const Step& step) {
  return step.op && step.op->is_load() ? tma_pipe(plan, step.op->targets[0]) : nullptr;
}

inline bool uses(const Step& step, const Pipe& pipe) {
  return ranges::any_of(pipe.loads, [&](const Op* load) { return uses(step, load->targets[0]); });
}

inline bool is_wgmma(const Op& op) { return op.kind == Op::Kind::dot && op.product.engine == Product::Engine::wgmma; }

/// Whether nothing but its own registers and TMA's stages needs it to have ended.
inline bool may_stay_in_flight(Plan& plan, const Op& op) {
  return is_wgmma(op) && ranges::all_of(op.values, [&](const Expr& operand) {
           return !plan.info(as_read(operand)->buffer).is_shared || tma_pipe(plan, as_read(operand)->buffer) != nullptr;
         });
}

inline std::vector<const ir::Node*> arrays_of(Plan& plan, const Op& op) {
  std::vector<const ir::Node*> arrays;
  const auto add = [&](const ir::Buffer& tile) {
    if (const ir::Buffer& array = plan.info(tile).registers.array) arrays.push_back(array.get());
  };
  op.each_read([&](const Access& access) { add(access->buffer); });
  for (const ir::Buffer& tile : op.targets) add(tile);
  return arrays;
}

inline bool shares_registers(Plan& plan, const Op& a, const Op& b) {
  const std::vector<const ir::Node*> arrays = arrays_of(plan, b);
  return ranges::any_of(arrays_of(plan, a), [&](const ir::Node* array) { return ranges::count(arrays, array) != 0; });
}

/// Whether `op` must wait for `product`. Products that add to the same sums follow each other by themselves.
inline bool waits_for(Plan& plan, const Op& op, const Op& product) {
  const bool follows = is_wgmma(op) && !op.defines && op.writes(product.targets[0]);
  return !follows && shares_registers(plan, op, product);
}

inline bool has_two_stages(Plan& plan, const Step& loop) {
  return loop.stmt.as<ir::For>() != nullptr && !leaves(loop.stmt.as<ir::For>()->body) &&
         ranges::all_of(loop.body, [&](const Step& step) {
           return tma_pipe(plan, step) == nullptr || tma_pipe(plan, step)->stages >= 2;
         });
}

/// Whether a loop only adds products of shared tiles. Then each iteration's start before those of the last have ended.
inline bool only_accumulates(Plan& plan, const Step& loop) {
  const auto is_shared = [&](const Expr& operand) { return plan.info(as_read(operand)->buffer).is_shared; };
  return has_two_stages(plan, loop) && ranges::all_of(loop.body, [&](const Step& step) {
           if (!step.op) return !has_ops(step);
           return tma_pipe(plan, step) != nullptr || (may_stay_in_flight(plan, *step.op) && !step.op->defines &&
                                                      ranges::all_of(step.op->values, is_shared));
         });
}

/// A loop's last product starts in the next iteration, right after the first, and runs beside the arithmetic that
/// follows that, as in FlashAttention-3.
struct Rotation {
  const Step* first = nullptr;
  const Step* last = nullptr;
  std::vector<const Pipe*> pipes{};  ///< Those of the loop that the last one reads.
};

inline std::optional<Rotation> rotation_of(Plan& plan, const Step& loop) {
  if (!has_two_stages(plan, loop)) return std::nullopt;
  Rotation rotation;
  for (const Step& step : loop.body) {
    if (step.op && step.op->kind == Op::Kind::dot) (rotation.first == nullptr ? rotation.first : rotation.last) = &step;
  }
  if (rotation.last == nullptr || rotation.last->op->defines || !rotation.first->op->defines ||
      !may_stay_in_flight(plan, *rotation.first->op) || !may_stay_in_flight(plan, *rotation.last->op))
    return std::nullopt;
  for (const Step& step : loop.body) {
    const bool is_passed = &step <= rotation.first || &step > rotation.last;
    if (is_passed && any_op(step, [&](const Op& op) { return shares_registers(plan, op, *rotation.last->op); }))
      return std::nullopt;
    const Pipe* pipe = tma_pipe(plan, step);
    if (pipe == nullptr || !uses(*rotation.last, *pipe)) continue;
    const auto is_other_user = [&](const Step& other) { return &other != rotation.last && uses(other, *pipe); };
    if (&step < rotation.first || ranges::any_of(loop.body, is_other_user)) return std::nullopt;
    if (ranges::count(rotation.pipes, pipe) == 0) rotation.pipes.push_back(pipe);
  }
  return rotation;
}

}  // namespace tirpp::detail::tiling
