// Frees the nests at the top of a function from the statements around them, so that each can be a launch.
#pragma once

#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/edit.hpp"
#include "tirpp/detail/schedule/inits.hpp"
#include "tirpp/detail/schedule/inline_lets.hpp"
#include "tirpp/detail/schedule/launches.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

inline bool has_threads(const ir::StmtNode& stmt) {
  return has_key(stmt, ir::AttrKey::thread_extent) || (stmt.is<ir::For>() && !stmt.as<ir::For>()->thread_tag.empty());
}

/// Whether `stmt` holds a block, or threads.
inline bool is_nest(const ir::Stmt& stmt) {
  return any_statement(stmt, [](const ir::StmtNode& each) { return each.is<ir::Block>() || has_threads(each); });
}

/// Whether `stmt` has a `Return` that all of its threads take together.
inline bool returns_as_one(const ir::Stmt& stmt) {
  bool found = false;
  ir::visit(stmt, [&](const ir::Node& node, ir::Visitor& walk) {
    found = found || node.is<ir::Return>();
    if (node.is<ir::StmtNode>() && !has_threads(*node.as<ir::StmtNode>())) walk.children(node);
  });
  return found;
}

/// The statements of the root block, or of a function that has none.
inline const ir::Stmt& top_level(const ir::PrimFunc& function) {
  return has_root(function) ? function.body().as<ir::BlockRealize>()->block->body : function.body();
}

inline ir::PrimFunc with_top_level(const ir::PrimFunc& function, std::vector<ir::Stmt> stmts,
                                   const std::vector<ir::Buffer>& workspaces = {}) {
  if (!has_root(function)) {
    for (const ir::Buffer& each : workspaces) stmts.insert(stmts.begin(), ir::make<ir::Allocate>(each->span, each));
    return with_body(function, ir::sequence(std::move(stmts), function.span()));
  }
  return with_body(function, changed_block(function.body(), [&](ir::Block& root) {
                     root.body = ir::sequence(std::move(stmts), root.span);
                     root.alloc_buffers.insert(root.alloc_buffers.end(), workspaces.begin(), workspaces.end());
                   }));
}

/// A branch around several nests becomes one around each, and an early return one around each that follows.
class BranchSplitter {
 public:
  static ir::PrimFunc run(const ir::PrimFunc& function) {
    BranchSplitter splitter(has_blocks(function));
    splitter.add(top_level(function), nullptr);
    return splitter.changed_ && splitter.possible_ ? with_top_level(function, std::move(splitter.stmts_)) : function;
  }

 private:
  explicit BranchSplitter(bool has_blocks) : has_blocks_(has_blocks) {}

  static ir::Expr negated(const ir::Expr& condition) { return ir::make<ir::Not>(condition); }

  [[nodiscard]] bool splits(const ir::IfThenElse& branch) const {
    const ir::Stmt whole(&branch);
    if (returns_as_one(whole)) return true;
    // The bound loops of blocks get their barriers as they stand.
    if (!is_nest(whole) || (has_blocks_ && any_statement(whole, has_threads))) return false;
    const auto* inner = branch.then_case.as<ir::IfThenElse>();
    return branch.else_case || branch.then_case->is<ir::SeqStmt>() || (inner != nullptr && splits(*inner));
  }

  /// Adds `body`, to run where `active` holds. The result is where the code after it runs. Null is everywhere.
  ir::Expr add(const ir::Stmt& body, ir::Expr active) {
    for (const ir::Stmt& stmt : statements_of(body)) {
      const auto* branch = stmt.as<ir::IfThenElse>();
      if (const auto* exit = stmt.as<ir::Return>(); exit != nullptr && !exit->value) {
        changed_ = true;
        return ir::constant(false, stmt->span);
      }
      branch != nullptr&& splits(*branch) ? void(active = add(*branch, active))
                                          : stmts_.push_back(guarded(stmt, active));
    }
    return active;
  }

