// The functions on tiles as values, each against plain host code, on tiles that are short of their capacities.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <tuple>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile_test::cell;
using tile_test::In;
using tile_test::Out;
using tile_test::sum_of;
using tile_test::Table;
using tile_test::untouched;
using Index = tp::Expr<int>;
using Matrix = tile::Tile<int, 2>;
using Cells = std::function<int(int, int)>;

/// `function` gets 5 by 10 `cell`s in a tile of 6 by 12, and must give `rows` by `columns`, and no more.
void check_function(int rows, int columns, const Cells& expected, const std::function<Matrix(const Matrix&)>& function,
                    tp::Span at = tp::Span::here()) {
  const Table<> framed(rows + 1, columns + 1,
                       [&](int i, int j) { return i < rows && j < columns ? expected(i, j) : untouched; });
  const auto body = [&](In<int> x, Out<int> y) {
    const Matrix result = function(x(tile::whole(x.extent(0), 6), tile::whole(x.extent(1), 12)));
    y(tile::whole(result.extent(0), result.capacity(0)), tile::whole(result.extent(1), result.capacity(1))) = result;
  };
  tile_test::check_tiles(tile_test::cells(5, 10), framed, body, {test::device()}, at);
}

int row_sum(int i, int count = 10) {
  return sum_of(count, [&](int j) { return cell(i, j); });
}

}  // namespace

DEVICE_TEST("operators on tiles have the rules of scalars") {
  // The same C++ runs on ints and on tiles.
  const auto mixed = [](const auto& a, const auto& b) {
    return (a + 3) * b - 1000 / (b | 1) + (a % 7 ^ (~b & 12)) + (-a >> 1) + tp::max(a, b) +
           ((a < b && !(a == 0)) || b >= 40);
  };
  check_function(
      5, 10, [&](int i, int j) { return mixed(cell(i, j), cell(i, 0)); },
      [&](const Matrix& t) { return mixed(t, tile::slice(t, 1, 0, 1)); });
  const auto updated = [](int i, int j) {
    return static_cast<int>(static_cast<float>((cell(i, j) * 2 - cell(0, 1)) * 4) * 0.375F);
  };
  check_function(5, 10, updated, [](const Matrix& t) {
    Matrix u = t;
    u += t;
    u -= t(0, 1);
    u *= 4;
    u *= 0.375F;
    return u;
  });
}

DEVICE_TEST("select, cast, reinterpret, elementwise and generate apply scalar code") {
  check_function(
      5, 10, [](int i, int j) { return cell(i, j) < 0 ? 1 : static_cast<std::int8_t>(cell(i, j) * 5); },
      [](const Matrix& t) {
        const auto signs = tp::reinterpret<int>(tp::cast<float>(t));
        return tp::select(signs < 0, 1, tp::cast<int>(tp::cast<std::int8_t>(t * 5)));
      });
  check_function(
      5, 10, [](int i, int j) { return cell(i, j) * cell(4 - i, j / 2) + 7; },
      [](const Matrix& t) {
        const auto moved =
            tile::generate({t.side(0), t.side(1)}, [&](const Index& i, const Index& j) { return t(4 - i, j / 2); });
        return tile::elementwise([](const Index& a, const Index& b, int c) { return a * b + c; }, t, moved, 7);
      });
}

DEVICE_TEST("a reduction keeps its axis, and with no axis gives a scalar") {
  check_function(
      5, 1, [](int i, int) { return row_sum(i); },
      [](const Matrix& t) { return tile::sum(tp::cast<std::int8_t>(t), -1); });
  const auto spread = [](int /*i*/, int j) {
    const std::vector column{cell(0, j), cell(1, j), cell(2, j), cell(3, j), cell(4, j)};
    return (std::ranges::max(column) - 100) * (std::ranges::min(column) + 100);
  };
  check_function(1, 10, spread, [](const Matrix& t) { return tile::max(t - 100, 0) * tile::min(t + 100, 0); });
  const auto votes = [](int i, int /*j*/) {
    const auto above = [&](int least) { return sum_of(10, [&](int j) { return int{cell(i, j) > least}; }); };
    return int{above(42) > 0} + 2 * int{above(-45) == 10};
  };
  check_function(5, 1, votes, [](const Matrix& t) { return tile::any(t > 42, 1) + 2 * tile::all(t > -45, 1); });
  const std::vector<int> all = tile_test::cells(5, 10).values;
  const int whole = sum_of(5, [](int i) { return row_sum(i); }) + 1000 * std::ranges::max(all) + std::ranges::min(all);
  check_function(
      1, 1, [&](int, int) { return whole + 1; },
      [](const Matrix& t) {
        return tile::full<int>(
            {1, 1}, tile::sum(t) + 1000 * tile::max(t) + tile::min(t) + tile::all(t > -51) + tile::any(t > 50));
      });
}

DEVICE_TEST("max skips a NaN, and is minus infinity of nothing") {
  const auto value = [](int i, int j) { return i == 0 && j == 1 ? -3.0F : std::numeric_limits<float>::quiet_NaN(); };
  const auto expected = [](int i, int) { return i == 0 ? -3.0F : -std::numeric_limits<float>::infinity(); };
  tile_test::check_tiles(Table<float>(2, 3, value), Table<float>(2, 1, expected), [](In<float> x, Out<float> y) {
    y(tile::whole(2), tile::whole(1)) = tile::max(x(tile::whole(2), tile::whole(x.extent(1), 4)), 1);
  });
}

