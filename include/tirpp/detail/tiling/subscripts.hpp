// The forms of index that the compiler sees through.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "tirpp/detail/tiling/steps.hpp"

namespace tirpp::detail::tiling {

/// An index of the form `axis / divisor + offset`, where the offset is the same for all elements.
struct Subscript {
  int axis = -1;  ///< None, if it is only the offset.
  int divisor = 1;
  Expr offset{};
};
using Subscripts = std::vector<Subscript>;

inline std::optional<Subscript> subscript_of(const Op& op, const Expr& index) {
  if (reads_tiles(index)) return std::nullopt;
  Subscript found;
  for (const auto& [atom, times] : Linear::of(index).terms) {
    if (op.axes_of(atom) == 0) continue;
    const auto* quotient = atom->is<ir::Div>() || atom->is<ir::FloorDiv>() ? atom.as<ir::Binary>() : nullptr;
    const auto* divisor = quotient != nullptr ? quotient->b.as<ir::IntImm>() : nullptr;
    const Expr& var = divisor != nullptr && divisor->value > 0 ? quotient->a : atom;
    if (found.axis >= 0 || times != 1 || !var->is<ir::Var>()) return std::nullopt;
    found = {std::countr_zero(op.axes_of(var)), &var == &atom ? 1 : static_cast<int>(divisor->value)};
  }
  const Expr at_start = at_indices(index, op.axes, [](int) { return Term(0); });
  found.offset = ir::rewrite(at_start, [](const ir::Binary& node) -> Expr {
    return is_index(node.dtype) && node.kind <= ir::Kind::Mul ? index_op(node.kind, node.a, node.b) : fold(Expr(&node));
  });
  return found;
}

/// Nothing unless each index has that form, with an axis of its own.
inline std::optional<Subscripts> subscripts_of(const Op& op, const ir::BufferLoad& access) {
  Subscripts all;
  for (const Expr& index : access.indices) {
    const std::optional<Subscript> each = subscript_of(op, index);
    if (!each || (each->axis >= 0 && ranges::count(all, each->axis, &Subscript::axis) != 0)) return std::nullopt;
    all.push_back(*each);
  }
  return all;
}

/// Whether it reads one element for each of the operation's, with the axes in any order.
inline bool is_permutation(const Op& op, const ir::BufferLoad& access) {
  const std::optional<Subscripts> all = subscripts_of(op, access);
  const auto is_plain = [](const Subscript& each) { return each.divisor == 1 && is_integer(each.offset, 0); };
  return all && ranges::all_of(*all, is_plain) && (op.long_axes() & ~op.axes_of(Expr(&access))) == 0;
}

/// Whether it reads the element that the operation is at.
inline bool is_identity(const Op& op, const ir::BufferLoad& access) {
  if (access.indices.size() != op.axes.size() || !is_permutation(op, access)) return false;
  for (int a = 0; a < length(op.axes); ++a) {
    if ((op.axes_of(access.indices[a]) & ~only(a)) != 0) return false;
  }
  return true;
}

}  // namespace tirpp::detail::tiling
