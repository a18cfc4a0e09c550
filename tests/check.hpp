// What every test file shares.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tirpp/support/error.hpp"

namespace tp = tirpp;

/// Stands for the cases that a missing header has left out of a file.
#define CASES_NEED(header) \
  TEST_CASE("the cases that need " header " run") { test::skip("the build did not find " header); }

namespace test {

inline std::string reason_to_skip;

/// Makes the running case count as skipped, unless it fails. The case goes on, so write `return test::skip("...")`.
inline void skip(const std::string& reason) { reason_to_skip = reason; }

/// Whether the sweeps are to take their full length, as under `./dev test all`.
inline bool is_long_run() { return std::getenv("TIRPP_TEST_ALL") != nullptr; }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Checks that `text` has every one of `parts`.
inline void check_has(const std::string& text, std::initializer_list<std::string_view> parts,
                      tp::Span at = tp::Span::here()) {
  for (const std::string_view part : parts) {
    CHECK_MESSAGE(contains(text, part), "line ", at.line, ": no '", std::string(part), "' in: ", text);
  }
}

/// The `E` that `action` throws. The test fails if it throws none.
template <class E, class Action>
E thrown(Action action, tp::Span at = tp::Span::here()) {
  try {
    action();
  } catch (const E& error) {
    return error;
  }
  throw std::logic_error(tp::detail::concat(at, ": nothing was thrown"));
}

/// Checks that `action` throws an `E` whose message has every one of `parts`.
template <class E, class Action>
void check_throws(std::initializer_list<std::string_view> parts, Action action, tp::Span at = tp::Span::here()) {
  check_has(thrown<E>(action, at).what(), parts, at);
}

}  // namespace test
