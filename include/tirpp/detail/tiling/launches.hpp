// Cuts a function of tiles into launches: one for each grid, and one of a single CTA for other code that has an effect.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/launch_parts.hpp"
#include "tirpp/detail/tiling/effects.hpp"
#include "tirpp/detail/tiling/scalars.hpp"

namespace tirpp::detail::tiling {

struct TileLaunch {
  Span span;
  Stmt prologue;                       ///< What each CTA runs first: the earlier statements whose values it needs.
  std::vector<const ir::For*> grid{};  ///< None, if it has one CTA.
  Stmt body{};
};

/// How many times a loop runs.
inline Term iteration_count(const Term& start, const Term& stop, const Expr& step) {
  if (!step || is_integer(step, 1)) return most(stop - start, 0);
  return most(call(ir::Intrinsic::ceildiv, stop->dtype, {stop - start, step}), 0);
}
inline Term iteration_count(const ir::For& loop) { return iteration_count(loop.min, loop_stop(loop), loop.step); }

/// The value of a loop's variable in its iteration `index`.
inline Term index_at(const ir::For& loop, const Term& index) {
  return Term(loop.min) + (loop.step ? index * loop.step : index);
}

class LaunchCutter {
 public:
  using Lowering = Callback<Stmt(const TileLaunch&)>;

  /// `lower` gives the `device_entry`s of a launch.
  static ir::PrimFunc run(const ir::PrimFunc& function, Lowering lower) {
    LaunchCutter cutter(function, lower);
    cutter.add_all(function.body());
    cutter.flush(false);
    return with_body(function, ir::sequence(std::move(cutter.top_), function.span()));
  }

 private:
  LaunchCutter(const ir::PrimFunc& function, Lowering lower)
      : function_(function), lower_(lower), known_(launch_environment(function)) {}

  void add_all(const Stmt& code) {
    for (const Stmt& stmt : statements_of(code)) add(stmt);
  }

  void add(const Stmt& stmt) {
    if (stmt->is<ir::SeqStmt>()) return add_all(stmt);
    if (const auto* root = stmt.as<ir::BlockRealize>(); root != nullptr && root->values.empty() && !root->predicate) {
      for (const ir::Buffer& buffer : root->block->alloc_buffers) add(ir::make<ir::Allocate>(buffer->span, buffer));
      return add_all(root->block->body);
    }
    if (has_key(*stmt, ir::AttrKey::device_entry)) {
      flush(has_tiles(stmt));
      has_tiles(stmt) ? add_all(stmt.as<ir::AttrStmt>()->body) : add_own_launch(stmt);
      return flush(false);
    }
    check(stmt);
    if (as_grid(*stmt) != nullptr) return add_grid(stmt);
    const auto* allocation = stmt.as<ir::Allocate>();
    const bool is_workspace = allocation != nullptr && allocation->buffer->scope() == ir::StorageScope::global;

    if ((is_workspace || is_definition(stmt) || (!may_have_returned() && is_host_check(stmt, known_))) &&
        !needs_earlier(stmt))
      return top_.push_back(stmt);
    ir::visit(stmt, [](const ir::For& loop) {
      if (as_grid(loop) == nullptr) return;
      refuse(loop.span, "a tile::grid is a launch, so it stands at the top of its kernel, or inside another grid; ",
             "move the loop or the branch that is around it inside");
    });
    earlier_.push_back(stmt);
    if (const ir::Node* defined = defined_by(stmt)) defined_[defined] = true;
  }

  [[nodiscard]] bool may_have_returned() const {
    return ranges::any_of(
        earlier_, [&](const Stmt& each) { return !is_launch_.contains(each.get()) && leaves(each, ir::Kind::Return); });
  }

