// The part of `std::unordered_map` and `std::unordered_set` that the library uses. The standard ones make over a
// hundred functions for each type. Here all types share one table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string_view>
#include <type_traits>

#include "tirpp/detail/support/map_entry.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Owned entries under their hashes, by linear probing. At least half of the slots are free.
class HashTable {
 public:
  HashTable(const HashTable&) = delete;
  HashTable& operator=(const HashTable&) = delete;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  void clear() {
    if (size_ == 0) return;
    for (Slot& slot : slots_) {
      if (slot.entry != nullptr) destroy_(slot.entry);
      slot = {};
    }
    size_ = 0;
  }

 protected:
  struct Slot {
    std::uint64_t hash = 0;
    void* entry = nullptr;  ///< Null if the slot is free.
  };
  using Destroy = void (*)(void*);

  explicit HashTable(Destroy destroy) : destroy_(destroy) {}
  HashTable(HashTable&& other) noexcept : destroy_(other.destroy_) { exchange_with(other); }
  ~HashTable() { clear(); }

  void exchange_with(HashTable& other) noexcept {
    Vector<Slot> slots = static_cast<Vector<Slot>&&>(slots_);
    slots_ = static_cast<Vector<Slot>&&>(other.slots_);
    other.slots_ = static_cast<Vector<Slot>&&>(slots);
    const std::size_t size = size_;
    size_ = other.size_, other.size_ = size;
  }

  [[nodiscard]] std::size_t next(std::size_t at) const { return (at + 1) & (slots_.size() - 1); }
  [[nodiscard]] std::size_t home(std::uint64_t hash) const {
    return static_cast<std::size_t>((hash ^ hash >> 32) * 0x9E3779B97F4A7C15 >> 32) & (slots_.size() - 1);
  }
  /// The first slot from `at` that is free or has this hash.
  [[nodiscard]] std::size_t probe(std::uint64_t hash, std::size_t at) const {
    while (slots_[at].entry != nullptr && slots_[at].hash != hash) at = next(at);
    return at;
  }

  void make_room() {
    if (2 * size_ >= slots_.size()) grow();
  }

  /// Closes the gap, so that no search ends early.
  void remove(std::size_t gap) {
    void* const entry = slots_[gap].entry;
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t at = next(gap); slots_[at].entry != nullptr; at = next(at)) {
      if (((at - home(slots_[at].hash)) & mask) < ((at - gap) & mask)) continue;
      slots_[gap] = slots_[at];
      gap = at;
    }
    slots_[gap] = {};
    --size_;
    destroy_(entry);
  }

  [[noreturn]] static void fail_missing() { throw std::out_of_range("tirpp has no record of what it looked up"); }

  Vector<Slot> slots_;
  std::size_t size_ = 0;

 private:
  [[gnu::noinline]] void grow() {
    Vector<Slot> larger(size_ == 0 ? 16 : 2 * slots_.size());
    const Vector<Slot> old = static_cast<Vector<Slot>&&>(slots_);
    slots_ = static_cast<Vector<Slot>&&>(larger);
    for (const Slot& slot : old) {
      if (slot.entry == nullptr) continue;
      std::size_t at = home(slot.hash);
      while (slots_[at].entry != nullptr) at = next(at);
      slots_[at] = slot;
    }
  }

  Destroy destroy_;
};

/// A key is a pointer, an integer or a string. An entry stays in its place until it is erased, and if adding one
/// throws, the map is as it was. There are no iterators, whose order would depend on addresses.
template <class Key, class Value>
class HashMap : public HashTable {
 public:
  using Entry = MapEntry<Key, Value>;

  HashMap() : HashTable(&destroy) {}
  HashMap(std::initializer_list<Entry> entries) : HashMap() {
    for (const Entry& entry : entries) try_emplace(entry.first, entry.second);
  }
  HashMap(const HashMap& other) : HashMap() { merge(other); }
  [[gnu::always_inline]] HashMap(HashMap&& other) noexcept = default;
  [[gnu::always_inline]] HashMap& operator=(HashMap other) noexcept {
    exchange_with(other);
    return *this;
  }
  [[gnu::always_inline]] ~HashMap() = default;

