#include "decoder.hpp"

#include <cstdio>
#include <ranges>

namespace ptxrun {
namespace {

std::unordered_map<Text, Decode>& opcode_table() {
  static auto& table = *new std::unordered_map<Text, Decode>;
  return table;
}

}  // namespace

Opcodes::Opcodes(std::initializer_list<std::pair<Text, Decode>> list) {
  opcode_table().insert(list.begin(), list.end());
}

namespace {

std::string quoted(Text t) { return "'" + std::string(t) + "'"; }

}  // namespace

Decoder::Decoder(const Module& from, Kernel& into) : module(from), kernel(into) { sink_ = new_register(128).offset; }

void Decoder::decode(Routine& r, u32 index) {
  routine = &r;
  statement = &r.function->body[index];
  pc_ = r.start + index;
  next_operand_ = 0;
  Text rest = statement->opcode;
  opcode = rest.substr(0, rest.find('.'));
  qualifiers_.clear();
  for (rest.remove_prefix(opcode.size()); !rest.empty(); rest.remove_prefix(qualifiers_.back().size() + 1))
    qualifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));

  auto known = opcode_table().find(opcode);
  if (known == opcode_table().end()) refuse("unknown or unsupported instruction " + quoted(opcode));
  kernel.code[pc_].statement = statement;
  kernel.code[pc_].guard = statement->guard.kind == Expr::Name ? src(statement->guard, Pred) : constant(1, 1);
  known->second(*this);
  if (!qualifiers_.empty()) refuse("unknown or unsupported qualifier '." + std::string(qualifiers_[0]) + "'");
  require(remaining() == 0, "too many operands");
}

void Decoder::refuse(const std::string& why) const {
  fail(CUDA_ERROR_INVALID_PTX, "%s: function %s, %s", why.c_str(), std::string(routine->function->name).c_str(),
       describe(*module.syntax, *statement).c_str());
}

void Decoder::require(bool ok, const char* why) const {
  if (!ok) refuse(why);
}

void Decoder::needs_target(int sm, bool arch_specific) const {
  if (module.syntax->target < sm || (arch_specific && !module.syntax->arch_specific))
    refuse(format("this instruction needs .target sm_%d%s", sm, arch_specific ? "a" : " or higher"));
}

const void* Decoder::own(const void* closure, void (*destroy)(const void*)) {
  return kernel.closures.emplace_back(closure, destroy).get();
}

void Decoder::emit_nothing() {
  emit([](Warp&) {});
}

// ---- Qualifiers ----

bool Decoder::has(Text qualifier) {
  auto i = std::ranges::find(qualifiers_, qualifier);
  return i != qualifiers_.end() && (qualifiers_.erase(i), true);
}

int Decoder::pick(std::initializer_list<Text> choices) {
  for (const Text& choice : choices)
    if (has(choice)) return &choice - choices.begin();
  return -1;
}

int Decoder::choose(std::initializer_list<Text> choices) {
  int index = pick(choices);
  if (index >= 0) return index;
  std::string list;
  for (Text choice : choices) list += " ." + std::string(choice);
  refuse("unknown or unsupported form, expected one of" + list);
}

Type Decoder::type() {
  for (Text q : qualifiers_)
    if (Type t = type_named(q)) return has(q), t;
  refuse("missing or unsupported type");
}

Type Decoder::type(std::initializer_list<Type> allowed) {
  Type t = type();
  if (std::ranges::find(allowed, t) == allowed.end()) refuse("unsupported type " + quoted(type_infos[t].name));
  return t;
}

Type Decoder::peek_type() const {
  for (Text qualifier : std::views::reverse(qualifiers_))
    if (Type t = type_named(qualifier)) return t;
  return NoType;
}

Space Decoder::space() {
  for (Text q : qualifiers_) {
    Space s = q == "global"                                               ? Space::Global
              : q == "shared" || q == "shared::cta"                       ? Space::Shared
              : q == "shared::cluster"                                    ? Space::Cluster
              : q == "local"                                              ? Space::Local
              : q == "const"                                              ? Space::Const
              : q == "param" || q == "param::entry" || q == "param::func" ? Space::Param
                                                                          : Space::Generic;
    if (s == Space::Cluster) needs_target(90);
    if (s != Space::Generic) return has(q), s;
  }
  return Space::Generic;
}

std::array<int, 3> Decoder::shape() {
  for (Text q : qualifiers_) {
    int m, n, k;
    if (std::sscanf(std::string(q).c_str(), "m%dn%dk%d", &m, &n, &k) == 3 && q == format("m%dn%dk%d", m, n, k))
      return has(q), std::array{m, n, k};
  }
  refuse("missing shape");
}

void Decoder::ordering() {
  pick({"relaxed", "acquire", "release", "acq_rel"});
  if (pick({"cluster", "cta", "gpu", "sys"}) == 0) needs_target(90);
}

