// The code of loads, stores and elementwise operations.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "tirpp/detail/tiling/alignment.hpp"
#include "tirpp/detail/tiling/elements.hpp"

namespace tirpp::detail::tiling {

class ElementwiseEmitter {
 public:
  ElementwiseEmitter(Context& context, const Op& op, bool is_interior)
      : context_(context), code_(context.code), op_(op), own_(context, op, is_interior) {}

  /// Tells whether it has left copies in flight.
  bool run() {
    if (op_.width == 1 || op_.edge_in_vectors || own_.is_full(op_.unit_axis)) return emit();
    bool has_copies = false;
    const auto arm = [&](bool is_whole) {
      edge_is_whole_ = is_whole;
      has_copies = emit() || has_copies;
    };
    code_.when(equals(Term(op_.axes[op_.unit_axis].extent) % op_.width, 0), [&] { arm(true); }, [&] { arm(false); });
    return has_copies;
  }

 private:
  bool emit() {
    if (op_.kind == Op::Kind::extract) {
      code_.bind(op_.result, own_.scalar(own_.values[0], 0));
    } else if (op_.kind == Op::Kind::store) {
      store();
    } else if (const TileInfo& tile = context_.plan.info(op_.targets[0]); !tile.is_shared) {
      to_registers(tile.registers);
    } else if (op_.is_load()) {
      return load_to_shared(tile);
    } else {
      const Registers held = context_.temporary("held", op_.targets[0]->dtype, own_.count);
      to_registers(held);
      store_shared(context_, {tile, own_.layout, held, own_.count});
      if (tile.feeds_wgmma) code_.run(ir::Intrinsic::fence_proxy_async);
    }
    return false;
  }

  /// How many elements each access to the buffer moves, which the launch is then made to check. What several threads
  /// read is too little to be worth a narrow vector.
  int width(int most = 16) {
    if (op_.unit_axis < 0) return 1;
    const bool at_edge = !own_.is_full(op_.unit_axis) && !edge_is_whole_;
    const int bytes = op_.memory()->dtype.bytes();
    const int run = std::gcd(std::gcd(run_along(own_.layout, op_.unit_axis), op_.width), most);
    if ((at_edge && !op_.edge_in_vectors) || (has_copies(own_.layout) && run * bytes < 16 && own_.count > run))
      return 1;
    assume_width(context_.plan, op_, run, at_edge);
    return run;
  }

  [[nodiscard]] Expr in_memory(const Term& value, int lanes) const {
    std::vector<Expr> indices = op_.memory()->indices;
    for (Expr& index : indices) index = own_.buffer_index(index, value);
    return element(op_.memory()->buffer, std::move(indices), lanes, op_.span);
  }

  void store() {
    const int lanes = width();
    code_.when(conjunction(context_.is_real, context_.is_first_copy(own_.layout)), [&] {
      code_.unroll(own_.count / lanes, [&](const Term& group) {
        code_.when(own_.inside(all_axes, group * lanes), [&] {
          const Expr value = own_.vector(own_.values[0], group, lanes);
          const Expr place = in_memory(group * lanes, lanes);
          op_.atomic ? code_.add(atomic_update(op_, place, value)) : code_.store(place, value);
        });
      });
    });
  }

  /// `lanes` elements as `dtype`, or zeros past the edge.
  [[nodiscard]] Expr loaded(const Term& value, int lanes, DataType dtype) const {
    const Expr bits = reinterpreted(dtype, in_memory(value, lanes));
    const Expr exists = own_.inside(all_axes, value);
    return exists ? or_zero(bits, exists) : bits;
  }

  bool load_to_shared(const TileInfo& tile) {
    const SharedPlaces places(context_, tile, own_.layout);
    const int lanes = width(op_.unit_axis + 1 == length(op_.axes) ? places.width() : 1);
    const DataType dtype = op_.targets[0]->dtype.with_lanes(lanes);
    const bool is_async =
        dtype.bytes() >= 4 && context_.plan.may_assume && context_.plan.target.has(Feature::cp_async) &&
        op_.memory()->buffer->scope() == ir::StorageScope::global && !dtype.is_bool() &&
        !context_.plan.written.has(op_.memory()->buffer) && op_.unit_axis >= 0 && !has_faulting_index();
    const DataType moved = lanes > 1 && dtype.bytes() >= 4 ? dtype_of<unsigned>.with_lanes(dtype.bytes() / 4) : dtype;
    const auto copy = [&](const Term& group) {
      const Term value = group * lanes;
      code_.when(places.stores(value), [&] {
        if (!is_async) return code_.store(places.at(value, lanes), reinterpreted(dtype, loaded(value, lanes, moved)));
        const Expr exists = own_.inside(all_axes, value);
        code_.run(ir::Intrinsic::cp_async, {address(places.at(value, 1, lanes)), address(in_memory(value, 1)),
                                            exists ? exists : truth(true), Term(dtype.bytes())});
      });
    };
    // Unrolled, the addresses of many single elements would take more registers than a kernel can spare.
    if (lanes == 1 && op_.reads.empty() && own_.count > 8) {
      constexpr int together = 4;
      const int inner = std::gcd(own_.count, together);
      code_.loop(ir::ForKind::serial, 0, own_.count / inner, [&](const Term& outer) {
        code_.unroll(inner, [&](const Term& each) { copy(outer * inner + each); });
      });
    } else {
      code_.unroll(own_.count / lanes, copy);
    }
    if (tile.feeds_wgmma && !is_async) code_.run(ir::Intrinsic::fence_proxy_async);
    return is_async;
  }

