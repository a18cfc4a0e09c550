// The notation in which launch_checks.ipp writes its list. What is constant is worked out here, and takes no step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tirpp/detail/lower/launch_checks.hpp"

namespace tirpp::detail::checks {

/// Text, which it does not own, or a field.
struct Word {
  Word(const char* given) : text(given) {}
  Word(const std::string& given) : text(given) {}
  Word(Field given) : field(given), is_field(true) {}

  std::string_view text;
  Field field;
  bool is_field = false;
};
using Words = std::initializer_list<Word>;

inline void extend(Message& message, Words words) {
  for (const Word& word : words) {
    if (word.is_field) message.fields.push_back({word.field.kind, word.field.index, message.text.size()});
    message.text += word.text;
  }
}

inline Field number(Slot slot) { return {Field::Kind::number, slot}; }

/// What a slot depends on. Each changes more often than the one before.
enum Input : std::uint8_t { nothing, forms, sizes, addresses };

class Builder {
 protected:
  explicit Builder(List& list) : list_(list) {}

  Slot slots(int count, Input input) {
    const auto first = static_cast<Slot>(list_.numbers.size());
    list_.numbers.resize(first + count);
    inputs_.resize(first + count, input);
    return first;
  }

  Slot constant(std::int64_t value) {
    const Slot slot = slots(1, nothing);
    list_.numbers[slot] = value;
    return slot;
  }

  /// Adds a step under the current guard, and gives its result.
  Slot add(Step step) {
    const int read = std::max(input_of(step), inputs_[guard]);
    // Even a check that constants fail has a result, which is no constant.
    const Input input = read == nothing ? forms : static_cast<Input>(read);
    step.guard = guard;
    step.result = slots(1, input);
    list_.steps.push_back(step);
    if (input >= sizes) list_.after_resizing.push_back(step);
    if (input >= addresses) list_.after_moving.push_back(step);
    return step.result;
  }

  Slot calculate(Op op, Slot a, Slot b, Slot c = always) {
    const Step step{op, a, b, c};
    return is_known(step) ? constant(value_of(step)) : add(step);
  }

  int expression(const ir::Expr& expr) {
    list_.expressions.push_back(expr);
    return static_cast<int>(list_.expressions.size()) - 1;
  }

  /// `slot` as a step's result, which is zero where the current guard is.
  Slot guarded(Slot slot) { return guard == always || guard == slot ? slot : add({Op::choose, always, slot, slot}); }

  /// Later steps run only where `slot` is not zero either.
  void only_if(Slot slot) {
    if (inputs_[slot] != nothing || list_.numbers[slot] == 0) guard = guarded(slot);
  }

  /// What makes a check fail.
  static constexpr Step never{Op::outside, always, always, always};
  static Step outside(Slot value, Slot low, Slot high) { return {Op::outside, value, low, high}; }
  static Step differs(Slot value, Slot wanted) { return outside(value, wanted, wanted); }
  static Step is_false(Slot value) { return differs(value, always); }
  Step outside_range(Slot value, std::int64_t low, std::int64_t high) {
    const Slot least = constant(low);
    return outside(value, least, constant(high));
  }
  Step no_multiple(Slot value, int unit) { return {Op::excess, value, constant(unit)}; }

  /// Adds a check. Its refusal can be changed until the next is added.
  Refusal& refuse_if(Step failure, Span span, Words words) {
    Refusal& refusal = list_.refusals.emplace_back();
    refusal.span = span;
    extend(refusal.message, words);
    also_if(failure);
    return refusal;
  }

  /// Adds a check that has the refusal of the last.
  void also_if(Step failure) {
    failure.refusal = static_cast<int>(list_.refusals.size()) - 1;
    if (!is_known(failure) || value_of(failure) != 0) add(failure);
  }

  Slot guard = always;

 private:
  [[nodiscard]] int input_of(const Step& step) const {
    switch (step.op) {
      case Op::evaluate: return sizes;
      case Op::overlap: return addresses;
      case Op::shared_limit:
      case Op::static_shared: return forms;
      default: return std::max({inputs_[step.a], inputs_[step.b], inputs_[step.c]});
    }
  }

  [[nodiscard]] bool is_known(const Step& step) const { return input_of(step) == nothing; }

  [[nodiscard]] std::int64_t value_of(const Step& step) const { return compute(step.op, step, list_.numbers.data()); }

  List& list_;
  std::vector<int> inputs_{nothing};  // For each slot.
};

}  // namespace tirpp::detail::checks
