// The code of the pipes that TMA fills: a ring of stages, with an mbarrier that says each is full, and one that says
// empty.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tirpp/detail/tiling/context.hpp"

namespace tirpp::detail::tiling {

inline Expr next_in_ring(const Term& counter, int period) {
  if (std::has_single_bit(static_cast<unsigned>(period))) return (counter + 1) & (period - 1);
  return choice(equals(counter, period - 1), Term(0), counter + 1);
}

class PipeEmitter {
 public:
  explicit PipeEmitter(Context& context) : context_(context), code_(context.code), plan_(context.plan) {}

  /// At the start of the kernel, in all of its threads.
  void initialize(const Term& cta) {
    rank_ = cta % plan_.cluster;
    for (PipeState& state : context_.pipes) {
      if (!state.pipe->by_tma) continue;
      const int stages = state.pipe->stages;
      for (ir::Buffer* barriers : {&state.full, &state.empty}) {
        *barriers = ir::make_buffer(barriers == &state.full ? "full" : "empty", dtype_of<std::uint64_t>, {Term(stages)},
                                    ir::StorageScope::shared, code_.span);
        code_.add(ir::make<ir::Allocate>(code_.span, *barriers));
        context_.marks.ordered[(*barriers)->data.get()] = nullptr;
      }
      code_.when(equals(context_.thread, 0), [&] {
        code_.unroll(stages, [&](const Term& stage) {
          code_.run(ir::Intrinsic::mbarrier_init, {barrier(state.full, stage), Term(1)});
          code_.run(ir::Intrinsic::mbarrier_init,
                    {barrier(state.empty, stage), Term(plan_.threads / warp_size * sharers(*state.pipe))});
        });
      });
      state.next = code_.variable("next", Term(0));

      state.oldest = code_.variable("oldest", Term(0));
      state.stage = code_.variable("stage", Term(0));
      for (const Op* load : state.pipe->loads) add_load(*load);
    }
    code_.run(plan_.cluster > 1 ? ir::Intrinsic::cluster_sync : ir::Intrinsic::cta_sync);
  }

  /// In the producer, where the last load of `pipe` stands.
  void produce(const Pipe& pipe) {
    PipeState& state = context_.state(&pipe);
    code_.run(ir::Intrinsic::mbarrier_wait, {barrier(state.empty, stage_of(state)), parity_of(state) ^ 1});
    int bytes = 0;
    for (const Op* load : pipe.loads) bytes += load->bytes();
    code_.run(ir::Intrinsic::mbarrier_arrive_expect, {barrier(state.full, stage_of(state)), Term(bytes)});
    code_.store(state.stage, stage_of(state));
    for (const Op* load : pipe.loads) copy_boxes(*load, state);
    advance(state);
  }

  /// The producer's last act, which keeps its CTA alive while others of the cluster signal it.
  void drain() {
    for (const PipeState& state : context_.pipes) {
      if (!state.pipe->by_tma || sharers(*state.pipe) == 1) continue;
      code_.loop(ir::ForKind::serial, 0, state.pipe->stages, [&](const Term&) {
        code_.run(ir::Intrinsic::mbarrier_wait, {barrier(state.empty, stage_of(state)), parity_of(state) ^ 1});
        advance(state);
      });
    }
  }

  /// In the consumers, where a load stands.
  void note_extents(const Op& load) {
    for (const Overrun& each : overruns_) {
      if (each.load == &load) code_.store(each.extent, load.axes[each.axis].extent);
    }
  }

  void acquire(const Pipe& pipe) {
    PipeState& state = context_.state(&pipe);
    code_.store(state.stage, stage_of(state));
    code_.run(ir::Intrinsic::mbarrier_wait, {barrier(state.full, state.stage), parity_of(state)});
    advance(state);
    for (const Overrun& each : overruns_) {
      if (plan_.info(each.load->targets[0]).pipe == &pipe) clear(each);
    }
  }

  /// Hands back the present stage, or with `lags` the oldest. One lane speaks for its warp to each CTA.
  void release(const Pipe& pipe, bool lags = false) {
    const PipeState& state = context_.state(&pipe);
    const bool by_threads = any_op(plan_.root, [&](const Op& op) {
      const bool is_wgmma = op.kind == Op::Kind::dot && op.product.engine == Product::Engine::wgmma;
      return !is_wgmma &&
             ranges::any_of(pipe.loads, [&](const Op* load) { return op.count_reads(load->targets[0]) > 0; });
    });
    if (by_threads) code_.run(ir::Intrinsic::fence_proxy_async);
    code_.run(ir::Intrinsic::warp_sync, {Code::all_lanes()});
    const Term lane = context_.thread % warp_size;
    code_.when(lane < sharers(pipe), [&] {
      const Expr empty = barrier(state.empty, lags ? Term(state.oldest) : state.stage);
      sharers(pipe) > 1 ? code_.run(ir::Intrinsic::mbarrier_arrive_remote, {empty, lane})
                        : code_.run(ir::Intrinsic::mbarrier_arrive, {empty});
    });
    if (lags) code_.store(state.oldest, next_in_ring(state.oldest, pipe.stages));
  }

