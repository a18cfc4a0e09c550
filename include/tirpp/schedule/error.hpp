// A refused step of a schedule, and why.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "tirpp/ir/function.hpp"
#include "tirpp/script/script.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp {

/// Why a step was refused.
enum class Refusal : std::uint8_t {
  stale_handle,         ///< The block or the loop is gone, or belongs to another schedule.
  unknown_name,         ///< No block has that name.
  ambiguous_name,       ///< Several blocks have that name.
  bad_argument,         ///< A factor, an index, a scope or a thread tag is not one that the step takes.
  own_threads,          ///< The kernel declares threads, synchronizes or returns by itself.
  root_block,           ///< The block is the whole function.
  not_a_pipeline,       ///< The scope is not a sequence of blocks in which producers come before their consumers.
  several_outputs,      ///< The block writes more than one buffer, or none.
  reduces,              ///< The block has a reduce axis or an init.
  another_writer,       ///< Something else writes the block's buffer.
  reads_own_output,     ///< The block reads what it writes.
  has_effect,           ///< The block has an atomic, prints, or calls the author's CUDA.
  output_buffer,        ///< The buffer is seen outside the block's scope.
  opaque_access,        ///< The buffer is reached through its data pointer, a view, a match_buffer or as vectors.
  not_one_store,        ///< The block's body is more than a store, or uses variables of the loops around it.
  not_invertible,       ///< The axes cannot be worked out from the indices.
  no_producer,          ///< The block reads no buffer that another block produces.
  several_inputs,       ///< The block reads several buffers that other blocks produce.
  incomplete_producer,  ///< Its input does not have one producer that could be inlined.
  another_consumer,     ///< Something else reads the buffer.
  not_covered,          ///< It is not proved that all that is needed is computed, or which part is.
  overwritten,          ///< Memory that the moved block uses changes on its way.
  not_nested,           ///< The loops are not nested as the step needs.
  loop_kind,            ///< The step does not take the loop's kind, annotations, jumps or type of counter.
  dependent_bounds,     ///< A loop's bounds depend on a loop or on memory that the step would move.
  dependence,           ///< Iterations that touch one element would change their order, or race.
  not_a_reduction,      ///< The block is not a reduction that the step can take apart.
  launch_shape,         ///< No launch has the bound loops' shape.
  too_large,            ///< An extent or an expression would pass its limit.
};

/// A step that would not provably keep the result. The schedule is as it was. `what()` is one line.
class ScheduleError : public Error {
 public:
  /// Internal: only a `Schedule` throws one.
  ScheduleError(Refusal reason, Span span, const std::string& message, const ir::PrimFunc& function, ir::Stmt culprit)
      : Error(span, message), reason_(reason), function_(function), culprit_(std::move(culprit)) {}

  /// Why the step was refused.
  [[nodiscard]] Refusal reason() const { return reason_; }

  /// `what()`, and then the function's script with the block or the loop at fault marked with its C++ line.
  [[nodiscard]] std::string report() const {
    return detail::concat(what(), "\n\n", detail::marked_script(function_, culprit_));
  }

 private:
  Refusal reason_;
  ir::PrimFunc function_;
  ir::Stmt culprit_;
};

}  // namespace tirpp
