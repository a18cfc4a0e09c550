// Runs a grid. Each warp runs until it has to wait, which is the order least kind to a missing barrier.
// One cluster is resident at a time; more are started, up to the device's capacity, while one is spinning.
#include <cfenv>
#include <ctime>

#include "machine.hpp"
#include "memory.hpp"

namespace ptxrun {

// ---- Control within a warp ----

namespace {

void leave_group(Warp& w, u32 which, u32 pc) {
  for (int l : Lanes{which}) w.lane_pc[l] = pc;
  w.group &= ~which;
  w.stop_rank = 0;
}

}  // namespace

void Warp::jump(u32 which, u32 target) {
  if (grid->kernel->code[target].rank <= current->rank && --jump_budget < 0)
    stalled |= which;
  else if (which == group)
    return void(pc = target);
  leave_group(*this, which, target);
}

void Warp::stall(u32 which) {
  leave_group(*this, which, pc - 1);
  stalled |= which;
  ++grid->stalls;
}

void Warp::yield(u32 which) {
  leave_group(*this, which, pc);
  stalled |= which;
}

void Warp::park(u32 which) {
  leave_group(*this, which, pc);
  parked |= which;
}

void Warp::wake(u32 which) {
  parked &= ~which;
  stop_rank = 0;
}

void Warp::exit(u32 which) {
  live &= ~which;
  group &= ~which;
  grid->changed = true;
  if (live == 0 && --block->live_warps == 0) {
    finish_bulk_stores(*block);
    --block->cluster->live_blocks;
  }
  if (in_collective != 0) settle_collectives(*this);
  settle_barriers(*this);
}

bool Warp::converge() {
  if (mask == live) {
    converging = 0;
    if (grid->lanes_apart) stop_rank = 0;
    return true;
  }
  if (mask != group)
    illegal(first_lane(group & ~mask), "this thread's guard skips an .aligned instruction that its warp executes");
  stall(mask);
  bool arrives = (mask & ~converging) != 0;
  converging |= mask;
  if (arrives && (converging & live) == live) stalled = 0;  // the last to come; try again now
  return false;
}

bool Warp::converge_full_warp() {
  if (!converge()) return false;
  if (live != all_lanes)
    illegal(first_lane(live), format("this instruction needs all 32 lanes, but only %#x are alive", live));
  return true;
}

void Warp::poll(u64 address, u64 value) {
  u64 signature = ((address * 0x9E3779B97F4A7C15 + value) * 0x9E3779B97F4A7C15 + pc) * 0x9E3779B97F4A7C15;
  u32& recent = recent_polls[signature >> 59];
  if (recent != u32(signature >> 27)) return void(recent = signature >> 27);
  polled = true;
  yield(group);
}

Thread& Warp::thread(int l) {
  threads.resize(32);
  return threads[l];
}

namespace {

constexpr int jumps_per_turn = 4096;
constexpr u32 impatience_to_admit = 64;  // a round of polling adds 16, or 1 if something else happened too
constexpr u32 idle_rounds_to_check = 256;
constexpr double idle_seconds_to_deadlock = 20;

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
void pick_group(Warp& w, const Instruction* code, u32 ready) {
  w.stop_rank = ~u32(0);
  w.group = 0;
  while (ready != 0) {
    u32 pc = w.lane_pc[first_lane(ready)], same = 0;
    for (int l = 0; l < 32; ++l) same |= u32(w.lane_pc[l] == pc) << l;
    if (w.group == 0 || code[pc].rank < code[w.pc].rank) {
      if (w.group != 0) w.stop_rank = code[w.pc].rank;
      w.pc = pc;
      w.group = same & ready;
    } else {
      w.stop_rank = std::min(w.stop_rank, code[pc].rank);
    }
    ready &= ~same;
  }
}

void take_turn(Warp& w) {
  const Instruction* code = w.grid->kernel->code.data();
  u64 instructions = 0, thread_instructions = 0;
  w.stalled = 0;
  w.polled = false;
  while (u32 ready = w.live & ~w.parked & ~w.stalled) {
    if (u32 free = ready & ~w.converging; free != 0 && w.grid->lanes_apart)  // one lane, for as long as it can go
      ready = 1u << (first_lane(std::rotr(free, w.first_to_run)) + w.first_to_run) % 32;
    pick_group(w, code, ready);
    do {
      const Instruction& i = code[w.pc++];
      ++instructions;
      thread_instructions += std::popcount(w.group);
      w.current = &i;
      w.mask = w.group & w.predicate(i.guard);
      if (w.mask != 0) i.run(i.closure, w);
    } while (w.group != 0 && code[w.pc].rank < w.stop_rank);
    leave_group(w, w.group, w.pc);
  }
  w.grid->stats.warp_instructions += instructions;
  w.grid->stats.thread_instructions += thread_instructions;
}

class Scheduler {
 public:
  explicit Scheduler(const Launch& launch) : grid_{launch}, kernel_(*launch.kernel) {
    grid_.early = settings().early;
    grid_.lanes_apart = settings().lanes_apart;
    grid_.counting = settings().stats;
    clusters_ = {grid_.grid.x / grid_.cluster.x, grid_.grid.y / grid_.cluster.y, grid_.grid.z / grid_.cluster.z};
    if (grid_.cooperative) {
      Allocation& workspace = allocate(Allocation::Global, 64, grid_.device, this);
      fill_allocation(workspace, 0, workspace.bytes, 0);
      grid_.sync_workspace = workspace.address;
    }
  }
  ~Scheduler() {
    if (grid_.cooperative) release_owned_by(this);
  }

