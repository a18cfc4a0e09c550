// gemm and attention against the host reference, and what the assembler makes of them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "../../examples/reference.hpp"
#include "devices.hpp"
#include "tirpp/kernels/attention.hpp"
#include "tirpp/kernels/gemm.hpp"

namespace {

namespace kernels = tp::kernels;
using reference::widened;
using tp::bf16;
using tp::f16;
using Shape = std::vector<std::int64_t>;

/// A tensor in the middle of NaNs, which show a stray load in the result and a stray store in themselves. Its rows are
/// `gap` apart.
template <class T>
struct Padded {
  Padded(const tp::Device& device, const Shape& shape, int gap, const std::vector<T>& values = {})
      : memory(device, {strides(shape, gap)[0] * shape[0] + 16}), view(memory.view(shape, strides(shape, gap), 8)) {
    memory.copy_from(std::vector<T>(memory.size(), T(std::nanf(""))));
    if (!values.empty()) view.copy_from(values);
  }

  static Shape strides(const Shape& shape, int gap) {
    Shape all(shape.size(), 1);
    for (std::size_t d = shape.size() - 1; d-- > 0;)
      all[d] = all[d + 1] * shape[d + 1] + (d + 2 == shape.size() ? gap : 0);
    return all;
  }

  [[nodiscard]] std::vector<T> result() const {
    CHECK(std::ranges::count_if(widened(memory.to_vector()), [](double value) { return !std::isnan(value); }) ==
          view.size());
    return view.to_vector();
  }

  tp::Tensor<T> memory;
  tp::Tensor<T> view;
};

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

template <class T>
void check_attention(const tp::Device& device, reference::Heads heads, const kernels::AttentionOptions& options = {},
                     int gap = 8, double deviation = 1) {
  const auto [count, queries, keys, size] = heads;
  INFO(device.name(), ' ', queries, " queries, ", keys, " keys of ", size, options.causal ? " causal " : " ",
       options.tiles ? to_string(*options.tiles) : "");
  const auto shape = [&](std::size_t length) {
    const std::int64_t batch = count % 2 == 0 ? 2 : 1;
    return Shape{batch, static_cast<std::int64_t>(count) / batch, static_cast<std::int64_t>(length),
                 static_cast<std::int64_t>(size)};
  };
  const auto q = reference::random<T>(count * queries * size, 0, deviation, 1);
  const auto k = reference::random<T>(count * keys * size, 0, deviation, 2);
  const auto v = reference::random<T>(count * keys * size, 0, 1, 3);
  const Padded<T> out(device, shape(queries), gap);
  kernels::attention(Padded<T>(device, shape(queries), gap, q).view, Padded<T>(device, shape(keys), gap, k).view,
                     Padded<T>(device, shape(keys), gap, v).view, out.view, options);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(size)));
  CHECK(reference::excess(out.result(), reference::attention<T>(widened(q), widened(k), widened(v), heads,
                                                                options.causal, scale)) <= 1);
}

constexpr kernels::GemmTiles hopper_gemm{true, 128, 256, 64, 4, 2};
constexpr kernels::GemmTiles ampere_gemm{false, 128, 128, 32, 4};
constexpr kernels::AttentionTiles hopper_attention{true, 128, 128};
const tp::Target sm_80 = tp::Target::sm(80);
const tp::Target sm_90 = tp::Target::sm(90);

