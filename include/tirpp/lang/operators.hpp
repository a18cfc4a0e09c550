// C++'s operators on traced values. promotion.hpp says how their types combine.
#pragma once

#include <boost/hana/fwd/integral_constant.hpp>
#include <concepts>
#include <type_traits>

#include "tirpp/lang/value.hpp"

namespace tirpp {
namespace detail {

template <auto Op, class... X>
using Result = ExprOf<result_type(Op, {type_of<X>...})>;

template <auto Op, class A, class B>
Result<Op, A, B> apply_operator(const Argument& a, const Argument& b, Span span) {
  return Access::make<Result<Op, A, B>>(build::apply(Op, {a, b}, span));
}

template <class T>
void update(Ref<T>&& target, Operation operation, const Argument& value) {
  build::update(Access::handle(target), operation, value, value.value.span);
}

template <class T>
void update(Local<T>& target, Operation operation, const Argument& value) {
  const Span span = value.value.span;
  build::update(build::variable_element(Access::handle(target), nullptr, span), operation, value, span);
}

template <class T>
void update(Expr<T>& target, Operation operation, const Argument& value) {
  const Span span = value.value.span;
  const Handle result = build::apply(operation, {argument(target, span), value}, span);
  build::rebind(Access::handle(target), build::cast({result}, target.dtype(span), span));
}

template <class X>
inline constexpr bool is_read_only = false;
template <class T>
inline constexpr bool is_read_only<Ref<const T>> = true;

/// An element straight from indexing, or a named local or value.
template <class X>
concept must_be_a_fresh_element_or_a_tp_local_and_not_const =
    Value<X> && !is_read_only<X> && requires(X&& target) { update(std::forward<X>(target), ir::Kind::Add, {}); };

template <class X>
concept Updatable = must_be_a_fresh_element_or_a_tp_local_and_not_const<X>;

template <class X>
concept must_be_bool_or_integer = !type_of<X>.dtype.is_float();

template <class... X>
using Mask = ExprOf<((is_any(type_of<X>.dtype) || ...) ? dtype_of<Any> : dtype_of<bool>)
                        .with_lanes(std::max({type_of<X>.dtype.lanes()...}))>;

/// A host condition, and the moment before the operand to its right is traced.
struct HostCondition : Argument {
  template <HostNumber X>
    requires must_be_bool_or_integer<X>
  HostCondition(const X& x) : Argument(argument(x, {})) {}
};

}  // namespace detail

// The last two overloads outrank Hana's own operators, which take anything beside one of its constants.
#define TIRPP_OPERATOR(symbol, op)                                                                         \
  template <class A, class B>                                                                              \
    requires detail::Combine<op, detail::Operand<A>, detail::Operand<B>>                                   \
  auto operator symbol(detail::Operand<A> a, detail::Operand<B> b) {                                       \
    const detail::Argument left = detail::passed(a);                                                       \
    return detail::apply_operator<op, decltype(a), decltype(b)>(left, detail::passed(b), left.value.span); \
  }                                                                                                        \
  template <class A, detail::HostInput B>                                                                  \
    requires detail::Combine<op, detail::Operand<A>, B>                                                    \
  auto operator symbol(detail::Operand<A> a, const B& b) {                                                 \
    const Span span = detail::passed(a).value.span;                                                        \
    return detail::apply_operator<op, decltype(a), B>(detail::passed(a), detail::argument(b, span), span); \
  }                                                                                                        \
  template <detail::HostInput A, class B>                                                                  \
    requires detail::Combine<op, A, detail::Operand<B>>                                                    \
  auto operator symbol(const A& a, detail::Operand<B> b) {                                                 \
    const Span span = detail::passed(b).value.span;                                                        \
    return detail::apply_operator<op, A, decltype(b)>(detail::argument(a, span), detail::passed(b), span); \
  }                                                                                                        \
  template <Value A, class T, T N>                                                                         \
  auto operator symbol(A&& a, boost::hana::integral_constant<T, N> /*b*/) {                                \
    return detail::Operand<value_t<A>>(a, detail::Access::handle(a).span) symbol N;                        \
  }                                                                                                        \
  template <class T, T N, Value B>                                                                         \
  auto operator symbol(boost::hana::integral_constant<T, N> /*a*/, B&& b) {                                \
    return N symbol detail::Operand<value_t<B>>(b, detail::Access::handle(b).span);                        \
  }

// `x op= y` converts its result back to the type of `x`, as in C++.
#define TIRPP_ARITHMETIC(symbol, op)                                                                     \
  TIRPP_OPERATOR(symbol, op)                                                                             \
  template <detail::Updatable X, class U>                                                                \
    requires detail::the_target_must_have_as_many_lanes_as_the_vector<value_t<X>, detail::Operand<U>> && \
             detail::Combine<op, std::remove_cvref_t<X>, detail::Operand<U>>                             \
  void operator symbol##=(X&& target, detail::Operand<U> value) {                                        \
    detail::update(std::forward<X>(target), op, detail::passed(value));                                  \
  }                                                                                                      \
  template <detail::Updatable X>                                                                         \
  void operator symbol##=(X&& target, const detail::Literal& value) {                                    \
    detail::update(std::forward<X>(target), op, value);                                                  \
  }

