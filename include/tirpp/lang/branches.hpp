// Traced branches and assertions.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "tirpp/lang/math.hpp"

namespace tirpp {
namespace detail {

/// An `if_` that can still be given an `else_`.
class Branch {
 public:
  explicit Branch(Mark after) : after_(after) {}
  Branch(const Branch&) = delete;
  Branch& operator=(const Branch&) = delete;
  ~Branch() = default;

  /// Runs `body` where the condition does not hold.
  template <std::invocable Body>
  void else_(Body&& body, Span span = Span::here()) const {
    build::otherwise(after_, [&] { static_cast<void>(body()); }, span);
  }

 private:
  Mark after_;
};

template <class F>
concept LambdaArm = !Input<F> && std::invocable<const F&> && Input<std::remove_cvref_t<std::invoke_result_t<const F&>>>;

/// An arm that is not a traced value, and so needs no mark.
template <class X>
concept OtherArm = HostInput<X> || LambdaArm<X>;

template <class X>
struct ArmValue {
  using Type = X;
};
template <LambdaArm F>
struct ArmValue<F> {
  using Type = std::remove_cvref_t<std::invoke_result_t<const F&>>;
};

template <class A, class B>
concept Arms = vectors_must_have_the_same_number_of_lanes<typename ArmValue<A>::Type, typename ArmValue<B>::Type> &&
               the_two_values_need_a_tp_cast<typename ArmValue<A>::Type, typename ArmValue<B>::Type>;

template <class X>
build::Arm arm(const X& x, Span span) {
  if constexpr (LambdaArm<X>) {
    return {.trace = [&x, span] { return argument(x(), span); }};
  } else if constexpr (Value<X>) {
    return {passed(x)};
  } else {
    Argument value = argument(x, span);
    value.value.made = {};
    return {value};
  }
}

template <class A, class B>
auto choose(const Integer& condition, const A& a, const B& b, Mark call) {
  constexpr DataType dtype = choice_type(type_of<typename ArmValue<A>::Type>, type_of<typename ArmValue<B>::Type>);
  const Span span = condition.value.span;
  return typed<dtype>(build::choose(condition, arm(a, span), arm(b, span), call, span));
}

}  // namespace detail

/// Runs `body` where `condition` holds: `tp::if_(c, f).else_(g)`. Throws `BuildError` if a body traces nothing.
template <std::invocable Body>
detail::Branch if_(const detail::Integer& condition, Body&& body) {
  return detail::Branch(detail::build::branch(condition, [&] { static_cast<void>(body()); }, condition.value.span));
}

/// `a` if `condition` holds, and otherwise `b`. Only that one is evaluated. An arm that has statements or effects must
/// be a lambda that returns its value.
template <class A, class B>
  requires detail::Arms<A, B>
auto if_then_else(const detail::Integer& condition, detail::Operand<A> a, detail::Operand<B> b,
                  detail::Mark call = detail::Mark::now()) {
  return detail::choose(condition, a, b, call);
}

/// The form in which `b` is a host number or a lambda.
template <class A, detail::OtherArm B>
  requires detail::Arms<A, B>
auto if_then_else(const detail::Integer& condition, detail::Operand<A> a, const B& b,
                  detail::Mark call = detail::Mark::now()) {
  return detail::choose(condition, a, b, call);
}

/// The form in which `a` is a host number or a lambda.
template <detail::OtherArm A, class B>
  requires detail::Arms<A, B>
auto if_then_else(const detail::Integer& condition, const A& a, detail::Operand<B> b,
                  detail::Mark call = detail::Mark::now()) {
  return detail::choose(condition, a, b, call);
}

/// The form in which each arm is a host number or a lambda.
template <detail::OtherArm A, detail::OtherArm B>
  requires detail::Arms<A, B>
auto if_then_else(const detail::Integer& condition, const A& a, const B& b, detail::Mark call = detail::Mark::now()) {
  return detail::choose(condition, a, b, call);
}

/// Fails unless `condition` holds, and lets the compiler rely on it. One on parameters alone, outside any loop or
/// branch, is checked before the launch, and any other by each thread.
inline void assert_(const detail::Integer& condition, std::string_view message = {}) {
  detail::build::assertion(condition, message, condition.value.span);
}

}  // namespace tirpp
