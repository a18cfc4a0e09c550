// Kernels in which one of the tile compiler's choices meets another, against their reference meaning. The inputs are
// small integers, so that no order of summation shows.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "devices.hpp"
#include "tirpp/tile.hpp"

namespace {

namespace tile = tp::tile;
using tp::f16;

constexpr int height = 80;

struct Operands {
  tp::BufferOf<const f16, 2> h;
  tp::BufferOf<const float, 2> x;
  tp::BufferOf<float, 2> y;
  tile::Piece all = tile::whole(64);

  /// Traces `body` for each piece of 64 rows.
  void each_piece(const std::function<void(const tile::Piece&)>& body) const {
    for (auto rows : tile::grid(tile::cut(x.extent(0), 64))) body(rows);
  }
};

using Whole = std::function<void(const Operands&)>;
using Part = std::function<void(const Operands&, const tile::Piece&)>;

tp::ir::PrimFunc kernel_of(const Whole& body, tp::Target target = {}) {
  return tp::kernel("meeting(h, x, y)", [&](tp::Buffer<const f16, "m", 64> h, tp::Buffer<const float, "m", 64> x,
                                            tp::Buffer<float, "m", 64> y) { body({h, x, y}); })
      .ir(target);
}

template <class T>
std::vector<T> small_integers(int count, int factor) {
  std::vector<T> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(static_cast<T>(i * factor % 13 % 5 - 2));
  return values;
}

std::vector<float> compiled_result(const Whole& body, const tp::Device& device) {
  const tp::Tensor<float> y(device, {height, 64}, std::vector<float>(height * 64UL, -7));
  tp::compile(kernel_of(body, device.target()), device)(
      tp::Tensor<f16>(device, {height, 64}, small_integers<f16>(height * 64, 7)),
      tp::Tensor<float>(device, {height, 64}, small_integers<float>(height * 64, 5)), y);
  return y.to_vector();
}

void check_whole(const Whole& body, float tolerance = 0) {
  const std::vector<f16> h = small_integers<f16>(height * 64, 7);
  const std::vector<float> x = small_integers<float>(height * 64, 5);
  const std::vector<float> before(x.size(), -7);
  std::vector<float> expected = before;
  tp::simulate(kernel_of(body), tp::view(h, {height, 64}), tp::view(x, {height, 64}), tp::view(expected, {height, 64}));
  REQUIRE(expected != before);
  for (const tp::Device& device : test::devices(75)) {
    const auto is_near = [&](float a, float b) { return std::abs(a - b) <= tolerance; };
    CHECK_MESSAGE(std::ranges::equal(compiled_result(body, device), expected, is_near), device.target().name());
  }
}

void check_pieces(const Part& body, float tolerance = 0) {
  check_whole([&](const Operands& o) { o.each_piece([&](const tile::Piece& rows) { body(o, rows); }); }, tolerance);
}

void copy_all(const Operands& o) {
  o.each_piece([&](const tile::Piece& rows) { o.y(rows, o.all) = o.x(rows, o.all); });
}

tp::ir::PrimFunc product_of(int rows, int columns, tp::Target target) {
  return tp::kernel(
             "product(a, b, c)",
             [&](tp::Buffer<const f16, "m", "k"> a, tp::Buffer<const f16, "k", "n"> b, tp::Buffer<f16, "m", "n"> c) {
               for (auto [i, j] : tile::grid(tile::cut(c.extent(0), rows), tile::cut(c.extent(1), columns))) {
                 auto sums = tile::full<float>({i, j}, 0);
                 for (auto k : tile::cut(a.extent(1), 64)) sums += tile::dot(a(i, k), b(k, j));
                 c(i, j) = tp::cast<f16>(sums);
               }
             })
      .ir(target);
}

}  // namespace

