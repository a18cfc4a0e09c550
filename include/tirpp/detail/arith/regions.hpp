// What a block reads and writes, as one box for each buffer. A box may be larger than need be, but never smaller.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/support/closure.hpp"
#include "tirpp/detail/support/map.hpp"
#include "tirpp/detail/support/ranges.hpp"

namespace tirpp::detail {

class RegionFinder {
 public:
  /// `owner_of` gives the buffer that first showed a data pointer, for views that the block itself declares.
  RegionFinder(const ir::Block& block, Closure<ir::Buffer(const ir::Var&)> owner_of) : owner_of_(std::move(owner_of)) {
    for (const ir::Buffer& buffer : block.alloc_buffers) own_data_.insert(buffer->data.get());
    for (const ir::MatchBuffer& match : block.match_buffers) matches_[match.buffer->data.get()] = &match;
    for (const ir::Stmt& part : {block.init, block.body}) {
      ir::visit(part, [&](const ir::Node& node, ir::Visitor& walk) { note(node, walk); });
    }
    // A reduction's reading of its own result goes without saying.
    if (!block.init) return;
    ranges::erase_if(reads, [&](const ir::BufferRegion& read) {
      const auto written = find(writes, read.buffer);
      const auto same = [](const ir::Range& a, const ir::Range& b) {
        return structural_equal(a.min, b.min) && structural_equal(a.extent, b.extent);
      };
      return written != writes.end() && ranges::equal(read.region, written->region, same);
    });
  }

  std::vector<ir::BufferRegion> reads;
  std::vector<ir::BufferRegion> writes;

 private:
  using Regions = std::vector<ir::BufferRegion>;

  Regions::iterator find(Regions& regions, const ir::Buffer& buffer) {
    const auto known = positions_.find({&regions, buffer.get()});
    return known == positions_.end() ? regions.end() : regions.begin() + known->second;
  }

  static ir::Range whole(const ir::Expr& extent) { return {make_integer(extent->dtype, 0, extent->span), extent}; }

  void note(const ir::Node& node, ir::Visitor& walk) {
    if (const auto* loop = node.as<ir::For>()) inner_[loop->var.get()] = {loop->min, loop->extent};
    if (const auto* let = node.as<ir::LetStmt>()) bind(*let->var, let->value);
    if (const auto* let = node.as<ir::Let>()) bind(*let->var, let->value);
    if (const auto* attribute = node.as<ir::AttrStmt>(); attribute != nullptr && attribute->axis)
      enter({*attribute->axis});
    if (const auto* reduce = node.as<ir::Reduce>()) enter(reduce->axes);
    if (const auto* allocate = node.as<ir::Allocate>()) own_data_.insert(allocate->buffer->data.get());
    if (const auto* table = node.as<ir::AllocateConst>()) own_data_.insert(table->buffer->data.get());
    if (const auto* realize = node.as<ir::BufferRealize>()) own_data_.insert(realize->buffer->data.get());
    if (const auto* view = node.as<ir::DeclBuffer>()) own_views_.insert(view->buffer.get());
    if (const auto* realize = node.as<ir::BlockRealize>()) {
      for (std::size_t i = 0; i < realize->values.size(); ++i) bind(*realize->block->axes[i].var, realize->values[i]);
    }
    if (const auto* block = node.as<ir::Block>()) {
      enter(block->axes);
      for (const ir::BufferRegion& read : block->reads) add(reads, read);
      for (const ir::BufferRegion& write : block->writes) add(writes, write);
      return;
    }
    walk.children(node);
    if (const auto* load = node.as<ir::BufferLoad>()) add(reads, element(load->buffer, load->indices));
    if (const auto* store = node.as<ir::BufferStore>()) add(writes, element(store->buffer, store->indices));
    if (const auto* call = node.as<ir::Call>()) note_addresses(*call);
  }

  /// The author's own code may go anywhere in a buffer that it has an address in.
  void note_addresses(const ir::Call& call) {
    for (const ir::Expr& argument : call.args) {
      const ir::BufferLoad* target = addressed(argument);
      if (target == nullptr || row_of(call.op).effect != Effect::writes) continue;
      const ir::BufferRegion touched =
          is_atomic(call.op) ? element(target->buffer, target->indices) : ir::BufferRegion{target->buffer, {}};
      add(reads, touched);
      if (!target->buffer->read_only) add(writes, touched);
    }
  }

  void enter(const std::vector<ir::IterVar>& axes) {
    for (const ir::IterVar& axis : axes) inner_.try_emplace(axis.var.get(), axis.domain);
  }

