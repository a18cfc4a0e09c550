// A shared library that is opened at run time. Its end does not close it.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "tirpp/detail/support/text.hpp"

namespace tirpp::detail::cuda {

class SharedLibrary {
 public:
  /// Opens the first of `names` that opens.
  explicit SharedLibrary(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW);
      if (handle_ != nullptr) {
        problem_.clear();
        return;
      }
      problem_ += concat(problem_.empty() ? "" : "; ", dlerror());
    }
  }

  /// One of its functions, or null, which `problem` then names.
  template <class Function>
  Function* find(const char* name) {
    void* address = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
    if (address == nullptr && problem_.empty()) problem_ = concat("it is too old to have ", name);
    return reinterpret_cast<Function*>(address);
  }

  /// Lets go of a library that is not going to be used, so that its name can come to mean another file.
  void close() {
    if (handle_ != nullptr) dlclose(handle_);
    handle_ = nullptr;
  }

  /// Why the library cannot be used, if it cannot.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  void* handle_ = nullptr;
  std::string problem_;
};

}  // namespace tirpp::detail::cuda

// Declares a member that points at a function of the member `library`. The tables below use it as their `X`.
// It is not const, so that the benchmarks can put a timer around a call.
#define TIRPP_IMPORT(name, result, ...) \
  result (*name)(__VA_ARGS__) = library.find<result(__VA_ARGS__)>(#name);  // NOLINT(bugprone-macro-parentheses)
