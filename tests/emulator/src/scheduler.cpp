// Runs a grid. Each warp runs until it has to wait, which is the order least kind to a missing barrier.
// One cluster is resident at a time; more are started, up to the device's capacity, while one is spinning.
#include <cfenv>
#include <ctime>

#include "machine.hpp"
#include "memory.hpp"

namespace ptxrun {

// ---- Control within a warp ----

static void leaveGroup(Warp& w, u32 which, u32 pc) {
  for (int l : Lanes{which}) w.lanePc[l] = pc;
  w.group &= ~which;
  w.stopRank = 0;
}

void Warp::jump(u32 which, u32 target) {
  if (grid->kernel->code[target].rank <= current->rank && --jumpBudget < 0)
    stalled |= which;
  else if (which == group)
    return void(pc = target);
  leaveGroup(*this, which, target);
}

void Warp::stall(u32 which) {
  leaveGroup(*this, which, pc - 1);
  stalled |= which;
  ++grid->stalls;
}

void Warp::yield(u32 which) {
  leaveGroup(*this, which, pc);
  stalled |= which;
}

void Warp::park(u32 which) {
  leaveGroup(*this, which, pc);
  parked |= which;
}

void Warp::wake(u32 which) {
  parked &= ~which;
  stopRank = 0;
}

void Warp::exit(u32 which) {
  live &= ~which;
  group &= ~which;
  grid->changed = true;
  if (!live && !--block->liveWarps) {
    finishBulkStores(*block);
    --block->cluster->liveBlocks;
  }
  if (inCollective) settleCollectives(*this);
  settleBarriers(*this);
}

bool Warp::converge() {
  if (mask == live) {
    converging = 0;
    if (grid->lanesApart) stopRank = 0;
    return true;
  }
  if (mask != group)
    illegal(firstLane(group & ~mask), "this thread's guard skips an .aligned instruction that its warp executes");
  stall(mask);
  if (mask & ~converging && ((converging |= mask) & live) == live) stalled = 0;  // the last to come; try again now
  return false;
}

bool Warp::convergeFullWarp() {
  if (!converge()) return false;
  if (live != kAllLanes)
    illegal(firstLane(live), format("this instruction needs all 32 lanes, but only %#x are alive", live));
  return true;
}

void Warp::poll(u64 address, u64 value) {
  u64 signature = ((address * 0x9E3779B97F4A7C15 + value) * 0x9E3779B97F4A7C15 + pc) * 0x9E3779B97F4A7C15;
  u32& recent = recentPolls[signature >> 59];
  if (recent != u32(signature >> 27)) return void(recent = signature >> 27);
  polled = true;
  yield(group);
}

Thread& Warp::thread(int l) {
  threads.resize(32);
  return threads[l];
}

namespace {

constexpr int kJumpsPerTurn = 4096;
constexpr u32 kImpatienceToAdmit = 64;  // a round of polling adds 16, or 1 if something else happened too
constexpr u32 kIdleRoundsToCheck = 256;
constexpr double kIdleSecondsToDeadlock = 20;

double now() {
  timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

// Kernels run with IEEE defaults whatever the calling thread has set.
struct DefaultFloatEnvironment {
  std::fenv_t saved;
  DefaultFloatEnvironment() { std::fegetenv(&saved), std::fesetenv(FE_DFL_ENV); }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }
};

// Chooses the lanes to run next: those of lowest rank, until they reach the next lowest.
void pickGroup(Warp& w, const Instruction* code, u32 ready) {
  w.stopRank = ~u32(0);
  w.group = 0;
  while (ready) {
    u32 pc = w.lanePc[firstLane(ready)], same = 0;
    for (int l = 0; l < 32; ++l) same |= u32(w.lanePc[l] == pc) << l;
    if (!w.group || code[pc].rank < code[w.pc].rank) {
      if (w.group) w.stopRank = code[w.pc].rank;
      w.pc = pc;
      w.group = same & ready;
    } else {
      w.stopRank = std::min(w.stopRank, code[pc].rank);
    }
    ready &= ~same;
  }
}

void takeTurn(Warp& w) {
  const Instruction* code = w.grid->kernel->code.data();
  u64 instructions = 0, threadInstructions = 0;
  w.stalled = 0;
  w.polled = false;
  while (u32 ready = w.live & ~w.parked & ~w.stalled) {
    if (u32 free = ready & ~w.converging; free && w.grid->lanesApart)  // one lane, for as long as it can go
      ready = 1u << (firstLane(std::rotr(free, w.firstToRun)) + w.firstToRun) % 32;
    pickGroup(w, code, ready);
    do {
      const Instruction& i = code[w.pc++];
      ++instructions;
      threadInstructions += std::popcount(w.group);
      w.current = &i;
      w.mask = w.group & w.predicate(i.guard);
      if (w.mask) i.run(i.closure, w);
    } while (w.group && code[w.pc].rank < w.stopRank);
    leaveGroup(w, w.group, w.pc);
  }
  w.grid->stats.warpInstructions += instructions;
  w.grid->stats.threadInstructions += threadInstructions;
}

class Scheduler {
 public:
  explicit Scheduler(const Launch& launch) : grid_{launch}, kernel_(*launch.kernel) {
    grid_.early = settings().early;
    grid_.lanesApart = settings().lanesApart;
    grid_.counting = settings().stats;
    clusters_ = {grid_.grid.x / grid_.cluster.x, grid_.grid.y / grid_.cluster.y, grid_.grid.z / grid_.cluster.z};
    if (grid_.cooperative) {
      Allocation& workspace = allocate(Allocation::Global, 64, grid_.device, this);
      fillAllocation(workspace, 0, workspace.bytes, 0);
      grid_.syncWorkspace = workspace.address;
    }
  }
  ~Scheduler() {
    if (grid_.cooperative) releaseOwnedBy(this);
  }

