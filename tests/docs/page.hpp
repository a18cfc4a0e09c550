// What the code of the README and of docs/ runs in. extract.cmake says how a page becomes a test.
#pragma once

#include <filesystem>
#include <iostream>
#include <sstream>
#include <string>

#include "process.hpp"

namespace test {

/// While it lives, `Device::automatic()` is the tests' device, files go to a new folder, and `std::cout` is kept.
class Page {
 public:
  Page() { std::filesystem::current_path(folder_.path); }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  ~Page() {
    std::cout.rdbuf(terminal_);
    std::cout << printed_.str();  // With doctest's own reports.
    std::filesystem::current_path(home_);
  }

  void check_printed(const std::string& text, tp::Span at = tp::Span::here()) const {
    const bool was_printed = contains(words(printed_.str()), words(text));
    CHECK_MESSAGE(was_printed, tp::detail::concat("the output at ", at));
  }

 private:
  /// A place in a page, such as "tutorial.md:12", changes with each edit, and so counts as any other.
  static std::string words(const std::string& text) {
    std::istringstream in(text);
    std::string all = " ";
    for (std::string word; in >> word;) all += contains(word, ".md:") || contains(word, ".cpp:") ? "@ " : word + ' ';
    return all;
  }

  std::filesystem::path home_ = std::filesystem::current_path();
  TemporaryFolder folder_;
  Setting device_{"TIRPP_DEVICE", device().is_simulator() ? "simulator" : "cuda"};
  std::ostringstream printed_;
  std::streambuf* terminal_ = std::cout.rdbuf(printed_.rdbuf());
};

}  // namespace test
