// What the tile compiler decides for one launch. Each pass fills in its part, and the emitter only reads it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/shared_layout.hpp"
#include "tirpp/detail/tiling/subscripts.hpp"

namespace tirpp::detail::tiling {

/// About how many registers a thread needs beside those of its tiles.
inline constexpr int other_registers = 24;

/// A thread's values of a tile. Elements of fewer than 32 bits are packed in words, if they fill them.
struct Registers {
  Registers() = default;
  Registers(const std::string& name, DataType type, int count, Span span) : dtype(type) {
    if (type.bytes() < 4 && !type.is_bool() && count % (4 / type.bytes()) == 0) pack = 4 / type.bytes();
    array = ir::make_buffer(name, pack > 1 ? dtype_of<unsigned> : type, {Term(count / pack)}, ir::StorageScope::local,
                            span);
  }

  /// `count` of the array's own elements, which are words if it is packed.
  [[nodiscard]] Expr slots(const Term& first, int count = 1) const { return element(array, {first}, count); }
  /// Value `group * count` and its neighbours. More than one are whole slots.
  [[nodiscard]] Expr values(const Term& group, int count = 1) const {
    if (count < pack) return lane_of(values(group / pack, pack), group % pack);
    return reinterpreted(dtype.with_lanes(count), slots(group * (count / pack), count / pack));
  }
  void set(Code& code, const Term& group, const Expr& given) const {
    const int count = given->dtype.bytes() / array->dtype.bytes();
    code.store(slots(group * count, count), reinterpreted(array->dtype.with_lanes(count), given));
  }
  [[nodiscard]] int words() const {
    return static_cast<int>(array->shape[0].as<ir::IntImm>()->value) * (dtype.bytes() == 8 ? 2 : 1);
  }

  ir::Buffer array;
  DataType dtype;
  int pack = 1;
};

/// Loads that run ahead of their use, through the stages of their tiles.
struct Pipe {
  std::vector<Op*> loads;
  const ir::Node* loop = nullptr;  ///< The serial loop that has them, if one does.
  bool by_tma = false;             ///< From the producer warp. Otherwise all threads start them, by `cp.async`.
  int stages = 1;
};

struct TileInfo {
  // `Plan::count_uses` keeps these.
  Op* definition = nullptr;
  int writes = 0;
  int reads = 0;

  bool is_shared = false;
  AxisSet zeroed = 0;  ///< Past its extent along these, it holds zeros.
  std::string reason;  ///< For its place or its layout.
  std::optional<Distribution> layout;
  Registers registers;
  Pipe* pipe = nullptr;
  bool by_multicast = false;
  bool feeds_wgmma = false;
  int row_shift = 0;
  SharedLayout shared;
  ir::Buffer memory;

  [[nodiscard]] std::vector<int> shape() const {
    std::vector<int> sizes;
    for (const Axis& side : definition->sides()) sizes.push_back(side.padded);
    return sizes;
  }
};

struct Hint {
  int value = 0;
  Span span;
};

struct Plan {
  Plan(const ir::PrimFunc& its_function, const TileLaunch& its_launch, const Scalars& its_scalars, Target its_target,
       bool assumes)
      : function(its_function),
        launch(its_launch),
        scalars(its_scalars),
        target(its_target),
        may_assume(assumes),
        written(function) {
    written.add_writes(launch.prologue);
    written.add_writes(launch.body);
  }

  [[nodiscard]] Hint hint(ir::AttrKey key) const {
    const auto found = ranges::find(function.node()->attrs, key, &ir::Annotation::key);
    if (found == function.node()->attrs.end()) return {};
    return {static_cast<int>(constant_of(found->value).value_or(0).integer()), found->value->span};
  }

  TileInfo& info(const ir::Buffer& tile) {
    if (!tiles_.contains(tile.get())) kept_.push_back(tile);
    return tiles_[tile.get()];
  }

