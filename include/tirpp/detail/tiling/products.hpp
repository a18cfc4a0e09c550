// Plans the matrix products: their instructions, the CTA's threads, and where their operands must be.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tirpp/detail/layout/atoms.hpp"
#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/fuse.hpp"

namespace tirpp::detail::tiling {

inline std::string name_of(const Product& product) {
  using enum Product::Engine;
  if (product.engine == fma) return "scalar multiply-adds";
  return concat(product.engine == wgmma ? "wgmma" : "mma.sync", " m", product.row.m, 'n', product.row.n, 'k',
                product.row.k, " on ", product.operand.name());
}

class ProductPlanner {
  using Engine = Product::Engine;

 public:
  explicit ProductPlanner(Plan& plan) : plan_(plan), warps_(plan.hint(ir::AttrKey::tile_warps)) {}

  void run() {
    // Twice, since a loop carries what it computes back to its start.
    for (int round = 0; round < 2; ++round) each_op(plan_.root, [&](const Op& op) { follow_products(op); });
    each_op(plan_.root, [&](Op& op) {
      if (op.kind == Op::Kind::dot) products_.push_back(&op);
    });
    plan_.has_products = !products_.empty();
    for (Op* op : products_) choose_engine(*op);
    plan_.threads = warps_.value > 0 ? warps_.value * warp_size : choose_threads();
    for (Op* op : products_) {
      arrange(*op);
      for (int side = 0; side < 2; ++side) prepare_operand(*op, side);
      claim_target(*op);
    }
    Fusion(plan_).inline_all();
  }

 private:
  void follow_products(const Op& op) {
    bool derives = op.kind == Op::Kind::dot;
    op.each_read([&](const Access& access) {
      if (!from_products_.contains(access->buffer.get())) return;
      derives = true;
      keeps_rows_ = keeps_rows_ || op.kind == Op::Kind::reduce || op.kind == Op::Kind::dot;
    });
    for (const ir::Buffer& tile : op.targets) {
      if (derives) from_products_[tile.get()] = true;
    }
  }

  /// The load that `operand` is, as it lies in memory or transposed, or null.
  Op* plain_load(const Op& op, const Expr& operand) {
    const ir::BufferLoad* access = as_read(operand);
    const std::optional<Subscripts> subscripts = access != nullptr ? subscripts_of(op, *access) : std::nullopt;
    if (!subscripts || subscripts->size() != 2) return nullptr;
    const TileInfo& tile = plan_.info(access->buffer);
    for (int d = 0; d < 2; ++d) {
      const auto& [axis, divisor, offset] = (*subscripts)[d];
      if (axis < 0 || divisor != 1 || !is_integer(offset, 0) ||
          tile.definition->axes[d].capacity != op.axes[axis].capacity)
        return nullptr;
    }
    return tile.writes == 1 && tile.definition->is_load() ? tile.definition : nullptr;
  }

  [[nodiscard]] bool is_from_products(const Expr& operand) const {
    return as_read(operand) != nullptr && from_products_.contains(as_read(operand)->buffer.get());
  }

  void choose_engine(Op& op) {
    Product& product = op.product;
    const DataType given = product.operand = op.values[0]->dtype;
    const int rows = op.axes[0].capacity;
    const int columns = op.axes[1].capacity;
    const bool on_tensor_cores = given != dtype_of<float> || op.tf32;
    const WgmmaRow* wide = on_tensor_cores && plan_.target.has(Feature::wgmma) ? find_wgmma(given) : nullptr;
    if (wide != nullptr && std::max(rows, columns) > 32 && warps_.value % 4 == 0) {
      // Only the first operand has 64 rows, and only it can come from registers.
      const bool computes_second = plain_load(op, op.values[0]) != nullptr && plain_load(op, op.values[1]) == nullptr &&
                                   !is_from_products(op.values[1]) && columns >= 64;
      product.m_axis = rows <= 32 || computes_second ? 1 : 0;
      product.engine = Engine::wgmma;
      product.row = {ir::Intrinsic::wgmma, 64, 16, wide->k(), given, wide->sum};
      return;
    }
    product.row = on_tensor_cores ? best_mma(given, plan_.target) : MmaRow{};
    // f16 holds every fp8 value.
    if (product.row.k == 0 && given.is_float() && given.bits() == 8)
      product.row = best_mma(product.operand = dtype_of<f16>, plan_.target);
    if (product.row.k > 0) {
      product.engine = Engine::mma;
      product.m_axis = rows <= 8 && columns > 8 ? 1 : 0;
    } else {
      product.row = {{},
                     std::min(4, power_of_two_from(rows)),
                     std::min(4, power_of_two_from(columns)),
                     4,
                     given,
                     op.targets[0]->dtype};
    }
  }

