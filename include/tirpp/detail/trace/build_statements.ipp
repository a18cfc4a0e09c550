// The builder's remaining statements and expressions: variables, attributes, reductions, prefetches and escape hatches.
#pragma once

#include <algorithm>
#include <charconv>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/names.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/traced_region.hpp"

namespace tirpp::detail {

/// Runs `body`, whose variables and values belong to one expression, and gives the values that it gave.
template <class Body>
std::vector<int> inside_expression(const Compute& in, const char* what, Body body) {
  const Mark before = Mark::now();
  std::vector<int> values;
  in.trace.within(TracedScope::Kind::branch, {in.span, nullptr}, [&] { values = body(); });
  if (in.trace.statements != before.statements) {
    in.trace.spoil(in.span, "a part of an expression traced a statement, so part of the kernel is missing");
    in.refuse(what,
              " is one expression, so its lambdas can trace no statement and no effect; use a loop and a tp::local");
  }
  in.guard(before.values, in.value_count());
  return values;
}

/// A value that only its device can compute.
inline Handle opaque_value(const Compute& in, TracedValue value) {
  const int index = in.trace.add(std::move(value));
  in.trace.values[index].uniform = false;
  return in.handle(index);
}

inline ir::Ptr<ir::Var> free_variable_at(const Compute& in, const Argument& given, const char* user) {
  const int index = in.value(given);
  if (!in.trace.values[index].is_free) in.refuse(user, " takes a variable that tp::var or tp::size_var made");
  return ir::Ptr(in.trace.expand(index).as<ir::Var>());
}

/// Refuses a `%3` that names no operand, and operands that no register holds.
inline void check_ptx(const Compute& in, std::string_view code, DataType result, const std::vector<int>& operands) {
  Vector<DataType> types{result};
  for (const int operand : operands) types.push_back(in.dtype(operand));
  int count = 0;
  for (const DataType dtype : types) {
    if (dtype.bits() == 8)
      in.refuse("PTX has no register for ", dtype.name(), "; cast it to a type of 16 bits or more");
    count += dtype.lanes();
  }
  for (std::size_t at = code.find('%'); at != std::string_view::npos; at = code.find('%', at + 2)) {
    int number = count;
    std::from_chars(code.data() + at + 1, code.data() + code.size(), number);
    if ((number >= 0 && number < count) || code.substr(at).starts_with("%%")) continue;
    in.refuse("this PTX has ", count, " operands, results first, so \"", code.substr(at, 8),
              "\" names none; write a special register as %%laneid");
  }
}

namespace build {

TIRPP_INLINE Handle text(std::string_view value, Span span) {
  const Compute in(span);
  const auto make = [node = ir::make<ir::StringImm>(span, std::string(value))](const Parts&) { return node; };
  return in.handle(in.trace.add({DataType::handle(), span, make}, Transcript::hash(value)));
}

TIRPP_INLINE Handle free_variable(DataType dtype, std::string_view name, bool is_size, Span span) {
  const Compute in(span);
  if (is_size ? !is_index(dtype) : dtype.code() == TypeCode::handle) {
    in.refuse(is_size ? "a size variable is a scalar integer" : "a variable holds numbers or bools", ", not ",
              dtype.name());
  }
  const std::string label(name.empty() ? "v" : name);
  const int index = in.trace.add_variable(is_size ? ir::make<ir::SizeVar>(span, dtype, label)
                                                  : ir::make<ir::Var>(span, dtype, label));
  in.trace.values[index].is_free = true;
  in.trace.needs_verifying = true;
  return in.handle(index);
}

TIRPP_INLINE void scalar_parameter(const Argument& variable, Span span) {
  const Compute in(span);
  const DataType dtype = free_variable_at(in, variable, "arg")->dtype;
  in.check_at_top("a parameter");
  in.trace.values[variable.value.index].uniform = is_runnable(dtype) && dtype.is_scalar();
  in.trace.params.push_back({false, variable.value.index});
}

TIRPP_INLINE void bind(const Argument& variable, const Argument& value, Span span) {
  const Compute in(span);
  const ir::Ptr<ir::Var> var = free_variable_at(in, variable, "bind");
  const int bound = in.widen(value, var->dtype);
  in.trace.mention_value(variable.value.index);
  in.trace.add(
      {span, [var](const Parts& parts) { return ir::make<ir::LetStmt>(parts.span, var, parts.operands[0]); }, {bound}});
}

TIRPP_INLINE Handle let_in(const Argument& value, Callback<Argument(const Handle&)> body, std::string_view name,
                           Span span) {
  const Compute in(span);
  const int bound = in.value(value);
  const auto var = ir::make<ir::Var>(span, in.dtype(bound), std::string(name.empty() ? "v" : name));
  const int result = inside_expression(
      in, "let_in", [&] { return std::vector{in.value(body(in.handle(in.trace.add_variable(var))))}; })[0];
  const auto make = [var](const Parts& parts) {
    return ir::make<ir::Let>(parts.span, var, parts.operands[0], parts.operands[1]);
  };
  return opaque_value(
      in, {.dtype = in.dtype(result), .span = span, .make = make, .operands = {bound, result}, .guards = true});
}

TIRPP_INLINE Handle reduce(const Reduction& reduction, Span span) {
  const Compute in(span);
  std::vector<int> operands;
  std::vector<ir::Ptr<ir::Var>> axes;
  for (const Side& side : reduction.domain) {
    const bool wide = in.is_wide(side.start) || in.is_wide(side.stop);
    operands.insert(operands.end(), {in.axis_number(side.start, wide), in.axis_number(side.stop, wide)});
    axes.push_back(ir::make<ir::Var>(span, in.dtype(operands.back()), "k"));
  }
  if (axes.empty()) in.refuse("a reduction needs at least one axis");
  // Each lambda has a scope of its own, so that no value of one is shared with another.
  const auto for_each_term = [&](Callback<int()> part) {
    int value = -1;
    in.trace.transcript.run({.span = in.trace.blamed(span), .what = "reduce", .may_repeat = true}, [&] {
      value = inside_expression(in, "reduce", [&] { return std::vector{part()}; })[0];
      in.trace.mention_value(value);
    });
    return value;
  };
  const auto over_axes = [&](const auto& part) {
    return for_each_term([&] {
      std::vector<Handle> indices;
      indices.reserve(axes.size());
      for (const auto& var : axes) indices.push_back(in.handle(in.trace.add_variable(var)));
      return part(indices);
    });
  };
  const int source = over_axes([&](const auto& indices) { return in.value(reduction.source(indices)); });
  const int holds =
      reduction.where ? over_axes([&](const auto& indices) { return in.condition(reduction.where(indices)); }) : -1;
  const DataType dtype = in.dtype(source);
  const auto lhs = ir::make<ir::Var>(span, dtype, "a");
  const auto rhs = ir::make<ir::Var>(span, dtype, "b");
  const int result = for_each_term([&] {
    const Handle left = in.handle(in.trace.add_variable(lhs));
    // As with `+=`, the result goes back to the type that is being reduced.
    return in.cast(in.value(reduction.combine(left, in.handle(in.trace.add_variable(rhs)))), dtype);
  });
  operands.insert(operands.end(), {in.widen(reduction.identity, dtype), source, result});
  if (holds >= 0) operands.push_back(holds);
  const auto make = [axes, lhs, rhs](const Parts& parts) {
    auto next = parts.operands.begin();
    std::vector<ir::IterVar> domain;
    for (const auto& var : axes) {
      domain.push_back({var, range_between(next[0], next[1]), ir::AxisKind::reduce});
      next += 2;
    }
    return ir::make<ir::Reduce>(parts.span, ir::Reducer{{lhs}, {rhs}, {next[2]}, {next[0]}}, std::vector{next[1]},
                                std::move(domain), next + 3 != parts.operands.end() ? next[3] : nullptr);
  };
  return opaque_value(in,
                      {.dtype = dtype, .span = span, .make = make, .operands = std::move(operands), .guards = true});
}

TIRPP_INLINE Handle producer_load(DataType dtype, std::string_view producer, Items<Argument> indices, Span span) {
  const Compute in(span);
  std::vector<int> operands;
  for (const Argument& index : indices) operands.push_back(in.index(index));
  const auto make = [name = std::string(producer)](const Parts& parts) {
    return ir::make<ir::ProducerLoad>(parts.span, parts.dtype, name, parts.operands);
  };
  return opaque_value(in, {dtype, span, make, std::move(operands)});
}

TIRPP_INLINE void evaluate(const Argument& value, Span span) {
  const Compute in(span);
  in.trace.add({span,
                [](const Parts& parts) { return ir::make<ir::Evaluate>(parts.span, parts.operands[0]); },
                {in.value(value)}});
}

TIRPP_INLINE void attribute(const Annotation& annotation, Callback<void()> body, Span span) {
  const Compute in(span);
  const ir::Keyword<ir::AttrKey>& key = annotation.key;
  if (key == ir::AttrKey::device_entry || key == ir::AttrKey::thread_extent || key == ir::AttrKey::min_ctas_per_sm ||
      key == ir::AttrKey::cluster_size) {
    in.refuse("the attribute \"", key, "\" has a meaning of its own: use tp::",
              key == ir::AttrKey::thread_extent ? "launch_thread" : key.text());
  }
  if (key == ir::AttrKey::launch_if || key == ir::AttrKey::rare_launch_if)
    in.refuse("the attribute \"", key, "\" is the compiler's own: use another key");
  const auto make = [key](const Parts& parts) {
    return ir::make<ir::AttrStmt>(parts.span, key, parts.operands[0], parts.bodies[0]);
  };
  in.trace.adopt(in.trace.within(TracedScope::Kind::branch, {span, make, {in.value(annotation.value)}}, body));
}

TIRPP_INLINE void prefetch(const Handle& handle, Span span) {
  constexpr int line_bytes = 128;
  const Compute in(span);
  const TracedRegion region = region_at(in, handle);
  const TracedBuffer buffer = in.trace.buffers[region.buffer];
  if (buffer.storage_scope != ir::StorageScope::global)
    in.refuse("only global memory can be prefetched, and '", buffer.name, "' is ", buffer.storage_scope);
  std::vector<int> indices;
  int loops = 0;
  for (const auto& [start, stop] : region.sides) {
    const std::vector<int> sum = in.trace.values[stop].operands;
    const bool is_point = sum.size() == 2 && sum[0] == start && in.trace.values[sum[1]].constant.value_or(0).bits == 1;
    const int step = indices.size() + 1 == region.sides.size() ? std::max(line_bytes / buffer.dtype.bytes(), 1) : 1;
    const auto wide = [&](int bound) {
      return Argument{in.handle(in.dtype(start) == in.dtype(stop) ? bound : in.cast(bound, dtype_of<std::int64_t>))};
    };
    indices.push_back(is_point ? start : open_loop({}, wide(start), wide(stop), {.number = step}, span).index);
    loops += is_point ? 0 : 1;
  }
  const auto make = [](const Parts& parts) {
    return ir::make<ir::Evaluate>(Compute::call_maker(ir::Intrinsic::prefetch)(parts));
  };
  in.trace.add({span, make, {address_of(in, load(in, region.buffer, std::move(indices)))}});
  close_loops(loops, span);
}

TIRPP_INLINE void print(Items<Argument> parts, Span span) {
  // CUDA's printf takes no more.
  constexpr int max_numbers = 32;
  const Compute in(span);
  std::vector<int> operands;
  int numbers = 0;
  for (const Argument& part : parts) {
    operands.push_back(in.value(part));
    numbers += in.dtype(operands.back()).is_handle() ? 0 : in.dtype(operands.back()).lanes();
  }
  if (numbers > max_numbers)
    in.refuse("one print takes at most ", max_numbers, " numbers, counting each lane, and this has ", numbers);
  effect(in, ir::Intrinsic::print, {}, std::move(operands));
}

TIRPP_INLINE Handle address(const Handle& element, Span span) {
  const Compute in(span);
  in.check_value(element);
  if (in.dtype(element.index) != in.trace.buffers[in.trace.values[element.index].buffer].dtype)
    in.refuse("an address is that of one element, so its indices are scalars");
  return in.handle(address_of(in, element.index));
}

TIRPP_INLINE Handle external(const External& callee, Items<Argument> arguments, Span span) {
  const Compute in(span);
  std::vector<int> operands;
  for (const Argument& argument : arguments) operands.push_back(in.value(argument));
  if (!callee.result.is_void() && !is_runnable(callee.result))
    in.refuse("the author's own code cannot give a ", callee.result.name());
  if (callee.is_ptx) {
    check_ptx(in, callee.code, callee.result, operands);
  } else if (!is_identifier(callee.name)) {
    in.refuse("a device function's name must be an identifier, not \"", callee.name, '"');
  }
  operands.insert(operands.begin(), text(callee.code, span).index);
  if (!callee.is_ptx) operands.insert(operands.begin(), text(callee.name, span).index);
  return effect(in, callee.is_ptx ? ir::Intrinsic::inline_ptx : ir::Intrinsic::call_extern, callee.result,
                std::move(operands), callee.twin);
}

}  // namespace build
}  // namespace tirpp::detail
