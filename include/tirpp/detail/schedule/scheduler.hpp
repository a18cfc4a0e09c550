// How a schedule takes a step: it finds the operands, runs the primitive, checks the result, and records it.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/schedule/inits.hpp"
#include "tirpp/detail/schedule/launch_plan.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/hash_map.hpp"
#include "tirpp/detail/support/items.hpp"
#include "tirpp/detail/support/new_shared.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/ir/verify.hpp"
#include "tirpp/schedule/schedule.hpp"

namespace tirpp::detail {

/// A block or a loop, as any schedule that has taken the same steps can find it.
struct StepOperand {
  std::string block;
  int number = -1;  ///< Its place in `get_blocks()`, if it shares its name.
  int loop = -1;    ///< Its place in that block's `get_loops()`, if it is a loop.

  [[nodiscard]] std::string text() const {
    const std::string named = number < 0 ? string_literal(block) : concat("s.get_blocks()[", number, ']');
    return loop < 0 ? named : concat("s.get_loops(", named, ")[", loop, ']');
  }
};

/// A call of a primitive. It reads `name(operands, arguments, {listed operands})`.
struct ScheduleStep {
  const char* name;
  Closure<Edited(const Outline&, const std::vector<int>& sites)> run;
  std::string arguments{};
  std::size_t unlisted = 1;
  bool verifies_itself = false;
  Vector<StepOperand> operands{};

  [[nodiscard]] std::string text() const {
    const auto show = [](Items<StepOperand> some) {
      return join(some, [](const StepOperand& each) { return each.text(); });
    };
    const Items<StepOperand> all(operands);
    std::vector<std::string> parts{show(all.first(unlisted)), arguments};
    if (all.size() > unlisted || unlisted == 0) parts.push_back(concat('{', show(all.subspan(unlisted)), '}'));
    std::erase(parts, "");
    return concat("s.", name, '(', join(parts), ");\n");
  }
};

/// One call of a schedule's interface, from the author's line `span`.
struct Scheduler {
  Scheduler(const Schedule& schedule, const char* step_name, Span call)
      : kept(schedule.outline_), outline(*kept), name(step_name), span(call) {}

  const std::shared_ptr<const Outline> kept;
  const Outline& outline;
  const char* name;
  Span span;

  static const std::shared_ptr<const Outline>& outline_of(const Schedule& schedule) { return schedule.outline_; }

  static auto& steps_of(Schedule& schedule) { return schedule.trace_.steps_; }
  /// A schedule that has taken no steps, of a function that keeps the handles of `like`.
  static Schedule restarted(const Schedule& like, const ir::PrimFunc& function) {
    Schedule schedule = like;
    schedule.outline_ = new_shared<const Outline>(function);
    schedule.trace_ = {};
    return schedule;
  }

  static BlockHandle block_handle(const ir::Block& block) {
    BlockHandle handle;
    handle.identity_ = block.identity;
    return handle;
  }
  static LoopHandle loop_handle(const ir::For& loop) {
    LoopHandle handle;
    handle.var_ = loop.var;
    return handle;
  }

  [[noreturn]] void fail(Refusal reason, const std::string& message, const ir::Stmt& culprit = nullptr) const {
    throw ScheduleError(reason, span, concat(name, ": ", message), outline.function, culprit);
  }

  template <class Predicate>
  [[nodiscard]] std::vector<int> blocks_where(Predicate wanted) const {
    std::vector<int> found;
    for (int site = 0; site < outline.size(); ++site) {
      if (outline[site].block() != nullptr && wanted(*outline[site].block(), site)) found.push_back(site);
    }
    return found;
  }
  [[nodiscard]] std::vector<int> blocks() const {
    return blocks_where([](const ir::Block&, int site) { return site > 0; });
  }
  [[nodiscard]] std::vector<int> blocks_named(std::string_view wanted) const {
    return blocks_where([&](const ir::Block& block, int) { return block.name == wanted; });
  }
  [[nodiscard]] std::vector<int> loops_of(int block) const {
    return outline.loops_around(block, outline.scope_of(block) + 1);
  }

  [[nodiscard]] int site(const BlockChoice& choice) const {
    if (!choice.is_name) {
      const auto found =
          blocks_where([&](const ir::Block& block, int) { return block.identity == choice.handle.identity_; });
      if (found.empty()) fail(Refusal::stale_handle, "the handle's block has been inlined, or is not of this schedule");
      return found.front();
    }
    const std::string& wanted = choice.name;
    const std::vector<int> found = blocks_named(wanted);
    if (found.size() > 1) {
      fail(Refusal::ambiguous_name,
           concat(found.size(), " blocks are named ", Outline::quoted(wanted), ": rename them, or use get_blocks()"),
           outline.stmt(found[1]));
    }
    if (!found.empty()) return found.front();
    constexpr std::size_t shown = 12;
    const std::vector<int> all = blocks();
    const auto name_of = [&](int each) { return Outline::quoted(outline[each].block()->name); };
    fail(Refusal::unknown_name,
         concat("no block is named ", Outline::quoted(wanted), "; the function has (",
                join(ArrayView(all).first(std::min(shown, all.size())), name_of), all.size() > shown ? ", ...)" : ")"));
  }

