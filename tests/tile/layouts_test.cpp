// The laws of the layout algebra, on seeded random layouts.
#include <algorithm>
#include <cstddef>
#include <random>
#include <utility>
#include <vector>

#include "check.hpp"
#include "tirpp/layout/modes.hpp"

namespace {

namespace tile = tp::tile;
using tile::Coordinates;
using tile::coordinates_of;
using tile::Modes;
using tile::size_of;

struct Draw {
  int operator()(int count) { return static_cast<int>(random() % count); }

  /// Its modes may overlap, repeat, or have a size of one.
  Modes any(int axes) {
    Modes layout((*this)(5));
    for (tile::Mode& mode : layout) mode = {1 + (*this)(4), (*this)(7), (*this)(axes)};
    return layout;
  }

  /// Along each axis its modes nest, with gaps and copies, in any order.
  Modes nested(int axes) {
    Modes layout;
    std::vector<int> covered(axes, 1);
    for (int left = (*this)(5); left > 0; --left) {
      const int axis = (*this)(axes);
      const tile::Mode mode{2 + (*this)(3), covered[axis] * (*this)(3), axis};
      if (mode.stride > 0) covered[axis] = mode.size * mode.stride;
      layout.insert(layout.begin() + (*this)(static_cast<int>(layout.size()) + 1), mode);
    }
    return layout;
  }

  std::mt19937 random{15};
};

std::vector<Coordinates> table_of(const Modes& layout) {
  std::vector<Coordinates> table;
  for (int i = 0; i < size_of(layout); ++i) table.push_back(coordinates_of(layout, i));
  return table;
}

constexpr int trials = 300;

}  // namespace

TEST_CASE("an index is cut into its modes, the first fastest") {
  CHECK(coordinates_of({{2, 3, 1}, {3, 1, 0}, {2, 0}, {2, 1, 1}}, 17) == Coordinates{2, 4});
}

TEST_CASE("coalesce keeps the function, and fit finds that same form from the table alone") {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Modes layout = draw.any(3);
    const Modes fewest = tile::coalesce(layout);
    std::vector<Coordinates> table = table_of(layout);
    REQUIRE(table_of(fewest) == table);
    REQUIRE(tile::coalesce(fewest) == fewest);
    REQUIRE(tile::fit(table) == fewest);
    // The last index is the sum of earlier ones, unless there are only two.
    table.back()[3] = 1;
    REQUIRE((table.size() <= 2 || !tile::fit(table)));
  }
}

TEST_CASE("divide undoes product, and refuses what is no factor") {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Modes low = draw.any(2);
    const Modes high = draw.any(2);
    const Modes both = tile::product(low, high);
    REQUIRE(size_of(both) == size_of(low) * size_of(high));
    REQUIRE(tile::divide(both, size_of(low)) == std::pair(tile::coalesce(low), tile::coalesce(high)));
    const int count = 1 + draw(12);
    const auto parts = tile::divide(both, count);
    if (!parts) continue;
    REQUIRE(size_of(parts->first) == count);
    REQUIRE(tile::coalesce(tile::product(parts->first, parts->second)) == tile::coalesce(both));
  }
  CHECK(!tile::divide({{4, 1}, {3, 8}}, 6));
}

TEST_CASE("compose is one layout after the other, and has an identity") {
  Draw draw;
  int composed = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Modes outer = draw.any(3);
    const Modes inner = draw.nested(1);
    REQUIRE(tile::compose(outer, {{size_of(outer), 1}}) == tile::coalesce(outer));
    REQUIRE(tile::compose({{1 << 20, 1}}, inner) == tile::coalesce(inner));
    const auto both = tile::compose(outer, inner);
    if (!both) continue;
    composed += size_of(inner) > 1 ? 1 : 0;
    std::vector<Coordinates> expected = table_of(inner);
    for (Coordinates& place : expected) place = coordinates_of(outer, place[0]);
    REQUIRE(table_of(*both) == expected);
  }
  CHECK(composed > trials / 10);
  CHECK(!tile::compose({{4, 1}}, {{3, 2}}));
}

TEST_CASE("invert gives the first index at each place") {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Modes layout = trial % 2 == 0 ? draw.nested(3) : draw.any(3);
    const auto inverse = tile::invert(layout);
    REQUIRE((inverse || trial % 2 == 1));
    if (!inverse) continue;
    const std::vector<Coordinates> table = table_of(layout);
    std::vector<std::ptrdiff_t> found;
    std::vector<std::ptrdiff_t> first;
    for (const Coordinates& place : table) {
      first.push_back(std::ranges::find(table, place) - table.begin());
      found.push_back(0);
      for (std::size_t axis = 0; axis < tile::max_rank; ++axis)
        found.back() += coordinates_of((*inverse)[axis], place[axis])[0];
    }
    REQUIRE(found == first);
  }
  CHECK(!tile::invert({{3, 1}, {2, 2}}));
}