DEVICE_TEST("slices that are joined again lose no element") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    auto boxes = o.x(rows, o.all);
    auto centre = tile::slice(boxes, 1, 0, 2) * 2.0F, size = tile::slice(boxes, 1, 2, 4) * 0.5F;
    o.y(rows, tile::whole(4)) = tile::concatenate(centre - size, centre + size, 1);
  });
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    auto top = tile::slice(tile::dot(o.h(rows, o.all), o.h(o.all, o.all)), 0, 0, 8) * 2.0F;
    o.y(tile::whole(16) + rows.start(), o.all) = tile::concatenate(top, top, 0);
  });
}

DEVICE_TEST("products add to the result of a scan or of a reduction") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    auto sums = tile::scan(o.x(rows, o.all), 1, std::plus{});
    for (auto k : tile::cut(64, 32)) sums += tile::dot(o.h(rows, k), o.h(k, o.all));
    o.y(rows, o.all) = sums;
  });
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    auto sums = tile::sum(o.x(rows, o.all), 1);
    for (auto k : tile::cut(64, 32)) sums += tile::dot(o.h(rows, k), o.h(k, tile::whole(1)));
    o.y(rows, tile::whole(1)) = sums;
  });
}

DEVICE_TEST("a barrier follows the wait for a copy, though another came before it") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    o.y(rows, o.all) = 1.0F;
    o.y(rows, o.all) += tile::dot(o.h(rows, o.all), o.h(o.all, o.all));
  });
}

DEVICE_TEST("a load sees a local as it is where the load stands") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    tp::Local<int> first = 0;
    auto window = tile::generate({64, 64}, [&](auto i, auto k) { return o.h(first + i, k); });
    first += 8;
    o.y(rows, o.all) = tile::dot(window, o.h(o.all, o.all));
  });
}

DEVICE_TEST("a division that a tile kernel guards is never made") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    const tp::Expr<int> none = o.x.extent(0) / 1000;
    auto values = o.x(rows, o.all);
    o.y(rows, o.all) = values + tp::if_then_else(none > 0, values(0, 5 % none), 3.0F);
    tp::if_(none > 0, [&] {
      auto part = tile::whole(32) + 32 / none;
      o.y(rows, part) = o.x(rows, part) * 2.0F;
    });
  });
}

DEVICE_TEST("the logarithm of a softmax keeps its subnormal powers") {
  // The smallest quotient is about 2^-142, which has seven bits.
  check_pieces(
      [](const Operands& o, const tile::Piece& rows) {
        auto scores = o.x(rows, o.all) * 24.0F;
        auto powers = tp::exp(scores - tile::max(scores, 1));
        o.y(rows, o.all) = tp::log(powers / tile::sum(powers, 1));
      },
      1.0F / 64);
}

DEVICE_TEST("a softmax that is masked after its power keeps its subnormal divisor") {
  check_pieces(
      [](const Operands& o, const tile::Piece& rows) {
        auto scores = o.x(rows, o.all) * 24.0F;
        auto powers = tp::exp(scores - tile::max(scores, 1)) * tp::cast<float>(scores < -40.0F);
        o.y(rows, o.all) = powers / tile::sum(powers, 1);
      },
      1e-6F);
}

DEVICE_TEST("a reduction by the author's operator combines only values that exist, and its identity once") {
  for (const int axis : {0, 1}) {
    for (const int count : {1, 30}) {
      check_pieces(
          [&](const Operands& o, const tile::Piece& rows) {
            auto some = tile::whole(o.x.extent(0) - height + count, 64);
            auto values = o.x(rows, some);
            auto ones = tile::full<float>({rows, some}, 1);
            // The mean of two empty runs would be 0 / 0.
            const auto merge = [](auto a, auto b) {
              const tp::Expr<float> size = std::get<0>(a) + std::get<0>(b);
              const tp::Expr<float> sum = std::get<0>(a) * std::get<1>(a) + std::get<0>(b) * std::get<1>(b);
              return std::tuple(size, tp::Expr<float>(sum / size));
            };
            auto [size, mean] = tile::reduce(std::tie(ones, values), axis, std::tuple(0.0F, 0.0F), merge);
            o.y(rows, some) = values + size + mean + tile::reduce(values, axis, 100.0F, std::plus{});
          },
          1e-4F);
    }
  }
}

