// A launch as the tile compiler holds it: a tree of steps, whose leaves are scalar statements and tile operations.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/mma_table.hpp"
#include "tirpp/detail/tiling/launches.hpp"

namespace tirpp::detail::tiling {

using Access = ir::Ptr<ir::BufferLoad>;

/// A set of an operation's axes.
using AxisSet = unsigned;
inline constexpr AxisSet all_axes = ~0U;
constexpr AxisSet only(int axis) { return 1U << axis; }

struct Axis {
  Variable var;
  Expr extent;
  int capacity = 1;  ///< The largest extent.
  int padded = 1;    ///< How many positions get a value, which the tensor cores may need to be more.
};

/// The operator of a reduction or a scan, with one entry for each tile.
struct Combiner {
  std::vector<Variable> left;
  std::vector<Variable> right;
  std::vector<Expr> results;
  std::vector<Expr> identities;

  /// The kind of a sum, a minimum or a maximum, which gives the same bits with its operands in either order.
  [[nodiscard]] std::optional<ir::Kind> plain_kind() const {
    const auto* node = results.size() == 1 ? results[0].as<ir::Binary>() : nullptr;
    const bool is_plain = node != nullptr && node->a.same_as(left[0]) && node->b.same_as(right[0]) &&
                          is_one_of(node->kind, {ir::Kind::Add, ir::Kind::Min, ir::Kind::Max});
    return is_plain ? std::optional(node->kind) : std::nullopt;
  }

  /// Whether its identity may come in any number of times. The author's own operator may not even take two.
  [[nodiscard]] bool repeats_identity() const {
    return plain_kind() && (plain_kind() != ir::Kind::Add || constant_of(identities[0]).value_or(1).bits == 0);
  }
};

/// How an operation's threads come by the elements of an operand.
enum class Route : std::uint8_t {
  direct,    ///< They are in its own registers.
  moved,     ///< The same, in an order that no layout describes.
  shuffled,  ///< They are in the registers of its warp.
  loaded,    ///< They are loaded from shared memory, as many at once as can be.
};

struct Read {
  Access access;
  Route route{};
  Modes index;                  ///< From a value of the operation to a register, or to an entry of these:
  std::vector<int> sources{};   ///< the register that each is moved or shuffled from,
  Distribution layout{};        ///< or the coordinates that it is loaded from,
  std::vector<Expr> offsets{};  ///< beyond these.
  int base = 0;                 ///< What is added to a direct register.
};

/// How a matrix product is computed. Its layouts have the operation's coordinates, with k as axis 2.
struct Product {
  enum class Engine : std::uint8_t { fma, mma, wgmma };

  Engine engine{};
  DataType operand;
  MmaRow row{};     ///< The shape of one instruction.
  int m_axis = 0;   ///< One, where the transposed product is computed.
  int units_m = 1;  ///< How many threads, warps or warpgroups lie along m,
  int units_n = 1;  ///< and along n.
  int steps_m = 1;  ///< How many instructions each of them takes along m, n and k.
  int steps_n = 1;
  int steps_k = 1;
  Distribution a{};
  Distribution b{};
};

struct Op {
  enum class Kind : std::uint8_t {
    map,      ///< `targets[0][axes] = values[0]`
    store,    ///< `place = values[0]`, or its atomic update
    extract,  ///< The scalar `result = values[0]`, with no axes.
    reduce,   ///< Of `values`, along the axis `along`.
    scan,
    dot,  ///< `targets[0][i, j] (+)= values[0] * values[1]`, summed over the third axis.
  };

  Kind kind{};
  Span span;
  std::vector<Axis> axes{};
  std::vector<ir::Buffer> targets{};
  std::vector<Expr> values{};
  bool defines = true;  ///< It is the first to write its targets. A product that is not adds to its target.
  Expr place{};
  ir::Ptr<ir::Call> atomic{};
  Variable result{};
  int along = 0;
  Combiner combiner{};
  bool tf32 = false;
  Expr only_if{};  ///< Where this is false, the assignment changes nothing. It has fewer axes than the operation.

