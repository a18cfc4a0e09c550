// wgmma. Each warp computes its own 16 rows, reading the operands when wgmma.wait_group asks for the result.
//
// Until then the accumulator registers hold tokens: NaNs that name the pending result. Compilers copy
// accumulators between a wgmma and its wait, with mov or through local memory, so the wait replaces tokens there too.
// Any other use of an accumulator before the wait sees the NaN.
#include "async.hpp"
#include "fragments.hpp"

namespace ptxrun {
namespace {

using Register = std::array<u32, 32>;

struct Multiply {
  int n, k;
  Type typeD, typeA, typeB;
  std::vector<Operand> d, a;  // `a` is empty when A comes from shared memory
  Operand descriptorA, descriptorB, keepD;
  bool negate = false, transposeA = false, transposeB = false, saturating = false;
};

struct Pending {
  const Multiply* op;
  const Instruction* instruction;
  u64 serial, group, descriptorA, descriptorB;
  bool keepD;
  std::vector<Register> d, a;  // `d` holds the inputs, later the results; `a` is A as it was at issue
};

constexpr u32 token(u64 serial, u32 index) { return 0x7FC00000 | (serial & 0x3FFF) << 8 | 0x80 | index; }

// If `r` holds a token of `p`, gives it the result.
void redeem(u32* r, const Pending& p) {
  u32 index = r[0] & 0x7F;
  if (r[0] == token(p.serial, index) && r[31] == r[0] && index < p.d.size())
    std::memcpy(r, &p.d[index], sizeof(Register));
}

void redeemInLocalMemory(Warp& w, const Pending& p) {
  for (int l = 0; l < 32 && !w.stack.empty(); ++l)
    for (u32 at = kLocalStart; at + 4 <= w.stackTop[l]; at += 4) {
      u32& word = *reinterpret_cast<u32*>(w.stackAt(l, at));
      if (u32 index = word & 0x7F; word == token(p.serial, index) && index < p.d.size()) word = p.d[index][l];
    }
}

// A shared-memory matrix descriptor.
struct Layout {
  u32 start, leading, stride, span;  // in bytes; span is the swizzle's
  bool transposed;                   // MN-major

  Layout(u64 bits, bool transposed)
      : start((bits & 0x3FFF) << 4),
        leading((bits >> 16 & 0x3FFF) << 4),
        stride((bits >> 32 & 0x3FFF) << 4),
        span(bits >> 62 ? 256 >> (bits >> 62) : 0),
        transposed(transposed) {}

