// cp.async. A copy happens when its own thread waits for it.
#include "async.hpp"

namespace ptxrun {
namespace {

template <class Due>
void complete_copies(Warp& w, int l, Due due) {
  auto& copies = w.thread(l).copies;
  auto c = copies.begin();
  for (; c != copies.end() && due(*c); ++c) {
    if (c->source_bytes) std::memcpy(c->to, c->from, c->source_bytes);
    std::memset(c->to + c->source_bytes, 0, c->bytes - c->source_bytes);
    w.grid->changed = true;
  }
  copies.erase(copies.begin(), c);
}

void start_copy(Decoder& d) {
  bool only16 = d.choose({"ca", "cg"}) != 0, policy = d.cache_hints();
  d.require(d.space() == Space::Shared && d.space() == Space::Global, "expected .shared.global");
  Address to = d.address(Space::Shared), from = d.address(Space::Global);
  u32 bytes = d.immediate(only16 ? 16 : 4, 16);
  d.require(std::has_single_bit(bytes), "the size must be 4, 8 or 16");
  // The next operand is either the source size or an ignore-source predicate.
  Operand limit = d.remaining() > size_t(policy) ? d.src(d.next_is_predicate() ? Pred : U32) : d.constant(bytes, 32);
  if (policy) d.src(B64);
  d.emit([=](Warp& w) {
    std::array<u8*, 32> targets, sources;
    std::array<u32, 32> sizes;
    u32 whole = 0;
    for (int l : Lanes{w.mask}) {
      sizes[l] = limit.bits == 1 ? (w.predicate(limit) >> l & 1 ? 0 : bytes) : w.get(limit, l);
      if (sizes[l] > bytes) w.illegal(l, format("cp.async source size %u exceeds the copy size %u", sizes[l], bytes));
      whole |= u32(sizes[l] == bytes) << l;
    }
    w.resolve_lanes(to, w.mask, bytes, Write, targets.data());
    w.resolve_lanes(from, whole, bytes, Read, sources.data());
    for (int l : Lanes{w.mask}) {
      if (sizes[l] < bytes)
        sources[l] = sizes[l] ? w.resolve(Space::Global, w.address(from, l), sizes[l], bytes, Read, l) : nullptr;
      Thread& t = w.thread(l);
      t.copies.push_back({targets[l], sources[l], bytes, sizes[l], t.copy_groups, t.copies_issued++});
      if (w.grid->early) complete_copies(w, l, [](auto&) { return true; });
    }
  });
}

void arrive_when_copied(Decoder& d) {
  d.choose({"arrive"}), d.type({B64});
  bool counted = !d.has("noinc");
  Address a = d.address(d.space());
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      Mbarrier barrier = Mbarrier::at(w, a, l);
      if (counted) barrier.expect_one_more_arrival(w, l);
      barrier.defer(w, l, [=, issuer = &w, issued = w.thread(l).copies_issued](Warp& waiter, int lane) {
        complete_copies(*issuer, l, [=](auto& c) { return c.serial < issued; });
        barrier.update(waiter, lane, 1, 0);
      });
    }
  });
}

void copy(Decoder& d) {
  d.needs_target(80);
  d.choose({"async"});
  bool reduce = d.has("reduce");
  if (d.has("bulk")) return decode_bulk(d, reduce);
  d.require(!reduce, ".bulk is required");
  if (d.has("mbarrier")) return arrive_when_copied(d);
  enum : u8 { Commit, WaitGroup, WaitAll };
  int action = d.pick({"commit_group", "wait_group", "wait_all"});
  if (action < 0) return start_copy(d);
  u64 allowed = action == WaitGroup ? d.immediate(0, INT32_MAX) : 0;
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      u64 committed = w.thread(l).copy_groups += action != WaitGroup;
      if (action != Commit) complete_copies(w, l, [=](auto& c) { return c.group + allowed < committed; });
    }
  });
}

const Opcodes copy_opcodes{{"cp", copy}};

}  // namespace
}  // namespace ptxrun
