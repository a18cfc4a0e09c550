// Random numbers from Philox4x32-10, for scalars and for tiles.
//
// Each is a function of a seed and an index alone, so it does not depend on the threads or on the sizes of the pieces,
// and a backward pass can draw the same numbers again.
#pragma once

#include <array>
#include <concepts>

#include "tirpp/tile/value.hpp"

namespace tirpp::tile {

/// The four words that Philox4x32-10 makes of a counter and a key.
std::array<Expr<unsigned>, 4> philox(const std::array<Expr<unsigned>, 4>& counter,
                                     const std::array<Expr<unsigned>, 2>& key, Span span = Span::here());

namespace detail {

Expr<unsigned> bits_at(const Argument& seed, const Argument& index, Span span);
Expr<float> uniform_at(const Argument& seed, const Argument& index, Span span);
Expr<float> normal_at(const Argument& seed, const Argument& index, Span span);

template <auto Draw>
struct RandomFunction {
  auto operator()(const Integer& seed, const Integer& index, Span span = Span::here()) const {
    return Draw(seed, index, span);
  }

  template <class Seed, class Index>
    requires tirpp::detail::WithTiles<Seed, Index> &&
             tirpp::detail::must_be_a_scalar_integer<tirpp::detail::scalar_of<Seed>> &&
             tirpp::detail::must_be_a_scalar_integer<tirpp::detail::scalar_of<Index>>
  auto operator()(const Seed& seed, const Index& index, Span span = Span::here()) const {
    return on_tiles(span, *this, seed, index);
  }
};

}  // namespace detail

/// `random_bits(seed, index)` is an `unsigned`, or a tile of them if either is a tile. Both are integers of up to 64
/// bits. It is word `index % 4` of `philox` with the counter `index / 4` and the key `seed`, low words first.
inline constexpr detail::RandomFunction<detail::bits_at> random_bits;
/// `random_uniform(seed, index)` is a float from 0 to below 1, made of the high 24 of those bits.
inline constexpr detail::RandomFunction<detail::uniform_at> random_uniform;
/// `random_normal(seed, index)` is a standard normal float, by Box-Muller from the bits of an even index and the next.
/// Its magnitude is below 6.8.
inline constexpr detail::RandomFunction<detail::normal_at> random_normal;

}  // namespace tirpp::tile

#ifndef TIRPP_PREBUILT
#include "tirpp/detail/tile/random.ipp"
#endif
