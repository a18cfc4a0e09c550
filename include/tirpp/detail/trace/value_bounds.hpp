// The bounds of a traced integer, while the trace is still going on.
#pragma once

#include "tirpp/detail/arith/facts.hpp"
#include "tirpp/detail/trace/trace.hpp"

namespace tirpp::detail {

/// A value's own tree cannot be made yet, so this makes one in which new variables stand for its leaves and loads.
class ValueBounds {
 public:
  static ValueRange of(Trace& trace, int index) { return Facts().about(ValueBounds(trace).model(index)); }

 private:
  explicit ValueBounds(Trace& trace) : trace_(trace) {}

  ir::Expr model(int index) {
    const TracedValue& value = trace_.values[index];
    if (value.constant) return trace_.expand(index);
    const ir::Expr tree = unbounded(value);
    // An empty grid runs nothing.
    const int least = value.shapes == trace_.scopes[trace_.scope].launch ? 1 : value.least;
    return least < 0 ? tree : ir::make<ir::Max>(tree, make_integer(value.dtype, least, value.span));
  }

  ir::Expr unbounded(const TracedValue& value) {
    const bool goes_on = --nodes_left_ > 0 && is_scalar_integer(value.dtype);
    if (goes_on && value.definition >= 0) return model(value.definition);
    if (goes_on && !value.is_leaf() && value.buffer < 0) {
      Parts parts{trace_, value.span, value.dtype, {}};
      for (const int operand : value.operands) parts.operands.push_back(model(operand));
      return value.make(parts);
    }
    ir::Expr unknown = ir::make<ir::Var>(value.span, value.dtype, "v");
    if (!goes_on || value.loop < 0) return unknown;
    return ir::make<ir::Max>(unknown, model(trace_.scopes[value.loop].owner.operands[0]));
  }

  Trace& trace_;
  int nodes_left_ = 200;
};

}  // namespace tirpp::detail
