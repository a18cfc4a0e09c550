// `visit` and `rewrite`: analyses and passes as sets of lambdas.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp {
namespace ir {
class Visitor;
class Rewriter;
}  // namespace ir

namespace detail {

using AnyNode = ir::Ptr<ir::Node>;

/// What may stand in the place of an `N`.
template <class N>
using family_t = std::conditional_t<std::derived_from<N, ir::ExprNode>, ir::ExprNode,
                                    std::conditional_t<std::derived_from<N, ir::StmtNode>, ir::StmtNode, N>>;

/// A handler with its type erased.
template <class Walker>
struct Handler {
  /// Walks or replaces a node, and may assume its kind.
  using Call = AnyNode (*)(void* closure, const ir::Node& node, Walker& walk);

  KindRange kinds{};
  void* closure = nullptr;
  Call call = nullptr;
  const Call* call_by_kind = nullptr;  ///< A generic lambda has this instead, with null for the kinds that it refuses.

  /// Null if it does not meet that kind.
  [[nodiscard]] Call call_for(ir::Kind kind) const {
    if (kind < kinds.first || kind > kinds.last) return nullptr;
    return call != nullptr ? call : call_by_kind[static_cast<std::size_t>(kind)];
  }
};

}  // namespace detail

namespace ir {

/// The walk in progress, for a handler of `visit` that takes it as a second parameter.
class Visitor {
 public:
  /// Internal: `ir::visit` makes the walker.
  explicit Visitor(detail::Items<detail::Handler<Visitor>> handlers) : handlers_(handlers) {}

  /// Visits one node, which may be null, with the handlers.
  template <class N>
  void operator()(const Ptr<N>& node) {
    if (node) dispatch(*node);
  }

  /// The default walk: visits the operands of `node`.
  void children(const Node& node);

 private:
  void dispatch(const Node& node);

  detail::Items<detail::Handler<Visitor>> handlers_;
};

/// The walk in progress, for a handler of `rewrite` that takes it as a second parameter.
class Rewriter {
 public:
  /// Internal: `ir::rewrite` makes the walker.
  explicit Rewriter(detail::Items<detail::Handler<Rewriter>> handlers) : handlers_(handlers) {}
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  ~Rewriter();

  /// Rewrites one node, which may be null, with the handlers.
  template <class N>
  Ptr<detail::family_t<N>> operator()(const Ptr<N>& node) {
    if (!node) return nullptr;
    return Ptr(static_cast<const detail::family_t<N>*>(dispatch(*node).get()));
  }

  /// The default walk: `node` with its operands rewritten, or `node` itself if none changed.
  template <std::derived_from<Node> N>
  Ptr<N> children(const N& node) {
    return Ptr(static_cast<const N*>(rebuild(node).get()));
  }

 private:
  struct Buffers;

  detail::AnyNode dispatch(const Node& node);
  detail::AnyNode rebuild(const Node& node);

  detail::Items<detail::Handler<Rewriter>> handlers_;
  Buffers* buffers_ = nullptr;  // Owned, and made at the first buffer.
};

}  // namespace ir

