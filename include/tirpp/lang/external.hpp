// Escape hatches: inline PTX, and the author's own CUDA device functions.
//
// A call is an effect, so it happens once, where it is written. The simulator cannot run either, and runs the host twin
// if there is one.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tirpp/detail/support/config.hpp"
#include "tirpp/lang/any_buffer.hpp"

namespace tirpp {
namespace detail {

/// What a parameter of type `T` takes in a kernel.
template <class T>
struct ExternalArgument : Argument {
  template <class X>
    requires Holds<T, X>
  ExternalArgument(const X& given, Span span = Span::here()) : Argument(argument(Expr<T>(given, span), span)) {}
};

/// A pointer parameter takes an element, straight from indexing.
template <class T>
struct ExternalArgument<T*> : Argument {
  template <AddsConst<T> U>
  ExternalArgument(Ref<U>&& element, Span span = Span::here())
      : Argument{build::address(Access::handle(element), span)} {}
};

/// Takes a `T` off the front of `scalars`.
template <class T>
T take(std::span<const Bits>& scalars) {
  T value{};
  if constexpr (lanes_of<T> > 1) {
    for (auto& lane : value.lanes) lane = take<scalar_t<T>>(scalars);
  } else {
    // A little-endian value starts with its low bytes.
    const auto bytes = std::bit_cast<std::array<std::byte, sizeof(Bits)>>(scalars.front());
    std::array<std::byte, sizeof(T)> own{};  // NOLINT(bugprone-sizeof-expression)
    std::copy_n(bytes.begin(), own.size(), own.begin());
    value = std::bit_cast<T>(own);
    scalars = scalars.subspan(1);
  }
  return value;
}

template <class Signature>
class ExternalFunction;

template <class R, class... Params>
class ExternalFunction<R(Params...)> {
 public:
  auto operator()(const ExternalArgument<Params>&... arguments, Span span = Span::here()) const {
    [[maybe_unused]] const Handle result =
        build::external(callee_, std::array<Argument, sizeof...(Params)>{arguments...}, span);
    if constexpr (!std::is_void_v<R>) return Access::make<Expr<R>>(result);
  }

 protected:
  using Twin = std::function<R(Params...)>;

  ExternalFunction(build::External callee, Twin twin) : callee_(std::move(callee)) {
    if constexpr (!std::is_void_v<R>) callee_.result = dtype_of<R>;
    if (!twin) return;
    callee_.twin = std::make_shared<const ir::HostTwin>(
        [twin = std::move(twin)]([[maybe_unused]] std::span<const Bits> in, [[maybe_unused]] std::span<Bits> out) {
          const std::tuple<Params...> values{take<Params>(in)...};
          if constexpr (std::is_void_v<R>) {
            std::apply(twin, values);
          } else if constexpr (lanes_of<R> > 1) {
            std::ranges::transform(std::apply(twin, values).lanes, out.begin(),
                                   [](auto lane) { return Number(lane).bits; });
          } else {
            out[0] = Number(std::apply(twin, values)).bits;
          }
        });
  }

 private:
  build::External callee_;
};

}  // namespace detail

/// Inline PTX as a function: `Ptx<unsigned(unsigned)> reverse("brev.b32 %0, %1;", twin)`. The result is `%0`, and the
/// parameters follow. A vector takes one number for each lane, and a pointer is the generic address of an element.
template <class Signature>
class Ptx : public detail::ExternalFunction<Signature> {
 public:
  /// Takes the PTX, and optionally a host twin: a C++ function that the simulator runs in its place.
  explicit Ptx(std::string code, std::function<Signature> twin = nullptr)
      : detail::ExternalFunction<Signature>({.is_ptx = true, .code = std::move(code)}, std::move(twin)) {}
};

/// The function `name` that the CUDA C++ `source` defines. The source stands before the kernel, once.
template <class Signature>
class DeviceFunction : public detail::ExternalFunction<Signature> {
 public:
  /// Takes the function's name and source, and optionally a host twin: a C++ function that the simulator runs in its
  /// place.
  DeviceFunction(std::string name, std::string source, std::function<Signature> twin = nullptr)
      : detail::ExternalFunction<Signature>({.name = std::move(name), .code = std::move(source)}, std::move(twin)) {}
};

namespace detail {

Expr<Any> call_untyped(build::External callee, const ListOf<AnyInput>& arguments, ir::HostTwin twin, Span span);

}  // namespace detail

/// Calls inline PTX with types that are known only while tracing. A void result is an empty handle.
inline Expr<Any> call_ptx(DataType result, std::string code, const detail::ListOf<detail::AnyInput>& arguments,
                          ir::HostTwin twin = nullptr, Span span = Span::here()) {
  return detail::call_untyped({true, {}, std::move(code), result}, arguments, std::move(twin), span);
}
/// A call of the CUDA function `name`, which `source` defines, with types that are known only while tracing.
inline Expr<Any> call_device_function(DataType result, std::string name, std::string source,
                                      const detail::ListOf<detail::AnyInput>& arguments, ir::HostTwin twin = nullptr,
                                      Span span = Span::here()) {
  return detail::call_untyped({false, std::move(name), std::move(source), result}, arguments, std::move(twin), span);
}

}  // namespace tirpp

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lang/external.ipp"
#endif
