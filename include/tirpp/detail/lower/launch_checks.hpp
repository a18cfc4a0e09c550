// What a launch checks of its arguments, and how it gets its sizes, as a list of steps on numbered integers.
//
// launch_checks.ipp writes the list of a program. `Binder` runs it, and an export prints it as C.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/lower/program.hpp"
#include "tirpp/detail/support/config.hpp"
#include "tirpp/detail/support/vector.hpp"

/// X(name, value), of the integers `a`, `b` and `c`. Each value is compiled as C++, and printed as C.
#define TIRPP_CHECK_ARITHMETIC(X)                                      \
  X(outside, a<b || a> c ? 1 : 0)                                      \
  X(excess, (b & (b - 1)) == 0 ? a & (b - 1) : a % b)                  \
  X(sum, a + b)                                                        \
  X(difference, a - b)                                                 \
  X(capped_product, __builtin_mul_overflow(a, b, &a) || a > c ? c : a) \
  X(round_up, (a + b - 1) / b * b)                                     \
  X(choose, a != 0 ? b : c)

namespace tirpp::detail::checks {

/// The place of an integer among `List::numbers`.
using Slot = int;
/// It holds 1.
inline constexpr Slot always = 0;

enum class Op : std::uint8_t {
  evaluate,       ///< The value of the expression `a`.
  overlap,        ///< Whether the arguments `a` and `b` may have a byte in common.
  shared_limit,   ///< The most bytes of shared memory that a CTA can have,
  static_shared,  ///< and how many of them the author's own CUDA declares in the launch `a`.
// The operands of the rest are slots.
#define TIRPP_NAME(name, value) name,
  TIRPP_CHECK_ARITHMETIC(TIRPP_NAME)
#undef TIRPP_NAME
};

/// `result = guard != 0 ? op(a, b, c) : 0`. A step that has a refusal is a check, which fails unless that is zero.
struct Step {
  Op op{};
  int a = 0;
  int b = 0;
  int c = 0;
  Slot guard = always;
  Slot result = 0;
  int refusal = -1;
};

/// The arithmetic `op`, on the operands of `step`.
[[gnu::always_inline]] inline std::int64_t compute(Op op, const Step& step, const std::int64_t* numbers) {
  std::int64_t a = numbers[step.a];
  const std::int64_t b = numbers[step.b];
  const std::int64_t c = numbers[step.c];
  switch (op) {
#define TIRPP_CASE(name, value) \
  case Op::name: return (value);
    TIRPP_CHECK_ARITHMETIC(TIRPP_CASE)
#undef TIRPP_CASE
    default: return 0;
  }
}

/// Where the facts of a scalar argument are.
struct ScalarSlots {
  Slot first = 0;

  [[nodiscard]] Slot value() const { return first; }  ///< Its bits, in the parameter's type.
  [[nodiscard]] Slot fits() const { return first + 1; }
};

/// Where the facts of a tensor argument are.
struct TensorSlots {
  Slot first = 0;

  // Its form.
  [[nodiscard]] Slot type() const { return first; }  ///< The bits of its `DataType`.
  [[nodiscard]] Slot rank() const { return first + 1; }
  [[nodiscard]] Slot writable() const { return first + 2; }

  [[nodiscard]] Slot address() const { return first + 3; }

  // Its sizes.
  [[nodiscard]] Slot compact() const { return first + 4; }
  [[nodiscard]] Slot distinct() const { return first + 5; }  ///< No two of its elements are the same memory.
  [[nodiscard]] Slot bytes() const { return first + 6; }     ///< From its first element to the end of its last.
  [[nodiscard]] Slot extent(int d) const { return first + 7 + 4 * d; }
  /// A stride that leads to no other element can be anything. It is then given as zero, which is aligned and fits.
  [[nodiscard]] Slot stride_matters(int d) const { return extent(d) + 1; }
  [[nodiscard]] Slot stride(int d) const { return extent(d) + 2; }
  [[nodiscard]] Slot stride_bytes(int d) const { return extent(d) + 3; }
};

/// A part of a message that is known only when its check fails.
struct Field {
  enum class Kind : std::uint8_t {
    number,      ///< The slot `index`.
    expression,  ///< The value of the expression `index`.
    scalar,      ///< The argument `index`,
    type,        ///< its element type,
    shape,       ///< its shape,
    strides,     ///< or its strides.
    result,      ///< Of the step that failed,
    other,       ///< and the name of its argument `b`.
    device,
  };

  Kind kind{};
  int index = 0;
  std::size_t position = 0;  ///< In the message's text.
};

struct Message {
  std::string text;
  Vector<Field> fields;
};

struct Refusal {
  Span span;
  Message message;
  std::string_view advice{};
  bool names_kernel = true;  ///< It starts with "cannot launch name: ". In an export all do.
  Message exported{};        ///< Unless it is empty, what an export says in place of the message and the advice.
};

/// `result = address % bytes`, for the conditions of launches. It counts as a size, so that an address which moves but
/// keeps its alignment costs them nothing.
struct Residue {
  Slot address = 0;
  int bytes = 1;
  Slot result = 0;
};

struct List {
  // What is filled before the first step.
  Vector<Slot> arguments;  ///< The first slot of each,
  std::vector<int> ranks;  ///< and how many dimensions of it have slots, or -1 for a scalar.
  Vector<Slot> variables;  ///< Where each of the program's takes its value from.
  Vector<Residue> residues;

  Vector<Step> steps;
  /// A step that reads what it read in the last call gives the same result. So after a call that passed, these are
  /// enough if no tensor has another form,
  Vector<Step> after_resizing;
  Vector<Step> after_moving;  ///< and these if only addresses differ.

  std::vector<std::int64_t> numbers{1};  ///< A slot that nothing fills is a constant.
  std::vector<ir::Expr> expressions;
  Vector<Refusal> refusals;

  /// With a slot in the place of each number. The grid's first extent is zero if the launch runs nothing, and then only
  /// `chosen` means anything.
  Vector<LaunchSize> launches;
  Vector<Slot> workspace_bytes;
};

List list_of(const Program& program);

}  // namespace tirpp::detail::checks

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/lower/launch_checks.ipp"
#endif
