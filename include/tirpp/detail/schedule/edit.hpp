// How a primitive ends: with a new function, which shares all that it did not change, or with a refusal.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/regions.hpp"
#include "tirpp/detail/schedule/outline.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"
#include "tirpp/schedule/error.hpp"

namespace tirpp::detail {

/// What a check throws. `Schedule` makes a `ScheduleError` of it, and lowering a `CompileError`.
struct Refused {
  Refusal reason;
  ir::Stmt culprit;
  std::string message;
};

/// The message starts with the name of `site`.
// The text comes by value, so that literals of all lengths share one instantiation.
template <class... Text>
[[noreturn]] void refuse(const Outline& outline, int site, Refusal reason, Text... text) {
  throw Refused{reason, outline.stmt(site), concat(outline.describe(site), ' ', text...)};
}

/// Shared libraries that hide their symbols must still count together.
[[gnu::visibility("default")]] inline std::uint64_t new_identity() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

inline ir::Ptr<ir::Var> variable_like(const ir::Var& var, const std::string& suffix = "") {
  return ir::make<ir::Var>(var.span, var.dtype, var.name + suffix);
}

/// `block` with the regions that its body touches.
inline ir::Ptr<ir::Block> with_regions(const Outline& outline, ir::Block block) {
  RegionFinder found(block, [&](const ir::Var& data) { return outline.declaration_of(&data).buffer; });
  block.reads = std::move(found.reads);
  block.writes = std::move(found.writes);
  return ir::make(std::move(block));
}

/// `stmt`, a block or its realize, after `change(ir::Block&)`.
template <class Change>
ir::Stmt changed_block(const ir::Stmt& stmt, Change change) {
  const auto* realize = stmt.as<ir::BlockRealize>();
  ir::Block block = realize != nullptr ? *realize->block : *stmt.as<ir::Block>();
  change(block);
  const ir::Ptr<ir::Block> made = ir::make(std::move(block));
  return realize != nullptr ? ir::make<ir::BlockRealize>(stmt->span, realize->values, made, realize->predicate)
                            : ir::Stmt(made);
}

/// Changes to some sites. Blocks around them get their regions anew, and what they leave empty goes.
class Edit {
 public:
  /// Is given the statement after the changes inside it. Null is no statement.
  using Change = Closure<ir::Stmt(const ir::Stmt&)>;

  explicit Edit(const Outline& outline) : outline_(outline) {}

  Edit& change(int site, Change how) {
    changes_[site].push_back(std::move(how));
    return *this;
  }
  Edit& replace(int site, const ir::Stmt& stmt) {
    return change(site, [stmt](const ir::Stmt&) { return stmt; });
  }
  Edit& insert_before(int site, const ir::Stmt& stmt) {
    return change(site, [stmt](const ir::Stmt& old) { return old ? ir::sequence({stmt, old}, old->span) : stmt; });
  }
  Edit& insert_after(int site, const ir::Stmt& stmt) {
    return change(site, [stmt](const ir::Stmt& old) { return old ? ir::sequence({old, stmt}, old->span) : stmt; });
  }
  Edit& change_block(int site, const Closure<void(ir::Block&)>& how) {
    return change(site, [how](const ir::Stmt& old) { return changed_block(old, how); });
  }

  Edit& allocate(int block, const ir::Buffer& buffer) {
    return change_block(block, [this, block, buffer](ir::Block& owner) {
      owner.alloc_buffers.push_back(buffer);
      refresh(block, owner);
    });
  }

  /// Drops a scheduled buffer, which nothing will touch.
  Edit& deallocate(const Declaration& declared) {
    const auto is_it = [buffer = declared.buffer](const ir::Buffer& each) { return each.same_as(buffer); };
    for (int site = 0; site < outline_.size(); ++site) {
      const ir::Block* block = outline_[site].block();
      if (block == nullptr || (ranges::none_of(block->reads, is_it, &ir::BufferRegion::buffer) &&
                               ranges::none_of(block->writes, is_it, &ir::BufferRegion::buffer)))
        continue;
      change(outline_.body(site), std::identity());
    }
    return change_block(declared.site, [is_it](ir::Block& owner) { ranges::erase_if(owner.alloc_buffers, is_it); });
  }

  [[nodiscard]] ir::PrimFunc done() const { return with_body(outline_.function, or_nothing(rebuilt(0), 0)); }

  /// `site`, with these in the places of its children. Null if that leaves it empty.
  [[nodiscard]] ir::Stmt with_children(int site, std::vector<ir::Stmt> children) const {
    const ir::Stmt stmt = outline_.stmt(site);
    if (outline_[site].block() != nullptr) {
      return changed_block(stmt, [&](ir::Block& block) {
        if (block.init) block.init = children.front();
        block.body = or_nothing(children.back(), site);
        refresh(site, block);
      });
    }
    if (const auto* branch = stmt.as<ir::IfThenElse>()) {
      children.resize(2);
      if (!children[0] && !children[1]) return nullptr;
      return ir::make<ir::IfThenElse>(stmt->span, branch->condition, or_nothing(children[0], site), children[1]);
    }
    ranges::erase_if(children, [](const ir::Stmt& child) { return !child; });
    if (children.empty() && !stmt->is<ir::While>()) return nullptr;
    ir::Stmt body = ir::sequence(std::move(children), stmt->span);
    if (stmt->is<ir::SeqStmt>()) return body;
    return ir::rewrite(stmt, [&](const ir::StmtNode& node, ir::Rewriter& walk) {
      return &node == stmt.get() ? ir::Stmt(walk.children(node)) : body;
    });
  }

 private:
  /// The root has no regions, unless its author gave it some.
  void refresh(int site, ir::Block& block) const {
    if (site == 0 && block.reads.empty() && block.writes.empty()) return;
    const ir::Ptr<ir::Block> fresh = with_regions(outline_, block);
    block.reads = fresh->reads;
    block.writes = fresh->writes;
  }

  [[nodiscard]] ir::Stmt or_nothing(const ir::Stmt& stmt, int site) const {
    return stmt ? stmt : ir::sequence({}, outline_[site].stmt->span);
  }

  [[nodiscard]] bool touches(int first, int end) const {
    const auto next = changes_.lower_bound(first);
    return next != changes_.end() && next->first < end;
  }

  [[nodiscard]] ir::Stmt rebuilt(int site) const {
    ir::Stmt result = outline_.stmt(site);
    if (!touches(site, outline_[site].end)) return result;
    if (touches(site + 1, outline_[site].end)) {
      std::vector<ir::Stmt> children;
      for (const int child : outline_.children(site)) children.push_back(rebuilt(child));
      result = with_children(site, std::move(children));
    }
    if (const auto own = changes_.find(site); own != changes_.end()) {
      for (const Change& change : own->second) result = change(result);
    }
    return result;
  }

  const Outline& outline_;
  Map<int, Vector<Change>> changes_;
};

/// A primitive's result, and the blocks or loops that it hands back.
struct Edited {
  ir::PrimFunc function;
  std::vector<ir::Stmt> made{};
};

}  // namespace tirpp::detail