 private:
  /// A side along which a box may reach past its piece, into elements that a product must take for zeros.
  struct Overrun {
    const Op* load;
    int axis;
    Expr extent;
  };

  [[nodiscard]] static Expr barrier(const ir::Buffer& barriers, const Term& stage) {
    return address(element(barriers, {stage}));
  }
  static Term parity_of(const PipeState& state) {
    const auto stages = static_cast<unsigned>(state.pipe->stages);
    if (!std::has_single_bit(stages)) return cast_to(dtype_of<int>, state.pipe->stages - 1 < Term(state.next));
    return call(ir::Intrinsic::shift_right, dtype_of<int>, {state.next, Term(std::countr_zero(stages))});
  }
  static Term stage_of(const PipeState& state) {
    const int stages = state.pipe->stages;
    return std::has_single_bit(static_cast<unsigned>(stages)) ? Term(state.next) & (stages - 1)
                                                              : state.next - parity_of(state) * stages;
  }

  [[nodiscard]] int sharers(const Pipe& pipe) const {
    const auto is_multicast = [&](const Op* load) { return plan_.info(load->targets[0]).by_multicast; };
    return ranges::any_of(pipe.loads, is_multicast) ? plan_.cluster : 1;
  }

  void advance(const PipeState& state) { code_.store(state.next, next_in_ring(state.next, 2 * state.pipe->stages)); }

  void add_load(const Op& load) {
    const TileInfo& tile = plan_.info(load.targets[0]);
    context_.marks.ordered[tile.memory->data.get()] = nullptr;
    const ir::BufferLoad& place = *load.memory();
    const Subscripts subscripts = subscripts_of(load, place).value_or(Subscripts{});
    for (std::size_t d = 0; d < subscripts.size(); ++d) {
      const int a = subscripts[d].axis;
      if (a < 0 || (tile.zeroed & only(a)) == 0) continue;
      if (!plan_.scalars.ends_at(load.axes[a].extent, subscripts[d].offset, place.buffer->shape[d],
                                 load.axes[a].padded))
        overruns_.push_back({&load, a, code_.variable("valid", Term(0))});
    }
  }

  void clear(const Overrun& overrun) {
    const TileInfo& tile = plan_.info(overrun.load->targets[0]);
    const std::vector<int>& shape = tile.shared.shape;
    code_.when(Term(overrun.extent) < shape[overrun.axis], [&] {
      code_.loop(
          ir::ForKind::serial, context_.thread, shape[0] * shape[1],
          [&](const Term& index) {
            const std::vector place{index / shape[1], index % shape[1]};
            code_.when(negated(place[overrun.axis] < overrun.extent), [&] {
              const Term offset = context_.start_of(tile) + tile.shared.swizzled(tile.shared.plain_offset(place));
              code_.store(element(tile.memory, {offset}), zero_of(tile.shared.dtype));
            });
          },
          "i", Term(plan_.threads));
      code_.run(ir::Intrinsic::fence_proxy_async);
      code_.add(context_.marks.barrier);
    });
  }

  /// A box is the rows of one panel, up to 256. The CTAs of a cluster each load their share of the rows for all.
  void copy_boxes(const Op& load, const PipeState& state) {
    const TileInfo& tile = plan_.info(load.targets[0]);
    const SharedLayout& shared = tile.shared;
    const ir::BufferLoad& place = *load.memory();
    const int parts = tile.by_multicast ? plan_.cluster : 1;
    const int own_rows = (shared.shape.size() == 2 ? shared.shape[0] : 1) / parts;
    int rows = std::min(own_rows, 256);
    while (own_rows % rows != 0) rows -= 8;
    code_.span = load.span;
    for (int left = 0; left < shared.columns; left += shared.panel) {
      for (int done = 0; done < own_rows; done += rows) {
        std::vector<Term> corner{(parts > 1 ? rank_ * own_rows : Term(0)) + done, left};
        if (shared.shape.size() == 1) corner.erase(corner.begin());
        std::vector<Expr> operands{
            address(element(tile.memory, {context_.start_of(tile) + shared.plain_offset(corner)})),
            address(at_indices(Expr(&place), load.axes, [&](int a) { return corner[a]; })),
            barrier(state.full, stage_of(state))};
        if (parts > 1) operands.push_back(Term((1 << parts) - 1));
        operands.push_back(Term(shared.swizzle));
        for (const Expr& index : place.indices) {
          const AxisSet axis = load.axes_of(index);
          operands.push_back(Term(axis == 0 ? 1 : axis == only(load.unit_axis) ? shared.panel : rows));
        }
        code_.run(parts > 1 ? ir::Intrinsic::tma_multicast : ir::Intrinsic::tma_load, std::move(operands));
      }
    }
  }

  Context& context_;
  Code& code_;
  Plan& plan_;
  Term rank_;
  std::vector<Overrun> overruns_;
};

}  // namespace tirpp::detail::tiling
