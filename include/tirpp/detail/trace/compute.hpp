// The steps that the builder's functions share: conversions, operations and guards, on the values of a trace.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/evaluate.hpp"
#include "tirpp/detail/ir/type_rules.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/trace/trace.hpp"

namespace tirpp::detail {

/// Whether `span` is in the part of the library that is written in the language, and not in a lambda that it was given.
inline bool is_in_library(Span span) {
  const std::string_view file = span.known() ? span.file : "tirpp/detail/";
  return ranges::any_of(std::array{"tirpp/detail/", "tirpp/lang/", "tirpp/tile/"},
                        [&](const char* folder) { return file.find(folder) != std::string_view::npos; });
}

/// Traces values for one line of the author's.
class Compute {
 public:
  explicit Compute(Span at) : trace(Trace::current(at)), span(at) {}

  [[nodiscard]] Handle handle(int index) const { return trace.handle(index, span); }
  [[nodiscard]] DataType dtype(int index) const { return trace.values[index].dtype; }
  [[nodiscard]] OperandType type(const Argument& argument) const {
    return argument.is_host() ? OperandType{argument.number.dtype, true} : OperandType{dtype(argument.value.index)};
  }

  template <class... Text>
  [[noreturn]] void refuse(Text... text) const {
    throw BuildError(is_in_library(span) ? trace.blamed(span) : span, concat(text...));
  }

  /// An argument in its own type.
  int value(const Argument& argument) const {
    if (argument.is_host()) return constant(argument.number);
    check_value(argument.value);
    return argument.value.index;
  }

  void check_value(const Handle& handle) const {
    check_origin(trace, handle, "value", span);
    const TracedValue& traced = trace.values[handle.index];
    if (!trace.scopes[traced.place.scope].open) {
      refuse("this value was made at ", traced.span,
             ", in a traced loop or branch that has ended; "
             "to carry a value out of one, assign it to a tp::local made before");
    }
    if (traced.guarded) {
      refuse("this value was made at ", traced.span,
             ", in an operand of &&, || or if_then_else that may not run; "
             "compute it before the condition");
    }
  }

  int constant(Number number) const { return trace.add_constant(number, span); }
  int constant(Number number, DataType to) const { return cast(constant(number), to); }

  /// Adds a value, or its result if its operands are constants.
  int add(TracedValue traced) const {
    if (is_runnable(traced.dtype) &&
        ranges::all_of(traced.operands, [&](int operand) { return trace.values[operand].constant.has_value(); })) {
      const ir::Expr tree = traced.make({trace, span, traced.dtype, trace.expand(traced.operands)});
      if (const auto folded = constant_of(fold(tree))) return constant(*folded);
    }
    return trace.add(std::move(traced));
  }

  int binary(ir::Kind kind, int a, int b) const {
    const auto make = [kind](const Parts& parts) {
      return make_binary(kind, parts.operands[0], parts.operands[1], parts.span);
    };
    trace.transcript.mention(kind);
    return add({.dtype = kind < ir::Kind::EQ ? dtype(a) : dtype_of<bool>.with_lanes(dtype(a).lanes()),
                .span = span,
                .make = make,
                .operands = {a, b},
                .guards = kind >= ir::Kind::And && !dtype(a).is_vector()});
  }

  static auto call_maker(ir::Intrinsic op) {
    return [op](const Parts& parts) { return ir::make<ir::Call>(parts.span, parts.dtype, op, parts.operands); };
  }

  int call(ir::Intrinsic op, DataType result, std::vector<int> operands) const {
    trace.transcript.mention(op);
    return add({.dtype = result,
                .span = span,
                .make = call_maker(op),
                .operands = std::move(operands),
                .guards = op == ir::Intrinsic::if_then_else});
  }

  int select(int condition, int a, int b) const {
    const auto make = [](const Parts& parts) {
      return ir::make<ir::Select>(parts.span, parts.operands[0], parts.operands[1], parts.operands[2]);
    };
    return add({dtype(a), span, make, {condition, a, b}});
  }

