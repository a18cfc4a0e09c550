// What a kernel of tiles means: its edges, its variables, its effects and its launches.
#include <boost/hana/define_struct.hpp>
#include <limits>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile_test::cell;
using tile_test::cells;
using tile_test::check_tiles;
using tile_test::In;
using tile_test::Out;
using tile_test::sum_of;
using tile_test::Table;
using tile_test::untouched;

struct Tally {
  using Line = tile::Tile<int, 1>;
  BOOST_HANA_DEFINE_STRUCT(Tally, (Line, total), (tp::Local<int>, count));

  explicit Tally(const tile::Piece& columns) : total(tile::full<int>({columns}, 0)), count(0) {}

  void add(const Line& row) {
    total += row;
    count += 1;
  }
};

}  // namespace

DEVICE_TEST("what lies past an edge is not summed or written, and causes no fault, whatever was added to it") {
  const auto expected = [](int i, int j) {
    return i < 7 && j < 9 ? sum_of(9, [&](int k) { return 5000 / (cell(i, k) + 51) + 1; }) - cell(i, j) : untouched;
  };
  const Table<> positive(7, 9, [](int i, int j) { return cell(i, j) + 51; });
  check_tiles(positive, Table<>(9, 20, expected), [](In<int> x, Out<int> y) {
    const auto columns = tile::whole(x.extent(1), 20);
    for (auto rows : tile::grid(tile::cut(x.extent(0), 3))) {
      const auto values = x(rows, columns);
      // A zero would divide by zero, and then overflow.
      const auto lowest = values - 1 + std::numeric_limits<int>::min();
      y(rows, columns) = tile::sum(5000 / values + (lowest < 0), 1) - values + 51;
    }
  });
}

DEVICE_TEST("two tiles combine to the shorter extent, and an assignment changes only what its right side has") {
  const auto expected = [](int i, int j) {
    if (i == 0) return j < 3 ? cell(0, j) + cell(1, j) : untouched;
    return j >= 6 ? untouched : j < 3 ? 2 * cell(1, j) : cell(0, j);
  };
  check_tiles(cells(3, 6), Table<>(2, 8, expected), [](In<int> x, Out<int> y) {
    const auto six = tile::whole(x.extent(1), 8);
    const auto three = tile::whole(x.extent(0), 8);
    y(0, six) = x(0, six) + x(1, three);
    tile::Tile kept = x(0, six);
    kept = x(1, three);
    kept += x(1, three);
    y(1, tile::whole(8)) = kept;
  });
}

DEVICE_TEST("a saved load keeps its value, and so does a copy of a tile") {
  const auto expected = [](int i, int j) { return std::vector{2 * cell(0, j), untouched, cell(0, j), 0}[i]; };
  check_tiles(cells(1, 150), Table<>(4, 150, expected), [](In<int> x, Out<int> y) {
    const auto all = tile::whole(x.extent(1), 256);
    const auto saved = y(0, all);
    y(0, all) = x(0, all);
    tile::Tile first = y(0, all);
    y(0, all) += first;
    const auto second = first;
    first = 0;
    y(1, all) = saved;
    y(2, all) = second;
    y(3, all) = first;
  });
}

DEVICE_TEST("a side of one broadcasts, a scalar index drops its axis, and a tile of integers gathers and scatters") {
  const auto expected = [](int i, int j) { return cell((4 - i) * 2 % 5, j) + cell(4 - i, 0) * cell(1, j); };
  check_tiles(cells(5, 7), Table<>(5, 7, expected), [](In<int> x, Out<int> y) {
    for (auto [rows, columns] : tile::grid(tile::cut(5, 3), tile::cut(7, 4))) {
      const auto which = tile::indices(rows);
      y(4 - which, columns) = x(which * 2 % 5, columns) + tile::column(x(rows, 0)) * x(1, columns);
    }
  });
}

