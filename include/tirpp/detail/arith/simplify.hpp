// The simplifier.
#pragma once

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp::detail {

/// Folds constants, applies the rules of rules.hpp, and removes the branches and loops that bounds decide.
/// A run without a fault keeps its result, bit for bit, and gains no fault. Floats, and the extents of buffers,
/// are only folded. No `Ramp` comes to have the stride one, or ceases to.
ir::PrimFunc simplify(const ir::PrimFunc& function);
ir::Expr simplify(const ir::Expr& expr);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/arith/simplify.ipp"
#endif
