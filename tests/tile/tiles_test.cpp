// Layouts, and the operations on tiles, for each target.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "devices.hpp"
#include "tirpp/tile.hpp"

namespace {

namespace tile = tp::tile;
using tp::bf16;
using tp::f16;
using Index = tp::Expr<int>;
using Real = tp::Expr<float>;
template <class T>
using Matrix = tp::BufferOf<T, 2>;

/// Integers that bf16 holds, and that differ between neighbours.
float cell(int row, int column) { return static_cast<float>((row * 37 + column * 11 + row * column) % 251 - 125); }

template <class T>
std::vector<T> table(int rows, int columns, const std::function<float(int, int)>& value) {
  std::vector<T> values;
  for (int i = 0; i < rows * columns; ++i) values.emplace_back(value(i / columns, i % columns));
  return values;
}

/// Checks what `body(x, y)` leaves in a `y` of zeros, where `x` holds `cell`.
template <class T>
void check_tiles(const tp::Device& device, int rows, int columns, const std::function<float(int, int)>& expected,
                 const std::function<void(const Matrix<const T>&, const Matrix<T>&)>& body,
                 tp::Span at = tp::Span::here()) {
  const tp::Tensor<T> y(device, {rows, columns});
  tp::compile(tp::kernel("tiles(x, y)", [&](const Matrix<const T>& in, const Matrix<T>& out) { body(in, out); }),
              device)(tp::Tensor<T>(device, {rows, columns}, table<T>(rows, columns, cell)), y);
  CHECK_MESSAGE(y.to_vector() == table<T>(rows, columns, expected), "line ", at.line, " on ", device.name());
}

/// Takes the 64 by 32 at `x[3, 8]` through every memory, and to `y[1, 8]`.
template <class T, class Held>
void check_round_trip(const tp::Device& device, bool aligned, bool transposed) {
  INFO("aligned ", aligned, " transposed ", transposed);
  const int columns = aligned ? 32 : 37;
  const auto expected = [](int i, int j) { return i >= 1 && i + 2 < 60 && j >= 8 ? cell(i + 2, j) : 0; };
  check_tiles<T>(device, 60, columns, expected, [&](const Matrix<const T>& x, const Matrix<T>& y) {
    const tile::Group all = tile::cta(64);
    const tile::Global in(x, {.aligned = aligned});
    const tile::Global out(y, {.aligned = aligned});
    const tile::Shared<T> stages = transposed ? tile::Shared<T>(3, 32, 64).transposed() : tile::Shared<T>(3, 64, 32);
    const tile::Registers<Held> held(all, 64, 32);
    const tile::Registers<float> wide(all, 64, 32);
    tile::copy(stages[0], in.at(3, 8), all);
    tile::sync(all);
    tile::copy(held, stages[0]);
    tile::copy(stages[2], held);
    tile::sync(all);
    tile::copy(out.at(1, 8), stages[2], all);
    tile::sync(all);
    tile::copy(wide, out.at(1, 8));
    tile::copy(held, wide);
    tile::sync(all);
    tile::copy(out.at(1, 8), held);
  });
}

}  // namespace

TEST_CASE("a layout cuts its coordinates into digits, and a swizzled one spreads each column over all the banks") {
  const tile::Layout blocked({{2, 2}, {3, 8}}, {{2, 1}, {2, 4}});
  CHECK(std::vector{blocked.rows(), blocked.columns(), blocked(1, 1), blocked(2, 2), blocked(5, 3)} ==
        std::vector{6, 4, 3, 12, 23});
  for (const auto& [columns, swizzle] : {std::pair{16, 32}, {32, 64}, {48, 32}, {64, 128}, {192, 128}}) {
    const auto layout = tile::Layout::swizzled(24, columns, tp::dtype_of<f16>);
    CHECK(layout.swizzle() == swizzle);
    std::set<int> offsets;
    std::set<std::pair<int, int>> banks;
    for (int i = 0; i < 24 * columns; ++i) {
      offsets.insert(layout(i / columns, i % columns));
      banks.emplace(i / columns / 8 * columns + i % columns, layout(i / columns, i % columns) / 8 % 8);
    }
    CHECK((std::ssize(offsets) == 24 * columns && *offsets.rbegin() == 24 * columns - 1));
    CHECK(std::ssize(banks) == 24 * columns);
  }
  test::check_throws<tp::BuildError>({"{0, 1}"}, [] { tile::Layout({{0, 1}}, {}); });
  test::check_throws<tp::BuildError>({"not 8 of 24"}, [] { tile::Layout::swizzled(8, 12, tp::dtype_of<f16>); });
}

