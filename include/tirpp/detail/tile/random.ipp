// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011), and the distributions that are drawn from it.
#pragma once

#include <array>
#include <cstdint>
#include <numbers>

#include "tirpp/detail/trace/at_caller.hpp"
#include "tirpp/tile/random.hpp"

namespace tirpp::tile {

TIRPP_INLINE std::array<Expr<unsigned>, 4> philox(const std::array<Expr<unsigned>, 4>& counter,
                                                  const std::array<Expr<unsigned>, 2>& key, Span span) {
  const tirpp::detail::AtCaller caller(span);
  std::array<Expr<unsigned>, 4> words = counter;
  for (unsigned round = 0; round < 10; ++round) {
    const Expr<std::uint64_t> first = cast<std::uint64_t>(words[0]) * 0xD2511F53U;
    const Expr<std::uint64_t> second = cast<std::uint64_t>(words[2]) * 0xCD9E8D57U;
    words[0] = cast<unsigned>(second >> 32) ^ words[1] ^ (key[0] + round * 0x9E3779B9U);
    words[1] = cast<unsigned>(second);
    words[2] = cast<unsigned>(first >> 32) ^ words[3] ^ (key[1] + round * 0xBB67AE85U);
    words[3] = cast<unsigned>(first);
  }
  return words;
}

namespace detail {

/// The words of an even index and the next. Four neighbours have one counter, which a thread may so compute once.
struct RandomPair {
  RandomPair(const Argument& seed, const Argument& index, Span span) {
    const auto wide = [&](const Argument& given) {
      return Access::make<Expr<std::uint64_t>>(tirpp::detail::build::cast(given, dtype_of<std::uint64_t>, span));
    };
    const Expr<std::uint64_t> key = wide(seed);
    const Expr<std::uint64_t> position = wide(index);
    const auto words = philox({cast<unsigned>(position >> 2), cast<unsigned>(position >> 34), 0U, 0U},
                              {cast<unsigned>(key), cast<unsigned>(key >> 32)}, span);
    const Expr<bool> is_second = (cast<unsigned>(position) & 2U) != 0;
    even = select(is_second, words[2], words[0]);
    odd = select(is_second, words[3], words[1]);
    is_odd = (cast<unsigned>(position) & 1U) != 0;
  }

  Expr<unsigned> even;
  Expr<unsigned> odd;
  Expr<bool> is_odd;
};

inline Expr<float> fraction(const Expr<unsigned>& bits) { return cast<float>(bits >> 8) * 0x1p-24F; }

TIRPP_INLINE Expr<unsigned> bits_at(const Argument& seed, const Argument& index, Span span) {
  const tirpp::detail::AtCaller caller(span);
  const RandomPair pair(seed, index, span);
  return select(pair.is_odd, pair.odd, pair.even);
}

TIRPP_INLINE Expr<float> uniform_at(const Argument& seed, const Argument& index, Span span) {
  const tirpp::detail::AtCaller caller(span);
  return fraction(bits_at(seed, index, span));
}

TIRPP_INLINE Expr<float> normal_at(const Argument& seed, const Argument& index, Span span) {
  const tirpp::detail::AtCaller caller(span);
  const RandomPair pair(seed, index, span);
  const Expr<float> radius = sqrt(-2.0F * log((cast<float>(pair.even) + 0.5F) * 0x1p-32F));
  // A sine is the cosine of a quarter turn less.
  const Expr<float> turns = fraction(pair.odd) - select(pair.is_odd, 0.25F, 0.0F);
  return radius * cos(turns * (2 * std::numbers::pi_v<float>));
}

}  // namespace detail
}  // namespace tirpp::tile
