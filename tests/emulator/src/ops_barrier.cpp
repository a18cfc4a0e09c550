// Block barriers (bar, barrier) and the cluster barrier. As on hardware, a block barrier counts whole warps:
// a warp arrives, as 32 threads, once all its live lanes have.
#include "async.hpp"

namespace ptxrun {
namespace {

enum : u8 { Count, AllTrue, AnyTrue };

void release_if_complete(Block& b, Block::Barrier& barrier) {
  if (barrier.arrived == 0 || barrier.arrived < (barrier.expected != 0 ? barrier.expected : 32 * b.live_warps)) return;
  for (int index : Lanes{barrier.waiting_warps}) {
    Warp& w = b.warps[index];
    auto arrival = std::exchange(w.barrier, {});
    if (arrival.reduction == Count)
      for (int l : Lanes{arrival.lanes}) w.set(arrival.result, l, barrier.votes);
    else if (arrival.reduction >= 0)
      w.set_predicate(
          arrival.result,
          (arrival.reduction == AnyTrue ? barrier.votes != 0 : barrier.votes == barrier.voters) ? all_lanes : 0,
          arrival.lanes);
    w.wake(arrival.lanes);
  }
  barrier = {};
}

void arrive_if_whole_warp(Warp& w) {
  auto& arrival = w.barrier;
  if (arrival.lanes == 0 || arrival.lanes != w.live) return;
  Block::Barrier& barrier = w.block->barriers[arrival.id];
  if (barrier.arrived != 0 && barrier.expected != arrival.count) {
    u32 all = 32 * w.block->warps.size();
    if ((barrier.expected != 0 ? barrier.expected : all) != (arrival.count != 0 ? arrival.count : all))
      w.illegal(first_lane(w.live),
                format("barrier %u is used with thread counts %u and %u at once (0 is the whole block)", arrival.id,
                       barrier.expected, arrival.count));
  }
  barrier.expected = arrival.count;
  barrier.arrived += 32;
  barrier.votes += std::popcount(arrival.votes);
  barrier.voters += std::popcount(arrival.lanes);
  if (arrival.waits)
    barrier.waiting_warps |= 1u << w.index;
  else
    w.wake(std::exchange(arrival, {}).lanes);
  release_if_complete(*w.block, barrier);
}

void release_cluster_if_complete(Cluster& cluster) {
  for (Block& b : cluster.blocks)
    for (Warp& w : b.warps)
      if ((w.live & ~w.cluster_arrived) != 0) return;
  for (Block& b : cluster.blocks)
    for (Warp& w : b.warps) w.cluster_passed |= std::exchange(w.cluster_arrived, 0);
  cluster.barrier_in_use = false;
}

void cluster_barrier(Decoder& d) {
  d.needs_target(90);
  bool wait = d.choose({"arrive", "wait"}) != 0, aligned = d.has("aligned");
  wait ? d.pick({"acquire"}) : d.pick({"release", "relaxed"});
  d.emit([=](Warp& w) {
    if (aligned && !w.converge()) return;
    u32 between = w.cluster_arrived | w.cluster_passed;
    if (wait) {
      if (w.mask & ~between)
        w.illegal(first_lane(w.mask & ~between), "barrier.cluster.wait without barrier.cluster.arrive");
      if (w.mask & w.cluster_arrived)
        w.stall(w.mask);
      else
        w.cluster_passed &= ~w.mask;
    } else {
      if (w.mask & between)
        w.illegal(first_lane(w.mask & between), "barrier.cluster.arrive twice without barrier.cluster.wait");
      w.cluster_arrived |= w.mask;
      w.block->cluster->barrier_in_use = true;
      release_cluster_if_complete(*w.block->cluster);
    }
  });
}

void block_barrier(Decoder& d) {
  if (d.opcode == "bar" && d.has("warp")) return decode_warp_barrier(d);
  if (d.opcode == "barrier" && d.has("cluster")) return cluster_barrier(d);
  d.has("cta");
  enum : u8 { Sync, Arrive, Reduce };
  int mode = d.choose({"sync", "arrive", "red"}), reduction = mode == Reduce ? d.choose({"popc", "and", "or"}) : -1;
  bool aligned = d.opcode == "bar" || d.has("aligned");
  Operand result = mode == Reduce ? d.dst(d.type({reduction == Count ? U32 : Pred})) : Operand{}, id = d.src(U32);
  Operand count = mode == Arrive || d.remaining() > size_t(mode == Reduce) ? d.src(U32) : Operand{};
  Operand vote = mode == Reduce ? d.src(Pred) : Operand{};
  d.emit([=](Warp& w) {
    int first = first_lane(w.mask);
    auto& arrival = w.barrier;
    if (!arrival.lanes)
      arrival = {0,
                 u32(w.get(id, first)),
                 count ? u32(w.get(count, first)) : 0,
                 0,
                 mode != Arrive,
                 aligned,
                 w.current,
                 reduction,
                 result};
    if (arrival.id > 15) w.illegal(first, format("barrier %u does not exist; there are 16", arrival.id));
    if (arrival.count % 32)
      w.illegal(first, format("a barrier's thread count, %u, must be a multiple of 32", arrival.count));
    if (arrival.at != w.current && (aligned || arrival.aligned || mode == Reduce))
      w.illegal(first,
                format("divergent barrier: other lanes of this warp wait at PTX line %u", arrival.at->statement->line));
    for (int l : Lanes{id.constant ? 1u << first : w.mask})
      if (w.get(id, l) != arrival.id) w.illegal(l, "the lanes of one warp name different barriers");
    arrival.lanes |= w.mask;
    if (vote) arrival.votes |= w.predicate(vote) & w.mask;
    w.park(w.mask);
    arrive_if_whole_warp(w);
  });
}

const Opcodes barrier_opcodes{{"bar", block_barrier}, {"barrier", block_barrier}};

}  // namespace

void settle_barriers(Warp& w) {
  if (w.live != 0)
    arrive_if_whole_warp(w);
  else
    for (Block::Barrier& barrier : w.block->barriers) release_if_complete(*w.block, barrier);
  if (w.block->cluster->barrier_in_use) release_cluster_if_complete(*w.block->cluster);
}

}  // namespace ptxrun
