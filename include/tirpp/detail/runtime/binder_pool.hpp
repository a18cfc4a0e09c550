// A program's binders: one for each thread that is launching it at this moment.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "tirpp/detail/runtime/bind.hpp"

namespace tirpp::detail {

/// A list that only grows, so it needs no lock. A `thread_local` would end before the static objects that may launch.
class BinderPool {
  struct Node {
    explicit Node(const BinderPool& pool) : binder(pool.program_, pool.list_, pool.device_, pool.facts_) {}

    Binder binder;
    std::atomic<bool> taken = false;
    std::atomic<Node*> next = nullptr;
  };

 public:
  /// A binder that no other thread uses while this lives.
  class Lease {
   public:
    explicit Lease(BinderPool& pool) : node_(&pool.first_) {
      while (node_->taken.exchange(true, std::memory_order_acquire)) node_ = pool.after(*node_);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { node_->taken.store(false, std::memory_order_release); }

    Binder* operator->() const { return &node_->binder; }

   private:
    Node* node_;
  };

  BinderPool(const Program& program, const Device& device, LoadFacts facts)
      : program_(program), list_(checks::list_of(program)), device_(device), facts_(std::move(facts)), first_(*this) {}
  BinderPool(const BinderPool&) = delete;
  BinderPool& operator=(const BinderPool&) = delete;
  ~BinderPool() {
    for (Node* node = first_.next; node != nullptr;) delete std::exchange(node, node->next);
  }

 private:
  Node* after(Node& node) {
    Node* next = node.next;
    if (next != nullptr) return next;
    auto made = std::make_unique<Node>(*this);
    return node.next.compare_exchange_strong(next, made.get()) ? made.release() : next;
  }

  const Program& program_;
  checks::List list_;
  Device device_;
  LoadFacts facts_;
  Node first_;
};

}  // namespace tirpp::detail