  int choose_threads() {
    std::int64_t largest = 1;
    std::int64_t words = 0;
    each_op(plan_.root, [&](const Op& op) {
      if (op.kind == Op::Kind::dot) return;
      largest = std::max(largest, op.size());
      if (op.kind == Op::Kind::map) words = std::max(words, op.size() * op.targets[0]->dtype.bytes() / 4);
    });
    const auto fits = [&](int threads) { return words / threads + 2 * other_registers <= register_budget(threads); };
    if (products_.empty()) {
      const int least = std::clamp(power_of_two_from(largest) / 4, warp_size, warpgroup_size);
      // Fewer threads spend fewer of the registers on their other values.
      int threads = std::clamp(power_of_two_from(largest) / 32, least, max_cta_threads);
      while (threads > 2 * warpgroup_size && words / threads + 4 + other_registers > register_budget(threads))
        threads /= 2;
      return threads;
    }
    int groups = 0;
    int sums = 0;
    int most_sums = 128;
    for (const Op* op : products_) {
      const int bands = divide_up(op->axes[op->product.m_axis].capacity, 64);
      const bool is_wide = op->axes[1 - op->product.m_axis].capacity >= 256;
      if (op->product.engine == Engine::wgmma) groups = std::max(groups, bands == 3 ? 3 : bands > 1 || is_wide ? 2 : 1);
      sums += op->axes[0].capacity * op->axes[1].capacity * op->targets[0]->dtype.bytes() / 4;
      // Operands that are deep or computed, and sums that are not added in place, take registers too.
      const auto is_computed = [&](const Expr& operand) { return plain_load(*op, operand) == nullptr; };
      const bool is_deep =
          op->product.engine == Engine::mma && op->axes[2].capacity * op->product.operand.bytes() > 128;
      if (op->product.engine == Engine::fma || is_deep || op->defines || ranges::any_of(op->values, is_computed))
        most_sums = 64;
    }
    if (!fits(warpgroup_size)) return std::max(groups, 2) * warpgroup_size;
    if (groups > 0) return (groups == 1 && sums > 160 * warpgroup_size ? 2 : groups) * warpgroup_size;
    return sums > most_sums * warpgroup_size ? 2 * warpgroup_size : warpgroup_size;
  }

  /// Warps that share an operand each compute it, so one that is computed is shared by fewer.
  int cost(const Op& op, int side) {
    return op.product.engine == Engine::mma && plain_load(op, op.values[side]) == nullptr ? 8 : 1;
  }

