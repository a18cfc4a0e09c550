// What is known about integers at a place in a function: their bounds and their divisors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/make.hpp"

namespace tirpp::detail {

/// An integer lies in `[low, high]`, and is a multiple of `multiple`. Only zero is a multiple of 0.
struct ValueRange {
  Wide low = 0;
  Wide high = 0;
  std::uint64_t multiple = 1;

  [[nodiscard]] bool divisible_by(std::uint64_t divisor) const { return multiple % divisor == 0; }
  /// Whether the runnable integer type `dtype` holds each such value.
  [[nodiscard]] bool lies_in(DataType dtype) const;
};

/// Whether `dtype` is one lane of an integer type that can be computed with.
constexpr bool is_scalar_integer(DataType dtype) {
  return dtype.is_integer() && dtype.is_scalar() && is_runnable(dtype);
}

/// Whether an integer type wraps. In the others, overflow is a fault.
constexpr bool wraps(DataType dtype) { return !dtype.is_signed() || dtype.bits() < 32; }

/// The exact result of a node from `Add` to `Max`. Nothing for a divisor that may not be positive.
std::optional<ValueRange> combine(ir::Kind kind, ValueRange a, ValueRange b);

/// The value of a node from `EQ` to `GE`, if the bounds decide it.
std::optional<bool> compare(ir::Kind kind, ValueRange a, ValueRange b);

/// Facts hold for runs without a fault: signed 32- and 64-bit arithmetic is taken not to overflow.
class Facts {
 public:
  /// What is known about a scalar integer or bool. Of a type that is not runnable, nothing is.
  [[nodiscard]] ValueRange about(const ir::Expr& expr) const;

  /// The value of an integer comparison, if the bounds of its operands decide it.
  [[nodiscard]] std::optional<bool> decide(const ir::Binary& comparison) const;

  /// `var` has the value `value`.
  void bind(const ir::Var& var, const ir::Expr& value);
  /// `var` runs from `start` to below `stop`, by `step`, which may be null.
  void bind_range(const ir::Var& var, const ir::Expr& start, const ir::Expr& stop, const ir::Expr& step);
  /// `condition` has the value `truth`.
  void assume(const ir::Expr& condition, bool truth = true);

  /// Forgets what is learnt while it lives.
  class Scope {
   public:
    explicit Scope(Facts& facts) : facts_(facts), size_(facts.undo_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      for (; facts_.undo_.size() > size_; facts_.undo_.pop_back())
        *facts_.undo_.back().first = facts_.undo_.back().second;
    }

   private:
    Facts& facts_;
    std::size_t size_;
  };

 private:
  void learn(const ir::Var& var, ValueRange value_range);
  void assume_order(const ir::Expr& smaller, const ir::Expr& larger, int gap);

  // An entry keeps its variable, so that no other can take its address.
  NodeMap<std::pair<ir::Ptr<ir::Var>, ValueRange>> variables_;
  Vector<std::pair<ValueRange*, ValueRange>> undo_;
};

}  // namespace tirpp::detail

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/arith/facts.ipp"
#endif
