// Searching all pairs of many accesses for two that conflict, with few proofs.
//
// One access that stands for a whole group is tried first. Only if that may conflict with the other group's are they
// halved.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/dependence.hpp"
#include "tirpp/detail/schedule/expansion.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

using AccessPair = std::pair<const MemoryAccess*, const MemoryAccess*>;

/// An index that takes the values of all of `indices`: a ramp if they lie on one line, and otherwise a free variable.
inline ir::Expr index_for_all(const std::vector<ir::Expr>& indices) {
  constexpr std::int64_t max_steps = 10'000;
  constexpr std::int64_t max_offset = 1 << 29;
  const ir::Expr& first = indices.front();
  const Linear origin = Linear::of(first);
  const auto lead = [](const Linear& form) { return form.terms.empty() ? form.constant : form.terms.front().second; };
  const auto is_small = [](std::int64_t number) { return number >= -max_offset && number <= max_offset; };
  std::optional<Linear> unit;
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t stride = 0;
  const bool in_line = ranges::all_of(indices, [&](const ir::Expr& index) {
    const std::optional<Linear> offset = Linear::of(index).plus(origin, -1);
    if (!offset || offset->terms.size() > 1 || !is_small(lead(*offset))) return false;
    const std::int64_t steps = lead(*offset);
    if (steps == 0) return true;
    if (!unit) unit = offset->terms.empty() ? Linear{{}, 1} : Linear{{{offset->terms.front().first, 1}}};
    const std::optional<Linear> rest = offset->plus(unit.value_or(Linear{}), -steps);
    low = std::min(low, steps);
    high = std::max(high, steps);
    stride = std::gcd(stride, steps);
    return rest && rest->terms.empty() && rest->constant == 0;
  });
  if (in_line && !unit) return first;
  if (!in_line || !unit || (high - low) / stride >= max_steps || wraps(first->dtype))
    return ir::make<ir::Var>(first->span, first->dtype, "any");
  const ir::Expr step = cast_to(first->dtype, unit->to_expr(first->dtype));
  return ir::make<ir::Ramp>(index_op(ir::Kind::Add, first, index_op(ir::Kind::Mul, step, low)),
                            index_op(ir::Kind::Mul, step, stride), static_cast<int>((high - low) / stride) + 1);
}

/// An access that touches all that `group` does, at a site that each of its instances passes through.
inline MemoryAccess hull_of(const Outline& outline, Items<const MemoryAccess*> group) {
  MemoryAccess hull = *group.front();
  if (group.size() == 1) return hull;
  hull.guards.clear();
  const int around = outline.common(hull.site, group.back()->site);
  // The bindings before the first of a sequence's statements hold in all of them.
  hull.site = outline[around].stmt->is<ir::SeqStmt>() ? outline.top_of(hull.site, around + 1) : around;
  const auto is_alike = [&](const MemoryAccess* each) { return each->buffer.same_as(hull.buffer); };
  if (!hull.buffer || !ranges::all_of(group, is_alike) || outline.is_opaque(hull.memory)) {
    hull.buffer = nullptr;
    hull.indices.clear();
    return hull;
  }
  Vector<std::vector<ir::Expr>> columns(hull.indices.size());
  std::optional<Expansion> expand;
  std::pair place{-1, -1};
  for (const MemoryAccess* each : group) {
    const std::pair own{outline[each->site].parent, outline[each->site].arithmetic};
    if (std::exchange(place, own) != own) expand.emplace(outline, each->site, loops_before(each->site), false);
    for (std::size_t d = 0; d < columns.size(); ++d) {
      const ir::Expr index = expand ? (*expand)(each->indices[d]) : nullptr;
      columns[d].push_back(index ? index : each->indices[d]);
    }
  }
  for (std::size_t d = 0; d < columns.size(); ++d) hull.indices[d] = index_for_all(columns[d]);
  return hull;
}

class ConflictSearch {
 public:
  using Test = Closure<bool(const MemoryAccess&, const MemoryAccess&)>;

