// Decides, when tracing has ended, which values are bound to variables. All others are written out at each use.
//
// - A value that reads memory is bound where it was written if a write can run between there and a use.
// - A large value with several uses is bound once: by a Let expression if one statement has them all.
// - So is a vector that comes from memory, whose load the CUDA compiler would otherwise cut into one for each lane.
// - A deep value is bound, so that trees stay shallow.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tirpp/detail/support/vector.hpp"
#include "tirpp/detail/trace/trace.hpp"

namespace tirpp::detail {

enum class Bound : std::uint8_t { no, by_expression, by_statement };

struct ValuePlan {
  Bound bound = Bound::no;
  bool holds_let = false;  ///< Below it, and above any statement's variable, some value is bound by an expression.
};

class BindingPlanner {
 public:
  static Vector<ValuePlan> plan(Trace& trace) {
    BindingPlanner planner(trace);
    planner.find_uses();
    for (int index = 0; index < planner.count_; ++index) planner.measure(index);
    planner.find_owners();
    return std::move(planner.plans_);
  }

 private:
  static constexpr int large = 16;           // nodes
  static constexpr int deep = 200;           // levels
  static constexpr int many_lets = 200;      // in one statement
  static constexpr int guarded_limit = 600;  // of levels or of lets, where no statement can help
  static constexpr int nobody = -1;
  static constexpr int several = -2;

  struct Usage {
    int uses = 0;
    bool stale = false;  // Memory may change between its place and a use.
    bool reads = false;
    bool loads_vector = false;  // It is a vector that comes from global or shared memory, by no variable.
    int size = 1;
    int depth = 1;       // Down to the variables of bindings.
    int let_depth = 0;   // Of the deepest value that a Let expression below it binds.
    int owner = nobody;  // The one statement that evaluates it.
  };

  explicit BindingPlanner(Trace& trace)
      : trace_(trace), count_(static_cast<int>(trace.values.size())), plans_(count_), usage_(count_), lets_(count_) {}

  void note_use(int index, int scope, int last_write) {
    TracedValue& value = trace_.values[index];
    value.used = true;
    ++usage_[index].uses;
    if (value.is_leaf()) return;
    // In a loop that the value is outside of, every write of the body comes before the next iteration's use.
    for (; scope > value.place.scope; scope = trace_.scopes[scope].parent) {
      const TracedScope& inner = trace_.scopes[scope];
      if (inner.kind == TracedScope::Kind::loop || inner.kind == TracedScope::Kind::threads)
        last_write = std::max(last_write, inner.last_write);
    }
    usage_[index].stale = usage_[index].stale || last_write > value.place.last_write;
  }

  void claim(int index, int owner) {
    int& own = usage_[index].owner;
    own = own == nobody || own == owner ? owner : several;
  }

  void find_uses() {
    for (int scope = 0; scope < static_cast<int>(trace_.scopes.size()); ++scope) {
      for (const TracedStatement& statement : trace_.scopes[scope].statements) {
        for (const int operand : statement.operands) {
          note_use(operand, scope, statement.last_write);
          claim(operand, static_cast<int>(lets_.size()));
        }
        lets_.push_back(0);
      }
    }
    for (int index = count_ - 1; index >= 0; --index) {
      const TracedValue& value = trace_.values[index];
      if (!value.used) continue;
      for (const int operand : value.operands) note_use(operand, value.place.scope, value.place.last_write);
    }
  }

  void measure(int index) {
    const TracedValue& value = trace_.values[index];
    if (!value.used) return;
    Usage& own = usage_[index];
    ValuePlan& plan = plans_[index];
    own.reads = value.buffer >= 0;
    own.loads_vector = own.reads && trace_.buffers[value.buffer].storage_scope != ir::StorageScope::local;
    for (const int operand : value.operands) {
      const ValuePlan& part = plans_[operand];
      if (part.bound == Bound::by_statement) {
        ++own.size;
        continue;
      }
      const Usage& below = usage_[operand];
      const bool in_place = part.bound == Bound::no;
      own.reads = own.reads || below.reads;
      own.loads_vector = own.loads_vector || (in_place && below.loads_vector);
      own.depth = std::max(own.depth, in_place ? below.depth + 1 : 2);
      own.let_depth = std::max({own.let_depth, below.let_depth, in_place ? 0 : below.depth});
      own.size += in_place ? std::min(below.size, large) : 1;
      plan.holds_let = plan.holds_let || part.holds_let || part.bound == Bound::by_expression;
    }
    own.loads_vector = own.loads_vector && value.dtype.is_vector();
    // A guard that may come to hold Let expressions must not be copied with them.
    if (value.guards && plan.holds_let) own.size += large;
    if (value.guards) own.depth = std::max(own.depth, own.let_depth + 1);
    if (value.guarded && own.depth > guarded_limit) refuse(value);
    if (value.pinned) return;
    if (!value.guarded && ((own.reads && own.stale) || own.depth > deep)) {
      plan.bound = Bound::by_statement;
    } else if (own.uses > 1 && (own.size > large || own.loads_vector)) {
      plan.bound = Bound::by_expression;
    }
  }

  void find_owners() {
    for (int index = count_ - 1; index >= 0; --index) {
      const TracedValue& value = trace_.values[index];
      if (!value.used) continue;
      Bound& bound = plans_[index].bound;
      const int owner = usage_[index].owner;
      if (bound == Bound::by_expression) {
        const int lets = owner == several ? many_lets + 1 : ++lets_[owner];
        if (value.guarded && lets > guarded_limit) refuse(value);
        if (!value.guarded && lets > many_lets) bound = Bound::by_statement;
      }
      for (const int operand : value.operands) claim(operand, bound == Bound::by_statement ? index : owner);
    }
  }

  [[noreturn]] static void refuse(const TracedValue& value) {
    throw BuildError(value.span,
                     "this operand of &&, || or if_then_else is too large to stay one expression; "
                     "use tp::if_then_else with lambdas as its arms");
  }

  Trace& trace_;
  int count_;
  Vector<ValuePlan> plans_;
  Vector<Usage> usage_;
  std::vector<int> lets_;  // By owner: first the values, each of which may get a statement, then the statements.
};

}  // namespace tirpp::detail
