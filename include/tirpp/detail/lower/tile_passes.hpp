// The way from lowering to the tile compiler, which only a program that includes <tirpp/tile.hpp> pays for.
#pragma once

#include <atomic>

#include "tirpp/ir/function.hpp"

namespace tirpp::detail {

struct TilePasses {
  ir::PrimFunc (*compile)(const ir::PrimFunc&, Target);
  ir::PrimFunc (*expand)(const ir::PrimFunc&, Target);
};

/// Set when the first tile operation is traced. Shared libraries that hide their symbols have it in common.
[[gnu::visibility("default")]] inline std::atomic<const TilePasses*> tile_passes = nullptr;

/// Gives tile operations their threads, layouts, memories and pipelines.
inline ir::PrimFunc compile_tiles(const ir::PrimFunc& function, Target target) {
  const TilePasses* passes = tile_passes;
  return passes != nullptr ? passes->compile(function, target) : function;
}

/// Lets one thread of each CTA run the tile operations that are left, as they are written.
inline ir::PrimFunc expand_tiles(const ir::PrimFunc& function, Target target) {
  const TilePasses* passes = tile_passes;
  return passes != nullptr ? passes->expand(function, target) : function;
}

}  // namespace tirpp::detail
