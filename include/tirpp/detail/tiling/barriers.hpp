// Puts a barrier between any two statements of a CTA by which different threads may meet in memory.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/ir/instruction.hpp"
#include "tirpp/detail/tiling/write.hpp"

namespace tirpp::detail::tiling {

/// What the emitter says of its statements.
struct Synchronization {
  NodeMap<Stmt> uniform;  ///< The loops and branches that all threads take alike, and that can hold a barrier.
  NodeMap<Stmt>
      ordered;  ///< The statements and the memories that a pipeline orders by itself.
                /// The statements of a load and of a store with the same owner move each element in the same thread.
  NodeMap<std::pair<Stmt, const void*>> owners;
  /// A wait for copies, and the memories that they write. To other threads, that is when they are written.
  NodeMap<std::vector<ir::Buffer>> arrivals;
  const ir::Node* grid = nullptr;  ///< The loop over independent work, which meets no other in global memory.
  Stmt barrier;
};

class BarrierInsertion {
 public:
  static Stmt run(const Stmt& code, const Synchronization& marks, const Memories& written) {
    Accesses pending;
    return BarrierInsertion(marks, written).block(code, pending);
  }

 private:
  struct Touch {
    const ir::Node* memory;  // Null is all of global memory.
    bool writes;
    bool is_global;
    const void* owner = nullptr;

    bool operator==(const Touch&) const = default;
  };
  using Accesses = std::vector<Touch>;

  BarrierInsertion(const Synchronization& marks, const Memories& written) : marks_(marks), written_(written) {}

  /// Tells whether any was new.
  static bool unite(Accesses& to, const Accesses& more) {
    const std::size_t before = to.size();
    for (const Touch& touch : more) {
      if (ranges::count(to, touch) == 0) to.push_back(touch);
    }
    return to.size() > before;
  }

  static bool conflict(const Accesses& earlier, const Accesses& later) {
    return ranges::any_of(earlier, [&](const Touch& a) {
      return ranges::any_of(later, [&](const Touch& b) {
        const bool meet =
            a.memory == b.memory || (a.is_global && b.is_global && (a.memory == nullptr || b.memory == nullptr));
        return meet && (a.writes || b.writes) && (a.owner == nullptr || a.owner != b.owner || a.writes == b.writes);
      });
    });
  }

  [[nodiscard]] Accesses accesses_of(const AnyNode& code) const {
    Accesses found;
    if (!code || marks_.ordered.contains(code.get())) return found;
    const auto* owned = marks_.owners.find(code.get());
    each_access(code, [&](const ir::Buffer& buffer, bool writes) {
      const bool is_global = buffer->scope() == ir::StorageScope::global;
      if (is_global ? written_.has(buffer) : is_shared(buffer) && !marks_.ordered.contains(buffer->data.get()))
        unite(found, {{written_.key_of(buffer), writes, is_global, owned != nullptr ? owned->second.second : nullptr}});
    });
    // One thread releases and acquires for all.
    ir::visit(code, [&](const ir::Call& node) {
      if (node.op == ir::Intrinsic::fence || row_of(node.op).signature == Signature::external ||
          (is_atomic(node.op) && memory_order_of(node) != MemoryOrder::relaxed))
        unite(found, {{nullptr, true, true}});
    });
    return found;
  }

  void enter(std::vector<Stmt>& out, Accesses& pending, const Accesses& own) const {
    if (!conflict(pending, own)) return;
    out.push_back(marks_.barrier);
    pending.clear();
  }

  Stmt block(const Stmt& code, Accesses& pending) {
    std::vector<Stmt> out;
    for (const Stmt& stmt : statements_of(code)) {
      if (stmt.same_as(marks_.barrier)) pending.clear();
      if (stmt->is<ir::Jump>()) unite(at_jumps_, pending);
      if (const auto* arrival = marks_.arrivals.find(stmt.get())) {
        for (const ir::Buffer& memory : arrival->second) unite(pending, {{written_.key_of(memory), true, false}});
      }
      if (!marks_.uniform.contains(stmt.get())) {
        const Accesses own = accesses_of(stmt);
        enter(out, pending, own);
        unite(pending, own);
        out.push_back(stmt);
        continue;
      }
      Accesses head = accesses_of(stmt->is<ir::IfThenElse>() ? stmt.as<ir::IfThenElse>()->condition : nullptr);
      if (const auto* counted = stmt.as<ir::For>()) {
        for (const Expr& bound : {counted->min, counted->extent, counted->step}) unite(head, accesses_of(bound));
      }
      // A barrier before a loop is cheaper than one inside.
      enter(out, pending, stmt->is<ir::IfThenElse>() ? head : accesses_of(stmt));
      unite(pending, head);
      out.push_back(stmt->is<ir::IfThenElse>() ? branch(stmt, pending) : loop(stmt, pending));
    }
    return ir::sequence(std::move(out), code->span);
  }

  Stmt branch(const Stmt& stmt, Accesses& pending) {
    const auto& node = *stmt.as<ir::IfThenElse>();
    Accesses other = pending;
    const Stmt then_case = block(node.then_case, pending);
    const Stmt else_case = node.else_case ? block(node.else_case, other) : nullptr;
    unite(pending, other);
    return with_bodies(stmt, then_case, else_case);
  }

  /// `pending` grows until it holds all that an iteration can leave to the next.
  Stmt loop(const Stmt& stmt, Accesses& pending) {
    if (accesses_of(stmt).empty()) return stmt;
    const Stmt& body = stmt->is<ir::For>() ? stmt.as<ir::For>()->body : stmt.as<ir::While>()->body;
    const Accesses outer = std::exchange(at_jumps_, {});
    Stmt result;
    for (bool again = true; again;) {
      Accesses left = pending;
      result = block(body, left);
      unite(left, std::exchange(at_jumps_, {}));
      // The next iteration may give the elements to other threads.
      for (Touch& touch : left) touch.owner = nullptr;
      if (stmt.get() == marks_.grid) ranges::erase_if(left, [](const Touch& touch) { return touch.is_global; });
      again = unite(pending, left);
    }
    at_jumps_ = outer;
    return with_bodies(stmt, result);
  }

  const Synchronization& marks_;
  const Memories& written_;
  Accesses at_jumps_;  // Of the innermost loop.
};

}  // namespace tirpp::detail::tiling
