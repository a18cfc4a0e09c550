// The way from a reduction's outermost loop down to its init: what guards the init, and what guards only the terms.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/simplify.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/dependence.hpp"
#include "tirpp/detail/schedule/nest.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// Its expressions have the bindings and the axes from `place` on written out, so they can be evaluated before that.
class InitSite {
 public:
  /// `terms` has loops, and `place` is the first of them, or a statement around that.
  InitSite(const Outline& outline, int block, const ReductionLoops& terms, int place)
      : outline_(outline), terms_(terms), block_(block), place_(place) {
    for (const MemoryAccess& access : outline.inside(place)) {
      if (access.writes) written_.insert(access.memory);
    }
    for (const MemoryAccess& access : outline.inside(place)) {
      if (written_.contains(access.memory)) unsteady_.insert(access.node);
    }
    std::vector<int> path = outline.ancestors(block, place);
    path.push_back(block);
    for (const int site : path) {
      if (site > place) enter(site);
      pass(site);
    }
  }

  /// What else than its own predicate lets the block run, lets it run in the first iteration of its loops.
  [[nodiscard]] bool reaches_first_iteration() const { return begins(false); }

  /// If there is any term, the block runs in the first iteration, and its reduce axes are at their starts only there.
  [[nodiscard]] bool is_first() const {
    if (!begins(true)) return false;
    const ir::Expr at_start = substitute(init_condition(*outline_[block_].block()), values_);
    Proof proof(*this, true);
    if (!proof.proves(substitute(at_start, starts_))) return false;
    proof.assume(at_start);
    return ranges::all_of(steps_, [&](const Step& step) {
      return !step.of_terms || !step.var || proof.proves(index_op(ir::Kind::LE, step.var, step.min));
    });
  }

  /// The block runs in the first iteration, for each of its results.
  [[nodiscard]] bool has_terms() const { return !has_jump(outline_, place_) && Proof(*this, false).proves(first()); }

  /// That it does. Null is true.
  [[nodiscard]] ir::Expr first() const {
    ir::Expr all;
    for (const Step& step : steps_) {
      if (step.of_terms) all = both(all, substitute(step.var ? step.is_entered() : step.guard, starts_));
    }
    return all;
  }

  /// Whether the same results are reduced in each iteration of the terms' loops.
  [[nodiscard]] bool is_rectangular() const { return is_rectangular_; }
  /// Whether `condition` can be evaluated before `place`.
  [[nodiscard]] bool is_known_outside(const ir::Expr& condition) const {
    return !needs_its_guard(condition) && !is_unsteady(condition) &&
           ranges::none_of(steps_, [&](const Step& step) { return step.var && mentions(condition, *step.var); });
  }

  /// Whether the init can run before `place`: it needs nothing from there, and nothing there notices.
  [[nodiscard]] bool can_hoist() const {
    const ir::Stmt& init = outline_[block_].block()->init;
    if (!can_copy_ || terms_.moves(init) || is_unsteady(init, true)) return false;
    const ir::BlockRealize& realize = *outline_[block_].realize();
    for (const ir::IterVar& axis : realize.block->axes) {
      if (!reduces(axis) && is_unsteady(values_.at(axis.var.get()))) return false;
    }
    if (ranges::any_of(matches(), [&](const ir::MatchBuffer& match) { return is_unsteady(match); })) return false;
    for (const MemoryAccess& own : outline_.inside(block_ + 1)) {
      for (const MemoryAccess& other : outline_.inside(place_)) {
        // The block's own updates come after its init by definition, but not those of another pass through its loops.
        const int passed = place_ < terms_.loops.front() ? block_ + 1 : block_;
        if (!outline_.holds(passed, other.site) && may_conflict(own, other) &&
            may_precede(outline_, other, own, place_))
          return false;
      }
    }
    return true;
  }

