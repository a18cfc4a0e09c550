// A kernel: a name and a lambda, which becomes IR each time that it is traced.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tirpp/lang/buffer.hpp"

namespace tirpp {
namespace detail {

template <class T>
build::ParamSpec param_spec(const Pointer<T>* /*type*/) {
  return {.dtype = pointee<T>, .read_only = std::is_const_v<T>, .is_pointer = true};
}
template <class T>
build::ParamSpec param_spec(const Expr<T>* /*type*/) {
  return {dtype_of<T>};
}
template <class T, std::size_t Rank>
build::ParamSpec param_spec(const BufferOf<T, Rank>* /*type*/) {
  static const std::array<build::Dimension, Rank> shape{};
  return {dtype_of<T>, true, shape, std::is_const_v<T>, true};
}
template <class T, Extent... Extents>
build::ParamSpec param_spec(const Buffer<T, Extents...>* /*type*/) {
  static const std::array<build::Dimension, sizeof...(Extents)> shape{
      build::Dimension{Extents.size, Extents.name.text}...};
  return {dtype_of<T>, true, shape, std::is_const_v<T>, false};
}
template <class T, Extent... Extents>
build::ParamSpec param_spec(const Strided<T, Extents...>* /*type*/) {
  static const std::array<build::Dimension, sizeof...(Extents)> shape{
      build::Dimension{Extents.size, Extents.name.text}...};
  return {dtype_of<T>, true, shape, std::is_const_v<T>, true};
}

template <class P>
concept must_be_a_tp_buffer_or_a_tp_expr = requires(const std::remove_cvref_t<P>* type) { param_spec(type); };

template <class Body>
concept a_kernel_spells_out_its_parameter_types = requires(Body body) { std::function{body}; };

template <class Result, class... Params, class Body>
ir::PrimFunc trace(const std::function<Result(Params...)>* /*type*/, const Body& body, std::string_view signature,
                   Target target, Span span) {
  static_assert(std::is_void_v<Result>, "a kernel returns nothing: store its results to a buffer parameter");
  static_assert((must_be_a_tp_buffer_or_a_tp_expr<Params> && ...),
                "a kernel's parameter is a tp::Buffer, a tp::Strided, a tp::BufferOf or a tp::Expr; capture a host "
                "value instead");
  const std::array<build::ParamSpec, sizeof...(Params)> specs{
      param_spec(static_cast<std::remove_cvref_t<Params>*>(nullptr))...};
  const auto run = [&]([[maybe_unused]] Items<Handle> handles) {
    Body fresh = body;  // What it has captured by value starts each run unchanged.
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      [&](auto&&... params) { fresh(params...); }(Access::make<std::remove_cvref_t<Params>>(handles[I])...);
    }(std::index_sequence_for<Params...>{});
  };
  return build::function(signature, specs, target, run, span);
}

}  // namespace detail

/// In a kernel's body: the body runs just once for each trace, and is not searched for C++ variables that its traced
/// loops and branches change. Such a variable then changes once, whatever the kernel does.
inline void trace_once(Span span = Span::here()) { detail::build::trace_once(span); }

/// What `tp::kernel` makes. It is a literal type, and converts to `ir::PrimFunc`.
template <class Body>
class Kernel {
 public:
  /// Use `tp::kernel` instead. Throws `BuildError` if the signature has more than 512 characters.
  constexpr Kernel(std::string_view signature, Body body, Span span) : body_(std::move(body)), span_(span) {
    if (signature.size() > signature_.size()) {
      throw BuildError(span, detail::concat("a kernel's signature has at most ", signature_.size(), " characters"));
    }
    for (const char letter : signature) signature_[length_++] = letter;
  }

  /// Runs the body, and gives what it traced. A body that has traced loops or branches then runs some more, to find the
  /// C++ variables that they change, unless it calls `trace_once`. Throws `BuildError` at the author's line.
  [[nodiscard]] tirpp::ir::PrimFunc ir(Target target = {}) const {
    using Type = decltype(std::function{body_});
    return detail::trace(static_cast<Type*>(nullptr), body_, {signature_.data(), length_}, target, span_);
  }

  /// Traces it for the default target.
  operator tirpp::ir::PrimFunc() const { return ir(); }

 private:
  std::array<char, 512> signature_{};
  std::size_t length_ = 0;
  Body body_;
  Span span_;
};

/// A kernel from a lambda whose parameters are buffers and `Expr`s. `signature` is "name" or "name(a, x, y)".
template <detail::a_kernel_spells_out_its_parameter_types Body>
constexpr Kernel<Body> kernel(std::string_view signature, Body body, Span span = Span::here()) {
  return {signature, std::move(body), span};
}

}  // namespace tirpp
