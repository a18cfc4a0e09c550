// The code of reductions and scans: in each thread, then by shuffles in each warp, then through shared memory.
#pragma once

#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/elements.hpp"

namespace tirpp::detail::tiling {

class ReductionEmitter {
  using Tuple = std::vector<Expr>;

 public:
  ReductionEmitter(Context& context, const Op& op, bool is_interior)
      : context_(context),
        code_(context.code),
        op_(op),
        own_(context, op, is_interior),
        across_(own_.layout, op.along),
        kept_(restricted(own_.layout, ~only(op.along))),
        rows_(tile::size_of(kept_.layout.values)),
        lane_(coordinate(across_.lanes, context.thread % warp_size)),
        warp_(coordinate(across_.warps, context.thread / warp_size)) {}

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

  void set(const Tuple& places, const Tuple& values) {
    for (std::size_t i = 0; i < places.size(); ++i) code_.store(places[i], values[i]);
  }

  Tuple shuffled(ir::Intrinsic op, Tuple values, int distance) {
    for (Expr& value : values) value = code_.shuffle(op, value, distance);
    return values;
  }

  /// Partial results come in another order than the author's, so an integer that overflows in them wraps.
  Tuple combined(Tuple left, Tuple right) {
    for (Expr& value : left) value = code_.let("left", value);
    for (Expr& value : right) value = code_.let("right", value);
    Tuple results;
    for (const Expr& result : op_.combiner.results) {
      const Expr wrapped = ir::rewrite(result, [](const ir::Binary& node) { return wrapping(node, node.a, node.b); });
      results.push_back(with_variables(wrapped, [&](const ir::Var& var) -> Expr {
        for (std::size_t i = 0; i < left.size(); ++i) {
          if (op_.combiner.left[i].get() == &var) return left[i];
          if (op_.combiner.right[i].get() == &var) return right[i];
        }
        return nullptr;
      }));
    }
    return results;
  }

  /// The kind of a sum, a minimum or a maximum, which gives the same bits with its operands in either order.
  [[nodiscard]] std::optional<ir::Kind> plain_kind() const {
    const auto* node = op_.targets.size() == 1 ? op_.combiner.results[0].as<ir::Binary>() : nullptr;
    const bool is_plain = node != nullptr && node->a.same_as(op_.combiner.left[0]) &&
                          node->b.same_as(op_.combiner.right[0]) &&
                          is_one_of(node->kind, {ir::Kind::Add, ir::Kind::Min, ir::Kind::Max});
    return is_plain ? std::optional(node->kind) : std::nullopt;
  }

  /// Combines `totals` over the lanes that `lanes` tells apart. All of them end with the same bits.
  void butterfly(const Tuple& totals, const Modes& lanes) {
    const std::optional<ir::Kind> kind = plain_kind();
    const DataType dtype = totals[0]->dtype;
    if (kind && dtype.is_integer() && dtype.bits() == 32 && tile::coalesce(lanes) == Modes{{warp_size, 1}} &&
        context_.plan.target.has(Feature::redux)) {
      using enum ir::Intrinsic;
      const ir::Intrinsic op = kind == ir::Kind::Add ? redux_add : kind == ir::Kind::Min ? redux_min : redux_max;
      return set(totals, {code_.result_of(op, dtype, {totals[0], Code::all_lanes()})});
    }
    for (int bit = 1; bit < warp_size; bit *= 2) {
      if (tile::coordinates_of(lanes, bit)[0] == 0) continue;
      Tuple lower = totals;
      Tuple upper = shuffled(ir::Intrinsic::shfl_xor, totals, bit);
      for (std::size_t i = 0; !kind && i < totals.size(); ++i) {
        const Expr is_lower = equals(context_.thread & bit, 0);
        lower[i] = choice(is_lower, totals[i], upper[i]);
        upper[i] = choice(is_lower, upper[i], totals[i]);
      }
      set(totals, combined(lower, upper));
    }
  }

  /// Where the warp that is `warp` along the axis leaves its part of `row`.
  [[nodiscard]] Tuple partial(const Term& row, const Term& warp, bool warps_are_neighbours = false) const {
    Term place = 0;
    int places = 1;
    for (int a = 0; a < length(op_.axes); ++a) {
      const int size = coverage(kept_.layout, a);
      place =
          place * size + coordinate(kept_.layout.threads, context_.thread, a) + coordinate(kept_.layout.values, row, a);
      places *= size;
    }
    return at(op_.partials, warps_are_neighbours ? place * across_.warp_count + warp : warp * places + place);
  }