  /// That the spatial axes are in their domains, unless that is proved. A guard of the terms may have seen to it.
  [[nodiscard]] ir::Expr open_domain() const {
    const ir::BlockRealize& realize = *outline_[block_].realize();
    Proof proof(*this, false);
    ir::Expr open;
    for (std::size_t i = 0; i < realize.values.size(); ++i) {
      const ir::IterVar& axis = realize.block->axes[i];
      if (reduces(axis) || reads_memory(values_.at(axis.var.get()))) continue;
      for (const ir::Expr& part : conjuncts(is_within(realize.values[i], axis.domain))) {
        if (!terms_.moves(part) && !proof.proves(substitute(part, values_))) open = both(open, part);
      }
    }
    return open;
  }

  /// Whether a condition on the way guards the terms alone.
  [[nodiscard]] bool is_of_terms(const ir::Expr& condition) const {
    return terms_.moves(condition) || is_unsteady(substitute(condition, values_));
  }

  /// The init as a block in copies of the other loops, which runs where `condition` holds.
  [[nodiscard]] ir::Stmt hoisted(const std::string& name, const ir::Expr& condition) const {
    const ir::BlockRealize& realize = *outline_[block_].realize();
    ir::Block block = *new_block(outline_, name, {}, nothing());
    block.body = realize.block->init;
    block.match_buffers = matches();
    Substitution renamed = values_;
    std::vector<ir::Expr> values;
    for (const ir::IterVar& axis : realize.block->axes) {
      if (reduces(axis)) continue;
      block.axes.push_back({variable_like(*axis.var), axis.domain, axis.kind});
      values.push_back(std::exchange(renamed[axis.var.get()], block.axes.back().var));
    }
    const bool outside = is_known_outside(condition);
    const ir::Stmt made = substitute(with_own_matches(ir::make(std::move(block))), renamed);
    ir::Expr predicate = both(substitute(open_domain(), values_), outside ? nullptr : condition);
    std::size_t count = steps_.size();
    for (; count > 0 && (steps_[count - 1].of_terms || !steps_[count - 1].var); --count) {
      if (!steps_[count - 1].of_terms) predicate = both(steps_[count - 1].guard, predicate);
    }
    ir::Stmt nest =
        ir::make<ir::BlockRealize>(realize.span, values, with_regions(outline_, *made.as<ir::Block>()), predicate);
    for (std::size_t i = std::min<std::size_t>(count, steps_.size()); i-- > 0;) {
      const Step& step = steps_[i];
      if (!step.of_terms) nest = step.var ? in_copy(step, nest) : only_if(step.guard, nest);
    }
    return only_if(outside ? condition : nullptr, substitute(nest, starts_));
  }

 private:
  /// A loop, or else a condition.
  struct Step {
    bool of_terms = false;
    ir::Expr guard{};
    ir::Ptr<ir::Var> var{};
    ir::Expr min{};
    ir::Expr stop{};
    int site = 0;

    [[nodiscard]] ir::Expr is_entered() const { return index_op(ir::Kind::LT, min, stop); }
    [[nodiscard]] ir::Expr is_inside() const {
      return both(index_op(ir::Kind::LE, min, var), index_op(ir::Kind::LT, var, stop));
    }
  };

  /// What is known at the block: in any run of it, or else with the terms' loops at their starts, entered or not.
  class Proof {
   public:
    Proof(const InitSite& init, bool runs_block) : init_(init), runs_(init.outline_), run_(runs_.enter(init.place_)) {
      for (const Step& step : init.steps_) {
        if (step.of_terms && !runs_block) continue;
        const auto here = [&](const ir::Expr& expr) { return runs_block ? expr : substitute(expr, init.starts_); };
        if (!step.var) {
          assume(here(step.guard));
          continue;
        }
        const Polynomial start = runs_.value(named(here(step.min)), run_, runs_.known);
        const Polynomial stop = runs_.value(named(here(step.stop)), run_, runs_.known);
        run_.values.emplace_back(step.var.get(), runs_.counter(step.var, start, stop, runs_.known));
      }
    }

    void assume(const ir::Expr& condition) { runs_.assume(named(condition), true, run_, runs_.known); }
    bool proves(const ir::Expr& condition) {
      return ranges::all_of(conjuncts(named(condition)), [&](const ir::Expr& part) {
        return runs_.proves(part, run_) || runs_.proves(simplify(part), run_);
      });
    }