TEST_CASE("a layout and a fragment are drawn with a cell for each element") {
  const std::string plain = tile::to_svg(tile::Layout({{2, 3}}, {{3, 1}}));
  test::check_has(plain, {R"(<svg xmlns="http://www.w3.org/2000/svg" width="45" height="40")",
                          R"(<text x="37" y="34">5</text>)", "</svg>"});
  CHECK(std::ranges::count(plain, '\n') == 6 + 2);
  // Lane 5 has row 9 and column 3 as its last value.
  test::check_has(tile::to_svg(tile::Mma::of_warp(tp::dtype_of<f16>).c),
                  {R"(height="320")", R"(<text x="175" y="194">T5 V3</text>)"});
  test::check_throws<tp::BuildError>({"at most 65536"}, [] { tile::to_svg(tile::Layout({{1024, 1}}, {{1024, 1}})); });
}

DEVICE_TEST("a tile goes through every memory, with zeros outside its matrix and nothing written there") {
  for (const tp::Device& device : test::devices(75)) {
    check_round_trip<bf16, bf16>(device, true, false);
    check_round_trip<f16, float>(device, false, true);
    check_round_trip<float, bf16>(device, true, false);
  }
}

DEVICE_TEST("map broadcasts rows and coordinates, and reduce_rows folds into what it has") {
  const auto expected = [](int i, int j) {
    float largest = 110;
    float sum = 0.5F;
    for (int k = 0; k < 48; ++k) std::tie(largest, sum) = std::pair(std::max(largest, cell(i, k)), sum + cell(i, k));
    return cell(i, j) - largest + (sum + static_cast<float>(i)) * static_cast<float>(j) + static_cast<float>(1000 * i);
  };
  check_tiles<float>(test::device(), 128, 48, expected, [](const Matrix<const float>& x, const Matrix<float>& y) {
    const auto top = tp::warpgroup_id(1) * 128;
    const tile::Registers<f16> values(tile::warpgroup, 128, 48);
    const tile::Registers<float> result(tile::warpgroup, 128, 48);
    const tile::Rows largest(tile::warpgroup, 128);
    const tile::Rows sum(tile::warpgroup, 128);
    tile::copy(values, tile::Global(x).at(top, 0));
    tile::fill(largest, 110);
    tile::map(sum, [](const Index& i) { return tp::cast<float>(i) + 0.5F; }, tile::row_index);
    tile::reduce_rows(largest, tp::max, values);
    tile::reduce_rows(sum, std::plus{}, values);
    tile::map(
        result,
        [](const Real& value, const Real& most, const Real& total, const Index& i, const Index& j) {
          return value - most + total * j + 1000 * i;
        },
        values, largest, sum, tile::row_index, tile::column_index);
    tile::copy(tile::Global(y).at(top, 0), result);
  });
}

DEVICE_TEST("a window at any column moves the right elements") {
  for (const tp::Device& device : test::devices(75)) {
    for (const bool is_known : {true, false}) {
      const auto expected = [](int i, int j) {
        for (const auto& [to, from] : {std::pair{3, 1}, {21, 7}, {41, 7}}) {
          if (j >= to && j < to + 16) return cell(i, j - to + from);
        }
        return 0.0F;
      };
      check_tiles<f16>(device, 16, 64, expected, [&](const Matrix<const f16>& x, const Matrix<f16>& y) {
        const tile::Group all = tile::cta(32);
        const tile::Global in(x);
        const tile::Global out(y);
        const Index zero = is_known ? Index(0) : x.extent(0) - 16;
        const tile::Shared<f16> shared(16, 16);
        const tile::Registers<f16> held(all, 16, 16);
        tile::copy(shared, in.at(0, zero + 1), all);
        tile::sync(all);
        tile::copy(out.at(0, zero + 3), shared, all);
        tile::copy(held, in.at(0, zero + 7));
        tile::copy(out.at(0, zero + 21), held);
        tile::copy_async(out.at(0, zero + 41), held, shared);
        tile::finish_copies(all);
      });
    }
  }
}

