// The record of one run of a kernel's body.
//
// Tracing makes no IR. It lists values and statements, each with its place and a function that will make its node.
// Only when the body has ended is it known which values need a binding (bindings.hpp), and the tree is put together
// (assemble.hpp). The lists are flat, so no depth of expression can overflow a stack.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/budget.hpp"
#include "tirpp/detail/trace/builder.hpp"
#include "tirpp/detail/trace/records.hpp"
#include "tirpp/detail/trace/transcript.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

class Trace {
 public:
  /// Scopes nest no deeper than this.
  static constexpr int max_nesting = 300;
  /// A value of more operations than this is not computed on the host.
  static constexpr int max_uniform_size = 1000;

  /// The trace is the calling thread's current one while it lives.
  Trace(Target for_target, Transcript& into)
      : target(for_target),
        transcript(into),
        outer_(std::exchange(active, this)),
        budget_(into.is_first_run() ? 1 : 2) {
    values.reserve(into.size());
  }
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { active = outer_; }

  static Trace& current(Span span) {
    if (active == nullptr)
      throw BuildError(span, "this can only be used while a kernel is traced: move it into the kernel's body");
    active->spend(span);
    return *active;
  }

  void spend(Span span) { budget_.spend(values.size() + statements + buffers.size() + reassignments.size(), span); }

  [[nodiscard]] Handle handle(int index, Span span) const { return {serial, index, false, span}; }
  [[nodiscard]] Place here() const { return {scope, static_cast<int>(scopes[scope].statements.size()), last_write}; }
  TracedLaunch& launch() { return launches[scopes[scope].launch]; }

  [[nodiscard]] Span blamed(Span span) const { return caller.known() ? caller : span; }

  /// Whatever a maker captures must be mentioned to the transcript, before its value or its statement is added.
  void mention_value(int index) { transcript.mention(index < 0 ? index : values[index].entry); }
  void mention_values(const std::vector<int>& indices) {
    for (const int index : indices) mention_value(index);
    transcript.mention(indices.size());
  }
  void mention_buffer(int index) { transcript.mention(index < 0 ? index : buffers[index].entry); }

  /// `digest` is the hash of a text.
  int add(TracedValue value, Bits digest = 0) {
    value.span = blamed(value.span);
    if (!value.is_leaf()) value.uniform = value.buffer < 0 && value.dtype.is_scalar() && is_runnable(value.dtype);
    for (const int operand : value.operands) {
      value.expanded_size = std::min(value.expanded_size + values[operand].expanded_size, max_uniform_size);
      value.uniform = value.uniform && values[operand].uniform && value.expanded_size < max_uniform_size;
    }
    value.place = here();
    transcript.mention(value.dtype);
    mention_values(value.operands);
    mention_buffer(value.buffer);
    value.entry = transcript.record(value.span, value.constant ? value.constant->bits : digest);
    values.push_back(std::move(value));
    return static_cast<int>(values.size()) - 1;
  }

  int add_constant(Number number, Span span) {
    const auto make = [bits = number.bits](const Parts& parts) {
      return ir::constant({parts.dtype, bits}, parts.span);
    };
    return add({.dtype = number.dtype, .span = span, .make = make, .constant = number, .uniform = true});
  }

  /// A variable that some statement or parameter defines.
  int add_variable(const ir::Ptr<ir::Var>& var) {
    return add(
        {.dtype = var->dtype, .span = var->span, .make = [var](const Parts&) { return var; }, .is_variable = true});
  }

  /// `digest` is the hash of a table.
  void add(TracedStatement statement, Bits digest = 0) {
    statement.span = blamed(statement.span);
    mention_values(statement.operands);
    transcript.record(statement.span, digest);
    statement.last_write = last_write;
    scopes[scope].statements.push_back(std::move(statement));
    ++statements;
  }

  /// A store, a barrier or an effect.
  void add_write(TracedStatement statement) {
    add(std::move(statement));
    last_write = statements;
  }

  int open(TracedScope::Kind kind, TracedStatement owner) {
    if (scopes[scope].depth >= max_nesting) {
      throw BuildError(owner.span, concat("loops and branches nest at most ", max_nesting,
                                          " deep; a C++ recursion runs while tracing, so it must end on a host value"));
    }
    owner.span = blamed(owner.span);
    owner.last_write = last_write;
    transcript.mention(kind);
    mention_values(owner.operands);
    transcript.record(owner.span);
    scopes.push_back({kind, scope, scopes[scope].depth + 1, scopes[scope].launch, true, 0, std::move(owner)});
    return scope = static_cast<int>(scopes.size()) - 1;
  }

  /// Leaves the innermost scope, and gives the statement that has it as its body.
  TracedStatement leave() {
    TracedScope& ended = scopes[scope];
    transcript.record(ended.owner.span);
    ended.open = false;
    ended.last_write = last_write;
    ended.owner.bodies.push_back(std::exchange(scope, ended.parent));
    return std::move(ended.owner);
  }

  /// Adds a statement that `leave` gave.
  void adopt(TracedStatement owner) {
    scopes[scope].statements.push_back(std::move(owner));
    ++statements;
  }

