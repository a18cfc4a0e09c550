// Fusion: views, indices and tiles that are read once become part of their readers, and sums accumulate in place.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

inline int count_nodes(const Expr& expr, int limit) {
  int count = 0;
  any_node(expr, [&](const ir::Node&) { return ++count >= limit; });
  return count;
}

/// The difference, if `expr` is `exp` of one.
inline const ir::Sub* exponent_of(const Expr& expr) {
  const ir::Call* power = as_call(expr, ir::Intrinsic::exp);
  return power != nullptr && expr->dtype == dtype_of<float> ? power->args[0].as<ir::Sub>() : nullptr;
}

class Fusion {
 public:
  explicit Fusion(Plan& plan) : plan_(plan) {}

  void run() {
    plan_.count_uses();
    each_block(plan_.root, [&](Steps& steps, const Step&) { rename_assignments(steps); });
    inline_all();
    each_block(plan_.root, [&](Steps& steps, const Step&) { accumulate_in_place(steps); });
    plan_.count_uses();
  }

  void inline_all() {
    drop_unused();
    each_block(plan_.root, [&](Steps& steps, const Step&) {
      for (std::size_t i = 0; i < steps.size(); ++i) {
        if (steps[i].op) inline_into_readers(steps, i);
      }
    });
    drop_unused();
  }

 private:
  static constexpr int small = 12;   // nodes, which may be computed again for each reader
  static constexpr int large = 300;  // nodes, which are not moved

