// The builder's control flow: loops, branches, jumps and assertions.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/lang/access.hpp"

namespace tirpp::detail {

inline ir::Stmt make_branch(const Parts& parts) {
  return ir::make<ir::IfThenElse>(parts.span, parts.operands[0], parts.bodies[0],
                                  parts.bodies.size() > 1 ? parts.bodies[1] : nullptr);
}

/// Traces one arm of a branch. An arm that traced nothing usually hides a native `return`.
inline TracedStatement trace_arm(const Compute& in, TracedStatement owner, Callback<void()> body, const char* name) {
  owner = in.trace.within(TracedScope::Kind::branch, std::move(owner), body);
  if (in.trace.scopes[owner.bodies.back()].statements.empty()) {
    in.refuse("this ", name,
              " traced nothing. A native return only leaves the lambda: use tp::return_, tp::break_ or tp::continue_");
  }
  return owner;
}

/// "i", "j", "k", then "i" again, by how many loops are around.
inline std::string loop_name(const Trace& trace) {
  int loops = 0;
  for (int scope = trace.scope; scope >= 0; scope = trace.scopes[scope].parent) {
    loops += trace.scopes[scope].kind == TracedScope::Kind::loop ? 1 : 0;
  }
  return {static_cast<char>('i' + loops % 3)};
}

/// The index of a loop that counts down from `first`, when the IR's loop counts `rising` up from `stop`. It is
/// `first + stop - rising`, in an order that cannot overflow.
inline int falling_index(const Compute& in, int first, int stop, int rising) {
  using enum ir::Kind;
  const DataType dtype = in.dtype(first);
  const std::optional<Number> known = in.trace.values[stop].constant;
  if (dtype.is_unsigned() || (known && known->integer() >= 0))
    return in.binary(Sub, first, in.binary(Sub, rising, stop));
  if (known && known->integer() >= std::numeric_limits<int>::min() / 2) {
    return in.binary(Sub, in.binary(Add, first, stop), rising);
  }
  const DataType wrapping = dtype.bits() == 32 ? dtype_of<std::uint32_t> : dtype_of<std::uint64_t>;
  const std::array parts{in.cast(first, wrapping), in.cast(stop, wrapping), in.cast(rising, wrapping)};
  return in.cast(in.binary(Sub, in.binary(Add, parts[0], parts[1]), parts[2]), dtype);
}

/// Traces `if_then_else` when an arm is a lambda: as an expression if that needs no statement, and otherwise as a
/// branch that fills a variable.
inline int choose_by_lambdas(const Compute& in, int condition, const std::array<const build::Arm*, 2>& arms) {
  // Arms that are no larger than this are sure to need no binding by a statement.
  constexpr int small = 150;
  Trace& trace = in.trace;
  const Mark before = Mark::now();
  const int first_write = trace.last_write;
  TracedStatement owner{in.span, make_branch, {condition}};
  std::vector<Argument> given;
  for (const build::Arm* arm : arms) {
    trace.last_write = first_write;
    owner = trace.within(TracedScope::Kind::branch, std::move(owner),
                         [&] { given.push_back(arm->trace ? arm->trace() : arm->value); });
  }
  const bool is_pure = trace.statements == before.statements && in.value_count() - before.values <= small;

  // Only now is the type known, so each arm is entered again to convert its value.
  const DataType dtype = in.either(given[0], given[1]);
  const int result = is_pure ? -1 : add_buffer(trace, variable_buffer(in, dtype, "chosen"));
  std::vector<int> operands{condition};
  for (const int body : owner.bodies) {
    const Argument& value = given[operands.size() - 1];
    trace.scope = body;
    trace.last_write = trace.scopes[body].last_write;
    operands.push_back(value.is_host() ? in.operand(value, dtype) : in.cast(value.value.index, dtype));
    // Not a write that a saved load could see.
    if (!is_pure) trace.add(store_statement(in, result, {whole_variable(in, result)}, operands.back()));
  }
  trace.scope = before.scope;
  trace.last_write = std::max(trace.last_write, trace.scopes[owner.bodies[0]].last_write);
  if (is_pure) {
    in.guard(before.values, in.value_count());
    return in.call(ir::Intrinsic::if_then_else, dtype, std::move(operands));
  }
  trace.adopt(definition_of<ir::Allocate>(result, in.span));
  trace.adopt(std::move(owner));
  return load(in, result, {whole_variable(in, result)});
}

namespace build {

TIRPP_INLINE Handle open_loop(const LoopSpec& spec, const Argument& start, const Argument& stop, const Argument& step,
                              Span span) {
  const Compute in(span);
  const DataType dtype = common_type(in.type(start), in.type(stop), in.type(step));
  if (!is_index(dtype)) in.refuse("a loop's bounds must be scalar integers of one sign; use tp::cast");
  if (spec.kind == ir::ForKind::thread_binding) check_thread_tag(in, spec.thread_tag);
  TracedAnnotations annotations;
  for (const Annotation& annotation : spec.annotations) in.annotate(annotations, annotation);
  const int given_step = in.value(step);
  const std::optional<Number> known_step = in.trace.values[given_step].constant;
  if (known_step && known_step->bits == 0) in.refuse("a loop's step cannot be zero");
  const bool downward = known_step && known_step->dtype.is_signed() && known_step->integer() < 0;

  const int first = in.operand(start, dtype);
  const int bound = in.operand(stop, dtype);
  // The IR's loops only count up.
  std::vector<int> operands = downward ? std::vector{bound, first} : std::vector{first, bound};
  if (!known_step) {
    operands.push_back(in.cast(given_step, dtype));
  } else if (const Bits size = downward ? 0 - known_step->bits : known_step->bits; size != 1) {
    if (!fit(size, dtype)) in.refuse("the size of this loop's step, ", size, ", does not fit ", dtype.name());
    operands.push_back(in.constant(size, dtype));
  }
  const auto var = ir::make<ir::Var>(span, dtype, loop_name(in.trace));
  const auto make = [var, kind = spec.kind, tag = spec.thread_tag, annotations](const Parts& parts) {
    const std::vector<ir::Expr>& given = parts.operands;
    return ir::make<ir::For>(parts.span, var, given[0], loop_extent(given[0], given[1]), parts.bodies[0], kind,
                             given.size() > 2 ? given[2] : nullptr, tag, parts.trace.annotation_nodes(annotations));
  };
  in.trace.open(TracedScope::Kind::loop, {span, make, std::move(operands)});
  const int index = in.trace.add_variable(var);
  in.trace.values[index].loop = in.trace.scope;
  return in.handle(downward ? falling_index(in, first, bound, index) : index);
}

TIRPP_INLINE void close_loops(int count, Span span) {
  Trace& trace = Trace::current(span);
  for (; count > 0; --count) trace.adopt(trace.leave());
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
  const auto make_exit = [](const Parts& parts) {
    return ir::make<ir::IfThenElse>(parts.span, ir::make<ir::Not>(parts.operands[0]), ir::make<ir::Break>(parts.span));
  };
  const auto make_loop = [](const Parts& parts) -> ir::Stmt {
    const auto stmts = statements_of(parts.bodies[0]);
    const auto* exit = stmts.front().as<ir::IfThenElse>();
    const auto* negation = exit != nullptr && exit->then_case->is<ir::Break>() && !exit->else_case
                               ? exit->condition.as<ir::Not>()
                               : nullptr;
    if (negation == nullptr) return ir::make<ir::While>(parts.span, ir::constant(true, parts.span), parts.bodies[0]);
    return ir::make<ir::While>(parts.span, negation->a, ir::sequence({stmts.begin() + 1, stmts.end()}, parts.span));
  };
  in.trace.adopt(in.trace.within(TracedScope::Kind::loop, {span, make_loop}, [&] {
    const int holds = in.condition(condition());
    in.trace.add({span, make_exit, {holds}});
    body();
  }));
}

TIRPP_INLINE Mark branch(const Argument& condition, Callback<void()> body, Span span) {
  const Compute in(span);
  in.trace.adopt(trace_arm(in, {span, make_branch, {in.condition(condition)}}, body, "if_"));
  return Mark::now();
}

TIRPP_INLINE void otherwise(Mark after_branch, Callback<void()> body, Span span) {
  const Compute in(span);
  Trace& trace = in.trace;
  const Mark now = Mark::now();
  if (now.trace != after_branch.trace || now.scope != after_branch.scope || now.values != after_branch.values ||
      now.statements != after_branch.statements) {
    in.refuse("else_ must follow its if_ at once: tp::if_(c, f).else_(g)");
  }
  // No write of the first arm comes before the second.
  const int first_arm_write = std::exchange(trace.last_write, trace.scopes[trace.scope].statements.back().last_write);
  const int arm = trace_arm(in, {span, nullptr}, body, "else_").bodies[0];
  trace.scopes[trace.scope].statements.back().bodies.push_back(arm);
  trace.last_write = std::max(trace.last_write, first_arm_write);
}

TIRPP_INLINE void jump(ir::Kind kind, Span span) {
  const Compute in(span);
  int scope = in.trace.scope;
  while (in.trace.scopes[scope].kind >= TracedScope::Kind::branch) scope = in.trace.scopes[scope].parent;
  if (kind != ir::Kind::Return && in.trace.scopes[scope].kind != TracedScope::Kind::loop) {
    in.refuse(kind == ir::Kind::Break ? "break_" : "continue_",
              " is outside any traced loop; a C++ loop runs while tracing, so use tp::serial or tp::unroll");
  }
  in.trace.add({span, [kind](const Parts& parts) -> ir::Stmt {
                  if (kind == ir::Kind::Break) return ir::make<ir::Break>(parts.span);
                  return kind == ir::Kind::Continue ? ir::Stmt(ir::make<ir::Continue>(parts.span))
                                                    : ir::make<ir::Return>(parts.span);
                }});
}

TIRPP_INLINE void assertion(const Argument& condition, std::string_view message, Span span) {
  const Compute in(span);
  const int holds = in.condition(condition);
  // One on parameters stands without any variable, so that the launch can check it.
  const bool uniform = in.trace.values[holds].uniform;
  const auto make = [holds, text = std::string(message)](const Parts& parts) {
    return ir::make<ir::AssertStmt>(parts.span, parts.operands.empty() ? parts.trace.expand(holds) : parts.operands[0],
                                    text);
  };
  in.trace.add({span, make, uniform ? std::vector<int>{} : std::vector{holds}});
}

TIRPP_INLINE Handle choose(const Argument& condition, const Arm& a, const Arm& b, Mark call, Span span) {
  const Compute in(span);
  // Arguments are evaluated left to right or right to left. Either way, the arms lie between two of the marks.
  const Mark test = condition.value.made;
  const bool left_to_right = test.tick < call.tick;
  const Mark from = left_to_right ? test : call;
  Mark to = from;
  for (const Arm* arm : {&a, &b}) {
    if (arm->value.value.made.tick > to.tick) to = arm->value.value.made;
  }
  in.check_guarded(from, to, "an arm of if_then_else");
  const int holds = in.condition(condition);

  if (a.trace || b.trace) {
    in.guard(from.values, to.values);
    return in.handle(choose_by_lambdas(in, holds, {&a, &b}));
  }
  const DataType dtype = in.either(a.value, b.value);
  const int converted_from = in.value_count();
  std::vector operands{holds, in.operand(a.value, dtype), in.operand(b.value, dtype)};
  in.guard(from.values, to.values);
  in.guard(converted_from, in.value_count());
  return in.handle(in.call(ir::Intrinsic::if_then_else, dtype, std::move(operands)));
}

}  // namespace build
}  // namespace tirpp::detail
