// A function as its own recipe.
#pragma once

#include "tirpp/ir/function.hpp"

namespace tirpp::ir {

TIRPP_INLINE Source::Source(const PrimFunc& function) : make_([function](Target) { return function; }) {}

}  // namespace tirpp::ir
