// Reductions, scans and argmax over the threads of a group.
#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile_test::cell;
using tile_test::In;
using tile_test::Out;
using tile_test::sum_of;
using tile_test::Table;

/// The maps `a x + b`, one after the other, which is not commutative.
constexpr auto then = [](const auto& first, const auto& second) {
  const auto& [a, b] = first;
  const auto& [c, d] = second;
  return std::tuple(a * c, b * c + d);
};

tile::Group group_of(int threads, int size) {
  const tile::Group all = tile::cta(threads);
  return size == threads ? all : tile::Group{size};
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

DEVICE_TEST("each kind of group reduces and scans, in a loop and twice in a row") {
  for (const auto& [threads, size] : {std::pair{64, 8}, {64, 32}, {96, 96}, {256, 128}, {256, 256}}) {
    INFO(size, " of ", threads);
    const auto expected = [group = size](int row, int t) {
      const int first = t / group * group;
      const auto value = [&](int k) { return cell(row / 4, first + k); };
      int best = 0;
      int mapped = 0;
      for (int k = 0; k < group; ++k) {
        if (value(k) > value(best)) best = k;
        if (first + k <= t) mapped = (value(k) < 0 ? -mapped : mapped) + value(k);
      }
      return std::vector{sum_of(group, value), sum_of(t - first + 1, value), first + best, mapped}[row % 4];
    };
    const auto body = [all = threads, own = size](In<int> x, Out<int> y) {
      const tile::Group group = group_of(all, own);
      const auto t = tp::thread_id();
      for (auto i : tp::serial(x.extent(0))) {
        y(4 * i, t) = tile::reduce(group, x(i, t), std::plus{});
        y(4 * i + 1, t) = tile::scan(group, x(i, t), std::plus{});
        y(4 * i + 2, t) = tile::argmax(group, x(i, t), t);
        y(4 * i + 3, t) = std::get<1>(tile::scan(group, std::tuple(tp::select(x(i, t) < 0, -1, 1), x(i, t)), then));
      }
    };
    tile_test::check_tiles(tile_test::cells(2, threads), Table<>(8, threads, expected), body,
                           size == 32 ? test::devices(75) : std::vector{test::device()});
  }
}

DEVICE_TEST("a group's operator may name values and use the thread's, and its argmin skips a NaN") {
  const auto value = [](int /*i*/, int t) {
    return t % 5 == 0 ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>((t + 3) % 7);
  };
  const auto expected = [](int i, int /*t*/) { return std::vector<float>{0, 4, 64, 6, 63}[i]; };
  tile_test::check_tiles(Table<float>(1, 64, value), Table<float>(5, 64, expected), [](In<float> x, Out<float> y) {
    const tile::Group all = tile::cta(64);
    const auto t = tp::thread_id();
    const auto [least, position] = tile::min_with_position(all, x(0, t), t);
    const auto zero = x(0, 4);
    const auto both = [&](const auto& a, const auto& b) {
      const auto count = tp::let(std::get<0>(a) + std::get<0>(b));
      return std::tuple(count, tp::max(std::get<1>(a), std::get<1>(b)) + zero);
    };
    const auto [count, largest] = tile::reduce(all, std::tuple(1, x(0, t)), both);
    y(0, t) = least;
    y(1, t) = tp::cast<float>(position);
    y(2, t) = tp::cast<float>(count);
    y(3, t) = largest;
    y(4, t) = tp::cast<float>(tile::argmin(all, -t, t));
  });
}

TEST_CASE("a group takes redux where it can, and a second barrier only in a loop") {
  const auto script = [](int sm, bool in_loop) {
    return tp::to_script(tile_test::traced(
        [&](In<int> x, Out<int> y) {
          const tile::Group all = tile::cta(64);
          const auto once = [&] { y(0, tp::thread_id()) = tile::reduce(all, x(0, tp::thread_id()), tp::max); };
          if (!in_loop) return once();
          for ([[maybe_unused]] auto i : tp::serial(x.extent(0))) once();
        },
        tp::Target::sm(sm)));
  };
  CHECK(count_of(script(75, false), "redux") == 0);
  CHECK(count_of(script(80, false), "redux") == 1);
  CHECK(count_of(script(80, false), "cta_sync") == 1);
  CHECK(count_of(script(80, true), "cta_sync") == 2);
}

TEST_CASE("a group that its CTA does not hold, and an operator that narrows, are refused") {
  test::check_throws<tp::Error>({"whole groups of 32"}, [] {
    const tp::ir::PrimFunc kernel = tile_test::traced([](In<int> x, Out<int> y) {
      const tp::Expr<int> t = tp::thread_id(48);
      y(0, t) = tile::reduce(tile::warp, x(0, t), std::plus{});
    });
    std::vector<int> x(48), y(48);
    tp::simulate(kernel, tp::view(x, {1, 48}), tp::view(y, {1, 48}));
  });
  test::check_throws<tp::BuildError>({"collectives_test.cpp", "gives int32 for elements of bool"}, [] {
    tile_test::traced([](In<int> x, Out<int> y) { y(0, 0) = tile::scan(tile::cta(32), x(0, 0) > 0, std::plus{}); });
  });
  test::check_throws<tp::BuildError>({"gives float32 for elements of int32"}, [] {
    tile_test::traced([](In<int> x, Out<int>) {
      tile::reduce(x(0, tile::whole(8)), 0, 0, [](const auto& a, const auto& b) { return a + b * 0.5F; });
    });
  });
}

TEST_CASE("a group that has no barrier, and an operator with an effect, are refused") {
  test::check_throws<tp::BuildError>({"collectives_test.cpp", "a group of 48 threads", "tile::cta"}, [] {
    tile_test::traced([](In<int> x, Out<int> y) { y(0, 0) = tile::reduce(tile::Group{48}, x(0, 0), tp::max); });
  });
  test::check_throws<tp::BuildError>({"collectives_test.cpp", "no local, branch, loop or effect"}, [] {
    tile_test::traced([](In<int> x, Out<int> y) {
      tile::scan(tile::cta(32), x(0, 0), [&](const auto& a, const auto& b) { return tp::atomic_add(y(0, 0), a) + b; });
    });
  });
}
