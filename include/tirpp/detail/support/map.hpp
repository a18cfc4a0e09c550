// The part of `std::map` and `std::set` that the library uses. The standard ones make about a hundred functions for
// each type. Here all types share one tree, and only the search is their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tirpp/detail/support/map_entry.hpp"

namespace tirpp::detail {

/// A treap: a search tree that is also a heap of scrambled priorities, and so has a logarithmic depth.
class Treap {
 public:
  struct Links {
    Links* parent = nullptr;
    Links* child[2] = {};  // NOLINT(modernize-avoid-c-arrays): the lower side, and the higher.
    std::uint64_t priority = 0;
  };

  /// At a node, or past the last.
  struct Cursor {
    Links* node;
    bool operator==(const Cursor& other) const { return node == other.node; }
    void operator++() {
      if (node->child[1] != nullptr) return void(node = outermost(node->child[1], 0));
      while (node->parent != nullptr && node->parent->child[1] == node) node = node->parent;
      node = node->parent;
    }
  };

  Treap(const Treap&) = delete;
  Treap& operator=(const Treap&) = delete;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  void clear() { destroy_all(root_), root_ = nullptr, size_ = 0; }

 protected:
  using Destroy = void (*)(Links*);

  explicit Treap(Destroy destroy) : destroy_(destroy) {}
  Treap(Treap&& other) noexcept : destroy_(other.destroy_) { exchange_with(other); }
  ~Treap() { destroy_all(root_); }

  void exchange_with(Treap& other) noexcept {
    Links* const root = root_;
    const std::uint64_t size = size_, added = added_;
    root_ = other.root_, size_ = other.size_, added_ = other.added_;
    other.root_ = root, other.size_ = size, other.added_ = added;
  }

  static Links* outermost(Links* node, int side) {
    while (node != nullptr && node->child[side] != nullptr) node = node->child[side];
    return node;
  }

  /// Where a search ended.
  struct Place {
    Links* bound = nullptr;   ///< The first node whose key is not below the one sought.
    bool found = false;       ///< It has that key. If not, a node with the key belongs
    Links* parent = nullptr;  ///< under this one,
    int side = 0;             ///< on this side.
  };

  Links* attach(Links* node, const Place& place) {
    node->parent = place.parent;
    (place.parent != nullptr ? place.parent->child[place.side] : root_) = node;
    std::uint64_t bits = ++added_ * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
    node->priority = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
    while (node->parent != nullptr && node->parent->priority < node->priority) raise(node);
    ++size_;
    return node;
  }

  void remove(Links* node) {
    while (node->child[0] != nullptr && node->child[1] != nullptr)
      raise(node->child[node->child[0]->priority < node->child[1]->priority ? 1 : 0]);
    put_in_place_of(node, node->child[node->child[0] != nullptr ? 0 : 1]);
    --size_;
    destroy_(node);
  }

  Links* root_ = nullptr;

 private:
  void put_in_place_of(const Links* old, Links* node) {
    (old->parent == nullptr ? root_ : old->parent->child[old->parent->child[1] == old ? 1 : 0]) = node;
    if (node != nullptr) node->parent = old->parent;
  }

  /// Rotates `node` above its parent.
  void raise(Links* node) {
    Links* const parent = node->parent;
    const int side = parent->child[1] == node ? 1 : 0;
    put_in_place_of(parent, node);
    parent->child[side] = node->child[1 - side];
    if (parent->child[side] != nullptr) parent->child[side]->parent = parent;
    node->child[1 - side] = parent;
    parent->parent = node;
  }

  void destroy_all(Links* node) const {
    if (node == nullptr) return;
    destroy_all(node->child[0]);
    destroy_all(node->child[1]);
    destroy_(node);
  }

  Destroy destroy_;
  std::size_t size_ = 0;
  std::uint64_t added_ = 0;
};

/// An entry stays in its place until it is erased. If adding one throws, the map is as it was.
template <class Key, class Value>
class Map : public Treap {
  using Entry = MapEntry<Key, Value>;
  struct Node : Links {
    Entry entry;
  };

