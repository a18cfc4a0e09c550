// What the compiler chose for a kernel of tiles, and why.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/function.hpp"
#include "tirpp/layout/modes.hpp"

namespace tirpp::tile {

/// One choice, about a launch, a loop or a tile.
struct Choice {
  Span span;                             ///< The author's line.
  std::string text;                      ///< What was chosen, and why.
  std::optional<Distribution> layout{};  ///< Of a tile in registers. `to_svg` draws it.
  int swizzle = 0;                       ///< Of a tile in shared memory, in bytes.
};

/// The kernel after a pass.
struct Snapshot {
  std::string pass;       ///< "fuse", "softmax", "hoist", "products", "panels", "routes", or for the result "threads".
  ir::PrimFunc function;  ///< It prints with `to_script`, and `simulate` runs it.
};

/// What `explain` gives. It is about the fast variant of each launch.
struct Explanation {
  std::vector<Choice> choices;      ///< For each launch: its threads, its pipelines, and then each tile.
  std::vector<Snapshot> snapshots;  ///< In order.

  /// A line for each choice.
  [[nodiscard]] std::string text() const;
};

/// Compiles the tiles of `kernel` for `target`, and tells how. It needs no toolkit. Throws what `emit_cuda` does.
Explanation explain(const ir::Source& kernel, Target target = {});

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tiling/explain.ipp"
#endif