DEVICE_TEST("the identity of a maximum counts only in the iterations that run") {
  for (const int length : {0, 64}) {
    check_pieces([&](const Operands& o, const tile::Piece& rows) {
      auto top = tile::full<float>({rows, 1}, -5);
      for (auto k : tile::cut(o.x.extent(0) - height + length, 32))
        top = tp::max(top, tile::reduce(o.x(rows, k), 1, tp::cast<float>(32 - k.start()), tp::max));
      o.y(rows, tile::whole(1)) = top;
    });
  }
}

TEST_CASE("both variants of a tile kernel have the host check a wider view's alignment") {
  const auto widened =
      tp::kernel("widened(bytes, y)", [](tp::Buffer<const std::uint8_t, "n"> bytes, tp::Buffer<float, 64> y) {
        y(tile::whole(64)) = tp::decl_buffer<const float>({64}, bytes.data())(tile::whole(64));
      });
  const tp::Device device = tp::Device::simulator();
  const tp::Tensor<std::uint8_t> bytes(device, {260}, std::vector<std::uint8_t>(260));
  test::check_throws<tp::LaunchError>({"aligned to 4 bytes"}, [&] {
    tp::compile(widened, device)(bytes.view({256}, {1}, 1), tp::Tensor<float>(device, {64}));
  });
}

TEST_CASE("a value that TMA overwrites is not read again for a later grid") {
  const auto stale = tp::kernel("stale(a, y)", [](tp::Buffer<float, 8, 8> a, tp::Buffer<float, 64> y) {
    const tp::Expr<float> first = a(0, 0);
    tp::device_entry([&] {
      auto box = tp::alloc_shared<float>({8, 8});
      tp::tma_store(a(0, 0), box(0, 0), {{8, 8}});
    });
    for (auto piece : tile::grid(tile::cut(64, 32))) y(piece) = first;
  });
  test::check_throws<tp::CompileError>({"'a' is written before"}, [&] { tp::emit_cuda(stale, tp::Target::sm(90)); });
}

DEVICE_TEST("a sum that a loop scales by infinity is infinite") {
  check_pieces([](const Operands& o, const tile::Piece& rows) {
    auto total = tile::full<float>({rows, 1}, 0);
    for (auto step : tp::serial(2)) {
      const tp::Expr<float> factor = tp::select(step == 0, 1.0F, std::numeric_limits<float>::infinity());
      total = total * factor + tile::sum(o.x(rows, tile::whole(24)) + 3.0F, 1);
    }
    o.y(rows, tile::whole(1)) = tp::cast<float>(total > 1e30F);
  });
}

DEVICE_TEST("a tile can be assigned to itself, and a scalar be read before a grid and changed after it") {
  check_whole([](const Operands& o) {
    tp::assert_(o.y(1, 0) < 0.0F, "the output is fresh");
    o.each_piece([&](const tile::Piece& rows) {
      tile::Tile values = o.x(rows, o.all);
      const tile::Tile<float, 2>& same = values;
      values = same;
      o.y(rows, o.all) = values;
    });
  });
  check_whole([](const Operands& o) {
    auto scaled = tp::alloc_buffer<float>({height, 64});
    const tp::Expr<float> count = o.y(0, 0);
    o.each_piece([&](const tile::Piece& rows) { scaled(rows, o.all) = o.x(rows, o.all) * count; });
    o.y(0, 0) = count + scaled(1, 1);
  });
}

TEST_CASE("a row that fits the registers of fewer threads gets those") {
  const auto softmax = tp::kernel("softmax(x, y)", [](tp::Buffer<const float, "n"> x, tp::Buffer<float, "n"> y) {
    auto all = tile::whole(x.extent(0), 50304);
    auto powers = tp::exp(x(all) - tile::max(x(all), 0));
    y(all) = powers / tile::sum(powers, 0);
  });
  test::check_has(tile::explain(softmax, tp::Target::sm(80)).text(), {"16 warps compute"});
}

