// Kernels with one piece missing, for the tests that the simulator misses no such loss.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "devices.hpp"

namespace test {

struct Mutant {
  tp::ir::PrimFunc kernel;
  tp::Span site;
  /// "guard", the name of the instruction that is gone, or "weak " and that of a wait that leaves one more in flight.
  std::string loss;
};

/// `call` with a constant for its operand number `which`.
inline tp::ir::Expr with_operand(const tp::ir::Call& call, std::size_t which, std::int64_t value) {
  std::vector<tp::ir::Expr> operands = call.args;
  operands[which] = tp::ir::make<tp::ir::IntImm>(call.span, operands[which]->dtype, value);
  return tp::ir::make<tp::ir::Call>(call.span, call.dtype, call.op, operands);
}

/// `kernel` without its barrier, wait, fence or guard of the number `wanted`, if it has that many. A guard is a branch,
/// a choice that falls back on a constant, either side of an `&&`, or the predicate of a `cp_async`.
inline std::optional<Mutant> mutate(const tp::ir::PrimFunc& kernel, int wanted) {
  namespace ir = tp::ir;
  using enum ir::Intrinsic;
  static constexpr std::array counted{cp_async_wait, wgmma_wait, tma_wait, tma_wait_read};
  static constexpr std::array plain{
      cta_sync,      warp_sync,       cluster_sync,           barrier_sync,           barrier_arrive,  mbarrier_init,
      mbarrier_wait, mbarrier_arrive, mbarrier_arrive_expect, mbarrier_arrive_remote, cp_async_commit, wgmma_commit,
      tma_commit,    wgmma_fence,     fence_proxy_async};
  std::optional<Mutant> found;
  const auto is_next = [&](const ir::Node& node, const std::string& loss = "guard") {
    if (wanted-- == 0) found = {kernel, node.span, loss};
    return wanted == -1;
  };
  const ir::PrimFunc mutant = ir::rewrite(
      kernel, [](const ir::AssertStmt& check, ir::Rewriter&) { return ir::Stmt(&check); },
      [&](const ir::Evaluate& effect) -> ir::Stmt {
        const auto* call = effect.value.as<ir::Call>();
        if (call == nullptr) return nullptr;
        const std::string name(tp::detail::row_of(call->op).name);
        if (std::ranges::count(plain, call->op) != 0 && is_next(effect, name)) return ir::sequence({}, effect.span);
        if (std::ranges::count(counted, call->op) != 0 && is_next(effect, "weak " + name))
          return ir::make<ir::Evaluate>(effect.span, with_operand(*call, 0, call->args[0].as<ir::IntImm>()->value + 1));
        if (call->op == cp_async && !call->args[2]->is<ir::IntImm>() && is_next(effect))
          return ir::make<ir::Evaluate>(effect.span, with_operand(*call, 2, 1));
        return nullptr;
      },
      [&](const ir::IfThenElse& branch) { return is_next(branch) ? branch.then_case : nullptr; },
      [&](const ir::Select& choice) {
        return choice.false_value->is<ir::IntImm>() && is_next(choice) ? choice.true_value : nullptr;
      },
      [&](const ir::And& both) { return is_next(both)   ? both.a
                                        : is_next(both) ? both.b
                                                        : nullptr; },
      [&](const ir::Call& call) { return call.op == if_then_else && is_next(call) ? call.args[1] : nullptr; });
  if (found) found->kernel = mutant;
  return found;
}

}  // namespace test
