// gemm against the host reference, and what the assembler makes of it.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "tensor_cores.hpp"
#include "tirpp/kernels/gemm.hpp"

namespace {

namespace kernels = tp::kernels;
using namespace test::tensor_cores;
using reference::widened;
using test::check_throws;
using tp::bf16;
using tp::f16;

template <class T>
std::vector<T> narrowed(const reference::Values& values) {
  return {values.begin(), values.end()};
}

struct Product {
  int m;
  int n;
  int k;
  int gap = 8;
};

template <class T>
void check_gemm(const tp::Device& device, Product size, const kernels::GemmOptions& options = {}, bool biased = false) {
  const auto [m, n, k, gap] = size;
  INFO(device.name(), ' ', m, 'x', n, 'x', k, " gap ", gap, options.transposed_b ? " transposed " : " ",
       options.tiles ? to_string(*options.tiles) : "");
  const auto left = reference::random<T>(m * k, 0, 1, 1);
  const auto right = reference::random<T>(k * n, 0, 1, 2);
  const Padded<T> a(device, {m, k}, gap, left);
  const auto b = options.transposed_b
                     ? Padded<T>(device, {n, k}, gap, narrowed<T>(reference::transpose(widened(right), k, n)))
                     : Padded<T>(device, {k, n}, gap, right);
  const Padded<T> c(device, {m, n}, gap);
  reference::Bounded expected = reference::gemm(widened(left), widened(right), m, n, k);
  if (biased) {
    const auto bias = reference::random<float>(n, 0, 4, 3);
    const auto finish = [](tp::Expr<float> sum, tp::Expr<int> row, tp::Expr<int> column,
                           tp::Buffer<const float, "n"> added, tp::Expr<float> slope) {
      return tp::max(sum + added(column), slope * tp::cast<float>(row));
    };
    kernels::gemm(a.view, b.view, c.view, kernels::Epilogue(finish, tp::Tensor<float>(device, {n}, bias), -0.125F),
                  options);
    for (int i = 0; i < m * n; ++i) {
      const int row = i / n;
      expected.errors[i] += std::abs(expected.values[i] + bias[i % n]) * reference::float_roundoff;
      expected.values[i] = std::max(expected.values[i] + bias[i % n], -0.125 * row);
    }
  } else {
    kernels::gemm(a.view, b.view, c.view, options);
  }
  CHECK(reference::excess(c.result(), expected) <= 1);
}

constexpr kernels::GemmTiles hopper_gemm{true, 128, 256, 64, 4, 2};
constexpr kernels::GemmTiles ampere_gemm{false, 128, 128, 32, 4};

}  // namespace

DEVICE_TEST("gemm is right for any m, n and k, either way round") {
  for (const tp::Device& device : test::devices(75)) {
    check_gemm<bf16>(device, {72, 136, 264});
    check_gemm<bf16>(device, {1, 8, 8, 0});
    check_gemm<f16>(device, {65, 72, 40}, {.transposed_b = true});
    for (const Product size : {Product{67, 45, 131, 1}, {1, 1, 1, 1}, {5, 3, 0, 1}, {0, 3, 5, 1}, {3, 0, 5, 1}})
      check_gemm<f16>(device, size);
  }
  for (const tp::Device& device : test::devices(80)) {
    check_gemm<bf16>(device, {33, 35, 64, 0}, {.transposed_b = true}, true);
    check_gemm<bf16>(device, {136, 144, 168}, {.tiles = ampere_gemm}, true);
  }
}

DEVICE_TEST("Hopper's gemm takes tile after tile, round its ring of stages, in clusters") {
  for (const tp::Device& device : test::devices(90, 90)) {
    check_gemm<bf16>(device, {264, 520, 200}, {.tiles = hopper_gemm});
    check_gemm<f16>(device, {130, 264, 328}, {true, hopper_gemm}, true);
    // Seven rows of tiles are two bands of three, and a rest.
    check_gemm<bf16>(device, {420, 136, 72}, {.tiles = {{true, 64, 64, 64, 2, 1, 3}}});
    check_gemm<bf16>(device, {260, 72, 72}, {.tiles = {{true, 64, 64, 32, 2, 4}}});
  }
}

DEVICE_TEST("a persistent gemm CTA takes a second tile, however many multiprocessors there are") {
  for (const tp::Device& device : test::devices(90, 90)) {
    const int columns = 32 * (device.sm_count() / 2 + 2);
    check_gemm<bf16>(device, {66, columns, 40}, {.tiles = {{true, 64, 32, 32, 2}}});
    check_gemm<bf16>(device, {66, columns, 40}, {.tiles = {{true, 64, 32, 32, 2, 2}}});
  }
}

