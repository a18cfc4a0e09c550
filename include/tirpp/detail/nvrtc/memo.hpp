// The cache in memory: values that are slow to make, each made once and kept while there is room.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail::cuda {

/// Threads make the values of different keys in parallel. Those that ask for one key wait for the first of them.
template <class Value>
class Memo {
 public:
  struct Made {
    std::shared_ptr<Value> value;
    std::int64_t bytes = 0;
  };

  /// The value of `key`, from `make()` if it is not kept. What was used longest ago goes, until the rest fits in
  /// `limit` bytes. A failure is not kept.
  template <class Make>
  std::shared_ptr<Value> get(const std::string& key, std::int64_t limit, Make make) {
    trim(limit);
    const std::shared_ptr<Slot> slot = find(key);
    const std::scoped_lock making(slot->mutex);
    if (slot->value) return slot->value;
    try {
      Made made = make();
      slot->value = std::move(made.value);
      settle(key, slot, made.bytes + static_cast<std::int64_t>(key.size()));
    } catch (...) {
      settle(key, slot, 0);
      throw;
    }
    trim(limit);
    return slot->value;
  }

 private:
  struct Slot {
    std::mutex mutex;  ///< Guards `value`. The memo's own guards the rest.
    std::shared_ptr<Value> value;
    std::int64_t bytes = 0;  ///< Zero until it is made.
    std::uint64_t used = 0;
  };

  std::shared_ptr<Slot> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Slot>& slot = slots_[key];
    if (!slot) slot = new_shared<Slot>();
    slot->used = ++clock_;
    return slot;
  }

  /// Counts a slot's bytes, or drops it if it has none.
  void settle(const std::string& key, const std::shared_ptr<Slot>& slot, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto known = slots_.find(key);
    if (known == slots_.end() || known->second != slot) return;
    bytes_ += slot->bytes = bytes;
    if (bytes == 0) slots_.erase(key);
  }

  void trim(std::int64_t limit) {
    Vector<std::shared_ptr<Slot>> dropped;  // They end after the lock does, for that may take long.
    const std::scoped_lock lock(mutex_);
    while (bytes_ > limit) {
      const typename Slots::Entry* oldest = nullptr;
      slots_.for_each([&](const auto& entry) {
        if (entry.second->bytes != 0 && (oldest == nullptr || entry.second->used < oldest->second->used))
          oldest = &entry;
      });
      bytes_ -= oldest->second->bytes;
      dropped.push_back(oldest->second);
      slots_.erase(oldest->first);
    }
  }

  using Slots = HashMap<std::string, std::shared_ptr<Slot>>;

  std::mutex mutex_;
  Slots slots_;
  std::int64_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace tirpp::detail::cuda
