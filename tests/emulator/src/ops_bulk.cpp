// cp.async.bulk, cp.reduce.async.bulk (with or without a tensor map), st.async and red.async.
// Addresses are checked at issue. Data moves into shared memory when a thread waits on the mbarrier.
// A store reads shared memory at wait_group.read and writes global memory at wait_group or block exit.
#include <optional>

#include "async.hpp"

namespace ptxrun {

struct BulkStore {
  Transfer transfer;
  SharedPlace from;
  std::optional<Reduction> reduction;
  const Instruction* instruction;
  u64 group;
  std::vector<u8> data;  // empty until shared memory has been read

  void read() {
    if (!data.empty()) return;
    data.resize(transfer.bytes());
    for (u32 at = 0; at < data.size(); at += 16)
      std::memcpy(&data[at], &from.block->shared[swizzle(from.offset + at, transfer.swizzleBytes)], 16);
  }

  void write() {
    read();
    for (const u8* next = data.data(); auto& row : transfer.rows) {
      if (reduction)
        reduction->applyTo(row.host, next + row.skip, row.bytes);
      else if (row.bytes)
        std::memcpy(row.host, next + row.skip, row.bytes);
      next += transfer.rowBytes;
    }
  }
};

namespace {

void land(const Transfer& t, SharedPlace to, std::optional<Reduction> reduction) {
  std::vector<u8> data(t.rowBytes);
  for (auto& row : t.rows) {
    if (row.bytes < t.rowBytes) fillPattern(data.data(), data.size(), t.fill);
    if (row.bytes) std::memcpy(&data[row.skip], row.host, row.bytes);
    for (u32 at = row.skip; t.type == TF32 && at < row.skip + row.bytes; at += 4)
      storeBytes(&data[at], encodeFloat(TF32, decodeFloat(F32, loadBytes(&data[at], 4))), 4);
    for (u32 at = 0; at < t.rowBytes; at += 16, to.offset += 16) {
      u8* chunk = &to.block->shared[swizzle(to.offset, t.swizzleBytes)];
      if (reduction)
        reduction->applyTo(chunk, &data[at], 16);
      else
        std::memcpy(chunk, &data[at], 16);
    }
  }
}

struct BulkCopy {
  int rank = 0;  // 0 without a tensor map
  TensorOperand tensor;
  Address shared, other, barrier;  // `other` and `size` stand in for the tensor
  Operand size, multicast;
  std::optional<Reduction> reduction;

  Transfer transfer(Warp& w, int l, Access access) const {
    Transfer t;
    if (rank) {
      t = tensor.describe(w, l, access);
    } else {
      t.rowBytes = w.get(size, l);
      if (t.rowBytes % 16) w.illegal(l, format("a bulk copy's size, %u, must be a multiple of 16", t.rowBytes));
      if (t.rowBytes)
        t.rows = {{w.resolve(other.space, w.address(other, l), t.rowBytes, 16, access, l), 0, t.rowBytes}};
    }
    w.grid->stats.bulkBytes += t.bytes();
    return t;
  }

  SharedPlace place(Warp& w, int l, const Transfer& t) const {
    return w.resolveShared(shared.space, w.address(shared, l), t.bytes(), rank ? 128 : 16, l);
  }

  void load(Warp& w, int l) const {
    auto t = std::make_shared<const Transfer>(transfer(w, l, Read));
    SharedPlace to = place(w, l, *t);
    Mbarrier signal = Mbarrier::at(w, barrier, l);
    auto& blocks = w.block->cluster->blocks;
    u32 targets = multicast ? u16(w.get(multicast, l)) : 1u << to.block->rank;
    if (!targets || targets >> blocks.size())
      w.illegal(l, format("multicast mask %#x in a cluster of %zu blocks", targets, blocks.size()));
    if (!multicast && signal.place.block != to.block)
      w.illegal(l, "the mbarrier must be in the same block as the destination");
    for (int target : Lanes{targets}) {
      to.block = signal.place.block = &blocks[target];
      if (!to.block->liveWarps) w.fault(l, CUDA_ERROR_ILLEGAL_ADDRESS, "bulk copy to a block that has exited");
      signal.defer(w, l, [=, this](Warp& waiter, int lane) {
        land(*t, to, reduction);
        signal.update(waiter, lane, 0, -s64(t->bytes()));
      });
    }
  }

