// How large the results are that an element is one of. A sum that cancels has the error of those that do not.
#pragma once

#include <cmath>
#include <cstdint>
#include <iterator>
#include <map>

namespace tirpp::detail {

/// The numbers fall into groups by their sizes, so that a mask of -1e9 says nothing about the scores beside it.
class TypicalMagnitudes {
 public:
  void add(long double value) {
    if (value == 0 || !std::isfinite(value)) return;
    Binade& binade = binades_[std::ilogb(value)];
    binade.is_constant = binade.count == 0 || (binade.is_constant && value == binade.last);
    binade.last = value;
    ++binade.count;
    binade.total += std::abs(value);
  }

  /// To be called after the last `add`. Cancellation leaves results spread evenly near zero, where k of them lie below
  /// n empty octaves with a chance of 2^-kn. A gap that is less likely than 1 in 10,000 ends a group.
  void group() {
    for (auto first = binades_.begin(); first != binades_.end();) {
      auto end = first;
      std::int64_t count = 0;
      for (int gap = 0; end != binades_.end() && (gap < 2 || count * gap < 14);) {
        const int exponent = end->first;
        count += end->second.count;
        if (++end != binades_.end()) gap = end->first - exponent - 1;
      }
      auto middle = first;
      for (std::int64_t below = 0; (below += middle->second.count) < (count + 1) / 2;) ++middle;
      medians_[first->first] = static_cast<double>(middle->second.total / middle->second.count);
      // One number, however often, is a mask or a default, and no sum that could have cancelled.
      if (around_zero_ == 0 && (std::next(first) != end || !first->second.is_constant))
        around_zero_ = medians_[first->first];
      first = end;
    }
  }

  /// About the median of the group that `value` falls in. Zero belongs to the lowest that has different numbers, and
  /// any other value below them all stands for itself.
  [[nodiscard]] double around(long double value) const {
    if (medians_.empty() || !std::isfinite(value)) return 0;
    if (value == 0) return around_zero_;
    const auto above = medians_.upper_bound(std::ilogb(value));
    return above == medians_.begin() ? static_cast<double>(std::abs(value)) : std::prev(above)->second;
  }

 private:
  struct Binade {
    std::int64_t count = 0;
    long double total = 0;
    long double last = 0;
    bool is_constant = true;
  };

  std::map<int, Binade> binades_;  // By exponent,
  std::map<int, double> medians_;  // and by each group's lowest.
  double around_zero_ = 0;
};

}  // namespace tirpp::detail