// On scalars, the right side runs only if it decides the result, and so may trace no statement and no effect.
// On vectors, both sides run. The fourth overload outranks the built-in operator, for a value that has a name, and
// the last two outrank Hana's.
#define TIRPP_LOGICAL(symbol, kind)                                                                             \
  template <detail::must_be_bool_or_integer A, detail::must_be_bool_or_integer B>                               \
    requires detail::vectors_must_have_the_same_number_of_lanes<A, B>                                           \
  detail::Mask<A, B> operator symbol(detail::Operand<A> a, detail::Operand<B> b) {                              \
    const detail::Handle& left = detail::Access::handle(a);                                                     \
    const detail::Handle& right = detail::Access::handle(b);                                                    \
    return detail::Access::make<detail::Mask<A, B>>(                                                            \
        detail::build::logical(kind, {left}, {right}, left.made, right.made, left.span));                       \
  }                                                                                                             \
  template <detail::must_be_bool_or_integer A, detail::HostNumber B>                                            \
    requires detail::must_be_bool_or_integer<B>                                                                 \
  detail::Mask<A> operator symbol(detail::Operand<A> a, const B & b) {                                          \
    const detail::Handle& left = detail::Access::handle(a);                                                     \
    return detail::Access::make<detail::Mask<A>>(                                                               \
        detail::build::logical(kind, {left}, detail::argument(b, left.span), left.made, left.made, left.span)); \
  }                                                                                                             \
  template <detail::must_be_bool_or_integer B>                                                                  \
  detail::Mask<B> operator symbol(detail::HostCondition a, detail::Operand<B> b) {                              \
    const detail::Handle& right = detail::Access::handle(b);                                                    \
    return detail::Access::make<detail::Mask<B>>(                                                               \
        detail::build::logical(kind, a, {right}, a.value.made, right.made, right.span));                        \
  }                                                                                                             \
  template <std::integral A, Value B>                                                                           \
    requires(!std::is_const_v<B>)                                                                               \
  auto operator symbol(A a, B& b) {                                                                             \
    return a symbol detail::Operand<value_t<B>>(b, detail::Access::handle(b).span);                             \
  }                                                                                                             \
  template <Value A, class T, T N>                                                                              \
  auto operator symbol(A&& a, boost::hana::integral_constant<T, N> /*b*/) {                                     \
    return detail::Operand<value_t<A>>(a, detail::Access::handle(a).span) symbol N;                             \
  }                                                                                                             \
  template <class T, T N, Value B>                                                                              \
  auto operator symbol(boost::hana::integral_constant<T, N> /*a*/, B&& b) {                                     \
    static_assert(!Value<B>, "a Hana constant cannot guard a traced value: write bool(j) on the left");         \
    return b;                                                                                                   \
  }

/// \name Binary operators
///@{