DEVICE_TEST("reduce and scan take the author's operator, and several tiles at once") {
  const auto folded = [](int i, int /*j*/) {
    int bits = 0;
    for (int j = 0; j < 10; ++j) bits ^= cell(i, j);
    return bits * 100 + 10;
  };
  check_function(5, 1, folded, [](const Matrix& t) {
    const auto ones = tile::full<int>({t.side(1)}, 1);
    const auto [bits, count] = tile::reduce(std::tie(t, ones), 1, std::tuple(0, 0), [](const auto& a, const auto& b) {
      return std::tuple(std::get<0>(a) ^ std::get<0>(b), std::get<1>(a) + std::get<1>(b));
    });
    return bits * 100 + count;
  });
  check_function(
      5, 10, [](int i, int j) { return sum_of(i + 1, [&](int k) { return int{cell(k, j) > 0}; }); },
      [](const Matrix& t) { return tile::cumsum(t > 0, 0); });
  // A running sum that starts again at each negative element.
  const auto restarted = [](int i, int j) {
    int total = 0;
    for (int k = 0; k <= j; ++k) total = (cell(i, k) < 0 ? 0 : total) + cell(i, k);
    return total;
  };
  check_function(5, 10, restarted, [](const Matrix& t) {
    const auto starts = t < 0;
    return std::get<0>(tile::scan(std::tie(t, starts), 1, [](const auto& earlier, const auto& later) {
      const auto& [value, restarts] = later;
      return std::tuple(tp::select(restarts, value, std::get<0>(earlier) + value), std::get<1>(earlier) || restarts);
    }));
  });
}

DEVICE_TEST("the shapes of tiles change as in NumPy") {
  check_function(10, 5, [](int i, int j) { return cell(j, i); }, [](const Matrix& t) { return tile::transposed(t); });
  check_function(
      5, 3, [](int i, int j) { return cell(i, 1 + 3 * j); },
      [](const Matrix& t) { return tile::slice(t, 1, 1, 12, 3); });
  check_function(
      10, 10, [](int i, int j) { return i < 5 ? cell(i, j) : cell(9 - i, j); },
      [](const Matrix& t) { return tile::concatenate(t, tile::flip(t, 0), 0); });
  check_function(
      5, 30, [](int i, int j) { return cell(i, j / 3); }, [](const Matrix& t) { return tile::repeat(t, 1, 3); });
  // Each row of 8 becomes two of 4, which interleave.
  check_function(
      5, 8, [](int i, int j) { return cell(i, j % 2 * 4 + j / 2); },
      [](const Matrix& t) {
        return tile::reshape(tile::permute(tile::reshape(tile::slice(t, 1, 0, 8), {6, 2, 4}), {0, 2, 1}), {6, 8});
      });
  const auto gram = [](int i, int j) { return sum_of(10, [&](int k) { return cell(i, k) * cell(j, k); }); };
  check_function(5, 5, gram,
                 [](const Matrix& t) { return tile::squeeze(tile::sum(tile::expand_dims(t, 1) * t, 2), -1); });
  check_function(
      5, 10, [](int i, int j) { return cell(i, (cell(0, j) + 50) % 10); },
      [](const Matrix& t) { return tile::take_along(t, (tile::slice(t, 0, 0, 1) + 50) % 10, 1); });
}

DEVICE_TEST("unpack gives the fields of each element from the lowest, with its sign") {
  const auto nibble = [](int i, int j) { return cell(i, j / 2) >> j % 2 * 4 & 15; };
  check_function(
      5, 20, [&](int i, int j) { return (nibble(i, j) ^ 8) - 8; },
      [](const Matrix& t) { return tile::unpack<4>(tp::cast<std::int8_t>(t)); });
  check_function(5, 20, nibble, [](const Matrix& t) { return tile::unpack<4>(tp::cast<std::uint8_t>(t)); });
}

DEVICE_TEST("a piece has its indices, and moves and divides") {
  const auto expected = [](int i, int j) {
    return j < 4 ? untouched : cell(i, j / 4) + 100 * j + 10'000 * std::min(j + 8 - (j - 4) % 8, 18) + cell(i, j - 4);
  };
  tile_test::check_tiles(tile_test::cells(2, 18), Table<>(2, 18, expected), [](In<int> x, Out<int> y) {
    for (auto [i, piece] : tile::grid(2, tile::cut(4, x.extent(1), 8))) {
      y(i, piece) = tile::repeat(x(i, piece.divided(4)), 0, 4) + 100 * tile::indices(piece) + 10'000 * piece.stop() +
                    x(i, piece - 4);
    }
  });
}

DEVICE_TEST("each atomic updates each element once") {
  const auto expected = [](int i, int j) {
    const int a = cell(0, j);
    const int b = cell(1, j);
    return std::vector{untouched + a + b,
                       std::min({untouched, a, b}),
                       std::max({untouched, 2 * a, 2 * b}),
                       untouched & a & b,
                       untouched | a | b,
                       untouched ^ a ^ b,
                       5}[i];
  };
  tile_test::check_tiles(tile_test::cells(2, 9), Table<>(7, 9, expected), [](In<int> x, Out<int> y) {
    for (auto [i, piece] : tile::grid(2, tile::cut(x.extent(1), 6))) {
      const auto values = x(i, piece);
      tile::atomic_add(y(0, piece), values);
      tile::atomic_min(y(1, piece), values);
      tile::atomic_max(y(2, piece), 2 * values);
      tile::atomic_and(y(3, piece), values);
      tile::atomic_or(y(4, piece), values);
      tile::atomic_xor(y(5, piece), values);
      tile::atomic_store(y(6, piece), 5);
    }
  });
}
