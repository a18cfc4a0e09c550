// A whole function, and a recipe that makes one for a target.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/ir/stmt.hpp"
#include "tirpp/support/target.hpp"

namespace tirpp::ir {

/// A scalar parameter, or a buffer and its data pointer.
struct Param {
  Ptr<Var> var;     ///< The scalar, or the buffer's data pointer.
  Buffer buffer{};  ///< Null unless the parameter is a buffer.

  /// The buffer's, or else the variable's.
  [[nodiscard]] const std::string& name() const { return buffer ? buffer->name : var->name; }

  static constexpr auto fields(auto list) {
    // An earlier buffer's shape may already have introduced the variable.
    return list(detail::field("var", &Param::var, detail::Role::match),
                detail::field("buffer", &Param::buffer, detail::Role::match));
  }
};

/// The node behind a `PrimFunc`.
struct Function : detail::NodeOf<Kind::Function, Node> {
  std::string name;           ///< The kernel's name.
  std::vector<Param> params;  ///< In the order of a launch's arguments.
  Stmt body;                  ///< What the function does.
  /// Missing, or void, if it has no result.
  Type return_type{};
  std::vector<Annotation> attrs{};  ///< Set by `tp::func_attr`.
  bool is_private = false;          ///< Set by `tp::func_private`.
  static constexpr auto fields(auto list) {
    return list(detail::field("name", &Function::name, detail::Role::label), detail::field("params", &Function::params),
                detail::field("return_type", &Function::return_type), detail::field("attrs", &Function::attrs),
                detail::field("is_private", &Function::is_private), detail::field("body", &Function::body));
  }
};

/// A kernel as IR. Copies share the tree.
class PrimFunc {
 public:
  /// Wraps a function node. Throws `BuildError` if it is null.
  PrimFunc(Ptr<Function> node, Span span = Span::here()) : node_(std::move(node)) {
    if (!node_) throw BuildError(span, "a PrimFunc needs a Function, and this one is null");
  }
  // There is no move, which would leave a null behind.
  /// Shares the tree.
  PrimFunc(const PrimFunc&) = default;
  /// Shares the other's tree.
  PrimFunc& operator=(const PrimFunc&) = default;
  ~PrimFunc() = default;

  /// The kernel's name.
  [[nodiscard]] const std::string& name() const { return node_->name; }
  /// The parameters, in the order of a launch's arguments.
  [[nodiscard]] const std::vector<Param>& params() const { return node_->params; }
  /// What the function does.
  [[nodiscard]] const Stmt& body() const { return node_->body; }
  /// Where the kernel is defined.
  [[nodiscard]] Span span() const { return node_->span; }
  /// The underlying node, which is never null.
  [[nodiscard]] const Ptr<Function>& node() const { return node_; }

 private:
  Ptr<Function> node_;
};

/// A parameter that takes an expression, a statement, a function or a kernel.
struct Tree {
  /// From an expression, a statement or a function node.
  template <class N>
  Tree(const Ptr<N>& node) : root(node) {}
  /// From a `PrimFunc`, or from a kernel, which it traces for the default target.
  template <std::convertible_to<PrimFunc> F>
    requires(!std::convertible_to<F, Ptr<Node>>)
  Tree(const F& function) : root(PrimFunc(function).node()) {}

  Ptr<Node> root;  ///< The node that was given.
};

/// What `compile`, `build` and `emit_cuda` take: a kernel, which they trace for their own target, or a `PrimFunc`.
class Source {
 public:
  /// From IR, which is then used for every target.
  Source(const PrimFunc& function);

  /// From a kernel, which it copies and traces on demand.
  template <class Kernel>
    requires requires(const Kernel& kernel) {
      { kernel.ir(Target{}) } -> std::same_as<PrimFunc>;
    }
  Source(const Kernel& kernel) : make_([kernel](Target target) { return kernel.ir(target); }) {}

  /// The function for that target.
  PrimFunc operator()(Target target) const { return make_(target); }

 private:
  std::function<PrimFunc(Target)> make_;
};

}  // namespace tirpp::ir

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/ir/function.ipp"
#endif