namespace detail {

template <class N, class F>
[[gnu::always_inline]] inline AnyNode handle(F& handler, const N& node, ir::Visitor& walk) {
  if constexpr (requires { handler(node, walk); }) {
    handler(node, walk);
  } else {
    handler(node);
    walk.children(node);
  }
  return nullptr;
}

template <class N, class Result>
AnyNode replacement(Result result, const N& unchanged) {
  using Replacement = ir::Ptr<family_t<N>>;
  static_assert(
      std::convertible_to<Result, std::optional<Replacement>>,
      "a rewrite handler returns ir::Expr for an expression and ir::Stmt for a statement, or an optional one");
  std::optional<Replacement> chosen = std::move(result);
  return chosen && *chosen ? AnyNode(std::move(*chosen)) : AnyNode(&unchanged);
}

template <class N, class F>
AnyNode handle(F& handler, const N& node, ir::Rewriter& walk) {
  if constexpr (requires { handler(node, walk); }) {
    return replacement(handler(node, walk), node);
  } else {
    const ir::Ptr<N> rebuilt = walk.children(node);
    return replacement(handler(*rebuilt), *rebuilt);
  }
}

template <class Result, class Lambda, class N, class... Walker>
N* handled_type(Result (Lambda::*)(const N&, Walker...) const);
template <class Result, class Lambda, class N, class... Walker>
N* handled_type(Result (Lambda::*)(const N&, Walker...));

template <class F, class N, class Walker>
concept Accepts = requires(F& handler, const N& node) { handler(node); } ||
                  requires(F& handler, const N& node, Walker& walk) { handler(node, walk); };

template <class N, class F, class Walker>
AnyNode call_handler(void* closure, const ir::Node& node, Walker& walk) {
  if constexpr (Accepts<F, N, Walker>) return handle(*static_cast<F*>(closure), static_cast<const N&>(node), walk);
  return nullptr;
}

template <class Walker, class F>
[[gnu::always_inline]] inline Handler<Walker> erase(F& handler) {
  if constexpr (requires { handled_type(&F::operator()); }) {
    using N = std::remove_pointer_t<decltype(handled_type(&F::operator()))>;
    static_assert(Accepts<F, N, Walker>,
                  "a handler's second parameter is ir::Visitor& in visit, ir::Rewriter& in rewrite");
    return {N::kinds, &handler, &call_handler<N, F, Walker>};
  } else {
    // A generic lambda: it meets each expression and statement that it accepts, as its own type.
#define TIRPP_ACCEPTS(name) | (Accepts<F, ir::name, Walker> ? 1 : 0)
    static_assert((0 TIRPP_EXPR_NODES(TIRPP_ACCEPTS) TIRPP_STMT_NODES(TIRPP_ACCEPTS)) != 0,
                  "a handler takes a node by const reference, such as (const ir::Add&)");
#undef TIRPP_ACCEPTS
#define TIRPP_CALL(name) (Accepts<F, ir::name, Walker> ? &call_handler<ir::name, F, Walker> : nullptr),
    static constexpr std::array calls{TIRPP_EXPR_NODES(TIRPP_CALL) TIRPP_STMT_NODES(TIRPP_CALL)};
#undef TIRPP_CALL
    return {{expr_kinds.first, stmt_kinds.last}, &handler, nullptr, calls.data()};
  }
}

}  // namespace detail

namespace ir {

/// Walks a tree, parents first. Each node goes to the first handler that accepts it. A handler `(const N&)` observes,
/// and the walk goes on; a handler `(const N&, Visitor&)` decides whether and when to descend.
/// The walk meets a variable where it is used, and a buffer, with its shape, where it is defined.
template <class N, class... Handlers>
void visit(const Ptr<N>& root, Handlers... handlers) {
  const std::array<detail::Handler<Visitor>, sizeof...(Handlers)> table{detail::erase<Visitor>(handlers)...};
  Visitor{table}(root);
}

/// Walks a whole function, or a kernel, in the same way.
template <class... Handlers>
void visit(const PrimFunc& function, Handlers... handlers) {
  ir::visit(function.node(), std::move(handlers)...);
}

/// A tree with some nodes replaced, which shares all that did not change. A handler `(const N&)` gets a node whose
/// operands are already rewritten; a handler `(const N&, Rewriter&)` gets the original, and descends as it likes.
/// Either returns the replacement, or `std::nullopt` to keep the node it was given.
template <class N, class... Handlers>
[[nodiscard]] Ptr<detail::family_t<N>> rewrite(const Ptr<N>& root, Handlers... handlers) {
  const std::array<detail::Handler<Rewriter>, sizeof...(Handlers)> table{detail::erase<Rewriter>(handlers)...};
  return Rewriter{table}(root);
}

/// Rewrites a whole function, or a kernel, in the same way.
template <class... Handlers>
[[nodiscard]] PrimFunc rewrite(const PrimFunc& function, Handlers... handlers) {
  return ir::rewrite(function.node(), std::move(handlers)...);
}

}  // namespace ir
}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/walk.ipp"
#endif
