// An argument of a launch, with its type erased.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

#include "tirpp/detail/ir/number.hpp"
#include "tirpp/runtime/tensor.hpp"

namespace tirpp {
namespace detail {

struct LaunchArgument {
  template <ScalarType T>
  LaunchArgument(T value) : scalar(value) {}
  template <class T>
  LaunchArgument(const Tensor<T>& tensor)
      : array(&array_of(tensor)),
        read_only(std::is_const_v<T>),
        address(reinterpret_cast<std::uintptr_t>(tensor.data())) {}

  Number scalar;
  const Array* array = nullptr;
  bool read_only = false;
  std::uint64_t address = 0;  ///< Where the array counts as lying, for its alignment.
};

template <class X>
concept must_be_a_tp_tensor_or_a_number = std::is_convertible_v<const X&, LaunchArgument>;

}  // namespace detail

/// A tensor or a number, for a launch whose arguments are known only at run time.
class AnyArgument {
 public:
  /// Keeps a copy of the number, or shares the tensor.
  template <detail::must_be_a_tp_tensor_or_a_number X>
    requires(!std::is_same_v<X, AnyArgument>)
  AnyArgument(const X& value) : kept_(std::make_shared<const X>(value)), erased_(*static_cast<const X*>(kept_.get())) {}

  /// Internal: the form in which a launch takes it.
  explicit operator detail::LaunchArgument() const { return erased_; }

 private:
  std::shared_ptr<const void> kept_;
  detail::LaunchArgument erased_;
};

}  // namespace tirpp
