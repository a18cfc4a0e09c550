// ld, st, atom, red, fences and cache hints.
#include "async.hpp"
#include "lanewise.hpp"

namespace ptxrun {

Reduction::Op Reduction::take_op(Decoder& d) {
  return Op(d.choose({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

u64 Reduction::apply(u64 old, u64 value) const {
  if (is_pair(type)) {
    Reduction half{op, element_of(type)};
    return half.apply(u16(old >> 16), u16(value >> 16)) << 16 | half.apply(u16(old), u16(value));
  }
  if (is_float(type)) {
    double a = decode_float(type, old), b = decode_float(type, value);
    return encode_float(type, op == Add ? a + b : min_or_max(op == Max, false, a, b));
  }
  old = extend(type, old), value = extend(type, value);
  bool less = is_signed(type) ? s64(old) < s64(value) : old < value;
  switch (op) {
    case Add: return old + value;
    case Min: return less ? old : value;
    case Max: return less ? value : old;
    case And: return old & value;
    case Or: return old | value;
    case Xor: return old ^ value;
    case Inc: return less ? old + 1 : 0;
    case Dec: return old == 0 || old > value ? value : old - 1;
    default: return value;
  }
}

void Reduction::apply_to(u8* memory, const u8* values, u64 bytes) const {
  for (u64 at = 0, size = bytes_of(type); at < bytes; at += size)
    store_bytes(memory + at, apply(load_bytes(memory + at, size), load_bytes(values + at, size)), size);
}

namespace {

size_t vector_size(Decoder& d) { return size_t(2) << (d.pick({"v2", "v4", "v8"}) + 1) >> 1; }
Type memory_type(Decoder& d) {
  return d.type({B8, B16, B32, B64, B128, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64});
}

// Takes the ordering qualifiers of ld and st. Returns whether another thread may be changing the location.
bool take_ordering(Decoder& d) {
  d.has("mmio");
  bool strong = d.pick({"weak", "volatile", "relaxed", "acquire", "release"}) > 0;
  d.ordering();
  return strong;
}

template <class T>
void emit_load(Decoder& d, std::vector<Operand> dst, Address a, bool polls) {
  d.emit([=](Warp& w) {
    std::array<u8*, 32> from;
    u32 mask = w.mask;
    w.resolve_lanes(a, mask, dst.size() * sizeof(T), Read, from.data());
    // NOLINTBEGIN(bugprone-signed-char-misuse): ld.s8 extends the sign.
    for (size_t i = 0; i < dst.size(); ++i) {
      if (dst[i].wide())
        for (u64* to = w.lanes<u64>(dst[i]); int l : Lanes{mask}) to[l] = reinterpret_cast<T*>(from[l])[i];
      else
        for (u32* to = w.lanes<u32>(dst[i]); int l : Lanes{mask}) to[l] = reinterpret_cast<T*>(from[l])[i];
    }
    // NOLINTEND(bugprone-signed-char-misuse)
    if (polls) w.poll(u64(from[first_lane(mask)]), w.get(dst[0], first_lane(mask)));
  });
}

void load(Decoder& d) {
  bool polls = take_ordering(d), policy = d.cache_hints();
  int cache = d.pick({"cv", "cg", "ca", "cs", "lu"});
  polls |= cache == 0 || cache == 1;
  Space space = d.space();
  if (space == Space::Global) d.has("nc");
  size_t count = vector_size(d);
  Type t = memory_type(d);
  d.require(count * bytes_of(t) <= 16, "a vector has at most 128 bits");
  std::vector<Operand> dst = d.dsts(t, count, Decoder::OrWider);
  Address a = d.address(space);
  if (policy) d.src(B64);
  auto emit = t == S8            ? emit_load<s8>
              : t == S16         ? emit_load<s16>
              : t == S32         ? emit_load<s32>
              : bits_of(t) == 8  ? emit_load<u8>
              : bits_of(t) == 16 ? emit_load<u16>
              : bits_of(t) == 32 ? emit_load<u32>
                                 : emit_load<u64>;
  emit(d, dst, a, polls);
}

template <class T>
void emit_store(Decoder& d, Address a, std::vector<Operand> src) {
  d.emit([=](Warp& w) {
    std::array<u8*, 32> to;
    u32 mask = w.mask;
    w.resolve_lanes(a, mask, src.size() * sizeof(T), Write, to.data());
    for (size_t i = 0; i < src.size(); ++i) {
      if (src[i].wide())
        for (u64* from = w.lanes<u64>(src[i]); int l : Lanes{mask}) reinterpret_cast<T*>(to[l])[i] = from[l];
      else
        for (u32* from = w.lanes<u32>(src[i]); int l : Lanes{mask}) reinterpret_cast<T*>(to[l])[i] = from[l];
    }
  });
}

void store(Decoder& d) {
  if (d.has("async")) return decode_async_store(d);
  take_ordering(d);
  bool policy = d.cache_hints();
  d.pick({"wb", "cg", "cs", "wt"});
  Space space = d.space();
  size_t count = vector_size(d);
  Type t = memory_type(d);
  d.require(count * bytes_of(t) <= 16, "a vector has at most 128 bits");
  Address a = d.address(space);
  std::vector<Operand> src = d.srcs(t, count, Decoder::OrWider);
  if (policy) d.src(B64);
  (bits_of(t) == 8    ? emit_store<u8>
   : bits_of(t) == 16 ? emit_store<u16>
   : bits_of(t) == 32 ? emit_store<u32>
                      : emit_store<u64>)(d, a, src);
}

void atomic(Decoder& d) {
  bool returns = d.opcode == "atom";
  if (!returns && d.has("async")) return decode_async_store(d);
  d.ordering();
  bool policy = d.cache_hints();
  Space space = d.space();
  size_t count = vector_size(d);
  if (count > 1) d.needs_target(90);
  Reduction::Op op = Reduction::take_op(d);
  Type t = op == Reduction::Add   ? d.type({U32, U64, S32, F32, F64, F16, F16x2, BF16, BF16x2})
           : op <= Reduction::Max ? (count > 1 ? d.type({F16, F16x2, BF16, BF16x2}) : d.type({U32, U64, S32, S64}))
           : op <= Reduction::Xor ? d.type({B32, B64})
           : op <= Reduction::Dec ? d.type({U32})
                                  : d.type({B16, B32, B64, B128});
  if (is_half(t)) d.choose({"noftz"});
  std::vector<Operand> dst, compared;
  if (returns) dst = d.dsts(t, count);
  Address a = d.address(space);
  if (op == Reduction::CompareAndSwap) compared = d.srcs(t, count);
  std::vector<Operand> values = d.srcs(t, count);
  if (policy) d.src(B64);
  Reduction r{op, t == B128 ? B64 : t};
  d.emit([=](Warp& w) {
    std::array<u8*, 32> at;
    size_t size = bytes_of(r.type);
    bool changed = w.grid->changed;  // only a real change counts as progress
    w.resolve_lanes(a, w.mask, values.size() * size, Write, at.data());
    for (int l : Lanes{w.mask}) {
      Space actual = a.space == Space::Generic ? space_of_generic(w.address(a, l)) : a.space;
      if (actual == Space::Local) w.fault(l, CUDA_ERROR_INVALID_ADDRESS_SPACE, "atomic operation on local memory");
      bool ftz = t == F32 && actual == Space::Global, matches = true;
      auto flush = [ftz](u64 bits) { return ftz ? flush_subnormal(F32, bits) : bits; };
      for (size_t i = 0; i < compared.size(); ++i)
        matches &= load_bytes(at[l] + i * size, size) == extend(r.type, w.get(compared[i], l));
      for (size_t i = 0; i < values.size(); ++i) {
        u64 old = load_bytes(at[l] + i * size, size);
        if (matches) store_bytes(at[l] + i * size, flush(r.apply(flush(old), flush(w.get(values[i], l)))), size);
        changed |= old != load_bytes(at[l] + i * size, size);
        if (returns) w.set(dst[i], l, old);
      }
    }
    w.grid->changed = changed;
    if (returns) w.poll(u64(at[first_lane(w.mask)]), w.get(dst[0], first_lane(w.mask)));
  });
}

// Every access is visible at once, so fences have nothing to do.
void fence(Decoder& d) {
  if (d.has("proxy")) {
    int proxy = d.choose({"alias", "async", "async::generic", "tensormap::generic"});
    if (proxy != 0) d.needs_target(90);
    if (proxy == 1) d.space();
    if (proxy == 3 && d.remaining() != 0) d.address(Space::Generic), d.immediate(128, 128);
  }
  d.pick({"sc", "gl"});
  d.pick({"mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  d.ordering();
  d.emit_nothing();
}

void prefetch(Decoder& d) {
  d.choose({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  d.address(d.space());
  d.emit_nothing();
}

void create_policy(Decoder& d) {
  d.choose({"fractional"});
  for (int i = 0; i < 2; ++i) d.pick({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  Operand dst = d.dst(d.type({B64})), policy = d.constant(0, 64);
  if (d.remaining() != 0) d.src(F32);
  d.emit([=](Warp& w) { commit(w, dst, w.lanes<u64>(policy)); });
}

const Opcodes memory_opcodes{
    {"ld", load},
    {"ldu", load},
    {"st", store},
    {"atom", atomic},
    {"red", atomic},
    {"fence", fence},
    {"membar", fence},
    {"prefetch", prefetch},
    {"prefetchu", prefetch},
    {"createpolicy", create_policy},
};

}  // namespace
}  // namespace ptxrun
