// Leaves only plain buffers: compact allocations in the three scopes, views of them, and parameters with no offset.
//
// - A pointer parameter becomes a buffer of bytes.
// - A realize allocates its region, and the indices move to match.
// - An auto-broadcast buffer takes index 0 along each dimension of one.
// - An allocation with strides or an offset becomes a view of a flat one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "tirpp/detail/arith/linear.hpp"
#include "tirpp/detail/ir/node_map.hpp"
#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/lower/refuse.hpp"

namespace tirpp::detail {

class BufferLowering {
 public:
  ir::PrimFunc run(const ir::PrimFunc& function) {
    ir::Function result = *function.node();
    for (ir::Param& param : result.params) plain_parameter(param);
    result.body = ir::sequence({ir::sequence(std::move(prologue_), function.span()), result.body}, function.span());
    return ir::rewrite(
        ir::PrimFunc(ir::make(std::move(result))), [&](const ir::BufferNode& buffer) { return plain(buffer); },
        [&](const ir::BufferRealize& realize, ir::Rewriter& walk) { return allocated(realize, walk); },
        [](const ir::Allocate& allocate) { return flattened(allocate); },
        [&](const ir::DeclBuffer& view) -> ir::Stmt {
          if (!shifted_.contains(view.buffer->data.get())) return nullptr;
          refuse_lowering(view, "the view '", view.buffer->name,
                          "' of a realized buffer, or of a parameter that has an offset");
        },
        [&](const ir::BufferLoad& load, ir::Rewriter& walk) { return reindexed(load, walk); },
        [&](const ir::BufferStore& store, ir::Rewriter& walk) { return reindexed(store, walk); });
  }

 private:
  /// An argument's pointer is its first element's, so the offset from there is zero.
  void plain_parameter(ir::Param& param) {
    const ir::Ptr<ir::Var>& var = param.var;
    if (!param.buffer && var->type.form == ir::Type::Form::pointer) {
      const ir::Expr bytes = ir::make<ir::SizeVar>(var->span, dtype_of<std::int64_t>, var->name + "_bytes");
      param.buffer = ir::make<ir::BufferNode>(var->span, dtype_of<std::uint8_t>, var->name, var, std::vector{bytes});
    }
    if (!param.buffer || !param.buffer->elem_offset) return;
    ir::BufferNode copy = *param.buffer;
    const ir::Expr offset = std::exchange(copy.elem_offset, nullptr);
    const auto* symbol = offset.as<ir::Var>();
    if (symbol == nullptr) {
      shifted_.insert(var.get());
    } else if (zeroed_.insert(symbol).second) {
      prologue_.emplace_back(
          ir::make<ir::LetStmt>(copy.span, ir::Ptr(symbol), make_integer(symbol->dtype, 0, copy.span)));
    }
    replaced_[param.buffer.get()] = ir::make(std::move(copy));
  }

  /// Its shape holds no load, so the rewrite has left the buffer the very node that it was.
  ir::Buffer plain(const ir::BufferNode& buffer) {
    const auto* known = replaced_.find(&buffer);
    if (buffer.scope() != ir::StorageScope::shared_dynamic) return known != replaced_.end() ? known->second : nullptr;
    // All shared memory is dynamic here.
    ir::BufferNode copy = known != replaced_.end() ? *known->second : buffer;
    ir::Ptr<ir::Var>& data = shared_[copy.data.get()];
    if (!data)
      data = ir::make<ir::Var>(copy.span, DataType::handle(), copy.name,
                               ir::Type::pointer(copy.data->type.parts.at(0), ir::StorageScope::shared));
    copy.data = data;
    return ir::make(std::move(copy));
  }