DEVICE_TEST("gemm repacks rows that are not aligned, and takes padded ones as they are") {
  for (const tp::Device& device : test::devices(90, 90)) {
    const auto chosen = [&](int gap) {
      const Padded<bf16> square(device, {63, 63}, gap);
      return kernels::detail::choose_gemm(square.view, square.view, square.view, {});
    };
    CHECK((chosen(1).tiles.specialized && chosen(1).aligned_a && chosen(1).aligned_b && chosen(1).ragged_c));
    CHECK((chosen(0).tiles.specialized && !chosen(0).aligned_a && !chosen(0).aligned_b && !chosen(0).aligned_c));
    check_gemm<bf16>(device, {70, 135, 127, 1});
    check_gemm<f16>(device, {70, 129, 263, 0}, {.transposed_b = true}, true);
    check_gemm<bf16>(device, {130, 257, 63, 0}, {.tiles = hopper_gemm});
  }
}

DEVICE_TEST("the general gemm is right for large matrices whose rows are not aligned") {
  for (const tp::Device& device : test::devices(80, 80)) check_gemm<f16>(device, {256, 257, 35, 0});
}

DEVICE_TEST("gemm splits a long k, runs its epilogue once, and gives the same bits every time") {
  for (const tp::Device& device : test::devices(80)) {
    const bool specialized = device.target().has(tp::Feature::wgmma);
    check_gemm<bf16>(device, {70, 72, 330}, {.tiles = {{specialized, 64, 64, 64, 2, specialized ? 2 : 1, 8, 4}}}, true);
    // More parts than steps, and rows that end inside a chunk.
    check_gemm<f16>(device, {3, 37, 70, 0}, {true, {{specialized, 64, 64, 64, 2, 1, 8, 5}}});

    const Padded<f16> a(device, {2, 8192}, 0, reference::random<f16>(2 * 8192));
    const Padded<f16> c(device, {2, 2}, 0);
    CHECK(kernels::detail::choose_gemm(a.view, a.view, c.view, {true}).tiles.splits >= std::min(device.sm_count(), 16));
    check_gemm<f16>(device, {2, 2, 8192, 0}, {.transposed_b = true});
    kernels::gemm(a.view, a.view, c.view, {true});
    const std::vector<f16> first = c.result();
    kernels::gemm(a.view, a.view, c.view, {true});
    CHECK(c.result() == first);
  }
  check_gemm<f16>(tp::Device::simulator(), {5, 3, 0, 1}, {.tiles = {{false, 64, 64, 64, 2, 1, 8, 3}}});
}

TEST_CASE("gemm's tiles keep an H100 at least 0.8 full") {
  const auto fill = [](std::int64_t m, std::int64_t n, std::int64_t k) {
    const kernels::detail::GemmProblem problem{m, n, k, 132};
    return kernels::detail::GemmWaves(kernels::detail::choose_specialized_tiles(problem), problem).fill;
  };
  for (int side = 2048; side <= 8192; ++side) REQUIRE_MESSAGE(fill(side, side, side) >= 0.8, side);
  for (const int side : {4096, 5120, 8192}) {
    for (int m = 1; m <= 128; ++m) REQUIRE_MESSAGE(fill(m, side, side) >= 0.8, m, " by ", side);
  }
  CHECK(fill(256, 256, 65536) >= 0.8);
}

TEST_CASE("the tiles that gemm remembers for a shape are those that a search finds") {
  // Each round has more shapes, and the last have more than are remembered. Neighbours differ in one number.
  for (int shapes = 1; shapes <= 48; ++shapes) {
    for (int i = 0; i < shapes; ++i) {
      const kernels::detail::GemmProblem problem{64 << i % 3 * 3, 256 << i / 3 % 2 * 4, 512 << i / 6 % 2 * 5,
                                                 132 >> i / 12};
      REQUIRE(kernels::detail::choose_specialized_tiles(problem) == kernels::detail::search_specialized_tiles(problem));
    }
  }
}

TEST_CASE("every tiling of gemm that it chooses or tunes is right") {
  const tp::Device device = tp::Device::simulator(sm_90);
  for (const bool specialized : {false, true}) {
    for (const auto& tiles : kernels::detail::promising_gemm_tiles(specialized))
      check_gemm<bf16>(device, {200, 136, 72}, {.tiles = tiles});
  }
  for (kernels::GemmTiles tiles : kernels::detail::specialized_tiles) {
    tiles.cluster = 2;
    check_gemm<bf16>(device, {70, 232, 24}, {true, tiles});
  }
}

DEVICE_TEST("gemm tunes its tiles when asked, and every candidate agrees") {
  std::string lines;
  const tp::TuneOptions tune{.progress = [&](const std::string& line) { lines += line + '\n'; }};
  for (const tp::Device& device : test::devices(80)) {
    check_gemm<bf16>(device, {24, 40, 72}, {.tune = &tune});
    INFO(lines);
    test::check_has(lines, {"128x256x"});
    CHECK(!test::contains(lines, "skipped"));
  }
}

