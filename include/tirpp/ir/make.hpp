// Making nodes.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/ir/function.hpp"
#include "tirpp/support/error.hpp"

namespace tirpp {
namespace detail {

/// A node would make its tree deeper than `max_depth`.
class TooDeep : public BuildError {
  using BuildError::BuildError;
};

/// Works out a new node's type, depth and missing span from its operands.
void complete(ir::Node& node);

template <class N>
inline constexpr bool borrows_fields = false;
template <ir::Kind K, class Base>
inline constexpr bool borrows_fields<NodeOf<K, Base>> = true;

/// The nodes whose operands do not tell their type.
template <class N>
concept NeedsDataType =
    is_one_of(N::kinds.first, {ir::Kind::Var, ir::Kind::SizeVar, ir::Kind::IntImm, ir::Kind::FloatImm, ir::Kind::Cast,
                               ir::Kind::Call, ir::Kind::ProducerLoad, ir::Kind::BufferNode});

/// Takes the fields of `node`, whose span and type are set.
template <class N>
ir::Ptr<N> share(N& node) {
  node.kind = N::kinds.first;
  complete(node);
  auto* shared = new N(std::move(node));
  shared->ownership.depth = node.ownership.depth;  // NOLINT(bugprone-use-after-move): a move leaves it in place.
  shared->ownership.destroy = [](const ir::Node* last) { delete static_cast<const N*>(last); };
  return ir::Ptr<N>(shared);
}

/// A node whose type is worked out later has a void `dtype`.
template <class N, class... Fields>
ir::Ptr<N> make_typed(Span span, DataType dtype, Fields&&... fields) {
  if constexpr (borrows_fields<N>) {
    N node{{{}, std::forward<Fields>(fields)...}};
    node.dtype = dtype;
    node.span = span;
    return share(node);
  } else {
    N node{{}, std::forward<Fields>(fields)...};
    node.dtype = dtype;
    node.span = span;
    return share(node);
  }
}

}  // namespace detail

namespace ir {

/// Shares a node that was filled in by hand, or copied from another and changed.
/// Throws `BuildError` if the tree would be more than 1,500 nodes deep.
template <std::derived_from<Node> N>
  requires(N::kinds.size() == 1 || std::same_as<N, Var>)
Ptr<N> make(N node) {
  return detail::share(node);
}

/// A node at `span`, from its members in order: `make<Add>(span, a, b)`. A `DataType` comes first where the operands
/// do not tell it: for a variable, a number, a cast, a call, a producer load and a buffer.
template <std::derived_from<Node> N, class... Fields>
[[gnu::always_inline]] inline Ptr<N> make(Span span, Fields&&... fields) {
  static_assert(N::kinds.size() == 1 || std::same_as<N, Var>, "make takes one kind of node, not a family");
  if constexpr (detail::NeedsDataType<N>) {
    return detail::make_typed<N>(span, std::forward<Fields>(fields)...);
  } else {
    return detail::make_typed<N>(span, DataType{}, std::forward<Fields>(fields)...);
  }
}

/// The same, at the span of the first operand that has one: `make<Add>(a, b)`.
template <std::derived_from<Node> N, class... Fields>
  requires((!std::same_as<std::remove_cvref_t<Fields>, Span> && !std::same_as<std::remove_cvref_t<Fields>, N>) && ...)
Ptr<N> make(Fields&&... fields) {
  return make<N>(Span{}, std::forward<Fields>(fields)...);
}

/// A host number as an `IntImm` or a `FloatImm` of its own type.
Expr constant(detail::Number value, Span span = Span::here());

/// A buffer with a new data pointer in `scope`.
Buffer make_buffer(const std::string& name, DataType dtype, std::vector<Expr> shape,
                   const Keyword<StorageScope>& scope = StorageScope::global, Span span = Span::here());

/// `stmts` in order, with nested sequences flattened. One statement is returned as it is.
Stmt sequence(std::vector<Stmt> stmts, Span span = Span::here());

}  // namespace ir

namespace detail {

/// Any node from `Add` to `Or`.
ir::Expr make_binary(ir::Kind kind, ir::Expr a, ir::Expr b, Span span);

/// An integer constant of a given type.
ir::Expr make_integer(DataType dtype, std::int64_t value, Span span);

/// The value of an `IntImm` or a `FloatImm`.
std::optional<Number> constant_of(const ir::Expr& expr);

inline bool is_integer(const ir::Expr& expr, std::int64_t value) {
  const auto* constant = expr.as<ir::IntImm>();
  return constant != nullptr && constant->value == value;
}

inline const ir::Call* as_call(const ir::Expr& expr, ir::Intrinsic op) {
  const auto* call = expr.as<ir::Call>();
  return call != nullptr && call->op == op ? call : nullptr;
}

inline bool has_effect(const ir::Expr& expr) {
  const auto* call = expr.as<ir::Call>();
  return call != nullptr && row_of(call->op).effect != Effect::none;
}

inline bool is_index(DataType dtype) { return dtype.is_integer() && dtype.is_scalar(); }

/// From `Div` to `FloorMod`.
constexpr bool is_division(ir::Kind kind) { return kind >= ir::Kind::Div && kind <= ir::Kind::FloorMod; }

/// `global`, `shared`, `local` or `other`. TVM reads it from the start of a scope, so "shared.dyn" is in shared memory.
ir::StorageScope memory_of(const ir::Keyword<ir::StorageScope>& scope);

inline bool is_shared(const ir::Buffer& buffer) {
  return buffer && memory_of(buffer->scope()) == ir::StorageScope::shared;
}

/// Whether `node` is an attribute with this key.
inline bool has_key(const ir::Node& node, ir::AttrKey key) {
  return node.is<ir::AttrStmt>() && node.as<ir::AttrStmt>()->key == key;
}

/// Whether `node` is an attribute that makes its launch conditional.
inline bool is_launch_condition(const ir::Node& node) {
  return has_key(node, ir::AttrKey::launch_if) || has_key(node, ir::AttrKey::rare_launch_if);
}

/// Whether `stmt` gives the rest of its sequence a variable or a buffer.
inline bool is_declaration(const ir::Node& stmt) {
  return stmt.is<ir::LetStmt>() || stmt.is<ir::Allocate>() || stmt.is<ir::AllocateConst>() || stmt.is<ir::DeclBuffer>();
}

/// The element that `expr` is the address of, or null.
inline const ir::BufferLoad* addressed(const ir::Expr& expr) {
  const ir::Call* address = as_call(expr, ir::Intrinsic::address_of);
  return address == nullptr || address->args.empty() ? nullptr : address->args[0].as<ir::BufferLoad>();
}

/// The statements of a sequence, or the one statement that is not one.
Items<ir::Stmt> statements_of(const ir::Stmt& stmt);

/// The extent of a loop that runs from `min` to `stop`, in the form that `loop_stop` undoes.
ir::Expr loop_extent(const ir::Expr& min, const ir::Expr& stop);

/// `min + extent`. A loop made by `loop_extent` gives its own stop back, so no difference is ever computed.
ir::Expr loop_stop(const ir::For& loop);

/// `body`, once for each of the `extent` indices of a thread axis.
ir::Stmt thread_scope(const ir::Ptr<ir::Var>& var, ir::ThreadTag tag, const ir::Expr& extent, const ir::Stmt& body,
                      Span span);

/// The six tags, for a message.
std::string thread_tag_list();

/// `function` with another body.
ir::PrimFunc with_body(const ir::PrimFunc& function, ir::Stmt body);

}  // namespace detail
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/make.ipp"
#endif
