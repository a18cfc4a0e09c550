// A sum or a maximum that a loop only adds to stays apart in its threads, and is combined once, after the loop.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/tiling/routes.hpp"

namespace tirpp::detail::tiling {

class PartialSums {
 public:
  explicit PartialSums(Plan& plan) : plan_(plan) {}

  void run() {
    each_block(plan_.root, [&](Steps& steps, const Step&) {
      for (std::size_t i = 0; i < steps.size(); ++i) {
        for (std::size_t j = 0; steps[i].stmt && steps[i].is_loop() && j < steps[i].body.size(); ++j) {
          if (const Op* update = steps[i].body[j].op.get()) defer(steps, i, *update);
        }
      }
    });
    plan_.count_uses();
  }

 private:
  static const Read* read_in_place(const Op& op, const Expr& operand) {
    const auto is_it = [&](const Read& read) {
      return read.route == Route::direct && structural_equal(read.access, operand);
    };
    const auto found = ranges::find_if(op.reads, is_it);
    return found != op.reads.end() && is_identity(op, *found->access) ? &*found : nullptr;
  }

  static int count_uses(const Step& loop, const ir::Buffer& tile) {
    int count = 0;
    each_op(loop, [&](const Op& op) { count += op.count_reads(tile) + (op.writes(tile) ? 1 : 0); });
    return count;
  }

  /// `update` is `total = total + part`, `total = total * factor + part`, or `total = max(total, part)`.
  void defer(Steps& steps, std::size_t position, const Op& update) {
    const Step& loop = steps[position];
    const auto* node = update.kind == Op::Kind::map && !update.defines ? update.values[0].as<ir::Binary>() : nullptr;
    if (node == nullptr || !plan_.covers(update) || count_uses(loop, update.targets[0]) != 2) return;
    const ir::Buffer total = update.targets[0];
    const Op& start = *plan_.info(total).definition;
    const auto is_start = [&](const Step& step) { return step.op.get() == &start; };
    for (const auto& [old, part] : {std::pair(node->a, node->b), std::pair(node->b, node->a)}) {
      const auto is_total = [&](const Expr& value) {
        return read_in_place(update, value) != nullptr && as_read(value)->buffer.same_as(total);
      };
      const auto* scaled = node->is<ir::Add>() && total->dtype.is_float() ? old.as<ir::Mul>() : nullptr;
      // A factor that is not a softmax's may be infinite, which the parts would turn into NaN.
      const auto is_power = [&](const Expr& value) {
        const TileInfo* factor = as_read(value) != nullptr ? &plan_.info(as_read(value)->buffer) : nullptr;
        return factor != nullptr && factor->writes == 1 && has_effect(factor->definition->values[0]);
      };
      const bool shrinks = scaled != nullptr && ((is_total(scaled->a) && is_power(scaled->b)) ||
                                                 (is_total(scaled->b) && is_power(scaled->a)));
      if (!(is_total(old) || shrinks) || read_in_place(update, part) == nullptr) continue;
      const TileInfo& parts = plan_.info(as_read(part)->buffer);
      Op& reduction = *parts.definition;
      if (reduction.kind != Op::Kind::reduce || parts.reads != 1 || parts.writes != 1 ||
          reduction.combiner.plain_kind() != node->kind || !reduction.combiner.repeats_identity() ||
          !same_layout(parts.layout.value_or(Distribution{}), update.layout.value_or(Distribution{})))
        continue;
      // Every thread starts with the whole of the first value, which only a zero survives being summed.
      const bool starts_at_zero = start.kind == Op::Kind::map && constant_of(start.values[0]).value_or(1).bits == 0 &&
                                  plan_.info(total).writes == 2 && ranges::any_of(steps, is_start);
      if (node->is<ir::Add>() && (!starts_at_zero || !total->dtype.is_float())) continue;
      return finish(steps, position, reduction, total);
    }
  }

  void finish(Steps& steps, std::size_t position, Op& reduction, const ir::Buffer& total) {
    const Distribution whole = reduction.layout.value_or(Distribution{});
    const Distribution kept = restricted(whole, ~only(reduction.along)).layout;
    const std::vector<Axis> sides = plan_.info(total).definition->sides();
    const Modes own{{tile::size_of(kept.values), 1}};
    Op combine = reduction;
    const Axis across = combine.axes[combine.along];
    // The loop may not run, and its identity may name its variables.
    combine.takes_identity = false;
    combine.combiner.identities = {zero_of(total->dtype)};
    reduction.takes_identity = reduction.combiner.plain_kind() != ir::Kind::Add;
    combine.axes = sides;
    combine.layout = Distribution{whole.threads, kept.values};
    const int threads = coverage(*combine.layout, combine.along);
    combine.axes[combine.along] = {across.var, Term(threads), threads, threads};
    combine.values = {element_at(total, sides)};
    combine.reads = {{element_at(total, sides), Route::direct, own}};
    combine.targets = {new_tile(total->name, total->dtype, sides, reduction.span)};
    plan_.info(combine.targets[0]).layout = kept;
    plan_.info(combine.targets[0]).reason = "combined once, after its loop";
    Op assign{Op::Kind::map, reduction.span, sides, {total}, {element_at(combine.targets[0], sides)}, false};
    assign.layout = kept;
    assign.reads = {{element_at(combine.targets[0], sides), Route::direct, own}};
    reduction.partials.clear();
    reduction.stays_in_threads = true;
    steps.insert(steps.begin() + static_cast<std::ptrdiff_t>(position) + 1,
                 {step_of(std::move(combine)), step_of(std::move(assign))});
  }

  Plan& plan_;
};

}  // namespace tirpp::detail::tiling
