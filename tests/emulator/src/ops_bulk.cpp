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
      std::memcpy(&data[at], &from.block->shared[swizzle(from.offset + at, transfer.swizzle_bytes)], 16);
  }

  void write() {
    read();
    for (const u8* next = data.data(); auto& row : transfer.rows) {
      if (reduction)
        reduction->apply_to(row.host, next + row.skip, row.bytes);
      else if (row.bytes != 0)
        std::memcpy(row.host, next + row.skip, row.bytes);
      next += transfer.row_bytes;
    }
  }
};

namespace {

void land(const Transfer& t, SharedPlace to, std::optional<Reduction> reduction) {
  std::vector<u8> data(t.row_bytes);
  for (const auto& row : t.rows) {
    if (row.bytes < t.row_bytes) fill_pattern(data.data(), data.size(), t.fill);
    if (row.bytes != 0) std::memcpy(&data[row.skip], row.host, row.bytes);
    for (u32 at = row.skip; t.type == TF32 && at < row.skip + row.bytes; at += 4)
      store_bytes(&data[at], encode_float(TF32, decode_float(F32, load_bytes(&data[at], 4))), 4);
    for (u32 at = 0; at < t.row_bytes; at += 16, to.offset += 16) {
      u8* chunk = &to.block->shared[swizzle(to.offset, t.swizzle_bytes)];
      if (reduction)
        reduction->apply_to(chunk, &data[at], 16);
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
    if (rank != 0) {
      t = tensor.describe(w, l, access);
    } else {
      t.row_bytes = w.get(size, l);
      if (t.row_bytes % 16 != 0) w.illegal(l, format("a bulk copy's size, %u, must be a multiple of 16", t.row_bytes));
      if (t.row_bytes != 0)
        t.rows = {{w.resolve(other.space, w.address(other, l), t.row_bytes, 16, access, l), 0, t.row_bytes}};
    }
    w.grid->stats.bulk_bytes += t.bytes();
    return t;
  }

  SharedPlace place(Warp& w, int l, const Transfer& t) const {
    return w.resolve_shared(shared.space, w.address(shared, l), t.bytes(), rank != 0 ? 128 : 16, l);
  }

  void load(Warp& w, int l) const {
    auto t = std::make_shared<const Transfer>(transfer(w, l, Read));
    SharedPlace to = place(w, l, *t);
    Mbarrier signal = Mbarrier::at(w, barrier, l);
    auto& blocks = w.block->cluster->blocks;
    u32 targets = multicast ? u16(w.get(multicast, l)) : 1u << to.block->rank;
    if (targets == 0 || targets >> blocks.size() != 0)
      w.illegal(l, format("multicast mask %#x in a cluster of %zu blocks", targets, blocks.size()));
    if (!multicast && signal.place.block != to.block)
      w.illegal(l, "the mbarrier must be in the same block as the destination");
    for (int target : Lanes{targets}) {
      to.block = signal.place.block = &blocks[target];
      if (to.block->live_warps == 0) w.fault(l, CUDA_ERROR_ILLEGAL_ADDRESS, "bulk copy to a block that has exited");
      signal.defer(w, l, [=, this](Warp& waiter, int lane) {
        land(*t, to, reduction);
        signal.update(waiter, lane, 0, -s64(t->bytes()));
      });
    }
  }

  void store(Warp& w, int l) const {
    Transfer t = transfer(w, l, Write);
    BulkStore s{{}, place(w, l, t), reduction, w.current, w.thread(l).bulk_groups, {}};
    if (reduction && rank != 0) s.reduction->type = t.type == TF32 ? F32 : t.type;
    s.transfer = std::move(t);
    w.grid->changed = true;
    if (w.grid->early)
      s.write();
    else
      w.thread(l).bulk_stores.push_back(std::make_shared<BulkStore>(std::move(s)));
  }
};

void wait_for_stores(Decoder& d) {
  bool only_reads = d.has("read");
  u64 allowed = d.immediate(0, INT32_MAX);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.threads.empty() ? 0 : w.mask}) {
      Thread& t = w.thread(l);
      auto s = t.bulk_stores.begin();
      for (; s != t.bulk_stores.end() && (*s)->group + allowed < t.bulk_groups; ++s)
        only_reads ? (*s)->read() : (*s)->write();
      if (!only_reads) t.bulk_stores.erase(t.bulk_stores.begin(), s);
    }
  });
}

}  // namespace