DEVICE_TEST("a window that starts before its matrix stores the part that is inside") {
  const auto expected = [](int i, int j) { return i < 13 && j < 8 ? cell(i + 3, j + 8) : 0; };
  for (const tp::Device& device : test::devices(75)) {
    check_tiles<f16>(device, 16, 16, expected, [](const Matrix<const f16>& x, const Matrix<f16>& y) {
      const tile::Group all = tile::cta(32);
      const tile::Registers<f16> held(all, 16, 16);
      tile::copy(held, tile::Global(x).at(0, 0));
      tile::copy_async(tile::Global(y).at(13 - x.extent(0), -8), held, tile::Shared<f16>(16, 16));
      tile::finish_copies(all);
    });
  }
}

TEST_CASE("TMA at an odd column, and an effect in the function of a row, are refused before they run") {
  const tp::Device device = tp::Device::simulator(tp::Target::sm(90));
  const tp::Tensor<f16> x(device, {16, 64});
  const auto loads = tp::kernel("load(x, left)", [](const Matrix<const f16>& in, const Index& left) {
    tile::cta(64);
    const tile::Global from(in);
    const tile::Shared<f16> to(16, 16);
    auto pipe = tp::meta_class<tile::Pipeline>("pipe", 1, 32);
    for (auto step : tp::serial(2)) {
      tp::if_(tp::thread_id() == 32, [&] { pipe.produce({{to, from.at(0, left + step * 16)}}); });
      tp::if_(tp::warp_id() == 0, [&] {
        pipe.consume();
        pipe.release();
      });
    }
  });
  const auto load = tp::compile(loads, device);
  load(x, 8);
  test::check_throws<tp::LaunchError>({"tiles_test.cpp", "'x'", "left = 3", "16 bytes"}, [&] { load(x, 3); });

  const auto counts = [](bool by_store) {
    return tp::kernel("count(total)",
                      [=](tp::Buffer<int, 1> total) {
                        const tile::Rows rows(tile::cta(32), 16);
                        tile::fill(rows, 1);
                        tile::map(
                            rows,
                            [&](const Real& value) {
                              by_store ? total(0) += 1 : void(tp::atomic_add(total(0), 1));
                              return value;
                            },
                            rows);
                      })
        .ir();
  };
  for (const bool by_store : {false, true})
    test::check_throws<tp::BuildError>({"tiles_test.cpp", "four lanes"}, [&] { counts(by_store); });
}

DEVICE_TEST("partial rows reduce with no shuffle, and a warp can ask about its own rows") {
  const auto expected = [](int i, int /*j*/) {
    float total = 0;
    for (int j = 0; j < 32; ++j) total += cell(i, j);
    return i < 16 ? total : -total;
  };
  check_tiles<float>(test::device(), 32, 32, expected, [](const Matrix<const float>& x, const Matrix<float>& y) {
    const tile::Group all = tile::cta(64);
    const tile::Registers<float> values(all, 32, 32);
    const tile::PartialRows own(all, 32);
    const tile::Rows total(all, 32);
    tile::copy(values, tile::Global(x).at(0, 0));
    tile::fill(own, 0);
    tile::fill(total, 0);
    tile::reduce_rows(own, std::plus{}, values);
    tile::reduce_rows(total, std::plus{}, own);
    const auto is_it = [](const Real& /*value*/, const Index& i, const Index& j) { return i == 29 && j == 13; };
    tp::if_(tile::any_in_warp(is_it, values, tile::row_index, tile::column_index),
            [&] { tile::map(total, std::negate{}, total); });
    tile::map(values, std::identity{}, total);
    tile::copy(tile::Global(y).at(0, 0), values);
  });
  test::check_throws<tp::BuildError>({"PartialRows", "reduce_rows"}, [] {
    (void)tp::kernel("k", [] {
      const tile::Group all = tile::cta(32);
      tile::map(tile::Rows(all, 16), std::identity{}, tile::PartialRows(all, 16));
    }).ir();
  });
}

DEVICE_TEST("mma takes either operand either way round, in parts, and from registers") {
  // Twice `x[64:, 32:64] x[:32, 32:64]`, where `x` may be transposed.
  for (const tp::Device& device : test::devices(75)) {
    for (const bool turned : {false, true}) {
      const auto expected = [&](int i, int j) {
        float sum = 0;
        for (int k = 0; k < 32; ++k)
          sum += (turned ? cell(32 + k, 64 + i) * cell(32 + j, k) : cell(64 + i, 32 + k) * cell(k, 32 + j));
        return i < 64 && j < 32 ? 2 * sum : 0;
      };
      check_tiles<float>(device, 128, 128, expected, [&](const Matrix<const float>& x, const Matrix<float>& y) {
        const tile::Group all = tile::cta(128);
        const tile::Shared<bf16> whole(128, 128);
        for (auto i : tp::serial(128)) whole(i, tp::thread_id()) = tp::cast<bf16>(x(i, tp::thread_id()));
        tile::sync(all);
        const tile::Shared<bf16> source = turned ? whole.transposed() : whole;
        const tile::Registers<bf16> a(tile::warpgroup, 64, 32);
        const tile::Registers<float> c(tile::warpgroup, 64, 32);
        tile::copy(a, source.part(1, 1, 64, 32));
        tile::fill(c, 7);
        tile::mma(c, source.part(1, 1, 64, 32), source.part(0, 1, 32, 32), x(0, 0) > 0);
        tile::mma(c, a, source.part(0, 1, 32, 32));
        const tile::Shared<float> through(2, 64, 16);
        tile::copy_async(tile::Global(y).at(0, 0), c, through);
        tile::finish_copies(tile::warpgroup);
      });
    }
  }
}

