// mov, and the instructions that compute addresses.
#include "lanewise.hpp"

namespace ptxrun {
namespace {

void emit_address(Decoder& d, Operand dst, Address a) {
  d.emit([=](Warp& w) {
    std::array<u64, 32> values;
    if (a.base.wide() && dst.wide()) {
      for (int l = 0; l < 32; ++l) values[l] = w.lanes<u64>(a.base)[l] + a.offset;
      commit(w, dst, values.data());
    } else {
      for (int l : Lanes{w.mask}) w.set(dst, l, w.address(a, l));
    }
  });
}

// mov d, {a, b, ...} and mov {a, b, ...}, s.
void pack_or_unpack(Decoder& d, Type t, bool unpack, size_t count) {
  int bits = bits_of(t) / count;
  d.require((count == 2 || count == 4) && bits >= 8, "unsupported vector size");
  Type part = bits == 8 ? B8 : bits == 16 ? B16 : bits == 32 ? B32 : B64;
  std::vector<Operand> to = unpack ? d.dsts(part, count) : d.dsts(t, 1),
                       from = unpack ? d.srcs(t, 1) : d.srcs(part, count);
  if (!unpack && count == 2 && bits == 16)  // by far the most common form
    return d.emit([dst = to[0], low = from[0], high = from[1]](Warp& w) {
      apply_to_lanes<true, u32>(
          w, dst, [](u32 a, u32 b) { return a | b << 16; }, Source<u16>(w, low), Source<u16>(w, high));
    });
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      std::array<u64, 2> words = {};
      for (size_t i = 0; i < from.size(); ++i) {
        if (unpack)
          words[i] = w.get(from[i], l);
        else
          words[i * bits / 64] |= (w.get(from[i], l) & low_bits(bits)) << i * bits % 64;
      }
      for (size_t i = 0; i < to.size(); ++i) w.set(to[i], l, unpack ? words[i * bits / 64] >> i * bits % 64 : words[i]);
    }
  });
}

// Clocks advance at every reading, so that timed waits end.
void read_clock(Decoder& d, Operand dst, int shift) {
  d.take();
  d.emit([=](Warp& w) {
    static u64 ticks;
    ticks += 100;
    for (int l : Lanes{w.mask}) w.set(dst, l, ticks >> shift);
  });
}

void move(Decoder& d) {
  Type t = d.type({Pred, B16, B32, B64, B128, U16, U32, U64, S16, S32, S64, F32, F64});
  d.require(d.remaining() == 2, "expected two operands");
  const Expr &to = d.statement->operands[0], &from = d.statement->operands[1];
  if (to.items.size() > 1) return pack_or_unpack(d, t, true, to.items.size());
  if (from.items.size() > 1) return pack_or_unpack(d, t, false, from.items.size());
  if (t == B128) {
    auto dst = d.dsts(t, 1), src = d.srcs(t, 1);
    return d.emit([=](Warp& w) {
      for (int half : {0, 1})
        for (int l : Lanes{w.mask}) w.set(dst[half], l, w.get(src[half], l));
    });
  }
  Operand dst = d.dst(t);
  if (from.name == "%clock" || from.name == "%clock64" || from.name == "%globaltimer" || from.name == "%globaltimer_lo")
    return read_clock(d, dst, 0);
  if (from.name == "%clock_hi" || from.name == "%globaltimer_hi") return read_clock(d, dst, 32);
  if (from.name == "%is_explicit_cluster" && t == Pred)
    return d.take(), d.emit([=](Warp& w) { w.set_predicate(dst, w.grid->explicit_cluster ? all_lanes : 0); });
  if (const Variable* v = from.kind == Expr::Name && t != Pred ? d.variable(from.name) : nullptr)
    return emit_address(d, dst, d.address(d.take(), v->space));

  Operand src = d.src(t);
  if (t == Pred) return d.emit([=](Warp& w) { w.set_predicate(dst, w.predicate(src)); });
  if (src.constant == 0 && src.offset == dst.offset) return d.emit_nothing();
  if (dst.wide()) return d.emit([=](Warp& w) { commit(w, dst, w.lanes<u64>(src)); });
  if (src.constant == 0) d.moves.emplace_back(dst, src);
  d.emit([=](Warp& w) { commit(w, dst, w.lanes<u32>(src)); });
}

Space named_space(Decoder& d) {
  Space space = d.space();
  d.require(space != Space::Generic, "a state space is required");
  return space;
}

void convert_address(Decoder& d) {
  bool from_generic = d.has("to");
  Space space = named_space(d);
  Operand dst = d.dst(d.type({U64}));
  Address a = d.address(d.take(), from_generic ? Space::Generic : space);
  a.offset += from_generic ? -generic_base(space) : generic_base(a.space);
  emit_address(d, dst, a);
}

void is_in_space(Decoder& d) {
  Space space = named_space(d);
  Operand dst = d.dst(Pred);
  Address a = d.address(d.take(), Space::Generic);
  d.emit([=](Warp& w) {
    u32 result = 0;
    for (int l : Lanes{w.mask}) result |= u32(w.is_in(space, w.address(a, l))) << l;
    w.set_predicate(dst, result);
  });
}

// mapa and getctarank. Both work on shared::cluster or generic addresses.
void cluster_address(Decoder& d) {
  d.needs_target(90);
  Space space = d.space();
  d.require(space == Space::Cluster || space == Space::Generic, "unsupported state space");
  Type t = d.type({U32, U64});
  bool map = d.opcode == "mapa";
  Operand dst = d.dst(map ? t : U32);
  Address a = d.address(d.take(), space);
  Operand rank = map ? d.src(U32) : Operand{};
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      u64 address = w.address(a, l), tag = u32(address) >> rank_shift;
      if (map && w.get(rank, l) >= w.grid->cluster.count())
        w.illegal(l, format("mapa to rank %lu in a cluster of %lu blocks", w.get(rank, l), w.grid->cluster.count()));
      w.set(dst, l, map ? address + ((w.get(rank, l) + 1 - tag) << rank_shift) : tag ? tag - 1 : w.block->rank);
    }
  });
}

const Opcodes move_opcodes{
    {"mov", move},
    {"cvta", convert_address},
    {"isspacep", is_in_space},
    {"mapa", cluster_address},
    {"getctarank", cluster_address},
};

}  // namespace
}  // namespace ptxrun
