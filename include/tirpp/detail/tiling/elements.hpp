// One thread's view of an operation: its operands in registers, and the expressions for each of its values.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/edges.hpp"
#include "tirpp/detail/tiling/routes.hpp"
#include "tirpp/detail/tiling/transfer.hpp"
#include "tirpp/detail/tiling/unpacking.hpp"

namespace tirpp::detail::tiling {

class Elements {
 public:
  /// Emits the code that brings the operands. With `is_interior`, the operation's `interior_if` holds.
  Elements(Context& context, const Op& op, bool is_interior)
      : layout(op.layout.value_or(Distribution{})),
        count(tile::size_of(layout.values)),
        values(op.values),
        guarded(guarded_axes(context.plan, op)),
        faults(may_fault(op)),
        context_(context),
        op_(op),
        is_interior_(is_interior) {
    for (int a = 0; a < length(op.axes); ++a) {
      of_thread_.push_back(context.coordinate(layout.threads, a));
      wraps_ = wraps_ || has_edge(a);
      runs_.push_back((guarded & only(a)) != 0 && has_edge(a) ? whole_run(a) : 1);
    }
    wraps_ = wraps_ && !faults && op.kind != Op::Kind::store;
    Expr proved;
    for (Expr& value : values) value = is_interior ? without_masks(op, value, proved) : value;
    for (const Read& read : op.reads) views_.push_back(fetch(read));
  }

  [[nodiscard]] Term position(int axis, const Term& value) const {
    return of_thread_[axis] + coordinate(layout.values, value, axis);
  }

  /// An index of a buffer. The thread's part is widened first, so that each value only adds a constant to an address.
  [[nodiscard]] Expr buffer_index(const Expr& index, const Term& value) const {
    const std::optional<Subscript> form = subscript_of(op_, index);
    if (!form || form->axis < 0 || form->divisor != 1 || reads_memory(form->offset)) return scalar(index, value);
    const auto wide = [](const Expr& part) { return Term(cast_to(dtype_of<std::int64_t>, part)); };
    return wide(form->offset) + wide(of_thread_[form->axis]) + wide(coordinate(layout.values, value, form->axis));
  }

  [[nodiscard]] bool is_full(int axis) const { return is_integer(bound(axis), op_.axes[axis].capacity); }

  /// Whether some position along `axis` may not exist.
  [[nodiscard]] bool has_edge(int axis) const {
    return constant_of(bound(axis)).value_or(0).integer() < coverage(layout, axis);
  }

  /// That `value` exists along these axes. Null is true.
  [[nodiscard]] Expr inside(AxisSet axes, const Term& value) const {
    Expr holds;
    for (int a = 0; a < length(op_.axes); ++a) {
      // The thread's part goes to the right, where it is taken off only once.
      if ((axes & only(a)) != 0 && has_edge(a))
        holds =
            conjunction(holds, coordinate(layout.values, value / runs_[a] * runs_[a], a) < bound(a) - of_thread_[a]);
    }
    return holds;
  }

  /// That this position of `axis` exists. Null is true.
  [[nodiscard]] Expr has_position(int axis, const Term& at) const { return has_edge(axis) ? at < bound(axis) : Expr(); }

  [[nodiscard]] Expr scalar(const Expr& expr, const Term& value) const {
    return ir::rewrite(
        expr,
        [&](const ir::Var& var) -> Expr {
          const auto axis = ranges::find_if(op_.axes, [&](const Axis& each) { return each.var.get() == &var; });
          return axis == op_.axes.end() ? nullptr : Expr(position(static_cast<int>(axis - op_.axes.begin()), value));
        },
        [&](const ir::BufferLoad& load, ir::Rewriter& walk) -> Expr {
          if (const View* view = view_of(load)) return view->registers.values(view->index_of(value));
          const ir::Ptr<ir::BufferLoad> own = walk.children(load);
          return is_tile(load.buffer) ? shared_element(*own) : own;
        },
        [&](const ir::Binary& node) { return wraps_ ? wrapping(node, node.a, node.b) : nullptr; });
  }