DEVICE_TEST("an update in place needs no barrier, and one of other elements has it") {
  const auto shifted = [](int by) {
    return [by](const Operands& o) {
      o.each_piece([&](const tile::Piece& rows) {
        o.y(rows, tile::whole(32) + by) = o.y(rows, tile::whole(32)) + o.x(rows, tile::whole(32));
      });
    };
  };
  for (const int by : {0, 4}) {
    check_whole(shifted(by));
    CHECK(test::contains(tp::emit_cuda(kernel_of(shifted(by))), "__syncthreads") == (by != 0));
  }
}

DEVICE_TEST("a product that is stored in halves has all of its edges") {
  constexpr int m = 140, n = 200, k = 8;
  const std::vector<f16> a = small_integers<f16>(m * k, 7), b = small_integers<f16>(k * n, 5);
  std::vector<float> expected(std::size_t{m} * n);
  for (int i = 0; i < m * n * k; ++i)
    expected[i / k] += static_cast<float>(a[i / k / n * k + i % k]) * static_cast<float>(b[i % k * n + i / k % n]);
  for (const tp::Device& device : test::devices(90, 90)) {
    for (const int rows : {128, 256}) {
      const tp::ir::PrimFunc kernel = product_of(rows, 384 - rows, device.target());
      test::check_has(tile::explain(kernel, device.target()).text(), {"in 4 stages by TMA", "panel"});
      const tp::Tensor<f16> c(device, {m, n});
      tp::compile(kernel, device)(tp::Tensor<f16>(device, {m, k}, a), tp::Tensor<f16>(device, {k, n}, b), c);
      CHECK(std::ranges::equal(c.to_vector(), expected, {}, [](f16 value) { return static_cast<float>(value); }));
    }
  }
}

TEST_CASE("an assertion outside any grid is checked") {
  const auto fails = [](const Whole& body) {
    test::check_throws<tp::SimulationError>({"this one"}, [&] { compiled_result(body, tp::Device::simulator()); });
  };
  fails([](const Operands& o) {
    for (auto i : tp::serial(8)) tp::assert_(o.x(0, i) < 0.0F, "this one");
    copy_all(o);
  });
  fails([](const Operands& o) {
    tp::if_(o.x.extent(0) > 16, [&] { tp::assert_(o.x.extent(0) % 128 == 0, "this one"); });
    copy_all(o);
  });
  fails([](const Operands& o) {
    copy_all(o);
    tp::assert_(o.y(0, 0) > 1000.0F, "this one");
  });
}

TEST_CASE("a piece is checked in a later grid, if the first has no work") {
  const Whole body = [](const Operands& o) {
    auto too_long = tile::whole(tp::cast<int>(o.x(0, 0)) + 40, 32);
    for (auto rows : tile::grid(tile::cut(o.x.extent(0) / 1000, 64))) o.y(rows, too_long) = 0.0F;
    o.each_piece([&](const tile::Piece& rows) { o.y(rows, too_long) = 1.0F; });
  };
  test::check_throws<tp::SimulationError>({"from 0 to 32"}, [&] { compiled_result(body, tp::Device::simulator()); });
}

TEST_CASE("a device_entry after a return_ of a tile kernel is refused") {
  const Whole body = [](const Operands& o) {
    tp::if_(o.x(0, 0) < 0.0F, [] { tp::return_(); });
    copy_all(o);
    tp::device_entry([&] { o.y(0, 0) = 77.0F; });
  };
  test::check_throws<tp::CompileError>({"no return_ before it stops"}, [&] { tp::emit_cuda(kernel_of(body)); });
}

TEST_CASE("the assertion of a piece that is as long as a cut's is proved") {
  const Whole body = [](const Operands& o) {
    o.each_piece([&](const tile::Piece& rows) { o.y(rows, o.all) = o.x(tile::whole(rows.extent(), 64), o.all); });
  };
  CHECK_FALSE(test::contains(tp::emit_cuda(kernel_of(body)), "assert"));
}