  /// `may_meet` asks the prover, and is also given hulls. `matters` is given only the accesses themselves.
  ConflictSearch(const Outline& outline, Test may_meet, Test matters = nullptr)
      : outline_(outline), may_meet_(std::move(may_meet)), matters_(std::move(matters)) {}

  /// One of `first` and one of `second`, each in program order, that conflict, do not commute, and pass both tests.
  [[nodiscard]] std::optional<AccessPair> find(const Accesses& first, const Accesses& second) const {
    Vector<Memory> memories;
    NodeMap<Uses> uses;
    for (const MemoryAccess* each : first) {
      if (!uses.contains(each->memory)) memories.push_back(each->memory);
      (each->writes ? uses[each->memory].writes : uses[each->memory].reads).push_back(each);
    }
    for (const MemoryAccess* each : second) {
      if (!uses.contains(each->memory)) continue;
      uses[each->memory].others.push_back(each);
      if (each->writes) uses[each->memory].other_writes.push_back(each);
    }
    for (const Memory memory : memories) {
      const Uses& own = uses[memory];
      if (const auto found = search(own.reads, own.other_writes)) return found;
      if (const auto found = search(own.writes, own.others)) return found;
    }
    return std::nullopt;
  }

 private:
  using Group = Items<const MemoryAccess*>;

  struct Uses {
    Accesses reads, writes, others, other_writes;
  };

  [[nodiscard]] std::optional<AccessPair> search(Group a, Group b) const {
    constexpr std::size_t few = 6;
    if (a.size() * b.size() <= few) {
      for (const MemoryAccess* x : a) {
        for (const MemoryAccess* y : b) {
          if (!commute(outline_, *x, *y) && (!matters_ || matters_(*x, *y)) && may_meet_(*x, *y))
            return std::pair(x, y);
        }
      }
      return std::nullopt;
    }
    const auto commutes = [&](const MemoryAccess* each) { return commute(outline_, *a.front(), *each); };
    if (ranges::all_of(a, commutes) && ranges::all_of(b, commutes)) return std::nullopt;
    if (!may_meet_(hull_of(outline_, a), hull_of(outline_, b))) return std::nullopt;
    const bool halves_a = a.size() >= b.size();
    const Group whole = halves_a ? a : b;
    for (const Group half : {whole.first(whole.size() / 2), whole.subspan(whole.size() / 2)}) {
      if (const auto found = search(halves_a ? half : a, halves_a ? b : half)) return found;
    }
    return std::nullopt;
  }

  const Outline& outline_;
  Test may_meet_;
  Test matters_;
};

/// The accesses in the body of `loop`, but for those to memory of which each iteration may as well have its own.
inline Accesses shared_between_iterations(const Outline& outline, int loop) {
  NodeMap<bool> is_shared;
  for (const MemoryAccess& access : outline.inside(loop + 1)) {
    if (access.writes && !is_shared.contains(access.memory))
      is_shared[access.memory] = private_loop(outline, access.memory) < loop;
  }
  Accesses found;
  for (const MemoryAccess& access : outline.inside(loop + 1)) {
    if (is_shared[access.memory]) found.push_back(&access);
  }
  return found;
}

/// Two of `uses` that may conflict from different iterations of `loop`, in one iteration of each loop before `from`.
inline std::optional<AccessPair> find_dependence(const Outline& outline, const Accesses& uses, int loop, int from,
                                                 const ConflictSearch::Test& matters = nullptr) {
  const auto may_meet = [&](const MemoryAccess& a, const MemoryAccess& b) {
    return Conflict(outline, a, b, loops_before(from)).may_differ({outline[loop].loop()->var});
  };
  const auto once = [&](const MemoryAccess& a, const MemoryAccess& b) {
    return &a <= &b && (!matters || matters(a, b));
  };
  return ConflictSearch(outline, may_meet, once).find(uses, uses);
}

}  // namespace tirpp::detail
