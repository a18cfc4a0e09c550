// Computing scalar expressions on the host: constant folding, and the sizes that a launch needs.
#pragma once

#include <utility>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

/// The values of some variables, and of `sm_count()` and `max_active_clusters()`.
struct Environment {
  Vector<std::pair<const ir::Var*, Bits>> values;
  int sm_count = 0;
  int max_active_clusters = 0;

  [[nodiscard]] const Bits* find(const ir::Var& var) const {
    for (const auto& [known, bits] : values) {
      if (known == &var) return &bits;
    }
    return nullptr;
  }
};

/// Whether the host can compute `expr` before a launch, given the variables of `known`.
bool is_host_computable(const ir::Expr& expr, const Environment& known);

/// The value of a host-computable expression. Throws `LaunchError` on an overflow, a division by zero or a bad shift.
Number evaluate(const ir::Expr& expr, const Environment& environment);

/// `expr` as a constant if all of its operands are constants. One that faults stays as it is, for the simulator to
/// report, and so does a math function, whose last bit may differ on the GPU, and any type that is not runnable.
ir::Expr fold(const ir::Expr& expr);

/// "signed overflow", and so on.
const char* describe(Fault fault);

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/arith/evaluate.ipp"
#endif
