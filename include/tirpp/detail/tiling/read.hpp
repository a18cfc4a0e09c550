// Reads IR into steps. It is the verifier of tile operations too: a nest that has none of their forms is refused.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "tirpp/detail/tiling/steps.hpp"

namespace tirpp::detail::tiling {

class StepReader {
 public:
  StepReader(const Scalars& scalars, const Memories& written) : scalars_(scalars), written_(written) {}

  Steps read(const Stmt& code) {
    Steps steps;
    ++block_count_;
    const int outer = std::exchange(block_, block_count_);
    if (code) add(steps, code);
    block_ = outer;
    return steps;
  }

 private:
  using Statements = std::span<const Stmt>;

  void add(Steps& steps, const Stmt& stmt) {
    const auto* loop = stmt.as<ir::For>();
    if (const auto* sequence = stmt.as<ir::SeqStmt>()) {
      for (const Stmt& inner : sequence->stmts) add(steps, inner);
    } else if (const auto* allocation = stmt.as<ir::Allocate>(); allocation != nullptr && is_tile(allocation->buffer)) {
      unwritten_[allocation->buffer.get()] = block_;
    } else if (loop != nullptr && annotation(*loop, ir::AttrKey::tile_axis)) {
      steps.push_back(step_of(operation(*loop)));
    } else if (loop != nullptr) {
      ir::For head = *loop;
      // One CTA does all the work of an inner grid.
      if (as_grid(*loop) != nullptr) {
        head.loop_kind = ir::ForKind::serial;
        head.annotations.clear();
      }
      head.min = extracted(steps, loop->min);
      head.extent = loop_extent(head.min, extracted(steps, loop_stop(*loop)));
      head.step = extracted(steps, loop->step);
      steps.push_back({nullptr, ir::make(std::move(head)), true, read(loop->body)});
    } else if (const auto* branch = stmt.as<ir::IfThenElse>()) {
      ir::IfThenElse head = *branch;
      head.condition = extracted(steps, branch->condition);
      steps.push_back({nullptr, ir::make(std::move(head)), true, read(branch->then_case), read(branch->else_case)});
    } else if (const auto* repeat = stmt.as<ir::While>()) {
      const Stmt exit =
          ir::make<ir::IfThenElse>(stmt->span, negated(repeat->condition), ir::make<ir::Break>(stmt->span));
      const Stmt body = ir::sequence({exit, repeat->body}, stmt->span);
      steps.push_back({nullptr, ir::make<ir::While>(stmt->span, truth(true), body), true, read(body)});
    } else if (const auto* attribute = stmt.as<ir::AttrStmt>()) {
      add(steps, attribute->body);
    } else {
      add_scalar(steps, stmt);
    }
  }

  void add_scalar(Steps& steps, const Stmt& given) {
    if (const auto* assertion = given.as<ir::AssertStmt>(); assertion != nullptr && holds(assertion->condition)) return;
    if (const auto* store = given.as<ir::BufferStore>())
      require(!is_tile(store->buffer), *given, "only a tile operation stores to a tile");
    const Stmt stmt = ir::rewrite(with_known_minimum(given), [&](const ir::ExprNode& expr, ir::Rewriter&) {
      return extracted(steps, Expr(&expr));
    });
    // A name goes before the operations around it, so that they can stand in one branch.
    bool moves = stmt->is<ir::LetStmt>() && !has_effect(stmt.as<ir::LetStmt>()->value);
    each_access(stmt, [&](const ir::Buffer& buffer, bool /*writes*/) { moves = moves && !written_.has(buffer); });
    auto at = steps.end();
    while (moves && at != steps.begin() && at[-1].op && at[-1].op->kind != Op::Kind::extract) --at;
    steps.insert(at, {nullptr, stmt});
  }

  /// The shorter of two extents is often known.
  [[nodiscard]] Stmt with_known_minimum(const Stmt& stmt) const {
    const auto* let = stmt.as<ir::LetStmt>();
    const auto* two = let != nullptr && let->var->dtype == dtype_of<int> ? let->value.as<ir::Min>() : nullptr;
    if (two == nullptr || !two->a->is<ir::Var>() || !two->b->is<ir::Var>()) return stmt;
    for (const auto& [longer, shorter] : {std::pair(two->a, two->b), std::pair(two->b, two->a)}) {
      if (scalars_.at_least(longer, shorter, std::numeric_limits<int>::max()))
        return ir::make<ir::LetStmt>(stmt->span, let->var, shorter);
    }
    return stmt;
  }