   private:
    /// To the prover each load is a new unknown, but equal loads of memory that stays as it is have one value.
    ir::Expr named(const ir::Expr& expr) {
      return ir::rewrite(expr, [&](const ir::BufferLoad& load, ir::Rewriter&) -> ir::Expr {
        ir::Expr whole(&load);
        if (!is_index(load.dtype) || init_.is_unsteady(whole)) return whole;
        auto* const known = ranges::find_if(loads_, [&](auto& each) { return structural_equal(each.first, whole); });
        if (known != loads_.end()) return known->second;
        ir::Expr name = loads_.emplace_back(whole, ir::make<ir::Var>(load.span, load.dtype, "loaded")).second;
        runs_.value(name, run_, runs_.known);
        return name;
      });
    }

    const InitSite& init_;
    InstanceProver runs_;
    Instance run_;
    Vector<std::pair<ir::Expr, ir::Expr>> loads_;
  };

  [[nodiscard]] ir::Stmt nothing() const { return ir::sequence({}, outline_[block_].stmt->span); }

  /// Takes in what stands before `site` in its sequence, and the branch that it is an arm of.
  void enter(int site) {
    const int parent = outline_[site].parent;
    if (const auto* branch = outline_[parent].stmt->as<ir::IfThenElse>())
      guard(site == parent + 1 ? branch->condition : ir::make<ir::Not>(branch->condition));
    for (int before = parent + 1; before < site; before = outline_[before].end) {
      const ir::StmtNode& stmt = *outline_[before].stmt;
      const auto* let = stmt.as<ir::LetStmt>();
      if (let != nullptr) define(*let->var, let->value);
      if (const auto* view = stmt.as<ir::DeclBuffer>()) inner_.insert(view->buffer.get());
      if (const auto* allocate = stmt.as<ir::Allocate>()) inner_.insert(allocate->buffer.get());
      if (const auto* table = stmt.as<ir::AllocateConst>()) inner_.insert(table->buffer.get());
    }
  }

  void pass(int site) {
    for (const Declaration& declared : outline_.declarations) {
      // The block's matched buffers can go with its init.
      if (declared.site == site && (site != block_ || declared.scheduled)) inner_.insert(declared.buffer.get());
    }
    if (const ir::For* loop = outline_[site].loop()) {
      const Step step{.of_terms = terms_.has(site),
                      .var = loop->var,
                      .min = substitute(loop->min, values_),
                      .stop = substitute(loop_stop(*loop), values_),
                      .site = site};
      steps_.push_back(step);
      if (step.of_terms) starts_[loop->var.get()] = substitute(step.min, starts_);
      if (!step.of_terms && (terms_.moves(step.min) || terms_.moves(step.stop))) is_rectangular_ = false;
      const bool is_first = site == place_;
      can_copy_ = can_copy_ && (is_first || !(is_unsteady(step.min) || is_unsteady(step.stop))) &&
                  (step.of_terms || !is_of_terms(loop->step));
    } else if (const ir::BlockRealize* realize = outline_[site].realize()) {
      if (site == block_) own_from_ = steps_.size();
      guard(realize->predicate);
      for (std::size_t i = 0; i < realize->values.size(); ++i) define(*realize->block->axes[i].var, realize->values[i]);
    } else if (outline_[site].stmt->is<ir::While>() || outline_[site].stmt->is<ir::AttrStmt>()) {
      can_copy_ = false;
    }
  }

  void guard(const ir::Expr& condition) {
    for (const ir::Expr& part : conjuncts(condition)) steps_.push_back({is_of_terms(part), substitute(part, values_)});
  }

  /// One that cannot be written out stays a name, which means nothing before `place`.
  void define(const ir::Var& var, const ir::Expr& value) {
    constexpr int max_nodes = 10'000;
    int nodes = 0;
    const ir::Expr expanded = substitute(value, values_);
    const bool stays = has_effect(value) || any_node(expanded, [&](const ir::Node&) { return ++nodes > max_nodes; });
    values_[&var] = stays ? ir::Expr(&var) : expanded;
    if (stays || is_unsteady(value)) inner_.insert(&var);
  }