  /// `expr` where `value` exists along the guarded axes, and `otherwise` elsewhere.
  [[nodiscard]] Expr guarded_scalar(const Expr& expr, const Term& value, const Expr& otherwise) const {
    const Expr holds = inside(guarded, value);
    const Expr own = scalar(expr, value);
    return holds && faults ? call(ir::Intrinsic::if_then_else, own->dtype, {holds, own, otherwise})
                           : choice(holds, own, otherwise);
  }

  /// `lanes` neighbouring values at once. Small floats stay packed, and so convert and compute by pairs.
  [[nodiscard]] Expr vector(const Expr& expr, const Term& group, int lanes) const {
    if (lanes == 1) return scalar(expr, group);
    const View* view = as_read(expr) != nullptr ? view_of(*as_read(expr)) : nullptr;
    if (view != nullptr && view->has_runs_of(lanes))
      return view->registers.values(view->index_of(group * lanes) / lanes, lanes);
    const auto* cast = expr.as<ir::Cast>();
    if (cast != nullptr && (is_narrow(expr->dtype) || is_narrow(cast->value->dtype))) {
      if (const Expr pair = lanes == 2 ? small_integers(*cast, group) : nullptr) return pair;
      return ir::make<ir::Cast>(expr->span, expr->dtype.with_lanes(lanes), vector(cast->value, group, lanes));
    }
    if (const auto* node = expr.as<ir::Binary>(); node != nullptr && is_narrow(expr->dtype))
      return make_binary(node->kind, vector(node->a, group, lanes), vector(node->b, group, lanes), node->span);
    if (const ir::Call* fused = is_narrow(expr->dtype) ? as_call(expr, ir::Intrinsic::fma) : nullptr) {
      std::vector<Expr> operands;
      for (const Expr& operand : fused->args) operands.push_back(vector(operand, group, lanes));
      return call(fused->op, expr->dtype.with_lanes(lanes), std::move(operands), expr->span);
    }
    std::vector<Expr> each;
    for (int lane = 0; lane < lanes; ++lane) each.push_back(scalar(expr, group * lanes + lane));
    return joined(each);
  }

  /// Whether `expr` is just what `registers` already hold.
  [[nodiscard]] bool is_in(const Expr& expr, const Registers& registers) const {
    const View* view = as_read(expr) != nullptr ? view_of(*as_read(expr)) : nullptr;
    return view != nullptr && view->registers.array.same_as(registers.array);
  }

  /// The most values that one word of an operand holds, if they divide the thread's.
  [[nodiscard]] int widest_pack() const {
    int pack = 1;
    for (const View& view : views_)
      pack = count % view.registers.pack == 0 ? std::max(pack, view.registers.pack) : pack;
    return pack;
  }

  const Distribution layout;
  const int count;
  std::vector<Expr> values;
  const AxisSet guarded;
  const bool faults;

 private:
  struct View {
    const Read* read;
    Registers registers;

    [[nodiscard]] Term index_of(const Term& value) const { return coordinate(read->index, value) + read->base; }
    [[nodiscard]] bool has_runs_of(int lanes) const {
      const auto parts = tile::divide(read->index, lanes);
      return parts && parts->first == Modes{{lanes, 1}} && read->base % lanes == 0 && lanes % registers.pack == 0 &&
             ranges::all_of(parts->second, [&](const Mode& mode) { return mode.stride % lanes == 0; });
    }
  };

  static bool is_narrow(DataType dtype) { return dtype.is_float() && dtype.bits() < 32; }

  [[nodiscard]] Term bound(int a) const {
    const Axis& axis = op_.axes[a];
    return is_interior_ && (guarded & only(a)) != 0 && !axis.extent->is<ir::IntImm>() ? Term(axis.capacity)
                                                                                      : Term(axis.extent);
  }

  /// How many of a thread's neighbouring values exist all or none, and so share one test.
  [[nodiscard]] int whole_run(int a) const {
    const int run = run_along(layout, a);
    const auto keeps_runs = [&](const Mode& mode) { return mode.axis != a || mode.stride % run == 0; };
    for (int size = std::gcd(run, 16); size > 1 && ranges::all_of(layout.threads, keeps_runs); size /= 2) {
      const Expr whole = context_.plan.scalars.multiple_if(bound(a), size);
      const auto others = tile::divide(layout.values, run);
      if (whole && context_.plan.is_assumed(whole) && others && ranges::all_of(others->second, keeps_runs)) return size;
    }
    return 1;
  }

