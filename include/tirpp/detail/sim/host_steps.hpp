// The steps that leave the simulator: `print`, and the host twins of the author's own code.
#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "tirpp/detail/ir/print_format.hpp"
#include "tirpp/detail/sim/state.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::sim {

inline std::string printed(Number value) {
  if (!value.dtype.is_float()) return to_string(value);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), printf_conversion(value.dtype), float_value(value.dtype, value.bits));
  return text.data();
}

inline void print(Active& lanes, const Step& step) {
  lanes.grid.raise_deferred_fault();
  lanes.each([&](int lane) {
    auto next = lanes.grid.code.lists[step.target].begin();
    const std::string line = printed_line(
        *step.node->as<ir::Call>(), [](const std::string& text) { return text; },
        [&](const ir::Expr& value, int /*lane*/) { return printed({value->dtype.scalar(), lanes.in(*next++)[lane]}); });
    std::fwrite(line.data(), 1, line.size(), stdout);
  });
}

inline void call_twin(Active& lanes, const Step& step) {
  lanes.grid.raise_deferred_fault();
  const ir::Call& call = *step.node->as<ir::Call>();
  const std::vector<Register>& list = lanes.grid.code.lists[step.target];
  Vector<Bits> results(call.dtype.lanes());
  Vector<Bits> arguments(list.size() - results.size());
  lanes.each([&](int lane) {
    for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i] = lanes.in(list[i])[lane];
    (*call.twin)(arguments, results);
    for (std::size_t i = 0; i < results.size(); ++i)
      lanes.out(list[arguments.size() + i])[lane] = from_memory(call.dtype, results[i]);
  });
}

}  // namespace tirpp::detail::sim
