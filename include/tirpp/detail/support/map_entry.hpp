// What `Map` and `HashMap` give in the place of a `std::pair`, which is slow to instantiate.
#pragma once

namespace tirpp::detail {

/// The value of a set's entries.
struct NoValue {};

template <class Key, class Value>
struct MapEntry {
  const Key first;
  Value second;
};

template <class Iterator>
struct Insertion {
  Iterator first;
  bool second;  ///< The entry is new.
};

}  // namespace tirpp::detail
