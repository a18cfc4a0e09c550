// The builder's functions: the signature, the parameters, and the end of a trace.
#pragma once

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/access.hpp"
#include "tirpp/detail/trace/assemble.hpp"
#include "tirpp/detail/trace/host_state.hpp"
#include "tirpp/detail/trace/launch_shape.hpp"
#include "tirpp/ir/verify.hpp"

namespace tirpp::detail {

/// The function's name, then the name of each of its `count` parameters.
inline std::vector<std::string> parse_signature(std::string_view text, std::size_t count, Span span) {
  text = trim(text);
  const auto refuse = [&](const auto&... why) {
    throw BuildError(span, concat("the signature \"", text, "\" ", why...));
  };
  if (text.find('(') != std::string_view::npos && !text.ends_with(')'))
    refuse("does not end its list of names with ')'");
  // The list is the last group in parentheses, and a comma inside brackets belongs to its name.
  std::vector<std::string> names;
  std::size_t end = text.size();
  if (text.ends_with(')')) {
    int depth = 0;
    for (std::size_t at = --end; depth >= 0;) {
      if (at == 0) refuse("does not start its list of names with '('");
      const char letter = text[--at];
      if (letter == ')' || letter == ']') ++depth;
      if (letter == '(' || letter == '[') --depth;
      if (depth > 0 || (depth == 0 && letter != ',')) continue;
      const std::string_view name = trim(text.substr(at + 1, end - at - 1));
      if (ranges::find(names, name) != names.end()) refuse("names '", name, "' twice");
      if (!name.empty()) names.emplace(names.begin(), name);
      end = at;
    }
  }
  names.emplace(names.begin(), trim(text.substr(0, end)));
  if (names[0].empty()) names[0] = "main";
  if (names.size() > 1 && names.size() != count + 1) {
    refuse("names ", names.size() - 1, " parameters, but the body takes ", count);
  }
  while (names.size() <= count) names.push_back(concat("arg", names.size() - 1));
  return names;
}

class Parameters {
 public:
  Parameters(const Compute& in, Items<build::ParamSpec> specs, Items<std::string> names)
      : in_(in), handles_(specs.size()) {
    // Buffers first: a scalar that has the name of an extent is that extent.
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].is_buffer) handles_[i] = in.handle(buffer(specs[i], names[i]));
    }
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const build::ParamSpec& spec = specs[i];
      if (is_any(spec.dtype))
        in.refuse("the parameter '", names[i], "' has no type: add it in the body, with tp::arg or tp::arg_buffer");
      if (spec.is_pointer) {
        handles_[i] = build::pointer_parameter(spec.dtype, spec.read_only, names[i], ir::StorageScope::global, in.span);
        continue;
      }
      if (!spec.is_buffer) handles_[i] = in.handle(scalar(spec.dtype, names[i]));
      in.trace.params.push_back({spec.is_buffer, handles_[i].index});
    }
  }

  [[nodiscard]] Items<Handle> handles() const { return handles_; }

 private:
  /// The value of a new symbol. Until the trace ends, its type says only what it is read as by default.
  int symbol(std::string name, bool named, bool wide) {
    const int position = static_cast<int>(in_.trace.symbols.size());
    const auto make = [position](const Parts& parts) { return parts.trace.symbol_node(position); };
    const int value = in_.trace.add(
        {.dtype = dtype_of<int>, .span = in_.span, .make = make, .symbol = position, .uniform = true, .least = 0});
    if (named) named_.emplace_back(name, value);
    in_.trace.symbols.push_back({std::move(name), in_.span, wide});
    return value;
  }

  [[nodiscard]] int find(std::string_view name) const {
    const auto* const known =
        ranges::find(named_, name, [](const auto& entry) { return std::string_view(entry.first); });
    return known == named_.end() ? -1 : known->second;
  }

  int buffer(const build::ParamSpec& spec, const std::string& name) {
    TracedBuffer made{
        .name = name, .dtype = spec.dtype, .span = in_.span, .read_only = spec.read_only, .is_param = true};
    for (const auto& [size, label] : spec.shape) {
      const std::size_t d = made.shape.size();
      int extent = size >= 0 ? in_.index({.number = size}) : find(label);
      if (extent < 0)
        extent = symbol(label.empty() ? concat(name, "_extent", d) : std::string(label), !label.empty(), false);
      made.shape.push_back(extent);
      if (spec.strided && spec.shape.size() > 1) {
        made.strides.push_back(d + 1 < spec.shape.size() ? symbol(concat(name, "_stride", d), false, true)
                                                         : in_.constant(1));
      }
    }
    return add_buffer(in_.trace, std::move(made));
  }

  int scalar(DataType dtype, const std::string& name) {
    int value = find(name);
    if (value < 0) {
      value = in_.trace.add_variable(ir::make<ir::Var>(in_.span, dtype, name));
      in_.trace.values[value].uniform = !dtype.is_vector();
      return value;
    }
    TracedValue& extent = in_.trace.values[value];
    TracedSymbol& shared = in_.trace.symbols[extent.symbol];
    if ((dtype != dtype_of<int> && dtype != dtype_of<std::int64_t>) || shared.pinned) {
      in_.refuse("the parameter '", name,
                 "' has the name of an extent, so it must be the only one, and an int32 or an int64");
    }
    shared.pinned = true;
    shared.wide = dtype.bits() == 64;
    extent.dtype = dtype;
    return value;
  }

  const Compute& in_;

  std::vector<Handle> handles_;
  Vector<std::pair<std::string, int>> named_;
};

