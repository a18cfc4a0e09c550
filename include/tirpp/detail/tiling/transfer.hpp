// Moves values between registers and a shared tile: by `ldmatrix` or `stmatrix`, else by the widest vectors.
#pragma once

#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/layout/atoms.hpp"
#include "tirpp/detail/tiling/context.hpp"

namespace tirpp::detail::tiling {

/// The addresses in a shared tile of the elements that a layout gives this thread.
class SharedPlaces {
 public:
  /// `offsets` are added to the coordinates, and none are zeros.
  SharedPlaces(Context& context, const TileInfo& tile, Distribution layout, std::vector<Expr> offsets = {})
      : context_(context), tile_(tile), layout_(std::move(layout)), offsets_(std::move(offsets)) {
    const SharedLayout& shared = tile.shared;
    offsets_.resize(shared.shape.size(), Term(0));
    for (int d = 0; d < length(offsets_); ++d) {
      of_thread_.push_back(context.coordinate(layout_.threads, d));
      if (!stays_inside(tile, layout_, offsets_[d], d)) strays_ |= only(d);
    }
    is_separate_ = strays_ == 0 && shared.separates(layout_) &&
                   ranges::all_of(offsets_, [](const Expr& offset) { return is_integer(offset, 0); });
    start_ = context.start_of(tile);
    if (!is_separate_) return;
    const Term own = context.code.let("own", shared.plain_offset(of_thread_));
    low_ = context.code.let("low", shared.swizzled(own % shared.period()));
    start_ = context.code.let("start", start_ + own / shared.period() * shared.period());
  }

  static bool stays_inside(const TileInfo& tile, const Distribution& layout, const Expr& offset, int d) {
    const auto* known = offset.as<ir::IntImm>();
    return known != nullptr && known->value >= 0 && known->value + coverage(layout, d) <= tile.shared.shape[d];
  }

  /// `lanes` elements from value `value` on. What would lie outside the tile is taken from its edge.
  [[nodiscard]] Expr at(const Term& value, int lanes = 1, int run = 0) const {
    const SharedLayout& shared = tile_.shared;
    std::vector<Term> place;
    for (int d = 0; d < length(offsets_); ++d) {
      place.push_back(is_separate_ ? coordinate(layout_.values, value, d) : position(value, d));
      const int last = shared.shape[d] - (d + 1 == length(offsets_) ? std::max(run, lanes) : 1);
      if ((strays_ & only(d)) != 0) place[d] = cast_to(dtype_of<int>, most(least(place[d], last), 0));
    }
    const Term plain = shared.plain_offset(place);
    const int period = shared.period();
    const Term offset =
        is_separate_ ? (low_ ^ shared.swizzled(plain % period)) + plain / period * period : shared.swizzled(plain);
    return element(tile_.memory, {start_ + offset}, lanes, context_.code.span);
  }

  /// That this thread is the one to store that value. Null is true.
  [[nodiscard]] Expr stores(const Term& value) const {
    Expr holds = context_.is_first_copy(layout_);
    for (int d = 0; d < length(offsets_); ++d) {
      if ((strays_ & only(d)) != 0) holds = conjunction(holds, position(value, d) < tile_.shared.shape[d]);
    }
    return holds;
  }

  /// How many neighbours one access can move.
  [[nodiscard]] int width() const {
    const auto* offset = offsets_.back().as<ir::IntImm>();
    if (offset == nullptr || tile_.shared.dtype.is_bool()) return 1;
    const int run = std::gcd(run_along(layout_, length(offsets_) - 1), 16 / tile_.shared.dtype.bytes());
    return std::gcd(std::gcd(run, tile_.shared.columns), static_cast<int>(offset->value % 16));
  }

 private:
  [[nodiscard]] Term position(const Term& value, int d) const {
    return of_thread_[d] + coordinate(layout_.values, value, d) + offsets_[d];
  }