 public:
  /// It gives a map's entries, and a set's keys.
  template <class Seen>
  struct IteratorOf : Cursor {
    [[gnu::always_inline]] Seen* operator->() const { return &static_cast<Node*>(node)->entry; }
    [[gnu::always_inline]] auto& operator*() const {
      if constexpr (std::is_same_v<Value, NoValue>) {
        return static_cast<Node*>(node)->entry.first;
      } else {
        return static_cast<Seen&>(static_cast<Node*>(node)->entry);
      }
    }
  };
  using Iterator = IteratorOf<Entry>;
  using ConstIterator = IteratorOf<const Entry>;

  Map() : Treap(&destroy) {}
  Map(const Map& other) : Map() { insert(other.begin(), other.end()); }
  [[gnu::always_inline]] Map(Map&& other) noexcept = default;
  [[gnu::always_inline]] Map& operator=(Map other) noexcept {
    exchange_with(other);
    return *this;
  }
  [[gnu::always_inline]] ~Map() = default;

  [[nodiscard, gnu::always_inline]] Iterator begin() { return {{outermost(root_, 0)}}; }
  [[nodiscard, gnu::always_inline]] ConstIterator begin() const { return {{outermost(root_, 0)}}; }
  [[nodiscard, gnu::always_inline]] Iterator last() { return {{outermost(root_, 1)}}; }
  [[nodiscard, gnu::always_inline]] ConstIterator last() const { return {{outermost(root_, 1)}}; }
  [[nodiscard, gnu::always_inline]] Iterator end() { return {}; }
  [[nodiscard, gnu::always_inline]] ConstIterator end() const { return {}; }

  [[nodiscard]] bool contains(const Key& key) const { return search(key).found; }
  [[nodiscard]] Iterator find(const Key& key) { return {{node_of(key)}}; }
  [[nodiscard]] ConstIterator find(const Key& key) const { return {{node_of(key)}}; }
  [[nodiscard]] ConstIterator lower_bound(const Key& key) const { return {{search(key).bound}}; }
  [[nodiscard]] ConstIterator upper_bound(const Key& key) const {
    const Place place = search(key);
    ConstIterator bound{{place.bound}};
    if (place.found) ++bound;
    return bound;
  }

  Insertion<Iterator> try_emplace(const Key& key, Value value) {
    const Place place = search(key);
    if (place.found) return {{{place.bound}}, false};
    return {{{attach(new Node{{}, {key, static_cast<Value&&>(value)}}, place)}}, true};
  }
  Insertion<Iterator> try_emplace(const Key& key) {
    const Place place = search(key);
    if (place.found) return {{{place.bound}}, false};
    return {{{attach(new Node{{}, {key, Value()}}, place)}}, true};
  }
  [[gnu::always_inline]] Value& operator[](const Key& key) { return try_emplace(key).first->second; }
  [[gnu::always_inline]] Insertion<Iterator> insert(const Key& key) { return try_emplace(key); }
  /// From another map.
  void insert(ConstIterator first, ConstIterator stop) {
    for (; first != stop; ++first) try_emplace(first->first, first->second);
  }
  void merge(const Map& other) { insert(other.begin(), other.end()); }

  void erase(Cursor place) { remove(place.node); }
  void erase(const Key& key) {
    if (Links* node = node_of(key)) remove(node);
  }
  template <class Test>
  void erase_if(Test test) {
    for (Iterator next = begin(); next != end();) {
      const Iterator each = next;
      ++next;
      if (test(*each)) remove(each.node);
    }
  }

 private:
  static void destroy(Links* node) { delete static_cast<Node*>(node); }

  [[nodiscard, gnu::always_inline]] static bool less(const Key& a, const Key& b) {
    if constexpr (std::is_pointer_v<Key>) {
      return reinterpret_cast<std::uintptr_t>(a) < reinterpret_cast<std::uintptr_t>(b);
    } else {
      return a < b;
    }
  }

  [[nodiscard]] Place search(const Key& key) const {
    Place place;
    for (Links* node = root_; node != nullptr; node = node->child[place.side]) {
      place.parent = node;
      place.side = less(static_cast<Node*>(node)->entry.first, key) ? 1 : 0;
      if (place.side == 0) place.bound = node;
    }
    place.found = place.bound != nullptr && !less(key, static_cast<Node*>(place.bound)->entry.first);
    return place;
  }

  [[nodiscard, gnu::always_inline]] Links* node_of(const Key& key) const {
    const Place place = search(key);
    return place.found ? place.bound : nullptr;
  }
};

template <class Key>
using Set = Map<Key, NoValue>;

}  // namespace tirpp::detail
