// Special registers that are constant for a thread. Clocks are in ops_move.cpp.
#include "machine.hpp"

namespace ptxrun {

using Fill = decltype(SpecialRegister::fill);

// `w` is the warp, `g` the grid, `b` the block, `l` the lane and `axis` 0, 1 or 2 for .x, .y or .z.
#define VALUE(expression)                                  \
  [](const Warp& w, [[maybe_unused]] int axis, u32* out) { \
    [[maybe_unused]] const Grid& g = *w.grid;              \
    [[maybe_unused]] const Block& b = *w.block;            \
    for (u32 l = 0; l < 32; ++l) out[l] = (expression);    \
  }

namespace {

void thread_index(const Warp& w, int axis, u32* out) {
  Dim3 size = w.grid->block, t = size.unflatten(32 * w.index);
  for (int l = 0; l < 32; ++l) {
    out[l] = t[axis];
    if (++t.x == size.x) t.x = 0, ++t.y;
    if (t.y == size.y) t.y = 0, ++t.z;
  }
}

}  // namespace

static constexpr auto specials_with_axis = std::to_array<std::pair<Text, Fill>>({
    {"%tid", thread_index},
    {"%ntid", VALUE(g.block[axis])},
    {"%ctaid", VALUE(b.index[axis])},
    {"%nctaid", VALUE(g.grid[axis])},
    {"%clusterid", VALUE(b.cluster->index[axis])},
    {"%nclusterid", VALUE(g.grid[axis] / g.cluster[axis])},
    {"%cluster_ctaid", VALUE(b.index[axis] % g.cluster[axis])},
    {"%cluster_nctaid", VALUE(g.cluster[axis])},
});

static constexpr auto scalar_specials = std::to_array<std::pair<Text, Fill>>({
    {"%laneid", VALUE(l)},
    {"%warpid", VALUE(w.index)},
    {"%nwarpid", VALUE(64)},
    {"%smid", VALUE((b.cluster->serial * g.cluster.count() + b.rank) % settings().sms)},
    {"%nsmid", VALUE(settings().sms)},
    {"%lanemask_eq", VALUE(1u << l)},
    {"%lanemask_lt", VALUE(low_bits(l))},
    {"%lanemask_le", VALUE(low_bits(l + 1))},
    {"%lanemask_gt", VALUE(~low_bits(l + 1))},
    {"%lanemask_ge", VALUE(~low_bits(l))},
    {"%cluster_ctarank", VALUE(b.rank)},
    {"%cluster_nctarank", VALUE(g.cluster.count())},
    {"%dynamic_smem_size", VALUE(g.dynamic_shared_bytes)},
    {"%total_smem_size", VALUE(round_up(b.shared.size() - shared_start, 128))},
    {"%envreg1", VALUE(g.sync_workspace >> 32)},  // where cooperative groups look for the grid barrier
    {"%envreg2", VALUE(g.sync_workspace)},
});

bool find_special_register(Text name, SpecialRegister& out) {
  for (auto [known, fill] : scalar_specials)
    if (name == known) return out = {{}, fill, 0}, true;
  for (auto [known, fill] : specials_with_axis)
    for (int axis = 0; axis < 3; ++axis)
      if (name.starts_with(known) && name.substr(known.size()) == Text(".x.y.z").substr(2 * axis, 2))
        return out = {{}, fill, axis}, true;
  return false;
}

}  // namespace ptxrun
