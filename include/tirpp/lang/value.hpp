// The three kinds of traced scalar or vector: a value, an element of a buffer, and a variable.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/lang/operand.hpp"

namespace tirpp {
namespace detail {

/// Gives a named `X` its `++` and `--`. They take it through a conversion, which learns the author's line.
template <class X>
class Steppable {
  struct Target {
    Target(X& given, Span at = Span::here()) : named(given), span(at) {}
    X& named;
    Span span;
  };

  friend auto operator++(Target x) { return step(x.named, 1, false, x.span); }
  friend auto operator--(Target x) { return step(x.named, -1, false, x.span); }
  friend auto operator++(Target x, int) { return step(x.named, 1, true, x.span); }
  friend auto operator--(Target x, int) { return step(x.named, -1, true, x.span); }

  friend X;
  Steppable() = default;
};

}  // namespace detail

/// A value of type `T` in a kernel. It is what it was where it was written, whatever is stored afterwards.
/// Assigning to it names another value, and is refused outside the traced scope that made it: state is a `Local`.
template <Element T>
class Expr : public detail::Operand<T>, detail::Steppable<Expr<T>> {
 public:
  /// An empty handle, to be assigned later.
  Expr(Span span = Span::here()) : detail::Operand<T>(detail::Handle{}, span) {}
  /// Refers to the same value.
  Expr(const Expr& other, Span span = Span::here()) : detail::Operand<T>(other.handle_, span) {}
  ~Expr() = default;

  /// From a host number that fits, or from any value that `T` holds exactly.
  template <class X>
    requires detail::Holds<T, X>
  Expr(const X& value, Span span = Span::here())
      : Expr(detail::build::widen(detail::argument(value, span), dtype_of<T>, span)) {}

  /// Refers to the other's value from now on. Throws `BuildError` outside the traced scope that made this `Expr`.
  Expr& operator=(Expr other) & {
    detail::build::rebind(this->handle_, other.handle_);
    return *this;
  }

  /// One lane of a vector.
  Expr<detail::scalar_t<T>> operator[](const detail::Integer& lane) const
    requires detail::MayHaveLanes<T>
  {
    const Span span = lane.value.span;
    return detail::Access::make<Expr<detail::scalar_t<T>>>(
        detail::build::lane(detail::argument(*this, span), lane, span));
  }

 private:
  friend struct detail::Access;
  explicit Expr(const detail::Handle& handle) : detail::Operand<T>(handle, handle.span) {}
};

/// Deduces the element type from a `Ref` or a `Local`.
template <Value X>
Expr(const X&) -> Expr<value_t<X>>;

namespace detail {

template <DataType D>
using ExprOf = Expr<element_t<D>>;

template <DataType D>
ExprOf<D> typed(const Handle& handle) {
  return Access::make<ExprOf<D>>(handle);
}

std::vector<Expr<Any>> untyped(Items<Handle> handles);

template <class X>
concept a_saved_element_is_a_value_so_store_to_the_buffer_or_use_tp_local = false;

}  // namespace detail

/// An element of a buffer: `A(i)`. Straight from indexing it can be stored to; once saved, it is the value it had.
template <Element T>
class Ref : public detail::Operand<std::remove_const_t<T>> {
  using Base = detail::Operand<std::remove_const_t<T>>;

 public:
  /// Saves the value that the element had where it was indexed.
  Ref(const Ref& other, Span span = Span::here()) : Base(other.handle_, span) {}
  ~Ref() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): a store is a statement, and gives no value.
  /// Stores a value that `T` holds exactly. A scalar fills every lane.
  template <class U>
    requires detail::a_const_buffer_is_read_only<T> && detail::Holds<T, detail::Operand<U>>
  void operator=(detail::Operand<U> value) && {
    store(detail::passed(value));
  }

  /// Stores a host number. Throws `BuildError` if it does not fit; a float may round.
  void operator=(const detail::Literal& value) &&
    requires detail::a_const_buffer_is_read_only<T>
  {
    store(value);
  }

  /// Does not compile, because a saved element is only a value. Store to `A(i)` itself, or use `tp::local`.
  template <detail::a_saved_element_is_a_value_so_store_to_the_buffer_or_use_tp_local X>
  void operator=(const X&) &;
  // NOLINTEND(misc-unconventional-assign-operator)

  /// Internal, and never viable: it only keeps the compiler from declaring one.
  Ref& operator=(const Ref&) & requires(!Element<T>);

