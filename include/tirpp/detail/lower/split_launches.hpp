// A function that has no `device_entry`, but several statements of which some have thread axes, gets one launch for
// each of those, and one of a single thread for each run of the others. If they share anything but global memory, or
// meet at a barrier, they stay one launch, with barriers between them.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/launch_parts.hpp"
#include "tirpp/detail/lower/order_nests.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class LaunchSplitter {
 public:
  explicit LaunchSplitter(const ir::PrimFunc& function)
      : function_(function), known_(launch_environment(function)), bindings_(function) {}

  ir::PrimFunc run() {
    for (const ir::Stmt& stmt : statements_of(function_.body())) {
      if (!add(stmt)) return as_one_launch();
    }
    if (pieces_.size() < 2) return as_one_launch();
    for (const ir::Stmt& own : ranges::reversed(private_)) {
      const int user = users_.at(defined_by(own));
      if (user >= 0) pieces_[user].insert(pieces_[user].begin(), own);
    }
    std::vector<ir::Stmt> stmts;
    auto* next = common_.begin();
    for (std::size_t i = 0; i <= pieces_.size(); ++i) {
      for (; next != common_.end() && next->first <= i; ++next) stmts.push_back(next->second);
      if (i == pieces_.size()) break;
      const Span span = pieces_[i].back()->span;
      stmts.push_back(device_entry(ir::sequence(std::move(pieces_[i]), span), span));
    }
    return with_body(function_, ir::sequence(std::move(stmts), function_.span()));
  }

 private:
  [[nodiscard]] ir::PrimFunc as_one_launch() const {
    const Items<ir::Stmt> stmts = statements_of(function_.body());
    const auto is_barrier = [](const ir::Stmt& stmt) { return !has_axis(stmt) && has_barrier(stmt); };
    const auto is_return = [](const ir::StmtNode& stmt) { return stmt.is<ir::Return>(); };
    const auto ends_threads = [&](const ir::Stmt& stmt) {
      return any_statement(stmt, is_return) && !returns_as_one(stmt);
    };
    const auto* const early = ranges::find_if(stmts, ends_threads);
    if (early != stmts.end() && ranges::none_of(stmts, is_barrier) &&
        std::any_of(early + 1, stmts.end(), [](const ir::Stmt& stmt) { return !is_declaration(*stmt); })) {
      refuse_lowering(**early,
                      "this nest: threads return from it, but the code after it must run in the same launch, since the "
                      "two share memory on the chip; guard the nest's work with tp::if_ instead");
    }
    return with_nests_in_order(function_);
  }

  /// The variable or the data pointer that a definition makes.
  static const ir::Node* defined_by(const ir::Stmt& stmt) {
    if (const auto* let = stmt.as<ir::LetStmt>()) return let->var.get();
    if (const auto* view = stmt.as<ir::DeclBuffer>()) return view->buffer->data.get();
    return stmt->is<ir::Allocate>() ? stmt.as<ir::Allocate>()->buffer->data.get() : nullptr;
  }

  /// The entries of `users_` for what `stmt` uses.
  Vector<int*> uses(const ir::Stmt& stmt) {
    Vector<int*> found;
    ir::visit(stmt, [&](const ir::Node& node) {
      const ir::Node* used = &node;
      if (const auto* load = node.as<ir::BufferLoad>()) used = load->buffer->data.get();
      if (const auto* store = node.as<ir::BufferStore>()) used = store->buffer->data.get();
      if (const auto* view = node.as<ir::BufferNode>()) used = view->data.get();
      if (auto* known = users_.find(used); known != users_.end()) found.push_back(&known->second);
    });
    return found;
  }

  /// Tells whether the function can still be split.
  bool add(const ir::Stmt& stmt) {
    const Vector<int*> used = uses(stmt);
    if (stmt->is<ir::Allocate>() ||
        (stmt->is<ir::DeclBuffer>() && used.size() == 1 && users_.contains(defined_by(stmt)))) {
      users_.try_emplace(defined_by(stmt), -1);
      private_.push_back(stmt);
      return true;
    }
    const bool is_repeated = bindings_.shared.contains(stmt.get()) && !bindings_.to_spill.contains(stmt.get());
    if (used.empty() && (is_repeated || is_definition(stmt) || is_host_check(stmt, known_))) {
      if (is_repeated && bindings_.late.contains(stmt.get())) closed_ = pieces_.size();
      common_.emplace_back(closed_, stmt);
      return true;
    }
    const bool threaded = has_axis(stmt);
    if (returns_as_one(stmt) || (!threaded && has_barrier(stmt))) return false;
    if (pieces_.size() == closed_ || threaded || last_is_threaded_) pieces_.emplace_back();
    last_is_threaded_ = threaded;
    pieces_.back().push_back(stmt);
    const int piece = static_cast<int>(pieces_.size()) - 1;
    if (stmt->is<ir::LetStmt>()) users_[defined_by(stmt)] = piece;
    return ranges::all_of(used, [&](int* user) { return *user == piece || std::exchange(*user, piece) < 0; });
  }

  const ir::PrimFunc& function_;
  Environment known_;
  TopLevelBindings bindings_;
  Vector<std::pair<std::size_t, ir::Stmt>> common_;  // What every launch may have, from that one on.
  std::size_t closed_ = 0;                           // So many launches must end before the last of those.
  std::vector<ir::Stmt> private_;  // Allocations and their views, which go to the one launch that uses them.
  Vector<std::vector<ir::Stmt>> pieces_;
  NodeMap<int> users_;  // For each thing that only one launch can have: which, or -1.
  bool last_is_threaded_ = false;
};

inline ir::PrimFunc split_launches(const ir::PrimFunc& function, Target /*target*/) {
  const auto is_entry = [](const ir::StmtNode& stmt) { return has_key(stmt, ir::AttrKey::device_entry); };
  if (!has_axis(function.body()) || any_statement(function.body(), is_entry)) return function;
  return LaunchSplitter(function).run();
}

}  // namespace tirpp::detail
