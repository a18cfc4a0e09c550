// Making a loop nest around a new block.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tirpp/detail/schedule/edit.hpp"
#include "tirpp/detail/schedule/instances.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// A nest that will stand just before or after `site`. Its predicate has only what is not proved there.
class NestBuilder {
 public:
  NestBuilder(const Outline& outline, int site, bool unit_loops = false)
      : runs_(outline), run_(runs_.enter(site)), span_(outline[site].stmt->span), unit_loops_(unit_loops) {}

  /// Runs `axis` over those values of `range` that are in its domain. A null range is all of that.
  void cover(const ir::IterVar& axis, const ir::Range& range) {
    const ir::Range& wanted = range.min ? range : axis.domain;
    ir::Expr value = wanted.min;
    if (unit_loops_ || !is_integer(wanted.extent, 1)) {
      const auto var = ir::make<ir::Var>(span_, value->dtype, concat("ax", loops_.size()));
      loops_.emplace_back(var, wanted.extent);
      runs_.add_counter(run_, var, {make_integer(var->dtype, 0, span_), wanted.extent});
      value = index_op(ir::Kind::Add, value, var);
    }
    // The range may pass the end of the domain, and so that of an int.
    if (range.min)
      conditions_ = both(conditions_, is_within(runs_.proves_int(value, run_) ? value : widened(value), axis.domain));
    values_[axis.var.get()] = cast_to(axis.var->dtype, value);
  }

  /// The block runs only where `condition`, which is about the axes that are covered so far, holds. No later loop
  /// counts towards proving it.
  void require(const ir::Expr& condition) {
    const ir::Expr all = both(std::exchange(conditions_, nullptr), substitute(condition, values_));
    predicate_ = both(predicate_, runs_.unproved(all, run_));
  }

  /// The nest. `block` has the covered axes, and runs where `condition`, which is about them, holds.
  ir::Stmt around(const ir::Ptr<ir::Block>& block, const ir::Expr& condition) {
    std::vector<ir::Expr> values;
    for (const ir::IterVar& axis : block->axes) values.push_back(values_.at(axis.var.get()));
    require(condition);
    ir::Stmt nest = ir::make<ir::BlockRealize>(block->span, std::move(values), block, predicate_);
    for (const auto& [var, extent] : ranges::reversed(loops_)) nest = counted_loop(var, extent, nest);
    return nest;
  }

 private:
  InstanceProver runs_;
  Instance run_;
  Span span_;
  bool unit_loops_;
  Vector<std::pair<ir::Ptr<ir::Var>, ir::Expr>> loops_;
  Substitution values_;
  ir::Expr conditions_;
  ir::Expr predicate_;
};

/// `body` in copies of `loops`, which have new variables if their names get a `suffix`.
inline ir::Stmt inside_loops(const Outline& outline, const std::vector<int>& loops, ir::Stmt body,
                             const std::string& suffix = "") {
  for (const int site : ranges::reversed(loops)) {
    ir::For loop = *outline[site].loop();
    const ir::Ptr<ir::Var> old = loop.var;
    if (!suffix.empty()) loop.var = variable_like(*old, suffix);
    body = with_body(loop, suffix.empty() ? body : substitute(body, {{old.get(), loop.var}}));
  }
  return body;
}

/// A block with a new identity, and the regions that its body touches.
inline ir::Ptr<ir::Block> new_block(const Outline& outline, std::string name, std::vector<ir::IterVar> axes,
                                    ir::Stmt body, ir::Stmt init = nullptr) {
  ir::Block block;
  block.span = body->span;
  block.name = std::move(name);
  block.axes = std::move(axes);
  block.body = std::move(body);
  block.init = std::move(init);
  block.identity = new_identity();
  return with_regions(outline, std::move(block));
}

/// `name`, or if a block has it, that with a number.
inline std::string unused_name(const Outline& outline, const std::string& name) {
  std::string result = name;
  const auto has_it = [&](const Site& site) { return site.block() != nullptr && site.block()->name == result; };
  for (int number = 1; ranges::any_of(outline.sites, has_it); ++number) result = concat(name, '_', number);
  return result;
}

}  // namespace tirpp::detail
