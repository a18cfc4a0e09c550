// Specialisation: substitute, then fold.
#pragma once

#include <optional>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp {

TIRPP_INLINE std::vector<ir::Ptr<ir::Var>> detail::launch_variables(const ir::PrimFunc& function) {
  std::vector<ir::Ptr<ir::Var>> variables;
  const auto add = [&](const ir::Expr& expr) {
    const auto* var = expr.as<ir::Var>();
    if (var == nullptr || detail::ranges::any_of(variables, [&](const auto& known) { return known.get() == var; }))
      return;
    variables.emplace_back(var);
  };
  for (const ir::Param& param : function.params()) {
    if (!param.buffer) add(param.var);
  }
  for (const ir::Param& param : function.params()) {
    if (!param.buffer) continue;
    for (const ir::Expr& extent : param.buffer->shape) add(extent);
    for (const ir::Expr& stride : param.buffer->strides) add(stride);
  }
  return variables;
}

TIRPP_INLINE detail::Environment detail::launch_environment(const ir::PrimFunc& function) {
  Environment known;
  for (const auto& variable : launch_variables(function)) known.values.emplace_back(variable.get(), 0);
  return known;
}

TIRPP_INLINE ir::PrimFunc specialize(const ir::PrimFunc& function, const std::vector<Binding>& bindings, Span span) {
  using detail::concat;
  const auto variables = detail::launch_variables(function);
  const auto name_of = [](const ir::Ptr<ir::Var>& var) { return var->name; };
  detail::NodeMap<ir::Expr> constants;
  for (const Binding& binding : bindings) {
    const auto refuse = [&](const std::string& why) {
      return BuildError(span, concat("cannot specialize '", binding.name, "' of ", function.name(), ": ", why));
    };
    const auto named = detail::ranges::count(variables, binding.name, name_of);
    if (named == 0)
      throw refuse(concat("its extents and scalar parameters are (", detail::join(variables, name_of), ')'));
    if (named > 1) throw refuse("several extents or parameters have that name");
    const ir::Var& var = **detail::ranges::find(variables, binding.name, name_of);
    const auto value = detail::fit(binding.value, var.dtype);
    if (!value || (var.is<ir::SizeVar>() && value->integer() < 0)) {
      throw refuse(concat(detail::to_string(binding.value), " does not fit ",
                          var.is<ir::SizeVar>() ? "an extent of " : "", var.dtype.name()));
    }
    if (!constants.try_emplace(&var, ir::constant(*value, span)).second) throw refuse("it is given twice");
  }

  const ir::PrimFunc bound = ir::rewrite(
      function,
      [&](const ir::Var& var) -> std::optional<ir::Expr> {
        auto* const known = constants.find(&var);
        return known == constants.end() ? std::nullopt : std::optional(known->second);
      },
      [](const ir::ExprNode& node) { return detail::fold(ir::Expr(&node)); });
  ir::Function result = *bound.node();
  detail::ranges::erase_if(result.params, [&](const ir::Param& param) { return constants.contains(param.var.get()); });
  return ir::make(std::move(result));
}

}  // namespace tirpp