  // The plan.
  int unit_axis = -1;           ///< Of a load or a store: the axis along which memory is contiguous,
  int width = 1;                ///< how many elements one access can move,
  bool edge_in_vectors = true;  ///< and whether it can at the edge too.
  std::optional<Distribution> layout{};
  std::vector<Read> reads{};
  Product product{};
  bool stays_in_threads = false;  ///< Each thread reduces only its own values.
  bool takes_identity = true;     ///< False where its threads all have values, and the identity would change nothing.
  std::vector<ir::Buffer> partials{};  ///< Shared arrays, by which the warps of a reduction or a scan combine.

  void each_expr(Callback<void(Expr&)> each) {
    for (Expr& value : values) each(value);
    if (place) each(place);
    if (only_if) each(only_if);
  }

  /// Each read of a tile, inner ones first.
  void each_read(Callback<void(const Access&)> each) const {
    const auto search = [&](const Expr& expr) {
      ir::visit(expr, [&](const ir::BufferLoad& load, ir::Visitor& walk) {
        walk.children(load);
        if (is_tile(load.buffer)) each(Access(&load));
      });
    };
    for (const Expr& value : values) search(value);
    search(place);
    search(only_if);
  }

  [[nodiscard]] int count_reads(const ir::Buffer& tile) const {
    int count = 0;
    each_read([&](const Access& access) { count += access->buffer.same_as(tile) ? 1 : 0; });
    return count;
  }

  [[nodiscard]] bool writes(const ir::Buffer& tile) const {
    return ranges::any_of(targets, [&](const ir::Buffer& target) { return target.same_as(tile); });
  }

  /// The element of a buffer that a plain load or store moves, or null.
  [[nodiscard]] const ir::BufferLoad* memory() const {
    const auto* moved = kind == Kind::store ? place.as<ir::BufferLoad>()
                        : kind == Kind::map ? values[0].as<ir::BufferLoad>()
                                            : nullptr;
    return moved != nullptr && !is_tile(moved->buffer) ? moved : nullptr;
  }
  [[nodiscard]] bool is_load() const { return kind == Kind::map && defines && memory() != nullptr; }

  /// The sides of its targets.
  [[nodiscard]] std::vector<Axis> sides() const {
    std::vector<Axis> all = axes;
    if (kind == Kind::dot) all.pop_back();
    if (kind == Kind::reduce) all[along] = {ir::make<ir::Var>(span, dtype_of<int>, std::string("kept")), Term(1)};
    return all;
  }

  [[nodiscard]] std::int64_t size() const {
    std::int64_t count = 1;
    for (const Axis& axis : axes) count *= axis.padded;
    return count;
  }

  /// Of a load's tile.
  [[nodiscard]] int bytes() const { return static_cast<int>(size()) * targets[0]->dtype.bytes(); }

  /// The axes whose variables `expr` has.
  [[nodiscard]] AxisSet axes_of(const Expr& expr) const {
    AxisSet found = 0;
    ir::visit(expr, [&](const ir::Var& var) {
      for (int a = 0; a < length(axes); ++a) found |= axes[a].var.get() == &var ? only(a) : 0;
    });
    return found;
  }
  /// Those of more than one position.
  [[nodiscard]] AxisSet long_axes() const {
    AxisSet found = 0;
    for (int a = 0; a < length(axes); ++a) found |= axes[a].capacity > 1 ? only(a) : 0;
    return found;
  }
};

struct Step;
using Steps = std::vector<Step>;

/// An operation, a scalar statement, or the head of a loop, a branch or an attribute, whose own body is out of date.
struct Step {
  std::shared_ptr<Op> op{};
  Stmt stmt{};
  bool is_control = false;  ///< With no `stmt`, it is the launch's grid.
  Steps body{};
  Steps otherwise{};

