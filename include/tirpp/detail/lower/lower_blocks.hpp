// Blocks become plain statements: an axis is a binding, a predicate a branch, and a matched region a view.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/arith/specialize.hpp"
#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/refuse.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class BlockLowering {
 public:
  ir::PrimFunc run(const ir::PrimFunc& function) {
    for (const auto& variable : launch_variables(function)) defined_.insert(variable.get());
    return ir::rewrite(
        function, [&](const ir::BlockRealize& realize, ir::Rewriter& walk) { return realized(realize, walk); },
        [&](const ir::Block& block, ir::Rewriter& walk) {
          if (!block.axes.empty())
            refuse_lowering(block, "the block '", block.name, "', which has axes but no realize to give them values");
          return ir::sequence(contents(block, walk), block.span);
        },
        [&](const ir::BufferNode& buffer) { return moved(buffer); },
        [&](const ir::StmtNode& stmt, ir::Rewriter& walk) -> ir::Stmt {
          note_variables(stmt);
          return walk.children(stmt);
        });
  }

 private:
  void note_variables(const ir::StmtNode& stmt) {
    if (const auto* loop = stmt.as<ir::For>()) define(*loop->var, loop->loop_kind == ir::ForKind::thread_binding);
    if (const auto* attribute = stmt.as<ir::AttrStmt>(); attribute != nullptr && attribute->axis)
      define(*attribute->axis->var, true);
    if (const auto* let = stmt.as<ir::LetStmt>()) define(*let->var, depends_on_threads(let->value));
  }

  void define(const ir::Var& var, bool threaded) {
    defined_.insert(&var);
    if (threaded) threaded_.insert(&var);
  }

  [[nodiscard]] bool depends_on_threads(const ir::Expr& value) const {
    return any_node(value, [&](const ir::Node& node) { return threaded_.contains(&node); });
  }

  /// A view of a matched buffer shows the memory of that buffer's source.
  [[nodiscard]] ir::Buffer moved(const ir::BufferNode& buffer) const {
    if (const auto* view = views_.find(buffer.data.get()); view != views_.end()) {
      const auto& [matched, lowered] = view->second;
      if (matched == &buffer) return lowered;
      ir::BufferNode copy = buffer;
      copy.data = lowered->data;
      return ir::make(std::move(copy));
    }
    return nullptr;
  }

  ir::Stmt realized(const ir::BlockRealize& realize, ir::Rewriter& walk) {
    const ir::Block& block = *realize.block;
    std::vector<ir::Stmt> stmts;
    for (std::size_t i = 0; i < block.axes.size(); ++i) {
      const ir::IterVar& axis = block.axes[i];
      const bool threaded = depends_on_threads(realize.values[i]);
      if (threaded && (axis.kind == ir::AxisKind::reduce || axis.kind == ir::AxisKind::scan)) {
        refuse_lowering(block, "the block '", block.name, "': its axis '", axis.var->name,
                        "' reduces or scans across threads, which would race");
      }
      define(*axis.var, threaded);
      stmts.emplace_back(ir::make<ir::LetStmt>(axis.var->span, axis.var, walk(realize.values[i])));
    }
    for (ir::Stmt& stmt : contents(block, walk)) stmts.push_back(std::move(stmt));
    const ir::Stmt body = ir::sequence(std::move(stmts), block.span);
    return realize.predicate ? ir::make<ir::IfThenElse>(block.span, walk(realize.predicate), body) : body;
  }

  std::vector<ir::Stmt> contents(const ir::Block& block, ir::Rewriter& walk) {
    std::vector<ir::Stmt> stmts;
    Vector<const ir::Var*> matched;
    for (const ir::Buffer& buffer : block.alloc_buffers)
      stmts.emplace_back(ir::make<ir::Allocate>(buffer->span, walk(buffer)));
    for (const ir::MatchBuffer& match : block.match_buffers) declare_match(match, walk, stmts, matched);
    if (block.init)
      stmts.emplace_back(ir::make<ir::IfThenElse>(block.init->span, init_condition(block), walk(block.init)));
    stmts.push_back(walk(block.body));
    for (const ir::Var* var : matched) defined_.erase(var);
    return stmts;
  }

  void declare_match(const ir::MatchBuffer& match, ir::Rewriter& walk, std::vector<ir::Stmt>& stmts,
                     Vector<const ir::Var*>& matched) {
    const ir::Buffer source = walk(match.source.buffer);
    ir::BufferNode view = *match.buffer;
    if (source->buffer_type == ir::BufferType::auto_broadcast)
      refuse_lowering(view, "a match_buffer of the auto-broadcast buffer '", source->name, '\'');
    // A size that the match names for the first time is defined by the source, and any other must agree with it.
    const auto agree = [&](const ir::Expr& named, const ir::Expr& actual, const char* what) {
      const auto* var = named.as<ir::Var>();
      if (var != nullptr && defined_.insert(var).second) {
        matched.push_back(var);
        stmts.emplace_back(ir::make<ir::LetStmt>(view.span, ir::Ptr(var), cast_to(var->dtype, actual)));
      } else if (named && constant_difference(named, actual) != 0) {
        stmts.emplace_back(ir::make<ir::AssertStmt>(view.span, index_op(ir::Kind::EQ, named, actual),
                                                    concat(what, " of '", view.name, "' does not match its region")));
      }
    };
    const std::vector<ir::Range>& region = match.source.region;
    const std::size_t dropped = region.size() - view.shape.size();
    const std::vector<ir::Expr> strides = strides_of(*source);
    std::vector<ir::Expr> corner;
    for (std::size_t d = 0; d < region.size(); ++d) {
      corner.push_back(walk(region[d].min));
      agree(d < dropped ? ir::constant(1, view.span) : view.shape[d - dropped], walk(region[d].extent), "an extent");
      if (d >= dropped && !view.strides.empty()) agree(view.strides[d - dropped], strides[d], "a stride");
    }
    const ir::Expr offset = flat_offset(*source, corner);
    if (!view.elem_offset) view.elem_offset = ir::make<ir::Var>(view.span, offset->dtype, view.name + "_offset");
    agree(view.elem_offset, offset, "the offset");
    if (view.offset_factor > 1) {
      agree(index_op(ir::Kind::Mod, view.elem_offset, view.offset_factor), ir::constant(0, view.span),
            "the offset factor");
    }
    view.strides.assign(strides.begin() + static_cast<std::ptrdiff_t>(dropped), strides.end());
    view.data = source->data;
    const ir::Buffer lowered = ir::make(std::move(view));
    views_[match.buffer->data.get()] = {match.buffer.get(), lowered};
    stmts.emplace_back(ir::make<ir::DeclBuffer>(lowered->span, lowered));
  }

  NodeSet defined_;
  NodeSet threaded_;
  NodeMap<std::pair<const ir::BufferNode*, ir::Buffer>> views_;  // By the match's own data pointer.
};

inline ir::PrimFunc lower_blocks(const ir::PrimFunc& function, Target /*target*/) {
  return BlockLowering().run(function);
}

}  // namespace tirpp::detail
