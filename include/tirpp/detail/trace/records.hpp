// What a trace lists. Values, buffers, scopes and the rest refer to each other by their places in those lists.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

class Trace;

/// What the maker of a node is given.
struct Parts {
  Trace& trace;
  Span span;
  DataType dtype;
  std::vector<ir::Expr> operands;
  std::vector<ir::Stmt> bodies{};
};

struct Place {
  int scope = 0;
  int position = 0;    ///< How many statements of the scope come before.
  int last_write = 0;  ///< The latest store, barrier or effect that can have run, not counting later loop iterations.
};

struct TracedValue {
  DataType dtype;
  Span span;
  Closure<ir::Expr(const Parts&)> make;
  std::vector<int> operands{};  ///< Each has a smaller index than this value.
  std::optional<Number> constant{};
  int buffer = -1;      ///< Of a load.
  int definition = -1;  ///< Of a `let`.
  int symbol = -1;      ///< Of a parameter's extent or stride.
  bool guards = false;  ///< The first operand decides whether each of the others is evaluated.
  bool ramp = false;
  bool is_variable = false;
  bool is_free = false;  ///< A variable that the author made, and must see defined.
  int loop = -1;         ///< The scope of the loop whose variable it is.
  int thread_axis = -1;  ///< Of what `env_thread` gave.
  bool pinned = false;   ///< Its user needs this very node, and not a variable: a ramp as an index, an address.
  bool uniform = false;  ///< The host can compute it before the launch. Set by the maker of a leaf.
  int least = -1;        ///< A leaf is never smaller, unless this is -1.
  int shapes = -1;       ///< The launch of whose grid or CTA it is an extent.
  // The rest is kept by the trace.
  int entry = -1;        ///< In the transcript.
  bool guarded = false;  ///< It belongs to a guarded operand, and so can have no statement of its own.
  bool used = false;
  int expanded_size = 1;
  Place place{};
  ir::Expr expanded{};

  [[nodiscard]] bool is_leaf() const { return operands.empty() && buffer < 0; }
};

struct TracedStatement {
  Span span;
  Closure<ir::Stmt(const Parts&)> make;
  std::vector<int> operands{};
  std::vector<int> bodies{};
  int last_write = 0;
  bool only_names = false;  ///< It is a `let`.
};

struct TracedScope {
  enum class Kind : std::uint8_t { launch, threads, loop, branch, block };

  Kind kind = Kind::launch;
  int parent = -1;
  int depth = 0;
  int launch = 0;
  bool open = true;
  int last_write = 0;       ///< At its end.
  TracedStatement owner{};  ///< The statement that closing it adds to its parent.
  Vector<TracedStatement> statements{};
  int block = -1;  ///< The block whose body it is.
  int nest = -1;   ///< Of an inner loop of a `grid`: the outermost one.
  int left = -1;   ///< Of that outermost loop: the variable that tells of a `break_`, if there is any.
};

struct TracedBuffer {
  std::string name;
  DataType dtype;
  Span span;
  ir::Keyword<ir::StorageScope> storage_scope = ir::StorageScope::global;
  std::vector<int> shape{};  ///< Like the strides and the offset: uniform values, or leaves.
  std::vector<int> strides{};
  int elem_offset = -1;
  int source = -1;  ///< The buffer whose memory a view shows.
  bool read_only = false;
  int alignment = 0;
  int offset_factor = 0;
  ir::BufferType buffer_type{};
  std::vector<int> axis_separators{};
  bool is_param = false;
  bool is_read = false;     ///< Of a tile.
  bool is_pointer = false;  ///< A parameter that has no shape,
  int matched = -1;         ///< unless this buffer gives it one.
  int scope = 0;
  int entry = -1;  ///< In the transcript.
  ir::Buffer node{};
};

/// Keys, and values that are uniform or leaves.
using TracedAnnotations = Vector<std::pair<ir::Keyword<ir::AttrKey>, int>>;

struct TracedRegion {
  int buffer = 0;
  Vector<std::pair<int, int>> sides;  ///< Starts and stops.
  int scope = 0;
  int entry = -1;  ///< In the transcript.
};

struct TracedBlock {
  struct Axis {
    ir::Ptr<ir::Var> var;
    ir::AxisKind kind{};
    int first = 0;  ///< Its start, its stop and its value are the statement's operands from here on.
  };

  std::string name;
  int scope = 0;
  bool realize = true;
  bool has_init = false;
  Vector<Axis> axes{};
  int predicate = -1;  ///< Among the statement's operands.
  std::optional<std::vector<int>> reads{};
  std::optional<std::vector<int>> writes{};
  std::vector<int> allocations{};
  Vector<std::pair<int, int>> matches{};  ///< Buffers and their regions.
  TracedAnnotations annotations{};
};

/// A buffer or a pointer, or else a value.
struct TracedParam {
  bool is_buffer = false;
  int index = 0;
};

/// An extent or a stride that the launch reads off an argument.
struct TracedSymbol {
  std::string name;
  Span span;
  bool wide = false;      ///< It has 64 bits.
  bool pinned = false;    ///< A scalar parameter of the same name has set its width.
  bool narrowed = false;  ///< The author reads it as an `int`.
  ir::Ptr<ir::Var> var{};
};

struct TracedLaunch {
  struct Declaration {
    std::vector<int> extents;
    Span span;
  };

  int scope = 0;
  std::array<Vector<Declaration>, 2> shapes{};  ///< Every declaration of the grid, then of the CTA.
  Vector<std::pair<int, Span>> thread_counts{};
  std::optional<Span> first_read{};                              ///< Of an index or a size that declares nothing.
  std::array<Vector<Declaration>, thread_tags.size()> tagged{};  ///< Of single axes.
  bool names_lanes = false;
  int min_ctas = 0;
  std::optional<std::pair<int, Span>> cluster{};
  std::array<ir::Ptr<ir::Var>, thread_tags.size()> axes{};
};

/// An assignment to a C++ handle, with the ticks of the assignment and of the handle's making.
struct Reassignment {
  int tick = 0;
  int made = 0;
};

}  // namespace tirpp::detail
