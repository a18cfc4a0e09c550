// A function's top-level statements, a few of which can be scheduled on their own.
//
// A step takes time in proportion to its whole function. The default schedule takes some steps for each nest, and so
// takes them on an excerpt: the nests that the step can affect, and the definitions between the nests.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/scheduler.hpp"
#include "tirpp/detail/schedule/top_level.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

class TopLevelNests {
 public:
  explicit TopLevelNests(const Schedule& schedule) : whole_(schedule), outline_(*Scheduler::outline_of(whole_)) {
    ir::visit(outline_.function.body(), [&](const ir::Evaluate& hint) {
      const ir::Call* call = as_call(hint.value, ir::Intrinsic::may_alias);
      if (call == nullptr) return;
      hints_.emplace_back(&hint);
      for (const ir::Expr& data : call->args) aliased_.insert(data.get());
    });
    for (const ir::Buffer& buffer : outline_[0].block()->alloc_buffers) temporaries_[buffer->data.get()] = buffer;
    int blocks = 0;
    for (const std::vector<int>& launch : launches_of(outline_)) {
      const int first = size();
      for (const int site : launch) {
        const int index = size();
        const ir::Stmt stmt = outline_.stmt(site);
        nests_.push_back({stmt, first, first + static_cast<int>(launch.size()), blocks});
        if (launch.size() == 1 && (is_declaration(*stmt) || stmt->is<ir::AssertStmt>())) definitions_.insert(index);
        for (int each = site; each < outline_[site].end; ++each) {
          if (const ir::Block* block = outline_[each].block()) ++names_[block->name], ++blocks;
        }
        for (const MemoryAccess& access : outline_.inside(site)) {
          if (access.writes) writers_[access.memory].insert(index);
        }
        for (const Memory data : mentioned(stmt)) users_[data].insert(index);
      }
    }
    ++names_[outline_[0].block()->name];
  }

  [[nodiscard]] int size() const { return static_cast<int>(nests_.size()); }
  /// Null once it has been inlined.
  [[nodiscard]] const ir::Stmt& operator[](int nest) const { return nests_[nest].stmt; }

  /// The statements that must be in one launch with `nest`.
  [[nodiscard]] Set<int> launch_of(int nest) const {
    Set<int> all;
    for (int each = nests_[nest].first; each < nests_[nest].end; ++each) all.insert(each);
    return all;
  }

  /// What inlining `nest`, which writes `buffer`, can affect or depend on. Nothing, if that is not for it to decide.
  [[nodiscard]] Set<int> around_producer(int nest, const ir::Buffer& buffer) {
    const Memory data = buffer->data.get();
    if (!temporaries_.contains(data) || launch_of(nest).size() > 1 || *users_[data].begin() < nest) return {};
    Set<int> affected = users_[data];
    const int last = *affected.last();
    for (const Memory input : mentioned(nests_[nest].stmt)) {
      const Set<int>& writers = writers_[aliased_.contains(input) ? outline_.function.node().get() : input];
      affected.insert(writers.upper_bound(nest), writers.upper_bound(last));
    }
    Set<int> all;
    for (const int each : affected) all.merge(launch_of(each));
    return all;
  }

  /// Calls `steps(schedule)` on the excerpt of `chosen`, and keeps what it does. Its first block must be in the first
  /// of those, and only that one may go.
  template <class Steps>
  void edit(Set<int> chosen, Steps steps) {
    const int first = *chosen.begin();
    chosen.merge(definitions_);
    chosen.erase_if([&](int each) { return !nests_[each].stmt; });
    const Schedule before = excerpt(chosen);
    Schedule after = before;
    steps(after);
    if (after.trace().size() == 0) return;
    record(before, after, nests_[first].blocks - inlined_);
    const Items<ir::Stmt> old = statements_of(top_level(before.func()));
    const Items<ir::Stmt> made = statements_of(top_level(after.func()));
    const auto* next = made.begin();
    for (const int each : chosen) replace(each, each == first && made.size() < old.size() ? nullptr : *next++);
    if (made.size() == old.size()) return;
    const Scheduler in(before, "auto_schedule", {});
    const int gone = in.blocks().front();
    --names_[in.outline[gone].block()->name];
    ++inlined_;
    temporaries_.erase(in.outline.inside(gone).back().memory);
  }