  void run() {
    double start = now();
    u32 impatience = 0;
    for (u64 rounds = 1; started_ < clusters_.count() || !running_.empty(); ++rounds) {
      if (running_.empty()) admit();
      u64 before = grid_.stats.warp_instructions;
      bool polled = round();
      grid_.stats.warp_instructions -= grid_.stalls;
      bool stuck = !polled && grid_.stats.warp_instructions == before;
      if (stuck && grid_.waits_time_out) report_stuck(running_, "deadlock");
      grid_.waits_time_out = stuck;

      if (polled) impatience += grid_.changed ? 1 : 16;
      if (impatience >= impatience_to_admit && started_ < clusters_.count() &&
          running_.size() < grid_.resident_clusters) {
        admit();
        idle_rounds_ = impatience = 0;
      }
      if (grid_.changed)
        idle_rounds_ = 0;
      else if (polled)
        check_spinning();
      if (rounds % 16 == 0 && settings().timeout_seconds != 0 && now() - start > settings().timeout_seconds)
        report_stuck(running_, format("still running after %lu s (PTXRUN_TIMEOUT)", settings().timeout_seconds));
      if (retire()) impatience = 0;
    }
    if (grid_.counting) report_statistics(grid_, now() - start);
  }

 private:
  Grid grid_;
  const Kernel& kernel_;
  Dim3 clusters_;
  u64 started_ = 0, random_ = settings().seed;
  std::vector<u64> wave_;  // clusters about to start, last first
  std::vector<std::unique_ptr<Cluster>> running_, spare_;
  std::vector<Warp*> order_;
  u64 idle_rounds_ = 0;  // in which threads polled and nothing changed
  double idle_since_ = 0;
  std::vector<u64> idle_states_;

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
          if (w.live != 0) order_.push_back(&w);
    shuffle(order_);
    bool polled = false;
    for (Warp* w : order_) {
      if ((w->live & ~w->parked) == 0) continue;
      w->jump_budget = settings().shuffle ? random(u64(1) << random(13)) : jumps_per_turn;
      w->first_to_run = settings().shuffle ? random(32) : 0;
      take_turn(*w);
      polled |= w->polled;
      grid_.changed |= w->jump_budget < 0 && !w->polled && !settings().shuffle;  // a long computation
    }
    return polled;
  }