  [[nodiscard]] int site(const LoopHandle& handle) const {
    const auto* const found = ranges::find_if(outline.sites, [&](const Site& each) {
      return each.loop() != nullptr && each.loop()->var.same_as(handle.var_);
    });
    if (found != outline.sites.end()) return static_cast<int>(found - outline.sites.begin());
    fail(Refusal::stale_handle, concat("the handle's loop", handle.var_ ? ' ' + Outline::quoted(handle.var_->name) : "",
                                       " has been split, fused or removed, or is not of this schedule"));
  }

  [[nodiscard]] int site(const StepOperand& operand) const {
    const auto pick = [&](const std::vector<int>& sites, int position) {
      if (position >= std::ssize(sites)) fail(Refusal::stale_handle, concat("this function has no ", operand.text()));
      return sites[position];
    };
    const int block = operand.number < 0 ? site(BlockChoice(operand.block)) : pick(blocks(), operand.number);
    return operand.loop < 0 ? block : pick(loops_of(block), operand.loop);
  }

  template <class Operands>
  [[nodiscard]] std::vector<int> sites(const Operands& operands) const {
    std::vector<int> found;
    for (const auto& each : operands) found.push_back(site(each));
    return found;
  }

  /// The function after `step`, which has been checked, and what the step made.
  [[nodiscard]] std::pair<std::shared_ptr<const Outline>, std::vector<ir::Stmt>> attempt(
      const ScheduleStep& step, const std::vector<int>& at) const {
    const ir::Stmt subject = at.empty() ? nullptr : outline.stmt(at.front());
    const auto ill_formed = [&](const BuildError& error) {
      return concat(outline.describe(at.front()), " would make a function that is not well formed: ", error.what());
    };
    try {
      Edited edited = step.run(outline, at);
      if (!step.verifies_itself) ir::verify(edited.function);
      auto result = new_shared<const Outline>(edited.function);
      check_inits(*result);
      check_launches(*result);
      return {std::move(result), std::move(edited.made)};
    } catch (const Refused& refused) {
      const bool is_here = ranges::count(outline.sites, refused.culprit.get(), &Site::stmt) != 0;
      fail(refused.reason, refused.message, is_here ? refused.culprit : subject);
    } catch (const TooDeep& error) {
      fail(Refusal::too_large, ill_formed(error), subject);
    } catch (const BuildError& error) {
      fail(Refusal::not_nested, ill_formed(error), subject);
    }
  }

  std::vector<ir::Stmt> take(Schedule& schedule, ScheduleStep step, const std::vector<int>& at) const {
    step.name = name;
    step.operands.clear();
    for (const int each : at) step.operands.push_back(operand(each));
    auto [result, made] = attempt(step, at);
    schedule.trace_.steps_.push_back(new_shared<const ScheduleStep>(std::move(step)));
    schedule.outline_ = std::move(result);
    return made;
  }

 private:
  [[nodiscard]] StepOperand operand(int site) const {
    int block = site;
    while (block < outline[site].end && outline[block].block() == nullptr) ++block;
    if (block == outline[site].end)
      fail(Refusal::not_nested, outline.describe(site) + " holds no block", outline.stmt(site));
    const auto position = [](const std::vector<int>& sites, int one) {
      return static_cast<int>(ranges::find(sites, one) - sites.begin());
    };
    const std::string& label = outline[block].block()->name;
    return {label, blocks_named(label).size() > 1 ? position(blocks(), block) : -1,
            block == site ? -1 : position(loops_of(block), site)};
  }

  void check_inits(const Outline& result) const {
    HashMap<std::uint64_t, int> before;
    for (int site = 0; site < outline.size(); ++site) {
      if (has_init(outline[site])) before.try_emplace(outline[site].block()->identity, site);
    }
    for (int site = 0; site < result.size() && !before.empty(); ++site) {
      auto* const old = has_init(result[site]) ? before.find(result[site].block()->identity) : before.end();
      if (old != before.end() && outline[nest_of(outline, old->second)].stmt != result[nest_of(result, site)].stmt)
        check_init_is_kept(outline, old->second, result, site);
    }
  }

  /// Bound loops must still give the serial result wherever the step changed something.
  void check_launches(const Outline& result) const {
    if (ranges::none_of(result.sites, &Site::is_bound) || !is_scheduled(result)) return;
    NodeSet old;
    for (const int each : outline.statements(0)) old.insert(outline[each].stmt);
    for (const std::vector<int>& launch : launches_of(result)) {
      if (launch.size() > 1 || !old.contains(result[launch.front()].stmt)) LaunchPlan(result, launch).check_is_exact();
    }
  }
};

}  // namespace tirpp::detail
