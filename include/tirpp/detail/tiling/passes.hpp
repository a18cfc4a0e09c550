// The tile compiler's passes, in order.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "tirpp/detail/tiling/clusters.hpp"
#include "tirpp/detail/tiling/emit_launch.hpp"
#include "tirpp/detail/tiling/hoist.hpp"
#include "tirpp/detail/tiling/infer.hpp"
#include "tirpp/detail/tiling/panels.hpp"
#include "tirpp/detail/tiling/partial_sums.hpp"
#include "tirpp/detail/tiling/products.hpp"
#include "tirpp/detail/tiling/read.hpp"
#include "tirpp/detail/tiling/softmax.hpp"

namespace tirpp::detail::tiling {

inline void read_launch(Plan& plan) {
  StepReader reader(plan.scalars, plan.written);
  plan.root.body = reader.read(plan.launch.grid.empty() ? ir::sequence({plan.launch.prologue, plan.launch.body})
                                                        : plan.launch.prologue);
  if (!plan.launch.grid.empty()) plan.root.body.push_back({nullptr, nullptr, true, reader.read(plan.launch.body)});
}

template <class Pass>
void run_pass(Plan& plan) {
  Pass(plan).run();
}

struct TilePass {
  std::string_view name;
  void (*run)(Plan&);
  bool rewrites = false;  ///< It changes the operations, and not only the plan.
};

inline constexpr std::array tile_pipeline{
    TilePass{"read", read_launch},
    TilePass{"fuse", run_pass<Fusion>, true},
    TilePass{"softmax", run_pass<SoftmaxRewrites>, true},
    TilePass{"hoist", run_pass<Hoisting>, true},
    TilePass{"products", run_pass<ProductPlanner>, true},
    TilePass{"panels", split_stores, true},
    TilePass{"widths", find_widths},
    TilePass{"pipelines", run_pass<PipelinePlanner>},
    TilePass{"clusters", form_clusters},
    TilePass{"layouts", run_pass<LayoutInference>},
    TilePass{"routes", run_pass<RoutePlanner>, true},
    TilePass{"partial sums", run_pass<PartialSums>},
    TilePass{"memory", run_pass<MemoryPlanner>},
};

/// Is shown the plan of each launch's fast variant after each pass, and with no pass once its code is written.
using PlanObserver = Callback<void(const TilePass* pass, Plan& plan)>;

/// The fast variant of a launch, and if that assumes anything of the arguments, the general one for all others.
inline Stmt compile_launch(const ir::PrimFunc& function, const TileLaunch& launch, const Scalars& scalars,
                           Target target, PlanObserver observe) {
  Expr assumed;
  const auto variant = [&](bool may_assume) {
    Plan plan(function, launch, scalars, target, may_assume);
    for (const TilePass& pass : tile_pipeline) {
      pass.run(plan);
      if (observe && may_assume) observe(&pass, plan);
    }
    Stmt code = LaunchEmitter(plan).run();
    if (observe && may_assume) observe(nullptr, plan);
    for (const Expr& condition : plan.assumptions) assumed = conjunction(assumed, condition);
    return code;
  };
  const auto only_if = [&](ir::AttrKey key, const Expr& condition, const Stmt& code) {
    return device_entry(ir::make<ir::AttrStmt>(launch.span, key, condition, code), launch.span);
  };
  const Stmt fast = variant(true);
  if (!assumed) return device_entry(fast, launch.span);
  return ir::sequence({only_if(ir::AttrKey::launch_if, assumed, fast),
                       only_if(ir::AttrKey::rare_launch_if, negated(assumed), variant(false))});
}

inline ir::PrimFunc compile_function(const ir::PrimFunc& function, Target target, PlanObserver observe) {
  if (!has_tiles(function.body())) return function;
  const Scalars scalars(function);
  return LaunchCutter::run(
      function, [&](const TileLaunch& launch) { return compile_launch(function, launch, scalars, target, observe); });
}

}  // namespace tirpp::detail::tiling
