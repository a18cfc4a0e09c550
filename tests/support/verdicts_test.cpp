// The test program itself: a case that checks nothing cannot count as passed.
#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "process.hpp"

namespace {

void check_verdict(const std::string& steps, int status, std::initializer_list<std::string_view> parts) {
  const test::Outcome outcome = test::run_alone("a child takes its steps", "export STEPS='" + steps + "'");
  CHECK_MESSAGE(WEXITSTATUS(outcome.status) == status, outcome.output);
  test::check_has(outcome.output, parts);
}

}  // namespace

CHILD_CASE("a child takes its steps") {
  const std::string steps = std::getenv("STEPS");
  if (test::contains(steps, "assert")) CHECK(!test::contains(steps, "wrongly"));
  if (test::contains(steps, "give up")) test::skip("it was told to");
  if (test::contains(steps, "loop")) CHECK(test::devices(1, 2).empty());
}

TEST_CASE("a case passes only if it asserts something and leaves nothing out") {
  check_verdict("assert", 0, {"1 passed | 0 failed | 0 skipped"});
  check_verdict("", 1, {"0 passed | 1 failed | 0 skipped", "made no assertion"});
  check_verdict("give up", 77, {"0 passed | 0 failed | 1 skipped", "SKIPPED: \"a child", "it was told to"});
  check_verdict("assert, give up", 77, {"0 passed | 0 failed | 1 skipped", "SKIPPED IN PART"});
  check_verdict("assert wrongly, give up", 1, {"0 passed | 1 failed | 0 skipped"});
  check_verdict("loop", 77, {"0 passed | 0 failed | 1 skipped", "it needs sm_1 to sm_2"});
}

TEST_CASE("a run that chooses no case does not pass") {
  CHECK(WEXITSTATUS(test::run_alone("no case has this name").status) == 77);
}
