// The two ways from tile operations to threads.
#pragma once

#include "tirpp/detail/lower/tile_passes.hpp"
#include "tirpp/detail/tiling/compile.hpp"
#include "tirpp/detail/tiling/passes.hpp"
#include "tirpp/detail/tiling/reference.hpp"

namespace tirpp::detail::tiling {

inline ir::PrimFunc compile(const ir::PrimFunc& function, Target target) {
  return compile_function(function, target, nullptr);
}

inline ir::PrimFunc expand(const ir::PrimFunc& function, Target /*target*/) {
  if (!has_tiles(function.body())) return function;
  const Scalars scalars(function);
  return LaunchCutter::run(function, [&](const TileLaunch& launch) { return as_written(launch, scalars); });
}

TIRPP_INLINE void install() {
  static constexpr TilePasses own{compile, expand};
  tile_passes = &own;
}

}  // namespace tirpp::detail::tiling
