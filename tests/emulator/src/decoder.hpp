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
  Opcodes(std::initializer_list<std::pair<Text, Decode>> list);  // registers them
};

class Decoder {
 public:
  Decoder(const Module& from, Kernel& into);
  void decode(Routine& routine, u32 index);

  const Module& module;
  Kernel& kernel;
  Routine* routine = nullptr;
  const Statement* statement = nullptr;
  Text opcode;  // without qualifiers

  [[noreturn]] void refuse(const std::string& why) const;
  void require(bool ok, const char* why) const;
  void needs_target(int sm, bool arch_specific = false) const;

  // Qualifiers. Each call consumes what it finds.
  bool has(Text qualifier);
  int pick(std::initializer_list<Text> choices);    // index of the one present, or -1
  int choose(std::initializer_list<Text> choices);  // as pick, but one must be present
  Type type();                                      // the next type
  Type type(std::initializer_list<Type> allowed);
  Type peek_type() const;      // the last type, not consumed
  Space space();               // Generic if there is none
  std::array<int, 3> shape();  // .m16n8k16
  void ordering();             // .relaxed .acquire .gpu ...: execution is sequentially consistent
  bool cache_hints();          // true if a cache-policy operand follows

  // Operands, consumed left to right.
  enum Fit : u8 { Exact, OrWider };
  size_t remaining() const { return statement->operands.size() - next_operand_; }
  const Expr& peek() const;
  const Expr& take();
  bool next_is_predicate() { return peek().kind == Expr::Name && find_register(peek().name).bits == 1; }
  Operand dst(Type t, Fit fit = Exact) { return dst(take(), t, fit); }
  Operand src(Type t, Fit fit = Exact) { return src(take(), t, fit); }
  Operand dst(const Expr& e, Type t, Fit fit = Exact);
  Operand src(const Expr& e, Type t, Fit fit = Exact);
  std::pair<Operand, Operand> dst_and_predicate(Type t);             // d or d|p
  std::vector<Operand> dsts(Type t, size_t count, Fit fit = Exact);  // {a, b, ...}
  std::vector<Operand> srcs(Type t, size_t count, Fit fit = Exact);
  Address address(Space space);                    // [base + offset]
  Address address(const Expr& base, Space space);  // base + offset
  s64 immediate(s64 least, s64 most);
  Operand constant(u64 value, int bits);
  Operand new_register(int bits);

  // Names, looked up from the statement's scope outwards.
  const Variable* variable(Text name) const;
  u32 label(Text name) const;
  const std::vector<Text>& branch_targets(Text name) const;
  void flows_to(std::vector<u32> targets);  // for instructions that do not fall through

  template <class F>
  void emit(F f) {
    Instruction& i = kernel.code[pc_];
    i.run = [](const void* closure, Warp& w) { (*static_cast<const F*>(closure))(w); };
    i.closure = own(new F(std::move(f)), [](const void* closure) { delete static_cast<const F*>(closure); });
  }
  void emit_nothing();
  const Instruction& emitted() const { return kernel.code[pc_]; }

  // Shared with the linker.
  std::unordered_map<const Variable*, u32> shared_addresses;
  std::map<u32, std::vector<u32>> jumps;           // of the current routine, relative to its start
  std::vector<std::pair<Operand, Operand>> moves;  // 32-bit register copies: to, from

 private:
  u32 pc_ = 0;
  size_t next_operand_ = 0;
  std::vector<Text> qualifiers_;
  std::unordered_map<const Scope*, std::unordered_map<Text, Operand>> registers_;
  std::unordered_map<Text, Operand> specials_;
  std::map<std::pair<u64, int>, Operand> constants_;
  u32 sink_ = 0;

  const void* own(const void* closure, void (*destroy)(const void*));
  Operand find_register(Text name);
  Operand special(Text name);
  Operand checked(Operand o, const Expr& e, Type t, Fit fit) const;
  std::vector<Operand> vector(Type t, size_t count, Fit fit, bool written);
};

const Variable* find_variable(const Syntax& syntax, const Function& f, int scope, Text name);
u64 literal_bits(const Expr& e, Type t);

}  // namespace ptxrun
