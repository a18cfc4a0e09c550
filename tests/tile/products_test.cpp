// Whole kernels in tiles as values, on each target: products, attention, softmax, an embedding and a segmented scan.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "tables.hpp"

namespace {

namespace tile = tp::tile;
using tile_test::cell;
using tile_test::In;
using tile_test::Out;
using tile_test::sum_of;
using tile_test::Table;
using tp::f16;

/// `y = x x^T`.
template <class T>
void gram(In<T> x, Out<tile::sum_t<T>> y) {
  for (auto [rows, columns] : tile::grid(tile::cut(x.extent(0), 64), tile::cut(x.extent(0), 48))) {
    auto sums = tile::full<tile::sum_t<T>>({rows, columns}, 0);
    for (auto depth : tile::cut(x.extent(1), 32))
      sums += tile::dot(x(rows, depth), tile::transposed(x(columns, depth)));
    y(rows, columns) = sums;
  }
}

/// Every type holds these, and their sums are exact.
int small(int i, int j) { return cell(i, j) % 4; }

/// The reference meaning would take too long at these sizes.
template <class T>
void check_gram(int depth, const std::vector<tp::Device>& devices) {
  using Sum = tile::sum_t<T>;
  constexpr int rows = 68;
  const Table<T> x(rows, depth, [](int i, int j) { return static_cast<T>(small(i, j)); });
  const Table<Sum> expected(rows, rows, [&](int i, int j) {
    return static_cast<Sum>(sum_of(depth, [&](int k) { return small(i, k) * small(j, k); }));
  });
  for (const tp::Device& device : devices) {
    const tp::Tensor<Sum> y(device, {rows, rows});
    tp::compile(tile_test::traced<T, Sum>(gram<T>, device.target()), device)(
        tp::Tensor<T>(device, {rows, depth}, x.values), y);
    CHECK_MESSAGE(y.to_vector() == expected.values, tp::dtype_of<T>.name(), " on ", device.target().name());
  }
}

/// How many elements are further than `tolerance` from what is expected, or are NaNs.
int misses(const std::vector<float>& found, const Table<double>& expected, double tolerance) {
  return sum_of(expected.rows * expected.columns,
                [&](int i) { return std::abs(found[i] - expected.values[i]) <= tolerance ? 0 : 1; });
}

}  // namespace

DEVICE_TEST("one product serves every type and target, with edges on all three sides") {
  check_gram<f16>(112, test::devices(75));
  check_gram<std::int8_t>(48, test::devices(75));
  check_gram<tp::f8e4m3>(48, test::devices(80));
  check_gram<float>(36, {test::device()});
}

DEVICE_TEST("rows that are not aligned take the general variant") { check_gram<f16>(35, test::devices(80)); }

TEST_CASE("a product as written adds up only what exists") {
  const auto expected = [](int i, int j) {
    return static_cast<float>(sum_of(35, [&](int k) { return small(i, k) * small(j, k); }));
  };
  tile_test::check_tiles(Table<float>(5, 35, small), Table<float>(5, 5, expected), gram<float>, {});
}

TEST_CASE("a product gets the best instructions of its target") {
  const auto used = [](int sm) {
    const tp::Target target = tp::Target::sm(sm);
    const std::string cuda = tp::emit_cuda(tile_test::traced<f16, float>(gram<f16>, target), target);
    std::vector<std::string> found;
    for (const char* name : {"m16n8k8", "m16n8k16", "cp.async.cg", "wgmma.mma_async", "cp.async.bulk.tensor"}) {
      if (test::contains(cuda, name)) found.emplace_back(name);
    }
    return tp::detail::join(found);
  };
  CHECK(used(75) == "m16n8k8");
  CHECK(used(80) == "m16n8k16, cp.async.cg");
  CHECK(used(90) == "wgmma.mma_async, cp.async.bulk.tensor");
}

