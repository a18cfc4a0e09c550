// Vector clocks that share their structure.
//
// A lock or a scan hands one clock along thousands of CTAs, and each adds a little to it. As an immutable Patricia
// tree, a copy costs nothing, and a join costs only as much as the two clocks differ.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>

namespace tirpp::detail::sim {

using Time = std::uint32_t;

/// A time for each key, zero unless given.
class Clock {
 public:
  using Key = std::uint64_t;

  Clock() = default;
  Clock(Key key, Time time) : root_(time == 0 ? nullptr : std::make_shared<const Node>(Node{key, 0, time})) {}

  [[nodiscard]] bool empty() const { return root_ == nullptr; }

  [[nodiscard]] Time at(Key key) const {
    const Node* node = root_.get();
    if (node == nullptr) return 0;
    while (node->bit != 0) node = ((key & node->bit) != 0 ? node->high : node->low).get();
    return node->prefix == key ? node->time : 0;
  }

  /// Whether the two are one tree. Clocks with the same times need not be.
  [[nodiscard]] bool same_as(const Clock& other) const { return root_ == other.root_; }

  /// Takes the later time for each key.
  void join(const Clock& other) {
    if (other.root_ != nullptr && other.root_ != root_) root_ = root_ ? joined(root_, other.root_) : other.root_;
  }

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  /// A leaf, or the keys that agree with `prefix` above `bit`, parted by that bit.
  struct Node {
    Key prefix = 0;
    Key bit = 0;
    Time time = 0;
    Tree low{};
    Tree high{};
  };

  static Key above(Key key, Key bit) { return key & ~(bit | (bit - 1)); }
  static bool holds(const Node& outer, const Node& inner) {
    return outer.bit > inner.bit && above(inner.prefix, outer.bit) == outer.prefix;
  }

  static Tree with(const Tree& branch, const Tree& low, const Tree& high) {
    if (low == branch->low && high == branch->high) return branch;
    return std::make_shared<const Node>(Node{branch->prefix, branch->bit, 0, low, high});
  }

  /// Where the two are equal it gives the nodes of `b`, so that clocks that meet come to share more.
  static Tree joined(const Tree& a, const Tree& b) {
    if (a == b) return b;
    if (a->bit == b->bit && a->prefix == b->prefix) {
      if (a->bit == 0) return a->time > b->time ? a : b;
      const Tree low = joined(a->low, b->low);
      const Tree high = joined(a->high, b->high);
      return with(low == b->low && high == b->high ? b : a, low, high);
    }
    if (holds(*a, *b))
      return (b->prefix & a->bit) != 0 ? with(a, a->low, joined(a->high, b)) : with(a, joined(a->low, b), a->high);
    if (holds(*b, *a))
      return (a->prefix & b->bit) != 0 ? with(b, b->low, joined(a, b->high)) : with(b, joined(a, b->low), b->high);
    const Key bit = std::bit_floor(a->prefix ^ b->prefix);
    const bool swapped = (a->prefix & bit) != 0;
    return std::make_shared<const Node>(Node{above(a->prefix, bit), bit, 0, swapped ? b : a, swapped ? a : b});
  }

  Tree root_;
};

}  // namespace tirpp::detail::sim