TEST_CASE("gemm's main loops have no bank conflict, and load each tile once for a cluster") {
  constexpr int side = 256;
  const std::vector<bf16> in(side * side);
  std::vector<bf16> out(side * side);
  const auto product = [&](const kernels::GemmVariant& variant, tp::Target target) {
    return tp::simulate({.optimized = true}, kernels::gemm_kernel<bf16>(variant)(target), tp::view(in, {side, side}),
                        tp::view(in, {side, side}), tp::view(out, {side, side}));
  };
  const tp::Report hopper = product({hopper_gemm}, sm_90);
  CHECK(hopper.bank_conflicts() == 0);
  CHECK(hopper.global_bytes() == 3 * side * side * sizeof(bf16));
  CHECK(hopper.float_operations() == 2 * side * side * side);
  for (const bool transposed : {false, true}) CHECK(product({ampere_gemm, transposed}, sm_80).bank_conflicts() == 0);
}

TEST_CASE("the assembler takes gemm as it was meant") {
  const std::string multiply = "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16";
  const std::string hopper = cleanly_built(kernels::gemm_kernel<bf16>({hopper_gemm}), sm_90);
  test::check_has(hopper, {"setmaxnreg.inc.sync.aligned.u32 232", "setmaxnreg.dec", ".reqnctapercluster 2, 1, 1",
                           "stmatrix", "cp.async.bulk.tensor.2d.global.shared::cta"});
  CHECK(!test::contains(hopper, "fence.proxy.async;"));
  const std::string consumer = loop_with(hopper, multiply);
  CHECK(count(consumer, multiply) == 4 * count(consumer, "wgmma.wait_group.sync.aligned 1"));
  CHECK(count(consumer, multiply) == 4 * count(consumer, "mbarrier.try_wait"));
  for (const char* absent : {"wait_group.sync.aligned 0", "ld.", "st.", "bar.sync", "div."})
    CHECK(!test::contains(consumer, absent));
  const std::string producer = loop_with(hopper, ".multicast::cluster");
  CHECK(count(producer, "cp.async.bulk.tensor.2d.shared") == 3 * count(producer, "expect_tx"));

  cleanly_built(kernels::gemm_kernel<bf16>({.tiles = hopper_gemm, .transposed_b = true, .aligned_c = false}), sm_90);

  const std::string ampere = loop_with(cleanly_built(kernels::gemm_kernel<bf16>({ampere_gemm}), sm_80), "mma.sync");
  const int steps = count(ampere, "bar.sync");
  CHECK(count(ampere, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") == 64 * steps);
  CHECK(count(ampere, "ldmatrix.sync.aligned.m8n8.x4") == 16 * steps);
  CHECK(count(ampere, "cp.async.cg") == 8 * steps);
  CHECK(count(ampere, "cp.async.wait_group 2") == steps);
}

TEST_CASE("gemm refuses bad shapes and tiles with their figures, before anything runs") {
  const auto a = ones({16, 24});
  const auto b = ones({24, 32});
  const auto c = ones({16, 32});
  check_throws<tp::LaunchError>({"'b'", "k = 24", "(16, 32)"}, [&] { kernels::gemm(a, ones({16, 32}), c); });
  check_throws<tp::LaunchError>({"'c'", "2 dimensions"}, [&] { kernels::gemm(a, b, ones({512})); });
  const auto with = [&](kernels::GemmTiles tiles) { return [=] { kernels::gemm(a, b, c, {.tiles = tiles}); }; };
  check_throws<tp::LaunchError>({"245760 bytes of shared memory", "232448"}, with({true, 128, 256, 64, 5}));
  check_throws<tp::BuildError>({"'b_tiles' needs 8 times 32768 bytes", "232448"}, with({true, 128, 256, 64, 8}));
  check_throws<tp::BuildError>({"256 registers", "only 232"}, with({true, 256, 256, 64, 2}));
  check_throws<tp::BuildError>({"128 registers", "only 128"}, with({false, 256, 256, 32, 2}));
  check_throws<tp::BuildError>({"multiples of 16", "100 by 32"}, with({false, 100}));
  check_throws<tp::BuildError>({"at least 2 stages"}, with({true, 64, 64, 64, 1}));
  check_throws<tp::CompileError>({"for sm_80", "needs sm_90"},
                                 [] { tp::emit_cuda(kernels::gemm_kernel<f16>({hopper_gemm}), sm_80); });
  check_throws<tp::BuildError>({"1 to 1024 parts"}, with({.splits = 0}));
  check_throws<tp::LaunchError>({"gemm_test.cpp", "overlaps"}, [&] { kernels::gemm(c, c, c.view({16, 16}), {true}); });
  CHECK(c.to_vector() == ones({16, 32}).to_vector());
}
