// Syntax to Module: places variables, then decodes each kernel together with the functions it can reach.
#include "decoder.hpp"
#include "memory.hpp"

namespace ptxrun {
namespace {

constexpr u32 recursion_stack_bytes = 16384;

// The functions and shared variables that one kernel can reach.
struct Reach {
  const Syntax& syntax;
  std::vector<u32> functions;  // callees before callers
  std::vector<const Variable*> variables;
  std::map<u32, bool> finished;
  bool recursive = false;

  void function(u32 index) {
    if (auto seen = finished.find(index); seen != finished.end()) {
      recursive |= !seen->second;
      return;
    }
    const Function& f = syntax.functions[index];
    if (!f.defined) return;
    finished[index] = false;
    for (const Statement& s : f.body) {
      for (const Expr& e : s.operands) expression(f, s.scope, e);
      bool indirect = s.opcode.starts_with("call") && s.operands.size() > 1 && s.operands.back().kind == Expr::Name &&
                      !syntax.function_index.contains(s.operands.back().name);
      for (u32 any = 0; indirect && any < syntax.functions.size(); ++any)
        if (!syntax.functions[any].entry) function(any);
    }
    finished[index] = true;
    functions.push_back(index);
  }

  void expression(const Function& f, int scope, const Expr& e) {
    for (const Expr& item : e.items) expression(f, scope, item);
    if (e.kind != Expr::Name || e.name[0] == '%') return;
    if (const Variable* v = find_variable(syntax, f, scope, e.name)) {
      if (v->space == Space::Shared && std::ranges::find(variables, v) == variables.end()) variables.push_back(v);
    } else if (auto callee = syntax.function_index.find(e.name); callee != syntax.function_index.end()) {
      if (!syntax.functions[callee->second].entry) function(callee->second);
    }
  }
};

void place_shared(Decoder& d, const std::vector<const Variable*>& variables) {
  u64 end = shared_start;
  u32 dynamic_align = 1;
  for (const Variable* v : variables) {
    if (v->external)
      dynamic_align = std::max({dynamic_align, v->align, 16u});
    else
      end = (d.shared_addresses[v] = round_up(end, v->align)) + v->bytes;
  }
  if (end - shared_start > 48 * 1024)
    fail(CUDA_ERROR_INVALID_PTX, "kernel %s has %lu bytes of static shared memory; the limit is 49152",
         d.kernel.name.c_str(), end - shared_start);
  end = round_up(end, dynamic_align);
  d.kernel.static_shared_bytes = end - shared_start;
  for (const Variable* v : variables)
    if (v->external) d.shared_addresses[v] = end;
}

// A pending wgmma result can travel through any chain of movs, or through local memory (see ops_wgmma.cpp).
void follow_accumulators(Kernel& k, const std::vector<std::pair<Operand, Operand>>& moves) {
  if (k.accumulators.empty()) return;
  std::multimap<u32, Operand> copies;
  for (auto [to, from] : moves) copies.insert({from.offset, to});
  std::vector<bool> seen(k.register_bytes / 4);
  std::vector<Operand> work = std::exchange(k.accumulators, {});
  for (auto& [index, routine] : k.routines)
    for (Operand r : routine.registers)
      if (k.stack_bytes != 0 && r.bits == 32) work.push_back(r);
  while (!work.empty()) {
    Operand r = work.back();
    work.pop_back();
    if (seen[r.offset / 4]) continue;
    seen[r.offset / 4] = true;
    k.accumulators.push_back(r);
    for (auto [i, end] = copies.equal_range(r.offset); i != end; ++i) work.push_back(i->second);
  }
}

void link(const Module& module, u32 entry, Kernel& k) {
  const Syntax& syntax = *module.syntax;
  k.syntax = module.syntax;
  k.function = &syntax.functions[entry];
  k.name = k.function->name;
  u32 parameter_limit = syntax.version >= 81 ? 32764 : 4096;
  if (k.function->parameter_bytes > parameter_limit)
    fail(CUDA_ERROR_INVALID_PTX, "kernel %s has more than %u bytes of parameters", k.name.c_str(), parameter_limit);

  Reach reach{syntax, {}, {}, {}};
  reach.function(entry);
  Decoder d(module, k);
  place_shared(d, reach.variables);
  k.stack_bytes = reach.recursive ? recursion_stack_bytes : 0;
  for (u32 index : reach.functions) {
    const Function& f = syntax.functions[index];
    Routine& r = k.routines[index] = {&f, u32(k.code.size()), {}, {}};
    r.frame = f.entry ? d.constant(local_start, 64) : r.registers.emplace_back(d.new_register(64));
    k.code.resize(k.code.size() + f.body.size());
    k.stack_bytes += round_up(f.frame_bytes + (f.entry ? 0 : f.frame_align), 16);
  }
  k.entry = k.routines[entry].start;
  for (auto& [index, r] : k.routines) {
    u32 count = r.function->body.size();
    d.jumps.clear();
    for (u32 i = 0; i < count; ++i) d.decode(r, i);
    std::vector<u32> ranks = rank_by_flow(count, d.jumps);
    for (u32 i = 0; i < count; ++i) k.code[r.start + i].rank = r.start + ranks[i];
  }
  k.code.emplace_back();  // the scheduler peeks one past the last instruction
  follow_accumulators(k, d.moves);
}

void initialize(const Module& module, const Variable& v) {
  const Syntax& syntax = *module.syntax;
  Allocation& a = *find_allocation(module.addresses.at(&v));
  fill_allocation(a, 0, a.bytes, 0);
  u8* at = a.host;
  for (const auto& [e, shift] : v.initializers) {
    u64 bits;
    if (e.kind != Expr::Name)
      bits = literal_bits(e, v.type);
    else if (syntax.function_index.contains(e.name))
      bits = function_address + syntax.function_index.at(e.name);
    else if (auto g = syntax.globals.find(e.name); g != syntax.globals.end() && module.addresses.contains(g->second))
      bits = module.addresses.at(g->second) + e.value;
    else
      fail(CUDA_ERROR_INVALID_PTX, "unknown name '%s' in an initializer", std::string(e.name).c_str());
    store_bytes(at, bits >> shift, std::min(8, bytes_of(v.type)));
    at += bytes_of(v.type);
  }
}

void check_target(const Syntax& s) {
  if (int newest = settings().newest_ptx(); s.version > newest)
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX version %d.%d is newer than %d.%d", s.version / 10, s.version % 10,
         newest / 10, newest % 10);
  int arch = settings().arch;
  if (s.target > arch || (s.arch_specific && s.target != arch))
    fail(CUDA_ERROR_INVALID_PTX, "PTX for sm_%d%s cannot run on an sm_%d device", s.target, s.arch_specific ? "a" : "",
         arch);
}

}  // namespace

Module::Module(std::shared_ptr<const Syntax> parsed, int device) : syntax(std::move(parsed)) {
  check_target(*syntax);
  try {
    u64 constant_bytes = 0;
    for (const Variable& v : syntax->variables) {
      if (v.external || (v.space != Space::Global && v.space != Space::Const)) continue;
      auto kind = v.space == Space::Const ? Allocation::Constant : v.managed ? Allocation::Managed : Allocation::Global;
      addresses[&v] = allocate(kind, std::max<u64>(v.bytes, 1), device, this, std::max(v.align, 256u)).address;
      if (v.space == Space::Const) constant_bytes += v.bytes;
      if (constant_bytes > 65536) fail(CUDA_ERROR_INVALID_PTX, "more than 64 KB of constant data");
    }
    for (auto& [v, address] : addresses) initialize(*this, *v);
    for (u32 i = 0; i < syntax->functions.size(); ++i)
      if (syntax->functions[i].entry && syntax->functions[i].defined) link(*this, i, kernels.emplace_back());
  } catch (...) {
    release_owned_by(this);
    throw;
  }
}

Module::~Module() { release_owned_by(this); }

}  // namespace ptxrun
