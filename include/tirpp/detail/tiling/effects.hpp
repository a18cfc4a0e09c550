// What a piece of code does beside computing: the memory that it touches, and the jumps that leave it.
#pragma once

#include <vector>

#include "tirpp/detail/schedule/annotations.hpp"
#include "tirpp/detail/schedule/launches.hpp"
#include "tirpp/detail/tiling/code.hpp"

namespace tirpp::detail::tiling {

inline bool is_tile(const ir::Buffer& buffer) { return buffer->scope() == ir::StorageScope::tile; }
inline bool is_private(const ir::Buffer& buffer) {
  return is_tile(buffer) || buffer->scope() == ir::StorageScope::local;
}

inline const ir::For* as_grid(const ir::Node& node) {
  const auto* loop = node.as<ir::For>();
  return loop != nullptr && annotation(*loop, ir::AttrKey::tile_grid) ? loop : nullptr;
}

inline bool has_tiles(const Stmt& code) {
  return any_statement(code, [](const ir::StmtNode& stmt) {
    return as_grid(stmt) != nullptr || (stmt.is<ir::Allocate>() && is_tile(stmt.as<ir::Allocate>()->buffer));
  });
}

/// Whether `code` has a `Jump` of this kind that leaves it.
inline bool leaves(const Stmt& code, ir::Kind kind) {
  bool found = false;
  ir::visit(
      code,
      [&](const ir::StmtNode& stmt, ir::Visitor& walk) {
        found = found || stmt.kind == kind;
        if (kind == ir::Kind::Return || !(stmt.is<ir::For>() || stmt.is<ir::While>())) walk.children(stmt);
      },
      [](const ir::ExprNode&, ir::Visitor&) {});
  return found;
}
inline bool leaves(const Stmt& code) {
  return leaves(code, ir::Kind::Break) || leaves(code, ir::Kind::Continue) || leaves(code, ir::Kind::Return);
}

/// Calls `each(buffer, writes)` for every access to memory.
inline void each_access(const AnyNode& code, Callback<void(const ir::Buffer&, bool)> each) {
  ir::visit(
      code, [&](const ir::BufferLoad& load) { each(load.buffer, false); },
      [&](const ir::BufferStore& store) { each(store.buffer, true); },
      [&](const ir::Call& node) {
        const bool only_reads = row_of(node.op).effect != Effect::writes || node.op == ir::Intrinsic::ldmatrix;
        for (std::size_t i = 0; !only_reads && i < node.args.size(); ++i) {
          const ir::BufferLoad* place = addressed(node.args[i]);
          if (place != nullptr && !place->buffer->read_only &&
              (i == (node.op == ir::Intrinsic::tma_store ? 1U : 0U) || !is_instruction(node.op)))
            each(place->buffer, true);
        }
      });
}

/// A set of buffers' memories, in which those that may alias are one.
class Memories {
 public:
  explicit Memories(const ir::PrimFunc& function) {
    ir::visit(function.body(), [&](const ir::Call& node) {
      for (const Expr& data : node.args) {
        if (node.op == ir::Intrinsic::may_alias) aliased_.push_back(data.get());
      }
    });
  }

  [[nodiscard]] const ir::Node* key_of(const ir::Buffer& buffer) const {
    return ranges::count(aliased_, buffer->data.get()) != 0 ? aliased_[0] : buffer->data.get();
  }
  void add_writes(const Stmt& code) {
    each_access(code, [&](const ir::Buffer& buffer, bool writes) {
      if (writes && !is_private(buffer) && !has(buffer)) keys_.push_back(key_of(buffer));
    });
  }
  [[nodiscard]] bool has(const ir::Buffer& buffer) const { return ranges::count(keys_, key_of(buffer)) != 0; }
  [[nodiscard]] bool empty() const { return keys_.empty(); }

 private:
  std::vector<const ir::Node*> aliased_;
  std::vector<const ir::Node*> keys_;
};

}  // namespace tirpp::detail::tiling
