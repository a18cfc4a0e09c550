// Expressions from C++ values, and views of expressions whose type is known to C++.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tirpp/ir/make.hpp"

namespace tirpp::ir {

/// A user's own type that stands for an expression: it has a member `to_expr()`.
template <class X>
concept ExprConvertible = requires(const X& x) {
  { x.to_expr() } -> std::convertible_to<Expr>;
};

/// A bool, an integer or a float as a constant of its own type, text as a `StringImm`, and an expression or an
/// `ExprConvertible` as what it stands for. Throws `BuildError` on null text.
template <class X>
  requires detail::ScalarType<X> || std::convertible_to<const X&, std::string_view> ||
           std::convertible_to<const X&, Expr> || ExprConvertible<X>
Expr to_expr(const X& value, Span span = Span::here()) {
  if constexpr (detail::ScalarType<X>) {
    return constant(value, span);
  } else if constexpr (ExprConvertible<X>) {
    return value.to_expr();
  } else if constexpr (std::convertible_to<const X&, Expr>) {
    return value;
  } else {
    if constexpr (std::is_pointer_v<X>) {
      if (value == nullptr) throw BuildError(span, "a null pointer is not text");
    }
    return make<StringImm>(span, std::string(std::string_view(value)));
  }
}

/// An expression that is known to be a `T`.
template <Element T>
class Typed {
 public:
  /// From whatever `to_expr` takes. Throws `BuildError` if that is null or has another type.
  template <class X>
    requires requires(const X& value) { ir::to_expr(value); }
  explicit Typed(const X& value, Span span = Span::here()) : expr_(ir::to_expr(value, span)) {
    if (expr_ && expr_->dtype == dtype_of<T>) return;
    throw BuildError(span, detail::concat("this expression must be of type ", dtype_of<T>.name(), ", but is ",
                                          expr_ ? "of type " + expr_->dtype.name() : "null"));
  }

  /// The expression, with no type of its own.
  operator Expr() const { return expr_; }
  /// Its node.
  const ExprNode* operator->() const { return expr_.get(); }

 private:
  Expr expr_;
};

}  // namespace tirpp::ir
