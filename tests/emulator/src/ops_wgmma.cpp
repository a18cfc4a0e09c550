// wgmma. Each warp computes its own 16 rows, reading the operands when wgmma.wait_group asks for the result.
//
// Until then the accumulator registers hold tokens: NaNs that name the pending result. Compilers copy
// accumulators between a wgmma and its wait, with mov or through local memory, so the wait replaces tokens there too.
// Any other use of an accumulator before the wait sees the NaN.
#include "async.hpp"
#include "fragments.hpp"

namespace ptxrun {

using Register = std::array<u32, 32>;

struct Multiply {
  int n, k;
  Type type_d, type_a, type_b;
  std::vector<Operand> d, a;  // `a` is empty when A comes from shared memory
  Operand descriptor_a, descriptor_b, keep_d;
  bool negate = false, transpose_a = false, transpose_b = false, saturating = false;
};

struct Pending {
  const Multiply* op;
  const Instruction* instruction;
  u64 serial, group, descriptor_a, descriptor_b;
  bool keep_d;
  std::vector<Register> d, a;  // `d` holds the inputs, later the results; `a` is A as it was at issue
};

struct WgmmaQueue {
  std::deque<Pending> pending;
  u64 issued = 0, computed = 0, groups = 0;  // counts so far
  bool fenced = false;
  Pending& at(u64 serial) { return pending[serial - pending.front().serial]; }
};

namespace {

constexpr u32 token(u64 serial, u32 index) { return 0x7FC00000 | (serial & 0x3FFF) << 8 | 0x80 | index; }

// If `r` holds a token of `p`, gives it the result.
void redeem(u32* r, const Pending& p) {
  u32 index = r[0] & 0x7F;
  if (r[0] == token(p.serial, index) && r[31] == r[0] && index < p.d.size())
    std::memcpy(r, &p.d[index], sizeof(Register));
}

void redeem_in_local_memory(Warp& w, const Pending& p) {
  for (int l = 0; l < 32 && !w.stack.empty(); ++l)
    for (u32 at = local_start; at + 4 <= w.stack_top[l]; at += 4) {
      u32& word = *reinterpret_cast<u32*>(w.stack_at(l, at));
      if (u32 index = word & 0x7F; word == token(p.serial, index) && index < p.d.size()) word = p.d[index][l];
    }
}

// A shared-memory matrix descriptor.
struct Layout {
  u32 start, leading, stride, span;  // in bytes; span is the swizzle's
  bool transposed;                   // MN-major

  Layout(u64 bits, bool mn_major)
      : start((bits & 0x3FFF) << 4),
        leading((bits >> 16 & 0x3FFF) << 4),
        stride((bits >> 32 & 0x3FFF) << 4),
        span(bits >> 62 != 0 ? 256 >> (bits >> 62) : 0),
        transposed(mn_major) {}

