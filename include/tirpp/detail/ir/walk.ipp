// The default walks, derived from the nodes' field lists.
#pragma once

#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/ir/reflect.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/walk.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp {
namespace detail {

/// A field of this type defines a variable, or is a buffer's data pointer: no expression could stand there.
template <class Pointer>
concept VariableSlot = std::same_as<std::remove_cvref_t<Pointer>, ir::Ptr<ir::Var>>;

/// A new node of `original`'s kind, with the given fields.
template <class Layout>
AnyNode remake(Layout fields) {
  if constexpr (std::same_as<Layout, ir::Binary>) {
    return make_binary(fields.kind, std::move(fields.a), std::move(fields.b), fields.span);
  } else if constexpr (std::same_as<Layout, ir::Var> || std::same_as<Layout, ir::Jump>) {
    return nullptr;  // They have no operands, so nothing ever changes them.
  } else if constexpr (std::same_as<Layout, ir::SeqStmt>) {
    // Flat, so that a binding that replaced a statement scopes over the rest of this sequence.
    std::vector<ir::Stmt> flat;
    for (const ir::Stmt& stmt : fields.stmts)
      flat.insert(flat.end(), statements_of(stmt).begin(), statements_of(stmt).end());
    return ir::make<ir::SeqStmt>(fields.span, std::move(flat));
  } else {
    return ir::make(std::move(fields));
  }
}

template <class N>
void assign_slot(ir::Ptr<N>& slot, const AnyNode& value, const ir::Node& parent) {
  slot = ir::Ptr<N>(value.as<N>());
  if (slot) return;
  throw BuildError(value->span, concat("a rewrite put a ", name_of(value->kind), " where a ", name_of(parent.kind),
                                       " needs another kind of node; replace the ", name_of(parent.kind), " instead"));
}

}  // namespace detail

namespace ir {

TIRPP_INLINE void Visitor::dispatch(const Node& node) {
  for (const auto& handler : handlers_) {
    const auto call = handler.call_for(node.kind);
    if (call == nullptr) continue;
    call(handler.closure, node, *this);
    return;
  }
  children(node);
}

TIRPP_INLINE void Visitor::children(const Node& node) {
  auto descend = [this]<class N>(const Ptr<N>& child, detail::Role role) {
    if (detail::VariableSlot<Ptr<N>> || (std::same_as<N, BufferNode> && role == detail::Role::use)) return;
    (*this)(child);
  };
  detail::with_layout(node, [&](const auto& fields) { detail::for_each_pointer(fields, detail::Role::use, descend); });
}

// A buffer is rewritten once, so that its uses keep sharing it. The entry keeps the old one, and so its address.
struct Rewriter::Buffers {
  struct Change {
    detail::AnyNode from;
    detail::AnyNode to;
  };
  detail::NodeMap<Change> done;
};

TIRPP_INLINE Rewriter::~Rewriter() { delete buffers_; }

TIRPP_INLINE detail::AnyNode Rewriter::dispatch(const Node& node) {
  const bool is_buffer = node.is<BufferNode>();
  if (is_buffer) {
    if (buffers_ == nullptr) buffers_ = new Buffers;
    if (const auto* known = buffers_->done.find(&node)) return known->second.to;
  }
  detail::AnyNode result;
  for (const auto& handler : handlers_) {
    const auto call = handler.call_for(node.kind);
    if (call == nullptr) continue;
    result = call(handler.closure, node, *this);
    break;
  }
  if (!result) result = rebuild(node);
  if (is_buffer) buffers_->done.try_emplace(&node, {detail::AnyNode(&node), result});
  return result;
}

TIRPP_INLINE detail::AnyNode Rewriter::rebuild(const Node& node) {
  // The operands that changed, by position. A node with none is shared, and never copied.
  detail::Vector<std::pair<int, detail::AnyNode>> changes;
  int position = 0;
  auto descend = [&]<class N>(const Ptr<N>& child, detail::Role /*role*/) {
    ++position;
    if (detail::VariableSlot<Ptr<N>> || !child) return;
    if (auto result = dispatch(*child); !result.same_as(child)) changes.emplace_back(position, std::move(result));
  };
  detail::with_layout(node, [&](const auto& fields) { detail::for_each_pointer(fields, detail::Role::use, descend); });
  if (changes.empty()) return detail::AnyNode(&node);

  position = 0;
  auto* next = changes.begin();
  auto replace = [&](auto& slot, detail::Role /*role*/) {
    ++position;
    if (next != changes.end() && next->first == position) detail::assign_slot(slot, (next++)->second, node);
  };
  detail::AnyNode result;
  detail::with_layout(node, [&](auto fields) {
    detail::for_each_pointer(fields, detail::Role::use, replace);
    result = detail::remake(std::move(fields));
  });
  return result;
}

}  // namespace ir
}  // namespace tirpp
