// An exported kernel, built by the C compiler and loaded.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "process.hpp"
#include "tirpp/export.hpp"

namespace test {

/// As the header declares `tirpp_input` and `tirpp_output`.
struct CTensor {
  const void* data;
  int type;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* strides;
};

template <class T>
CTensor to_c(const tp::Tensor<T>& tensor) {
  constexpr tp::DataType dtype = tp::dtype_of<T>;
  return {tensor.data(), static_cast<int>(dtype.code()) | dtype.bits() << 8 | dtype.lanes() << 16,
          static_cast<int>(tensor.shape().size()), tensor.shape().data(), tensor.strides().data()};
}
inline CTensor to_c(CTensor tensor) { return tensor; }
inline std::int64_t to_c(std::int64_t number) { return number; }
inline double to_c(double number) { return number; }

/// A kernel as a loaded shared library. A call gives its message, which is empty if it was launched.
class Exported {
 public:
  explicit Exported(const tp::ir::Source& kernel, const std::vector<tp::Target>& targets = {device().target()},
                    const char* compiler = "cc -std=c11") {
    tp::export_kernel(kernel, "int", {.folder = folder_.path, .targets = targets});
    REQUIRE(
        std::system(tp::detail::concat("cd ", shell_word(folder_.path), " && ", compiler,
                                       " -Wall -Wextra -Wpedantic -Wshadow -Werror",
                                       " -shared -fPIC -Wl,--no-undefined int_launch.c -ldl -lm -pthread -o kernel.so")
                        .c_str()) == 0);
    function_ = dlsym(dlopen((folder_.path + "/kernel.so").c_str(), RTLD_NOW), "int_launch");
    REQUIRE(function_ != nullptr);
  }

  template <class... Arguments>
  std::string on(int device, void* stream, const Arguments&... arguments) const {
    const char* message = reinterpret_cast<const char* (*)(int, void*, decltype(to_c(arguments))...)>(function_)(
        device, stream, to_c(arguments)...);
    return message != nullptr ? message : "";
  }

  template <class... Arguments>
  std::string operator()(const Arguments&... arguments) const {
    return on(0, nullptr, arguments...);
  }

 private:
  TemporaryFolder folder_;
  void* function_ = nullptr;
};

}  // namespace test
