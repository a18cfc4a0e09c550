// The searches of std::ranges, as plain loops. Each call of the standard ones checks dozens of concepts and makes about
// ten functions, and the library has two hundred such calls.
#pragma once

#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-use-anyofallof)
namespace tirpp::detail::ranges {

/// `function(item)`, where `function` may point at a member.
template <class Function, class Item>
constexpr decltype(auto) project(const Function& function, Item& item) {
  if constexpr (std::is_member_pointer_v<Function>) {
    return std::invoke(function, item);
  } else {
    return function(item);
  }
}

template <class Range, class Test, class Key = std::identity>
constexpr bool any_of(Range&& range, const Test& test, const Key& key = {}) {
  for (auto&& item : range) {
    if (auto&& seen = project(key, item); project(test, seen)) return true;
  }
  return false;
}

template <class Range, class Test, class Key = std::identity>
constexpr bool all_of(Range&& range, const Test& test, const Key& key = {}) {
  for (auto&& item : range) {
    if (auto&& seen = project(key, item); !project(test, seen)) return false;
  }
  return true;
}

template <class Range, class Test, class Key = std::identity>
constexpr bool none_of(Range&& range, const Test& test, const Key& key = {}) {
  return !ranges::any_of(range, test, key);
}

template <class Range, class Test>
constexpr auto find_if(Range& range, const Test& test) {
  auto at = range.begin();
  while (at != range.end() && !project(test, *at)) ++at;
  return at;
}

template <class Range, class Value, class Key = std::identity>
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

template <class Range, class Value, class Key = std::identity>
constexpr std::ptrdiff_t count(const Range& range, const Value& value, const Key& key = {}) {
  std::ptrdiff_t found = 0;
  for (const auto& item : range) found += project(key, item) == value ? 1 : 0;
  return found;
}

/// Tests each item once, in order, and gives how many went.
template <class Item, class Test>
std::size_t erase_if(std::vector<Item>& items, Test test) {
  const std::size_t size = items.size();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < size; ++i) {
    if (test(items[i])) continue;
    if (kept != i) items[kept] = std::move(items[i]);
    ++kept;
  }
  while (items.size() > kept) items.pop_back();
  return size - kept;
}

}  // namespace tirpp::detail::ranges
// NOLINTEND(readability-use-anyofallof)