  /// Proves what pieces assert. An assertion is a call, at which the CUDA compiler serialises a kernel's `wgmma`s.
  [[nodiscard]] bool holds(const Expr& condition) const {
    if (const auto* two = condition.as<ir::And>()) return holds(two->a) && holds(two->b);
    if (const auto* low = condition.as<ir::GE>(); low != nullptr && low->a->dtype == dtype_of<int>)
      return is_integer(low->b, 0) && scalars_.is_count(low->a);
    if (const auto* high = condition.as<ir::LE>(); high != nullptr && high->a->dtype == dtype_of<int>)
      return high->b->is<ir::IntImm>() && scalars_.at_least(high->b, high->a, std::numeric_limits<int>::max());
    const auto* test = condition.as<ir::EQ>();
    const auto* rest = test != nullptr && is_integer(test->b, 0) ? test->a.as<ir::FloorMod>() : nullptr;
    const auto* divisor = rest != nullptr && rest->dtype == dtype_of<int> ? rest->b.as<ir::IntImm>() : nullptr;
    return divisor != nullptr && divisor->value > 0 && is_integer(scalars_.multiple_if(rest->a, divisor->value), 1);
  }

  /// `expr`, with no name of a `Let` in the indices of a tile.
  static Expr with_plain_indices(const Expr& expr) {
    NodeMap<Expr> values;
    const auto plain = [&](const auto& self, const Expr& index) -> Expr {
      return with_variables(
          index, [&](const ir::Var& var) { return values.contains(&var) ? self(self, values.at(&var)) : nullptr; });
    };
    ir::visit(expr, [&](const ir::Let& let) { values[let.var.get()] = let.value; });
    return ir::rewrite(
        expr, [&](const ir::BufferLoad& load) { return is_tile(load.buffer) ? plain(plain, Expr(&load)) : nullptr; });
  }

  /// `expr`, in which each index of a tile is zero unless the conditions around it hold. Null is true.
  static Expr with_guarded_indices(const Expr& expr, const Expr& guard) {
    const auto under = [&](const Expr& arm, const Expr& holds) {
      return with_guarded_indices(arm, both(guard, holds));
    };
    return ir::rewrite(
        expr,
        [&](const ir::And& node, ir::Rewriter& walk) -> Expr {
          const Expr first = walk(node.a);
          return ir::make<ir::And>(node.span, first, under(node.b, first));
        },
        [&](const ir::Or& node, ir::Rewriter& walk) -> Expr {
          const Expr first = walk(node.a);
          return ir::make<ir::Or>(node.span, first, under(node.b, negated(first)));
        },
        [&](const ir::Call& node, ir::Rewriter& walk) -> Expr {
          if (node.op != ir::Intrinsic::if_then_else) return walk.children(node);
          const Expr test = walk(node.args[0]);
          return call(node.op, node.dtype, {test, under(node.args[1], test), under(node.args[2], negated(test))},
                      node.span);
        },
        [&](const ir::BufferLoad& load) -> Expr {
          if (!guard || !is_tile(load.buffer)) return nullptr;
          std::vector<Expr> indices = load.indices;
          for (Expr& index : indices) {
            if (index->is<ir::Var>() || index->is<ir::IntImm>()) continue;
            index = call(ir::Intrinsic::if_then_else, index->dtype, {guard, index, zero_of(index->dtype)});
          }
          return element(load.buffer, std::move(indices), 1, load.span);
        });
  }

  /// A scalar, with an operation before it for each element of a tile that it has.
  static Expr extracted(Steps& steps, const Expr& expr) {
    if (!expr || !reads_tiles(expr)) return expr;
    return ir::rewrite(
        with_plain_indices(with_guarded_indices(expr, nullptr)), [&](const ir::BufferLoad& load) -> Expr {
          if (!is_tile(load.buffer)) return nullptr;
          Op op{Op::Kind::extract, load.span, {}, {}, {Expr(&load)}};
          const Variable result = op.result = ir::make<ir::Var>(load.span, load.dtype, std::string("element"));
          steps.push_back(step_of(std::move(op)));
          return result;
        });
  }

  static void require(bool holds, const ir::Node& node, const char* rule) {
    if (!holds) refuse(node.span, "this is no tile operation: ", rule);
  }

  static Axis axis_of(const ir::For& loop, const Expr& annotated) {
    const auto* capacity = annotated.as<ir::IntImm>();
    require(capacity != nullptr && capacity->value >= 1 && is_integer(loop.min, 0) && !loop.step &&
                loop.var->dtype == dtype_of<int> && !reads_memory(loop.extent),
            loop, "each of its loops counts an int from zero, up to a named extent, and has a constant capacity");
    return {loop.var, loop.extent, static_cast<int>(capacity->value), static_cast<int>(capacity->value)};
  }