DEVICE_TEST("mma on f16 is right in Turing's two steps, and in one from Ampere on") {
  const auto expected = [](int i, int j) {
    float sum = 0;
    for (int k = 0; k < 32; ++k) sum += cell(i, k) * cell(k, j);
    return sum;
  };
  for (const tp::Device& device : test::devices(75)) {
    check_tiles<float>(device, 32, 32, expected, [](const Matrix<const float>& x, const Matrix<float>& y) {
      const tile::Group all = tile::cta(32);
      const tile::Registers<f16> a(all, 32, 32);
      const tile::Shared<f16> b(32, 32);
      const tile::Registers<float> c(all, 32, 32);
      tile::copy(a, tile::Global(x).at(0, 0));
      tile::copy(b, a);
      tile::sync(all);
      tile::mma(c, a, b, false);
      tile::copy(tile::Global(y).at(0, 0), c);
    });
  }
}

DEVICE_TEST("pipelines and copies that follow each other need nothing between them") {
  for (const tp::Device& device : test::devices(80)) {
    check_tiles<f16>(
        device, 64, 64, [](int i, int j) { return 2 * cell(i, j); },
        [](const Matrix<const f16>& x, const Matrix<f16>& y) {
          const tile::Group all = tile::cta(128);
          const tile::Shared<f16> stages(2, 64, 16);
          const tile::Registers<float> whole(all, 64, 64);
          const tile::Registers<float> part(all, 64, 16);
          const tile::Global out(y);
          for (const int left : {0, 32}) {
            const auto load = [&](const Index& stage, const Index& step) {
              tile::copy_async(stages[stage], tile::Global(x).at(0, left + step * 16), all);
            };
            tile::prefetched(2, 2, load, [&](const Index& stage, const Index& step) {
              tile::copy(part, stages[stage]);
              tile::copy(out.at(0, left + step * 16), part);
            });
          }
          tile::copy(whole, out.at(0, 0));
          tile::copy_async(out.at(64, 0), part, stages);
          tile::copy_async(out.at(0, 0), whole, stages);
          tile::finish_copies(all);
          tile::copy(whole, out.at(0, 0));
          tile::map(whole, std::plus{}, whole, whole);
          tile::copy(out.at(0, 0), whole);
        });
  }
}

TEST_CASE("a stage that threads have read is released with a proxy fence") {
  const auto run = [](tile::ReadBy readers) {
    check_tiles<f16>(tp::Device::simulator(tp::Target::sm(90)), 16, 48, cell,
                     [&](const Matrix<const f16>& x, const Matrix<f16>& y) {
                       const tile::Shared<f16> stage(16, 16);
                       const tile::Registers<f16> held(tile::warp, 16, 16);
                       const tile::Global in(x);
                       const tile::Global out(y);
                       auto pipe = tp::meta_class<tile::Pipeline>("pipe", 1, 32);
                       for (auto left : tp::serial(0, 48, 16)) {
                         tp::if_(tp::thread_id(64) == 32, [&] { pipe.produce({{stage, in.at(0, left)}}); });
                         tp::if_(tp::thread_id() < 32, [&] {
                           tile::copy(held, stage[pipe.consume()]);
                           pipe.release(readers);
                           tile::copy(out.at(0, left), held);
                         });
                       }
                     });
  };
  run(tile::ReadBy::threads);
  CHECK(test::thrown<tp::SimulationError>([&] { run(tile::ReadBy::wgmma); }).kind() == tp::Fault::missing_proxy_fence);
}

