// The pipeline.
#pragma once

#include <array>

#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/lower/bind_threads.hpp"
#include "tirpp/detail/lower/check_lowerable.hpp"
#include "tirpp/detail/lower/check_types.hpp"
#include "tirpp/detail/lower/check_unrolling.hpp"
#include "tirpp/detail/lower/dump.hpp"
#include "tirpp/detail/lower/flatten_indices.hpp"
#include "tirpp/detail/lower/form_launches.hpp"
#include "tirpp/detail/lower/hoist_workspaces.hpp"
#include "tirpp/detail/lower/insert_barriers.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "tirpp/detail/lower/lower_blocks.hpp"
#include "tirpp/detail/lower/lower_buffers.hpp"
#include "tirpp/detail/lower/lower_masks.hpp"
#include "tirpp/detail/lower/place_inits.hpp"
#include "tirpp/detail/lower/plan_launches.hpp"
#include "tirpp/detail/lower/separate_nests.hpp"
#include "tirpp/detail/lower/split_guards.hpp"
#include "tirpp/detail/lower/split_launches.hpp"
#include "tirpp/detail/lower/tile_passes.hpp"
#include "tirpp/detail/lower/vectorize_loops.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/script/script.hpp"

namespace tirpp::detail {

struct Pass {
  std::string_view name;
  ir::PrimFunc (*run)(const ir::PrimFunc&, Target);
  Pipeline first_in = Pipeline::as_written;
};

inline ir::PrimFunc simplify_pass(const ir::PrimFunc& function, Target /*target*/) { return simplify(function); }

inline constexpr std::array passes{
    Pass{"input", check_types},
    Pass{"compile_tiles", compile_tiles, Pipeline::optimized},
    Pass{"expand_tiles", expand_tiles},
    Pass{"auto_schedule", schedule_unbound, Pipeline::optimized},
    Pass{"separate_nests", separate_nests},
    Pass{"place_inits", place_inits},
    Pass{"plan_launches", plan_launches},
    Pass{"lower_blocks", lower_blocks},
    Pass{"insert_barriers", insert_barriers},
    Pass{"split_guards", split_guards},
    Pass{"flatten_indices", flatten_indices, Pipeline::optimized},
    Pass{"lower_buffers", lower_buffers},
    Pass{"lower_masks", lower_masks},
    Pass{"bind_threads", bind_threads},
    Pass{"hoist_workspaces", hoist_workspaces},
    Pass{"check_lowerable", check_lowerable},
    Pass{"split_launches", split_launches},
    Pass{"form_launches", form_launches},
    Pass{"simplify", simplify_pass, Pipeline::optimized},
    Pass{"vectorize_loops", vectorize_loops, Pipeline::optimized},
    Pass{"check_unrolling", check_unrolling, Pipeline::optimized},
};

TIRPP_INLINE Program lower(const ir::PrimFunc& function, Target target, Pipeline pipeline,
                           const PassObserver& observe) {
  ir::verify(function);
  const Dump dump(function, target);
  ir::PrimFunc current = function;
  int number = 0;
  for (const Pass& pass : passes) {
    if (pass.first_in > pipeline) continue;
    current = pass.run(current, target);
    if (dump.wanted()) dump.write(concat(number++, '_', pass.name, ".py"), to_script(current));
    if (observe) observe(pass.name, current);
  }
  return describe_program(function, current, target);
}

}  // namespace tirpp::detail