  /// `value`, inside those of `lets` that it needs.
  static Expr named(Statements lets, Expr value) {
    for (std::size_t i = lets.size(); i-- > 0;) {
      const auto* let = lets[i].as<ir::LetStmt>();
      const bool is_result = let != nullptr && value.same_as(let->var);
      require(let != nullptr &&
                  (!has_effect(let->value) || (is_result && as_call(let->value, ir::Intrinsic::ex2) != nullptr)),
              *lets[i],
              "a function on elements only computes a value, with no local, branch, loop or effect; use tp::select");
      const bool is_power = has_effect(value);
      const Expr inner = is_power ? value.as<ir::Call>()->args[0] : value;
      if (!mentions(inner, *let->var)) continue;
      value = is_result ? let->value : ir::make<ir::Let>(let->var, let->value, inner);
      if (is_power) value = call(ir::Intrinsic::ex2, dtype_of<float>, {value});
    }
    return with_plain_indices(value);
  }

  void add_target(Op& op, const ir::BufferStore& store, const std::vector<Axis>& sides) {
    bool is_whole = is_tile(store.buffer) && !store.predicate && store.indices.size() == sides.size();
    for (std::size_t i = 0; is_whole && i < sides.size(); ++i)
      is_whole = store.indices[i].same_as(sides[i].var) && is_integer(store.buffer->shape[i], sides[i].capacity);
    require(is_whole, store, "it stores to a tile of its own capacities, at the variables of its loops");
    op.targets.push_back(store.buffer);
    const auto* block = unwritten_.find(store.buffer.get());
    op.defines = block != nullptr;
    require(op.defines ? block->second == block_ : op.kind == Op::Kind::map, store,
            "a tile gets its first value where it is allocated, and later ones element by element");
    unwritten_.erase(store.buffer.get());
  }

  Op operation(const ir::For& nest) {
    Op op{Op::Kind::map, nest.span};
    Stmt body(&nest);
    for (const ir::For* loop = &nest; loop != nullptr && annotation(*loop, ir::AttrKey::tile_axis);
         loop = body.as<ir::For>()) {
      op.axes.push_back(axis_of(*loop, annotation(*loop, ir::AttrKey::tile_axis)));
      body = loop->body;
    }
    const Statements stmts = statements_of(body);
    require(!stmts.empty() && op.axes.size() <= tile::max_rank, nest, "it has a body, and at most six sides");
    const auto* inner = stmts.back().as<ir::For>();
    inner != nullptr ? read_along(op, stmts.first(stmts.size() - 1), *inner) : read_elementwise(op, stmts);

    for (const Axis& axis : op.axes) require(op.axes_of(axis.extent) == 0, nest, "no extent depends on another side");
    op.each_expr([&](Expr& expr) {
      require(expr->dtype.is_scalar() && !has_reduce(expr), nest, "its elements are scalars, with no tp::reduce");
      expr =
          at_indices(expr, op.axes, [&](int a) { return op.axes[a].capacity == 1 ? Term(0) : Term(op.axes[a].var); });
    });
    op.each_read([&](const Access& access) {
      require(!unwritten_.contains(access->buffer.get()) && !op.writes(access->buffer), *access,
              "it reads only other tiles, which have values");
    });
    return op;
  }

  void read_elementwise(Op& op, Statements stmts) {
    const Statements lets = stmts.first(stmts.size() - 1);
    const auto* store = stmts.back().as<ir::BufferStore>();
    if (store != nullptr && is_tile(store->buffer)) {
      op.values = {named(lets, store->value)};
      return add_target(op, *store, op.axes);
    }
    const auto* effect = stmts.back().as<ir::Evaluate>();
    const auto* atomic = effect != nullptr ? effect->value.as<ir::Call>() : nullptr;
    require(
        store != nullptr ? !store->predicate : atomic != nullptr && is_atomic(atomic->op) && atomic->args.size() == 4,
        *stmts.back(), "it ends in a store or an atomic update");
    ir::BufferLoad place = store != nullptr ? *ir::make<ir::BufferLoad>(store->span, store->buffer, store->indices)
                                            : *addressed(atomic->args[0]);
    if (is_private(place.buffer))
      refuse(op.span, "each thread has its own '", place.buffer->name,
             "', so no tile can be stored there; keep a tile");
    for (Expr& index : place.indices) index = named(lets, index);
    op.kind = Op::Kind::store;
    op.place = ir::make(std::move(place));
    op.atomic = ir::Ptr(atomic);
    op.values = {named(lets, store != nullptr ? store->value : atomic->args[1])};
  }