bool Decoder::cache_hints() {
  pick({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  pick({"L2::64B", "L2::128B", "L2::256B"});
  return has("L2::cache_hint");
}

// ---- Names ----

const Variable* find_variable(const Syntax& syntax, const Function& f, int scope, Text name) {
  for (; scope >= 0; scope = f.scopes[scope].parent)
    if (auto v = f.scopes[scope].variables.find(name); v != f.scopes[scope].variables.end()) return v->second;
  auto v = syntax.globals.find(name);
  return v == syntax.globals.end() ? nullptr : v->second;
}

const Variable* Decoder::variable(Text name) const {
  return find_variable(*module.syntax, *routine->function, statement->scope, name);
}

u32 Decoder::label(Text name) const {
  const auto& scopes = routine->function->scopes;
  for (int s = statement->scope; s >= 0; s = scopes[s].parent)
    if (auto l = scopes[s].labels.find(name); l != scopes[s].labels.end()) return routine->start + l->second;
  refuse("unknown label " + quoted(name));
}

const std::vector<Text>& Decoder::branch_targets(Text name) const {
  const auto& scopes = routine->function->scopes;
  for (int s = statement->scope; s >= 0; s = scopes[s].parent)
    if (auto l = scopes[s].branch_targets.find(name); l != scopes[s].branch_targets.end()) return l->second;
  refuse("unknown .branchtargets list " + quoted(name));
}

void Decoder::flows_to(std::vector<u32> targets) {
  if (statement->guard.kind == Expr::Name) targets.push_back(pc_ + 1);
  for (u32& t : targets) t -= routine->start;
  jumps[pc_ - routine->start] = std::move(targets);
}

Operand Decoder::new_register(int bits) {
  u32 bytes = bits == 1 ? 4 : std::max(bits, 32) * 4;
  u32 offset = round_up(kernel.register_bytes, std::min(bytes, 64u));
  kernel.register_bytes = offset + bytes;
  return {offset, 0, u8(bits)};
}

// Registers get their storage on first use.
Operand Decoder::find_register(Text name) {
  const auto& scopes = routine->function->scopes;
  for (int s = statement->scope; s >= 0; s = scopes[s].parent) {
    const auto& declared = scopes[s].registers;
    if (declared.empty()) continue;
    auto& known = registers_[&scopes[s]];
    if (auto r = known.find(name); r != known.end()) return r->second;
    auto d = declared.find(name);
    if (d == declared.end() || d->second.count != 0) {  // then perhaps one of %r<N>
      size_t digits = name.find_last_not_of("0123456789") + 1;
      d = digits < name.size() ? declared.find(name.substr(0, digits)) : declared.end();
      if (d == declared.end() || std::strtoul(name.data() + digits, nullptr, 10) >= d->second.count) continue;
    }
    return known[name] = routine->registers.emplace_back(new_register(bits_of(d->second.type)));
  }
  return {};
}

Operand Decoder::special(Text name) {
  if (auto s = specials_.find(name); s != specials_.end()) return s->second;
  if (name == "%reserved_smem_offset_1") return constant(kernel.first_shared = shared_scratch, 32);
  SpecialRegister s;
  if (!find_special_register(name, s)) return {};
  s.operand = new_register(32);
  kernel.specials.push_back(s);
  return specials_[name] = s.operand;
}

Operand Decoder::constant(u64 value, int bits) {
  Operand& o = constants_[{value, bits}];
  if (o) return o;
  o = {u32(kernel.constants.size()), 1, u8(bits)};
  size_t bytes = o.wide() ? 8 : 4;
  kernel.constants.resize(o.offset + 32 * bytes);
  if (bits == 1) value = value != 0 ? all_lanes : 0;
  for (int l = 0; l < 32; ++l) store_bytes(&kernel.constants[o.offset + l * bytes], value, bytes);
  return o;
}

// ---- Operands ----

const Expr& Decoder::peek() const {
  require(remaining() != 0, "too few operands");
  return statement->operands[next_operand_];
}

const Expr& Decoder::take() {
  const Expr& e = peek();
  ++next_operand_;
  return e;
}

u64 literal_bits(const Expr& e, Type t) {
  if (e.kind == Expr::Int) return t == F32 || t == F64 ? encode_float(t, double(s64(e.value))) : e.value;
  Type written = e.kind == Expr::Float32 ? F32 : F64;
  if (bits_of(t) == bits_of(written)) return e.value;
  return encode_float(is_float(t) ? t : bits_of(t) == 64 ? F64 : F32, decode_float(written, e.value));
}

Operand Decoder::checked(Operand o, const Expr& e, Type t, Fit fit) const {
  if (!o) refuse("unknown or unsupported register " + quoted(e.name));
  bool wider = fit == OrWider && o.bits > bits_of(t) && o.bits <= 64 && t != Pred;
  if (o.bits != bits_of(t) && !wider)
    refuse(format("register %s has %d bits where %d are needed", quoted(e.name).c_str(), o.bits, bits_of(t)));
  require(e.value == 0 && (!e.negated || t == Pred), "a register cannot take an operator here");
  o.negated = e.negated;
  return o;
}

Operand Decoder::dst(const Expr& e, Type t, Fit fit) {
  if (e.kind == Expr::Vector && e.items.size() == 1) return dst(e.items[0], t, fit);
  require(e.kind == Expr::Name, "the destination must be a register");
  return e.name == "_" ? Operand{sink_, 0, u8(bits_of(t))} : checked(find_register(e.name), e, t, fit);
}

Operand Decoder::src(const Expr& e, Type t, Fit fit) {
  if (e.kind == Expr::Vector && e.items.size() == 1) return src(e.items[0], t, fit);
  require(e.kind <= Expr::Float64, "expected a register or a constant");
  if (e.kind != Expr::Name) {
    require(t != B128, "a 128-bit operand must be a register");
    return constant(literal_bits(e, t), bits_of(t));
  }
  if (Operand r = find_register(e.name)) return checked(r, e, t, fit);
  if (Operand r = special(e.name)) return checked(r, e, t, OrWider);
  if (auto f = module.syntax->function_index.find(e.name); f != module.syntax->function_index.end())
    return constant(function_address + f->second, bits_of(t));
  const Variable* v = variable(e.name);
  if (v == nullptr) refuse("unknown or unsupported name " + quoted(e.name));
  Address a = address(e, v->space);
  require(a.base.constant != 0, "the address of a local variable must be taken with mov or cvta");
  return constant(a.offset, bits_of(t));
}

std::pair<Operand, Operand> Decoder::dst_and_predicate(Type t) {
  const Expr& e = take();
  if (e.kind != Expr::Pair) return {dst(e, t), {}};
  return {dst(e.items[0], t), dst(e.items[1], Pred)};
}

std::vector<Operand> Decoder::vector(Type t, size_t count, Fit fit, bool written) {
  const Expr& e = take();
  bool braces = e.kind == Expr::Vector;
  if ((braces ? e.items.size() : 1) != count) refuse(format("expected a vector of %zu operands", count));
  std::vector<Operand> out;
  for (size_t i = 0; i < count; ++i) {
    const Expr& item = braces ? e.items[i] : e;
    Operand o = written ? dst(item, t, fit) : src(item, t, fit);
    if (t == B128) {  // seen as its two 64-bit halves
      o.bits = 64;
      out.push_back(o);
      o.offset += 256;
    }
    out.push_back(o);
  }
  return out;
}

std::vector<Operand> Decoder::dsts(Type t, size_t count, Fit fit) { return vector(t, count, fit, true); }
std::vector<Operand> Decoder::srcs(Type t, size_t count, Fit fit) { return vector(t, count, fit, false); }

Address Decoder::address(Space space) {
  const Expr& e = take();
  require(e.kind == Expr::Memory && e.items.size() == 1, "expected [address]");
  return address(e.items[0], space);
}

Address Decoder::address(const Expr& e, Space space) {
  require(e.kind == Expr::Name || e.kind == Expr::Int, "expected an address");
  Address a{constant(0, 64), s64(e.value), space};
  if (e.kind == Expr::Int) return a;
  if (Operand r = find_register(e.name)) {
    bool short_pointer = space == Space::Shared || space == Space::Cluster || space == Space::Local;
    require(r.bits == 64 || (r.bits == 32 && short_pointer), "the address register is too narrow");
    a.base = r;
    if (space == Space::Param && !routine->function->entry) a.space = Space::Local;
    return a;
  }
  const Variable* v = variable(e.name);
  if (v == nullptr) refuse("unknown name " + quoted(e.name));
  require(space == v->space || space == Space::Generic || (space == Space::Cluster && v->space == Space::Shared),
          "the variable is in another state space");
  Space actual =
      v->space == Space::Param && !v->kernel_parameter ? Space::Local : v->space;  // call parameters live in the frame
  if (actual == Space::Local) a.base = routine->frame;
  if (actual == Space::Local || actual == Space::Param)
    a.offset += v->offset;
  else if (actual == Space::Shared)
    a.offset += shared_addresses.at(v);
  else if (module.addresses.contains(v))
    a.offset += module.addresses.at(v);
  else
    refuse("unresolved external variable " + quoted(e.name));
  if (space == Space::Generic)
    a.offset += generic_base(actual);
  else
    a.space = actual;
  return a;
}

s64 Decoder::immediate(s64 least, s64 most) {
  const Expr& e = take();
  if (e.kind != Expr::Int || s64(e.value) < least || s64(e.value) > most)
    refuse(format("expected a constant from %ld to %ld", least, most));
  return e.value;
}

}  // namespace ptxrun