  void run() {
    double start = now();
    u32 impatience = 0;
    for (u64 rounds = 1; started_ < clusters_.count() || !running_.empty(); ++rounds) {
      if (running_.empty()) admit();
      u64 before = grid_.stats.warpInstructions;
      bool polled = round();
      grid_.stats.warpInstructions -= grid_.stalls;
      bool stuck = !polled && grid_.stats.warpInstructions == before;
      if (stuck && grid_.waitsTimeOut) reportStuck(running_, "deadlock");
      grid_.waitsTimeOut = stuck;

      if (polled) impatience += grid_.changed ? 1 : 16;
      if (impatience >= kImpatienceToAdmit && started_ < clusters_.count() &&
          running_.size() < grid_.residentClusters) {
        admit();
        idleRounds_ = impatience = 0;
      }
      if (grid_.changed)
        idleRounds_ = 0;
      else if (polled)
        checkSpinning();
      if (rounds % 16 == 0 && settings().timeoutSeconds && now() - start > settings().timeoutSeconds)
        reportStuck(running_, format("still running after %lu s (PTXRUN_TIMEOUT)", settings().timeoutSeconds));
      if (retire()) impatience = 0;
    }
    if (grid_.counting) reportStatistics(grid_, now() - start);
  }

 private:
  Grid grid_;
  const Kernel& kernel_;
  Dim3 clusters_;
  u64 started_ = 0, random_ = settings().seed;
  std::vector<u64> wave_;  // clusters about to start, last first
  std::vector<std::unique_ptr<Cluster>> running_, spare_;
  std::vector<Warp*> order_;
  u64 idleRounds_ = 0;  // in which threads polled and nothing changed
  double idleSince_ = 0;
  std::vector<u64> idleStates_;

  u64 random(u64 below) {  // splitmix64
    u64 z = random_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return (z ^ z >> 31) % below;
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t n = items.size(); settings().shuffle && n > 1; --n) std::swap(items[n - 1], items[random(n)]);
  }

  // Gives every warp that can run one turn. Returns whether any of them was spinning.
  bool round() {
    grid_.changed = false;
    grid_.stalls = 0;
    order_.clear();
    for (auto& cluster : running_)
      for (Block& block : cluster->blocks)
        for (Warp& w : block.warps)
          if (w.live) order_.push_back(&w);
    shuffle(order_);
    bool polled = false;
    for (Warp* w : order_) {
      if (!(w->live & ~w->parked)) continue;
      w->jumpBudget = settings().shuffle ? random(u64(1) << random(13)) : kJumpsPerTurn;
      w->firstToRun = settings().shuffle ? random(32) : 0;
      takeTurn(*w);
      polled |= w->polled;
      grid_.changed |= w->jumpBudget < 0 && !w->polled && !settings().shuffle;  // a long computation
    }
    return polled;
  }

