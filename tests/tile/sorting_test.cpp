// Sorting, top-k and argmax, against the standard library's sort.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile::Order;
using tile_test::cell;
using tile_test::In;
using tile_test::Out;
using tile_test::Table;

constexpr float no_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// The columns of each row, in order.
Table<> ranking(const Table<double>& x, Order order) {
  Table<> ranks(x.rows, x.columns, [](int /*i*/, int j) { return j; });
  for (int i = 0; i < x.rows; ++i) {
    const double* row = &x.values[i * x.columns];
    const auto first = ranks.values.begin() + i * x.columns;
    std::sort(first, first + x.columns, [&](int a, int b) {
      if (std::isnan(row[a]) != std::isnan(row[b])) return std::isnan(row[b]);
      if (std::isnan(row[a]) || row[a] == row[b]) return a < b;
      return order == Order::ascending ? row[a] < row[b] : row[a] > row[b];
    });
  }
  return ranks;
}

/// Many ties, both zeros, both infinities, and NaNs of both signs.
float awkward(int i, int j) {
  constexpr std::array special{no_number, -0.0F, infinity, 0.0F, -no_number, -infinity};
  const int pick = cell(i, j) + 50;
  return pick < 24 ? special[pick % 6] : static_cast<float>(pick % 16 - 8) / 2;
}

/// The first `k` of each row, alone, with their positions, and those positions, one below the other.
template <class T>
void check_top(int columns, int capacity, int k, Order order, const std::function<double(int, int)>& value) {
  INFO(tp::dtype_of<T>.name(), ", ", k, " of ", columns, " in ", capacity);
  const Table<> ranks = ranking({3, columns, value}, order);
  const auto expected = [&](int i, int j) -> double {
    if (j >= std::min(k, columns)) return tile_test::untouched;
    const int position = ranks.values[i % 3 * columns + j];
    const double element = value(i % 3, position);
    return i >= 6 ? position : std::isnan(element) ? 1000 : i < 3 ? element + 0.0 : element;
  };
  const Table<T> given(3, columns, [&](int i, int j) { return static_cast<T>(value(i, j)); });
  tile_test::check_tiles(given, Table<double>(9, k + 1, expected), [&](In<T> x, Out<double> y) {
    const auto shown = [](const tile::Tile<double, 2>& t) { return tp::select(tp::isnan(t), 1000.0, t); };
    const auto out = tile::whole(k);
    for (auto rows : tile::grid(tile::cut(x.extent(0), 2))) {
      const auto loaded = x(rows, tile::whole(x.extent(1), capacity));
      const auto [values, positions] = tile::top_k_with_positions(loaded, 1, k, order);
      y(rows, out) = shown(tp::cast<double>(tile::top_k(loaded, -1, k, order))) + 0.0;
      y(rows + 3, out) = shown(tp::cast<double>(values));
      y(6 + rows, out) = positions;
    }
  });
}

}  // namespace

DEVICE_TEST("top_k is stable, puts a NaN last in either order, and sees only what exists") {
  check_top<float>(21, 24, 24, Order::ascending, awkward);
  check_top<float>(150, 200, 5, Order::descending, awkward);
  check_top<float>(3, 16, 4, Order::descending, awkward);
  check_top<float>(1, 1, 1, Order::ascending, awkward);
  check_top<tp::f16>(16, 16, 1, Order::descending, awkward);
  check_top<std::int8_t>(7, 8, 7, Order::ascending,
                         [](int i, int j) { return j % 3 == 0 ? 127 : cell(i, j) % 3 * 63; });
  // Some differ only in their high word, and some only in their low one.
  check_top<std::int64_t>(7, 8, 3, Order::descending,
                          [](int i, int j) { return cell(i, j) % 2 * 0x1p40 + cell(j, i); });
}

DEVICE_TEST("sort takes any axis, and a side that spans several warps") {
  const Table<> down = ranking({4, 11, [](int j, int i) { return cell(i, j); }}, Order::descending);
  const auto expected = [&](int i, int j) {
    return j < 4 ? cell(down.values[j * 11 + i], j) : down.values[(j - 4) * 11 + i];
  };
  tile_test::check_tiles(tile_test::cells(11, 4), Table<>(11, 8, expected), [](In<int> x, Out<int> y) {
    const auto rows = tile::whole(x.extent(0), 12);
    const auto columns = tile::whole(4);
    y(rows, columns) = tile::sort_with_positions(x(rows, columns), 0, Order::descending).values;
    y(rows, columns + 4) = tile::argsort(x(rows, columns), 0, Order::descending);
  });

  Table<> sorted = tile_test::cells(1, 250);
  std::ranges::sort(sorted.values);
  tile_test::check_tiles(tile_test::cells(1, 250), sorted, [](In<int> x, Out<int> y) {
    tile::hint({.warps = 4});
    const auto all = tile::whole(x.extent(1), 256);
    y(0, all) = tile::sort(x(0, all), 0);
  });
}

DEVICE_TEST("argmax and argmin take the first of equals, skip a NaN, and give -1 of nothing") {
  const auto value = [](int i, int j) -> float {
    return i == 3   ? no_number
           : i == 4 ? (j < 2 ? no_number : -infinity)
           : i == 5 ? (j == 0 ? -0.0F : 0.0F)
                    : awkward(i, j);
  };
  const Table<> up = ranking({6, 150, value}, Order::ascending);
  const Table<> down = ranking({6, 150, value}, Order::descending);
  const auto expected = [&](int i, int j) {
    return j == 2 ? -1 : j == 3 ? int{i != 3} : (j == 0 ? down : up).values[i * 150];
  };
  tile_test::check_tiles(Table<float>(6, 150, value), Table<>(6, 4, expected), [](In<float> x, Out<int> y) {
    const auto one = tile::whole(1);
    for (auto rows : tile::grid(tile::cut(6, 2))) {
      const auto values = x(rows, tile::whole(x.extent(1), 160));
      y(rows, one) = tile::argmax(values, 1);
      y(rows, one + 1) = tile::argmin(values, -1);
      y(rows, one + 2) = tile::argmax(x(rows, tile::whole(x.extent(1) - 150, 8)), 1);
      y(rows, one + 3) = tile::max_with_position(values, 1).values == tile::max(values, 1);
    }
  });
  const auto lowest = [](int /*i*/, int /*j*/) { return std::numeric_limits<int>::min(); };
  tile_test::check_tiles(Table<>(5, 3, lowest), Table<>(1, 3, [](int, int) { return 0; }), [](In<int> x, Out<int> y) {
    y(tile::whole(1), tile::whole(3)) = tile::argmax(x(tile::whole(x.extent(0), 8), tile::whole(3)), 0);
  });
}
