// What a kernel's body says about its function: more parameters, its attributes and its result. And variables that
// are made first and defined later.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include "tirpp/lang/memory.hpp"

namespace tirpp {

/// A variable that something must define before it is used: `arg`, `bind`, or a size in a `match_buffer`.
inline Expr<Any> var(DataType dtype, std::string_view name = {}, Span span = Span::here()) {
  return detail::Access::make<Expr<Any>>(detail::build::free_variable(dtype, name, false, span));
}
/// The typed form, for a variable of type `T`.
template <Element T = int>
Expr<T> var(std::string_view name = {}, Span span = Span::here()) {
  return var(dtype_of<T>, name, span);
}

/// Like `var`, for an integer that is never negative.
inline Expr<Any> size_var(DataType dtype, std::string_view name = {}, Span span = Span::here()) {
  return detail::Access::make<Expr<Any>>(detail::build::free_variable(dtype, name, true, span));
}
/// The typed form, for a size of type `T`.
template <std::integral T = int>
Expr<T> size_var(std::string_view name = {}, Span span = Span::here()) {
  return size_var(dtype_of<T>, name, span);
}

/// Defines `variable` as `value`, for the rest of this scope.
template <class T, class X>
  requires detail::Holds<T, X>
void bind(const Expr<T>& variable, const X& value, Span span = Span::here()) {
  detail::build::bind(detail::argument(variable, span), detail::argument(value, span), span);
}

/// Adds a scalar parameter, after those of the lambda.
template <class T>
Expr<T> arg(const Expr<T>& variable, Span span = Span::here()) {
  detail::build::scalar_parameter(detail::argument(variable, span), span);
  return variable;
}
/// Adds a scalar parameter whose type is known only while tracing.
inline Expr<Any> arg(DataType dtype, std::string_view name = {}, Span span = Span::here()) {
  return arg(var(dtype, name, span), span);
}
/// Adds a scalar parameter of type `T`.
template <Element T>
Expr<T> arg(std::string_view name = {}, Span span = Span::here()) {
  return arg(var<T>(name, span), span);
}

/// Adds a pointer parameter, which is untyped if `element` is void or `T` is `Any`. It takes a tensor of any shape, and
/// is used through `match_buffer` or `decl_buffer`.
inline Pointer<Any> arg_pointer(DataType element, std::string_view name = {}, std::string_view scope = "global",
                                Span span = Span::here()) {
  return detail::Access::make<Pointer<Any>>(detail::build::pointer_parameter(element, false, name, scope, span));
}
/// The typed form, for a pointer to `T`.
template <Element T = Any>
Pointer<T> arg_pointer(std::string_view name = {}, std::string_view scope = "global", Span span = Span::here()) {
  return detail::Access::make<Pointer<T>>(
      detail::build::pointer_parameter(detail::pointee<T>, std::is_const_v<T>, name, scope, span));
}

/// Adds a buffer parameter: a pointer, and its `match_buffer`.
inline AnyBuffer arg_buffer(DataType dtype, const detail::Integers& shape, std::string_view name = {},
                            const BufferOptions& options = {}, Span span = Span::here()) {
  return match_buffer(arg_pointer(dtype, name, options.scope.empty() ? "global" : options.scope, span), dtype, shape,
                      name, options, span);
}
/// The typed form, for a buffer of `T`.
template <Element T, std::size_t Rank>
BufferOf<T, Rank> arg_buffer(detail::Shape<Rank> shape, std::string_view name = {}, const BufferOptions& options = {},
                             Span span = Span::here()) {
  return match_buffer<T>(arg_pointer<T>(name, options.scope.empty() ? "global" : options.scope, span), shape, name,
                         options, span);
}

/// An attribute of the function: text, a number, or a value that depends only on parameters.
inline void func_attr(std::string_view key, const detail::TextOrInput& value) {
  detail::build::function_attr({key, value}, value.value.span);
}

/// Marks the function as having no name outside its module. It compiles and launches like any other.
inline void func_private(Span span = Span::here()) { detail::build::make_private(span); }

/// Gives the function a result, for `return_(value)`. A launch has none, so lowering refuses it.
inline void func_ret(const ir::Type& type, Span span = Span::here()) { detail::build::return_type(type, span); }
/// The typed form, for a result of type `T`.
template <Element T>
void func_ret(Span span = Span::here()) {
  func_ret(ir::Type::primitive(dtype_of<T>), span);
}

/// Ends the function with a result.
inline void return_(const detail::AnyInput& value) { detail::build::return_value(value, value.value.span); }

}  // namespace tirpp