  // Memory has stopped changing. If the registers repeat too, the kernel will never finish. If they do not,
  // it is a finite loop or a spin with a counter, and only time can tell.
  void checkSpinning() {
    if (++idleRounds_ < kIdleRoundsToCheck) return;
    if (idleRounds_ == kIdleRoundsToCheck) idleSince_ = now(), idleStates_.clear();
    if (idleStates_.size() < 16) {
      auto hash = [](auto& items) {
        return std::hash<Text>{}({reinterpret_cast<const char*>(std::data(items)), std::size(items) * sizeof items[0]});
      };
      u64 state = 0;
      for (Warp* w : order_) state += (hash(w->registers) + hash(w->stack) + hash(w->lanePc)) * (u64(w) | 1);
      if (std::count(idleStates_.begin(), idleStates_.end(), state)) reportStuck(running_, "deadlock");
      idleStates_.push_back(state);
    }
    if (now() - idleSince_ > kIdleSecondsToDeadlock)
      reportStuck(running_, format("deadlock, presumably: polling for %g s while memory does not change",
                                   kIdleSecondsToDeadlock));
  }

  bool retire() {
    size_t before = running_.size();
    for (auto& cluster : running_)
      if (!cluster->liveBlocks) spare_.push_back(std::move(cluster));
    std::erase(running_, nullptr);
    return running_.size() < before;
  }

  // Shuffling stays within one wave, so that kernels which wait for lower-numbered blocks still finish.
  void admit() {
    if (wave_.empty()) {
      for (u64 i = std::min(clusters_.count(), started_ + grid_.residentClusters); i-- > started_;) wave_.push_back(i);
      shuffle(wave_);
    }
    if (spare_.empty()) spare_.push_back(std::make_unique<Cluster>());
    Cluster& c = *running_.emplace_back(std::move(spare_.back()));
    spare_.pop_back();
    c.serial = wave_.back();
    wave_.pop_back();
    ++started_;
    c.index = clusters_.unflatten(c.serial);
    c.liveBlocks = grid_.cluster.count();
    c.barrierInUse = false;
    c.blocks.resize(c.liveBlocks);
    for (u32 rank = 0; rank < c.liveBlocks; ++rank) startBlock(c, rank);
  }

  void startBlock(Cluster& c, u32 rank) {
    Block& b = c.blocks[rank];
    Dim3 size = grid_.cluster, within = size.unflatten(rank);
    b.cluster = &c;
    b.rank = rank;
    b.index = {c.index.x * size.x + within.x, c.index.y * size.y + within.y, c.index.z * size.z + within.z};
    b.barriers = {};
    b.inFlight.clear();
    b.shared.resize(kSharedStart + kernel_.staticSharedBytes + grid_.dynamicSharedBytes);
    fillPattern(b.shared.data() + kernel_.firstShared, b.shared.size() - kernel_.firstShared);
    b.liveWarps = (grid_.block.count() + 31) / 32;
    b.warps.resize(b.liveWarps);
    for (u32 i = 0; i < b.liveWarps; ++i) startWarp(b, i);
  }

  void startWarp(Block& b, u32 index) {
    Warp& w = b.warps[index];
    static_cast<WarpState&>(w) = {};
    w.block = &b;
    w.grid = &grid_;
    w.index = index;
    w.live = lowBits(std::min<u64>(32, grid_.block.count() - 32 * index));
    w.registers.resize(kernel_.registerBytes + 64);
    w.base[0] = reinterpret_cast<u8*>(roundUp(u64(w.registers.data()), 64));
    w.base[1] = const_cast<u8*>(kernel_.constants.data());
    fillPattern(w.base[0], kernel_.registerBytes);
    w.stack.resize(32 * size_t(kernel_.stackBytes));
    fillPattern(w.stack.data(), w.stack.size());
    std::fill_n(w.lanePc, 32, kernel_.entry);
    std::fill_n(w.stackTop, 32, kLocalStart + kernel_.function->frameBytes);
    for (const SpecialRegister& s : kernel_.specials) s.fill(w, s.axis, w.lanes<u32>(s.operand));
  }
};

}  // namespace

void runKernel(const Launch& launch) {
  DefaultFloatEnvironment environment;
  Scheduler(launch).run();
}

}  // namespace ptxrun
