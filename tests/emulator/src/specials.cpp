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

static void threadIndex(const Warp& w, int axis, u32* out) {
  Dim3 size = w.grid->block, t = size.unflatten(32 * w.index);
  for (int l = 0; l < 32; ++l) {
    out[l] = t[axis];
    if (++t.x == size.x && (t.x = 0, ++t.y == size.y)) t.y = 0, ++t.z;
  }
}

static constexpr std::pair<Text, Fill> kWithAxis[] = {
    {"%tid", threadIndex},
    {"%ntid", VALUE(g.block[axis])},
    {"%ctaid", VALUE(b.index[axis])},
    {"%nctaid", VALUE(g.grid[axis])},
    {"%clusterid", VALUE(b.cluster->index[axis])},
    {"%nclusterid", VALUE(g.grid[axis] / g.cluster[axis])},
    {"%cluster_ctaid", VALUE(b.index[axis] % g.cluster[axis])},
    {"%cluster_nctaid", VALUE(g.cluster[axis])},
};

static constexpr std::pair<Text, Fill> kScalar[] = {
    {"%laneid", VALUE(l)},
    {"%warpid", VALUE(w.index)},
    {"%nwarpid", VALUE(64)},
    {"%smid", VALUE((b.cluster->serial * g.cluster.count() + b.rank) % settings().sms)},
    {"%nsmid", VALUE(settings().sms)},
    {"%lanemask_eq", VALUE(1u << l)},
    {"%lanemask_lt", VALUE(lowBits(l))},
    {"%lanemask_le", VALUE(lowBits(l + 1))},
    {"%lanemask_gt", VALUE(~lowBits(l + 1))},
    {"%lanemask_ge", VALUE(~lowBits(l))},
    {"%cluster_ctarank", VALUE(b.rank)},
    {"%cluster_nctarank", VALUE(g.cluster.count())},
    {"%dynamic_smem_size", VALUE(g.dynamicSharedBytes)},
    {"%total_smem_size", VALUE(roundUp(b.shared.size() - kSharedStart, 128))},
    {"%envreg1", VALUE(g.syncWorkspace >> 32)},  // where cooperative groups look for the grid barrier
    {"%envreg2", VALUE(g.syncWorkspace)},
};

bool findSpecialRegister(Text name, SpecialRegister& out) {
  for (auto [known, fill] : kScalar)
    if (name == known) return out = {{}, fill, 0}, true;
  for (auto [known, fill] : kWithAxis)
    for (int axis = 0; axis < 3; ++axis)
      if (name.starts_with(known) && name.substr(known.size()) == Text(".x.y.z").substr(2 * axis, 2))
        return out = {{}, fill, axis}, true;
  return false;
}

}  // namespace ptxrun