  void publish(const std::vector<ir::Buffer>& totals, int lane, bool warps_are_neighbours = false) {
    code_.when(conjunction(context_.is_first_copy(own_.layout), equals(lane_, lane)), [&] {
      code_.unroll(rows_, [&](const Term& row) { set(partial(row, warp_, warps_are_neighbours), at(totals, row)); });
    });
  }

  std::vector<ir::Buffer> reduce() {
    std::vector<ir::Buffer> totals = arrays("total", rows_);
    code_.unroll(rows_, [&](const Term& row) { set(at(totals, row), op_.combiner.identities); });
    const Modes first_of_row = tile::invert(kept_.index).value_or(Inverse{})[0];
    code_.unroll(own_.count, [&](const Term& value) {
      Tuple next;
      for (std::size_t i = 0; i < totals.size(); ++i)
        next.push_back(own_.guarded_scalar(own_.values[i], value, op_.combiner.identities[i]));
      const Tuple total = at(totals, coordinate(kept_.index, value));
      // The identity comes in when the threads are combined, so here a row's first value can take its place.
      const Term is_first = equals(coordinate(first_of_row, coordinate(kept_.index, value)), value);
      const Tuple more = combined(total, next);
      set(total, op_.stays_in_threads ? Tuple{choice(is_first, next[0], more[0])} : more);
    });
    if (op_.stays_in_threads) return totals;
    if (across_.lane_count > 1)
      code_.unroll(rows_, [&](const Term& row) { butterfly(at(totals, row), across_.lanes); });
    const int warps = across_.warp_count;
    if (warps == 1) return totals;
    const bool by_lanes =
        across_.lane_count == warp_size && warps > 4 && std::has_single_bit(static_cast<unsigned>(warps));
    publish(totals, 0, by_lanes);
    code_.unroll(rows_, [&](const Term& row) {
      const Tuple total = at(totals, row);
      set(total, partial(row, by_lanes ? lane_ % warps : Term(0), by_lanes));
      if (by_lanes) return butterfly(total, {{warps, 1}, {warp_size / warps, 0}});
      code_.unroll(warps - 1, [&](const Term& other) { set(total, combined(total, partial(row, other + 1))); });
    });
    return totals;
  }

  /// Each thread has one run of each row. It scans that, and then adds what all the threads before it have.
  std::vector<ir::Buffer> scan() {
    const int run = own_.count / rows_;
    std::vector<ir::Buffer> values = arrays("scanned", own_.count);
    const auto if_exists = [&](const Expr& condition, const Term& value, Block body) {
      code_.when(conjunction(condition, own_.inside(own_.guarded, value)), body);
    };
    code_.unroll(own_.count, [&](const Term& value) {
      for (std::size_t i = 0; i < values.size(); ++i)
        code_.store(at(values, value)[i], own_.guarded_scalar(own_.values[i], value, zero_of(values[i]->dtype)));
      if_exists(0 < value % run, value,
                [&] { set(at(values, value), combined(at(values, value - 1), at(values, value))); });
    });
    if (across_.lane_count * across_.warp_count == 1) return values;
    const std::vector<ir::Buffer> totals = arrays("total", rows_);
    code_.unroll(rows_, [&](const Term& row) {
      const Term last = row * run + (run - 1);
      const Tuple total = at(totals, row);
      set(total, at(values, last));
      for (int distance = 1; distance < across_.lane_count; distance *= 2) {
        const Tuple earlier = shuffled(ir::Intrinsic::shfl_up, total, distance);
        if_exists(distance - 1 < lane_, last, [&] { set(total, combined(earlier, total)); });
      }
    });
    if (across_.warp_count > 1) publish(totals, across_.lane_count - 1);
    code_.unroll(rows_, [&](const Term& row) {
      const Tuple before = at(totals, row);
      if (across_.lane_count > 1) set(before, shuffled(ir::Intrinsic::shfl_up, before, 1));
      for (int other = across_.warp_count - 1; other-- > 0;) {
        if_exists(other < warp_, row * run, [&] {
          code_.when(
              conjunction(equals(lane_, 0), equals(warp_, other + 1)), [&] { set(before, partial(row, other)); },
              [&] { set(before, combined(partial(row, other), before)); });
        });
      }
      code_.unroll(run, [&](const Term& each) {
        const Term value = row * run + each;
        if_exists(0 < lane_ + warp_, value, [&] { set(at(values, value), combined(before, at(values, value))); });
      });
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
  Term lane_;  // This thread's place along the axis.
  Term warp_;
};

}  // namespace tirpp::detail::tiling