  // Memory has stopped changing. If the registers repeat too, the kernel will never finish. If they do not,
  // it is a finite loop or a spin with a counter, and only time can tell.
  void check_spinning() {
    if (++idle_rounds_ < idle_rounds_to_check) return;
    if (idle_rounds_ == idle_rounds_to_check) idle_since_ = now(), idle_states_.clear();
    if (idle_states_.size() < 16) {
      auto hash = [](auto& items) {
        return std::hash<Text>{}({reinterpret_cast<const char*>(std::data(items)), std::size(items) * sizeof items[0]});
      };
      u64 state = 0;
      for (Warp* w : order_) state += (hash(w->registers) + hash(w->stack) + hash(w->lane_pc)) * (u64(w) | 1);
      if (std::count(idle_states_.begin(), idle_states_.end(), state) != 0) report_stuck(running_, "deadlock");
      idle_states_.push_back(state);
    }
    if (now() - idle_since_ > idle_seconds_to_deadlock)
      report_stuck(running_, format("deadlock, presumably: polling for %g s while memory does not change",
                                    idle_seconds_to_deadlock));
  }

  bool retire() {
    size_t before = running_.size();
    for (auto& cluster : running_)
      if (cluster->live_blocks == 0) spare_.push_back(std::move(cluster));
    std::erase(running_, nullptr);
    return running_.size() < before;
  }

  // Shuffling stays within one wave, so that kernels which wait for lower-numbered blocks still finish.
  void admit() {
    if (wave_.empty()) {
      for (u64 i = std::min(clusters_.count(), started_ + grid_.resident_clusters); i-- > started_;) wave_.push_back(i);
      shuffle(wave_);
    }
    if (spare_.empty()) spare_.push_back(std::make_unique<Cluster>());
    Cluster& c = *running_.emplace_back(std::move(spare_.back()));
    spare_.pop_back();
    c.serial = wave_.back();
    wave_.pop_back();
    ++started_;
    c.index = clusters_.unflatten(c.serial);
    c.live_blocks = grid_.cluster.count();
    c.barrier_in_use = false;
    c.blocks.resize(c.live_blocks);
    for (u32 rank = 0; rank < c.live_blocks; ++rank) start_block(c, rank);
  }

  void start_block(Cluster& c, u32 rank) {
    Block& b = c.blocks[rank];
    Dim3 size = grid_.cluster, within = size.unflatten(rank);
    b.cluster = &c;
    b.rank = rank;
    b.index = {c.index.x * size.x + within.x, c.index.y * size.y + within.y, c.index.z * size.z + within.z};
    b.barriers = {};
    b.in_flight.clear();
    b.shared.resize(shared_start + kernel_.static_shared_bytes + grid_.dynamic_shared_bytes);
    fill_pattern(b.shared.data() + kernel_.first_shared, b.shared.size() - kernel_.first_shared);
    b.live_warps = (grid_.block.count() + 31) / 32;
    b.warps.resize(b.live_warps);
    for (u32 i = 0; i < b.live_warps; ++i) start_warp(b, i);
  }

  void start_warp(Block& b, u32 index) {
    Warp& w = b.warps[index];
    static_cast<WarpState&>(w) = {};
    w.block = &b;
    w.grid = &grid_;
    w.index = index;
    w.live = low_bits(std::min<u64>(32, grid_.block.count() - 32 * index));
    w.registers.resize(kernel_.register_bytes + 64);
    w.base[0] = reinterpret_cast<u8*>(round_up(u64(w.registers.data()), 64));
    w.base[1] = const_cast<u8*>(kernel_.constants.data());
    fill_pattern(w.base[0], kernel_.register_bytes);
    w.stack.resize(32 * size_t(kernel_.stack_bytes));
    fill_pattern(w.stack.data(), w.stack.size());
    w.lane_pc.fill(kernel_.entry);
    w.stack_top.fill(local_start + kernel_.function->frame_bytes);
    for (const SpecialRegister& s : kernel_.specials) s.fill(w, s.axis, w.lanes<u32>(s.operand));
  }
};

}  // namespace

void run_kernel(const Launch& launch) {
  DefaultFloatEnvironment environment;
  Scheduler(launch).run();
}

}  // namespace ptxrun
