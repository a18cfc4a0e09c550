// Branches, calls, exits and instructions that only steer scheduling.
#include "builtins.hpp"
#include "decoder.hpp"

namespace ptxrun {

struct CallSite {
  std::vector<const Variable*> results, arguments;  // in the caller's frame
  Operand callerFrame;
};

namespace {

void branch(Decoder& d) {
  d.has("uni");
  u32 target = d.label(d.take().name);
  d.flowsTo({target});
  d.emit([=](Warp& w) { w.jump(w.mask, target); });
}

// Sends each active lane to its own target.
void scatter(Warp& w, const u32* targets) {
  for (u32 left = w.mask; left;) {
    u32 target = targets[firstLane(left)], same = 0;
    for (int l : Lanes{left}) same |= u32(targets[l] == target) << l;
    left &= ~same;
    w.jump(same, target);
  }
}

void indexedBranch(Decoder& d) {
  d.choose({"idx"});
  d.has("uni");
  Operand index = d.src(U32);
  std::vector<u32> table;
  for (Text name : d.branchTargets(d.take().name)) table.push_back(d.label(name));
  d.flowsTo(table);
  d.emit([=](Warp& w) {
    u32 targets[32];
    for (int l : Lanes{w.mask}) {
      if (w.get(index, l) >= table.size())
        w.fault(l, CUDA_ERROR_INVALID_PC, format("brx.idx index %lu is out of range", w.get(index, l)));
      targets[l] = table[w.get(index, l)];
    }
    scatter(w, targets);
  });
}

bool sameSizes(const std::vector<const Variable*>& a, const std::vector<const Variable*>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](auto x, auto y) { return x->bytes == y->bytes; });
}

void copyVariables(Warp& w, int l, u32 toFrame, const std::vector<const Variable*>& to, u32 fromFrame,
                   const std::vector<const Variable*>& from) {
  for (size_t i = 0; i < to.size(); ++i)
    std::memcpy(w.stackAt(l, toFrame + to[i]->offset), w.stackAt(l, fromFrame + from[i]->offset), to[i]->bytes);
}

// Each function has one set of registers, so a recursive call saves the outer activation's.
void enter(Warp& w, int l, const CallSite& site, const Routine& callee) {
  const Function& f = *callee.function;
  if (!sameSizes(site.arguments, f.parameters) || !sameSizes(site.results, f.results))
    w.illegal(l, "the call does not match the parameters of " + std::string(f.name));
  auto& calls = w.thread(l).calls;
  Thread::Frame frame{&site, &callee, w.pc, u32(w.get(site.callerFrame, l)), w.stackTop[l], {}};
  u32 base = roundUp(w.stackTop[l], f.frameAlign);
  if (base + f.frameBytes > kLocalStart + w.grid->kernel->stackBytes || calls.size() > 4096)
    w.fault(l, CUDA_ERROR_HARDWARE_STACK_ERROR, "stack overflow");
  if (std::any_of(calls.begin(), calls.end(), [&](auto& c) { return c.callee == &callee; }))
    for (Operand r : callee.registers) frame.savedRegisters.push_back(r.bits == 1 ? w.predicate(r) : w.get(r, l));
  copyVariables(w, l, base, f.parameters, frame.callerBase, site.arguments);
  w.set(callee.frame, l, base);
  w.stackTop[l] = base + f.frameBytes;
  calls.push_back(std::move(frame));
}

u32 leave(Warp& w, int l) {
  auto& calls = w.thread(l).calls;
  Thread::Frame frame = std::move(calls.back());
  calls.pop_back();
  const Routine& callee = *frame.callee;
  copyVariables(w, l, frame.callerBase, frame.site->results, w.get(callee.frame, l), callee.function->results);
  for (size_t i = 0; i < frame.savedRegisters.size(); ++i) {
    Operand r = callee.registers[i];
    r.bits == 1 ? w.setPredicate(r, frame.savedRegisters[i], 1u << l) : w.set(r, l, frame.savedRegisters[i]);
  }
  w.stackTop[l] = frame.callerTop;
  return frame.returnPc;
}