  // The address of element (mn, k), for elements of `size` bytes.
  u32 address(u32 mn, u32 k, u32 size) const {
    u32 row = transposed ? k : mn, byte = (transposed ? mn : k) * size, width = span ? span : 16;
    bool swapped = transposed && !span;
    u32 across = byte / width * (swapped ? stride : leading), down = row / 8 * (swapped ? leading : stride);
    return swizzle(start + row % 8 * width + byte % width + across + down, span);
  }
};

// Reads `count` rows or columns from `first` on into out[k][mn], 16 bytes at a time.
void readShared(Warp& w, const Pending& p, char name, u32 first, u32 count, float* out) {
  bool isA = name == 'A';
  Layout layout(isA ? p.descriptorA : p.descriptorB, isA ? p.op->transposeA : p.op->transposeB);
  Type t = isA ? p.op->typeA : p.op->typeB;
  u32 size = bytesOf(t), chunk = 16 / size;
  for (u32 mn = 0; mn < count; mn += layout.transposed ? chunk : 1)
    for (u32 k = 0; k < u32(p.op->k); k += layout.transposed ? 1 : chunk) {
      u32 address = layout.address(first + mn, k, size);
      if (address < kSharedStart || address + 16 > w.block->shared.size())
        throw Error{CUDA_ERROR_ILLEGAL_ADDRESS,
                    format("out-of-bounds shared read of wgmma operand %c (offset %d in the block's %zu bytes): %s",
                           name, s32(address - kSharedStart), w.block->shared.size() - kSharedStart,
                           w.where(0, *p.instruction).c_str())};
      u64 words[2];
      std::memcpy(words, &w.block->shared[address], 16);
      for (u32 i = 0; i < chunk; ++i)
        out[k * count + mn + (layout.transposed ? i : i * count)] =
            elementValue(t, words[i * size / 8] >> i * size % 8 * 8);
    }
}

void readRegisters(Warp& w, const Pending& p, float* out) {
  const Multiply& op = *p.op;
  int perRegister = elementsPerRegister(op.typeA);
  for (size_t r = 0; r < op.a.size(); ++r) {
    if (std::memcmp(w.lanes<u32>(op.a[r]), &p.a[r], sizeof(Register)))
      w.warn(0, *p.instruction, "the registers of A changed before wgmma.wait_group");
    for (int i = 0; i < perRegister; ++i)
      for (int l = 0; l < 32; ++l) {
        Cell c = cellOfA(l, r * perRegister + i, perRegister, 16);
        out[c.column * 16 + c.row] = elementValue(op.typeA, w.get(op.a[r], l) >> i * bitsOf(op.typeA));
      }
  }
}

// `b` is B as [k][n]. Sums of 16- and 8-bit products are formed in float, which is exact for integers.
void compute(Warp& w, Pending& p, const float* b) {
  const Multiply& op = *p.op;
  float a[32 * 16], products[16 * 256];
  op.a.empty() ? readShared(w, p, 'A', w.index % 4 * 16, 16, a) : readRegisters(w, p, a);
  for (int row = 0; row < 16; ++row)
    for (int first = 0; first < op.n; first += 8) {
      float sums[8] = {};
      for (int k = 0; k < op.k; ++k)
        for (int i = 0; i < 8; ++i) sums[i] += a[k * 16 + row] * b[k * op.n + first + i];
      for (int i = 0; i < 8; ++i) products[row * 256 + first + i] = op.negate ? -sums[i] : sums[i];
    }
  int perRegister = elementsPerRegister(op.typeD);
  for (size_t r = 0; r < p.d.size(); ++r)
    for (int l = 0; l < 32; ++l) {
      u32 old = p.keepD ? p.d[r][l] : 0, out = 0;
      for (int i = 0; i < perRegister; ++i) {
        Cell c = cellOfC(l, r * perRegister + i);
        float product = products[c.row * 256 + c.column];
        if (op.typeD != F32)
          out |= accumulatorBits(op.typeD, elementValue(op.typeD, old >> 16 * i) + product, op.saturating) << 16 * i;
        else if (float sum = std::bit_cast<float>(old) + product; sum == sum)
          out = std::bit_cast<u32>(sum);
        else
          out = 0x7FFFFFFF;
      }
      p.d[r][l] = out;
    }
}

}  // namespace

struct WgmmaQueue {
  std::deque<Pending> pending;
  u64 issued = 0, computed = 0, groups = 0;  // counts so far
  bool fenced = false;
  Pending& at(u64 serial) { return pending[serial - pending.front().serial]; }
};

namespace {

WgmmaQueue& queueOf(Warp& w) { return *(w.wgmma ? w.wgmma : w.wgmma = std::make_shared<WgmmaQueue>()); }

// Computes operation `serial` for those of `count` warps that have not yet.
void computeTogether(Warp* warps, int count, u64 serial) {
  float b[32 * 256];
  const Pending* loaded = nullptr;
  for (Warp* w = warps; w < warps + count; ++w) {
    WgmmaQueue& q = queueOf(*w);
    if (q.computed > serial) continue;
    Pending& p = q.at(serial);
    if (loaded && (loaded->op != p.op || loaded->descriptorB != p.descriptorB))
      throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the warps of a warpgroup must issue the same wgmma with the same B: " + w->where(0, *p.instruction)};
    if (!loaded) readShared(*w, *(loaded = &p), 'B', 0, p.op->n, b);
    for (Pending& earlier : q.pending)
      if (earlier.serial < serial)
        for (Register& r : p.d) redeem(r.data(), earlier);
    compute(*w, p, b);
    ++q.computed;
  }
}

u64 uniformDescriptor(Warp& w, Operand o) {
  u64 bits = w.get(o, 0);
  for (int l = 1; l < 32; ++l)
    if (w.get(o, l) != bits) w.illegal(l, "the lanes of a warp give different matrix descriptors");
  if (bits >> 49 & 7) w.fault(0, CUDA_ERROR_NOT_SUPPORTED, "ptxrun does not model a matrix descriptor's base offset");
  return bits;
}

void issue(Warp& w, const Multiply& op) {
  WgmmaQueue& q = queueOf(w);
  if ((w.index | 3) >= w.block->warps.size()) w.illegal(0, "wgmma needs a whole warpgroup of 128 threads");
  if (!q.fenced) w.illegal(0, "wgmma.fence must come before the first wgmma.mma_async");
  u64 a = op.a.empty() ? uniformDescriptor(w, op.descriptorA) : 0, b = uniformDescriptor(w, op.descriptorB);
  bool keepD = op.keepD.bits == 1 ? w.predicate(op.keepD) & 1 : w.get(op.keepD, 0);
  Pending& p = q.pending.emplace_back(Pending{&op, w.current, q.issued++, q.groups, a, b, keepD, {}, {}});
  for (Operand r : op.a) p.a.push_back(*w.lanes<Register>(r));
  p.d.reserve(op.d.size());
  for (Operand r : op.d) p.d.push_back(*w.lanes<Register>(r));
  for (size_t i = 0; i < op.d.size(); ++i) w.lanes<Register>(op.d[i])->fill(token(p.serial, i));
  if (w.grid->early) computeTogether(&w, 1, p.serial);
}

// When one warp's wait returns, the whole warpgroup has read the operands: kernels let a single thread
// hand the buffer back to the producer.
void wait(Warp& w, u64 allowed) {
  WgmmaQueue& q = queueOf(w);
  auto due = [&](const Pending& p) { return p.group + allowed < q.groups; };
  size_t count = std::count_if(q.pending.begin(), q.pending.end(), due);
  if (!count) return;
  Warp* warpgroup = &w.block->warps[w.index & ~3];
  for (int i = 0; i < 4; ++i)
    if (queueOf(warpgroup[i]).issued <= q.pending[count - 1].serial) return w.stall(w.mask);
  for (size_t i = 0; i < count; ++i) computeTogether(warpgroup, 4, q.pending[i].serial);
  for (; count--; q.pending.pop_front()) {
    const Pending& p = q.pending.front();
    for (Operand r : w.grid->kernel->accumulators) redeem(w.lanes<u32>(r), p);
    redeemInLocalMemory(w, p);
    for (Pending& later : q.pending)
      if (later.serial >= q.computed)
        for (Register& r : later.d) redeem(r.data(), p);
  }
  w.grid->changed = true;
}

void multiply(Decoder& d) {
  Multiply op;
  std::array<int, 3> shape = d.shape();
  op.n = shape[1], op.k = shape[2];
  op.typeD = d.type({F16, F32, S32}), op.typeA = d.type({F16, BF16, TF32, E4M3, E5M2, U8, S8}),
  op.typeB = d.type({F16, BF16, TF32, E4M3, E5M2, U8, S8});
  bool integer = !isFloat(op.typeA), small = bitsOf(op.typeA) == 8;
  d.require(op.typeB == op.typeA || (small && bitsOf(op.typeB) == 8 && isFloat(op.typeB) != integer),
            "A and B have incompatible types");
  d.require(integer ? op.typeD == S32 : op.typeD == F32 || (op.typeD == F16 && (op.typeA == F16 || small)),
            "unsupported accumulator type");
  d.require(shape[0] == 64 && op.n >= 8 && op.n <= 256 && op.n % 8 == 0 && op.k * bytesOf(op.typeA) == 32,
            "unsupported shape");
  op.saturating = integer && d.has("satfinite");
  op.d = d.dsts(B32, op.n / 2 / elementsPerRegister(op.typeD));
  if (d.peek().kind == Expr::Vector)
    op.a = d.srcs(B32, 4);
  else
    op.descriptorA = d.src(B64);
  op.descriptorB = d.src(B64);
  op.keepD = d.src(d.nextIsPredicate() ? Pred : U32);
  for (int i = 0; i < 2 && !integer; ++i) {
    s64 scale = d.immediate(-1, 1);
    d.require(scale, "a scale must be 1 or -1");
    op.negate ^= scale < 0;
  }
  if (bitsOf(op.typeA) == 16) op.transposeA = op.a.empty() && d.immediate(0, 1), op.transposeB = d.immediate(0, 1);
  d.kernel.accumulators.insert(d.kernel.accumulators.end(), op.d.begin(), op.d.end());
  d.emit([op](Warp& w) {
    if (w.convergeFullWarp()) issue(w, op);
  });
}

void wgmma(Decoder& d) {
  enum { Start, Fence, Commit, Wait };
  d.needsTarget(90, true);
  int action = d.choose({"mma_async", "fence", "commit_group", "wait_group"});
  d.choose({"sync"}), d.choose({"aligned"});
  if (action == Start) return multiply(d);
  u64 allowed = action == Wait ? d.immediate(0, INT32_MAX) : 0;
  d.emit([=](Warp& w) {
    if (!w.convergeFullWarp()) return;
    if (action == Fence)
      queueOf(w).fenced = true;
    else if (action == Commit)
      ++queueOf(w).groups;
    else
      wait(w, allowed);
  });
}

const Opcodes opcodes{{"wgmma", wgmma}};

}  // namespace
}  // namespace ptxrun