  // The address of element (mn, k), for elements of `size` bytes.
  u32 address(u32 mn, u32 k, u32 size) const {
    u32 row = transposed ? k : mn, byte = (transposed ? mn : k) * size, width = span != 0 ? span : 16;
    bool swapped = transposed && span == 0;
    u32 across = byte / width * (swapped ? stride : leading), down = row / 8 * (swapped ? leading : stride);
    return swizzle(start + row % 8 * width + byte % width + across + down, span);
  }
};

// Reads `count` rows or columns from `first` on into out[k][mn], 16 bytes at a time.
void read_shared(Warp& w, const Pending& p, char name, u32 first, u32 count, float* out) {
  bool is_a = name == 'A';
  Layout layout(is_a ? p.descriptor_a : p.descriptor_b, is_a ? p.op->transpose_a : p.op->transpose_b);
  Type t = is_a ? p.op->type_a : p.op->type_b;
  u32 size = bytes_of(t), chunk = 16 / size;
  for (u32 mn = 0; mn < count; mn += layout.transposed ? chunk : 1)
    for (u32 k = 0; k < u32(p.op->k); k += layout.transposed ? 1 : chunk) {
      u32 address = layout.address(first + mn, k, size);
      if (address < shared_start || address + 16 > w.block->shared.size())
        throw Error{CUDA_ERROR_ILLEGAL_ADDRESS,
                    format("out-of-bounds shared read of wgmma operand %c (offset %d in the block's %zu bytes): %s",
                           name, s32(address - shared_start), w.block->shared.size() - shared_start,
                           w.where(0, *p.instruction).c_str())};
      std::array<u64, 2> words;
      std::memcpy(words.data(), &w.block->shared[address], 16);
      for (u32 i = 0; i < chunk; ++i)
        out[k * count + mn + (layout.transposed ? i : i * count)] =
            element_value(t, words[i * size / 8] >> i * size % 8 * 8);
    }
}

void read_registers(Warp& w, const Pending& p, float* out) {
  const Multiply& op = *p.op;
  int per_register = elements_per_register(op.type_a);
  for (size_t r = 0; r < op.a.size(); ++r) {
    if (*w.lanes<Register>(op.a[r]) != p.a[r])
      w.warn(0, *p.instruction, "the registers of A changed before wgmma.wait_group");
    for (int i = 0; i < per_register; ++i)
      for (int l = 0; l < 32; ++l) {
        Cell c = cell_of_a(l, r * per_register + i, per_register, 16);
        out[c.column * 16 + c.row] = element_value(op.type_a, w.get(op.a[r], l) >> i * bits_of(op.type_a));
      }
  }
}

// `b` is B as [k][n]. Sums of 16- and 8-bit products are formed in float, which is exact for integers.
void compute(Warp& w, Pending& p, const float* b) {
  const Multiply& op = *p.op;
  std::array<float, 32 * 16> a;
  std::array<float, 16 * 256> products;
  op.a.empty() ? read_shared(w, p, 'A', w.index % 4 * 16, 16, a.data()) : read_registers(w, p, a.data());
  for (int row = 0; row < 16; ++row)
    for (int first = 0; first < op.n; first += 8) {
      std::array<float, 8> sums = {};
      for (int k = 0; k < op.k; ++k)
        for (int i = 0; i < 8; ++i) sums[i] += a[k * 16 + row] * b[k * op.n + first + i];
      for (int i = 0; i < 8; ++i) products[row * 256 + first + i] = op.negate ? -sums[i] : sums[i];
    }
  int per_register = elements_per_register(op.type_d);
  for (size_t r = 0; r < p.d.size(); ++r)
    for (int l = 0; l < 32; ++l) {
      u32 old = p.keep_d ? p.d[r][l] : 0, out = 0;
      for (int i = 0; i < per_register; ++i) {
        Cell c = cell_of_c(l, r * per_register + i);
        float product = products[c.row * 256 + c.column];
        if (op.type_d != F32)
          out |= accumulator_bits(op.type_d, element_value(op.type_d, old >> 16 * i) + product, op.saturating)
                 << 16 * i;
        else if (float sum = std::bit_cast<float>(old) + product; sum == sum)
          out = std::bit_cast<u32>(sum);
        else
          out = 0x7FFFFFFF;
      }
      p.d[r][l] = out;
    }
}

WgmmaQueue& queue_of(Warp& w) { return *(w.wgmma ? w.wgmma : w.wgmma = std::make_shared<WgmmaQueue>()); }

// Computes operation `serial` for those of `count` warps that have not yet.
void compute_together(Warp* warps, int count, u64 serial) {
  std::array<float, 32 * 256> b;
  const Pending* loaded = nullptr;
  for (Warp* w = warps; w < warps + count; ++w) {
    WgmmaQueue& q = queue_of(*w);
    if (q.computed > serial) continue;
    Pending& p = q.at(serial);
    if (loaded != nullptr && (loaded->op != p.op || loaded->descriptor_b != p.descriptor_b))
      throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the warps of a warpgroup must issue the same wgmma with the same B: " + w->where(0, *p.instruction)};
    if (loaded == nullptr) read_shared(*w, *(loaded = &p), 'B', 0, p.op->n, b.data());
    for (Pending& earlier : q.pending)
      if (earlier.serial < serial)
        for (Register& r : p.d) redeem(r.data(), earlier);
    compute(*w, p, b.data());
    ++q.computed;
  }
}

u64 uniform_descriptor(Warp& w, Operand o) {
  u64 bits = w.get(o, 0);
  for (int l = 1; l < 32; ++l)
    if (w.get(o, l) != bits) w.illegal(l, "the lanes of a warp give different matrix descriptors");
  if ((bits >> 49 & 7) != 0)
    w.fault(0, CUDA_ERROR_NOT_SUPPORTED, "ptxrun does not model a matrix descriptor's base offset");
  return bits;
}

void issue(Warp& w, const Multiply& op) {
  WgmmaQueue& q = queue_of(w);
  if ((w.index | 3) >= w.block->warps.size()) w.illegal(0, "wgmma needs a whole warpgroup of 128 threads");
  if (!q.fenced) w.illegal(0, "wgmma.fence must come before the first wgmma.mma_async");
  u64 a = op.a.empty() ? uniform_descriptor(w, op.descriptor_a) : 0, b = uniform_descriptor(w, op.descriptor_b);
  bool keep_d = (op.keep_d.bits == 1 ? w.predicate(op.keep_d) & 1 : w.get(op.keep_d, 0)) != 0;
  Pending& p = q.pending.emplace_back(Pending{&op, w.current, q.issued++, q.groups, a, b, keep_d, {}, {}});
  for (Operand r : op.a) p.a.push_back(*w.lanes<Register>(r));
  p.d.reserve(op.d.size());
  for (Operand r : op.d) p.d.push_back(*w.lanes<Register>(r));
  for (size_t i = 0; i < op.d.size(); ++i) w.lanes<Register>(op.d[i])->fill(token(p.serial, i));
  if (w.grid->early) compute_together(&w, 1, p.serial);
}

// When one warp's wait returns, the whole warpgroup has read the operands: kernels let a single thread
// hand the buffer back to the producer.
void wait(Warp& w, u64 allowed) {
  WgmmaQueue& q = queue_of(w);
  auto due = [&](const Pending& p) { return p.group + allowed < q.groups; };
  size_t count = std::count_if(q.pending.begin(), q.pending.end(), due);
  if (count == 0) return;
  Warp* warpgroup = &w.block->warps[w.index & ~3];
  for (int i = 0; i < 4; ++i)
    if (queue_of(warpgroup[i]).issued <= q.pending[count - 1].serial) return w.stall(w.mask);
  for (size_t i = 0; i < count; ++i) compute_together(warpgroup, 4, q.pending[i].serial);
  for (; count-- != 0; q.pending.pop_front()) {
    const Pending& p = q.pending.front();
    for (Operand r : w.grid->kernel->accumulators) redeem(w.lanes<u32>(r), p);
    redeem_in_local_memory(w, p);
    for (Pending& later : q.pending)
      if (later.serial >= q.computed)
        for (Register& r : later.d) redeem(r.data(), p);
  }
  w.grid->changed = true;
}

void multiply_async(Decoder& d) {
  Multiply op;
  std::array<int, 3> shape = d.shape();
  op.n = shape[1], op.k = shape[2];
  op.type_d = d.type({F16, F32, S32}), op.type_a = d.type({F16, BF16, TF32, E4M3, E5M2, U8, S8}),
  op.type_b = d.type({F16, BF16, TF32, E4M3, E5M2, U8, S8});
  bool integer = !is_float(op.type_a), small = bits_of(op.type_a) == 8;
  d.require(op.type_b == op.type_a || (small && bits_of(op.type_b) == 8 && is_float(op.type_b) != integer),
            "A and B have incompatible types");
  d.require(integer ? op.type_d == S32 : op.type_d == F32 || (op.type_d == F16 && (op.type_a == F16 || small)),
            "unsupported accumulator type");
  d.require(shape[0] == 64 && op.n >= 8 && op.n <= 256 && op.n % 8 == 0 && op.k * bytes_of(op.type_a) == 32,
            "unsupported shape");
  op.saturating = integer && d.has("satfinite");
  op.d = d.dsts(B32, op.n / 2 / elements_per_register(op.type_d));
  if (d.peek().kind == Expr::Vector)
    op.a = d.srcs(B32, 4);
  else
    op.descriptor_a = d.src(B64);
  op.descriptor_b = d.src(B64);
  op.keep_d = d.src(d.next_is_predicate() ? Pred : U32);
  for (int i = 0; i < 2 && !integer; ++i) {
    s64 scale = d.immediate(-1, 1);
    d.require(scale != 0, "a scale must be 1 or -1");
    if (scale < 0) op.negate = !op.negate;
  }
  if (bits_of(op.type_a) == 16)
    op.transpose_a = op.a.empty() && d.immediate(0, 1) != 0, op.transpose_b = d.immediate(0, 1) != 0;
  d.kernel.accumulators.insert(d.kernel.accumulators.end(), op.d.begin(), op.d.end());
  d.emit([op](Warp& w) {
    if (w.converge_full_warp()) issue(w, op);
  });
}

void wgmma(Decoder& d) {
  enum : u8 { Start, Fence, Commit, Wait };
  d.needs_target(90, true);
  int action = d.choose({"mma_async", "fence", "commit_group", "wait_group"});
  d.choose({"sync"}), d.choose({"aligned"});
  if (action == Start) return multiply_async(d);
  u64 allowed = action == Wait ? d.immediate(0, INT32_MAX) : 0;
  d.emit([=](Warp& w) {
    if (!w.converge_full_warp()) return;
    if (action == Fence)
      queue_of(w).fenced = true;
    else if (action == Commit)
      ++queue_of(w).groups;
    else
      wait(w, allowed);
  });
}

const Opcodes wgmma_opcodes{{"wgmma", wgmma}};

}  // namespace
}  // namespace ptxrun