  static void check(const Stmt& code) {
    const auto own = [](const ir::Node& node, const auto&... what) {
      refuse(node.span, "the compiler picks the threads of a kernel that has tiles as values, so it cannot have ",
             what..., "; put thread-level code in a tp::device_entry of its own");
    };
    ir::visit(
        code, [&](const ir::Block& block) { own(block, "a block"); },
        [&](const ir::BufferRealize& node) { own(node, "a realize"); },
        [&](const ir::AttrStmt& node) {
          if (node.key != ir::AttrKey::other) own(node, node.key);
        },
        [&](const ir::For& loop) {
          if (loop.loop_kind == ir::ForKind::thread_binding) own(loop, "a thread_binding");
          if (as_grid(loop) != nullptr && leaves(loop.body, ir::Kind::Break))
            refuse(loop.span, "the work of a tile::grid has no order, so break_ cannot leave it; use tp::continue_");
        },
        [&](const ir::Call& node) {
          const IntrinsicRow& row = row_of(node.op);
          const bool is_collective = row.effect == Effect::synchronizes && node.op != ir::Intrinsic::fence;
          if (is_collective || (is_instruction(node.op) && row.effect != Effect::none && node.op != ir::Intrinsic::ex2))
            own(node, row.name);
          for (const Expr& operand : node.args) {
            if (addressed(operand) != nullptr && is_private(addressed(operand)->buffer)) own(node, "a local's address");
          }
        });
  }

  static const ir::Node* defined_by(const Stmt& stmt) {
    if (const auto* let = stmt.as<ir::LetStmt>()) return let->var.get();
    if (const auto* view = stmt.as<ir::DeclBuffer>()) return view->buffer.get();
    return stmt->is<ir::Allocate>() ? stmt.as<ir::Allocate>()->buffer->data.get() : nullptr;
  }

  static void each_name(const AnyNode& code, Callback<void(const ir::Node*)> each) {
    ir::visit(code, [&](const ir::Var& var) { each(&var); });
    each_access(code, [&](const ir::Buffer& buffer, bool /*writes*/) {
      each(buffer.get());
      each(buffer->data.get());
    });
  }

  [[nodiscard]] bool needs_earlier(const Stmt& stmt) const {
    bool needs = false;
    each_name(stmt, [&](const ir::Node* name) { needs = needs || defined_.contains(name); });
    return needs;
  }

  static bool shows_outside(const Stmt& code) {
    bool shows = any_node(code, [](const ir::Node& node) {
      const auto* effect = node.as<ir::Call>();
      return effect != nullptr && row_of(effect->op).effect == Effect::writes && effect->op != ir::Intrinsic::ex2;
    });
    each_access(code, [&](const ir::Buffer& buffer, bool writes) {
      shows = shows || (writes && buffer->scope() == ir::StorageScope::global);
    });
    return shows;
  }

  /// Those of the first `count` earlier statements that `code` needs. Each CTA runs them again, so they must come to
  /// the same values as they did where they stand.
  Stmt prologue_of(const Stmt& code, std::size_t count) {
    NodeMap<bool> needed;
    const auto need = [&](const ir::Node* name) { needed[name] = true; };
    each_name(code, need);
    Memories overwritten(function_);
    if (as_grid(*code) != nullptr) overwritten.add_writes(code);
    std::vector<Stmt> kept;
    for (std::size_t i = count; i-- > 0;) {
      const Stmt& stmt = earlier_[i];
      // The launch that had an assertion may have had no work, so those about the same names have it too.
      bool is_about_needed = stmt->is<ir::AssertStmt>() && !reads_memory(stmt.as<ir::AssertStmt>()->condition);
      each_name(stmt, [&](const ir::Node* name) {
        is_about_needed = is_about_needed && (needed.contains(name) || !defined_.contains(name));
      });
      bool is_needed =
          needed.contains(defined_by(stmt)) || is_about_needed || (i >= done_ && stmt->is<ir::AssertStmt>());
      each_access(stmt, [&](const ir::Buffer& buffer, bool writes) {
        is_needed =
            is_needed || (writes && defined_.contains(buffer->data.get()) && needed.contains(buffer->data.get()));
      });
      if (is_launch_.contains(stmt.get()) || !(is_needed || leaves(stmt, ir::Kind::Return))) {
        overwritten.add_writes(stmt);
        continue;
      }
      if (shows_outside(stmt))
        refuse(stmt->span,
               "this has an effect, and a later tile::grid needs its result; hand that on through a buffer");
      each_access(stmt, [&](const ir::Buffer& buffer, bool /*writes*/) {
        if (buffer->scope() != ir::StorageScope::global || !overwritten.has(buffer)) return;
        refuse(stmt->span, "this reads '", buffer->name, "' for a later tile::grid, but '", buffer->name,
               "' is written before that grid has ended; read it inside the grid, or copy it to a workspace first");
      });
      each_name(stmt, need);
      kept.push_back(stmt);
    }
    return ir::sequence({kept.rbegin(), kept.rend()}, code->span);
  }

