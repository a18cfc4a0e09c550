// Orders a function's basic blocks topologically, with every loop contiguous and its header first.
// Compilers move cold blocks to the end, so the order in the text would not reconverge a warp.
#include "program.hpp"

namespace ptxrun {
namespace {

struct BasicBlock {
  u32 first = 0, end = 0;
  std::vector<u32> next;
  u32 visit = 0;  // depth-first number; 0 before the visit, placed after
};
constexpr u32 placed = ~u32(0);

// Bourdoncle's weak topological order, produced back to front.
struct Sorter {
  std::vector<BasicBlock> blocks;
  std::vector<u32> stack, reversed;
  u32 counter = 0;

  u32 visit(u32 b) {
    stack.push_back(b);
    u32 head = blocks[b].visit = ++counter;
    bool loop = false;
    for (u32 n : blocks[b].next) {
      u32 reached = blocks[n].visit != 0 ? blocks[n].visit : visit(n);
      if (reached <= head) head = reached, loop = true;
    }
    if (head != blocks[b].visit) return head;
    blocks[b].visit = placed;
    for (; stack.back() != b; stack.pop_back()) blocks[stack.back()].visit = 0;
    stack.pop_back();
    if (loop)
      for (u32 n : blocks[b].next)
        if (blocks[n].visit == 0) visit(n);
    reversed.push_back(b);
    return head;
  }
};

}  // namespace

std::vector<u32> rank_by_flow(u32 count, const std::map<u32, std::vector<u32>>& jumps) {
  std::map<u32, u32> block_at{{0, 0}};
  for (const auto& [from, targets] : jumps) {
    if (from + 1 < count) block_at[from + 1];
    for (u32 target : targets) block_at[target];
  }
  Sorter sorter;
  for (auto& [first, index] : block_at) {
    index = sorter.blocks.size();
    if (index != 0) sorter.blocks.back().end = first;
    sorter.blocks.push_back({first, count, {}});
  }
  for (BasicBlock& b : sorter.blocks) {
    if (auto jump = jumps.find(b.end - 1); jump != jumps.end())
      for (u32 target : jump->second) b.next.push_back(block_at[target]);
    else if (b.end < count)
      b.next.push_back(block_at[b.end]);
  }
  sorter.visit(0);
  std::vector<u32> ranks(count);
  u32 rank = count;
  for (u32 b : sorter.reversed)
    for (u32 i = sorter.blocks[b].end; i-- > sorter.blocks[b].first;) ranks[i] = --rank;
  return ranks;
}

}  // namespace ptxrun