  /// Runs `body` in a new scope. An exception that leaves it spoils the trace, whose statements are then incomplete.
  template <class Body>
  TracedStatement within(TracedScope::Kind kind, TracedStatement owner, const Body& body) {
    const Span span = owner.span;
    const int opened = open(kind, std::move(owner));
    try {
      body();
    } catch (...) {
      spoil(span, left_by_exception);
      while (scopes[opened].open) leave();
      throw;
    }
    if (scope != opened)
      throw BuildError(span, "a traced loop is still open at the end of this body: use a range-based for");
    return leave();
  }

  /// The kernel will be refused with this message.
  void spoil(Span span, const char* why) noexcept {
    if (failure != nullptr) return;
    failure_span = span;
    failure = why;
  }

  /// A uniform value or a leaf as a tree that needs no binding.
  ir::Expr expand(int index) {
    TracedValue& value = values[index];
    if (value.uniform && value.definition >= 0) return expand(value.definition);
    if (!value.expanded) value.expanded = value.make({*this, value.span, value.dtype, expand(value.operands)});
    return value.expanded;
  }

  std::vector<ir::Expr> expand(const std::vector<int>& indices) {
    std::vector<ir::Expr> trees;
    trees.reserve(indices.size());
    for (const int index : indices) trees.push_back(expand(index));
    return trees;
  }

  const ir::Ptr<ir::Var>& symbol_node(int index) {
    TracedSymbol& symbol = symbols[index];
    if (!symbol.var)
      symbol.var =
          ir::make<ir::SizeVar>(symbol.span, symbol.wide ? dtype_of<std::int64_t> : dtype_of<int>, symbol.name);
    return symbol.var;
  }

  /// Buffers are made last, so that until then their names and the widths of their extents can change.
  const ir::Buffer& buffer_node(int index) {
    TracedBuffer& buffer = buffers[index];
    if (buffer.node) return buffer.node;
    const auto pointer = ir::Type::pointer(ir::Type::primitive(buffer.dtype), buffer.storage_scope);
    auto data = buffer.source >= 0 ? buffer_node(buffer.source)->data
                                   : ir::make<ir::Var>(buffer.span, DataType::handle(), buffer.name, pointer);
    return buffer.node = ir::make<ir::BufferNode>(
               buffer.span, buffer.dtype, buffer.name, std::move(data), expand(buffer.shape), expand(buffer.strides),
               buffer.elem_offset >= 0 ? expand(buffer.elem_offset) : nullptr, buffer.read_only, buffer.alignment,
               buffer.offset_factor, buffer.buffer_type, buffer.axis_separators);
  }

  /// The first buffer that shows the memory at `data`.
  ir::Buffer owner_of(const ir::Var& data) {
    int index = 0;
    while (buffers[index].is_pointer || buffer_node(index)->data.get() != &data) ++index;
    return buffer_node(index);
  }

  std::vector<ir::Annotation> annotation_nodes(const TracedAnnotations& annotations) {
    std::vector<ir::Annotation> nodes;
    for (const auto& [key, value] : annotations) nodes.push_back({key, expand(value)});
    return nodes;
  }

  static constexpr const char* left_by_exception =
      "an exception left this traced scope and was caught inside the kernel, so part of the kernel is missing";
  // Shared libraries that hide their symbols must still have these in common.
  [[gnu::visibility("default")]] static inline thread_local Trace* active = nullptr;
  [[gnu::visibility("default")]] static inline std::atomic<std::uint32_t> serials = 0;

  const std::uint32_t serial = ++serials;
  const Target target;
  Transcript& transcript;
  Vector<TracedValue> values;
  Vector<TracedScope> scopes{1};
  Vector<TracedBuffer> buffers;
  Vector<TracedSymbol> symbols;
  Vector<TracedLaunch> launches{1};
  Vector<Reassignment> reassignments;
  Vector<TracedRegion> regions;
  Vector<TracedBlock> blocks;
  std::vector<int> root_allocations;
  Vector<TracedParam> params;
  TracedAnnotations attrs;
  ir::Type return_type;
  bool is_private = false;
  Vector<Closure<void()>> final_checks;  ///< Those that need the nodes.
  bool needs_verifying = false;          ///< It has variables or buffers whose scopes the handles do not show.
  int scope = 0;
  int last_write = 0;
  int statements = 0;
  int outward_effects = 0;
  int ticks = 0;
  const char* failure = nullptr;
  Span failure_span;
  Span caller;  ///< The author's call of the library code that is being traced, if any is.

 private:
  Trace* outer_;
  Budget budget_;
};

/// Refuses a handle that is empty, or that another kernel made.
inline void check_origin(const Trace& trace, const Handle& handle, const char* what, Span span) {
  if (handle.trace == 0) throw BuildError(span, concat("this ", what, " is empty: nothing was ever assigned to it"));
  if (handle.trace == trace.serial) return;
  throw BuildError(
      span,
      concat("this ", what, " belongs to another kernel, or to an earlier trace of this one; pass it as a parameter"));
}

}  // namespace tirpp::detail
