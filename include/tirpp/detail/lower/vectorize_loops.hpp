// A vectorized loop becomes a loop over vectors of up to 16 bytes, and a scalar tail.
//
// It stays a scalar loop if its iterations are not proved independent, or if no access is proved aligned. A parameter
// counts as aligned, because the launch then checks that it is, or with `any_alignment` the loop itself.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/arith/walk_with_facts.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/widen.hpp"
#include "tirpp/detail/schedule/annotations.hpp"
#include "tirpp/detail/schedule/outline.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

class LoopVectorizer {
 public:
  explicit LoopVectorizer(const ir::PrimFunc& function) : function_(function) {}

  ir::PrimFunc run() {
    ir::visit(function_, [&](const ir::Call& call) {
      if (call.op != ir::Intrinsic::may_alias) return;
      for (const ir::Expr& data : {call.args[0], call.args[1]}) aliased_.insert(data.get());
    });
    return ir::rewrite(function_, [&](const ir::Node& node, ir::Rewriter& walk) -> AnyNode {
      if (node.is<ir::ExprNode>()) return AnyNode(&node);
      const AnyNode rebuilt = WalkWithFacts(facts_, walk).children(node);
      const auto* loop = rebuilt.as<ir::For>();
      return loop != nullptr && loop->loop_kind == ir::ForKind::vectorized ? AnyNode(vectorized(*loop)) : rebuilt;
    });
  }

 private:
  static constexpr int largest_index = 256;  // In nodes. A chain of names could otherwise double at each link.

  /// Index arithmetic that has a name, such as a block's axis, is written out, so that its slope shows.
  static ir::Stmt with_plain_indices(const ir::Stmt& body) {
    Substitution values;
    const auto write_out = [&](const ir::Var& var, const ir::Expr& value) {
      int nodes = 0;
      if (!is_index(var.dtype) || any_node(value, [&](const ir::Node&) { return ++nodes > largest_index; }) ||
          reads_memory(value) || has_effect(value))
        return false;
      values[&var] = value;
      return true;
    };
    return ir::rewrite(
        body, [&](const ir::Var& var) { return values.contains(&var) ? values[&var] : nullptr; },
        [&](const ir::LetStmt& let) {
          return write_out(*let.var, let.value) ? ir::sequence({}, let.span) : ir::Stmt();
        },
        [&](const ir::Let& let, ir::Rewriter& walk) -> ir::Expr {
          values.erase(let.var.get());  // Several expressions may bind one variable.
          const ir::Expr value = walk(let.value);
          if (write_out(*let.var, value)) return walk(let.body);
          return ir::make<ir::Let>(let.span, let.var, value, walk(let.body));
        });
  }

  static bool is_unsupported(const ir::Node& node) {
    if (node.is<ir::StmtNode>())
      return !is_one_of(node.kind, {ir::Kind::SeqStmt, ir::Kind::LetStmt, ir::Kind::BufferStore, ir::Kind::IfThenElse});
    return node.dtype.is_vector() || node.is<ir::Reduce>() ||
           (node.is<ir::Call>() && row_of(node.as<ir::Call>()->op).effect != Effect::none);
  }

  /// Null if each memory that the body writes is touched at one place only, which is another in every iteration.
  [[nodiscard]] const ir::BufferNode* shared_buffer(const ir::Stmt& body, const ir::Var& index) const {
    NodeSet inner;
    inner.insert(&index);
    NodeMap<const ir::BufferStore*> written;
    const auto memory = [&](const ir::Buffer& buffer) {
      return aliased_.contains(buffer->data.get()) ? nullptr : buffer->data.get();
    };
    ir::visit(
        body, [&](const ir::LetStmt& let) { inner.insert(let.var.get()); },
        [&](const ir::BufferStore& store) { written.try_emplace(memory(store.buffer), &store); });
    const auto moves = [&](const ir::Expr& expr) {
      const Linear form = Linear::of(expr);
      const auto is_own = [&](const auto& term) {
        return any_node(term.first, [&](const ir::Node& node) { return inner.contains(&node); });
      };
      return ranges::count_if(form.terms, is_own) == 1 && ranges::find_if(form.terms, is_own)->first.get() == &index;
    };
    // With strides, two sets of indices can be one element, unless all but the dense one stand still.
    const auto is_injective = [&](const ir::BufferStore& store) {
      if (store.buffer->strides.empty()) return ranges::any_of(store.indices, moves);
      const auto varies = [&](const ir::Expr& expr) {
        return any_node(expr, [&](const ir::Node& node) { return inner.contains(&node); });
      };
      return is_integer(store.buffer->strides.back(), 1) && moves(store.indices.back()) &&
             ranges::count_if(store.indices, varies) == 1;
    };
    const auto clashes = [&](const auto* access) {
      const auto other = written.find(memory(access->buffer));
      if (other == written.end()) return false;
      const ir::BufferStore& store = *other->second;
      return !store.buffer.same_as(access->buffer) || !is_injective(store) ||
             !same_indices(store.indices, access->indices);
    };
    const ir::BufferNode* found = nullptr;
    const auto note = [&](const auto& access) {
      found = found == nullptr && clashes(&access) ? access.buffer.get() : found;
    };
    ir::visit(
        body, [&](const ir::BufferLoad& load) { note(load); }, [&](const ir::BufferStore& store) { note(store); });
    return found;
  }

