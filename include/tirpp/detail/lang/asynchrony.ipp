// The operands of TMA.
#pragma once

#include <vector>

#include "tirpp/lang/asynchrony.hpp"

namespace tirpp::detail {

TIRPP_INLINE void tensor_copy(ir::Intrinsic op, Items<Argument> first, const TmaBox& box, Span span) {
  std::vector<Argument> operands(first.begin(), first.end());
  operands.push_back(constant_operand(box.swizzle));
  for (const int side : box.shape) operands.push_back(constant_operand(side));
  build::instruction(op, {}, operands, span);
}

}  // namespace tirpp::detail