inline ir::Param param_node(Trace& trace, TracedParam param) {
  if (!param.is_buffer) return {ir::Ptr(trace.expand(param.index).as<ir::Var>())};
  const TracedBuffer& given = trace.buffers[param.index];
  const ir::Buffer buffer = trace.buffer_node(given.matched >= 0 ? given.matched : param.index);
  return {buffer->data, given.is_pointer && given.matched < 0 ? nullptr : buffer};
}

/// As in TVM, a function that has blocks or top-level buffers is itself one block.
inline ir::Stmt with_root_block(Trace& trace, const ir::Stmt& body, Span span) {
  const auto* only = body.as<ir::BlockRealize>();
  const bool has_blocks = ranges::any_of(trace.blocks, &TracedBlock::realize);
  if (trace.root_allocations.empty() && (!has_blocks || (only != nullptr && only->values.empty()))) return body;
  ir::Block root;
  root.span = span;
  root.name = "root";
  root.body = body;
  for (const int buffer : trace.root_allocations) root.alloc_buffers.push_back(trace.buffer_node(buffer));
  return ir::make<ir::BlockRealize>(span, std::vector<ir::Expr>{}, ir::make(std::move(root)));
}

/// An extent that is read both as an `int` and in 64 bits must fit the `int`.
inline std::vector<ir::Stmt> width_checks(Trace& trace, Span span) {
  std::vector<ir::Stmt> checks;
  for (int i = 0; i < static_cast<int>(trace.symbols.size()); ++i) {
    const TracedSymbol& symbol = trace.symbols[i];
    if (!symbol.wide || !symbol.narrowed) continue;
    const ir::Expr limit = ir::constant(std::int64_t{std::numeric_limits<int>::max()}, span);
    checks.emplace_back(
        ir::make<ir::AssertStmt>(span, ir::make<ir::LE>(trace.symbol_node(i), limit),
                                 concat("the extent '", symbol.name, "' is read as an int; use only extent64")));
  }
  return checks;
}

/// The function whose body `in` has traced.
inline ir::PrimFunc finished_function(const Compute& in, const std::string& name) {
  Trace& trace = in.trace;
  const Span span = in.span;
  trace.spend({});  // The body may have caught a refusal.
  if (trace.failure != nullptr) throw BuildError(trace.failure_span, trace.failure);
  if (trace.scope != 0) in.refuse("a traced loop is still open at the end of the kernel: use a range-based for");
  if (trace.is_private &&
      ranges::any_of(trace.attrs, [](const auto& attr) { return attr.first == ir::AttrKey::global_symbol; }))
    in.refuse("a private function has no \"global_symbol\": drop that attribute, or tp::func_private");

  for (const auto& check : trace.final_checks) check();
  const ir::Stmt traced = Assembler(trace).scope(0, span);
  std::vector<ir::Stmt> stmts = width_checks(trace, span);
  stmts.push_back(LaunchShape(trace, 0).wrap(traced, span));
  const std::optional<Span>& read = trace.launches[0].first_read;
  if (trace.launches.size() > 1 && (read || !stmts.back().same_as(traced))) {
    throw BuildError(read.value_or(stmts.back()->span),
                     "this kernel has a device_entry, so its threads must be declared and read inside one");
  }
  std::vector<ir::Param> nodes;
  for (const TracedParam param : trace.params) nodes.push_back(param_node(trace, param));
  const ir::PrimFunc result = ir::make<ir::Function>(
      span, name, std::move(nodes), with_root_block(trace, ir::sequence(std::move(stmts), span), span),
      trace.return_type, trace.annotation_nodes(trace.attrs), trace.is_private);
  if (trace.needs_verifying) ir::verify(result);
  return result;
}

namespace build {

TIRPP_INLINE ir::PrimFunc function(std::string_view signature, Items<ParamSpec> params, Target target,
                                   Callback<void(Items<Handle>)> body, Span span) {
  const std::vector<std::string> names = parse_signature(signature, params.size(), span);
  Transcript transcript;
  const auto run = [&](const auto& finish) {
    Trace trace(target, transcript);
    const Compute in(span);
    const Parameters parameters(in, params, ArrayView(names).subspan(1));
    body(parameters.handles());
    transcript.mention(std::string_view("end"));
    transcript.record(span);
    return finish(in);
  };
  ir::PrimFunc result = run([&](const Compute& in) { return finished_function(in, names[0]); });
  HostStateCheck::run(transcript, [&] { run([](const Compute&) {}); });
  return result;
}

TIRPP_INLINE void trace_once(Span span) { Trace::current(span).transcript.is_wanted = false; }

TIRPP_INLINE void function_attr(const Annotation& annotation, Span span) {
  const Compute in(span);
  in.annotate(in.trace.attrs, annotation);
}

TIRPP_INLINE void make_private(Span span) { Trace::current(span).is_private = true; }

TIRPP_INLINE void return_type(const ir::Type& type, Span span) {
  const Compute in(span);
  if (in.trace.return_type.form != ir::Type::Form::missing) in.refuse("the function already has a return type");
  in.trace.return_type = type;
}

TIRPP_INLINE void return_value(const Argument& value, Span span) {
  const Compute in(span);
  const DataType result = in.trace.return_type.dtype;
  if (result.has_code(TypeCode::handle))
    in.refuse("this function returns no number: give it a type with tp::func_ret first");
  in.trace.add({span,
                [](const Parts& parts) { return ir::make<ir::Return>(parts.span, parts.operands[0]); },
                {in.widen(value, result)}});
}

TIRPP_INLINE Span attribute_to(Span caller) noexcept {
  return Trace::active != nullptr ? std::exchange(Trace::active->caller, caller) : Span{};
}

TIRPP_INLINE Target target(Span span) { return Trace::current(span).target; }

}  // namespace build
}  // namespace tirpp::detail
