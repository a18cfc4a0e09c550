// Philox, and the distributions that are drawn from it.
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "tables.hpp"

namespace tile = tp::tile;

DEVICE_TEST("philox gives the known answers of Random123") {
  std::vector<unsigned> given{0,           0,           0,           0,           0,           0,
                              ~0U,         ~0U,         ~0U,         ~0U,         ~0U,         ~0U,
                              0x243F6A88U, 0x85A308D3U, 0x13198A2EU, 0x03707344U, 0xA4093822U, 0x299F31D0U};
  std::vector<unsigned> words(12);
  test::run(tp::kernel("known(x, y)",
                       [](tp::Buffer<const unsigned, 18> x, tp::Buffer<unsigned, 12> y) {
                         const auto t = tp::thread_id(3);
                         const auto at = [&](int i) { return tp::Expr<unsigned>(x(t * 6 + i)); };
                         const auto made = tile::philox({at(0), at(1), at(2), at(3)}, {at(4), at(5)});
                         for (int i = 0; i < 4; ++i) y(t * 4 + i) = made[i];
                       }),
            {given, words});
  CHECK(words == std::vector<unsigned>{0x6627E8D5U, 0xE169C58DU, 0xBC57AC4CU, 0x9B00DBD8U, 0x408F276DU, 0x41C83B0EU,
                                       0xA20BC7C6U, 0x6D5451FDU, 0xD16CFE09U, 0x94FDCCEBU, 0x5001E420U, 0x24126EA1U});
}

DEVICE_TEST("a tile draws the words of philox in order, and makes uniform and normal floats of them") {
  constexpr int count = 200;
  constexpr std::uint64_t seed = 0x0123456789ABCDEF;
  constexpr std::int64_t first = std::int64_t{5} << 34;
  std::vector<unsigned> words(count);
  test::run(tp::kernel("words(y)",
                       [](tp::Buffer<unsigned, count> y) {
                         const auto t = tp::thread_id(count / 4);
                         const auto made =
                             tile::philox({tp::cast<unsigned>(t), 5U, 0U, 0U}, {0x89ABCDEFU, 0x01234567U});
                         for (int i = 0; i < 4; ++i) y(t * 4 + i) = made[i];
                       }),
            {words});

  const auto draw = tp::kernel("draw(key, bits, y)", [](const tp::Expr<std::uint64_t>& key,
                                                        tp::Buffer<unsigned, "n"> bits, tp::Buffer<float, 2, "n"> y) {
    for (auto piece : tile::grid(tile::cut(bits.extent(0), 48))) {
      const auto indices = tile::indices(piece) + std::int64_t{first};
      bits(piece) = tile::random_bits(key, indices);
      y(0, piece) = tile::random_uniform(key, indices);
      y(1, piece) = tile::random_normal(key, indices);
    }
  });
  const tp::Tensor<unsigned> bits(test::device(), {count});
  const tp::Tensor<float> floats(test::device(), {2, count});
  tp::compile(draw, test::device())(seed, bits, floats);
  CHECK(bits.to_vector() == words);
  const std::vector<float> y = floats.to_vector();
  const auto fraction = [&](int i) { return std::ldexp(words[i] >> 8, -24); };
  int wrong = 0;
  for (int i = 0; i < count; ++i) {
    const double radius = std::sqrt(-2 * std::log(std::ldexp(words[i & ~1] + 0.5, -32)));
    const double angle = 2 * std::numbers::pi * fraction(i | 1);
    // A float's angle is good to 2^-21, and the square of the radius to 2^-22.
    const double error = std::abs(y[count + i] - radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)));
    wrong += y[i] == fraction(i) && error <= 0x1p-20 * radius + 0x1p-22 / radius ? 0 : 1;
  }
  CHECK(wrong == 0);
}