TEST_CASE("each operation takes the best instructions of its target") {
  const auto program = tp::kernel("best(x)", [](tp::Buffer<f16, 64, 64> x) {
    const tile::Group all = tile::cta(128);
    const tile::Shared<f16> shared(64, 64);
    const tile::Registers<float> c(tile::warpgroup, 64, 64);
    tile::fill(shared, 0, all);
    tile::sync(all);
    tile::copy(shared, tile::Global(x).at(0, 0), all);
    tile::sync(all);
    tile::mma(c, shared, shared, false);
    tile::copy_async(tile::Global(x).at(0, 0), c, shared);
    tile::finish_copies(all);
  });
  const auto used = [&](int sm) {
    std::vector<std::string> found;
    for (const char* name : {"cp.async.cg", "ldmatrix", "mma.sync", "wgmma.mma", "stmatrix", "cp.async.bulk.tensor"}) {
      if (test::contains(tp::emit_cuda(program, tp::Target::sm(sm)), name)) found.emplace_back(name);
    }
    return tp::detail::join(found);
  };
  CHECK(used(75) == "ldmatrix, mma.sync");
  CHECK(used(80) == "cp.async.cg, ldmatrix, mma.sync");
  CHECK(used(90) == "cp.async.cg, wgmma.mma, stmatrix, cp.async.bulk.tensor");
  CHECK(used(100) == "cp.async.cg, ldmatrix, mma.sync, stmatrix, cp.async.bulk.tensor");
  for (const int sm : {75, 100}) CHECK(!tp::build(program, tp::Target::sm(sm)).cubin().empty());
}

TEST_CASE("a mistake with tiles is reported at the author's line") {
  const auto refused = [](const char* why, const std::function<void()>& body, tp::Span at = tp::Span::here()) {
    const auto error = test::thrown<tp::Error>(
        [&] { tp::compile(tp::kernel("one", [&] { tp::thread_id(32), body(); }), tp::Device::simulator())(); }, at);
    test::check_has(error.what(), {why, "tiles_test.cpp:"}, at);
    CHECK_MESSAGE(error.span().line - at.line <= 2, std::string(error.what()));
  };
  using Halves = tile::Shared<f16>;
  const auto floats = [](int rows, int columns) { return tile::Registers<float>(tile::warp, rows, columns); };
  refused("multiples of 16, not 8 by 16", [] { Halves(8, 16); });
  refused("needs 1 times 524288 bytes of shared memory, but sm_80 has 166912", [] { Halves(512, 512); });
  refused("needs 256 registers in each of 32 threads, but each has at most 255", [&] { floats(64, 128); });
  refused("a multiple of 64 for 128 threads, not 32", [] { tile::Rows(tile::warpgroup, 32); });
  refused("does not fit float16", [] { tile::fill(Halves(16, 16), 100'000, tile::warp); });
  refused("does not fit float16", [] { tile::fill(tile::Registers<f16>(tile::warp, 16, 16), -1e30F); });
  refused("no parts of 32 by 16", [] { static_cast<void>(Halves(48, 16).part(0, 0, 32, 16)); });
  refused("choose one with [stage]", [&] { tile::copy(floats(16, 16), Halves(2, 16, 16)); });
  refused("is 16 by 16, but the shared one is 16 by 32", [&] { tile::copy(floats(16, 16), Halves(16, 32)); });
  refused("cannot multiply 16 by 32 and 16 by 16", [&] { tile::mma(floats(16, 16), Halves(16, 32), Halves(16, 16)); });
  refused("16 columns, but another has 32", [&] { tile::copy(floats(16, 16), floats(16, 32)); });
  refused("use tile::reduce_rows", [&] { tile::map(tile::Rows(tile::warp, 16), std::identity{}, floats(16, 16)); });
  refused("is out of bounds", [] { Halves(16, 128)(16, 1) = 9; });
  refused("is out of bounds", [] { Halves(16, 128)(1, -1) = 9; });
  refused("is out of bounds", [] { tile::fill(Halves(16, 128).part(1, 0, 16, 64), 0, tile::warp); });
  refused("nothing has written it", [&] { tile::copy(floats(16, 16), Halves(16, 16)); });
  refused("for sm_80: it needs sm_90", [] { tp::meta_class<tile::Pipeline>("pipe", 2, 32); });
}

TEST_CASE("a pipeline is a meta_class, whose members take its name") {
  const auto script = tp::to_script(
      tp::kernel("named", [] { tp::meta_class<tile::Pipeline>("pipe", 2, tile::cta(32).threads).consume(); }));
  test::check_has(script, {"pipe_full", "pipe_empty", "pipe_stage", "pipe_parity"});
}