DEVICE_TEST("causal attention carries its softmax from one piece of keys to the next") {
  constexpr int length = 75;
  constexpr int size = 32;
  const auto token = [](int i, int j) { return static_cast<float>(cell(i, j)) / 64; };
  const Table<double> scores(length, length, [](int i, int j) {
    return j > i ? 0 : std::exp(sum_of(size, [&](int k) { return cell(i, k) * cell(j, k); }) / 4096.0 / 4);
  });
  const Table<double> expected(length, size, [&](int i, int j) {
    double weighted = 0;
    double total = 0;
    for (int k = 0; k < length; ++k) {
      weighted += scores.values[i * length + k] * token(k, j);
      total += scores.values[i * length + k];
    }
    return weighted / total;
  });
  const auto attend = [&](In<f16> x, Out<float> y) {
    constexpr float never = -std::numeric_limits<float>::infinity();
    const auto features = tile::whole(size);
    for (auto queries : tile::grid(tile::cut(x.extent(0), 64))) {
      const auto own = x(queries, features);
      auto top = tile::full<float>({queries, 1}, never);
      auto mass = tile::full<float>({queries, 1}, 0);
      auto mixed = tile::full<float>({queries, features}, 0);
      for (auto keys : tile::cut(queries.stop(), 32)) {
        const auto is_seen = tile::column(tile::indices(queries)) >= tile::indices(keys);
        const auto logits = tp::select(is_seen, tile::dot(own, tile::transposed(x(keys, features))) * 0.25F, never);
        const auto higher = tp::max(top, tile::max(logits, 1));
        const auto fade = tp::exp(top - higher);
        const auto shares = tp::exp(logits - higher);
        mass = mass * fade + tile::sum(shares, 1);
        mixed = mixed * fade + tile::dot(tp::cast<f16>(shares), x(keys, features));
        top = higher;
      }
      y(queries, features) = mixed / mass;
    }
  };
  const Table<f16> tokens(length, size, [&](int i, int j) { return f16(token(i, j)); });
  for (const tp::Device& device : test::devices(75)) {
    const tp::Tensor<float> y(device, {length, size});
    tp::compile(tile_test::traced<f16, float>(attend, device.target()), device)(
        tp::Tensor<f16>(device, {length, size}, tokens.values), y);
    // Each share is rounded to 11 bits, and the values are below one.
    CHECK_MESSAGE(misses(y.to_vector(), expected, 0x1p-11) == 0, device.target().name());
  }
}

TEST_CASE("a softmax moves each element once, with no bank conflict") {
  const auto softmax = [](In<float> x, Out<float> y) {
    const auto row = tile::whole(x.extent(1), 512);
    for (auto rows : tile::grid(tile::cut(x.extent(0), 2))) {
      const auto logits = x(rows, row);
      const auto powers = tp::exp(logits - tile::max(logits, 1));
      y(rows, row) = powers / tile::sum(powers, 1);
    }
  };
  const Table<float> x(3, 300, [](int i, int j) { return static_cast<float>(cell(i, j)) / 8 - 300; });
  std::vector<double> totals(3);
  for (int i = 0; i < 900; ++i) totals[i / 300] += std::exp(x.values[i] + 300.0);
  const Table<double> expected(3, 300, [&](int i, int j) { return std::exp(cell(i, j) / 8.0) / totals[i]; });
  for (const int sm : {75, 80, 90}) {
    std::vector<float> y(900);
    const tp::Report report = tp::simulate({.optimized = true, .target = tp::Target::sm(sm)},
                                           tile_test::traced<float, float>(softmax, tp::Target::sm(sm)),
                                           tp::view(x.values, {3, 300}), tp::view(y, {3, 300}));
    // The results are below 1/16, and good to a few units in their last place.
    CHECK(misses(y, expected, 0x1p-24) == 0);
    CHECK(report.global_bytes() == 2 * 900 * 4);
    CHECK(report.bank_conflicts() == 0);
  }
}

DEVICE_TEST("rows are gathered by loaded indices, and a scan runs between loaded bounds") {
  const Table<> table(5, 101, [](int i, int j) { return j == 0 ? i * 3 % 5 : cell(i, j); });
  const auto gathered = [&](int i, int j) { return table.values[i * 3 % 5 * 101 + j]; };
  const auto embed = [](In<int> x, Out<int> y) {
    for (auto [rows, columns] : tile::grid(tile::cut(y.extent(0), 3), tile::cut(y.extent(1), 72)))
      y(rows, columns) = x(x(rows, 0), columns);
  };
  tile_test::check_tiles(table, Table<>(5, 101, gathered), embed, test::devices(75));

  const std::vector starts{0, 2, 2, 299, 300};
  const Table<> marked(2, 300, [&](int i, int j) { return i == 0 ? starts[std::min(j, 4)] : cell(i, j); });
  const auto running = [&](int /*i*/, int j) {
    const int first = *(std::ranges::upper_bound(starts, j) - 1);
    return sum_of(j - first + 1, [&](int k) { return cell(1, first + k); });
  };
  const auto scan = [](In<int> x, Out<int> y) {
    for (auto segment : tile::grid(4)) {
      auto before = tp::local(0);
      for (auto piece : tile::cut(x(0, segment), x(0, segment + 1), 200)) {
        y(0, piece) = tile::cumsum(x(1, piece), 0) + before;
        before += tile::sum(x(1, piece));
      }
    }
  };
  tile_test::check_tiles(marked, Table<>(1, 300, running), scan, test::devices(75));
}