  [[nodiscard]] const View* view_of(const ir::BufferLoad& load) const {
    for (const View& view : views_) {
      if (view.read->access->buffer.same_as(load.buffer) && same_indices(view.read->access->indices, load.indices))
        return &view;
    }
    return nullptr;
  }

  /// Null unless `cast` makes a pair of 16-bit floats from small integers.
  [[nodiscard]] Expr small_integers(const ir::Cast& cast, const Term& group) const {
    const std::optional<SmallInteger> small = SmallInteger::of(op_, cast);
    if (!small) return nullptr;
    const std::optional<Nibble> nibble = Nibble::of(op_, small->bits);
    const View* view = nibble ? view_of(*nibble->read) : nullptr;
    const auto pair = view != nullptr ? tile::divide(view->read->index, 2) : std::nullopt;
    if (nibble && pair && pair->first == Modes{{2, 0}} && run_along(layout, nibble->axis) % 2 == 0)
      return small->from_byte(scalar(nibble->word, group * 2), scalar(nibble->shift, group * 2));
    return small->from_pair(scalar(small->bits, group * 2), scalar(small->bits, group * 2 + 1));
  }

  /// An index that lies outside the tile belongs to a position that does not exist, so any element will do.
  [[nodiscard]] Expr shared_element(const ir::BufferLoad& load) const {
    const TileInfo& tile = context_.plan.info(load.buffer);
    std::vector<Term> place;
    for (std::size_t d = 0; d < load.indices.size(); ++d)
      place.emplace_back(cast_to(dtype_of<int>, most(least(load.indices[d], tile.shared.shape[d] - 1), 0)));
    return element(tile.memory, {context_.start_of(tile) + tile.shared.swizzled(tile.shared.plain_offset(place))}, 1,
                   op_.span);
  }

  View fetch(const Read& read) {
    const TileInfo& tile = context_.plan.info(read.access->buffer);
    if (read.route == Route::direct) return {&read, tile.registers};
    Code& code = context_.code;
    if (read.route == Route::loaded) {
      const int needed = tile::size_of(read.layout.values);
      const Registers loaded = context_.temporary("operand", read.access->dtype, needed);
      load_shared(context_, {tile, read.layout, loaded, needed, 0, read.offsets});
      return {&read, loaded};
    }
    const Registers moved = context_.temporary("moved", read.access->dtype, length(read.sources));
    const Modes first_value = tile::invert(read.index).value_or(Inverse{})[0];
    std::vector<Expr> word;
    for (int i = 0; i < length(read.sources); ++i) {
      const Expr own = tile.registers.values(read.sources[i]);
      const int value = tile::coordinates_of(first_value, i)[0];
      word.push_back(
          read.route == Route::moved ? own : code.shuffle(ir::Intrinsic::shfl_idx, own, lane_with(read, tile, value)));
      if (length(word) == moved.pack) moved.set(code, i / moved.pack, joined(std::exchange(word, {})));
    }
    return {&read, moved};
  }

  /// The lane that has what `read` names at `value`.
  [[nodiscard]] Term lane_with(const Read& read, const TileInfo& tile, int value) const {
    const Inverse inverse = tile::invert(lanes_and_warps(tile.layout.value_or(layout)).first).value_or(Inverse{});
    Term lane = 0;
    for (std::size_t d = 0; d < read.access->indices.size(); ++d) {
      if (inverse[d].empty()) continue;
      const Term index = cast_to(dtype_of<int>, scalar(read.access->indices[d], value));
      lane = lane + coordinate(inverse[d], index % tile::size_of(inverse[d]));
    }
    return lane & (warp_size - 1);
  }

  Context& context_;
  const Op& op_;
  bool is_interior_;
  bool wraps_ = false;
  std::vector<Term> of_thread_;
  std::vector<int> runs_;
  std::vector<View> views_;
};

}  // namespace tirpp::detail::tiling