  ir::Stmt allocated(const ir::BufferRealize& realize, ir::Rewriter& walk) {
    ir::BufferNode part = *realize.buffer;
    part.shape.clear();
    part.strides.clear();
    part.elem_offset = nullptr;
    std::vector<ir::Stmt> stmts;
    for (const ir::Range& side : realize.bounds) {
      ir::Expr start = walk(side.min);
      if (reads_memory(start)) {
        const auto saved = ir::make<ir::Var>(realize.span, start->dtype, part.name + "_start");
        stmts.emplace_back(ir::make<ir::LetStmt>(realize.span, saved, std::exchange(start, saved)));
      }
      starts_[realize.buffer.get()].push_back(start);
      part.shape.push_back(side.extent);
    }
    shifted_.insert(part.data.get());
    replaced_[realize.buffer.get()] = ir::make(std::move(part));
    stmts.emplace_back(ir::make<ir::Allocate>(realize.span, walk(realize.buffer)));
    stmts.push_back(walk(realize.body));
    starts_.erase(realize.buffer.get());
    return ir::sequence(std::move(stmts), realize.span);
  }

  /// The memory is there whether or not the condition holds.
  static ir::Stmt flattened(const ir::Allocate& allocate) {
    const ir::BufferNode& buffer = *allocate.buffer;
    if (buffer.strides.empty() && !buffer.elem_offset) return ir::make<ir::Allocate>(allocate.span, allocate.buffer);
    const std::vector<ir::Expr> strides = strides_of(buffer);
    ir::Expr size = ir::constant(std::int64_t{1}, allocate.span);
    if (buffer.elem_offset) size = index_op(ir::Kind::Add, size, buffer.elem_offset);
    for (std::size_t d = 0; d < strides.size(); ++d) {
      const ir::Expr steps =
          index_op(ir::Kind::Max, index_op(ir::Kind::Sub, cast_to(size->dtype, buffer.shape[d]), 1), 0);
      size = index_op(ir::Kind::Add, size, index_op(ir::Kind::Mul, steps, strides[d]));
    }
    ir::BufferNode storage =
        *ir::make<ir::BufferNode>(buffer.span, buffer.dtype, buffer.name + "_storage", buffer.data, std::vector{size});
    storage.alignment = buffer.alignment;
    return ir::sequence({ir::make<ir::Allocate>(allocate.span, ir::make(std::move(storage))),
                         ir::make<ir::DeclBuffer>(allocate.span, allocate.buffer)},
                        allocate.span);
  }

  template <class Access>
  ir::Ptr<family_t<Access>> reindexed(const Access& access, ir::Rewriter& walk) {
    const ir::Ptr<Access> rebuilt = walk.children(access);
    const ir::BufferNode& buffer = *access.buffer;
    const auto* starts = starts_.find(&buffer);
    if (starts == starts_.end() && buffer.buffer_type != ir::BufferType::auto_broadcast) return rebuilt;
    Access copy = *rebuilt;
    for (std::size_t d = 0; d < copy.indices.size(); ++d) {
      ir::Expr& index = copy.indices[d];
      if (buffer.buffer_type == ir::BufferType::auto_broadcast) index = broadcast(index, buffer.shape[d]);
      if (starts != starts_.end()) index = minus(index, starts->second[d]);
    }
    return ir::make(std::move(copy));
  }

  static ir::Expr minus(const ir::Expr& index, const ir::Expr& start) {
    const auto* ramp = index.as<ir::Ramp>();
    if (ramp == nullptr) return index_op(ir::Kind::Sub, index, start);
    const ir::Expr base = index_op(ir::Kind::Sub, ramp->base, start);
    return ir::make<ir::Ramp>(base, cast_to(base->dtype, ramp->stride), ramp->lanes);
  }

  static ir::Expr broadcast(const ir::Expr& index, const ir::Expr& extent) {
    const ir::Expr spreads = index_op(ir::Kind::NE, extent, 1);
    return is_integer(spreads, 1) ? index : index_op(ir::Kind::Mul, index, cast_to(index->dtype.scalar(), spreads));
  }

  std::vector<ir::Stmt> prologue_;
  NodeMap<ir::Buffer> replaced_;
  NodeMap<std::vector<ir::Expr>> starts_;  // Of the realized regions.
  NodeMap<ir::Ptr<ir::Var>> shared_;
  NodeSet shifted_;  // Data pointers that no longer point where the author's did.
  NodeSet zeroed_;
};

inline ir::PrimFunc lower_buffers(const ir::PrimFunc& function, Target /*target*/) {
  return BufferLowering().run(function);
}

}  // namespace tirpp::detail
