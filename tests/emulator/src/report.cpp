// Fault, warning, deadlock and statistics messages.
#include "machine.hpp"

namespace ptxrun {
namespace {

std::string thread_name(const Warp& w, int lane) {
  return "block " + w.block->index.text() + " thread " + w.grid->block.unflatten(32 * w.index + lane).text();
}

}  // namespace

std::string Warp::where(int lane, const Instruction& at) const {
  return "kernel " + grid->kernel->name + ", " + thread_name(*this, lane) + ", " +
         describe(*grid->kernel->syntax, *at.statement);
}

void Warp::fault(int lane, CUresult code, const std::string& what) const {
  throw Error{code, what + ": " + where(lane, *current)};
}

void Warp::warn(int lane, const Instruction& at, const std::string& what) const {
  auto& warned = grid->kernel->warned;
  if (std::ranges::find(warned, at.statement) != warned.end()) return;
  warned.push_back(at.statement);
  say("warning: " + what + ": " + where(lane, at));
}

void report_stuck(const std::vector<std::unique_ptr<Cluster>>& clusters, const std::string& why) {
  struct Place {
    const Warp* warp;
    int lane;
    u64 threads;
  };
  std::map<u32, Place> places;  // by instruction
  for (const auto& cluster : clusters)
    for (const Block& b : cluster->blocks)
      for (const Warp& w : b.warps)
        for (int l : Lanes{w.live})
          ++places.insert({w.lane_pc[l] - (w.parked >> l & 1), {&w, l, 0}}).first->second.threads;

  const Kernel& kernel = *clusters[0]->blocks[0].warps[0].grid->kernel;
  std::string text = why + ": kernel " + kernel.name;
  size_t lines = 0;
  for (auto& [pc, place] : places) {
    if (++lines > 12) break;
    const Warp& w = *place.warp;
    text += format("\n  %lu threads, first %s, at %s", place.threads, thread_name(w, place.lane).c_str(),
                   describe(*kernel.syntax, *kernel.code[pc].statement).c_str());
    if (w.awaited_mbarrier != 0 && (w.parked >> place.lane & 1) == 0)
      text += "\n    " + describe_mbarrier(*w.block, w.awaited_mbarrier);
  }
  throw Error{CUDA_ERROR_LAUNCH_TIMEOUT, text};
}

void report_statistics(const Grid& g, double seconds) {
  const Statistics& s = g.stats;
  say(format(
      "stats: kernel=%s grid=%s block=%s warp_instructions=%lu thread_instructions=%lu global_bytes=%lu "
      "global_sectors=%lu bulk_bytes=%lu shared_accesses=%lu shared_replays=%lu host_seconds=%.3f",
      g.kernel->name.c_str(), g.grid.text().c_str(), g.block.text().c_str(), s.warp_instructions, s.thread_instructions,
      s.global_bytes, s.global_sectors, s.bulk_bytes, s.shared_accesses, s.shared_replays, seconds));
}

}  // namespace ptxrun
