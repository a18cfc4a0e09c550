// The operands of wgmma.
#pragma once

#include <vector>

#include "tirpp/lang/tensor_cores.hpp"

namespace tirpp::detail {

TIRPP_INLINE void add_matrix(std::vector<Argument>& operands, const SharedMatrix& matrix) {
  operands.push_back(matrix.start);
  for (const int field : {matrix.swizzle, matrix.stride_bytes, matrix.leading_bytes, matrix.transposed ? 1 : 0})
    operands.push_back(constant_operand(field));
}

}  // namespace tirpp::detail
