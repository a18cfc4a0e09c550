// What the memory, mbarrier and asynchronous-copy instructions share.
#pragma once
#include "decoder.hpp"

namespace ptxrun {

// The operation of atom, red and cp.reduce (ops_memory.cpp).
struct Reduction {
  enum Op { Add, Min, Max, And, Or, Xor, Inc, Dec, Exchange, CompareAndSwap } op;
  Type type;
  static Op takeOp(Decoder&);
  u64 apply(u64 old, u64 value) const;
  void applyTo(u8* memory, const u8* values, u64 bytes) const;
};

// An mbarrier object in shared memory (ops_mbarrier.cpp).
struct Mbarrier {
  SharedPlace place;
  static Mbarrier at(Warp&, const Address&, int lane);
  // Adds `arrivals` arrivals and `bytes` to the expected transaction count; completions pass negative bytes.
  void update(Warp&, int lane, u32 arrivals, s64 bytes) const;
  // Runs `operation` when a thread is held up by this barrier, or at once with PTXRUN_ASYNC=early.
  void defer(Warp&, int lane, std::function<void(Warp&, int)> operation) const;
  void expectOneMoreArrival(Warp&, int lane) const;
};

// A bulk copy between shared memory and rows elsewhere (ops_bulk.cpp). In shared memory the rows are
// back to back, before swizzling.
struct Transfer {
  struct Row {
    u8* host = nullptr;       // of the part that is inside the tensor
    u32 skip = 0, bytes = 0;  // that part's place in the row
  };
  std::vector<Row> rows;
  u32 rowBytes = 0;
  u32 swizzleBytes = 0;  // 0, 32, 64 or 128
  u32 fill = 0;          // what loads produce outside the tensor
  Type type = NoType;    // of a tensor's elements
  u32 bytes() const { return rows.size() * rowBytes; }
};

// The tensor map and coordinates of cp.async.bulk.tensor (ops_tensor.cpp).
struct TensorOperand {
  Address map;
  std::vector<Operand> coordinates;
  TensorOperand() = default;
  TensorOperand(Decoder&, int rank);
  Transfer describe(Warp&, int lane, Access) const;
};

// TMA and wgmma exchange 16-byte chunks within each span, by the shared address's 128-byte row.
inline u32 swizzle(u32 address, u32 spanBytes) {
  return spanBytes ? address ^ (address >> 3 & (spanBytes - 16)) : address;
}

void decodeBulk(Decoder&, bool reduce);  // cp.async.bulk and cp.reduce.async.bulk
void decodeAsyncStore(Decoder&);         // st.async and red.async

}  // namespace ptxrun
