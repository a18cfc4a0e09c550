// What tests need of the process around them: its environment, folders, and new copies of it.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "cuda/mock/log.hpp"
#include "devices.hpp"

/// No test of its own, but what another runs with `run_alone`.
#define CHILD_CASE(name) \
  TEST_CASE(name* doctest::test_suite("child") * doctest::skip())  // NOLINT(bugprone-macro-parentheses)

namespace test {

/// An environment variable, for as long as this lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

struct TemporaryFolder {
  TemporaryFolder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "tirpp-XXXXXX";
};

inline std::string text_of(const std::filesystem::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

/// `text` as one word of the shell.
inline std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + '\'';
}

inline std::filesystem::path program() { return std::filesystem::read_symlink("/proc/self/exe"); }

struct Outcome {
  int status = -1;
  std::string output;

  [[nodiscard]] bool passed() const { return status == 0 && contains(output, " 1 passed | 0 failed |"); }
};

/// Runs the test whose name starts with `name` in a new process, after the shell commands `before`.
inline Outcome run_alone(const std::string& name, const std::string& before = "") {
  const std::string command =
      tp::detail::concat(before, "\nTIRPP_TEST_ALONE=1 exec ", shell_word(program().native()), " --no-skip ",
                         shell_word("--test-case=" + name + '*'), device().is_simulator() ? "" : " --cuda", " 2>&1");
  Outcome outcome;
  if (std::FILE* pipe = popen(command.c_str(), "re")) {
    for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) outcome.output += static_cast<char>(letter);
    outcome.status = pclose(pipe);
  }
  return outcome;
}

/// Whether this is a new process that runs only the calling test. If not, starts one and checks that it passes.
/// The libraries are opened once in a process, so only a new one can find them missing.
inline bool is_alone(const std::string& name, const std::string& before = "") {
  if (std::getenv("TIRPP_TEST_ALONE") != nullptr) return true;
  const Outcome outcome = run_alone(name, before);
  CHECK_MESSAGE(outcome.passed(), "status ", outcome.status, ":\n", outcome.output);
  return false;
}

/// Whether this is a new process whose driver is the mock, with `settings`. If not, starts one.
inline bool is_on_mock(const std::string& name, const std::string& settings = "") {
  const std::string folder = shell_word((program().parent_path() / "mock").native());
  return is_alone(name, "unset CUDA_FORCE_PTX_JIT; export LD_LIBRARY_PATH=" + folder + ":$LD_LIBRARY_PATH " + settings);
}

inline MockLog mock() { return *static_cast<MockLog*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "mock_log")); }

}  // namespace test