  /// Shares out the threads, warps or warpgroups. Those that find no work hold copies.
  void arrange(Op& op) {
    Product& product = op.product;
    MmaRow& row = product.row;
    const int m = product.m_axis;
    const int n = 1 - m;
    const bool is_wgmma = product.engine == Engine::wgmma;
    const int rows = op.axes[m].capacity;
    const int columns = round_up(op.axes[n].capacity, is_wgmma ? 16 : 1);
    int units = plan_.threads / (is_wgmma ? warpgroup_size : product.engine == Engine::mma ? warp_size : 1);
    int copies = 1;
    for (int factor = 2; units > 1; ++factor) {
      for (; units % factor == 0; units /= factor) {
        const bool has_rows = rows > row.m * product.units_m;
        const bool has_columns =
            is_wgmma ? columns % (64 * factor * product.units_n) == 0 : columns > row.n * product.units_n;
        const bool prefers_rows = is_wgmma || (keeps_rows_ && product.engine == Engine::mma) ||
                                  rows * cost(op, m) / product.units_m >= columns * cost(op, n) / product.units_n;
        // The lanes of a warp are a power of two along each axis.
        const bool is_in_warp = product.engine == Engine::fma && factor > 2;
        (is_in_warp                                   ? copies
         : has_rows && (prefers_rows || !has_columns) ? product.units_m
         : has_columns                                ? product.units_n
                                                      : copies) *= factor;
      }
    }
    if (is_wgmma) {
      const int own = columns / product.units_n;
      const int unit = own <= 256 ? own : own % 64 == 0 ? 64 : own % 32 == 0 ? 32 : 16;
      for (row.n = std::min(own, 256) / unit * unit; own % row.n != 0;) row.n -= unit;
    }
    product.steps_m = divide_up(rows, row.m * product.units_m);
    product.steps_n = divide_up(columns, row.n * product.units_n);
    product.steps_k = divide_up(op.axes[2].capacity, row.k);

    MmaAtom atom{{{}, {{row.k, 1, 2}, {row.m, 1, m}}},
                 {{}, {{row.k, 1, 2}, {row.n, 1, n}}},
                 {{}, {{row.n, 1, n}, {row.m, 1, m}}}};
    if (product.engine != Engine::fma) atom = atom_of({row.op, std::min(row.m, 16), 8, row.k, row.operand}, m, n, 2);
    // Units take turns along each axis, but a warpgroup's columns are one block.
    const Mode units_m{product.units_m, row.m, m};
    const Mode units_n{product.units_n, is_wgmma ? row.n * product.steps_n : row.n, n};
    Modes above = product.engine == Engine::fma ? Modes{units_n, units_m} : Modes{units_m, units_n};
    if (is_wgmma) above.insert(above.begin(), {4, 16, m});
    above.push_back({copies, 0});
    const Mode steps_m{product.steps_m, row.m * product.units_m, m};
    const Mode steps_n =
        is_wgmma ? Mode{row.n / 8 * product.steps_n, 8, n} : Mode{product.steps_n, row.n * product.units_n, n};
    const Mode steps_k{product.steps_k, row.k, 2};
    const auto spread = [&](const Distribution& one, const Modes& steps, int absent) {
      const Distribution all{tile::product(one.threads, above), tile::product(one.values, steps)};
      return restricted(all, ~only(absent)).layout;
    };
    op.layout = spread(atom.c, {steps_n, steps_m}, 2);
    product.a = spread(atom.a, {steps_m, steps_k}, n);
    product.b = spread(atom.b, {steps_n, steps_k}, m);
  }

  /// Makes `op.values[side]` a matrix of the instruction's type, whose sides are whole instructions, and which holds
  /// zeros past the product's depth.
  void prepare_operand(Op& op, int side) {
    const Product& product = op.product;
    const bool is_first = side == product.m_axis;
    const Distribution& wanted = is_first ? product.a : product.b;
    const Expr operand = op.values[side];
    const ir::BufferLoad* access = as_read(operand);
    const bool must_end_in_k = product.engine == Engine::wgmma && !find_wgmma(product.operand)->transposes();
    const bool ends_in_k =
        access == nullptr || (op.axes_of(access->indices.back()) & only(2)) != 0 || op.axes[side].capacity == 1;
    const int k = must_end_in_k || ends_in_k || (product.engine == Engine::mma && product.operand.bits() != 16) ? 1 : 0;

    Op* source = plain_load(op, operand);
    const auto is_deep_as = [&](const Axis& own) {
      return plan_.scalars.at_least(op.axes[2].extent, own.extent, own.capacity);
    };
    bool in_registers = false;
    if (source == nullptr || operand->dtype != product.operand || (k == 1) != ends_in_k ||
        !is_deep_as(source->axes[k])) {
      const int words = tile::size_of(wanted.values) * product.operand.bytes() / 4;
      const bool is_chained = is_from_products(operand);
      const bool can =
          product.engine == Engine::mma || (product.engine == Engine::wgmma && is_first && product.operand.bytes() < 4);
      // Sums are an operand as they lie only if their rows stay rows.
      const bool keeps_lanes = is_first && product.units_n == 1 && ends_in_k == (products_[0]->product.m_axis == 0);
      in_registers = can && words <= 64 && (is_chained ? keeps_lanes : plan_.may_assume);
      source = &copy_operand(op, side, k);
    }
    TileInfo& tile = plan_.info(source->targets[0]);
    tile.zeroed |= only(k);
    tile.is_shared = !in_registers;
    tile.feeds_wgmma = tile.feeds_wgmma || product.engine == Engine::wgmma;
    tile.reason = concat("an operand of ", name_of(product));
    if (product.engine == Engine::fma && k == 1)
      tile.row_shift = std::countr_zero(static_cast<unsigned>(is_first ? product.row.m : product.row.n));
    for (int d = 0; d < 2; ++d) {
      const int size =
          round_up(coverage(wanted, d == k ? 2 : side), d == 1 && !in_registers ? 32 / product.operand.bytes() : 1);
      source->axes[d].padded = std::max(source->axes[d].padded, size);
    }
    const Subscripts subscripts = k == 1 ? Subscripts{{side}, {2}} : Subscripts{{2}, {side}};
    if (in_registers) tile.layout = project(wanted, subscripts).value_or(Projection{}).layout;
    op.values[side] = element(source->targets[0], {op.axes[subscripts[0].axis].var, op.axes[subscripts[1].axis].var});
  }

