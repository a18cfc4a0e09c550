// Branches, calls, exits and instructions that only steer scheduling.
#include "builtins.hpp"
#include "decoder.hpp"

namespace ptxrun {

struct CallSite {
  std::vector<const Variable*> results, arguments;  // in the caller's frame
  Operand caller_frame;
};

namespace {

void branch(Decoder& d) {
  d.has("uni");
  u32 target = d.label(d.take().name);
  d.flows_to({target});
  d.emit([=](Warp& w) { w.jump(w.mask, target); });
}

// Sends each active lane to its own target.
void scatter(Warp& w, const u32* targets) {
  for (u32 left = w.mask; left != 0;) {
    u32 target = targets[first_lane(left)], same = 0;
    for (int l : Lanes{left}) same |= u32(targets[l] == target) << l;
    left &= ~same;
    w.jump(same, target);
  }
}

void indexed_branch(Decoder& d) {
  d.choose({"idx"});
  d.has("uni");
  Operand index = d.src(U32);
  std::vector<u32> table;
  for (Text name : d.branch_targets(d.take().name)) table.push_back(d.label(name));
  d.flows_to(table);
  d.emit([=](Warp& w) {
    std::array<u32, 32> targets;
    for (int l : Lanes{w.mask}) {
      if (w.get(index, l) >= table.size())
        w.fault(l, CUDA_ERROR_INVALID_PC, format("brx.idx index %lu is out of range", w.get(index, l)));
      targets[l] = table[w.get(index, l)];
    }
    scatter(w, targets.data());
  });
}

bool same_sizes(const std::vector<const Variable*>& a, const std::vector<const Variable*>& b) {
  return std::ranges::equal(a, b, [](auto x, auto y) { return x->bytes == y->bytes; });
}

void copy_variables(Warp& w, int l, u32 to_frame, const std::vector<const Variable*>& to, u32 from_frame,
                    const std::vector<const Variable*>& from) {
  for (size_t i = 0; i < to.size(); ++i)
    std::memcpy(w.stack_at(l, to_frame + to[i]->offset), w.stack_at(l, from_frame + from[i]->offset), to[i]->bytes);
}

// Each function has one set of registers, so a recursive call saves the outer activation's.
void enter(Warp& w, int l, const CallSite& site, const Routine& callee) {
  const Function& f = *callee.function;
  if (!same_sizes(site.arguments, f.parameters) || !same_sizes(site.results, f.results))
    w.illegal(l, "the call does not match the parameters of " + std::string(f.name));
  auto& calls = w.thread(l).calls;
  Thread::Frame frame{&site, &callee, w.pc, u32(w.get(site.caller_frame, l)), w.stack_top[l], {}};
  u32 base = round_up(w.stack_top[l], f.frame_align);
  if (base + f.frame_bytes > local_start + w.grid->kernel->stack_bytes || calls.size() > 4096)
    w.fault(l, CUDA_ERROR_HARDWARE_STACK_ERROR, "stack overflow");
  if (std::ranges::any_of(calls, [&](auto& c) { return c.callee == &callee; }))
    for (Operand r : callee.registers) frame.saved_registers.push_back(r.bits == 1 ? w.predicate(r) : w.get(r, l));
  copy_variables(w, l, base, f.parameters, frame.caller_base, site.arguments);
  w.set(callee.frame, l, base);
  w.stack_top[l] = base + f.frame_bytes;
  calls.push_back(std::move(frame));
}

u32 leave(Warp& w, int l) {
  auto& calls = w.thread(l).calls;
  Thread::Frame frame = std::move(calls.back());
  calls.pop_back();
  const Routine& callee = *frame.callee;
  copy_variables(w, l, frame.caller_base, frame.site->results, w.get(callee.frame, l), callee.function->results);
  for (size_t i = 0; i < frame.saved_registers.size(); ++i) {
    Operand r = callee.registers[i];
    r.bits == 1 ? w.set_predicate(r, frame.saved_registers[i], 1u << l) : w.set(r, l, frame.saved_registers[i]);
  }
  w.stack_top[l] = frame.caller_top;
  return frame.return_pc;
}

void call_builtin(Decoder& d, const CallSite& site, Text name) {
  const Builtin* builtin = find_builtin(name);
  if (builtin == nullptr) d.refuse("unresolved or unsupported external function '" + std::string(name) + "'");
  d.require(site.arguments.size() == builtin->arguments && site.results.size() <= 1, "wrong number of arguments");
  d.emit([=](Warp& w) {
    for (int l : Lanes{w.mask}) {
      auto place = [&](const Variable* v) { return w.stack_at(l, w.get(site.caller_frame, l) + v->offset); };
      std::vector<u64> arguments;
      for (const Variable* v : site.arguments) arguments.push_back(load_bytes(place(v), std::min<u64>(v->bytes, 8)));
      u64 result = builtin->run(w, l, arguments.data());
      for (const Variable* v : site.results) store_bytes(place(v), result, std::min<u64>(v->bytes, 8));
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
        d.require(v && v->space == Space::Param && !v->kernel_parameter, "call arguments must be .param variables");
      }
    return list;
  };
  CallSite site{parameters(), {}, d.routine->frame};
  const Expr& target = d.take();
  site.arguments = parameters();
  if (d.remaining() != 0) d.take();  // the prototype of an indirect call
  auto named = d.module.syntax->function_index.find(target.name);
  if (named != d.module.syntax->function_index.end() && !d.kernel.routines.contains(named->second))
    return call_builtin(d, site, target.name);
  Operand pointer = d.src(target, U64);
  d.emit([=](Warp& w) {
    std::array<u32, 32> targets;
    const auto& routines = w.grid->kernel->routines;
    for (int l : Lanes{w.mask}) {
      u64 index = w.get(pointer, l) - function_address;
      auto callee = index >> 32 ? routines.end() : routines.find(index);
      if (callee == routines.end() || callee->second.function->entry)
        w.fault(l, CUDA_ERROR_INVALID_PC,
                format("call through %#lx, which is not a device function", w.get(pointer, l)));
      enter(w, l, site, callee->second);
      targets[l] = callee->second.start;
    }
    scatter(w, targets.data());
  });
}

void return_or_exit(Decoder& d) {
  d.has("uni");
  d.flows_to({});
  if (d.opcode == "exit" || d.routine->function->entry) return d.emit([](Warp& w) { w.exit(w.mask); });
  d.emit([](Warp& w) {
    std::array<u32, 32> targets;
    for (int l : Lanes{w.mask}) targets[l] = leave(w, l);
    scatter(w, targets.data());
  });
}

void trap(Decoder& d) {
  d.flows_to({});
  d.emit([](Warp& w) { w.fault(first_lane(w.mask), CUDA_ERROR_LAUNCH_FAILED, "trap"); });
}

void sleep(Decoder& d) {
  d.src(d.type({U32}));
  d.emit([](Warp& w) { w.yield(w.group); });
}

// Kernels in a stream never overlap here.
void grid_dependency(Decoder& d) {
  d.needs_target(90);
  d.choose({"launch_dependents", "wait"});
  d.emit_nothing();
}

void set_register_count(Decoder& d) {
  d.needs_target(90, true);
  d.choose({"inc", "dec"}), d.choose({"sync"}), d.choose({"aligned"}), d.type({U32});
  d.require(d.immediate(24, 256) % 8 == 0, "the register count must be a multiple of 8");
  d.emit([](Warp& w) { w.converge(); });
}

const Opcodes control_opcodes{
    {"bra", branch},
    {"brx", indexed_branch},
    {"call", call},
    {"ret", return_or_exit},
    {"exit", return_or_exit},
    {"trap", trap},
    {"brkpt", trap},
    {"nanosleep", sleep},
    {"griddepcontrol", grid_dependency},
    {"setmaxnreg", set_register_count},
};

}  // namespace
}  // namespace ptxrun
