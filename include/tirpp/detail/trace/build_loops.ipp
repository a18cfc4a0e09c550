// The builder's loops, and the jumps out of them.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/access.hpp"
#include "tirpp/detail/trace/value_bounds.hpp"

namespace tirpp::detail {

/// "i", "j", "k", then "i" again, by how many loops are around.
inline std::string loop_name(const Trace& trace) {
  int loops = 0;
  for (int scope = trace.scope; scope >= 0; scope = trace.scopes[scope].parent) {
    loops += trace.scopes[scope].kind == TracedScope::Kind::loop ? 1 : 0;
  }
  return {static_cast<char>('i' + loops % 3)};
}

/// `first + stop - rising`, in a type that wraps.
inline int mirrored(const Compute& in, int first, int stop, int rising) {
  const DataType wrapping = in.dtype(first).bits() == 32 ? dtype_of<std::uint32_t> : dtype_of<std::uint64_t>;
  const std::array parts{in.cast(first, wrapping), in.cast(stop, wrapping), in.cast(rising, wrapping)};
  return in.cast(in.binary(ir::Kind::Sub, in.binary(ir::Kind::Add, parts[0], parts[1]), parts[2]), in.dtype(first));
}

/// The index of a loop that counts down from `first`, when the IR's loop counts `rising` up from `stop`. It is
/// `first + stop - rising`, in an order that cannot overflow.
inline int falling_index(const Compute& in, int first, int stop, int rising) {
  using enum ir::Kind;
  const std::optional<Number> known = in.trace.values[stop].constant;
  if (in.dtype(first).is_unsigned() || (known && known->integer() >= 0))
    return in.binary(Sub, first, in.binary(Sub, rising, stop));
  if (known && known->integer() >= std::numeric_limits<int>::min() / 2) {
    return in.binary(Sub, in.binary(Add, first, stop), rising);
  }
  return mirrored(in, first, stop, rising);
}

/// The sign of the least value that `index` is known to have.
inline int least_sign(const Compute& in, int index) {
  const auto decide = [&]() -> Bits {
    const Wide low = ValueBounds::of(in.trace, index).low;
    return low > 0 ? 2 : low == 0 ? 1 : 0;
  };
  return static_cast<int>(in.trace.transcript.recall(in.span, decide)) - 1;
}

/// Asserts that a step which is not surely positive moves the loop, unless that has no iteration.
inline void assert_step(const Compute& in, int first, int stop, int step, bool may_fall) {
  using enum ir::Kind;
  const DataType dtype = in.dtype(step);
  const auto is_uniform = [&](int value) { return in.trace.values[value].uniform; };
  int moves = in.binary(NE, step, in.constant(0, dtype));
  if (may_fall) {
    const int lowest = in.constant({dtype, ~Bits{0} << (dtype.bits() - 1)});
    build::assertion({in.handle(in.binary(NE, step, lowest))},
                     concat("the size of this loop's step does not fit ", dtype.name()), in.span);
  } else if (is_uniform(step) && is_uniform(stop) && !is_uniform(first) && least_sign(in, first) >= 0) {
    first = in.constant(0, in.dtype(first));  // So that the launch can check it, for all the threads.
  }
  moves = in.binary(Or, moves, in.binary(may_fall ? EQ : GE, first, stop));
  build::assertion({in.handle(moves)}, "this loop's step is 0", in.span);
}

/// How a loop goes from one bound to the other. The IR's loops only count up.
struct CanonicalLoop {
  std::vector<int> operands;  ///< The lower bound, the upper one, and the size of a step unless it is one.
  bool falls = false;
  int rises = -1;  ///< The condition, where only the kernel knows the direction.
};

inline CanonicalLoop canonical_loop(const Compute& in, int first, int stop, int step) {
  const DataType dtype = in.dtype(first);
  if (const std::optional<Number> known = in.trace.values[step].constant) {
    if (known->bits == 0) in.refuse("a loop's step cannot be zero");
    const bool falls = known->dtype.is_signed() && known->integer() < 0;
    const Bits size = falls ? 0 - known->bits : known->bits;
    if (!fit(size, dtype)) in.refuse("the size of this loop's step, ", size, ", does not fit ", dtype.name());
    CanonicalLoop canonical{falls ? std::vector{stop, first} : std::vector{first, stop}, falls};
    if (size != 1) canonical.operands.push_back(in.constant(size, dtype));
    return canonical;
  }
  step = in.cast(step, promoted(in.dtype(step)));
  const int sign = least_sign(in, step);
  if (sign <= 0) assert_step(in, first, stop, step, sign < 0);
  if (sign >= 0) return {{first, stop, in.cast(step, dtype)}};
  const int zero = in.constant(0, in.dtype(step));
  const int rises = in.binary(ir::Kind::GT, step, zero);
  const int size = in.select(rises, step, in.binary(ir::Kind::Sub, zero, step));
  return {{in.select(rises, first, stop), in.select(rises, stop, first), in.cast(size, dtype)}, false, rises};
}

/// How often a loop runs, up to twice, if its bounds and its step are constants.
inline std::optional<int> known_rounds(const Compute& in, const build::LoopBounds& loop) {
  Vector<Wide> numbers;
  for (const Argument* given : {&loop.start, &loop.stop, &loop.step}) {
    const std::optional<Number> known = given->is_host() ? given->number : in.trace.values[given->value.index].constant;
    if (!known) return std::nullopt;
    numbers.push_back(known->dtype.is_signed() ? Wide{known->integer()} : Wide{known->bits});
  }
  const Wide direction = numbers[2] < 0 ? -1 : 1;
  const Wide length = (numbers[1] - numbers[0]) * direction;
  return length <= 0 ? 0 : length <= numbers[2] * direction ? 1 : 2;
}

inline ir::Stmt break_if(Span span, const ir::Expr& condition) {
  return ir::make<ir::IfThenElse>(span, condition, ir::make<ir::Break>(span));
}

/// Sets the variable by which the outer loops of a `grid` learn of a `break_`. The first one defines it.
inline void leave_nest(const Compute& in, int outermost) {
  Trace& trace = in.trace;
  const auto set = [&](bool value) {
    const int flag = trace.scopes[outermost].left;
    // Not a write that a saved load could see.
    trace.add(store_statement(in, flag, {whole_variable(in, flag)}, in.constant(value)));
  };
  trace.transcript.is_paused = true;
  if (trace.scopes[outermost].left < 0) {
    const int inside = std::exchange(trace.scope, trace.scopes[outermost].parent);
    trace.scopes[outermost].left = define_variable(in, dtype_of<bool>, "left");
    set(false);
    trace.scope = inside;
  }
  set(true);
  trace.transcript.is_paused = false;
}

namespace build {

TIRPP_INLINE std::optional<int> begin_rounds(Items<LoopBounds> nest, Span span) {
  const Compute in(span);
  ControlRegion region{
      .span = in.trace.blamed(span), .what = "traced loop", .is_loop = true, .in_library = in.trace.caller.known()};
  for (const LoopBounds& loop : nest) {
    for (const Argument* given : {&loop.start, &loop.stop, &loop.step}) {
      if (!given->is_host()) in.check_value(given->value);
    }
    const std::optional<int> rounds = known_rounds(in, loop);
    region.may_skip = region.may_skip || rounds.value_or(0) == 0;
    region.may_repeat = region.may_repeat || rounds.value_or(2) == 2;
  }
  const int index = in.trace.transcript.enter(region);
  return index == Transcript::skipped ? std::nullopt : std::optional(index);
}

TIRPP_INLINE bool another_round(int rounds, Span span) { return Trace::current(span).transcript.leave(rounds); }

TIRPP_INLINE Handle open_loop(const LoopSpec& spec, const Argument& start, const Argument& stop, const Argument& step,
                              Span span, bool is_inner) {
  const Compute in(span);
  Trace& trace = in.trace;
  const DataType dtype = common_type(in.type(start), in.type(stop), in.type(step));
  if (!is_index(dtype)) in.refuse("a loop's bounds must be scalar integers of one sign; use tp::cast");
  if (spec.kind == ir::ForKind::thread_binding) trace.transcript.mention(check_thread_tag(in, spec.thread_tag));
  TracedAnnotations annotations;
  for (const Annotation& annotation : spec.annotations) in.annotate(annotations, annotation);
  const int first = in.operand(start, dtype);
  const int bound = in.operand(stop, dtype);
  CanonicalLoop canonical = canonical_loop(in, first, bound, in.value(step));

  const auto var = ir::make<ir::Var>(span, dtype, loop_name(trace));
  const auto make = [var, kind = spec.kind, tag = spec.thread_tag, annotations](const Parts& parts) {
    const std::vector<ir::Expr>& given = parts.operands;
    return ir::make<ir::For>(parts.span, var, given[0], loop_extent(given[0], given[1]), parts.bodies[0], kind,
                             given.size() > 2 ? given[2] : nullptr, tag, parts.trace.annotation_nodes(annotations));
  };
  const int around = trace.scope;
  trace.transcript.mention(spec.kind);
  trace.open(TracedScope::Kind::loop, {span, make, std::move(canonical.operands)});
  if (is_inner) trace.scopes[trace.scope].nest = trace.scopes[around].nest >= 0 ? trace.scopes[around].nest : around;
  const int index = trace.add_variable(var);
  trace.values[index].loop = trace.scope;
  if (canonical.rises >= 0) return in.handle(in.select(canonical.rises, index, mirrored(in, first, bound, index)));
  return in.handle(canonical.falls ? falling_index(in, first, bound, index) : index);
}

TIRPP_INLINE void close_loops(int count, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  for (; count > 0; --count) {
    const int outermost = trace.scopes[trace.scope].nest;
    trace.adopt(trace.leave());
    const int flag = outermost >= 0 ? trace.scopes[outermost].left : -1;
    if (flag < 0) continue;
    trace.transcript.is_paused = true;
    trace.add({span,
               [](const Parts& parts) { return break_if(parts.span, parts.operands[0]); },
               {load(in, flag, {whole_variable(in, flag)})}});
    trace.transcript.is_paused = false;
  }
}

TIRPP_INLINE void abandon_loops(std::uint32_t trace, int count, bool by_exception, Span span) noexcept {
  Trace* active = Trace::active;
  if (active == nullptr || active->serial != trace) return;
  active->spoil(span, by_exception ? Trace::left_by_exception
                                   : "a native break or return left this traced loop, whose body runs only once while "
                                     "tracing; use tp::break_ or tp::return_");
  for (; count > 0 && active->scope > 0; --count) {
    active->scopes[active->scope].open = false;
    active->scope = active->scopes[active->scope].parent;
  }
}

TIRPP_INLINE void repeat(Callback<Argument()> condition, Callback<void()> body, Span span) {
  const Compute in(span);
  // The condition is traced inside the loop, as a statement that breaks. If it comes out first, it moves to the head.
  const auto make_exit = [](const Parts& parts) { return break_if(parts.span, ir::make<ir::Not>(parts.operands[0])); };
  const auto make_loop = [](const Parts& parts) -> ir::Stmt {
    const auto stmts = statements_of(parts.bodies[0]);
    const auto* exit = stmts.front().as<ir::IfThenElse>();
    const auto* negation = exit != nullptr && exit->then_case->is<ir::Break>() && !exit->else_case
                               ? exit->condition.as<ir::Not>()
                               : nullptr;
    if (negation == nullptr) return ir::make<ir::While>(parts.span, ir::constant(true, parts.span), parts.bodies[0]);
    return ir::make<ir::While>(parts.span, negation->a, ir::sequence({stmts.begin() + 1, stmts.end()}, parts.span));
  };
  const ControlRegion region{
      .span = in.trace.blamed(span), .what = "while_", .may_skip = true, .may_repeat = true, .is_loop = true};
  in.trace.transcript.run(region, [&] {
    in.trace.adopt(in.trace.within(TracedScope::Kind::loop, {span, make_loop}, [&] {
      const int holds = in.condition(condition());
      in.trace.add({span, make_exit, {holds}});
      body();
    }));
  });
}

TIRPP_INLINE void jump(ir::Kind kind, Span span) {
  const Compute in(span);
  int scope = in.trace.scope;
  while (in.trace.scopes[scope].kind >= TracedScope::Kind::branch) scope = in.trace.scopes[scope].parent;
  if (kind != ir::Kind::Return) {
    if (in.trace.scopes[scope].kind != TracedScope::Kind::loop) {
      in.refuse(kind == ir::Kind::Break ? "break_" : "continue_",
                " is outside any traced loop; a C++ loop runs while tracing, so use tp::serial or tp::unroll");
    }
    in.trace.transcript.allow_skipping(true);
  }
  if (kind == ir::Kind::Break && in.trace.scopes[scope].nest >= 0) leave_nest(in, in.trace.scopes[scope].nest);
  in.trace.transcript.mention(kind);
  in.trace.add({span, [kind](const Parts& parts) -> ir::Stmt {
                  if (kind == ir::Kind::Break) return ir::make<ir::Break>(parts.span);
                  return kind == ir::Kind::Continue ? ir::Stmt(ir::make<ir::Continue>(parts.span))
                                                    : ir::make<ir::Return>(parts.span);
                }});
}

}  // namespace build
}  // namespace tirpp::detail
