// The condition of a launch, which the host evaluates. It may ask how the buffer parameters are aligned.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/ir/function.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// No access needs more, and a tuning record tells no more of an address.
inline constexpr int max_tested_alignment = 16;

/// `condition`, with `residue(param, bytes)` in the place of each remainder that `is_aligned` takes of the address of
/// one of `function`'s parameters.
template <class Residue>
ir::Expr without_addresses(const ir::Expr& condition, const ir::PrimFunc& function, Residue residue) {
  return ir::rewrite(condition, [&](const ir::ExprNode& node) -> ir::Expr {
    if (!node.is<ir::Mod>() && !node.is<ir::FloorMod>()) return nullptr;
    const ir::Var* data = pointer_in(*node.as<ir::Binary>()->a);
    const Bits bytes = constant_of(node.as<ir::Binary>()->b).value_or(0).bits;
    if (data == nullptr || !std::has_single_bit(bytes) || bytes > max_tested_alignment) return nullptr;
    for (std::size_t i = 0; i < function.params().size(); ++i) {
      const ir::Param& param = function.params()[i];
      if (param.buffer && param.buffer->data.get() == data) return residue(i, static_cast<int>(bytes));
    }
    return nullptr;
  });
}

}  // namespace tirpp::detail