void callBuiltin(Decoder& d, const CallSite& site, Text name) {
  const Builtin* builtin = findBuiltin(name);
  if (!builtin) d.refuse("unresolved or unsupported external function '" + std::string(name) + "'");
  d.require(site.arguments.size() == builtin->arguments && site.results.size() <= 1, "wrong number of arguments");
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      auto place = [&](const Variable* v) { return w.stackAt(l, w.get(site.callerFrame, l) + v->offset); };
      std::vector<u64> arguments;
      for (const Variable* v : site.arguments) arguments.push_back(loadBytes(place(v), std::min<u64>(v->bytes, 8)));
      u64 result = builtin->run(w, l, arguments.data());
      for (const Variable* v : site.results) storeBytes(place(v), result, std::min<u64>(v->bytes, 8));
    }
  });
}

void call(Decoder& d) {
  d.has("uni");
  auto parameters = [&] {
    std::vector<const Variable*> list;
    if (d.remaining() && d.peek().kind == Expr::List)
      for (const Expr& e : d.take().items) {
        const Variable* v = list.emplace_back(d.variable(e.name));
        d.require(v && v->space == Space::Param && !v->kernelParameter, "call arguments must be .param variables");
      }
    return list;
  };
  CallSite site{parameters(), {}, d.routine->frame};
  const Expr& target = d.take();
  site.arguments = parameters();
  if (d.remaining()) d.take();  // the prototype of an indirect call
  auto named = d.module.syntax->functionIndex.find(target.name);
  if (named != d.module.syntax->functionIndex.end() && !d.kernel.routines.contains(named->second))
    return callBuiltin(d, site, target.name);
  Operand pointer = d.src(target, U64);
  d.emit([=](Warp& w) {
    u32 targets[32];
    auto& routines = w.grid->kernel->routines;
    for (int l : Lanes{w.mask}) {
      u64 index = w.get(pointer, l) - kFunctionAddress;
      auto callee = index >> 32 ? routines.end() : routines.find(index);
      if (callee == routines.end() || callee->second.function->entry)
        w.fault(l, CUDA_ERROR_INVALID_PC,
                format("call through %#lx, which is not a device function", w.get(pointer, l)));
      enter(w, l, site, callee->second);
      targets[l] = callee->second.start;
    }
    scatter(w, targets);
  });
}

void returnOrExit(Decoder& d) {
  d.has("uni");
  d.flowsTo({});
  if (d.opcode == "exit" || d.routine->function->entry) return d.emit([](Warp& w) { w.exit(w.mask); });
  d.emit([](Warp& w) {
    u32 targets[32];
    for (int l : Lanes{w.mask}) targets[l] = leave(w, l);
    scatter(w, targets);
  });
}

void trap(Decoder& d) {
  d.flowsTo({});
  d.emit([](Warp& w) { w.fault(firstLane(w.mask), CUDA_ERROR_LAUNCH_FAILED, "trap"); });
}

void sleep(Decoder& d) {
  d.src(d.type({U32}));
  d.emit([](Warp& w) { w.yield(w.group); });
}

// Kernels in a stream never overlap here.
void gridDependency(Decoder& d) {
  d.needsTarget(90);
  d.choose({"launch_dependents", "wait"});
  d.emitNothing();
}

void setRegisterCount(Decoder& d) {
  d.needsTarget(90, true);
  d.choose({"inc", "dec"}), d.choose({"sync"}), d.choose({"aligned"}), d.type({U32});
  d.require(d.immediate(24, 256) % 8 == 0, "the register count must be a multiple of 8");
  d.emit([](Warp& w) { w.converge(); });
}

const Opcodes opcodes{
    {"bra", branch},
    {"brx", indexedBranch},
    {"call", call},
    {"ret", returnOrExit},
    {"exit", returnOrExit},
    {"trap", trap},
    {"brkpt", trap},
    {"nanosleep", sleep},
    {"griddepcontrol", gridDependency},
    {"setmaxnreg", setRegisterCount},
};

}  // namespace
}  // namespace ptxrun