  /// What `find` gives for a key that is not there.
  [[nodiscard, gnu::always_inline]] std::nullptr_t end() const { return nullptr; }
  [[nodiscard]] const Entry* find(const Key& key) const {
    return size_ == 0 ? nullptr : static_cast<const Entry*>(slots_[position(key, hash_of(key))].entry);
  }
  [[nodiscard, gnu::always_inline]] Entry* find(const Key& key) {
    return const_cast<Entry*>(static_cast<const HashMap*>(this)->find(key));
  }
  [[nodiscard, gnu::always_inline]] bool contains(const Key& key) const { return find(key) != nullptr; }
  [[nodiscard]] const Value& at(const Key& key) const {
    const Entry* entry = find(key);
    if (entry == nullptr) fail_missing();
    return entry->second;
  }
  [[gnu::always_inline]] Value& at(const Key& key) {
    return const_cast<Value&>(static_cast<const HashMap*>(this)->at(key));
  }

  Insertion<Entry*> try_emplace(const Key& key, Value value) {
    Slot& slot = slot_for(key);
    const bool is_new = slot.entry == nullptr;
    if (is_new) slot.entry = new Entry{key, static_cast<Value&&>(value)}, ++size_;
    return {static_cast<Entry*>(slot.entry), is_new};
  }
  Value& operator[](const Key& key) {
    Slot& slot = slot_for(key);
    if (slot.entry == nullptr) slot.entry = new Entry{key, Value()}, ++size_;
    return static_cast<Entry*>(slot.entry)->second;
  }
  Insertion<Entry*> insert(const Key& key) { return try_emplace(key, Value()); }
  void merge(const HashMap& other) {
    other.for_each([this](const Entry& entry) { try_emplace(entry.first, entry.second); });
  }

  bool erase(const Key& key) {
    if (find(key) == nullptr) return false;
    remove(position(key, hash_of(key)));
    return true;
  }

  /// For work whose result does not depend on the order.
  template <class Action>
  void for_each(Action action) const {
    for (const Slot& slot : slots_) {
      if (slot.entry != nullptr) action(*static_cast<const Entry*>(slot.entry));
    }
  }
  template <class Action>
  void for_each(Action action) {
    for (const Slot& slot : slots_) {
      if (slot.entry != nullptr) action(*static_cast<Entry*>(slot.entry));
    }
  }

 private:
  /// Such a key is its own hash, so equal hashes mean equal keys.
  static constexpr bool is_word = std::is_pointer_v<Key> || std::is_integral_v<Key>;

  static void destroy(void* entry) { delete static_cast<Entry*>(entry); }

  [[gnu::always_inline]] static std::uint64_t hash_of(const Key& key) {
    if constexpr (std::is_pointer_v<Key>) {
      return reinterpret_cast<std::uintptr_t>(key);
    } else if constexpr (is_word) {
      return static_cast<std::uint64_t>(key);
    } else {
      return std::hash<std::string_view>{}(key);
    }
  }

  /// The slot that has `key`, or the free one where it belongs.
  [[nodiscard, gnu::always_inline]] std::size_t position([[maybe_unused]] const Key& key, std::uint64_t hash) const {
    std::size_t at = probe(hash, home(hash));
    if constexpr (!is_word) {
      while (slots_[at].entry != nullptr && static_cast<const Entry*>(slots_[at].entry)->first != key)
        at = probe(hash, next(at));
    }
    return at;
  }

  Slot& slot_for(const Key& key) {
    make_room();
    const std::uint64_t hash = hash_of(key);
    Slot& slot = slots_[position(key, hash)];
    slot.hash = hash;
    return slot;
  }
};

template <class Key>
using HashSet = HashMap<Key, NoValue>;

}  // namespace tirpp::detail
