// A function that has no `device_entry`, but several statements of which some have thread axes, gets one launch for
// each of those, and one of a single thread for each run of the others. If they share anything but global memory, or
// meet at a barrier, they stay one launch.
#pragma once

#include <ranges>
#include <utility>
#include <vector>

#include "tirpp/ir/node_map.hpp"
#include "tirpp/lower/launch_parts.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

inline bool has_axis(const ir::Stmt& stmt) {
  return any_node(stmt, [](const ir::Node& node) { return has_key(node, thread_extent_key); });
}

class LaunchSplitter {
 public:
  explicit LaunchSplitter(const ir::PrimFunc& function) : function_(function), known_(launch_environment(function)) {}

  ir::PrimFunc run() {
    const auto stmts = statements_of(function_.body());
    if (stmts.size() < 2 || ranges::none_of(stmts, has_axis)) return function_;
    for (const ir::Stmt& stmt : stmts) {
      if (!add(stmt)) return function_;
    }
    if (pieces_.size() < 2) return function_;
    for (const ir::Stmt& own : private_ | std::views::reverse) {
      const int user = users_.at(defined_by(own));
      if (user >= 0) pieces_[user].insert(pieces_[user].begin(), own);
    }
    for (auto& piece : pieces_) {
      const Span span = piece.back()->span;
      common_.push_back(device_entry(ir::sequence(std::move(piece), span), span));
    }
    return with_body(function_, ir::sequence(std::move(common_), function_.span()));
  }

 private:
  /// The variable or the data pointer that a definition makes.
  static const ir::Node* defined_by(const ir::Stmt& stmt) {
    if (const auto* let = stmt.as<ir::LetStmt>()) return let->var.get();
    if (const auto* view = stmt.as<ir::DeclBuffer>()) return view->buffer->data.get();
    return stmt->is<ir::Allocate>() ? stmt.as<ir::Allocate>()->buffer->data.get() : nullptr;
  }

  /// The entries of `users_` for what `stmt` uses.
  std::vector<int*> uses(const ir::Stmt& stmt) {
    std::vector<int*> found;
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
    const std::vector<int*> used = uses(stmt);
    if (stmt->is<ir::Allocate>() ||
        (stmt->is<ir::DeclBuffer>() && used.size() == 1 && users_.contains(defined_by(stmt)))) {
      users_.try_emplace(defined_by(stmt), -1);
      private_.push_back(stmt);
      return true;
    }
    if (used.empty() && (is_definition(stmt) || is_host_check(stmt, known_))) {
      common_.push_back(stmt);
      return true;
    }
    const bool threaded = has_axis(stmt);
    const auto ends = [](const ir::Node& node) { return node.is<ir::Return>() || has_key(node, device_entry_key); };
    if (any_node(stmt, ends) || (!threaded && has_barrier(stmt))) return false;
    if (pieces_.empty() || threaded || last_is_threaded_) pieces_.emplace_back();
    last_is_threaded_ = threaded;
    pieces_.back().push_back(stmt);
    const int piece = static_cast<int>(pieces_.size()) - 1;
    if (stmt->is<ir::LetStmt>()) users_[defined_by(stmt)] = piece;
    return ranges::all_of(used, [&](int* user) { return *user == piece || std::exchange(*user, piece) < 0; });
  }

  const ir::PrimFunc& function_;
  Environment known_;
  std::vector<ir::Stmt> common_;   // What every launch may have.
  std::vector<ir::Stmt> private_;  // Allocations and their views, which go to the one launch that uses them.
  std::vector<std::vector<ir::Stmt>> pieces_;
  NodeMap<int> users_;  // For each thing that only one launch can have: which, or -1.
  bool last_is_threaded_ = false;
};

inline ir::PrimFunc split_launches(const ir::PrimFunc& function, Target /*target*/) {
  return LaunchSplitter(function).run();
}

}  // namespace tirpp::detail
