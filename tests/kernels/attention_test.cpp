// attention against the host reference, and what the assembler makes of it.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tensor_cores.hpp"
#include "tirpp/kernels/attention.hpp"

namespace {

namespace kernels = tp::kernels;
using namespace test::tensor_cores;
using reference::widened;
using test::check_throws;
using tp::bf16;
using tp::f16;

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
  const int shift = options.diagonal == kernels::Diagonal::bottom_right ? static_cast<int>(keys - queries) : 0;
  CHECK(reference::excess(out.result(), reference::attention<T>(widened(q), widened(k), widened(v), heads,
                                                                options.causal, scale, shift)) <= 1);
}

constexpr kernels::AttentionTiles hopper_attention{true, 128, 128};

}  // namespace

DEVICE_TEST("attention is right for any length, causal or not") {
  for (const tp::Device& device : test::devices(75)) {
    const std::size_t length = device.target().version() < 80 ? 70 : 270;
    check_attention<bf16>(device, {1, length, length, 128}, {.causal = true});
    check_attention<f16>(device, {4, 5, 70, 64}, {.scale = 0.5F});
  }
  for (const tp::Device& device : test::devices(80)) {
    check_attention<bf16>(device, {1, 130, 3, 128}, {.causal = true, .diagonal = kernels::Diagonal::top_left});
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

DEVICE_TEST("causal attention has the diagonal that it is given, and guesses none") {
  for (const tp::Device& device : test::devices(80)) {
    const kernels::AttentionOptions cached{.causal = true, .diagonal = kernels::Diagonal::bottom_right};
    check_attention<f16>(device, {1, 3, 257, 64}, cached);
    // The first queries see no key, and give zeros.
    check_attention<f16>(device, {1, 60, 5, 64}, cached);
    check_attention<f16>(device, {1, 3, 70, 64}, {.causal = true, .diagonal = kernels::Diagonal::top_left});
  }
  check_attention<f16>(tp::Device::simulator(sm_90), {1, 300, 140, 64},
                       {.causal = true, .diagonal = kernels::Diagonal::bottom_right, .tiles = {{true, 64, 64, 2, 2}}});
  const auto keys = ones({1, 1, 4, 64});
  check_throws<tp::LaunchError>({"attention_test.cpp", "diagonal", "queries = 1", "keys = 4"}, [&] {
    kernels::attention(ones({1, 1, 1, 64}), keys, keys, ones({1, 1, 1, 64}), {.causal = true});
  });
}

DEVICE_TEST("a persistent attention CTA takes a second tile, however many multiprocessors there are") {
  for (const tp::Device& device : test::devices(90, 90)) {
    const auto heads = static_cast<std::size_t>(device.sm_count() / 2) + 2;
    check_attention<f16>(device, {heads, 130, 20, 64}, {.tiles = {{true, 128, 16, 2, 2}}});
    check_attention<f16>(device, {2 * heads, 2, 40, 64}, {.tiles = {{true, 64, 16}}});
  }
  // These leave no room for a second stage of queries.
  check_attention<bf16>(tp::Device::simulator(sm_90), {3, 130, 180, 128}, {.tiles = {{true, 128, 176, 2, 2}}});
}

DEVICE_TEST("attention is right while its scores rise, fall, or pass from small to huge") {
  constexpr int keys = 400;
  constexpr int size = 64;
  const auto v = reference::random<f16>(keys * size);
  // Each row's scores are its own factor times these, exactly. Some creep up under the limit, and others jump over it.
  // The first warp has all kinds, and the second only those that mostly skip the rescaling.
  std::vector<float> factors{1, -1, 0, 0x1p-4F, 0x1p-3F, 4, 16, -16, 0x1p14F, -0x1p14F};
  factors.resize(16);
  factors.insert(factors.end(), {0x1p-4F, 0x1.4p-4F, 0x1p-3F, -1});
  const auto rank = [](int key) { return static_cast<float>(key == 390 ? 384 : key - 8) / 4; };
  std::vector<f16> q(factors.size() * size);
  std::vector<f16> k(keys * size);
  for (std::size_t row = 0; row < factors.size(); ++row) q[row * size] = f16(factors[row]);
  for (int key = 0; key < keys; ++key) k[key * size] = f16(rank(std::min(key, 392)));
  reference::Bounded expected{reference::Values(q.size()), reference::Values(q.size())};
  for (std::size_t row = 0; row < factors.size(); ++row) {
    reference::Values scores(keys);
    for (int key = 0; key < keys; ++key) scores[key] = factors[row] * static_cast<double>(k[key * size]);
    const reference::Values weights = reference::softmax(scores, keys);
    for (int i = 0; i < keys * size; ++i) {
      const auto value = static_cast<double>(v[i]);
      expected.values[row * size + i % size] += weights[i / size] * value;
      // The weight's rounding to f16, and a quarter as much for its exponent's.
      expected.errors[row * size + i % size] +=
          (1.25 * reference::roundoff<f16> * weights[i / size] + reference::underflow<f16>)*std::abs(value);
    }
  }
  for (const tp::Device& device : test::devices(80)) {
    const tp::Tensor<f16> out(device, {1, 1, factors.size(), size});
    kernels::attention(tp::Tensor<f16>(device, {1, 1, factors.size(), size}, q),
                       tp::Tensor<f16>(device, {1, 1, keys, size}, k), tp::Tensor<f16>(device, {1, 1, keys, size}, v),
                       out, {.scale = 1});
    CHECK(reference::excess(out.to_vector(), expected) <= 1);
  }
}

DEVICE_TEST("a query's bits depend on no other query, and a NaN stays in its own row") {
  constexpr int length = 300;
  constexpr int size = 64;
  const auto k = reference::random<bf16>(length * size, 0, 1, 2);
  for (const tp::Device& device : test::devices(80)) {
    const auto tensor = [&](const std::vector<bf16>& values) {
      return tp::Tensor<bf16>(device, {1, 1, length, size}, values);
    };
    const auto result = [&](const std::vector<bf16>& q) {
      const auto out = tensor(q);
      kernels::attention(tensor(q), tensor(k), tensor(k), out, {.causal = true});
      return out.to_vector();
    };
    std::vector<bf16> q = reference::random<bf16>(length * size);
    const std::vector<bf16> before = result(q);
    std::fill_n(q.end() - size, size, bf16(5000));
    q[(length - 2) * size] = bf16(std::nanf(""));
    const std::vector<bf16> after = result(q);
    CHECK(std::equal(before.begin(), before.end() - 2 * size, after.begin()));
    const auto is_nan = [](bf16 value) { return std::isnan(static_cast<float>(value)); };
    CHECK(std::all_of(after.end() - 2 * size, after.end() - size, is_nan));
    CHECK(std::ranges::count_if(after, is_nan) == size);
  }
}

TEST_CASE("causal tiles each have one turn, and the shortest come last") {
  for (const int down : {1, 3, 64, 300}) {
    for (int heads = 1; heads <= 40; ++heads) {
      std::set<std::pair<int, int>> seen;
      for (int turn = 0; turn < heads * down; ++turn)
        seen.insert(kernels::detail::causal_order(turn, down, heads, 132));
      CHECK(std::ssize(seen) == heads * down);
      CHECK(std::ranges::all_of(seen, [&](std::pair<int, int> place) {
        return place.first >= 0 && place.first < heads && place.second >= 0 && place.second < down;
      }));
      CHECK(kernels::detail::causal_order(heads * down - 1, down, heads, 132).second == 0);
    }
  }
  check_attention<f16>(tp::Device::simulator(sm_90), {7, 200, 200, 64}, {.causal = true, .tiles = {{true, 64, 64}}});
}

TEST_CASE("every tiling of attention that tuning tries is right") {
  for (const bool specialized : {false, true}) {
    for (const auto& tiles : kernels::detail::promising_attention_tiles(specialized))
      check_attention<bf16>(tp::Device::simulator(sm_90), {1, 200, 200, 64}, {.causal = true, .tiles = tiles});
  }
}

DEVICE_TEST("attention tunes its tiles when asked, and every candidate agrees") {
  std::string lines;
  const tp::TuneOptions tune{.progress = [&](const std::string& line) { lines += line + '\n'; }};
  for (const tp::Device& device : test::devices(80)) {
    check_attention<bf16>(device, {1, 20, 200, 64}, {.tune = &tune});
    INFO(lines);
    test::check_has(lines, {"128x64 stages"});
    CHECK(!test::contains(lines, "skipped"));
  }
}

TEST_CASE("attention's main loops have no bank conflict") {
  const std::vector<bf16> in(192 * 128);
  std::vector<bf16> out(in.size());
  for (const tp::Target target : {sm_80, sm_90}) {
    const kernels::AttentionVariant variant{target == sm_90 ? hopper_attention : kernels::AttentionTiles{}};
    const auto heads = tp::view(in, {1, 1, 192, 128}, {0, 0, 128, 1});
    CHECK(tp::simulate({.optimized = true}, kernels::attention_kernel<bf16>(variant).ir(target), heads, heads, heads,
                       tp::view(out, {1, 1, 192, 128}, {0, 0, 128, 1}), 1.0F)
              .bank_conflicts() == 0);
  }
}

TEST_CASE("the assembler takes attention as it was meant") {
  const std::string hopper = cleanly_built(kernels::attention_kernel<bf16>({hopper_attention, 128, true}), sm_90);
  test::check_has(hopper, {"prefetch.tensormap"});
  CHECK(!test::contains(tp::build(kernels::attention_kernel<bf16>({hopper_attention, 128, true}), sm_90).log(),
                        "used 16 barriers"));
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

TEST_CASE("attention refuses bad shapes and tiles with their figures, before anything runs") {
  const auto q = ones({1, 2, 8, 64});
  const auto out = ones({1, 2, 8, 64});
  const auto odd = ones({1, 2, 8, 80});
  check_throws<tp::LaunchError>({"64 or 128", "(1, 2, 8, 80)"},
                                [&] { kernels::attention(odd, odd, odd, ones({1, 2, 8, 80})); });
  check_throws<tp::LaunchError>({"'v'", "keys = 8", "(1, 2, 9, 64)"},
                                [&] { kernels::attention(q, q, ones({1, 2, 9, 64}), out); });
  check_throws<tp::LaunchError>({"'k'", "heads = 2"}, [&] { kernels::attention(q, ones({1, 1, 8, 64}), q, out); });
  check_throws<tp::LaunchError>({"set causal"},
                                [&] { kernels::attention(q, q, q, out, {.diagonal = kernels::Diagonal::top_left}); });
  check_throws<tp::LaunchError>({"scale", "positive"}, [&] { kernels::attention(q, q, q, out, {.scale = -1}); });
  check_throws<tp::BuildError>({"at least 2 stages"},
                               [&] { kernels::attention(q, q, q, out, {.tiles = {{true, 64, 128, 1}}}); });
  check_throws<tp::BuildError>({"224 registers", "only 232"},
                               [&] { kernels::attention(q, q, q, out, {.tiles = {{true, 128, 256}}}); });
}