  ir::Expr add(const ir::IfThenElse& branch, const ir::Expr& active) {
    changed_ = true;
    const ir::Expr taken = named(both(active, branch.condition));
    const ir::Expr other = both(active, negated(taken));
    const ir::Expr first = add(branch.then_case, taken);
    const ir::Expr second = branch.else_case ? add(branch.else_case, other) : other;
    if (first.same_as(taken) && second.same_as(other)) return active;
    return named(is_integer(first, 0) ? second : is_integer(second, 0) ? first : ir::make<ir::Or>(first, second));
  }

  ir::Expr named(const ir::Expr& condition) {
    const auto name = ir::make<ir::Var>(condition->span, dtype_of<bool>, "active");
    stmts_.emplace_back(ir::make<ir::LetStmt>(condition->span, name, condition));
    return name;
  }

  ir::Stmt guarded(const ir::Stmt& stmt, const ir::Expr& active) {
    if (!active) return stmt;
    if (const auto* let = stmt.as<ir::LetStmt>()) {
      if (!reads_memory(let->value) && !has_effect(let->value) && !needs_its_guard(let->value)) return stmt;
      possible_ = possible_ && !has_effect(let->value);
      return ir::make<ir::LetStmt>(let->span, let->var, or_zero(let->value, active));
    }
    if (const auto* check = stmt.as<ir::AssertStmt>())
      return ir::make<ir::AssertStmt>(stmt->span, ir::make<ir::Or>(negated(active), check->condition), check->message);
    const auto* evaluate = stmt.as<ir::Evaluate>();
    const bool is_hint = evaluate != nullptr && as_call(evaluate->value, ir::Intrinsic::may_alias) != nullptr;
    return is_hint || is_declaration(*stmt) ? stmt : only_if(active, stmt);
  }

  bool has_blocks_;
  std::vector<ir::Stmt> stmts_;
  bool changed_ = false;
  bool possible_ = true;
};

/// A local of the top level that a nest of unbound blocks only reads is a value like any other, and gets a name.
inline ir::PrimFunc with_locals_named(const ir::PrimFunc& function) {
  NodeSet locals;
  std::vector<ir::Stmt> stmts;
  for (const ir::Stmt& stmt : statements_of(top_level(function))) {
    if (const auto* allocate = stmt.as<ir::Allocate>();
        allocate != nullptr && allocate->buffer->scope() == ir::StorageScope::local)
      locals.insert(allocate->buffer.get());
    if (locals.empty() || !is_nest(stmt) || any_statement(stmt, has_threads)) {
      stmts.push_back(stmt);
      continue;
    }
    NodeSet written;
    const Outline nest(with_body(function, stmt));
    for (const MemoryAccess& access : nest.accesses) {
      if (access.writes) written.insert(access.memory);
    }
    Substitution names;
    const ir::Stmt named = ir::rewrite(stmt, [&](const ir::BufferLoad& load) -> ir::Expr {
      if (!locals.contains(load.buffer.get()) || written.contains(load.buffer->data.get()) ||
          load.indices.size() != 1 || !is_integer(load.indices[0], 0))
        return nullptr;
      ir::Expr& name = names[load.buffer.get()];
      if (name) return name;
      const auto var = ir::make<ir::Var>(load.span, load.dtype, load.buffer->name);
      stmts.emplace_back(ir::make<ir::LetStmt>(load.span, var, ir::Expr(&load)));
      return name = var;
    });
    stmts.push_back(named);
  }
  return stmts.size() == statements_of(top_level(function)).size() ? function
                                                                   : with_top_level(function, std::move(stmts));
}

/// What the launches of a function make of the bindings at its top level.
struct TopLevelBindings {
  explicit TopLevelBindings(const ir::PrimFunc& function) {
    const auto has_access = [](const ir::Stmt& stmt) {
      const auto* let = stmt.as<ir::LetStmt>();
      return let != nullptr && (has_effect(let->value) || reads_memory(let->value));
    };
    if (ranges::none_of(statements_of(top_level(function)), has_access)) return;
    const Outline outline(function);
    const std::vector<int> sites = has_root(function)                   ? outline.statements(0)
                                   : function.body()->is<ir::SeqStmt>() ? outline.children(0)
                                                                        : std::vector{0};
    to_spill = bindings_to_spill(outline, sites);
    find_shared(outline, sites);
    NodeSet written;
    for (const int site : sites) {
      for (const MemoryAccess& access : outline.inside(site)) {
        if (written.contains(access.memory)) late.insert(outline[site].stmt);
        if (access.writes) written.insert(access.memory);
      }
    }
  }