DEVICE_TEST("an effect happens once for each element, or once for the CTA if it is scalar") {
  // The warps of a CTA hold copies of a small tile, and of a reduction's result.
  const auto expected = [](int i, int j) {
    return untouched + std::vector{j < 2 ? 3 : 0,
                                   j == 0 ? 3 * sum_of(
                                                    4, [](int k) { return cell(0, k); })
                                          : 0,
                                   j == 0 ? 3 : 0, j < 3 ? 1 : 0, j < 3 ? 5 : 0}[i];
  };
  check_tiles(cells(1, 4), Table<>(5, 4, expected), [](In<int> x, Out<int> y) {
    tile::hint({.warps = 4});
    for (auto item : tile::grid(3)) {
      tile::atomic_add(y(0, tile::whole(2)), 1);
      tile::atomic_add(y(1, tile::whole(1)), tile::sum(x(0, tile::whole(4)), 0));
      const auto ticket = tp::atomic_add(y(2, 0), 1) - untouched;
      tile::atomic_add(y(3, tile::whole(1) + ticket), 1);
      y(4, item) += 5;
    }
  });
}

DEVICE_TEST("helpers, meta_class, branches and loops mix with tiles") {
  const auto expected = [](int /*i*/, int j) {
    const auto counts = [](int i) { return int{cell(i, 0) > 0}; };
    int total = sum_of(6, [&](int i) { return counts(i) * cell(i, j); });
    for (int round = 0; round < sum_of(6, counts); ++round) total *= 2;
    return total;
  };
  check_tiles(cells(6, 10), Table<>(1, 10, expected), [](In<int> x, Out<int> y) {
    for (auto columns : tile::grid(tile::cut(x.extent(1), 6))) {
      auto tally = tp::meta_class<Tally>("tally", columns);
      for (auto i : tp::serial(x.extent(0))) tp::if_(x(i, 0) > 0, [&] { tally.add(x(i, columns)); });
      tp::while_([&] { return tally.count > 0; },
                 [&] {
                   tally.total *= 2;
                   tally.count -= 1;
                 });
      y(0, columns) = tally.total;
    }
  });
}

DEVICE_TEST("each grid is a launch, and sees all that the one before has written") {
  const auto expected = [](int i, int j) { return cell(j, i) + cell(0, 0); };
  check_tiles(cells(9, 9), Table<>(9, 9, expected), [](In<int> x, Out<int> y) {
    const auto between = tp::alloc_buffer<int>({9, 9});
    const auto all = tile::whole(9);
    const auto corner = x(0, 0);
    for (auto rows : tile::grid(tile::cut(9, 2))) between(rows, all) = x(rows, all);
    for (auto rows : tile::grid(tile::cut(9, 4))) y(rows, all) = tile::transposed(between(all, rows)) + corner;
  });
}

DEVICE_TEST("no load runs ahead of a store that it reads") {
  const auto expected = [](int i, int j) {
    return untouched + sum_of(i, [&](int k) { return cell(k, (i - k) % 2 == 0 ? j : 63 - j); });
  };
  const auto body = [](In<int> x, Out<int> y) {
    tile::hint({.stages = 3});
    const auto all = tile::whole(64);
    for (auto i : tp::serial(x.extent(0))) y(i + 1, all) = tile::flip(y(i, all) + x(i, all), 0);
  };
  check_tiles(cells(5, 64), Table<>(6, 64, expected), body, test::devices(80));
}

DEVICE_TEST("the launch refuses more than a whole can hold, and writes nothing") {
  const auto run = tp::compile(tile_test::traced([](In<int> x, Out<int> y) {
                                 const auto all = tile::whole(x.extent(1), 8);
                                 y(0, all) = x(0, all);
                               }),
                               test::device());
  const tp::Tensor<int> x(test::device(), {1, 9}, cells(1, 9).values);
  const tp::Tensor<int> y(test::device(), {1, 9}, std::vector(9, 0));
  test::check_throws<tp::LaunchError>({"meaning_test.cpp", "from 0 to 8", "tile::cut"}, [&] { run(x, y); });
  CHECK(y.to_vector() == std::vector(9, 0));
}

TEST_CASE("a C++ variable that a loop over pieces changes is refused") {
  test::check_throws<tp::BuildError>({"meaning_test.cpp", "a C++ variable changes"}, [] {
    tile_test::traced([](In<int> x, Out<int> y) {
      int row = 0;
      for (auto piece : tile::cut(x.extent(1), 4)) y(row++, piece) = x(0, piece);
    });
  });
}