  /// The names of the two runs, and then the stores of what they combine to.
  void read_combiner(Op& op, const Stmt& code, const std::vector<Axis>& sides) {
    const Statements stmts = statements_of(code);
    const auto count =
        static_cast<std::size_t>(ranges::count_if(stmts, [](const Stmt& stmt) { return stmt->is<ir::BufferStore>(); }));
    require(count > 0 && stmts.size() >= 3 * count, *code,
            "it names the two values that it combines, and stores the result");
    std::vector<Stmt> lets;
    for (std::size_t i = 0; i < stmts.size(); ++i) {
      const auto* let = stmts[i].as<ir::LetStmt>();
      if (i < 2 * count) {
        require(let != nullptr && !has_effect(let->value), *stmts[i], "it names the two values that it combines");
        (i < count ? op.combiner.left : op.combiner.right).push_back(let->var);
        if (i >= count) op.values.push_back(with_plain_indices(let->value));
      } else if (const auto* store = stmts[i].as<ir::BufferStore>()) {
        const Expr& result = op.combiner.results.emplace_back(named(lets, store->value));
        const auto* before = stmts[op.targets.size()].as<ir::LetStmt>()->value.as<ir::BufferLoad>();
        require(before != nullptr && before->buffer.same_as(store->buffer), *store, "it goes on from its own result");
        require(!reads_tiles(result) && !has_effect(result) && op.axes_of(result) == 0, *store,
                "an operator that combines two values reads no tile, and has no effect");
        add_target(op, *store, sides);
      } else {
        lets.push_back(stmts[i]);
      }
    }
  }

  void read_along(Op& op, Statements starts, const ir::For& loop) {
    using enum ir::AttrKey;
    require(loop.annotations.size() == 1, loop, "a function on elements has no loop");
    const ir::Annotation& mark = loop.annotations[0];
    const Axis axis = axis_of(loop, mark.value);
    const auto place_in = [&](const std::vector<Expr>& indices) {
      const auto found = ranges::find_if(indices, [&](const Expr& index) { return index.same_as(axis.var); });
      return found == indices.end() ? -1 : length(op.axes) - static_cast<int>(indices.end() - found);
    };
    const auto set_along = [&](int along) {
      const auto is_kept = [](const Axis& each) { return each.capacity == 1 && is_integer(each.extent, 1); };
      op.along = along >= 0 ? along : static_cast<int>(ranges::find_if(op.axes, is_kept) - op.axes.begin());
      require(op.along < length(op.axes) && is_kept(op.axes[op.along]), loop,
              "it keeps its axis, with a length of one");
      op.axes[op.along] = axis;
    };
    if (mark.key == tile_scan) {
      const auto* branch = loop.body.as<ir::IfThenElse>();
      require(starts.empty() && branch != nullptr && branch->else_case, loop, "a scan treats its first element apart");
      const auto* store = statements_of(branch->else_case).back().as<ir::BufferStore>();
      require(store != nullptr && place_in(store->indices) >= 0, loop, "a scan stores each element");
      op.kind = Op::Kind::scan;
      set_along(place_in(store->indices));
      return read_combiner(op, branch->else_case, op.axes);
    }
    op.tf32 = mark.key == tile_dot_tf32;
    op.kind = mark.key == tile_reduce ? Op::Kind::reduce : Op::Kind::dot;
    require(mark.key == tile_reduce || mark.key == tile_dot || op.tf32, loop, "a function on elements has no loop");
    read_combiner(op, loop.body, op.axes);
    require(starts.size() == op.targets.size(), loop, "each result starts at an identity");
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const auto* start = starts[i].as<ir::BufferStore>();
      require(start != nullptr && start->buffer.same_as(op.targets[i]) && !reads_memory(start->value) &&
                  op.axes_of(start->value) == 0,
              *starts[i], "each result starts at an identity");
      op.combiner.identities.push_back(start->value);
    }
    if (op.kind == Op::Kind::dot) return read_product(op, axis, loop);
    int along = -1;
    op.each_read([&](const Access& access) { along = std::max(along, place_in(access->indices)); });
    set_along(along);
  }

  static void read_product(Op& op, const Axis& depth, const ir::For& loop) {
    const Combiner sum = std::exchange(op.combiner, {});
    const auto* total = sum.results[0].as<ir::Add>();
    const auto* term = op.values[0].as<ir::Mul>();
    const auto operand = [](const Expr& factor) {
      return factor->is<ir::Cast>() ? factor.as<ir::Cast>()->value : factor;
    };
    require(op.axes.size() == 2 && op.targets.size() == 1 && total != nullptr && total->a.same_as(sum.left[0]) &&
                total->b.same_as(sum.right[0]) && constant_of(sum.identities[0]).value_or(1).bits == 0 &&
                term != nullptr && operand(term->a)->dtype == operand(term->b)->dtype &&
                (op.axes_of(term->a) & only(1)) == 0 && (op.axes_of(term->b) & only(0)) == 0,
            loop, "a product adds up a[i, k] * b[k, j] from zero");
    op.values = std::vector{operand(term->a), operand(term->b)};
    op.axes.push_back(depth);
  }

  const Scalars& scalars_;
  const Memories& written_;
  NodeMap<int> unwritten_;  // The tiles that have no value yet, each with its block.
  int block_ = 0;
  int block_count_ = 0;
};

}  // namespace tirpp::detail::tiling