int count(const std::string& text, const std::string& part) {
  int found = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

/// The shortest loop of the PTX that has `instruction`: from a label to a branch back to it.
std::string loop_with(const std::string& ptx, const std::string& instruction) {
  std::string shortest = ptx;
  for (std::size_t label = ptx.find("\n$L__"); label != std::string::npos; label = ptx.find("\n$L__", label + 1)) {
    const std::size_t back = ptx.rfind(ptx.substr(label + 1, ptx.find(':', label) - label - 1) + ';');
    if (back == std::string::npos || back < label || back - label >= shortest.size()) continue;
    if (const std::string loop = ptx.substr(label, back - label); test::contains(loop, instruction)) shortest = loop;
  }
  REQUIRE(shortest.size() < ptx.size());
  return shortest;
}

/// The PTX, once the assembler has taken it with no spill, no serialized wgmma and no ignored setmaxnreg.
std::string cleanly_built(const tp::ir::Source& kernel, tp::Target target) {
  const tp::Binary binary = tp::build(kernel, target);
  INFO(binary.log());
  test::check_has(binary.log(), {" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"});
  for (const char* complaint : {"C75", "serialized", "ignored", "Performance Loss"})
    CHECK(!test::contains(binary.log(), complaint));
  return binary.ptx();
}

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

TEST_CASE("every tile size that tuning tries is right") {
  const tp::Device device = tp::Device::simulator(sm_90);
  for (const bool specialized : {false, true}) {
    for (const auto& tiles : kernels::detail::promising_gemm_tiles(specialized))
      check_gemm<bf16>(device, {200, 136, 72}, {.tiles = tiles});
    for (const auto& tiles : kernels::detail::promising_attention_tiles(specialized))
      check_attention<bf16>(device, {1, 200, 200, 64}, {.causal = true, .tiles = tiles});
  }
}

DEVICE_TEST("gemm and attention tune their tiles when asked, and every candidate agrees") {
  std::string lines;
  const tp::TuneOptions tune{.progress = [&](const std::string& line) { lines += line + '\n'; }};
  for (const tp::Device& device : test::devices(80)) {
    check_gemm<bf16>(device, {24, 40, 72}, {.tune = &tune});
    check_attention<bf16>(device, {1, 20, 200, 64}, {.tune = &tune});
    INFO(lines);
    test::check_has(lines, {"128x256x", "128x64 stages"});
    CHECK(!test::contains(lines, "skipped"));
  }
}

DEVICE_TEST("attention is right for any length, causal or not") {
  for (const tp::Device& device : test::devices(75)) {
    const std::size_t length = device.target().version() < 80 ? 70 : 270;
    check_attention<bf16>(device, {1, length, length, 128}, {.causal = true});
    check_attention<f16>(device, {4, 5, 70, 64}, {.scale = 0.5F});
  }
  for (const tp::Device& device : test::devices(80)) {
    check_attention<bf16>(device, {1, 130, 3, 128}, {.causal = true});
    check_attention<f16>(device, {1, 66, 400, 128});
    check_attention<f16>(device, {1, 1, 1, 64}, {.scale = 0.5F});
    check_attention<f16>(device, {2, 33, 130, 64}, {}, 1);
    check_attention<f16>(device, {1, 3, 0, 64}, {}, 1);
    check_attention<f16>(device, {1, 0, 3, 64}, {}, 1);
    // Scores in the billions, whose rounding would overflow a weight unless the largest is taken off first.
    const tp::Tensor<f16> huge(device, {1, 1, 2, 64}, std::vector<f16>(128, f16(60001)));
    const tp::Tensor<f16> out(device, {1, 1, 2, 64});
    kernels::attention(huge, huge, huge, out);
    CHECK(out.to_vector() == huge.to_vector());
    // Whole blocks of keys whose scores are minus infinity have no weight. The heads share their values.
    std::vector<f16> keys(130 * 64, f16(-std::numeric_limits<double>::infinity()));
    std::fill_n(keys.end() - 64, 64, f16(0));
    const tp::Tensor<f16> k(device, {1, 1, 130, 64}, keys);
    const tp::Tensor<f16> v(device, {1, 1, 130, 64}, test::counting<f16>(130 * 64));
    const auto twice = [](const tp::Tensor<f16>& one) { return one.view({1, 2, 130, 64}, {0, 0, 64, 1}); };
    const auto last = v.view({1, 1, 2, 64}, {0, 0, 0, 1}, 129 * 64).to_vector();
    kernels::attention(huge, k, v, out);
    CHECK(out.to_vector() == last);
    kernels::attention(huge.view({1, 2, 1, 64}), twice(k), twice(v), out.view({1, 2, 1, 64}));
    CHECK(out.to_vector() == last);
  }
}

TEST_CASE("the main loops have no bank conflict, and load each tile once for a cluster") {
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
  for (const tp::Target target : {sm_80, sm_90}) {
    const kernels::AttentionVariant variant{target == sm_90 ? hopper_attention : kernels::AttentionTiles{}};
    const auto heads = tp::view(in, {1, 1, 192, 128}, {0, 0, 128, 1});
    CHECK(tp::simulate({.optimized = true}, kernels::attention_kernel<bf16>(variant).ir(target), heads, heads, heads,
                       tp::view(out, {1, 1, 192, 128}, {0, 0, 128, 1}), 1.0F)
              .bank_conflicts() == 0);
  }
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

TEST_CASE("the assembler takes attention as it was meant") {
  const std::string hopper = cleanly_built(kernels::attention_kernel<bf16>({hopper_attention, 128, true}), sm_90);
  const std::string consumer = loop_with(hopper, "wgmma.mma_async");
  CHECK(count(consumer, "wgmma.mma_async.sync.aligned.m64n128k16") == 16);
  CHECK(count(consumer, "ex2.approx.ftz") == 66);
  CHECK(count(consumer, "cvt.rn.bf16x2.f32") == 32);
  CHECK(consumer.find("wait_group.sync.aligned 1") < consumer.find("ex2."));
  CHECK(consumer.rfind("wait_group.sync.aligned 0") < consumer.find("wgmma.mma_async"));
  const std::string ampere = loop_with(cleanly_built(kernels::attention_kernel<f16>(), sm_80), "mma.sync");
  CHECK(count(ampere, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32") == 128);
  CHECK(count(ampere, "bar.sync") == 1);
}

TEST_CASE("bad shapes and tiles are refused with their figures, before anything runs") {
  const tp::Device device = tp::Device::simulator(sm_90);
  const auto ones = [&](const Shape& shape) {
    tp::Tensor<bf16> made(device, shape);
    made.copy_from(std::vector<bf16>(made.size(), bf16(1)));
    return made;
  };
  const auto a = ones({16, 24});
  const auto b = ones({24, 32});
  const auto c = ones({16, 32});
  using test::check_throws;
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
  CHECK(c.to_vector() == ones({16, 32}).to_vector());

  const auto q = ones({1, 2, 8, 64});
  const auto out = ones({1, 2, 8, 64});
  const auto odd = ones({1, 2, 8, 80});
  check_throws<tp::LaunchError>({"64 or 128", "(1, 2, 8, 80)"},
                                [&] { kernels::attention(odd, odd, odd, ones({1, 2, 8, 80})); });
  check_throws<tp::LaunchError>({"'v'", "keys = 8", "(1, 2, 9, 64)"},
                                [&] { kernels::attention(q, q, ones({1, 2, 9, 64}), out); });
  check_throws<tp::LaunchError>({"'k'", "heads = 2"}, [&] { kernels::attention(q, ones({1, 1, 8, 64}), q, out); });
  check_throws<tp::LaunchError>({"scale", "positive"}, [&] { kernels::attention(q, q, q, out, {.scale = -1}); });
  check_throws<tp::BuildError>({"at least 2 stages"},
                               [&] { kernels::attention(q, q, q, out, {.tiles = {{true, 64, 128, 1}}}); });
  check_throws<tp::BuildError>({"224 registers", "only 232"},
                               [&] { kernels::attention(q, q, q, out, {.tiles = {{true, 128, 256}}}); });
}
