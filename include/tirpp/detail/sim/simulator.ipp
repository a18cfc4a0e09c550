// Translation, then the engine.
#pragma once

#include <charconv>

#include <string_view>
#include <utility>

#include "tirpp/detail/sim/engine.hpp"
#include "tirpp/detail/sim/simulator.hpp"
#include "tirpp/detail/sim/translate.hpp"
#include "tirpp/detail/support/setting.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

inline std::int64_t step_limit_or_default(std::int64_t limit) {
  if (limit < 0) throw LaunchError({}, concat("the step limit is ", limit, ", but it must be positive"));
  if (limit > 0) return limit;
  const std::string_view text = trim(setting("TIRPP_STEP_LIMIT"));
  if (text.empty()) return 250'000'000;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (error == std::errc{} && stop == text.data() + text.size() && limit > 0) return limit;
  throw LaunchError({}, concat("TIRPP_STEP_LIMIT is \"", text, "\", but it must be a positive integer"));
}

TIRPP_INLINE Simulated load_simulated(std::shared_ptr<const Program> program) {
  Vector<sim::Code> codes;
  codes.reserve(program->launches.size());
  for (const Launch& launch : program->launches) codes.push_back(sim::Translator(*program, launch).run());
  return [program = std::move(program), codes = std::move(codes)](const BoundArguments& arguments,
                                                                  std::int64_t step_limit, Vector<LineCounts>* counts) {
    step_limit = step_limit_or_default(step_limit);
    // The caller's memory counts as written, and a workspace does not.
    Vector<sim::Written> written(arguments.buffers.size());
    for (std::size_t i = program->given; i < written.size(); ++i) written[i].resize(arguments.buffers[i].bytes);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (arguments.sizes[i].ctas() == 0) continue;
      sim::Engine engine({codes[i], arguments.sizes[i], step_limit, counts != nullptr}, program->launches[i], arguments,
                         written);
      engine.run();
      if (counts != nullptr) engine.report(*counts);
    }
  };
}

}  // namespace tirpp::detail
