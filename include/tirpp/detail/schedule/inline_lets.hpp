// Inlines bindings at their uses, so that no step and no check depends on what its author named.
//
// A binding goes if it stands above a block, if it is index arithmetic or a loaded index, or if it hides the form of a
// block's one store. It stays if memory may change before a use, if it is a load that a loop's bounds or a buffer's
// sizes need, if it has an effect or would repeat a `Reduce`, or if it is very large.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/dependence.hpp"
#include "tirpp/detail/schedule/edit.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class LetInliner {
 public:
  explicit LetInliner(const Outline& outline) : outline_(outline) {}

  ir::PrimFunc run() {
    for (const MemoryAccess& access : outline_.accesses) {
      if (access.writes) writes_[access.memory].push_back(&access);
    }
    for (int site = 0; site < outline_.size(); ++site) note(site);
    int next_block = outline_.size();
    bool any = false;
    for (int site = outline_.size(); site-- > 0;) {
      if (outline_[site].block() != nullptr) next_block = site;
      if (const auto* let = outline_[site].stmt->as<ir::LetStmt>()) any = decide(*let, next_block) || any;
    }
    return any ? rewritten() : outline_.function;
  }

 private:
  static constexpr int max_nodes = 1000;
  static constexpr int max_index_nodes = 64;

  enum class Role : std::uint8_t { value, index, size };

  struct Use {
    int site;
    Role role;
    bool in_reduce;
  };

  struct Name {
    int site = 0;
    ir::Expr value;
    int nodes = 0;  // With the names in it written out.
    bool loads = false;
    bool can_go = true;
    bool is_reduction = false;
    Vector<Use> uses{};
    // The rest counts the uses of the names that go as uses of what is in them.
    bool goes = false;
    Role role = Role::value;
    int count = 0;
    bool in_loop = false;
    bool in_branch = false;
    const MemoryAccess* until = nullptr;  // Just past the accesses that can come before a use.

    /// It costs nothing to repeat.
    [[nodiscard]] bool is_plain() const {
      const DataType dtype = value->dtype;
      return !loads && nodes <= max_index_nodes && (dtype == dtype_of<bool> || (is_index(dtype) && !wraps(dtype)));
    }
  };

  /// Notes the uses in the statement's own expressions.
  void note(int site) {
    const ir::StmtNode& stmt = *outline_[site].stmt;
    if (const ir::Block* block = outline_[site].block()) {
      if (const ir::BlockRealize* realize = outline_[site].realize()) {
        note(realize->predicate, site, Role::index);
        for (const ir::Expr& value : realize->values) note(value, site, Role::index);
      }
      for (const ir::IterVar& axis : block->axes) note(axis.domain, site, Role::index);
      for (const ir::Buffer& buffer : block->alloc_buffers) note(buffer, site, Role::size);
      for (const ir::MatchBuffer& match : block->match_buffers) {
        note(match.buffer, site, Role::size);
        for (const ir::Range& side : match.source.region) note(side, site, Role::size);
      }
      return;
    }
    const auto* let = stmt.as<ir::LetStmt>();
    const bool computes = let != nullptr || stmt.is<ir::BufferStore>() || stmt.is<ir::Evaluate>() ||
                          stmt.is<ir::IfThenElse>() || stmt.is<ir::AssertStmt>() || stmt.is<ir::While>();
    note(outline_.stmt(site), site, computes ? Role::value : Role::size);
    if (let != nullptr) define(*let, site);
  }

  void note(const ir::Range& range, int site, Role role) {
    note(range.min, site, role);
    note(range.extent, site, role);
  }

  template <class N>
  void note(const ir::Ptr<N>& tree, int site, Role role) {
    ir::visit(tree, [&](const ir::Node& node, ir::Visitor& walk) {
      if (node.is<ir::StmtNode>() && &node != tree.get()) return;
      if (auto* name = names_.find(&node)) name->second.uses.push_back({site, role, reduces_ > 0});
      const auto* store = node.as<ir::BufferStore>();
      if (store == nullptr) {
        const int outer = std::exchange(reduces_, reduces_ + (node.is<ir::Reduce>() ? 1 : 0));
        walk.children(node);
        reduces_ = outer;
        return;
      }
      walk(store->value);
      walk(store->predicate);
      for (const ir::Expr& index : store->indices) note(index, site, Role::index);
    });
  }

  void define(const ir::LetStmt& let, int site) {
    Name name{.site = site, .value = let.value, .can_go = !names_.contains(let.var.get()) && !has_effect(let.value)};
    ir::visit(let.value, [&](const ir::Node& node) {
      const auto* part = names_.find(&node);
      const bool opens = part != nullptr && part->second.can_go;
      name.nodes = std::min(name.nodes + (opens ? part->second.nodes : 1), max_nodes);
      name.loads = name.loads || node.is<ir::BufferLoad>();
      name.is_reduction = name.is_reduction || node.is<ir::Reduce>();
    });
    name.can_go = name.can_go && name.nodes < max_nodes;
    names_[let.var.get()] = std::move(name);
  }

  bool decide(const ir::LetStmt& let, int next_block) {
    Name& name = names_.at(let.var.get());
    if (!name.can_go) return false;
    for (const Use& use : name.uses) follow(name, use);
    const int parent = outline_[name.site].parent;
    const int scope = outline_.scope_of(name.site);
    const bool is_single = name.count <= 1 && !name.in_loop;
    const bool hides_form =
        is_single && scope > 0 &&
        (name.in_branch || outline_[scope].block()->init || ranges::any_of(outline_[scope].block()->axes, reduces));
    const bool wanted = next_block < outline_[parent].end || name.role == Role::index || hides_form || name.is_plain();
    name.goes = wanted && (is_single || !name.is_reduction) && (!name.loads || name.role != Role::size) && stays(name);
    return name.goes;
  }

  void follow(Name& name, const Use& use) const {
    const Items<MemoryAccess> own = outline_.between(use.site, use.site + 1);
    const MemoryAccess* until = own.data() + own.size() - (!own.empty() && own.back().writes ? 1 : 0);
    std::vector<int> path = outline_.ancestors(use.site, name.site);
    if (outline_[use.site].stmt->is<ir::While>()) path.push_back(use.site);
    for (const int each : path) {
      name.in_branch = true;
      if (outline_[each].loop() == nullptr && !outline_[each].stmt->is<ir::While>()) continue;
      name.in_loop = true;
      until = std::max(until, outline_.inside(each).data() + outline_.inside(each).size());
    }
    const auto* let = outline_[use.site].stmt->as<ir::LetStmt>();
    const Name* user = let != nullptr && names_.at(let->var.get()).goes ? &names_.at(let->var.get()) : nullptr;
    name.count = std::min(name.count + (user != nullptr ? user->count : 1), max_nodes);
    name.role = std::max({name.role, use.role, user != nullptr ? user->role : Role::value});
    name.in_loop = name.in_loop || use.in_reduce || (user != nullptr && user->in_loop);
    name.in_branch = name.in_branch || (user != nullptr && user->in_branch);
    name.until = std::max({name.until, until, user != nullptr ? user->until : nullptr});
  }

  /// Whether what the value loads is still there at each use.
  [[nodiscard]] bool stays(const Name& name) const {
    constexpr std::ptrdiff_t max_proofs = 8;
    const auto same = [&](int loop) { return loop < name.site && !outline_[loop].is_bound(); };
    return ranges::all_of(outline_.inside(name.site), [&](const MemoryAccess& load) {
      const auto* writes = writes_.find(load.memory);
      if (writes == nullptr || name.until == nullptr) return true;
      const auto* first = ranges::partition_point(writes->second, [&](auto* write) { return write <= &load; });
      const auto* last = ranges::partition_point(writes->second, [&](auto* write) { return write < name.until; });
      return !outline_.by_hand && last - first <= max_proofs &&
             ranges::all_of(ArrayView(first, first < last ? last - first : 0), [&](const MemoryAccess* write) {
               return Conflict(outline_, load, *write, same).runs.refutes();
             });
    });
  }

  [[nodiscard]] const Name* going(const ir::Node& var) const {
    const auto* name = names_.find(&var);
    return name != nullptr && name->second.goes ? &name->second : nullptr;
  }

  /// The names that `value` would compute more than once, in order, but for those that `indices` need too.
  [[nodiscard]] Map<int, const ir::Var*> repeated(const ir::Expr& value, const std::vector<ir::Expr>& indices) const {
    NodeMap<int> counts;
    Map<int, const ir::Var*> found;
    bool in_index = true;
    const auto count = [&](const ir::Var& var, ir::Visitor& walk) {
      const Name* name = going(var);
      if (name == nullptr) return;
      const int seen = counts[&var];
      if (seen >= 0) counts[&var] = in_index ? -1 : seen + 1;
      if (seen == 0 || name->is_plain()) return walk(name->value);
      if (seen > 0 && !in_index && name->value->kind >= ir::Kind::Cast) found[name->site] = &var;
    };
    for (const ir::Expr& index : indices) ir::visit(index, count);
    in_index = false;
    ir::visit(value, count);
    return found;
  }

  /// A value that a store uses several times is still computed once, under its name.
  ir::Stmt rewritten(const ir::BufferStore& store, ir::Rewriter& walk) {
    Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> lets;
    for (const auto& [site, var] : repeated(store.value, store.indices)) {
      const ir::Expr value = walk(ir::Expr(var));
      bound_[var] = lets.emplace_back(variable_like(*var), value).first;
    }
    ir::Ptr<ir::BufferStore> result = walk.children(store);
    bound_.clear();
    if (lets.empty()) return result;
    ir::BufferStore copy = *result;
    for (const auto& [var, value] : ranges::reversed(lets)) copy.value = ir::make<ir::Let>(var, value, copy.value);
    return ir::make(std::move(copy));
  }

  ir::PrimFunc rewritten() {
    int loads = 0;
    return ir::rewrite(
        outline_.function,
        [&](const ir::Var& var, ir::Rewriter& walk) -> ir::Expr {
          const Name* name = going(var);
          if (name == nullptr || bound_.contains(&var)) return name != nullptr ? bound_[&var] : nullptr;
          loads += name->loads ? 1 : 0;
          return walk(name->value);
        },
        [&](const ir::LetStmt& let, ir::Rewriter& walk) -> ir::Stmt {
          return going(*let.var) != nullptr ? ir::sequence({}, let.span) : walk.children(let);
        },
        [](const ir::SeqStmt& all) { return all.stmts.size() == 1 ? all.stmts.front() : nullptr; },
        [&](const ir::BufferStore& store, ir::Rewriter& walk) { return rewritten(store, walk); },
        [&](const ir::Block& block, ir::Rewriter& walk) -> ir::Stmt {
          const int before = loads;
          const ir::Ptr<ir::Block> result = walk.children(block);
          return loads == before || &block == outline_[0].block() ? result : with_regions(outline_, *result);
        });
  }

  const Outline& outline_;
  NodeMap<Name> names_;
  NodeMap<Accesses> writes_;  // By memory.
  int reduces_ = 0;
  Substitution bound_;  // The names that the store being rewritten binds.
};

inline ir::PrimFunc with_lets_inlined(const ir::PrimFunc& function) {
  if (!any_statement(function.body(), [](const ir::StmtNode& stmt) { return stmt.is<ir::LetStmt>(); })) return function;
  const Outline outline(function);
  return LetInliner(outline).run();
}

}  // namespace tirpp::detail
