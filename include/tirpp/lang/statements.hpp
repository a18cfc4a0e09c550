// The IR's remaining statements: attributes, `evaluate` and `print`.
#pragma once

#include <array>
#include <concepts>
#include <string>
#include <string_view>

#include "tirpp/lang/value.hpp"

namespace tirpp {

/// Runs `body` under an attribute, whose value is text or a number. It changes no result.
template <std::invocable Body>
void attr(std::string_view key, const detail::TextOrInput& value, Body&& body) {
  detail::build::attribute({key, value}, [&] { static_cast<void>(body()); }, value.value.span);
}

/// A statement that computes `value`, and drops it.
inline void evaluate(const detail::AnyInput& value) { detail::build::evaluate(value, value.value.span); }

/// Each thread that runs it writes its texts and values, and then a newline, to standard output:
/// `print("x = ", x)`. A GPU's lines appear when the host next waits for it.
template <std::convertible_to<detail::TextOrInput>... Rest>
void print(const detail::TextOrInput& first, const Rest&... rest) {
  const Span span = first.value.span;
  detail::build::print(std::array<detail::Argument, sizeof...(Rest) + 1>{first, detail::TextOrInput(rest, span)...},
                       span);
}

}  // namespace tirpp