  /// Converts, and fills the lanes of a vector from a scalar.
  int cast(int index, DataType to) const {
    const DataType from = dtype(index);
    if (to.has_code(TypeCode::handle) || !exists(to)) refuse("no value converts to ", to.name());
    if (from.is_vector() && from.lanes() != to.lanes())
      refuse("a ", from.name(), " cannot become a ", to.name(), ": their lanes differ");
    if (from.scalar() != to.scalar()) {
      const auto make = [](const Parts& parts) {
        return ir::make<ir::Cast>(parts.span, parts.dtype, parts.operands[0]);
      };
      index = add({to.with_lanes(from.lanes()), span, make, {index}});
    }
    if (from.lanes() == to.lanes()) return index;
    const auto make = [](const Parts& parts) {
      return ir::make<ir::Broadcast>(parts.span, parts.operands[0], parts.dtype.lanes());
    };
    return add({to, span, make, {index}});
  }

  int widen(const Argument& argument, DataType to) const {
    if (is_any(to)) return value(argument);
    if (argument.is_host() && is_runnable(to)) {
      const auto fitted = fit(argument.number, to.scalar());
      if (!fitted)
        refuse(to_string(argument.number), " does not fit ", to.scalar().name(),
               "; to convert it anyway, use tp::cast");
      return constant(*fitted, to);
    }
    const int index = value(argument);
    if (!holds_every(to, dtype(index))) refuse(to.name(), " cannot hold every ", dtype(index).name(), "; use tp::cast");
    return cast(index, to);
  }

  /// An operand in the type of its operation. A host integer wraps only where it would in C++, no host number
  /// overflows a float, and none vanishes in a small one.
  int operand(const Argument& argument, DataType to) const {
    const bool must_fit = to.is_float() || (to.is_integer() && to.bits() < 32);
    if (argument.is_host() && argument.number.dtype.is_float() && to.is_float() && to.bits() < 32 && is_runnable(to) &&
        float_value(argument.number.dtype, argument.number.bits) != 0 &&
        float_value(to.scalar(), convert(argument.number, to.scalar())) == 0) {
      refuse(to_string(argument.number), " would be zero in ", to.scalar().name(),
             "; to convert it anyway, use tp::cast");
    }
    return argument.is_host() && must_fit ? widen(argument, to) : cast(value(argument), to);
  }

  /// The type of a choice between two values.
  [[nodiscard]] DataType either(const Argument& a, const Argument& b) const {
    const DataType dtype = choice_type(type(a), type(b));
    if (dtype.is_void())
      refuse("there is no choosing between a ", type(a).dtype.name(), " and a ", type(b).dtype.name(),
             "; use tp::cast");
    return dtype;
  }

  /// A bool, from a bool or an integer.
  int truth(const Argument& argument) const {
    const int index = value(argument);
    if (dtype(index).is_float()) refuse("a condition cannot be a ", dtype(index).name(), "; compare it with something");
    return dtype(index).is_bool() ? index : binary(ir::Kind::NE, index, constant(0, dtype(index)));
  }

  int condition(const Argument& argument) const {
    const int index = truth(argument);
    if (dtype(index).is_vector()) refuse("this condition must be a scalar; tp::select takes one for each lane");
    return index;
  }

  /// An index, an extent or a stride: an `int` if its type or its value allows, and otherwise 64 bits.
  int index(const Argument& argument, bool may_be_vector = false) const {
    if (type(argument).dtype.is_float() || (type(argument).dtype.is_vector() && !may_be_vector))
      refuse("an index or an extent must be an integer, and only a last index can be a vector; this is a ",
             type(argument).dtype.name());
    if (argument.is_host())
      return widen(argument, fit(argument.number, dtype_of<int>) ? dtype_of<int> : dtype_of<std::int64_t>);
    const int traced = value(argument);
    return cast(traced, promoted(dtype(traced)));
  }

  /// Whether an axis that has this bound or value needs 64 bits.
  [[nodiscard]] bool is_wide(const Argument& argument) const {
    return !argument.is_host() && !holds_every(dtype_of<int>, type(argument).dtype);
  }