  Context& context_;
  const TileInfo& tile_;
  Distribution layout_;
  std::vector<Expr> offsets_;
  std::vector<Term> of_thread_;
  AxisSet strays_ = 0;
  bool is_separate_ = false;
  Term start_;
  Term low_;
};

/// The values from `first` on of a layout, as many as `registers` has.
struct Transfer {
  const TileInfo& tile;
  Distribution layout;
  Registers registers;
  int count = 0;
  Term first = 0;
  std::vector<Expr> offsets{};
};

/// Tells whether a matrix instruction could do it. Each lane then names one row of one of the matrices.
inline bool transfer_matrices(Context& context, const Transfer& job, ir::Intrinsic op) {
  const SharedLayout& shared = job.tile.shared;
  const int column = length(shared.shape) - 1;
  const int word = std::max(4 / shared.dtype.bytes(), 1);
  const auto [lanes, warps] = lanes_and_warps(job.layout);
  const auto parts = tile::divide(job.layout.values, word);
  if (column < 1 || !parts || job.count % word != 0 || shared.columns % (4 * word) != 0 || job.registers.pack != word)
    return false;
  for (int d = 0; d <= column; ++d) {
    const Expr offset = job.offsets.empty() ? Term(0) : job.offsets[d];
    const bool is_aligned = d < column || constant_of(offset).value_or(1).bits % (4 * word) == 0;
    if (!is_aligned || !SharedPlaces::stays_inside(job.tile, job.layout, offset, d)) return false;
  }
  const auto copy = ranges::find_if(matrix_copies, [&, &in_warp = lanes](const MatrixCopy& each) {
    const Distribution own = each.layout(shared.dtype, column - 1, column);
    return each.op == op && context.plan.target.has(each.feature) && each.takes(shared.dtype) &&
           tile::coalesce(own.threads) == in_warp && tile::coalesce(own.values) == parts->first;
  });
  if (copy == matrix_copies.end()) return false;
  int matrices = std::gcd(job.count / word, 4);
  while (!tile::divide(parts->second, matrices)) matrices /= 2;
  const auto [together, apart] = tile::divide(parts->second, matrices).value_or(*parts);
  const Modes rows = tile::product(tile::product({{8, 1, column - 1}}, together), {{4 / matrices, 0}});
  const SharedPlaces places(context, job.tile, {tile::product(rows, warps), apart}, job.offsets);
  Code& code = context.code;
  const DataType words = dtype_of<unsigned>.with_lanes(matrices);
  code.when(op == ir::Intrinsic::stmatrix ? context.is_first_copy(job.layout) : nullptr, [&] {
    code.unroll(job.count / word / matrices, [&](const Term& group) {
      const Expr row = address(places.at(job.first / (word * matrices) + group));
      const Expr turned = Term(copy->transposes ? 1 : 0);
      if (op == ir::Intrinsic::ldmatrix)
        return job.registers.set(code, group, code.result_of(op, words, {row, turned}));
      code.run(op, {row, reinterpreted(words, job.registers.values(group, word * matrices)), turned});
    });
  });
  return true;
}

inline void load_shared(Context& context, const Transfer& job) {
  if (transfer_matrices(context, job, ir::Intrinsic::ldmatrix)) return;
  const SharedPlaces places(context, job.tile, job.layout, job.offsets);
  const int width = std::gcd(places.width(), job.count);
  if (width < job.registers.pack || width == 1)
    return context.fill(job.registers, job.count, [&](const Term& value) { return places.at(job.first + value); });
  context.code.unroll(job.count / width, [&](const Term& group) {
    const Expr loaded = places.at(job.first + group * width, width);
    const DataType slots = job.registers.array->dtype.with_lanes(width / job.registers.pack);
    job.registers.set(context.code, group, context.code.let("loaded", reinterpreted(slots, loaded)));
  });
}

inline void store_shared(Context& context, const Transfer& job) {
  if (transfer_matrices(context, job, ir::Intrinsic::stmatrix)) return;
  const SharedPlaces places(context, job.tile, job.layout);
  const int width = places.width() < job.registers.pack ? 1 : places.width();
  context.code.unroll(job.count / width, [&](const Term& group) {
    context.code.when(places.stores(group * width),
                      [&] { context.code.store(places.at(group * width, width), job.registers.values(group, width)); });
  });
}

}  // namespace tirpp::detail::tiling
