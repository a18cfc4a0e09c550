// How a pass refuses.
#pragma once

#include "tirpp/ir/node.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp::detail {

template <class... Text>
[[noreturn]] void refuse_lowering(const ir::Node& node, Text... what) {
  throw CompileError(node.span, concat("cannot lower ", what...));
}

}  // namespace tirpp::detail
