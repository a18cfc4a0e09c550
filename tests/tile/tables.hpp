// Matrices on the host, and kernels of tiles that make one from another.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "devices.hpp"
#include "tirpp/tile.hpp"

namespace tile_test {

using test::device;

template <class T>
using In = const tp::BufferOf<const T, 2>&;
template <class T>
using Out = const tp::BufferOf<T, 2>&;

/// What an output holds before the kernel.
inline constexpr int untouched = 77;

/// Integers from -50 to 50, in no order.
inline int cell(int row, int column) { return (row * 37 + column * 59 + row * column * 7 + 11) % 101 - 50; }

template <class T = int>
struct Table {
  Table(int its_rows, int its_columns, const std::function<T(int, int)>& value) : rows(its_rows), columns(its_columns) {
    for (int i = 0; i < rows * columns; ++i) values.push_back(value(i / columns, i % columns));
  }

  int rows;
  int columns;
  std::vector<T> values;
};

inline Table<> cells(int rows, int columns) { return {rows, columns, cell}; }

/// The sum of `term(k)` for `k` from 0 to below `count`.
inline int sum_of(int count, const std::function<int(int)>& term) {
  int total = 0;
  for (int k = 0; k < count; ++k) total += term(k);
  return total;
}

template <class T, class U>
using Body = std::type_identity_t<std::function<void(In<T>, Out<U>)>>;

template <class T = int, class U = int>
tp::ir::PrimFunc traced(const Body<T, U>& body, tp::Target target = {}) {
  return tp::kernel("tiles(x, y)", [&](In<T> x, Out<U> y) { body(x, y); }).ir(target);
}

/// Checks that `body(x, y)` leaves the bits of `expected` in `y`: as it is written, and compiled for each of `devices`.
template <class T, class U>
void check_tiles(const Table<T>& x, const Table<U>& expected, const Body<T, U>& body,
                 const std::vector<tp::Device>& devices = {device()}, tp::Span at = tp::Span::here()) {
  INFO("line ", at.line);
  const std::vector<U> before(expected.values.size(), static_cast<U>(untouched));
  const auto compare = [&](const std::vector<U>& found, const std::string& where) {
    std::size_t i = 0;
    while (i < found.size() && std::memcmp(&found[i], &expected.values[i], sizeof(U)) == 0) ++i;  // NOLINT(bugprone-*)
    CHECK_MESSAGE(i == found.size(), where, ", y(", i / expected.columns, ", ", i % expected.columns, ") is ",
                  static_cast<double>(found.at(i)), " and not ", static_cast<double>(expected.values.at(i)));
  };
  if (device().is_simulator()) {
    std::vector<U> y = before;
    tp::simulate(traced<T, U>(body), tp::view(x.values, {x.rows, x.columns}),
                 tp::view(y, {expected.rows, expected.columns}));
    compare(y, "as written");
  }
  for (const tp::Device& each : devices) {
    const tp::Tensor<U> y(each, {expected.rows, expected.columns}, before);
    tp::compile(traced<T, U>(body, each.target()), each)(tp::Tensor<T>(each, {x.rows, x.columns}, x.values), y);
    compare(y.to_vector(), each.target().name());
  }
}

}  // namespace tile_test