  /// The whole function after all the edits, with a trace that makes it from the one that was given.
  [[nodiscard]] Schedule joined() const {
    if (steps_.empty()) return whole_;
    std::vector<ir::Stmt> stmts;
    for (const Nest& nest : nests_) {
      if (nest.stmt) stmts.push_back(nest.stmt);
    }
    Edit edit(outline_);
    edit.replace(outline_.body(0), ir::sequence(std::move(stmts), outline_.function.span()));
    edit.change_block(0, [&](ir::Block& root) {
      ranges::erase_if(root.alloc_buffers,
                       [&](const ir::Buffer& each) { return !temporaries_.contains(each->data.get()); });
    });
    Schedule result = Scheduler::restarted(whole_, edit.done());
    auto& trace = Scheduler::steps_of(result);
    Schedule before = whole_;
    trace = Scheduler::steps_of(before);
    trace.insert(trace.end(), steps_.begin(), steps_.end());
    return result;
  }

 private:
  struct Nest {
    ir::Stmt stmt;
    int first;   // Its launch is from here
    int end;     // to below here.
    int blocks;  // How many came before it at first.
  };

  /// The data pointers of the buffers in `stmt`, in order, some more than once.
  static Vector<Memory> mentioned(const ir::Stmt& stmt) {
    Vector<Memory> found;
    const auto add = [&](const ir::Buffer& buffer) { found.push_back(buffer->data.get()); };
    ir::visit(
        stmt, [&](const ir::BufferLoad& load) { add(load.buffer); },
        [&](const ir::BufferStore& store) { add(store.buffer); }, [&](const ir::DeclBuffer& view) { add(view.buffer); },
        [&](const ir::Block& block) {
          for (const ir::BufferRegion& region : block.reads) add(region.buffer);
          for (const ir::BufferRegion& region : block.writes) add(region.buffer);
          for (const ir::MatchBuffer& match : block.match_buffers) add(match.source.buffer);
        });
    return found;
  }

  [[nodiscard]] Schedule excerpt(const Set<int>& chosen) {
    ir::Block root;
    root.span = outline_.function.span();
    root.name = outline_[0].block()->name;
    root.match_buffers = outline_[0].block()->match_buffers;
    std::vector<ir::Stmt> stmts;
    for (const int each : chosen) stmts.push_back(nests_[each].stmt);
    Set<Memory> seen;
    for (const Memory data : mentioned(ir::sequence(stmts, root.span))) {
      if (!temporaries_.contains(data) || !seen.insert(data).second) continue;
      const ir::Buffer& buffer = root.alloc_buffers.emplace_back(temporaries_.at(data));
      if (ranges::all_of(users_[data], [&](int user) { return chosen.contains(user); })) continue;
      // One load stands for its other users, so that it is not taken to be private to these.
      const std::vector<ir::Expr> corner(buffer->shape.size(), ir::constant(0, root.span));
      stmts.emplace_back(ir::make<ir::Evaluate>(root.span, ir::make<ir::BufferLoad>(root.span, buffer, corner)));
    }
    stmts.insert(stmts.end(), hints_.begin(), hints_.end());
    root.body = ir::sequence(std::move(stmts), root.span);
    const auto realize = ir::make<ir::BlockRealize>(root.span, std::vector<ir::Expr>{}, ir::make(root));
    return Scheduler::restarted(whole_, with_body(outline_.function, realize));
  }

  /// Keeps the steps of `after`, as they would read in the whole function, where `offset` blocks come before its own.
  void record(const Schedule& before, Schedule& after, int offset) {
    const Scheduler in(before, "auto_schedule", {});
    const std::vector<int> blocks = in.blocks();
    for (const auto& taken : Scheduler::steps_of(after)) {
      ScheduleStep step = *taken;
      for (StepOperand& operand : step.operands) {
        const auto position =
            ranges::find(blocks, in.site(StepOperand{operand.block, operand.number})) - blocks.begin();
        operand.number = names_[operand.block] > 1 ? offset + static_cast<int>(position) : -1;
      }
      steps_.push_back(new_shared<const ScheduleStep>(std::move(step)));
    }
  }

  void replace(int nest, const ir::Stmt& stmt) {
    if (stmt.same_as(nests_[nest].stmt)) return;
    for (const Memory data : mentioned(std::exchange(nests_[nest].stmt, stmt))) users_[data].erase(nest);
    for (const Memory data : mentioned(stmt)) users_[data].insert(nest);
  }

  const Schedule whole_;
  const Outline& outline_;
  Vector<Nest> nests_;
  Set<int> definitions_;
  std::vector<ir::Stmt> hints_;
  Set<Memory> aliased_;
  NodeMap<ir::Buffer> temporaries_;  // The root's buffers, by their data pointers.
  NodeMap<Set<int>> users_;          // By data pointer,
  NodeMap<Set<int>> writers_;        // and by memory.
  HashMap<std::string, int> names_;
  Vector<std::shared_ptr<const ScheduleStep>> steps_;
  int inlined_ = 0;
};

}  // namespace tirpp::detail
