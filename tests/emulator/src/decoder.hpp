// Turns one statement into an Instruction.
//
// Each ops_*.cpp file lists its opcodes with a function that takes the qualifiers and operands it
// understands and emits a closure. Anything it did not take is refused, so nothing is skipped silently.
#pragma once
#include "floats.hpp"
#include "machine.hpp"

namespace ptxrun {

class Decoder;
using Decode = void (*)(Decoder&);
struct Opcodes {
  Opcodes(std::initializer_list<std::pair<Text, Decode>>);  // registers them
};

class Decoder {
 public:
  Decoder(const Module& module, Kernel& kernel);
  void decode(Routine& routine, u32 index);

  const Module& module;
  Kernel& kernel;
  Routine* routine = nullptr;
  const Statement* statement = nullptr;
  Text opcode;  // without qualifiers

  [[noreturn]] void refuse(const std::string& why) const;
  void require(bool ok, const char* why) const;
  void needsTarget(int sm, bool archSpecific = false) const;

  // Qualifiers. Each call consumes what it finds.
  bool has(Text qualifier);
  int pick(std::initializer_list<Text> choices);    // index of the one present, or -1
  int choose(std::initializer_list<Text> choices);  // as pick, but one must be present
  Type type();                                      // the next type
  Type type(std::initializer_list<Type> allowed);
  Type peekType() const;       // the last type, not consumed
  Space space();               // Generic if there is none
  std::array<int, 3> shape();  // .m16n8k16
  void ordering();             // .relaxed .acquire .gpu ...: execution is sequentially consistent
  bool cacheHints();           // true if a cache-policy operand follows

  // Operands, consumed left to right.
  enum Fit { Exact, OrWider };
  size_t remaining() const { return statement->operands.size() - nextOperand_; }
  const Expr& peek() const;
  const Expr& take();
  bool nextIsPredicate() { return peek().kind == Expr::Name && findRegister(peek().name).bits == 1; }
  Operand dst(Type t, Fit fit = Exact) { return dst(take(), t, fit); }
  Operand src(Type t, Fit fit = Exact) { return src(take(), t, fit); }
  Operand dst(const Expr&, Type, Fit = Exact);
  Operand src(const Expr&, Type, Fit = Exact);
  std::pair<Operand, Operand> dstAndPredicate(Type);           // d or d|p
  std::vector<Operand> dsts(Type, size_t count, Fit = Exact);  // {a, b, ...}
  std::vector<Operand> srcs(Type, size_t count, Fit = Exact);
  Address address(Space);                    // [base + offset]
  Address address(const Expr& base, Space);  // base + offset
  s64 immediate(s64 least, s64 most);
  Operand constant(u64 value, int bits);
  Operand newRegister(int bits);

  // Names, looked up from the statement's scope outwards.
  const Variable* variable(Text name) const;
  u32 label(Text name) const;
  const std::vector<Text>& branchTargets(Text name) const;
  void flowsTo(std::vector<u32> targets);  // for instructions that do not fall through

  template <class F>
  void emit(F f) {
    Instruction& i = kernel.code[pc_];
    i.run = [](const void* closure, Warp& w) { (*static_cast<const F*>(closure))(w); };
    i.closure = own(new F(std::move(f)), [](const void* closure) { delete static_cast<const F*>(closure); });
  }
  void emitNothing();
  const Instruction& emitted() const { return kernel.code[pc_]; }

  // Shared with the linker.
  std::unordered_map<const Variable*, u32> sharedAddresses;
  std::map<u32, std::vector<u32>> jumps;           // of the current routine, relative to its start
  std::vector<std::pair<Operand, Operand>> moves;  // 32-bit register copies: to, from

 private:
  u32 pc_ = 0;
  size_t nextOperand_ = 0;
  std::vector<Text> qualifiers_;
  std::unordered_map<const Scope*, std::unordered_map<Text, Operand>> registers_;
  std::unordered_map<Text, Operand> specials_;
  std::map<std::pair<u64, int>, Operand> constants_;
  u32 sink_ = 0;

  const void* own(const void* closure, void (*destroy)(const void*));
  Operand findRegister(Text name);
  Operand special(Text name);
  Operand checked(Operand, const Expr&, Type, Fit) const;
  std::vector<Operand> vector(Type, size_t count, Fit, bool written);
};

const Variable* findVariable(const Syntax&, const Function&, int scope, Text name);
u64 literalBits(const Expr&, Type);

}  // namespace ptxrun
