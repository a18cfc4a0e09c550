// Block barriers (bar, barrier) and the cluster barrier. As on hardware, a block barrier counts whole warps:
// a warp arrives, as 32 threads, once all its live lanes have.
#include "decoder.hpp"

namespace ptxrun {

void decodeWarpBarrier(Decoder&);  // ops_warp.cpp

namespace {

enum { Count, And, Or };

void releaseIfComplete(Block& b, Block::Barrier& barrier) {
  if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : 32 * b.liveWarps)) return;
  for (int index : Lanes{barrier.waitingWarps}) {
    Warp& w = b.warps[index];
    auto arrival = std::exchange(w.barrier, {});
    if (arrival.reduction == Count)
      for (int l : Lanes{arrival.lanes}) w.set(arrival.result, l, barrier.votes);
    else if (arrival.reduction >= 0)
      w.setPredicate(arrival.result,
                     (arrival.reduction == Or ? barrier.votes != 0 : barrier.votes == barrier.voters) ? kAllLanes : 0,
                     arrival.lanes);
    w.wake(arrival.lanes);
  }
  barrier = {};
}

void arriveIfWholeWarp(Warp& w) {
  auto& arrival = w.barrier;
  if (!arrival.lanes || arrival.lanes != w.live) return;
  Block::Barrier& barrier = w.block->barriers[arrival.id];
  if (barrier.arrived && barrier.expected != arrival.count) {
    u32 all = 32 * w.block->warps.size();
    if ((barrier.expected ? barrier.expected : all) != (arrival.count ? arrival.count : all))
      w.illegal(firstLane(w.live),
                format("barrier %u is used with thread counts %u and %u at once (0 is the whole block)", arrival.id,
                       barrier.expected, arrival.count));
  }
  barrier.expected = arrival.count;
  barrier.arrived += 32;
  barrier.votes += std::popcount(arrival.votes);
  barrier.voters += std::popcount(arrival.lanes);
  if (arrival.waits)
    barrier.waitingWarps |= 1u << w.index;
  else
    w.wake(std::exchange(arrival, {}).lanes);
  releaseIfComplete(*w.block, barrier);
}

void releaseClusterIfComplete(Cluster& cluster) {
  for (Block& b : cluster.blocks)
    for (Warp& w : b.warps)
      if (w.live & ~w.clusterArrived) return;
  for (Block& b : cluster.blocks)
    for (Warp& w : b.warps) w.clusterPassed |= std::exchange(w.clusterArrived, 0);
  cluster.barrierInUse = false;
}

void clusterBarrier(Decoder& d) {
  d.needsTarget(90);
  bool wait = d.choose({"arrive", "wait"}), aligned = d.has("aligned");
  wait ? d.pick({"acquire"}) : d.pick({"release", "relaxed"});
  d.emit([=](Warp& w) {
    if (aligned && !w.converge()) return;
    u32 between = w.clusterArrived | w.clusterPassed;
    if (wait) {
      if (w.mask & ~between)
        w.illegal(firstLane(w.mask & ~between), "barrier.cluster.wait without barrier.cluster.arrive");
      if (w.mask & w.clusterArrived)
        w.stall(w.mask);
      else
        w.clusterPassed &= ~w.mask;
    } else {
      if (w.mask & between)
        w.illegal(firstLane(w.mask & between), "barrier.cluster.arrive twice without barrier.cluster.wait");
      w.clusterArrived |= w.mask;
      w.block->cluster->barrierInUse = true;
      releaseClusterIfComplete(*w.block->cluster);
    }
  });
}

void blockBarrier(Decoder& d) {
  if (d.opcode == "bar" && d.has("warp")) return decodeWarpBarrier(d);
  if (d.opcode == "barrier" && d.has("cluster")) return clusterBarrier(d);
  d.has("cta");
  enum { Sync, Arrive, Reduce };
  int mode = d.choose({"sync", "arrive", "red"}), reduction = mode == Reduce ? d.choose({"popc", "and", "or"}) : -1;
  bool aligned = d.opcode == "bar" || d.has("aligned");
  Operand result = mode == Reduce ? d.dst(d.type({reduction == Count ? U32 : Pred})) : Operand{}, id = d.src(U32);
  Operand count = mode == Arrive || d.remaining() > (mode == Reduce) ? d.src(U32) : Operand{};
  Operand vote = mode == Reduce ? d.src(Pred) : Operand{};
  d.emit([=](Warp& w) {
    int first = firstLane(w.mask);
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
    arriveIfWholeWarp(w);
  });
}

const Opcodes opcodes{{"bar", blockBarrier}, {"barrier", blockBarrier}};

}  // namespace

void settleBarriers(Warp& w) {
  if (w.live)
    arriveIfWholeWarp(w);
  else
    for (Block::Barrier& barrier : w.block->barriers) releaseIfComplete(*w.block, barrier);
  if (w.block->cluster->barrierInUse) releaseClusterIfComplete(*w.block->cluster);
}

}  // namespace ptxrun
