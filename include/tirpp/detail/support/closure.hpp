// A function that is kept. `std::function` makes over a dozen functions for each lambda, and this two or three.
#pragma once

#include <cstddef>
#include <functional>
#include <new>
#include <type_traits>

namespace tirpp::detail {

/// What a `Closure` does alike for every signature.
class ClosureMemory {
 public:
  explicit operator bool() const { return call_ != nullptr; }

  ClosureMemory& operator=(const ClosureMemory& other) { return *this = ClosureMemory(other); }
  ClosureMemory& operator=(ClosureMemory&& other) noexcept {
    ClosureMemory taken(static_cast<ClosureMemory&&>(other));
    exchange_with(taken);
    return *this;
  }
  ClosureMemory(const ClosureMemory& other) : held_(other.held_), manage_(other.manage_), call_(other.call_) {
    if (manage_ != nullptr) held_.on_heap = manage_(other.held_.on_heap, true);
  }
  ClosureMemory(ClosureMemory&& other) noexcept { exchange_with(other); }
  ~ClosureMemory() {
    if (manage_ != nullptr) manage_(held_.on_heap, false);
  }

 protected:
  ClosureMemory() = default;

  using AnyFunction = void (*)();

  [[nodiscard]] AnyFunction callee() const {
    if (call_ == nullptr) throw std::bad_function_call();
    return call_;
  }
  [[nodiscard]] void* address() const { return manage_ != nullptr ? held_.on_heap : held_.bytes; }

  /// A callable that is only a few bytes lies in place.
  union Held {
    void* on_heap;
    unsigned char bytes[2 * sizeof(void*)];  // NOLINT(modernize-avoid-c-arrays)
  };

  mutable Held held_{};
  void* (*manage_)(void* on_heap, bool copy) = nullptr;  ///< Copies it, or else deletes it.
  AnyFunction call_ = nullptr;

 private:
  void exchange_with(ClosureMemory& other) noexcept {
    const Held held = held_;
    const auto manage = manage_;
    const AnyFunction call = call_;
    held_ = other.held_, manage_ = other.manage_, call_ = other.call_;
    other.held_ = held, other.manage_ = manage, other.call_ = call;
  }
};

template <class Signature>
class Closure;

/// It owns a copy of a callable. For a parameter that is only called, take a `Callback`.
template <class Result, class... Params>
class Closure<Result(Params...)> : public ClosureMemory {
 public:
  Closure(std::nullptr_t = nullptr) {}
  /// A null pointer or an empty `std::function` gives an empty one.
  template <class Callable>
    requires(!__is_same(Callable, Closure) && !__is_same(Callable, std::nullptr_t))
  Closure(Callable callable) {
    if constexpr (std::is_pointer_v<Callable> || requires { callable.operator bool(); }) {
      if (!callable) return;
    }
    if constexpr (__is_trivially_copyable(Callable) && sizeof(Callable) <= sizeof(Held) &&
                  alignof(Callable) <= alignof(Held)) {
      ::new (static_cast<void*>(held_.bytes)) Callable(callable);
    } else {
      held_.on_heap = new Callable(static_cast<Callable&&>(callable));
      manage_ = &manage<Callable>;
    }
    call_ = reinterpret_cast<AnyFunction>(&call<Callable>);
  }

  Result operator()(Params... params) const {
    return reinterpret_cast<Result (*)(void*, Params...)>(callee())(address(), static_cast<Params&&>(params)...);
  }

 private:
  template <class Callable>
  static Result call(void* callable, Params... params) {
    return static_cast<Result>((*static_cast<Callable*>(callable))(static_cast<Params&&>(params)...));
  }

  template <class Callable>
  static void* manage(void* on_heap, bool copy) {
    if (copy) return new Callable(*static_cast<const Callable*>(on_heap));
    delete static_cast<Callable*>(on_heap);
    return nullptr;
  }
};

}  // namespace tirpp::detail