  /// One lane of a vector.
  auto operator[](const detail::Integer& lane) const
    requires detail::MayHaveLanes<T>
  {
    return Expr<std::remove_const_t<T>>(*this, lane.value.span)[lane];
  }

 private:
  friend struct detail::Access;
  explicit Ref(const detail::Handle& handle) : Base(handle, handle.span) {}

  void store(const detail::Argument& value) const { detail::build::store(this->handle_, value, value.value.span); }
};

/// A variable of one thread. Assignment stores; a copy or a move makes a new variable with the same value.
template <Element T>
class Local : public detail::Operand<T>, detail::Steppable<Local<T>> {
 public:
  /// A variable with no value yet.
  Local(Span span = Span::here()) : detail::Operand<T>(detail::build::allocate_variable(dtype_of<T>, {}, span), span) {}
  /// A new variable with the other's current value.
  Local(const Local& other, Span span = Span::here()) : Local(other, std::string_view{}, span) {}
  ~Local() = default;

  /// A new variable with an initial value, and a name for the generated code.
  template <class X>
    requires detail::Holds<T, X>
  Local(const X& value, std::string_view name = {}, Span span = Span::here())
      : Local(detail::argument(value, span), name, span, nullptr) {}

  /// Stores a traced value that `T` holds exactly.
  template <class U>
    requires detail::Holds<T, detail::Operand<U>>
  Local& operator=(detail::Operand<U> value) & {
    store(detail::passed(value));
    return *this;
  }

  /// Stores a host number. Throws `BuildError` if it does not fit; a float may round.
  Local& operator=(const detail::Literal& value) & {
    store(value);
    return *this;
  }

  /// Internal, and never viable: it only keeps the compiler from declaring one.
  Local& operator=(const Local&) & requires(!Element<T>);

  /// One lane of a vector, which can be stored to.
  Ref<detail::scalar_t<T>> operator[](const detail::Integer& lane)
    requires detail::MayHaveLanes<T>
  {
    return lane_as<detail::scalar_t<T>>(lane);
  }

  /// One lane of a vector, read-only.
  Ref<const detail::scalar_t<T>> operator[](const detail::Integer& lane) const
    requires detail::MayHaveLanes<T>
  {
    return lane_as<const detail::scalar_t<T>>(lane);
  }

 private:
  Local(const detail::Argument& value, std::string_view name, Span span, std::nullptr_t /*tag*/)
      : detail::Operand<T>(
            detail::build::allocate_variable(
                detail::is_any(dtype_of<T>) ? detail::build::type(value, span) : dtype_of<T>, name, span),
            span) {
    store(value);
  }

  template <class Lane>
  Ref<Lane> lane_as(const detail::Integer& lane) const {
    return detail::Access::make<Ref<Lane>>(detail::build::variable_element(this->handle_, &lane, lane.value.span));
  }

  void store(const detail::Argument& value) const {
    const Span span = value.value.span;
    detail::build::store(detail::build::variable_element(this->handle_, nullptr, span), value, span);
  }
};

/// A new variable of `init`'s type, or of a given one: `tp::local<float>(0)`.
template <class T = void, detail::Input X>
  requires std::is_void_v<T> || detail::Holds<T, X>
auto local(const X& init, std::string_view name = {}, Span span = Span::here()) {
  return Local<std::conditional_t<std::is_void_v<T>, detail::element_t<detail::type_of<X>.dtype>, T>>(init, name, span);
}

/// `value`, computed once, here, under a name that the script and the CUDA show. `let<T>` widens it to `T`, and
/// annotates it so.
template <class T = void, detail::Input X>
  requires std::is_void_v<T> || detail::Holds<T, X>
auto let(const X& value, std::string_view name = {}, Span span = Span::here()) {
  if constexpr (std::is_void_v<T>) {
    return detail::typed<detail::type_of<X>.dtype>(detail::build::let(detail::argument(value, span), name, {}, span));
  } else {
    return detail::typed<dtype_of<T>>(detail::build::let(detail::argument(value, span), name, dtype_of<T>, span));
  }
}

/// The same, with an annotation that is known only while tracing.
inline Expr<Any> let(DataType annotation, const detail::AnyInput& value, std::string_view name = {}) {
  return detail::typed<dtype_of<Any>>(detail::build::let(value, name, annotation, value.value.span));
}

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lang/value.ipp"
#endif
