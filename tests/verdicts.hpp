// Gives each case one of three verdicts, where doctest has two. Only main.cpp includes this.
//
// A case that calls `test::skip` counts as skipped, and is listed with its reason. One that neither does that nor makes
// an assertion fails.
#pragma once

#include <iostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "check.hpp"

namespace test {

class Verdicts : public doctest::IReporter {
 public:
  /// Whether every case that was chosen ran to its end. It is false if none was chosen.
  static inline bool all_ran = true;

  explicit Verdicts(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& own) override { current_ = &own; }

  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    const std::string reason = std::exchange(reason_to_skip, "");
    if (!stats.testCaseSuccess) return;
    if (!reason.empty()) {
      skipped_.push_back(line(*current_, stats.numAssertsCurrentTest > 0 ? "SKIPPED IN PART" : "SKIPPED", reason));
    } else if (stats.numAssertsCurrentTest == 0) {
      failed_.push_back(line(*current_, "ERROR", "it made no assertion, and did not call test::skip"));
    }
  }

  /// doctest's own decorator would leave a case out with no word. It is for those that another runs in a new process.
  void test_case_skipped(const doctest::TestCaseData& own) override {
    if (own.m_skip && own.m_test_suite != std::string_view("child"))
      failed_.push_back(line(own, "ERROR", "call test::skip with a reason, in place of doctest::skip"));
  }

  /// A listener is called before the reporters, with the run's own counts, from which the exit status is also made.
  /// The cases that a filter left out belong to another run, and so are taken out of them.
  void test_run_end(const doctest::TestRunStats& stats) override {
    auto& counts = const_cast<doctest::TestRunStats&>(stats);
    counts.numTestCases = counts.numTestCasesPassingFilters;
    counts.numTestCasesPassingFilters -= skipped_.size();
    counts.numTestCasesFailed += failed_.size();
    for (const std::string& text : skipped_) std::cerr << text;
    for (const std::string& text : failed_) std::cerr << text;
    all_ran = counts.numTestCases > 0 && skipped_.empty();
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData& /*own*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*error*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}

 private:
  static std::string line(const doctest::TestCaseData& own, const char* verdict, const std::string& reason) {
    return std::string(own.m_file.c_str()) + ':' + std::to_string(own.m_line) + ": " + verdict + ": \"" + own.m_name +
           "\": " + reason + '\n';
  }

  const doctest::TestCaseData* current_ = nullptr;
  std::vector<std::string> skipped_;
  std::vector<std::string> failed_;
};

}  // namespace test
