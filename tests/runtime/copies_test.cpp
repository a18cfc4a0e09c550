// Copies to and from strided views, which touch the view's elements and no others.
#include <algorithm>
#include <array>
#include <cstdint>
#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "process.hpp"

namespace {

using Ints = std::vector<int>;
using Sizes = std::vector<std::int64_t>;

Ints offsets_of(const Sizes& shape, const Sizes& strides, int first) {
  Ints offsets{first};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    Ints longer;
    for (const int offset : offsets) {
      for (int i = 0; i < shape[d]; ++i) longer.push_back(offset + i * static_cast<int>(strides[d]));
    }
    offsets = longer;
  }
  return offsets;
}

}  // namespace

DEVICE_TEST("a view of any layout reads and writes its own elements") {
  const Ints before = test::counting<int>(1000);
  const tp::Tensor<int> memory(test::device(), {1000}, before);
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    Sizes shape;
    Sizes strides;
    for (unsigned rank = random() % 5; rank > 0; --rank) {
      shape.push_back(static_cast<int>(1 + random() % 4));
      strides.push_back(std::array{0, 1, 1, 2, 3, 4, 6, 8, 12, 16, 48, 64}.at(random() % 12));
    }
    const auto view = memory.view(shape, strides, 5);
    Ints values = offsets_of(shape, strides, 5);
    REQUIRE(view.to_vector() == values);
    Ints after = before;
    for (int& value : values) value = after[value] = -value;
    view.copy_from(values);
    REQUIRE(memory.to_vector() == after);
    memory.copy_from(before);
  }
  test::check_throws<tp::LaunchError>({"copies_test.cpp:", "overlap", "different values"},
                                      [&] { memory.view({2, 2}, {1, 1}).copy_from({7, 8, 9, 10}); });
  CHECK(memory.to_vector() == before);
}

DEVICE_TEST("threads that fill different columns of one matrix lose no write") {
  constexpr int rows = 100'000;
  for (int round = 0; round < 5; ++round) {
    const tp::Tensor<int> matrix(test::device(), {rows, 2});
    std::latch ready(2);
    const auto fill = [&](int column) {
      const Ints ones(rows, 1);
      ready.arrive_and_wait();
      matrix.view({rows}, {2}, column).copy_from(ones);
    };
    {
      const std::jthread left(fill, 0);
      const std::jthread right(fill, 1);
    }
    REQUIRE(std::ranges::count(matrix.to_vector(), 0) == 0);
  }
}

TEST_CASE("the driver copies a view's bytes alone and in few calls") {
  if (!test::is_on_mock("the driver copies a view's bytes")) return;
  const auto memory = tp::borrow(tp::Device::cuda(), tp::Tensor<int>(tp::Device::cuda(), {1}).data(), {1LL << 32});
  const auto calls = [&](const Sizes& shape, const Sizes& strides) {
    const MockLog before = test::mock();
    const auto view = memory.view(shape, strides);
    view.copy_from(view.to_vector());
    CHECK(test::mock().copied_bytes - before.copied_bytes == 2 * view.size() * sizeof(int));
    return (test::mock().copies - before.copies) / 2;
  };
  CHECK(calls({1000}, {4096}) == 1);
  CHECK(calls({30, 40}, {1, 30}) == 1);
  CHECK(calls({5, 6, 7}, {48, 8, 1}) == 1);
  CHECK(calls({100, 3, 7}, {100, 8, 1}) == 3);
  CHECK(calls({4}, {1 << 29}) == 4);  // No pitch is that long.
}