  /// Launches what is left, if it has an effect or an assertion. A grid that follows takes the plain assertions.
  void flush(bool before_grid) {
    const Stmt rest =
        ir::sequence({earlier_.begin() + static_cast<std::ptrdiff_t>(done_), earlier_.end()}, function_.span());
    const auto is_check = [&](const Stmt& stmt) {
      return stmt->is<ir::AssertStmt>()
                 ? !before_grid
                 : any_statement(stmt, [](const ir::StmtNode& each) { return each.is<ir::AssertStmt>(); });
    };
    if (!shows_outside(rest) && ranges::none_of(statements_of(rest), is_check)) return;
    top_.push_back(lower_({statements_of(rest)[0]->span, prologue_of(rest, done_), {}, rest}));
    done_ = earlier_.size();
  }

  void note_launch(const Stmt& stmt) {
    earlier_.push_back(stmt);
    is_launch_[stmt.get()] = true;
    done_ = earlier_.size();
  }

  void add_own_launch(const Stmt& entry) {
    if (needs_earlier(entry))
      refuse(entry->span, "this device_entry needs a tile, a local or a load from outside it; move that inside");
    if (may_have_returned())
      refuse(entry->span,
             "this device_entry is a launch of its own, which no return_ before it stops; test that inside");
    top_.push_back(entry);
    note_launch(entry);
  }

  void add_grid(const Stmt& nest) {
    Memories written(function_);
    written.add_writes(nest);
    bool takes_assertions = true;
    for (const Stmt& stmt : std::span(earlier_).subspan(done_))
      each_access(stmt, [&](const ir::Buffer& buffer, bool /*writes*/) { takes_assertions &= !written.has(buffer); });
    flush(takes_assertions);
    TileLaunch launch{nest->span, prologue_of(nest, earlier_.size())};
    for (const ir::For* loop = as_grid(*nest); loop != nullptr; loop = as_grid(*launch.body)) {
      const auto is_used = [&](const ir::For* outer) { return mentions(iteration_count(*loop), *outer->var); };
      if (ranges::any_of(launch.grid, is_used)) break;
      launch.grid.push_back(loop);
      launch.body = loop->body;
    }
    each_access(nest, [&](const ir::Buffer& buffer, bool writes) {
      if (!writes || !defined_.contains(buffer->data.get())) return;
      refuse(nest->span,
             "the work of a tile::grid is independent, so it cannot assign to what was made outside it, at ",
             buffer->span, "; make that inside, or add to a buffer with tile::atomic_add");
    });
    top_.push_back(lower_(launch));
    note_launch(nest);
  }

  const ir::PrimFunc& function_;
  Lowering lower_;
  Environment known_;
  std::vector<Stmt> top_;
  std::vector<Stmt> earlier_;  // The statements that only a launch can run, and the launches among them.
  std::size_t done_ = 0;       // So many of those come before the latest launch's end.
  NodeMap<bool> defined_;      // By those.
  NodeMap<bool> is_launch_;
};

/// How many items of work the grid has along each axis, as the host computes it. None if only the device knows.
inline std::vector<Term> host_counts(const TileLaunch& launch, const Scalars& scalars) {
  std::vector<Term> counts;
  for (const ir::For* loop : launch.grid) counts.emplace_back(scalars.on_host(iteration_count(*loop)));
  if (ranges::all_of(counts, [](const Term& count) { return bool(count); })) return counts;
  if (leaves(launch.body, ir::Kind::Return))
    refuse(launch.span, "return_ cannot leave a tile::grid whose bounds are loaded from memory; use tp::continue_");
  return {};
}

inline Term product_of(const std::vector<Term>& counts) {
  Term all = 1;
  for (const Term& count : counts) all = all * count;
  return all;
}

}  // namespace tirpp::detail::tiling