void decode_bulk(Decoder& d, bool reduce) {
  d.needs_target(90);
  if (d.has("wait_group")) return wait_for_stores(d);
  if (d.has("commit_group"))
    return d.emit([](Warp& w) {
      for (int l : Lanes{w.mask}) ++w.thread(l).bulk_groups;
    });

  BulkCopy c;
  if (d.has("tensor")) c.rank = d.choose({"1d", "2d", "3d", "4d", "5d"}) + 1, d.has("tile");
  bool policy = d.has("L2::cache_hint");
  auto take_other = [&](Space space) { c.rank ? void(c.tensor = {d, c.rank}) : void(c.other = d.address(space)); };
  if (d.has("prefetch")) {
    d.choose({"L2"}), d.choose({"global"});
    take_other(Space::Global);
    if (c.rank == 0) d.src(U32);
    if (policy) d.src(B64);
    return d.emit_nothing();
  }
  if (reduce)
    c.reduction = {Reduction::take_op(d),
                   c.rank != 0 ? NoType : d.type({F16, BF16, B32, U32, S32, B64, U64, S64, F32, F64})},
    d.has("noftz");
  Space to = d.space(), from = d.space();
  bool is_store = to == Space::Global && from == Space::Shared;
  bool is_load = (to == Space::Shared || to == Space::Cluster) && from == Space::Global && !reduce;
  d.require(is_store || is_load || (to == Space::Cluster && from == Space::Shared && c.rank == 0),
            "unsupported pair of state spaces");
  d.require(to != Space::Shared || d.module.syntax->version >= 86, "a .shared::cta destination needs PTX 8.6");
  d.choose({is_store ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  if (is_store)
    take_other(to), c.shared = d.address(from);
  else
    c.shared = d.address(to), take_other(from);
  if (c.rank == 0) c.size = d.src(U32);
  if (!is_store) c.barrier = d.address(to);
  if (is_load && to == Space::Cluster && d.has("multicast::cluster")) c.multicast = d.src(B16);
  if (policy) d.src(B64);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) is_store ? c.store(w, l) : c.load(w, l);
  });
}

void decode_async_store(Decoder& d) {
  d.needs_target(90);
  d.has("weak"), d.ordering(), d.choose({"mbarrier::complete_tx::bytes"});
  Space space = d.space();
  size_t count = d.has("v4") ? 4 : d.has("v2") ? 2 : 1;
  Reduction::Op op = d.opcode == "red" ? Reduction::take_op(d) : Reduction::Exchange;
  Type t = d.type({B32, B64, U32, U64, S32, S64, F32, F64});
  Reduction r{op, !is_float(t) ? t : t == F32 ? B32 : B64};
  Address to = d.address(space);
  std::vector<Operand> values = d.srcs(t, count);
  Address barrier = d.address(space);
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      std::vector<u8> data(count * bytes_of(t));
      for (size_t i = 0; i < count; ++i) store_bytes(&data[i * bytes_of(t)], w.get(values[i], l), bytes_of(t));
      SharedPlace place = w.resolve_shared(to.space, w.address(to, l), data.size(), data.size(), l);
      Mbarrier signal = Mbarrier::at(w, barrier, l);
      if (signal.place.block != place.block) w.illegal(l, "the mbarrier must be in the same block as the destination");
      signal.defer(w, l, [=](Warp& waiter, int lane) {
        r.apply_to(place.host(), data.data(), data.size());
        signal.update(waiter, lane, 0, -s64(data.size()));
      });
    }
  });
}

// Published kernels leave their last store to the end of the block, so it is completed, with a warning.
void finish_bulk_stores(Block& b) {
  for (Warp& w : b.warps)
    for (size_t l = 0; l < w.threads.size(); ++l)
      for (auto& s : w.threads[l].bulk_stores) {
        if (s->data.empty() && s->transfer.bytes() != 0)
          w.warn(l, *s->instruction, "the block exited without waiting for this bulk store to read shared memory");
        s->write();
      }
}

}  // namespace ptxrun