  void store(Warp& w, int l) const {
    Transfer t = transfer(w, l, Write);
    BulkStore s{{}, place(w, l, t), reduction, w.current, w.thread(l).bulkGroups, {}};
    if (reduction && rank) s.reduction->type = t.type == TF32 ? F32 : t.type;
    s.transfer = std::move(t);
    w.grid->changed = true;
    if (w.grid->early)
      s.write();
    else
      w.thread(l).bulkStores.push_back(std::make_shared<BulkStore>(std::move(s)));
  }
};

void waitForStores(Decoder& d) {
  bool onlyReads = d.has("read");
  u64 allowed = d.immediate(0, INT32_MAX);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.threads.empty() ? 0 : w.mask}) {
      Thread& t = w.thread(l);
      auto s = t.bulkStores.begin();
      for (; s != t.bulkStores.end() && (*s)->group + allowed < t.bulkGroups; ++s)
        onlyReads ? (*s)->read() : (*s)->write();
      if (!onlyReads) t.bulkStores.erase(t.bulkStores.begin(), s);
    }
  });
}

}  // namespace

void decodeBulk(Decoder& d, bool reduce) {
  d.needsTarget(90);
  if (d.has("wait_group")) return waitForStores(d);
  if (d.has("commit_group"))
    return d.emit([](Warp& w) {
      for (int l : Lanes{w.mask}) ++w.thread(l).bulkGroups;
    });

  BulkCopy c;
  if (d.has("tensor")) c.rank = d.choose({"1d", "2d", "3d", "4d", "5d"}) + 1, d.has("tile");
  bool policy = d.has("L2::cache_hint");
  auto takeOther = [&](Space space) { c.rank ? void(c.tensor = {d, c.rank}) : void(c.other = d.address(space)); };
  if (d.has("prefetch")) {
    d.choose({"L2"}), d.choose({"global"});
    takeOther(Space::Global);
    if (!c.rank) d.src(U32);
    if (policy) d.src(B64);
    return d.emitNothing();
  }
  if (reduce)
    c.reduction = {Reduction::takeOp(d), c.rank ? NoType : d.type({F16, BF16, B32, U32, S32, B64, U64, S64, F32, F64})},
    d.has("noftz");
  Space to = d.space(), from = d.space();
  bool isStore = to == Space::Global && from == Space::Shared;
  bool isLoad = (to == Space::Shared || to == Space::Cluster) && from == Space::Global && !reduce;
  d.require(isStore || isLoad || (to == Space::Cluster && from == Space::Shared && !c.rank),
            "unsupported pair of state spaces");
  d.require(to != Space::Shared || d.module.syntax->version >= 86, "a .shared::cta destination needs PTX 8.6");
  d.choose({isStore ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  if (isStore)
    takeOther(to), c.shared = d.address(from);
  else
    c.shared = d.address(to), takeOther(from);
  if (!c.rank) c.size = d.src(U32);
  if (!isStore) c.barrier = d.address(to);
  if (isLoad && to == Space::Cluster && d.has("multicast::cluster")) c.multicast = d.src(B16);
  if (policy) d.src(B64);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) isStore ? c.store(w, l) : c.load(w, l);
  });
}

void decodeAsyncStore(Decoder& d) {
  d.needsTarget(90);
  d.has("weak"), d.ordering(), d.choose({"mbarrier::complete_tx::bytes"});
  Space space = d.space();
  size_t count = d.has("v4") ? 4 : d.has("v2") ? 2 : 1;
  Reduction::Op op = d.opcode == "red" ? Reduction::takeOp(d) : Reduction::Exchange;
  Type t = d.type({B32, B64, U32, U64, S32, S64, F32, F64});
  Reduction r{op, !isFloat(t) ? t : t == F32 ? B32 : B64};
  Address to = d.address(space);
  std::vector<Operand> values = d.srcs(t, count);
  Address barrier = d.address(space);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      std::vector<u8> data(count * bytesOf(t));
      for (size_t i = 0; i < count; ++i) storeBytes(&data[i * bytesOf(t)], w.get(values[i], l), bytesOf(t));
      SharedPlace place = w.resolveShared(to.space, w.address(to, l), data.size(), data.size(), l);
      Mbarrier signal = Mbarrier::at(w, barrier, l);
      if (signal.place.block != place.block) w.illegal(l, "the mbarrier must be in the same block as the destination");
      signal.defer(w, l, [=](Warp& waiter, int lane) {
        r.applyTo(place.host(), data.data(), data.size());
        signal.update(waiter, lane, 0, -s64(data.size()));
      });
    }
  });
}

// Published kernels leave their last store to the end of the block, so it is completed, with a warning.
void finishBulkStores(Block& b) {
  for (Warp& w : b.warps)
    for (size_t l = 0; l < w.threads.size(); ++l)
      for (auto& s : w.threads[l].bulkStores) {
        if (s->data.empty() && s->transfer.bytes())
          w.warn(l, *s->instruction, "the block exited without waiting for this bulk store to read shared memory");
        s->write();
      }
}

}  // namespace ptxrun
