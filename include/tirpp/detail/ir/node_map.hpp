// A map from nodes, by identity. Each `std::unordered_map` of a new type makes about a hundred functions; here all
// types share one table.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tirpp/ir/node.hpp"

namespace tirpp::detail {

/// A pointer for each node, by open addressing. It is null for a node that was never given one.
class NodeTable {
 public:
  struct Slot {
    std::uintptr_t key = 0;  ///< The complement of the node's address, so that null is a key too. Zero is free.
    void* entry = nullptr;
  };

  [[nodiscard]] void* get(const ir::Node* node) const {
    return slots_.empty() ? nullptr : slots_[position(key_of(node))].entry;
  }

  /// Valid until the next call.
  void*& operator[](const ir::Node* node) {
    if (2 * taken_ >= slots_.size()) grow();
    Slot& slot = slots_[position(key_of(node))];
    if (slot.key == 0) ++taken_;
    slot.key = key_of(node);
    return slot.entry;
  }

  std::vector<Slot>& slots() { return slots_; }

 private:
  static std::uintptr_t key_of(const ir::Node* node) { return ~reinterpret_cast<std::uintptr_t>(node); }

  [[nodiscard]] std::size_t position(std::uintptr_t key) const {
    const std::size_t mask = slots_.size() - 1;
    auto at = static_cast<std::size_t>(key * std::uint64_t{0x9E3779B97F4A7C15} >> 32) & mask;
    while (slots_[at].key != key && slots_[at].key != 0) at = (at + 1) & mask;
    return at;
  }

  /// Drops the slots whose entry is null again, and leaves three quarters free.
  void grow() {
    std::size_t live = 0;
    for (const Slot& slot : slots_) live += slot.entry != nullptr ? 1 : 0;
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(live < 4 ? 16 : std::bit_ceil(4 * live)));
    for (const Slot& slot : old) {
      if (slot.entry != nullptr) slots_[position(slot.key)] = slot;
    }
    taken_ = live;
  }

  std::vector<Slot> slots_;
  std::size_t taken_ = 0;
};

/// The look-ups of `NodeMap<Value>`. An entry stays in its place until it is erased.
/// There is no iteration, whose order would depend on addresses.
template <class Value>
class NodeMap {
 public:
  struct Entry {
    Value second;
  };
  struct Insertion {
    Entry* first;
    bool second;
  };

  NodeMap() = default;
  NodeMap(const NodeMap&) = delete;
  NodeMap(NodeMap&& other) noexcept : table_(std::exchange(other.table_, {})) {}
  NodeMap& operator=(NodeMap other) noexcept {
    std::swap(table_, other.table_);
    return *this;
  }
  ~NodeMap() {
    for (const NodeTable::Slot& slot : table_.slots()) delete static_cast<Entry*>(slot.entry);
  }

  [[nodiscard]] Entry* find(const ir::Node* node) { return static_cast<Entry*>(table_.get(node)); }
  [[nodiscard]] const Entry* find(const ir::Node* node) const { return static_cast<const Entry*>(table_.get(node)); }
  [[nodiscard]] std::nullptr_t end() const { return nullptr; }
  [[nodiscard]] bool contains(const ir::Node* node) const { return table_.get(node) != nullptr; }

  [[nodiscard]] const Value& at(const ir::Node* node) const {
    if (const Entry* entry = find(node)) return entry->second;
    throw std::out_of_range("tirpp has no record of a node");
  }
  Value& at(const ir::Node* node) { return const_cast<Value&>(std::as_const(*this).at(node)); }

  Insertion try_emplace(const ir::Node* node, Value value) {
    void*& entry = table_[node];
    const bool is_new = entry == nullptr;
    if (is_new) entry = new Entry{std::move(value)};
    return {static_cast<Entry*>(entry), is_new};
  }

  Value& operator[](const ir::Node* node) {
    void*& entry = table_[node];
    if (entry == nullptr) entry = new Entry{};
    return static_cast<Entry*>(entry)->second;
  }

  void erase(const ir::Node* node) {
    if (contains(node)) delete static_cast<Entry*>(std::exchange(table_[node], nullptr));
  }

 private:
  NodeTable table_;
};

}  // namespace tirpp::detail
