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
constexpr u64 genericBase(Space s) {
  return s == Space::Shared || s == Space::Cluster ? 0xF100'0000'0000
         : s == Space::Local                       ? 0xF200'0000'0000
         : s == Space::Param                       ? 0xF300'0000'0000
                                                   : 0;
}
constexpr Space spaceOfGeneric(u64 address) {
  for (Space s : {Space::Cluster, Space::Local, Space::Param})
    if (address >> 32 == genericBase(s) >> 32) return s;
  return Space::Global;
}
// A shared address is an offset, with the block's cluster rank + 1 in the top byte once mapa has been applied.
constexpr int kRankShift = 24;

enum Access { Read, Write };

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
    u32 returnPc, callerBase, callerTop;
    std::vector<u64> savedRegisters;
  };
  struct Copy {  // one cp.async
    u8* to;
    const u8* from;
    u32 bytes, sourceBytes;
    u64 group, serial;
  };
  std::vector<Frame> calls;
  std::vector<Copy> copies;
  std::vector<std::shared_ptr<BulkStore>> bulkStores;
  u64 copyGroups = 0, copiesIssued = 0, bulkGroups = 0;  // groups committed so far
};

// What a warp starts afresh with.
struct WarpState {
  u32 mask = 0;      // lanes executing the current instruction
  u32 group = 0;     // lanes at the current instruction, including those predicated off
  u32 pc = 0;        // the group's next instruction
  u32 stopRank = 0;  // the group stops here to let other lanes catch up
  u32 live = 0, parked = 0, stalled = 0;
  int jumpBudget = 0;  // backward jumps left in this turn
  u32 carry = 0;       // the condition-code register
  const Instruction* current = nullptr;

  u32 converging = 0;    // lanes stalled in an .aligned instruction
  u32 firstToRun = 0;    // with PTXRUN_LANES=apart
  u32 inCollective = 0;  // lanes parked in shfl.sync and the like
  struct BarrierArrival {
    u32 lanes = 0, id = 0, count = 0, votes = 0;
    bool waits = false, aligned = false;
    const Instruction* at = nullptr;
    int reduction = -1;
    Operand result;
  } barrier;
  u32 clusterArrived = 0, clusterPassed = 0;
  u32 awaitedMbarrier = 0;  // of the last failed wait, for the deadlock report
  bool polled = false;      // in this turn, saw nothing new at an address it had polled before
  std::array<u32, 32> recentPolls{};
  std::shared_ptr<WgmmaQueue> wgmma;
  std::vector<Thread> threads;
};

struct Warp : WarpState {
  u8* base[2];  // indexed by Operand::constant
  Block* block;
  Grid* grid;
  u32 index;       // in the block
  u32 lanePc[32];  // of the lanes outside the group
  u32 stackTop[32];
  const Collective* collective[32];
  std::vector<u8> registers, stack;

  // Operands.
  template <class T>
  T* lanes(Operand o) const {
    return reinterpret_cast<T*>(base[o.constant] + o.offset);
  }
  u64 get(Operand o, int l) const { return o.wide() ? lanes<u64>(o)[l] : lanes<u32>(o)[l]; }
  void set(Operand o, int l, u64 v) { o.wide() ? lanes<u64>(o)[l] = v : lanes<u32>(o)[l] = v; }
  u32 predicate(Operand o) const { return *lanes<u32>(o) ^ -u32(o.negated); }
  void setPredicate(Operand o, u32 bits, u32 which) { *lanes<u32>(o) = (*lanes<u32>(o) & ~which) | (bits & which); }
  void setPredicate(Operand o, u32 bits) { setPredicate(o, bits, mask); }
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
  bool convergeFullWarp();            // the same, and there must be 32 of them
  void poll(u64 address, u64 value);  // notes a load that may be part of a spin loop

  // Memory (access.cpp). The resolve functions fault on a bad address.
  u8* resolve(Space, u64 address, u64 bytes, u32 align, Access, int lane);
  void resolveLanes(const Address&, u32 which, u32 bytes, Access, u8** out);
  SharedPlace resolveShared(Space, u64 address, u32 bytes, u32 align, int lane);
  u8* stackAt(int lane, u32 address);
  bool isIn(Space, u64 genericAddress) const;

  // Messages (report.cpp).
  std::string where(int lane, const Instruction&) const;
  [[noreturn]] void fault(int lane, CUresult code, const std::string& what) const;
  [[noreturn]] void illegal(int lane, const std::string& what) const {
    fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, what);
  }
  void warn(int lane, const Instruction&, const std::string& what) const;  // once per instruction
};

struct Block {
  struct Barrier {
    u32 arrived = 0, expected = 0;  // threads; expected is 0 for "the whole block"
    u32 waitingWarps = 0, votes = 0, voters = 0;
  };
  struct InFlight {  // an asynchronous operation that will signal one of this block's mbarriers
    u32 mbarrier;
    std::function<void(Warp& waiter, int lane)> complete;
  };
  Cluster* cluster;
  Dim3 index;
  u32 rank;  // in the cluster
  u32 liveWarps;
  std::vector<Warp> warps;
  std::vector<u8> shared;  // indexed by shared address
  std::array<Barrier, 16> barriers;
  std::deque<InFlight> inFlight;
};

inline u8* SharedPlace::host() const { return block->shared.data() + offset; }

// Without a cluster launch, each block is a cluster of one.
struct Cluster {
  Dim3 index;
  u64 serial;
  u32 liveBlocks;
  bool barrierInUse;
  std::vector<Block> blocks;
};

struct Launch {
  const Kernel* kernel;
  Dim3 grid, block, cluster{1, 1, 1};
  bool explicitCluster = false, cooperative = false;
  u32 dynamicSharedBytes = 0;
  u64 residentClusters = 1;  // how many fit on the device at once
  int device = 0;
  u32 reachableDevices = 0;  // bit mask: this device and its enabled peers
  std::vector<u8> parameters;
};

struct Statistics {
  u64 warpInstructions = 0, threadInstructions = 0;
  u64 globalBytes = 0, globalSectors = 0, bulkBytes = 0;
  u64 sharedAccesses = 0, sharedReplays = 0;
};

struct Grid : Launch {
  bool early = false, lanesApart = false, counting = false;  // from the settings
  u64 syncWorkspace = 0;                                     // for cooperative launches
  Statistics stats;
  // What happened in the current scheduling round.
  bool changed = false;       // memory or an mbarrier was written, or a thread finished
  bool waitsTimeOut = false;  // nothing else could run, so mbarrier.try_wait gives up
  u64 stalls = 0;
};

void runKernel(const Launch&);  // throws Error on a fault

[[noreturn]] void reportStuck(const std::vector<std::unique_ptr<Cluster>>&, const std::string& why);
void reportStatistics(const Grid&, double seconds);
std::string describeMbarrier(const Block&, u32 offset);

// Called when lanes exit, since fewer threads are then awaited.
void settleCollectives(Warp&);
void settleBarriers(Warp&);
void finishBulkStores(Block&);

}  // namespace ptxrun
