// What the other passes rely on: a function with no result, and types that can be computed with.
#pragma once

#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

inline ir::PrimFunc check_types(const ir::PrimFunc& function, Target /*target*/) {
  if (const DataType result = function.node()->return_type.dtype; !result.is_void()) {
    refuse_lowering(*function.node(), "a function that returns ", result.name(),
                    ": a launch has no result, so store it to a buffer");
  }
  const auto check = [](const ir::Node& node) {
    if (!node.dtype.has_code(TypeCode::handle) && !is_runnable(node.dtype))
      refuse_lowering(node, "the type ", node.dtype.name());
  };
  for (const ir::Param& param : function.params()) check(*param.var);
  ir::visit(function, check);
  return function;
}

}  // namespace tirpp::detail
