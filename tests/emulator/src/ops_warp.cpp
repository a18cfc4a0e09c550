// Warp collectives: shfl, vote, match, redux, elect, bar.warp.sync and activemask.
// Lanes park until every live lane in their member mask has reached an instruction of the same kind.
#include "async.hpp"

namespace ptxrun {

struct Collective {
  Text kind;  // the opcode with its qualifiers
  Operand members, value;
  // Writes the results of `lanes`, given the values of all `members`.
  std::function<void(Warp&, u32 lanes, u32 members, const u64* values)> finish;

  u64 contribution(const Warp& w, int l) const {
    return !value ? 0 : value.bits == 1 ? w.predicate(value) >> l & 1 : w.get(value, l);
  }
};

void settleCollectives(Warp& w) {
  for (u32 left = w.inCollective; left;) {
    const Collective& first = *w.collective[firstLane(left)];
    u32 members = w.get(first.members, firstLane(left)), present = 0;
    u64 values[32];
    for (int l : Lanes{left}) {
      const Collective& c = *w.collective[l];
      if (w.get(c.members, l) != members || (&c != &first && c.kind != first.kind)) continue;
      present |= 1u << l;
      values[l] = c.contribution(w, l);
    }
    left &= ~present;
    if (present != (members & w.live)) continue;
    for (u32 unfinished = present; unfinished;) {
      const Collective* c = w.collective[firstLane(unfinished)];
      u32 lanes = 0;
      for (int l : Lanes{unfinished}) lanes |= u32(w.collective[l] == c) << l;
      c->finish(w, lanes, present, values);
      unfinished &= ~lanes;
    }
    w.inCollective &= ~present;
    w.wake(present);
  }
}

namespace {

// Takes the member mask, which is always the last operand.
void emitCollective(Decoder& d, Operand value, decltype(Collective::finish) finish) {
  d.choose({"sync"});
  d.emit([c = Collective{d.statement->opcode, d.src(B32), value, std::move(finish)}](Warp& w) {
    const u32* members = w.lanes<u32>(c.members);
    u32 common = members[firstLane(w.mask)], different = 0, outsiders = 0;
    for (u32 l = 0; l < 32; ++l) different |= u32(members[l] != common) << l, outsiders |= ~members[l] & 1u << l;
    if (outsiders &= w.mask)
      w.illegal(firstLane(outsiders),
                format("lane %d is not in its member mask %#x", firstLane(outsiders), members[firstLane(outsiders)]));
    if (!(different & w.mask) && (common & w.live) == w.mask) {  // everyone is here already
      u64 values[32];
      for (int l : Lanes{w.mask}) values[l] = c.contribution(w, l);
      return c.finish(w, w.mask, w.mask, values);
    }
    for (int l : Lanes{w.mask}) w.collective[l] = &c;
    w.inCollective |= w.mask;
    w.park(w.mask);
    settleCollectives(w);
  });
}

u32 lanesEqualTo(u64 value, u32 members, const u64* values) {
  u32 equal = 0;
  for (int l : Lanes{members}) equal |= u32(values[l] == value) << l;
  return equal;
}

void shuffle(Decoder& d) {
  enum { Up, Down, Butterfly, Index };
  int mode = d.choose({"up", "down", "bfly", "idx"});
  auto dst = d.dstAndPredicate(d.type({B32}));
  Operand a = d.src(B32), b = d.src(B32), c = d.src(B32);
  emitCollective(d, a, [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u32 inRange = 0;
    for (int l : Lanes{lanes}) {
      int by = w.get(b, l) & 31, segment = w.get(c, l) >> 8 & 31, bound = (l & segment) | (w.get(c, l) & 31 & ~segment);
      int from = mode == Up          ? l - by
                 : mode == Down      ? l + by
                 : mode == Butterfly ? l ^ by
                                     : (l & segment) | (by & ~segment);
      if (mode == Up ? from >= bound : from <= bound)
        inRange |= 1u << l;
      else
        from = l;
      w.set(dst.first, l, members >> from & 1 ? values[from] : kJunk);  // undefined if that lane is not taking part
    }
    if (dst.second) w.setPredicate(dst.second, inRange, lanes);
  });
}

void vote(Decoder& d) {
  enum { All, Any, Uniform, Ballot };
  int mode = d.choose({"all", "any", "uni", "ballot"});
  Operand dst = d.dst(d.type({mode == Ballot ? B32 : Pred}));
  emitCollective(d, d.src(Pred), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u32 yes = lanesEqualTo(1, members, values);
    if (mode == Ballot)
      for (int l : Lanes{lanes}) w.set(dst, l, yes);
    else
      w.setPredicate(dst, (mode == Any ? yes != 0 : yes == members || (mode == Uniform && !yes)) ? kAllLanes : 0,
                     lanes);
  });
}

void match(Decoder& d) {
  bool all = d.choose({"any", "all"});
  auto dst = d.dstAndPredicate(B32);
  emitCollective(d, d.src(d.type({B32, B64})), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    for (int l : Lanes{lanes}) {
      u32 equal = lanesEqualTo(values[l], members, values);
      w.set(dst.first, l, all && equal != members ? 0 : equal);
      if (dst.second) w.setPredicate(dst.second, equal == members ? kAllLanes : 0, 1u << l);
    }
  });
}

void reduce(Decoder& d) {
  d.needsTarget(80);
  Reduction r{Reduction::Op(d.choose({"add", "min", "max", "and", "or", "xor"})), d.type({U32, S32, B32})};
  Operand dst = d.dst(r.type);
  emitCollective(d, d.src(r.type), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u64 total = values[firstLane(members)];
    for (int l : Lanes{members & (members - 1)}) total = r.apply(total, values[l]);
    for (int l : Lanes{lanes}) w.set(dst, l, total);
  });
}

void elect(Decoder& d) {
  d.needsTarget(90);
  auto dst = d.dstAndPredicate(B32);
  d.require(bool(dst.second), "expected d|p");
  emitCollective(d, {}, [=](Warp& w, u32 lanes, u32 members, const u64*) {
    for (int l : Lanes{lanes}) w.set(dst.first, l, firstLane(members));
    w.setPredicate(dst.second, 1u << firstLane(members), lanes);
  });
}

void activeMask(Decoder& d) {
  d.emit([dst = d.dst(d.type({B32}))](Warp& w) {
    for (int l : Lanes{w.mask}) w.set(dst, l, w.mask);
  });
}

const Opcodes opcodes{{"shfl", shuffle}, {"vote", vote},   {"match", match},
                      {"redux", reduce}, {"elect", elect}, {"activemask", activeMask}};

}  // namespace

void decodeWarpBarrier(Decoder& d) {
  emitCollective(d, {}, [](Warp&, u32, u32, const u64*) {});
}

}  // namespace ptxrun
