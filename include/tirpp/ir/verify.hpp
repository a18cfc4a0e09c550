// The verifier: what makes a tree well formed.
#pragma once

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp::ir {

/// Checks scoping, types and ranks, and throws `BuildError` at the first node that breaks a rule.
/// An expression or a statement may use variables and buffers that it does not define; a function may not.
void verify(const Tree& tree);

}  // namespace tirpp::ir

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/verify.ipp"
#endif
