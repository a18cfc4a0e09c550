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
  Ptr<Var> var;
  Buffer buffer{};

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
  std::string name;
  std::vector<Param> params;
  Stmt body;
  /// Missing, or void, if it has no result.
  Type return_type{};
  std::vector<Annotation> attrs{};
  bool is_private = false;
  static constexpr auto fields(auto list) {
    return list(detail::field("name", &Function::name, detail::Role::label), detail::field("params", &Function::params),
                detail::field("return_type", &Function::return_type), detail::field("attrs", &Function::attrs),
                detail::field("is_private", &Function::is_private), detail::field("body", &Function::body));
  }
};

/// A kernel as IR. Copies share the tree.
class PrimFunc {
 public:
  /// Throws `BuildError` on null.
  PrimFunc(Ptr<Function> node, Span span = Span::here()) : node_(std::move(node)) {
    if (!node_) throw BuildError(span, "a PrimFunc needs a Function, and this one is null");
  }
  // There is no move, which would leave a null behind.
  PrimFunc(const PrimFunc&) = default;
  PrimFunc& operator=(const PrimFunc&) = default;
  ~PrimFunc() = default;

  /// The parts of its `Function`, and that node itself.
  [[nodiscard]] const std::string& name() const { return node_->name; }
  [[nodiscard]] const std::vector<Param>& params() const { return node_->params; }
  [[nodiscard]] const Stmt& body() const { return node_->body; }
  [[nodiscard]] Span span() const { return node_->span; }
  [[nodiscard]] const Ptr<Function>& node() const { return node_; }

 private:
  Ptr<Function> node_;
};

/// A parameter that takes an expression, a statement, a function or a kernel.
struct Tree {
  template <class N>
  Tree(const Ptr<N>& node) : root(node) {}
  template <std::convertible_to<PrimFunc> F>
    requires(!std::convertible_to<F, Ptr<Node>>)
  Tree(const F& function) : root(PrimFunc(function).node()) {}

  Ptr<Node> root;  ///< The node that was given.
};

/// What `compile`, `build` and `emit_cuda` take: a kernel, which they trace for their own target, or a `PrimFunc`.
class Source {
 public:
  Source(const PrimFunc& function);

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
