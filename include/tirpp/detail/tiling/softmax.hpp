// The arithmetic of a softmax, in fewer instructions. docs/tiles.md states the errors that these rewrites may add.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/fuse.hpp"

namespace tirpp::detail::tiling {

class SoftmaxRewrites {
 public:
  explicit SoftmaxRewrites(Plan& plan) : plan_(plan) {}

  void run() {
    for (Op* op : all_ops()) sink_scale(*op);
    Fusion(plan_).inline_all();
    for (Op* op : all_ops()) {
      if (op->kind == Op::Kind::map) {
        use_base_two(*op);
        use_reciprocal(*op);
        skip_idle_scaling(*op);
        round_exponents(*op);
      }
      note_origin(*op);
    }
    plan_.count_uses();
  }

 private:
  static constexpr float log2e = std::numbers::log2e_v<float>;

  static Expr real(float value) { return ir::constant(value, {}); }
  static Expr times(const Expr& a, const Expr& b) { return fold(ir::make<ir::Mul>(a, b)); }
  static Expr is_below(const Expr& value, float limit) {
    return ir::make<ir::LT>(call(ir::Intrinsic::fabs, dtype_of<float>, {value}), real(limit));
  }

  std::vector<Op*> all_ops() {
    std::vector<Op*> ops;
    each_op(plan_.root, [&](Op& op) { ops.push_back(&op); });
    return ops;
  }

  static bool is_maximum(const Op& op) {
    return op.kind == Op::Kind::reduce && op.combiner.plain_kind() == ir::Kind::Max &&
           is_infinite(op.combiner.identities[0]);
  }
  static bool is_infinite(const Expr& value) {
    return value->is<ir::FloatImm>() && std::isinf(value.as<ir::FloatImm>()->value);
  }

  /// Whether `value` has the same value along some side of `op`, and costs nothing to name again.
  static bool is_broadcast(const Op& op, const Expr& value) {
    constexpr int small = 24;
    return (op.long_axes() & ~op.axes_of(value)) != 0 && count_nodes(value, small) < small && !reads_buffers(value);
  }

  static bool has_read(const Expr& value, const NodeMap<bool>& tiles) {
    return any_node(value, [&](const ir::Node& node) {
      return node.is<ir::BufferLoad>() && tiles.contains(node.as<ir::BufferLoad>()->buffer.get());
    });
  }

  void note_origin(const Op& op) {
    const auto only_picks = [](const Expr& value) {
      return value->is<ir::Max>() || value->is<ir::Select>() || value->is<ir::Mul>() || as_read(value) != nullptr;
    };
    for (std::size_t i = 0; i < op.targets.size(); ++i) {
      const ir::Node* tile = op.targets[i].get();
      if (is_maximum(op) || (op.kind == Op::Kind::map && only_picks(op.values[0]) && has_read(op.values[0], maxima_)))
        maxima_[tile] = true;
      const auto is_inexact = [&](const Expr& value) { return has_effect(value) || has_read(value, inexact_); };
      if (op.targets[i]->dtype.is_float() && ranges::any_of(op.values, is_inexact)) inexact_[tile] = true;
    }
  }

  struct Scaled {
    Expr value;
    Expr scale{};      ///< Null is one.
    Expr condition{};  ///< Under which that is positive, and far from the ends of the floats.
  };

  [[nodiscard]] Scaled without_scale(const Expr& value) const {
    if (const auto* mask = value.as<ir::Select>()) {
      const bool hides_second = is_infinite(mask->false_value);
      Scaled kept = without_scale(hides_second ? mask->true_value : mask->false_value);
      if (!kept.scale || !(hides_second || is_infinite(mask->true_value))) return {value};
      kept.value = hides_second ? choice(mask->condition, kept.value, mask->false_value)
                                : choice(mask->condition, mask->true_value, kept.value);
      return kept;
    }
    const auto* product = value.as<ir::Mul>();
    for (int side = 0; product != nullptr && side < 2; ++side) {
      const Expr scale = plan_.scalars.on_host(side == 0 ? product->b : product->a);
      if (!scale) continue;
      const Expr suits = fold(
          ir::make<ir::And>(fold(ir::make<ir::GT>(scale, real(1e-20F))), fold(ir::make<ir::LT>(scale, real(1e20F)))));
      if (is_integer(suits, 1) || (!is_integer(suits, 0) && plan_.may_assume))
        return {side == 0 ? product->a : product->b, scale, suits};
    }
    return {value};
  }

