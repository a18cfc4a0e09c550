// Stores the large result of a `wgmma` in two halves. It passes through shared memory on its way out, and the whole of
// it would take the room of a pipeline's stage.
#pragma once

#include <vector>

#include "tirpp/detail/tiling/distributions.hpp"
#include "tirpp/detail/tiling/plan.hpp"

namespace tirpp::detail::tiling {

/// An axis of which each thread has as much in the first half as in the second, or -1.
inline int axis_to_halve(const Op& product, const Op& store) {
  for (int a = 1; a >= 0 && product.layout; --a) {
    const int size = store.axes[a].capacity;
    const auto is_outermost = [&](const Mode& mode) {
      return mode.axis == a && mode.size % 2 == 0 && mode.size * mode.stride == size;
    };
    if (store.axes[1 - a].capacity == product.axes[1 - a].capacity && size == product.axes[a].capacity &&
        size % 64 == 0 && ranges::any_of(product.layout->values, is_outermost))
      return a;
  }
  return -1;
}

inline void store_in_halves(Plan& plan, Op& store, int along) {
  const Op whole = store;
  const int size = whole.axes[along].capacity / 2;
  for (const int start : {0, size}) {
    const auto moved = [&](const Expr& expr) {
      return at_indices(expr, whole.axes, [&](int a) { return Term(whole.axes[a].var) + (a == along ? start : 0); });
    };
    Op half = whole;
    const Term extent = whole.axes[along].extent;
    half.axes[along] = {whole.axes[along].var, start == 0 ? least(extent, size) : most(extent - start, 0), size, size};
    const Op& panel = plan.insert(definition("panel", half.axes, moved(whole.values[0]), whole.span), store, false);
    half.values = {element_at(panel.targets[0], half.axes)};
    half.place = moved(whole.place);
    start == 0 ? void(plan.insert(half, store, false)) : void(store = half);
  }
}

inline void split_stores(Plan& plan) {
  constexpr int most_bytes = 32 * 1024;
  std::vector<Op*> ops;
  each_op(plan.root, [&](Op& op) { ops.push_back(&op); });
  const Op* product = nullptr;
  for (Op* op : plan.may_assume ? ops : std::vector<Op*>{}) {
    if (op->kind == Op::Kind::dot) product = op->product.engine == Product::Engine::wgmma ? op : nullptr;
    const ir::BufferLoad* value = op->kind == Op::Kind::store ? as_read(op->values[0]) : nullptr;
    if (product == nullptr || value == nullptr || op->axes.size() != 2 || !is_identity(*op, *value) ||
        !subscripts_of(*op, *op->memory()) || ranges::any_of(op->memory()->indices, reads_buffers) ||
        value->dtype.bytes() > 2 || op->size() * value->dtype.bytes() <= most_bytes)
      continue;
    if (const int along = axis_to_halve(*product, *op); along >= 0) store_in_halves(plan, *op, along);
  }
  plan.count_uses();
}

}  // namespace tirpp::detail::tiling
