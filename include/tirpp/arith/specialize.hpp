// Binding a function's extents and scalar parameters to constants.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp {

/// A name and a host number: `{"n", 1024}`.
struct Binding {
  std::string name;      ///< The name of an extent or of a scalar parameter.
  detail::Number value;  ///< The constant that replaces it.
};

/// `function` with the named extents and scalar parameters replaced by constants. A bound scalar is no longer a
/// parameter. Throws `BuildError` if a name is unknown or given twice, or if a value does not fit.
ir::PrimFunc specialize(const ir::PrimFunc& function, const std::vector<Binding>& bindings, Span span = Span::here());

namespace detail {

struct Environment;

/// The variables that a launch gives values to, each once: scalar parameters, extents and strides.
std::vector<ir::Ptr<ir::Var>> launch_variables(const ir::PrimFunc& function);

/// An environment that knows which those are.
Environment launch_environment(const ir::PrimFunc& function);

}  // namespace detail
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/arith/specialize.ipp"
#endif
