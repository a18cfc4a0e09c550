// A function that is only lent for the length of a call.
#pragma once

#include <cstddef>

namespace tirpp::detail {

template <class Signature>
class Callback;

/// A parameter that refers to a lambda. It compiles much faster than `std::function`, and never allocates.
template <class Result, class... Params>
class Callback<Result(Params...)> {
 public:
  Callback(std::nullptr_t = nullptr) {}
  template <class Lambda>
  Callback(const Lambda& lambda) : lambda_(&lambda), call_(&call<Lambda>) {}

  explicit operator bool() const { return call_ != nullptr; }
  Result operator()(Params... params) const { return call_(lambda_, params...); }

 private:
  template <class Lambda>
  static Result call(const void* lambda, Params... params) {
    return static_cast<Result>((*static_cast<const Lambda*>(lambda))(params...));
  }

  const void* lambda_ = nullptr;
  Result (*call_)(const void*, Params...) = nullptr;
};

}  // namespace tirpp::detail