  /// Whether `tree` needs what is declared from `place` on, or, unless it `may_load`, what is written there.
  template <class N>
  [[nodiscard]] bool is_unsteady(const ir::Ptr<N>& tree, bool may_load = false) const {
    return any_node(tree, [&](const ir::Node& node) {
      const auto* load = node.as<ir::BufferLoad>();
      const auto* store = node.as<ir::BufferStore>();
      const ir::BufferNode* buffer = load != nullptr    ? load->buffer.get()
                                     : store != nullptr ? store->buffer.get()
                                                        : nullptr;
      const bool changes = load != nullptr && (unsteady_.contains(&node) || written_.contains(buffer->data.get()));
      return inner_.contains(&node) || inner_.contains(buffer) || (changes && !may_load);
    });
  }
  [[nodiscard]] bool is_unsteady(const ir::MatchBuffer& match) const {
    return inner_.contains(match.source.buffer.get()) ||
           ranges::any_of(match.source.region, [&](const ir::Range& side) { return is_of_terms(side.min); });
  }

  /// The block's matched buffers that the init uses.
  [[nodiscard]] std::vector<ir::MatchBuffer> matches() const {
    const ir::Block& block = *outline_[block_].block();
    std::vector<ir::MatchBuffer> used = block.match_buffers;
    ranges::erase_if(used, [&](const ir::MatchBuffer& match) {
      return !any_node(block.init, [&](const ir::Node& node) {
        const auto* load = node.as<ir::BufferLoad>();
        const auto* store = node.as<ir::BufferStore>();
        const ir::BufferNode* buffer = load != nullptr    ? load->buffer.get()
                                       : store != nullptr ? store->buffer.get()
                                                          : node.as<ir::BufferNode>();
        return buffer != nullptr && buffer->data.same_as(match.buffer->data);
      });
    });
    return used;
  }

  /// Lowering knows a matched buffer by its data pointer, so a second block needs other ones.
  static ir::Stmt with_own_matches(const ir::Ptr<ir::Block>& block) {
    NodeMap<ir::Ptr<ir::Var>> pointers;
    for (const ir::MatchBuffer& match : block->match_buffers) {
      const ir::Var& data = *match.buffer->data;
      pointers[&data] = ir::make<ir::Var>(data.span, data.dtype, data.name, data.type);
    }
    return ir::rewrite(ir::Stmt(block), [&](const ir::BufferNode& buffer) -> ir::Buffer {
      if (!pointers.contains(buffer.data.get())) return nullptr;
      ir::BufferNode copy = buffer;
      copy.data = pointers.at(buffer.data.get());
      return ir::make(std::move(copy));
    });
  }

  [[nodiscard]] bool begins(bool with_own_predicate) const {
    if (has_jump(outline_, place_)) return false;
    Proof proof(*this, true);
    const Items<Step> steps(steps_.data(),
                            with_own_predicate ? steps_.size() : std::min<std::size_t>(own_from_, steps_.size()));
    return ranges::all_of(steps, [&](auto& step) {
      const ir::Expr needed = !step.var ? step.guard : step.of_terms ? step.is_entered() : step.is_inside();
      const ir::Expr at_start = substitute(needed, starts_);
      return at_start.same_as(needed) ? step.var || !step.of_terms : proof.proves(at_start);
    });
  }

  [[nodiscard]] ir::Stmt in_copy(const Step& step, const ir::Stmt& body) const {
    ir::For loop = *outline_[step.site].loop();
    loop.var = variable_like(*step.var, "_init");
    loop.min = step.min;
    loop.extent = loop_extent(step.min, step.stop);
    loop.step = substitute(loop.step, values_);
    return with_body(loop, substitute(substitute(body, starts_), {{step.var.get(), loop.var}}));
  }

  const Outline& outline_;
  const ReductionLoops& terms_;
  int block_;
  int place_;
  Vector<Step> steps_;
  std::size_t own_from_ = 0;  // The steps from here on are the block's predicate.
  Substitution values_;       // Of the bindings and the axes.
  Substitution starts_;       // Of the terms' loops.
  NodeSet written_;
  NodeSet unsteady_;  // The loads of that memory.
  NodeSet inner_;
  bool is_rectangular_ = true;
  bool can_copy_ = true;
};

}  // namespace tirpp::detail