  /// `cp.async` works out an address even where it reads nothing.
  [[nodiscard]] bool has_faulting_index() const {
    return ranges::any_of(op_.memory()->indices, [&](const Expr& index) {
      const Expr& bare = index->is<ir::Cast>() ? index.as<ir::Cast>()->value : index;
      return may_fault(op_, index) || (reads_tiles(index) && as_read(bare) == nullptr);
    });
  }

  void to_registers(const Registers& to) {
    const int lanes = op_.is_load() ? width() : 1;
    if (lanes > 1 && lanes >= to.pack) {
      return code_.unroll(own_.count / lanes, [&](const Term& group) {
        to.set(code_, group,
               code_.let("loaded", loaded(group * lanes, lanes, to.array->dtype.with_lanes(lanes / to.pack))));
      });
    }
    if (op_.is_load()) {
      return context_.fill(to, own_.count, [&](const Term& value) { return loaded(value, 1, to.dtype); });
    }
    const bool has_guards = has_any_edge();
    if (!has_guards && own_.is_in(own_.values[0], to)) return;
    code_.when(is_needed(), [&] {
      const int step = std::max(to.pack, own_.widest_pack());
      code_.unroll(own_.count / step, [&](const Term& group) {
        for (int word = 0; word < step / to.pack; ++word) {
          const Term index = group * (step / to.pack) + word;
          to.set(code_, index,
                 has_guards || has_effect(own_.values[0]) ? guarded_word(to, index)
                                                          : own_.vector(own_.values[0], index, to.pack));
        }
      });
    });
  }

  [[nodiscard]] bool has_any_edge() const {
    for (int a = 0; a < length(op_.axes); ++a) {
      if ((own_.guarded & only(a)) != 0 && own_.has_edge(a)) return true;
    }
    return false;
  }

  /// Past the edge, an assignment keeps what is there, and a new tile has zeros.
  Expr guarded_word(const Registers& to, const Term& word) {
    const Expr& whole = own_.values[0];
    const bool converts = op_.defines && to.pack > 1 && whole->is<ir::Cast>();
    const Expr& value = converts            ? whole.as<ir::Cast>()->value
                        : has_effect(whole) ? whole.as<ir::Call>()->args[0]
                                            : whole;
    std::vector<Expr> lanes;
    for (int lane = 0; lane < to.pack; ++lane) {
      const Term index = word * to.pack + lane;
      lanes.push_back(own_.guarded_scalar(value, index, op_.defines ? zero_of(value->dtype) : to.values(index)));
    }
    if (has_effect(whole)) return code_.result_of(ir::Intrinsic::ex2, whole->dtype, lanes);
    return converts ? ir::make<ir::Cast>(whole->dtype.with_lanes(to.pack), joined(lanes)) : joined(lanes);
  }

  /// Whether any lane of the warp has something to change.
  Expr is_needed() {
    if (!op_.only_if) return nullptr;
    const Projection few = restricted(own_.layout, op_.axes_of(op_.only_if));
    const Modes first_value = tile::invert(few.index).value_or(Inverse{})[0];
    const Expr any = code_.variable("needed", truth(false));
    code_.unroll(tile::size_of(few.layout.values), [&](const Term& each) {
      code_.store(any,
                  ir::make<ir::Or>(any, code_.let("own", own_.scalar(op_.only_if, coordinate(first_value, each)))));
    });
    const Expr votes = code_.result_of(ir::Intrinsic::ballot, dtype_of<unsigned>, {Code::all_lanes(), any});
    return ir::make<ir::NE>(votes, zero_of(dtype_of<unsigned>));
  }

  Context& context_;
  Code& code_;
  const Op& op_;
  Elements own_;
  bool edge_is_whole_ = false;  // A branch has found that the extent is a multiple of the width.
};

}  // namespace tirpp::detail::tiling
