// What the typed functions take: traced values and host numbers, and their way into the untyped builder.
#pragma once

#include <array>
#include <concepts>
#include <type_traits>

#include "tirpp/detail/trace/builder.hpp"

namespace tirpp {
namespace detail {

/// The base of `Expr`, `Ref` and `Local`. An operator takes one by value: unlike the operator, its copy constructor
/// can have a default argument, and so learns the author's line.
template <class T>
class Operand {
 public:
  Operand(const Operand& other, Span span = Span::here()) : handle_(build::read(other.handle_, span)) {}
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  // Qualified, so that it does not make the built-in `flag && x` a candidate for most operands.
  explicit operator bool() & = delete;       // A traced condition needs tp::if_, tp::select or tp::serial.
  explicit operator int() const = delete;    // A traced value is no host number: use tp::cast.
  explicit operator float() const = delete;  // A traced value is no host number: use tp::cast.

  /// Its type, which for an `Expr<Any>` is known only now.
  [[nodiscard]] DataType dtype(Span span = Span::here()) const {
    return build::type({build::read(handle_, span)}, span);
  }

 protected:
  Operand(const Handle& handle, Span span)
      : handle_{handle.trace, handle.index, handle.variable, span, Mark::now(span)} {}

  Handle handle_;

 private:
  friend struct Access;
};

template <class T>
T* element_of(const Operand<T>&);

}  // namespace detail

/// An `Expr`, a `Ref` or a `Local`.
template <class X>
concept Value = requires(const std::remove_cvref_t<X>& x) { detail::element_of(x); };

/// The element type of a `Value`: `float` for `Expr<float>`, `Local<float>` and `Ref<const float>`.
template <Value X>
using value_t = std::remove_pointer_t<decltype(detail::element_of(std::declval<const std::remove_cvref_t<X>&>()))>;

namespace detail {

/// The library's way to the handles inside its typed classes.
struct Access {
  template <class Typed>
  static auto& handle(Typed& typed) {
    return typed.handle_;
  }
  template <class Typed, class Held = Handle>
  static Typed make(const Held& handle) {
    return Typed(handle);
  }
};

/// A number, an unscoped enumerator, or a compile-time constant such as the index of `static_for`.
template <class X>
concept HostNumber = ScalarType<X> || (std::is_enum_v<X> && std::convertible_to<X, int>) ||
                     (ScalarType<typename X::value_type> && requires { X::value; } && std::is_empty_v<X>);

template <HostNumber X>
constexpr auto host_number([[maybe_unused]] const X& x) {
  if constexpr (ScalarType<X>) {
    return x;
  } else if constexpr (std::is_enum_v<X>) {
    return +x;
  } else {
    return X::value;
  }
}

/// A tile of <tirpp/tile.hpp>. Its namespace has the `on_tiles` that the functions on values hand it to.
template <class X>
concept TileLike = requires { typename X::tile_element; };

template <class X>
struct ScalarOf {
  using Type = X;
};
template <TileLike X>
struct ScalarOf<X> {
  using Type = typename X::tile_element;
};

/// One element of a tile, or `X` itself.
template <class X>
using scalar_of = typename ScalarOf<X>::Type;

template <class X>
concept HostInput = HostNumber<X> || Element<X>;
template <class X>
concept Input = Value<X> || HostInput<X>;

template <class... X>
concept WithTiles = (TileLike<X> || ...) && (Input<scalar_of<X>> && ...);

template <Input X>
inline constexpr OperandType type_of{dtype_of<X>};
template <Value X>
inline constexpr OperandType type_of<X>{dtype_of<value_t<X>>};
template <HostNumber X>
inline constexpr OperandType type_of<X>{dtype_of<decltype(host_number(std::declval<X>()))>, true};

template <Input X>
Argument argument(const X& x, Span span) {
  if constexpr (Value<X>) {
    return {build::read(Access::handle(x), span)};
  } else if constexpr (HostNumber<X>) {
    return {{.span = span, .made = Mark::now()}, host_number(x)};
  } else {
    std::array<Argument, lanes_of<X>> lanes{};
    for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i].number = x[i];
    return {build::read(build::concatenate(lanes, span), span)};
  }
}

/// An `Operand` parameter, which its constructor has already read.
template <class T>
Argument passed(const Operand<T>& operand) {
  return {Access::handle(operand)};
}

template <class X>
concept must_be_a_scalar_integer = Input<X> && !type_of<X>.dtype.is_float() && !type_of<X>.dtype.is_vector();

/// A parameter that takes any integer or bool, traced or not: an index, an extent or a condition.
struct Integer : Argument {
  template <must_be_a_scalar_integer X>
  Integer(const X& x, Span span = Span::here()) : Argument(argument(x, span)) {}
};

/// A parameter that takes any value, traced or not.
struct AnyInput : Argument {
  template <Input X>
  AnyInput(const X& x, Span span = Span::here()) : Argument(argument(x, span)) {}
};

/// A parameter that also takes text.
struct TextOrInput : Argument {
  template <Input X>
  TextOrInput(const X& x, Span span = Span::here()) : Argument(argument(x, span)) {}
  template <std::convertible_to<std::string_view> X>
  TextOrInput(const X& text, Span span = Span::here()) : Argument{build::text(text, span)} {}
};

/// A parameter that takes any host number.
struct Literal : Argument {
  template <HostInput X>
  Literal(const X& x, Span span = Span::here()) : Argument(argument(x, span)) {}
};

// The names of these concepts are what a compiler shows when one fails.

template <class... X>
concept vectors_must_have_the_same_number_of_lanes =
    ((type_of<X>.dtype.lanes() == 1 || type_of<X>.dtype.lanes() == std::max({type_of<X>.dtype.lanes()...})) && ...);

template <auto Op, class... X>
concept these_types_need_a_tp_cast = !result_type(Op, {type_of<X>...}).is_void();

template <auto Op, class... X>
concept Combine = vectors_must_have_the_same_number_of_lanes<X...> && these_types_need_a_tp_cast<Op, X...>;

template <class T, class X>
concept the_target_must_have_as_many_lanes_as_the_vector =
    !type_of<X>.dtype.is_vector() || type_of<X>.dtype.lanes() == lanes_of<T> || is_any(dtype_of<T>);

template <class T, class X>
concept narrowing_needs_a_tp_cast = type_of<X>.host || holds_every(dtype_of<T>, type_of<X>.dtype);

/// A `T` can be given the value of an `X`. Whether a host number fits is known only while tracing.
template <class T, class X>
concept Holds = Input<X> && the_target_must_have_as_many_lanes_as_the_vector<T, X> && narrowing_needs_a_tp_cast<T, X>;

template <class T>
concept MayHaveLanes = lanes_of<T> > 1 || is_any(dtype_of<T>);

template <class T>
concept a_const_buffer_is_read_only = !std::is_const_v<T>;

}  // namespace detail
}  // namespace tirpp
