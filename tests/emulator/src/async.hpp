// What the memory, mbarrier and asynchronous-copy instructions share.
#pragma once
#include "decoder.hpp"

namespace ptxrun {

// The operation of atom, red and cp.reduce (ops_memory.cpp).
struct Reduction {
  enum Op : u8 { Add, Min, Max, And, Or, Xor, Inc, Dec, Exchange, CompareAndSwap } op;
  Type type;
  static Op take_op(Decoder& d);
  u64 apply(u64 old, u64 value) const;
  void apply_to(u8* memory, const u8* values, u64 bytes) const;
};

// An mbarrier object in shared memory (ops_mbarrier.cpp).
struct Mbarrier {
  SharedPlace place;
  static Mbarrier at(Warp& w, const Address& a, int lane);
  // Adds `arrivals` arrivals and `bytes` to the expected transaction count; completions pass negative bytes.
  void update(Warp& w, int lane, u32 arrivals, s64 bytes) const;
  // Runs `operation` when a thread is held up by this barrier, or at once with PTXRUN_ASYNC=early.
  void defer(Warp& w, int lane, std::function<void(Warp&, int)> operation) const;
  void expect_one_more_arrival(Warp& w, int lane) const;
};

// A bulk copy between shared memory and rows elsewhere (ops_bulk.cpp). In shared memory the rows are
// back to back, before swizzling.
struct Transfer {
  struct Row {
    u8* host = nullptr;       // of the part that is inside the tensor
    u32 skip = 0, bytes = 0;  // that part's place in the row
  };
  std::vector<Row> rows;
  u32 row_bytes = 0;
  u32 swizzle_bytes = 0;  // 0, 32, 64 or 128
  u32 fill = 0;           // what loads produce outside the tensor
  Type type = NoType;     // of a tensor's elements
  u32 bytes() const { return rows.size() * row_bytes; }
};

// The tensor map and coordinates of cp.async.bulk.tensor (ops_tensor.cpp).
struct TensorOperand {
  Address map;
  std::vector<Operand> coordinates;
  TensorOperand() = default;
  TensorOperand(Decoder& d, int rank);
  Transfer describe(Warp& w, int lane, Access access) const;
};

// TMA and wgmma exchange 16-byte chunks within each span, by the shared address's 128-byte row.
inline u32 swizzle(u32 address, u32 span_bytes) {
  return span_bytes != 0 ? address ^ (address >> 3 & (span_bytes - 16)) : address;
}

void decode_warp_barrier(Decoder& d);       // bar.warp.sync (ops_warp.cpp)
void decode_bulk(Decoder& d, bool reduce);  // cp.async.bulk and cp.reduce.async.bulk
void decode_async_store(Decoder& d);        // st.async and red.async

}  // namespace ptxrun
