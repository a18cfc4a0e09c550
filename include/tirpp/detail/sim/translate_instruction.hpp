// The instructions of the tensor cores and of asynchrony as steps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tirpp/detail/sim/barrier_steps.hpp"
#include "tirpp/detail/sim/copy_steps.hpp"
#include "tirpp/detail/sim/integer_steps.hpp"
#include "tirpp/detail/sim/translate_expr.hpp"
#include "tirpp/detail/sim/wgmma_steps.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

/// The steps of one instruction, in order. Any may be null.
struct Recipe {
  using Run = void (*)(Active&, const Step&);

  Run meet = nullptr;  ///< Runs once the warp has come together, or the lanes of its member mask have.
  Run run = nullptr;
  Run wait = nullptr;
};

inline Recipe recipe_of(const ir::Call& call) {
  using enum ir::Intrinsic;
  constexpr Recipe::Run whole_warp = &require_whole_warp;
  switch (instruction_of(call.op).family) {
    case Family::mma: return {whole_warp, &mma_sync};
    case Family::wgmma: return {whole_warp, &start_wgmma};
    case Family::tensor_copy: return {.run = &copy_box};
    case Family::warp_reduction: return {&reduce_warp};
    default: break;
  }
  switch (call.op) {
    case ex2: return {.run = &power_of_two};
    case dp4a_s8: return {.run = &on_words<dot_product<std::int8_t, std::int8_t>>};
    case dp4a_u8: return {.run = &on_words<dot_product<std::uint8_t, std::uint8_t>>};
    case dp4a_s8_u8: return {.run = &on_words<dot_product<std::int8_t, std::uint8_t>>};
    case dp4a_u8_s8: return {.run = &on_words<dot_product<std::uint8_t, std::int8_t>>};
    case prmt: return {.run = &on_words<permute_bytes>};
    case lop3: return {.run = &on_words<look_up_bits>};
    case ldmatrix: return {whole_warp, &load_matrices};
    case stmatrix: return {whole_warp, &store_matrices};
    case cp_async: return {.run = &start_copy};
    case cp_async_commit:
    case tma_commit: return {.run = &commit_copies};
    case cp_async_wait:
    case tma_wait:
    case tma_wait_read: return {.run = &wait_for_copies};
    case wgmma_fence: return {whole_warp, &fence_wgmmas};
    case wgmma_commit: return {whole_warp, &commit_wgmmas};
    case wgmma_wait: return {whole_warp, nullptr, &wait_for_wgmmas};
    case setmaxnreg_inc:
    case setmaxnreg_dec: return {whole_warp, &ask_for_registers, &set_register_limit};
    case mbarrier_init: return {.run = &initialize_mbarrier};
    case mbarrier_arrive:
    case mbarrier_arrive_expect:
    case mbarrier_arrive_remote: return {.run = &arrive_at_mbarrier};
    case mbarrier_wait: return {.wait = &wait_at_mbarrier};
    case fence_proxy_async: return {.run = &fence_proxy};
    case cluster_sync: return {&do_nothing, &arrive_at_cluster, &wait_for_cluster};
    case elect: return {whole_warp, &elect_lane};
    case barrier_sync: return {whole_warp, &arrive_at_barrier, &wait_at_barrier};
    case barrier_arrive: return {whole_warp, &arrive_at_barrier};
    default: throw CompileError(call.span, concat("the simulator has no ", row_of(call.op).name));
  }
}

class InstructionTranslator : protected ExprTranslator {
 protected:
  using ExprTranslator::ExprTranslator;

  Registers instruction(const ir::Call& call) override {
    if (is_stateful_instruction(call.op)) code_.needs_clocks = code_.has_instructions = true;
    code_.has_wgmma = code_.has_wgmma || is_wgmma(call.op);
    if (call.op == ir::Intrinsic::setmaxnreg_inc)
      code_.most_registers = std::max(code_.most_registers.value_or(0), constant_at(call, 0));
    const Recipe recipe = recipe_of(call);
    Registers result = fresh(call.dtype.lanes());
    const Register top = top_;
    Vector<Registers> lists;
    for (std::size_t i = 0; i < call.args.size(); ++i)
      lists.push_back(addressed(call.args[i]) != nullptr ? Registers{address_step(call, i)} : value(call.args[i]));
    const auto target = static_cast<int>(code_.lists.size());
    code_.lists.insert(code_.lists.end(), lists.begin(), lists.end());
    code_.lists.push_back(result);
    if (recipe.meet != nullptr) {
      const bool has_mask = !lists.empty() && operand_spec(call.op, lists.size() - 1).kind == OperandKind::member_mask;
      const Register mask = has_mask ? lists.back()[0] : constant(all_lanes);
      add({.run = recipe.meet, .node = &call, .a = mask, .target = target, .flow = Flow::together});
    }
    if (recipe.run != nullptr) {
      add({.run = recipe.run,
           .node = &call,
           .target = target,
           .arithmetic = {is_wgmma(call.op) ? wgmma_row(call).sum : call.dtype.scalar()},
           .operations = operations(call)});
    }
    if (recipe.wait != nullptr) add({.run = recipe.wait, .node = &call, .target = target, .flow = Flow::wait});
    top_ = top;
    return result;
  }

 private:
  /// For a product, each lane's share of 2mnk.
  static int operations(const ir::Call& call) {
    if (const MmaRow* mma = instruction_of(call.op).mma) return 2 * mma->sums() * mma->k;
    if (!is_wgmma(call.op)) return instruction_of(call.op).touches_memory ? 0 : 1;
    return constant_at(call, WgmmaOperand::n) * wgmma_row(call).k();
  }

  int address_step(const ir::Call& call, std::size_t i) {
    const ir::BufferLoad& element = *addressed(call.args[i]);
    access(call, &do_nothing, *element.buffer, element.indices, {});
    MemoryAccess& made = code_.accesses.back();
    const Family family = instruction_of(call.op).family;
    const int alignment = family == Family::async_copy ? last_constant(call) : operand_spec(call.op, i).alignment;
    if (alignment != 0) made.alignment = alignment;
    if (family == Family::async_copy || family == Family::matrix_move)
      made.elements = alignment / element.dtype.bytes();
    return here() - 1;
  }
};

}  // namespace tirpp::detail::sim
