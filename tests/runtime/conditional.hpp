// Kernels that have a fast launch and a general one. The language cannot say that, so their IR is rewritten.
#pragma once

#include <cstdint>

#include "devices.hpp"
#include "tirpp/detail/lower/addressing.hpp"

namespace test {

/// `function`, whose first launch runs if `condition` holds. Its others are rare, and run if it does not.
inline tp::ir::PrimFunc fast_if(const tp::ir::PrimFunc& function, const tp::ir::Expr& condition) {
  namespace ir = tp::ir;
  int launches = 0;
  return ir::rewrite(function, [&](const ir::AttrStmt& entry) -> ir::Stmt {
    if (entry.key != ir::AttrKey::device_entry) return nullptr;
    const bool first = launches++ == 0;
    const ir::Stmt body =
        ir::make<ir::AttrStmt>(entry.span, first ? ir::AttrKey::launch_if : ir::AttrKey::rare_launch_if,
                               first ? condition : ir::Expr(ir::make<ir::Not>(condition)), entry.body);
    return ir::make<ir::AttrStmt>(entry.span, entry.key, entry.value, body);
  });
}

/// For a function of `(parts, x, y)`: `parts` is positive, and each row of `x` and `y` starts at a multiple of 16
/// bytes. If `whole`, each ends at one too.
inline tp::ir::Expr has_aligned_rows(const tp::ir::PrimFunc& function, bool whole = true) {
  using enum tp::ir::Kind;
  using tp::detail::both;
  using tp::detail::index_op;
  const auto fours = [](const tp::ir::Expr& count) { return index_op(EQ, index_op(Mod, count, 4), 0); };
  tp::ir::Expr all = index_op(GT, function.params()[0].var, 0);
  for (const int i : {1, 2}) {
    const tp::ir::Buffer& buffer = function.params()[i].buffer;
    all = both(both(all, tp::detail::is_aligned(buffer->data, 16)), fours(buffer->strides[0]));
  }
  return whole ? both(all, fours(function.params()[1].buffer->shape[1])) : all;
}

using RowsIn = tp::Strided<const float, "m", "n">;
using RowsOut = tp::Strided<float, "m", "n">;

/// `y = x + 1000` by vectors, and `y = x + 2000` by elements. Only the first asks anything of `parts`.
inline constexpr auto two_ways =
    tp::kernel("two_ways(parts, x, y)", [](const tp::Expr<int>& parts, const RowsIn& x, const RowsOut& y) {
      const auto spare = tp::alloc_buffer<float>({x.extent(0), 4 / parts + 1}, "spare");
      tp::device_entry([&] {
        tp::assert_(x.extent(1) != 12, "not twelve columns");
        const auto i = tp::cta_id(x.extent(0) + 1 / parts);
        const auto j = tp::thread_id(x.extent(1) / 4) * 4;
        const auto kept = tp::alloc_shared<float>({parts}, "kept");
        tp::if_(i < x.extent(0), [&] {
          tp::if_(j == 0, [&] {
            kept(0) = 0;
            spare(i, 0) = kept(0);
          });
          y(i, tp::lanes<4>(j)) = x(i, tp::lanes<4>(j)) + 1000.0F;
        });
      });
      tp::device_entry([&] {
        const auto i = tp::cta_id(x.extent(0));
        const auto j = tp::thread_id(x.extent(1));
        y(i, j) = x(i, j) + 2000.0F;
      });
    });

inline tp::ir::PrimFunc by_vectors_or_elements() {
  const tp::ir::PrimFunc function = two_ways.ir();
  return fast_if(function, has_aligned_rows(function));
}

/// `y = x` by TMA, in as many clusters as run at once, or `y = x + 2000` by elements. A row has up to 8.
inline tp::ir::PrimFunc by_tma_or_elements() {
  const tp::ir::PrimFunc function =
      tp::kernel("boxes(parts, x, y)", [](const tp::Expr<int>& /*parts*/, const RowsIn& x, const RowsOut& y) {
        tp::device_entry([&] {
          const auto cta = tp::cta_id(tp::min(tp::max_active_clusters(), 2) * 2);
          tp::cluster_rank(2);
          const auto box = tp::alloc_shared<float>({8, 8}, "box");
          const auto arrived = tp::alloc_shared<std::uint64_t>({1}, "arrived");
          tp::if_(cta == tp::min(tp::max_active_clusters(), 1), [&] {
            tp::mbarrier_init(arrived(0), 1);
            tp::fence_proxy_async();
            tp::mbarrier_arrive_expect(arrived(0), 256);
            tp::tma_load(box(0, 0), x(0, 0), {{8, 8}}, arrived(0));
            tp::mbarrier_wait(arrived(0), 0);
            tp::tma_store(y(0, 0), box(0, 0), {{8, 8}});
            tp::tma_commit();
            tp::tma_wait(0);
          });
        });
        tp::device_entry([&] {
          const auto i = tp::cta_id(x.extent(0));
          for (auto j : tp::serial(x.extent(1))) y(i, j) = x(i, j) + 2000.0F;
        });
      }).ir(tp::Target::sm(90));
  return fast_if(function, has_aligned_rows(function, false));
}

}  // namespace test
