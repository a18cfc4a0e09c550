// dp4a, prmt, lop3 and redux, against plain C++.
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "devices.hpp"

namespace {

using Words = std::vector<unsigned>;
using Word = tp::Expr<unsigned>;
using In = tp::Buffer<const unsigned, "n">;
using Out = tp::Buffer<unsigned, "m">;

Words random_words(std::size_t count) {
  std::mt19937 random(1);
  Words words{0x80808080, 0x80808080, 0x7FFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF};
  while (words.size() < count) words.push_back(static_cast<unsigned>(random()));
  return words;
}

/// Runs `traced` in a loop that is vectorized, where it must stay an expression.
void check_words(const std::function<Word(Word, Word, Word)>& traced,
                 const std::function<unsigned(unsigned, unsigned, unsigned)>& reference) {
  Words in = random_words(3 * 128);
  Words out(128);
  test::run(tp::kernel("words",
                       [&](const In& x, const Out& y) {
                         const auto thread = tp::thread_id(32);
                         for (auto lane : tp::vectorized(4)) {
                           const auto i = thread * 4 + lane;
                           y(i) = traced(x(3 * i), x(3 * i + 1), x(3 * i + 2));
                         }
                       }),
            {in, out});
  Words expected;
  for (std::size_t i = 0; i < in.size(); i += 3) expected.push_back(reference(in[i], in[i + 1], in[i + 2]));
  CHECK(out == expected);
}

template <class A, class B>
void check_dp4a() {
  check_words([](Word a, Word b, Word c) { return tp::cast<unsigned>(tp::dp4a<A, B>(a, b, tp::cast<int>(c))); },
              [](unsigned a, unsigned b, unsigned c) {
                const auto left = std::bit_cast<std::array<A, 4>>(a);
                return std::inner_product(left.begin(), left.end(), std::bit_cast<std::array<B, 4>>(b).begin(), c);
              });
}

/// The first 8 lanes reduce apart from the other 24.
template <class T>
void check_redux(const tp::Device& device) {
  std::vector<T> values;
  for (const unsigned word : random_words(32)) values.push_back(static_cast<T>((word | 0x0F00) & ~0xF0U));
  const tp::Tensor<T> out(device, {6, 32});
  const auto kernel = tp::kernel("redux", [](const tp::Buffer<const T, 32>& x, const tp::Buffer<T, 6, 32>& y) {
    const auto lane = tp::thread_id(32);
    const auto mask = tp::select(lane < 8, 0xFFU, ~0xFFU);
    int row = 0;
    const auto put = [&](const auto&... redux) { ((y(row++, lane) = redux(x(lane), mask)), ...); };
    put(tp::redux_add, tp::redux_min, tp::redux_max, tp::redux_and, tp::redux_or, tp::redux_xor);
  });
  tp::compile(kernel, device)(tp::Tensor<T>(device, {32}, values), out);
  std::vector<T> expected;
  const auto expect = [&](const std::function<T(T, T)>& combine) {
    expected.insert(expected.end(), 8, std::accumulate(values.begin() + 1, values.begin() + 8, values[0], combine));
    expected.insert(expected.end(), 24, std::accumulate(values.begin() + 9, values.end(), values[8], combine));
  };
  expect(std::plus<unsigned>{});  // NOLINT(modernize-use-transparent-functors): an int would overflow.
  expect([](T a, T b) { return std::min(a, b); });
  expect([](T a, T b) { return std::max(a, b); });
  expect(std::bit_and{});
  expect(std::bit_or{});
  expect(std::bit_xor{});
  CHECK(out.to_vector() == expected);
}

}  // namespace

DEVICE_TEST("dp4a takes signed and unsigned bytes, and its sum wraps") {
  check_dp4a<std::int8_t, std::int8_t>();
  check_dp4a<std::int8_t, std::uint8_t>();
  check_dp4a<std::uint8_t, std::int8_t>();
  check_dp4a<std::uint8_t, std::uint8_t>();
}

DEVICE_TEST("prmt picks bytes, or their signs") {
  check_words([](Word a, Word b, Word c) { return tp::prmt(a, b, c); },
              [](unsigned a, unsigned b, unsigned selector) {
                const auto bytes = std::bit_cast<std::array<std::int8_t, 8>>(std::array{a, b});
                std::array<std::int8_t, 4> picked{};
                for (std::int8_t& byte : picked) {
                  byte = static_cast<std::int8_t>(bytes.at(selector % 8) >> (selector % 16 < 8 ? 0 : 7));
                  selector /= 16;
                }
                return std::bit_cast<unsigned>(picked);
              });
}

DEVICE_TEST("lop3 computes the function whose table it is given") {
  const auto first = [](unsigned a, unsigned b, unsigned c) { return (a & b) | c; };
  const auto second = [](unsigned a, unsigned b, unsigned c) { return ~a ^ (b & ~c); };
  check_words(
      [&](Word a, Word b, Word c) {
        return tp::lop3(tp::lop3(a, b, c, static_cast<int>(first(0xF0, 0xCC, 0xAA))), c, b,
                        static_cast<int>(second(0xF0, 0xCC, 0xAA) & 0xFF));
      },
      [&](unsigned a, unsigned b, unsigned c) { return second(first(a, b, c), c, b); });
}

DEVICE_TEST("the default schedule gives threads to a block that has a pure instruction") {
  const auto swap = tp::kernel("swap", [](const In& x, const tp::Buffer<unsigned, "n">& y) {
    for (auto index : tp::serial(x.extent(0))) {
      tp::block("y", [&] {
        const auto [i] = tp::axis::remap<"S">(index);
        y(i) = tp::if_then_else(i > 0, tp::prmt(x(i), 0, 0x0123), 5U);
      });
    }
  });
  Words in{1, 0x11223344, 0xFF};
  Words out(3);
  test::run(swap, {in, out});
  CHECK(out == Words{5, 0x44332211, 0xFF000000});
  test::check_has(tp::emit_cuda(swap), {"threadIdx.x", "asm(\"prmt.b32"});
}

DEVICE_TEST("redux combines the lanes of its mask, as ints and as unsigneds") {
  for (const tp::Device& device : test::devices(80)) {
    check_redux<int>(device);
    check_redux<unsigned>(device);
  }
}

TEST_CASE("a redux that a lane of its mask does not reach is a fault") {
  Words out(32);
  const auto partial = tp::kernel("partial", [](const Out& y) {
    const auto lane = tp::thread_id(32);
    tp::if_(lane < 16, [&] { y(lane) = tp::redux_or(1U); });
    tp::cta_sync();
  });
  CHECK(test::thrown<tp::SimulationError>([&] { tp::simulate(partial, out); }).kind() == tp::Fault::barrier_divergence);
}

TEST_CASE("an instruction cannot size a launch, which the host works out") {
  const auto sized = tp::kernel("sized", [](const Word& n) { tp::cta_id(tp::dp4a<std::uint8_t>(n, n, 0)); });
  test::check_throws<tp::BuildError>({"may depend only on"}, [&] { static_cast<void>(sized.ir()); });
}
