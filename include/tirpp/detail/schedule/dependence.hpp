// Which accesses can conflict at one element, in what order, and where a value must come from.
//
// "May" is true, and "is" is false, wherever the opposite is not proved. A position `from` keeps two instances in one
// iteration of each loop before it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "tirpp/detail/schedule/instances.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

inline bool may_conflict(const MemoryAccess& a, const MemoryAccess& b) {
  return a.memory == b.memory && (a.writes || b.writes);
}

/// Two instances in which two accesses touch one element.
struct Conflict {
  Conflict(const Outline& outline, const MemoryAccess& first, const MemoryAccess& second, const SameIteration& same)
      : runs(outline), a(runs.enter(first.site)), b(runs.enter(second.site, a, same)) {
    const Vector<Polynomial> here = runs.element(first, a, runs.known);
    const Vector<Polynomial> there = runs.element(second, b, runs.known);
    if (!first.buffer || !first.buffer.same_as(second.buffer)) return;
    // A view may show other memory in each instance.
    if (outline.is_opaque(first.buffer->data.get())) {
      const Vector<Polynomial> one = layout(*first.buffer, a);
      const Vector<Polynomial> other = layout(*first.buffer, b);
      if (one != other) {
        runs.known.equal(std::inner_product(here.begin(), here.end(), one.begin(), one.back()),
                         std::inner_product(there.begin(), there.end(), other.begin(), other.back()));
        return;
      }
    }
    for (std::size_t d = 0; d < here.size(); ++d) runs.known.equal(here[d], there[d]);
  }

  /// The strides of `buffer`, and then its offset.
  Vector<Polynomial> layout(const ir::BufferNode& buffer, Instance& run) {
    const auto value = [&](const ir::Expr& expr) { return expr ? runs.value(expr, run, runs.known) : 0; };
    Vector<Polynomial> numbers(buffer.shape.size(), 1);
    for (std::size_t d = numbers.size(); d-- > 0;) {
      if (!buffer.strides.empty()) {
        numbers[d] = value(buffer.strides[d]);
      } else if (d > 0) {
        numbers[d - 1] = numbers[d] * value(buffer.shape[d]);
      }
    }
    numbers.push_back(value(buffer.elem_offset));
    return numbers;
  }

  [[nodiscard]] const ir::Ptr<ir::Var>& var(int loop) const { return runs.outline[loop].loop()->var; }

  /// The ways in which `x` comes before `y` in these loops. They are in one iteration of all if `or_same`.
  [[nodiscard]] Formula::Choice earlier(const Instance& x, const Instance& y, const std::vector<int>& loops,
                                        bool or_same = false) const {
    Formula::Choice ways;
    Formula level;
    for (const int loop : loops) {
      ways.push_back(Formula(level).less(x[var(loop)], y[var(loop)]));
      level.equal(x[var(loop)], y[var(loop)]);
    }
    if (or_same) ways.push_back(level);
    return ways;
  }

  [[nodiscard]] bool may_be(Vector<Formula::Choice> choices) const { return !runs.refutes({{}, std::move(choices)}); }

  /// Whether one of the variables can have different values in the two instances.
  [[nodiscard]] bool may_differ(const std::vector<ir::Ptr<ir::Var>>& vars) const {
    Formula::Choice ways;
    for (const ir::Ptr<ir::Var>& each : vars) {
      if (a.find(*each) == nullptr || b.find(*each) == nullptr) return !runs.refutes();
      for (Formula& way : Formula::apart(a[each], b[each])) ways.push_back(std::move(way));
    }
    return !ways.empty() && may_be({ways});
  }

  InstanceProver runs;
  Instance a;
  Instance b;
};

/// Whether `a` may touch an element before `b` does.
inline bool may_precede(const Outline& outline, const MemoryAccess& a, const MemoryAccess& b, int from) {
  std::vector<int> loops;
  bool in_order = &a < &b;
  for (const int site : outline.ancestors(a.site, from)) {
    if (!outline.holds(site, b.site)) break;
    // A while loop has no counter, and it evaluates its own condition again.
    if (outline[site].stmt->is<ir::While>()) return true;
    if (outline[site].loop() != nullptr && site != b.site) loops.push_back(site);
  }
  in_order = in_order || (outline[a.site].stmt->is<ir::While>() && a.site >= from && outline.holds(a.site, b.site));
  if (loops.empty() && !in_order) return false;
  const Conflict conflict(outline, a, b, loops_before(from));
  return conflict.may_be({conflict.earlier(conflict.a, conflict.b, loops, in_order)});
}

/// Whether both are one integer atomic whose result nothing uses, so that their order makes no difference.
inline bool commute(const Outline& outline, const MemoryAccess& a, const MemoryAccess& b) {
  const auto op = [&](const MemoryAccess& access) {
    const auto* call = access.node->as<ir::Call>();
    const bool blind = call != nullptr && outline[access.site].stmt->is<ir::Evaluate>() && call->dtype.is_integer() &&
                       row_of(call->op).signature == Signature::atomic_update &&
                       call->op != ir::Intrinsic::atomic_exchange;
    return blind ? std::optional(call->op) : std::nullopt;
  };
  return op(a) && op(a) == op(b) && a.buffer && a.buffer.same_as(b.buffer);
}

