// The builder's branches and assertions.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/trace/access.hpp"

namespace tirpp::detail {

inline ir::Stmt make_branch(const Parts& parts) {
  return ir::make<ir::IfThenElse>(parts.span, parts.operands[0], parts.bodies[0],
                                  parts.bodies.size() > 1 ? parts.bodies[1] : nullptr);
}

/// The arm that is taken where `condition` is `truth`.
inline ControlRegion arm_region(const Compute& in, const char* name, int condition, bool truth) {
  const std::optional<Number> known = in.trace.values[condition].constant;
  const bool may_skip = !known || (known->bits != 0) != truth;
  return {.span = in.trace.blamed(in.span),
          .what = name,
          .may_skip = may_skip,
          .is_else = may_skip && !truth,
          .in_library = in.trace.caller.known()};
}

/// Traces one arm of a branch. An arm that traced nothing usually hides a native `return`.
inline TracedStatement trace_arm(const Compute& in, TracedStatement owner, Callback<void()> body,
                                 const ControlRegion& arm) {
  Trace& trace = in.trace;
  owner = trace.within(TracedScope::Kind::branch, std::move(owner), [&] { trace.transcript.run(arm, body); });
  if (trace.transcript.is_first_run() && trace.scopes[owner.bodies.back()].statements.empty()) {
    in.refuse("this ", arm.what,
              " traced nothing. A native return only leaves the lambda: use tp::return_, tp::break_ or tp::continue_. "
              "A C++ variable would change whatever the condition: use a tp::local");
  }
  return owner;
}

/// The value of an arm of `if_then_else`. A run that skips the arm gets a number that suits every type.
inline Argument arm_value(const Compute& in, const build::Arm& arm, int condition, bool truth) {
  Transcript& transcript = in.trace.transcript;
  Argument value{.number = 0};
  const auto trace = [&] {
    value = arm.trace ? arm.trace() : arm.value;
    if (!value.is_host()) in.trace.mention_value(value.value.index);
    transcript.record(in.span, value.number.bits);
  };
  const bool may_skip = arm.trace && !in.trace.values[condition].constant;
  transcript.run(may_skip ? arm_region(in, "arm of if_then_else", condition, truth) : ControlRegion{in.span, "value"},
                 trace);
  return value;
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
                         [&] { given.push_back(arm_value(in, *arm, condition, given.empty())); });
  }
  const bool is_pure = trace.statements == before.statements && in.value_count() - before.values <= small;

  // Only now is the type known, so each arm is entered again to convert its value.
  const auto dtype = std::bit_cast<DataType>(static_cast<std::uint32_t>(
      trace.transcript.recall(in.span, [&] { return std::bit_cast<std::uint32_t>(in.either(given[0], given[1])); })));
  // The rest follows from the arms, and would differ in a run that skips one.
  trace.transcript.is_paused = true;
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
  } else {
    trace.adopt(definition_of<ir::Allocate>(result, in.span));
    trace.adopt(std::move(owner));
  }
  const int chosen = is_pure ? in.call(ir::Intrinsic::if_then_else, dtype, std::move(operands))
                             : load(in, result, {whole_variable(in, result)});
  trace.transcript.is_paused = false;
  TracedValue& value = trace.values[chosen];
  value.uniform = trace.transcript.recall(in.span, [&] { return value.uniform; }) != 0;
  value.entry = trace.transcript.record(in.span);
  return chosen;
}

namespace build {

TIRPP_INLINE Mark branch(const Argument& condition, Callback<void()> body, Span span) {
  const Compute in(span);
  const int holds = in.condition(condition);
  in.trace.adopt(trace_arm(in, {span, make_branch, {holds}}, body, arm_region(in, "if_", holds, true)));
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
  const int holds = trace.scopes[trace.scope].statements.back().operands[0];
  const int arm = trace_arm(in, {span, nullptr}, body, arm_region(in, "else_", holds, false)).bodies[0];
  trace.scopes[trace.scope].statements.back().bodies.push_back(arm);
  trace.last_write = std::max(trace.last_write, first_arm_write);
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
  in.trace.mention_value(holds);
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