  void drop_unused() {
    plan_.count_uses();
    for (bool again = true; std::exchange(again, false);) {
      each_block(plan_.root, [&](Steps& steps, const Step&) {
        for (std::size_t i = steps.size(); i-- > 0;) {
          const Op* op = steps[i].op.get();
          const auto is_read = [&](const ir::Buffer& tile) { return plan_.info(tile).reads > 0; };
          if (op == nullptr || op->targets.empty() || ranges::any_of(op->targets, is_read)) continue;
          op->each_read([&](const Access& access) { --plan_.info(access->buffer).reads; });
          steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(i));
          again = true;
        }
      });
    }
    plan_.count_uses();
  }

  /// An assignment to all of a tile of the same block makes a new tile, so that most are written once.
  void rename_assignments(Steps& steps) {
    NodeMap<ir::Buffer> latest;  // For each tile of this block.
    const auto renamed = [&](const ir::BufferLoad& load) {
      const auto* known = latest.find(load.buffer.get());
      return known == nullptr || known->second.same_as(load.buffer)
                 ? nullptr
                 : element(known->second, load.indices, 1, load.span);
    };
    for (const Step& step : steps) {
      const ir::Buffer given = step.op && !step.op->defines ? step.op->targets[0] : nullptr;
      each_op(step, [&](Op& op) {
        op.each_expr([&](Expr& expr) { expr = ir::rewrite(expr, renamed); });
        if (!op.defines && latest.contains(op.targets[0].get())) op.targets[0] = latest.at(op.targets[0].get());
      });
      if (!step.op) continue;
      Op& op = *step.op;
      if (given && latest.contains(given.get()) && plan_.covers(op)) {
        op.targets[0] = latest[given.get()] = new_tile(given->name, given->dtype, op.axes, op.span);
        op.defines = true;
        plan_.info(op.targets[0]).definition = &op;
      } else if (op.defines) {
        for (const ir::Buffer& tile : op.targets) latest[tile.get()] = tile;
      }
    }
  }

  static std::vector<ir::Buffer> operands_of(const Op& op) {
    std::vector<ir::Buffer> operands;
    op.each_read([&](const Access& access) { operands.push_back(access->buffer); });
    return operands;
  }

  static bool overwrites(const Step& step, const std::vector<ir::Buffer>& tiles) {
    return any_op(step, [&](const Op& op) {
      return !op.defines && ranges::any_of(tiles, [&](const ir::Buffer& tile) { return op.writes(tile); });
    });
  }

  void inline_into_readers(Steps& steps, std::size_t position) {
    const Op& op = *steps[position].op;
    if (op.kind != Op::Kind::map || !op.defines) return;
    const Expr& value = op.values[0];
    const TileInfo& tile = plan_.info(op.targets[0]);
    if (tile.writes != 1 || tile.zeroed != 0 || reads_buffers(value) || has_effect(value) ||
        exponent_of(value) != nullptr)
      return;
    const bool is_view = as_read(value) != nullptr;
    const int size = count_nodes(value, large);
    const bool is_cheap = is_view || (size <= small && !reads_tiles(value));
    if (size >= large || (!is_cheap && tile.reads != 1)) return;
    const std::vector<ir::Buffer> operands = operands_of(op);
    int unseen = tile.reads;
    for (std::size_t i = position + 1; i < steps.size() && unseen > 0; ++i) {
      const bool is_last = overwrites(steps[i], operands);
      each_op(steps[i], [&](Op& reader) {
        const int count = reader.count_reads(op.targets[0]);
        unseen -= count;
        const bool may_move = !steps[i].is_control || (is_cheap && !is_last);
        if (count > 0 && may_move && accepts(reader, op, is_view, is_cheap)) substitute(reader, op);
      });
      if (is_last) return;
    }
  }

  static bool accepts(const Op& reader, const Op& op, bool is_view, bool is_cheap) {
    if (reader.kind == Op::Kind::dot) return is_view && reader.product.operand.is_void();
    if (is_cheap) return true;
    // A store may change the layout, which is cheapest for the result itself.
    bool once_each = reader.kind != Op::Kind::store && reader.kind != Op::Kind::extract && !reader.only_if;
    reader.each_read([&](const Access& access) {
      once_each = once_each && (!access->buffer.same_as(op.targets[0]) || is_permutation(reader, *access));
    });
    return once_each && reader.memory() == nullptr;
  }

  void substitute(Op& reader, const Op& op) {
    Op merged = reader;
    merged.each_expr([&](Expr& expr) {
      expr = with_reads(expr, op.targets[0], [&](const ir::BufferLoad& load) {
        return at_indices(op.values[0], op.axes, [&](int a) { return cast_to(dtype_of<int>, load.indices[a]); });
      });
    });
    bool is_safe = true;
    merged.each_read([&](const Access& access) {
      is_safe = is_safe && (!merged.writes(access->buffer) || is_identity(merged, *access));
    });
    if (!is_safe) return;
    reader.each_read([&](const Access& access) { --plan_.info(access->buffer).reads; });
    reader = std::move(merged);
    reader.each_read([&](const Access& access) { ++plan_.info(access->buffer).reads; });
  }

  /// The position of the product that `term` of `steps[position]` is, if it can move there.
  std::optional<std::size_t> movable_product(const Steps& steps, std::size_t position, const Expr& term) {
    const Op& op = *steps[position].op;
    const ir::BufferLoad* access = as_read(term);
    if (access == nullptr || op.axes.size() != 2 || !is_identity(op, *access)) return std::nullopt;
    const TileInfo& tile = plan_.info(access->buffer);
    const Op& product = *tile.definition;
    if (product.kind != Op::Kind::dot || tile.reads != 1 || tile.writes != 1 || product.count_reads(op.targets[0]) > 0)
      return std::nullopt;
    // The tensor cores keep few bits of a sum of fp8 products, so each product is added in floats.
    if (const DataType operand = product.values[0]->dtype; operand.is_float() && operand.bits() == 8)
      return std::nullopt;
    for (int a = 0; a < 2; ++a) {
      if (op.axes[a].capacity != product.axes[a].capacity ||
          !plan_.scalars.at_least(product.axes[a].extent, op.axes[a].extent, op.axes[a].capacity))
        return std::nullopt;
    }
    const std::vector<ir::Buffer> operands = operands_of(product);
    for (std::size_t i = position; i-- > 0 && !overwrites(steps[i], operands);) {
      if (steps[i].op.get() == &product) return i;
    }
    return std::nullopt;
  }

  /// `t = rest + dot(a, b)` becomes `t = rest`, and a product that adds to `t`.
  void accumulate_in_place(Steps& steps) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      while (i < steps.size() && steps[i].op && steps[i].op->kind == Op::Kind::map && plan_.covers(*steps[i].op)) {
        Op& op = *steps[i].op;
        const ir::Ptr<ir::Add> sum(op.values[0].as<ir::Add>());
        const std::optional<std::size_t> right = sum ? movable_product(steps, i, sum->b) : std::nullopt;
        const std::optional<std::size_t> from = right || !sum ? right : movable_product(steps, i, sum->a);
        if (!from) break;
        const Step product = steps[*from];
        product.op->targets = op.targets;
        product.op->defines = false;
        op.values[0] = right ? sum->a : sum->b;
        const ir::BufferLoad* rest = as_read(op.values[0]);
        const bool is_idle = rest != nullptr && op.writes(rest->buffer);
        is_idle ? void(steps[i] = product)
                : void(steps.insert(steps.begin() + static_cast<std::ptrdiff_t>(i) + 1, product));
        steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(*from));
        --i;
        plan_.count_uses();
      }
    }
  }

  Plan& plan_;
};

}  // namespace tirpp::detail::tiling
