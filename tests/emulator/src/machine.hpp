// The state of a running kernel: grid, clusters, blocks and warps.
//
// A warp runs one instruction at a time for a group of lanes that are at the same place. Lanes that cannot
// go on either stall (they try the same instruction again in the warp's next turn) or park (whoever completes
// the barrier wakes them).
#pragma once
#include "program.hpp"

namespace ptxrun {

struct Block;
struct Cluster;
struct Grid;
struct Collective;  // ops_warp.cpp
struct WgmmaQueue;  // ops_wgmma.cpp
struct BulkStore;   // ops_bulk.cpp
struct CallSite;    // ops_control.cpp

// Where the non-global spaces appear among generic addresses.
constexpr u64 generic_base(Space s) {
  return s == Space::Shared || s == Space::Cluster ? 0xF100'0000'0000
         : s == Space::Local                       ? 0xF200'0000'0000
         : s == Space::Param                       ? 0xF300'0000'0000
                                                   : 0;
}
constexpr Space space_of_generic(u64 address) {
  for (Space s : {Space::Cluster, Space::Local, Space::Param})
    if (address >> 32 == generic_base(s) >> 32) return s;
  return Space::Global;
}
// A shared address is an offset, with the block's cluster rank + 1 in the top byte once mapa has been applied.
constexpr int rank_shift = 24;

enum Access : u8 { Read, Write };

struct SharedPlace {
  Block* block;
  u32 offset;
  u8* host() const;
};

// Rarely needed per-thread state.
struct Thread {
  struct Frame {
    const CallSite* site;
    const Routine* callee;
    u32 return_pc, caller_base, caller_top;
    std::vector<u64> saved_registers;
  };
  struct Copy {  // one cp.async
    u8* to;
    const u8* from;
    u32 bytes, source_bytes;
    u64 group, serial;
  };
  std::vector<Frame> calls;
  std::vector<Copy> copies;
  std::vector<std::shared_ptr<BulkStore>> bulk_stores;
  u64 copy_groups = 0, copies_issued = 0, bulk_groups = 0;  // groups committed so far
};

// What a warp starts afresh with.
struct WarpState {
  u32 mask = 0;       // lanes executing the current instruction
  u32 group = 0;      // lanes at the current instruction, including those predicated off
  u32 pc = 0;         // the group's next instruction
  u32 stop_rank = 0;  // the group stops here to let other lanes catch up
  u32 live = 0, parked = 0, stalled = 0;
  int jump_budget = 0;  // backward jumps left in this turn
  u32 carry = 0;        // the condition-code register
  const Instruction* current = nullptr;

  u32 converging = 0;     // lanes stalled in an .aligned instruction
  u32 first_to_run = 0;   // with PTXRUN_LANES=apart
  u32 in_collective = 0;  // lanes parked in shfl.sync and the like
  struct BarrierArrival {
    u32 lanes = 0, id = 0, count = 0, votes = 0;
    bool waits = false, aligned = false;
    const Instruction* at = nullptr;
    int reduction = -1;
    Operand result;
  } barrier;
  u32 cluster_arrived = 0, cluster_passed = 0;
  u32 awaited_mbarrier = 0;  // of the last failed wait, for the deadlock report
  bool polled = false;       // in this turn, saw nothing new at an address it had polled before
  std::array<u32, 32> recent_polls{};
  std::shared_ptr<WgmmaQueue> wgmma;
  std::vector<Thread> threads;
};

struct Warp : WarpState {
  std::array<u8*, 2> base;  // indexed by Operand::constant
  Block* block;
  Grid* grid;
  u32 index;                    // in the block
  std::array<u32, 32> lane_pc;  // of the lanes outside the group
  std::array<u32, 32> stack_top;
  std::array<const Collective*, 32> collective;
  std::vector<u8> registers, stack;

  // Operands.
  template <class T>
  T* lanes(Operand o) const {
    return reinterpret_cast<T*>(base[o.constant] + o.offset);
  }
  u64 get(Operand o, int l) const { return o.wide() ? lanes<u64>(o)[l] : lanes<u32>(o)[l]; }
  void set(Operand o, int l, u64 v) const { o.wide() ? lanes<u64>(o)[l] = v : lanes<u32>(o)[l] = v; }
  u32 predicate(Operand o) const { return *lanes<u32>(o) ^ -u32(o.negated); }
  void set_predicate(Operand o, u32 bits, u32 which) const {
    *lanes<u32>(o) = (*lanes<u32>(o) & ~which) | (bits & which);
  }
  void set_predicate(Operand o, u32 bits) { set_predicate(o, bits, mask); }
  u64 address(const Address& a, int l) const { return get(a.base, l) + a.offset; }
  Thread& thread(int l);

