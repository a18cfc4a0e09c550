// mbarrier. The state lives in the object's 8 bytes, so overwriting or not initialising it is noticed.
#include "async.hpp"

namespace ptxrun {
namespace {

constexpr s64 count_limit = (1 << 20) - 1;
constexpr u64 valid_mark = 2;  // neither zero nor junk

struct State {
  u64 phase : 1, pending : 20, expected : 20;
  s64 bytes : 21;
  u64 valid : 2;
};

State& state_at(const SharedPlace& place) { return *reinterpret_cast<State*>(place.host()); }

State& checked_state(Warp& w, int l, const SharedPlace& place) {
  State& s = state_at(place);
  if (s.valid != valid_mark)
    w.illegal(l, format("the mbarrier at shared offset %u of block %s is not initialised, or was overwritten",
                        place.offset - shared_start, place.block->index.text().c_str()));
  return s;
}

// Completes, oldest first, what is in flight to this barrier, but only until the phase is over.
bool phase_is_over(Warp& w, int l, const SharedPlace& place, u32 parity) {
  auto& queue = place.block->in_flight;
  while (checked_state(w, l, place).phase == parity) {
    auto next = std::ranges::find_if(queue, [&](auto& f) { return f.mbarrier == place.offset; });
    if (next == queue.end()) return false;
    auto complete = std::move(next->complete);
    queue.erase(next);
    complete(w, l);
  }
  return true;
}

Address barrier_address(Decoder& d, bool may_be_remote) {
  Space space = d.space();
  d.require(space == Space::Generic || space == Space::Shared || (may_be_remote && space == Space::Cluster),
            "unsupported state space");
  return d.address(space);
}

void initialize(Decoder& d, bool valid) {
  Address a = barrier_address(d, false);
  Operand count = valid ? d.src(U32) : Operand{};
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      u64 n = valid ? w.get(count, l) : 1;
      if (n < 1 || n > count_limit) w.illegal(l, format("mbarrier count %lu is out of range", n));
      state_at(w.resolve_shared(a.space, w.address(a, l), 8, 8, l)) = {0, n, n, 0, valid ? valid_mark : 0};
    }
    w.grid->changed = true;
  });
}

void arrive(Decoder& d, bool drop) {
  bool expects = d.has("expect_tx"), must_not_complete = d.has("no_complete");
  if (expects) d.needs_target(90);
  Operand token = d.peek().kind == Expr::Memory ? Operand{} : d.dst(B64);
  Address a = barrier_address(d, true);
  Operand amount = expects || d.remaining() != 0 ? d.src(U32) : d.constant(1, 32);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      Mbarrier barrier = Mbarrier::at(w, a, l);
      State &state = checked_state(w, l, barrier.place), before = state;
      u32 arrivals = expects ? 1 : w.get(amount, l);
      if (drop) state.expected -= arrivals;
      barrier.update(w, l, arrivals, expects ? w.get(amount, l) : 0);
      if (must_not_complete && state.phase != before.phase) w.illegal(l, "a .no_complete arrival completed the phase");
      if (token) w.set(token, l, std::bit_cast<u64>(before));
    }
  });
}

void change_transaction_count(Decoder& d, int sign) {
  d.needs_target(90);
  Address a = barrier_address(d, true);
  Operand bytes = d.src(U32);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) Mbarrier::at(w, a, l).update(w, l, 0, sign * s64(w.get(bytes, l)));
  });
}

// test_wait answers at once. try_wait may block, and does, until nothing else can run.
void wait(Decoder& d, bool blocks) {
  if (blocks) d.needs_target(90);
  bool by_parity = d.has("parity");
  Operand dst = d.dst(Pred);
  Address a = barrier_address(d, false);
  Operand phase = d.src(by_parity ? U32 : B64);
  if (blocks && d.remaining() != 0) d.src(U32);  // time limit
  d.emit([=](Warp& w) {
    u32 over = 0;
    for (int previous = -1; int l : Lanes{w.mask}) {
      if (previous >= 0 && w.address(a, l) == w.address(a, previous) && w.get(phase, l) == w.get(phase, previous)) {
        over |= (over >> previous & 1) << l;
        continue;
      }
      previous = l;
      SharedPlace place = w.resolve_shared(a.space, w.address(a, l), 8, 8, l);
      if (place.block != w.block) w.illegal(l, "a thread cannot wait on another block's mbarrier");
      if (phase_is_over(w, l, place, w.get(phase, l) & 1))
        over |= 1u << l;
      else
        w.awaited_mbarrier = place.offset;
    }
    if (over == w.mask)
      w.awaited_mbarrier = 0;
    else if (blocks && !over && !w.grid->waits_time_out)
      return w.stall(w.mask);
    else
      w.polled = true, w.yield(w.group);
    w.set_predicate(dst, over);
  });
}

void pending_count(Decoder& d) {
  Operand dst = d.dst(U32), token = d.src(B64);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) w.set(dst, l, std::bit_cast<State>(w.get(token, l)).pending);
  });
}

void mbarrier(Decoder& d) {
  d.needs_target(80);
  d.type({B64});
  d.ordering();
  switch (d.choose({"init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait",
                    "pending_count"})) {
    case 0: return initialize(d, true);
    case 1: return initialize(d, false);
    case 2: return arrive(d, false);
    case 3: return arrive(d, true);
    case 4: return change_transaction_count(d, 1);
    case 5: return change_transaction_count(d, -1);
    case 6: return wait(d, false);
    case 7: return wait(d, true);
    default: return pending_count(d);
  }
}

const Opcodes mbarrier_opcodes{{"mbarrier", mbarrier}};

}  // namespace

Mbarrier Mbarrier::at(Warp& w, const Address& a, int l) {
  SharedPlace place = w.resolve_shared(a.space, w.address(a, l), 8, 8, l);
  if (place.block->live_warps == 0)
    w.warn(l, *w.current, "signalling an mbarrier of a block that has exited (no cluster barrier before exit?)");
  return {place};
}

void Mbarrier::update(Warp& w, int l, u32 arrivals, s64 bytes) const {
  State& s = checked_state(w, l, place);
  // A correct kernel may rely on copies having landed, without anyone having waited for them.
  if (arrivals > s.pending && s.pending == 0) phase_is_over(w, l, place, s.phase);
  if (arrivals > s.pending)
    w.illegal(l,
              format("%u arrivals are too many: %s", arrivals, describe_mbarrier(*place.block, place.offset).c_str()));
  if (std::abs(s.bytes + bytes) > count_limit)
    w.illegal(l, format("mbarrier transaction count %ld is out of range", s.bytes + bytes));
  s.pending -= arrivals;
  s.bytes += bytes;
  if (s.pending == 0 && s.bytes == 0) s.phase ^= 1, s.pending = s.expected;
  w.grid->changed = true;
}

void Mbarrier::expect_one_more_arrival(Warp& w, int l) const { ++checked_state(w, l, place).pending; }

void Mbarrier::defer(Warp& w, int l, std::function<void(Warp&, int)> operation) const {
  checked_state(w, l, place);
  w.grid->changed = true;
  if (w.grid->early)
    operation(w, l);
  else
    place.block->in_flight.push_back({place.offset, std::move(operation)});
}

std::string describe_mbarrier(const Block& b, u32 offset) {
  State s = state_at({const_cast<Block*>(&b), offset});
  return format("the mbarrier at shared offset %u is in a phase of parity %d and awaits %d of %d arrivals and %d bytes",
                offset - shared_start, int(s.phase), int(s.pending), int(s.expected), int(s.bytes));
}

}  // namespace ptxrun
