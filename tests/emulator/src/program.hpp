// A loaded module: kernels decoded into instructions that are ready to run.
#pragma once
#include "syntax.hpp"

namespace ptxrun {

struct Warp;

// A register or constant: 32 lanes of 4 bytes (8 when bits >= 64), or one lane mask for a predicate.
struct Operand {
  u32 offset = 0;
  u8 constant = 0;  // 0: in the warp's register file, 1: in the kernel's constant pool
  u8 bits = 0;      // as declared; 0 means "no operand"
  bool negated = false;
  explicit operator bool() const { return bits != 0; }
  bool wide() const { return bits >= 64; }
};

struct Address {
  Operand base;
  s64 offset = 0;
  Space space = Space::Generic;
};

struct Instruction {
  void (*run)(const void* closure, Warp&) = nullptr;
  const void* closure = nullptr;
  Operand guard;
  u32 rank = 0;  // diverged lanes run lowest rank first, which reconverges them (flow.cpp)
  const Statement* statement = nullptr;
};

// A function as linked into one kernel.
struct Routine {
  const Function* function = nullptr;
  u32 start = 0;                   // index of its first instruction
  Operand frame;                   // local address of the current activation's frame
  std::vector<Operand> registers;  // saved and restored around recursive calls
};

// A special register whose value is fixed when the thread starts.
struct SpecialRegister {
  Operand operand;
  void (*fill)(const Warp&, int axis, u32* lanes);
  int axis;
};

constexpr u32 shared_start = 1024;         // as on hardware, the first KB of shared memory belongs to the system
constexpr u32 shared_scratch = 64;         // the part of that KB which cooperative groups use
constexpr u32 local_start = 1024;          // keeps null local pointers invalid
constexpr u64 function_address = 0x10000;  // a function pointer is this plus the function's index

struct Kernel {
  std::shared_ptr<const Syntax> syntax;
  const Function* function = nullptr;
  std::string name;
  std::vector<Instruction> code;
  std::map<u32, Routine> routines;  // by function index
  u32 entry = 0;
  std::vector<u8> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Operand> accumulators;  // registers that can hold a pending wgmma result
  u32 register_bytes = 0, stack_bytes = 0;
  u32 first_shared = shared_start;  // the lowest valid shared address
  u32 static_shared_bytes = 0;      // dynamic shared memory starts right after
  std::vector<std::shared_ptr<const void>> closures;
  mutable std::vector<const Statement*> warned;
};

struct Module {
  std::shared_ptr<const Syntax> syntax;
  std::unordered_map<const Variable*, u64> addresses;  // of .global and .const variables
  std::deque<Kernel> kernels;

  Module(std::shared_ptr<const Syntax> parsed, int device);
  ~Module();
  Module(const Module&) = delete;
};

// Ranks `count` instructions so that a join or a loop exit comes after everything that leads to it.
// `jumps` holds the successors of the instructions that do not simply fall through.
std::vector<u32> rank_by_flow(u32 count, const std::map<u32, std::vector<u32>>& jumps);

bool find_special_register(Text name, SpecialRegister& out);

}  // namespace ptxrun