  [[nodiscard]] int axis_number(const Argument& argument, bool wide) const {
    const int number = index(argument);
    return wide ? cast(number, dtype_of<std::int64_t>) : argument.is_host() ? widen(argument, dtype_of<int>) : number;
  }

  void check_lanes(int count) const {
    if (count < 2 || count > max_lanes) refuse("a vector has from 2 to ", max_lanes, " lanes, not ", count);
  }

  void annotate(TracedAnnotations& list, const build::Annotation& annotation) const {
    const int given = value(annotation.value);
    const TracedValue& traced = trace.values[given];
    if (!traced.uniform && !traced.dtype.is_handle())
      refuse("the annotation \"", annotation.key, "\" may depend only on the kernel's parameters");
    if (ranges::any_of(list, [&](const auto& known) { return known.first == annotation.key; }))
      refuse("the annotation \"", annotation.key, "\" is given twice");
    trace.mention_value(given);
    list.emplace_back(annotation.key, given);
  }

  void check_at_top(const char* what) const {
    if (trace.scope != 0)
      refuse(what, " must stand at the top of the kernel, outside any loop, branch, block or launch");
  }

  void check_lane(int position, DataType vector) const {
    if (!vector.is_vector()) refuse("a ", vector.name(), " is not a vector, so it has no lanes");
    const auto& known = trace.values[position].constant;
    if (known && known->bits >= vector.dl_lanes) refuse("a ", vector.name(), " has no lane ", to_string(*known));
  }

  /// A variable that holds `index` from here on.
  int let(int index, std::string_view name, const ir::Type& annotation = {}) const {
    const auto var = ir::make<ir::Var>(span, dtype(index), std::string(name.empty() ? "v" : name), annotation);
    trace.add({span,
               [var](const Parts& parts) { return ir::make<ir::LetStmt>(parts.span, var, parts.operands[0]); },
               {index}});
    trace.scopes[trace.scope].statements.back().only_names = true;
    const int named = trace.add_variable(var);
    trace.values[named].definition = index;
    trace.values[named].uniform = trace.values[index].uniform;
    trace.values[named].expanded_size = trace.values[index].expanded_size;
    return named;
  }

  /// A new value like `index`, made here, that its one user gets as it is.
  int pin(int index) const {
    const TracedValue& original = trace.values[index];
    return trace.add({.dtype = original.dtype,
                      .span = original.span,
                      .make = original.make,
                      .operands = original.operands,
                      .buffer = original.buffer,
                      .ramp = original.ramp,
                      .pinned = true});
  }

  /// Refuses a guarded operand that traced a statement or assigned to an older handle, which would happen whatever
  /// the condition says. Handles that the operand made itself, as a helper's are, may be assigned freely.
  void check_guarded(Mark from, Mark to, const char* what) const {
    const auto* next =
        ranges::partition_point(trace.reassignments, [&](const auto& each) { return each.tick <= from.tick; });
    for (; next != trace.reassignments.end() && next->tick < to.tick; ++next) {
      if (next->made > from.tick) continue;
      refuse(what,
             " may not run, but it assigned to a handle that was made before it; keep run-time state in a tp::local, "
             "and use tp::if_then_else with lambdas as its arms");
    }
    if (from.statements == to.statements) return;
    refuse(what,
           " may not run, but it traced a statement or an effect, which always would; "
           "use tp::if_then_else with lambdas as its arms");
  }

  /// The values from `first` to before `last` are evaluated only under a guard that is traced here.
  void guard(int first, int last) const {
    for (int index = first; index < last; ++index) {
      TracedValue& traced = trace.values[index];
      if (traced.is_leaf()) continue;
      traced.guarded = true;
      traced.place = trace.here();
    }
  }

  [[nodiscard]] int value_count() const { return static_cast<int>(trace.values.size()); }

  Trace& trace;
  Span span;
};

/// Its place among the axes.
inline std::size_t check_thread_tag(const Compute& in, const ir::Keyword<ir::ThreadTag>& tag) {
  if (tag == ir::ThreadTag::other) in.refuse("there is no thread axis \"", tag, "\": use one of ", thread_tag_list());
  return thread_position(tag);
}

}  // namespace tirpp::detail
