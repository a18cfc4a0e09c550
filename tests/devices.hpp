// Running a test's kernels: on the simulator, and in a second run of the program on a GPU.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "check.hpp"
#include "tirpp/tirpp.hpp"

/// A test that runs on `test::device()`.
#define DEVICE_TEST(name) TEST_CASE(name* doctest::test_suite("device"))  // NOLINT(bugprone-macro-parentheses)

namespace test {

/// The simulator, or the first GPU if the program was given `--cuda`.
const tp::Device& device();

/// Those of the simulators of sm_75, sm_80 and sm_90 that are from `first_sm` to `last_sm`, or else the GPU if it is.
/// If that leaves none, the case counts as skipped.
inline std::vector<tp::Device> devices(int first_sm, int last_sm = 1000) {
  std::vector<tp::Device> all{device()};
  if (device().is_simulator()) {
    all = {tp::Device::simulator(tp::Target::sm(75)), device(), tp::Device::simulator(tp::Target::sm(90))};
  }
  std::erase_if(all, [&](const tp::Device& each) {
    return each.target().version() < first_sm || each.target().version() > last_sm;
  });
  if (all.empty()) {
    const std::string last = last_sm == 1000 ? " or later" : tp::detail::concat(" to sm_", last_sm);
    skip(tp::detail::concat("it needs sm_", first_sm, last_sm == first_sm ? "" : last));
  }
  return all;
}

/// A number, or a host vector that is copied to the device and back.
struct Data {
  template <tp::detail::ScalarType T>
  Data(T value) : number(value) {}
  template <class T>
  Data(std::vector<T>& values) : dtype(tp::dtype_of<T>), bytes(std::as_writable_bytes(std::span(values))) {}

  tp::detail::Number number;
  tp::DataType dtype;
  std::span<std::byte> bytes;
};

/// Runs a kernel, whose buffers all have rank one, on `device()`. The function is verified after every pass. On the
/// simulator it also runs as written, and must give the same bytes.
void run(const tp::ir::Source& kernel, const std::vector<Data>& arguments, tp::Span at = tp::Span::here());

/// `first`, `first + 1` and so on.
template <class T>
std::vector<T> counting(std::size_t size, int first = 0) {
  std::vector<T> values(size);
  for (T& value : values) value = static_cast<T>(first++);
  return values;
}

}  // namespace test
