// The notation of the simplifier's rules. A pattern is plain data, so a rule instantiates no template.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "tirpp/ir/intrinsic.hpp"
#include "tirpp/support/span.hpp"

namespace tirpp::detail::algebra {

enum class Form : std::uint8_t {
  // Wildcards. One that stands twice matches equal expressions.
  integer,   ///< Any scalar integer.
  constant,  ///< An integer constant.
  boolean,   ///< Any scalar bool.
  anything,
  // Literals.
  number,
  truth,
  // IR nodes.
  node,
  widening,  ///< A cast between integer types that keeps its operand's value.
  // Guards.
  divides,
  common_factor,
  fits,
  safe,
  no_wrap,
  has_result_type,
};

struct Term {
  Form form = Form::truth;
  std::uint8_t value = 0;  ///< Of a literal, or a wildcard's slot.
  std::uint8_t size = 1;   ///< The number of terms in the tree that this one heads.
  std::uint8_t arity = 0;
  ir::Kind kind{};
  ir::Intrinsic intrinsic{};

  [[nodiscard]] bool is_wildcard() const { return form <= Form::anything; }
  /// `And` and `Or` do not, since they short-circuit.
  [[nodiscard]] bool commutes() const {
    using enum ir::Kind;
    using enum ir::Intrinsic;
    if (kind == Call) return intrinsic == bitwise_and || intrinsic == bitwise_or || intrinsic == bitwise_xor;
    return kind == Add || kind == Mul || kind == Min || kind == Max || kind == EQ || kind == NE;
  }
};

/// A tree of terms, parents first.
class Pattern {
 public:
  constexpr Pattern(int number) : Pattern(Form::number, number) {}
  constexpr Pattern(bool truth) : Pattern(Form::truth, truth ? 1 : 0) {}
  constexpr Pattern(Form form, int value) : terms_{Term{form, static_cast<std::uint8_t>(value)}} {}

  // Inlined at each of the table's operators, this would take seconds to compile.
  [[gnu::noinline]] Pattern(Form form, Operation operation, std::initializer_list<const Pattern*> operands) {
    Term& head = terms_[0];
    head = {form, 0, 1, static_cast<std::uint8_t>(operands.size()), operation.kind, operation.intrinsic};
    for (const Pattern* operand : operands) {
      for (int i = 0; i < operand->root().size; ++i) terms_.at(head.size++) = operand->terms_[i];
    }
  }

  [[nodiscard]] const Term& root() const { return terms_[0]; }

 private:
  std::array<Term, 24> terms_{};
};

/// An operand of a term that stands in a `Pattern`.
inline const Term& operand(const Term& parent, int index) {
  const Term* term = &parent + 1;
  for (; index > 0; --index) term += term->size;
  return *term;
}

/// `before` may become `after` where `guard` is proved.
struct Rule {
  Pattern before;
  Pattern after;
  Pattern guard = true;
  Span span{};
};

inline constexpr int slot_count = 12;
/// A rule computes in the type of `x`, and its numbers and constants take that type.
inline constexpr Pattern x{Form::integer, 0}, y{Form::integer, 1}, z{Form::integer, 2};
inline constexpr Pattern c1{Form::constant, 3}, c2{Form::constant, 4}, c3{Form::constant, 5};
inline constexpr Pattern c4{Form::constant, 6}, c5{Form::constant, 7};
inline constexpr Pattern p{Form::boolean, 8}, q{Form::boolean, 9};
inline constexpr Pattern u{Form::anything, 10}, v{Form::anything, 11};

#define TIRPP_BINARY(name, operation)                                         \
  [[gnu::noinline]] inline Pattern name(const Pattern& a, const Pattern& b) { \
    return {Form::node, operation, {&a, &b}};                                 \
  }
TIRPP_BINARY(operator+, ir::Kind::Add)
TIRPP_BINARY(operator-, ir::Kind::Sub)
TIRPP_BINARY(operator*, ir::Kind::Mul)
TIRPP_BINARY(operator/, ir::Kind::Div)
TIRPP_BINARY(operator%, ir::Kind::Mod)
TIRPP_BINARY(floordiv, ir::Kind::FloorDiv)
TIRPP_BINARY(floormod, ir::Kind::FloorMod)
TIRPP_BINARY(min, ir::Kind::Min)
TIRPP_BINARY(max, ir::Kind::Max)
TIRPP_BINARY(operator==, ir::Kind::EQ)
TIRPP_BINARY(operator!=, ir::Kind::NE)
TIRPP_BINARY(operator<, ir::Kind::LT)
TIRPP_BINARY(operator<=, ir::Kind::LE)
TIRPP_BINARY(operator>, ir::Kind::GT)
TIRPP_BINARY(operator>=, ir::Kind::GE)
TIRPP_BINARY(operator&&, ir::Kind::And)
TIRPP_BINARY(operator||, ir::Kind::Or)
TIRPP_BINARY(ramp, ir::Kind::Ramp)
TIRPP_BINARY(lane, ir::Kind::Shuffle)
TIRPP_BINARY(ceildiv, ir::Intrinsic::ceildiv)
TIRPP_BINARY(operator&, ir::Intrinsic::bitwise_and)
TIRPP_BINARY(operator|, ir::Intrinsic::bitwise_or)
TIRPP_BINARY(operator^, ir::Intrinsic::bitwise_xor)
TIRPP_BINARY(operator<<, ir::Intrinsic::shift_left)
TIRPP_BINARY(operator>>, ir::Intrinsic::shift_right)
#undef TIRPP_BINARY

inline Pattern operator!(const Pattern& a) { return {Form::node, ir::Kind::Not, {&a}}; }
inline Pattern broadcast(const Pattern& a) { return {Form::node, ir::Kind::Broadcast, {&a}}; }
/// A cast to the type of the whole expression.
inline Pattern cast(const Pattern& a) { return {Form::node, ir::Kind::Cast, {&a}}; }
inline Pattern widen(const Pattern& a) { return {Form::widening, ir::Kind::Cast, {&a}}; }
inline Pattern select(const Pattern& condition, const Pattern& a, const Pattern& b) {
  return {Form::node, ir::Kind::Select, {&condition, &a, &b}};
}
inline Pattern if_then_else(const Pattern& condition, const Pattern& a, const Pattern& b) {
  return {Form::node, ir::Intrinsic::if_then_else, {&condition, &a, &b}};
}

// A guard is made of comparisons, `&&` and what follows. Its arithmetic is exact, and it holds only if the facts
// prove it.

/// `divisor` is one positive number, and `a` is a multiple of it.
inline Pattern divides(const Pattern& divisor, const Pattern& a) { return {Form::divides, ir::Kind{}, {&divisor, &a}}; }
/// The largest number that is known to divide both.
inline Pattern common_factor(const Pattern& a, const Pattern& b) { return {Form::common_factor, ir::Kind{}, {&a, &b}}; }
/// The exact result of each operation in `a` lies in the type.
inline Pattern fits(const Pattern& a) { return {Form::fits, ir::Kind{}, {&a}}; }
/// Computing `a` cannot fault: it fits, or the type wraps.
inline Pattern safe(const Pattern& a) { return {Form::safe, ir::Kind{}, {&a}}; }
/// The wildcard `a` has the type of the whole expression.
inline Pattern has_result_type(const Pattern& a) { return {Form::has_result_type, ir::Kind{}, {&a}}; }
/// The rule's left side is exact: it fits, or the type's overflow is a fault.
inline constexpr Pattern no_wrap{Form::no_wrap, 0};

}  // namespace tirpp::detail::algebra
