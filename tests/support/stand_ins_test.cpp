// The stand-ins for standard containers and algorithms, each beside the standard one.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "check.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace {

using tp::detail::Closure;
using tp::detail::HashMap;
using tp::detail::Map;
using tp::detail::Vector;
namespace ranges = tp::detail::ranges;

/// It counts its instances, cannot be moved as bytes, and throws from a chosen copy.
struct Counted {
  static inline int alive = 0;
  static inline int copies_left = -1;

  Counted(int given = 0) : value(given) { ++alive; }
  Counted(const Counted& other) : value(other.value) {
    const bool fails = copies_left == 0;
    if (copies_left >= 0) --copies_left;
    if (fails) throw std::runtime_error("the chosen copy");
    ++alive;
  }
  Counted(Counted&& other) noexcept : value(std::exchange(other.value, -1)) { ++alive; }
  Counted& operator=(Counted other) noexcept {
    value = other.value;
    return *this;
  }
  ~Counted() { alive -= self == this ? 1 : 1000; }
  bool operator==(const Counted& other) const { return value == other.value; }
  bool operator<(const Counted& other) const { return value < other.value; }

  int value;
  const Counted* self = this;
};

template <class T>
void compare_vectors() {
  std::minstd_rand random(1);
  Vector<T> own;
  std::vector<T> standard;
  for (int step = 0; step < 4000; ++step) {
    const auto choice = random() % 12;
    const auto at = static_cast<std::ptrdiff_t>(random() % (own.size() + 1));
    const auto stop = at + static_cast<std::ptrdiff_t>(random() % (own.size() + 1 - at));
    const std::size_t count = random() % 20;
    const T item(step % 100);
    const std::vector<T> more(count % 4, item);
    const Vector<T> own_before = own;
    const std::vector<T> standard_before = standard;
    const auto change = [&]<class List>(List& list) {
      switch (choice) {
        case 0: list.push_back(item); break;
        case 1: list.push_back(list.empty() ? item : list.front()); break;
        case 2: list.emplace_back(list.empty() ? item : list.back()); break;
        case 3: list.insert(list.begin() + at, list.empty() ? item : list.back()); break;
        case 4: list.insert(list.begin() + at, more.begin(), more.end()); break;
        case 5: list.insert(list.begin() + at, {item, T(7)}); break;
        case 6: list.erase(list.begin() + at, list.begin() + stop); break;
        case 7: list.resize(count); break;
        case 8: list.resize(count, list.empty() ? item : list.back()); break;
        case 9: list.assign(count, item); break;
        case 10: list = List(list.begin() + at, list.end()); break;
        default: list.reserve(count);
      }
    };
    change(own);
    change(standard);
    REQUIRE(std::equal(own.begin(), own.end(), standard.begin(), standard.end()));
    REQUIRE((own == own_before) == (standard == standard_before));
    REQUIRE((own < own_before) == (standard < standard_before));
  }
  CHECK_THROWS_AS(static_cast<void>(own.at(own.size())), std::out_of_range);
  CHECK_THROWS_AS(own.reserve(SIZE_MAX), std::length_error);
}

TEST_CASE("a Vector agrees with std::vector, also when it is given its own items") {
  compare_vectors<std::uint8_t>();
  compare_vectors<int>();
  compare_vectors<Counted>();
  CHECK(Counted::alive == 0);
}

TEST_CASE("a copy that throws changes no container, and leaks nothing") {
  {
    Vector<Counted> list{1, 2, 3};
    const Vector<Counted> more{4, 5, 6};
    Map<int, Counted> map;
    HashMap<int, Counted> hash_map;
    for (const int key : {1, 2, 3}) map[key] = hash_map[key] = key;
    const Closure<int()> closure = [list] { return list.back().value; };
    const auto fails_at = [&](int copy, const std::function<void()>& work) {
      const int alive = Counted::alive;
      Counted::copies_left = copy;
      CHECK_THROWS_AS(work(), std::runtime_error);
      CHECK(Counted::alive == alive);
      CHECK(list == Vector<Counted>{1, 2, 3});
      CHECK((map.size() == 3 && hash_map.size() == 3 && closure() == 3));
    };
    fails_at(0, [&] { list.push_back(more[0]); });
    for (int copy = 0; copy < 3; ++copy) {
      fails_at(copy, [&] { list.insert(list.begin() + 1, more.begin(), more.end()); });
      fails_at(copy, [&] { list = more; });
      fails_at(copy, [&] { list = Vector<Counted>(3, Counted(9)); });
      fails_at(copy, [&] { map = Map<int, Counted>(map); });
      fails_at(copy, [&] { hash_map = HashMap<int, Counted>(hash_map); });
      fails_at(copy, [&] { static_cast<void>(Closure<int()>(closure)); });
    }
  }
  CHECK(Counted::alive == 0);
}

TEST_CASE("a Map agrees with std::map, and its entries stay in place") {
  std::minstd_rand random(1);
  Map<int, int> own;
  std::map<int, std::pair<int, const int*>> standard;
  const auto same = [&](auto found, auto expected) {
    return found == own.end() ? expected == standard.end()
                              : expected != standard.end() && &found->second == expected->second.second;
  };
  for (int step = 0; step < 5000; ++step) {
    const auto key = static_cast<int>(random() % 100);
    REQUIRE(same(own.find(key), standard.find(key)));
    REQUIRE(same(own.lower_bound(key), standard.lower_bound(key)));
    REQUIRE(same(own.upper_bound(key), standard.upper_bound(key)));
    if (step % 500 == 499) {
      own.erase_if([](const auto& entry) { return entry.second % 3 == 0; });
      std::erase_if(standard, [](const auto& entry) { return entry.second.first % 3 == 0; });
    } else if (random() % 3 == 0) {
      own.erase(key);
      standard.erase(key);
    } else {
      const auto [entry, is_new] = own.try_emplace(key, step);
      REQUIRE(is_new == standard.try_emplace(key, step, &entry->second).second);
    }
    REQUIRE(own.size() == standard.size());
  }
  CHECK(own.last()->first == standard.rbegin()->first);
  const Map<int, int> copy = own;
  auto expected = standard.begin();
  for (const auto& [key, value] : copy) {
    REQUIRE((key == expected->first && value == expected->second.first));
    ++expected;
  }
  CHECK(expected == standard.end());
}

