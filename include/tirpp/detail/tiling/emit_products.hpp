// The code of a matrix product: `wgmma`, `mma.sync`, or scalar multiply-adds.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/edges.hpp"
#include "tirpp/detail/tiling/transfer.hpp"

namespace tirpp::detail::tiling {

class ProductEmitter {
  using Engine = Product::Engine;

 public:
  ProductEmitter(Context& context, const Op& op)
      : context_(context),
        code_(context.code),
        op_(op),
        product_(op.product),
        row_(op.product.row),
        sums_(context.plan.info(op.targets[0]).registers),
        a_(operand(product_.m_axis, product_.a, row_.m)),
        b_(operand(1 - product_.m_axis, product_.b, row_.n)) {}

  /// A `wgmma` is left in flight, as one group.
  void run() {
    code_.span = op_.span;
    if (product_.engine == Engine::wgmma) return by_warpgroups();
    if (op_.defines) context_.fill(sums_, count_sums(), [&](const Term&) { return zero_of(sums_.dtype); });
    product_.engine == Engine::mma ? by_warps() : by_threads();
  }

 private:
  struct Operand {
    const TileInfo* tile;
    bool ends_in_k;
    Distribution layout;  // In the tile's coordinates.
    int per_step;         // How many values each step along k has.
  };

  [[nodiscard]] int count_sums() const { return tile::size_of(op_.layout.value_or(Distribution{}).values); }

  [[nodiscard]] Operand operand(int side, Distribution layout, int size) const {
    const ir::BufferLoad& access = *as_read(op_.values[side]);
    const bool ends_in_k = op_.axes_of(access.indices[1]) == only(2);
    if (product_.engine == Engine::fma && !ends_in_k) {
      const auto [depth, others] = tile::divide(layout.values, row_.k).value_or(std::pair<Modes, Modes>{});
      const auto [own, steps] = tile::divide(others, size).value_or(std::pair<Modes, Modes>{});
      layout.values = tile::product(tile::product(own, depth), steps);
    }
    const Subscripts subscripts = ends_in_k ? Subscripts{{side}, {2}} : Subscripts{{2}, {side}};
    return {&context_.plan.info(access.buffer), ends_in_k, project(layout, subscripts).value_or(Projection{}).layout,
            tile::size_of(layout.values) / product_.steps_k};
  }

  /// The registers that have the values of `step`, and the first of those.
  std::pair<Registers, Term> held(const Operand& operand, const Term& step) {
    if (!operand.tile->is_shared) return {operand.tile->registers, step * operand.per_step};
    const Registers loaded = context_.temporary("fragment", product_.operand, operand.per_step);
    load_shared(context_, {*operand.tile, operand.layout, loaded, operand.per_step, step * operand.per_step});
    return {loaded, 0};
  }

  void by_warps() {
    code_.unroll(product_.steps_k, [&](const Term& step) {
      const std::array both{held(a_, step), held(b_, step)};
      const auto words = [&](int side, const Term& index, int count) {
        const int values = count * 4 / product_.operand.bytes();
        return reinterpreted(dtype_of<unsigned>.with_lanes(count),
                             both[side].first.values(both[side].second / values + index, values));
      };
      code_.unroll(product_.steps_m, [&](const Term& i) {
        code_.unroll(product_.steps_n, [&](const Term& j) {
          const Expr before = sums_.values(i * product_.steps_n + j, row_.sums());
          code_.store(before, code_.result_of(row_.op, before->dtype,
                                              {words(0, i, row_.a_words()), words(1, j, row_.b_words()), before}));
        });
      });
    });
  }

  void by_threads() {
    const Term steps = (Term(op_.axes[2].extent) + (row_.k - 1)) / row_.k;
    code_.loop(
        ir::ForKind::serial, 0, steps,
        [&](const Term& step) {
          const std::array both{held(a_, step).first, held(b_, step).first};
          const auto factor = [&](int side, const Operand& operand, const Term& block, const Term& own, const Term& k,
                                  int size) {
            const Term index = block * (size * row_.k) + (operand.ends_in_k ? own * row_.k + k : k * size + own);
            return cast_to(sums_.dtype, both[side].values(index));
          };
          code_.unroll(row_.k, [&](const Term& k) {
            code_.unroll(count_sums(), [&](const Term& value) {
              const Term block = value / (row_.m * row_.n);
              const Expr a = factor(0, a_, block / product_.steps_n, value / row_.n % row_.m, k, row_.m);
              const Expr b = factor(1, b_, block % product_.steps_n, value % row_.n, k, row_.n);
              const Expr sum = sums_.values(value);
              if (sums_.dtype.is_float())
                return code_.store(sum, call(ir::Intrinsic::fma, sums_.dtype, {a, b, sum}, op_.span));
              const Expr term = wrapping(*ir::make<ir::Mul>(a, b), a, b);
              code_.store(sum, wrapping(*ir::make<ir::Add>(sum, term), sum, term));
            });
          });
        },
        "k");
  }

  /// The operands that describe the matrix from `own` along m or n, and from `k`.
  void add_matrix(std::vector<Expr>& operands, const Operand& operand, const Term& own, const Term& k) {
    const SharedLayout& shared = operand.tile->shared;
    const Term offset = shared.plain_offset(operand.ends_in_k ? std::vector{own, k} : std::vector{k, own});
    operands.push_back(
        address(element(operand.tile->memory, {context_.start_of(*operand.tile) + offset}, 1, op_.span)));
    for (const int field : {shared.swizzle, 8 * shared.swizzle, operand.ends_in_k ? 16 : shared.rows * shared.swizzle,
                            operand.ends_in_k ? 0 : 1})
      operands.push_back(Term(field));
  }

  void by_warpgroups() {
    const Term down = context_.warpgroup % product_.units_m;
    const Term along = context_.warpgroup / product_.units_m % product_.units_n;
    code_.run(ir::Intrinsic::wgmma_fence);
    code_.unroll(product_.steps_k, [&](const Term& step) {
      code_.unroll(product_.steps_m, [&](const Term& i) {
        code_.unroll(product_.steps_n, [&](const Term& j) {
          std::vector<Expr> operands{address(sums_.slots((i * product_.steps_n + j) * (row_.n / 2))),
                                     op_.defines ? Expr(0 < step) : truth(true), Term(row_.n)};
          add_matrix(operands, b_, (along * product_.steps_n + j) * row_.n, step * row_.k);
          a_.tile->is_shared ? add_matrix(operands, a_, (i * product_.units_m + down) * row_.m, step * row_.k)
                             : operands.push_back(address(a_.tile->registers.slots((step * product_.steps_m + i) * 4)));
          code_.run(a_.tile->is_shared ? ir::Intrinsic::wgmma : ir::Intrinsic::wgmma_registers, std::move(operands));
        });
      });
    });
    code_.run(ir::Intrinsic::wgmma_commit);
  }

  Context& context_;
  Code& code_;
  const Op& op_;
  const Product& product_;
  const MmaRow& row_;
  Registers sums_;
  Operand a_;
  Operand b_;
};

}  // namespace tirpp::detail::tiling
