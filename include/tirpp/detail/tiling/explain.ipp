// A plan in words.
#pragma once

#include <string>
#include <vector>

#include "tirpp/detail/tiling/passes.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/script/script.hpp"
#include "tirpp/tiling/explain.hpp"

namespace tirpp {
namespace detail::tiling {

inline void explain_launch(Plan& plan, std::vector<tile::Choice>& choices) {
  const GridSchedule grid(plan);
  const Span span = plan.launch.span;
  choices.push_back(
      {span, concat(plan.threads / warp_size, " warps compute",
                    plan.has_producer ? ", and a producer warp loads by TMA" : "", "; ", plan.shared_bytes,
                    " bytes of shared memory; ", grid.is_persistent ? "persistent CTAs" : "a CTA for each item of work",
                    grid.is_rasterized ? concat(", rasterised in bands of ", GridSchedule::band) : "",
                    plan.cluster > 1 ? concat(", in clusters of ", plan.cluster) : "")});
  if (!plan.assumptions.empty()) {
    const auto show = [](const Expr& condition) {
      const auto* rest = condition->is<ir::EQ>() ? condition.as<ir::EQ>()->a.as<ir::Mod>() : nullptr;
      if (rest == nullptr) return to_script(condition);
      const std::int64_t factor = constant_of(rest->b).value_or(0).integer();
      const ir::Var* data = pointer_in(*rest->a);
      return data != nullptr ? concat(data->name, " is aligned to ", factor, " bytes")
                             : concat(to_script(rest->a), " is a multiple of ", factor);
    };
    choices.push_back({span, "the launch takes a general variant unless " + join(plan.assumptions, show)});
  }
  each_step(plan.root, [&](const Step& step) {
    if (step.stmt.as<ir::For>() == nullptr || !has_ops(step)) return;
    std::string text;
    for (const auto& pipe : plan.pipes) {
      if (pipe->loop != step.stmt.get()) continue;
      const auto name = [](const Op* load) { return load->memory()->buffer->name; };
      text += concat(text.empty() ? "" : ", and ", join(pipe->loads, name), " in ", pipe->stages, " stages by ",
                     pipe->by_tma ? "TMA" : "cp.async");
    }
    choices.push_back(
        {step.stmt->span,
         concat("this loop loads ", text.empty() ? "nothing ahead" : text,
                rotation_of(plan, step) ? "; its last product overlaps the next iteration's arithmetic" : "")});
  });
  each_op(plan.root, [&](const Op& op) {
    for (const ir::Buffer& target : op.defines ? op.targets : std::vector<ir::Buffer>{}) {
      const TileInfo& tile = plan.info(target);
      const std::string home = !tile.is_shared ? concat(tile.registers.words(), " registers of each thread")
                               : tile.shared.swizzle == 0
                                   ? "shared memory"
                                   : concat("shared memory with a ", tile.shared.swizzle, "-byte swizzle");
      choices.push_back({target->span, concat(target->name, ' ', describe(target), " is in ", home, ": ", tile.reason),
                         tile.layout, tile.shared.swizzle});
    }
  });
}

}  // namespace detail::tiling

TIRPP_INLINE std::string tile::Explanation::text() const {
  std::string all;
  for (const Choice& choice : choices) all += tirpp::detail::concat(choice.span, ": ", choice.text, '\n');
  return all;
}

TIRPP_INLINE tile::Explanation tile::explain(const ir::Source& kernel, Target target) {
  namespace tiling = tirpp::detail::tiling;
  const ir::PrimFunc function = kernel(target);
  ir::verify(function);
  Explanation result;
  std::vector<std::vector<ir::Stmt>> launches(tiling::tile_pipeline.size());
  const auto observe = [&](const tiling::TilePass* pass, tiling::Plan& plan) {
    if (pass == nullptr) return tiling::explain_launch(plan, result.choices);
    if (pass->rewrites) {
      launches[pass - tiling::tile_pipeline.data()].push_back(
          tirpp::detail::device_entry(tiling::StepWriter::write(plan.root, plan.launch), plan.launch.span));
    }
  };
  const ir::PrimFunc lowered = tiling::compile_function(function, target, observe);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const ir::Stmt* next = launches[i].data();
    if (launches[i].empty()) continue;
    result.snapshots.push_back(
        {std::string(tiling::tile_pipeline[i].name),
         tiling::LaunchCutter::run(function, [&](const tiling::TileLaunch&) { return *next++; })});
  }
  result.snapshots.push_back({"threads", lowered});
  return result;
}

}  // namespace tirpp
