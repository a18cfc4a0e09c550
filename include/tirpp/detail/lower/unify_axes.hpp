// Thread axes that hold only a part of their launch become axes of all of it.
//
// The launch gets the largest extent that any of them has, and each part runs in the threads that it asked for. A store
// outside the parts runs in thread 0. As between any two threads, the author orders the parts with barriers.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <string>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/launch_parts.hpp"
#include "tirpp/detail/lower/refuse.hpp"

namespace tirpp::detail {

class AxisUnifier {
 public:
  using Axes = std::bitset<thread_tags.size()>;

  /// `outer` are the axes that already hold all of the code. Nothing overwrites what the `lasting` bindings load.
  AxisUnifier(Axes outer, const Environment& known, const NodeSet& lasting)
      : outer_(outer), known_(known), lasting_(lasting) {}

  ir::Stmt run(ir::Stmt code) {
    find(code);
    if (inner_.none()) return code;
    code = ir::rewrite(
        code, [&](const ir::AttrStmt& attribute, ir::Rewriter& walk) { return part(attribute, walk); },
        [&](const ir::BufferStore& store) {
          return store.buffer->scope() == ir::StorageScope::local ? nullptr : once(ir::Stmt(&store));
        },
        [&](const ir::Evaluate& evaluate) {
          return changes_anything(evaluate.value) ? once(ir::Stmt(&evaluate)) : nullptr;
        },
        [&](const ir::LetStmt& let) -> ir::Stmt {
          if (open_ == inner_ || lasting_.contains(&let)) return nullptr;
          if ((inner_ & ~open_ & grid_axes).any() && reads_global(let.value)) {
            refuse_lowering(
                let, "this load outside the grid's axes: nothing could order it against the writes of the other CTAs");
          }
          if (!changes_anything(let.value)) return nullptr;
          refuse_lowering(let, "this effect, whose result is used, outside the thread axes of its launch");
        });
    for (std::size_t i = thread_tags.size(); i-- > 0;) {
      if (inner_[i]) code = thread_scope(variables_[i], thread_tags[i], extents_[i], code, variables_[i]->span);
    }
    return code;
  }

 private:
  static bool changes_anything(const ir::Expr& value) {
    return has_effect(value) && row_of(value.as<ir::Call>()->op).effect == Effect::writes;
  }
  static constexpr Axes grid_axes{0b111};
  static bool is_of_grid(std::size_t position) { return grid_axes[position]; }
  static bool reads_global(const ir::Expr& value) {
    return any_node(value, [](const ir::Node& node) {
      const auto* load = node.as<ir::BufferLoad>();
      return load != nullptr && load->buffer->scope() == ir::StorageScope::global && !load->buffer->read_only;
    });
  }

  void find(const ir::Stmt& code) {
    int loops = 0;
    const auto in_loop = [&](const auto& loop, ir::Visitor& walk) {
      ++loops;
      walk(loop.body);
      --loops;
    };
    ir::visit(
        code, [&](const ir::For& loop, ir::Visitor& walk) { in_loop(loop, walk); },
        [&](const ir::While& loop, ir::Visitor& walk) { in_loop(loop, walk); },
        [](const ir::ExprNode&, ir::Visitor&) {},
        [&](const ir::AttrStmt& attribute) {
          if (attribute.key == ir::AttrKey::device_entry)
            refuse_lowering(attribute, "a device_entry that is not at the top of its function");
          if (is_launch_condition(attribute))
            refuse_lowering(attribute, "a ", attribute.key, " that does not hold all of its launch");
          if (attribute.key == ir::AttrKey::thread_extent && attribute.axis)
            add(attribute, attribute.axis->thread_tag, loops > 0);
        });
  }

  void add(const ir::AttrStmt& attribute, const ir::Keyword<ir::ThreadTag>& tag, bool in_loop) {
    const std::size_t position = thread_position(tag);
    if (is_of_grid(position) && (in_loop || inner_[position])) {
      refuse_lowering(attribute, "an axis ", tag,
                      " that is entered more than once in one launch: nothing could order its CTAs");
    }
    check_extent(attribute, tag, known_);
    ir::Expr& extent = extents_[position];
    // The code outside the parts needs a thread even if they have none.
    const ir::Expr wanted = index_op(ir::Kind::Max, attribute.value, 1);
    extent = extent && constant_difference(extent, wanted) != 0 ? index_op(ir::Kind::Max, extent, wanted) : wanted;
    variables_[position] = ir::make<ir::Var>(attribute.span, extent->dtype, std::string(axis_names[position]));
    inner_.set(position);
  }

  ir::Stmt part(const ir::AttrStmt& attribute, ir::Rewriter& walk) {
    if (attribute.key != ir::AttrKey::thread_extent || !attribute.axis) return walk.children(attribute);
    const ir::IterVar& axis = *attribute.axis;
    const std::size_t position = thread_position(axis.thread_tag);
    if ((outer_ | open_)[position]) refuse_lowering(attribute, "an axis ", axis.thread_tag, " inside another");
    open_.set(position);
    const ir::Stmt body =
        ir::sequence({ir::make<ir::LetStmt>(attribute.span, axis.var, cast_to(axis.var->dtype, variables_[position])),
                      walk(attribute.body)},
                     attribute.span);
    open_.reset(position);
    // Where the extents differ only by the guard against zero, all of a CTA's threads take the same side.
    const bool whole = constant_difference(extents_[position], index_op(ir::Kind::Max, attribute.value, 1)) == 0;
    if (!whole && !is_of_grid(position) && has_barrier(body)) {
      refuse_lowering(attribute, "a barrier in an axis ", axis.thread_tag,
                      " that has fewer threads than another of its launch");
    }
    return ir::make<ir::IfThenElse>(attribute.span, index_op(ir::Kind::LT, variables_[position], attribute.value),
                                    body);
  }

  [[nodiscard]] ir::Stmt once(const ir::Stmt& stmt) const {
    ir::Expr first;
    for (std::size_t i = 0; i < thread_tags.size(); ++i) {
      if (!inner_[i] || open_[i]) continue;
      if (is_of_grid(i))
        refuse_lowering(*stmt, "this write outside the axis ", ir::name_of(thread_tags[i]),
                        " of its launch: nothing could order it against the other CTAs");
      first = both(first, index_op(ir::Kind::EQ, variables_[i], 0));
    }
    return first ? ir::make<ir::IfThenElse>(stmt->span, first, stmt) : stmt;
  }

  Axes outer_;
  const Environment& known_;
  const NodeSet& lasting_;
  Axes inner_;
  Axes open_;
  PerAxis<ir::Ptr<ir::Var>> variables_;
  PerAxis<ir::Expr> extents_;
};

}  // namespace tirpp::detail
