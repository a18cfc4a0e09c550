// What the passes could not make parallel, and why. They leave the reason on the loop, as an annotation.
#pragma once

#include <string_view>
#include <vector>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/schedule/annotations.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/support/remark.hpp"

namespace tirpp::detail {

inline Remarks remarks_of(const Program& program) {
  Remarks found;
  const auto add = [](std::vector<Remark>& list, const Remark& remark) {
    const auto is_it = [&](const Remark& each) {
      return concat(each.span) == concat(remark.span) && each.reason == remark.reason;
    };
    if (ranges::none_of(list, is_it)) list.push_back(remark);
  };
  for (const Launch& launch : program.launches) {
    const bool has_threads = ranges::any_of(launch.axes, [](const auto& axis) { return bool(axis); });
    int depth = 0;
    ir::visit(launch.body, [&](const ir::For& loop, ir::Visitor& walk) {
      if (const auto* why = annotation(loop, ir::AttrKey::stays_scalar).as<ir::StringImm>())
        add(found.scalar_loops, {loop.span, why->value});
      if (const auto* why = annotation(loop, ir::AttrKey::one_thread).as<ir::StringImm>()) {
        add(found.one_thread_nests, {loop.span, why->value});
      } else if (depth == 0 && !has_threads) {
        add(found.one_thread_nests,
            {loop.span,
             "it has no threads of its own, and the default schedule takes only loops around blocks, in a "
             "kernel that does not synchronize, and returns only at its top"});
      }
      ++depth;
      walk(loop.body);
      --depth;
    });
  }
  return found;
}

}  // namespace tirpp::detail