inline bool has_jump(const Outline& outline, int site) {
  return ranges::any_of(ArrayView(&outline[site], outline[site].end - site),
                        [](const Site& each) { return each.stmt->is<ir::Jump>(); });
}

/// Whether, for each instance of `access`, some instance of `store` writes its element, at any time in one pass from
/// `from` on.
inline bool is_written_at(const Outline& outline, const MemoryAccess& access, const MemoryAccess& store, int from) {
  InstanceProver runs(outline);
  Instance run = runs.enter(access.site);
  const Vector<Polynomial> needed = runs.element(access, run, runs.known);
  return runs.proves_some([&](Formula& wanted) {
    Instance writer = runs.enter(store.site, &run, loops_before(from), wanted);
    const Vector<Polynomial> written = runs.element(store, writer, wanted);
    for (std::size_t d = 0; d < needed.size(); ++d) wanted.equal(written[d], needed[d]);
  });
}

/// Whether `store` has surely written the element that `load` reads.
inline bool is_written_by(const Outline& outline, const MemoryAccess& load, const MemoryAccess& store, int from) {
  const auto may_be_equal = [](const ir::Expr& a, const ir::Expr& b) {
    return !a->is<ir::IntImm>() || !b->is<ir::IntImm>() || is_integer(a, b.as<ir::IntImm>()->value);
  };
  if (!store.node->is<ir::BufferStore>() || &store > &load || !load.buffer || !load.buffer.same_as(store.buffer) ||
      !ranges::equal(load.indices, store.indices, may_be_equal) || outline.is_opaque(load.memory) ||
      has_jump(outline, outline.top_of(store.site, from)))
    return false;
  InstanceProver runs(outline);
  Instance reader = runs.enter(load.site);
  const Vector<Polynomial> needed = runs.element(load, reader, runs.known);
  for (std::size_t d = 0; d < needed.size(); ++d)
    runs.known.within(needed[d], 0, runs.value(load.buffer->shape[d], reader, runs.known));
  // In loops around both, the writer is sought in the reader's own iteration, and then in earlier ones: first of the
  // loops that do not move the store, as an init's, and then of all.
  std::vector<int> shared = outline.loops_around(store.site, from);
  ranges::erase_if(shared, [&](int loop) { return !outline.holds(loop, load.site) || loop == load.site; });
  const auto is_found = [&](const std::vector<int>& earlier) {
    const auto same = [&](int loop) { return ranges::count(earlier, loop) == 0; };
    return runs.proves_some([&](Formula& wanted) {
      Instance writer = runs.enter(store.site, &reader, same, wanted);
      const Vector<Polynomial> written = runs.element(store, writer, wanted);
      for (std::size_t d = 0; d < needed.size(); ++d) wanted.equal(written[d], needed[d]);
      for (const int loop : earlier) wanted.order(writer[outline[loop].loop()->var], reader[outline[loop].loop()->var]);
    });
  };
  const ir::BlockRealize* realize =
      outline.scope_of(store.site) < 0 ? nullptr : outline[outline.scope_of(store.site)].realize();
  std::vector<int> still = shared;
  ranges::erase_if(still, [&](int loop) {
    for (std::size_t i = 0; realize != nullptr && i < realize->values.size(); ++i) {
      if (realize->block->axes[i].kind != ir::AxisKind::reduce &&
          mentions(realize->values[i], *outline[loop].loop()->var))
        return true;
    }
    return false;
  });
  return is_found(still) || (still != shared && is_found(shared));
}

/// Whether each of `uses` that reads gets its value from another of them.
inline bool is_self_contained(const Outline& outline, const Accesses& uses, int from) {
  return ranges::all_of(uses, [&](const MemoryAccess* load) {
    return load->node->is<ir::BufferStore>() ||
           ranges::any_of(uses, [&](const MemoryAccess* store) { return is_written_by(outline, *load, *store, from); });
  });
}

/// The innermost loop of which each iteration may as well have its own `memory`, or -1.
inline int private_loop(const Outline& outline, Memory memory) {
  const Declaration declared = outline.declaration_of(memory);
  const Accesses uses = outline.uses_of(memory);
  if (declared.site < 0 || uses.empty()) return -1;
  // A declaration makes it so, except that shared memory is one for all of a CTA's threads.
  int floor = -1;
  for (const int loop : outline.loops_around(declared.site)) {
    if (outline[loop].is_threads() && is_shared(declared.buffer)) break;
    floor = loop;
  }
  if (!declared.scheduled) return floor;
  const std::vector<int> loops = outline.loops_around(outline.common(uses.front()->site, uses.back()->site), floor + 1);
  const auto inside_out = ranges::reversed(loops);
  const auto found = ranges::find_if(inside_out, [&](int loop) { return is_self_contained(outline, uses, loop + 1); });
  return found == inside_out.end() ? floor : *found;
}

}  // namespace tirpp::detail