  NodeSet to_spill;  ///< A later launch could not make them again.
  NodeSet shared;    ///< They are used in the next nest, or after that.
  NodeSet late;      ///< They load what earlier statements write.

 private:
  void find_shared(const Outline& outline, const std::vector<int>& sites) {
    NodeSet used;    // Before the next nest,
    NodeSet needed;  // and from there on.
    for (const int site : ranges::reversed(sites)) {
      const ir::Stmt stmt = outline.stmt(site);
      const auto* let = stmt.as<ir::LetStmt>();
      if (let != nullptr && needed.contains(let->var.get())) shared.insert(let);
      const bool is_repeated = stmt->is<ir::DeclBuffer>() || (shared.contains(let) && !to_spill.contains(let));
      ir::visit(stmt, [&](const ir::Var& var) { (is_repeated ? needed : used).insert(&var); });
      if (is_nest(stmt)) needed.merge(std::exchange(used, {}));
    }
  }
};

/// A value that later launches need, and cannot compute again, reaches them through a workspace.
inline ir::PrimFunc with_values_saved(const ir::PrimFunc& function) {
  const TopLevelBindings bindings(function);
  std::vector<ir::Stmt> stmts;
  std::vector<ir::Buffer> workspaces;
  for (const ir::Stmt& stmt : statements_of(top_level(function))) {
    const auto* let = stmt.as<ir::LetStmt>();
    if (let == nullptr || !bindings.to_spill.contains(let) || !bindings.shared.contains(let)) {
      stmts.push_back(stmt);
      continue;
    }
    const Span span = let->span;
    const ir::Ptr<ir::Var> value = variable_like(*let->var);
    const std::vector first{ir::constant(0, span)};
    const ir::Buffer& saved = workspaces.emplace_back(
        ir::make_buffer(value->name + "_saved", value->dtype, {ir::constant(1, span)}, ir::StorageScope::global, span));
    stmts.emplace_back(ir::make<ir::LetStmt>(span, value, let->value));
    stmts.emplace_back(ir::make<ir::BufferStore>(span, saved, value, first));
    stmts.emplace_back(ir::make<ir::LetStmt>(span, let->var, ir::make<ir::BufferLoad>(span, saved, first)));
  }
  return workspaces.empty() ? function : with_top_level(function, std::move(stmts), workspaces);
}

/// Whether the function has nests at its top, and neither makes its own launches nor orders them by barriers.
inline bool has_free_nests(const ir::PrimFunc& function) {
  const Items<ir::Stmt> stmts = statements_of(top_level(function));
  if (stmts.size() == 1 && stmts[0]->is<ir::AttrStmt>()) return false;
  const auto is_own = [](const ir::Stmt& stmt) {
    bool found = false;
    ir::visit(stmt, [&](const ir::Node& node, ir::Visitor& walk) {
      const auto* call = node.as<ir::Call>();
      found =
          found || has_key(node, ir::AttrKey::device_entry) ||
          (call != nullptr && (row_of(call->op).effect == Effect::synchronizes || is_stateful_instruction(call->op)));
      if (node.is<ir::StmtNode>() && !has_threads(*node.as<ir::StmtNode>())) walk.children(node);
    });
    return found;
  };
  return ranges::any_of(stmts, is_nest) && ranges::none_of(stmts, is_own);
}

/// The form that a schedule and lowering start from. A value that is written out is computed at each use.
inline ir::PrimFunc normalized(ir::PrimFunc function, bool writes_out_names) {
  const auto plain = [&](const ir::PrimFunc& each) { return writes_out_names ? with_lets_inlined(each) : each; };
  function = plain(function);
  if (has_free_nests(function)) {
    const ir::PrimFunc split = BranchSplitter::run(function);
    if (!split.node().same_as(function.node())) function = plain(split);
    const ir::PrimFunc saved = with_values_saved(writes_out_names ? with_locals_named(function) : function);
    if (!saved.node().same_as(function.node())) function = plain(saved);
  }
  return with_inits_first(function);
}

}  // namespace tirpp::detail
