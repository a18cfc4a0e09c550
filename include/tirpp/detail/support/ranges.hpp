// The algorithms of std::ranges, as plain loops. Each call of the standard ones checks dozens of concepts and makes
// from ten to fifty functions, and the library has two hundred such calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// NOLINTBEGIN(readability-use-anyofallof)
namespace tirpp::detail::ranges {

/// The key that is the item itself.
struct Itself {};

struct Ascending {
  template <class A, class B>
  [[gnu::always_inline]] constexpr bool operator()(const A& a, const B& b) const {
    return a < b;
  }
};

/// `function(item)`, where `function` may point at a member, and `item` may then be a pointer.
template <class Function, class Item>
[[gnu::always_inline]] constexpr decltype(auto) project([[maybe_unused]] const Function& function, Item& item) {
  if constexpr (__is_same(Function, Itself)) {
    return (item);
  } else {
    return function(item);
  }
}
template <class Member, class Owner, class Item>
[[gnu::always_inline]] constexpr decltype(auto) project(Member Owner::* const& member, Item& item) {
  if constexpr (std::is_pointer_v<Item>) {
    return project(member, *item);
  } else if constexpr (std::is_function_v<Member>) {
    return (item.*member)();
  } else {
    return (item.*member);
  }
}

template <class Range, class Test, class Key = Itself>
constexpr bool any_of(Range&& range, const Test& test, const Key& key = {}) {
  for (auto&& item : range) {
    if (auto&& seen = project(key, item); project(test, seen)) return true;
  }
  return false;
}

template <class Range, class Test, class Key = Itself>
constexpr bool all_of(Range&& range, const Test& test, const Key& key = {}) {
  for (auto&& item : range) {
    if (auto&& seen = project(key, item); !project(test, seen)) return false;
  }
  return true;
}

template <class Range, class Test, class Key = Itself>
constexpr bool none_of(Range&& range, const Test& test, const Key& key = {}) {
  return !ranges::any_of(range, test, key);
}

template <class Range, class Test>
constexpr auto find_if(Range& range, const Test& test) {
  auto at = range.begin();
  while (at != range.end() && !project(test, *at)) ++at;
  return at;
}

template <class Range, class Value, class Key = Itself>
constexpr auto find(Range& range, const Value& value, const Key& key = {}) {
  auto at = range.begin();
  while (at != range.end() && !(project(key, *at) == value)) ++at;
  return at;
}

template <class Range, class Test>
constexpr std::ptrdiff_t count_if(const Range& range, const Test& test) {
  std::ptrdiff_t found = 0;
  for (const auto& item : range) found += project(test, item) ? 1 : 0;
  return found;
}

template <class Range, class Value, class Key = Itself>
constexpr std::ptrdiff_t count(const Range& range, const Value& value, const Key& key = {}) {
  std::ptrdiff_t found = 0;
  for (const auto& item : range) found += project(key, item) == value ? 1 : 0;
  return found;
}

template <class First, class Second, class Same>
constexpr bool equal(const First& a, const Second& b, const Same& same) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!same(a[i], b[i])) return false;
  }
  return true;
}

/// The first item with the least key, or the end of an empty range.
template <class Range, class Less = Ascending, class Key = Itself>
constexpr auto min_element(Range& range, const Less& less = {}, const Key& key = {}) {
  auto least = range.begin();
  for (auto at = least; at != range.end(); ++at) {
    if (at != least && less(project(key, *at), project(key, *least))) least = at;
  }
  return least;
}

template <class Range, class Less = Ascending, class Key = Itself>
constexpr bool is_sorted(const Range& range, const Less& less = {}, const Key& key = {}) {
  for (std::size_t i = 1; i < range.size(); ++i) {
    if (less(project(key, range[i]), project(key, range[i - 1]))) return false;
  }
  return true;
}

/// The first item that fails `test`, where all that pass it come first.
template <class Range, class Test>
constexpr auto partition_point(Range& range, const Test& test) {
  std::size_t low = 0;
  for (std::size_t high = range.size(); low < high;) {
    const std::size_t middle = low + (high - low) / 2;
    test(range[middle]) ? low = middle + 1 : high = middle;
  }
  return range.begin() + static_cast<std::ptrdiff_t>(low);
}