/// A C++ operator on traced values and host numbers, lane by lane. docs/language.md has its types and faults.
TIRPP_ARITHMETIC(+, ir::Kind::Add)
TIRPP_ARITHMETIC(-, ir::Kind::Sub)
TIRPP_ARITHMETIC(*, ir::Kind::Mul)
TIRPP_ARITHMETIC(/, ir::Kind::Div)
TIRPP_ARITHMETIC(%, ir::Kind::Mod)
TIRPP_ARITHMETIC(&, ir::Intrinsic::bitwise_and)
TIRPP_ARITHMETIC(|, ir::Intrinsic::bitwise_or)
TIRPP_ARITHMETIC(^, ir::Intrinsic::bitwise_xor)
TIRPP_ARITHMETIC(<<, ir::Intrinsic::shift_left)
TIRPP_ARITHMETIC(>>, ir::Intrinsic::shift_right)
TIRPP_OPERATOR(==, ir::Kind::EQ)
TIRPP_OPERATOR(!=, ir::Kind::NE)
TIRPP_OPERATOR(<, ir::Kind::LT)
TIRPP_OPERATOR(<=, ir::Kind::LE)
TIRPP_OPERATOR(>, ir::Kind::GT)
TIRPP_OPERATOR(>=, ir::Kind::GE)
TIRPP_LOGICAL(&&, ir::Kind::And)
TIRPP_LOGICAL(||, ir::Kind::Or)
///@}

#undef TIRPP_LOGICAL
#undef TIRPP_ARITHMETIC
#undef TIRPP_OPERATOR

/// Promotes, as in C++.
template <class T>
auto operator+(detail::Operand<T> a) {
  const detail::Argument value = detail::passed(a);
  const Span span = value.value.span;
  return detail::typed<detail::promoted(dtype_of<T>)>(
      detail::build::cast(value, detail::promoted(detail::build::type(value, span)), span));
}

/// Negates.
template <class T>
auto operator-(detail::Operand<T> a) {
  return detail::typed<detail::promoted(dtype_of<T>)>(
      detail::build::negate(detail::passed(a), detail::passed(a).value.span));
}

/// Flips every bit.
template <class T>
  requires detail::Combine<ir::Intrinsic::bitwise_not, detail::Operand<T>>
auto operator~(detail::Operand<T> a) {
  return detail::typed<detail::promoted(dtype_of<T>)>(
      detail::build::apply(ir::Intrinsic::bitwise_not, {detail::passed(a)}, detail::passed(a).value.span));
}

/// Whether each lane is zero.
template <detail::must_be_bool_or_integer T>
detail::Mask<T> operator!(detail::Operand<T> a) {
  return detail::Access::make<detail::Mask<T>>(
      detail::build::logical_not(detail::passed(a), detail::passed(a).value.span));
}

namespace detail {

/// Adds `amount` to `target`, and gives the value from before or from after.
template <class X>
Expr<value_t<X>> step(X&& target, int amount, bool gives_old, Span span) {
  Expr<value_t<X>> old(target, span);
  const Argument change = argument(amount, span);
  update(std::forward<X>(target), ir::Kind::Add, change);
  if (gives_old) return old;
  const Handle sum = build::apply(ir::Kind::Add, {argument(old, span), change}, span);
  return Access::make<Expr<value_t<X>>>(build::cast({sum}, old.dtype(span), span));
}

}  // namespace detail

/// Increments an element, and returns its new value.
template <detail::a_const_buffer_is_read_only T>
auto operator++(Ref<T>&& element) {
  const Span span = detail::Access::handle(element).span;
  return detail::step(std::move(element), 1, false, span);
}

/// Decrements an element, and returns its new value.
template <detail::a_const_buffer_is_read_only T>
auto operator--(Ref<T>&& element) {
  const Span span = detail::Access::handle(element).span;
  return detail::step(std::move(element), -1, false, span);
}

/// Increments an element, and returns its old value.
template <detail::a_const_buffer_is_read_only T>
auto operator++(Ref<T>&& element, int) {
  const Span span = detail::Access::handle(element).span;
  return detail::step(std::move(element), 1, true, span);
}

/// Decrements an element, and returns its old value.
template <detail::a_const_buffer_is_read_only T>
auto operator--(Ref<T>&& element, int) {
  const Span span = detail::Access::handle(element).span;
  return detail::step(std::move(element), -1, true, span);
}

}  // namespace tirpp