  // Control (scheduler.cpp).
  void jump(u32 which, u32 target);
  void stall(u32 which);
  void yield(u32 which);  // go on with the next instruction, but only in the next turn
  void park(u32 which);
  void wake(u32 which);
  void exit(u32 which);
  bool converge();                    // for .aligned: stalls and returns false until all live lanes are here
  bool converge_full_warp();          // the same, and there must be 32 of them
  void poll(u64 address, u64 value);  // notes a load that may be part of a spin loop

  // Memory (access.cpp). The resolve functions fault on a bad address.
  u8* resolve(Space space, u64 address, u64 bytes, u32 align, Access access, int lane);
  void resolve_lanes(const Address& a, u32 which, u32 bytes, Access access, u8** out);
  SharedPlace resolve_shared(Space space, u64 address, u32 bytes, u32 align, int lane);
  u8* stack_at(int lane, u32 address);
  bool is_in(Space space, u64 generic_address) const;

  // Messages (report.cpp).
  std::string where(int lane, const Instruction& at) const;
  [[noreturn]] void fault(int lane, CUresult code, const std::string& what) const;
  [[noreturn]] void illegal(int lane, const std::string& what) const {
    fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, what);
  }
  void warn(int lane, const Instruction& at, const std::string& what) const;  // once per instruction
};

struct Block {
  struct Barrier {
    u32 arrived = 0, expected = 0;  // threads; expected is 0 for "the whole block"
    u32 waiting_warps = 0, votes = 0, voters = 0;
  };
  struct InFlight {  // an asynchronous operation that will signal one of this block's mbarriers
    u32 mbarrier;
    std::function<void(Warp& waiter, int lane)> complete;
  };
  Cluster* cluster;
  Dim3 index;
  u32 rank;  // in the cluster
  u32 live_warps;
  std::vector<Warp> warps;
  std::vector<u8> shared;  // indexed by shared address
  std::array<Barrier, 16> barriers;
  std::deque<InFlight> in_flight;
};

inline u8* SharedPlace::host() const { return block->shared.data() + offset; }

// Without a cluster launch, each block is a cluster of one.
struct Cluster {
  Dim3 index;
  u64 serial;
  u32 live_blocks;
  bool barrier_in_use;
  std::vector<Block> blocks;
};

struct Launch {
  const Kernel* kernel;
  Dim3 grid, block, cluster{1, 1, 1};
  bool explicit_cluster = false, cooperative = false;
  u32 dynamic_shared_bytes = 0;
  u64 resident_clusters = 1;  // how many fit on the device at once
  int device = 0;
  u32 reachable_devices = 0;  // bit mask: this device and its enabled peers
  std::vector<u8> parameters{};
};

struct Statistics {
  u64 warp_instructions = 0, thread_instructions = 0;
  u64 global_bytes = 0, global_sectors = 0, bulk_bytes = 0;
  u64 shared_accesses = 0, shared_replays = 0;
};

struct Grid : Launch {
  bool early = false, lanes_apart = false, counting = false;  // from the settings
  u64 sync_workspace = 0;                                     // for cooperative launches
  Statistics stats{};
  // What happened in the current scheduling round.
  bool changed = false;         // memory or an mbarrier was written, or a thread finished
  bool waits_time_out = false;  // nothing else could run, so mbarrier.try_wait gives up
  u64 stalls = 0;
};

void run_kernel(const Launch& launch);  // throws Error on a fault

[[noreturn]] void report_stuck(const std::vector<std::unique_ptr<Cluster>>& clusters, const std::string& why);
void report_statistics(const Grid& g, double seconds);
std::string describe_mbarrier(const Block& b, u32 offset);

// Called when lanes exit, since fewer threads are then awaited.
void settle_collectives(Warp& w);
void settle_barriers(Warp& w);
void finish_bulk_stores(Block& b);

}  // namespace ptxrun
