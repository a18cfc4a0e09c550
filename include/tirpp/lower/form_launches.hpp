// Gives every function one shape: the assertions that the host checks, then one `device_entry` for each launch, which
// holds its thread axes, which hold all of its code.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/lower/unify_axes.hpp"
#include "tirpp/support/ranges.hpp"

namespace tirpp::detail {

class LaunchFormer {
 public:
  explicit LaunchFormer(const ir::PrimFunc& function) : function_(function), known_(launch_environment(function)) {}

  ir::PrimFunc run() {
    const auto stmts = statements_of(function_.body());
    if (ranges::none_of(stmts, [](const ir::Stmt& stmt) { return has_key(*stmt, device_entry_key); })) {
      add_launch({}, function_.body(), function_.span());
    } else {
      std::vector<ir::Stmt> prologue;
      for (const ir::Stmt& stmt : stmts) {
        if (has_key(*stmt, device_entry_key)) {
          add_launch(prologue, stmt.as<ir::AttrStmt>()->body, stmt->span);
        } else if (is_host_check(stmt, known_)) {
          checks_.push_back(stmt);
        } else if (is_definition(stmt)) {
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
  void add_axis(const ir::AttrStmt& attribute, AxisUnifier::Axes& axes) const {
    if (attribute.key != thread_extent_key || !attribute.axis) return;
    const std::string& tag = attribute.axis->thread_tag;
    if (axes[thread_position(tag)]) throw CompileError(attribute.span, concat(tag, " is declared twice in one launch"));
    check_extent(attribute, tag, known_);
    axes.set(thread_position(tag));
  }

  void add_launch(std::vector<ir::Stmt> code, const ir::Stmt& body, Span span) {
    std::vector<const ir::AttrStmt*> attributes;
    AxisUnifier::Axes axes;
    bool only_definitions = true;
    bool all_arrive = true;
    for (auto stmts = statements_of(body); !stmts.empty();) {
      const ir::Stmt& stmt = stmts.front();
      stmts = stmts.subspan(1);
      if (stmts.empty() && only_definitions && stmt->is<ir::AttrStmt>() && !has_key(*stmt, device_entry_key)) {
        add_axis(*attributes.emplace_back(stmt.as<ir::AttrStmt>()), axes);
        stmts = statements_of(attributes.back()->body);
      } else if (all_arrive && is_host_check(stmt, known_)) {
        checks_.push_back(stmt);
      } else {
        all_arrive = all_arrive && !any_node(stmt, [](const ir::Node& node) { return node.is<ir::Return>(); });
        only_definitions = only_definitions && (stmt->is<ir::Allocate>() || is_definition(stmt));
        code.push_back(stmt);
      }
    }
    ir::Stmt launch = AxisUnifier(axes, known_).run(ir::sequence(std::move(code), span));
    for (; !attributes.empty(); attributes.pop_back()) {
      const ir::AttrStmt& outer = *attributes.back();
      if (outer.key != thread_extent_key && outer.key != min_ctas_key && outer.key != cluster_key) continue;
      launch = ir::make<ir::AttrStmt>(outer.span, outer.key, outer.value, launch, outer.axis);
    }
    launches_.push_back(device_entry(launch, span));
  }

  const ir::PrimFunc& function_;
  Environment known_;
  std::vector<ir::Stmt> checks_;
  std::vector<ir::Stmt> launches_;
};

inline ir::PrimFunc form_launches(const ir::PrimFunc& function, Target /*target*/) {
  return LaunchFormer(function).run();
}

}  // namespace tirpp::detail