  /// The copy is made where its source is, if that is never assigned and the product is as deep as it is.
  Op& copy_operand(Op& op, int side, int k) {
    const Expr& operand = op.values[side];
    std::vector<Axis> axes = k == 1 ? std::vector{op.axes[side], op.axes[2]} : std::vector{op.axes[2], op.axes[side]};
    const ir::BufferLoad* access = as_read(operand);
    const Op* origin =
        access != nullptr && plan_.info(access->buffer).writes == 1 ? plan_.info(access->buffer).definition : nullptr;
    Op copy = definition("operand", axes, cast_to(op.product.operand, operand), op.span);
    if (origin == nullptr || !is_permutation(copy, *access) || copy.long_axes() != (only(0) | only(1)))
      return plan_.insert(std::move(copy), op, false);
    const std::vector<Axis> sides = origin->sides();
    for (int d = 0; d < length(sides); ++d) {
      const AxisSet used = copy.axes_of(access->indices[d]);
      if (used == 0) continue;
      Axis& own = axes[std::countr_zero(used)];
      if (own.capacity != sides[d].capacity ||
          (used == only(k) && !plan_.scalars.at_least(own.extent, sides[d].extent, own.capacity)))
        return plan_.insert(std::move(copy), op, false);
      own.extent = sides[d].extent;
    }
    copy.axes = axes;
    return plan_.insert(std::move(copy), *origin, true);
  }

  /// Where another product has the same sums in another layout, this one adds to a copy.
  void claim_target(Op& op) {
    const ir::Buffer given = op.targets[0];
    // A reduction or a scan has a layout of its own too, and so gets a tile of its own.
    if (Op& first = *plan_.info(given).definition; first.kind == Op::Kind::reduce || first.kind == Op::Kind::scan) {
      const std::vector<Axis> sides = first.sides();
      const ir::Buffer own = new_tile(given->name, given->dtype, sides, given->span);
      *ranges::find_if(first.targets, [&](const ir::Buffer& each) { return each.same_as(given); }) = own;
      plan_.insert({Op::Kind::map, first.span, sides, {given}, {element_at(own, sides)}}, first, true);
      plan_.count_uses();
    }
    if (const auto& other = plan_.info(given).layout; other && op.layout && !same_layout(*other, *op.layout)) {
      const std::vector<Axis> sides = plan_.info(given).definition->sides();
      op.targets = plan_.insert(definition(given->name, sides, element_at(given, sides), op.span), op, false).targets;
      plan_.insert({Op::Kind::map, op.span, sides, {given}, {element_at(op.targets[0], sides)}, false}, op, true);
    }
    TileInfo& sums = plan_.info(op.targets[0]);
    sums.layout = op.layout;
    sums.feeds_wgmma = op.product.engine == Engine::wgmma;
    sums.reason = concat("the sums of ", name_of(op.product));
  }

  Plan& plan_;
  Hint warps_;
  std::vector<Op*> products_;
  NodeMap<bool> from_products_;  // The tiles that are computed from a product.
  bool keeps_rows_ = false;      // One of those is reduced or multiplied, so a warp should have whole rows.
};

}  // namespace tirpp::detail::tiling