/// It counts the comparisons.
struct Compared {
  static inline std::size_t comparisons = 0;
  int value;
  bool operator<(const Compared& other) const { return ++comparisons, value < other.value; }
};

TEST_CASE("a Set and a sort take n log n comparisons of keys that are in order, reversed or equal") {
  constexpr int count = 4096;
  for (const int step : {1, -1, 0}) {
    tp::detail::Set<Compared> set;
    Vector<Compared> list;
    for (int i = 0; i < count; ++i) list.push_back({i * step});
    Compared::comparisons = 0;
    for (const Compared& key : list) set.insert(key);
    for (const Compared& key : list) REQUIRE(set.contains(key));
    ranges::sort(list);
    CHECK(Compared::comparisons < 6 * count * std::bit_width(unsigned{count}));
    CHECK(std::ranges::is_sorted(list, {}, &Compared::value));
  }
}

template <class Key>
void compare_hash_maps(Key (*key_of)(int)) {
  std::minstd_rand random(1);
  HashMap<Key, int> own;
  std::map<Key, int> standard;
  for (int step = 0; step < 5000; ++step) {
    const Key key = key_of(static_cast<int>(random() % 200) - 100);
    REQUIRE(own.contains(key) == standard.contains(key));
    if (random() % 3 == 0) {
      REQUIRE(own.erase(key) == (standard.erase(key) == 1));
    } else {
      REQUIRE((own[key] += step) == (standard[key] += step));
    }
  }
  std::map<Key, int> seen;
  HashMap<Key, int>(own).for_each([&](const auto& entry) { seen[entry.first] += entry.second; });
  CHECK((seen == standard));
  own.clear();
  CHECK((own.empty() && !own.contains(standard.begin()->first)));
}

TEST_CASE("a HashMap agrees with std::map") {
  compare_hash_maps<std::int64_t>([](int key) { return std::int64_t{key}; });
  compare_hash_maps<std::string>([](int key) { return std::to_string(key); });
}

TEST_CASE("a Closure owns a copy of its callable, as a std::function does") {
  const auto owned = std::make_shared<int>(10);
  {
    Closure<int(int)> small = [sum = 0](int more) mutable { return sum += more; };
    Closure<int(int)> large = [owned, sum = 0](int more) mutable { return *owned + (sum += more); };
    CHECK((small(1) == 1 && large(1) == 11));
    const Closure<int(int)> small_copy = small, large_copy = large;
    CHECK((small(1) == 2 && large(1) == 12 && small_copy(5) == 6 && large_copy(5) == 16));
    CHECK(owned.use_count() == 3);
    small = std::move(large);
    CHECK(small(1) == 13);
    small = nullptr;
    CHECK(owned.use_count() == 2);
    CHECK_THROWS_AS(small(1), std::bad_function_call);
  }
  CHECK(owned.use_count() == 1);
  CHECK_FALSE(Closure<void()>(std::function<void()>()));
  CHECK_FALSE(Closure<void()>(static_cast<void (*)()>(nullptr)));
}

TEST_CASE("the algorithms agree with the standard ones") {
  std::minstd_rand random(1);
  using Item = std::pair<int, int>;
  for (int count = 0; count < 200; ++count) {
    std::vector<Item> own;
    for (int i = 0; i < count; ++i) own.emplace_back(static_cast<int>(random() % (1 + count / 2)), i);
    std::vector<Item> standard = own;
    REQUIRE(ranges::min_element(own, {}, &Item::first) == std::ranges::min_element(own, {}, &Item::first));
    REQUIRE(ranges::is_sorted(own) == std::ranges::is_sorted(own));

    std::vector<Item> backwards;
    for (const Item& item : ranges::reversed(own)) backwards.push_back(item);
    ranges::reverse(backwards);
    REQUIRE((backwards == own && (own.empty() || *ranges::reversed(own).begin() == own.back())));

    // Only a short list keeps the order of equal keys.
    count <= 16 ? ranges::sort(own, {}, &Item::first) : ranges::sort(own);
    std::ranges::sort(standard);
    REQUIRE((own == standard));
    const auto is_low = [&](const Item& item) { return item.first < count / 4; };
    REQUIRE(ranges::partition_point(own, is_low) == std::ranges::partition_point(own, is_low));

    own.erase(ranges::unique(own, &Item::first), own.end());
    standard.erase(std::ranges::unique(standard, {}, &Item::first).begin(), standard.end());
    REQUIRE(ranges::equal(own, standard, std::equal_to{}));
  }
}

TEST_CASE("an ArrayView shows a part of an array") {
  Vector<int> list{1, 2, 3, 4, 5};
  for (int& item : tp::detail::ArrayView(list).subspan(1, 3).first(2)) item = 0;
  CHECK(list == Vector<int>{1, 0, 0, 4, 5});
  const tp::detail::Items<int> rest = tp::detail::Items<int>(list).subspan(3);
  CHECK((rest.size() == 2 && rest.front() == 4 && rest.back() == 5));
}

}  // namespace
