// What all the parts of the emitter share: the plan, the code so far, and the thread's place.
#pragma once

#include <vector>

#include "tirpp/detail/tiling/barriers.hpp"
#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

/// The variables of a pipe. Consumers and the producer each have their own counters.
struct PipeState {
  const Pipe* pipe = nullptr;
  Term stage{};  ///< That the tiles are read from.
  ir::Buffer full{};
  ir::Buffer empty{};
  Expr next{};  ///< It counts through the stages twice, once for each parity.
  Expr oldest{};
};

struct Context {
  explicit Context(Plan& its_plan) : plan(its_plan) {
    for (const auto& pipe : plan.pipes) pipes.push_back({pipe.get()});
  }

  PipeState& state(const Pipe* pipe) { return *ranges::find(pipes, pipe, &PipeState::pipe); }

  /// Where the present stage of a shared tile starts.
  Term start_of(const TileInfo& tile) {
    if (tile.pipe == nullptr || tile.pipe->stages == 1) return 0;
    return state(tile.pipe).stage * (tile.shared.bytes() / tile.shared.dtype.bytes());
  }

  /// This thread's coordinate on `axis`. The CUDA compiler does not know that its index is never negative.
  [[nodiscard]] Term coordinate(const Modes& threads, int axis = 0) const {
    Term sum = 0;
    int weight = 1;
    for (const Mode& mode : tile::coalesce(threads)) {
      const bool is_top = weight * mode.size == plan.threads;
      if (!std::has_single_bit(static_cast<unsigned>(weight)) ||
          !(is_top || std::has_single_bit(static_cast<unsigned>(mode.size))))
        return tiling::coordinate(threads, thread, axis);
      if (mode.axis == axis && mode.stride != 0) {
        const Term shift = std::countr_zero(static_cast<unsigned>(weight));
        const Term above =
            weight == 1 ? thread : Term(call(ir::Intrinsic::shift_right, dtype_of<int>, {thread, shift}));
        sum = sum + (is_top ? above : above & (mode.size - 1)) * mode.stride;
      }
      weight *= mode.size;
    }
    return sum;
  }

  /// That this thread is the first of those that hold the same elements. Null if each is alone.
  [[nodiscard]] Expr is_first_copy(const Distribution& layout) const {
    Modes copies;
    for (const Mode& mode : layout.threads) copies.push_back({mode.size, mode.stride == 0 ? tile::size_of(copies) : 0});
    return has_copies(layout) ? equals(coordinate(copies), 0) : Expr();
  }

  void mark_uniform(const Stmt& stmt) {
    if (stmt) marks.uniform[stmt.get()] = stmt;
  }

  /// Gives each of the `count` values of `to` what `value` gives for its index.
  void fill(const Registers& to, int count, Callback<Expr(const Term&)> value) {
    code.unroll(count / to.pack, [&](const Term& word) {
      std::vector<Expr> lanes;
      for (int lane = 0; lane < to.pack; ++lane) lanes.push_back(value(word * to.pack + lane));
      to.set(code, word, joined(lanes));
    });
  }

  Registers temporary(const char* name, DataType dtype, int count) {
    Registers made(name, dtype, count, code.span);
    code.add(ir::make<ir::Allocate>(code.span, made.array));
    return made;
  }

  Plan& plan;
  Code code;
  Term thread;
  Term warpgroup;  ///< From a shuffle, so that the CUDA compiler knows it to be the same in all lanes.
  Term turn;       ///< The same, with no bounds known, so that a named barrier takes its id from a register.
  Expr is_real;    ///< False in a CTA that only keeps its cluster company, and has no effect. Null is true.
  Synchronization marks;
  std::vector<PipeState> pipes;
};

}  // namespace tirpp::detail::tiling
