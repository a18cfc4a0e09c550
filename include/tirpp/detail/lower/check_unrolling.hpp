// Refuses to ask for more unrolling than NVRTC could finish.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/ir/walk.hpp"

namespace tirpp::detail {

/// How many times the loops around one statement may copy it.
inline constexpr std::int64_t max_unrolled_copies = 16'384;

inline ir::PrimFunc check_unrolling(const ir::PrimFunc& function, Target /*target*/) {
  std::int64_t copies = 1;
  ir::visit(function, [&](const ir::For& loop, ir::Visitor& walk) {
    const std::int64_t outside = copies;
    const auto extent = constant_of(loop.extent);
    const auto step = loop.step ? constant_of(loop.step) : Number(1);
    const bool unrolled = loop.loop_kind == ir::ForKind::unrolled || loop.loop_kind == ir::ForKind::vectorized;
    if (unrolled && extent && step && step->bits != 0 &&
        (extent->dtype.is_unsigned() ? extent->bits > 0 : extent->integer() > 0)) {
      const Bits rounds = (extent->bits - 1) / step->bits + 1;
      if (Wide{rounds} * copies > max_unrolled_copies) {
        refuse_lowering(loop, "this unrolled or vectorized loop of ", rounds, " rounds",
                        copies > 1 ? concat(", inside others that make ", copies, " copies of it") : "", ": at most ",
                        max_unrolled_copies,
                        " copies of a statement are made; split it, and keep the outer part serial");
      }
      copies *= static_cast<std::int64_t>(rounds);
    }
    walk(loop.body);
    copies = outside;
  });
  return function;
}

}  // namespace tirpp::detail