  /// Scores are scaled after their maximum is taken, and inside their exponent, which gives the same bits.
  void sink_scale(Op& op) {
    if (op.kind != Op::Kind::map || op.targets[0]->dtype != dtype_of<float>) return;
    const ir::Buffer scores = op.targets[0];
    const Scaled scaled = without_scale(op.values[0]);
    if (!scaled.scale || plan_.info(scores).writes != 1) return;
    std::vector<Op*> readers;
    for (Op* reader : all_ops()) {
      const ir::Sub* exponent = reader->kind == Op::Kind::map ? exponent_of(reader->values[0]) : nullptr;
      const ir::BufferLoad* access = exponent != nullptr   ? as_read(exponent->a)
                                     : is_maximum(*reader) ? as_read(reader->values[0])
                                                           : nullptr;
      if (access != nullptr && access->buffer.same_as(scores) && (exponent == nullptr || feeds_product(*reader)))
        readers.push_back(reader);
    }
    if (length(readers) != plan_.info(scores).reads) return;
    plan_.assume(scaled.condition);
    op.values[0] = scaled.value;
    for (Op* reader : readers) {
      if (reader->kind == Op::Kind::map) {
        reader->values[0] = with_reads(reader->values[0], scores,
                                       [&](const ir::BufferLoad& load) { return times(Expr(&load), scaled.scale); });
        continue;
      }
      const std::vector<Axis> sides = reader->sides();
      const ir::Buffer largest =
          std::exchange(reader->targets[0], new_tile("reduced", dtype_of<float>, sides, reader->span));
      plan_.insert(
          {Op::Kind::map, reader->span, sides, {largest}, {times(element_at(reader->targets[0], sides), scaled.scale)}},
          *reader, true);
    }
    plan_.count_uses();
  }

  static bool is_narrow(const ir::Buffer& tile) { return tile->dtype.is_float() && tile->dtype.bits() <= 16; }

  /// Whether what `op` makes is rounded to 16 bits or fewer, for a product, after at most `steps` more operations.
  bool feeds_product(const Op& op, int steps = 3) {
    return any_op(plan_.root, [&](const Op& reader) {
      if (reader.count_reads(op.targets[0]) == 0) return false;
      if (reader.kind == Op::Kind::dot) return is_narrow(op.targets[0]);
      return reader.kind == Op::Kind::map && steps > 0 && feeds_product(reader, steps - 1);
    });
  }

  /// Whether a subnormal power would show, in a logarithm or a divisor. The sum of all that share a `top` has a one.
  bool shows_subnormals(const Op& power, const Expr& top) {
    NodeMap<bool> small;
    small[power.targets[0].get()] = true;
    const auto magnifies = [&](const ir::Node& node) {
      if (const auto* quotient = node.as<ir::Div>()) return has_read(quotient->b, small);
      const auto* function = node.as<ir::Call>();
      return function != nullptr && row_of(function->op).name.starts_with("log") && has_read(Expr(function), small);
    };
    const auto has_one = [&](const Op& op) {
      const ir::BufferLoad* whole = op.kind == Op::Kind::reduce ? as_read(op.values[0]) : nullptr;
      return whole != nullptr && power.writes(whole->buffer) && is_identity(op, *whole) &&
             (power.long_axes() & ~power.axes_of(top)) == only(op.along);
    };
    bool shows = false;
    for (int round = 0; round < 2; ++round) {
      each_op(plan_.root, [&](const Op& op) {
        for (const Expr& value : op.values) {
          if (op.kind == Op::Kind::dot || has_one(op) || !has_read(value, small)) continue;
          shows = shows || op.kind == Op::Kind::extract || any_node(value, magnifies);
          for (const ir::Buffer& tile : op.targets) small[tile.get()] = true;
        }
      });
    }
    return shows;
  }

  bool is_only_rounded(const Op& op) {
    return !any_op(plan_.root, [&](const Op& reader) {
      return reader.count_reads(op.targets[0]) > 0 && !(reader.kind == Op::Kind::map && is_narrow(reader.targets[0]));
    });
  }

  /// A power that is at once rounded to 16 bits or fewer does not show the rounding of its exponent.
  static void round_exponents(Op& op) {
    if (!is_narrow(op.targets[0])) return;
    op.values[0] = ir::rewrite(op.values[0], [](const ir::Call& node) -> Expr {
      if (node.op != ir::Intrinsic::exp || node.dtype != dtype_of<float>) return nullptr;
      return call(ir::Intrinsic::exp2, node.dtype, {times(node.args[0], real(log2e))}, node.span);
    });
  }

