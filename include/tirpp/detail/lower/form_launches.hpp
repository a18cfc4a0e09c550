// Gives every function one shape: the assertions that the host checks, then one `device_entry` for each launch, which
// holds its thread axes, which hold all of its code. A launch's condition stands around its axes, and around the
// assertions that the host checks only where that holds.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/unify_axes.hpp"
#include "tirpp/detail/schedule/top_level.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class LaunchFormer {
 public:
  explicit LaunchFormer(const ir::PrimFunc& function) : function_(function), known_(launch_environment(function)) {}

  ir::PrimFunc run() {
    const auto stmts = statements_of(function_.body());
    const bool has_entries =
        ranges::any_of(stmts, [](const ir::Stmt& stmt) { return has_key(*stmt, ir::AttrKey::device_entry); });
    if (has_entries || has_axis(function_.body())) find_lasting_loads();
    if (!has_entries) {
      add_launch({}, function_.body(), function_.span());
    } else {
      std::vector<ir::Stmt> prologue;
      for (const ir::Stmt& stmt : stmts) {
        if (has_key(*stmt, ir::AttrKey::device_entry)) {
          add_launch(without_idle_loads(prologue, stmt), stmt.as<ir::AttrStmt>()->body, stmt->span);
        } else if (is_host_check(stmt, known_)) {
          checks_.push_back(stmt);
        } else if (is_definition(stmt) || lasting_.contains(stmt.get())) {
          prologue.push_back(stmt);
        } else {
          throw CompileError(stmt->span,
                             "this function has a device_entry, so all that touches memory must be inside one");
        }
      }
    }
    checks_.insert(checks_.end(), launches_.begin(), launches_.end());
    return with_body(function_, ir::sequence(std::move(checks_), function_.span()));
  }

 private:
  void find_lasting_loads() {
    const TopLevelBindings bindings(function_);
    for (const ir::Stmt& stmt : statements_of(function_.body())) {
      if (stmt->is<ir::LetStmt>() && !is_definition(stmt) && !bindings.to_spill.contains(stmt.get()) &&
          !has_effect(stmt.as<ir::LetStmt>()->value))
        lasting_.insert(stmt.get());
    }
  }

  /// `prologue`, with no load that `launch` has no use for.
  [[nodiscard]] std::vector<ir::Stmt> without_idle_loads(const std::vector<ir::Stmt>& prologue,
                                                         const ir::Stmt& launch) const {
    if (lasting_.empty()) return prologue;
    NodeSet used;
    const auto note = [&](const ir::Var& var) { used.insert(&var); };
    ir::visit(launch, note);
    std::vector<ir::Stmt> kept;
    for (const ir::Stmt& stmt : ranges::reversed(prologue)) {
      if (stmt->is<ir::LetStmt>() && !used.contains(stmt.as<ir::LetStmt>()->var.get())) continue;
      ir::visit(kept.emplace_back(stmt), note);
    }
    return {kept.rbegin(), kept.rend()};
  }

  void add_axis(const ir::AttrStmt& attribute, AxisUnifier::Axes& axes) const {
    if (attribute.key != ir::AttrKey::thread_extent || !attribute.axis) return;
    const ir::Keyword<ir::ThreadTag>& tag = attribute.axis->thread_tag;
    if (axes[thread_position(tag)]) throw CompileError(attribute.span, concat(tag, " is declared twice in one launch"));
    check_extent(attribute, tag, known_);
    axes.set(thread_position(tag));
  }

  void add_launch(std::vector<ir::Stmt> code, const ir::Stmt& body, Span span) {
    Vector<const ir::AttrStmt*> attributes;
    const ir::AttrStmt* condition = nullptr;
    std::vector<ir::Stmt> conditional;
    AxisUnifier::Axes axes;
    bool only_definitions = true;
    bool all_arrive = true;
    for (auto stmts = statements_of(body); !stmts.empty();) {
      const ir::Stmt& stmt = stmts.front();
      stmts = stmts.subspan(1);
      if (stmts.empty() && only_definitions && stmt->is<ir::AttrStmt>() && !has_key(*stmt, ir::AttrKey::device_entry)) {
        add_axis(*attributes.emplace_back(stmt.as<ir::AttrStmt>()), axes);
        stmts = statements_of(attributes.back()->body);
        if (is_launch_condition(*stmt) && std::exchange(condition, attributes.back()) != nullptr)
          refuse_lowering(*stmt, "a second condition of one launch");
      } else if (all_arrive && is_host_check(stmt, known_)) {
        (condition != nullptr ? conditional : checks_).push_back(stmt);
      } else {
        all_arrive = all_arrive && !any_node(stmt, [](const ir::Node& node) { return node.is<ir::Return>(); });
        only_definitions =
            only_definitions && (stmt->is<ir::Allocate>() || is_definition(stmt) || lasting_.contains(stmt.get()));
        code.push_back(stmt);
      }
    }
    ir::Stmt launch = AxisUnifier(axes, known_, lasting_).run(ir::sequence(std::move(code), span));
    for (; !attributes.empty(); attributes.pop_back()) {
      const ir::AttrStmt& outer = *attributes.back();
      if (outer.key != ir::AttrKey::thread_extent && outer.key != ir::AttrKey::min_ctas_per_sm &&
          outer.key != ir::AttrKey::cluster_size)
        continue;
      launch = ir::make<ir::AttrStmt>(outer.span, outer.key, outer.value, launch, outer.axis);
    }
    if (condition != nullptr) {
      conditional.push_back(launch);
      launch = ir::make<ir::AttrStmt>(condition->span, condition->key, condition->value,
                                      ir::sequence(std::move(conditional), span));
    }
    launches_.push_back(device_entry(launch, span));
  }

  const ir::PrimFunc& function_;
  Environment known_;
  NodeSet lasting_;  // Bindings of loads that each later launch may repeat.
  std::vector<ir::Stmt> checks_;
  std::vector<ir::Stmt> launches_;
};

inline ir::PrimFunc form_launches(const ir::PrimFunc& function, Target /*target*/) {
  return LaunchFormer(function).run();
}

}  // namespace tirpp::detail
