// The code of reductions and scans: in each thread, then by shuffles in each warp, then through shared memory.
#pragma once

#include <vector>

#include "tirpp/detail/tiling/collectives.hpp"
#include "tirpp/detail/tiling/elements.hpp"

namespace tirpp::detail::tiling {

class ReductionEmitter {
  using Tuple = Collective::Tuple;

 public:
  ReductionEmitter(Context& context, const Op& op, bool is_interior)
      : context_(context),
        code_(context.code),
        op_(op),
        own_(context, op, is_interior),
        across_(own_.layout, op.along),
        kept_(restricted(own_.layout, ~only(op.along))),
        rows_(tile::size_of(kept_.layout.values)),
        threads_(code_, op.combiner, across_, context.thread, context.plan.target) {}

  void run() {
    const std::vector<ir::Buffer> results = op_.kind == Op::Kind::reduce ? reduce() : scan();
    for (std::size_t i = 0; i < results.size(); ++i) {
      context_.fill(context_.plan.info(op_.targets[i]).registers, op_.kind == Op::Kind::reduce ? rows_ : own_.count,
                    [&](const Term& value) { return element(results[i], {value}); });
    }
  }

 private:
  std::vector<ir::Buffer> arrays(const char* name, int count) {
    std::vector<ir::Buffer> made;
    for (const ir::Buffer& target : op_.targets) made.push_back(code_.array(name, target->dtype, count));
    return made;
  }

  [[nodiscard]] Tuple at(const std::vector<ir::Buffer>& buffers, const Term& index) const {
    Tuple all;
    for (const ir::Buffer& buffer : buffers) all.push_back(element(buffer, {index}, 1, op_.span));
    return all;
  }

  /// Where the warp that is `warp` along the axis leaves its part of `row`.
  [[nodiscard]] Tuple partial(const Term& row, const Term& warp, bool warps_are_neighbours = false) const {
    // Threads with different rows are neighbours, and so use different banks.
    Modes owners;
    int count = 1;
    for (const Mode& mode : kept_.layout.threads) {
      owners.push_back({mode.size, mode.stride == 0 ? 0 : count});
      count *= mode.stride == 0 ? 1 : mode.size;
    }
    const Term place = row * count + context_.coordinate(owners);
    const int places = rows_ * count;
    return at(op_.partials, warps_are_neighbours ? place * across_.warp_count + warp : warp * places + place);
  }

  void publish(const std::vector<ir::Buffer>& totals, int lane, bool warps_are_neighbours = false) {
    code_.when(conjunction(context_.is_first_copy(own_.layout), equals(threads_.lane, lane)), [&] {
      code_.unroll(rows_, [&](const Term& row) {
        threads_.set(partial(row, threads_.warp, warps_are_neighbours), at(totals, row));
      });
    });
  }

  /// Unless the identity may be repeated, only values that exist are combined, and it comes in once, at the end.
  std::vector<ir::Buffer> reduce() {
    const bool repeats = op_.combiner.repeats_identity();
    const Modes first_of_row = tile::invert(kept_.index).value_or(Inverse{})[0];
    std::vector<ir::Buffer> totals = arrays("total", rows_);
    code_.unroll(rows_, [&](const Term& row) { threads_.set(at(totals, row), op_.combiner.identities); });
    code_.unroll(own_.count, [&](const Term& value) {
      Tuple next;
      for (std::size_t i = 0; i < totals.size(); ++i)
        next.push_back(own_.guarded_scalar(own_.values[i], value, op_.combiner.identities[i]));
      const Tuple total = at(totals, coordinate(kept_.index, value));
      const auto add = [&] { threads_.set(total, threads_.combined(total, next)); };
      if (repeats && op_.takes_identity) return add();
      code_.when(
          equals(coordinate(first_of_row, coordinate(kept_.index, value)), value), [&] { threads_.set(total, next); },
          [&] { code_.when(repeats ? nullptr : own_.inside(own_.guarded, value), add); });
    });
    if (op_.stays_in_threads) return totals;
    const auto each_row = [&](Callback<void(const Term&, Collective::Presence)> body) {
      code_.unroll(rows_, [&](const Term& row) {
        const auto has = [&](const Term& place) {
          return conjunction(own_.has_position(op_.along, coordinate(across_.positions, place)),
                             own_.inside(own_.guarded & ~only(op_.along), coordinate(first_of_row, row)));
        };
        body(row, repeats || !has(context_.thread) ? nullptr : Collective::Presence(has));
      });
    };
    if (across_.lane_count > 1)
      each_row([&](const Term& row, Collective::Presence has) { threads_.reduce_lanes(at(totals, row), has); });
    if (across_.warp_count > 1) {
      const bool by_lanes = threads_.reduces_warps_by_lanes();
      publish(totals, 0, by_lanes);
      each_row([&](const Term& row, Collective::Presence has) {
        threads_.reduce_warps(at(totals, row), [&](const Term& warp) { return partial(row, warp, by_lanes); }, has);
      });
    }
    if (repeats) return totals;
    each_row([&](const Term& row, Collective::Presence has) {
      code_.when(has ? has(0) : nullptr,
                 [&] { threads_.set(at(totals, row), threads_.combined(op_.combiner.identities, at(totals, row))); });
    });
    return totals;
  }

  /// Each thread has one run of each row. It scans that, and then adds what all the threads before it have.
  std::vector<ir::Buffer> scan() {
    const int run = own_.count / rows_;
    std::vector<ir::Buffer> values = arrays("scanned", own_.count);
    const auto exists = [&](const Term& value) { return own_.inside(own_.guarded, value); };
    const auto add_if = [&](const Expr& condition, const Tuple& earlier, const Term& value) {
      code_.when(conjunction(condition, exists(value)),
                 [&] { threads_.set(at(values, value), threads_.combined(earlier, at(values, value))); });
    };
    code_.unroll(own_.count, [&](const Term& value) {
      for (std::size_t i = 0; i < values.size(); ++i)
        code_.store(at(values, value)[i], own_.guarded_scalar(own_.values[i], value, zero_of(values[i]->dtype)));
      add_if(0 < value % run, at(values, value - 1), value);
    });
    if (across_.lane_count * across_.warp_count == 1) return values;
    const std::vector<ir::Buffer> totals = arrays("total", rows_);
    code_.unroll(rows_, [&](const Term& row) {
      const Term last = row * run + (run - 1);
      threads_.set(at(totals, row), at(values, last));
      threads_.scan_lanes(at(totals, row), exists(last));
    });
    if (across_.warp_count > 1) publish(totals, across_.lane_count - 1);
    code_.unroll(rows_, [&](const Term& row) {
      const Tuple before = at(totals, row);
      threads_.take_earlier(before, [&](const Term& warp) { return partial(row, warp); }, exists(row * run));
      code_.unroll(run, [&](const Term& each) { add_if(threads_.has_earlier(), before, row * run + each); });
    });
    return values;
  }

  Context& context_;
  Code& code_;
  const Op& op_;
  Elements own_;
  Across across_;
  Projection kept_;
  int rows_;
  Collective threads_;
};

}  // namespace tirpp::detail::tiling