/// Keeps the first of each run of items with equal keys at the front, and gives the end of those.
template <class Range, class Key = Itself>
constexpr auto unique(Range& range, const Key& key = {}) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < range.size(); ++i) {
    if (kept == 0 || !(project(key, range[kept - 1]) == project(key, range[i]))) range[kept++] = range[i];
  }
  return range.begin() + static_cast<std::ptrdiff_t>(kept);
}

template <class Item>
[[gnu::always_inline]] constexpr void trade(Item& a, Item& b) {
  Item kept(static_cast<Item&&>(a));
  a = static_cast<Item&&>(b);
  b = static_cast<Item&&>(kept);
}

template <class Range>
constexpr void reverse(Range& range) {
  for (std::size_t i = 0; i < range.size() / 2; ++i) ranges::trade(range[i], range[range.size() - 1 - i]);
}

/// Quicksort about scrambled pivots, and insertion for up to 16 items, which keeps equal ones in their order.
template <class Item, class Less, class Key>
void sort_array(Item* items, std::size_t count, const Less& less, const Key& key) {
  const auto before = [&](std::size_t a, std::size_t b) {
    return less(project(key, items[a]), project(key, items[b]));
  };
  for (std::uint64_t scramble = count; count > 16;) {
    scramble = (scramble ^ scramble >> 29) * 0x9E3779B97F4A7C15 + 1;
    ranges::trade(items[0], items[1 + (scramble >> 24) % (count - 1)]);
    std::size_t low = 0, high = count;
    for (;; ranges::trade(items[low], items[high])) {
      for (++low; low < count && before(low, 0);) ++low;
      for (--high; before(0, high);) --high;
      if (low >= high) break;
    }
    if (high > 0) ranges::trade(items[0], items[high]);
    // The call takes the shorter side, and the loop the longer.
    const bool low_is_short = high < count / 2;
    ranges::sort_array(low_is_short ? items : items + high + 1, low_is_short ? high : count - high - 1, less, key);
    if (low_is_short) items += high + 1;
    count = low_is_short ? count - high - 1 : high;
  }
  for (std::size_t next = 1; next < count; ++next) {
    for (std::size_t at = next; at > 0 && before(at, at - 1); --at) ranges::trade(items[at], items[at - 1]);
  }
}

template <class Range, class Less = Ascending, class Key = Itself>
[[gnu::always_inline]] inline void sort(Range& range, const Less& less = {}, const Key& key = {}) {
  ranges::sort_array(range.data(), range.size(), less, key);
}

/// Of a vector. It tests each item once, in order, and gives how many went.
template <class Range, class Test>
std::size_t erase_if(Range& items, Test test) {
  const std::size_t size = items.size();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < size; ++i) {
    if (test(items[i])) continue;
    if (kept != i) items[kept] = static_cast<typename Range::value_type&&>(items[i]);
    ++kept;
  }
  while (items.size() > kept) items.pop_back();
  return size - kept;
}

/// An array from its last item to its first. It is its own iterator.
template <class Item>
struct Backwards {
  Item* first;
  Item* stop;

  [[nodiscard, gnu::always_inline]] Backwards begin() const { return *this; }
  [[nodiscard, gnu::always_inline]] Backwards end() const { return {first, first}; }
  [[gnu::always_inline]] Item& operator*() const { return stop[-1]; }
  [[gnu::always_inline]] void operator++() { --stop; }
  [[gnu::always_inline]] bool operator==(const Backwards& other) const { return stop == other.stop; }
};

/// It does not keep `range` alive, and so takes no temporary.
template <class Range>
[[gnu::always_inline]] inline auto reversed(Range& range) {
  return Backwards<std::remove_pointer_t<decltype(range.data())>>{range.data(), range.data() + range.size()};
}
template <class Range>
void reversed(const Range&&) = delete;

}  // namespace tirpp::detail::ranges
// NOLINTEND(readability-use-anyofallof)