  static ir::Stmt scalar(const ir::For& loop, std::string why) {
    ir::For copy = loop;
    set_annotation(copy.annotations, ir::AttrKey::stays_scalar, ir::make<ir::StringImm>(loop.span, std::move(why)));
    return ir::make(std::move(copy));
  }

  ir::Stmt vectorized(const ir::For& loop) {
    const ir::Stmt body = with_plain_indices(loop.body);
    if (loop.step || loop.var->dtype.bits() < 32) return scalar(loop, "it has a step, or counts in under 32 bits");
    if (any_node(body, is_unsupported))
      return scalar(loop, "its body has a loop, a jump, an assertion, a declaration, an effect or a vector");
    if (const ir::BufferNode* buffer = shared_buffer(body, *loop.var))
      return scalar(loop, concat("its iterations are not proved independent in ", Outline::quoted(buffer->name)));
    if (reads_memory(loop.min) || reads_memory(loop.extent)) return with_named_bounds(loop);
    // Each width is tried, and the narrowest that moves the most bytes with each access wins.
    ir::Stmt best;
    int most = 0;
    for (int lanes = 2; lanes <= 16 && lanes <= facts_.about(loop_stop(loop)).high - facts_.about(loop.min).low;
         lanes *= 2) {
      auto [stmt, bytes] = split(loop, body, lanes);
      if (bytes > most) {
        best = std::move(stmt);
        most = bytes;
      }
    }
    return best ? best : scalar(loop, "no access to global or shared memory is proved contiguous and aligned");
  }

  /// The vectors and the tail both need the bounds, which are evaluated only once.
  ir::Stmt with_named_bounds(ir::For loop) {
    std::vector<ir::Stmt> stmts;
    const auto named = [&](const ir::Expr& bound, const char* name) -> ir::Expr {
      if (!reads_memory(bound)) return bound;
      const auto var = ir::make<ir::Var>(loop.span, bound->dtype, name);
      facts_.bind(*var, bound);
      stmts.emplace_back(ir::make<ir::LetStmt>(loop.span, var, bound));
      return var;
    };
    const ir::Expr stop = loop_stop(loop);
    loop.min = named(loop.min, "start");
    loop.extent = loop_extent(loop.min, named(stop, "stop"));
    stmts.push_back(vectorized(*ir::make(loop)));
    return ir::sequence(std::move(stmts), loop.span);
  }

  std::pair<ir::Stmt, int> split(const ir::For& loop, const ir::Stmt& body, int lanes) {
    const Span span = loop.span;
    const DataType dtype = loop.var->dtype;
    const ir::Expr stop = loop_stop(loop);
    const auto first = ir::make<ir::Var>(span, dtype, loop.var->name);
    // In unsigned arithmetic, the length of any loop is exact.
    const DataType exact = dtype.with_code(TypeCode::unsigned_int);
    const bool from_zero = is_integer(loop.min, 0);
    const ir::Expr end = index_op(ir::Kind::Max, stop, loop.min);
    const ir::Expr rest =
        from_zero
            ? index_op(ir::Kind::Mod, end, lanes)
            : cast_to(dtype, index_op(ir::Kind::Mod,
                                      index_op(ir::Kind::Sub, cast_to(exact, end), cast_to(exact, loop.min)), lanes));
    const ir::Expr middle = index_op(ir::Kind::Sub, end, rest);
    const ir::Expr step = make_integer(dtype, lanes, span);

    const Facts::Scope scope(facts_);
    facts_.bind_range(*first, loop.min, middle, step);
    Widener widener(function_, facts_, *loop.var, first, lanes);
    const ir::Stmt wide = annotation(loop, ir::AttrKey::any_alignment) ? widener.statement_for_any_alignment(body)
                                                                       : widener.statement(body);
    const ir::Stmt vectors =
        ir::make<ir::For>(span, first, loop.min, loop_extent(loop.min, middle), wide, ir::ForKind::vectorized, step);
    const ir::Stmt tail = ir::make<ir::For>(span, loop.var, middle, loop_extent(middle, end), body);
    return {ir::sequence({vectors, tail}, span), widener.wide_bytes()};
  }

  const ir::PrimFunc& function_;
  Facts facts_;
  NodeSet aliased_;
};

inline ir::PrimFunc vectorize_loops(const ir::PrimFunc& function, Target /*target*/) {
  const ir::PrimFunc result = LoopVectorizer(function).run();
  return result.node().same_as(function.node()) ? function : simplify(result);
}

}  // namespace tirpp::detail