  /// A tile of `value` before `op`, which `mend` changes where the rare `condition` holds.
  Expr mended(const Op& op, const Expr& value, const Expr& condition, Callback<Expr(const Expr&)> mend) {
    const Op& made = plan_.insert(definition("mended", op.axes, value, op.span), op, false);
    Expr own = element_at(made.targets[0], op.axes);
    Op rare{Op::Kind::map, op.span, op.axes, made.targets, {mend(own)}, false};
    rare.only_if = condition;
    plan_.insert(std::move(rare), op, false);
    return own;
  }

  void use_base_two(Op& op) {
    const ir::Ptr<ir::Sub> exponent(exponent_of(op.values[0]));
    if (!exponent || !op.defines) return;
    const Expr& top = exponent->b;
    if (is_broadcast(op, top) && shows_subnormals(op, top)) return;
    Expr power = times(exponent, real(log2e));
    // A thread has many columns, and testing the `top` of each would cost more than the FMA saves.
    const bool has_few = (op.axes_of(top) & only(length(op.axes) - 1)) == 0 || has_read(top, maxima_);
    if (feeds_product(op) && is_broadcast(op, top) && has_few) {
      // One FMA takes off a rounded `top * log2e`, whose error grows with it. A large one is taken off first instead.
      const Scaled scaled = without_scale(exponent->a);
      const Expr scale = scaled.scale ? scaled.scale : real(1);
      if (scaled.scale) plan_.assume(scaled.condition);
      const Expr is_usual = is_below(top, 256);
      const Expr scores = mended(op, scaled.value, negated(is_usual), [&](const Expr& own) {
        // The choice keeps the product from being fused with the difference, which is to be zero at the maximum.
        const Expr below = ir::make<ir::Sub>(choice(is_usual, own, times(own, scale)), top);
        return choice(is_usual, own, times(below, fold(ir::make<ir::Div>(real(1), scale))));
      });
      power = call(ir::Intrinsic::fma, dtype_of<float>,
                   {scores, times(scale, real(log2e)), choice(is_usual, times(top, real(-log2e)), real(0))});
    } else if (!has_read(top, maxima_) && !is_only_rounded(op) && !(feeds_product(op) && is_broadcast(op, top))) {
      return;
    }
    op.values[0] = call(ir::Intrinsic::ex2, dtype_of<float>, {power}, op.span);
  }

  /// What comes from such a power is divided by one reciprocal for each row. That of a tiny divisor would overflow.
  void use_reciprocal(Op& op) {
    ir::Ptr<ir::Div> quotient;
    ir::visit(
        op.values[0], [](const ir::Let&, ir::Visitor&) {}, [](const ir::Call&, ir::Visitor&) {},
        [](const ir::And&, ir::Visitor&) {}, [](const ir::Or&, ir::Visitor&) {},
        [&](const ir::Div& node) {
          if (!quotient && node.dtype == dtype_of<float> && has_read(node.a, inexact_) && is_broadcast(op, node.b))
            quotient = ir::Ptr(&node);
        });
    if (!quotient) return;
    const Expr is_tiny = is_below(quotient->b, 0x1p-100F);
    const auto raised = [&](const Expr& value) { return choice(is_tiny, times(value, real(0x1p64F)), value); };
    const Expr product =
        times(mended(op, quotient->a, is_tiny, raised), ir::make<ir::Div>(real(1), raised(quotient->b)));
    inexact_[as_read(product.as<ir::Mul>()->a)->buffer.get()] = true;
    op.values[0] = ir::rewrite(op.values[0], [&](const ir::Div& node, ir::Rewriter& walk) -> Expr {
      return &node == quotient.get() ? product : walk.children(node);
    });
  }

  /// Sums shrink only at the steps at which some maximum has grown.
  void skip_idle_scaling(Op& op) {
    const auto* product = op.values[0].as<ir::Mul>();
    if (op.defines || product == nullptr || product->dtype != dtype_of<float>) return;
    for (const auto& [own, factor] : {std::pair(product->a, product->b), std::pair(product->b, product->a)}) {
      if (as_read(own) != nullptr && op.writes(as_read(own)->buffer) && is_broadcast(op, factor) &&
          has_read(factor, inexact_))
        op.only_if = ir::make<ir::NE>(factor, real(1));
    }
  }

  Plan& plan_;
  NodeMap<bool> maxima_;   // The tiles that hold maxima,
  NodeMap<bool> inexact_;  // and those that come from approximate powers.
};

}  // namespace tirpp::detail::tiling
