// The untyped builder. Each typed function of the language checks its types, and calls one of these.
//
// They all work on the calling thread's trace, and throw `BuildError` if there is none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/callback.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/trace/promotion.hpp"
#include "tirpp/ir/function.hpp"

namespace tirpp::detail {

/// A moment of a trace. Outside any kernel, it is all zero.
struct Mark {
  std::uint32_t trace = 0;
  int scope = 0;
  int tick = 0;        ///< Orders marks.
  int values = 0;      ///< How many values were traced before.
  int statements = 0;  ///< How many statements were.

  /// Throws `BuildError` past the limits of a trace.
  static Mark now(Span span = {});
};

/// A value, or a buffer, of one trace.
struct Handle {
  std::uint32_t trace = 0;  ///< Zero in an empty handle.
  int index = 0;
  bool variable = false;  ///< `index` is the buffer behind a local.
  Span span{};            ///< Where the C++ object that holds this was made,
  Mark made{};            ///< and when.
};

/// A traced value that `read` gave, or a host number.
struct Argument {
  Handle value{};
  Number number{};

  [[nodiscard]] bool is_host() const { return !number.dtype.is_void(); }
};

/// What an axis of a launch is read as.
enum class ThreadIndex : std::uint8_t { cta, thread, warp, warpgroup, lane, cta_size };

namespace build {

// Values

/// The value of `handle` here: a local is loaded. Refuses a handle that is empty, foreign or out of its scope.
Handle read(const Handle& handle, Span span);
/// `target = source` for the C++ objects themselves, which only the scope that made `target` may do.
void rebind(Handle& target, const Handle& source);
DataType type(const Argument& value, Span span);
/// With `keeps_lanes`, a scalar `to` stands for vectors of it.
Handle cast(const Argument& value, DataType to, Span span, bool keeps_lanes = false);
/// A conversion that loses nothing. A host float may round.
Handle widen(const Argument& value, DataType to, Span span);
Handle reinterpret(const Argument& value, DataType to, Span span);
/// An operation on operands of any types that `operand_type` accepts.
Handle apply(Operation operation, std::initializer_list<Argument> operands, Span span);
Handle negate(const Argument& value, Span span);
Handle absolute(const Argument& value, Span span);
Handle logical_not(const Argument& value, Span span);
/// `And` or `Or`. `b` is what was traced from `between` to `after`.
Handle logical(ir::Kind kind, const Argument& a, const Argument& b, Mark between, Mark after, Span span);
Handle select(const Argument& condition, const Argument& a, const Argument& b, Span span);
Handle ramp(const Argument& base, const Argument& stride, int lanes, Span span);
Handle broadcast(const Argument& value, int lanes, Span span);
Handle shuffle_lanes(Items<Argument> vectors, Items<int> order, Span span);
Handle lane(const Argument& vector, const Argument& index, Span span);
/// The lanes of `parts`, end to end.
Handle concatenate(Items<Argument> parts, Span span);
/// A void `annotation` is none.
Handle let(const Argument& value, std::string_view name, DataType annotation, Span span);
Handle let_in(const Argument& value, Callback<Argument(const Handle&)> body, std::string_view name, Span span);
Handle text(std::string_view value, Span span);
Handle free_variable(DataType dtype, std::string_view name, bool is_size, Span span);
void bind(const Argument& variable, const Argument& value, Span span);
Handle producer_load(DataType dtype, std::string_view producer, Items<Argument> indices, Span span);

/// The indices from `start` to below `stop`, or `start` alone.
struct Side {
  Argument start;
  Argument stop;
  bool is_point = false;
};

struct Reduction {
  std::vector<Side> domain;
  Argument identity;
  Closure<Argument(const Handle&, const Handle&)> combine;
  Closure<Argument(Items<Handle>)> source{};
  Closure<Argument(Items<Handle>)> where{};
};
Handle reduce(const Reduction& reduction, Span span);

struct Annotation {
  ir::Keyword<ir::AttrKey> key;
  Argument value;
};

// Memory

struct BufferSpec {
  DataType dtype;
  std::vector<Argument> shape;
  std::string_view name;
  ir::Keyword<ir::StorageScope> scope;  ///< Empty if the author gave none.
  std::vector<Argument> strides;
  std::optional<Argument> elem_offset;
  bool read_only = false;
  int alignment = 0;
  int offset_factor = 0;
  ir::BufferType buffer_type{};
  std::vector<int> axis_separators;
  std::optional<Argument> condition;
};

struct BufferType {
  DataType dtype;
  std::size_t rank = 0;
  bool read_only = false;
};

/// With `by_block`, a block that is being traced owns it, and so does the root block at the top of a kernel.
Handle allocate(const BufferSpec& spec, bool by_block, Span span);
Handle allocate_constant(const BufferSpec& spec, std::span<const std::byte> bytes, Span span);
void realize(const BufferSpec& spec, Items<Side> bounds, Callback<void(const Handle&)> body, Span span);
/// Another view of the memory of the buffer or pointer `source`.
Handle declare_view(const BufferSpec& spec, const Handle& source, Span span);
Handle match_parameter(const BufferSpec& spec, const Handle& pointer, Span span);
Handle match_region(const BufferSpec& spec, const Handle& handle, Span span);
BufferType buffer_type(const Handle& buffer, Span span);
/// Refuses a buffer that cannot be taken as a `wanted`.
void check_buffer(const Handle& buffer, BufferType wanted, Span span);
/// No sides means all of it.
Handle region(const Handle& buffer, Items<Side> sides, Span span);
Handle element_region(const Handle& element, Span span);
void prefetch(const Handle& handle, Span span);
Handle address(const Handle& element, Span span);
Handle allocate_variable(DataType dtype, std::string_view name, Span span);
/// The whole of a local, or one lane of it, as an element that can be stored to.
Handle variable_element(const Handle& variable, const Argument* lane, Span span);
Handle element(const Handle& buffer, Items<Argument> indices, DataType expected, Span span);
void store(const Handle& element, const Argument& value, Span span, const Argument* mask = nullptr);
/// How many stores, atomics and prints have been traced that show outside their thread.
int outward_effects(Span span);
/// `element op= value`.
void update(const Handle& element, Operation operation, const Argument& value, Span span);
Handle extent(const Handle& buffer, int dimension, DataType dtype, Span span);
Handle stride(const Handle& buffer, int dimension, Span span);
void may_alias(const Handle& a, const Handle& b, Span span);
/// How many buffers the trace has, and a new name for one that came after the first `older` of them.
int buffer_count(Span span);
void rename_buffer(const Handle& buffer, int older, std::string name);

// Control

struct LoopSpec {
  ir::ForKind kind = ir::ForKind::serial;
  ir::Keyword<ir::ThreadTag> thread_tag{};
  std::vector<Annotation> annotations{};
};

struct LoopBounds {
  Argument start;
  Argument stop;
  Argument step;
};

/// The C++ body of a nest of loops runs once, but in the search for host state also never or twice. The first gives
/// nothing if it does not run, and else what the second takes, after each round.
std::optional<int> begin_rounds(Items<LoopBounds> nest, Span span);
bool another_round(int rounds, Span span);
/// Enters a loop, and gives its variable. One that `is_inner` is one loop with that around it, to the author.
Handle open_loop(const LoopSpec& spec, const Argument& start, const Argument& stop, const Argument& step, Span span,
                 bool is_inner = false);
/// Leaves the `count` innermost loops at their end.
void close_loops(int count, Span span);
/// The C++ body of the `count` innermost loops was left early, so the kernel will be refused.
void abandon_loops(std::uint32_t trace, int count, bool by_exception, Span span) noexcept;
void repeat(Callback<Argument()> condition, Callback<void()> body, Span span);
/// Gives the mark that `otherwise` needs.
Mark branch(const Argument& condition, Callback<void()> body, Span span);
void otherwise(Mark after_branch, Callback<void()> body, Span span);
void jump(ir::Kind kind, Span span);
void assertion(const Argument& condition, std::string_view message, Span span);

void attribute(const Annotation& annotation, Callback<void()> body, Span span);
void evaluate(const Argument& value, Span span);
void print(Items<Argument> parts, Span span);

/// The author's own PTX, or CUDA function.
struct External {
  bool is_ptx = false;
  std::string name{};
  std::string code{};
  DataType result{};
  std::shared_ptr<const ir::HostTwin> twin{};
};
Handle external(const External& callee, Items<Argument> arguments, Span span);

/// An arm of `if_then_else`: a value that is already traced, or a function that traces one.
struct Arm {
  Argument value{};
  Closure<Argument()> trace{};
};
/// `call` is the moment at which the compiler evaluated a default argument that follows the arms.
Handle choose(const Argument& condition, const Arm& a, const Arm& b, Mark call, Span span);

// Blocks

void block(std::string_view name, bool realize, Callback<void()> body, Span span);
/// `value` is null in a block that has no realize.
Handle axis(ir::AxisKind kind, const Side& domain, const Argument* value, Span span);
std::vector<Handle> remap(std::string_view kinds, Items<Argument> loops, Span span);
void init(Callback<void()> body, Span span);
void where(const Argument& condition, Span span);
void block_regions(bool writes, Items<Handle> regions, Span span);
void block_attr(const Annotation& annotation, Span span);

// Threads

void device_entry(Callback<void()> body, Span span);
/// Declares the grid's or the CTA's shape, and gives the index along each axis.
std::vector<Handle> declare_axes(ThreadIndex level, Items<Argument> extents, Span span);
/// Declares how many warps or warpgroups a CTA has, or lanes a warp has.
void declare_count(ThreadIndex unit, int count, Span span);
/// An axis, by its tag or by what `env_thread` gave.
struct ThreadAxis {
  std::string_view tag{};
  Handle variable{};
};
/// With no `body`, it declares an axis of the whole launch.
Handle launch_thread(const ThreadAxis& axis, const Argument& extent, Callback<void(const Handle&)> body, Span span);
Handle env_thread(std::string_view tag, Span span);
Handle thread_index(ThreadIndex index, Span span);
Handle query(ir::Intrinsic op, Span span);
void min_ctas_per_sm(int count, Span span);
void declare_cluster(int size, Span span);
void cta_sync(Span span);
void warp_sync(const Argument& mask, Span span);
void fence(MemoryOrder order, MemoryScope scope, Span span);
Handle shuffle(ir::Intrinsic op, const Argument& value, const Argument& lane, const Argument& mask, int width,
               Span span);
Handle ballot(const Argument& condition, const Argument& mask, Span span);
Handle atomic(ir::Intrinsic op, const Handle& element, std::initializer_list<Argument> values, MemoryOrder order,
              MemoryScope scope, Span span);

/// The verifier checks the operands when the trace ends.
Handle instruction(ir::Intrinsic op, DataType result, Items<Argument> operands, Span span);

// Functions

/// A dimension of a parameter: a constant, a name, or neither.
struct Dimension {
  std::int64_t size = -1;
  std::string_view name{};
};

struct ParamSpec {
  DataType dtype;
  bool is_buffer = false;
  Items<Dimension> shape{};
  bool read_only = false;
  bool strided = false;
  bool is_pointer = false;
};

/// Runs `body` on new parameters, and gives the function that it traced. `signature` is "name" or "name(a, b)".
/// Unless it calls `trace_once`, the body then runs some more, in search of host state.
ir::PrimFunc function(std::string_view signature, Items<ParamSpec> params, Target target,
                      Callback<void(Items<Handle>)> body, Span span);
void trace_once(Span span);
Target target(Span span);
/// From here on, what is traced counts as written at `caller`, unless that is unknown. Gives the line before.
Span attribute_to(Span caller) noexcept;
void scalar_parameter(const Argument& variable, Span span);
Handle pointer_parameter(DataType element, bool read_only, std::string_view name,
                         const ir::Keyword<ir::StorageScope>& scope, Span span);
void function_attr(const Annotation& annotation, Span span);
void make_private(Span span);
void return_type(const ir::Type& type, Span span);
void return_value(const Argument& value, Span span);

}  // namespace build
}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/trace/build_blocks.ipp"
#include "tirpp/detail/trace/build_buffers.ipp"
#include "tirpp/detail/trace/build_control.ipp"
#include "tirpp/detail/trace/build_function.ipp"
#include "tirpp/detail/trace/build_loops.ipp"
#include "tirpp/detail/trace/build_memory.ipp"
#include "tirpp/detail/trace/build_statements.ipp"
#include "tirpp/detail/trace/build_threads.ipp"
#include "tirpp/detail/trace/build_values.ipp"
#endif