  void count_uses() {
    for (const ir::Buffer& tile : kept_) info(tile).writes = info(tile).reads = 0;
    each_op(root, [&](Op& op) {
      op.each_read([&](const Access& access) { ++info(access->buffer).reads; });
      for (const ir::Buffer& tile : op.targets) {
        if (info(tile).writes++ == 0) info(tile).definition = &op;
      }
    });
  }

  /// Puts `op` next to `other`, and gives it.
  Op& insert(Op op, const Op& other, bool after) {
    const Step step = step_of(std::move(op));
    bool is_done = false;
    each_block(root, [&](Steps& steps, const Step& /*owner*/) {
      const auto at = ranges::find_if(steps, [&](const Step& each) { return each.op.get() == &other; });
      if (at != steps.end() && !std::exchange(is_done, true)) steps.insert(at + (after ? 1 : 0), step);
    });
    for (const ir::Buffer& tile : step.op->targets) {
      if (step.op->defines) info(tile).definition = step.op.get();
      ++info(tile).writes;
    }
    return *step.op;
  }

  /// Whether an assignment changes all of its target.
  bool covers(const Op& op) { return uncovered(op) == 0; }
  AxisSet uncovered(const Op& op) {
    AxisSet found = 0;
    const std::vector<Axis> sides = op.defines ? std::vector<Axis>{} : info(op.targets[0]).definition->sides();
    for (int a = 0; a < length(sides); ++a)
      found |= scalars.at_least(op.axes[a].extent, sides[a].extent, sides[a].capacity) ? 0 : only(a);
    return found;
  }

  /// The launch runs only for arguments that meet `condition`. Others take the general variant.
  void assume(const Expr& condition) {
    if (const auto* two = condition.as<ir::And>()) {
      assume(two->a);
      assume(two->b);
    } else if (!is_assumed(condition)) {
      // The host divides even where the kernel would not get that far.
      ir::visit(condition, [&](const ir::ExprNode& node, ir::Visitor& walk) {
        walk.children(node);
        const Expr divisor = integer_divisor(node);
        if (divisor && !divisor->is<ir::IntImm>()) assume(ir::make<ir::NE>(divisor, zero_of(divisor->dtype)));
      });
      assumptions.push_back(condition);
    }
  }

  [[nodiscard]] bool is_assumed(const Expr& condition) const {
    if (const auto* two = condition.as<ir::And>()) return is_assumed(two->a) && is_assumed(two->b);
    return is_integer(condition, 1) ||
           ranges::any_of(assumptions, [&](const Expr& known) { return structural_equal(known, condition); });
  }

  [[nodiscard]] bool is_parameter(const ir::Buffer& buffer) const {
    return ranges::any_of(function.params(), [&](const ir::Param& param) { return param.var.same_as(buffer->data); });
  }

  [[nodiscard]] int warpgroups() const { return threads / warpgroup_size; }

  const ir::PrimFunc& function;
  const TileLaunch& launch;
  const Scalars& scalars;
  Target target;
  bool may_assume;  ///< False for the general variant, which takes any arguments, and is kept small.
  Memories written;
  Step root{nullptr, ir::sequence({}, {}), true};
  std::vector<Expr> assumptions;

  int threads = 0;  ///< That compute.
  bool has_products = false;
  bool has_producer = false;
  std::vector<std::unique_ptr<Pipe>> pipes;
  NodeMap<bool> only_consumers;  ///< The variables, locals and statements that the producer cannot follow.
  int cluster = 1;
  int cluster_axis = -1;
  int ragged_axis = -1;  ///< The axis of the grid that the length of a serial loop depends on.
  int resident = 1;      ///< How many CTAs a multiprocessor is meant to hold.
  std::vector<Stmt> shared_memory;
  int shared_bytes = 0;

 private:
  NodeMap<TileInfo> tiles_;
  std::vector<ir::Buffer> kept_;
};

}  // namespace tirpp::detail::tiling
