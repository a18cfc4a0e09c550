// The test program. With `--cuda` it runs only the device tests, on the first GPU.
// Its status is 77, which CTest shows as skipped, if no case failed and any was skipped.
#define DOCTEST_CONFIG_IMPLEMENT
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "devices.hpp"
#include "tirpp/detail/lower/lower.hpp"
#include "verdicts.hpp"

namespace {

bool on_cuda = false;

/// Copies the vectors in, and gives what they hold after `launch`.
template <class Launch>
std::vector<std::vector<std::byte>> results(const std::vector<test::Data>& arguments, Launch launch) {
  std::vector<tp::detail::Array> arrays;
  arrays.reserve(arguments.size());
  std::vector<tp::detail::LaunchArgument> erased(arguments.size(), 0);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const test::Data& data = arguments[i];
    erased[i].scalar = data.number;
    if (data.dtype.is_void()) continue;
    const std::size_t count = data.bytes.size() / data.dtype.bytes();
    erased[i].array = &arrays.emplace_back(tp::detail::Array::allocate(test::device(), data.dtype, {count}, {}));
    arrays.back().write(data.bytes.data(), count, {});
    erased[i].address = reinterpret_cast<std::uintptr_t>(arrays.back().data);
  }
  launch(erased);
  std::vector<std::vector<std::byte>> after;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    after.emplace_back(arguments[i].bytes.size());
    if (erased[i].array != nullptr) erased[i].array->read(after.back().data());
  }
  return after;
}

}  // namespace

const tp::Device& test::device() {
  static const tp::Device chosen = on_cuda ? tp::Device::cuda(0) : tp::Device::simulator();
  return chosen;
}

void test::run(const tp::ir::Source& kernel, const std::vector<Data>& arguments, tp::Span at) {
  const tp::ir::PrimFunc function = kernel(device().target());
  tp::detail::lower(function, device().target(), tp::detail::Pipeline::optimized,
                    [](std::string_view /*pass*/, const tp::ir::PrimFunc& result) { tp::ir::verify(result); });
  const auto after = results(
      arguments, [&](auto& erased) { tp::detail::launch(*tp::detail::load(function, device(), {}), erased, {}); });
  if (device().is_simulator()) {
    const bool same = after == results(arguments, [&](auto& erased) { tp::detail::simulate(function, erased); });
    CHECK_MESSAGE(same, "line ", at.line, ": the passes changed the result");
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) std::ranges::copy(after[i], arguments[i].bytes.begin());
}

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  // Started by hand, the tests still keep out of the user's cache.
  const std::string_view program = argv[0];
  setenv("TIRPP_CACHE_DIR", tp::detail::concat(program, ".cache").c_str(), 0);
  doctest::Context context(argc, argv);
  on_cuda = std::find(argv, argv + argc, std::string_view("--cuda")) != argv + argc;
  if (on_cuda && tp::Device::cuda_count() == 0) {
    std::puts("SKIPPED: there is no CUDA device");
    return std::getenv("TIRPP_REQUIRE_CUDA") != nullptr ? EXIT_FAILURE : skipped;
  }
  if (on_cuda) context.addFilter("test-suite", "device");
  doctest::registerReporter<test::Verdicts>("verdicts", 0, false);
  const int status = context.run();
  return status == 0 && !test::Verdicts::all_ran ? skipped : status;
}