  /// A variable is a range of one. One that reads memory may be anything.
  void bind(const ir::Var& var, const ir::Expr& value) {
    const bool known = is_index(var.dtype) && !reads_memory(value);
    inner_[&var] = known ? ir::Range{value, make_integer(var.dtype, 1, {})} : ir::Range{};
  }

  static ir::BufferRegion element(const ir::Buffer& buffer, const std::vector<ir::Expr>& indices) {
    ir::BufferRegion access{buffer, {}};
    for (const ir::Expr& index : indices) {
      const auto* ramp = index.as<ir::Ramp>();
      const bool dense = ramp != nullptr && is_integer(ramp->stride, 1);
      const bool boxed = dense || index->dtype.is_scalar();
      access.region.push_back(
          boxed ? ir::Range{dense ? ramp->base : index, make_integer(index->dtype.scalar(), index->dtype.lanes(), {})}
                : ir::Range{});
    }
    return access;
  }

  [[nodiscard]] bool varies(const ir::Expr& expr) const {
    return any_node(expr, [&](const ir::Node& node) { return node.is<ir::BufferLoad>() || inner_.contains(&node); });
  }

  /// The least or the greatest value of `form` over the block's own variables.
  [[nodiscard]] std::optional<Linear> bound(std::optional<Linear> form, bool greatest) const {
    for (int steps = 0; form && steps < 64; ++steps) {
      auto* const term = ranges::find_if(form->terms, [&](const auto& each) { return varies(each.first); });
      if (term == form->terms.end()) return form;
      const auto* known = inner_.find(term->first.get());
      if (known == inner_.end() || !known->second.min) return std::nullopt;
      const std::int64_t factor = term->second;
      form->terms.erase(term);
      const auto end = (factor > 0) == greatest ? last_of(known->second) : Linear::of(known->second.min);
      form = end ? form->plus(*end, factor) : std::nullopt;
    }
    return std::nullopt;
  }

  static std::optional<Linear> last_of(const ir::Range& range) {
    const auto stop = Linear::of(range.min).plus(Linear::of(range.extent));
    return stop ? stop->plus({{}, -1}) : std::nullopt;
  }

  /// A range that holds `range` for all values of the block's own variables, or the null range.
  [[nodiscard]] ir::Range relaxed(const ir::Range& range) const {
    if (!range.min || (!varies(range.min) && !varies(range.extent))) return range;
    const auto low = bound(Linear::of(range.min), false);
    const auto high = bound(last_of(range), true);
    const auto stop = high ? high->plus({{}, 1}) : std::nullopt;
    return low && stop ? range_between(low->to_expr(range.min->dtype), stop->to_expr(range.min->dtype)) : ir::Range{};
  }

  static ir::Range joined(const ir::Range& a, const ir::Range& b) {
    const auto stop = [](const ir::Range& range) { return index_op(ir::Kind::Add, range.min, range.extent); };
    const auto starts = constant_difference(a.min, b.min);
    const auto stops = constant_difference(stop(a), stop(b));
    if (!starts || !stops) return {};
    if (*starts <= 0 && *stops >= 0) return a;
    return range_between(*starts <= 0 ? a.min : b.min, stop(*stops >= 0 ? a : b));
  }

  /// An access with no ranges is to the whole buffer.
  void add(Regions& regions, ir::BufferRegion access) {
    const ir::Var& data = *access.buffer->data;
    if (own_data_.contains(&data)) return;
    if (const auto* match = matches_.find(&data); match != matches_.end()) return add(regions, match->second->source);
    if (own_views_.contains(access.buffer.get())) access = {owner_of_(data), {}};
    const auto known = find(regions, access.buffer);
    access.region.resize(access.buffer->shape.size());
    for (std::size_t d = 0; d < access.region.size(); ++d) {
      ir::Range side = relaxed(access.region[d]);
      if (side.min && known != regions.end()) side = joined(known->region[d], side);
      access.region[d] = side.min ? side : whole(access.buffer->shape[d]);
    }
    positions_.try_emplace({&regions, access.buffer.get()}, std::ssize(regions));
    known == regions.end() ? regions.push_back(std::move(access)) : void(*known = std::move(access));
  }

  Closure<ir::Buffer(const ir::Var&)> owner_of_;
  NodeMap<ir::Range> inner_;  // The variables that the block's body defines.
  NodeMap<const ir::MatchBuffer*> matches_;
  Map<std::pair<const Regions*, const ir::BufferNode*>, std::ptrdiff_t> positions_;
  NodeSet own_data_;
  NodeSet own_views_;
};

}  // namespace tirpp::detail