  [[nodiscard]] bool is_grid() const { return is_control && !stmt; }
  [[nodiscard]] bool is_loop() const {
    return is_grid() || stmt.as<ir::For>() != nullptr || stmt.as<ir::While>() != nullptr;
  }
};

inline Step step_of(Op op) { return {std::make_shared<Op>(std::move(op))}; }

/// In the order of the program.
inline void each_step(const Step& step, Callback<void(const Step&)> each) {
  each(step);
  for (const Step& inner : step.body) each_step(inner, each);
  for (const Step& inner : step.otherwise) each_step(inner, each);
}
inline void each_op(const Step& step, Callback<void(Op&)> each) {
  each_step(step, [&](const Step& inner) {
    if (inner.op) each(*inner.op);
  });
}
inline bool any_op(const Step& step, Callback<bool(const Op&)> wanted) {
  bool found = false;
  each_op(step, [&](const Op& op) { found = found || wanted(op); });
  return found;
}
inline bool has_ops(const Step& step) {
  return any_op(step, [](const Op&) { return true; });
}

/// Each list of steps with the step that has it, outer ones first.
inline void each_block(Step& step, Callback<void(Steps&, const Step&)> each) {
  if (!step.is_control) return;
  for (Steps* block : {&step.body, &step.otherwise}) {
    each(*block, step);
    for (Step& inner : *block) each_block(inner, each);
  }
}

inline ir::Buffer new_tile(const std::string& name, DataType dtype, const std::vector<Axis>& sides, Span span) {
  std::vector<Expr> shape;
  for (const Axis& side : sides) shape.push_back(Term(side.capacity));
  return ir::make_buffer(name, dtype, std::move(shape), ir::StorageScope::tile, span);
}

/// The element of `tile` that an operation with these axes is at.
inline Access element_at(const ir::Buffer& tile, const std::vector<Axis>& axes) {
  std::vector<Expr> indices;
  for (const Axis& axis : axes) indices.push_back(axis.padded > 1 ? Term(axis.var) : Term(0));
  return ir::make<ir::BufferLoad>(tile, std::move(indices));
}

/// A new tile of `value`.
inline Op definition(const std::string& name, const std::vector<Axis>& axes, const Expr& value, Span span) {
  return {Op::Kind::map, span, axes, {new_tile(name, value->dtype, axes, span)}, {value}};
}

/// `expr`, with `replacement(var)` for each variable for which that is not null.
inline Expr with_variables(const Expr& expr, Callback<Expr(const ir::Var&)> replacement) {
  return ir::rewrite(expr, [&](const ir::Var& var) { return replacement(var); });
}
/// `expr`, with `index(a)` for the variable of each axis `a`.
inline Expr at_indices(const Expr& expr, const std::vector<Axis>& axes, Callback<Expr(int)> index) {
  return with_variables(expr, [&](const ir::Var& var) -> Expr {
    for (int a = 0; a < length(axes); ++a) {
      if (axes[a].var.get() == &var) return index(a);
    }
    return nullptr;
  });
}
/// `expr`, with `replacement(access)` for each read of `tile`.
inline Expr with_reads(const Expr& expr, const ir::Buffer& tile, Callback<Expr(const ir::BufferLoad&)> replacement) {
  return ir::rewrite(
      expr, [&](const ir::BufferLoad& load) { return load.buffer.same_as(tile) ? replacement(load) : nullptr; });
}

inline const ir::BufferLoad* as_read(const Expr& expr) {
  const auto* load = expr.as<ir::BufferLoad>();
  return load != nullptr && is_tile(load->buffer) ? load : nullptr;
}
inline bool reads_tiles(const Expr& expr) {
  return any_node(expr, [](const ir::Node& node) {
    return node.is<ir::BufferLoad>() && is_tile(node.as<ir::BufferLoad>()->buffer);
  });
}
inline bool reads_buffers(const Expr& expr) {
  return any_node(expr, [](const ir::Node& node) {
    return node.is<ir::BufferLoad>() && !is_tile(node.as<ir::BufferLoad>()->buffer);
  });
}

}  // namespace tirpp::detail::tiling
