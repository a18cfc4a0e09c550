// A parsed PTX module. Names are still text here; linker.cpp resolves them.
#pragma once
#include "types.hpp"

namespace ptxrun {

struct Expr {
  enum Kind : u8 { Name, Int, Float32, Float64, Vector, Memory, List, Pair } kind = Int;
  bool negated = false;     // !p
  Text name;                // Name
  u64 value = 0;            // the bits of a literal, or the offset added to a Name
  std::vector<Expr> items;  // {a, b}   [base, coordinates]   (a, b)   a|b
};

struct SourcePosition {
  u32 file = 0, line = 0;
};

struct Statement {
  Text opcode;  // with its qualifiers, such as "ld.global.f32"
  Text text;    // the whole statement, for messages
  Expr guard;   // a Name if the statement is predicated
  std::vector<Expr> operands;
  u32 scope = 0, line = 0;
  SourcePosition position, inlined_at;
};

struct Variable {
  struct Initializer {
    Expr value;
    int shift = 0;  // 0xFF00(symbol) selects one byte of an address
  };
  Text name;
  Space space = Space::Global;
  Type type = NoType;
  u64 bytes = 0;
  u32 align = 1;
  u32 offset = 0;  // in the function's frame, or in the kernel's parameter block
  bool external = false, managed = false, kernel_parameter = false;
  std::vector<Initializer> initializers;
};

// One { } level of a function.
struct Scope {
  struct Registers {
    Type type;
    u32 count;  // N of %r<N>; 0 for a single name
  };
  int parent = -1;
  std::unordered_map<Text, Registers> registers;
  std::unordered_map<Text, const Variable*> variables;
  std::unordered_map<Text, u32> labels;  // statement index
  std::unordered_map<Text, std::vector<Text>> branch_targets;
};

struct Function {
  Text name;
  bool entry = false, defined = false;
  std::vector<const Variable*> parameters, results;
  std::vector<Scope> scopes;
  std::vector<Statement> body;
  u32 parameter_bytes = 0;  // kernels only
  u32 frame_bytes = 0;      // .local variables and call parameters
  u32 frame_align = 1;
  u32 local_bytes = 0;                                   // .local variables alone
  Dim3 max_threads, required_threads, required_cluster;  // zero when not declared
  u32 max_cluster_rank = 0;
  bool explicit_cluster = false;
};

struct Syntax {
  std::string source;          // every Text above points into this
  int version = 0;             // 9.0 is 90
  int target = 0;              // sm_90 is 90
  bool arch_specific = false;  // sm_90a
  std::deque<Variable> variables;
  std::deque<Function> functions;
  std::unordered_map<Text, const Variable*> globals;
  std::unordered_map<Text, u32> function_index;
  std::map<u32, Text> files;
};

std::shared_ptr<const Syntax> parse(std::string source);
std::string describe(const Syntax& syntax, const Statement& s);  // PTX line, its text, and the .loc position

}  // namespace ptxrun
