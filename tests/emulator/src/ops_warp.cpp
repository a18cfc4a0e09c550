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

void settle_collectives(Warp& w) {
  for (u32 left = w.in_collective; left != 0;) {
    const Collective& first = *w.collective[first_lane(left)];
    u32 members = w.get(first.members, first_lane(left)), present = 0;
    std::array<u64, 32> values;
    for (int l : Lanes{left}) {
      const Collective& c = *w.collective[l];
      if (w.get(c.members, l) != members || (&c != &first && c.kind != first.kind)) continue;
      present |= 1u << l;
      values[l] = c.contribution(w, l);
    }
    left &= ~present;
    if (present != (members & w.live)) continue;
    for (u32 unfinished = present; unfinished != 0;) {
      const Collective* c = w.collective[first_lane(unfinished)];
      u32 lanes = 0;
      for (int l : Lanes{unfinished}) lanes |= u32(w.collective[l] == c) << l;
      c->finish(w, lanes, present, values.data());
      unfinished &= ~lanes;
    }
    w.in_collective &= ~present;
    w.wake(present);
  }
}

namespace {

// Takes the member mask, which is always the last operand.
void emit_collective(Decoder& d, Operand value, decltype(Collective::finish) finish) {
  d.choose({"sync"});
  d.emit([c = Collective{d.statement->opcode, d.src(B32), value, std::move(finish)}](Warp& w) {
    const u32* members = w.lanes<u32>(c.members);
    u32 common = members[first_lane(w.mask)], different = 0, outsiders = 0;
    for (u32 l = 0; l < 32; ++l) different |= u32(members[l] != common) << l, outsiders |= ~members[l] & 1u << l;
    outsiders &= w.mask;
    if (outsiders)
      w.illegal(first_lane(outsiders),
                format("lane %d is not in its member mask %#x", first_lane(outsiders), members[first_lane(outsiders)]));
    if (!(different & w.mask) && (common & w.live) == w.mask) {  // everyone is here already
      std::array<u64, 32> values;
      for (int l : Lanes{w.mask}) values[l] = c.contribution(w, l);
      return c.finish(w, w.mask, w.mask, values.data());
    }
    for (int l : Lanes{w.mask}) w.collective[l] = &c;
    w.in_collective |= w.mask;
    w.park(w.mask);
    settle_collectives(w);
  });
}

u32 lanes_equal_to(u64 value, u32 members, const u64* values) {
  u32 equal = 0;
  for (int l : Lanes{members}) equal |= u32(values[l] == value) << l;
  return equal;
}

void shuffle(Decoder& d) {
  enum : u8 { Up, Down, Butterfly, Index };
  int mode = d.choose({"up", "down", "bfly", "idx"});
  auto dst = d.dst_and_predicate(d.type({B32}));
  Operand a = d.src(B32), b = d.src(B32), c = d.src(B32);
  emit_collective(d, a, [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u32 in_range = 0;
    for (int l : Lanes{lanes}) {
      int by = w.get(b, l) & 31, segment = w.get(c, l) >> 8 & 31, bound = (l & segment) | (w.get(c, l) & 31 & ~segment);
      int from = mode == Up          ? l - by
                 : mode == Down      ? l + by
                 : mode == Butterfly ? l ^ by
                                     : (l & segment) | (by & ~segment);
      if (mode == Up ? from >= bound : from <= bound)
        in_range |= 1u << l;
      else
        from = l;
      w.set(dst.first, l, members >> from & 1 ? values[from] : junk);  // undefined if that lane is not taking part
    }
    if (dst.second) w.set_predicate(dst.second, in_range, lanes);
  });
}

void vote(Decoder& d) {
  enum : u8 { All, Any, Uniform, Ballot };
  int mode = d.choose({"all", "any", "uni", "ballot"});
  Operand dst = d.dst(d.type({mode == Ballot ? B32 : Pred}));
  emit_collective(d, d.src(Pred), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u32 yes = lanes_equal_to(1, members, values);
    if (mode == Ballot)
      for (int l : Lanes{lanes}) w.set(dst, l, yes);
    else
      w.set_predicate(dst, (mode == Any ? yes != 0 : yes == members || (mode == Uniform && !yes)) ? all_lanes : 0,
                      lanes);
  });
}

void match(Decoder& d) {
  bool all = d.choose({"any", "all"}) != 0;
  auto dst = d.dst_and_predicate(B32);
  emit_collective(d, d.src(d.type({B32, B64})), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    for (int l : Lanes{lanes}) {
      u32 equal = lanes_equal_to(values[l], members, values);
      w.set(dst.first, l, all && equal != members ? 0 : equal);
      if (dst.second) w.set_predicate(dst.second, equal == members ? all_lanes : 0, 1u << l);
    }
  });
}

void reduce(Decoder& d) {
  d.needs_target(80);
  Reduction r{Reduction::Op(d.choose({"add", "min", "max", "and", "or", "xor"})), d.type({U32, S32, B32})};
  Operand dst = d.dst(r.type);
  emit_collective(d, d.src(r.type), [=](Warp& w, u32 lanes, u32 members, const u64* values) {
    u64 total = values[first_lane(members)];
    for (int l : Lanes{members & (members - 1)}) total = r.apply(total, values[l]);
    for (int l : Lanes{lanes}) w.set(dst, l, total);
  });
}

void elect(Decoder& d) {
  d.needs_target(90);
  auto dst = d.dst_and_predicate(B32);
  d.require(bool(dst.second), "expected d|p");
  emit_collective(d, {}, [=](Warp& w, u32 lanes, u32 members, const u64*) {
    for (int l : Lanes{lanes}) w.set(dst.first, l, first_lane(members));
    w.set_predicate(dst.second, 1u << first_lane(members), lanes);
  });
}

void active_mask(Decoder& d) {
  d.emit([dst = d.dst(d.type({B32}))](Warp& w) {
    for (int l : Lanes{w.mask}) w.set(dst, l, w.mask);
  });
}

const Opcodes warp_opcodes{{"shfl", shuffle}, {"vote", vote},   {"match", match},
                           {"redux", reduce}, {"elect", elect}, {"activemask", active_mask}};

}  // namespace

void decode_warp_barrier(Decoder& d) {
  emit_collective(d, {}, [](Warp&, u32, u32, const u64*) {});
}

}  // namespace ptxrun
