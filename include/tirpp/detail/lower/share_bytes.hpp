// Scheduled buffers in shared memory take the same bytes if they are never in use together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tirpp/detail/lower/addressing.hpp"
#include "tirpp/detail/support/ranges.hpp"
#include "tirpp/detail/support/vector.hpp"

namespace tirpp::detail {

/// The size of a buffer whose strides, if it has any, are largest first. There is none unless it is a constant.
inline std::optional<std::int64_t> constant_bytes(ir::BufferNode buffer) {
  if (!buffer.strides.empty()) buffer.shape = {buffer.shape.front(), buffer.strides.front()};
  const auto is_size = [](const ir::Expr& extent) { return constant_of(extent).value_or(-1).integer() >= 0; };
  return ranges::all_of(buffer.shape, is_size) ? std::optional(allocation_bytes(buffer, {})) : std::nullopt;
}

class SharedPools {
 public:
  /// Positions in program order, from the first to below the second.
  using LiveRange = std::pair<int, int>;

  /// Finds room for `buffer`, which stands for `original`, unless all the pools would then pass `limit` bytes.
  bool add(const ir::BufferNode* original, const ir::Buffer& buffer, std::int64_t bytes, LiveRange life,
           std::int64_t limit) {
    bytes = (bytes + 15) / 16 * 16;
    const auto overlaps = [&](const Member& other) {
      return life.first < other.life.second && other.life.first < life.second;
    };
    auto* const pool =
        ranges::find_if(pools_, [&](const Pool& each) { return ranges::none_of(each.members, overlaps); });
    const std::int64_t more = pool == pools_.end() ? bytes : std::max<std::int64_t>(bytes - pool->bytes, 0);
    if (total_ + more > limit) return false;
    Pool& chosen = pool == pools_.end() ? pools_.emplace_back() : *pool;
    chosen.members.push_back({original, buffer, life});
    chosen.bytes += more;
    total_ += more;
    return true;
  }

  /// Adds the allocations to `stmts`, and gives the buffers that have become views.
  Vector<std::pair<const ir::BufferNode*, ir::Buffer>> allocate(std::vector<ir::Stmt>& stmts) const {
    Vector<std::pair<const ir::BufferNode*, ir::Buffer>> views;
    for (const Pool& pool : pools_) {
      const ir::Buffer& first = pool.members.front().buffer;
      if (pool.members.size() == 1) {
        stmts.emplace_back(ir::make<ir::Allocate>(first->span, first));
        continue;
      }
      ir::BufferNode bytes =
          *ir::make_buffer("pool", dtype_of<std::uint8_t>, {ir::constant(static_cast<int>(pool.bytes), first->span)},
                           ir::StorageScope::shared, first->span);
      for (const Member& member : pool.members) bytes.alignment = std::max(bytes.alignment, member.buffer->alignment);
      const ir::Buffer storage = ir::make(std::move(bytes));
      stmts.emplace_back(ir::make<ir::Allocate>(first->span, storage));
      for (const Member& member : pool.members) {
        ir::BufferNode view = *member.buffer;
        view.data = storage->data;
        views.emplace_back(member.original, ir::make(std::move(view)));
        stmts.emplace_back(ir::make<ir::DeclBuffer>(member.buffer->span, views.back().second));
      }
    }
    return views;
  }

 private:
  struct Member {
    const ir::BufferNode* original;
    ir::Buffer buffer;
    LiveRange life;
  };
  struct Pool {
    Vector<Member> members;
    std::int64_t bytes = 0;
  };

  Vector<Pool> pools_;
  std::int64_t total_ = 0;
};

}  // namespace tirpp::detail
